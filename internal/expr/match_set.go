package expr

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
)

// A keySet is a cuckoo hash table: a member is in one of two slots, so a lookup
// needs neither a loop nor a branch. Spare slots repeat the first member.
type keySet struct {
	slots      []int64
	mulA, mulB uint64
	shift      uint
}

// newKeySet takes one key or more.
func newKeySet(keys []int64) keySet {
	for attempt := 0; ; attempt++ {
		logSlots := bits.Len(uint(len(keys))) + 2 + attempt/8
		s := keySet{slices.Repeat(keys[:1], 1<<logSlots), rand.Uint64() | 1, rand.Uint64() | 1, uint(64 - logSlots)}
		// The first key goes in last, since until then its slots count as spare.
		stuck := slices.ContainsFunc(keys, func(key int64) bool { return key != keys[0] && !s.add(key, keys[0]) })
		if !stuck && s.add(keys[0], keys[0]) && s.has(keys[0]) == 1 {
			return s
		}
	}
}

func (s *keySet) places(key int64) (a, b uint64) {
	return uint64(key) * s.mulA >> (s.shift & 63), uint64(key) * s.mulB >> (s.shift & 63)
}

// has returns 1 for a member and otherwise 0.
func (s *keySet) has(key int64) int {
	a, b := s.places(key)
	return one(s.slots[a] == key) | one(s.slots[b] == key)
}

// add inserts key, moving others to their second place, or gives up.
func (s *keySet) add(key, filler int64) bool {
	if s.has(key) == 1 {
		return true
	}
	at, _ := s.places(key)
	for range 100 {
		key, s.slots[at] = s.slots[at], key
		if key == filler {
			return true
		}
		a, b := s.places(key)
		at ^= a ^ b
	}
	return false
}

// setMatcher matches the members of a sorted array that is not empty.
func setMatcher(members arrow.Array) matcher {
	t := members.DataType()
	switch f := familyOf(t); {
	case f == decimals:
		return decimalSet(arrays.Values[dec](members))
	case f.bytes():
		return stringSet(vectorOf[string](&call{}, members).values)
	}
	set := newKeySet(keysOf(members))
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 {
		out = out[:count(a, rows)]
		switch size := bitWidth(t); {
		case t.ID() == arrow.FLOAT32:
			return floatsInSet(arrays.Values[float32](a), set, rows, want, out)
		case t.ID() == arrow.FLOAT64:
			return floatsInSet(arrays.Values[float64](a), set, rows, want, out)
		case size == 8:
			return intsInSet(arrays.Values[int8](a), set, rows, want, out)
		case size == 16:
			return intsInSet(arrays.Values[int16](a), set, rows, want, out)
		case size == 32:
			return intsInSet(arrays.Values[int32](a), set, rows, want, out)
		}
		return intsInSet(arrays.Values[int64](a), set, rows, want, out)
	}
}

func intsInSet[T signed](values []T, set keySet, rows []int32, want bool, out []int32) []int32 {
	k, flip := 0, one(!want)
	for i := range out {
		r := rowAt(rows, i)
		out[k] = r
		k += set.has(int64(values[r])) ^ flip
	}
	return out[:k]
}

func floatsInSet[T float32 | float64](values []T, set keySet, rows []int32, want bool, out []int32) []int32 {
	k, flip := 0, one(!want)
	for i := range out {
		r := rowAt(rows, i)
		out[k] = r
		k += set.has(arrays.FloatKey(float64(values[r]))) ^ flip
	}
	return out[:k]
}

// decimalSet looks up the low word, which settles it unless a value needs both.
func decimalSet(members []dec) matcher {
	keys, anyWide := make([]int64, len(members)), 0
	for i, v := range members {
		key, ok := small(v)
		keys[i], anyWide = key, anyWide|one(!ok)
	}
	set := newKeySet(keys)
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 {
		values, k, flip := arrays.Values[dec](a), 0, one(!want)
		for i := range count(a, rows) {
			r := rowAt(rows, i)
			key, ok := small(values[r])
			in := set.has(key)
			if in&(anyWide|one(!ok)) != 0 {
				_, found := slices.BinarySearchFunc(members, values[r], dec.Cmp)
				in = one(found)
			}
			out[k] = r
			k += in ^ flip
		}
		return out[:k]
	}
}

// stringSet looks up the key, which settles it unless the value is long.
func stringSet(members []string) matcher {
	keys, long := make([]int64, len(members)), map[string]bool{}
	for i, v := range members {
		if keys[i] = int64(stringKey([]byte(v), int32(len(v)))); keys[i]&longKey != 0 {
			long[v] = true
		}
	}
	set := newKeySet(keys)
	return func(a arrow.Array, rows []int32, want bool, out []int32) []int32 {
		s, data, k, flip := stringsOf(a), arrays.Bytes(a), 0, one(!want)
		for i := range count(a, rows) {
			r := rowAt(rows, i)
			start := s.offsets[r]
			key := stringKey(data[start:], s.offsets[r+1]-start)
			in := set.has(int64(key))
			if in&int(key/longKey) != 0 {
				in = one(long[s.at(int(r))])
			}
			out[k] = r
			k += in ^ flip
		}
		return out[:k]
	}
}
