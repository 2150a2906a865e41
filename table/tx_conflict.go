package table

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A read is a set of rows, present or future, on which a transaction depends.
type read struct {
	filter    *expr.Expr
	partition func(map[string]any) bool

	// located means that the rows which it found are among the transaction's seen ones,
	// as they are for a statement that has succeeded.
	located bool

	strict bool // not even WriteSerializable overlooks a row that it would have found

	snap    *txlog.Snapshot // whose columns it names
	scanner *layout.Scanner // made when it is first needed
}

// A rebaser moves a transaction past the commits that came first. That is serializable
// if they neither added a row that it would have read, nor removed one that it did read:
// it would then have done just the same had it begun after them.
type rebaser struct {
	*Tx
	vectors layout.Vectors
}

func newRebaser(tx *Tx) *rebaser {
	return &rebaser{tx, layout.Vectors{Store: tx.table.log.Store()}}
}

func (r *rebaser) rebase(ctx context.Context, winner *txlog.Commit, change *txlog.Transaction) error {
	change.Removes = nil // they are settled here, and prepare makes them anew
	overlook := r.base.Metadata().Configuration.IsolationLevel() == txlog.WriteSerializable && winner.Info != nil && winner.Info.IsBlindAppend
	if r.exclusive && len(winner.Adds)+len(winner.Removes) > 0 {
		return winner.Conflict(txlog.ConcurrentAppend, "")
	}
	var removed, added []layout.Slice
	for _, c := range layout.FileChanges(winner) {
		if c.Before != nil {
			if err := r.follow(ctx, winner, c); err != nil {
				return err
			}
		} else if f := r.byPath[store.Unescape(c.After.Path)]; f != nil {
			if c.After.BaseRowID != nil { // a backfill
				f.BaseRowID, f.DefaultRowCommitVersion = c.After.BaseRowID, c.After.DefaultRowCommitVersion
			}
			if _, ok := c.After.NumRecords(); ok { // new statistics, which a new vector should not undo
				f.Stats = c.After.Stats
			}
		}
		if !c.DataChange {
			continue
		}
		gone, fresh, err := c.Rows(ctx, &r.vectors)
		if err != nil {
			return err
		}
		if gone != nil {
			removed = append(removed, *gone)
		}
		if fresh != nil {
			added = append(added, *fresh)
		}
	}
	for _, read := range r.reads {
		if !read.located {
			if err := r.check(ctx, read, removed, winner, txlog.ConcurrentDeleteRead); err != nil {
				return err
			}
		}
		if overlook && !read.strict {
			continue
		}
		if err := r.check(ctx, read, added, winner, txlog.ConcurrentAppend); err != nil {
			return err
		}
	}
	return nil
}

// follow deals with a file that the winner removed or gave another vector. Where both have
// deleted different rows of it, the new vector gets those of both.
func (r *rebaser) follow(ctx context.Context, winner *txlog.Commit, c layout.FileChange) error {
	path := store.Unescape(c.Before.Path)
	f := r.byPath[path]
	switch {
	case f == nil:
		return nil
	case f.gone, c.After == nil && f.deleted != nil:
		return winner.Conflict(txlog.ConcurrentDeleteDelete, path)
	case c.After == nil:
		// Even if its rows have only moved, their positions no longer tell when they change.
		return winner.Conflict(txlog.ConcurrentDeleteRead, path)
	}
	removed, restored, err := c.Rows(ctx, &r.vectors)
	if err != nil {
		return err
	}
	if removed != nil && removed.Only.Intersects(f.seen) {
		return winner.Conflict(txlog.ConcurrentDeleteRead, path)
	}
	if f.Add, f.stored = *c.After, nil; f.deleted == nil {
		return nil
	}
	if removed != nil {
		f.deleted = roaring64.Or(f.deleted, removed.Only)
	}
	if restored != nil {
		f.deleted = roaring64.AndNot(f.deleted, restored.Only)
	}
	f.gone = int64(f.deleted.GetCardinality()) == f.rows
	return nil
}

// check returns a conflict if some of the rows belong to a read. It goes by partitions and
// statistics, and then by the rows themselves.
func (r *rebaser) check(ctx context.Context, read *read, rows []layout.Slice, winner *txlog.Commit, kind txlog.ConflictKind) (err error) {
	if len(rows) == 0 {
		return nil
	}
	if read.scanner == nil {
		certain := slices.DeleteFunc(expr.And(read.filter).Conjuncts(), func(e *expr.Expr) bool { return !e.Deterministic() })
		cfg := layout.ScanConfig{Columns: [][]string{}, Filter: expr.And(certain...), Partition: read.partition}
		if read.scanner, err = layout.NewScanner(r.vectors.Store, read.snap, cfg); err != nil {
			return err
		}
	}
	files := make([]txlog.Add, len(rows))
	for i, s := range rows {
		if files[i] = s.Add; len(s.PartitionValues) == 0 && len(r.base.Metadata().PartitionColumns) > 0 {
			return winner.Conflict(kind, store.Unescape(s.Path)) // an old writer does not say where it was
		}
	}
	suspects, err := read.scanner.Prune(txlog.BatchOf(files...), new(layout.Skipped))
	if err != nil || len(suspects) == 0 {
		return err
	}
	found := suspects[0]
	for b, err := range read.scanner.ReadSlices(ctx, func(yield func(layout.Slice, error) bool) {
		for _, i := range suspects {
			if rows[i].ID = i; !yield(rows[i], nil) {
				return
			}
		}
	}) {
		// A row on which the filter fails would have changed the outcome too.
		if _, fails := errors.AsType[*expr.Error](err); err != nil && !fails {
			return err
		} else if err == nil {
			found = b.ID
		}
		return winner.Conflict(kind, store.Unescape(rows[found].Path))
	}
	return nil
}

// checkUnchanged returns a conflict if the table's rows or schema are no longer those of s.
func (s *Snapshot) checkUnchanged(ctx context.Context) error {
	latest, err := s.table.log.Latest(ctx)
	switch {
	case err != nil:
		return err
	case latest.Metadata().ID != s.log.Metadata().ID || latest.Version() < s.Version():
		return &txlog.ConflictError{Kind: txlog.InputChanged, Subject: s.table.Location(), Version: latest.Version()}
	case latest.Version() == s.Version():
		return nil
	}
	for step, err := range s.table.log.Steps(ctx, s.Version()+1, latest.Version()) {
		if err != nil {
			return err
		}
		changes := slices.ContainsFunc(layout.FileChanges(step.Commit), func(c layout.FileChange) bool { return c.DataChange })
		if changes || step.Snapshot.Metadata().SchemaString != s.log.Metadata().SchemaString {
			return step.Conflict(txlog.InputChanged, s.table.Location())
		}
	}
	return nil
}
