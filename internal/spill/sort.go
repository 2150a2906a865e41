package spill

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
)

const (
	maxRanges = 512

	// sampleEvery is how many of a range's keys go to one in its sample.
	sampleEvery = 512
)

// A Forecast describes rows that are to be sorted. A wrong one only costs time.
type Forecast struct {
	Rows int64
	Keys []uint64 // a sample
}

// Sort yields rows in the order of their last column, 64 bits taken as unsigned, and without that
// column. Equal keys keep their order. It holds about limit bytes of rows at most.
//
// Rows that do not fit are dealt out by ranges of keys into a temporary file, and each range is
// then sorted in the same way. Unlike merging sorted runs, that moves whole columns at a time.
func Sort(ctx context.Context, rows arrays.Batches, forecast Forecast, limit int64) arrays.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		// Sorting copies what it holds, and no column can outgrow 2 GiB.
		s := sorter{ctx: ctx, room: min(max(limit/2, 1), math.MaxInt32/2), yield: yield}
		if err := s.sort(rows, forecast, nil); err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

var errStopped = errors.New("the rows are no longer wanted")

type sorter struct {
	ctx   context.Context
	room  int64
	yield func(arrow.RecordBatch, error) bool
}

// chunk is the size of what is dealt out at a time. Ranges aim for half of it, since those that
// are sorted stay in memory while the next are.
func (s *sorter) chunk() int64 { return s.room/4 + 1 }

func (s *sorter) sort(rows arrays.Batches, forecast Forecast, cuts []uint64) error {
	var (
		h held
		d dealer
	)
	defer h.release()
	defer d.file.Close()
	err := arrays.Each(rows, func(b arrow.RecordBatch) error {
		if h.add(b); h.size < s.chunk() {
			return nil
		}
		if d.ranges == nil {
			size := float64(h.size) * max(1, float64(forecast.Rows)/float64(max(h.rows, 1)))
			if size <= float64(s.room) {
				return nil
			}
			if len(forecast.Keys) == 0 {
				forecast.Keys = sampleOf(h.batches)
			}
			d.divide(forecast.Keys, int(min(2*size/float64(s.chunk())+2, maxRanges)), cuts)
		}
		return d.deal(&h)
	})
	switch {
	case err != nil:
		return err
	case d.ranges == nil:
		sorted, err := sortInMemory(h.batches)
		h.release()
		return s.emit(sorted, err)
	}
	if err := d.deal(&h); err != nil {
		return err
	}
	for i := range d.ranges {
		if err := s.sortRange(&d.ranges[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) sortRange(r *keyRange) error {
	switch {
	case r.list.size <= s.room:
		return s.emit(r.list.combine(s.ctx, r.list.extents, sortInMemory))
	case r.min == r.max:
		return arrays.Each(r.list.All(s.ctx), func(b arrow.RecordBatch) error { return s.emit(arrays.WithoutLast(b), nil) })
	}
	// With a cut at the largest key, no range gets all the rows again.
	return s.sort(r.list.All(s.ctx), r.Forecast, []uint64{r.max})
}

func (s *sorter) emit(b arrow.RecordBatch, err error) error {
	if b == nil || err != nil {
		return err
	}
	defer b.Release()
	if !s.yield(b, nil) {
		return errStopped
	}
	return context.Cause(s.ctx)
}

func keysOf(b arrow.RecordBatch) []uint64 {
	return arrays.Values[uint64](b.Column(int(b.NumCols() - 1)))
}

func allKeys(batches []arrow.RecordBatch) []uint64 {
	parts := make([][]uint64, len(batches))
	for i, b := range batches {
		parts[i] = keysOf(b)
	}
	return slices.Concat(parts...)
}

func sampleOf(batches []arrow.RecordBatch) (sample []uint64) {
	for keys := range slices.Chunk(allKeys(batches), sampleEvery) {
		sample = append(sample, keys[0])
	}
	return sample
}

// A dealer divides rows by ranges of their keys.
type dealer struct {
	file   File
	cuts   []uint64 // the first key of each range but the first
	ranges []keyRange
}

type keyRange struct {
	Forecast
	list     *List
	min, max uint64
}

// divide chooses about n ranges with equal shares of a sample, and makes some given cuts too.
func (d *dealer) divide(sample []uint64, n int, cuts []uint64) {
	sample = slices.Sorted(slices.Values(sample))
	for i := 1; i < n && len(sample) > 0; i++ {
		key := sample[i*len(sample)/n]
		// A frequent key gets a range of its own, which needs no sorting.
		if cuts = append(cuts, key); key == sample[(i-1)*len(sample)/n] {
			cuts = append(cuts, key+1)
		}
	}
	slices.Sort(cuts)
	d.cuts = slices.Compact(cuts)
	for range len(d.cuts) + 1 {
		d.ranges = append(d.ranges, keyRange{list: d.file.NewList(), min: math.MaxUint64})
	}
}

// deal empties h into the ranges.
func (d *dealer) deal(h *held) error {
	if h.rows == 0 {
		return nil
	}
	keys, rows := allKeys(h.batches), make([][]int32, len(d.ranges))
	places, buf := arrays.Alloc[int32](len(keys))
	defer buf.Release()
	arrays.Search(d.cuts, keys, places)
	for row, i := range places {
		if rows[i] == nil {
			rows[i] = make([]int32, 0, len(keys)/len(rows)*5/4)
		}
		rows[i] = append(rows[i], int32(row))
	}
	parts, err := gather(h.batches, h.batches[0].Schema().NumFields(), rows...)
	if h.release(); err != nil {
		return err
	}
	defer arrays.ReleaseBatches(parts)
	return parallel.For(len(rows), func(i int) error {
		r := &d.ranges[i]
		for _, key := range keysOf(parts[i]) {
			if r.min, r.max = min(r.min, key), max(r.max, key); r.Rows%sampleEvery == 0 {
				r.Keys = append(r.Keys, key)
			}
			r.Rows++
		}
		return r.list.appendTaken(parts[i])
	})
}

// sortInMemory returns a sorted copy of some batches as one, without the keys, or nil for no rows.
func sortInMemory(batches []arrow.RecordBatch) (arrow.RecordBatch, error) {
	keys := allKeys(batches)
	if len(keys) == 0 {
		return nil, nil
	}
	sorted, err := gather(batches, batches[0].Schema().NumFields()-1, orderOf(keys))
	if err != nil {
		return nil, err
	}
	return sorted[0], nil
}

// gather returns a batch for each list of rows, which count through all the batches given, with
// their first columns. It goes a column at a time, which stays in the processor's cache.
func gather(batches []arrow.RecordBatch, width int, lists ...[]int32) ([]arrow.RecordBatch, error) {
	columns := make([]arrow.Array, width*len(lists))
	err := parallel.For(width, func(c int) error {
		column, err := arrays.ConcatColumn(batches, c)
		if err != nil {
			return err
		}
		defer column.Release()
		for i, rows := range lists {
			columns[i*width+c] = arrays.Take(column, rows)
		}
		return nil
	})
	if err != nil {
		arrays.Release(columns)
		return nil, err
	}
	schema, out := arrow.NewSchema(batches[0].Schema().Fields()[:width], nil), make([]arrow.RecordBatch, len(lists))
	for i, rows := range lists {
		out[i] = arrays.MakeBatch(schema, len(rows), columns[i*width:][:width]...)
	}
	return out, nil
}

// orderOf returns the indexes of some keys in their order. It is a radix sort, of only
// those bits in which keys differ.
func orderOf(keys []uint64) []int32 {
	const digitBits = 11
	lowest, highest := slices.Min(keys), slices.Max(keys)
	order, next := arrays.UpTo[int32](len(keys)), make([]int32, len(keys))
	for shift := 0; shift < bits.Len64(highest-lowest); shift += digitBits {
		digit := func(key uint64) uint64 { return (key - lowest) >> shift % (1 << digitBits) }
		var starts [1 << digitBits]int32
		for _, key := range keys {
			starts[digit(key)]++
		}
		at := int32(0)
		for i, n := range starts {
			starts[i], at = at, at+n
		}
		for _, row := range order {
			start := &starts[digit(keys[row])]
			next[*start] = row
			*start++
		}
		order, next = next, order
	}
	return order
}
