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
	maxRanges = 256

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

// chunk is the size of what is dealt out at a time, and the one that ranges aim for. That leaves
// a range room to turn out larger.
func (s *sorter) chunk() int64 { return s.room/4 + 1 }

func (s *sorter) sort(rows arrays.Batches, forecast Forecast, cuts []uint64) error {
	var (
		h held
		d dealer
	)
	defer h.release()
	defer d.file.Close()
	err := arrays.Each(rows, func(b arrow.RecordBatch) error {
		if h.add(b); d.ranges == nil && h.size > s.room {
			size := float64(h.size) * max(1, float64(forecast.Rows)/float64(max(h.rows, 1)))
			if len(forecast.Keys) == 0 {
				forecast.Keys = sampleOf(h.batches)
			}
			d.divide(forecast.Keys, int(min(size/float64(s.chunk())+2, maxRanges)), cuts)
		}
		if d.ranges == nil || h.size < s.chunk() {
			return nil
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

func sampleOf(batches []arrow.RecordBatch) (sample []uint64) {
	for _, b := range batches {
		for keys := range slices.Chunk(keysOf(b), sampleEvery) {
			sample = append(sample, keys[0])
		}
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
	all, err := arrays.ConcatBatches(h.batches)
	if err != nil {
		return err
	}
	defer all.Release()
	h.release()
	keys, rows := keysOf(all), make([][]int32, len(d.ranges))
	places, buf := arrays.Alloc[int32](len(keys))
	defer buf.Release()
	arrays.Search(d.cuts, keys, places)
	for row, i := range places {
		if rows[i] == nil {
			rows[i] = make([]int32, 0, len(keys)/len(rows)*5/4)
		}
		rows[i] = append(rows[i], int32(row))
	}
	return parallel.For(len(rows), func(i int) error {
		r := &d.ranges[i]
		for _, row := range rows[i] {
			key := keys[row]
			if r.min, r.max = min(r.min, key), max(r.max, key); r.Rows%sampleEvery == 0 {
				r.Keys = append(r.Keys, key)
			}
			r.Rows++
		}
		return r.list.Append(all, rows[i])
	})
}

// sortInMemory returns a sorted copy of some batches as one, without the keys, or nil for no rows.
func sortInMemory(batches []arrow.RecordBatch) (arrow.RecordBatch, error) {
	order := orderOf(batches)
	if len(order) == 0 {
		return nil, nil
	}
	fields := batches[0].Schema().Fields()
	columns := make([]arrow.Array, len(fields)-1)
	// A column at a time stays in the processor's cache.
	err := parallel.For(len(columns), func(i int) error {
		column, err := arrays.ConcatColumn(batches, i)
		if err == nil {
			defer column.Release()
			columns[i] = arrays.Take(column, order)
		}
		return err
	})
	if err != nil {
		arrays.Release(columns)
		return nil, err
	}
	return arrays.MakeBatch(arrow.NewSchema(fields[:len(columns)], nil), len(order), columns...), nil
}

// orderOf returns the rows of some batches in the order of their keys. It is a radix sort, of only
// those bits in which keys differ.
func orderOf(batches []arrow.RecordBatch) []int32 {
	const digitBits = 11
	var keys []uint64
	for _, b := range batches {
		keys = append(keys, keysOf(b)...)
	}
	if len(keys) == 0 {
		return nil
	}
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
