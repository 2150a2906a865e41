package table_test

import (
	"context"
	"fmt"
	"time"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

// upkeep draws and runs an operation that leaves the rows as they are, and returns its name.
func (pick chooser) upkeep(ctx context.Context, tbl *table.Table) (name string, err error) {
	detail := must(must(tbl.Snapshot(ctx)).Describe(ctx))
	opts := optimize.Options{MemoryLimit: int64(pick(2) << 13), StepSize: int64(pick(2) << 12)}
	switch kind := pick(8); {
	case kind == 0:
		_, err = optimize.Analyze(ctx, tbl, optimize.AnalyzeOptions{FilesPerCommit: 2})
		return "analyze", err
	case kind == 1:
		_, err = optimize.Vacuum(ctx, tbl, optimize.VacuumOptions{Lite: pick(2) == 0})
		return "vacuum", err
	case kind == 2 && len(detail.PartitionColumns) == 0:
		columns := []string{"V", "P", "ID"}[pick(4):]
		_, err = tbl.Alter(ctx, table.ClusterBy(columns...))
		return fmt.Sprint("cluster by ", columns), err
	case kind == 3:
		opts.Purge = true
	case kind == 4:
		opts.Full = true
	case kind == 5 && detail.ClusteringColumns == nil:
		opts.ZOrderBy = []string{"V", "ID"}
	}
	_, err = optimize.Run(ctx, tbl, opts)
	return fmt.Sprintf("optimize %+v", opts), err
}

// vacuumAll deletes all that only earlier versions need.
func (pick chooser) vacuumAll(ctx context.Context, tbl *table.Table) {
	must(optimize.Vacuum(ctx, tbl, optimize.VacuumOptions{Retain: new(time.Duration), Force: true, Lite: pick(2) == 0}))
}

// checkIntact runs the check that users have.
func checkIntact(ctx context.Context, t interface{ Fatalf(string, ...any) }, tbl *table.Table) {
	if err := must(optimize.Check(ctx, tbl.Location(), optimize.CheckOptions{Deep: true})).Err(); err != nil {
		t.Fatalf("%v", err)
	}
}

// rowIDs returns those of a table that tracks them, by the items' own.
func rowIDs(ctx context.Context, tbl *table.Table) (ids []string) {
	snap := must(tbl.Snapshot(ctx))
	if _, _, tracked := snap.Log().RowTracking(); !tracked {
		return nil
	}
	for _, row := range must(collect(table.Rows[struct {
		ID      int64
		Row     int64 `silt:"_row_id"`
		Version int64 `silt:"_row_commit_version"`
	}](ctx, snap))) {
		ids = append(ids, fmt.Sprint(row))
	}
	return ids
}
