package optimize_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const oneDay = 24 * time.Hour

func retaining(d time.Duration) optimize.VacuumOptions {
	return optimize.VacuumOptions{Retain: &d, Force: true}
}

// vacuum returns the files deleted, having checked the report against a dry run and the storage.
func (f *fixture) vacuum(opts optimize.VacuumOptions) []string {
	f.Helper()
	before, version, dry := f.stored(), f.snapshot().Version(), opts
	dry.DryRun = true
	planned := must(optimize.Vacuum(f.ctx, f.open(), dry))
	equal(f, f.stored(), before)
	equal(f, f.snapshot().Version(), version)
	var bytes int64
	for _, name := range planned.Files {
		bytes += must(os.Stat(filepath.Join(f.dir, name))).Size()
	}
	res := must(optimize.Vacuum(f.ctx, f.open(), opts))
	equal(f, res, optimize.VacuumResult{Files: planned.Files, Bytes: bytes})
	left := slices.DeleteFunc(before, func(name string) bool { return slices.Contains(res.Files, name) })
	equal(f, strings.Join(f.stored(), "\n"), strings.Join(left, "\n"))
	if len(res.Files) > 0 {
		version += 2
	}
	equal(f, f.snapshot().Version(), version)
	return res.Files
}

func (f *fixture) restore(version int64) optimize.RestoreResult {
	return must(optimize.Restore(f.ctx, f.snapshot(table.AtVersion(version)), optimize.RestoreOptions{}))
}

func (f *fixture) restoreError(version int64) error {
	_, err := optimize.Restore(f.ctx, f.snapshot(table.AtVersion(version)), optimize.RestoreOptions{})
	return err
}

// neededFiles returns the data and vector files of the latest version.
func (f *fixture) neededFiles() (names []string) {
	for _, add := range f.live() {
		names = append(names, store.Unescape(add.Path))
		if add.DeletionVector != nil {
			names = append(names, store.Unescape(must(layout.VectorURI(add.DeletionVector))))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// commitRaw commits actions as another engine might.
func (f *fixture) commitRaw(tx txlog.Transaction) {
	log := f.open().Log()
	must(log.Commit(f.ctx, must(log.Latest(f.ctx)), tx))
}

func (f *fixture) lastEntry() txlog.Step {
	version := f.snapshot().Version()
	return collect(f.open().Log().Steps(f.ctx, version, version))[0]
}

// plant makes a file that the log does not name.
func (f *fixture) plant(names ...string) {
	for _, name := range names {
		path := filepath.Join(f.dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o777))
		must(0, os.WriteFile(path, []byte(name), 0o666))
	}
}

// passTime makes all that has happened so far older.
func (f *fixture) passTime(d time.Duration) {
	stamp := regexp.MustCompile(`"deletionTimestamp":\d+`)
	must(0, filepath.Walk(f.dir, func(path string, info os.FileInfo, err error) error {
		if err != nil || info.Mode()&os.ModeSymlink != 0 {
			return err
		}
		if strings.HasSuffix(path, ".json") {
			must(0, os.WriteFile(path, stamp.ReplaceAllFunc(must(os.ReadFile(path)), func(old []byte) []byte {
				var at int64
				must(fmt.Sscanf(string(old), `"deletionTimestamp":%d`, &at))
				return fmt.Appendf(nil, `"deletionTimestamp":%d`, at-d.Milliseconds())
			}), 0o666))
		}
		return os.Chtimes(path, time.Time{}, info.ModTime().Add(-d))
	}))
}

// forgetCommits leaves of the log only a checkpoint of the latest version, and its commit.
func (f *fixture) forgetCommits() {
	for version := range must(f.open().Checkpoint(f.ctx)) {
		for _, path := range must(filepath.Glob(fmt.Sprintf("%s/_delta_log/%020d.*", f.dir, version))) {
			must(0, os.Remove(path))
		}
	}
}

// An interruptedStore calls a function before each put and delete, which may fail it.
type interruptedStore struct {
	store.Store
	before func(op, name string) error
}

func (s interruptedStore) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	if err := s.before("put", name); err != nil {
		return fmt.Errorf("%w (%w)", err, store.ErrNotStored)
	}
	return s.Store.PutIfAbsent(ctx, name, content)
}

func (s interruptedStore) Delete(ctx context.Context, name string) error {
	if err := s.before("delete", name); err != nil {
		return err
	}
	return s.Store.Delete(ctx, name)
}

func (f *fixture) interrupted(before func(op, name string) error) *table.Table {
	scheme := "test" + uuid.NewString()
	store.Register(scheme, func(ctx context.Context, _ string) (store.Store, error) {
		return interruptedStore{must(store.Open(ctx, f.dir)), before}, nil
	})
	return must(table.Open(f.ctx, scheme+"://table"))
}

// overtaken returns a handle whose first operation of a kind waits for something else to happen.
func (f *fixture) overtaken(first string, meanwhile func()) *table.Table {
	var once sync.Once
	return f.interrupted(func(op, _ string) error {
		if op == first {
			once.Do(meanwhile)
		}
		return nil
	})
}
