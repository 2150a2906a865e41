package worker

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store"
)

// The counters of [harness.Ranges].
const (
	Read       harness.Metric = "bytes read"  // from data files; see [On]
	WholeFiles harness.Metric = "whole files" // that the log's statistics leave; see [On]
	MeanFile   harness.Metric = "mean file size"
)

// Worse stands in [On] for whichever column has the highest count.
const Worse = "the worse column"

// On names a counter for the queries on one column.
func On(counter harness.Metric, column string) harness.Metric {
	return counter + " on " + harness.Metric(column)
}

func ranges(ctx context.Context, job harness.Job) (harness.Method, error) {
	var read atomic.Int64
	store.Register(countingScheme, func(ctx context.Context, location string) (store.Store, error) {
		s, err := store.Open(ctx, strings.TrimPrefix(location, countingScheme+"://"))
		return countingStore{s, location, &read}, err
	})
	query := func(r *harness.Run, column, predicate string) error {
		p, err := openPlan(ctx, countingScheme+"://"+r.Table, table.Where(predicate))
		if err != nil {
			return err
		}
		if err := arrays.Each(p.Scan(ctx), r.Emit); err != nil {
			return err
		}
		r.Count(On(Read, column), read.Swap(0))
		_, size, err := planned(ctx, p)
		r.Count(On(WholeFiles, column), size)
		return err
	}
	return timed(func(r *harness.Run) error {
		for column, queries := range job.Ranges {
			for _, where := range queries {
				if err := query(r, column, harness.Predicate(where)); err != nil {
					return err
				}
			}
			for _, counter := range []harness.Metric{Read, WholeFiles} {
				worse := On(counter, Worse)
				r.Reply.Bytes[worse] = max(r.Reply.Bytes[worse], r.Reply.Bytes[On(counter, column)])
			}
		}
		all, err := openPlan(ctx, r.Table)
		if err != nil {
			return err
		}
		files, size, err := planned(ctx, all)
		r.Count(MeanFile, size/max(files, 1))
		return err
	}), nil
}

// planned adds up the files that a scan would open.
func planned(ctx context.Context, p *table.Plan) (files, size int64, _ error) {
	for f, err := range p.Files(ctx) {
		if err != nil {
			return 0, 0, err
		}
		files, size = files+1, size+f.Size
	}
	return files, size, nil
}

const countingScheme = "counting"

// A countingStore adds up the bytes that are read outside the log.
type countingStore struct {
	store.Store
	location string
	read     *atomic.Int64
}

func (s countingStore) Location() string { return s.location }

func (s countingStore) Open(ctx context.Context, name string) (store.File, error) {
	f, err := s.Store.Open(ctx, name)
	if err != nil || strings.HasPrefix(name, "_delta_log/") {
		return f, err
	}
	return countingFile{f, s.read}, nil
}

type countingFile struct {
	store.File
	read *atomic.Int64
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.read.Add(int64(n))
	return n, err
}
