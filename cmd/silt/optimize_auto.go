package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

// autoFlags are those of 'silt optimize --auto'.
type autoFlags struct {
	*printer
	on         bool
	predicates []string
}

func newAutoFlags(cmd *cobra.Command) *autoFlags {
	f := &autoFlags{printer: newPrinter(cmd)}
	flags := cmd.Flags()
	flags.BoolVar(&f.on, "auto", false, "do whatever upkeep pays, and print a row for each action")
	flags.Func("predicate", "with --auto, pick clustering columns for queries such as `EXPR` too; may be repeated", func(s string) error {
		if f.predicates = append(f.predicates, s); strings.TrimSpace(s) == "" {
			return errors.New("the condition is empty")
		}
		return nil
	})
	complete(cmd, "predicate", completeColumns)
	addCheck(cmd, func() error {
		switch {
		case f.on && slices.ContainsFunc([]string{"full", "purge", "zorder-by", "where"}, flags.Changed):
			return errors.New("--auto decides what to do, on the whole table; leave out --full, --purge, --zorder-by and --where")
		case !f.on && (f.predicates != nil || slices.ContainsFunc(printerFlags, flags.Changed)):
			return errors.New("--predicate, --format, --output and --raw go with --auto; add it, or leave them out")
		}
		return nil
	})
	return f
}

type findingRow struct {
	Action        string `silt:"action"`
	Status        string `silt:"status"`
	BytesToRead   int64  `silt:"bytesToRead"`
	BytesToWrite  int64  `silt:"bytesToWrite"`
	FilesToDelete int64  `silt:"filesToDelete"`
	Evidence      string `silt:"evidence"`
}

func newFindingRow(f optimize.Finding, status string) findingRow {
	return findingRow{string(f.Action), status, f.BytesToRead, f.BytesToWrite, f.FilesToDelete, f.Evidence}
}

func (f *autoFlags) run(tbl *table.Table, given optimize.Options) error {
	rows, err := f.rows(tbl, optimize.AutoOptions{Predicates: f.predicates, MemoryLimit: given.MemoryLimit}, given.DryRun)
	switch {
	case len(rows) == 0 && err != nil:
		return err
	case len(rows) == 0 && f.Format == output.Table && f.file == "":
		f.cmd.Println("Nothing would pay; the table is in good shape.")
		return nil
	}
	// What was done is told even after an interrupt.
	defer f.cmd.SetContext(f.cmd.Context())
	f.cmd.SetContext(context.WithoutCancel(f.cmd.Context()))
	return errors.Join(err, printRows(f.printer, arrays.Sequence(rows), func(r findingRow) findingRow { return r }))
}

func (f *autoFlags) rows(tbl *table.Table, opts optimize.AutoOptions, dryRun bool) (rows []findingRow, _ error) {
	stop := spin("Optimizing")
	if dryRun {
		findings, err := optimize.Advise(f.cmd.Context(), tbl, opts)
		stop()
		for _, finding := range findings {
			rows = append(rows, newFindingRow(finding, "advised"))
		}
		return rows, err
	}
	res, err := optimize.Auto(f.cmd.Context(), tbl, opts)
	stop()
	for _, outcome := range res.Outcomes {
		status := "done"
		if outcome.Err != nil {
			status = "failed"
		}
		rows = append(rows, newFindingRow(outcome.Finding, status))
	}
	reportUpkeep(res.Maintenance)
	return rows, err
}
