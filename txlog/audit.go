package txlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/txlog/store"
)

// An Audit is what [Log.Audit] found.
type Audit struct {
	Problems []Problem

	// Snapshot is the latest version, and Files are its own. Both are nil if it cannot be read.
	Snapshot *Snapshot
	Files    []Add

	Tombstones []Tombstone     // of the snapshot, and of all commits held
	Changes    map[int64][]CDC // by version
}

// Audit reads every file of the log, and holds each shortcut against a replay of the commits that
// shares no code with that of snapshots. It fails with [ErrStale] if cleanup gets in its way.
//
// A file that the store fails to deliver counts as unreadable, so the caller must watch the store
// for faults.
func (l *Log) Audit(ctx context.Context) (*Audit, error) {
	a := &auditor{log: l, Audit: Audit{Changes: map[int64][]CDC{}}, files: map[int64][]logFile{}}
	hint, err := l.readFile(ctx, hintName) // first, so that the listing has what it names
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	hinted := err == nil
	if a.listing, err = l.listEach(ctx, 0, newest, func(f logFile) { a.files[f.version] = append(a.files[f.version], f) }); err != nil {
		return nil, err
	}
	if a.latest() < 0 {
		return nil, fmt.Errorf("%w at %s", ErrNotFound, l.store.Location())
	}
	a.replay(ctx)
	a.grantExcuses()
	a.auditHint(ctx, hint, hinted)
	if err := a.auditLatest(ctx); err != nil {
		return nil, err
	}
	if a.overtaken {
		return nil, errLogMoved
	}
	return &a.Audit, ctx.Err()
}

var errLogMoved = fmt.Errorf("%w: the log changed while it was read", ErrStale)

const fromBackup = "restore it from a backup"

type auditor struct {
	Audit
	*listing
	log       *Log
	files     map[int64][]logFile // by version, even those that readers pass over
	excuses   []excuse
	overtaken bool // a file that was listed has gone

	model     *logModel // nil while the files so far do not make a version
	timestamp int64     // in-commit, of the version before; 0 if none
}

func (a *auditor) damage(kind ProblemKind, file, detail, next string) {
	a.Problems = append(a.Problems, Problem{Kind: kind, File: file, Detail: detail, NextStep: next})
}

func (a *auditor) leftover(kind ProblemKind, file, detail, next string) {
	a.Problems = append(a.Problems, Problem{Kind: kind, File: file, Detail: detail, NextStep: next, Harmless: true})
}

// unreadable returns why a file that was listed cannot be read.
func (a *auditor) unreadable(err error) string {
	a.overtaken = a.overtaken || errors.Is(err, fs.ErrNotExist)
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		err = corrupt.Err
	}
	return err.Error()
}

// replay goes through the versions, oldest first.
func (a *auditor) replay(ctx context.Context) {
	a.completeCommits(ctx)
	var last *logFile // the newest commit so far
	for versions := range slices.Chunk(slices.Sorted(maps.Keys(a.files)), maxReads) {
		commits := a.readCommits(ctx, versions)
		for i, version := range versions {
			if a.overtaken || ctx.Err() != nil {
				return
			}
			if at, held := a.find(version); held {
				if last != nil && last.version < version-1 {
					a.auditGap(*last, version)
				}
				last = &a.commits[at]
				a.auditCommit(version, commits[i])
			}
			a.auditCheckpoints(ctx, version)
			a.auditChecksum(ctx, version, commits[i])
			a.auditCompactions(ctx, version)
		}
	}
}

// completeCommits adds those that landed during the listing, and that it missed.
func (a *auditor) completeCommits(ctx context.Context) {
	for _, version := range slices.Sorted(maps.Keys(a.files)) {
		for ; version >= 0; version-- {
			at, listed := a.find(version)
			if listed {
				if _, ok := a.find(version - 1); ok {
					break
				}
				continue
			}
			info, err := a.log.store.Stat(ctx, commitName(version))
			if err != nil {
				break
			}
			f := parseName(info)
			a.commits, a.files[version] = slices.Insert(a.commits, at, f), append(a.files[version], f)
		}
	}
}

// A readCommit has a chunk or an error, unless its version has no commit.
type readCommit struct {
	entry
	*chunk
	err error
}

func (a *auditor) readCommits(ctx context.Context, versions []int64) []readCommit {
	commits := make([]readCommit, len(versions))
	_ = parallel.Limited(ctx, a.readers(), len(versions), func(ctx context.Context, i int) error {
		if _, held := a.find(versions[i]); held {
			var chunks []*chunk
			c := &commits[i]
			if c.entry, chunks, c.err = a.log.read(ctx, commitEntry(versions[i]), everything); c.err == nil {
				c.chunk = merge(chunks)
			}
		}
		return nil
	}) // only ctx can fail it
	return commits
}

func (a *auditor) readers() int {
	if a.log.distant {
		return maxReads
	}
	return runtime.GOMAXPROCS(0)
}

func (a *auditor) auditGap(before logFile, next int64) {
	detail := "it is missing, although earlier and later commits exist"
	if n := next - before.version - 1; n > 1 {
		detail = fmt.Sprintf("the %d commits from this one on are missing, although earlier and later ones exist", n)
	}
	a.damage(MissingCommit, commitName(before.version+1), detail, fromBackup)
	a.excuseIfExpired(before, next-1)
}

// An excuse is for the problem at an index, if log cleanup may delete a file from before it.
type excuse struct {
	problem int
	written time.Time
}

// excuseIfExpired allows for a cleanup that was stopped and had not deleted in order, as the cause
// of the last problem. That takes a checkpoint from some version on.
func (a *auditor) excuseIfExpired(f logFile, from int64) {
	if slices.ContainsFunc(a.checkpoints, func(c *checkpoint) bool { return c.version >= from }) {
		a.excuses = append(a.excuses, excuse{len(a.Problems) - 1, f.ModTime})
	}
}

// grantExcuses goes by the latest retention, as cleanup does.
func (a *auditor) grantExcuses() {
	m := a.modelAt(a.latest())
	for _, e := range a.excuses {
		if m != nil && m.metadata != nil && time.Since(e.written) > m.metadata.Configuration.LogRetention() {
			p := &a.Problems[e.problem]
			p.Harmless, p.NextStep = true, "its version has expired, and log cleanup deletes the rest"
		}
	}
}

func (a *auditor) auditCommit(version int64, c readCommit) {
	before := a.timestamp
	if a.timestamp = 0; version == 0 {
		a.model = newLogModel(-1)
	}
	if c.err != nil {
		a.damage(BadCommit, c.name, a.unreadable(c.err), fromBackup)
		return
	}
	for _, r := range c.Removes {
		a.Tombstones = append(a.Tombstones, Tombstone{r.Path, r.DeletionVector, r.DeletionTimestamp})
	}
	if len(c.CDCs) > 0 {
		a.Changes[version] = c.CDCs
	}
	if c.repeats {
		a.damage(BrokenRule, c.name, "it has more than one protocol or metaData action, and readers differ in which they take", "take out the wrong one")
	}
	m := a.modelAt(version - 1)
	if m == nil {
		return
	}
	if m.apply(version, c.chunk); m.check(c.name) != nil || !m.protocol.Supports("inCommitTimestamp") || !m.metadata.Configuration.flag(propICT) {
		return
	}
	const byNumber = "choose versions by number, not by time"
	switch a.timestamp = cmp.Or(c.Info, &CommitInfo{}).InCommitTimestamp; {
	case a.timestamp == 0:
		a.damage(BrokenRule, c.name, "it has no in-commit timestamp, which the table requires", byNumber)
	case a.timestamp <= before:
		a.damage(BrokenRule, c.name, fmt.Sprintf("its in-commit timestamp %d is not after the previous one, %d", a.timestamp, before), byNumber)
	}
}

// modelAt returns the replay if it has reached a version, or else nil.
func (a *auditor) modelAt(version int64) *logModel {
	if a.model == nil || a.model.version != version {
		return nil
	}
	return a.model
}

// auditLatest opens the table as a reader would.
func (a *auditor) auditLatest(ctx context.Context) error {
	if a.overtaken {
		return nil
	}
	var (
		files      []Add
		tombstones []Tombstone
	)
	s, err := a.log.At(ctx, a.latest())
	if err == nil {
		err = arrays.Each(s.Files(ctx), func(b *FileBatch) error {
			for i := range b.Len() {
				files = append(files, b.Add(i))
			}
			return nil
		})
	}
	if err == nil {
		tombstones, err = s.Tombstones(ctx)
	}
	_, cleaned := errors.AsType[*VersionError](err)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return err
	case err == nil:
		a.Snapshot, a.Files, a.Tombstones = s, files, append(a.Tombstones, tombstones...)
		a.auditFiles()
	case slices.ContainsFunc(a.Problems, func(p Problem) bool { return !p.Harmless }): // the cause is known
	case cleaned || errors.Is(err, ErrStale) || !a.has(ctx, a.log, a.latest()) && errors.Is(err, fs.ErrNotExist):
		return errLogMoved
	default:
		name := commitName(a.latest())
		if corrupt, ok := errors.AsType[*CorruptError](err); ok {
			name = corrupt.File
		}
		// A replay that got this far shows that the files were there a moment ago.
		_, listed := a.find(parseName(store.Info{Name: name}).version)
		if _, err := a.log.store.Stat(ctx, name); err != nil && (listed || a.modelAt(a.latest()) != nil) {
			return errLogMoved
		}
		a.damage(BadCommit, name, a.unreadable(err), fromBackup)
	}
	return nil
}

// auditFiles holds the live files to the protocol's rules.
func (a *auditor) auditFiles() {
	const rewrite = "restore a version from before it was added"
	seen := make(map[string]bool, len(a.Files))
	var numbered []*Add
	for i := range a.Files {
		add := &a.Files[i]
		name := store.Unescape(add.Path)
		if seen[name] {
			a.damage(BrokenRule, name, "it is in the table twice, and so are its rows", rewrite)
			continue
		}
		if seen[name] = true; add.DeletionVector != nil && !a.Snapshot.protocol.Supports("deletionVectors") {
			a.damage(BrokenRule, name, "it has a deletion vector, but the protocol lacks the feature deletionVectors", rewrite)
		}
		if rows, _ := add.NumRecords(); add.BaseRowID != nil && rows > 0 {
			numbered = append(numbered, add)
		} else if add.BaseRowID == nil && a.Snapshot.def.active("rowTracking") {
			a.damage(BrokenRule, name, "it has no row ids, although the table tracks rows", rewrite)
		}
	}
	if !a.Snapshot.protocol.Supports("rowTracking") || a.Snapshot.metadata.Configuration.flag(propRowTrackingPaused) {
		return
	}
	mark := rowIDMark{-1}
	_ = json.Unmarshal([]byte(a.Snapshot.domains[domainRowTracking]), &mark) // without one, every id is above it
	slices.SortStableFunc(numbered, func(x, y *Add) int { return cmp.Compare(*x.BaseRowID, *y.BaseRowID) })
	end, owner := int64(0), ""
	for _, add := range numbered {
		name := store.Unescape(add.Path)
		rows, _ := add.NumRecords()
		switch last := *add.BaseRowID + rows - 1; {
		case owner != "" && *add.BaseRowID < end:
			a.damage(BrokenRule, name, fmt.Sprintf("its row ids from %d on are also those of %s", *add.BaseRowID, owner), rewrite)
		case last > mark.HighWaterMark:
			a.damage(BrokenRule, name, fmt.Sprintf("its row ids end at %d, above the high-water mark of %d", last, mark.HighWaterMark), rewrite)
		default:
			end, owner = last+1, name
		}
	}
}
