package table

import (
	"context"
	"iter"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/structs"
)

// encodeRows is how many rows of a sequence are gathered for a batch.
const encodeRows = 8192

// Variant is the Go type of a VARIANT column: a value and its metadata in
// Parquet's binary encoding.
type Variant = structs.Variant

// SchemaOf returns the columns that the struct type T maps to. Each exported
// field is a column, named by its `silt:"name"` tag or else after the field; a
// pointer, slice or map makes it nullable. See docs/structs.md for the types and
// the tag's options.
func SchemaOf[T any]() (*arrow.Schema, error) { return structs.Schema(reflect.TypeFor[T]()) }

// FromSlice returns structs as rows to write; see [SchemaOf]. Unlike other readers,
// it can be written more than once.
func FromSlice[T any](rows []T) array.RecordReader {
	encoder, err := structs.NewEncoder[T]()
	if err != nil {
		return failedReader(err)
	}
	return &batchReader{schema: encoder.Schema(), batches: encoder.Batches(rows), repeatable: true}
}

// FromSeq is [FromSlice] for rows that need not fit in memory. The sequence may
// reuse a row's memory for the next. If it yields an error, the write fails with
// that and commits nothing.
func FromSeq[T any](rows iter.Seq2[T, error]) array.RecordReader {
	encoder, err := structs.NewEncoder[T]()
	if err != nil {
		return failedReader(err)
	}
	return FromBatches(encoder.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		var run []T
		flush := func() bool {
			for batch, err := range encoder.Batches(run) {
				if !yield(batch, err) || err != nil {
					return false
				}
			}
			run = run[:0]
			return true
		}
		for row, err := range rows {
			if err != nil {
				yield(nil, err)
				return
			}
			run = append(run, row)
			if encoder.Detach(&run[len(run)-1]); len(run) == encodeRows && !flush() {
				return
			}
		}
		flush()
	})
}

// Rows yields a snapshot's rows as structs, reading only the columns that T has
// fields for; see [SchemaOf]. An error ends the sequence.
func Rows[T any](ctx context.Context, s *Snapshot, opts ...ScanOption) iter.Seq2[T, error] {
	plan, err := s.Plan(append(slices.Clip(opts), func(o *scanOptions) (err error) {
		if o.Columns == nil {
			o.Columns, err = structs.Columns[T](o.schema)
		}
		return err
	})...)
	if err != nil {
		return arrays.Failure[T](err)
	}
	decoder, err := structs.NewDecoder[T](plan.Schema())
	if err != nil {
		return arrays.Failure[T](err)
	}
	return decoder.Rows(plan.Scan(ctx))
}
