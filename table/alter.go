package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// A Change alters a table's schema, rules or properties without rewriting its rows.
//
// A column is named as for [Columns], so "a.b" is a field of a struct. The parts of a list or map
// are called element, key and value, as in "items.element.price". A type is Spark SQL's, such as
// "DECIMAL(10,2)" or "ARRAY<STRING>".
type Change struct {
	operation  string
	what       string // follows "cannot"
	parameters map[string]string
	apply      func(*statement) error
}

// Alter makes changes in one commit, each to the table as the earlier ones leave it. It raises
// the table's protocol if they need that.
func (t *Table) Alter(ctx context.Context, changes ...Change) (Result, error) {
	return t.statement(ctx, nil, func(tx *Tx, _ statementOptions) (res Result, err error) {
		for i := 0; i < len(changes) && err == nil; i++ {
			res, err = tx.Alter(ctx, changes[i])
		}
		return res, err
	})
}

// Alter is [Table.Alter] within the transaction.
func (tx *Tx) Alter(ctx context.Context, c Change) (Result, error) {
	if c.apply == nil {
		return Result{}, errors.New("the change is empty: make one with a function such as AddColumn")
	}
	return tx.execute(ctx, nil, func(s *statement) (record, error) {
		s.parameters = c.parameters
		if err := c.apply(s); err != nil {
			return record{}, fmt.Errorf("cannot %s: %w", c.what, err)
		}
		return newRecord(c.operation, s.parameters, Result{}), nil
	})
}

// changeColumn returns a change that edits the column at a path.
func changeColumn(operation, what, column, value string, edit func(s *statement, e *txlog.Edit, path []string) error) Change {
	return Change{operation, fmt.Sprintf(what, column), map[string]string{"column": column, "value": value}, func(s *statement) error {
		path, err := sqlparse.ParseName(column)
		if err != nil {
			return err
		}
		before := s.snap
		if err := s.redefine(func(e *txlog.Edit) error { return edit(s, e, path) }); err != nil {
			return err
		}
		return checkRulesSurvive(before, s.snap)
	}}
}

// changeField is [changeColumn] for an existing field, whose path it gets in the schema's spelling.
func changeField(what, column, value string, edit func(s *statement, f *txlog.Field, path []string) error) Change {
	return changeColumn("CHANGE COLUMN", what, column, value, func(s *statement, e *txlog.Edit, path []string) error {
		f, path, err := e.Field(path)
		if err != nil {
			return err
		}
		return edit(s, f, path)
	})
}

// AddColumn appends a column, or a field to a struct. Existing rows have NULL in it.
func AddColumn(column, typ string) Change {
	return changeColumn("ADD COLUMNS", "add %s", column, typ, func(_ *statement, e *txlog.Edit, path []string) error {
		t, err := parseType(typ)
		if err != nil {
			return err
		}
		return e.Add(path, t)
	})
}

func parseType(sql string) (txlog.Type, error) {
	t, err := expr.ParseType(sql)
	if written, _ := sqlparse.ParseType(sql); err == nil && hasLength(written) {
		err = errors.New("its length would not be enforced; use STRING, and a constraint on the length")
	}
	if err != nil {
		return txlog.Type{}, fmt.Errorf("the type %s: %w", sql, err)
	}
	return txlog.TypeFromArrow(t)
}

func hasLength(t *sqlparse.Type) bool {
	return strings.Contains(t.Name, "CHAR") && len(t.Params) > 0 ||
		slices.ContainsFunc(t.Fields, func(f sqlparse.TypeField) bool { return hasLength(f.Type) })
}

// RenameColumn gives a column or field another name. The table needs column mapping.
func RenameColumn(column, name string) Change {
	return changeColumn("RENAME COLUMN", "rename %s", column, name, func(s *statement, e *txlog.Edit, path []string) error {
		return cmp.Or(s.checkIndependent(e.Spell(path), false), e.Rename(path, name))
	})
}

// DropColumn removes a column or field from the schema, though not from existing files. The table
// needs column mapping.
func DropColumn(column string) Change {
	return changeColumn("DROP COLUMNS", "drop %s", column, "", func(s *statement, e *txlog.Edit, path []string) error {
		return cmp.Or(s.checkIndependent(e.Spell(path), true), e.Drop(path))
	})
}

// WidenColumn gives a column, or a part of one, a type that holds all its values. The table needs
// delta.enableTypeWidening.
func WidenColumn(column, typ string) Change {
	return changeColumn("CHANGE COLUMN", "widen %s", column, typ, func(s *statement, e *txlog.Edit, path []string) error {
		t, err := parseType(typ)
		if err != nil {
			return err
		}
		return cmp.Or(s.checkRetypable(e.Spell(path)), e.Widen(path, t.Name))
	})
}

func (s *statement) checkRetypable(path []string) error {
	return cmp.Or(s.checkIndependent(path, false), s.checkOwnType(path))
}

func (s *statement) checkIndependent(path []string, dropped bool) error {
	if rule := s.dependent(path, dropped); rule != "" {
		return fmt.Errorf("the %s uses it; drop that first", rule)
	}
	return nil
}

// checkOwnType refuses to retype a column whose type follows from its rule.
func (s *statement) checkOwnType(path []string) error {
	if rules := s.snap.Rules(); rules.Generated[path[0]] != "" || rules.Identities[path[0]].Step != 0 {
		return errors.New("its values are generated, and have their own type")
	}
	return nil
}

// MoveColumn puts a column or field right after its sibling of the given name, or with "" first.
func MoveColumn(column, after string) Change {
	return changeColumn("CHANGE COLUMN", "move %s", column, after, func(_ *statement, e *txlog.Edit, path []string) error {
		return e.Move(path, after)
	})
}

// SetNullable lets a column or field be NULL, or makes it NOT NULL if no row is.
func SetNullable(column string, nullable bool) Change {
	return changeField("change whether %s may be NULL", column, fmt.Sprint(nullable), func(s *statement, f *txlog.Field, path []string) error {
		was := f.Nullable
		if f.Nullable = nullable; nullable || !was {
			return nil
		}
		if s.withinList(path) {
			return errors.New("a field within a list or map cannot be made NOT NULL")
		}
		condition := sqlparse.QuoteColumn(path) + " IS NOT NULL"
		if len(path) > 1 {
			condition += " OR " + sqlparse.QuoteColumn(path[:len(path)-1]) + " IS NULL"
		}
		return s.checkExisting("constraint NOT NULL", condition)
	})
}

// withinList reports whether a path leads through a list or map.
func (s *statement) withinList(path []string) bool {
	var t arrow.DataType = arrow.StructOf(s.schema.Fields()...)
	for _, name := range path {
		parent, ok := t.(*arrow.StructType)
		if !ok {
			return true
		}
		f, _ := parent.FieldByName(name)
		t = f.Type
	}
	return false
}

// SetComment describes a column or field, or with an empty name the table.
func SetComment(column, comment string) Change {
	if column == "" {
		return changeTable("SET TBLPROPERTIES", "describe the table", map[string]string{"comment": comment}, func(_ *statement, e *txlog.Edit) error {
			e.Metadata.Description = comment
			return nil
		})
	}
	return changeField("describe %s", column, comment, func(_ *statement, f *txlog.Field, _ []string) error {
		f.SetComment(comment)
		return nil
	})
}

// SetDefault gives a column the SQL value that new rows get if they leave it out, or with "" none.
func SetDefault(column, value string) Change {
	return changeField("set the default of %s", column, value, func(s *statement, f *txlog.Field, path []string) error {
		if f.SetDefault(value); value == "" {
			return nil
		}
		if len(path) > 1 {
			return errors.New("only a whole column has one")
		}
		return errors.Join(s.checkOwnType(path), checkDefault(s.schema.Field(s.schema.FieldIndices(path[0])[0]), value))
	})
}

func checkDefault(f arrow.Field, sql string) error {
	row, err := compileValue(expr.NewScope(nil), f, sql)
	if err == nil {
		_, err = row.Eval(arrays.MakeBatch(arrow.NewSchema(nil, nil), 1))
	}
	return err
}

func changeTable(operation, what string, parameters map[string]string, edit func(*statement, *txlog.Edit) error) Change {
	return Change{operation, what, parameters, func(s *statement) error {
		return s.redefine(func(e *txlog.Edit) error { return edit(s, e) })
	}}
}

// AddCheck adds a constraint: a SQL condition that must be true, and not NULL, of every row. It
// reads the table to make sure that it is.
func AddCheck(name, condition string) Change {
	return changeTable("ADD CONSTRAINT", "add the constraint "+name, map[string]string{"name": name, "expr": condition}, func(s *statement, e *txlog.Edit) error {
		if err := e.AddCheck(name, condition); err != nil {
			return err
		}
		return s.checkExisting("constraint "+name, condition)
	})
}

// DropCheck removes a constraint.
func DropCheck(name string) Change {
	return changeTable("DROP CONSTRAINT", "drop the constraint "+name, map[string]string{"name": name}, func(_ *statement, e *txlog.Edit) error {
		return e.DropCheck(name)
	})
}

// checkExisting fails unless a condition is true of all the table's rows.
func (s *statement) checkExisting(rule, sql string) error {
	condition, err := compileCheck(s.scope, sql)
	if err != nil {
		return err
	}
	c := check{rule, sql, condition}
	return arrays.Each(s.find(search{read: read{filter: condition.NotTrue(), strict: true}, columns: c.TopColumns()}), c.verify)
}

func compileCheck(scope expr.Scope, sql string) (*expr.Expr, error) {
	condition, err := scope.Predicate(sql)
	if err == nil && !condition.Deterministic() {
		err = errors.New("it is random")
	}
	return condition, err
}

// SetProperty sets a table property. Turning on delta.enableRowTracking gives existing rows their ids.
func SetProperty(key, value string) Change {
	return changeProperty("SET TBLPROPERTIES", "set "+key, jsonText(map[string]string{key: value}), func(e *txlog.Edit) error { return e.SetProperty(key, value) })
}

// UnsetProperty removes a table property. The protocol keeps any feature that it turned on.
func UnsetProperty(key string) Change {
	return changeProperty("UNSET TBLPROPERTIES", "unset "+key, jsonList([]string{key}), func(e *txlog.Edit) error { return e.UnsetProperty(key) })
}

func changeProperty(operation, what, properties string, edit func(*txlog.Edit) error) Change {
	return Change{operation, what, map[string]string{"properties": properties}, func(s *statement) error {
		modes := func() [3]bool { return [3]bool{s.snap.ChangeDataFeed(), s.snap.DeletionVectors(), s.tracksRows()} }
		before := modes()
		switch err := s.redefine(edit); {
		case err != nil || before == modes():
			return err
		case s.tx.changesRows():
			return errors.New("it decides how rows are changed, so it must come before the transaction's changes of rows")
		case s.tracksRows() && !before[2]:
			return s.backfill()
		}
		return nil
	}}
}

func (s *statement) tracksRows() bool {
	_, _, ok := s.snap.RowTracking()
	return ok
}

// backfill has the commit add again, and so number, each file that has no row ids.
func (s *statement) backfill() error {
	s.exclusive = true
	return arrays.Each(s.snap.Files(s.ctx), func(files *txlog.FileBatch) error {
		for i := range files.Len() {
			add := files.Add(i)
			if add.BaseRowID != nil && add.DefaultRowCommitVersion != nil {
				continue
			}
			if _, ok := add.NumRecords(); !ok {
				rows, err := layout.CountStoredRows(s.ctx, s.store(), add.Path)
				if err != nil {
					return err
				}
				add = layout.WithNumRecords(add, rows)
			}
			s.readded = append(s.readded, add)
		}
		return nil
	})
}

// SetDomain stores an application's own metadata in the table, under a name that does not start
// with "delta.". See [Snapshot.Domain].
func SetDomain(name, configuration string) Change {
	return changeDomain(txlog.DomainMetadata{Domain: name, Configuration: configuration})
}

// RemoveDomain removes what [SetDomain] stored.
func RemoveDomain(name string) Change {
	return changeDomain(txlog.DomainMetadata{Domain: name, Removed: true})
}

func changeDomain(d txlog.DomainMetadata) Change {
	return Change{"SET DOMAIN METADATA", "change the domain " + d.Domain, map[string]string{"domain": d.Domain}, func(s *statement) error {
		old, exists := s.snap.Domain(d.Domain)
		for _, pending := range s.tx.domains {
			if pending.Domain == d.Domain {
				old, exists = pending.Configuration, !pending.Removed
			}
		}
		switch d := d; {
		case d.Domain == "" || strings.HasPrefix(d.Domain, "delta."):
			return errors.New(`it needs a name that does not start with "delta."`)
		case d.Removed && !exists:
			return errors.New("the table has none of that name")
		case d.Removed:
			d.Configuration = old // as the protocol asks
			fallthrough
		default:
			s.domains = append(s.domains, d)
		}
		return s.redefine(func(e *txlog.Edit) error { return e.SetProperty("delta.feature.domainMetadata", "supported") })
	}}
}
