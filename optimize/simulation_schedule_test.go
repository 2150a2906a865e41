package optimize_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/faulty"
)

const (
	simulatedRetention = 2 * oneDay // of both the log and the files

	// maxStall is how long all may stand still, once in a round. To stall for longer than the
	// retention is outside the promise.
	maxStall = 20 * time.Hour

	// longestBackOff outlasts any wait between tries, so that its random length has no bearing.
	longestBackOff = 130 * time.Millisecond
)

// A schedule is the life of one table, in a few rounds with hours or days between them. In a
// round several actors work at once, and the seed decides whose call to the store goes next and
// whether it fails. After each, the model catches up with the log.
type schedule struct {
	ctx      context.Context
	rand     *rand.Rand
	machine  *faulty.Machine
	location string
	actors   []*actor
	faults   float64 // the chance of one at each call
	patience float64 // the chance that the actor who made the last call makes the next

	mu               sync.Mutex // for all that follows, and the actors' flags
	model            simulationModel
	totals           simulationTotals
	pending          []pendingCall
	crashed, stalled bool // in this round
	fullFor          int  // calls until there is space again
	trace            []string
}

// An actor is a program that keeps its handle for as long as it lives.
type actor struct {
	id      int
	choices *rand.Rand // of what to do
	luck    *rand.Rand // in reads and writes of open files
	process *faulty.Process
	table   *table.Table
	working bool
	excused bool // its operation has met a fault, and so may fail
}

type pendingCall struct {
	faulty.Call
	actor *actor
	fault chan faulty.Fault
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// runSchedule must be called in a synctest bubble. The table is reached under the given scheme.
func runSchedule(ctx context.Context, seed uint64, scheme string) (*schedule, error) {
	r := rand.New(rand.NewPCG(seed, 1))
	s := &schedule{
		ctx: ctx, rand: r, machine: faulty.New(faulty.Options{Seed: seed, Distant: seed%2 == 1}),
		faults: pick(r, 0, 0.004, 0.01, 0.02), patience: pick(r, 0.3, 0.8, 0.95),
	}
	defer s.machine.Close()
	if scheme != "faulty" {
		s.faults = 0.03 // a planted fault is found sooner
	}
	s.location = scheme + strings.TrimPrefix(s.machine.Location(), "faulty")
	for id := range 3 {
		s.actors = append(s.actors, &actor{id: id, choices: rand.New(rand.NewPCG(r.Uint64(), 0)), luck: rand.New(rand.NewPCG(r.Uint64(), 0))})
	}
	if err := s.createTable(); err != nil {
		return s, err
	}
	for round := range pick(r, 2, 2, 3) {
		if round > 0 {
			time.Sleep(pick(r, time.Minute, 40*time.Hour, 3*oneDay, 4*oneDay))
		}
		s.logf("round %d at %v", round, time.Now().UTC())
		s.runRound()
		if err := s.audit(); err != nil {
			return s, err
		}
	}
	return s, s.finalAudit()
}

func (s *schedule) createTable() error {
	r := s.rand
	def := pick(r, table.Definition{}, table.Definition{}, table.Definition{PartitionBy: []string{"branch"}}, table.Definition{ClusterBy: []string{"id"}})
	properties := []string{
		fmt.Sprintf("delta.deletedFileRetentionDuration=interval %d days", simulatedRetention/oneDay),
		fmt.Sprintf("delta.logRetentionDuration=interval %d days", simulatedRetention/oneDay),
		fmt.Sprint("delta.checkpointInterval=", pick(r, 3, 5, 100, 100)),
	}
	for _, p := range []string{vectors, vectors, feed, rowIDs, v2Checkpoints, "delta.logCompactionInterval=2", "delta.enableInCommitTimestamps=true"} {
		if r.IntN(3) == 0 {
			properties = append(properties, p)
		}
	}
	s.logf("partitioned by %v, clustered by %v, with %v", def.PartitionBy, def.ClusterBy, properties)
	t, err := table.OpenOrCreate(s.ctx, s.location, ledgerDefinition(def, properties...))
	if err != nil {
		return err
	}
	rows := ledger{0: 1, 1: 1, 2: 1, 3: 1, 4: 1, 5: 1}
	s.model = simulationModel{versions: []modelVersion{{rows: rows}}, nextID: 6}
	return errorOf(t.Append(s.ctx, rows.rows()))
}

// logf adds to the story that is told if the schedule fails.
func (s *schedule) logf(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf(format, args...))
}

func (s *schedule) runRound() {
	s.crashed, s.stalled = false, false
	idle := s.rand.IntN(len(s.actors) + 2) // whose handle, if anyone's, falls behind
	for _, a := range s.actors {
		if a.id != idle {
			a.working = true
			go s.work(a, 1+s.rand.IntN(2))
			synctest.Wait()
		}
	}
	for last := s.actors[0]; s.await(); {
		last = s.release(last)
	}
	s.fullFor = 0
	s.machine.SetSpace(-1)
	s.machine.Settle()
}

// hold keeps a call waiting for its turn. Those on open files go straight ahead: no other actor
// can tell when they happen, and they may hold a mutex, for which synctest cannot wait.
func (s *schedule) hold(a *actor, c faulty.Call) faulty.Fault {
	s.mu.Lock()
	if c.Op == faulty.ReadAt || c.Op == faulty.Write {
		defer s.mu.Unlock()
		if a.luck.Float64() >= s.faults/2 {
			return faulty.None
		}
		return s.strike(a, c, pick(a.luck, c.Op.Faults()...))
	}
	call := pendingCall{c, a, make(chan faulty.Fault)}
	s.pending = append(s.pending, call)
	s.mu.Unlock()
	return <-call.fault
}

// await returns once every working actor has a call pending, or with false once none is left.
func (s *schedule) await() bool {
	for pause := time.Millisecond; ; pause = longestBackOff {
		time.Sleep(pause)
		synctest.Wait()
		s.mu.Lock()
		asleep := slices.ContainsFunc(s.actors, func(a *actor) bool {
			return a.working && !slices.ContainsFunc(s.pending, func(c pendingCall) bool { return c.actor == a })
		})
		waiting := len(s.pending)
		s.mu.Unlock()
		if !asleep {
			return waiting > 0
		}
	}
}

// release lets one call go ahead, and returns whose it was.
func (s *schedule) release(last *actor) *actor {
	s.mu.Lock()
	// Outside the log, names are random.
	logName := func(c pendingCall) string {
		if strings.HasPrefix(c.Name, "_delta_log/0") || strings.HasSuffix(c.Name, "_last_checkpoint") || c.Op == faulty.List {
			return c.Name
		}
		return ""
	}
	slices.SortStableFunc(s.pending, func(a, b pendingCall) int {
		return cmp.Or(a.actor.id-b.actor.id, cmp.Compare(a.Op, b.Op), cmp.Compare(logName(a), logName(b)))
	})
	var turns []int
	patient := s.rand.Float64() < s.patience && last.working
	for i, c := range s.pending {
		if !patient || c.actor == last {
			turns = append(turns, i)
		}
	}
	i := pick(s.rand, turns...)
	call := s.pending[i]
	s.pending = slices.Delete(s.pending, i, i+1)
	s.totals.calls++
	if call.Op == faulty.PutIfAbsent && errorOf(must(store.Open(s.ctx, s.machine.Location())).Stat(s.ctx, call.Name)) == nil {
		s.totals.races++
	}
	fault, stall := s.chooseFault(call)
	if *traceCalls {
		s.logf("  %d: %s %s", call.actor.id, call.Op, call.Name)
	}
	s.mu.Unlock()
	if stall > 0 {
		time.Sleep(stall)
	}
	call.fault <- fault
	return call.actor
}

const faultStall faulty.Fault = "stall"

func (s *schedule) chooseFault(c pendingCall) (_ faulty.Fault, stall time.Duration) {
	if s.fullFor > 0 {
		s.excuseAll()
		if s.fullFor--; s.fullFor == 0 {
			s.machine.SetSpace(-1)
		}
	}
	chance := s.faults
	if c.Op == faulty.PutIfAbsent {
		chance *= 12 // few calls, and those that matter most
	}
	if s.rand.Float64() >= chance || !c.actor.process.Alive() {
		return faulty.None, 0
	}
	if s.rand.IntN(3) > 0 {
		return s.strike(c.actor, c.Call, pick(s.rand, c.Op.Faults()...)), 0
	}
	switch s.strike(c.actor, c.Call, pick(s.rand, faultKill, faultCrash, faultCrash, faultFull, faultStall)) {
	case faultKill:
		s.totals.kills++
		c.actor.process.Kill()
	case faultCrash:
		s.crash()
	case faultFull:
		s.fullFor = 1 + s.rand.IntN(30)
		s.machine.SetSpace(s.rand.Int64N(2000))
		s.excuseAll()
	case faultStall:
		if !s.stalled {
			s.stalled, stall = true, time.Duration(s.rand.Int64N(int64(maxStall)))
			s.excuseAll() // whose time to learn an outcome may run out
		}
	}
	return faulty.None, stall
}

func (s *schedule) strike(a *actor, c faulty.Call, fault faulty.Fault) faulty.Fault {
	s.totals.faults++
	a.excused = true
	s.logf("%d: %s at %s %s", a.id, fault, c.Op, c.Name)
	return fault
}

func (s *schedule) crash() {
	s.totals.crashes++
	s.crashed = true
	s.machine.Crash()
	s.excuseAll()
}

func (s *schedule) excuseAll() {
	for _, a := range s.actors {
		a.excused = true
	}
}
