package txlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

// In a distant store, what counts is how many calls must wait for one another. So a Log there asks
// for all that it can foresee at once, and finds new commits by one listing.
const (
	// fresh is how long after a snapshot was seen to be the latest a commit may build on it without
	// looking again. Cleanup cannot have freed the name of a commit made since.
	fresh = time.Second

	// shortLog is a version up to which the whole log is likely to fit one page of a listing.
	shortLog = 400
)

// An early is a file whose opening has begun before it is needed.
type early struct {
	done chan struct{}
	file store.File
	err  error
}

type earlyKey struct{}

// expect starts to open files of a distant store. Under the context that it returns, the first
// [Log.open] of each gets that file, which may so be as old as this call.
func (l *Log) expect(ctx context.Context, names ...string) (_ context.Context, end func()) {
	if !l.distant {
		return ctx, func() {}
	}
	opening, cancel := context.WithCancel(ctx)
	files := new(sync.Map)
	for _, name := range names {
		e := &early{done: make(chan struct{})}
		if _, twice := files.LoadOrStore(name, e); !twice {
			go func() {
				defer close(e.done)
				e.file, e.err = l.store.Open(opening, name)
			}()
		}
	}
	return context.WithValue(ctx, earlyKey{}, files), func() {
		cancel()
		for _, unused := range files.Range {
			e := unused.(*early)
			if <-e.done; e.err == nil {
				e.file.Close()
			}
		}
	}
}

func (l *Log) open(ctx context.Context, name string) (store.File, error) {
	if files, ok := ctx.Value(earlyKey{}).(*sync.Map); ok {
		if found, ok := files.LoadAndDelete(name); ok {
			e := found.(*early)
			<-e.done
			return e.file, e.err
		}
	}
	return l.store.Open(ctx, name)
}

// firstListing lists the log from the hint on, or all of one that is short.
func (l *Log) firstListing(ctx context.Context, version int64) (*listing, error) {
	var (
		whole   *listing
		err     error
		listing sync.WaitGroup
	)
	guess, cancel := context.WithCancel(ctx)
	defer listing.Wait()
	defer cancel()
	if l.distant {
		listing.Go(func() { whole, err = l.list(guess, 0, version) })
	}
	from := l.readHint(ctx)
	if from < 0 || from > version {
		from = 0
	}
	if !l.distant || from > shortLog {
		cancel()
		return l.list(ctx, from, version)
	}
	listing.Wait()
	return whole, err
}

// advanceByListing is [Log.advance] in a distant store. A listing needs no witness, since cleanup
// leaves the latest version.
func (l *Log) advanceByListing(ctx context.Context, from *Snapshot, mode parseMode, visit func(*Commit) error) (*Snapshot, error) {
	began := time.Now()
	early, end := l.expect(ctx, from.anchor.name)
	defer end()
	ls, err := l.list(ctx, from.version, newest)
	if err := cmp.Or(err, l.confirm(early, from)); err != nil {
		return nil, err
	}
	var newer *checkpoint
	if n := len(ls.checkpoints); n > 0 && ls.checkpoints[n-1].version > from.segment.Load().start() {
		newer = ls.checkpoints[n-1]
	}
	if visit == nil && newer != nil && newer.version > from.version+maxUnseen {
		return nil, ErrStale
	}
	s := from
	for s.version < ls.latest() {
		entries := make([]entry, min(ls.latest()-s.version, maxReads))
		for i := range entries {
			entries[i] = commitEntry(s.version + 1 + int64(i))
		}
		chunks, err := l.readAll(ctx, entries, mode)
		if cause, ok := errors.AsType[*readError](err); ok && errors.Is(err, fs.ErrNotExist) {
			if err = missingCommit(cause.file); newer != nil && commitName(newer.version) >= cause.file {
				err = fmt.Errorf("%w: the commits after version %d are gone", ErrStale, s.version)
			}
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			s, err = s.follow(entries[i], chunks[i], visit)
		}
		if err != nil {
			return nil, l.unlessStale(ctx, from, err)
		}
	}
	if s != from {
		// The commits may be those of a table that has taken the place of this one since.
		if err := cmp.Or(l.confirm(ctx, from), s.seal()); err != nil {
			return nil, err
		}
	}
	if seg := s.segment.Load(); newer != nil && newer.version != seg.hint {
		moved := seg.after(newer)
		moved.hint = newer.version
		s.segment.CompareAndSwap(seg, &moved)
	}
	summed := slices.ContainsFunc(ls.checksums, func(f logFile) bool { return f.version == s.version })
	s.sighting.Store(&sighting{began, summed})
	return s, nil
}

// A sighting is a listing that ended with a snapshot's version.
type sighting struct {
	at     time.Time // when it began
	summed bool      // it showed a checksum of that version
}

// age goes by the wall clock too, since the monotonic one stands still while a machine sleeps.
func age(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// isFresh reports whether s was the latest version a moment ago.
func (l *Log) isFresh(s *Snapshot) bool {
	seen := s.sighting.Load()
	return seen != nil && age(seen.at) < fresh && l.latest.Load() == s
}

// beside returns the [Log.confirm] of prev that must follow the put of the next commit.
//
// In a distant store it uses the time of that put. It writes the checksum that prev's writer left,
// and confirms early, which is as good unless there was time to clean up or replace the table.
func (l *Log) beside(ctx context.Context, prev *Snapshot) (confirm func() error, end func()) {
	afterwards, seen := context.WithoutCancel(ctx), prev.sighting.Load()
	if seen == nil {
		return func() error { return l.confirm(afterwards, prev) }, func() {}
	}
	var summing sync.WaitGroup
	if !seen.summed && prev.anchor.whole() && prev.anchor.name == commitName(prev.version) {
		summing.Go(func() {
			if info, err := l.commitInfo(ctx, prev.anchor); err == nil && info.EngineInfo == engineInfo {
				_ = l.writeChecksum(ctx, prev, &info) // readers do without it
			}
		})
	}
	began := time.Now()
	early, endEarly := l.expect(afterwards, prev.anchor.name)
	confirm = func() error {
		if age(began) < fresh && age(seen.at) < minLogRetention/2 {
			return l.confirm(early, prev)
		}
		return l.confirm(afterwards, prev)
	}
	return confirm, func() {
		endEarly()
		summing.Wait()
	}
}
