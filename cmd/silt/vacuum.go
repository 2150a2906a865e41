package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func vacuumCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "vacuum TABLE",
		Short: "Delete the files that no recent version needs",
		Long: `Delete the files that no version within the retention period needs. Older
versions can then no longer be read or restored. The period is the property
delta.deletedFileRetentionDuration, which is a week unless set.

Files that the log does not name go too, once they are older than that period,
the table's own, and a day. Names that start with _ or . are left alone.`,
		Example: `  silt vacuum orders --dry-run
  silt vacuum orders --retain 720h`,
	})
	var opts optimize.VacuumOptions
	flags := cmd.Flags()
	flags.Func("retain", "keep the versions of the last `DURATION`, such as 168h", func(s string) error {
		retain, err := time.ParseDuration(s)
		if err != nil || retain < 0 {
			return errors.New("give hours, minutes or seconds, such as 168h for a week")
		}
		opts.Retain = &retain
		return nil
	})
	flags.BoolVar(&opts.Force, "force", false, "allow a --retain below the table's own, which can break running readers")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "list the files, and delete nothing")
	flags.BoolVar(&opts.Lite, "lite", false, "go by the log alone, without listing the table's folder")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		tbl, err := table.Open(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		stop := spin("Vacuuming")
		res, err := optimize.Vacuum(cmd.Context(), tbl, opts)
		stop()
		if errors.Is(err, optimize.ErrShortRetention) {
			return fmt.Errorf("%w (--force)", err)
		}
		if err == nil || len(res.Files) > 0 {
			printVacuum(cmd, res, opts.DryRun)
		}
		return err
	})
	return cmd
}

func printVacuum(cmd *cobra.Command, res optimize.VacuumResult, dryRun bool) {
	summary := fmt.Sprintf("%s (%s).", count(int64(len(res.Files)), "file"), byteSize(res.Bytes))
	switch {
	case len(res.Files) == 0:
		summary = "Nothing to delete."
	case dryRun:
		for _, name := range res.Files {
			cmd.Println(output.Escape(name))
		}
		summary = "Would delete " + summary
	default:
		summary = "Deleted " + summary
	}
	new(commitFlags).report(cmd, table.Result{Maintenance: res.Maintenance}, summary)
}
