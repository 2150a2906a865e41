package main

import (
	"errors"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/optimize"
)

func convertCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "convert FOLDER",
		Short: "Make a table of a folder of Parquet files, in place",
		Long: `Make a table of the Parquet files in a folder and below it, by writing a log
beside them. No file is changed or copied, so one that Delta readers could not
read as it is stops the conversion; 'silt write' can copy its rows instead.

Folders such as day=2024-03-01 become partition columns. They are STRING unless
--partition-by or the files give a type. Names that begin with _ or . are left out.`,
		Example: `  silt convert exports
  silt convert events --partition-by 'day DATE, shard INT'`,
	})
	var opts optimize.ConvertOptions
	cmd.Flags().Func("partition-by", "give types to the folders' columns, as `'a TYPE, b TYPE'`", func(s string) error {
		t, err := expr.ParseType("STRUCT<" + s + ">")
		columns, ok := t.(*arrow.StructType)
		if err != nil || !ok || columns.NumFields() == 0 {
			return errors.New("give each column a type, as in 'day DATE, price DECIMAL(9,2)'")
		}
		opts.PartitionBy = append(opts.PartitionBy, columns.Fields()...)
		return nil
	})
	addProperties(cmd, &opts.Properties)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		stop := spin("Converting")
		res, err := optimize.Convert(cmd.Context(), args[0], opts)
		if stop(); err != nil {
			return err
		}
		partitioned := ""
		if len(res.PartitionBy) > 0 {
			partitioned = ", partitioned by " + output.Escape(strings.Join(res.PartitionBy, ", "))
		}
		cmd.Printf("Version 0: converted %s in %s (%s)%s.\n", count(res.Rows, "row"), count(res.Files, "file"), byteSize(res.Bytes), partitioned)
		for _, folder := range res.NestedTables {
			cmd.Printf("Left out %s, which is a table of its own.\n", output.Escape(folder))
		}
		reportUpkeep(res.Maintenance)
		return nil
	})
	return cmd
}
