package optimize_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// logPredicate commits a predicate as another engine would, some times over.
func (f *fixture) logPredicate(times int, operation, key, text string) {
	log := f.open().Log()
	for range times {
		must(log.Commit(f.ctx, must(log.Latest(f.ctx)), txlog.Transaction{Operation: operation, Parameters: map[string]string{key: text}}))
	}
}

func (f *fixture) choice(predicates ...string) optimize.Choice {
	return must(optimize.ChooseClustering(f.ctx, f.open(), predicates...))
}

func usedColumns(c optimize.Choice) string {
	var names []string
	for _, u := range c.Uses {
		names = append(names, u.Column)
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func TestOnlyTermsThatSkipFilesCount(t *testing.T) {
	f := newFixture(t, table.Definition{})
	must(f.open().Alter(f.ctx, table.AddColumn("s", "STRUCT<a: INT, l: ARRAY<INT>>"), table.AddColumn("day", "DATE"), table.AddColumn("raw", "BINARY")))
	for predicate, want := range map[string]string{
		"X = 1 AND 5 < y":                       "x,y",
		"x IN (1, 2) OR y BETWEEN 1 AND 2":      "x,y",
		"x = 1 OR abs(y) = 2":                   "",
		"x = 1 AND abs(y) = 2 AND id + 1 = 2":   "x",
		"x <> 1 AND y IS NOT NULL AND id = x":   "",
		"NOT (x < 1 OR y <> 2 OR id IN (1))":    "x,y",
		"part LIKE 'a%' AND s.a IS NULL":        "part,s.a",
		"part LIKE '%a' AND s.l IS NULL":        "",
		"day > current_date - INTERVAL 3 DAYS":  "day",
		"CAST(x AS STRING) = '1' AND raw = X''": "",
	} {
		if got := usedColumns(f.choice(predicate)); got != want {
			t.Errorf("%s: got %q, want %q", predicate, got, want)
		}
	}
	for predicate, reason := range map[string]string{"x =": "line 1", "z = 1": "no column", "x + 1": "BOOLEAN", "": "predicate"} {
		_, err := optimize.ChooseClustering(f.ctx, f.open(), predicate)
		wantError(t, err, reason)
	}
}

func TestPredicatesOfOtherEnginesAreRead(t *testing.T) {
	for _, c := range []struct{ operation, key, text, want string }{
		{"DELETE", "predicate", `["((x#132L = 1995) AND (y#133 < 30))"]`, "x,y"},
		{"DELETE", "predicate", `["((id#105854L = 2) OR (id#105854L = 8))"]`, "id"},
		{"DELETE", "predicate", `["(part#40 = Ann Lee)","x#1L IN (1,2)","y#2L INSET 1, 2"]`, "part,x,y"},
		{"DELETE", "predicate", `["((isnull(x#1L) AND isnotnull(y#2L)) AND StartsWith(part#3, a))"]`, "part,x"},
		{"DELETE", "predicate", `["(((id#1L % 2) = 0) AND (NOT (y#2L = 1) AND (cast(x#3 as double) >= 1.5)))"]`, "x"},
		{"DELETE", "predicate", `["((upper(part#1) = A) AND (x#1L = y#2L))"]`, ""},
		{"DELETE", "predicate", "[\"(spark_catalog.delta.`/tmp/t`.id IN (0, 180))\"]", "id"},
		{"UPDATE", "predicate", `(x#477L = 2)`, "x"},
		{"UPDATE", "predicate", `"part" LIKE 'x%' AND (y = 1 OR y = '2'::bigint)`, "part,y"},
		{"WRITE", "predicate", `part = "b"`, "part"},
		{"MERGE", "predicate", `["((key#5058 = id#5062L) AND (x#1L = y#9L))"]`, "id,x"},
		{"MERGE", "predicate", "(oldData.`id` = newData.`id`)", "id"},
		{"MERGE", "mergePredicate", "source.x = target.y AND source.id > 3 AND target.id > source.id", "y"},
		{"DELETE", "predicate", `["((gone#1 = ", "", "#1)("]`, ""},
		{"OPTIMIZE", "predicate", `["(x#1L = 1)"]`, ""},
	} {
		f := newFixture(t, table.Definition{})
		f.logPredicate(1, c.operation, c.key, c.text)
		if got := usedColumns(f.choice()); got != c.want {
			t.Errorf("%s: got %q, want %q", c.text, got, c.want)
		}
	}
}

func TestSiltsOwnPredicatesAreRead(t *testing.T) {
	f := newFixture(t, table.Definition{}, mapping)
	f.add(0, 50)
	must(f.open().Merge(f.ctx, table.FromSlice(points(40, 20)), table.Upsert("id")))
	must(f.open().Overwrite(f.ctx, table.FromSlice(points(2, 1)), table.ReplaceWhere("part LIKE 'é%'")))
	must(f.open().Transact(f.ctx, func(tx *table.Tx) error {
		must(tx.Delete(f.ctx, table.SQL("x BETWEEN 1 AND ?", 200_000)))
		_, err := tx.Update(f.ctx, table.Set{"x": table.SQL("0")}, table.SQL("y > 0.5"))
		return err
	}))
	must(f.open().Alter(f.ctx, table.RenameColumn("x", "a b")))
	c := f.choice()
	equal(t, usedColumns(c), "`a b`,id,part,y")
	equal(t, c.Predicates, 4)
	equal(t, c.Changed, false) // one use each is too few
}

func TestTheChoiceFollowsRecentUseWithoutFlipping(t *testing.T) {
	f := newFixture(t, table.Definition{})
	f.add(0, 10)
	use := func(times int, column string) { f.logPredicate(times, "DELETE", "predicate", column+" = 1") }
	use(1, "id")
	use(10, "x")
	equal(t, f.choice().Columns, []string{"x"})
	equal(t, f.choice().String(), "x is in 10 of 11 predicates (92% by weight)")
	equal(t, f.choice("part = 'a'").Columns, []string{"part", "x"})
	must(f.open().Alter(f.ctx, table.ClusterByAuto("x")))

	use(5, "y") // both would be better, but only just
	equal(t, f.choice().Changed, false)
	use(5, "y")
	equal(t, f.choice().Columns, []string{"y", "x"})
	must(f.open().Alter(f.ctx, table.ClusterByAuto("x", "y")))
	equal(t, f.choice().Changed, false)
	use(35, "y")
	equal(t, f.choice().Columns, []string{"y"})
}

func TestAColumnWithOneValueIsNotChosen(t *testing.T) {
	f := newFixture(t, table.Definition{})
	f.add(0, 1)
	f.add(3, 1)
	c := f.choice("part = 'a:b' AND id = 3")
	equal(t, c.Columns, []string{"id"})
	equal(t, fmt.Sprint(c.Uses[1].Column, " ", c.Uses[1].Unfit), "part has one value")
}

func TestAPartitionedTableIsNotClusteredByAuto(t *testing.T) {
	f := newFixture(t, table.Definition{PartitionBy: []string{"part"}})
	_, err := optimize.ChooseClustering(f.ctx, f.open(), "x = 1")
	wantError(t, err, "partitioned")
	_, err = f.open().Alter(f.ctx, table.ClusterByAuto())
	wantError(t, err, "partitioned")
}
