package optimize

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// inflation is about how many times larger rows are in memory than in a file.
const inflation = 8

// A step is groups that are rewritten and then committed together.
type step struct {
	plan
	Options
	log *txlog.Log

	written []string        // the names of all the files that it made
	named   map[string]bool // those in its last attempt to commit
}

// run leaves in the step just the groups and files that it committed.
func (s *step) run(ctx context.Context) (_ txlog.Result, err error) {
	planned := s.groups
	defer func() {
		for _, g := range planned {
			g.moves.close()
		}
		if err != nil && !errors.Is(err, txlog.ErrOutcomeUnknown) {
			clear(s.named)
		}
		discard(ctx, s.log.Store(), slices.DeleteFunc(s.written, func(name string) bool { return s.named[name] }))
	}()
	if err := s.rewriteAll(ctx); err != nil {
		return txlog.Result{}, err
	}
	f := newFollower(s)
	tx := txlog.Transaction{Operation: "OPTIMIZE", Parameters: s.parameters(), Rebase: f.rebase}
	if s.Purge {
		tx.Operation = "REORG"
	}
	_, _, tx.PreservesRowIDs = s.snap.RowTracking()
	tx.Prepare = func(ctx context.Context, tx *txlog.Transaction) error {
		if err := f.carryDeletes(ctx); err != nil {
			return err
		}
		return s.prepare(ctx, f, tx)
	}
	committed, err := s.log.Commit(ctx, s.snap, tx)
	for _, g := range s.groups {
		g.files = slices.DeleteFunc(g.files, f.gone)
		g.adds = slices.DeleteFunc(g.adds, func(add txlog.Add) bool { return !s.named[store.Unescape(add.Path)] })
	}
	return committed, err
}

// rewriteAll gives each group a share of the memory. A large group keeps all cores busy by itself,
// and small ones do so side by side.
func (s *step) rewriteAll(ctx context.Context) error {
	memory := semaphore.NewWeighted(s.MemoryLimit)
	workers, workCtx := errgroup.WithContext(ctx)
	for _, g := range s.groups {
		share := min(max(2*inflation*g.size(), s.MemoryLimit/16, 1), s.MemoryLimit)
		if len(s.groups) == 1 {
			share = s.MemoryLimit
		}
		if memory.Acquire(workCtx, share) != nil {
			break
		}
		workers.Go(func() error {
			defer memory.Release(share)
			return s.rewrite(workCtx, g, share)
		})
	}
	err := workers.Wait()
	for _, g := range s.groups {
		for _, add := range g.adds {
			s.written = append(s.written, store.Unescape(add.Path))
		}
	}
	return cmp.Or(err, context.Cause(ctx))
}

// prepare fills in the actions, which following other commits may have changed.
func (s *step) prepare(ctx context.Context, f *follower, tx *txlog.Transaction) error {
	now := time.Now()
	tx.Removes, tx.Adds, s.named = f.removes(now), nil, map[string]bool{}
	var (
		thinned []int // indexes of adds
		vectors []*roaring64.Bitmap
	)
	for _, g := range s.groups {
		for i, deleted := range f.deletedFrom(g) {
			if rows, _ := g.adds[i].NumRecords(); int64(deleted.GetCardinality()) == rows {
				continue
			}
			if !deleted.IsEmpty() {
				thinned, vectors = append(thinned, len(tx.Adds)), append(vectors, deleted)
			}
			tx.Adds, s.named[store.Unescape(g.adds[i].Path)] = append(tx.Adds, g.adds[i]), true
		}
	}
	stored, names, err := layout.WriteDeletionVectors(ctx, s.log.Store(), vectors)
	for _, name := range names {
		s.written, s.named[name] = append(s.written, name), true
	}
	for i, dv := range stored {
		add := &tx.Adds[thinned[i]]
		rows, _ := add.NumRecords()
		*add = layout.WithDeletionVector(*add, dv, rows)
	}
	for i := range tx.Adds {
		tx.Adds[i].DataChange = false
	}
	tx.Metrics = metricsOf(tx)
	return err
}

// parameters and metricsOf use Spark's names.
func (s *step) parameters() map[string]string {
	parameters := map[string]string{"predicate": jsonList()}
	if s.predicate != nil {
		parameters["predicate"] = jsonList(s.predicate.String())
	}
	if s.Purge {
		parameters["applyPurge"] = "true"
		return parameters
	}
	parameters["zOrderBy"], parameters["clusterBy"] = jsonList(), jsonList(s.order.Names()...)
	if s.order.Z {
		parameters["zOrderBy"], parameters["clusterBy"] = jsonList(s.order.Names()...), jsonList()
	}
	parameters["isFull"] = strconv.FormatBool(s.Full)
	return parameters
}

func metricsOf(tx *txlog.Transaction) map[string]string {
	var sizes []int64
	metrics := figures{
		"numRemovedFiles": int64(len(tx.Removes)), "numRemovedBytes": 0, "numDeletionVectorsRemoved": 0,
		"numAddedFiles": int64(len(tx.Adds)), "numAddedBytes": totalSize(tx.Adds),
	}
	for _, r := range tx.Removes {
		if metrics["numRemovedBytes"] += *r.Size; r.DeletionVector != nil {
			metrics["numDeletionVectorsRemoved"]++
		}
	}
	for _, add := range tx.Adds {
		sizes = append(sizes, add.Size)
	}
	if slices.Sort(sizes); sizes != nil {
		for i, name := range []string{"min", "p25", "p50", "p75", "max"} {
			metrics[name+"FileSize"] = sizes[min(i*len(sizes)/4, len(sizes)-1)]
		}
	}
	return metrics.text()
}
