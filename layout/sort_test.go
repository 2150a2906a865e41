package layout

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/expr"
)

func TestTheHilbertCurveVisitsEveryCellFromANeighbour(t *testing.T) {
	const bits, side = 3, 8
	for n := 2; n <= MaxOrderColumns; n++ {
		coordinate := func(cell, axis int) int { return cell >> (bits * axis) % side }
		places := make([]uint64, 1<<(bits*n))
		for cell := range places {
			for axis := range n {
				places[cell] |= spread(uint64(coordinate(cell, axis)), n) << axis
			}
		}
		newHilbert(n).convert(places, bits)
		path := slices.Repeat([]int{-1}, len(places))
		for cell, place := range places {
			path[place] = cell
		}
		for i := 1; i < len(path); i++ {
			distance := 0
			for axis := range n {
				d := coordinate(path[i], axis) - coordinate(path[i-1], axis)
				distance += d * d
			}
			if path[i] < 0 || distance != 1 {
				t.Fatalf("in %d dimensions, step %d goes from cell %d to %d", n, i, path[i-1], path[i])
			}
		}
	}
}

func sortedBy(t interface{ Fatal(...any) }, order Order, b arrow.RecordBatch, limit int64) arrow.RecordBatch {
	s := NewSorter(order)
	pieces := func(yield func(arrow.RecordBatch, error) bool) {
		arrays.Pieces(b, 1<<16)(func(piece arrow.RecordBatch) bool { return yield(piece, nil) })
	}
	var parts []arrow.RecordBatch
	err := arrays.Each(pieces, s.Show)
	if err == nil {
		err = arrays.Each(s.Sort(context.Background(), pieces, limit), func(b arrow.RecordBatch) error {
			b.Retain()
			parts = append(parts, b)
			return nil
		})
	}
	if err == nil {
		b, err = arrays.ConcatBatches(parts)
	}
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestOneColumnOfAnyTypeIsSortedAsSQLCompares(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ := arraytest.Type(t, 0)
		schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.StructOf(arrow.Field{Name: "v", Type: typ, Nullable: true}), Nullable: true}}, nil)
		order, err := NewOrder(schema, []string{"S.V"})
		if err != nil {
			t.Skip()
		}
		b := arraytest.Batch(t, schema, 40)
		sorted := sortedBy(t, order, b, 1<<20)
		if diff := arraytest.Diff(slices.Sorted(slices.Values(arraytest.Rows(sorted))), slices.Sorted(slices.Values(arraytest.Rows(b)))); diff != "" {
			t.Fatal(diff)
		}
		pairs := arrays.WithColumn(sorted.NewSlice(0, 39), "next", array.NewSlice(sorted.Column(0), 1, 40))
		descent, err := expr.Predicate(pairs.Schema(), "s.v > next.v")
		if err != nil {
			t.Fatal(err)
		}
		if rows, err := descent.Select(pairs, nil); err != nil || len(rows) > 0 {
			t.Fatalf("%s descends at %v (%v): %v", typ, rows, err, sorted.Column(0))
		}
	})
}

// Cut into 64 files, a square of rows should leave a value of either column in about 8 of them.
func TestSkewAndCommonPrefixesDoNotSpoilTheCurve(t *testing.T) {
	const rows, files = 1 << 17, 64
	random := rand.New(rand.NewPCG(1, 2))
	numbers, texts := array.NewFloat64Builder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator)
	for range rows {
		numbers.Append(math.Exp(60 * random.Float64()))
		texts.Append(fmt.Sprint(strings.Repeat("/common", 20), random.Int()))
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: numbers.Type()}, {Name: "s", Type: texts.Type()}}, nil)
	b := arrays.MakeBatch(schema, rows, numbers.NewArray(), texts.NewArray())
	for z, bound := range map[bool]float64{false: 11, true: 24} {
		sorted := sortedBy(t, Order{Columns: [][]string{{"n"}, {"s"}}, Z: z}, b, 8<<20)
		if n, s := meanOverlap(ordinals(sorted.Column(0)), files), meanOverlap(byteStrings(sorted.Column(1)), files); max(n, s) > bound {
			t.Errorf("Z-order %v: a number is in %.1f files and a text in %.1f", z, n, s)
		}
	}
}

func meanOverlap[T uint64 | string](values []T, files int) float64 {
	all, spanned := slices.Sorted(slices.Values(values)), 0
	for file := range slices.Chunk(values, len(values)/files) {
		from, _ := slices.BinarySearch(all, slices.Min(file))
		to, _ := slices.BinarySearch(all, slices.Max(file))
		spanned += to - from
	}
	return float64(spanned) / float64(len(values))
}
