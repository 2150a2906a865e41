package table

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
)

func (s *statement) compile(c Clause, scope expr.Scope) (_ *clause, err error) {
	out := &clause{action: c.Then}
	if c.If.SQL != "" {
		if out.condition, err = scope.Predicate(c.If.SQL, c.If.Args...); err != nil {
			return nil, err
		}
	}
	if c.Then == Delete {
		if c.Set != nil {
			return nil, errors.New("a delete sets no columns")
		}
		return out, nil
	}
	assignments, err := s.assignments(c, scope)
	if err != nil {
		return nil, err
	}
	if out.row, err = scope.Assign(assignments); err != nil {
		return nil, err
	}
	out.gate, err = s.newGate(out.row.Schema(), c.Then == Update)
	return out, err
}

// assignments returns those of a clause, with none as the value of each column that the table fills in.
func (s *statement) assignments(c Clause, scope expr.Scope) (assignments []expr.Assignment, err error) {
	rules := s.snap.Rules()
	if c.Set != nil {
		assignments, err = c.Set.compile(scope)
	} else {
		assignments, err = scope.Star(func(column string) bool {
			return fillable(rules, column) && (c.Then == Insert || rules.Defaults[column] == "")
		})
	}
	if err != nil {
		return nil, err
	}
	for _, name := range columnNames(s.schema) {
		assigns := func(a expr.Assignment) bool { return strings.EqualFold(a.Column[0], name) }
		switch assigned := slices.ContainsFunc(assignments, assigns); {
		case assigned && c.Then == Update && rules.Identities[name].Step != 0 && c.Set != nil:
			return nil, fmt.Errorf("%s is an identity column, which a row keeps", sqlparse.QuoteColumn([]string{name}))
		case assigned && c.Then == Update && rules.Identities[name].Step != 0:
			assignments = slices.DeleteFunc(assignments, assigns)
		case !assigned && (rules.Generated[name] != "" || c.Then == Insert && fillable(rules, name)):
			assignments = append(assignments, expr.Assignment{Column: []string{name}})
		}
	}
	return assignments, nil
}

func (set Set) compile(scope expr.Scope) (assignments []expr.Assignment, _ error) {
	if len(set) == 0 {
		return nil, errors.New("the set of columns is empty: name some, or leave it nil for all")
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		path, err := sqlparse.ParseName(name)
		if err != nil {
			return nil, err
		}
		a := expr.Assignment{Column: scope.Unalias(path)}
		if value := set[name]; !strings.EqualFold(strings.TrimSpace(value.SQL), "DEFAULT") {
			if a.Value, err = scope.Compile(value.SQL, value.Args...); err != nil {
				return nil, fmt.Errorf("the value for %s: %w", name, err)
			}
		}
		assignments = append(assignments, a)
	}
	return assignments, nil
}

// evolveFor gives the table what a merge's clause assigns from its source.
func (s *statement) evolveFor(c Clause, scope expr.Scope, source *arrow.Schema) error {
	if c.Then == Delete {
		return nil
	}
	if c.Set == nil {
		return s.evolve(source)
	}
	assignments, _ := c.Set.compile(scope) // compiling the clause will report it
	for _, a := range assignments {
		if a.Value == nil || !slices.ContainsFunc(a.Value.TopColumns(), expr.IsSource) {
			continue
		}
		t := a.Value.Type()
		for _, name := range slices.Backward(a.Column) {
			t = arrow.StructOf(arrow.Field{Name: name, Type: t, Nullable: true})
		}
		// Only a source's own column widens another: a sum of decimals would do so in every merge.
		if err := s.extend(arrow.NewSchema(t.(*arrow.StructType).Fields(), nil), a.Value.IsColumn()); err != nil {
			return err
		}
	}
	return nil
}
