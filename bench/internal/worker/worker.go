// Package worker is Silt's side of the benchmark. It uses only what any program
// can: the public packages with their defaults, or the silt command.
package worker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/bench/internal/dataset"
	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/table"
	_ "github.com/siltlake/silt/txlog/store/s3" // for distant jobs
)

// Silt's methods.
const (
	Arrow    = "Arrow batches"
	Retained = "Arrow batches, retained"
	Structs  = "Go structs"

	commandLine = "whole process"
)

// A setUp does the untimed part of a job, and returns the rest.
type setUp func(context.Context, harness.Job) (harness.Method, error)

var ops = map[harness.Op]map[string]setUp{
	harness.Append:       {Arrow: appendArrow, Structs: appendStructs},
	harness.AppendStream: {Arrow: appendStream},
	harness.Commit:       {Arrow: commit},
	harness.Scan:         {Arrow: scanArrow, Retained: scanArrow, Structs: scanStructs},
	harness.Plan:         {Arrow: plan},
	harness.Delete:       {Arrow: deleteRows},
	harness.Update:       {Arrow: update},
	harness.Merge:        {Arrow: merge},
	harness.Contend:      {Arrow: contend},
	harness.Changes:      {Arrow: changes},
	harness.AppendParts:  {Arrow: appendParts},
	harness.Optimize:     {Arrow: optimizeTable},
	harness.Ranges:       {Arrow: ranges},
}

// Serve does one job for the harness: with the library, or with the silt
// command if args holds its path.
func Serve(ctx context.Context, args []string, in io.Reader, out io.Writer) error {
	return harness.Serve(in, out, func(job harness.Job) (map[string]harness.Method, error) {
		name := cmp.Or(job.Method, Arrow)
		prepare := ops[job.Op][name]
		if len(args) > 0 {
			name, prepare = commandLine, command(args[0]).setUp
		}
		if prepare == nil {
			return nil, fmt.Errorf("%s has no method %q", job.Op, name)
		}
		method, err := prepare(ctx, job)
		return map[string]harness.Method{name: method}, err
	})
}

func appendArrow(ctx context.Context, job harness.Job) (harness.Method, error) {
	rows, err := load(job.Input)
	return appending(ctx, job, rows), err
}

func appendStream(ctx context.Context, job harness.Job) (harness.Method, error) {
	rows, err := replay(job.Input, job.Repeat, job.Distinct)
	return appending(ctx, job, rows), err
}

func appending(ctx context.Context, job harness.Job, rows func() array.RecordReader) harness.Method {
	return timed(func(r *harness.Run) error {
		t, err := table.OpenOrCreate(ctx, r.Table, table.Definition{
			PartitionBy: job.PartitionBy, Properties: job.Properties, Rules: table.Rules{Checks: job.Checks, Generated: job.Generated},
		})
		if err != nil {
			return err
		}
		_, err = t.Append(ctx, rows())
		return err
	})
}

func commit(ctx context.Context, job harness.Job) (harness.Method, error) {
	rows, err := load(job.Input)
	return func(r *harness.Run) error {
		t, err := table.OpenOrCreate(ctx, r.Table, table.Definition{})
		if err != nil {
			return err
		}
		once := func() error {
			_, err := t.Append(ctx, rows())
			return err
		}
		err = once()
		for i := 0; i < job.Repeat && err == nil; i++ {
			err = r.Time(once)
		}
		return err
	}, err
}

func scanArrow(ctx context.Context, job harness.Job) (harness.Method, error) {
	return func(r *harness.Run) error {
		var kept []arrow.RecordBatch
		defer func() {
			for _, b := range kept {
				b.Release()
			}
		}()
		return r.Time(func() error {
			snap, err := open(ctx, r.Table)
			if err != nil {
				return err
			}
			for b, err := range snap.Scan(ctx, scanOptions(job)...) {
				if err != nil {
					return err
				}
				if job.Method == Retained {
					b.Retain()
					kept = append(kept, b)
				}
				if err := r.Emit(b); err != nil {
					return err
				}
			}
			return nil
		})
	}, nil
}

func plan(ctx context.Context, job harness.Job) (harness.Method, error) {
	return timed(func(r *harness.Run) error {
		p, err := openPlan(ctx, r.Table, scanOptions(job)...)
		if err != nil {
			return err
		}
		names := array.NewRecordBuilder(memory.DefaultAllocator, harness.PlanSchema)
		for f, err := range p.Files(ctx) {
			if err != nil {
				return err
			}
			names.Field(0).(*array.StringBuilder).Append(path.Base(f.Path))
		}
		return r.Emit(names.NewRecordBatch())
	}), nil
}

// timed times the whole of a method.
func timed(m harness.Method) harness.Method {
	return func(r *harness.Run) error { return r.Time(func() error { return m(r) }) }
}

func open(ctx context.Context, location string) (*table.Snapshot, error) {
	t, err := table.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	return t.Snapshot(ctx, table.LastSeen())
}

func openPlan(ctx context.Context, location string, opts ...table.ScanOption) (*table.Plan, error) {
	snap, err := open(ctx, location)
	if err != nil {
		return nil, err
	}
	return snap.Plan(opts...)
}

func scanOptions(job harness.Job) (opts []table.ScanOption) {
	if job.Columns != nil {
		opts = append(opts, table.Columns(job.Columns...))
	}
	if job.Predicate != "" {
		opts = append(opts, table.Where(job.Predicate))
	}
	return opts
}

// load reads an Arrow file into memory, and returns a source of readers on it.
func load(path string) (func() array.RecordReader, error) {
	batches, err := readAll(path)
	return func() array.RecordReader { return readerOf(batches) }, err
}

func readAll(path string) (batches []arrow.RecordBatch, _ error) {
	for b, err := range dataset.ReadFile(path) {
		if err != nil {
			return nil, err
		}
		batches = append(batches, b)
	}
	return batches, nil
}

func readerOf(batches []arrow.RecordBatch) array.RecordReader {
	rows, _ := array.NewRecordReader(batches[0].Schema(), batches) // one file has one schema
	return rows
}

// replay returns a source of readers that stream [dataset.Replay].
func replay(path string, times int, distinct bool) (func() array.RecordReader, error) {
	for b, err := range dataset.ReadFile(path) {
		if err != nil {
			return nil, err
		}
		schema := b.Schema()
		return func() array.RecordReader { return array.ReaderFromIter(schema, dataset.Replay(path, times, distinct)) }, nil
	}
	return nil, fmt.Errorf("%s has no rows", path)
}
