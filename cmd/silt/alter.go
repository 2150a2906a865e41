package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/table"
)

// alterRetries is how often an alteration starts again after a conflict, as [table.Table.Alter] does.
const alterRetries = 50

func alterCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "alter TABLE CHANGE...",
		Short: "Change a table's columns, rules or properties",
		Long: `Change a table's columns, rules or properties without rewriting its rows. Each flag is
a change and may be repeated. They are made in the order given, in one commit: all of
them or none.

A COLUMN may be a field, as in customer.tier. The parts of a list or map are called
element, key and value. To rename or drop, the table needs the property
delta.columnMapping.mode=name, and to widen, delta.enableTypeWidening=true.`,
		Example: `  silt alter orders --add "status STRING" --default "status = 'new'"
  silt alter orders --add "items.element.price DECIMAL(10,2)"
  silt alter orders --property delta.columnMapping.mode=name --rename "total = amount"
  silt alter orders --check "positive: amount > 0" --not-null id --move "id first"`,
	})
	f := alterFlags{cmd: cmd}
	f.addChanges()
	commit := newCommitFlags(cmd)
	cmd.Flags().SortFlags = false
	addCheck(cmd, func() error {
		if f.changes == nil {
			return errors.New(`name a change, such as --add "note STRING"`)
		}
		return nil
	})
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		tbl, err := table.Open(ctx, args[0])
		if err != nil {
			return err
		}
		stop := spin("Altering")
		res, err := tbl.Transact(ctx, func(tx *table.Tx) error {
			for _, c := range f.changes {
				if _, err := tx.Alter(ctx, c); err != nil {
					return err
				}
			}
			return nil
		}, append(commit.options(), table.Retries(alterRetries))...)
		if stop(); err == nil {
			commit.report(cmd, res, fmt.Sprintf("Made %s; the table is at version %d.", count(int64(len(f.changes)), "change"), res.Version))
		}
		return err
	})
	return cmd
}

// alterFlags collects changes in the order of their flags.
type alterFlags struct {
	cmd     *cobra.Command
	changes []table.Change
}

func (f *alterFlags) addChanges() {
	f.pair("add", "COLUMN TYPE", ' ', "add a column or field", table.AddColumn)
	f.pair("rename", "COLUMN = NAME", '=', "rename a column or field", func(column, name string) table.Change { return table.RenameColumn(column, bareName(name)) })
	f.name("drop", "remove `COLUMN`", table.DropColumn)
	f.pair("widen", "COLUMN TYPE", ' ', "give a column a type that holds all its values", table.WidenColumn)
	f.add("move", "move a column or field, as `'COLUMN after OTHER'` or 'COLUMN first'", parseMove)
	f.name("not-null", "refuse NULL in `COLUMN`", func(column string) table.Change { return table.SetNullable(column, false) })
	f.name("nullable", "allow NULL in `COLUMN`", func(column string) table.Change { return table.SetNullable(column, true) })
	f.add("comment", "describe a column or field, as `'COLUMN = TEXT'`", parseComment)
	f.add("description", "describe the table with `TEXT`", func(s string) (table.Change, error) { return table.SetComment("", s), nil })
	f.pair("default", formValue, '=', "give a column a default for new rows", table.SetDefault)
	f.name("drop-default", "remove the default of `COLUMN`", func(column string) table.Change { return table.SetDefault(column, "") })
	f.pair("check", formCheck, ':', "add a constraint that every row must meet", table.AddCheck)
	f.name("drop-check", "remove the constraint `NAME`", table.DropCheck)
	f.add("cluster-by", "cluster by up to four columns `a,b`, by none, or by auto: those that 'silt optimize --auto' picks", parseClusterChange)
	f.add("property", "set a property, as `key=value`", func(s string) (table.Change, error) {
		key, value, err := parseProperty(s)
		return table.SetProperty(key, value), err
	})
	f.name("unset-property", "remove the property `key`", table.UnsetProperty)
	for _, flag := range []string{"rename", "drop", "widen", "move", "not-null", "nullable", "comment", "default", "drop-default", "cluster-by"} {
		complete(f.cmd, flag, completeColumns)
	}
}

func (f *alterFlags) add(flag, usage string, parse func(string) (table.Change, error)) {
	f.cmd.Flags().Func(flag, usage, func(s string) error {
		change, err := parse(s)
		f.changes = append(f.changes, change)
		return err
	})
}

// name adds a flag whose value is one name.
func (f *alterFlags) name(flag, usage string, change func(name string) table.Change) {
	f.add(flag, usage, func(s string) (table.Change, error) {
		if s = strings.TrimSpace(s); s == "" {
			return table.Change{}, errors.New("the name is empty")
		}
		return change(s), nil
	})
}

// pair adds a flag whose value is a name, a separator and the rest.
func (f *alterFlags) pair(flag, form string, separator byte, usage string, change func(name, rest string) table.Change) {
	f.add(flag, fmt.Sprintf("%s, as `'%s'`", usage, form), func(s string) (table.Change, error) {
		name, rest, err := parsePair(s, separator, form)
		return change(name, rest), err
	})
}

func parseClusterChange(s string) (table.Change, error) {
	columns, auto, err := parseClustering(s)
	if auto {
		return table.ClusterByAuto(), err
	}
	return table.ClusterBy(columns...), err
}

// parseClustering reads columns, or one of the words auto and none.
func parseClustering(s string) (columns []string, auto bool, err error) {
	columns, err = parseColumns(s)
	for _, name := range columns {
		switch word := strings.ToLower(name); {
		case word != "auto" && word != "none":
		case len(columns) > 1:
			return nil, false, fmt.Errorf("%s stands alone; write a column of that name as `%[1]s`", name)
		default:
			return nil, word == "auto", err
		}
	}
	return columns, false, err
}

func parseMove(s string) (table.Change, error) {
	column, place, _ := cutName(strings.TrimSpace(s), ' ')
	word, other, _ := cutName(place, ' ')
	switch {
	case strings.EqualFold(place, "first"):
		return table.MoveColumn(column, ""), nil
	case strings.EqualFold(word, "after") && other != "":
		return table.MoveColumn(column, siblingName(column, other)), nil
	}
	return table.Change{}, errors.New("write it as 'COLUMN after OTHER' or 'COLUMN first'")
}

// siblingName returns the own name of a field beside column, which may be given by its whole path.
func siblingName(column, other string) string {
	own, _ := sqlparse.ParseColumn(column)
	path, _ := sqlparse.ParseColumn(other)
	if n := len(path) - 1; n > 0 && len(own) == len(path) && strings.EqualFold(sqlparse.QuoteColumn(own[:n]), sqlparse.QuoteColumn(path[:n])) {
		return path[n]
	}
	return bareName(other)
}

func parseComment(s string) (table.Change, error) {
	column, text, ok := cutName(s, '=')
	if !ok || column == "" {
		return table.Change{}, errors.New("write it as 'COLUMN = TEXT'")
	}
	return table.SetComment(column, text), nil
}
