package optimize

import (
	"cmp"
	"context"
	"errors"

	"github.com/siltlake/silt/table"
)

// Options adjust [Run]. By default it clusters a clustered table, and compacts any other.
type Options struct {
	// Full does away with tiers. It clusters all rows anew, also those in the order of earlier
	// columns or of another engine, or compacts all small files. It spares only cubes that would
	// come out the same: those without deleted rows that are full or alone.
	Full bool

	// ZOrderBy orders each partition of a table that is not clustered by up to four columns.
	ZOrderBy []string

	// Purge instead rewrites just the files that hold deleted rows or dropped columns.
	Purge bool

	// Where keeps to some partitions, by a condition on partition columns.
	Where table.Expr

	// DryRun changes nothing. The result tells what would be read.
	DryRun bool

	// MemoryLimit is as for [table.MemoryLimit].
	MemoryLimit int64

	// StepSize is how many bytes of files one commit rewrites, and so the size of a full cube.
	// The default is 64 times delta.targetFileSize, and at least 1 GiB.
	StepSize int64

	// Progress, if set, gets the result so far after each commit.
	Progress func(Result)

	// worthPurging makes Purge go by deleted rows alone, and only where they are many.
	worthPurging bool
}

// Result describes what [Run] has committed.
type Result struct {
	Version int64 // of the last commit, or the latest if there was none
	Commits int

	RemovedFiles, RemovedBytes int64
	AddedFiles, AddedBytes     int64
	Rows                       int64 // that were moved
	PurgedRows                 int64 // that vectors had deleted, and the new files lack

	// Maintenance is as in [table.Result].
	Maintenance error
}

// Run is OPTIMIZE: it moves rows into files that are quicker to read. The rows, their ids and the
// change feed stay as they are.
//
// It is incremental. Rows merge only with about as many others or more, so a small append costs a
// small rewrite, and with no new rows nothing is committed.
//
// It commits in steps, which stand even if a later one fails, as the result then tells. Concurrent
// writes go ahead: rows that they delete meanwhile are deleted from the new files too, and files
// that they add are left to the next run.
func Run(ctx context.Context, t *table.Table, opts Options) (res Result, _ error) {
	if err := opts.check(); err != nil {
		return res, err
	}
	opts.MemoryLimit = cmp.Or(opts.MemoryLimit, table.DefaultMemoryLimit)
	p := planner{Options: opts, store: t.Log().Store()}
	for conflicts := 0; ; {
		snap, err := t.Log().Latest(ctx)
		if err != nil {
			return res, err
		}
		if res.Commits == 0 {
			res.Version = snap.Version()
		}
		plan, err := p.plan(ctx, snap)
		if err != nil || len(plan.groups) == 0 {
			return res, err
		}
		if opts.DryRun {
			res.count(plan.groups)
			return res, nil
		}
		s := &step{plan: plan.firstStep(), log: t.Log(), Options: opts}
		committed, err := s.run(ctx)
		if overtaken(ctx, t.Log(), snap, err) && conflicts < maxConflicts {
			conflicts++
			continue
		}
		if err != nil {
			return res, err
		}
		p.record(s.groups)
		res.count(s.groups)
		res.Version, res.Maintenance, conflicts = committed.Snapshot.Version(), committed.Maintenance, 0
		if res.Commits++; opts.Progress != nil {
			opts.Progress(res)
		}
	}
}

func (o Options) check() error {
	switch {
	case o.MemoryLimit < 0 || o.StepSize < 0:
		return errors.New("the memory limit or the step size is negative: leave it out for the default")
	case o.Purge && (o.Full || len(o.ZOrderBy) > 0):
		return errors.New("a purge keeps rows in their order: run it by itself")
	}
	return nil
}

func (r *Result) count(groups []*group) {
	for _, g := range groups {
		for _, f := range g.files {
			r.RemovedFiles, r.RemovedBytes = r.RemovedFiles+1, r.RemovedBytes+f.Size
			r.Rows, r.PurgedRows = r.Rows+f.rows, r.PurgedRows+f.deletedRows()
		}
		for _, add := range g.adds {
			r.AddedFiles, r.AddedBytes = r.AddedFiles+1, r.AddedBytes+add.Size
		}
	}
}
