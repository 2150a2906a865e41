package optimize_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// newTypedFixture returns a table with an id and other columns, such as "v INT, s STRUCT<a: INT>".
func newTypedFixture(t *testing.T, columns string, def table.Definition) *fixture {
	f := &fixture{t, t.Context(), t.TempDir()}
	null := must(expr.Compile(arrow.NewSchema(nil, nil), "CAST(NULL AS STRUCT<id BIGINT, "+columns+">)"))
	def.Schema = arrow.NewSchema(null.Type().(*arrow.StructType).Fields(), nil)
	must(table.Create(f.ctx, f.dir, def))
	return f
}

// insertSQL adds the ids from first on, with other columns computed from s.id.
func (f *fixture) insertSQL(first, n int64, set table.Set) {
	set["id"] = table.SQL("s.id")
	insert := []table.Clause{{Then: table.Insert, Set: set}}
	must(f.open().Merge(f.ctx, table.FromSlice(points(first, n)), table.Merge{On: table.SQL("t.id = s.id"), NotMatched: insert}))
}

// printed returns the rows as text, in the order in which they are stored.
func (f *fixture) printed(opts ...table.ScanOption) (rows []string) {
	for b, err := range f.snapshot().Scan(f.ctx, opts...) {
		for _, row := range arraytest.Rows(must(b, err)) {
			rows = append(rows, fmt.Sprint(row))
		}
	}
	return rows
}

func (f *fixture) rearrangeTyped(opts optimize.Options) optimize.Result {
	f.Helper()
	before := slices.Sorted(slices.Values(f.printed()))
	res := must(optimize.Run(f.ctx, f.open(), opts))
	equal(f, slices.Sorted(slices.Values(f.printed())), before)
	f.wantSettled(opts)
	return res
}

// ascendingValues has some of each primitive type.
var ascendingValues = map[string][]string{
	"BOOLEAN":       {"false", "true"},
	"TINYINT":       {"-128", "-1", "0", "127"},
	"SMALLINT":      {"-32768", "0", "256"},
	"INT":           {"-2147483648", "0", "2147483647"},
	"BIGINT":        {"'-9223372036854775807'", "-1", "1", "9223372036854775807"},
	"FLOAT":         {"'-Infinity'", "-1.5", "0", "'Infinity'", "'NaN'"},
	"DOUBLE":        {"'-Infinity'", "-1e-300", "2.5", "'Infinity'", "'NaN'"},
	"DECIMAL(5,2)":  {"-999.99", "0", "0.01"},
	"DECIMAL(38,0)": {"'-" + strings.Repeat("9", 38) + "'", "-1", "1", "'18446744073709551616'"},
	"STRING":        {"'A/b=c'", "'a'", "'aaaaaaaaaaaaaaaaa1'", "'aaaaaaaaaaaaaaaaa2'", "'é'"},
	"BINARY":        {"'a'", "'ab'", "'b'"},
	"DATE":          {"'0001-01-01'", "'1969-12-31'", "'9999-12-31'"},
	"TIMESTAMP":     {"'1969-12-31 23:59:59.999999'", "'2024-01-01 00:00:00'", "'2024-01-01 00:00:00.000001'"},
	"TIMESTAMP_NTZ": {"'1900-01-01 00:00:00'", "'2024-01-01 00:00:00.5'"},
}

// cycling returns SQL that goes through some values and NULL as s.id grows.
func cycling(typ string, values []string) string {
	sql := fmt.Sprintf("CASE s.id %% %d", len(values)+1)
	for i, v := range values {
		sql += fmt.Sprintf(" WHEN %d THEN CAST(%s AS %s)", i, v, typ)
	}
	return sql + " END"
}

func TestClusterByEachType(t *testing.T) {
	for typ, values := range ascendingValues {
		t.Run(typ, func(t *testing.T) {
			f := newTypedFixture(t, "v "+typ+", s STRUCT<`a.b`: "+typ+">", table.Definition{ClusterBy: []string{"v"}})
			n, v := int64(len(values)+1), cycling(typ, values)
			set := table.Set{"v": table.SQL(v), "s": table.SQL("CASE WHEN s.id > 0 THEN named_struct('a.b', " + v + ") END")}
			f.insertSQL(0, 10*n, set)
			f.insertSQL(10*n, 10*n, set)
			equal(t, f.rearrangeTyped(optimize.Options{}).Rows, 20*n)
			var got []int64
			for _, row := range collect(table.Rows[struct{ ID int64 }](f.ctx, f.snapshot())) {
				got = append(got, (row.ID+1)%n) // 0 for NULL
			}
			if !slices.IsSorted(got) {
				t.Errorf("the values are in the order %v", got)
			}
			must(f.open().Alter(f.ctx, table.ClusterBy("s.`a.b`", "v", "id")))
			equal(t, f.rearrangeTyped(optimize.Options{Full: true}).Rows, 20*n)
			for _, value := range values {
				equal(t, len(f.printed(table.Where(fmt.Sprintf("v = CAST(%s AS %s)", value, typ)))), 20)
			}
		})
	}
}

func TestCompactPartitionsOfEachType(t *testing.T) {
	for typ, values := range ascendingValues {
		t.Run(typ, func(t *testing.T) {
			f := newTypedFixture(t, "v "+typ, table.Definition{PartitionBy: []string{"v"}})
			n, set := int64(len(values)+1), table.Set{"v": table.SQL(cycling(typ, values))}
			f.insertSQL(0, n, set)
			f.insertSQL(n, n, set)
			equal(t, f.rearrangeTyped(optimize.Options{Where: table.SQL("v IS NULL")}).RemovedFiles, 2)
			res := f.rearrangeTyped(optimize.Options{})
			equal(t, []int64{res.RemovedFiles, res.AddedFiles}, []int64{2*n - 2, n - 1})
		})
	}
}

func TestCompactJoinsSpellingsOfAPartition(t *testing.T) {
	for typ, spellings := range map[string][2]string{
		"TIMESTAMP": {"2024-01-01 00:00:00", "2024-01-01T00:00:00.000000Z"}, "DECIMAL(5,2)": {"1.5", "1.50"}, "DOUBLE": {"1.0E2", "100"},
	} {
		f := newTypedFixture(t, "v "+typ, table.Definition{PartitionBy: []string{"v"}})
		f.insertSQL(0, 1, table.Set{})
		f.insertSQL(1, 1, table.Set{})
		for i, add := range f.live() {
			f.readd(add, func(add *txlog.Add) { add.PartitionValues = txlog.PartitionValues{"v": &spellings[i]} })
		}
		res := f.rearrangeTyped(optimize.Options{})
		equal(t, []int64{res.RemovedFiles, res.AddedFiles}, []int64{2, 1})
	}
}

func TestRunTakesFilesOfEarlierSchemas(t *testing.T) {
	for _, by := range [][]string{nil, {"w", "s.b", "later"}} {
		f := newTypedFixture(t, "v INT, s STRUCT<a: FLOAT>", table.Definition{Properties: map[string]string{"delta.columnMapping.mode": "id"}})
		f.insertSQL(0, 5, table.Set{"v": table.SQL("s.id"), "s": table.SQL("named_struct('a', 1.5)")})
		must(f.open().Alter(f.ctx, table.SetProperty("delta.enableTypeWidening", "true"), table.WidenColumn("v", "BIGINT"), table.WidenColumn("s.a", "DOUBLE"),
			table.AddColumn("later", "STRING"), table.AddColumn("s.b", "DATE"), table.RenameColumn("v", "w"), table.ClusterBy(by...)))
		f.insertSQL(5, 5, table.Set{"w": table.SQL("s.id * 10000000000"), "later": table.SQL("'x'")})
		equal(t, f.rearrangeTyped(optimize.Options{}).Rows, 10)
	}
}

func TestPurgeLeavesNoByteOfWhatIsGone(t *testing.T) {
	const secret = "confidential"
	for column, value := range map[string]table.Set{
		"":            {"v": table.SQL("CASE WHEN s.id = 3 THEN 'confidential' END")},
		"v":           {"v": table.SQL("'confidential'")},
		"s.b":         {"s": table.SQL("named_struct('a', 1, 'b', 'confidential')")},
		"l.element.b": {"l": table.SQL("array(named_struct('a', 1, 'b', 'confidential'))")},
		"m.value.b":   {"m": table.SQL("map(1, named_struct('a', 1, 'b', 'confidential'))")},
	} {
		t.Run(column, func(t *testing.T) {
			const pair = "STRUCT<a: INT, b: STRING>"
			f := newTypedFixture(t, "v STRING, s "+pair+", l ARRAY<"+pair+">, m MAP<INT, "+pair+">", table.Definition{Properties: map[string]string{
				"delta.columnMapping.mode": "name", "delta.enableDeletionVectors": "true", "delta.enableRowTracking": "true",
				"delta.parquet.compression.codec": "uncompressed",
			}})
			holdsSecret := func(add txlog.Add) bool {
				return bytes.Contains(must(os.ReadFile(filepath.Join(f.dir, add.Path))), []byte(secret)) || strings.Contains(add.Stats, secret)
			}
			f.insertSQL(0, 100, value)
			f.wantSettled(optimize.Options{Purge: true})
			if column == "" {
				f.delete("id = 3")
			} else {
				must(f.open().Alter(f.ctx, table.DropColumn(column), table.AddColumn(column, "STRING")))
			}
			f.insertSQL(100, 5, table.Set{})
			equal(t, slices.ContainsFunc(f.live(), holdsSecret), true)
			equal(t, f.rearrangeTyped(optimize.Options{Purge: true}).RemovedFiles, 1)
			equal(t, slices.ContainsFunc(f.live(), holdsSecret), false)
		})
	}
}
