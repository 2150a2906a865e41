package optimize_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

var deepCheck = optimize.CheckOptions{Deep: true}

// checkable returns a table at version 5, with a checkpoint of 2 and a compacted log of 3 and 4.
// Its first file has a vector from version 3, and its last is from version 5.
func checkable(t *testing.T) *fixture {
	f := newFixture(t, table.Definition{}, vectors, feed, rowIDs, "delta.enableInCommitTimestamps=true")
	must(f.open().Append(f.ctx, table.FromSlice(points(0, 10)), table.AppVersion("app", 7)))
	f.add(10, 10)
	must(f.open().Checkpoint(f.ctx))
	must(f.open().Update(f.ctx, table.Set{"x": table.SQL("1")}, table.SQL("id < 3")))
	f.add(20, 10)
	must(0, f.open().Log().Compact(f.ctx, 3, 4))
	f.add(30, 10)
	return f
}

func (f *fixture) logPath(version int, suffix string) string {
	return fmt.Sprintf("%s/_delta_log/%020d.%s", f.dir, version, suffix)
}

func (f *fixture) onlyPath(pattern string) string {
	return must(filepath.Glob(filepath.Join(f.dir, pattern)))[0]
}

func (f *fixture) newestPath() string {
	live := f.live()
	return filepath.Join(f.dir, store.Unescape(live[len(live)-1].Path))
}

func (f *fixture) vectorPath() string {
	i := slices.IndexFunc(f.live(), func(a txlog.Add) bool { return a.DeletionVector != nil })
	return filepath.Join(f.dir, must(layout.VectorURI(f.live()[i].DeletionVector)))
}

func editFile(path, pattern, replacement string) {
	must(0, os.WriteFile(path, regexp.MustCompile(pattern).ReplaceAll(must(os.ReadFile(path)), []byte(replacement)), 0o666))
}

func flipByte(path string, offset int) {
	data := must(os.ReadFile(path))
	data[offset] ^= 0x10
	must(0, os.WriteFile(path, data, 0o666))
}

func removeFiles(paths ...string) {
	for _, path := range paths {
		must(0, os.Remove(path))
	}
}

// findings returns the kinds of problem, each once, with the harmless ones in brackets.
func findings(res optimize.CheckResult) string {
	var kinds []string
	for _, p := range res.Problems {
		if kinds = append(kinds, string(p.Kind)); p.Harmless {
			kinds[len(kinds)-1] = "(" + string(p.Kind) + ")"
		}
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), ", ")
}

func TestCheckTellsDamageFromLeftovers(t *testing.T) {
	const checkpoint = "checkpoint.parquet"
	cut := func(path string, size int64) { must(0, os.Truncate(path, size)) }
	editLast := func(pattern, replacement string) func(*fixture) {
		return func(f *fixture) { editFile(f.logPath(5, "json"), pattern, replacement) }
	}
	const deepOnly = "deep: "
	original := checkable(t)
	for name, c := range map[string]struct {
		harm         func(f *fixture)
		want, detail string
	}{
		"nothing":            {func(*fixture) {}, "", ""},
		"orphan":             {func(f *fixture) { f.plant("a/b.parquet", "_hidden") }, "(orphan)", "a/b.parquet"},
		"temporary":          {func(f *fixture) { f.plant("_delta_log/.6.json.x.tmp") }, "(temporary file)", ""},
		"no checksum":        {func(f *fixture) { removeFiles(f.logPath(5, "crc")) }, "(checksum)", ""},
		"torn checksum":      {func(f *fixture) { cut(f.logPath(5, "crc"), 40) }, "(checksum)", "torn"},
		"empty checksum":     {func(f *fixture) { cut(f.logPath(4, "crc"), 0) }, "(checksum)", "torn"},
		"torn hint":          {func(f *fixture) { cut(f.onlyPath("*/_last*"), 5) }, "(hint)", "torn"},
		"torn checkpoint":    {func(f *fixture) { cut(f.logPath(2, checkpoint), 99) }, "(checkpoint)", "PAR1"},
		"partial checkpoint": {func(f *fixture) { f.plant("_delta_log/00000000000000000004.checkpoint.0000000001.0000000002.parquet") }, "(checkpoint)", "parts"},
		"torn compaction":    {func(f *fixture) { cut(f.onlyPath("*/*compacted*"), 9) }, "(compacted log)", ""},
		"cleaned log":        {func(f *fixture) { removeFiles(f.logPath(0, "json"), f.logPath(1, "json")) }, "", ""},
		"vacuumed changes":   {func(f *fixture) { f.vacuum(retaining(0)) }, "", ""},
		"expired gap":        {func(f *fixture) { f.passTime(40 * oneDay); removeFiles(f.logPath(1, "json")) }, "(missing commit)", ""},

		"expired checkpoint": {func(f *fixture) {
			must(f.open().Alter(f.ctx, table.SetProperty("delta.logRetentionDuration", "interval 2 days")))
			must(f.open().Checkpoint(f.ctx))
			removeFiles(f.logPath(0, "json"), f.logPath(1, "json"), f.logPath(4, "json"))
			cut(f.logPath(2, checkpoint), 99)
			f.passTime(3 * oneDay)
		}, "(checkpoint), (missing commit)", "has expired"},

		"early gap":    {func(f *fixture) { removeFiles(f.logPath(1, "json")) }, "missing commit", "01.json"},
		"bridged gap":  {func(f *fixture) { removeFiles(f.logPath(4, "json")) }, "missing commit", "04.json"},
		"lost tail":    {func(f *fixture) { removeFiles(f.logPath(5, "json")) }, "(orphan), missing commit", "05.crc shows"},
		"early commit": {func(f *fixture) { cut(f.logPath(1, "json"), 30) }, "commit", "01.json"},
		"empty commit": {func(f *fixture) { cut(f.logPath(5, "json"), 0) }, "commit", "it is empty"},
		"only checkpoint": {func(f *fixture) {
			removeFiles(f.logPath(0, "json"), f.logPath(1, "json"))
			cut(f.logPath(2, checkpoint), 99)
		}, "checkpoint", "the commits before it are gone"},
		"checkpoint's files": {func(f *fixture) {
			must(0, os.WriteFile(f.logPath(4, checkpoint), must(os.ReadFile(f.logPath(2, checkpoint))), 0o666))
			editFile(f.logPath(3, "json"), `.*domainMetadata.*\n`, "")
			editFile(f.logPath(4, "json"), `.*domainMetadata.*\n`, "")
		}, "(orphan), checkpoint, checksum, compacted log", "04.checkpoint.parquet: it has the file"},
		"checkpoint's app": {func(f *fixture) { editFile(f.logPath(1, "json"), `"version":7`, `"version":8`) }, "checkpoint, checksum", "version of the app app"},
		"compaction":       {func(f *fixture) { editFile(f.onlyPath("*/*compacted*"), `\{"remove.*\n`, "") }, "compacted log, protocol, row", "in the table twice"},
		"checksum":         {func(f *fixture) { editFile(f.logPath(5, "crc"), `"numFiles":5`, `"numFiles":4`) }, "checksum", "counts 4 files"},
		"timestamp":        {editLast(`"inCommitTimestamp":\d+`, `"inCommitTimestamp":5`), "protocol", "timestamp 5 is not after"},
		"shared row ids":   {editLast(`"baseRowId":\d+`, `"baseRowId":5`), "protocol, row", "row ids from 5 on"},
		"high row ids":     {editLast(`"baseRowId":\d+`, `"baseRowId":34`), "protocol", "end at 43, above the high-water mark of 42"},
		"count of rows":    {editLast(`Records\\":10`, `Records\":9`), "statistics", "10 rows, but the log says 9"},
		"missing file":     {func(f *fixture) { removeFiles(f.newestPath()) }, "missing file", "--repair"},
		"short file":       {func(f *fixture) { cut(f.newestPath(), 50) }, "data file", "it has 50 bytes"},
		"missing vector":   {func(f *fixture) { removeFiles(f.vectorPath()) }, "missing vector", ""},
		"vector":           {func(f *fixture) { flipByte(f.vectorPath(), 20) }, "deletion vector", "checksum"},
		"vector's count": {func(f *fixture) {
			for _, path := range []string{f.logPath(3, "json"), f.onlyPath("*/*compacted*")} {
				editFile(path, `"cardinality":3`, `"cardinality":4`)
			}
		}, "deletion vector", "holds 3 rows"},
		"vector's rows": {func(f *fixture) {
			add := f.live()[0]
			beyond := layout.WithDeletionVector(add, layout.InlineDeletionVector(roaring64.BitmapOf(10)), 10)
			f.commitRaw(txlog.Transaction{Operation: "DELETE", Removes: []txlog.Remove{add.Remove(time.Now())}, Adds: []txlog.Add{beyond}})
		}, "deletion vector", "has row 10"},
		"missing changes": {func(f *fixture) { removeFiles(f.onlyPath("_change_data/*")) }, "change file", "from version 4 on"},

		"page":        {func(f *fixture) { flipByte(f.newestPath(), 40) }, "data file", deepOnly + "damaged"},
		"change page": {func(f *fixture) { flipByte(f.onlyPath("_change_data/*"), 40) }, "change file", deepOnly + "damaged"},
		"minimum":     {editLast(`id\\":30`, `id\":31`), "statistics", deepOnly + "value 30, which is below"},
		"maximum":     {editLast(`id\\":39`, `id\":38`), "statistics", deepOnly + "value 39, which is above"},
		"loose bound": {editLast(`id\\":39`, `id\":400`), "", ""},
		"null count":  {editLast(`nullCount\\":\{\\"id\\":0`, `nullCount\":{\"id\":2`), "statistics", deepOnly + "0 nulls, but its statistics say 2"},
		"constraint": {func(f *fixture) {
			f.redefineRaw(func(m *txlog.Metadata) { m.Configuration["delta.constraints.small"] = "id < 39" }, "checkConstraints")
		}, "row", deepOnly + "breaks the constraint small"},
		"generated": {func(f *fixture) {
			f.redefineRaw(withField(`"name":"z","type":"long","nullable":true,"metadata":{"delta.generationExpression":"id + 1"}`), "generatedColumns")
		}, "row", deepOnly + "breaks the generated column z"},
		"not null": {func(f *fixture) {
			f.redefineRaw(withField(`"name":"z","type":"long","nullable":false,"metadata":{}`))
		}, "row", deepOnly + "z is NOT NULL"},
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{t, t.Context(), t.TempDir()}
			must(0, os.CopyFS(f.dir, os.DirFS(original.dir)))
			c.harm(f)
			res := must(optimize.Check(f.ctx, f.dir, deepCheck))
			detail, deep := strings.CutPrefix(c.detail, deepOnly)
			if findings(res) != c.want || !strings.Contains(fmt.Sprint(res.Problems), detail) {
				t.Errorf("got %s in %v, want %s with %q", findings(res), res.Problems, c.want, detail)
			}
			harmful := regexp.MustCompile(`(^|, )\w`).MatchString(c.want)
			equal(t, errors.Is(res.Err(), optimize.ErrDamaged), harmful)
			equal(t, must(optimize.Check(f.ctx, f.dir, optimize.CheckOptions{})).Err() != nil, harmful && !deep)
		})
	}
}

func withField(field string) func(*txlog.Metadata) {
	return func(m *txlog.Metadata) {
		m.SchemaString = strings.TrimSuffix(m.SchemaString, "]}") + ",{" + field + "}]}"
	}
}

// redefineRaw changes the metadata without a look at the rows.
func (f *fixture) redefineRaw(change func(*txlog.Metadata), features ...string) {
	snap := f.snapshot().Log()
	m, p := snap.Metadata(), snap.Protocol()
	change(&m)
	p.WriterFeatures = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.WriterFeatures, features))))
	f.commitRaw(txlog.Transaction{Operation: "SET TBLPROPERTIES", Metadata: &m, Protocol: &p})
}

// A readHookStore calls a function before each read, which may fail it.
type readHookStore struct {
	store.Store
	before func() error
}

func (s readHookStore) Open(ctx context.Context, name string) (store.File, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	f, err := s.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return readHookFile{f, s.before}, nil
}

func (s readHookStore) Stat(ctx context.Context, name string) (store.Info, error) {
	if err := s.before(); err != nil {
		return store.Info{}, err
	}
	return s.Store.Stat(ctx, name)
}

func (s readHookStore) List(ctx context.Context, dir, from string) iter.Seq2[store.Info, error] {
	if err := s.before(); err != nil {
		return func(yield func(store.Info, error) bool) { yield(store.Info{}, err) }
	}
	return s.Store.List(ctx, dir, from)
}

type readHookFile struct {
	store.File
	before func() error
}

func (f readHookFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.before(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

// atRead returns a location for a table, at whose nth read something happens while all others wait.
func atRead(location string, n int64, happen func() error) (hooked string, reached func() bool) {
	var (
		mu    sync.Mutex
		reads atomic.Int64
	)
	scheme := "test" + uuid.NewString()
	store.Register(scheme, func(ctx context.Context, _ string) (store.Store, error) {
		return readHookStore{must(store.Open(ctx, location)), func() error {
			mu.Lock()
			defer mu.Unlock()
			if reads.Add(1) == n {
				return happen()
			}
			return nil
		}}, nil
	})
	return scheme + "://table", func() bool { return reads.Load() >= n }
}

// inMemory returns the location of a copy of the table.
func (f *fixture) inMemory() string {
	location, files := "memory://"+uuid.NewString(), os.DirFS(f.dir)
	st := must(store.Open(f.ctx, location))
	return must(location, fs.WalkDir(files, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		return st.Put(f.ctx, name, must(fs.ReadFile(files, name)))
	}))
}

var errPassingFault = errors.New("a passing fault")

func TestCheckNeverCallsAFaultDamage(t *testing.T) {
	location := checkable(t).inMemory()
	for n := int64(1); ; n++ {
		hooked, reached := atRead(location, n, func() error { return errPassingFault })
		res, err := optimize.Check(t.Context(), hooked, deepCheck)
		if equal(t, res.Problems, nil); !reached() {
			equal(t, must(res, err), optimize.CheckResult{Version: 5, Files: 5})
			return
		}
		wantError(t, err, errPassingFault)
	}
}

func TestCheckDoesNotCallAnEncryptedFileDamaged(t *testing.T) {
	f := checkable(t).damaged()
	data := must(os.ReadFile(f.newestPath()))
	must(0, os.WriteFile(f.newestPath(), append(data[:len(data)-1], 'E'), 0o666))
	_, err := optimize.Check(f.ctx, f.dir, deepCheck)
	wantError(t, err, "could not be checked", "encrypted")
}

func TestCheckBesideVacuumAndLogCleanup(t *testing.T) {
	f := checkable(t)
	for n, more := int64(1), true; more; n++ {
		location := f.inMemory()
		hooked, reached := atRead(location, n, func() error {
			tbl := must(table.Open(f.ctx, location))
			must(tbl.Delete(f.ctx, table.SQL("id = 5 OR id >= 20")))
			must(optimize.Vacuum(f.ctx, tbl, retaining(0)))
			kept, st := fmt.Sprintf("_delta_log/%020d", must(tbl.Checkpoint(f.ctx))), tbl.Log().Store()
			for _, info := range collect(st.List(f.ctx, "_delta_log", "")) {
				if n%2 == 0 && info.Name < kept {
					must(0, st.Delete(f.ctx, info.Name))
				}
			}
			return nil
		})
		res, err := optimize.Check(f.ctx, hooked, deepCheck)
		if err := errors.Join(err, res.Err()); err != nil {
			t.Errorf("at read %d: %v", n, err)
		}
		more = reached()
	}
}

func BenchmarkCheckTinyTable(b *testing.B) {
	location := "memory://" + uuid.NewString()
	tbl := must(table.OpenOrCreate(b.Context(), location, table.Definition{}))
	for i := range int64(5) {
		must(tbl.Append(b.Context(), table.FromSlice(points(10*i, 10))))
	}
	must(tbl.Checkpoint(b.Context()))
	for b.Loop() {
		must(0, must(optimize.Check(b.Context(), location, deepCheck)).Err())
	}
}
