package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// harmlessShown is how many harmless findings of one kind are listed without --all.
const harmlessShown = 5

func checkCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "check TABLE",
		Short: "Verify a table, or repair one with missing files",
		Long: `Verify the log, and the data files, deletion vectors and change files that it
names. Writers may go on meanwhile. Damage gives the exit status 1. What a crash
may leave, such as a file that the log does not name, is listed and gives 0.

With --repair, first commit a version without the data files that are missing.
Their rows are then lost to the table, so look for a backup before.`,
		Example: `  silt check orders --deep
  silt check orders --repair --dry-run`,
	})
	var (
		opts        optimize.CheckOptions
		fix         optimize.RepairOptions
		repair, all bool
	)
	flags := cmd.Flags()
	flags.BoolVar(&opts.Deep, "deep", false, "also read all rows, and hold them against statistics and constraints")
	flags.BoolVar(&all, "all", false, "list every harmless finding, not only the first of each kind")
	flags.BoolVar(&repair, "repair", false, "remove the missing data files from the table")
	flags.BoolVar(&fix.DryRun, "dry-run", false, "say what --repair would do, and change nothing")
	addChoice(cmd, &fix.MissingVectors, "missing-vectors", "", []optimize.VectorRepair{optimize.DropRows, optimize.ReviveRows},
		"what --repair does with the rows of a file whose deletion vector is missing: `%s`")
	addCheck(cmd, func() error {
		if !repair && fix != (optimize.RepairOptions{}) {
			return errors.New("--dry-run and --missing-vectors need --repair")
		}
		return nil
	})
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if repair {
			if err := runRepair(cmd, args[0], fix); err != nil || fix.DryRun {
				return err
			}
		}
		stop := spin("Checking")
		res, err := optimize.Check(cmd.Context(), args[0], opts)
		stop()
		if err != nil {
			return err
		}
		return printCheck(cmd, res, all)
	})
	return cmd
}

// printCheck fails if there is damage.
func printCheck(cmd *cobra.Command, res optimize.CheckResult, all bool) error {
	var harmful, unlisted int64
	harmless := map[txlog.ProblemKind]int{}
	for _, p := range res.Problems {
		label := "harmless"
		if !p.Harmless {
			label, harmful = "damage", harmful+1
		} else if harmless[p.Kind]++; harmless[p.Kind] > harmlessShown && !all {
			unlisted++
			continue
		}
		cmd.Printf("%s: %s\n", label, output.Escape(p.String()))
	}
	if unlisted > 0 {
		cmd.Printf("harmless: %d more, which --all lists\n", unlisted)
	}
	if harmful > 0 {
		return fmt.Errorf("%w: %s", optimize.ErrDamaged, count(harmful, "problem"))
	}
	cmd.Printf("No damage in version %d (%s).\n", res.Version, count(res.Files, "file"))
	return nil
}

func runRepair(cmd *cobra.Command, location string, opts optimize.RepairOptions) error {
	tbl, err := table.Open(cmd.Context(), location)
	if err != nil {
		return err
	}
	stop := spin("Repairing")
	res, err := optimize.Repair(cmd.Context(), tbl, opts)
	stop()
	if errors.Is(err, optimize.ErrVectorMissing) {
		return fmt.Errorf("%w (--missing-vectors drop or revive)", err)
	} else if err != nil {
		return err
	}
	for _, name := range slices.Concat(res.Removed, res.Revived) {
		cmd.Println(output.Escape(name))
	}
	cmd.Println(repairSummary(res, opts.DryRun))
	reportUpkeep(res.Maintenance)
	return nil
}

func repairSummary(res optimize.RepairResult, dryRun bool) string {
	what := fmt.Sprintf("%s, losing %s", count(int64(len(res.Removed)), "file"), count(res.LostRows, "row"))
	if res.Uncounted > 0 {
		what += fmt.Sprintf(" and those of %s without statistics", count(res.Uncounted, "file"))
	}
	if len(res.Revived) > 0 {
		what += fmt.Sprintf(" and reviving %s in %s", count(res.RevivedRows, "deleted row"), count(int64(len(res.Revived)), "file"))
	}
	switch {
	case len(res.Removed)+len(res.Revived) == 0:
		return "No file is missing."
	case dryRun:
		return "Would remove " + what + "."
	}
	return fmt.Sprintf("Version %d: removed %s.", res.Version, what)
}
