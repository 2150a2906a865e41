package optimize_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/siltlake/silt/cdf"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// restate commits other statistics for every file, as another engine might have written them.
func (f *fixture) restate(change func(stats string) string) {
	adds := f.live()
	for i := range adds {
		adds[i].Stats, adds[i].DataChange, adds[i].Tags = change(adds[i].Stats), false, map[string]string{"by": "another"}
	}
	log := f.open().Log()
	must(log.Commit(f.ctx, must(log.Latest(f.ctx)), txlog.Transaction{Adds: adds}))
}

func onlyRowCount(stats string) string { return stats[:strings.IndexAny(stats, ",}")] + "}" }

func (f *fixture) liveByPath() map[string]txlog.Add {
	all := map[string]txlog.Add{}
	for _, add := range f.live() {
		add.DataChange = false
		all[add.Path] = add
	}
	return all
}

func (f *fixture) analyze(opts optimize.AnalyzeOptions) optimize.AnalyzeResult {
	return must(optimize.Analyze(f.ctx, f.open(), opts))
}

func TestAnalyzeChangesOnlyStatistics(t *testing.T) {
	f := newFixture(t, table.Definition{PartitionBy: []string{"part"}}, vectors, rowIDs, mapping, feed)
	f.add(0, 30)
	f.delete("id = 0")
	equal(t, f.analyze(optimize.AnalyzeOptions{}), optimize.AnalyzeResult{Version: 2, Files: 3})
	equal(t, f.analyze(optimize.AnalyzeOptions{Missing: true}), optimize.AnalyzeResult{Version: 2})
	f.restate(func(stats string) string { return stats })
	want, ids := f.liveByPath(), f.idsAndVersions()

	f.restate(onlyRowCount)
	must(f.open().Checkpoint(f.ctx))
	equal(t, f.analyze(optimize.AnalyzeOptions{Missing: true, FilesPerCommit: 2}), optimize.AnalyzeResult{Version: 6, Files: 3, Updated: 3, Commits: 2})
	equal(t, f.liveByPath(), want)
	equal(t, f.idsAndVersions(), ids)
	equal(t, collect(f.open().History(f.ctx))[0].Operation, "COMPUTE STATS")
	equal(t, collect(cdf.Rows[point](f.ctx, must(cdf.Open(f.ctx, f.open(), cdf.Query{From: cdf.Version(5)})))), nil)
}

func TestAnalyzeCorrectsWrongStatistics(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.appendOnly=true")
	f.add(0, 10)
	f.restate(func(stats string) string { return strings.Replace(stats, `"id":9`, `"id":2`, 1) })
	matches := func() int { return len(collect(table.Rows[point](f.ctx, f.snapshot(), table.Where("id > 5")))) }
	equal(t, f.analyze(optimize.AnalyzeOptions{Missing: true}).Files, 0)
	equal(t, matches(), 0)
	equal(t, f.analyze(optimize.AnalyzeOptions{}).Updated, 1)
	equal(t, matches(), 4)
}

// thinFixture has three files of ten rows, whose statistics are not yet for the columns wanted.
func thinFixture(t *testing.T, properties ...string) *fixture {
	f := newFixture(t, table.Definition{}, append(properties, "delta.dataSkippingNumIndexedCols=0")...)
	for i := range int64(3) {
		f.add(10*i, 10)
	}
	f.indexColumns("32")
	return f
}

func (f *fixture) indexColumns(n string) {
	must(f.open().Alter(f.ctx, table.SetProperty("delta.dataSkippingNumIndexedCols", n)))
}

func TestAnalyzeKeepsChecksumTotals(t *testing.T) {
	f := thinFixture(t)
	equal(t, f.analyze(optimize.AnalyzeOptions{}).Updated, 3)
	f.checkChecksumTotals()
	f.add(30, 1)
	f.checkChecksumTotals()
}

func TestAnalyzeFollowsOtherWriters(t *testing.T) {
	for name, c := range map[string]struct {
		property string
		other    func(f *fixture)
		updated  int64
	}{
		"append":       {vectors, func(f *fixture) { f.add(30, 5) }, 3},
		"vectors":      {vectors, func(f *fixture) { f.delete("id % 10 = 1"); f.delete("id % 10 = 2") }, 3},
		"rewrites":     {feed, func(f *fixture) { f.delete("id % 10 = 1") }, 0},
		"one file":     {vectors, func(f *fixture) { f.delete("id BETWEEN 10 AND 19") }, 2},
		"analyze":      {vectors, func(f *fixture) { f.analyze(optimize.AnalyzeOptions{}) }, 0},
		"properties":   {vectors, func(f *fixture) { f.indexColumns("1") }, 3},
		"row tracking": {vectors, func(f *fixture) { must(f.open().Alter(f.ctx, table.SetProperty("delta.enableRowTracking", "true"))) }, 3},
		"vacuum": {vectors, func(f *fixture) {
			names := f.stored()
			f.delete("true")
			for _, name := range names {
				must(0, os.Remove(filepath.Join(f.dir, name)))
			}
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := thinFixture(t, c.property)
			var want []point
			// The other writer comes during the first step, and so before the later ones begin.
			s := &interceptedStore{beforeRead: sync.OnceFunc(func() { c.other(f); want = f.rows() })}
			res := must(optimize.Analyze(f.ctx, must(table.Open(f.ctx, s.location(f.dir))), optimize.AnalyzeOptions{FilesPerCommit: 1}))
			equal(t, res.Updated, c.updated)
			equal(t, f.rows(), want)
			equal(t, f.analyze(optimize.AnalyzeOptions{}).Commits, 0)
			if name != "row tracking" { // its backfill leaves the totals unknown
				f.checkChecksumTotals()
			}
		})
	}
}

func TestAnalyzeStartsAgainForNewClusteringColumns(t *testing.T) {
	f := thinFixture(t, "delta.feature.clustering=supported")
	f.indexColumns("1")
	s := &interceptedStore{beforeRead: sync.OnceFunc(func() {
		log, byY := f.open().Log(), txlog.DomainMetadata{Domain: "delta.clustering", Configuration: `{"clusteringColumns":[["y"]]}`}
		must(log.Commit(f.ctx, must(log.Latest(f.ctx)), txlog.Transaction{Domains: []txlog.DomainMetadata{byY}}))
	})}
	equal(t, must(optimize.Analyze(f.ctx, must(table.Open(f.ctx, s.location(f.dir))), optimize.AnalyzeOptions{})).Updated, 3)
	for _, add := range f.live() {
		equal(t, strings.HasSuffix(add.Stats, `"nullCount":{"id":0,"y":0}}`), true)
	}
}

func TestAnalyzeFailsNoStatementThatLosesToIt(t *testing.T) {
	for _, property := range []string{vectors, feed} {
		f := thinFixture(t, property, rowIDs)
		loser := func() *table.Table {
			s := &interceptedStore{beforeCommit: sync.OnceValue(func() error {
				equal(t, f.analyze(optimize.AnalyzeOptions{}).Commits, 1)
				return nil
			})}
			return must(table.Open(f.ctx, s.location(f.dir)))
		}
		equal(t, must(loser().Delete(f.ctx, table.SQL("id < 3"))).Deleted, 3)
		equal(t, f.analyze(optimize.AnalyzeOptions{}).Commits, 0)
		f.indexColumns("2")
		must(loser().Update(f.ctx, table.Set{"x": table.SQL("-1")}, table.SQL("id = 5")))
		want := points(3, 27)
		want[2].X = -1
		equal(t, f.rows(), want)
		equal(t, f.idsAndVersions()[5][0], 5)
		f.checkChecksumTotals()
	}
}

func TestAnalyzeNamesAMissingFile(t *testing.T) {
	f := thinFixture(t).damaged()
	name := f.stored()[0]
	must(0, os.Remove(filepath.Join(f.dir, name)))
	_, err := optimize.Analyze(f.ctx, f.open(), optimize.AnalyzeOptions{})
	wantError(t, err, name, os.ErrNotExist)
}
