package optimize_test

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func collect[T any](seq iter.Seq2[T, error]) (all []T) {
	for v, err := range seq {
		all = append(all, must(v, err))
	}
	return all
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+.300v, want %+.300v", got, want)
	}
}

// wantError checks for each reason: part of the message, or an error to match.
func wantError(t testing.TB, err error, reasons ...any) {
	t.Helper()
	for _, reason := range reasons {
		target, isError := reason.(error)
		if err == nil || isError && !errors.Is(err, target) || !isError && !strings.Contains(err.Error(), reason.(string)) {
			t.Errorf("got error %v, want %q", err, reason)
		}
	}
}

// A point is a row whose other columns follow from its id.
type point struct {
	ID   int64  `silt:"id"`
	X    int64  `silt:"x"`
	Y    int64  `silt:"y"`
	Part string `silt:"part"`
}

// points returns those with ids from first on. X and Y are scattered below a million.
func points(first, n int64) []point {
	all := make([]point, n)
	for i := range all {
		id := first + int64(i)
		hash := uint64(id+1) * 0x9e3779b97f4a7c15
		hash = (hash ^ hash>>32) * 0xd6e8feb86659fd93
		all[i] = point{id, int64(hash >> 40 % 1e6), int64(hash >> 8 % 1e6), []string{"a:b", "50%", "é"}[id%3]}
	}
	return all
}

// A fixture is a table of points in a folder. Each of its methods opens the table afresh.
type fixture struct {
	*testing.T
	ctx context.Context
	dir string
}

// newFixture takes properties as key=value.
func newFixture(t *testing.T, def table.Definition, properties ...string) *fixture {
	f := &fixture{t, t.Context(), t.TempDir()}
	def.Schema, def.Properties = must(table.SchemaOf[point]()), map[string]string{}
	for _, p := range properties {
		key, value, _ := strings.Cut(p, "=")
		def.Properties[key] = value
	}
	must(table.Create(f.ctx, f.dir, def))
	t.Cleanup(func() {
		if _, skip := damagedOnPurpose.LoadAndDelete(f.dir); !skip {
			res, err := optimize.Check(context.WithoutCancel(f.ctx), f.dir, optimize.CheckOptions{Deep: true})
			if err := errors.Join(err, res.Err()); err != nil {
				t.Errorf("the final check: %v", err)
			}
		}
	})
	return f
}

var damagedOnPurpose sync.Map // by folder

// damaged spares the table the check at the end of the test.
func (f *fixture) damaged() *fixture {
	damagedOnPurpose.Store(f.dir, true)
	return f
}

const (
	vectors = "delta.enableDeletionVectors=true"
	feed    = "delta.enableChangeDataFeed=true"
	rowIDs  = "delta.enableRowTracking=true"
	mapping = "delta.columnMapping.mode=name"
)

func (f *fixture) open() *table.Table { return must(table.Open(f.ctx, f.dir)) }

func (f *fixture) snapshot(opts ...table.SnapshotOption) *table.Snapshot {
	return must(f.open().Snapshot(f.ctx, opts...))
}

func (f *fixture) add(first, n int64) table.Result {
	return must(f.open().Append(f.ctx, table.FromSlice(points(first, n))))
}

func (f *fixture) delete(where string) table.Result {
	return must(f.open().Delete(f.ctx, table.SQL(where)))
}

// rows returns the latest version's, or another's, by id.
func (f *fixture) rows(opts ...table.SnapshotOption) []point {
	rows := collect(table.Rows[point](f.ctx, f.snapshot(opts...)))
	slices.SortFunc(rows, func(a, b point) int { return int(a.ID - b.ID) })
	return rows
}

func (f *fixture) live() (adds []txlog.Add) {
	for files, err := range f.snapshot().Log().Files(f.ctx) {
		for i := range must(files, err).Len() {
			adds = append(adds, files.Add(i))
		}
	}
	return adds
}

// stored returns the names of all files outside the log.
func (f *fixture) stored() (names []string) {
	err := fs.WalkDir(os.DirFS(f.dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !strings.HasPrefix(name, "_delta_log/") {
			names = append(names, name)
		}
		return err
	})
	return must(names, err)
}
