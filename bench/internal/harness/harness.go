package harness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/siltlake/silt/bench/internal/digest"
)

// A Harness runs workloads, one at a time.
type Harness struct {
	Scratch     string    // an existing folder for the tables that are written
	Repetitions int       // see [Pace]
	Profiles    string    // if set, an existing folder for CPU profiles
	Log         io.Writer // for progress

	builders map[string]Builder
}

// A Result holds the measurements of a workload whose results were all right.
type Result struct {
	Workload     Workload
	Measurements []Measurement // one for each entry
}

// A Measurement is what one entry achieved. Zero bytes means unknown.
type Measurement struct {
	Entry, Method string
	Seconds       []float64
	Size          int64            // of the data files, that the job wrote
	Baseline      int64            // resident bytes before the first run
	Peak          int64            // most resident bytes during the first run
	Bytes         map[Metric]int64 // the worker's counters in the first run
}

// Do runs a job once, on the table itself and by the engine's first method. It
// is for building inputs.
func (h *Harness) Do(ctx context.Context, e *Engine, job Job, table string) error {
	p, err := h.start(ctx, e, job)
	if err != nil {
		return err
	}
	defer p.close()
	_, err = p.run(p.methods[0], table)
	return err
}

// Run measures a workload. It fails if any engine's result is wrong.
func (h *Harness) Run(ctx context.Context, w Workload) (Result, error) {
	dir, err := os.MkdirTemp(h.Scratch, "run-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)

	trials := make([]*trial, len(w.Entries))
	for i, e := range w.Entries {
		t := &trial{Entry: e, table: e.Job.Table}
		if e.Job.Op.writes() {
			t.table = filepath.Join(dir, fmt.Sprint(i))
		}
		if t.location = t.table; e.Job.Distant {
			b := newBucket(t.table)
			defer b.Close()
			t.location, t.environment = b.location(), b.environment()
		}
		if err := h.enter(ctx, w, t); err != nil {
			return Result{}, fmt.Errorf("%s: %w", e.Name, err)
		}
		defer t.worker.close()
		trials[i] = t
	}

	// Taking turns spreads the machine's slow spells over all entries, and
	// rotating the order keeps any one from always following the same other.
	turns, warmUps, timed := w.Pace.schedule(h.Repetitions)
	for turn := range turns {
		for i := range trials {
			t := trials[(i+turn)%len(trials)]
			for run := range warmUps + timed {
				if err := t.measure(turn+run == 0, run >= warmUps); err != nil {
					return Result{}, fmt.Errorf("%s: %w", t.Name, err)
				}
			}
		}
	}

	result := Result{Workload: w}
	for _, t := range trials {
		if err := h.verify(ctx, t); err != nil {
			return Result{}, fmt.Errorf("%s: %w", t.Name, err)
		}
		t.result.Entry, t.result.Method = t.Name, t.Method
		fmt.Fprintf(h.Log, "  %s: %s\n", t.Name, duration(quantile(t.result.Seconds, 0.5)))
		result.Measurements = append(result.Measurements, t.result)
	}
	return result, nil
}

// A trial is an entry while it is being measured.
type trial struct {
	Entry
	table       string
	location    string // by which the worker knows the table
	environment []string
	want        digest.Digest
	worker      *process
	result      Measurement
}

// enter settles the trial's method and starts its worker.
func (h *Harness) enter(ctx context.Context, w Workload, t *trial) (err error) {
	if t.want, err = t.Want(ctx); err != nil {
		return err
	}
	job := t.Job
	job.Method = t.Method
	if h.Profiles != "" && t.Engine.Profiles {
		job.Profile = filepath.Join(h.Profiles, slug(w.Name+" "+t.Name)+".pprof")
	}
	if t.worker, err = h.start(ctx, t.Engine, job, t.environment...); err != nil {
		return err
	}
	if t.Method != "" || len(t.worker.methods) == 1 {
		t.Method = cmp.Or(t.Method, t.worker.methods[0])
		return nil
	}
	// The winner is measured in a new process, free of the others' memory. Its
	// times from the audition are dropped, since winning selects for luck.
	err = t.audition(w.Pace, h.Log)
	t.worker.close()
	if err == nil {
		t.worker, err = h.start(ctx, t.Engine, job, t.environment...)
	}
	return err
}

// audition tries all the worker's methods and adopts the fastest.
func (t *trial) audition(pace Pace, log io.Writer) error {
	// A method that is this many times behind when warm gets no more tries.
	const farBehind = 1.5

	methods := t.worker.methods
	best := slices.Repeat([]float64{math.Inf(1)}, len(methods))
	_, warmUps, timed := pace.schedule(1)
	for i, method := range methods {
		for run := range warmUps + timed {
			reply, err := t.run(method)
			if err != nil {
				return fmt.Errorf("%s: %w", method, err)
			}
			best[i] = min(best[i], quantile(reply.Seconds, 0.5))
			if run >= warmUps && best[i] > farBehind*slices.Min(best) {
				break
			}
		}
		fmt.Fprintf(log, "    tried %s, %s: %s\n", t.Name, method, duration(best[i]))
	}
	t.Method = methods[slices.Index(best, slices.Min(best))]
	return nil
}

// measure takes memory from the first run alone: later ones would also count
// whatever an allocator chose to keep.
func (t *trial) measure(first, timed bool) error {
	pid := t.worker.cmd.Process.Pid
	if first {
		resetPeak(pid)
		t.result.Baseline, _ = resident(pid)
	}
	reply, err := t.run(t.Method)
	if err != nil {
		return err
	}
	if first {
		_, t.result.Peak = resident(pid)
		t.result.Bytes = reply.Bytes
		if reply.External {
			t.result.Baseline, t.result.Peak = 0, reply.Peak
		}
	}
	if timed {
		t.result.Seconds = append(t.result.Seconds, reply.Seconds...)
	}
	return nil
}

func (t *trial) run(method string) (Reply, error) {
	if t.Job.Op.writes() {
		if err := t.resetTable(); err != nil {
			return Reply{}, err
		}
	}
	reply, err := t.worker.run(method, t.location)
	switch {
	case err != nil:
	case len(reply.Seconds) == 0:
		err = fmt.Errorf("%s timed nothing", method)
	case !t.Job.Op.writes() && !reply.External && reply.Rows != t.want.Rows:
		err = fmt.Errorf("wrong result: got %d rows, want %d", reply.Rows, t.want.Rows)
	}
	return reply, err
}

func (t *trial) resetTable() error {
	if err := os.RemoveAll(t.table); err != nil {
		return err
	}
	if t.Job.Table != "" {
		if err := os.CopyFS(t.table, os.DirFS(t.Job.Table)); err != nil {
			return err
		}
	}
	// An engine that syncs must not pay for the dirty pages of one that does not.
	flushDisks()
	return nil
}

// verify checks the content of the trial's result, and ends its worker.
func (h *Harness) verify(ctx context.Context, t *trial) (err error) {
	reader, method, location := t.worker, t.Method, t.location
	if t.Job.Op.writes() {
		t.worker.close()
		if t.result.Size, err = t.written(); err != nil {
			return err
		}
		if reader, err = h.start(ctx, t.Engine.ReadBack, Job{Op: Scan}); err != nil {
			return err
		}
		method, location = reader.methods[0], t.table
	}
	defer reader.close()
	got, err := reader.digest(method, location)
	if err == nil && got != t.want {
		err = fmt.Errorf("wrong result: %s read %v, want %v", reader.engine, got, t.want)
	}
	return err
}

// written returns the size of the data files that the last run added.
func (t *trial) written() (int64, error) {
	after, err := dataSize(t.table)
	if err != nil || t.Job.Table == "" {
		return after, err
	}
	before, err := dataSize(t.Job.Table)
	return after - before, err
}

// slug makes a file name of s.
func slug(s string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(s), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
}
