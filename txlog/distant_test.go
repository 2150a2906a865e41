package txlog

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

// afar is a distant store, at whose next listing or opening of one name a test can step in.
type afar struct {
	*spy
	name   string // logDir for a listing
	before atomic.Pointer[func()]
}

func (*afar) Distant() bool { return true }

func (s *afar) reach(name string) {
	if name != s.name {
		return
	}
	if f := s.before.Swap(nil); f != nil {
		(*f)()
	}
}

func (s *afar) Open(ctx context.Context, name string) (store.File, error) {
	s.reach(name)
	return s.spy.Open(ctx, name)
}

func (s *afar) List(ctx context.Context, dir, from string) iter.Seq2[store.Info, error] {
	s.reach(dir)
	return s.spy.List(ctx, dir, from)
}

// stall makes the next call on a name wait, and then runs f.
func (s *afar) stall(name string, wait time.Duration, f func()) {
	s.name = name
	s.before.Store(new(func() {
		time.Sleep(wait)
		f()
	}))
}

// atADistance runs a test in fake time, with two handles on a table at version 2. The far one has
// just seen that this is the latest.
func atADistance(t *testing.T, test func(t *testing.T, near, far *fixture, link *afar)) {
	synctest.Test(t, func(t *testing.T) {
		near := newFixture(t).growTo(2)
		link := &afar{spy: &spy{Store: near.store.Store}}
		far := &fixture{t, link.spy, New(link)}
		far.snapshot()
		far.snapshot()
		link.take()
		test(t, near, far, link)
	})
}

func (f *fixture) commitUnlooked(tx Transaction) (Result, error) {
	return f.Commit(f.t.Context(), f.latest.Load(), tx)
}

func (f *fixture) replaceWith(paths ...string) {
	f.drop(func(logFile) bool { return true })
	other := f.reopen().create(testSchema(), nil)
	for _, path := range paths {
		other.commit(appending(path))
	}
}

func TestADistantCommitLooksAgainOnlyAfterAWhile(t *testing.T) {
	for wait, want := range map[time.Duration][]string{
		fresh - 1: {"commit 003.json", "open 002.json"},
		fresh:     {"commit 003.json", "list 002", "open 002.json", "open 002.json"},
	} {
		atADistance(t, func(t *testing.T, _, far *fixture, link *afar) {
			time.Sleep(wait)
			_, err := far.commitUnlooked(appending("a"))
			check(t, err)
			equal(t, link.take(), want)
		})
	}
}

func TestAFreshCommitStillMeetsItsRivals(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, _ *afar) {
		near.commit(removing("f1"))
		_, err := far.commitUnlooked(removing("f1"))
		wantError(t, err, ErrConflict)

		batch := appending("a")
		batch.App = &Txn{AppID: "app", Version: 1}
		far.snapshot()
		near.commit(batch)
		r, err := far.commitUnlooked(batch)
		check(t, err)
		equal(t, r.Replayed, true)
		equal(t, paths(t, near.snapshot()), []string{"f2", "a"})
	})
}

func TestTheNextDistantCommitWritesTheChecksum(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, _ *afar) {
		far.growTo(3)
		equal(t, near.exists(checksumName(3)), false)
		far.growTo(4)
		wantMessage(t, errors.New(near.content(checksumName(3))), `"tableSizeBytes":300,"numFiles":3`)

		far.snapshot()
		near.write(checksumName(4), "a rival's")
		_, err := far.commitUnlooked(appending("a"))
		check(t, err)
		equal(t, near.content(checksumName(4)), "a rival's")
	})
}

func TestADistantCommitThatStallsPastCleanupIsNotAcknowledged(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, link *afar) {
		link.put = func(name string, content io.WriterTo) error {
			time.Sleep(minLogRetention)
			near.growTo(5).fromCheckpoint()
			return link.Store.PutIfAbsent(t.Context(), name, content)
		}
		_, err := far.commitUnlooked(appending("a"))
		wantError(t, err, ErrOutcomeUnknown)
	})
}

func TestADistantCommitFillsNoHole(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, _ *afar) {
		near.growTo(4).drop(func(f logFile) bool { return f.version == 3 })
		time.Sleep(fresh)
		_, err := far.commitUnlooked(appending("a"))
		equal(t, errorAs[*CorruptError](t, err).File, commitName(3))
		equal(t, near.exists(commitName(3)), false)
	})
}

func TestADistantHandleOutlivesCleanup(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, _ *afar) {
		near.growTo(5).fromCheckpoint()
		time.Sleep(fresh)
		_, err := far.commitUnlooked(appending("a"))
		wantError(t, err, ErrStale)
		equal(t, paths(t, far.snapshot()), grown(5))
	})
}

func TestADistantHandleNeverMixesTwoTables(t *testing.T) {
	for _, name := range []string{logDir, commitName(3)} {
		atADistance(t, func(t *testing.T, near, far *fixture, link *afar) {
			near.growTo(3)
			link.stall(name, time.Millisecond, func() { near.replaceWith("a", "b", "c") })
			equal(t, paths(t, far.snapshot()), []string{"a", "b", "c"})
		})
	}
}

func TestADistantSnapshotNeverListsAnotherTablesFiles(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, link *afar) {
		link.stall(commitName(1), fresh, func() { near.replaceWith("a", "b") })
		wantError(t, filesError(t, far.snapshot()), ErrStale)
	})
}

func TestADistantCommitThatStallsIntoAnotherTableIsNotAcknowledged(t *testing.T) {
	atADistance(t, func(t *testing.T, near, far *fixture, link *afar) {
		link.put = func(name string, content io.WriterTo) error {
			time.Sleep(fresh)
			near.replaceWith("a", "b")
			return link.Store.PutIfAbsent(t.Context(), name, content)
		}
		_, err := far.commitUnlooked(appending("c"))
		wantError(t, err, ErrOutcomeUnknown)
	})
}
