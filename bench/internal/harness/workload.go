package harness

import (
	"context"

	"github.com/siltlake/silt/bench/internal/digest"
)

// An Engine is a program that speaks the workers' protocol.
type Engine struct {
	Name string

	// Command returns the program and its arguments, installing it if need be.
	Command func(context.Context) ([]string, error)

	// ReadBack is the engine that checks what this one writes.
	ReadBack *Engine

	// Profiles is set if the worker honours [Job.Profile].
	Profiles bool
}

// A Workload is a set of entries that are timed in turns, and what is expected
// of them.
type Workload struct {
	Name    string // for choosing it
	Title   string // for the report
	Pace    Pace
	Entries []Entry
	Targets []Target
}

// A Pace fits the number of runs to their length.
type Pace int

// The paces.
const (
	Normal      Pace = iota // about a second
	Brief                   // milliseconds
	Long                    // several seconds: too long to take turns
	SelfWarming             // the method warms up by itself, and times many operations
	Once                    // a single run, for memory rather than time
)

// schedule returns how many turns each entry gets, and the runs in a turn.
//
// Every turn warms up anew. The peers' allocators give memory back after a
// second of idling, which can double the time of their next run.
func (p Pace) schedule(repetitions int) (turns, warmUps, timed int) {
	switch p {
	case Brief:
		return repetitions, 2, 10
	case Long:
		return 1, 1, repetitions
	case SelfWarming:
		return repetitions, 0, 1
	case Once:
		return 1, 0, 1
	default:
		return repetitions, 1, 2
	}
}

// An Entry is one engine doing one job.
type Entry struct {
	Name   string
	Engine *Engine
	Method string // if empty, the fastest that the engine has
	Job    Job

	// Want gives the rows that the job must return or, if it writes, that the
	// table must then hold.
	Want func(context.Context) (digest.Digest, error)
}

// A Target compares one entry with the best of some others.
type Target struct {
	Metric  Metric
	Of      string
	Against []string

	// Bound is the least speed-up for [Time], and otherwise the greatest ratio.
	// With nothing to compare against it is a ceiling in the metric's own unit.
	// Zero reports the figures without judging them.
	Bound float64

	// Versus, if set, is taken of the others in place of Metric. They may then include Of.
	Versus Metric
}

// A Metric is a figure of which less is better. Any name but those below is that of a counter in
// [Reply.Bytes].
type Metric string

// The metrics that the harness takes itself.
const (
	Time      Metric = ""                      // median, in seconds
	Size      Metric = "file size"             // of the data files written, in bytes
	Memory    Metric = "peak memory"           // peak resident set, in bytes
	NetMemory Metric = "memory above baseline" // Memory, less what the process held before the first run
)
