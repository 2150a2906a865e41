package layout

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

var (
	// ErrMismatch means that a file or a vector is not the one that the log describes.
	ErrMismatch = errors.New("it does not match the log")

	// ErrRowCount means that a file of the right size has another number of rows than its statistics.
	ErrRowCount = errors.New("its statistics are wrong")
)

// VerifyFooter holds a data or change file's size and number of rows against the log's, and
// returns that number.
func VerifyFooter(ctx context.Context, st store.Store, add txlog.Add) (rows int64, _ error) {
	handle, err := store.OpenURI(ctx, st, add.Path)
	if err != nil {
		return 0, err
	}
	defer handle.Close()
	if handle.Size() != add.Size {
		return 0, fmt.Errorf("%w: it has %d bytes instead of %d", ErrMismatch, handle.Size(), add.Size)
	}
	f, err := parquet.Open(handle, handle.Size())
	if err != nil {
		return 0, err
	}
	if n, known := add.NumRecords(); known && n != f.NumRows() {
		return 0, fmt.Errorf("%w: it has %d rows, but the log says %d", ErrRowCount, f.NumRows(), n)
	}
	return f.NumRows(), nil
}

// VerifyVector reads the vector of a file of so many rows.
func VerifyVector(ctx context.Context, st store.Store, dv *txlog.DeletionVector, rows int64) error {
	deleted, err := ReadDeletionVector(ctx, st, dv)
	if err == nil && !deleted.IsEmpty() && deleted.Maximum() >= uint64(rows) {
		return fmt.Errorf("%w: its deletion vector has row %d, but it has only %d rows", ErrMismatch, deleted.Maximum(), rows)
	}
	return err
}

// VerifyPages decodes all that a file holds, whatever the table's columns are by now.
func VerifyPages(ctx context.Context, st store.Store, uri string) error {
	handle, f, err := openParquet(ctx, st, uri)
	if err != nil {
		return err
	}
	defer handle.Close()
	schema, err := f.Schema()
	if err != nil {
		return err
	}
	return arrays.Each(f.Read(ctx, schema), func(arrow.RecordBatch) error { return nil })
}
