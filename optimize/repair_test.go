package optimize_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/siltlake/silt/cdf"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func (f *fixture) repair(opts optimize.RepairOptions) (optimize.RepairResult, error) {
	return optimize.Repair(f.ctx, f.open(), opts)
}

// withDeletedRows returns a table at version 3 with ids 3 to 19, and the name of the file that had those below 10.
func withDeletedRows(t *testing.T) (*fixture, string) {
	f := newFixture(t, table.Definition{}, vectors, feed, rowIDs)
	f.add(0, 10)
	first := f.live()[0].Path
	f.add(10, 10)
	f.delete("id < 3")
	return f, first
}

func TestRepairRemovesMissingFiles(t *testing.T) {
	f, name := withDeletedRows(t)
	equal(t, must(f.repair(optimize.RepairOptions{})), optimize.RepairResult{Version: 3})
	removeFiles(filepath.Join(f.dir, name))
	want := optimize.RepairResult{Version: 3, Removed: []string{name}, LostRows: 7}
	equal(t, must(f.repair(optimize.RepairOptions{DryRun: true})), want)
	want.Version = 4
	equal(t, must(f.repair(optimize.RepairOptions{})), want)
	equal(t, f.rows(), points(10, 10))
	equal(t, findings(must(optimize.Check(f.ctx, f.dir, deepCheck))), "")

	// The feed does not pass over the loss.
	var failure error
	for _, err := range must(cdf.Open(f.ctx, f.open(), cdf.Query{From: cdf.Version(4)})).Scan(f.ctx) {
		failure = err
	}
	wantError(t, failure, "files of version 4 are gone")
}

func TestRepairRevivesRowsOnlyIfTold(t *testing.T) {
	for choice, rows := range map[optimize.VectorRepair][]point{optimize.DropRows: points(10, 10), optimize.ReviveRows: points(0, 20)} {
		f, name := withDeletedRows(t)
		removeFiles(f.vectorPath())
		_, err := f.repair(optimize.RepairOptions{})
		wantError(t, err, optimize.ErrVectorMissing, "which 3 rows of "+name)
		want := optimize.RepairResult{Version: 4, Removed: []string{name}, LostRows: 7}
		if choice == optimize.ReviveRows {
			want = optimize.RepairResult{Version: 4, Revived: []string{name}, RevivedRows: 3}
		}
		equal(t, must(f.repair(optimize.RepairOptions{MissingVectors: choice})), want)
		equal(t, f.rows(), rows)
	}
}

func TestRepairTakesNoFaultForAMissingFile(t *testing.T) {
	f, _ := withDeletedRows(t)
	for n, more := int64(1), true; more; n++ {
		hooked, reached := atRead(f.dir, n, func() error { return errPassingFault })
		tbl, err := table.Open(f.ctx, hooked)
		if err == nil {
			_, err = optimize.Repair(f.ctx, tbl, optimize.RepairOptions{MissingVectors: optimize.ReviveRows})
		}
		if more = reached(); err != nil {
			wantError(t, err, errPassingFault)
		}
	}
	equal(t, f.snapshot().Version(), 3)
}

func TestRepairRefusesStorageThatIsNotMounted(t *testing.T) {
	f, name := withDeletedRows(t)
	clone, away := f.damaged().cloneTo(optimize.CloneOptions{Shallow: true}), filepath.Join(t.TempDir(), "away")
	must(0, os.Rename(f.dir, away))
	_, err := clone.repair(optimize.RepairOptions{})
	wantError(t, err, "is not there either")

	must(0, os.Rename(away, f.dir))
	removeFiles(filepath.Join(f.dir, name))
	equal(t, must(clone.repair(optimize.RepairOptions{})).LostRows, 7)

	if os.Symlink(away, filepath.Join(f.dir, name)) == nil {
		_, err = f.repair(optimize.RepairOptions{})
		wantError(t, err, "is a link to")
	}
}

func TestRepairBesideAWriter(t *testing.T) {
	f, name := withDeletedRows(t)
	removeFiles(filepath.Join(f.dir, name))
	res := must(optimize.Repair(f.ctx, f.overtaken("put", func() { f.add(50, 2) }), optimize.RepairOptions{}))
	equal(t, res.Version, 5)
	equal(t, f.rows(), slices.Concat(points(10, 10), points(50, 2)))
}
