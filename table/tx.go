package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// statementRetries is the default of [Retries] for statements that work out their
// changes from the table.
const statementRetries = 50

var errTxDone = errors.New("the transaction has ended: use it only within the function given to Transact")

// Transact runs f and commits all that it did through tx as one version. If f fails or
// panics, or ctx ends, nothing is committed and no file is left.
//
// The transaction sees the table as it was at the start, and its own changes. It fails
// with [ErrConflict] if a concurrent commit adds, changes or removes a row that it read.
func (t *Table) Transact(ctx context.Context, f func(tx *Tx) error, opts ...WriteOption) (Result, error) {
	o := writeOptions{}.with(opts)
	if err := o.checkNone(); err != nil {
		return Result{}, err
	}
	return t.transact(ctx, o.txOptions, f)
}

// statement runs one in a transaction of its own.
func (t *Table) statement(ctx context.Context, opts []WriteOption, run func(*Tx, statementOptions) (Result, error)) (Result, error) {
	o := writeOptions{txOptions: txOptions{retries: statementRetries}}.with(opts)
	return t.transact(ctx, o.txOptions, func(tx *Tx) error {
		_, err := run(tx, o.statementOptions)
		return err
	})
}

// A Tx is a transaction on one table. Its statements are those of [Table], and run one
// after another. One that fails changes nothing, and the transaction may go on.
type Tx struct {
	table *Table
	txOptions

	wanted  *wantedTable
	base    *txlog.Snapshot // nil until a table that is to be created has a schema
	defined *txlog.Snapshot // base with the schema and properties so far
	view    *txlog.Snapshot // base with the changes so far; nil when out of date

	busy       sync.Mutex // held by the statement that is running
	statements []record
	files      []*txFile
	byPath     map[string]*txFile
	domains    []txlog.DomainMetadata
	exclusive  bool // it depends on which files the table has
	feed       feed
	written    []string // the names of all files made
	vectors    []string // those that hold the vectors of the last attempt to commit

	mu     sync.Mutex // for what scans touch, which may run beside a statement
	reads  []*read
	inputs []*Snapshot
	done   bool
}

// A txFile is a data file that a transaction wrote, or whose rows it has looked at.
type txFile struct {
	txlog.Add // as the log has it, or as it was written
	own       bool
	readded   bool // it is added again, to get row ids or statistics

	seen    *roaring64.Bitmap // the rows that statements depend on; nil for none
	deleted *roaring64.Bitmap // the rows of its new vector; nil if it needs none
	rows    int64             // in the file, if it needs a new vector
	stored  *txlog.DeletionVector
	gone    bool
}

func (f *txFile) changesRows() bool { return f.own != f.gone || !f.gone && f.deleted != nil }

func (t *Table) transact(ctx context.Context, o txOptions, f func(*Tx) error) (Result, error) {
	switch {
	case f == nil:
		return Result{}, errors.New("the transaction's function is nil")
	case o.app != nil && o.app.AppID == "":
		return Result{}, errors.New("the app id is empty: give the writer a name")
	case o.memoryLimit < 0:
		return Result{}, errors.New("the memory limit is negative: leave it out for the default")
	}
	o.memoryLimit = cmp.Or(o.memoryLimit, DefaultMemoryLimit)
	var conflict *txlog.ConflictError
	for attempt := 0; ; attempt++ {
		began := time.Now()
		res, err := (&Tx{table: t, txOptions: o, byPath: map[string]*txFile{}}).run(ctx, f)
		if conflict != nil && errors.Is(err, errSpent) {
			return Result{}, conflict
		}
		// Another writer under the same app id is a fault, which a retry would hide as a replay.
		if !errors.As(err, &conflict) || conflict.Kind == txlog.ConcurrentTransaction || attempt >= o.retries {
			return res, err
		}
		// Rivals take about as long as this attempt did.
		select {
		case <-time.After(rand.N(time.Since(began)*time.Duration(min(attempt, 8)) + 1)):
		case <-ctx.Done():
			return Result{}, context.Cause(ctx)
		}
	}
}

func (tx *Tx) run(ctx context.Context, f func(*Tx) error) (res Result, err error) {
	if err := tx.begin(ctx); err != nil {
		return Result{}, err
	}
	if tx.replayedIn(tx.base) {
		if err := tx.table.log.Sync(ctx); err != nil {
			return Result{}, err
		}
		return Result{Version: tx.base.Version(), Replayed: true}, nil
	}
	committing := false
	defer func() {
		// Should the commit itself panic, it may have landed.
		tx.end(ctx, committing && (err == nil && !res.Replayed || errors.Is(err, ErrOutcomeUnknown)))
	}()
	if err := f(tx); err != nil {
		return Result{}, err
	}
	if !tx.busy.TryLock() {
		return Result{}, errors.New("a statement is still running: wait for it before the transaction's function returns")
	}
	defer tx.busy.Unlock()
	if tx.close(); slices.Contains(tx.inputs, nil) {
		return Result{}, errors.New("the snapshot given to DependOn is nil")
	}
	if err := cmp.Or(context.Cause(ctx), tx.completeFeed(ctx)); err != nil {
		return Result{}, err
	}
	committing = true
	return tx.commit(ctx)
}

func (tx *Tx) begin(ctx context.Context) (err error) {
	tx.wanted = tx.table.wanted.Load()
	tx.base, err = tx.table.log.Latest(ctx)
	tx.defined = tx.base
	switch {
	case tx.wanted == nil:
		return err
	case err == nil:
		return tx.table.adopt(tx.base)
	case errors.Is(err, ErrNotFound) && tx.wanted.Schema == nil:
		return nil
	case errors.Is(err, ErrNotFound):
		return tx.draft(nil)
	}
	return err
}

// draft starts a table that does not exist yet, for rows of a schema or for none.
func (tx *Tx) draft(rows *arrow.Schema) error {
	if rows == nil && tx.wanted.Schema == nil {
		return fmt.Errorf("%w at %s: write rows to it first", ErrNotFound, tx.table.Location())
	}
	base, err := tx.wanted.draft(tx.table.log, rows)
	tx.base, tx.defined = base, base
	return err
}

func (tx *Tx) changesRows() bool { return slices.ContainsFunc(tx.files, (*txFile).changesRows) }

func (tx *Tx) creates() bool { return tx.base.Version() < 0 }

func (o *txOptions) replayedIn(snap *txlog.Snapshot) bool {
	if o.app == nil || snap == nil {
		return false
	}
	version, ok := snap.AppVersion(o.app.AppID)
	return ok && version >= o.app.Version
}

// Snapshot returns the table with the changes so far. What is read from it before the
// transaction ends counts as read by the transaction; afterwards it is of no use.
func (tx *Tx) Snapshot() (*Snapshot, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.done {
		return nil, errTxDone
	}
	view, err := tx.viewLocked(nil)
	if err != nil {
		return nil, err
	}
	return &Snapshot{table: tx.table, log: view, tx: tx}, nil
}

// DependOn declares that the transaction read a snapshot of another table. It then fails
// with [ErrConflict] if that table's rows or schema have changed when it commits.
//
// This guards against stale input. It is not isolation across tables: the other table
// can still change in the moment between the check and the commit.
func (tx *Tx) DependOn(snap *Snapshot) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.inputs = append(tx.inputs, snap)
}

func (tx *Tx) viewLocked(rows *arrow.Schema) (*txlog.Snapshot, error) {
	if tx.base == nil {
		if err := tx.draft(rows); err != nil {
			return nil, err
		}
	}
	if len(tx.files) == 0 {
		return tx.defined, nil
	}
	if tx.view == nil {
		tx.view = tx.defined.Over(tx.base).With(tx.actions(false, func(f *txFile) *txlog.DeletionVector { return layout.InlineDeletionVector(f.deleted) }))
	}
	return tx.view, nil
}

// actions returns what makes the transaction's files of the log's.
func (tx *Tx) actions(readd bool, vector func(*txFile) *txlog.DeletionVector) (removes []txlog.Remove, adds []txlog.Add) {
	now := time.Now()
	for _, f := range tx.files {
		if !f.own && f.changesRows() {
			removes = append(removes, f.Remove(now))
		}
		switch {
		case f.gone:
		case f.deleted != nil:
			adds = append(adds, layout.WithDeletionVector(f.Add, vector(f), f.rows))
		case f.own:
			adds = append(adds, f.Add)
		case f.readded && readd:
			adds = append(adds, f.Add)
			adds[len(adds)-1].DataChange = false
		}
	}
	return removes, adds
}

// note adds to what the transaction has read.
func (tx *Tx) note(r *read) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.done {
		return errTxDone
	}
	tx.reads = append(tx.reads, r)
	return nil
}

func (tx *Tx) close() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.done = true
}
