package txlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// readError is the failure to read a file of the log, for which another way to
// the same version may exist.
type readError struct {
	file string // of a checkpoint, its first part
	err  error
}

func (e *readError) Error() string { return e.err.Error() }
func (e *readError) Unwrap() error { return e.err }

// avoidCause adds the file that err blames to avoid, and reports whether it is new there.
func avoidCause(ctx context.Context, err error, avoid map[string]bool) bool {
	cause, ok := errors.AsType[*readError](err)
	if !ok || avoid[cause.file] || ctx.Err() != nil {
		return false
	}
	avoid[cause.file] = true
	return true
}

// load builds a snapshot from a listing: first one that starts at the hint, then
// a full one, going around each shortcut that proves unreadable.
func (l *Log) load(ctx context.Context, version int64, avoid map[string]bool) (*Snapshot, error) {
	var unreadable error // says more than the gap that is found without the file
	ls, err := l.firstListing(ctx, version)
	for to := version; err == nil; {
		from := ls.from
		var s *Snapshot
		s, err = l.build(ctx, ls, version, avoid)
		switch {
		case err == nil || errors.Is(err, errors.ErrUnsupported) || ctx.Err() != nil:
			return s, err
		case avoidCause(ctx, err, avoid):
			if !errors.Is(err, fs.ErrNotExist) {
				unreadable = cmp.Or(unreadable, err)
			}
		case from > 0 || to != newest:
			from, to = 0, newest
		default:
			return nil, cmp.Or(unreadable, err)
		}
		ls, err = l.list(ctx, from, to)
	}
	return nil, err
}

func (l *Log) build(ctx context.Context, ls *listing, version int64, avoid map[string]bool) (*Snapshot, error) {
	earliest, latest := ls.earliest(), ls.latest()
	switch {
	case latest < 0:
		return nil, fmt.Errorf("%w at %s", ErrNotFound, l.store.Location())
	case version == newest:
		version = latest
	case version < 0 || version > latest:
		return nil, &VersionError{version, max(earliest, 0), latest}
	}
	base, entries, err := ls.plan(ctx, l, version, avoid)
	if err != nil {
		if version < earliest {
			err = &VersionError{version, earliest, latest}
		}
		return nil, err
	}
	s := &Snapshot{log: l, version: version}
	if err := s.readState(ctx, ls, base, entries); err != nil {
		return nil, err
	}
	seg := &segment{checkpoint: base, anchor: s.anchor, replay: newReplay(), hint: ls.from}
	for _, e := range entries {
		seg.last = &link{e, seg.last}
	}
	s.segment.Store(seg)
	return s, s.seal()
}

// readState finds a snapshot's anchor and state. It fills in the entries that it reads.
func (s *Snapshot) readState(ctx context.Context, ls *listing, base *checkpoint, entries []entry) error {
	l := s.log
	s.anchor = commitEntry(s.version)
	if _, listed := ls.find(s.version); !listed {
		if len(entries) > 0 {
			s.anchor.name = entries[len(entries)-1].name
		} else {
			s.anchor.name = base.parts[0]
		}
	}
	ctx, end := l.expect(ctx, append(ls.stateFiles(base, entries), s.anchor.name)...)
	defer end()
	var err error
	if s.anchor, err = l.readHead(ctx, s.anchor); err != nil {
		return err
	}
	if n := len(entries); n > 0 && entries[n-1].name == s.anchor.name {
		entries[n-1] = s.anchor
	}

	var (
		sum *checksum
		at  int64
	)
	if s.version > 0 || !s.anchor.whole() { // or else the whole log is at hand
		sum, at = l.findChecksum(ctx, ls, base, entries, s.anchor)
	}
	switch {
	case sum.complete():
		s.apply(&chunk{Actions: sum.actions()})
		s.totals = sum.totals()
		entries = entries[len(entries)-countAfter(entries, at):]
	case base != nil:
		c, err := l.readCheckpointState(ctx, base)
		if err != nil {
			return err
		}
		s.apply(c)
		if err := s.check(base.parts[0]); err != nil {
			return err
		}
	default:
		s.totals = &totals{}
	}
	for group := range slices.Chunk(entries, 1024) {
		chunks, err := l.readAll(ctx, group, stateOnly)
		if err != nil {
			return err
		}
		for _, c := range chunks {
			s.apply(merge(c))
		}
	}
	if sum != nil && at == s.version {
		s.totals = sum.totals()
	}
	return nil
}

// stateFiles returns the first files from which the state at the end of some entries is likely to come.
func (ls *listing) stateFiles(base *checkpoint, entries []entry) (names []string) {
	n := len(ls.checksums)
	switch {
	case n > 0 && (base == nil || ls.checksums[n-1].version >= base.version):
		sum := ls.checksums[n-1]
		names, entries = []string{sum.Name, commitName(sum.version)}, entries[len(entries)-countAfter(entries, sum.version):]
	case base != nil:
		names = []string{base.parts[0]}
	}
	for _, e := range entries[:min(len(entries), maxReads)] {
		names = append(names, e.name)
	}
	return names
}

func countAfter(entries []entry, version int64) int {
	n := 0
	for n < len(entries) && entries[len(entries)-1-n].version > version {
		n++
	}
	return n
}
