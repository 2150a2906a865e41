package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func optimizeCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "optimize TABLE",
		Short: "Cluster a table's rows, or compact its small files",
		Long: `Move a table's rows into files that are quicker to read. A clustered table is
clustered, and any other has its small files compacted. Only what is new since the
last time is rewritten, with about as many older rows at most.

The work is committed in steps, so an interrupted run keeps its progress. Others may
write to the table meanwhile. The old files stay until 'silt vacuum' deletes them.

With --auto it looks at the table and does what pays: it picks the columns of a table
that is clustered by auto, compacts or clusters, purges, analyzes, vacuums at the
table's own retention, and checkpoints. Add --dry-run for the evidence and the cost.`,
		Example: `  silt optimize orders
  silt optimize orders --full
  silt optimize events --zorder-by device,time --where "day >= '2024-03-01'"
  silt optimize orders --purge
  silt optimize orders --auto --dry-run
  silt optimize orders --auto --predicate "customer = 7"`,
	})
	var opts optimize.Options
	flags := cmd.Flags()
	flags.BoolVar(&opts.Full, "full", false, "cluster all rows anew, or compact all small files")
	addColumns(cmd, &opts.ZOrderBy, "zorder-by", "", "order a table that is not clustered by up to four columns `a,b`")
	flags.BoolVar(&opts.Purge, "purge", false, "rewrite just the files that hold deleted rows or dropped columns")
	addCondition(cmd, "where", "w", "keep to the partitions for which `EXPR` is true", func(s string) { opts.Where = table.SQL(s) })
	flags.BoolVar(&opts.DryRun, "dry-run", false, "say what would be done, and change nothing")
	addMemoryLimit(cmd, &opts.MemoryLimit)
	cmd.MarkFlagsMutuallyExclusive("purge", "full")
	cmd.MarkFlagsMutuallyExclusive("purge", "zorder-by")
	auto := newAutoFlags(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		tbl, err := table.Open(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if auto.on {
			return auto.run(tbl, opts)
		}
		stop := spin("Optimizing")
		res, err := optimize.Run(cmd.Context(), tbl, opts)
		if stop(); err == nil || res.Commits > 0 {
			cmd.Println(optimizeSummary(res))
		}
		reportUpkeep(res.Maintenance)
		return err
	})
	return cmd
}

func optimizeSummary(res optimize.Result) string {
	if res.RemovedFiles == 0 {
		return fmt.Sprintf("Nothing to rewrite; the table is at version %d.", res.Version)
	}
	old := fmt.Sprintf("%s (%s)", count(res.RemovedFiles, "file"), byteSize(res.RemovedBytes))
	s := fmt.Sprintf("Version %d: rewrote %s as %s (%s)", res.Version, old, count(res.AddedFiles, "file"), byteSize(res.AddedBytes))
	if res.Commits == 0 {
		s = "Would rewrite " + old
	}
	if res.PurgedRows > 0 {
		s += ", without " + count(res.PurgedRows, "deleted row")
	}
	return s + "."
}
