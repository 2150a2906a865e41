package txlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"
)

// segment is one way to a version's files: a checkpoint, if any, and the entries
// after it. A segment never changes; the next version's extends it.
type segment struct {
	checkpoint *checkpoint
	last       *link
	anchor     entry // the newest file that the segment was made from
	replay     *replay
	hint       int64 // the last one acted on
}

type link struct {
	entry
	previous *link
}

// start returns the version of the checkpoint, or -1.
func (g *segment) start() int64 {
	if g.checkpoint == nil {
		return -1
	}
	return g.checkpoint.version
}

// since returns the entries after a version, oldest first.
func (g *segment) since(version int64) []entry {
	var entries []entry
	for k := g.last; k != nil && k.version > version; k = k.previous {
		entries = append(entries, k.entry)
	}
	slices.Reverse(entries)
	return entries
}

// after returns the segment that starts at a newer checkpoint. A compaction that
// spans the checkpoint does no harm: it repeats the last word on each file.
func (g *segment) after(c *checkpoint) segment {
	next := segment{checkpoint: c, anchor: g.anchor, replay: newReplay(), hint: g.hint}
	for _, e := range g.since(c.version) {
		next.last = &link{e, next.last}
	}
	return next
}

// replay reconciles the file actions that follow one checkpoint. It records at
// which version each action is superseded instead of dropping it, so that all the
// snapshots on that checkpoint share it, and each commit is replayed only once.
type replay struct {
	reading chan struct{} // held while entries are read and applied
	version int64         // the last applied; guarded by reading

	mu    sync.RWMutex
	runs  []*run
	files map[string]mention // by fileKey
}

// run is the file actions of one chunk.
type run struct {
	version int64
	adds    []Add
	removes []Remove
	until   []int64 // the version that supersedes each add, then each remove
}

type mention struct {
	first int64  // from this version on, the checkpoint's word on the file is void
	until *int64 // of the latest action
}

func newReplay() *replay { return &replay{reading: make(chan struct{}, 1), version: -1} }

// catchUp applies what the replay lacks of a snapshot's segment.
func (g *segment) catchUp(ctx context.Context, s *Snapshot) error {
	r := g.replay
	select {
	case r.reading <- struct{}{}:
		defer func() { <-r.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	entries := g.since(r.version)
	held := !slices.ContainsFunc(entries, func(e entry) bool { return !e.whole() })
	// Another table in the same place has files of the same names.
	suspect, early := !held || g.checkpoint != nil && g.checkpoint.cached.Load() == nil, ctx
	began := time.Now()
	if suspect {
		var end func()
		early, end = s.log.expect(ctx, g.anchor.name)
		defer end()
	}
	chunks, err := s.log.readAll(ctx, entries, filesOnly)
	if err != nil {
		return err
	}
	if suspect {
		if age(began) >= fresh {
			early = ctx // there was time to replace the table
		}
		if now, err := s.log.readHead(early, g.anchor); err != nil {
			return err
		} else if !now.same(g.anchor) {
			return &readError{g.anchor.name, errReplaced}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.files) == 0 {
		n := 0
		for _, c := range slices.Concat(chunks...) {
			n += len(c.Adds)
		}
		r.files = make(map[string]mention, n)
	}
	for i, e := range entries {
		r.applyLocked(e.version, chunks[i])
	}
	return nil
}

// applyLocked takes a commit's removes before its adds, since their order in the
// file means nothing.
func (r *replay) applyLocked(version int64, chunks []*chunk) {
	start := len(r.runs)
	for _, c := range chunks {
		if n := len(c.Adds) + len(c.Removes); n > 0 {
			r.runs = append(r.runs, &run{version, c.Adds, c.Removes, make([]int64, n)})
		}
	}
	note := func(key string, until *int64) {
		m, known := r.files[key]
		if known {
			*m.until = version
		} else {
			m.first = version
		}
		*until, m.until = newest, until
		r.files[key] = m
	}
	for _, u := range r.runs[start:] {
		for i := range u.removes {
			note(fileKey(u.removes[i].Path, u.removes[i].DeletionVector), &u.until[len(u.adds)+i])
		}
	}
	for _, u := range r.runs[start:] {
		for i := range u.adds {
			note(fileKey(u.adds[i].Path, u.adds[i].DeletionVector), &u.until[i])
		}
	}
	r.version = version
}

// standing returns the adds and removes that nothing up to a version supersedes.
func (r *replay) standing(version int64) (adds []*Add, removes []*Remove) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	adds = make([]*Add, 0, len(r.files))
	for _, u := range r.runs {
		if u.version > version {
			break
		}
		for i, until := range u.until {
			switch {
			case until <= version:
			case i < len(u.adds):
				adds = append(adds, &u.adds[i])
			default:
				removes = append(removes, &u.removes[i-len(u.adds)])
			}
		}
	}
	return adds, removes
}

// current returns those files of a checkpoint that are still live at a version.
func (r *replay) current(b *FileBatch, version int64) *FileBatch {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(r.runs) == 0 || r.runs[0].version > version {
		return b
	}
	return b.filter(func(i int) bool { return !r.mentionsLocked(b.key(i), version) })
}

// mentions reports whether a commit up to a version has an action for a file.
func (r *replay) mentions(key string, version int64) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.mentionsLocked(key, version)
}

func (r *replay) mentionsLocked(key string, version int64) bool {
	m, ok := r.files[key]
	return ok && m.first <= version
}

// detour gives a snapshot a segment without the file that cause blames. If there
// is none, it returns the error to report.
func (s *Snapshot) detour(ctx context.Context, cause error, avoid map[string]bool) error {
	if !avoidCause(ctx, cause, avoid) {
		return cause
	}
	other, err := s.log.load(ctx, s.version, avoid)
	_, cleaned := errors.AsType[*VersionError](err)
	switch {
	case (cleaned || errors.Is(err, ErrNotFound)) && errors.Is(cause, fs.ErrNotExist):
		return fmt.Errorf("%w: %w", ErrStale, err)
	case err != nil:
		return cause
	case other.metadata.ID != s.metadata.ID:
		return errReplaced
	}
	seg := *other.segment.Load()
	seg.hint = s.log.readHint(ctx) // which may name the very file
	s.segment.Store(&seg)
	return nil
}
