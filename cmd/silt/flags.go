package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// tableCommand completes the definition of a command whose one argument is a table.
func tableCommand(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = completeTable(cobra.ShellCompDirectiveNoFileComp)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || args[0] == "":
			return errors.New("name a table")
		case len(args) > 1:
			return fmt.Errorf("unexpected argument %q; name one table, and quote a flag's value if it has spaces", args[1])
		}
		return checkLocation(args[0])
	}
	return cmd
}

// loadCommand completes the definition of a command whose arguments are a table and files.
func loadCommand(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = completeTable(cobra.ShellCompDirectiveDefault)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) < 2 || args[0] == "" {
			return errors.New("name a table, then the files to write to it")
		}
		return checkLocation(args[0])
	}
	return cmd
}

// addCheck adds to what is checked of cmd's flags before it runs.
func addCheck(cmd *cobra.Command, check func() error) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(cmd, args); err != nil {
				return err
			}
		}
		return check()
	}
}

// require makes a flag that cmd has mandatory.
func require(cmd *cobra.Command, flag string) {
	if err := cmd.MarkFlagRequired(flag); err != nil {
		panic(err)
	}
}

func addMemoryLimit(cmd *cobra.Command, limit *int64) {
	cmd.Flags().Func("memory-limit", "match or sort up to `SIZE` of rows in memory, and the rest in TMPDIR (default 256mb)", func(s string) (err error) {
		*limit, err = txlog.ParseSize(s)
		return err
	})
}

// checkLocation catches arguments that are surely not the table that was meant.
func checkLocation(location string) error {
	// Spark's folders are often named like files, and Stat cannot see one in a bucket.
	namedLikeFile := output.FormatOf(location) != "" && !strings.Contains(location, "://")
	if info, err := os.Stat(location); err == nil && info.Mode().IsRegular() || err != nil && namedLikeFile {
		return fmt.Errorf("%s names a file, but a table is a folder; 'silt write TABLE FILE...' makes one", location)
	}
	switch {
	case strings.HasPrefix(strings.ToLower(location), "memory://"):
		return errors.New("a table in memory would end with this command; name a folder")
	case filepath.Base(location) == "_delta_log":
		return fmt.Errorf("%s is a table's log; name the folder above it", location)
	}
	return nil
}

// addChoice adds a flag with a few possible values, which replace %s in usage.
func addChoice[T ~string](cmd *cobra.Command, value *T, name, short string, choices []T, usage string) {
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = string(c)
	}
	cmd.Flags().FuncP(name, short, fmt.Sprintf(usage, strings.Join(names, "|")), func(s string) error {
		if *value = T(strings.ToLower(s)); !slices.Contains(choices, *value) {
			return fmt.Errorf("choose one of %s", strings.Join(names, ", "))
		}
		return nil
	})
	complete(cmd, name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

// addCount adds a flag for a number that cannot be negative. It is always
// decimal, so that a zero-padded 010 is ten.
func addCount(cmd *cobra.Command, name, short, usage string, set func(int64)) {
	cmd.Flags().FuncP(name, short, usage, func(s string) error {
		n, err := strconv.ParseInt(s, 10, 64)
		if err != nil || n < 0 {
			return errors.New("give a whole number, 0 or more")
		}
		set(n)
		return nil
	})
}

// addCondition adds a flag for a SQL condition. An empty one is more likely an
// unset shell variable than a wish for every row.
func addCondition(cmd *cobra.Command, name, short, usage string, set func(string)) {
	given := false
	cmd.Flags().FuncP(name, short, usage, func(s string) error {
		if strings.TrimSpace(s) == "" {
			return errors.New("the condition is empty")
		}
		if given {
			return errors.New("give it once, and join conditions with AND or OR")
		}
		given = true
		set(s)
		return nil
	})
	complete(cmd, name, completeColumns)
}

// addColumns adds a flag for column names with commas between them.
func addColumns(cmd *cobra.Command, columns *[]string, name, short, usage string) {
	cmd.Flags().FuncP(name, short, usage, func(s string) error {
		names, err := parseColumns(s)
		*columns = append(*columns, names...)
		return err
	})
	complete(cmd, name, completeColumns)
}

func parseColumns(s string) ([]string, error) {
	names := sqlparse.Split(s, ',')
	if slices.Contains(names, "") {
		return nil, errors.New("a column's name is empty")
	}
	return names, nil
}

// timeTravel holds the flags that choose a version of a table.
type timeTravel struct{ options []table.SnapshotOption }

func newTimeTravel(cmd *cobra.Command) *timeTravel {
	t := &timeTravel{options: []table.SnapshotOption{table.LastSeen()}} // it has only just been opened
	addCount(cmd, "version", "", "read version `N`, not the latest", func(n int64) {
		t.options = []table.SnapshotOption{table.AtVersion(n)}
	})
	cmd.Flags().Func("timestamp", "read the version that was current at `TIME`, in UTC unless it has a zone", func(s string) error {
		at, err := parseTime(s)
		t.options = []table.SnapshotOption{table.AtTime(at)}
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("version", "timestamp")
	complete(cmd, "version", completeVersions)
	return t
}

func (t *timeTravel) snapshot(cmd *cobra.Command, location string) (*table.Snapshot, error) {
	tbl, err := table.Open(cmd.Context(), location)
	if err != nil {
		return nil, err
	}
	return tbl.Snapshot(cmd.Context(), t.options...)
}

// parseTime accepts what a SQL timestamp literal does.
func parseTime(s string) (time.Time, error) {
	text := array.NewStringBuilder(memory.DefaultAllocator)
	text.Append(s)
	at, err := expr.Cast(text.NewArray(), arrays.Timestamp)
	if err != nil {
		return time.Time{}, errors.New("write it as 2024-03-01, '2024-03-01 10:30:00' or 2024-03-01T10:30:00+02:00")
	}
	return time.UnixMicro(arrays.Values[int64](at)[0]).UTC(), nil
}
