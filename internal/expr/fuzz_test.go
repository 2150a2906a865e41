package expr

import (
	"regexp"
	"strings"
	"testing"

	"github.com/siltlake/silt/internal/fuzztest"
)

// Padding may honestly make 2 GiB, so the fuzzer keeps to short widths.
var shortPadding = regexp.MustCompile(`(?i)pad\([^,()]*, -?\d{1,3}[,)]`)

func FuzzEval(f *testing.F) {
	for _, c := range sparkAnswers(f) {
		f.Add(strings.Replace(c[0], "1", "i", 1))
	}
	f.Add("s LIKE ANY ('a%', point.inner.y) OR xs[0] BETWEEN kv.a AND m OR d + INTERVAL 1 DAY IN (ts, wall)")
	f.Fuzz(func(t *testing.T, sql string) {
		if strings.Count(strings.ToLower(sql), "pad") != len(shortPadding.FindAllString(sql, -1)) {
			return
		}
		fuzztest.Bounded(t, 8*len(sql), func() {
			e, err := Compile(sample.Schema(), sql)
			if err != nil {
				return
			}
			a, err := e.Eval(sample)
			if err != nil {
				return
			}
			fuzztest.Valid(t, a, e.Type(), 3)
			// Selecting takes other paths than evaluating, and must agree with it.
			if rows, err := e.Select(sample, nil); err == nil && e.Deterministic() && e.Type() == boolean {
				if want := strings.Count(valuesOf(a), "true"); len(rows) != want {
					t.Errorf("%s is %s, but selects %v", e, valuesOf(a), rows)
				}
			}
		})
	})
}

func TestLimitOfOperations(t *testing.T) {
	compile := func(sql string) error { _, err := Compile(sample.Schema(), sql); return err }
	nullifs := func(n int) string { return strings.Repeat("nullif(", n) + "i" + strings.Repeat(", 1)", n) }
	likes := func(x string) string {
		return strings.Repeat("(", 60) + x + strings.Repeat(" LIKE ANY ('t%', 'f%'))::STRING", 60)
	}
	fuzztest.Bounded(t, 0, func() {
		for _, sql := range []string{nullifs(19), likes("'true'")} {
			if err := compile(sql); err != nil {
				t.Error(err)
			}
		}
	})
	for _, sql := range []string{nullifs(22), likes("s")} {
		fuzztest.Refused(t, "more than 4194304 operations", func() error { return compile(sql) })
	}
}

func TestDeepestExpressionIsEvaluated(t *testing.T) {
	a, err := evaluate(sample, "n"+strings.Repeat("+n", 999))
	if err != nil || valuesOf(a) != "5000|-5000|NULL" {
		t.Errorf("got %v and %v", a, err)
	}
}

func TestLimitOfStringResults(t *testing.T) {
	const long = "rpad('', 100000, 'a')"
	for _, sql := range []string{
		"rpad(s, 2147483647, '€')",
		"replace(" + long + ", 'a', " + long + ")",
		"regexp_replace(" + long + ", 'a', " + long + ")",
		"concat_ws(rpad('', 1000000, 'a')" + strings.Repeat(", s", 3000) + ")",
	} {
		fuzztest.Refused(t, "exceeds 2 GiB", func() error { _, err := evaluate(sample, sql); return err })
	}
	// Long operands with few matches are no reason to refuse.
	for _, name := range []string{"replace", "regexp_replace"} {
		a, err := evaluate(sample, "length("+name+"("+long+" || 'b', 'b', "+long+"))")
		if err != nil || valuesOf(a) != "200000|200000|200000" {
			t.Errorf("%s: got %v and %v", name, a, err)
		}
	}
}
