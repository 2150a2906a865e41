package dataset

import (
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Shift returns b with a number added to a column of integers that has no nulls.
func Shift[T int32 | int64](b arrow.RecordBatch, column string, by T) arrow.RecordBatch {
	columns, at := slices.Clone(b.Columns()), b.Schema().FieldIndices(column)[0]
	values := slices.Clone(arrow.GetValues[T](columns[at].Data(), 1))
	for i := range values {
		values[i] += by
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	columns[at] = array.MakeFromData(array.NewData(columns[at].DataType(), len(values), buffers, nil, 0, 0))
	return array.NewRecordBatch(b.Schema(), columns, b.NumRows())
}

// WithText returns b followed by a column that has the same text in every row.
func WithText(b arrow.RecordBatch, column, text string) arrow.RecordBatch {
	values := array.NewStringBuilder(memory.DefaultAllocator)
	values.AppendValues(slices.Repeat([]string{text}, int(b.NumRows())), nil)
	return with(b, column, values.NewArray())
}

// WithYear returns b followed by a column with the years of a column of dates that has no nulls.
func WithYear(b arrow.RecordBatch, column, dates string) arrow.RecordBatch {
	years := array.NewInt32Builder(memory.DefaultAllocator)
	for _, day := range b.Column(b.Schema().FieldIndices(dates)[0]).(*array.Date32).Values() {
		years.Append(int32(day.ToTime().Year()))
	}
	return with(b, column, years.NewArray())
}

func with(b arrow.RecordBatch, column string, values arrow.Array) arrow.RecordBatch {
	schema := arrow.NewSchema(append(b.Schema().Fields(), field(column, values.DataType())), nil)
	return array.NewRecordBatch(schema, append(slices.Clone(b.Columns()), values), b.NumRows())
}

// Copy returns rows of lineitem with keys that only their nth copy has.
func Copy(b arrow.RecordBatch, n int) arrow.RecordBatch { return Shift(b, "l_orderkey", int64(n)<<32) }

// Split divides the rows of batches, in their order, into n parts of about equal length.
func Split(batches []arrow.RecordBatch, n int) [][]arrow.RecordBatch {
	var total, start int64
	for _, b := range batches {
		total += b.NumRows()
	}
	parts := make([][]arrow.RecordBatch, n)
	for _, b := range batches {
		for i := range int64(n) {
			from, to := max(total*i/int64(n)-start, 0), min(total*(i+1)/int64(n)-start, b.NumRows())
			if from < to {
				parts[i] = append(parts[i], b.NewSlice(from, to))
			}
		}
		start += b.NumRows()
	}
	return parts
}

// Replay yields the batches of an Arrow file several times over. With distinct, they must be
// lineitem's, and each time is a [Copy].
func Replay(path string, times int, distinct bool) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for n := range times {
			for b, err := range ReadFile(path) {
				if err == nil && distinct {
					b = Copy(b, n)
				}
				if !yield(b, err) {
					return
				}
			}
		}
	}
}
