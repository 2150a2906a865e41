package layout

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/siltlake/silt/internal/arrays"
)

// An axis adds to each row's key the code of its value in one column.
type axis func(values arrow.Array, keys []uint64)

// newAxis returns the axis that codes each value by its rank in a sample, from 0 to ranks-1.
// Ranks spread any values evenly, however skewed they are or however alike they begin.
func newAxis(sample arrow.Array, ranks int, code func(rank uint64) uint64) axis {
	if hasOrdinals(sample.DataType()) {
		return rankBy(ordinals, sample, ranks, code)
	}
	return rankBy(byteStrings, sample, ranks, code)
}

func rankBy[T uint64 | string](view func(arrow.Array) []T, sample arrow.Array, ranks int, code func(uint64) uint64) axis {
	var sorted []T
	valid := arrays.Valid(sample)
	for i, v := range view(sample) {
		if valid.Get(i) {
			sorted = append(sorted, v)
		}
	}
	slices.Sort(sorted)
	nulls := sample.Len() - len(sorted)

	// Values share the rank of the middle of their stretch of the sample, which follows the nulls.
	middle := func(from, to int) uint64 {
		return code(uint64(min(int64(2*nulls+from+to)*int64(ranks)/int64(2*max(sample.Len(), 1)), int64(ranks-1))))
	}
	var (
		bounds []T
		codes  []uint64 // of the values below the first bound, equal to it, between it and the next…
		done   int
	)
	for at := 0; at < len(sorted); at = done + len(sorted)/ranks {
		first, _ := slices.BinarySearch(sorted, sorted[at])
		for at < len(sorted) && sorted[at] == sorted[first] {
			at++
		}
		bounds, codes, done = append(bounds, sorted[first]), append(codes, middle(done, first), middle(first, at)), at
	}
	codes = append(codes, middle(done, len(sorted)))
	null := middle(-nulls, 0)

	return func(a arrow.Array, keys []uint64) {
		values, valid, places := view(a), arrays.Valid(a), make([]int32, a.Len())
		arrays.Search(bounds, values, places)
		for i, place := range places {
			switch {
			case !valid.Get(i):
				keys[i] |= null
			case place > 0 && bounds[place-1] == values[i]:
				keys[i] |= codes[2*place-1]
			default:
				keys[i] |= codes[2*place]
			}
		}
	}
}

// exactAxis codes each value by its ordinal. It leaves no room for another axis.
func exactAxis(a arrow.Array, keys []uint64) {
	valid := arrays.Valid(a)
	for i, v := range ordinals(a) {
		if valid.Get(i) {
			keys[i] = v
		}
	}
}

func hasOrdinals(t arrow.DataType) bool {
	d, isDecimal := t.(*arrow.Decimal128Type)
	return !arrow.IsBaseBinary(t.ID()) && (!isDecimal || d.Precision <= 18)
}

// ordinals returns numbers that are in the order of the values.
func ordinals(a arrow.Array) []uint64 {
	out := make([]uint64, a.Len())
	switch a.DataType().ID() {
	case arrow.BOOL:
		values := arrays.Bools(a)
		for i := range out {
			if out[i] = 1; values.Get(i) {
				out[i] = 2
			}
		}
	case arrow.INT8:
		integerOrdinals[int8](out, a)
	case arrow.INT16:
		integerOrdinals[int16](out, a)
	case arrow.INT32, arrow.DATE32:
		integerOrdinals[int32](out, a)
	case arrow.INT64, arrow.TIMESTAMP:
		integerOrdinals[int64](out, a)
	case arrow.FLOAT32:
		floatOrdinals[float32](out, a)
	case arrow.FLOAT64:
		floatOrdinals[float64](out, a)
	case arrow.DECIMAL128:
		for i, v := range arrays.Values[decimal128.Num](a) {
			out[i] = v.LowBits() ^ signBit
		}
	}
	return out
}

const signBit = 1 << 63

func integerOrdinals[T int8 | int16 | int32 | int64](out []uint64, a arrow.Array) {
	for i, v := range arrays.Values[T](a) {
		out[i] = uint64(v) ^ signBit
	}
}

func floatOrdinals[T float32 | float64](out []uint64, a arrow.Array) {
	for i, v := range arrays.Values[T](a) {
		out[i] = uint64(arrays.FloatKey(float64(v))) ^ signBit
	}
}

// byteStrings returns strings that are in the order of the values.
func byteStrings(a arrow.Array) []string {
	out := make([]string, a.Len())
	if a.DataType().ID() != arrow.DECIMAL128 {
		text := arrays.Retype(a, arrow.BinaryTypes.String).(*array.String)
		defer text.Release()
		for i := range out {
			out[i] = text.Value(i)
		}
		return out
	}
	for i, v := range arrays.Values[decimal128.Num](a) {
		var digits [16]byte
		binary.BigEndian.PutUint64(digits[:], uint64(v.HighBits())^signBit)
		binary.BigEndian.PutUint64(digits[8:], v.LowBits())
		out[i] = string(digits[:])
	}
	return out
}
