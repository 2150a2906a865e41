package optimize_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

func relayField(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

// A relayTable has distinct values in id, n, f and s, and one partition value in p.
type relayTable struct {
	*table.Table
	dir    string
	random *arrow.Schema // of further columns
	rows   int
}

func newRelayTable(dir string, random *arrow.Schema, def table.Definition) *relayTable {
	r := &relayTable{dir: dir, random: random}
	def.Schema = r.batch(0, false).Schema()
	r.Table = must(table.Create(context.Background(), dir, def))
	return r
}

func (r *relayTable) batch(rows int, nan bool) arrow.RecordBatch {
	fields := []arrow.Field{
		relayField("p", arrow.BinaryTypes.String), {Name: "id", Type: arrow.PrimitiveTypes.Int64}, relayField("n", arrow.PrimitiveTypes.Int32),
		relayField("f", arrow.PrimitiveTypes.Float64), relayField("s", arrow.BinaryTypes.String),
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	b.Reserve(rows)
	for id := r.rows; id < r.rows+rows; id++ {
		b.Field(0).(*array.StringBuilder).Append("a/b")
		b.Field(1).(*array.Int64Builder).Append(int64(id))
		b.Field(2).(*array.Int32Builder).AppendValues([]int32{int32(-id)}, []bool{id%50 > 0})
		if nan && id == r.rows+rows/2 {
			b.Field(3).(*array.Float64Builder).Append(math.NaN())
		} else {
			b.Field(3).(*array.Float64Builder).Append(float64(id) / 3)
		}
		if id%7 == 0 {
			b.Field(4).AppendNull()
		} else {
			b.Field(4).(*array.StringBuilder).Append(fmt.Sprintf("%07d%s", id, strings.Repeat("é", 30)))
		}
	}
	columns := b.NewRecordBatch().Columns()
	if r.random != nil {
		for i, column := range arraytest.SeededBatch(uint64(r.rows), r.random, rows).Columns() {
			f := r.random.Field(i)
			f.Name = fmt.Sprint("random", i)
			fields, columns = append(fields, f), append(columns, column)
		}
	}
	r.rows += rows
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(rows))
}

func (r *relayTable) add(rows int, nan bool) {
	b := r.batch(rows, nan)
	must(r.Append(context.Background(), must(array.NewRecordReader(b.Schema(), []arrow.RecordBatch{b}))))
}

func (r *relayTable) alter(changes ...table.Change) {
	must(r.Alter(context.Background(), changes...))
}

func (r *relayTable) files() (snap *txlog.Snapshot, files []layout.Slice) {
	snap = must(r.Snapshot(context.Background())).Log()
	for batch, err := range snap.Files(context.Background()) {
		for i := range must(batch, err).Len() {
			files = append(files, layout.Slice{Add: batch.Add(i)})
		}
	}
	return snap, files
}

// A relayResult is a file, and how many rows of each column came to it as pages.
type relayResult struct {
	store  store.Store
	add    txlog.Add
	passed map[string]int
}

// rows reads the file with arrow-go.
func (r relayResult) rows() (rows []string) {
	ctx := context.Background()
	data := must(store.ReadFile(ctx, r.store, store.Unescape(r.add.Path)))
	all := must(pqarrow.ReadTable(ctx, bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	for reader := array.NewTableReader(all, 0); reader.Next(); {
		rows = append(rows, arraytest.Rows(reader.RecordBatch())...)
	}
	return rows
}

// compact writes the table's rows twice over: first for the writer to learn from.
func (r *relayTable) compact(relay bool, groupRows int) (relayResult, error) {
	ctx := context.Background()
	snap, files := r.files()
	res := relayResult{store: store.NewMemory(), passed: map[string]int{}}
	cfg := must(layout.WriterConfigOf(snap)).WithTracking(snap)
	cfg.RowGroupRows = groupRows
	w := must(layout.NewWriter(ctx, res.store, cfg))
	defer w.Close()
	var scan layout.ScanConfig
	for _, f := range cfg.Schema.Fields() {
		scan.Columns = append(scan.Columns, []string{f.Name})
	}
	for range 2 {
		scanner := must(layout.NewScanner(must(store.Open(ctx, r.dir)), snap, scan))
		err := arrays.Each(scanner.ReadSlices(ctx, arrays.Sequence(files)), func(b layout.Batch) error {
			if !relay {
				return w.Write(b.RecordBatch)
			}
			for _, f := range b.Schema().Fields() {
				if f.Type.ID() == arrow.NULL {
					res.passed[f.Name] += int(b.NumRows())
				}
			}
			return w.WriteBatch(b)
		})
		if err = errors.Join(err, w.Flush()); err != nil {
			return res, err
		}
		if relay {
			scan.PagesFor = w
		}
	}
	res.add = must(w.Close())[0]
	return res, nil
}

func (r *relayTable) mustCompactAsUsual(t rapid.TB, groupRows int) relayResult {
	t.Helper()
	got, want := must(r.compact(true, groupRows)), must(r.compact(false, groupRows))
	if diff := arraytest.Diff(got.rows(), want.rows()); diff != "" {
		t.Fatal(diff)
	}
	if got.add.Stats != want.add.Stats || filepath.Dir(got.add.Path) != filepath.Dir(want.add.Path) {
		t.Fatalf("got %+v, want %+v", got.add, want.add)
	}
	return got
}

func TestRelayedPagesGiveTheUsualRowsAndStatistics(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		def := table.Definition{Properties: map[string]string{
			"delta.columnMapping.mode":        rapid.SampledFrom([]string{"none", "name", "id"}).Draw(rt, "mapping"),
			"delta.parquet.compression.codec": rapid.SampledFrom([]string{"snappy", "zstd", "uncompressed"}).Draw(rt, "codec"),
			"delta.enableRowTracking":         fmt.Sprint(rapid.Bool().Draw(rt, "tracking")),
			"delta.enableDeletionVectors":     "true",
		}}
		if rapid.Bool().Draw(rt, "partitioned") {
			def.PartitionBy = []string{"p"}
		}
		random := arrow.NewSchema([]arrow.Field{relayField("", arraytest.Type(rt, 0))}, nil)
		r := newRelayTable(t.TempDir(), random, def)
		for range 2 {
			r.add(rapid.SampledFrom([]int{2100, 10, 2600}).Draw(rt, "rows"), rapid.Bool().Draw(rt, "NaN"))
		}
		if rapid.Bool().Draw(rt, "deleted") {
			must(r.Delete(context.Background(), table.SQL("id = 5")))
		}
		r.mustCompactAsUsual(rt, 2048)
	})
}

func TestWhichPagesAreRelayed(t *testing.T) {
	const codec = "delta.parquet.compression.codec"
	each := func(id, n, f, s int) map[string]int {
		rows := map[string]int{"id": id, "n": n, "f": f, "s": s}
		maps.DeleteFunc(rows, func(_ string, n int) bool { return n == 0 })
		return rows
	}
	for name, c := range map[string]struct {
		change func(*relayTable) // after two files of 5,000 rows
		want   map[string]int
	}{
		"all":           {func(*relayTable) {}, each(10000, 10000, 10000, 10000)},
		"tiny file":     {func(r *relayTable) { r.add(1000, false) }, each(10000, 10000, 10000, 10000)},
		"several pages": {func(r *relayTable) { r.add(22000, false) }, each(32000, 32000, 32000, 32000)},
		"NaN":           {func(r *relayTable) { r.add(5000, true) }, each(15000, 15000, 10000, 15000)},
		"NaN in a page": {func(r *relayTable) { r.add(22000, true) }, each(32000, 32000, 10000, 32000)},
		"added column":  {func(r *relayTable) { r.alter(table.AddColumn("later", "BIGINT")) }, each(10000, 10000, 10000, 10000)},
		"widened column": {func(r *relayTable) {
			r.alter(table.SetProperty("delta.enableTypeWidening", "true"), table.WidenColumn("n", "BIGINT"))
		}, each(10000, 0, 10000, 10000)},
		"other codec": {func(r *relayTable) { r.alter(table.SetProperty(codec, "zstd")); r.add(6000, false) }, each(6000, 6000, 6000, 6000)},
		"deleted row": {func(r *relayTable) {
			must(r.Delete(context.Background(), table.SQL("id = 5")))
		}, each(5000, 5000, 5000, 5000)},
		"other writer": {func(r *relayTable) {
			r.edit([]byte("silt version"), []byte("sand version"))
			r.edit([]byte("SiLt"), []byte("SaNd")) // the seal of the footer
		}, each(5000, 5000, 5000, 5000)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelayTable(t.TempDir(), nil, table.Definition{Properties: map[string]string{"delta.enableDeletionVectors": "true"}})
			r.add(5000, false)
			r.add(5000, false)
			c.change(r)
			if got := r.mustCompactAsUsual(t, 8192).passed; !maps.Equal(got, c.want) {
				t.Errorf("rows that came as pages: got %v, want %v", got, c.want)
			}
		})
	}
}

// edit replaces some bytes in the first file, and returns its path.
func (r *relayTable) edit(from, to []byte) string {
	_, files := r.files()
	path := filepath.Join(r.dir, files[0].Path)
	must(0, os.WriteFile(path, bytes.Replace(must(os.ReadFile(path)), from, to, 1), 0o600))
	return files[0].Path
}

func TestNoPagesAreRelayedWhereADictionaryPays(t *testing.T) {
	r := newRelayTable(t.TempDir(), nil, table.Definition{})
	for range 8 {
		r.rows = 0 // each file has the same distinct values
		r.add(5000, false)
	}
	if got := r.mustCompactAsUsual(t, 40000).passed; len(got) > 0 {
		t.Errorf("rows came as pages: %v", got)
	}
}

// primed returns a scan of a table's files for a writer that takes pages already.
func (r *relayTable) primed(st store.Store) (*layout.Writer, func(func(layout.Batch) error) error) {
	ctx := context.Background()
	snap, files := r.files()
	cfg := must(layout.WriterConfigOf(snap))
	cfg.RowGroupRows = 16384
	w := must(layout.NewWriter(ctx, st, cfg))
	must(0, errors.Join(w.Write(r.batch(16384, false)), w.Flush()))
	scanner := must(layout.NewScanner(must(store.Open(ctx, r.dir)), snap, layout.ScanConfig{PagesFor: w}))
	return w, func(f func(layout.Batch) error) error {
		return arrays.Each(scanner.ReadSlices(ctx, arrays.Sequence(files)), f)
	}
}

func TestADamagedPageIsNotRelayed(t *testing.T) {
	r := newRelayTable(t.TempDir(), nil, table.Definition{Properties: map[string]string{"delta.parquet.compression.codec": "uncompressed"}})
	r.add(5000, false)
	path := r.edit([]byte("0002500"), []byte("0002501"))
	w, each := r.primed(store.NewMemory())
	defer w.Abort()
	if err := each(w.WriteBatch); !errors.Is(err, parquet.ErrDamaged) || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got error %v, want one of a checksum in %s", err, path)
	}
}

func TestABatchWithPagesIsWrittenOnceAndByWriteBatch(t *testing.T) {
	r := newRelayTable(t.TempDir(), nil, table.Definition{})
	r.add(5000, false)
	for want, write := range map[string]func(*layout.Writer, layout.Batch) error{
		"column types":  func(w *layout.Writer, b layout.Batch) error { return w.Write(b) },
		"written twice": func(w *layout.Writer, b layout.Batch) error { return errors.Join(w.WriteBatch(b), w.WriteBatch(b)) },
	} {
		w, each := r.primed(store.NewMemory())
		if err := each(func(b layout.Batch) error { return write(w, b) }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestRelayedPagesAreSkippedByTheirBounds(t *testing.T) {
	r := newRelayTable(t.TempDir(), nil, table.Definition{})
	for range 3 {
		r.add(5000, false)
	}
	st := store.NewMemory()
	w, each := r.primed(st)
	must(0, each(w.WriteBatch))
	add := must(w.Close())[0]
	snap, _ := r.files()
	logical, _ := snap.ArrowSchemas()
	for _, where := range []string{"id = 7001", "n = -7001", "f = 7002 / 3", "s >= '0007001' AND s < '0007002'"} {
		scanner := must(layout.NewScanner(st, snap, layout.ScanConfig{Filter: must(expr.Compile(logical, where))}))
		var skipped layout.Skipped
		must(0, scanner.Explain(t.Context(), arrays.Sequence([]txlog.Add{add}), &skipped))
		var found int64
		for b, err := range scanner.Read(t.Context(), arrays.Sequence([]txlog.Add{add})) {
			found += must(b, err).NumRows()
		}
		if read := skipped.Rows - skipped.RowsSkipped; found != 1 || read != 5000 {
			t.Errorf("%s: found %d of %d rows, want 1 of 5000", where, found, read)
		}
	}
}
