package optimize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

const (
	// halfLife is the number of later predicates that halve the weight of one. Age is not measured
	// in time or commits, so that neither waiting nor upkeep alters the choice.
	halfLife = 25

	// A column is too rarely used below either of these. One predicate of the caller's is use enough.
	leastUses  = 3
	leastShare = 0.1

	// leastGain is how many times better other columns must be than the table's. Files stay in the
	// old order, so a change has to be worth it, and near ties must not flip.
	leastGain = 1.25
)

// A Choice is the columns that a table is best clustered by.
type Choice struct {
	Columns []string // as SQL names them; the table's own, or none, unless others are clearly better
	Changed bool     // they are not the table's own

	Predicates int         // by which files can be skipped, and which so are the evidence
	Uses       []ColumnUse // of all columns in those, the most used first
}

// A ColumnUse is the evidence for one column.
type ColumnUse struct {
	Column     string
	Predicates int     // that can skip files by it
	Share      float64 // those predicates' part of the weight of all, from 0 to 1
	Unfit      string  // why it cannot be picked, if so

	supplied bool
}

// String gives the evidence for the chosen columns.
func (c Choice) String() string {
	var parts []string
	for _, u := range c.Uses {
		if slices.Contains(c.Columns, u.Column) {
			parts = append(parts, fmt.Sprintf("%s is in %d of %s (%.0f%% by weight)", u.Column, u.Predicates, countOf(c.Predicates, "predicate"), 100*u.Share))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "no predicates call for a change")
}

// ChooseClustering picks up to four columns to cluster by, and changes nothing.
//
// Its evidence is the predicates of the deletes, updates, merges and partial overwrites in the
// table's history, of which recent ones count more. Queries leave no trace there, so the caller may
// supply typical conditions, which together weigh at least as much as the history. Only terms
// by which files can be skipped count.
func ChooseClustering(ctx context.Context, t *table.Table, predicates ...string) (Choice, error) {
	snap, err := t.Log().Latest(ctx)
	if err != nil {
		return Choice{}, err
	}
	if len(snap.Metadata().PartitionColumns) > 0 {
		return Choice{}, errors.New("a partitioned table cannot be clustered: write its rows to one without partitions")
	}
	return chooseClustering(ctx, t, snap, predicates)
}

func chooseClustering(ctx context.Context, t *table.Table, snap *txlog.Snapshot, predicates []string) (Choice, error) {
	supplied, err := suppliedUses(snap, predicates)
	if err != nil {
		return Choice{}, err
	}
	past, err := pastUses(ctx, t, snap)
	if err != nil {
		return Choice{}, err
	}
	order, _ := layout.OrderOf(snap) // a column that is gone is no reason to keep the rest
	c := Choice{Columns: order.Names(), Predicates: len(supplied) + len(past), Uses: weigh(supplied, past)}
	if err := markUnfit(ctx, snap, c.Uses); err != nil {
		return Choice{}, err
	}
	var best []string
	for _, u := range c.Uses {
		if more := append(slices.Clip(best), u.Column); u.Unfit == "" && len(more) <= layout.MaxOrderColumns && c.benefit(more) > c.benefit(best) {
			best = more
		}
	}
	if c.benefit(best) > leastGain*c.benefit(c.Columns) {
		c.Columns, c.Changed = best, true
	}
	return c, nil
}

// benefit rates clustering by some columns. Each weakens the others, so that a second is worth
// having only if it is used about half as much as the first.
func (c Choice) benefit(columns []string) (sum float64) {
	for _, u := range c.Uses {
		if slices.Contains(columns, u.Column) {
			sum += u.Share / math.Sqrt(float64(len(columns)))
		}
	}
	return sum
}

// weigh sums up the columns of each predicate. The past ones are newest first.
func weigh(supplied, past [][]string) []ColumnUse {
	var total float64
	byColumn := map[string]ColumnUse{}
	add := func(columns []string, weight float64, supplied bool) {
		total += weight
		for _, name := range columns {
			u := byColumn[name]
			byColumn[name] = ColumnUse{Column: name, Predicates: u.Predicates + 1, Share: u.Share + weight, supplied: u.supplied || supplied}
		}
	}
	for age, columns := range past {
		add(columns, math.Exp2(-float64(age)/halfLife), false)
	}
	history := total
	for _, columns := range supplied {
		add(columns, max(1, history/float64(len(supplied))), true)
	}
	uses := slices.SortedFunc(maps.Values(byColumn), func(a, b ColumnUse) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Column, b.Column))
	})
	for i := range uses {
		uses[i].Share /= total
	}
	return uses
}

func markUnfit(ctx context.Context, snap *txlog.Snapshot, uses []ColumnUse) error {
	if len(uses) == 0 {
		return nil
	}
	adds, err := liveFiles(ctx, snap)
	if err != nil {
		return err
	}
	for i, u := range uses {
		if u.Share < leastShare || u.Predicates < leastUses && !u.supplied {
			uses[i].Unfit = "rarely used"
			continue
		}
		o, err := overlapOf(snap, adds, u.Column)
		if err != nil {
			return err
		}
		if len(adds) > 0 && o.Unknown == 0 && len(o.Bounds) <= 1 {
			uses[i].Unfit = "has one value"
		}
	}
	return nil
}

// suppliedUses returns the columns of each of a caller's predicates that can skip by any.
func suppliedUses(snap *txlog.Snapshot, predicates []string) (uses [][]string, _ error) {
	schema, _ := snap.ArrowSchemas()
	for _, text := range predicates {
		tree, err := sqlparse.ParseExpr(text)
		if err == nil {
			_, err = expr.Predicate(schema, text)
		}
		if err != nil {
			return nil, fmt.Errorf("predicate %q: %w", text, err)
		}
		if columns := (termReader{schema: schema}).columns(tree, false); len(columns) > 0 {
			uses = append(uses, columns)
		}
	}
	return uses, nil
}
