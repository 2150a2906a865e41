package parquet

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
)

// outValues are some values of a primitive array: those at base+at[i] in its
// buffers. The positions ascend.
type outValues struct {
	data arrow.ArrayData
	base int
	at   []int32
}

// A shredder flattens the rows of one page into levels and values.
//
// It works down the column's path an array at a time, keeping for each level
// entry a position in the current array, or -1 once a null or an empty list
// has ended the entry.
type shredder struct {
	def, rep []byte
	values   []outValues
	count    int // of values

	at             []int32 // backs values[i].at
	oldAt          []int32
	oldDef, oldRep []byte
}

var ascendingPositions = sync.OnceValue(func() []int32 {
	s := make([]int32, maxOutPageRows)
	for i := range s {
		s[i] = int32(i)
	}
	return s
})

func (s *shredder) reset() {
	clear(s.values)
	s.def, s.rep, s.at, s.values, s.count = s.def[:0], s.rep[:0], s.at[:0], s.values[:0], 0
}

func (s *shredder) add(c *outColumn, r outRows) error {
	var (
		first    = len(s.def)
		data     arrow.ArrayData
		base     = r.lo
		lo, hi   = 0, r.hi - r.lo // the range of the positions
		def, rep byte
		ended    bool // whether any position is -1
	)
	s.at = append(s.at[:s.count], ascendingPositions()[:hi]...)
	s.def = appendCopies(s.def, c.maxDef, hi)
	if c.maxRep > 0 {
		s.rep = appendCopies(s.rep, 0, hi)
	}

	for _, step := range c.steps {
		data = step.from(r.batch, data)
		base += data.Offset()
		if lo == hi {
			break
		}
		valid := outBuffer[byte](data, 0)
		if data.DataType().ID() == arrow.NULL {
			valid = make([]byte, (base+hi+7)/8)
		}
		if len(valid) > 0 && bitutil.CountSetBits(valid, base+lo, hi-lo) < hi-lo &&
			markNulls(s.at[s.count:], s.def[first:], valid, base, def, ended) {
			if !step.optional {
				return c.errorf("a field that is not nullable holds a null")
			}
			ended = true
		}
		if step.optional {
			def++
		}
		if step.repeated {
			offsets := outBuffer[int32](data, 1)[base:]
			base, lo, hi = 0, int(offsets[lo]), int(offsets[hi])
			rep++
			s.expand(first, offsets, hi-lo, def, rep, c.maxDef)
			def++
			ended = true
		}
	}

	at := s.at[s.count:]
	if ended {
		n := 0
		for _, p := range at {
			at[n] = p
			n += int(uint32(^p) >> 31)
		}
		at = at[:n]
	}
	if len(at) > 0 {
		s.values = append(s.values, outValues{data, base, at})
		s.count += len(at)
	}
	return nil
}

// markNulls ends, at level def, the entries whose value is null, and reports
// whether there were any.
func markNulls(at []int32, defs, valid []byte, base int, def byte, ended bool) (found bool) {
	if ended {
		for i, p := range at {
			if p >= 0 && bitutil.BitIsNotSet(valid, base+int(p)) {
				at[i], defs[i], found = -1, def, true
			}
		}
		return found
	}
	// The positions are still 0, 1, 2, so only the null bits need a visit.
	for i := -(base % 8); i < len(at); i += 64 {
		var word [8]byte
		copy(word[:], valid[(base+i)/8:])
		for nulls := ^binary.LittleEndian.Uint64(word[:]); nulls != 0; nulls &= nulls - 1 {
			if j := i + bits.TrailingZeros64(nulls); uint(j) < uint(len(at)) {
				at[j], defs[j], found = -1, def, true
			}
		}
	}
	return found
}

// expand replaces each entry from first on that is a list by one per element.
// There are at most the given number of elements.
func (s *shredder) expand(first int, offsets []int32, elements int, def, rep, maxDef byte) {
	s.oldAt = append(s.oldAt[:0], s.at[s.count:]...)
	s.oldDef = append(s.oldDef[:0], s.def[first:]...)
	s.oldRep = append(s.oldRep[:0], s.rep[first:]...)

	room := len(s.oldAt) + elements
	s.at = slices.Grow(s.at[:s.count], room)
	s.def = appendCopies(s.def[:first], maxDef, room)
	s.rep = appendCopies(s.rep[:first], rep, room)
	at, defs, reps := s.at[s.count:s.count+room], s.def[first:], s.rep[first:]

	n := 0
	for i, p := range s.oldAt {
		reps[n] = s.oldRep[i]
		switch {
		case p < 0:
			at[n], defs[n] = -1, s.oldDef[i]
			n++
		case offsets[p] == offsets[p+1]:
			at[n], defs[n] = -1, def
			n++
		default:
			for e := offsets[p]; e < offsets[p+1]; e++ {
				at[n] = e
				n++
			}
		}
	}
	s.at, s.def, s.rep = s.at[:s.count+n], s.def[:first+n], s.rep[:first+n]
}

// below counts the entries whose definition level is less than def.
func (s *shredder) below(def byte) (n int) {
	for _, d := range s.def {
		n += int((uint(d) - uint(def)) >> (bits.UintSize - 1))
	}
	return n
}

// size estimates the bytes that r takes in c before encoding. It is positive.
func (c *outColumn) size(r outRows) int {
	if p := r.pagesOf(c); p != nil {
		return p.rawSize
	}
	var data arrow.ArrayData
	lo, hi, levels := r.lo, r.hi, 0
	for _, step := range c.steps {
		data = step.from(r.batch, data)
		lo, hi = lo+data.Offset(), hi+data.Offset()
		if step.repeated {
			levels += hi - lo
			offsets := outBuffer[int32](data, 1)
			if lo, hi = int(offsets[lo]), int(offsets[hi]); lo == hi {
				return levels
			}
		}
	}
	size := levels + (hi-lo)*c.width
	if c.physical == format.ByteArray {
		offsets := outBuffer[int32](data, 1)
		size += int(offsets[hi] - offsets[lo])
	}
	return size
}

// from takes the step from parent or, if that is nil, from the batch.
func (s outStep) from(b arrow.RecordBatch, parent arrow.ArrayData) arrow.ArrayData {
	if parent == nil {
		return b.Column(s.child).Data()
	}
	return parent.Children()[s.child]
}

// outBuffer views a whole buffer of an array, regardless of the array's offset.
func outBuffer[T any](data arrow.ArrayData, i int) []T {
	if buffers := data.Buffers(); i < len(buffers) && buffers[i] != nil {
		return arrays.As[T](buffers[i].Bytes())
	}
	return nil
}

func appendCopies(dst []byte, v byte, n int) []byte {
	dst = slices.Grow(dst, n)
	if tail := dst[len(dst):][:n]; n > 0 {
		tail[0] = v
		for i := 1; i < n; i *= 2 {
			copy(tail[i:], tail[:i])
		}
	}
	return dst[:len(dst)+n]
}

// appendLevels appends the levels of a version 1 page. If constant, the caller
// knows them to be all the same.
func appendLevels(dst, levels []byte, maxLevel byte, constant bool) []byte {
	start, width := len(dst), bits.Len8(maxLevel)
	dst = append(dst, 0, 0, 0, 0)
	if constant {
		dst = appendRun(dst, uint32(levels[0]), len(levels), width)
	} else {
		dst = appendHybrid(dst, levels, width, packLevels)
	}
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// appendHybrid appends values in the hybrid of run-length and bit-packed
// encoding. It differs from parquet-go's in leaving short runs packed: every
// switch between the two costs a reader more than unpacking dozens of values.
func appendHybrid[T byte | int32](dst []byte, values []T, width int, pack func(dst []byte, values []T, width uint)) []byte {
	minRun := max(16, 128/width)
	done := 0
	packUpTo := func(end int) {
		if end == done {
			return
		}
		groups := (end - done + 7) / 8
		dst = binary.AppendUvarint(dst, uint64(groups)<<1|1)
		size := groups * width
		dst = slices.Grow(dst, size+32) // packers write whole words
		out := dst[len(dst):][:size+32]
		clear(out[size-width:])
		pack(out, values[done:end], uint(width))
		dst = dst[:len(dst)+size]
	}
	for i := 0; i+minRun <= len(values); {
		v, end := values[i], i+1
		if (v^values[i+1])|(v^values[i+7])|(v^values[i+minRun-1]) == 0 {
			for end < len(values) && values[end] == v {
				end++
			}
		}
		if end-i < minRun {
			i += (end - i + 7) &^ 7 // packed values come in groups of eight
			continue
		}
		packUpTo(i)
		dst = appendRun(dst, uint32(v), end-i, width)
		i, done = end, end
	}
	packUpTo(len(values))
	return dst
}

func appendRun(dst []byte, v uint32, n, width int) []byte {
	dst = binary.AppendUvarint(dst, uint64(n)<<1)
	return binary.LittleEndian.AppendUint32(dst, v)[:len(dst)+(width+7)/8]
}

func appendIndexes(dst []byte, indexes []int32, entries int) []byte {
	width := max(1, bits.Len(uint(entries-1)))
	return appendHybrid(append(dst, byte(width)), indexes, width, bitpack.Pack[int32])
}

// packLevels packs eight levels at a time, by closing the gaps between pairs,
// then fours, then all eight.
func packLevels(dst, levels []byte, width uint) {
	for ; len(levels) > 0; dst = dst[width:] {
		var x uint64
		if len(levels) >= 8 {
			x, levels = binary.LittleEndian.Uint64(levels), levels[8:]
		} else {
			var last [8]byte
			copy(last[:], levels)
			x, levels = binary.LittleEndian.Uint64(last[:]), nil
		}
		x = x&0x00ff00ff00ff00ff | (x&0xff00ff00ff00ff00)>>(8-width)
		x = x&0x0000ffff0000ffff | (x&0xffff0000ffff0000)>>(16-2*width)
		x = x&0x00000000ffffffff | (x&0xffffffff00000000)>>(32-4*width)
		binary.LittleEndian.PutUint64(dst, x)
	}
}
