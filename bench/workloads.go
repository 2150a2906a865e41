package main

import (
	"fmt"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/bench/internal/dataset"
	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/bench/internal/worker"
)

// The names of entries, by which targets refer to them.
const (
	silt    = "Silt"
	deltaRS = "delta-rs"
	polars  = "Polars"
	duckDB  = "DuckDB"
)

// workloads lists everything that the benchmark measures.
func (s *suite) workloads() []harness.Workload {
	rows := s.scaled(dataset.LineitemRows)
	lineitem := s.source("lineitem", "lineitem", dataset.Lineitem(rows))
	events := s.source("events", "events", dataset.Events(s.scaled(dataset.EventsRows)))
	small := s.source("small", "1,000 rows", dataset.Lineitem(1000))

	orders := rows / 4
	selections := []query{
		{"q6", "Selective scan, TPC-H Q6's filter", []string{"l_extendedprice", "l_discount"}, []harness.Condition{
			is("l_shipdate", ">=", harness.Date, 8766), // 1994
			is("l_shipdate", "<", harness.Date, 9131),
			is("l_discount", ">=", harness.Decimal, 5),
			is("l_discount", "<=", harness.Decimal, 7),
			is("l_quantity", "<", harness.Decimal, 2400),
		}},
		{"range", "Selective scan, 1% of the keys", nil, []harness.Condition{
			is("l_orderkey", ">=", harness.Bigint, dataset.OrderKey(orders*60/100)),
			is("l_orderkey", "<", harness.Bigint, dataset.OrderKey(orders*61/100+1)),
		}},
		{"point", "Point lookup", nil, []harness.Condition{
			is("l_orderkey", "=", harness.Bigint, dataset.OrderKey(orders*37/100)),
		}},
	}

	ws := []harness.Workload{
		s.bulkAppend(lineitem, harness.Normal),
		s.bulkAppend(events, harness.Normal),
		s.bulkAppend(small, harness.Brief),
		s.partitionedAppend(rows / 6),
		s.checkedAppend(lineitem),
	}
	ws = append(ws, s.fullScans(lineitem, harness.Normal)...)
	ws = append(ws, s.fullScans(events, harness.Normal)...)
	ws = append(ws, s.fullScans(small, harness.Brief)...)
	for _, q := range selections {
		ws = append(ws, s.selectiveScans(lineitem, q)...)
	}
	ws = append(ws, s.commits(10, s.scaled(10_000)))
	ws = append(ws, s.plans("100k", s.scaled(100_000), harness.Normal)...)
	ws = append(ws, s.plans("1m", s.scaled(1_000_000), harness.Long)...)
	ws = append(ws, s.streams(lineitem, 10)...)
	ws = append(ws, s.changes(lineitem, rows)...)
	ws = append(ws, s.distant(lineitem, selections[2])...)
	ws = append(ws, s.maintenance(lineitem, rows)...)
	return append(ws, s.interfaces(lineitem)...)
}

func (s *suite) bulkAppend(src source, pace harness.Pace) harness.Workload {
	const polarsDefault = "Polars, default codec"
	t := task{harness.Job{Op: harness.Append, Input: src.file}, src.all}
	snappy := t
	snappy.job.Codec = "snappy"
	return harness.Workload{
		Name: "append/" + src.name, Title: "Bulk append, " + src.title, Pace: pace,
		Entries: []harness.Entry{
			t.by(silt, s.silt, worker.Arrow),
			t.fastest(deltaRS, s.deltaRS),
			snappy.fastest(polars, s.polars),
			t.fastest(polarsDefault, s.polars),
		},
		Targets: []harness.Target{faster(2, deltaRS), faster(1, polars), atMost(harness.Size, 1.1, deltaRS)},
	}
}

func (s *suite) partitionedAppend(rows int) harness.Workload {
	src := s.source("lineitem", count(rows)+" rows", dataset.Lineitem(rows))
	t := task{harness.Job{Op: harness.Append, Input: src.file, PartitionBy: []string{"l_shipdate"}}, src.all}
	return harness.Workload{
		Name: "append/partitioned", Title: "Append into about 2,500 partitions, " + src.title, Pace: harness.Long,
		Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow), t.fastest(deltaRS, s.deltaRS)},
		Targets: []harness.Target{faster(0, deltaRS), atMost(harness.NetMemory, 0, deltaRS), atMost(harness.Size, 0, deltaRS)},
	}
}

func (s *suite) checkedAppend(src source) harness.Workload {
	const checked, plain = "Silt, with rules", "Silt, without"
	job := harness.Job{Op: harness.Append, Input: src.file}
	ruled := task{job, s.rows(src.file, nil, nil, func(b arrow.RecordBatch) arrow.RecordBatch {
		return dataset.WithYear(b, "l_shipyear", "l_shipdate")
	})}
	ruled.job.Generated = map[string]string{"l_shipyear": "year(l_shipdate)"}
	ruled.job.Checks = map[string]string{
		"amounts": "l_quantity > 0 AND l_discount BETWEEN 0 AND 1",
		"dates":   "l_receiptdate > l_shipdate",
		"flag":    "l_returnflag IN ('A', 'N', 'R')",
	}
	return harness.Workload{
		Name: "append/checked", Title: "Append with three CHECKs and a generated column, " + src.title, Pace: harness.Normal,
		Entries: []harness.Entry{ruled.by(checked, s.silt, worker.Arrow), task{job, src.all}.by(plain, s.silt, worker.Arrow)},
		Targets: []harness.Target{{Of: checked, Against: []string{plain}, Bound: 0.84}}, // 1.2 times as long
	}
}

func (s *suite) fullScans(src source, pace harness.Pace) []harness.Workload {
	return onBothTables(src, "scan/"+src.name, "Full scan, "+src.title, func(table string) harness.Workload {
		t := task{harness.Job{Op: harness.Scan, Table: table}, src.all}
		return harness.Workload{
			Pace: pace,
			Entries: []harness.Entry{
				t.by(silt, s.silt, worker.Arrow),
				t.by("Silt, all retained", s.silt, worker.Retained),
				t.fastest(deltaRS, s.deltaRS),
				t.fastest(polars, s.polars),
			},
			Targets: []harness.Target{faster(2, deltaRS), faster(1, polars)},
		}
	})
}

type query struct {
	name, title string
	columns     []string
	where       []harness.Condition
}

func (s *suite) selectiveScans(src source, q query) []harness.Workload {
	want := s.rows(src.file, q.columns, q.where)
	return onBothTables(src, "select/"+q.name, q.title, func(table string) harness.Workload {
		t := task{harness.Job{Op: harness.Scan, Table: table, Columns: q.columns, Where: q.where}, want}
		return harness.Workload{
			Pace: harness.Brief,
			Entries: []harness.Entry{
				t.by(silt, s.silt, worker.Arrow),
				t.fastest(deltaRS, s.deltaRS),
				t.fastest(polars, s.polars),
				t.fastest(duckDB, s.duckDB),
			},
			Targets: []harness.Target{faster(2, deltaRS, polars, duckDB)},
		}
	})
}

// commits is one workload for both versions, so that they too take turns.
func (s *suite) commits(early, late int) harness.Workload {
	// This many commits take in the checkpoints that each engine writes by default.
	const timed = 100
	src := s.source("commit", "100 rows", dataset.Lineitem(100))
	at := func(name string, version int) string { return name + " at version " + count(version) }

	w := harness.Workload{Name: "commit", Title: "100-row commit", Pace: harness.SelfWarming}
	for _, v := range []int{early, late} {
		job := harness.Job{Op: harness.Commit, Table: s.history(src, v), Input: src.file, Repeat: timed}
		t := task{job, src.all.times(v + 1 + timed + 1)} // versions 0 to v, and a warm-up
		w.Entries = append(w.Entries, t.by(at(silt, v), s.silt, worker.Arrow), t.fastest(at(deltaRS, v), s.deltaRS))
		w.Targets = append(w.Targets, harness.Target{Of: at(silt, v), Against: []string{at(deltaRS, v)}, Bound: 5})
	}
	w.Targets = append(w.Targets, harness.Target{Of: at(silt, late), Against: []string{at(silt, early)}, Bound: 1})
	return w
}

func (s *suite) plans(name string, size int, pace harness.Pace) []harness.Workload {
	l := dataset.Log{Files: size}
	// Both predicates reach files that the commits after the checkpoint remove.
	middle := l.File(size / 2)
	plan := func(by string, where ...harness.Condition) harness.Workload {
		t := task{harness.Job{Op: harness.Plan, Table: s.log(l), Where: where}, files(l, where)}
		return harness.Workload{
			Name: "plan/" + name + "/" + by, Title: fmt.Sprintf("Open and plan, %s files, by %s", count(size), by), Pace: pace,
			Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow), t.fastest(deltaRS, s.deltaRS)},
			Targets: []harness.Target{faster(3, deltaRS), atMost(harness.Memory, 0.5, deltaRS), atMost(harness.NetMemory, 0.5, deltaRS)},
		}
	}
	return []harness.Workload{
		plan("statistics",
			is("id", ">=", harness.Bigint, middle.MinID),
			is("id", "<", harness.Bigint, middle.MinID+25*dataset.LogRowsPerFile)),
		plan("partition", is("day", "=", harness.Date, middle.Day)),
	}
}

// streams writes and reads several copies of src, more than should fit in memory.
func (s *suite) streams(src source, copies int) []harness.Workload {
	write := task{harness.Job{Op: harness.AppendStream, Input: src.file, Repeat: copies}, src.all.times(copies)}
	table := s.table(filepath.Join(s.h.Scratch, "stream"), s.silt, write.job)
	read := task{harness.Job{Op: harness.Scan, Table: table}, write.want}
	title := fmt.Sprintf(" at scale %g", s.scale*float64(copies))
	targets := []harness.Target{atMost(harness.Memory, 512<<20)}
	return []harness.Workload{{
		Name: "stream/write", Title: "Write" + title, Pace: harness.Once, Targets: targets,
		Entries: []harness.Entry{write.by(silt, s.silt, worker.Arrow), write.fastest(deltaRS, s.deltaRS)},
	}, {
		Name: "stream/scan", Title: "Scan" + title, Pace: harness.Once, Targets: targets,
		Entries: []harness.Entry{read.by(silt, s.silt, worker.Arrow), read.by(deltaRS, s.deltaRS, "scan, streamed")},
	}}
}

// interfaces sets Silt's other ways in and out beside its Arrow one.
func (s *suite) interfaces(src source) []harness.Workload {
	const structs, cli = "Silt, Go structs", "Silt, command line"
	compare := func(name, title string, t task) harness.Workload {
		return harness.Workload{
			Name: "interface/" + name, Title: title + " by interface, " + src.title, Pace: harness.Long,
			Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow), t.by(structs, s.silt, worker.Structs), t.fastest(cli, s.cli)},
			Targets: []harness.Target{{Of: structs, Against: []string{silt}}, {Of: cli, Against: []string{silt}}},
		}
	}
	return []harness.Workload{
		compare("append", "Append", task{harness.Job{Op: harness.Append, Input: src.file}, src.all}),
		compare("scan", "Full scan", task{harness.Job{Op: harness.Scan, Table: src.siltTable}, src.all}),
	}
}

// onBothTables makes a workload for Silt's files and one for those of delta-rs.
func onBothTables(src source, name, title string, on func(table string) harness.Workload) []harness.Workload {
	ours, theirs := on(src.siltTable), on(src.rsTable)
	ours.Name, ours.Title = name+"/silt-files", title+", Silt's files"
	theirs.Name, theirs.Title = name+"/delta-rs-files", title+", delta-rs's files"
	return []harness.Workload{ours, theirs}
}

// A task is a job and its right answer.
type task struct {
	job  harness.Job
	want answer
}

func (t task) by(name string, e *harness.Engine, method string) harness.Entry {
	return harness.Entry{Name: name, Engine: e, Method: method, Job: t.job, Want: t.want}
}

func (t task) fastest(name string, e *harness.Engine) harness.Entry { return t.by(name, e, "") }

func is(column, op string, t harness.Type, value int64) harness.Condition {
	return harness.Condition{Column: column, Op: op, Type: t, Value: value}
}

func faster(times float64, than ...string) harness.Target {
	return harness.Target{Metric: harness.Time, Of: silt, Against: than, Bound: times}
}

func atMost(m harness.Metric, bound float64, of ...string) harness.Target {
	return harness.Target{Metric: m, Of: silt, Against: of, Bound: bound}
}
