package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/bench/internal/dataset"
	"github.com/siltlake/silt/bench/internal/digest"
	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/bench/internal/worker"
)

const (
	vectors   = "Silt, with vectors"
	rewriting = "Silt, rewriting"

	propVectors = "delta.enableDeletionVectors"
	propFeed    = "delta.enableChangeDataFeed"
)

var (
	lineitemKey = []string{"l_orderkey", "l_linenumber"}

	// Every UPDATE does this, and renumber is what it does in plain Go.
	renumbering = map[string]string{"l_linenumber": "l_linenumber + 10"}
)

func renumber(b arrow.RecordBatch) arrow.RecordBatch {
	return dataset.Shift[int32](b, "l_linenumber", 10)
}

// changes lists the workloads that change rows of lineitem, or read its changes.
func (s *suite) changes(src source, rows int) []harness.Workload {
	percent := func(from, to int) []harness.Condition { return partRange(rows, from, to) }
	some := s.rows(src.file, nil, percent(0, 1))
	vectored := s.featured("vectors", src, propVectors)
	statement := func(name, title string, t task, speedUp float64) harness.Workload {
		w := harness.Workload{Name: "change/" + name, Title: title, Pace: harness.Long, Entries: []harness.Entry{
			t.on(vectored).by(vectors, s.silt, worker.Arrow), t.on(src.siltTable).by(rewriting, s.silt, worker.Arrow), t.on(src.rsTable).fastest(deltaRS, s.deltaRS),
		}}
		w.Targets = []harness.Target{
			{Of: vectors, Against: []string{deltaRS}, Bound: speedUp}, {Of: rewriting, Against: []string{deltaRS}, Bound: 2},
			{Metric: harness.NetMemory, Of: rewriting, Against: []string{deltaRS}},
		}
		return w
	}
	return append([]harness.Workload{
		statement("delete", "DELETE of 1%", task{harness.Job{Op: harness.Delete, Where: percent(0, 1)}, src.all.minus(some)}, 20),
		statement("update", "UPDATE of 1%", task{
			harness.Job{Op: harness.Update, Where: percent(0, 1), Set: renumbering},
			src.all.minus(some).plus(s.rows(src.file, nil, percent(0, 1), renumber)),
		}, 10),
		statement("merge-1", "MERGE of 1%", s.upsert(src, rows, 100, 1), 10),
		statement("merge-50", "MERGE of 50%", s.upsert(src, rows, 2, 1), 2),
		s.vectorScan(src, percent(0, 5)),
		s.largeMerge(src, rows, 10),
		s.contention(8, 5),
	}, s.feeds(src, percent(0, 5), percent(5, 10))...)
}

// partRange selects from one percentile of the part keys to another. They are uniform, and in no order.
func partRange(rows, from, to int) []harness.Condition {
	parts := int64(dataset.Parts(rows))
	return []harness.Condition{is("l_partkey", ">=", harness.Bigint, parts*int64(from)/100+1), is("l_partkey", "<=", harness.Bigint, parts*int64(to)/100)}
}

// featured declares a table that Silt loads with a property turned on, and then changes.
func (s *suite) featured(name string, src source, property string, then ...harness.Job) string {
	load := harness.Job{Op: harness.Append, Input: src.file, Properties: map[string]string{property: "true"}}
	return s.table(filepath.Join(s.h.Scratch, name), s.silt, append([]harness.Job{load}, then...)...)
}

// upsert merges one in every few rows into copies of lineitem. A tenth of them have new keys.
func (s *suite) upsert(src source, rows, every, copies int) task {
	sample := func(name string, d dataset.Dataset) string {
		return s.source(fmt.Sprint(name, "-of-", rows), "", d).file
	}
	changed, replaced := sample("changed", dataset.Upserts(rows, every)), sample("replaced", dataset.Replaced(rows, every))
	return task{
		harness.Job{Op: harness.Merge, Input: changed, Key: lineitemKey, Repeat: copies},
		s.replayed(src.file, copies).minus(s.replayed(replaced, copies)).plus(s.replayed(changed, copies)),
	}
}

// replayed answers with the rows of [dataset.Replay].
func (s *suite) replayed(file string, copies int) answer {
	sum := s.rows(file, nil, nil)
	for i := 1; i < copies; i++ {
		sum = sum.plus(s.rows(file, nil, nil, func(b arrow.RecordBatch) arrow.RecordBatch { return dataset.Copy(b, i) }))
	}
	return sum
}

func (s *suite) vectorScan(src source, deleted []harness.Condition) harness.Workload {
	const without = "Silt, without"
	table := s.featured("thinned", src, propVectors, harness.Job{Op: harness.Delete, Where: deleted})
	return harness.Workload{
		Name: "change/scan", Title: "Full scan with 5% deleted", Pace: harness.Normal,
		Entries: []harness.Entry{
			task{harness.Job{Op: harness.Scan, Table: table}, src.all.minus(s.rows(src.file, nil, deleted))}.by(vectors, s.silt, worker.Arrow),
			task{harness.Job{Op: harness.Scan, Table: src.siltTable}, src.all}.by(without, s.silt, worker.Arrow),
		},
		Targets: []harness.Target{{Of: vectors, Against: []string{without}, Bound: 0.87}}, // 1.15 times as long
	}
}

func (s *suite) largeMerge(src source, rows, copies int) harness.Workload {
	load := harness.Job{Op: harness.AppendStream, Input: src.file, Repeat: copies, Distinct: true}
	t := s.upsert(src, rows, 10, copies).on(s.table(filepath.Join(s.h.Scratch, "large"), s.silt, load))
	return harness.Workload{
		Name: "change/merge-large", Title: fmt.Sprintf("MERGE of 10%% at scale %g", s.scale*float64(copies)), Pace: harness.Once,
		Entries: []harness.Entry{t.by(rewriting, s.silt, worker.Arrow)},
		Targets: []harness.Target{{Metric: harness.Memory, Of: rewriting, Bound: 1 << 30}},
	}
}

// contention has writers update one order after another, all in one file.
func (s *suite) contention(writers, each int) harness.Workload {
	src := s.source("contended", "", dataset.Lineitem(100_000))
	job := harness.Job{Op: harness.Contend, Repeat: writers, Set: renumbering}
	for order := range writers * each {
		job.Orders = append(job.Orders, dataset.OrderKey(order))
	}
	touched := []harness.Condition{is("l_orderkey", "<", harness.Bigint, dataset.OrderKey(writers*each))}
	t := task{job, src.all.minus(s.rows(src.file, nil, touched)).plus(s.rows(src.file, nil, touched, renumber))}
	return harness.Workload{
		Name: "change/writers", Title: fmt.Sprintf("%d writers, %d updates of one file", writers, writers*each), Pace: harness.Long,
		Entries: []harness.Entry{t.on(s.featured("contended", src, propVectors)).by(vectors, s.silt, worker.Arrow), t.on(src.rsTable).fastest(deltaRS, s.deltaRS)},
		Targets: []harness.Target{{Of: vectors, Against: []string{deltaRS}, Bound: 10}},
	}
}

// feeds reads the changes of a table that was loaded, then updated, then deleted from.
func (s *suite) feeds(src source, updated, deleted []harness.Condition) []harness.Workload {
	table := s.featured("feed", src, propFeed, harness.Job{Op: harness.Update, Where: updated, Set: renumbering}, harness.Job{Op: harness.Delete, Where: deleted})
	as := func(kind string) edit {
		return func(b arrow.RecordBatch) arrow.RecordBatch { return dataset.WithText(b, "_change_type", kind) }
	}
	statements := s.rows(src.file, nil, updated, as("update_preimage")).
		plus(s.rows(src.file, nil, updated, renumber, as("update_postimage"))).
		plus(s.rows(src.file, nil, deleted, as("delete")))
	read := func(name, title string, from int64, want answer) harness.Workload {
		t := task{harness.Job{Op: harness.Changes, Table: table, From: from}, want}
		return harness.Workload{
			Name: "change/" + name, Title: title, Pace: harness.Normal, Targets: []harness.Target{faster(2, deltaRS)},
			Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow), t.fastest(deltaRS, s.deltaRS)},
		}
	}
	return []harness.Workload{
		read("feed", "Change feed of an UPDATE and a DELETE of 5%", 1, statements),
		read("feed-all", "Change feed from the load on", 0, statements.plus(s.rows(src.file, nil, nil, as("insert")))),
	}
}

func (t task) on(table string) task {
	t.job.Table = table
	return t
}

func (a answer) plus(other answer) answer {
	return func(ctx context.Context) (digest.Digest, error) {
		d, err := a(ctx)
		if err != nil {
			return d, err
		}
		more, err := other(ctx)
		return d.Plus(more), err
	}
}

func (a answer) minus(other answer) answer { return a.plus(other.times(-1)) }
