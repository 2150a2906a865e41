package expr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/sqlparse"
)

// maxNodes bounds a bound tree. Forms such as BETWEEN use an operand twice, so
// nesting them makes short text stand for an enormous amount of work.
const maxNodes = 1 << 22

// A binder turns parsed trees into nodes.
type binder struct {
	Scope
	args []any
	used int // how many ? markers it has met

	// LIKE ANY and LIKE ALL share one operand among their patterns.
	subjects map[sqlparse.Expr]*node
}

func (b *binder) bind(e sqlparse.Expr) (*node, error) {
	if n, ok := b.subjects[e]; ok {
		return n, nil
	}
	n, err := b.bindKind(e)
	if err == nil && n.size > maxNodes {
		err = errorf("EXPRESSION_TOO_COMPLEX", "the expression expands to more than %d operations", maxNodes)
	}
	if err != nil {
		return nil, locate(err, e.Position())
	}
	if n.pos.Line == 0 {
		n.pos, n.fault = e.Position(), locate(n.fault, e.Position())
	}
	return n, nil
}

func (b *binder) bindAll(es ...sqlparse.Expr) (nodes []*node, err error) {
	nodes = make([]*node, len(es))
	for i, e := range es {
		if nodes[i], err = b.bind(e); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// with binds the operands and builds a node of them.
func (b *binder) with(build func([]*node) (*node, error), operands ...sqlparse.Expr) (*node, error) {
	args, err := b.bindAll(operands...)
	if err != nil {
		return nil, err
	}
	return build(args)
}

func (b *binder) bindKind(e sqlparse.Expr) (*node, error) {
	switch e := e.(type) {
	case *sqlparse.Literal:
		return bindLiteral(e)
	case *sqlparse.Param:
		arg, err := b.argument(e)
		if err != nil {
			return nil, err
		}
		return parameter(arg)
	case *sqlparse.Name:
		return b.name(e.Parts)
	case *sqlparse.Field:
		return b.with(func(a []*node) (*node, error) { return field(a[0], e.Name) }, e.X)
	case *sqlparse.Index:
		return b.with(func(a []*node) (*node, error) { return subscript(a[0], a[1]) }, e.X, e.Key)
	case *sqlparse.Unary:
		return b.with(func(a []*node) (*node, error) { return unary(e.Op, a[0]) }, e.X)
	case *sqlparse.Infix:
		return b.infix(e)
	case *sqlparse.Logical:
		return b.with(func(a []*node) (*node, error) { return connective(e.Op, a) }, e.Operands...)
	case *sqlparse.IsNull:
		return b.with(func(a []*node) (*node, error) { return isNull(a[0]), nil }, e.X)
	case *sqlparse.In:
		return b.in(e)
	case *sqlparse.Between:
		return b.with(func(a []*node) (*node, error) { return between(a[0], a[1], a[2]) }, e.X, e.Low, e.High)
	case *sqlparse.Case:
		return b.caseExpr(e)
	case *sqlparse.Cast:
		to, err := resolveType(e.Type)
		if err != nil {
			return nil, err
		}
		return b.with(func(a []*node) (*node, error) { return explicitCast(a[0], to, e.Try) }, e.X)
	case *sqlparse.Call:
		return b.call(e.Name, e.Args)
	case *sqlparse.Interval:
		return nil, errorf("UNSUPPORTED_FEATURE", "an interval can only be added to or subtracted from a date or timestamp")
	}
	return nil, fmt.Errorf("a %T is not an expression over one row", e)
}

func explicitCast(n *node, to arrow.DataType, try bool) (*node, error) {
	n, err := cast(n.beside(to), to, try)
	if err == nil && n.isConstant() {
		n.literal, n.param = false, nil // its type is now settled
	}
	return n, err
}

func bindLiteral(e *sqlparse.Literal) (*node, error) {
	switch {
	case e.Kind == sqlparse.Null:
		return null(void), nil
	case e.Kind == sqlparse.Boolean:
		return constantOf(boolean, e.Text == "true"), nil
	case e.Kind == sqlparse.Number:
		return numberLiteral(e.Text, e.Type)
	case e.Kind == sqlparse.Binary:
		return constantOf(binary, e.Text), nil
	case e.Type == "":
		return constantOf(text, e.Text), nil
	}
	value, err := Cast(arrayOf(text, e.Text), typesByName[e.Type])
	if err != nil {
		return nil, errorf("INVALID_TYPED_LITERAL", "%.100q is not a %s; write one as '2024-03-01' or '2024-03-01 10:00:00'", e.Text, e.Type)
	}
	return constant(value), nil
}

func (b *binder) argument(p *sqlparse.Param) (any, error) {
	if p.Index >= len(b.args) {
		return nil, &Error{"UNBOUND_SQL_PARAMETER", fmt.Sprintf("? number %d has no argument, as there are only %d", p.Index+1, len(b.args)), p.Pos}
	}
	b.used = max(b.used, p.Index+1)
	return b.args[p.Index], nil
}

// findField prefers a field of exactly that name to one that differs by case.
func findField(fields []arrow.Field, name string) int {
	if i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name }); i >= 0 {
		return i
	}
	name = foldName(name)
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return foldName(f.Name) == name })
}

func (b *binder) name(path []string) (*node, error) {
	n, rest, err := b.resolve(path)
	switch name := foldName(path[0]); {
	case err != nil:
		return nil, err
	case n == nil && len(path) == 1 && (name == "current_date" || name == "current_timestamp"):
		return b.call(name, nil)
	case n == nil:
		return nil, b.unresolved(path)
	case !isCanonical(n.typ):
		return nil, errorf("UNSUPPORTED_DATATYPE", "column %s has the type %s, which SQL lacks", n, n.typ)
	}
	for _, name := range rest {
		if n, err = field(n, name); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func unknownColumn(path []string, fields []arrow.Field) error {
	hint := didYouMean(strings.Join(path, "."), fieldNames(fields))
	if hint == "" {
		hint = didYouMean(path[0], fieldNames(fields))
	}
	if hint == "" && len(fields) > 0 {
		hint = "; text goes between quotes, and the columns are " + listFields(fields)
	}
	return errorf("UNRESOLVED_COLUMN.WITH_SUGGESTION", "there is no column %s%s", quoteName(path[0]), hint)
}

func unary(operator string, x *node) (*node, error) {
	if operator != "NOT" {
		return unaryArithmetic(operator, x)
	}
	x, err := condition(x)
	if err != nil {
		return nil, err
	}
	return not(x), nil
}

func connective(operator string, operands []*node) (_ *node, err error) {
	for i, n := range operands {
		if operands[i], err = condition(n); err != nil {
			return nil, err
		}
	}
	if operator == "AND" {
		return logical(opAnd, operands...), nil
	}
	return logical(opOr, operands...), nil
}

func (b *binder) infix(e *sqlparse.Infix) (*node, error) {
	if e.Op == "+" || e.Op == "-" {
		if n, ok, err := b.intervalSum(e); ok {
			return n, err
		}
	}
	return b.with(func(a []*node) (*node, error) {
		if _, ok := comparisons[e.Op]; ok {
			return compare(e.Op, a[0], a[1])
		}
		if e.Op == "||" {
			return concat(a)
		}
		return arithmetic(e.Op, a[0], a[1], false)
	}, e.L, e.R)
}

func (b *binder) in(e *sqlparse.In) (*node, error) {
	x, err := b.bind(e.X)
	if err != nil {
		return nil, err
	}
	var list []*node
	for _, item := range e.List {
		items, err := b.listItem(item)
		if err != nil {
			return nil, locate(err, item.Position())
		}
		list = append(list, items...)
	}
	return in(x, list)
}

func (b *binder) listItem(e sqlparse.Expr) ([]*node, error) {
	p, ok := e.(*sqlparse.Param)
	if !ok {
		return b.bindAll(e)
	}
	arg, err := b.argument(p)
	if err != nil {
		return nil, err
	}
	return listParameter(arg)
}

func (b *binder) caseExpr(e *sqlparse.Case) (*node, error) {
	var operands []sqlparse.Expr
	for _, when := range e.Whens {
		operands = append(operands, when.If, when.Then)
	}
	operands = append(operands, cmp.Or[sqlparse.Expr](e.Else, &sqlparse.Literal{Pos: e.Pos, Kind: sqlparse.Null}))
	if e.Subject == nil {
		return b.with(choose, operands...)
	}
	return b.with(func(args []*node) (_ *node, err error) {
		subject, args := args[0], args[1:]
		if err := reusable(subject); err != nil {
			return nil, err
		}
		for i := range e.Whens {
			if args[2*i], err = compare("=", subject, args[2*i]); err != nil {
				return nil, err
			}
		}
		return choose(args)
	}, append([]sqlparse.Expr{e.Subject}, operands...)...)
}

// reusable refuses an operand that would differ each time it is used.
func reusable(n *node) error {
	if n.volatile {
		return errorf("INVALID_NON_DETERMINISTIC_EXPRESSIONS", "%.200s is random and would be computed more than once here; use a plain comparison", n)
	}
	return nil
}

// choose builds a CASE from conditions and results in turn, and the ELSE.
func choose(args []*node) (_ *node, err error) {
	last := len(args) - 1
	var results []*node
	for i := 0; i < last; i += 2 {
		if args[i], err = condition(args[i]); err != nil {
			return nil, err
		}
		results = append(results, args[i+1])
	}
	results = append(results, args[last])
	t, err := unify(results)
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		args[min(2*i+1, last)] = result
	}
	return (&node{op: opCase, typ: t, args: args}).finish(), nil
}

func coalesce(args []*node) (*node, error) {
	t, err := unify(args)
	if err != nil {
		return nil, err
	}
	return (&node{op: opCoalesce, name: "coalesce", typ: t, args: args}).finish(), nil
}

func isNull(x *node) *node {
	run := func(c *call) (arrow.Array, error) {
		valid := arrays.Valid(c.args[0])
		return each(c, func(i int) (bool, error) { return !valid.Get(i), nil })
	}
	return (&node{op: opIsNull, form: "%s IS NULL", typ: boolean, args: []*node{x}, run: run}).finish()
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
