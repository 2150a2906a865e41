package optimize

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/spill"
)

// indexPage is how many bytes of an index are read to find a row.
const indexPage = 256 << 10

// moves remembers where each row of a group came from, so that rows which are deleted from the old
// files meanwhile can be found in the new ones. A row's number is its place among all the new rows.
type moves struct {
	limit   int64
	origins spill.Queue // the layout.Position of each row, by number

	// The index, which is made only when it is needed: numbers and positions, by position.
	file  spill.File
	index *spill.List
	spans [][2]uint64 // the first and last position in each of its batches
}

func newMoves(limit int64) *moves {
	return &moves{limit: limit, origins: spill.Queue{Limit: limit / 16}}
}

func (m *moves) close() {
	if m != nil {
		m.origins.Close()
		m.file.Close()
	}
}

// record takes the last column off the next rows, which holds their positions.
func (m *moves) record(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	origins := int64Batch(b.Column(int(b.NumCols() - 1)))
	defer origins.Release()
	if err := m.origins.Add(origins); err != nil {
		return nil, err
	}
	return arrays.WithoutLast(b), nil
}

// find adds to numbers those of the rows that were at some positions.
func (m *moves) find(ctx context.Context, positions, numbers *roaring64.Bitmap) error {
	if m.index == nil {
		if err := m.makeIndex(ctx); err != nil {
			return err
		}
	}
	wanted := positions.Iterator()
	for i, span := range m.spans {
		if wanted.AdvanceIfNeeded(span[0]); !wanted.HasNext() || wanted.PeekNext() > span[1] {
			continue
		}
		b, err := m.index.At(ctx, i)
		if err != nil {
			return err
		}
		found := arrays.Values[uint64](b.Column(0))
		for row, position := range arrays.Values[uint64](b.Column(1)) {
			if positions.Contains(position) {
				numbers.Add(found[row])
			}
		}
	}
	return nil
}

func (m *moves) makeIndex(ctx context.Context) error {
	next := int64(0)
	numbered := arrays.Map(m.origins.Drain(ctx), func(origins arrow.RecordBatch) (arrow.RecordBatch, error) {
		values, buf := arrays.Alloc[int64](int(origins.NumRows()))
		for i := range values {
			values[i], next = next, next+1
		}
		numbers := arrays.Make(arrow.PrimitiveTypes.Int64, len(values), []*memory.Buffer{nil, buf})
		defer numbers.Release()
		return int64Batch(numbers, origins.Column(0), origins.Column(0)), nil
	})
	m.index = m.file.NewList()
	return arrays.Each(spill.Sort(ctx, numbered, spill.Forecast{Rows: m.origins.Size() / 8}, m.limit), func(b arrow.RecordBatch) error {
		for page := range arrays.Pieces(b, indexPage) {
			positions := arrays.Values[uint64](page.Column(1))
			m.spans = append(m.spans, [2]uint64{positions[0], positions[len(positions)-1]})
			if err := m.index.Append(page, arrays.UpTo[int32](len(positions))); err != nil {
				return err
			}
		}
		return nil
	})
}

func int64Batch(columns ...arrow.Array) arrow.RecordBatch {
	fields := slices.Repeat([]arrow.Field{{Type: arrow.PrimitiveTypes.Int64}}, len(columns))
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}
