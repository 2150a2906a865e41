package optimize_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/faulty"
)

func distantLocation(t *testing.T) string {
	m := faulty.New(faulty.Options{Distant: true})
	t.Cleanup(m.Close)
	return m.Location()
}

// Whoever may write to a bucket could otherwise have OPTIMIZE or a clone upload a reader's files.
func TestATableInABucketCannotNameLocalFiles(t *testing.T) {
	f, bucket := newFixture(t, table.Definition{}), distantLocation(t)
	f.add(0, 3)
	private := must(filepath.Glob(f.dir + "/*.parquet"))[0]
	tbl := must(table.Create(f.ctx, bucket+"/t", table.Definition{Schema: must(table.SchemaOf[point]())}))
	add := txlog.Add{Path: "file://" + store.Escape(private), Size: must(os.Stat(private)).Size(), DataChange: true}
	must(tbl.Log().Commit(f.ctx, must(tbl.Log().Latest(f.ctx)), txlog.Transaction{Operation: "WRITE", Adds: []txlog.Add{add}}))
	snap := must(tbl.Snapshot(f.ctx))

	wantError(t, errorOf(gather(table.Rows[point](f.ctx, snap))), fs.ErrPermission, private)
	wantError(t, errorOf(optimize.Clone(f.ctx, snap, bucket+"/deep", optimize.CloneOptions{})), fs.ErrPermission)
	wantError(t, errorOf(optimize.Clone(f.ctx, snap, t.TempDir(), optimize.CloneOptions{Shallow: true})), fs.ErrPermission)
}

func TestCloneBetweenAFolderAndABucket(t *testing.T) {
	f, bucket := newFixture(t, table.Definition{PartitionBy: []string{"part"}}, vectors), distantLocation(t)
	f.add(0, 9)
	must(f.open().Delete(f.ctx, table.SQL("id < 2")))
	shallow := optimize.CloneOptions{Shallow: true}
	wantError(t, errorOf(optimize.Clone(f.ctx, f.snapshot(), bucket+"/t", shallow)), fs.ErrPermission, "deep clone")

	must(optimize.Clone(f.ctx, f.snapshot(), bucket+"/t", optimize.CloneOptions{}))
	for _, opts := range []optimize.CloneOptions{{}, shallow} {
		back := &fixture{t, f.ctx, t.TempDir()}
		must(optimize.Clone(f.ctx, must(must(table.Open(f.ctx, bucket+"/t")).Snapshot(f.ctx)), back.dir, opts))
		equal(t, back.rows(), points(2, 7))
	}
}
