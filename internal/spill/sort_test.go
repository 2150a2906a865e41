package spill

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/arrays/arraytest"
)

func withKeys(b arrow.RecordBatch, keys []uint64) arrow.RecordBatch {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrays.As[byte](keys))}
	return arrays.WithColumn(b, "", arrays.Make(arrow.PrimitiveTypes.Int64, len(keys), buffers))
}

func rowsOf(batches arrays.Batches) (rows []string) {
	check(arrays.Each(batches, func(b arrow.RecordBatch) error {
		rows = append(rows, arraytest.Rows(b)...)
		return nil
	}))
	return rows
}

func TestSortIsStableWithAnyLimitAndForecast(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SampledFrom([]*rapid.Generator[uint64]{
			rapid.Uint64(), rapid.Uint64Range(0, 3), rapid.SampledFrom([]uint64{0, 7, 7, 7, 7, math.MaxUint64}),
		}).Draw(t, "keys")
		var (
			batches []arrow.RecordBatch
			keys    []uint64
			rows    []string
		)
		schema := arraytest.Schema(t, 2)
		for range rapid.IntRange(0, 8).Draw(t, "batches") {
			more := rapid.SliceOfN(key, 1, 30).Draw(t, "batch")
			b := arraytest.Batch(t, schema, len(more))
			batches, keys, rows = append(batches, withKeys(b, more)), append(keys, more...), append(rows, arraytest.Rows(b)...)
		}
		order, want := arrays.UpTo[int](len(keys)), []string(nil)
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(keys[a], keys[b]) })
		for _, i := range order {
			want = append(want, rows[i])
		}
		forecast := Forecast{Rows: rapid.Int64Range(0, 500).Draw(t, "rows"), Keys: rapid.SliceOf(key).Draw(t, "sample")}
		limit := rapid.SampledFrom([]int64{1, 1 << 11, 1 << 14, 1 << 30}).Draw(t, "limit")
		if diff := arraytest.Diff(rowsOf(Sort(ctx, arrays.Sequence(batches), forecast, limit)), want); diff != "" {
			t.Fatal(diff)
		}
	})
}

// bulk yields 64 MiB of rows with random keys.
func bulk(yield func(arrow.RecordBatch, error) bool) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 256 {
		text, keys := array.NewStringBuilder(memory.DefaultAllocator), make([]uint64, 256)
		for i := range keys {
			text.Append(strings.Repeat("x", 1024))
			keys[i] = random.Uint64()
		}
		schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: arrow.BinaryTypes.String}}, nil)
		if !yield(withKeys(arrays.MakeBatch(schema, len(keys), text.NewArray()), keys), nil) {
			return
		}
	}
}

func TestSortHoldsNoMoreThanItsLimit(t *testing.T) {
	const limit = 4 << 20
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, peak, seen, rows := live(), int64(0), 0, int64(0)
	watched := func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		if seen++; seen%32 == 7 {
			peak = max(peak, live()-before)
		}
		b.Retain()
		return b, nil
	}
	sorted := Sort(t.Context(), arrays.Map(bulk, watched), Forecast{Rows: 1 << 16}, limit)
	check(arrays.Each(arrays.Map(sorted, watched), func(b arrow.RecordBatch) error {
		rows += b.NumRows()
		return nil
	}))
	if rows != 1<<16 || peak > limit {
		t.Errorf("sorted %d rows in %d bytes", rows, peak)
	}
}

func TestSortEndsWithItsContextOrItsLoop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, err := range Sort(ctx, bulk, Forecast{}, 32<<20) {
		check(err)
		break
	}
	err := arrays.Each(Sort(ctx, bulk, Forecast{}, 32<<20), func(arrow.RecordBatch) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestQueueKeepsOrderAcrossItsLimit(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		q, schema := Queue{Limit: rapid.Int64Range(0, 1<<13).Draw(t, "limit")}, arraytest.Schema(t, 2)
		var want []string
		for range 6 {
			b := arraytest.Batch(t, schema, rapid.IntRange(0, 20).Draw(t, "rows"))
			check(q.Add(b))
			want = append(want, arraytest.Rows(b)...)
		}
		if diff := arraytest.Diff(rowsOf(q.Drain(ctx)), want); diff != "" {
			t.Fatal(diff)
		}
	})
}
