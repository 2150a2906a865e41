package main

import (
	"github.com/spf13/cobra"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func analyzeCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "analyze TABLE",
		Short: "Recompute the statistics by which scans skip files",
		Long: `Read a table's files, and commit their statistics where the log's differ. That
pays after a writer left none, or after a change of the properties that say which
columns have them. No rows change, and other writers can go on meanwhile.`,
		Example: `  silt analyze orders
  silt analyze orders --missing`,
	})
	var opts optimize.AnalyzeOptions
	cmd.Flags().BoolVar(&opts.Missing, "missing", false, "read only the files whose statistics are incomplete")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		tbl, err := table.Open(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		stop := spin("Analyzing")
		res, err := optimize.Analyze(cmd.Context(), tbl, opts)
		stop()
		if res.Updated > 0 { // also before an error, as those steps stand
			cmd.Printf("Version %d: read %s, and gave %d new statistics.\n", res.Version, count(res.Files, "file"), res.Updated)
		} else if err == nil {
			cmd.Printf("No statistics to change after reading %s; the table is at version %d.\n", count(res.Files, "file"), res.Version)
		}
		reportUpkeep(res.Maintenance)
		return err
	})
	return cmd
}
