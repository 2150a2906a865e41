package main

import (
	"fmt"

	"github.com/siltlake/silt/bench/internal/dataset"
	"github.com/siltlake/silt/bench/internal/harness"
	"github.com/siltlake/silt/bench/internal/worker"
)

// distant lists the workloads on an S3 bucket whose every request is delayed.
func (s *suite) distant(src source, point query) []harness.Workload {
	const version, commits = 10, 10
	workload := func(name, title string, pace harness.Pace, t task) harness.Workload {
		t.job.Distant = true
		return harness.Workload{
			Name: "distant/" + name, Title: fmt.Sprintf("%s, %v away", title, harness.Latency), Pace: pace,
			Entries: []harness.Entry{t.by(silt, s.silt, worker.Arrow), t.fastest(deltaRS, s.deltaRS)},
			Targets: []harness.Target{faster(2, deltaRS)},
		}
	}
	log, few := dataset.Log{Files: s.scaled(1000)}, s.source("commit", "100 rows", dataset.Lineitem(100))
	ws := []harness.Workload{
		workload("open", "Open a table and name its files", harness.Normal, task{harness.Job{Op: harness.Plan, Table: s.log(log)}, files(log, nil)}),
		workload("append", "100-row commit", harness.SelfWarming, task{
			harness.Job{Op: harness.Commit, Table: s.history(few, version), Input: few.file, Repeat: commits}, few.all.times(version + 1 + commits + 1),
		}),
	}
	for _, q := range []query{point, {name: "scan", title: "Full scan"}} {
		want := s.rows(src.file, nil, q.where)
		both := onBothTables(src, "distant/"+q.name, fmt.Sprintf("%s, %v away", q.title, harness.Latency), func(table string) harness.Workload {
			return workload(q.name, q.title, harness.Normal, task{harness.Job{Op: harness.Scan, Table: table, Where: q.where}, want})
		})
		ws = append(ws, both...)
	}
	return ws
}
