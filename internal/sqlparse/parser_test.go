package sqlparse

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltlake/silt/internal/fuzztest"
)

// sketch prints a tree without its positions and zero values.
func sketch(v reflect.Value) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return sketch(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, sketch(v.Index(i)))
		}
		return strings.Join(parts, " ")
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.Name != "Pos" && f.Name != "Kind" && !value.IsZero() {
				parts = append(parts, sketch(value))
			}
		}
		if name := v.Type().Name(); name != "Literal" && name != "Name" {
			return name + "(" + strings.Join(parts, " ") + ")"
		}
		return strings.Join(parts, " ")
	}
	return fmt.Sprint(v)
}

var trees = map[string]string{
	"a or b AND NOT c == 1 or d":        "Logical(OR a Logical(AND b Unary(NOT Infix(= c 1))) d)",
	"1 - 2 - -3L * -x":                  "Infix(- Infix(- 1 2) Infix(* -3 BIGINT Unary(- x)))",
	"a NOT BETWEEN ? AND ? AND b":       "Logical(AND Unary(NOT Between(a Param() Param(1))) b)",
	"a.`b``c`[0].d::decimal(5, 2)":      "Cast(Field(Index(a b`c 0) d) Type(DECIMAL 5 2))",
	"a IS NOT DISTINCT FROM b -- why":   "Infix(<=> a b)",
	"date > DATE '2024' AND 2nd = end":  "Logical(AND Infix(> date 2024 DATE) Infix(= 2nd end))",
	"interval - 1":                      "Infix(- interval 1)",
	"INTERVAL -1 DAYS '2' hour":         "Interval(IntervalPart(-1 DAY) IntervalPart(2 HOUR))",
	"INTERVAL '-1:30' HOUR TO MINUTE":   "Interval(IntervalPart(-1 HOUR) IntervalPart(-30 MINUTE))",
	"TRIM(LEADING 'x' FROM s)":          "Call(ltrim x s)",
	`'\ud83d\ude00' "b"`:                "😀b",
	"CASE a WHEN 1 THEN 2 ELSE 3 END":   "Case(a When(1 2) 3)",
	"x::map<int,array<struct<a:date>>>": "Cast(x Type(MAP TypeField(Type(INT)) TypeField(Type(ARRAY TypeField(Type(STRUCT TypeField(a Type(DATE))))))))",
}

func TestParseExpr(t *testing.T) {
	for sql, want := range trees {
		tree, err := ParseExpr(sql)
		if err != nil {
			t.Errorf("%s: %v", sql, err)
		} else if got := sketch(reflect.ValueOf(tree)); got != want {
			t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	for sql, want := range map[string]string{
		"":                                  "expected an expression but found the end of the input (line 1, column 1)",
		"'é' =\n  AND":                      `expected an expression but found "AND" (line 2, column 3)`,
		"'é' b":                             `unexpected "b" (line 1, column 5)`,
		"a = 'b":                            "this ' is never closed (line 1, column 5)",
		"a /* b":                            "this comment is never closed",
		"a IN (1":                           `expected ")"`,
		"a IN (SELECT 1)":                   "a subquery cannot be used here",
		"a # b":                             "unexpected character '#'",
		"X'zz'":                             "not hexadecimal",
		"INTERVAL 'soon'":                   "is not an interval",
		strings.Repeat("(", 1e6):            "nested more than 1000 levels deep",
		strings.Repeat("NOT ", 1e4):         "nested more than",
		strings.Repeat("a IN (", 1e4):       "nested more than",
		strings.Repeat("1 + ", 1e4):         "nested more than",
		"a" + strings.Repeat("[0]", 1e4):    "nested more than",
		"a::" + strings.Repeat("MAP<", 1e4): "nested more than",
	} {
		if _, err := ParseExpr(sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %s", sql, err, want)
		}
	}
}

func TestQuotingRoundTrips(t *testing.T) {
	word := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a1._` '\\%"))), rapid.SampledFrom([]string{"null", "case", "date", "x"}))
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.SliceOfN(word, 1, 3).Draw(t, "path")
		if got, err := ParseColumn(QuoteColumn(path)); err != nil || !slices.Equal(got, path) {
			t.Fatalf("ParseColumn(%s) = %q, %v", QuoteColumn(path), got, err)
		}
		sql := QuoteColumn(path) + " = " + QuoteString(path[0])
		tree, err := ParseExpr(sql)
		if err != nil || !slices.Equal(tree.(*Infix).L.(*Name).Parts, path) || tree.(*Infix).R.(*Literal).Text != path[0] {
			t.Fatalf("ParseExpr(%s) = %v, %v", sql, tree, err)
		}
	})
}

func TestLimitOfNesting(t *testing.T) {
	parse := func(sql string) error { _, err := ParseExpr(sql); return err }
	for _, nest := range []func(n int) string{
		func(n int) string { return strings.Repeat("(", n) + "a" + strings.Repeat(")", n) },
		func(n int) string { return strings.Repeat("NOT ", n) + "a" },
		func(n int) string { return "a" + strings.Repeat("+a", n) },
		func(n int) string { return "a" + strings.Repeat("::INT", n) },
	} {
		if err := parse(nest(maxDepth - 2)); err != nil {
			t.Errorf("%s: %v", nest(2), err)
		}
		fuzztest.Refused(t, "nested more than 1000", func() error { return parse(nest(maxDepth)) })
	}
	// No chain is long, but each is the first operand of the next.
	for _, link := range []string{"+a", "[0]"} {
		sql := strings.Repeat("(", 400) + "a" + strings.Repeat(strings.Repeat(link, 400)+")", 400)
		fuzztest.Refused(t, "nested more than 1000", func() error { return parse(sql) })
	}
	if err := parse("f(" + strings.Repeat("a+a[0]*a,", 5000) + "a)"); err != nil {
		t.Errorf("operands side by side: %v", err)
	}
}

func FuzzParseExpr(f *testing.F) {
	for sql := range trees {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		var tree Expr
		var err error
		fuzztest.Bounded(t, len(sql), func() {
			tree, err = ParseExpr(sql)
			_, _ = ParseType(sql)
			if path, err := ParseColumn(sql); err == nil {
				if again, err := ParseColumn(QuoteColumn(path)); !slices.Equal(again, path) {
					t.Errorf("the column %q reads back as %q, %v", path, again, err)
				}
			}
		})
		if e, ok := errors.AsType[*Error](err); ok && e.Line > 0 && e.Column > 0 {
			return
		}
		if err != nil || tree.Position().Line == 0 {
			t.Errorf("%q gave %v, %v", sql, tree, err)
		}
	})
}
