package optimize_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func (f *fixture) advised(predicates ...string) (actions []optimize.Action) {
	for _, found := range must(optimize.Advise(f.ctx, f.open(), optimize.AutoOptions{Predicates: predicates})) {
		actions = append(actions, found.Action)
	}
	return actions
}

// autoDoes checks what a run does, that it keeps the rows, and that a second does nothing.
func (f *fixture) autoDoes(opts optimize.AutoOptions, want ...optimize.Action) {
	f.Helper()
	rows, tbl := f.rows(), f.open()
	var done []optimize.Action
	for _, outcome := range must(optimize.Auto(f.ctx, tbl, opts)).Outcomes {
		done = append(done, outcome.Action)
	}
	equal(f.T, done, want)
	equal(f.T, f.rows(), rows)
	version := f.snapshot().Version()
	for _, tbl := range []*table.Table{tbl, f.open()} {
		equal(f.T, must(optimize.Auto(f.ctx, tbl, opts)), optimize.AutoResult{})
	}
	equal(f.T, f.snapshot().Version(), version)
}

func TestAutoCompactsOnlyWhenItPays(t *testing.T) {
	f := newFixture(t, table.Definition{})
	f.autoDoes(optimize.AutoOptions{})
	var bytes int64
	for i := range int64(4) {
		bytes += f.add(10*i, 10).Bytes
	}
	f.autoDoes(optimize.AutoOptions{})
	bytes += f.add(40, 10).Bytes
	equal(t, must(optimize.Advise(f.ctx, f.open(), optimize.AutoOptions{})), []optimize.Finding{{
		Action: "compact", Evidence: "5 files would become about 1", Files: 5, BytesToRead: bytes, BytesToWrite: bytes,
	}})
	equal(t, f.snapshot().Version(), 5)
	f.autoDoes(optimize.AutoOptions{}, "compact")
	equal(t, len(f.live()), 1)
	equal(t, len(f.stored()), 6) // the table's retention keeps the old ones
}

func TestAutoPurgesOnlyManyDeletedRows(t *testing.T) {
	f := newFixture(t, table.Definition{}, vectors)
	f.add(0, 100)
	f.delete("id < 2")
	f.autoDoes(optimize.AutoOptions{})
	f.delete("id < 30")
	equal(t, must(optimize.Advise(f.ctx, f.open(), optimize.AutoOptions{}))[0].Evidence, "30 of 100 rows deleted in 1 file")
	f.autoDoes(optimize.AutoOptions{}, "purge")
	equal(t, f.live()[0].DeletionVector, nil)
}

func TestAutoAnalyzesOnlyFilesThatStay(t *testing.T) {
	for files, want := range map[int64]optimize.Action{2: "analyze", 5: "compact"} {
		f := newFixture(t, table.Definition{}, "delta.dataSkippingNumIndexedCols=1")
		for i := range files {
			f.add(10*i, 10)
		}
		must(f.open().Alter(f.ctx, table.UnsetProperty("delta.dataSkippingNumIndexedCols")))
		equal(t, f.advised(), []optimize.Action{want})
		f.autoDoes(optimize.AutoOptions{}, want)
		equal(t, must(optimize.ColumnOverlap(f.ctx, f.snapshot(), "y", table.Expr{})).Unknown, 0)
	}
}

func TestAutoVacuumsWhatItReplacedAndThenCheckpoints(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.deletedFileRetentionDuration=interval 0 seconds", "delta.checkpointInterval=100")
	for i := range int64(12) {
		f.add(10*i, 10)
	}
	must(f.open().Overwrite(f.ctx, table.FromSlice(points(0, 5))))
	f.add(5, 5)
	f.autoDoes(optimize.AutoOptions{}, "vacuum", "checkpoint")
	equal(t, len(f.stored()), 2)
	equal(t, f.snapshot().Log().CommitsSinceCheckpoint(), 0)
}

func TestAutoPicksColumnsAndClusters(t *testing.T) {
	f := newFixture(t, table.Definition{ClusterByAuto: true})
	f.add(0, 2000)
	f.autoDoes(optimize.AutoOptions{})
	equal(t, f.advised("x < 5"), []optimize.Action{"cluster-by", "cluster"})
	f.autoDoes(optimize.AutoOptions{Predicates: []string{"x < 5"}}, "cluster-by", "cluster")
	detail := must(f.snapshot().Describe(f.ctx))
	equal(t, detail.ClusteringColumns, []string{"x"})
	equal(t, detail.Properties["clusterByAuto"], "true")
	f.add(2000, 1) // too little to be worth clustering
	f.autoDoes(optimize.AutoOptions{})

	_, err := optimize.Auto(f.ctx, f.open(), optimize.AutoOptions{Predicates: []string{"z < 5"}})
	wantError(t, err, `predicate "z < 5"`)
	must(f.open().Alter(f.ctx, table.ClusterBy("x")))
	_, err = optimize.Auto(f.ctx, f.open(), optimize.AutoOptions{Predicates: []string{"y < 5"}})
	wantError(t, err, "not clustered by auto")
}

func TestAFailedActionDoesNotStopOrHideTheOthers(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.checkpointInterval=100").damaged()
	for i := range int64(12) {
		f.add(10*i, 10)
	}
	must(0, os.WriteFile(filepath.Join(f.dir, f.stored()[0]), []byte("damaged"), 0o600))
	res, err := optimize.Auto(f.ctx, f.open(), optimize.AutoOptions{})
	wantError(t, err, "compact: ", res.Outcomes[0].Err)
	equal(t, len(res.Outcomes), 2)
	equal(t, res.Outcomes[1].Action, "checkpoint")
	equal(t, res.Outcomes[1].Err, nil)
}
