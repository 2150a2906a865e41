package optimize_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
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

func TestRestoreUndoesAVectorDelete(t *testing.T) {
	f := newFixture(t, table.Definition{}, vectors)
	f.add(1, 4)
	f.delete("id = 2")
	file := f.live()[0]
	equal(t, f.restore(1), optimize.RestoreResult{Version: 3, Committed: true, RestoredFiles: 1, RestoredBytes: file.Size, RemovedFiles: 1, RemovedBytes: file.Size})
	equal(t, f.rows(), points(1, 4))
	c, size := f.lastEntry(), fmt.Sprint(file.Size)
	equal(t, c.Removes[0].DeletionVector, file.DeletionVector)
	equal(t, c.Adds[0].DeletionVector, nil)
	equal(t, c.Metadata, nil)
	equal(t, c.Info.Operation, "RESTORE")
	equal(t, c.Info.OperationParameters, map[string]string{"version": "1"})
	equal(t, c.Info.OperationMetrics, map[string]string{
		"numRestoredFiles": "1", "restoredFilesSize": size, "numRemovedFiles": "1", "removedFilesSize": size,
		"numOfFilesAfterRestore": "1", "tableSizeAfterRestore": size,
	})
	checksum := string(must(os.ReadFile(fmt.Sprintf("%s/_delta_log/%020d.crc", f.dir, 3))))
	equal(t, strings.Contains(checksum, `"tableSizeBytes":`+size+`,"numFiles":1,`), true)
	equal(t, f.restore(1), optimize.RestoreResult{Version: 3})
	equal(t, f.restore(3), optimize.RestoreResult{Version: 3})
}

func TestRestoreHasTheRightChanges(t *testing.T) {
	type change struct {
		ID   int64  `silt:"id"`
		X    int64  `silt:"x"`
		Type string `silt:"_change_type"`
	}
	for _, properties := range [][]string{nil, {vectors, feed}, {feed, rowIDs}, {vectors, rowIDs, mapping}} {
		f := newFixture(t, table.Definition{}, properties...)
		f.add(0, 20)
		f.delete("id = 0")
		f.delete("id = 1")
		must(f.open().Update(f.ctx, table.Set{"x": table.SQL("-1")}, table.SQL("id = 2")))
		f.add(20, 1)
		for _, to := range []int64{2, 5, 1, 0} {
			balance := map[[2]int64]int{}
			for _, p := range f.rows() {
				balance[[2]int64{p.ID, p.X}]++
			}
			version := f.restore(to).Version
			equal(t, f.rows(), f.rows(table.AtVersion(to)))
			for _, c := range collect(cdf.Rows[change](f.ctx, must(cdf.Open(f.ctx, f.open(), cdf.Query{From: cdf.Version(version)})))) {
				balance[[2]int64{c.ID, c.X}] += map[string]int{cdf.Insert: 1, cdf.Delete: -1}[c.Type]
			}
			for _, p := range f.rows() {
				balance[[2]int64{p.ID, p.X}]--
			}
			maps.DeleteFunc(balance, func(_ [2]int64, n int) bool { return n == 0 })
			equal(t, balance, map[[2]int64]int{})
		}
	}
}

func TestRestoreBringsBackMetadataButNoCounters(t *testing.T) {
	def := table.Definition{Rules: table.Rules{Identities: map[string]txlog.Identity{"up": {Start: 1, Step: 1}, "down": {Start: -1, Step: -1}}}}
	f := newFixture(t, def, mapping, "owner=a")
	f.add(0, 2)
	then := f.snapshot()
	must(f.open().Append(f.ctx, table.FromSlice(points(2, 3)), table.AppVersion("job", 7)))
	must(f.open().Alter(f.ctx, table.AddColumn("extra", "INT"), table.RenameColumn("up", "upward"), table.SetProperty("owner", "b"),
		table.SetProperty("delta.enableInCommitTimestamps", "true"), table.SetProperty("delta.enableDeletionVectors", "true"), table.SetDomain("app", "1")))
	now := f.snapshot().Log()
	f.restore(1)

	after := f.snapshot()
	want := maps.Clone(now.Metadata().Configuration)
	want["owner"] = "a"
	delete(want, "delta.enableDeletionVectors")
	equal(t, after.Log().Metadata().Configuration, want)
	equal(t, want["delta.columnMapping.maxColumnId"], "7")
	equal(t, after.Log().Protocol(), now.Protocol())
	equal(t, after.Schema().Equal(then.Schema()), true)
	equal(t, []int64{*after.Rules().Identities["up"].Last, *after.Rules().Identities["down"].Last}, []int64{5, -5})
	app, _ := after.AppVersion("job")
	domain, _ := after.Domain("app")
	equal(t, []any{app, domain}, []any{int64(7), "1"})
	equal(t, f.lastEntry().Info.InCommitTimestamp > 0, true)
	equal(t, f.rows(), points(0, 2))
	equal(t, f.restore(1).Committed, false)
}

func TestRestoreGivesOldFilesRowIDs(t *testing.T) {
	f := newFixture(t, table.Definition{}, vectors)
	f.add(0, 10)
	bare := f.live()[0]
	bare.Stats = ""
	f.commitRaw(txlog.Transaction{Adds: []txlog.Add{bare}})
	f.add(10, 10) // version 3
	f.delete("id < 10")
	must(f.open().Alter(f.ctx, table.SetProperty("delta.enableRowTracking", "true")))
	f.delete("id = 10")
	tracking := f.snapshot().Log().Metadata().Configuration
	bases := func() map[bool]int64 { // by whether it is the bare file
		found := map[bool]int64{}
		for _, add := range f.live() {
			found[add.Path == bare.Path] = *add.BaseRowID
		}
		return found
	}
	restored := f.restore(3).Version
	equal(t, f.rows(), points(0, 20))
	equal(t, f.snapshot().Log().Metadata().Configuration, tracking)
	equal(t, bases(), map[bool]int64{false: 0, true: 10})

	f.delete("true")
	f.add(20, 5)
	f.restore(restored)
	equal(t, bases(), map[bool]int64{false: 0, true: 10})
	mark, _ := f.snapshot().Domain("delta.rowTracking")
	equal(t, mark, `{"rowIdHighWaterMark":24}`)
}

func TestRestoreBringsBackClustering(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.feature.clustering=supported")
	for _, column := range []string{"x", "y"} {
		f.commitRaw(txlog.Transaction{Domains: []txlog.DomainMetadata{{Domain: "delta.clustering", Configuration: `{"clusteringColumns":[["` + column + `"]]}`}}})
	}
	f.restore(1)
	equal(t, must(f.snapshot().Log().ClusteringColumns()), [][]string{{"x"}})
	f.restore(0)
	equal(t, must(f.snapshot().Log().ClusteringColumns()), [][]string{})
	equal(t, f.restore(0).Committed, false)
}

func TestRestoreCrossesAChangeOfPartitionColumns(t *testing.T) {
	f := newFixture(t, table.Definition{PartitionBy: []string{"part"}})
	f.add(0, 6)
	f.delete("true")
	m := f.snapshot().Log().Metadata()
	m.PartitionColumns = []string{"id"}
	f.commitRaw(txlog.Transaction{Metadata: &m})
	f.add(6, 2)
	for _, to := range []int64{1, 4} {
		f.restore(to)
		must(f.open().Checkpoint(f.ctx))
		equal(t, f.snapshot().Log().Metadata(), f.snapshot(table.AtVersion(to)).Log().Metadata())
		equal(t, f.rows(), f.rows(table.AtVersion(to)))
	}
	f.vacuum(retaining(0))
	equal(t, f.stored(), f.neededFiles())
}

func TestRestoreAnswersToTodaysAppendOnly(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.appendOnly=true")
	f.add(0, 3)
	must(f.open().Alter(f.ctx, table.UnsetProperty("delta.appendOnly")))
	f.delete("id = 0")
	f.restore(1)
	equal(t, f.snapshot().Log().AppendOnly(), true)
	wantError(t, f.restoreError(3), table.ErrAppendOnly)
	equal(t, f.rows(), points(0, 3))
}

func TestRestoreRefusesToWakeARuleThatWasIgnored(t *testing.T) {
	f := newFixture(t, table.Definition{})
	plain, dormant := f.snapshot().Log().Metadata(), f.snapshot().Log().Metadata()
	dormant.Configuration = txlog.Properties{"delta.constraints.positive": "id > 0"}
	f.commitRaw(txlog.Transaction{Metadata: &dormant})
	f.commitRaw(txlog.Transaction{Metadata: &plain, Protocol: &txlog.Protocol{MinReaderVersion: 1, MinWriterVersion: 3}})
	wantError(t, f.restoreError(1), "checkConstraints", "constraint positive")
}

func TestRestoreNamesMissingFiles(t *testing.T) {
	f := newFixture(t, table.Definition{}, vectors)
	f.add(0, 10)
	f.delete("id = 0")
	files := f.neededFiles()
	f.delete("true")
	for i, name := range files {
		must(0, os.Remove(filepath.Join(f.dir, name)))
		err := f.restoreError(2)
		wantError(t, err, fs.ErrNotExist, name)
		missing, _ := errors.AsType[*optimize.MissingFilesError](err)
		equal(t, missing.Files, files[:i+1])
	}
	equal(t, f.snapshot().Version(), 3)
}

func TestRestoreConflictsWithConcurrentChanges(t *testing.T) {
	for name, meanwhile := range map[string]func(*fixture){
		"WRITE":        func(f *fixture) { f.add(10, 1) },
		"DELETE":       func(f *fixture) { f.delete("true") },
		"SET TBLPROP":  func(f *fixture) { must(f.open().Alter(f.ctx, table.SetProperty("a", "b"))) },
		"VACUUM START": func(f *fixture) { f.vacuum(retaining(0)) },
	} {
		f, _ := withDeadFile(t)
		f.add(3, 3)
		to := must(f.overtaken("put", func() { meanwhile(f) }).Snapshot(f.ctx, table.AtVersion(1)))
		_, err := optimize.Restore(f.ctx, to, optimize.RestoreOptions{})
		wantError(t, err, table.ErrConflict, name)
	}
}

func TestVacuumSparesWhatARestoreBroughtBackFirst(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		f := newFixture(t, table.Definition{}, vectors)
		f.add(0, 10)
		f.delete("id = 0")
		f.delete("true")
		res := must(optimize.Vacuum(f.ctx, f.overtaken("put", func() { f.restore(2) }), opts))
		equal(t, res.Files, nil)
		equal(t, f.rows(), points(1, 9))
		equal(t, f.lastEntry().Info.Operation, "RESTORE")
	})
}

func TestRestoreWaitsForARunningVacuum(t *testing.T) {
	f, dead := withDeadFile(t)
	f.passTime(30 * oneDay)
	f.add(3, 3)
	f.delete("true")
	res := must(optimize.Vacuum(f.ctx, f.overtaken("delete", func() {
		wantError(t, f.restoreError(1), optimize.ErrVacuumRunning, "version 5")
		f.restore(3) // which is within the retention period
	}), optimize.VacuumOptions{}))
	equal(t, res.Files, dead)
	equal(t, f.rows(), points(3, 3))
	wantError(t, f.restoreError(1), fs.ErrNotExist)
}

func TestRestoreAfterAKilledVacuum(t *testing.T) {
	f, _ := withDeadFile(t)
	start, end := txlog.Transaction{Operation: "VACUUM START"}, txlog.Transaction{Operation: "VACUUM END"}
	f.commitRaw(start)
	f.commitRaw(end)
	f.restore(1)
	f.delete("true")
	f.commitRaw(start)
	f.commitRaw(txlog.Transaction{Operation: "VACUUM START", Parameters: map[string]string{"oldestRetainedVersion": "0"}})
	f.commitRaw(txlog.Transaction{Operation: "VACUUM END", Parameters: map[string]string{"startVersion": "8"}})
	wantError(t, f.restoreError(1), optimize.ErrVacuumRunning, "version 7")
	must(optimize.Restore(f.ctx, f.snapshot(table.AtVersion(1)), optimize.RestoreOptions{IgnoreVacuum: true}))
	equal(t, f.rows(), points(0, 3))
}

func TestRestoreAndVacuumSideBySideLoseNothing(t *testing.T) {
	for range 20 {
		f, _ := withDeadFile(t)
		var vacuum sync.WaitGroup
		vacuum.Go(func() { must(optimize.Vacuum(f.ctx, f.open(), retaining(0))) })
		err := f.restoreError(1)
		vacuum.Wait()
		switch {
		case err == nil:
			equal(t, f.rows(), points(0, 3))
		case errors.Is(err, table.ErrConflict), errors.Is(err, optimize.ErrVacuumRunning), errors.Is(err, fs.ErrNotExist):
			equal(t, f.rows(), nil)
		default:
			t.Fatal(err)
		}
	}
}
