package optimize_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func sqlColumns(columns string) []arrow.Field {
	return must(expr.ParseType("STRUCT<" + columns + ">")).(*arrow.StructType).Fields()
}

// parquetFolder makes files from their columns and JSON rows, with a | between. Others are text.
func parquetFolder(t *testing.T, files map[string]string) *fixture {
	f := &fixture{t, t.Context(), t.TempDir()}
	for name, content := range files {
		data := bytes.NewBufferString(content)
		if columns, rows, ok := strings.Cut(content, "|"); ok {
			data.Reset()
			b, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(sqlColumns(columns), nil), strings.NewReader("["+rows+"]"))
			w := must(parquet.NewWriter(data, must(b, err).Schema(), parquet.WriterOptions{}))
			must(0, errors.Join(w.Write(b), w.Close()))
		}
		path := filepath.Join(f.dir, name)
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data.Bytes(), 0o600)))
	}
	return f
}

func TestConvertLeavesFilesAsTheyAre(t *testing.T) {
	f := parquetFolder(t, map[string]string{
		"_k=007/day=2024-3-1/a b.parquet":                        `id BIGINT|{"id":1},{"id":2}`,
		"_k=a%2Fb%25/day=__HIVE_DEFAULT_PARTITION__/plain/b":     `id BIGINT, note STRING|{"id":3,"note":"n"}`,
		"_k=__HIVE_DEFAULT_PARTITION__/day=2024-03-02/c.parquet": `id BIGINT|{"id":4}`,
		"_k=50%/day=/empty.parquet":                              `id BIGINT|`,
		"_SUCCESS":                                               "",
		"_k=007/.a.crc":                                          "crc",
		"_temporary/0/d.parquet":                                 "half",
		"nested/_delta_log/00000000000000000000.json":            "{}",
		"nested/e.parquet":                                       `id BIGINT|{"id":5}`,
	})
	before := f.bytesByName()
	res := must(optimize.Convert(f.ctx, f.dir, optimize.ConvertOptions{
		PartitionBy: sqlColumns("DAY DATE"), Properties: map[string]string{"delta.columnMapping.mode": "name", "delta.enableRowTracking": "true"},
	}))
	equal(t, res, optimize.ConvertResult{Files: 4, Rows: 4, Bytes: res.Bytes, PartitionBy: []string{"_k", "day"}, NestedTables: []string{"nested"}})
	for where, want := range map[string]int{
		"_k = '007' AND day = DATE'2024-03-01' AND note IS NULL": 2,
		"_k = 'a/b%' AND day IS NULL AND note = 'n' AND id = 3":  1,
		"_k IS NULL AND id = 4":                                  1,
	} {
		equal(t, len(collect(table.Rows[struct{ ID int64 }](f.ctx, f.snapshot(), table.Where(where)))), want)
	}
	add := f.liveByPath()["_k=007/day=2024-3-1/a%20b.parquet"]
	equal(t, *add.PartitionValues["day"], "2024-03-01")
	equal(t, add.Stats, `{"numRecords":2,"minValues":{"id":1},"maxValues":{"id":2},"nullCount":{"id":0,"note":2}}`)
	f.checkChecksumTotals()
	after := f.bytesByName()
	equal(t, len(after), len(before)+2)
	for name, content := range before {
		equal(t, after[name], content)
	}

	_, err := optimize.Convert(f.ctx, f.dir, optimize.ConvertOptions{})
	wantError(t, err, table.ErrExists)
	_, err = optimize.Convert(f.ctx, filepath.Join(f.dir, "_k=007"), optimize.ConvertOptions{})
	wantError(t, err, "is a partition of the table")
	equal(t, f.bytesByName(), after)
}

func TestConvertTakesAPartitionColumnThatFilesAlsoHold(t *testing.T) {
	f := parquetFolder(t, map[string]string{"x=01/a": `x BIGINT, id BIGINT|{"x":1,"id":7}`, "x=2/b": `id BIGINT|{"id":8}`})
	must(optimize.Convert(f.ctx, f.dir, optimize.ConvertOptions{}))
	type row struct{ X, ID int64 }
	equal(t, collect(table.Rows[row](f.ctx, f.snapshot(), table.Where("x = 1"))), []row{{1, 7}})
	equal(t, collect(table.Rows[row](f.ctx, f.snapshot(), table.Where("x > 1"))), []row{{2, 8}})
}

func TestConvertRefuses(t *testing.T) {
	const one = `id BIGINT|{"id":1}`
	type files = map[string]string
	for _, c := range []struct {
		files             files
		partitionBy, file string
		reason            string
	}{
		{files{"_SUCCESS": ""}, "", "", "no files to convert"},
		{files{"a": one, "notes.txt": "these are some notes"}, "", "notes.txt", "not Parquet"},
		{files{"a": one, "b": `id INT|`}, "", "b", "column id is INT here but BIGINT"},
		{files{"a": `s ARRAY<STRUCT<x FLOAT>>|`, "b": `s ARRAY<STRUCT<x DOUBLE>>|`}, "", "b", "x is DOUBLE here but FLOAT"},
		{files{"a": one, "b": `ID BIGINT|`}, "", "b", "column ID is spelled id"},
		{files{"a": one, "p=1/b": one}, "", "p=1/b", `by ["p"], but those of a by []`},
		{files{"p=1/q=1/a": one, "q=1/p=1/a": one}, "", "q=1/p=1/a", `by ["q" "p"]`},
		{files{"p=1/p=2/a": one}, "", "", "twice"},
		{files{"p=1/a": one, "p=x/a": one}, "p INT", "p=x/a", "column p"},
		{files{"p=%FF/a": one}, "", "p=%FF/a", "UTF-8"},
		{files{"p=1/a": one}, "q INT", "", "cannot partition by q"},
		{files{"p=1/a": one}, "p ARRAY<INT>", "", "primitive"},
		{files{"p=1/a": `id INT, p INT|{"p":1},{"p":2}`}, "", "p=1/a", "another value"},
		{files{"p=1/a": `id INT, p INT|{"p":1}`}, "p STRING", "", "also hold it, as INT"},
		{files{"a": one, "_spark_metadata/0": "v1"}, "", "", "a Spark stream"},
	} {
		f, opts := parquetFolder(t, c.files), optimize.ConvertOptions{}
		if c.partitionBy != "" {
			opts.PartitionBy = sqlColumns(c.partitionBy)
		}
		_, err := optimize.Convert(f.ctx, f.dir, opts)
		wantError(t, err, c.reason)
		if e, ok := errors.AsType[*optimize.ConvertError](err); ok != (c.file != "") || ok && e.File != c.file {
			t.Errorf("got %v, want it to name %q", err, c.file)
		}
		equal(t, len(f.bytesByName()), len(c.files))
	}
}
