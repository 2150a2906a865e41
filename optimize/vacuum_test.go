package optimize_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/siltlake/silt/cdf"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// inBothVacuumModes runs a test with options that retain nothing.
func inBothVacuumModes(t *testing.T, test func(*testing.T, optimize.VacuumOptions)) {
	for _, lite := range []bool{false, true} {
		opts := retaining(0)
		opts.Lite = lite
		t.Run(fmt.Sprint("lite=", lite), func(t *testing.T) { test(t, opts) })
	}
}

// withDeadFile returns a table whose version 1 has a file that version 2 removes.
func withDeadFile(t *testing.T, properties ...string) (*fixture, []string) {
	f := newFixture(t, table.Definition{}, properties...)
	f.add(0, 3)
	dead := f.neededFiles()
	f.delete("true")
	return f, dead
}

func TestVacuumLeavesExactlyTheLiveFiles(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		f := newFixture(t, table.Definition{PartitionBy: []string{"part"}}, vectors, feed)
		f.add(0, 30)
		f.delete("id IN (0, 2)") // one vector file for two data files
		f.delete("id = 3")       // of which one moves on
		f.delete("part = '50%'")
		rows, stored := f.rows(), len(f.stored())
		equal(t, f.vacuum(optimize.VacuumOptions{Lite: opts.Lite}), nil)
		deleted := f.vacuum(opts)
		equal(t, len(deleted), stored-4)
		equal(t, f.stored(), f.neededFiles())
		equal(t, f.rows(), rows)
		equal(t, len(must(filepath.Glob(f.dir+"/part=*"))), 2)

		history := collect(f.open().Log().History(f.ctx))
		end, start := history[0].Info, history[1].Info
		equal(t, []string{start.Operation, end.Operation}, []string{"VACUUM START", "VACUUM END"})
		equal(t, start.OperationParameters, map[string]string{
			"retentionCheckEnabled": "false", "defaultRetentionMillis": "604800000", "specifiedRetentionMillis": "0", "oldestRetainedVersion": "4",
		})
		equal(t, end.OperationParameters, map[string]string{"status": "COMPLETED", "startVersion": "5"})
		equal(t, start.OperationMetrics["numFilesToDelete"], fmt.Sprint(len(deleted)))
		equal(t, end.OperationMetrics["numDeletedFiles"], fmt.Sprint(len(deleted)))
		equal(t, f.vacuum(opts), nil)
	})
}

func TestVacuumRefuses(t *testing.T) {
	f, dead := withDeadFile(t)
	_, err := optimize.Vacuum(f.ctx, f.open(), optimize.VacuumOptions{Retain: new(time.Hour)})
	wantError(t, err, optimize.ErrShortRetention, "168h")
	_, err = optimize.Vacuum(f.ctx, f.open(), retaining(-time.Hour))
	wantError(t, err, "0 or more")
	protocol := `{"protocol":{"minReaderVersion":1,"minWriterVersion":7,"writerFeatures":["future"]}}`
	must(0, os.WriteFile(fmt.Sprintf("%s/_delta_log/%020d.json", f.dir, 3), []byte(protocol), 0o666))
	_, err = optimize.Vacuum(f.ctx, f.open(), retaining(0))
	wantError(t, err, errors.ErrUnsupported, "future")
	equal(t, f.stored(), dead)
}

func TestVacuumKeepsWhatRecentVersionsNeed(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		f := newFixture(t, table.Definition{}, vectors, feed)
		f.add(0, 10)
		f.delete("id = 0")
		f.passTime(30 * oneDay)
		f.delete("id = 1")
		f.delete("true")
		f.passTime(10 * oneDay)
		must(f.open().Checkpoint(f.ctx)) // which drops the tombstones
		equal(t, must(f.snapshot().Log().Tombstones(f.ctx)), nil)

		opts.Retain = new(20 * oneDay)
		deleted := f.vacuum(opts)
		equal(t, len(deleted), 1)
		equal(t, strings.HasPrefix(deleted[0], "_change_data/"), true)
		must(f.open().Alter(f.ctx, table.SetProperty("delta.deletedFileRetentionDuration", "interval 20 days")))
		equal(t, f.vacuum(optimize.VacuumOptions{Lite: opts.Lite}), nil)
		equal(t, f.rows(table.AtVersion(2)), points(1, 9))
		changes := must(cdf.Open(f.ctx, f.open(), cdf.Query{From: cdf.Version(3)}))
		equal(t, len(collect(cdf.Rows[point](f.ctx, changes))), 9)

		opts.Retain = new(9 * oneDay)
		f.vacuum(opts)
		equal(t, f.stored(), nil)
	})
}

func TestVacuumKeepsWhatTheLogHasForgottenTooSoon(t *testing.T) {
	f := newFixture(t, table.Definition{})
	f.add(0, 3)
	dead := f.neededFiles()
	f.passTime(100 * oneDay)
	f.delete("true")
	f.add(3, 3)
	f.passTime(10 * oneDay)
	f.forgetCommits()
	equal(t, f.vacuum(retaining(20*oneDay)), nil)
	must(f.open().Alter(f.ctx, table.SetProperty("delta.deletedFileRetentionDuration", "interval 20 days")))
	equal(t, f.vacuum(optimize.VacuumOptions{}), nil)
	f.passTime(11 * oneDay)
	equal(t, f.vacuum(optimize.VacuumOptions{}), dead)
}

func TestVacuumFindsTombstonesInCheckpoints(t *testing.T) {
	for _, policy := range []string{"classic", "v2"} {
		f := newFixture(t, table.Definition{}, vectors, "delta.checkpointPolicy="+policy)
		f.add(0, 10)
		f.delete("id = 0")
		dead := f.neededFiles()
		f.passTime(30 * oneDay)
		f.delete("true")
		must(f.open().Checkpoint(f.ctx))
		f.add(10, 3)
		f.forgetCommits()
		equal(t, f.vacuum(optimize.VacuumOptions{}), nil)
		equal(t, f.vacuum(optimize.VacuumOptions{Retain: new(time.Duration), Force: true, Lite: true}), dead)
	}
}

func TestVacuumDatesARemoveByItsCommit(t *testing.T) {
	for _, stamp := range []int64{0, 1000} {
		f := newFixture(t, table.Definition{})
		f.add(0, 3)
		dead := f.neededFiles()
		f.passTime(30 * oneDay)
		f.commitRaw(txlog.Transaction{Removes: []txlog.Remove{{Path: f.live()[0].Path, DataChange: true, DeletionTimestamp: stamp}}})
		must(f.open().Checkpoint(f.ctx))
		equal(t, f.vacuum(optimize.VacuumOptions{}), nil)
		f.passTime(8 * oneDay)
		equal(t, f.vacuum(optimize.VacuumOptions{}), dead)
	}
}

func TestVacuumKeepsAFileThatCameBack(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		f, dead := withDeadFile(t)
		f.restore(1)
		f.passTime(30 * oneDay)
		equal(t, f.vacuum(opts), nil)
		f.delete("true")
		equal(t, f.vacuum(optimize.VacuumOptions{Lite: opts.Lite}), nil)
		equal(t, f.vacuum(opts), dead)
	})
}

func TestVacuumKnowsEverySpellingOfAPath(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		f := newFixture(t, table.Definition{}, vectors).damaged()
		alias := filepath.Join(t.TempDir(), "alias")
		must(0, os.Symlink(f.dir, alias))
		must(0, os.Symlink("a b", f.dir+"/folder-link"))
		must(0, os.Symlink("a b/6", f.dir+"/file-link"))
		prefixed := &txlog.DeletionVector{StorageType: "u", PathOrInlineDV: "ab^-aqEH.-t@S}K{vb[*k^"}
		equal(t, must(layout.VectorURI(prefixed)), "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin")
		f.plant(must(layout.VectorURI(prefixed)), "absolute.bin")
		live := txlog.Transaction{Adds: []txlog.Add{
			{Path: "./a b/0", DeletionVector: prefixed},
			{Path: "x/../%61%20b//1", DeletionVector: &txlog.DeletionVector{StorageType: "p", PathOrInlineDV: "file://" + store.Escape(f.dir) + "/absolute.bin"}},
			{Path: store.Escape(f.dir) + "/a%20b/2"},
			{Path: "file:" + store.Escape(f.dir) + "/a%20b/3"},
			{Path: store.Escape(alias) + "/a%20b/4"},
			{Path: "folder-link/5"},
			{Path: "file-link"},
			{Path: "s3a://mounted/a%20b/7"},
		}}
		var removed txlog.Transaction
		for i := range 9 {
			f.plant(fmt.Sprint("a b/", i))
			removed.Removes = append(removed.Removes, txlog.Remove{Path: fmt.Sprint("a%20b/", i)})
		}
		f.commitRaw(removed)
		f.commitRaw(live)
		f.passTime(30 * oneDay)
		equal(t, f.vacuum(opts), []string{"a b/8"})
	})
}

func TestVacuumGivesUnnamedFilesTime(t *testing.T) {
	f := newFixture(t, table.Definition{}, "delta.deletedFileRetentionDuration=interval 0 days")
	strays := []string{"_change_data/x", "_delta_log/.1.json.X.tmp", "sub/stray"}
	f.plant(strays...)
	must(0, os.MkdirAll(f.dir+"/empty/inner", 0o777))
	f.passTime(23 * time.Hour)
	equal(t, f.vacuum(retaining(0)), nil)
	must(os.Stat(f.dir + "/empty/inner"))
	f.passTime(2 * time.Hour)
	equal(t, f.vacuum(optimize.VacuumOptions{Lite: true}), nil)
	equal(t, f.vacuum(retaining(0)), strays)
	equal(t, len(must(os.ReadDir(f.dir))), 1)

	f = newFixture(t, table.Definition{})
	f.plant("stray")
	f.passTime(6 * oneDay)
	equal(t, f.vacuum(retaining(0)), nil)
	f.passTime(2 * oneDay)
	equal(t, f.vacuum(retaining(9*oneDay)), nil)
	equal(t, f.vacuum(retaining(0)), []string{"stray"})
}

func TestVacuumStaysWithinItsOwnFiles(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		f, source := newFixture(t, table.Definition{PartitionBy: []string{"part"}}, mapping), newFixture(t, table.Definition{})
		must(f.open().Alter(f.ctx, table.RenameColumn("part", "_part")))
		source.plant("a", "b", "c", "d", "e")
		source.passTime(30 * oneDay)
		must(0, os.Symlink(source.dir, f.dir+"/folder-link"))
		must(0, os.Symlink(source.dir+"/b", f.dir+"/file-link"))
		must(0, os.Symlink("loop", f.dir+"/loop"))
		names := []string{
			"_note", ".note", "_folder/x", "sub/.git/x", "_other=1/x", "_delta_log/x", "metadata/v1.metadata.json", "_part=1/_SUCCESS",
			"nested/_delta_log/0.json", "nested/A", "nested/deep/x", "_part=1/x",
		}
		f.plant(names...)
		var tx txlog.Transaction
		for _, uri := range append(names, "folder-link/a", "file-link", source.dir+"/c", "file://"+source.dir+"/d", "../"+filepath.Base(source.dir)+"/e") {
			tx.Removes = append(tx.Removes, txlog.Remove{Path: uri})
		}
		f.commitRaw(tx)
		f.passTime(30 * oneDay)
		equal(t, f.vacuum(opts), []string{"_part=1/x"})
		equal(t, source.stored(), []string{"a", "b", "c", "d", "e"})
	})
}

func TestVacuumWorksOnAStoreWithoutFolders(t *testing.T) {
	inBothVacuumModes(t, func(t *testing.T, opts optimize.VacuumOptions) {
		ctx := t.Context()
		tbl := must(table.Create(ctx, "memory://"+uuid.NewString(), table.Definition{Schema: must(table.SchemaOf[point]()), PartitionBy: []string{"part"}}))
		must(tbl.Append(ctx, table.FromSlice(points(0, 3))))
		must(tbl.Delete(ctx, table.SQL("id < 2")))
		equal(t, len(must(optimize.Vacuum(ctx, tbl, opts)).Files), 2)
		equal(t, collect(table.Rows[point](ctx, must(tbl.Snapshot(ctx)))), points(2, 1))
	})
}

func TestVacuumFollowsConcurrentCommits(t *testing.T) {
	f, dead := withDeadFile(t)
	res := must(optimize.Vacuum(f.ctx, f.overtaken("put", func() { f.add(3, 3) }), retaining(0)))
	equal(t, res.Files, dead)
	equal(t, f.rows(), points(3, 3))

	f, dead = withDeadFile(t, "delta.deletedFileRetentionDuration=interval 0 days")
	raise := func() { must(f.open().Alter(f.ctx, table.UnsetProperty("delta.deletedFileRetentionDuration"))) }
	must(optimize.Vacuum(f.ctx, f.overtaken("put", raise), optimize.VacuumOptions{}))
	equal(t, f.stored(), dead)

	alter := func() { must(f.open().Alter(f.ctx, table.SetProperty("owner", "me"))) }
	equal(t, must(optimize.Vacuum(f.ctx, f.overtaken("delete", alter), retaining(0))).Files, dead)
	equal(t, f.lastEntry().Info.Operation, "VACUUM END")
}

func TestVacuumReportsOnlyWhatItDeleted(t *testing.T) {
	f := newFixture(t, table.Definition{PartitionBy: []string{"part"}})
	f.add(0, 3)
	dead := f.neededFiles()
	f.delete("true")
	res, err := optimize.Vacuum(f.ctx, f.interrupted(func(_, name string) error {
		if name == dead[0] {
			return fs.ErrPermission
		}
		return nil
	}), retaining(0))
	wantError(t, err, fs.ErrPermission, "1 of 3 files")
	equal(t, slices.Concat(f.stored(), res.Files), dead)
	equal(t, f.lastEntry().Info.OperationParameters["status"], "FAILED")
}
