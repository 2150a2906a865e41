package faulty

import (
	"context"
	"errors"
	"sync/atomic"
)

// The causes of the failures that the package makes.
var (
	ErrInjected = errors.New("injected fault")
	ErrFull     = errors.New("no space left on the machine")
	ErrKilled   = errors.New("the process was killed")
)

// An Op is a method of a store, or of one of its files.
type Op string

// The methods that can fail.
const (
	Open        Op = "open"
	ReadAt      Op = "read"
	Create      Op = "create"
	Write       Op = "write"
	Close       Op = "close" // of a writer
	Put         Op = "put"
	PutIfAbsent Op = "put-if-absent"
	SyncFolder  Op = "sync"
	Stat        Op = "stat"
	List        Op = "list" // once for each page of a few names
	Delete      Op = "delete"
)

// A Call is about to be made.
type Call struct {
	Op   Op
	Name string // relative to the store
}

// A Fault is a way for a call to fail. One that its [Op] does not have counts as [Refused].
type Fault string

// The faults.
const (
	None      Fault = ""
	Refused   Fault = "refused"    // it has no effect, and a PutIfAbsent says so
	ReplyLost Fault = "reply lost" // it has its effect, and fails all the same
	Torn      Fault = "torn"       // half of the bytes are read or written

	// These are for PutIfAbsent alone. After any fault, its file is not durable until the folder is synced.
	Dropped    Fault = "dropped"     // it has no effect, and does not say so
	Late       Fault = "late"        // it fails, and has its effect some calls later
	Repeated   Fault = "repeated"    // it is sent twice, and finds the name taken by itself
	NotDurable Fault = "not durable" // the file shows, and the error says that a crash may undo it
)

// maxLateness is the most calls, by any process, that overtake a late put.
const maxLateness = 24

// Faults returns the ways in which a method can fail.
func (op Op) Faults() []Fault {
	switch op {
	case PutIfAbsent:
		return []Fault{Refused, ReplyLost, Dropped, Late, Repeated, NotDurable}
	case Put, Delete:
		return []Fault{Refused, ReplyLost}
	case ReadAt, Write:
		return []Fault{Refused, Torn}
	}
	return []Fault{Refused}
}

// A Process is a user of a machine that meets faults, and can die.
type Process struct {
	m      *Machine
	boot   int
	inject func(Call) Fault
	killed atomic.Bool
}

// Start returns a process that asks inject, unless that is nil, about each of its calls. The
// function runs on the calling goroutine, and so perhaps several times at once. It may block to
// hold the call back, kill the process, or crash the machine.
func (m *Machine) Start(inject func(Call) Fault) *Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Process{m: m, boot: m.boot, inject: inject}
}

// Context returns a context under which the stores that are opened on the machine are the process's.
func (p *Process) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, p.m, p)
}

// Kill makes every later call of the process fail with [ErrKilled] and have no effect, so that it
// cannot tidy up. What it wrote stays, durable or not.
func (p *Process) Kill() { p.killed.Store(true) }

// Alive reports whether the process has been spared by Kill and by crashes.
func (p *Process) Alive() bool {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	return !p.deadLocked()
}

func (p *Process) deadLocked() bool { return p != nil && (p.killed.Load() || p.boot != p.m.boot) }
