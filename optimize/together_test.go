package optimize_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func TestRestoreBringsBackStatisticsForItsClustering(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"alone":        func(*fixture) {},
		"with removes": func(f *fixture) { f.add(100, 10) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, table.Definition{ClusterBy: []string{"x"}}, "delta.dataSkippingStatsColumns=x,y", rowIDs, feed)
			f.add(0, 100)
			version := f.delete("id = 7").Version
			rows, ids := f.rows(), f.idsAndVersions()
			must(f.open().Alter(f.ctx, table.ClusterBy("y"), table.SetProperty("delta.dataSkippingStatsColumns", "y")))
			must(optimize.Analyze(f.ctx, f.open(), optimize.AnalyzeOptions{}))
			change(f)

			equal(t, f.restore(version).RestoredFiles, 0)
			equal(t, strings.Contains(f.live()[0].Stats, `"minValues":{"x":`), true)
			equal(t, f.live()[0].DataChange, false)
			equal(t, f.rows(), rows)
			equal(t, f.idsAndVersions(), ids)
			f.checkChecksumTotals()
			equal(t, f.restore(version).Differs, false)
		})
	}
}

func TestAnalyzeKeepsStatisticsForAZOrder(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.dataSkippingNumIndexedCols=1", vectors)
	f.add(0, 100)
	must(optimize.Run(f.ctx, f.open(), optimize.Options{ZOrderBy: []string{"x", "y"}}))
	before := f.live()[0].Stats
	equal(t, must(optimize.Analyze(f.ctx, f.open(), optimize.AnalyzeOptions{})).Updated, 0)
	equal(t, f.live()[0].Stats, before)
}

func TestCloneRefusesAFolderWhoseFilesAVacuumWouldDelete(t *testing.T) {
	f, target := cloneSource(t), &fixture{t, t.Context(), t.TempDir()}
	target.plant("photos/cat.jpg", ".hidden")
	_, err := optimize.Clone(f.ctx, f.snapshot(), target.dir, optimize.CloneOptions{})
	wantError(t, err, "photos/cat.jpg", "empty folder")
	equal(t, target.stored(), []string{".hidden", "photos/cat.jpg"})

	// What a killed clone leaves is no obstacle.
	killed := f.cloneTo(optimize.CloneOptions{})
	must(0, os.RemoveAll(filepath.Join(killed.dir, "_delta_log")))
	must(optimize.Clone(f.ctx, f.snapshot(), killed.dir, optimize.CloneOptions{}))
	equal(t, killed.rows(), f.rows())
}

func TestUpkeepAcrossColumnMappingAndRestore(t *testing.T) {
	f := newFixture(t, table.Definition{ClusterBy: []string{"x"}}, rowIDs, feed)
	f.add(0, 100)
	f.add(100, 100)
	version := f.delete("id % 10 = 0").Version
	rows, ids := f.rows(), f.idsAndVersions()

	must(f.open().Alter(f.ctx, table.SetProperty("delta.columnMapping.mode", "name"), table.RenameColumn("x", "z"),
		table.DropColumn("y"), table.AddColumn("y", "STRING"), table.ClusterBy("y", "z")))
	equal(t, must(optimize.Run(f.ctx, f.open(), optimize.Options{Full: true})).Rows, 180)
	must(optimize.Analyze(f.ctx, f.open(), optimize.AnalyzeOptions{}))
	f.restore(version)
	clone := f.cloneTo(optimize.CloneOptions{Shallow: true})
	for _, f := range []*fixture{clone, f} {
		must(optimize.Auto(f.ctx, f.open(), optimize.AutoOptions{}))
		f.vacuum(retaining(0))
		equal(t, f.stored(), f.neededFiles())
	}
	equal(t, clone.rows(), rows)
	equal(t, f.rows(), rows)
	equal(t, f.idsAndVersions(), ids)
}

func TestPurgeKeepsTheStatisticsOfZOrderColumns(t *testing.T) {
	f := newFixture(t, table.Definition{}, vectors, "delta.dataSkippingNumIndexedCols=1")
	f.add(0, 100)
	must(optimize.Run(f.ctx, f.open(), optimize.Options{ZOrderBy: []string{"y"}}))
	f.delete("id = 5")
	equal(t, must(optimize.Run(f.ctx, f.open(), optimize.Options{Purge: true})).PurgedRows, 1)
	equal(t, strings.Count(f.live()[0].Stats, `"y":`), 3)
}
