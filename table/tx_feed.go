package table

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/changelog"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// A feed is what statements have put down for the change data feed.
type feed struct {
	files []txlog.Add // change files

	// Data files that were inserted or deleted whole. Readers take these from the
	// commit's adds and removes, unless it has any change file.
	inserted, deleted []txlog.Add

	// revised means that a statement changed a file of an earlier one.
	revised bool
}

func (f *feed) add(more feed) {
	f.files, f.inserted, f.deleted = append(f.files, more.files...), append(f.inserted, more.inserted...), append(f.deleted, more.deleted...)
	f.revised = f.revised || more.revised
}

// completeFeed leaves either no change files, or ones that hold all of the commit's changes.
func (tx *Tx) completeFeed(ctx context.Context) error {
	f := &tx.feed
	// Not every engine applies the vector of a removed file.
	if len(f.files) == 0 && !slices.ContainsFunc(f.deleted, func(add txlog.Add) bool { return add.DeletionVector != nil }) {
		return nil
	}
	for _, whole := range []struct {
		files []txlog.Add
		as    changelog.Type
	}{{f.deleted, changelog.Delete}, {f.inserted, changelog.Insert}} {
		files, err := tx.rewriteChanges(ctx, whole.files, nil, func(rows arrays.Batches) arrays.Batches {
			return arrays.Map(rows, func(b arrow.RecordBatch) (arrow.RecordBatch, error) { return asChange(b, whole.as), nil })
		})
		if err != nil {
			return err
		}
		f.files = append(f.files, files...)
	}
	if !f.revised {
		return nil
	}

	// A commit's changes have no order, so a row that came and went within it must not show.
	schema, _ := tx.defined.ArrowSchemas()
	cancel := func(by func(context.Context, arrays.Batches, []string, int64) arrays.Batches) ([]txlog.Add, error) {
		return tx.rewriteChanges(ctx, f.files, []arrow.Field{layout.ChangeType}, func(rows arrays.Batches) arrays.Batches {
			return by(ctx, rows, columnNames(schema), tx.memoryLimit)
		})
	}
	net, err := cancel(changelog.CancelKeepingUpdates)
	if errors.Is(err, changelog.ErrBrokenUpdate) {
		net, err = cancel(changelog.Cancel)
	}
	if f.files = net; err == nil && len(net) == 0 {
		tx.dropChanges()
	}
	return err
}

// dropChanges leaves the table's files as they are, since its rows are. Readers of the feed
// would take the files for changes.
func (tx *Tx) dropChanges() {
	for _, f := range tx.files {
		f.gone, f.deleted = f.own, nil
	}
	for _, r := range tx.reads {
		r.located = false
	}
}

// rewriteChanges makes change files of the rows of other files.
func (tx *Tx) rewriteChanges(ctx context.Context, files []txlog.Add, extra []arrow.Field, convert func(arrays.Batches) arrays.Batches) ([]txlog.Add, error) {
	if len(files) == 0 {
		return nil, nil
	}
	scanner, err := layout.NewScanner(tx.table.log.Store(), tx.defined, layout.ScanConfig{Extra: extra})
	if err != nil {
		return nil, err
	}
	out := sink{ctx: ctx, tx: tx, changes: true}
	defer out.abort()
	if err := arrays.Each(convert(scanner.Read(ctx, arrays.Sequence(files))), func(b arrow.RecordBatch) error { return out.write(tx.defined, b) }); err != nil {
		return nil, err
	}
	return out.close()
}

func asChange(rows arrow.RecordBatch, as changelog.Type) arrow.RecordBatch {
	return arrays.WithColumn(rows, changelog.TypeColumn, as.Column(int(rows.NumRows())))
}

// countRows adds up files that Silt wrote.
func countRows(files []txlog.Add) (rows int64) {
	for _, f := range files {
		n, _ := f.NumRecords()
		rows += n
	}
	return rows
}
