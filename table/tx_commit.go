package table

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

func (tx *Tx) commit(ctx context.Context) (Result, error) {
	if tx.base == nil {
		return Result{}, tx.draft(nil)
	}
	summary := summarize(tx.statements)
	res := summary.result
	change, base := tx.redefinition(), tx.base
	changes := change.Metadata != nil || change.Protocol != nil || len(change.Domains) > 0 || tx.changesRows()
	if !changes && tx.app == nil && tx.userMetadata == "" {
		if err := tx.checkInputs(ctx); err != nil {
			return Result{}, err
		}
		// There may be nothing to do only because of a commit that is not yet durable.
		if err := tx.table.log.Sync(ctx); err != nil {
			return Result{}, err
		}
		res.Version, tx.feed.files = tx.base.Version(), nil
		return res, nil
	}

	change.Operation, change.Parameters, change.Metrics = summary.Operation, summary.Parameters, summary.Metrics
	change.App, change.UserMetadata, change.Prepare = tx.app, tx.userMetadata, tx.prepare
	_, _, change.PreservesRowIDs = tx.defined.RowTracking()
	if tx.creates() {
		base = nil
	} else if len(tx.reads) > 0 || tx.exclusive {
		change.Rebase = newRebaser(tx).rebase
	}
	committed, err := tx.table.log.Commit(ctx, base, change)
	if errors.Is(err, ErrExists) && tx.joinWinner(ctx) {
		return tx.commit(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	tx.table.wanted.Store(nil)
	if committed.Replayed {
		res = Result{Replayed: true}
	}
	res.Version, res.Maintenance = committed.Snapshot.Version(), committed.Maintenance
	return res, nil
}

// redefinition returns the actions other than files.
func (tx *Tx) redefinition() txlog.Transaction {
	before := tx.base
	if tx.creates() {
		before = nil
	}
	change := txlog.Transaction{Domains: slices.Concat(tx.domains, tx.defined.Reclustering(before))}
	if p := tx.defined.Protocol(); tx.creates() || tx.defined != tx.base && !p.Equal(tx.base.Protocol()) {
		change.Protocol = &p
	}
	if m := tx.defined.Metadata(); tx.creates() || tx.defined != tx.base && !reflect.DeepEqual(m, tx.base.Metadata()) {
		change.Metadata = &m
	}
	return change
}

// prepare fills in the file actions, which following another commit may have changed.
func (tx *Tx) prepare(ctx context.Context, change *txlog.Transaction) error {
	if err := tx.checkInputs(ctx); err != nil {
		return err
	}
	if err := tx.storeVectors(ctx); err != nil {
		return err
	}
	change.Removes, change.Adds = tx.actions(true, func(f *txFile) *txlog.DeletionVector { return f.stored })
	change.CDCs = nil
	for _, f := range tx.feed.files {
		change.CDCs = append(change.CDCs, txlog.CDC{Path: f.Path, PartitionValues: f.PartitionValues, Size: f.Size})
	}
	return nil
}

func (tx *Tx) checkInputs(ctx context.Context) error {
	return arrays.Each(arrays.Sequence(tx.inputs), func(input *Snapshot) error { return input.checkUnchanged(ctx) })
}

// storeVectors writes all the new vectors together, unless they are stored as they are.
func (tx *Tx) storeVectors(ctx context.Context) error {
	files := slices.DeleteFunc(slices.Clone(tx.files), func(f *txFile) bool { return f.gone || f.deleted == nil })
	if len(files) > 0 && !slices.ContainsFunc(files, func(f *txFile) bool { return f.stored == nil }) {
		return nil
	}
	rows := make([]*roaring64.Bitmap, len(files))
	for i, f := range files {
		rows[i] = f.deleted
	}
	stored, names, err := layout.WriteDeletionVectors(ctx, tx.table.log.Store(), rows)
	tx.written, tx.vectors = append(tx.written, names...), names
	for i, dv := range stored {
		files[i].stored = dv
	}
	return err
}

// joinWinner lets a transaction that lost the race to create the table follow the winner,
// if that has made it a replay, or if it only appends files that fit just as well.
func (tx *Tx) joinWinner(ctx context.Context) bool {
	winner, err := tx.table.log.Latest(ctx)
	if err != nil {
		return false
	}
	ours, theirs := tx.base.Metadata(), winner.Metadata()
	fits := len(tx.reads) == 0 && tx.defined == tx.base && ours.SchemaString == theirs.SchemaString && slices.Equal(ours.PartitionColumns, theirs.PartitionColumns) &&
		maps.Equal(tx.base.Rules().Checks, winner.Rules().Checks)
	if !tx.replayedIn(winner) && (!fits || tx.table.adopt(winner) != nil) {
		return false
	}
	tx.base, tx.defined = winner, winner
	return true
}

// end deletes the files that were written, except those of a commit that may have landed.
// Any that the store fails to delete are in no commit, and so are left to a vacuum.
func (tx *Tx) end(ctx context.Context, landed bool) {
	tx.close()
	tx.busy.Lock()
	defer tx.busy.Unlock()
	kept := map[string]bool{}
	if landed {
		for _, f := range tx.files {
			kept[store.Unescape(f.Path)] = !f.gone
		}
		for _, f := range tx.feed.files {
			kept[store.Unescape(f.Path)] = true
		}
		for _, name := range tx.vectors {
			kept[name] = true
		}
	}
	for _, name := range tx.written {
		if !kept[name] {
			_ = tx.table.log.Store().Delete(context.WithoutCancel(ctx), name)
		}
	}
}

// own takes note of files that were written.
func (tx *Tx) own(adds []txlog.Add) {
	for _, add := range adds {
		tx.written = append(tx.written, store.Unescape(add.Path))
	}
}
