package layout

import (
	"context"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/spill"
)

const (
	// A sample is halved when it outgrows either.
	maxSampleRows  = 1 << 16
	maxSampleBytes = 16 << 20

	// The bits of a rank. With either, a page has many cells of the curve even in the largest cube.
	loneRankBits  = 15
	jointRankBits = 12
)

// A Sorter puts rows in an [Order]. It must be shown them all first, to learn their ranks.
type Sorter struct {
	order Order
	rows  int64

	sample       []arrow.RecordBatch // of the order's columns
	sampled      int
	sampledBytes int64
	stride, skip int // the mean distance between sampled rows, and that to the next one
	random       *rand.Rand
}

// NewSorter returns a sorter. The same rows always come out of one in the same order.
func NewSorter(order Order) *Sorter {
	return &Sorter{order: order, stride: 1, random: rand.New(rand.NewPCG(0, 0))}
}

// Show takes note of rows, which need only the order's columns.
func (s *Sorter) Show(b arrow.RecordBatch) error {
	s.rows += b.NumRows()
	var rows []int32
	// Even steps could fall in with a pattern in the rows.
	for ; s.skip < int(b.NumRows()); s.skip += 1 + s.random.IntN(2*s.stride-1) {
		rows = append(rows, int32(s.skip))
	}
	if s.skip -= int(b.NumRows()); rows == nil {
		return nil
	}
	columns := s.columnsOf(b)
	defer columns.Release()
	s.keep(arrays.TakeBatch(columns, rows))
	for s.sampled > 1 && (s.sampled > maxSampleRows || s.sampledBytes > maxSampleBytes) {
		all, err := s.takeSample()
		if err != nil {
			return err
		}
		rows = make([]int32, all.NumRows()/2)
		for i := range rows {
			rows[i] = int32(2*i + s.random.IntN(2))
		}
		s.keep(arrays.TakeBatch(all, rows))
		all.Release()
		s.stride *= 2
	}
	return nil
}

func (s *Sorter) keep(b arrow.RecordBatch) {
	s.sample, s.sampled, s.sampledBytes = append(s.sample, b), s.sampled+int(b.NumRows()), s.sampledBytes+arrays.BatchSize(b)
}

func (s *Sorter) takeSample() (arrow.RecordBatch, error) {
	parts := s.sample
	defer arrays.ReleaseBatches(parts)
	s.sample, s.sampled, s.sampledBytes = nil, 0, 0
	return arrays.ConcatBatches(parts)
}

// columnsOf returns the order's columns of some rows.
func (s *Sorter) columnsOf(b arrow.RecordBatch) arrow.RecordBatch {
	var (
		fields  []arrow.Field
		columns []arrow.Array
	)
	for _, path := range s.order.Columns {
		column := arrays.Column(b, path[0])
		column.Retain()
		for _, name := range path[1:] {
			parent := column.(*array.Struct)
			i, _ := parent.DataType().(*arrow.StructType).FieldIdx(name)
			column = arrays.Field(parent, i)
			parent.Release()
		}
		fields, columns = append(fields, arrow.Field{Type: column.DataType(), Nullable: true}), append(columns, column)
	}
	return arrays.MakeBatch(arrow.NewSchema(fields, nil), int(b.NumRows()), columns...)
}

// Sort yields the rows in order, once. It holds about limit bytes of them at most; the rest wait
// in a file in [os.TempDir].
func (s *Sorter) Sort(ctx context.Context, rows arrays.Batches, limit int64) arrays.Batches {
	if s.sample == nil {
		return rows
	}
	sample, err := s.takeSample()
	if err != nil {
		return arrays.Failure[arrow.RecordBatch](err)
	}
	defer sample.Release()
	locate := s.curveThrough(sample)
	forecast := spill.Forecast{Rows: s.rows, Keys: make([]uint64, sample.NumRows())}
	locate(sample, forecast.Keys)
	return spill.Sort(ctx, arrays.Map(rows, func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		columns := s.columnsOf(b)
		defer columns.Release()
		keys, buf := arrays.Alloc[uint64](int(b.NumRows()))
		locate(columns, keys)
		return arrays.WithColumn(b, "", arrays.Make(arrow.PrimitiveTypes.Int64, len(keys), []*memory.Buffer{nil, buf})), nil
	}), forecast, limit)
}

// curveThrough returns the function that gives rows their places on the curve.
func (s *Sorter) curveThrough(sample arrow.RecordBatch) func(columns arrow.RecordBatch, places []uint64) {
	var (
		axes  []axis
		curve *hilbert
	)
	n, bits := int(sample.NumCols()), jointRankBits
	if n == 1 {
		bits = loneRankBits
	} else if !s.order.Z {
		curve = newHilbert(n)
	}
	for i, values := range sample.Columns() {
		if n == 1 && hasOrdinals(values.DataType()) {
			axes = append(axes, exactAxis)
		} else {
			axes = append(axes, newAxis(values, 1<<bits, func(rank uint64) uint64 { return spread(rank, n) << (n - 1 - i) }))
		}
	}
	return func(columns arrow.RecordBatch, places []uint64) {
		clear(places)
		for i, add := range axes {
			add(columns.Column(i), places)
		}
		if curve != nil {
			curve.convert(places, bits)
		}
	}
}
