package optimize_test

import (
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A racedStore lets a rival go first each time that a commit is put.
type racedStore struct {
	store.Store
	rivals  []func()
	reading func() // if set, comes before each data file is opened

	created atomic.Int64 // data files
	full    int64        // if set, the number of the first that fails
	refusal error        // of each commit
}

func (s *racedStore) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	if strings.HasSuffix(name, ".json") {
		if s.refusal != nil {
			return s.refusal
		}
		if len(s.rivals) > 0 {
			s.rivals[0]()
			s.rivals = s.rivals[1:]
		}
	}
	return s.Store.PutIfAbsent(ctx, name, content)
}

func (s *racedStore) Open(ctx context.Context, name string) (store.File, error) {
	if s.reading != nil && strings.HasSuffix(name, ".parquet") {
		s.reading()
	}
	return s.Store.Open(ctx, name)
}

func (s *racedStore) Create(ctx context.Context, name string) (store.Writer, error) {
	if strings.HasSuffix(name, ".parquet") && s.created.Add(1) == s.full {
		return nil, io.ErrShortWrite
	}
	return s.Store.Create(ctx, name)
}

func (f *fixture) openRaced(s *racedStore) *table.Table {
	s.Store = must(store.Open(f.ctx, f.dir))
	scheme := "raced" + rand.Text()
	store.Register(scheme, func(context.Context, string) (store.Store, error) { return s, nil })
	return must(table.Open(f.ctx, scheme+"://"))
}

// race runs OPTIMIZE against rivals, checks that it leaves the rows as the last of them did, and
// returns how many data files it wrote. The table must have row ids.
func (f *fixture) race(opts optimize.Options, rivals ...func(*fixture)) (optimize.Result, int64) {
	f.Helper()
	var (
		s    racedStore
		last int64
	)
	for _, rival := range rivals {
		s.rivals = append(s.rivals, func() { rival(f); last = f.snapshot().Version() })
	}
	res := must(optimize.Run(f.ctx, f.openRaced(&s), opts))
	equal(f, len(s.rivals), 0)
	equal(f, f.rows(), f.rows(table.AtVersion(last)))
	equal(f, f.lineage(), f.lineage(table.AtVersion(last)))
	if res.Commits > 0 && res.Version > last {
		equal(f, f.changesSince(last+1), nil)
	}
	equal(f, must(f.snapshot().Describe(f.ctx)).NumRows, int64(len(f.rows())))
	f.wantNoStrays()
	return res, s.created.Load()
}

func deleting(where string) func(*fixture) { return func(f *fixture) { f.delete(where) } }

func altering(c table.Change) func(*fixture) {
	return func(f *fixture) { must(f.open().Alter(f.ctx, c)) }
}

func optimizing(opts optimize.Options) func(*fixture) {
	return func(f *fixture) { equal(f, must(optimize.Run(f.ctx, f.open(), opts)).Commits, 1) }
}

func appending(f *fixture) { f.add(100000+100*f.snapshot().Version(), 50) }

func updating(f *fixture) {
	must(f.open().Update(f.ctx, table.Set{"x": table.SQL("x + 1")}, table.SQL("id % 11 = 3")))
}

func merging(f *fixture) {
	must(f.open().Merge(f.ctx, table.FromSlice(append(points(990, 20), points(50000, 5)...)), table.Upsert("id")))
}

func overwriting(f *fixture) { must(f.open().Overwrite(f.ctx, table.FromSlice(points(7, 20)))) }

// restoring brings back the files of a version.
func restoring(version int64) func(*fixture) {
	return func(f *fixture) {
		tx := txlog.Transaction{Operation: "RESTORE"}
		for _, batch := range collect(f.snapshot(table.AtVersion(version)).Log().Files(f.ctx)) {
			for i := range batch.Len() {
				add := batch.Add(i)
				add.DataChange = true
				tx.Adds = append(tx.Adds, add)
			}
		}
		for _, add := range f.live() {
			same := func(old txlog.Add) bool {
				return old.Path == add.Path && old.DeletionVector.UniqueID() == add.DeletionVector.UniqueID()
			}
			if slices.ContainsFunc(tx.Adds, same) {
				tx.Adds = slices.DeleteFunc(tx.Adds, same)
			} else {
				tx.Removes = append(tx.Removes, add.Remove(time.Now()))
			}
		}
		log := f.open().Log()
		must(log.Commit(f.ctx, must(log.Latest(f.ctx)), tx))
	}
}

// eachRace gives run tables whose version 4 has added vectors to three commits' files.
func eachRace(t *testing.T, name string, run func(f *fixture, opts optimize.Options)) {
	for _, mode := range []string{"compact", "cluster", "z-order", "purge"} {
		t.Run(name+"/"+mode, func(t *testing.T) {
			f := newFixture(t, runModes[mode].def, vectors, rowIDs, feed)
			f.addBatches(3, 1000)
			f.delete("id % 101 = 0")
			run(f, runModes[mode].opts)
		})
	}
}
