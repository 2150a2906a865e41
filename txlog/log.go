// Package txlog owns a Delta table's versioned log: its actions, schema and
// table features, the snapshots that follow from them, checkpoints, and commits
// with their conflict detection. It never opens a data file.
//
// A [Snapshot] holds protocol, metadata, app versions and domains from the
// start, and reads the file list only when asked for it. The commits decide what
// a table is: checkpoints, compacted logs, checksum files and the
// _last_checkpoint hint are shortcuts, and one that cannot be read is passed over.
package txlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/siltlake/silt/txlog/store"
)

// Log is a handle on the log of one table. It is safe for concurrent use, and
// other handles and processes may use the same table at the same time.
type Log struct {
	store   store.Store
	distant bool
	latest  atomic.Pointer[Snapshot] // the newest seen, which Latest advances from

	// turn is held for one attempt at a commit, so that the goroutines of a
	// handle do not spend their syncs on racing each other.
	turn chan struct{}

	maintenance struct {
		sync.Mutex
		notBefore int64 // no checkpoint is due earlier: one was just written, or failed
	}
}

// New returns a handle on the table in s, which need not exist yet.
func New(s store.Store) *Log {
	return &Log{store: s, distant: store.IsDistant(s), turn: make(chan struct{}, 1)}
}

// Store returns the store that the table is in.
func (l *Log) Store() store.Store { return l.store }

// Latest returns the newest version, or [ErrNotFound]. After the first call it
// reads only the commits made since. If the table was replaced, it returns a
// snapshot of the new one.
func (l *Log) Latest(ctx context.Context) (*Snapshot, error) {
	known := l.latest.Load()
	if known != nil {
		s, err := l.advance(ctx, known, stateOnly, nil)
		if err == nil {
			l.remember(s)
			return s, nil
		}
		if !errors.Is(err, ErrStale) {
			return nil, err
		}
	}
	s, err := l.load(ctx, newest, map[string]bool{})
	if !l.latest.CompareAndSwap(known, s) && err == nil {
		l.remember(s)
	}
	return s, err
}

// LastSeen is [Log.Latest], but looks only if the handle has seen no version yet.
func (l *Log) LastSeen(ctx context.Context) (*Snapshot, error) {
	if s := l.latest.Load(); s != nil {
		return s, nil
	}
	return l.Latest(ctx)
}

// At returns the given version, or a [VersionError].
func (l *Log) At(ctx context.Context, version int64) (*Snapshot, error) {
	if s := l.latest.Load(); s != nil && s.version == version && l.confirm(ctx, s) == nil {
		return s, nil
	}
	return l.load(ctx, min(version, newest-1), map[string]bool{})
}

func (l *Log) remember(s *Snapshot) {
	for {
		known := l.latest.Load()
		if known != nil && known.version >= s.version || l.latest.CompareAndSwap(known, s) {
			return
		}
	}
}

// maxUnseen is how far behind a snapshot may be before loading afresh beats
// reading each commit in turn.
const maxUnseen = 100

// advance brings a snapshot to the end of the log by asking for one next commit
// after another, each of which it shows to visit, if that is not nil.
//
// A missing commit proves the end only if it was never there. Cleanup deletes
// oldest first, so it is enough that the commit we began at still stands
// afterwards; for engines that delete in another order, the hint is a second
// witness.
func (l *Log) advance(ctx context.Context, from *Snapshot, mode parseMode, visit func(*Commit) error) (*Snapshot, error) {
	if l.distant {
		return l.advanceByListing(ctx, from, mode, visit)
	}
	hint := l.readHint(ctx)
	if visit == nil && hint > from.version+maxUnseen {
		return nil, ErrStale
	}
	s := from
	for {
		e, chunks, err := l.read(ctx, commitEntry(s.version+1), mode)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err == nil {
			s, err = s.follow(e, chunks, visit)
		}
		if err != nil {
			return nil, l.unlessStale(ctx, from, err)
		}
	}
	if err := l.confirm(ctx, from); err != nil {
		return nil, err
	}
	if s != from {
		if err := s.seal(); err != nil {
			return nil, err
		}
	}
	return s, l.heed(ctx, s, hint)
}

// follow returns the snapshot one commit later, which it first shows to visit, if that is not nil.
func (s *Snapshot) follow(e entry, chunks []*chunk, visit func(*Commit) error) (_ *Snapshot, err error) {
	c := merge(chunks)
	if visit != nil {
		err = visit(&Commit{Version: e.version, Actions: c.Actions})
	}
	return s.next(e, c), err
}

// unlessStale returns what went wrong after a snapshot, unless that was about another table.
func (l *Log) unlessStale(ctx context.Context, from *Snapshot, err error) error {
	if stale := l.confirm(ctx, from); errors.Is(stale, ErrStale) {
		return stale
	}
	return err
}

// confirm checks that the file which made a snapshot is still in the log.
func (l *Log) confirm(ctx context.Context, s *Snapshot) error {
	e, err := l.readHead(ctx, s.anchor)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: version %d was cleaned up, or the table deleted", ErrStale, s.version)
	case err == nil && !e.same(s.anchor):
		return errReplaced
	}
	return err
}

var errReplaced = fmt.Errorf("%w: the table was replaced", ErrStale)

// heed acts on a hint read before s was found to be the end of the log.
func (l *Log) heed(ctx context.Context, s *Snapshot, hint int64) error {
	seg := s.segment.Load()
	if hint > s.version {
		ls, err := l.list(ctx, s.version+1, newest)
		if err != nil {
			return err
		}
		if ls.latest() > s.version+1 && !ls.has(ctx, l, s.version+1) {
			return fmt.Errorf("%w: the commits after version %d are gone", ErrStale, s.version)
		}
		return nil
	}
	if hint <= seg.start() || hint == seg.hint {
		return nil
	}
	// Moving to the newer checkpoint keeps what a long-lived handle holds small.
	moved := *seg
	if info, err := l.store.Stat(ctx, checkpointName(hint)); err == nil && info.Size > 0 {
		moved = seg.after(&checkpoint{version: hint, parts: []string{info.Name}})
	} else if ls, err := l.list(ctx, hint, hint); err == nil && len(ls.checkpoints) > 0 {
		moved = seg.after(ls.checkpoints[0])
	}
	moved.hint = hint
	s.segment.CompareAndSwap(seg, &moved)
	return nil
}
