package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/siltlake/silt/bench/internal/dataset"
	"github.com/siltlake/silt/bench/internal/digest"
	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/bench/internal/worker"
)

const zOrdered = "Silt, Z-order"

var (
	// These are unrelated to each other, and to the order in which lineitem is loaded.
	clusterColumns = []string{"l_partkey", "l_shipdate"}

	// The columns are set after the load, which would otherwise do the clustering.
	clusterJob = harness.Job{Op: harness.Optimize, ClusterBy: clusterColumns}
	zOrderJob  = harness.Job{Op: harness.Optimize, ZOrderBy: clusterColumns}
)

// maintenance lists the workloads that optimize lineitem, or read it afterwards.
func (s *suite) maintenance(src source, rows int) []harness.Workload {
	vectored := s.featured("vectors", src, propVectors) // as a clustered table is by default
	queries := s.rangeQueries(src, rows)
	return []harness.Workload{
		s.compaction(src, s.scaled(1000)),
		s.clustering(src, vectored),
		s.skipping(src, vectored, queries),
		s.incremental(src, 100, queries),
		s.largeClustering(src, 10),
	}
}

// compaction gives both engines the same files.
func (s *suite) compaction(src source, files int) harness.Workload {
	table := s.table(filepath.Join(s.h.Scratch, "fragmented"), s.silt, harness.Job{Op: harness.AppendParts, Input: src.file, Repeat: files})
	t := task{harness.Job{Op: harness.Optimize, Table: table}, src.all}
	return harness.Workload{
		Name: "optimize/compact", Title: fmt.Sprintf("Compact %s small files", count(files)), Pace: harness.Long,
		Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow), t.fastest(deltaRS, s.deltaRS)},
		Targets: []harness.Target{faster(3, deltaRS), atMost(harness.Size, 0, deltaRS), atMost(harness.Memory, 0, deltaRS)},
	}
}

func (s *suite) clustering(src source, vectored string) harness.Workload {
	z := task{zOrderJob, src.all}
	return harness.Workload{
		Name: "optimize/cluster", Title: "Cluster on two columns", Pace: harness.Long,
		Entries: []harness.Entry{
			task{clusterJob, src.all}.on(vectored).by(silt, s.silt, worker.Arrow),
			z.on(src.siltTable).by(zOrdered, s.silt, worker.Arrow),
			z.on(src.rsTable).fastest(deltaRS, s.deltaRS),
		},
		Targets: []harness.Target{
			faster(3, deltaRS), {Of: zOrdered, Against: []string{deltaRS}},
			atMost(harness.Size, 0, deltaRS), atMost(harness.Memory, 0, deltaRS),
		},
	}
}

// skipping has Silt read every table, so that only their layouts differ.
func (s *suite) skipping(src source, vectored string, queries task) harness.Workload {
	const theirs, theirDefault = "delta-rs's files", "delta-rs's files, default codec"
	after := func(name, from string, e *harness.Engine, job harness.Job) task {
		job.FileSize = int64(s.scaled(8 << 20))
		return queries.on(s.derived(name, from, e, job))
	}
	snappy := zOrderJob
	snappy.Codec = "snappy"
	worse := worker.On(worker.Read, worker.Worse)
	w := harness.Workload{
		Name: "optimize/ranges", Title: "Range queries after clustering", Pace: harness.Once,
		Entries: []harness.Entry{
			after("clustered", vectored, s.silt, clusterJob).by(silt, s.silt, worker.Arrow),
			after("z-ordered", src.rsTable, s.deltaRS, snappy).by(theirs, s.silt, worker.Arrow),
			after("z-ordered-default", src.rsTable, s.deltaRS, zOrderJob).by(theirDefault, s.silt, worker.Arrow),
		},
		Targets: []harness.Target{atMost(worse, 0.5, theirs)},
	}
	for _, column := range clusterColumns {
		w.Targets = append(w.Targets, atMost(worker.On(worker.Read, column), 0, theirs))
	}
	for _, column := range append([]string{worker.Worse}, clusterColumns...) {
		w.Targets = append(w.Targets, atMost(worker.On(worker.WholeFiles, column), 0, theirs))
	}
	w.Targets = append(w.Targets, atMost(worker.MeanFile, 0, theirs), atMost(worse, 0, theirDefault), atMost(worker.MeanFile, 0, theirDefault))
	return w
}

func (s *suite) incremental(src source, appends int, queries task) harness.Workload {
	const afterwards, afterFull = "Queries afterwards", "Queries after FULL"
	grow := task{harness.Job{Op: harness.AppendParts, Input: src.file, Repeat: appends, ClusterBy: clusterColumns}, src.all}
	grown := s.table(filepath.Join(s.h.Scratch, "grown"), s.silt, grow.job)
	full := s.derived("grown-full", grown, s.silt, harness.Job{Op: harness.Optimize, Full: true})
	w := harness.Workload{
		Name: "optimize/incremental", Title: fmt.Sprintf("%d appends, OPTIMIZE after each", appends), Pace: harness.Once,
		Entries: []harness.Entry{
			grow.by(silt, s.silt, worker.Arrow),
			queries.on(grown).by(afterwards, s.silt, worker.Arrow),
			queries.on(full).by(afterFull, s.silt, worker.Arrow),
		},
		Targets: []harness.Target{{Metric: worker.Rewritten, Of: silt, Against: []string{silt}, Versus: worker.Appended, Bound: 5}},
	}
	for _, column := range clusterColumns {
		w.Targets = append(w.Targets, harness.Target{Metric: worker.On(worker.Read, column), Of: afterwards, Against: []string{afterFull}, Bound: 2})
	}
	return w
}

func (s *suite) largeClustering(src source, copies int) harness.Workload {
	load := harness.Job{Op: harness.AppendStream, Input: src.file, Repeat: copies, Distinct: true, Properties: map[string]string{propVectors: "true"}}
	t := task{clusterJob, s.replayed(src.file, copies)}.on(s.table(filepath.Join(s.h.Scratch, "large-vectors"), s.silt, load))
	return harness.Workload{
		Name: "optimize/large", Title: fmt.Sprintf("Cluster at scale %g", s.scale*float64(copies)), Pace: harness.Once,
		Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow)},
		Targets: []harness.Target{atMost(harness.Memory, 1<<30)},
	}
}

// derived declares a copy of a table, on which an engine has done a job.
func (s *suite) derived(name, from string, e *harness.Engine, job harness.Job) string {
	return s.h.Input(filepath.Join(s.h.Scratch, name), func(ctx context.Context, path string) error {
		if err := s.h.Ensure(ctx, from); err != nil {
			return err
		}
		if err := os.CopyFS(path, os.DirFS(from)); err != nil {
			return err
		}
		return s.h.Do(ctx, e, job, path)
	})
}

// rangeQueries selects 1% of the rows from the middle of every 5%, by each of the columns.
func (s *suite) rangeQueries(src source, rows int) task {
	var parts, days [][]harness.Condition
	for p := 2; p < 100; p += 5 {
		parts = append(parts, partRange(rows, p, p+1))
		days = append(days, []harness.Condition{
			is("l_shipdate", ">=", harness.Date, dataset.ShipDay(p)), is("l_shipdate", "<", harness.Date, dataset.ShipDay(p+1)),
		})
	}
	job := harness.Job{Op: harness.Ranges, Ranges: map[string][][]harness.Condition{"l_partkey": parts, "l_shipdate": days}}
	return task{job, s.union(src.file, parts).plus(s.union(src.file, days))}
}

// union answers queries that share no row, in one pass over an Arrow file.
func (s *suite) union(file string, queries [][]harness.Condition) answer {
	known := sync.OnceValues(func() (d digest.Digest, _ error) {
		for b, err := range dataset.ReadFile(file) {
			if err != nil {
				return d, fmt.Errorf("reading %s: %w", file, err)
			}
			var matchers []func(int) bool
			for _, where := range queries {
				matchers = append(matchers, matcher(b, where))
			}
			keep := func(row int) bool {
				return slices.ContainsFunc(matchers, func(matches func(int) bool) bool { return matches(row) })
			}
			if err := d.Add(b, keep); err != nil {
				return d, err
			}
		}
		return d, nil
	})
	return func(ctx context.Context) (digest.Digest, error) {
		if err := s.h.Ensure(ctx, file); err != nil {
			return digest.Digest{}, err
		}
		return known()
	}
}
