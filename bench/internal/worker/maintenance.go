package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/siltlake/silt/bench/internal/dataset"
	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

// The counters of [harness.AppendParts].
const (
	Appended  harness.Metric = "bytes appended"
	Rewritten harness.Metric = "bytes rewritten"
)

func appendParts(ctx context.Context, job harness.Job) (harness.Method, error) {
	batches, err := readAll(job.Input)
	parts := dataset.Split(batches, job.Repeat)
	return timed(func(r *harness.Run) error {
		t, err := table.Create(ctx, r.Table, table.Definition{Schema: batches[0].Schema(), ClusterBy: job.ClusterBy})
		if err != nil {
			return err
		}
		for _, part := range parts {
			appended, err := t.Append(ctx, readerOf(part))
			if err != nil {
				return err
			}
			r.Count(Appended, appended.Bytes)
			if job.ClusterBy == nil {
				continue
			}
			optimized, err := optimize.Run(ctx, t, optimize.Options{})
			if err != nil {
				return err
			}
			r.Count(Rewritten, optimized.AddedBytes)
		}
		return nil
	}), err
}

func optimizeTable(ctx context.Context, job harness.Job) (harness.Method, error) {
	var settings []table.Change
	if job.ClusterBy != nil {
		settings = append(settings, table.ClusterBy(job.ClusterBy...))
	}
	if job.FileSize != 0 {
		settings = append(settings, table.SetProperty("delta.targetFileSize", fmt.Sprint(job.FileSize)))
	}
	run := onTable(ctx, func(_ *harness.Run, t *table.Table) error {
		res, err := optimize.Run(ctx, t, optimize.Options{ZOrderBy: job.ZOrderBy, Full: job.Full})
		if err == nil && res.Commits == 0 && !job.Full {
			return errors.New("nothing was optimized") // which the check of the rows would let pass
		}
		return err
	})
	if settings == nil {
		return run, nil
	}
	return func(r *harness.Run) error {
		t, err := table.Open(ctx, r.Table)
		if err != nil {
			return err
		}
		if _, err := t.Alter(ctx, settings...); err != nil {
			return err
		}
		return run(r)
	}, nil
}
