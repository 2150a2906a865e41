package table

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// RowCheck returns a test of whole rows that a version holds against its NOT NULL columns,
// constraints and generated columns, for packages that build on this one. The test leaves out the
// rules named in skipped, which depend on the time or which Silt cannot evaluate.
func RowCheck(snap *txlog.Snapshot) (test func(arrow.RecordBatch) error, skipped []string) {
	schema, _ := snap.ArrowSchemas()
	g, scope, rules := &gate{partitions: layout.PartitionsOf(snap)}, expr.NewScope(schema), snap.Rules()
	add := func(rule, sql string) {
		if scope.DependsOnTime(sql) || g.addCheck(scope, rule, sql) != nil {
			skipped = append(skipped, rule)
		}
	}
	for _, f := range schema.Fields() {
		if sql := rules.Generated[f.Name]; sql != "" {
			name := sqlparse.QuoteColumn([]string{f.Name})
			add("generated column "+name, name+" <=> "+g.asStored(f, sql))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rules.Checks)) {
		add(checkName(name), rules.Checks[name])
	}
	return func(b arrow.RecordBatch) error {
		for i, f := range schema.Fields() {
			if err := checkNotNull(nil, f, b.Column(i), 0); err != nil {
				return err
			}
		}
		for _, c := range g.checks {
			if err := c.verify(b); err != nil {
				return err
			}
		}
		return nil
	}, skipped
}

// checkNotNull excuses the nulls that a field has from the struct around it.
func checkNotNull(parent []string, f arrow.Field, values arrow.Array, inherited int) error {
	path := append(slices.Clip(parent), f.Name)
	if !f.Nullable && values.NullN() > inherited {
		return &expr.NullError{Column: path}
	}
	switch values := values.(type) {
	case *array.Struct:
		for i, field := range f.Type.(*arrow.StructType).Fields() {
			child := arrays.Field(values, i)
			err := checkNotNull(path, field, child, values.NullN())
			if child.Release(); err != nil {
				return err
			}
		}
	case array.ListLike:
		return checkNotNull(path, f.Type.(arrow.ListLikeType).ElemField(), values.ListValues(), 0)
	}
	return nil
}
