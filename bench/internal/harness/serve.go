package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// A Method does a job once.
type Method func(*Run) error

// A Run is a worker's side of one request.
type Run struct {
	Table string
	Reply Reply

	dump io.Writer
	rows *ipc.Writer
}

// Time adds the duration of f to the reply.
func (r *Run) Time(f func() error) error {
	start := time.Now()
	err := f()
	r.Reply.Seconds = append(r.Reply.Seconds, time.Since(start).Seconds())
	return err
}

// Count adds to one of the reply's counters.
func (r *Run) Count(name Metric, bytes int64) {
	if r.Reply.Bytes == nil {
		r.Reply.Bytes = map[Metric]int64{}
	}
	r.Reply.Bytes[name] += bytes
}

// Checked tells whether the harness wants the rows themselves, and not a time.
func (r *Run) Checked() bool { return r.dump != nil }

// Emit takes a batch of the job's result.
func (r *Run) Emit(b arrow.RecordBatch) error {
	r.Reply.Rows += b.NumRows()
	if r.dump == nil {
		return nil
	}
	if r.rows == nil {
		r.rows = ipc.NewWriter(r.dump, ipc.WithSchema(b.Schema()))
	}
	return r.rows.Write(b)
}

// EmitAll takes the rest of the job's result.
func (r *Run) EmitAll(rows array.RecordReader) error {
	defer rows.Release()
	for rows.Next() {
		if err := r.Emit(rows.RecordBatch()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Serve is the worker's side of the protocol.
func Serve(in io.Reader, out io.Writer, setUp func(Job) (map[string]Method, error)) error {
	requests, replies := json.NewDecoder(in), json.NewEncoder(out)
	var job Job
	if err := requests.Decode(&job); err != nil {
		return err
	}
	methods, err := setUp(job)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // garbage from set-up would pad the baseline, and hide what a run needs
	if err := replies.Encode(Reply{Methods: slices.Sorted(maps.Keys(methods))}); err != nil {
		return err
	}

	stopProfile, err := profile(job.Profile)
	if err != nil {
		return err
	}
	defer stopProfile()
	for {
		var req Request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		method, run := methods[req.Method], &Run{Table: req.Table}
		switch {
		case method == nil:
			err = fmt.Errorf("%s has no method %q", job.Op, req.Method)
		case req.Dump:
			stopProfile()
			err = dump(method, run, out)
		default:
			err = method(run)
			runtime.GC() // now, rather than during another engine's turn
			if err == nil {
				err = replies.Encode(run.Reply)
			}
		}
		if err != nil {
			return err
		}
	}
}

func dump(method Method, run *Run, out io.Writer) error {
	run.dump = out
	if err := method(run); err != nil {
		return err
	}
	if run.rows == nil {
		run.rows = ipc.NewWriter(out, ipc.WithSchema(arrow.NewSchema(nil, nil)))
	}
	return run.rows.Close()
}

// profile starts a CPU profile if path is set. Stopping it twice is harmless.
func profile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		f.Close()
	}, pprof.StartCPUProfile(f)
}
