package optimize

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/layout"
)

// sourceAliases are what a merge's source is usually called. The log does not record which side of
// its condition is the table.
var sourceAliases = []string{"s", "src", "source", "updates", "changes", "new", "newdata"}

// A termReader finds the columns by which a predicate can skip files. It goes by syntax, since a
// predicate from the log may name a merge's source, or have lost the types of its values.
type termReader struct {
	schema  *arrow.Schema
	renames []rename // since the predicate was used, newest first
	merge   bool
}

type rename struct{ from, to []string }

// columns returns those of e, or of its negation, once each and as SQL names them.
func (r termReader) columns(e sqlparse.Expr, negated bool) []string {
	switch e := e.(type) {
	case *sqlparse.Logical:
		return r.joined(e, negated)
	case *sqlparse.Unary:
		if e.Op == "NOT" {
			return r.columns(e.X, !negated)
		}
	case *sqlparse.Infix:
		return r.compared(e, negated)
	case *sqlparse.Name:
		return r.against(e)
	}
	if negated {
		return nil // nearly every file has a value that is not in a given few
	}
	switch e := e.(type) {
	case *sqlparse.IsNull:
		return r.against(e.X)
	case *sqlparse.In:
		return r.against(e.X, e.List...)
	case *sqlparse.Between:
		return r.against(e.X, e.Low, e.High)
	case *sqlparse.Call:
		switch {
		case e.Name == "isnull" && len(e.Args) == 1,
			(e.Name == "startswith" || e.Name == "starts_with") && len(e.Args) == 2,
			e.Name == "like" && len(e.Args) >= 2 && hasFixedStart(e.Args[1]):
			return r.against(e.Args[0], e.Args[1:]...)
		}
	}
	return nil
}

func hasFixedStart(pattern sqlparse.Expr) bool {
	l, ok := pattern.(*sqlparse.Literal)
	return ok && l.Text != "" && l.Text[0] != '%' && l.Text[0] != '_'
}

func (r termReader) joined(e *sqlparse.Logical, negated bool) (all []string) {
	for _, operand := range e.Operands {
		columns := r.columns(operand, negated)
		if len(columns) == 0 && (e.Op == "OR") != negated {
			return nil // any file may match this alternative
		}
		all = append(all, columns...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (r termReader) compared(e *sqlparse.Infix, negated bool) []string {
	equality := (e.Op == "=" || e.Op == "<=>") && !negated || e.Op == "<>" && negated
	if !equality && !slices.Contains([]string{"<", "<=", ">", ">="}, e.Op) {
		return nil
	}
	if columns := append(r.against(e.L, e.R), r.against(e.R, e.L)...); columns != nil || !r.merge || !equality {
		return columns
	}
	// It is a key of the merge. If either side could be the table's, the left one usually is.
	if columns := r.against(e.L); columns != nil {
		return columns
	}
	return r.against(e.R)
}

// against returns the column that e is, if it is one and the values are the same for all rows.
func (r termReader) against(e sqlparse.Expr, values ...sqlparse.Expr) []string {
	if slices.ContainsFunc(values, r.varies) {
		return nil
	}
	cast, isCast := e.(*sqlparse.Cast)
	if isCast {
		e = cast.X
	}
	name, ok := e.(*sqlparse.Name)
	if !ok {
		return nil
	}
	path, typ := r.resolve(name.Parts)
	// Engines spell out the casts that widen a column. Those to and from text lose its order.
	if path == nil || typ.ID() == arrow.BINARY || isCast && (typ.ID() == arrow.STRING || !keepsOrder(cast.Type.Name)) {
		return nil
	}
	return []string{sqlparse.QuoteColumn(path)}
}

func keepsOrder(castTo string) bool {
	return !slices.Contains([]string{"STRING", "VARCHAR", "CHAR", "BINARY", "BOOLEAN"}, castTo)
}

// varies reports whether e may differ from row to row.
func (r termReader) varies(e sqlparse.Expr) bool {
	switch e := e.(type) {
	case *sqlparse.Literal, *sqlparse.Interval, *sqlparse.Param:
		return false
	case *sqlparse.Name:
		return len(e.Parts) > 1 || !strings.HasPrefix(strings.ToLower(e.Parts[0]), "current_") || r.schema.HasField(e.Parts[0])
	case *sqlparse.Unary:
		return r.varies(e.X)
	case *sqlparse.Cast:
		return r.varies(e.X)
	case *sqlparse.Infix:
		return r.varies(e.L) || r.varies(e.R)
	case *sqlparse.Call:
		return slices.ContainsFunc(e.Args, r.varies)
	}
	return true
}

// resolve returns the primitive column that a name ends in, after the table's name or alias, or nil.
func (r termReader) resolve(parts []string) ([]string, arrow.DataType) {
	if r.merge && len(parts) > 1 && slices.Contains(sourceAliases, strings.ToLower(parts[0])) {
		return nil, nil
	}
	for i := range parts {
		path := parts[i:]
		for _, change := range slices.Backward(r.renames) {
			if n := len(change.from); len(path) >= n && slices.EqualFunc(path[:n], change.from, strings.EqualFold) {
				path = slices.Concat(change.to, path[n:])
			}
		}
		if order, err := layout.NewOrder(r.schema, []string{sqlparse.QuoteColumn(path)}); err == nil {
			return order.Columns[0], typeAt(r.schema, order.Columns[0])
		}
	}
	return nil, nil
}

// typeAt returns the type of a path through structs that the schema has.
func typeAt(schema *arrow.Schema, path []string) arrow.DataType {
	t := schema.Field(schema.FieldIndices(path[0])[0]).Type
	for _, name := range path[1:] {
		field, _ := t.(*arrow.StructType).FieldByName(name)
		t = field.Type
	}
	return t
}
