package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func restoreCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "restore TABLE (--version N | --timestamp TIME)",
		Short: "Bring back an earlier version",
		Long: `Commit a new version with the rows, schema and properties of an earlier one.
No data is copied, and the versions in between stay in the history, so another
restore undoes this one.`,
		Example: `  silt restore orders --version 12
  silt restore orders --timestamp '2024-03-01 10:30:00'`,
	})
	var opts optimize.RestoreOptions
	flags, at := cmd.Flags(), newTimeTravel(cmd)
	flags.Lookup("version").Usage = "restore version `N`"
	flags.Lookup("timestamp").Usage = "restore the version that was current at `TIME`, in UTC unless it has a zone"
	cmd.MarkFlagsOneRequired("version", "timestamp")
	flags.BoolVar(&opts.IgnoreVacuum, "ignore-vacuum", false, "go on although a vacuum has not ended, because it was killed")
	flags.StringVar(&opts.UserMetadata, "user-metadata", "", "record `TEXT` in the table's history")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		to, err := at.snapshot(cmd, args[0])
		if err != nil {
			return err
		}
		stop := spin("Restoring")
		res, err := optimize.Restore(cmd.Context(), to, opts)
		stop()
		if errors.Is(err, optimize.ErrVacuumRunning) {
			return fmt.Errorf("%w (--ignore-vacuum)", err)
		} else if err != nil {
			return err
		}
		summary := fmt.Sprintf("Nothing to restore; the table is at version %d.", res.Version)
		if res.Committed {
			summary = fmt.Sprintf("Version %d: restored version %d, adding %s and removing %d.",
				res.Version, to.Version(), count(res.RestoredFiles, "file"), res.RemovedFiles)
		}
		new(commitFlags).report(cmd, table.Result{Maintenance: res.Maintenance}, summary)
		return nil
	})
	return cmd
}
