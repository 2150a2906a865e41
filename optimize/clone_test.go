package optimize_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// cloneSource has awkward folders, and one file of vectors for its three data files.
func cloneSource(t *testing.T, properties ...string) *fixture {
	f := newFixture(t, table.Definition{PartitionBy: []string{"part"}, Name: "points"}, append(properties, vectors)...)
	f.add(0, 30)
	f.delete("id < 6")
	moved := filepath.Join(t.TempDir(), "a b%20c")
	must(0, os.Rename(f.dir, moved))
	f.dir = moved
	return f
}

func (f *fixture) cloneTo(opts optimize.CloneOptions, at ...table.SnapshotOption) *fixture {
	clone := &fixture{f.T, f.ctx, filepath.Join(f.TempDir(), "the clone 100%")}
	must(optimize.Clone(f.ctx, f.snapshot(at...), clone.dir, opts))
	return clone
}

// bytesByName returns all files, those of the log too.
func (f *fixture) bytesByName() map[string]string {
	all, dir := map[string]string{}, os.DirFS(f.dir)
	return must(all, fs.WalkDir(dir, ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			all[name] = string(must(fs.ReadFile(dir, name)))
		}
		return err
	}))
}

func (f *fixture) checkChecksumTotals() {
	f.Helper()
	var got, want struct{ NumFiles, TableSizeBytes int64 }
	must(0, json.Unmarshal(must(os.ReadFile(fmt.Sprintf("%s/_delta_log/%020d.crc", f.dir, f.snapshot().Version()))), &got))
	for _, add := range f.live() {
		want.NumFiles, want.TableSizeBytes = want.NumFiles+1, want.TableSizeBytes+add.Size
	}
	equal(f, got, want)
}

// idsAndVersions maps each id to its row's id and commit version.
func (f *fixture) idsAndVersions() map[int64][2]int64 {
	type tracked struct {
		ID      int64 `silt:"id"`
		RowID   int64 `silt:"_row_id"`
		Version int64 `silt:"_row_commit_version"`
	}
	all := map[int64][2]int64{}
	for _, r := range collect(table.Rows[tracked](f.ctx, f.snapshot())) {
		all[r.ID] = [2]int64{r.RowID, r.Version}
	}
	return all
}

func TestCloneDeepStandsAlone(t *testing.T) {
	f := cloneSource(t, mapping).damaged()
	contents := func(f *fixture) (all []string) {
		for _, name := range f.stored() {
			all = append(all, f.bytesByName()[name])
		}
		return slices.Sorted(slices.Values(all))
	}
	want := contents(f)
	equal(t, len(want), 4)
	equal(t, f.cloneTo(optimize.CloneOptions{}, table.AtVersion(1)).rows(), points(0, 30))
	equal(t, f.cloneTo(optimize.CloneOptions{}, table.AtVersion(0)).rows(), nil)

	clones := []*fixture{f.cloneTo(optimize.CloneOptions{}), f.cloneTo(optimize.CloneOptions{Shallow: true}).cloneTo(optimize.CloneOptions{})}
	must(0, os.RemoveAll(f.dir))
	for _, clone := range clones {
		equal(t, clone.rows(), points(6, 24))
		equal(t, contents(clone), want)
		clone.checkChecksumTotals()
		c := collect(clone.open().History(f.ctx))[0]
		equal(t, []string{c.Operation, c.Parameters["isShallow"], c.Metrics["numCopiedFiles"], c.Metrics["copiedFilesSize"]}, []string{"CLONE", "false", "3", c.Metrics["sourceTableSize"]})
	}
}

func TestCloneFollowsPathsThatLeaveTheSource(t *testing.T) {
	f := newFixture(t, table.Definition{})
	f.add(0, 5)
	add := f.live()[0]
	must(0, os.Rename(filepath.Join(f.dir, add.Path), filepath.Join(f.dir, "..", "out side")))
	tbl, outside := f.open(), add
	outside.Path = "../out%20side"
	must(tbl.Log().Commit(f.ctx, must(tbl.Log().Latest(f.ctx)), txlog.Transaction{Removes: []txlog.Remove{add.Remove(must(f.snapshot().Log().Timestamp(f.ctx)))}, Adds: []txlog.Add{outside}}))
	deep := f.cloneTo(optimize.CloneOptions{})
	equal(t, deep.stored(), []string{deep.live()[0].Path})
	equal(t, deep.rows(), points(0, 5))
	equal(t, f.cloneTo(optimize.CloneOptions{Shallow: true}).rows(), points(0, 5))
}

func TestCloneShallowNeverTouchesTheSource(t *testing.T) {
	f := cloneSource(t)
	before := f.bytesByName()
	clone := f.cloneTo(optimize.CloneOptions{Shallow: true})
	equal(t, clone.stored(), nil)
	for _, add := range clone.live() {
		equal(t, add.DeletionVector.StorageType, "p")
		for _, uri := range []string{add.Path, add.DeletionVector.PathOrInlineDV} {
			equal(t, strings.HasPrefix(uri, "file:/") && !strings.HasPrefix(uri, "file://") && strings.Contains(uri, "/a%20b%2520c/"), true)
		}
	}
	equal(t, collect(clone.open().History(f.ctx))[0].Metrics["numCopiedFiles"], "0")
	equal(t, clone.cloneTo(optimize.CloneOptions{Shallow: true}).rows(), points(6, 24))
	clone.delete("id < 10")
	must(clone.open().Update(f.ctx, table.Set{"x": table.SQL("x")}, table.SQL("id > 20")))
	equal(t, clone.rows(), points(10, 20))
	must(clone.open().Overwrite(f.ctx, table.FromSlice(points(50, 2))))
	equal(t, f.bytesByName(), before)
}

func TestCloneKeepsTheDefinition(t *testing.T) {
	f := newFixture(t, table.Definition{Name: "points"}, vectors, mapping, "owner=me", "delta.feature.clustering=supported")
	f.add(0, 30)
	f.delete("id < 6")
	log := f.open().Log()
	snap := must(log.Latest(f.ctx))
	e := must(snap.Edit())
	e.Schema.Fields[1].SetIdentity(txlog.Identity{Start: 1, Step: 1, AllowExplicit: true, Last: new(int64(1e6))})
	must(0, e.SetProperty("delta.enableInCommitTimestamps", "true"))
	edited, add := must(e.Finish()), f.live()[0]
	add.Tags, add.ClusteringProvider, add.DataChange = map[string]string{"ZCUBE_ID": "z"}, "liquid", false
	domains := []txlog.DomainMetadata{{Domain: "delta.clustering", Configuration: `{"clusteringColumns":[]}`}, {Domain: "mine", Configuration: "{}"}}
	must(log.Commit(f.ctx, snap, txlog.Transaction{
		Metadata: new(edited.Metadata()), Protocol: new(edited.Protocol()), Domains: domains, Adds: []txlog.Add{add}, App: &txlog.Txn{AppID: "app", Version: 3},
	}))

	clone := f.cloneTo(optimize.CloneOptions{})
	from, to := f.snapshot().Log(), clone.snapshot().Log()
	want, got := from.Metadata(), to.Metadata()
	equal(t, got.ID == want.ID, false)
	equal(t, want.Configuration["delta.inCommitTimestampEnablementVersion"], "3")
	want.ID, want.Name, want.CreatedTime = got.ID, "", got.CreatedTime
	maps.DeleteFunc(want.Configuration, func(key, _ string) bool { return strings.Contains(key, "Enablement") })
	equal(t, got, want)
	equal(t, to.Protocol(), from.Protocol())
	equal(t, *to.Rules().Identities["x"].Last, 1e6)
	for _, d := range domains {
		text, _ := to.Domain(d.Domain)
		equal(t, text, d.Configuration)
	}
	_, hasApp := to.AppVersion("app")
	equal(t, hasApp, false)
	equal(t, slices.ContainsFunc(clone.live(), func(a txlog.Add) bool { return a.Tags["ZCUBE_ID"] == "z" && a.ClusteringProvider == "liquid" }), true)
}

func TestCloneKeepsRowIDsButNotCommitVersions(t *testing.T) {
	f := newFixture(t, table.Definition{}, rowIDs)
	f.add(0, 10)
	f.add(10, 10)
	f.delete("id = 3") // the rewrite stores ids and versions in the file
	f.add(20, 5)
	f.delete("id >= 20")
	want := f.idsAndVersions()
	equal(t, want[4], [2]int64{4, 1})
	for id, row := range want {
		want[id] = [2]int64{row[0], 0}
	}
	clone := f.cloneTo(optimize.CloneOptions{})
	equal(t, clone.idsAndVersions(), want)
	clone.add(100, 1)
	equal(t, clone.idsAndVersions()[100], [2]int64{34, 1}) // above every id that the source ever gave
}

func TestCloneSetsProperties(t *testing.T) {
	f := newFixture(t, table.Definition{}, "owner=me")
	f.add(0, 4)
	f.restate(func(string) string { return "" })
	clone := f.cloneTo(optimize.CloneOptions{Properties: map[string]string{"owner": "you", "delta.enableRowTracking": "true", "delta.columnMapping.mode": "name"}})
	equal(t, clone.rows(), points(0, 4))
	equal(t, clone.idsAndVersions()[3], [2]int64{3, 0})
	equal(t, clone.snapshot().Log().Metadata().Configuration["owner"], "you")
	for key, value := range map[string]string{"delta.columnMapping.mode": "id", "delta.constraints.c": "id > 2", "delta.appendOnly": "perhaps"} {
		_, err := optimize.Clone(f.ctx, f.snapshot(), t.TempDir(), optimize.CloneOptions{Properties: map[string]string{key: value}})
		wantError(t, err, key)
	}
}

func TestCloneRefusesTargets(t *testing.T) {
	f, other := cloneSource(t), newFixture(t, table.Definition{})
	before := f.bytesByName()
	targets := map[string]any{other.dir: table.ErrExists, f.dir: table.ErrExists, f.dir + "/new/er": "inside", filepath.Dir(f.dir): "inside"}
	if link := filepath.Join(t.TempDir(), "link"); os.Symlink(f.dir, link) == nil {
		targets[link+"/new"] = "inside"
	}
	for target, reason := range targets {
		_, err := optimize.Clone(f.ctx, f.snapshot(), target, optimize.CloneOptions{})
		wantError(t, err, reason)
	}
	equal(t, f.bytesByName(), before)
	equal(t, other.stored(), nil)
	must(optimize.Clone(f.ctx, f.snapshot(), f.dir+"2", optimize.CloneOptions{}))
}

func TestCloneRefusesADamagedSource(t *testing.T) {
	f := cloneSource(t)
	for _, name := range f.stored() {
		path := filepath.Join(f.dir, name)
		whole := must(os.ReadFile(path))
		for reason, damage := range map[string]func() error{
			"is damaged": func() error { return os.WriteFile(path, whole[:len(whole)-1], 0o600) },
			"VACUUM":     func() error { return os.Remove(path) },
		} {
			must(0, damage())
			for _, shallow := range []bool{false, true} {
				target := &fixture{t, f.ctx, t.TempDir()}
				_, err := optimize.Clone(f.ctx, f.snapshot(), target.dir, optimize.CloneOptions{Shallow: shallow})
				wantError(t, err, reason, filepath.Base(name))
				equal(t, len(target.bytesByName()), 0)
			}
		}
		must(0, os.WriteFile(path, whole, 0o600))
	}
}

// An interceptedStore calls a function before each commit, and before opening each data file.
type interceptedStore struct {
	store.Store
	beforeCommit func() error
	beforeRead   func()
	keepsFiles   bool // as if the process had died before it could delete them
}

var interceptedSchemes atomic.Int64

// location returns one at which the store stands for a folder.
func (s *interceptedStore) location(dir string) string {
	s.Store = must(store.Open(context.Background(), dir))
	scheme := fmt.Sprint("intercepted", interceptedSchemes.Add(1))
	store.Register(scheme, func(context.Context, string) (store.Store, error) { return s, nil })
	return scheme + "://table"
}

func (s *interceptedStore) Open(ctx context.Context, name string) (store.File, error) {
	if s.beforeRead != nil && !strings.HasPrefix(name, "_delta_log") {
		s.beforeRead()
	}
	return s.Store.Open(ctx, name)
}

func (s *interceptedStore) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	if s.beforeCommit != nil {
		if err := s.beforeCommit(); err != nil {
			return err
		}
	}
	return s.Store.PutIfAbsent(ctx, name, content)
}

func (s *interceptedStore) Delete(ctx context.Context, name string) error {
	if s.keepsFiles {
		return errors.ErrUnsupported
	}
	return s.Store.Delete(ctx, name)
}

func TestCloneDeletesOnlyItsOwnCopies(t *testing.T) {
	f, target := cloneSource(t), &fixture{t, t.Context(), t.TempDir()}
	refuse := func() error { return store.ErrNotStored }
	attempt := func(s *interceptedStore) error {
		_, err := optimize.Clone(f.ctx, f.snapshot(), s.location(target.dir), optimize.CloneOptions{})
		return err
	}
	wantError(t, attempt(&interceptedStore{beforeCommit: refuse, keepsFiles: true}), store.ErrNotStored)
	left := target.stored()
	equal(t, len(left), 4)
	wantError(t, attempt(&interceptedStore{beforeCommit: refuse}), store.ErrNotStored)
	equal(t, target.stored(), left)

	// Another clone runs to its end just before this one commits.
	wantError(t, attempt(&interceptedStore{beforeCommit: func() error { return attempt(&interceptedStore{}) }}), table.ErrExists)
	equal(t, len(target.stored()), 8)
	equal(t, target.rows(), points(6, 24))
}
