package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/input"
	"github.com/siltlake/silt/table"
)

const (
	modeAppend    = "append"
	modeOverwrite = "overwrite"
)

type writeFlags struct {
	mode              string
	replaceWhere      string
	replacePartitions bool
	definition        table.Definition
	match             input.Match
	*commitFlags
}

func writeCommand() *cobra.Command {
	cmd := loadCommand(&cobra.Command{
		Use:   "write TABLE FILE...",
		Short: "Write Parquet or Arrow files to a table",
		Long: `Write the rows of Parquet or Arrow IPC files to a table, in one commit: all of
them or none. The table is created if there is none.

A FILE may be a glob pattern, or - for an Arrow stream on standard input.
Columns are matched by name. One that the files lack gets its default, generated
or identity value, or else NULL. A value that its column cannot hold exactly is
an error.`,
		Example: `  silt write orders orders.parquet
  silt write orders 'exports/*.parquet' --partition-by day
  silt write orders march1.parquet --replace-where "day = '2024-03-01'"
  silt write orders batch7.parquet --app-id loader --app-version 7
  silt write orders wider.parquet --merge-schema
  silt write orders first.parquet --identity id --generated "day = date(placed)"
  silt scan orders --where "total > 100" --format arrow | silt write large -`,
	})
	f := writeFlags{commitFlags: newCommitFlags(cmd)}
	flags := cmd.Flags()
	addChoice(cmd, &f.mode, "mode", "", []string{modeAppend, modeOverwrite}, "write in `MODE`: %s (default append)")
	addCondition(cmd, "replace-where", "", "overwrite only the rows that match `EXPR`", func(s string) { f.replaceWhere = s })
	flags.BoolVar(&f.replacePartitions, "replace-partitions", false, "overwrite only the partitions that the new rows fall in")
	addColumns(cmd, &f.definition.PartitionBy, "partition-by", "", "partition a new table by the columns `a,b`")
	flags.Func("cluster-by", "cluster a new table by up to four columns `a,b`, or by auto", f.addClustering)
	complete(cmd, "cluster-by", completeColumns)
	addProperties(cmd, &f.definition.Properties)
	addRules(cmd, &f.definition.Rules)
	addMatch(cmd, &f.match)
	addMemoryLimit(cmd, &f.memoryLimit)
	cmd.MarkFlagsMutuallyExclusive("replace-where", "replace-partitions")
	addCheck(cmd, f.check)
	cmd.RunE = action(f.run)
	return cmd
}

func (f *writeFlags) addClustering(s string) error {
	columns, auto, err := parseClustering(s)
	f.definition.ClusterBy = append(f.definition.ClusterBy, columns...)
	f.definition.ClusterByAuto = f.definition.ClusterByAuto || auto
	return err
}

// addProperties adds the flag for the properties of a new table.
func addProperties(cmd *cobra.Command, properties *map[string]string) {
	cmd.Flags().Func("property", "set a new table's property, as `key=value`; may be repeated", func(s string) error {
		key, value, err := parseProperty(s)
		if err != nil {
			return err
		}
		if *properties == nil {
			*properties = map[string]string{}
		}
		(*properties)[key] = value
		return nil
	})
}

func (f *writeFlags) check() error {
	if f.replaceWhere != "" || f.replacePartitions {
		if f.mode == modeAppend {
			return errors.New("--replace-where and --replace-partitions overwrite rows; leave out --mode append")
		}
		f.mode = modeOverwrite
	}
	// A partition column is never nested, so the table takes its bare name.
	for i, name := range f.definition.PartitionBy {
		f.definition.PartitionBy[i] = bareName(name)
	}
	return nil
}

func (f *writeFlags) options() []table.WriteOption {
	opts := append(f.commitFlags.options(), matchOptions(f.match)...)
	if f.replaceWhere != "" {
		opts = append(opts, table.ReplaceWhere(f.replaceWhere))
	}
	if f.replacePartitions {
		opts = append(opts, table.ReplacePartitions())
	}
	return opts
}

func (f *writeFlags) run(cmd *cobra.Command, args []string) error {
	res, err := f.write(cmd, args[0], args[1:])
	if err == nil {
		f.report(cmd, res, writeSummary(res))
	}
	return err
}

func (f *writeFlags) write(cmd *cobra.Command, location string, patterns []string) (table.Result, error) {
	ctx := cmd.Context()
	f.match.Filled = filledColumns(f.definition.Rules)
	files, err := openFiles(cmd, patterns, f.match)
	if err != nil {
		return table.Result{}, err
	}
	tbl, err := table.OpenOrCreate(ctx, location, f.definition)
	if err != nil {
		return table.Result{}, err
	}
	rows, err := readFor(ctx, tbl, files, "Writing")
	if err != nil {
		return table.Result{}, err
	}
	defer rows.Release()
	if f.mode == modeOverwrite {
		return tbl.Overwrite(ctx, rows, f.options()...)
	}
	return tbl.Append(ctx, rows, f.options()...)
}

func writeSummary(res table.Result) string {
	if res.Files+res.RemovedFiles+res.Deleted == 0 {
		return fmt.Sprintf("No rows to write; the table is at version %d.", res.Version)
	}
	s := fmt.Sprintf("Version %d: wrote %s in %s (%s)", res.Version, count(res.Inserted, "row"), count(res.Files, "file"), byteSize(res.Bytes))
	if res.Deleted > 0 {
		s += ", replacing " + count(res.Deleted, "row")
	}
	return s + "."
}
