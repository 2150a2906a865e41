package txlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

const (
	maxPutTries = 6 // at one version, while the store leaves the outcome open

	// afterthought bounds what must go on although the caller has cancelled:
	// learning whether a commit landed.
	afterthought = 30 * time.Second
)

// Result is the outcome of a commit that did not fail.
type Result struct {
	// Snapshot is the version committed, or for a replay one that has the app version.
	Snapshot *Snapshot

	// Replayed means that the transaction's App was committed before, and so
	// nothing was now. Its data files are the caller's to delete.
	Replayed bool

	// Maintenance is what went wrong with the checksum, checkpoint or log cleanup
	// that follow a commit. The commit stands, and a later one tries again.
	Maintenance error
}

// Commit appends tx to the log, as the version after base or after the commits
// that came first and do not conflict with it. It retries for as long as ctx
// allows. A nil base creates the table.
//
// When it returns nil, the commit and the files written through the log's store
// are durable. After an error the commit is certainly not in the log, unless the
// error matches [ErrOutcomeUnknown].
func (l *Log) Commit(ctx context.Context, base *Snapshot, tx Transaction) (Result, error) {
	c := committer{log: l, tx: tx, prev: base}
	if base == nil {
		c.prev = &Snapshot{log: l, version: -1, state: state{totals: &totals{}}}
		c.prev.segment.Store(&segment{replay: newReplay()})
	} else if base.log != l || base.pending != nil {
		return Result{}, errors.New("the snapshot belongs to another Log, or to a transaction")
	}
	c.readVersion = c.prev.version
	if tx.App != nil && base != nil {
		if version, ok := base.AppVersion(tx.App.AppID); ok && version >= tx.App.Version {
			return l.replayed(ctx, base)
		}
	}
	for attempt := 0; ; attempt++ {
		result, err := c.try(ctx)
		if err == nil && !result.Replayed {
			result.Maintenance = c.maintain(ctx, result.Snapshot)
		}
		if !errors.Is(err, errLostRace) {
			return result, err
		}
		if err := backOff(ctx, attempt); err != nil {
			return Result{}, err
		}
	}
}

// Sync makes the commits that the log shows durable. It is for vouching for one that another call
// made, whose writer may have died before it reached the disk.
func (l *Log) Sync(ctx context.Context) error { return store.SyncFolder(ctx, l.store, logDir) }

func (l *Log) replayed(ctx context.Context, s *Snapshot) (Result, error) {
	if err := l.Sync(ctx); err != nil {
		return Result{}, err
	}
	return Result{Snapshot: s, Replayed: true}, nil
}

var errLostRace = errors.New("another commit took the version")

// committer carries a transaction from one attempt to the next.
type committer struct {
	log         *Log
	tx          Transaction
	readVersion int64
	prev        *Snapshot   // the latest version that tx is known to be able to follow
	info        *CommitInfo // of the last attempt
	quick       bool        // the last attempt left its checksum to the next commit
}

func (c *committer) try(ctx context.Context) (Result, error) {
	l := c.log
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	if replayed, err := c.rebase(ctx); err != nil {
		return Result{}, err
	} else if replayed {
		return l.replayed(ctx, c.prev)
	}

	if c.tx.Prepare != nil {
		if err := c.tx.Prepare(ctx, &c.tx); err != nil {
			return Result{}, err
		}
	}
	actions, err := c.tx.actions(ctx, c.prev, c.readVersion)
	if err != nil {
		return Result{}, err
	}
	data, err := actions.encode()
	if err != nil {
		return Result{}, err
	}
	e := commitEntry(c.prev.version + 1)
	e.head, e.size = bytes.Clone(data[:min(len(data), headSize)]), int64(len(data))
	s := c.prev.next(e, &chunk{Actions: *actions})
	if err := s.seal(); err != nil {
		return Result{}, err
	}
	c.info, c.quick = actions.Info, e.whole() && l.isFresh(c.prev)
	if s.version == 0 {
		if err := l.put(ctx, e, data); err != nil {
			return Result{}, err
		}
		l.latest.Store(s)
		return Result{Snapshot: s}, nil
	}
	confirm, end := l.beside(ctx, c.prev)
	defer end()
	if err := l.put(ctx, e, data); err != nil {
		return Result{}, err
	}
	// Had this process stalled since rebase, cleanup could have freed the name.
	if err := confirm(); errors.Is(err, ErrStale) {
		return Result{}, fmt.Errorf("%w: the log was cleaned up or replaced while version %d was written", ErrOutcomeUnknown, e.version)
	}
	l.remember(s)
	return Result{Snapshot: s}, nil
}

// rebase moves the transaction past the commits that it has not seen.
func (c *committer) rebase(ctx context.Context) (replayed bool, err error) {
	if c.prev.version < 0 {
		return false, c.log.checkAbsent(ctx)
	}
	if c.info == nil && c.log.isFresh(c.prev) {
		return false, nil
	}
	mode := stateOnly
	if c.tx.Rebase != nil || len(c.tx.Removes) > 0 {
		mode = everything
	}
	// A conflict does not end the search: a later winner may be this very batch.
	// Another version of the app is a conflict even if it is higher, since two
	// writers are then running under one id.
	var conflict error
	s, err := c.log.advance(ctx, c.prev, mode, func(winner *Commit) error {
		app := c.tx.App
		if app != nil && slices.ContainsFunc(winner.Txns, func(t Txn) bool { return t.AppID == app.AppID && t.Version == app.Version }) {
			replayed = true
		}
		if conflict == nil && !replayed {
			conflict = c.tx.conflict(ctx, winner, c.prev.def)
		}
		if app == nil {
			return conflict
		}
		return nil
	})
	if err == nil && !replayed {
		err = conflict
	}
	if err != nil {
		return false, err
	}
	if c.prev = s; c.log.distant {
		return replayed, nil // a listing shows any hole
	}
	return replayed, c.log.checkNoHole(ctx, s.version+1)
}

// checkNoHole refuses a version that is free only because its commit was lost.
// Filling the hole would hide the damage for good.
func (l *Log) checkNoHole(ctx context.Context, version int64) error {
	if _, err := l.store.Stat(ctx, commitName(version+1)); err != nil {
		return nil
	}
	if _, err := l.store.Stat(ctx, commitName(version)); errors.Is(err, fs.ErrNotExist) {
		return missingCommit(commitName(version))
	}
	return nil
}

func missingCommit(name string) error {
	return &CorruptError{File: name, Err: errors.New("it is missing, although later commits exist")}
}

// checkAbsent lists the log, since a table's version 0 may have been cleaned up.
func (l *Log) checkAbsent(ctx context.Context) error {
	for info, err := range l.store.List(ctx, logDir, versionPrefix(0)) {
		if err != nil {
			return err
		}
		if kind := parseName(info).kind; kind == commitFile || kind == checkpointFile {
			creation := Commit{}
			if info, err := l.commitInfo(ctx, commitEntry(0)); err == nil {
				creation.Info = &info
			}
			return creation.Conflict(ConcurrentCreate, l.store.Location())
		}
	}
	return nil
}

// put writes a commit and learns whether it landed. A store may lose the reply
// to a write, or report a write that it retried itself as taken, so whatever is
// found under the name is compared with ours, which has a unique txnId at its head.
func (l *Log) put(ctx context.Context, e entry, data []byte) error {
	err := ctx.Err()
	if err != nil {
		return err
	}
	open := false // whether some try may have landed, or may yet
	for try := range maxPutTries {
		err = l.store.PutIfAbsent(ctx, e.name, bytes.NewReader(data))
		taken, refused := errors.Is(err, fs.ErrExist), errors.Is(err, store.ErrNotStored)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, store.ErrNotDurable):
			return fmt.Errorf("%w: version %d: %w", ErrOutcomeUnknown, e.version, err)
		case refused && !open:
			return fmt.Errorf("commit version %d: %w", e.version, err)
		}
		readCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterthought)
		found, readErr := l.readHead(readCtx, e)
		cancel()
		if readErr == nil {
			if !found.same(e) {
				return errLostRace
			} else if err := l.Sync(context.WithoutCancel(ctx)); err != nil {
				return fmt.Errorf("%w: version %d: %w", ErrOutcomeUnknown, e.version, err)
			}
			return nil
		}
		open = open || !taken || !errors.Is(readErr, fs.ErrNotExist)
		if backOff(ctx, try+2) != nil {
			break
		}
	}
	if open {
		return fmt.Errorf("%w: look for version %d in the history before trying again: %w", ErrOutcomeUnknown, e.version, err)
	}
	return fmt.Errorf("commit version %d: the store refuses the name but has no such file: %w", e.version, err)
}

// backOff sleeps for a random time, whose bound doubles with each attempt from
// about one local commit to about one in an object store.
func backOff(ctx context.Context, attempt int) error {
	select {
	case <-time.After(rand.N(time.Millisecond << min(attempt, 7))):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// maintain does what follows a commit.
func (c *committer) maintain(ctx context.Context, s *Snapshot) error {
	// The checkpoint comes first because it counts the files, if need be.
	err := errors.Join(c.log.checkpointIfDue(ctx, s), c.log.compactIfDue(ctx, s))
	if c.quick && s.counted.Load() == nil {
		return err
	}
	return errors.Join(err, c.log.writeChecksum(ctx, s, c.info))
}

// checkpointIfDue writes a checkpoint once a multiple of the interval has passed
// without one, so that one missed through a crash is made up.
func (l *Log) checkpointIfDue(ctx context.Context, s *Snapshot) error {
	interval := s.metadata.Configuration.CheckpointInterval()
	if s.version/interval <= max(s.segment.Load().start(), 0)/interval {
		return nil
	}
	m := &l.maintenance
	if !m.TryLock() {
		return nil
	}
	defer m.Unlock()
	if s.version < m.notBefore && m.notBefore-s.version <= interval {
		return nil
	}
	if err := l.Checkpoint(ctx, s); err != nil {
		m.notBefore = s.version + min(interval, 10)
		return err
	}
	m.notBefore = (s.version/interval + 1) * interval
	return nil
}
