package harness

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/siltlake/silt/bench/internal/digest"
)

// A process is a running worker that has been given its job.
type process struct {
	methods []string

	engine string
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
	stop   func() error // ends the worker and waits for it; may be called again
}

// start returns once the worker has finished its set-up.
func (h *Harness) start(ctx context.Context, e *Engine, job Job, environment ...string) (*process, error) {
	if err := h.Ensure(ctx, job.Input, job.Table); err != nil {
		return nil, err
	}
	argv, err := e.Command(ctx)
	if err != nil {
		return nil, err
	}
	p := &process{engine: e.Name, cmd: exec.CommandContext(ctx, argv[0], argv[1:]...)}
	p.cmd.Stderr, p.cmd.Env = &p.stderr, append(p.cmd.Environ(), environment...)
	if p.in, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = bufio.NewReader(out)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.stop = sync.OnceValue(func() error {
		// Closing its output as well ends a worker that is in the middle of a dump.
		p.in.Close()
		out.Close()
		return p.cmd.Wait()
	})

	job.Predicate = Predicate(job.Where)
	reply, err := p.call(job)
	if err != nil {
		return nil, err
	}
	p.methods = reply.Methods
	return p, nil
}

func (p *process) run(method, table string) (Reply, error) {
	return p.call(Request{Method: method, Table: table})
}

func (p *process) call(message any) (reply Reply, err error) {
	if err := json.NewEncoder(p.in).Encode(message); err != nil {
		return reply, p.fail(err)
	}
	line, err := p.out.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &reply)
	}
	return reply, p.fail(err)
}

// digest runs the job, untimed, and checksums the rows that it gives.
func (p *process) digest(method, table string) (d digest.Digest, err error) {
	if err := json.NewEncoder(p.in).Encode(Request{Method: method, Table: table, Dump: true}); err != nil {
		return d, p.fail(err)
	}
	rows, err := ipc.NewReader(p.out)
	if err != nil {
		return d, p.fail(err)
	}
	defer rows.Release()
	for rows.Next() {
		if err := d.Add(rows.RecordBatch(), nil); err != nil {
			return d, err
		}
	}
	return d, p.fail(rows.Err())
}

// fail stops the worker if err is not nil, and adds the worker's own account.
func (p *process) fail(err error) error {
	if err == nil {
		return nil
	}
	if exit := p.stop(); exit != nil {
		return fmt.Errorf("%s: %w (%w)\n%s", p.engine, err, exit, strings.TrimSpace(p.stderr.String()))
	}
	return fmt.Errorf("%s: %w", p.engine, err)
}

func (p *process) close() { _ = p.stop() }
