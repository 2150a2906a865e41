package optimize_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/siltlake/silt/cdf"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

var (
	byXY   = table.Definition{ClusterBy: []string{"x", "y"}}
	byPart = table.Definition{PartitionBy: []string{"part"}}
)

// addBatches appends the first count × n points in count commits.
func (f *fixture) addBatches(count, n int64) {
	for i := range count {
		f.add(i*n, n)
	}
}

// rearrange runs OPTIMIZE, and checks that it keeps the rows and leaves nothing behind.
func (f *fixture) rearrange(opts optimize.Options) optimize.Result {
	f.Helper()
	before := f.rows()
	res := must(optimize.Run(f.ctx, f.open(), opts))
	equal(f, f.rows(), before)
	equal(f, res.Version, f.snapshot().Version())
	f.wantNoStrays()
	return res
}

func (f *fixture) wantSettled(opts optimize.Options) {
	f.Helper()
	version := f.snapshot().Version()
	equal(f, must(optimize.Run(f.ctx, f.open(), opts)), optimize.Result{Version: version})
}

// wantNoStrays checks that some version has each stored data file and vector.
func (f *fixture) wantNoStrays() {
	f.Helper()
	named, vectorFiles := map[string]bool{}, map[string]bool{}
	for step, err := range f.open().Log().Steps(f.ctx, 0, f.snapshot().Version()) {
		for _, add := range must(step, err).Adds {
			if named[store.Unescape(add.Path)] = true; add.DeletionVector != nil {
				vectorFiles[add.DeletionVector.PathOrInlineDV] = true
			}
		}
	}
	stored := 0
	for _, name := range f.stored() {
		if strings.HasSuffix(name, ".bin") {
			stored++
		} else if !named[name] && !strings.HasPrefix(name, "_change_data/") {
			f.Errorf("%s is in no commit", name)
		}
	}
	equal(f, stored, len(vectorFiles))
}

// cubes returns the number of files in each cube, and under "" of those in none.
func (f *fixture) cubes() map[string]int {
	cubes := map[string]int{}
	for _, add := range f.live() {
		cubes[add.Tags["ZCUBE_ID"]]++
	}
	return cubes
}

// readd commits a file again with a change, as another engine might.
func (f *fixture) readd(add txlog.Add, change func(*txlog.Add)) {
	change(&add)
	add.DataChange = false
	log := f.open().Log()
	must(log.Commit(f.ctx, must(log.Latest(f.ctx)), txlog.Transaction{Operation: "COMPUTE STATS", Adds: []txlog.Add{add}}))
}

// lineage returns the row id and commit version of each point.
func (f *fixture) lineage(opts ...table.SnapshotOption) map[int64][2]int64 {
	type row struct {
		ID      int64 `silt:"id"`
		RowID   int64 `silt:"_row_id"`
		Version int64 `silt:"_row_commit_version"`
	}
	all := map[int64][2]int64{}
	for _, r := range collect(table.Rows[row](f.ctx, f.snapshot(opts...), table.Columns("id", "_row_id", "_row_commit_version"))) {
		all[r.ID] = [2]int64{r.RowID, r.Version}
	}
	return all
}

func (f *fixture) changesSince(version int64) []point {
	return collect(cdf.Rows[point](f.ctx, must(cdf.Open(f.ctx, f.open(), cdf.Query{From: cdf.Version(version), KeepCarryovers: true}))))
}

func (f *fixture) explainWhere(where string) table.Explanation {
	return must(must(f.snapshot().Plan(table.Where(where))).Explain(f.ctx))
}

var runModes = map[string]struct {
	def  table.Definition
	opts optimize.Options
}{
	"compact":      {byPart, optimize.Options{}},
	"compact full": {byPart, optimize.Options{Full: true}},
	"cluster":      {byXY, optimize.Options{}},
	"cluster full": {byXY, optimize.Options{Full: true}},
	"z-order":      {byPart, optimize.Options{ZOrderBy: []string{"x", "y"}}},
	"z-order full": {byPart, optimize.Options{ZOrderBy: []string{"x", "y"}, Full: true}},
	"purge":        {byXY, optimize.Options{Purge: true}},
}

func TestRunKeepsRowsAndThenHasNothingToDo(t *testing.T) {
	for name, mode := range runModes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mode.def, vectors, rowIDs, feed, mapping)
			f.wantSettled(mode.opts)
			f.addBatches(4, 300)
			f.delete("id % 7 = 0")
			must(f.open().Update(f.ctx, table.Set{"x": table.SQL("-1")}, table.SQL("id % 100 = 1")))
			before, dry := f.lineage(), mode.opts
			dry.DryRun = true
			planned := f.rearrange(dry)

			res := f.rearrange(mode.opts)
			equal(t, []int64{int64(planned.Commits), planned.RemovedFiles, planned.Rows}, []int64{0, res.RemovedFiles, res.Rows})
			equal(t, []int64{int64(res.Commits), res.Version, res.PurgedRows}, []int64{1, 7, 172 + 10})
			equal(t, f.lineage(), before)
			equal(t, f.changesSince(res.Version), nil)
			for _, add := range f.live() {
				equal(t, add.DeletionVector, nil)
			}
			f.wantSettled(mode.opts)
			f.wantSettled(optimize.Options{Purge: true})
			if !mode.opts.Purge {
				f.wantSettled(optimize.Options{})
			}

			// Now the ids are read from the files.
			f.delete("id % 5 = 0")
			f.add(5000, 2000)
			before = f.lineage()
			equal(t, f.rearrange(mode.opts).Commits, 1)
			equal(t, f.lineage(), before)
		})
	}
}

func TestRunSettlesWhateverTheSizes(t *testing.T) {
	for name, mode := range runModes {
		for _, stepSize := range []int64{0, 1, 30 << 10} {
			t.Run(fmt.Sprint(name, stepSize), func(t *testing.T) {
				f, opts := newFixture(t, mode.def, "delta.targetFileSize=16384"), mode.opts
				opts.StepSize = stepSize
				for i, n := range []int64{900, 30, 400, 410, 1500, 5, 1000, 700, 350} {
					if f.add(int64(i)*2000, n); i%3 == 2 {
						f.rearrange(opts)
						f.wantSettled(opts)
					}
				}
			})
		}
	}
}

func TestSmallAppendsCostSmallRewrites(t *testing.T) {
	for name, def := range map[string]table.Definition{"cluster": byXY, "compact": {}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, def, "delta.targetFileSize=131072")
			f.add(0, 50000)
			f.rearrange(optimize.Options{})
			var appended, rewritten int64
			for i := range int64(40) {
				appended += f.add(50000+i*500, 500).Bytes
				rewritten += must(optimize.Run(f.ctx, f.open(), optimize.Options{})).RemovedBytes
				if cubes := len(f.cubes()); cubes > 7 {
					t.Errorf("%d cubes after %d appends", cubes, i+1)
				}
			}
			if rewritten > 4*appended || len(f.live()) > 20 {
				t.Errorf("rewrote %d bytes for %d, into %d files", rewritten, appended, len(f.live()))
			}
			equal(t, f.rows(), points(0, 70000))
		})
	}
}

func TestOnlyFullTakesFilesInOtherOrders(t *testing.T) {
	f := newFixture(t, byXY)
	f.add(0, 100)
	f.readd(f.live()[0], func(add *txlog.Add) { add.ClusteringProvider = "other" })
	f.wantSettled(optimize.Options{})
	f.add(100, 100)
	equal(t, f.rearrange(optimize.Options{}).Rows, 100)
	must(f.open().Alter(f.ctx, table.ClusterBy("y")))
	f.wantSettled(optimize.Options{})
	f.add(200, 500)
	equal(t, f.rearrange(optimize.Options{}).Rows, 500)

	equal(t, f.rearrange(optimize.Options{Full: true}).Rows, 700)
	add := f.live()[0]
	equal(t, []any{len(f.live()), add.ClusteringProvider, add.Tags["ZCUBE_ZORDER_BY"]}, []any{1, "liquid", `["y"]`})
	equal(t, slices.IsSortedFunc(collect(table.Rows[point](f.ctx, f.snapshot())), func(a, b point) int { return int(a.Y/1000 - b.Y/1000) }), true)
	last := collect(f.open().History(f.ctx))[0]
	equal(t, last.Operation, "OPTIMIZE")
	equal(t, last.Parameters, map[string]string{"predicate": "[]", "zOrderBy": "[]", "clusterBy": `["y"]`, "isFull": "true"})
	equal(t, []string{last.Metrics["numRemovedFiles"], last.Metrics["numAddedFiles"]}, []string{"3", "1"})
}

func TestFullMergesTiersAndShedsDeletedRows(t *testing.T) {
	f := newFixture(t, byXY, "delta.targetFileSize=65536")
	f.add(0, 20000)
	f.add(20000, 1000)
	equal(t, f.rearrange(optimize.Options{}).Rows, 1000)
	equal(t, len(f.cubes()), 2)
	equal(t, f.rearrange(optimize.Options{Full: true}).Rows, 21000)
	equal(t, len(f.cubes()), 1)
	f.delete("id % 10 = 0")
	equal(t, f.rearrange(optimize.Options{Full: true}).PurgedRows, 2100)
}

func TestZOrderSkipsByBothColumns(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.targetFileSize=32768", "delta.dataSkippingNumIndexedCols=2")
	f.add(0, 60000)
	equal(t, f.explainWhere("y < 100000").FilesSkippedByStats, 0)
	f.rearrange(optimize.Options{ZOrderBy: []string{"X", "y"}})
	for _, where := range []string{"x < 100000", "y < 100000"} {
		if e := f.explainWhere(where); 2*e.FilesSkippedByStats < e.Files {
			t.Errorf("%s: %+v", where, e)
		}
	}
	equal(t, f.live()[0].ClusteringProvider, "")
	equal(t, f.rearrange(optimize.Options{ZOrderBy: []string{"id"}}).Rows, 60000)
}

func TestWhereKeepsToPartitions(t *testing.T) {
	f := newFixture(t, byPart, "delta.appendOnly=true")
	f.addBatches(3, 30)
	f.wantSettled(optimize.Options{Where: table.SQL("part IS NULL")})
	res := f.rearrange(optimize.Options{Where: table.SQL("upper(part) <> ?", "A:B")})
	equal(t, []int64{res.RemovedFiles, res.AddedFiles, res.Rows}, []int64{6, 2, 60})
	equal(t, f.explainWhere("part = 'a:b'").FilesSkippedByPartition, 2)
}

func TestRunRefusesWhatItCannotDo(t *testing.T) {
	plain, clustered := newFixture(t, byPart), newFixture(t, byXY)
	for reason, opts := range map[string]optimize.Options{
		"negative":               {StepSize: -1},
		"by itself":              {Purge: true, Full: true},
		"only partition columns": {Where: table.SQL("part = 'a' OR x = 1")},
		"nope":                   {ZOrderBy: []string{"nope"}},
		"one value in each file": {ZOrderBy: []string{"PART"}},
		"named twice":            {ZOrderBy: []string{"x", "X"}},
	} {
		_, err := optimize.Run(t.Context(), plain.open(), opts)
		wantError(t, err, reason)
	}
	_, err := optimize.Run(t.Context(), clustered.open(), optimize.Options{ZOrderBy: []string{"id"}})
	wantError(t, err, "clustered by x, y")

	log := clustered.open().Log()
	domain := txlog.DomainMetadata{Domain: "delta.clustering", Configuration: `{"clusteringColumns":[["gone"]]}`}
	must(log.Commit(t.Context(), must(log.Latest(t.Context())), txlog.Transaction{Operation: "CLUSTER BY", Domains: []txlog.DomainMetadata{domain}}))
	_, err = optimize.Run(t.Context(), clustered.open(), optimize.Options{})
	wantError(t, err, "clustered by gone, but has no such column")
}

func TestRunRefusesWrongCountsOfRows(t *testing.T) {
	for _, counts := range [][]int{{9, 10}, {10, 11}, {9, 11}, {0, 10}} {
		f := newFixture(t, table.Definition{}, vectors).damaged()
		f.addBatches(2, 10)
		for i, add := range f.live() {
			f.readd(add, func(add *txlog.Add) { add.Stats = fmt.Sprintf(`{"numRecords":%d}`, counts[i]) })
		}
		_, err := optimize.Run(f.ctx, f.open(), optimize.Options{})
		wantError(t, err, "analyze the table")
		equal(t, f.snapshot().Version(), 4)
		f.wantNoStrays()
	}
}

func TestRunTakesFilesWithoutStatistics(t *testing.T) {
	f := newFixture(t, table.Definition{})
	f.addBatches(2, 10)
	f.readd(f.live()[0], func(add *txlog.Add) { add.Stats = "" })
	equal(t, f.rearrange(optimize.Options{}).Rows, 20)
}

func TestACancelledRunKeepsItsSteps(t *testing.T) {
	for _, name := range []string{"compact", "cluster", "cluster full", "z-order", "purge"} {
		t.Run(name, func(t *testing.T) {
			f, opts := newFixture(t, runModes[name].def, vectors), runModes[name].opts
			f.addBatches(8, 900)
			f.delete("id % 50 = 0")
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()
			opts.StepSize, opts.Progress = 40<<10, func(optimize.Result) { cancel() }
			first, err := optimize.Run(ctx, f.open(), opts)
			wantError(t, err, context.Canceled)
			equal(t, []int64{int64(first.Commits), first.Version, f.snapshot().Version()}, []int64{1, 10, 10})

			opts.Progress = nil
			rest := f.rearrange(opts)
			equal(t, first.PurgedRows+rest.PurgedRows, 144)
			equal(t, f.rows(), f.rows(table.AtVersion(9)))
			if name != "compact" && rest.Rows > 2*(7056-first.Rows) {
				t.Errorf("moved %d rows after %d", rest.Rows, first.Rows)
			}
		})
	}
}

func TestLittleMemoryGivesTheSameOrder(t *testing.T) {
	var orders [][]point
	for _, limit := range []int64{0, 64 << 10, 1} {
		f := newFixture(t, byXY)
		f.addBatches(3, 4000)
		f.rearrange(optimize.Options{MemoryLimit: limit})
		orders = append(orders, collect(table.Rows[point](f.ctx, f.snapshot())))
	}
	equal(t, orders[1], orders[0])
	equal(t, orders[2], orders[0])
}

func TestPurgeKeepsCubes(t *testing.T) {
	f := newFixture(t, byXY, "delta.targetFileSize=32768")
	f.add(0, 20000)
	before := f.cubes()
	f.delete("id = 5")
	res := f.rearrange(optimize.Options{Purge: true})
	equal(t, []int64{res.RemovedFiles, res.PurgedRows}, []int64{1, 1})
	equal(t, slices.Collect(maps.Keys(f.cubes())), slices.Collect(maps.Keys(before)))
	equal(t, collect(f.open().History(f.ctx))[0].Operation, "REORG")
	f.wantSettled(optimize.Options{})
}

func TestRunRemovesFilesWithoutRows(t *testing.T) {
	for name, mode := range runModes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mode.def, vectors)
			f.add(0, 1)
			add, log := f.live()[0], f.open().Log()
			stored, _, err := layout.WriteDeletionVectors(f.ctx, log.Store(), []*roaring64.Bitmap{roaring64.BitmapOf(0)})
			must(log.Commit(f.ctx, must(log.Latest(f.ctx)), txlog.Transaction{
				Operation: "DELETE", Removes: []txlog.Remove{add.Remove(time.Now())},
				Adds: []txlog.Add{layout.WithDeletionVector(add, must(stored, err)[0], 1)},
			}))
			equal(t, f.rearrange(mode.opts).PurgedRows, 1)
			equal(t, f.live(), nil)
		})
	}
}

func TestAFeedFromTheLogAloneSkipsRun(t *testing.T) {
	f := newFixture(t, byXY)
	f.addBatches(2, 50)
	s := &racedStore{rivals: []func(){func() { f.delete("id = 7") }}}
	equal(t, must(optimize.Run(f.ctx, f.openRaced(s), optimize.Options{})).Version, 4)
	f.delete("id = 8")
	equal(t, f.changesSince(3), points(7, 2))
}

func TestALargeUpdateIsClusteredAndKeepsRowIDs(t *testing.T) {
	f := newFixture(t, byXY, rowIDs, feed, "delta.targetFileSize=32768")
	f.add(0, 10000)
	want := f.lineage()
	for id, l := range want {
		want[id] = [2]int64{l[0], 2}
	}
	must(f.open().Update(f.ctx, table.Set{"x": table.SQL("y"), "y": table.SQL("x")}, table.SQL("true")))
	equal(t, f.lineage(), want)
	equal(t, len(f.changesSince(2)), 20000)
	f.wantSettled(optimize.Options{})
}
