package expr

import (
	byteorder "encoding/binary"
	"math"
	"math/bits"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/siltlake/silt/internal/arrays"
)

// A matcher tests values against constants, which is the hot path of scans. It
// returns those of the rows (nil means all) whose outcome is want, paying no
// heed to nulls. It writes them to out, which may be rows itself.
//
// The loops store every row and advance only past those that pass, so that no
// branch depends on the data. Values are mapped to integer keys in SQL's order,
// and lo <= key <= hi becomes one unsigned comparison of key-lo with hi-lo.
type matcher func(a arrow.Array, rows []int32, want bool, out []int32) []int32

func (m matcher) not() matcher {
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 { return m(a, rows, !want, out) }
}

func count(a arrow.Array, rows []int32) int {
	if rows == nil {
		return a.Len()
	}
	return len(rows)
}

func matchable(t arrow.DataType) bool {
	f := familyOf(t)
	return f.numeric() || f.temporal() || f.bytes()
}

// A limit is one end of a range. The zero value is no limit.
type limit struct {
	value arrow.Array
	open  bool
}

func rangeMatcher(t arrow.DataType, lo, hi limit) matcher {
	if lo.value != nil && hi.value != nil {
		if order := comparatorOf(lo.value, hi.value)(0, 0); order > 0 || order == 0 && (lo.open || hi.open) {
			return rangeMatcher(t, limit{}, limit{}).not()
		}
	}
	switch f := familyOf(t); {
	case f == decimals:
		return decimalRange(lo, hi)
	case f.bytes():
		return stringRange(lo, hi)
	}
	from, okFrom := lo.key(math.MinInt64, 1)
	to, okTo := hi.key(math.MaxInt64, -1)
	if !okFrom || !okTo || from > to {
		return rangeMatcher(t, limit{}, limit{}).not()
	}
	width := uint64(to - from)
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 {
		switch size := bitWidth(t); {
		case t.ID() == arrow.FLOAT32:
			return floatsInRange(arrays.Values[float32](a), from, width, rows, want, out)
		case t.ID() == arrow.FLOAT64:
			return floatsInRange(arrays.Values[float64](a), from, width, rows, want, out)
		case size == 8:
			return intsInRange(arrays.Values[int8](a), from, width, rows, want, out)
		case size == 16:
			return intsInRange(arrays.Values[int16](a), from, width, rows, want, out)
		case size == 32:
			return intsInRange(arrays.Values[int32](a), from, width, rows, want, out)
		}
		return intsInRange(arrays.Values[int64](a), from, width, rows, want, out)
	}
}

// key returns the last key within a limit, if there is one.
func (l limit) key(unlimited, inward int64) (int64, bool) {
	if l.value == nil {
		return unlimited, true
	}
	key, err := addInts(keysOf(l.value)[0], inward*int64(one(l.open)))
	return key, err == nil
}

// keysOf returns the keys of integers, dates, timestamps or floats.
func keysOf(a arrow.Array) []int64 {
	if familyOf(a.DataType()) != floats {
		return vectorOf[int64](&call{}, a).values
	}
	var keys []int64
	for _, v := range vectorOf[float64](&call{}, a).values {
		keys = append(keys, arrays.FloatKey(v))
	}
	return keys
}

func intsInRange[T signed](values []T, lo int64, width uint64, rows []int32, want bool, out []int32) []int32 {
	k, flip := 0, one(!want)
	if rows == nil {
		for i, v := range values {
			out[k] = int32(i)
			k += one(uint64(int64(v)-lo) <= width) ^ flip
		}
	}
	for _, r := range rows {
		out[k] = r
		k += one(uint64(int64(values[r])-lo) <= width) ^ flip
	}
	return out[:k]
}

func floatsInRange[T float32 | float64](values []T, lo int64, width uint64, rows []int32, want bool, out []int32) []int32 {
	k, flip := 0, one(!want)
	if rows == nil {
		for i, v := range values {
			out[k] = int32(i)
			k += one(uint64(arrays.FloatKey(float64(v))-lo) <= width) ^ flip
		}
	}
	for _, r := range rows {
		out[k] = r
		k += one(uint64(arrays.FloatKey(float64(values[r]))-lo) <= width) ^ flip
	}
	return out[:k]
}

func decimalRange(lo, hi limit) matcher {
	last := func(l limit, inward int64) dec {
		if l.value == nil {
			return decimal128.New(-inward*math.MaxInt64, 0)
		}
		return valueOf[dec](l.value, 0).Add(decimal128.FromI64(inward * int64(one(l.open))))
	}
	from, to := last(lo, 1), last(hi, -1)
	if to.Less(from) {
		return decimalRange(limit{}, limit{}).not()
	}
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 {
		return decimalsInRange(arrays.Values[dec](a), from, to.Sub(from), rows, want, out[:count(a, rows)])
	}
}

func decimalsInRange(values []dec, lo, width dec, rows []int32, want bool, out []int32) []int32 {
	k, flip := 0, one(want)
	for i := range out {
		r := rowAt(rows, i)
		v := values[r]
		low, borrow := bits.Sub64(v.LowBits(), lo.LowBits(), 0)
		high, _ := bits.Sub64(uint64(v.HighBits()), uint64(lo.HighBits()), borrow)
		_, borrow = bits.Sub64(width.LowBits(), low, 0)
		_, outside := bits.Sub64(uint64(width.HighBits()), high, borrow)
		out[k] = r
		k += int(outside) ^ flip
	}
	return out[:k]
}

// A string's key is its first seven bytes and then its length, or longKey if it
// is longer. Keys are in the order of the strings, and only long ones can tie.
const longKey = 8

// keyMasks keeps the bytes of a key that a string of each length has.
var keyMasks = [16]uint64{0, 0xff << 56, 0xffff << 48, 0xffffff << 40, 0xffffffff << 32, 0xffffffffff << 24, 0xffffffffffff << 16, 0xffffffffffffff << 8, 0xffffffffffffff << 8}

// stringKey returns the key of the string with that length that starts data.
func stringKey(data []byte, length int32) uint64 {
	if len(data) < 8 {
		data = append(make([]byte, 0, 8), data...)[:8]
	}
	return packKey(data, length)
}

func packKey(data []byte, length int32) uint64 {
	excess := length - longKey
	n := longKey + excess&(excess>>31) // the lesser of the two
	return byteorder.BigEndian.Uint64(data)&keyMasks[n&15] | uint64(n)
}

func stringRange(lo, hi limit) matcher {
	edge := func(l limit, unlimited uint64, inward int) (uint64, func(string) bool) {
		if l.value == nil {
			return unlimited, func(string) bool { return true }
		}
		s := valueOf[string](l.value, 0)
		key := stringKey([]byte(s), int32(len(s)))
		if l.open && key&longKey == 0 {
			key += uint64(inward)
		}
		return key, func(v string) bool { return strings.Compare(v, s)*inward >= one(l.open) }
	}
	from, above := edge(lo, 0, 1)
	to, below := edge(hi, math.MaxUint64, -1)
	if from > to || hi.open && valueOf[string](hi.value, 0) == "" {
		return stringRange(limit{}, limit{}).not()
	}
	within := func(v string) bool { return above(v) && below(v) }
	if lo.value != nil && lo.value == hi.value {
		s := valueOf[string](lo.value, 0)
		within = func(v string) bool { return v == s }
	}
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 {
		s, data, k, flip := stringsOf(a), arrays.Bytes(a), 0, one(!want)
		for i := range count(a, rows) {
			r := rowAt(rows, i)
			start := s.offsets[r]
			key := stringKey(data[start:], s.offsets[r+1]-start)
			in := one(key-from <= to-from)
			if (one(key == from)|one(key == to))&int(key/longKey) != 0 {
				in = one(within(s.at(int(r))))
			}
			out[k] = r
			k += in ^ flip
		}
		return out[:k]
	}
}

// prefixRange returns the limits of the strings that start with prefix.
func prefixRange(t arrow.DataType, prefix string) (lo, hi limit) {
	lo.value = arrayOf(t, prefix)
	for end := []byte(prefix); len(end) > 0; end = end[:len(end)-1] {
		if end[len(end)-1]++; end[len(end)-1] != 0 {
			return lo, limit{arrayOf(t, string(end)), true}
		}
	}
	return lo, limit{}
}
