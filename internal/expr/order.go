package expr

import (
	"cmp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
)

// A comparator orders row i of one array and row j of another, neither being null.
type comparator func(i, j int) int

func orderable(t arrow.DataType) bool {
	return everyPart(t, func(f family) bool { return f != mappings && f != variants })
}

// comparatorOf compares two arrays of the same orderable type.
func comparatorOf(a, b arrow.Array) comparator {
	switch t := a.DataType(); familyOf(t) {
	case voids:
		return func(int, int) int { return 0 }
	case booleans:
		x, y := arrays.Bools(a), arrays.Bools(b)
		return func(i, j int) int { return one(x.Get(i)) - one(y.Get(j)) }
	case floats:
		if t.ID() == arrow.FLOAT32 {
			return compareFloats[float32](a, b)
		}
		return compareFloats[float64](a, b)
	case decimals:
		x, y := arrays.Values[dec](a), arrays.Values[dec](b)
		return func(i, j int) int { return x[i].Cmp(y[j]) }
	case texts, binaries:
		x, y := stringsOf(a), stringsOf(b)
		return func(i, j int) int { return strings.Compare(x.at(i), y.at(j)) }
	case lists:
		return compareLists(a.(*array.List), b.(*array.List))
	case structs:
		return compareStructs(a.(*array.Struct), b.(*array.Struct))
	}
	switch bitWidth(a.DataType()) {
	case 8:
		return compareInts[int8](a, b)
	case 16:
		return compareInts[int16](a, b)
	case 32:
		return compareInts[int32](a, b)
	}
	return compareInts[int64](a, b)
}

type signed interface{ int8 | int16 | int32 | int64 }

func compareInts[T signed](a, b arrow.Array) comparator {
	x, y := arrays.Values[T](a), arrays.Values[T](b)
	return func(i, j int) int { return one(x[i] > y[j]) - one(x[i] < y[j]) }
}

func compareFloats[T float32 | float64](a, b arrow.Array) comparator {
	x, y := arrays.Values[T](a), arrays.Values[T](b)
	return func(i, j int) int {
		p, q := arrays.FloatKey(float64(x[i])), arrays.FloatKey(float64(y[j]))
		return one(p > q) - one(p < q)
	}
}

// nullsFirst is [comparatorOf] for rows that may be null.
func nullsFirst(a, b arrow.Array) comparator {
	x, y, compare := arrays.Valid(a), arrays.Valid(b), comparatorOf(a, b)
	if x.Full() && y.Full() {
		return compare
	}
	return func(i, j int) int {
		if p, q := x.Get(i), y.Get(j); !p || !q {
			return one(p) - one(q)
		}
		return compare(i, j)
	}
}

func compareLists(a, b *array.List) comparator {
	x, y, compare := arrays.Offsets(a), arrays.Offsets(b), nullsFirst(a.ListValues(), b.ListValues())
	return func(i, j int) int {
		m, n := x[i+1]-x[i], y[j+1]-y[j]
		for k := range min(m, n) {
			if order := compare(int(x[i]+k), int(y[j]+k)); order != 0 {
				return order
			}
		}
		return cmp.Compare(m, n)
	}
}

func compareStructs(a, b *array.Struct) comparator {
	fields := make([]comparator, a.NumField())
	for f := range fields {
		fields[f] = nullsFirst(a.Field(f), b.Field(f))
	}
	return func(i, j int) int {
		for _, compare := range fields {
			if order := compare(i, j); order != 0 {
				return order
			}
		}
		return 0
	}
}
