package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// A stringEncoder encodes strings and binary values, straight from Arrow's
// buffers.
type stringEncoder struct {
	values []outValues
	text   bool
	lo, hi []byte // of the page

	keys    []stringKey
	offsets []int32 // of each entry in plain, and of its end
	plain   []byte  // the dictionary page
	used    []bool  // by the page at hand, for each entry

	letters [256]uint16 // for each string of one byte, 1 more than its entry, or 0
}

// A stringKey stands for a string. A short string is its own key: its bytes,
// zeros, and its length last. So looking one up takes no loop and no call. The
// key of a longer one is a hash and longStringKey.
type stringKey struct{ a, b, c uint64 }

const (
	stringKeySize = 24
	longStringKey = math.MaxUint64
)

var (
	stringSeed = maphash.MakeSeed()

	// stringMasks[n] keeps the first n bytes of a key.
	stringMasks = func() (masks [stringKeySize]stringKey) {
		for n := range masks {
			masks[n] = stringKey{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1, 1<<(8*max(n-16, 0)) - 1}
		}
		return masks
	}()
)

func (e *stringEncoder) load(c *outColumn, values []outValues) error {
	e.values, e.text = values, c.typ.ID() == arrow.STRING
	return nil
}

func (v outValues) strings() (offsets []int32, data []byte) {
	return outBuffer[int32](v.data, 1)[v.base:], outBuffer[byte](v.data, 2)
}

func (e *stringEncoder) appendPlain(dst []byte) []byte {
	start := len(dst)
	for _, v := range e.values {
		offsets, data := v.strings()
		size := int(offsets[v.at[len(v.at)-1]+1]-offsets[v.at[0]]) + 4*len(v.at)
		n := len(dst)
		dst = slices.Grow(dst, size+8)[:n+size]
		for _, p := range v.at {
			from, to := int(offsets[p]), int(offsets[p+1])
			binary.LittleEndian.PutUint32(dst[n:], uint32(to-from))
			n += 4
			copy(dst[n:], data[from:to])
			n += to - from
		}
		dst = dst[:n]
	}
	e.lo, e.hi = plainStringRange(dst[start:])
	return dst
}

// plainStringRange returns the least and greatest of PLAIN strings, after
// which there must be capacity for 8 more bytes.
func plainStringRange(plain []byte) (lo, hi []byte) {
	var loPrefix, hiPrefix uint64
	for i := 0; i < len(plain); {
		head := plain[i : i+12]
		n := int(binary.LittleEndian.Uint32(head))
		// The first 8 bytes, as a number, settle nearly every comparison.
		prefix := binary.BigEndian.Uint64(head[4:]) &^ (math.MaxUint64 >> (8 * uint64(n)))
		i += 4 + n
		if prefix > loPrefix && prefix < hiPrefix {
			continue
		}
		s := plain[i-n : i]
		if lo == nil || prefix <= loPrefix && bytes.Compare(s, lo) < 0 {
			lo, loPrefix = s, prefix
		}
		if hi == nil || prefix >= hiPrefix && bytes.Compare(s, hi) > 0 {
			hi, hiPrefix = s, prefix
		}
	}
	return lo, hi
}

func (e *stringEncoder) bounds() outBounds {
	lo := shortenString(e.lo, e.text)
	both := append(make([]byte, 0, len(lo)+min(len(e.hi), maxBoundBytes+1)), lo...)
	both, ok := appendUpperBound(both, e.hi, e.text)
	if !ok {
		return outBounds{unknown: true}
	}
	return outBounds{min: both[:len(lo)], max: both[len(lo):]}
}

func (e *stringEncoder) resetDictionary() {
	e.keys, e.plain, e.used, e.offsets = e.keys[:0], e.plain[:0], e.used[:0], append(e.offsets[:0], 0)
	clear(e.letters[:])
}

func (e *stringEncoder) entries() int { return len(e.keys) }

func (e *stringEncoder) entrySize() float64 { return float64(len(e.plain)) / float64(len(e.keys)) }

func (e *stringEncoder) entry(i int) []byte { return e.plain[e.offsets[i]+4 : e.offsets[i+1]] }

func (e *stringEncoder) appendDictionary(dst []byte, entries int) []byte {
	return append(dst, e.plain[:e.offsets[entries]]...)
}

func (e *stringEncoder) index(t dictionaryTable, indexes []int32) bool {
	rest := indexes
	for _, v := range e.values {
		if !e.indexValues(t, v, rest[:len(v.at)]) {
			return false
		}
		rest = rest[len(v.at):]
	}

	// The bounds come from the entries that the page uses.
	used := slices.Grow(e.used[:0], len(e.keys))[:len(e.keys)]
	clear(used)
	for _, entry := range indexes {
		used[entry] = true
	}
	e.used, e.lo, e.hi = used, e.entry(int(indexes[0])), e.entry(int(indexes[0]))
	for entry, ok := range used {
		if !ok {
			continue
		}
		if s := e.entry(entry); bytes.Compare(s, e.lo) < 0 {
			e.lo = s
		} else if bytes.Compare(s, e.hi) > 0 {
			e.hi = s
		}
	}
	return true
}

func (e *stringEncoder) indexValues(t dictionaryTable, v outValues, indexes []int32) bool {
	offsets, data := v.strings()
	for i := 0; ; i++ {
		i += findLetters(&e.letters, offsets, data, v.at[i:], indexes[i:])
		if i += findShortStrings(t, e.keys, offsets, data, v.at[i:], indexes[i:]); i == len(v.at) {
			return true
		}
		p := v.at[i]
		if indexes[i] = e.findOrAdd(t, data[offsets[p]:offsets[p+1]]); indexes[i] < 0 {
			return false
		}
	}
}

// findLetters is like findShortStrings for strings of one byte, as flags are,
// which need no hash.
func findLetters(letters *[256]uint16, offsets []int32, data []byte, at, indexes []int32) int {
	indexes = indexes[:len(at)]
	for i, p := range at {
		from := offsets[p]
		if offsets[p+1]-from != 1 || letters[data[from]] == 0 {
			return i
		}
		indexes[i] = int32(letters[data[from]]) - 1
	}
	return len(at)
}

// findShortStrings is the fast path of findOrAdd. It stops at a string that is
// long, new or at the very end of data, and returns how many it found. Making
// no calls lets it keep its variables in registers.
func findShortStrings(t dictionaryTable, keys []stringKey, offsets []int32, data []byte, at, indexes []int32) int {
	shift, mask, _ := t.geometry()
	indexes = indexes[:len(at)]
	for i, p := range at {
		from := int(offsets[p])
		n := uint(int(offsets[p+1]) - from)
		if n >= stringKeySize || from+stringKeySize > len(data) {
			return i
		}
		s, m := (*[stringKeySize]byte)(data[from:from+stringKeySize]), &stringMasks[n]
		a := binary.LittleEndian.Uint64(s[:]) & m.a
		b := binary.LittleEndian.Uint64(s[8:]) & m.b
		c := binary.LittleEndian.Uint64(s[16:])&m.c | uint64(n)<<56
		for slot := (stringKey{a, b, c}).hash() >> shift; ; slot = (slot + 1) & mask {
			entry := int(t[slot]) - 1
			if entry < 0 {
				return i
			}
			if k := &keys[entry]; (k.a^a)|(k.b^b)|(k.c^c) == 0 {
				indexes[i] = int32(entry)
				break
			}
		}
	}
	return len(at)
}

// findOrAdd returns the entry of s, or -1 if there is no room for it.
func (e *stringEncoder) findOrAdd(t dictionaryTable, s []byte) int32 {
	var key stringKey
	if len(s) < stringKeySize {
		var padded [stringKeySize]byte
		copy(padded[:], s)
		padded[stringKeySize-1] = byte(len(s))
		key = stringKey{binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:]), binary.LittleEndian.Uint64(padded[16:])}
	} else {
		key = stringKey{a: maphash.Bytes(stringSeed, s), c: longStringKey}
	}

	shift, mask, limit := t.geometry()
	slot := key.hash() >> shift
	for ; t[slot] != 0; slot = (slot + 1) & mask {
		if entry := int(t[slot]) - 1; e.keys[entry].a == key.a && bytes.Equal(e.entry(entry), s) {
			return int32(entry)
		}
	}
	if len(e.keys) == limit || len(e.plain)+4+len(s) > maxDictionaryBytes {
		return -1
	}
	e.keys = append(e.keys, key)
	e.plain = append(binary.LittleEndian.AppendUint32(e.plain, uint32(len(s))), s...)
	e.offsets = append(e.offsets, int32(len(e.plain)))
	if t[slot] = uint16(len(e.keys)); len(s) == 1 {
		e.letters[s[0]] = t[slot]
	}
	return int32(len(e.keys) - 1)
}

func (k stringKey) hash() uint64 {
	high, low := bits.Mul64(k.a^k.c^goldenRatio, k.b^0xe7037ed1a0b428db)
	return (high ^ low) * goldenRatio
}
