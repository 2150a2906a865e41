package expr

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/sqlparse"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// schemaOf reads columns written as in "a INT NOT NULL, b STRING".
func schemaOf(columns string) *arrow.Schema {
	return arrow.NewSchema(parts(must(resolveType(must(sqlparse.ParseType("STRUCT<"+columns+">"))))), nil)
}

func batchOf(schema *arrow.Schema, rows string) arrow.RecordBatch {
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	return must(b, err)
}

func valuesOf(a arrow.Array) string {
	values := make([]string, a.Len())
	for i := range values {
		if values[i] = "NULL"; arrays.Valid(a).Get(i) {
			values[i] = formatter(&call{}, a)(i)
		}
	}
	return strings.Join(values, "|")
}

func evaluate(b arrow.RecordBatch, sql string, args ...any) (arrow.Array, error) {
	e, err := Compile(b.Schema(), sql, args...)
	if err != nil {
		return nil, err
	}
	return e.Eval(b)
}

func sparkAnswers(t testing.TB) (cases [][2]string) {
	data, err := os.ReadFile("testdata/spark.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		if sql, want, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "\t"); ok {
			cases = append(cases, [2]string{sql, want})
		}
	}
	return cases
}

func TestConstantsAgreeWithSpark(t *testing.T) {
	oneRow := array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 1)
	for _, c := range sparkAnswers(t) {
		a, err := evaluate(oneRow, c[0])
		got := fmt.Sprint(err)
		if e, ok := errors.AsType[*Error](err); ok {
			got, _, _ = strings.Cut(e.Class, ".")
		} else if err == nil {
			got = fmt.Sprintf("%s [%s]", arrays.TypeName(a.DataType()), valuesOf(a))
		}
		if got != c[1] {
			t.Errorf("%s = %s, want %s (%v)", c[0], got, c[1], err)
		}
	}
}

var sample = batchOf(schemaOf(`i INT, n BIGINT, f DOUBLE, m DECIMAL(20,2), s STRING, d DATE, ts TIMESTAMP, wall TIMESTAMP_NTZ, ok BOOLEAN,
	xs ARRAY<INT>, kv MAP<STRING, INT>, Point STRUCT<x: INT, inner: STRUCT<y: STRING>>, `+"`Point.x` INT"), `[
	{"i": 9},
	{"i": 0, "n": 5, "f": 1.5, "m": "123456789012345678.91", "s": "abc", "d": "2024-03-01", "ts": "2024-03-01T00:00:00Z", "wall": "2024-03-01T00:00:00", "ok": true,
	 "xs": [1, 2], "kv": [{"key": "a", "value": 1}], "Point": {"x": 1, "inner": {"y": "p"}}, "Point.x": 7},
	{"i": 2, "n": -5, "f": "NaN", "m": "0.10", "s": "12", "d": "2024-02-29", "ts": "2024-02-29T15:00:00Z", "wall": "2024-02-29T15:00:00", "ok": false,
	 "xs": [], "kv": [{"key": "b", "value": 2}, {"key": "a", "value": 3}], "Point": {"x": 2}},
	{}]`).NewSlice(1, 4)

func TestEval(t *testing.T) {
	type id uint16
	five, tokyo := 5, time.Date(2024, 3, 1, 0, 0, 0, 0, time.FixedZone("", 9*3600))
	for _, c := range []struct {
		sql, want string
		args      []any
	}{
		{sql: "1", want: "1|1|1"},
		{sql: "I + n", want: "5|-3|NULL"},
		{sql: "point.X + `point.x`", want: "8|NULL|NULL"},
		{sql: "point['inner'].y", want: "p|NULL|NULL"},
		{sql: "coalesce(point, point).inner.y", want: "p|NULL|NULL"},
		{sql: "kv['a'] + kv.a", want: "2|6|NULL"},
		{sql: "array(10, 20, 30)[i]", want: "10|30|NULL"},
		{sql: "array(i, 7)", want: "[0, 7]|[2, 7]|[null, 7]"},
		{sql: "try_element_at(xs, -1)", want: "2|NULL|NULL"},
		{sql: "array_contains(xs, 2L)", want: "true|false|NULL"},
		{sql: "CAST(kv AS MAP<STRING, DOUBLE>)", want: "{a -> 1.0}|{b -> 2.0, a -> 3.0}|NULL"},
		{sql: "CAST(point AS STRUCT<a: STRING, b: STRUCT<c: BINARY>>)::STRING", want: "{1, {p}}|{2, null}|NULL"},
		{sql: "greatest(i, n, 1)", want: "5|2|1"},
		{sql: "concat_ws('-', s, 'x', i)", want: "abc-x-0|12-x-2|x"},
		{sql: "'abc' LIKE s", want: "true|false|NULL"},
		{sql: "f > 1e308", want: "false|true|NULL"},
		{sql: "TRY_CAST(s AS INT)", want: "NULL|12|NULL"},
		{sql: "rand() < 1 AND d < current_date AND ts < now()", want: "true|true|NULL"},

		// Guards.
		{sql: "i <> 0 AND 10 / i > 1", want: "false|true|NULL"},
		{sql: "i = 0 OR 10 / i > 9", want: "true|false|NULL"},
		{sql: "CASE WHEN i = 0 THEN -1 WHEN i > 5 THEN 1 DIV 0 ELSE 10 DIV i END", want: "-1|5|NULL"},
		{sql: "if(size(xs) > 0, xs[0], 0)", want: "1|0|0"},
		{sql: "coalesce(`point.x`, CAST(s AS INT), 0)", want: "7|12|0"},
		{"? <> 0 AND i / ? > 1", "false|false|false", []any{0, 0}},

		// Parameters.
		{"n = ? AND i <> ? AND ok = ?", "true|false|NULL", []any{&five, id(1), true}},
		{"n < ?", "true|true|NULL", []any{uint64(math.MaxUint64)}},
		{"n <=> ? AND s <=> ?", "false|false|true", []any{(*int)(nil), sql.NullString{}}},
		{"n = ?", "true|false|NULL", []any{sql.NullInt64{Int64: 5, Valid: true}}},
		{"s = ?", "false|false|NULL", []any{"' OR '1' = '1"}},
		{"s = ?", "true|false|NULL", []any{[]byte("abc")}},
		{"n IN (?, 7)", "true|false|NULL", []any{[]id{4, 5}}},
		{"n NOT IN (?)", "true|true|true", []any{[]int{}}},
		{"s IN (?)", "NULL|true|NULL", []any{[]any{"12", nil}}},
		{"m = ?", "false|false|NULL", []any{"123456789012345678.92"}},
		{"m = ? AND m = ?", "false|true|NULL", []any{big.NewRat(1, 10), 0.1}},
		{"d = ?", "true|false|NULL", []any{tokyo}},
		{"d IN (?)", "true|false|NULL", []any{[]time.Time{tokyo}}},
		{"d >= ?", "false|false|NULL", []any{tokyo.Add(time.Hour)}},
		{"wall = ?", "true|false|NULL", []any{tokyo}},
		{"ts = ?", "false|true|NULL", []any{tokyo}},
		{"ts > ? + ?", "true|false|NULL", []any{tokyo, time.Hour}},
	} {
		a, err := evaluate(sample, c.sql, c.args...)
		if err != nil {
			t.Errorf("%s: %v", c.sql, err)
			continue
		}
		if got := valuesOf(a); got != c.want {
			t.Errorf("%s = %s, want %s", c.sql, got, c.want)
		}
		printed := must(Compile(sample.Schema(), c.sql, c.args...)).String()
		if a, err := evaluate(sample, printed); err != nil || valuesOf(a) != c.want {
			t.Errorf("%s prints as %s, which gives %v, %v", c.sql, printed, a, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct {
		sql, want string
		args      []any
	}{
		{sql: "i > 1 AND\n  piont IS NULL", want: "there is no column piont; did you mean Point? (line 2, column 3)"},
		{sql: "point.iner", want: "[FIELD_NOT_FOUND] Point has no field iner; did you mean inner?"},
		{sql: "lengt(s)", want: "did you mean length?"},
		{sql: "10 / i", want: "[DIVIDE_BY_ZERO] 10.0 / 0.0: division by zero; use try_divide to get NULL instead (line 1, column 4)"},
		{sql: "i * 2147483647", want: "[ARITHMETIC_OVERFLOW] 2 * 2147483647 is out of range for INT"},
		{sql: "s > 1", want: "[CAST_INVALID_INPUT] cannot cast the STRING 'abc' to BIGINT: it is malformed (line 1, column 3)"},
		{sql: "i > 99 AND d = 'soon'", want: "cannot cast the STRING 'soon' to DATE: it is malformed; the form is 2024-03-01 or 2024-03-01 10:00:00, and to_date and to_timestamp read others (line 1, column 14)"},
		{sql: "xs[1]", want: "[INVALID_ARRAY_INDEX] [][1]: the array has 0 elements"},
		{sql: "kv = kv", want: "cannot be compared"},
		{sql: "ts - ts", want: "use an INTERVAL, datediff or timestampdiff"},
		{sql: "rand() BETWEEN 0 AND 1", want: "computed more than once"},
		{sql: "rpad(s, 2147483647, '€')", want: "exceeds 2 GiB"},
		{sql: strings.Repeat("nullif(", 40) + "i" + strings.Repeat(", 1)", 40), want: "EXPRESSION_TOO_COMPLEX"},
		{sql: "i = ?", want: "UNBOUND_SQL_PARAMETER"},
		{"i = ?", "got 2 arguments for 1 ? markers", []any{1, 2}},
		{"i = ?", "IN (?)", []any{[]int{1}}},
		{"i = ?", "a struct {} cannot be an argument", []any{struct{}{}}},
	} {
		if _, err := evaluate(sample, c.sql, c.args...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want %s", c.sql, err, c.want)
		}
	}
	if _, err := Predicate(sample.Schema(), "i + 1"); err == nil || !strings.Contains(err.Error(), "expected BOOLEAN") {
		t.Errorf("Predicate of a number: %v", err)
	}
}

func TestConstantsAreNarrowedToTheColumn(t *testing.T) {
	for sql, want := range map[string]string{
		"5L < i":                              "i > 5",
		"i < 2.5":                             "i <= 2",
		"i >= -2.5":                           "i >= -2",
		"i IN (3L, 1.0, 2.5, 1e0::INT)":       "i IN (1, 3)",
		"i = 1 OR i = 2 OR i IN (7, 0)":       "i IN (0, 1, 2, 7)",
		"m > 1":                               "m > 1.00",
		"d > '2024-03-01'":                    "d > DATE '2024-03-01'",
		"d >= TIMESTAMP '2024-03-01 1:00:00'": "d > DATE '2024-03-01'",
	} {
		e := must(Predicate(sample.Schema(), sql))
		if want := must(Predicate(sample.Schema(), want)); e.String() != want.String() || e.root.subject.op != opColumn {
			t.Errorf("%s became %s, want %s", sql, e, want)
		}
	}
}

func TestColumnsAndConjuncts(t *testing.T) {
	first := must(Predicate(sample.Schema(), "POINT.inner.y = s AND i BETWEEN 1 AND 2"))
	e := And(first, nil, must(Predicate(sample.Schema(), "point.inner IS NULL OR point.x = i")))
	if got, want := e.Columns(), [][]string{{"s"}, {"i"}, {"Point", "inner"}, {"Point", "x"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("Columns = %v, want %v", got, want)
	}
	if got := e.Conjuncts(); len(got) != 3 {
		t.Errorf("Conjuncts = %v", got)
	}
	if got := And().String(); got != "true" {
		t.Errorf("And() = %s", got)
	}
	if !e.Deterministic() || must(Compile(nil, "rand() + 1")).Deterministic() {
		t.Error("Deterministic is wrong")
	}
}

func TestEvalFindsColumnsByName(t *testing.T) {
	e := must(Predicate(sample.Schema(), "point.inner.y = s"))
	projection := batchOf(schemaOf("Point STRUCT<inner: STRUCT<y: STRING>>, s STRING"), `[{"s": "a"}, {"s": "a", "Point": {"inner": {"y": "a"}}}]`)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if rows, err := e.Select(projection, []int32{9}); err != nil || !slices.Equal(rows, []int32{9, 1}) {
				t.Errorf("Select = %v, %v", rows, err)
			}
		})
	}
	wg.Wait()
	for columns, want := range map[string]string{"s STRING": "has no column Point", "Point STRUCT<inner: STRUCT<y: INT>>, s STRING": "is INT in the batch"} {
		if _, err := e.Eval(batchOf(schemaOf(columns), `[{}]`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", columns, err, want)
		}
	}
}

func TestLongListsAndChains(t *testing.T) {
	var members, terms []string
	for i := range 20_000 {
		members = append(members, fmt.Sprint(i*7-2))
		terms = append(terms, fmt.Sprintf("(n = %d AND i = 0)", i*7-2))
	}
	for _, sql := range []string{"n IN (" + strings.Join(members, ",") + ")", strings.Join(terms, " OR ")} {
		if rows, err := must(Predicate(sample.Schema(), sql)).Select(sample, nil); err != nil || !slices.Equal(rows, []int32{0}) {
			t.Errorf("%.40s: %v, %v", sql, rows, err)
		}
	}
}

// Every function meets every kind of column, with nulls and edge values.
func TestFunctionsNeverPanic(t *testing.T) {
	operands := append(fieldNames(sample.Schema().Fields()[:12]), "NULL", "'day'", "-2147483648", "X''")
	for name, f := range registry() {
		for n := f.fewest; n <= min(f.most, 3); n++ {
			for i := range 200 {
				args := []string{operands[i%16], operands[(i/16+i*5)%16], operands[(i/7)%16]}
				sql := name + "(" + strings.Join(args[:n], ", ") + ")"
				a, err := evaluate(sample, sql)
				if _, typed := errors.AsType[*Error](err); !typed && (err != nil || a.Len() != 3) {
					t.Errorf("%s = %v, %v", sql, a, err)
				}
			}
		}
	}
}
