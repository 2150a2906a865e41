package optimize_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

func TestRunCarriesOverWhatRivalsDelete(t *testing.T) {
	newStats := func(f *fixture) {
		f.readd(f.live()[0], func(add *txlog.Add) { add.Stats = strings.Replace(add.Stats, "{", `{"other":1,`, 1) })
	}
	for name, rivals := range map[string][]func(*fixture){
		"appends":         {appending, appending},
		"delete":          {deleting("id % 13 = 0")},
		"deletes":         {deleting("id = 1"), deleting("id IN (2, 2999)"), appending, deleting("x < 30000")},
		"deletes at once": {func(f *fixture) { f.delete("id = 1"); f.delete("id = 4"); f.delete("id = 1500") }},
		"update, merge":   {updating, merging, updating},
		"an old file":     {deleting("id = 3"), deleting("id < 1000")},
		"a partition":     {deleting("part = '50%'")},
		"most of a file":  {deleting("id BETWEEN 5 AND 1990")},
		"statistics":      {newStats, deleting("id % 13 = 0"), newStats},
	} {
		eachRace(t, name, func(f *fixture, opts optimize.Options) {
			opts.MemoryLimit = 256 << 10
			res, created := f.race(opts, rivals...)
			equal(f, res.Commits, 1)
			if created > 3 {
				f.Errorf("wrote %d files for %+v", created, res)
			}
		})
	}
}

func TestRunCarriesDeletesIntoManyFiles(t *testing.T) {
	f := newFixture(t, table.Definition{}, vectors, rowIDs, feed, "delta.targetFileSize=65536")
	f.addBatches(2, 30000)
	must(f.open().Alter(f.ctx, table.ClusterBy("x")))
	res, created := f.race(optimize.Options{MemoryLimit: 1 << 20}, deleting("x < 300000"), deleting("id % 1000 = 7"))
	if res.Commits != 1 || res.AddedFiles < 5 || res.AddedFiles >= created {
		t.Errorf("wrote %d files for %+v, although the first ones have no rows left", created, res)
	}
}

func TestRunYieldsToOtherChanges(t *testing.T) {
	for name, rivals := range map[string][]func(*fixture){
		"overwrite":  {overwriting},
		"delete all": {deleting("true")},
		"optimize":   {func(f *fixture) { optimizing(optimize.Options{})(f); f.delete("id = 9") }},
		"purge":      {func(f *fixture) { f.delete("id = 9"); optimizing(optimize.Options{Purge: true})(f) }},
		"new column": {altering(table.AddColumn("z", "INT"))},
		"no vectors": {func(f *fixture) {
			altering(table.SetProperty("delta.enableDeletionVectors", "false"))(f)
			f.delete("id = 9")
		}},
		"smaller vectors":  {restoring(3)},
		"delete, restore":  {deleting("id % 13 = 0"), restoring(4)},
		"removed, restore": {deleting("id < 1000"), restoring(4)},
	} {
		eachRace(t, name, func(f *fixture, opts optimize.Options) { f.race(opts, rivals...) })
	}
}

func TestRunYieldsToARewriteWithoutVectors(t *testing.T) {
	f := newFixture(t, byPart, rowIDs, feed)
	f.addBatches(3, 30)
	res, created := f.race(optimize.Options{}, deleting("id = 4"))
	equal(t, []int64{res.RemovedFiles, created, int64(len(f.rows()))}, []int64{8, 4, 89})
}

func TestRunCarriesOverAnotherEnginesRewrite(t *testing.T) {
	f := newFixture(t, byXY, rowIDs, feed)
	f.addBatches(3, 100)
	f.delete("id % 7 = 0")
	res, created := f.race(optimize.Options{}, func(f *fixture) {
		// An engine that writes no vectors replaces the file with a copy of the rows that stay.
		log, old := f.open().Log(), f.live()[0]
		copied := old
		copied.Path, copied.DataChange = "copy.parquet", true
		equal(f, os.Link(filepath.Join(f.dir, old.Path), filepath.Join(f.dir, copied.Path)), nil)
		must(log.Commit(f.ctx, must(log.Latest(f.ctx)), txlog.Transaction{
			Operation: "UPDATE", Removes: []txlog.Remove{old.Remove(time.Now())}, Adds: []txlog.Add{copied},
		}))
	})
	equal(t, []int64{res.RemovedFiles, created, int64(len(f.rows()))}, []int64{2, 1, 257})
}

func TestRunEndsAlthoughEachStepIsRaced(t *testing.T) {
	for name, mode := range runModes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mode.def, vectors)
			f.addBatches(2, 300)
			f.delete("id = 0")
			gone := int64(1)
			mode.opts.Progress = func(optimize.Result) {
				appending(f)
				f.delete(fmt.Sprint("id < ", gone+50))
				gone += 50
			}
			equal(t, must(optimize.Run(f.ctx, f.open(), mode.opts)).Commits <= 2, true)
			equal(t, f.rows()[0].ID, gone)
		})
	}
}

func TestRunGivesUpAfterManyConflicts(t *testing.T) {
	f := newFixture(t, byXY)
	f.addBatches(2, 10)
	s := &racedStore{}
	for i := range 30 {
		s.rivals = append(s.rivals, func() { altering(table.SetProperty("n", fmt.Sprint(i)))(f) })
	}
	_, err := optimize.Run(f.ctx, f.openRaced(s), optimize.Options{})
	wantError(t, err, table.ErrConflict)
	equal(t, len(f.stored()), 2)
}

func TestRunFollowsNewClusteringColumns(t *testing.T) {
	f := newFixture(t, byXY, rowIDs, feed)
	f.addBatches(2, 100)
	f.race(optimize.Options{}, altering(table.ClusterBy("id")))
	equal(t, f.live()[0].Tags["ZCUBE_ZORDER_BY"], `["id"]`)
}

func TestRunIgnoresIdentityCounters(t *testing.T) {
	def := table.Definition{Rules: table.Rules{Identities: map[string]table.Identity{"n": {Start: 1, Step: 1}}}}
	f := newFixture(t, def, rowIDs, feed)
	f.addBatches(2, 100)
	res, created := f.race(optimize.Options{}, appending, appending)
	equal(t, []int64{res.Rows, created}, []int64{200, 1})
	appending(f)
	numbers := map[int64]bool{}
	for _, row := range collect(table.Rows[struct{ N int64 }](f.ctx, f.snapshot())) {
		numbers[row.N] = true
	}
	equal(t, len(numbers), 350)
}

func TestWritesThatLoseToRun(t *testing.T) {
	for name, write := range map[string]func(context.Context, *table.Table) (table.Result, error){
		"delete": func(ctx context.Context, t *table.Table) (table.Result, error) {
			return t.Delete(ctx, table.SQL("id % 13 = 0"))
		},
		"update": func(ctx context.Context, t *table.Table) (table.Result, error) {
			return t.Update(ctx, table.Set{"x": table.SQL("x + 1")}, table.SQL("id % 13 = 0"))
		},
		"merge": func(ctx context.Context, t *table.Table) (table.Result, error) {
			return t.Merge(ctx, table.FromSlice(points(2900, 200)), table.Upsert("id"))
		},
	} {
		alone := newFixture(t, byXY)
		alone.add(0, 3000)
		alone.delete("id % 101 = 0")
		must(write(t.Context(), alone.open()))
		eachRace(t, name, func(f *fixture, opts optimize.Options) {
			res := must(write(f.ctx, f.openRaced(&racedStore{rivals: []func(){func() { optimizing(opts)(f) }}})))
			equal(f, res.Version, 6)
			equal(f, f.rows(), alone.rows())
			f.wantNoStrays()
		})
	}
}

func TestAnOverwriteThatLosesToRunChangesNothing(t *testing.T) {
	f := newFixture(t, byXY)
	f.addBatches(2, 10)
	raced := f.openRaced(&racedStore{rivals: []func(){func() { optimizing(optimize.Options{})(f) }}})
	_, err := raced.Overwrite(f.ctx, table.FromSlice(points(50, 5)))
	wantError(t, err, table.ErrConflict, "OPTIMIZE")
	equal(t, f.rows(), points(0, 20))
	f.wantNoStrays()
}

// The files that ClusterBy adds again must not be ones that a rival has removed or thinned.
func TestClusterByThatLosesRevivesNoRow(t *testing.T) {
	for _, rival := range []func(*fixture){deleting("id = 3"), deleting("id < 10"), appending, optimizing(optimize.Options{})} {
		f := newFixture(t, table.Definition{}, vectors, "delta.dataSkippingNumIndexedCols=1")
		f.addBatches(2, 10)
		must(f.openRaced(&racedStore{rivals: []func(){func() { rival(f) }}}).Alter(f.ctx, table.ClusterBy("y")))
		equal(t, f.rows(), f.rows(table.AtVersion(3)))
		equal(t, f.explainWhere("y < 0").FilesSkippedByStats, int64(len(f.live())))
	}
}

func TestDroppingAndClusteringByAColumnExcludeEachOther(t *testing.T) {
	changes := []table.Change{table.ClusterBy("id"), table.DropColumn("id")}
	for i := range changes {
		f := newFixture(t, byXY, mapping)
		_, err := f.openRaced(&racedStore{rivals: []func(){func() { altering(changes[i])(f) }}}).Alter(f.ctx, changes[1-i])
		wantError(t, err, "id")
		equal(t, f.snapshot().Version(), 1)
	}
}

func TestAFailedRunLeavesNoFile(t *testing.T) {
	for _, s := range []*racedStore{{full: 1}, {full: 3}, {refusal: fmt.Errorf("%w: %w", store.ErrNotStored, io.ErrShortWrite)}} {
		f := newFixture(t, byPart)
		f.addBatches(2, 30)
		before := f.stored()
		res, err := optimize.Run(f.ctx, f.openRaced(s), optimize.Options{})
		wantError(t, err, io.ErrShortWrite)
		equal(t, res, optimize.Result{Version: 2})
		equal(t, f.stored(), before)
	}
}

func TestARunThatMayHaveLandedKeepsItsFiles(t *testing.T) {
	f := newFixture(t, byPart)
	f.addBatches(2, 30)
	_, err := optimize.Run(f.ctx, f.openRaced(&racedStore{refusal: store.ErrNotDurable}), optimize.Options{})
	wantError(t, err, table.ErrOutcomeUnknown)
	equal(t, len(f.stored()), 9)
}

func TestRunAmongBusyWriters(t *testing.T) {
	const writers, rounds, n = 3, 6, 100
	for name, def := range map[string]table.Definition{"cluster": byXY, "compact": byPart} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, def, vectors, rowIDs)
			var (
				writing, running sync.WaitGroup
				done             atomic.Bool
			)
			for _, opts := range []optimize.Options{{Full: true}, {Purge: true}} {
				running.Go(func() {
					for !done.Load() {
						must(optimize.Run(f.ctx, f.open(), opts))
						time.Sleep(5 * time.Millisecond)
					}
				})
			}
			for w := range int64(writers) {
				writing.Go(func() {
					for i := range int64(rounds) {
						first := (w*rounds + i) * n
						f.add(first, n)
						must(f.open().Delete(f.ctx, table.SQL("id >= ? AND id < ? AND id % 10 = 0", first, first+n), table.Retries(100)))
						must(f.open().Update(f.ctx, table.Set{"x": table.SQL("x + 1")}, table.SQL("id = ?", first+1), table.Retries(100)))
					}
				})
			}
			writing.Wait()
			done.Store(true)
			running.Wait()
			want := points(0, writers*rounds*n)
			for i := 1; i < len(want); i += n {
				want[i].X++
			}
			equal(t, f.rows(), slices.DeleteFunc(want, func(p point) bool { return p.ID%10 == 0 }))
			f.wantNoStrays()
		})
	}
}

func TestRunAfterItsFilesAreVacuumed(t *testing.T) {
	f := newFixture(t, byXY).damaged()
	f.addBatches(2, 10)
	old := f.live()[0].Path
	s := &racedStore{reading: sync.OnceFunc(func() {
		f.delete("id < 10")
		equal(t, os.Remove(filepath.Join(f.dir, old)), nil)
	})}
	equal(t, must(optimize.Run(f.ctx, f.openRaced(s), optimize.Options{})).Rows, 10)
	equal(t, f.rows(), points(10, 10))

	// A live file that is missing is not passed over.
	f.add(20, 10)
	for _, add := range f.live() {
		equal(t, os.Remove(filepath.Join(f.dir, add.Path)), nil)
	}
	_, err := optimize.Run(f.ctx, f.open(), optimize.Options{})
	wantError(t, err, os.ErrNotExist)
}

func TestAppendsThatLoseToRunOrClusterBy(t *testing.T) {
	for _, rival := range []func(*fixture){optimizing(optimize.Options{}), altering(table.ClusterBy("id"))} {
		for _, identities := range []map[string]table.Identity{nil, {"n": {Start: 1, Step: 1}}} {
			f := newFixture(t, table.Definition{ClusterBy: []string{"x"}, Rules: table.Rules{Identities: identities}})
			f.addBatches(2, 10)
			_, err := f.openRaced(&racedStore{rivals: []func(){func() { rival(f) }}}).Append(f.ctx, table.FromSlice(points(20, 10)))
			equal(t, err, nil)
			equal(t, f.rows(), points(0, 30))
		}
	}
}
