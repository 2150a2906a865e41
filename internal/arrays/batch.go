package arrays

import (
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/parallel"
)

// Batches is a sequence of rows. A batch is valid for its turn unless it is retained,
// and an error ends the sequence.
type Batches = iter.Seq2[arrow.RecordBatch, error]

// Each calls f with every batch, until either fails.
func Each[B any](batches iter.Seq2[B, error], f func(B) error) error {
	for b, err := range batches {
		if err == nil {
			err = f(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Sequence yields some items, with no error.
func Sequence[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Failure yields only an error.
func Failure[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		yield(zero, err)
	}
}

// Map yields what f makes of each batch, unless that is empty, and then releases it.
func Map[B any](batches iter.Seq2[B, error], f func(B) (arrow.RecordBatch, error)) Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for in, err := range batches {
			var out arrow.RecordBatch
			if err == nil {
				out, err = f(in)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			more := out.NumRows() == 0 || yield(out, nil)
			if out.Release(); !more {
				return
			}
		}
	}
}

// MakeBatch assembles n rows, taking over the references to the columns.
func MakeBatch(schema *arrow.Schema, n int, columns ...arrow.Array) arrow.RecordBatch {
	defer Release(columns)
	return array.NewRecordBatch(schema, columns, int64(n))
}

// Select returns the columns of b that schema names, in its order.
func Select(b arrow.RecordBatch, schema *arrow.Schema) arrow.RecordBatch {
	columns := make([]arrow.Array, schema.NumFields())
	for i := range columns {
		columns[i] = Column(b, schema.Field(i).Name)
	}
	return array.NewRecordBatch(schema, columns, b.NumRows())
}

// Column returns b's column of exactly that name, or nil.
func Column(b arrow.RecordBatch, name string) arrow.Array {
	if at := b.Schema().FieldIndices(name); len(at) > 0 {
		return b.Column(at[0])
	}
	return nil
}

// WithColumn returns b followed by another column, whose reference it takes over.
func WithColumn(b arrow.RecordBatch, name string, column arrow.Array) arrow.RecordBatch {
	defer column.Release()
	fields := append(b.Schema().Fields(), arrow.Field{Name: name, Type: column.DataType(), Nullable: true})
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), append(slices.Clip(b.Columns()), column), b.NumRows())
}

// WithoutLast returns b without its last column.
func WithoutLast(b arrow.RecordBatch) arrow.RecordBatch {
	n := b.NumCols() - 1
	return array.NewRecordBatch(arrow.NewSchema(b.Schema().Fields()[:n], nil), b.Columns()[:n], b.NumRows())
}

// ConcatBatches joins one or more batches of the same schema.
func ConcatBatches(batches []arrow.RecordBatch) (arrow.RecordBatch, error) {
	columns, rows := make([]arrow.Array, batches[0].NumCols()), int64(0)
	defer Release(columns)
	for _, b := range batches {
		rows += b.NumRows()
	}
	err := parallel.For(len(columns), func(i int) (err error) {
		columns[i], err = ConcatColumn(batches, i)
		return err
	})
	if err != nil {
		return nil, err
	}
	return array.NewRecordBatch(batches[0].Schema(), columns, rows), nil
}

// ConcatColumn is [ConcatBatches] for one column.
func ConcatColumn(batches []arrow.RecordBatch, i int) (arrow.Array, error) {
	parts := make([]arrow.Array, len(batches))
	for j, b := range batches {
		parts[j] = b.Column(i)
	}
	return Concat(parts)
}

// ReleaseBatches releases each batch.
func ReleaseBatches(batches []arrow.RecordBatch) {
	for _, b := range batches {
		b.Release()
	}
}

// BatchSize is [Size] for all the columns of b.
func BatchSize(b arrow.RecordBatch) (size int64) {
	for _, column := range b.Columns() {
		size += Size(column)
	}
	return size
}

// Pieces yields b in slices of about size bytes.
func Pieces(b arrow.RecordBatch, size int64) iter.Seq[arrow.RecordBatch] {
	return func(yield func(arrow.RecordBatch) bool) {
		rows := b.NumRows()
		step := max(1, rows/(BatchSize(b)/max(size, 1)+1))
		for lo := int64(0); lo < rows; lo += step {
			piece := b.NewSlice(lo, min(lo+step, rows))
			more := yield(piece)
			if piece.Release(); !more {
				return
			}
		}
	}
}

// Widest returns a bound on the bytes in any one row of the columns.
func Widest(columns ...arrow.Array) (size int64) {
	for _, a := range columns {
		switch a := a.(type) {
		case *array.String, *array.Binary:
			size += 4 + longest(Offsets(a))
		case array.ListLike:
			size += 4 + min(longest(Offsets(a))*Widest(a.ListValues()), Size(a))
		case *array.Struct:
			for i := range a.NumField() {
				size += Widest(a.Field(i))
			}
		default:
			size += 16
		}
	}
	return size
}

func longest(offsets []int32) int64 {
	var n int32
	for i := range offsets[1:] {
		n = max(n, offsets[i+1]-offsets[i])
	}
	return int64(n)
}

// UpTo returns 0 to n-1.
func UpTo[T int | int32](n int) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = T(i)
	}
	return s
}
