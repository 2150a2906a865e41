// Package table reads and writes Delta Lake tables.
//
// A [Table] is a handle, from [Open], [Create] or [OpenOrCreate]. Each write to
// it is one atomic, durable commit. A [Snapshot] is the table at one version:
// it never changes, and is scanned as Arrow batches or as Go structs.
//
//	t, err := table.OpenOrCreate(ctx, "lake/orders", table.Definition{})
//	res, err := t.Append(ctx, table.FromSlice(orders))
//	snap, err := t.Snapshot(ctx)
//	for order, err := range table.Rows[Order](ctx, snap, table.Where("day >= ?", since)) {
//		…
//	}
//
// Handles and snapshots are safe for concurrent use and need no closing. Other
// goroutines, processes and engines may use the same table at the same time.
package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// Errors to test for with [errors.Is]. Package txlog has the types that carry
// their details, such as [txlog.ConflictError]. A table that uses a feature
// which Silt lacks gives an error that matches [errors.ErrUnsupported].
var (
	// ErrNotFound means that there is no table at the location.
	ErrNotFound = txlog.ErrNotFound

	// ErrExists means that [Create] found a table at the location.
	ErrExists = txlog.ErrExists

	// ErrConflict means that a concurrent commit made a write invalid.
	ErrConflict = txlog.ErrConflict

	// ErrAppendOnly means that a write would remove rows of an append-only table.
	ErrAppendOnly = txlog.ErrAppendOnly

	// ErrOutcomeUnknown means that the store failed in such a way that a write
	// may have been committed. After any other error it has not.
	ErrOutcomeUnknown = txlog.ErrOutcomeUnknown
)

// A Table is a handle on a table. Keep it: it remembers the latest version that
// it has seen, and from then on reads only newer commits.
type Table struct {
	log    *txlog.Log
	wanted atomic.Pointer[wantedTable] // what the first write creates, until the table is seen to exist
}

// Open returns the table at a location: a local path, or a URL as [store.Open]
// takes it.
func Open(ctx context.Context, location string) (*Table, error) {
	t, err := handle(ctx, location)
	if err != nil {
		return nil, err
	}
	if _, err := t.log.Latest(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Create makes an empty table. It refuses a folder that holds other files.
func Create(ctx context.Context, location string, def Definition) (*Table, error) {
	t, err := handle(ctx, location)
	if err != nil {
		return nil, err
	}
	if def.Schema == nil {
		return nil, errors.New("the definition has no schema: give it one, or let OpenOrCreate take it from the first rows")
	}
	draft, err := def.draft(t.log, def.Schema)
	if err == nil {
		err = layout.CheckVacant(ctx, t.log.Store())
	}
	if err != nil {
		return nil, err
	}
	tx := txlog.Transaction{Metadata: new(draft.Metadata()), Protocol: new(draft.Protocol()), Domains: draft.Reclustering(nil)}
	tx.Operation, tx.Parameters = "CREATE TABLE", map[string]string{"partitionBy": jsonList(tx.Metadata.PartitionColumns), "clusterBy": jsonList(def.ClusterBy)}
	if _, err := t.log.Commit(ctx, nil, tx); errors.Is(err, ErrExists) {
		return nil, fmt.Errorf("%w at %s: open it instead", ErrExists, t.Location())
	} else if err != nil {
		return nil, err
	}
	return t, nil
}

// OpenOrCreate is [Open] for a table that need not exist yet. If it does not, the
// first write creates it in the same commit as its rows, and until then reading
// it gives [ErrNotFound]. If it does, it must agree with whatever def sets.
func OpenOrCreate(ctx context.Context, location string, def Definition) (*Table, error) {
	t, err := handle(ctx, location)
	if err != nil {
		return nil, err
	}
	snap, err := t.log.Latest(ctx)
	if errors.Is(err, ErrNotFound) {
		t.wanted.Store(newWantedTable(def))
		err = layout.CheckVacant(ctx, t.log.Store())
	} else if err == nil {
		err = def.check(snap)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// adopt accepts a table that someone else created in place of the wanted one.
func (t *Table) adopt(snap *txlog.Snapshot) error {
	if wanted := t.wanted.Load(); wanted != nil {
		if err := wanted.check(snap); err != nil {
			return err
		}
	}
	t.wanted.Store(nil)
	return nil
}

func handle(ctx context.Context, location string) (*Table, error) {
	st, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	return &Table{log: txlog.New(st)}, nil
}

// Location returns where the table is.
func (t *Table) Location() string { return t.log.Store().Location() }

// Log returns the table's log, for packages that build on this one.
func (t *Table) Log() *txlog.Log { return t.log }

// A Commit is one version in a table's history.
type Commit struct {
	Version      int64
	Timestamp    time.Time // by which [AtTime] finds it
	Operation    string
	Parameters   map[string]string
	Metrics      map[string]string // under Delta's names, such as numOutputRows
	UserMetadata string
	Engine       string
}

// History yields the commits that the log still holds, newest first.
func (t *Table) History(ctx context.Context) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		for e, err := range t.log.History(ctx) {
			c := Commit{
				Version: e.Version, Timestamp: e.Time,
				Operation: e.Info.Operation, Parameters: e.Info.OperationParameters, Metrics: e.Info.OperationMetrics,
				UserMetadata: e.Info.UserMetadata, Engine: e.Info.EngineInfo,
			}
			if !yield(c, err) {
				return
			}
		}
	}
}

// Checkpoint summarizes the log at the latest version, which it returns, and
// deletes expired log entries. Writes do this by themselves, every
// delta.checkpointInterval commits.
func (t *Table) Checkpoint(ctx context.Context) (version int64, err error) {
	snap, err := t.log.Latest(ctx)
	if err != nil {
		return 0, err
	}
	return snap.Version(), t.log.Checkpoint(ctx, snap)
}
