package optimize_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store/faulty"
)

// Besides the store's own faults, these can happen at any call.
const (
	faultCrash  faulty.Fault = "crash"
	faultKill   faulty.Fault = "kill"
	faultOutage faulty.Fault = "outage" // the call loses its reply, and all later ones fail
	faultFull   faulty.Fault = "full"
	faultCancel faulty.Fault = "cancel"
)

// TestFaultAtEachCall runs each operation once for every call that it makes to the store and
// every way in which that call can fail.
func TestFaultAtEachCall(t *testing.T) {
	sweepOperations(t, func(op faulty.Op) []faulty.Fault {
		switch op {
		case faulty.PutIfAbsent:
			return append(op.Faults(), faultOutage, faultFull, faultCancel)
		case faulty.Write, faulty.Put:
			return append(op.Faults(), faultFull)
		case faulty.ReadAt:
			return op.Faults()
		}
		return append(op.Faults(), faultCancel)
	})
}

// TestCrashAtEachCall stops each operation before each call that could change a file, by killing
// the process and by crashing the machine. Before any other call, the same files would be left.
func TestCrashAtEachCall(t *testing.T) {
	sweepOperations(t, func(op faulty.Op) []faulty.Fault {
		switch op {
		case faulty.Open, faulty.ReadAt, faulty.Stat, faulty.List:
			return nil
		}
		return []faulty.Fault{faultKill, faultCrash}
	})
}

func sweepOperations(t *testing.T, faults func(faulty.Op) []faulty.Fault) {
	for _, op := range faultedOperations() {
		for kind, distant := range map[string]bool{"near": false, "distant": true} {
			t.Run(op.name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { newSweep(t, op, distant).run(faults) })
			})
		}
	}
}

// A tableState is what a fresh handle finds. Where there is no table, the version is -1.
type tableState struct {
	version          int64
	rows, definition string
}

func stateAt(ctx context.Context, location string) (tableState, error) {
	t, err := table.Open(ctx, location)
	if errors.Is(err, table.ErrNotFound) {
		return tableState{version: -1}, nil
	} else if err != nil {
		return tableState{}, err
	}
	snap, err := t.Snapshot(ctx)
	if err != nil {
		return tableState{}, err
	}
	rows, err := readLedger(ctx, snap)
	m := snap.Log().Metadata()
	clustering, _ := snap.Domain("delta.clustering")
	return tableState{snap.Version(), rows.String(), fmt.Sprint(snap.Schema().NumFields(), m.PartitionColumns, len(m.Configuration), clustering)}, err
}

// A sweep tries one operation on many copies of one machine.
type sweep struct {
	*testing.T
	op            faultedOperation
	distant       bool
	start         *faulty.Machine
	before, after tableState
	trials        uint64
}

func newSweep(t *testing.T, op faultedOperation, distant bool) *sweep {
	s := &sweep{T: t, op: op, distant: distant, start: faulty.New(faulty.Options{})}
	t.Cleanup(s.start.Close)
	op.prepare(t.Context(), s.start.Location())
	s.before = must(stateAt(t.Context(), s.start.Location()+op.target()))
	return s
}

func (s *sweep) run(faults func(faulty.Op) []faulty.Fault) {
	// Calls may run side by side, so each is known by its rank among those of its kind.
	calls, err := s.try("", 0, faulty.None)
	if err != nil {
		s.Fatalf("with no fault: %v", err)
	}
	for op, n := range calls {
		for _, fault := range faults(op) {
			for rank := range n {
				if testing.Short() && rand.N(20) > 0 {
					continue
				}
				if _, err := s.try(op, rank, fault); err != nil {
					s.Fatalf("%s at %s %d of %d: %v", fault, op, rank+1, n, err)
				}
			}
		}
	}
	s.Logf("%d trials", s.trials)
}

// A trial is one run of the operation, with one fault.
type trial struct {
	machine *faulty.Machine
	process *faulty.Process
	cancel  func()
	op      faulty.Op
	rank    int
	fault   faulty.Fault

	mu           sync.Mutex
	calls        map[faulty.Op]int
	struck, over bool
}

func (t *trial) inject(c faulty.Call) faulty.Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return faulty.None
	}
	t.calls[c.Op]++
	if t.struck && t.fault == faultOutage {
		return faulty.Dropped
	} else if c.Op != t.op || t.calls[c.Op] != t.rank+1 {
		return faulty.None
	}
	switch t.struck = true; t.fault {
	case faultCrash:
		t.machine.Crash()
	case faultKill:
		t.process.Kill()
	case faultFull:
		t.machine.SetSpace(3)
	case faultCancel:
		t.cancel()
	case faultOutage:
		return faulty.ReplyLost
	default:
		return t.fault
	}
	return faulty.None
}

// end lets the store work again.
func (t *trial) end() {
	synctest.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
	t.machine.SetSpace(-1)
	t.machine.Settle()
}

// try makes a trial, and returns the calls made and any broken promise.
func (s *sweep) try(op faulty.Op, rank int, fault faulty.Fault) (map[faulty.Op]int, error) {
	s.trials++
	m := s.start.Copy(faulty.Options{Seed: s.trials, Distant: s.distant})
	defer m.Close()
	ctx, location := s.Context(), m.Location()+s.op.target()
	cancellable, stop := context.WithCancel(ctx)
	defer stop()
	t := &trial{machine: m, cancel: stop, op: op, rank: rank, fault: fault, calls: map[faulty.Op]int{}}
	t.process = m.Start(t.inject)
	user := &faultedUser{root: m.Location()}

	outcome := s.op.run(t.process.Context(cancellable), user)
	t.end()
	state, err := stateAt(ctx, location)
	if fault == faulty.None {
		if s.after = state; outcome != nil || state.rows != s.op.rows {
			return nil, fmt.Errorf("got the rows %q and %w, want %q", state.rows, errors.Join(outcome, err), s.op.rows)
		}
	}
	if err != nil || !s.allows(state, outcome) {
		return nil, fmt.Errorf("after the outcome %q the table is %v (error %q); it was %v, and is to be %v", fmt.Sprint(outcome), state, fmt.Sprint(err), s.before, s.after)
	}

	if outcome != nil {
		if !t.process.Alive() {
			if err := s.harm(ctx, location, state); err != nil {
				return nil, err
			}
			user = &faultedUser{root: m.Location()}
		}
		// A handle that is still alive is used again, to show that the fault has not spoiled it.
		if state == s.before || s.op.stepped || s.op.idempotent {
			if err := s.op.run(ctx, user); err != nil {
				return nil, fmt.Errorf("after the error %w, running it again: %w", outcome, err)
			}
			// Upkeep may have found the work done, and so have committed and promised nothing.
			if !s.op.stepped {
				outcome = nil
			}
		}
	}
	m.Crash()
	if state, err = stateAt(ctx, location); err != nil || !s.allows(state, outcome) {
		return nil, fmt.Errorf("after the outcome %q and a later crash, the table is %v (error %q), want %v", fmt.Sprint(outcome), state, fmt.Sprint(err), s.after)
	}
	return t.calls, s.harm(ctx, location, state)
}

// allows reports whether an outcome may leave the table in a state.
func (s *sweep) allows(state tableState, outcome error) bool {
	switch {
	case errors.Is(outcome, errWrongAnswer):
		return false
	case s.op.stepped:
		least := s.before.version
		if outcome == nil && s.after.version > least {
			least++
		}
		return state.version >= least && state.rows == s.before.rows && state.definition == s.before.definition
	case outcome == nil:
		return state == s.after
	}
	return state == s.before || state == s.after && errors.Is(outcome, table.ErrOutcomeUnknown)
}

func (s *sweep) harm(ctx context.Context, location string, state tableState) error {
	if state.version < 0 {
		return nil
	}
	return findHarm(ctx, location)
}
