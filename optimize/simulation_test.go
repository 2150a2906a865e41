package optimize_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store"
)

var (
	scheduleCount = flag.Uint64("schedules", 300, "how many schedules TestSimulation runs")
	firstSeed     = flag.Uint64("first-seed", 0, "the seed of its first schedule")
	traceCalls    = flag.Bool("trace-calls", false, "list every call to the store in the story of a failed schedule")
)

// simulationTotals show that the schedules do what they are meant to.
type simulationTotals struct {
	schedules, operations, calls, commits, races, conflicts, unknown int
	faults, kills, crashes, cleanups, vacuumed                       int
}

func (t *simulationTotals) count(d *deed) {
	t.operations++
	t.vacuumed += d.vacuumed
	if errors.Is(d.err, table.ErrConflict) {
		t.conflicts++
	} else if errors.Is(d.err, table.ErrOutcomeUnknown) {
		t.unknown++
	}
}

func (t *simulationTotals) add(o simulationTotals) {
	*t = simulationTotals{
		t.schedules + 1, t.operations + o.operations, t.calls + o.calls, t.commits + o.commits, t.races + o.races, t.conflicts + o.conflicts, t.unknown + o.unknown,
		t.faults + o.faults, t.kills + o.kills, t.crashes + o.crashes, t.cleanups + o.cleanups, t.vacuumed + o.vacuumed,
	}
}

func simulate(t *testing.T, seed uint64, scheme string) (s *schedule, err error) {
	synctest.Test(t, func(t *testing.T) { s, err = runSchedule(t.Context(), seed, scheme) })
	return s, err
}

// TestSimulation checks schedules of concurrent writers, upkeep and readers against a model.
// Odd seeds have a distant store.
func TestSimulation(t *testing.T) {
	const maxFailures = 10
	count := *scheduleCount
	if testing.Short() {
		count /= 5
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the heap is tiny, and each collection empties the pools
	var (
		next, failures atomic.Uint64
		mu             sync.Mutex
		totals         simulationTotals
	)
	t.Run("workers", func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("", func(t *testing.T) {
				t.Parallel()
				for n := next.Add(1); n <= count && failures.Load() < maxFailures; n = next.Add(1) {
					seed := *firstSeed + n - 1
					s, err := simulate(t, seed, "faulty")
					if err != nil {
						failures.Add(1)
						t.Errorf("-first-seed %d -schedules 1: %v\n%s", seed, err, strings.Join(s.trace, "\n"))
					}
					mu.Lock()
					totals.add(s.totals)
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("%+v", totals)
	if totals.schedules >= 300 && min(totals.conflicts, totals.unknown, totals.kills, totals.crashes, totals.cleanups, totals.vacuumed) == 0 {
		t.Error("something that the schedules are there to try never happened")
	}
}

// TestSimulationReplays allows for a few schedules that differ, since the order of files can
// follow their random names.
func TestSimulationReplays(t *testing.T) {
	const seeds = 20
	same := 0
	for seed := range uint64(seeds) {
		if first := must(simulate(t, seed, "faulty")); first.totals == must(simulate(t, seed, "faulty")).totals {
			same++
		}
	}
	if t.Logf("%d of %d schedules went the same way twice", same, seeds); same < seeds/2 {
		t.Fail()
	}
}

// A lyingStore breaks the contract of PutIfAbsent, by what it makes of the error from an honest one.
type lyingStore struct {
	store.Store
	lie putLie
}

type putLie func(ctx context.Context, s store.Store, name string, content io.WriterTo, err error) error

func (s lyingStore) Distant() bool { return store.IsDistant(s.Store) }

func (s lyingStore) SyncFolder(ctx context.Context, dir string) error {
	return store.SyncFolder(ctx, s.Store, dir)
}

func (s lyingStore) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	var data strings.Builder
	if _, err := content.WriteTo(&data); err != nil {
		return fmt.Errorf("%w (%w)", err, store.ErrNotStored)
	}
	if err := s.Store.PutIfAbsent(ctx, name, strings.NewReader(data.String())); err != nil {
		return s.lie(ctx, s.Store, name, strings.NewReader(data.String()), err)
	}
	return nil
}

// A forgetfulStore writes data through another handle than its commits, which so do not wait for it.
type forgetfulStore struct {
	lyingStore
	data store.Store
}

func (s forgetfulStore) Create(ctx context.Context, name string) (store.Writer, error) {
	return s.data.Create(ctx, name)
}

func TestSimulationCatchesPlantedFaults(t *testing.T) {
	honest := func(_ context.Context, _ store.Store, _ string, _ io.WriterTo, err error) error { return err }
	lying := func(lie putLie) func(s, other store.Store) store.Store {
		return func(s, _ store.Store) store.Store { return lyingStore{s, lie} }
	}
	for _, c := range []struct {
		name, finding string
		wrap          func(s, other store.Store) store.Store
	}{
		{"ignores-the-condition", "a commit is lost", lying(func(ctx context.Context, s store.Store, name string, content io.WriterTo, err error) error {
			if errors.Is(err, fs.ErrExist) && s.Delete(ctx, name) == nil {
				return s.PutIfAbsent(ctx, name, content)
			}
			return err
		})},
		{"acknowledges-before-the-commit-is-durable", "a commit is lost", lying(func(_ context.Context, _ store.Store, _ string, _ io.WriterTo, err error) error {
			if errors.Is(err, store.ErrNotDurable) {
				return nil
			}
			return err
		})},
		{"acknowledges-before-the-data-is-durable", "unreadable", func(s, other store.Store) store.Store { return forgetfulStore{lyingStore{s, honest}, other} }},
		{"never-syncs-a-folder", "a commit is lost", func(s, _ store.Store) store.Store { return struct{ store.Store }{s} }},
		{"denies-a-put-that-landed", "despite the error", lying(func(_ context.Context, _ store.Store, _ string, _ io.WriterTo, err error) error {
			if errors.Is(err, fs.ErrExist) {
				return err
			}
			return fmt.Errorf("%w (%w)", err, store.ErrNotStored)
		})},
	} {
		t.Run(c.name, func(t *testing.T) {
			store.Register(c.name, func(ctx context.Context, location string) (store.Store, error) {
				location = "faulty" + strings.TrimPrefix(location, c.name)
				return c.wrap(must(store.Open(ctx, location)), must(store.Open(ctx, location))), nil
			})
			const patience = 2000
			for seed := range uint64(patience) {
				if _, err := simulate(t, seed, c.name); err != nil && strings.Contains(err.Error(), c.finding) {
					t.Logf("caught by schedule %d: %v", seed+1, err)
					return
				}
			}
			t.Errorf("not caught in %d schedules", patience)
		})
	}
}
