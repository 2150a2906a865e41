package parquet

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/siltlake/silt/internal/arrays"
)

// maxBatchBytes bounds the strings of one column in a batch of several rows.
// The footer cannot predict their size when a dictionary holds them.
const maxBatchBytes = 64 << 20

var errBatchTooLarge = fmt.Errorf("one row is over the limit of 2 GiB of strings, or of %d values", maxPageValues)

// gathered holds the levels and the non-null values of one leaf for one batch.
type gathered struct {
	*leaf
	codes bool // values are indices into the dictionary
	limit int  // on the bytes of strings

	levels     int
	defs, reps scratch // defs is empty while all levels are the highest
	n          int
	data       scratch
	offsets    scratch // of byte arrays: n+1 int32
	picked     scratch
}

func (g *gathered) reset(l *leaf, rows int, codes bool) {
	g.leaf, g.codes, g.limit, g.levels, g.n = l, codes, maxBatchBytes, 0, 0
	if rows == 1 {
		g.limit = math.MaxInt32
	}
	g.defs, g.reps = g.defs[:0], g.reps[:0]
	if l.typ != nil && g.valueWidth() == 0 {
		sized[int32](&g.offsets, rows+1)[0] = 0
		g.offsets = g.offsets[:4]
	}
	g.data = g.data.sized(rows * g.valueWidth())[:0]
}

func (g *gathered) release() {
	for _, s := range []*scratch{&g.defs, &g.reps, &g.data, &g.offsets, &g.picked} {
		s.release()
	}
}

func (g *gathered) valueWidth() int {
	if g.codes {
		return 4
	}
	return g.width
}

// addPresent adds the levels of n values that are not null.
func (g *gathered) addPresent(n int) {
	if len(g.defs) > 0 {
		fillLevels(g.defs.extend(n), g.def)
	}
	g.levels += n
}

// addDefs makes room for n definition levels.
func (g *gathered) addDefs(n int) []byte {
	fillLevels(g.defs.extend(g.levels-len(g.defs)), g.def)
	g.levels += n
	return g.defs.extend(n)
}

// addRange adds the page's values between two positions.
func (g *gathered) addRange(p *page, from, to int) error {
	switch {
	case g.typ == nil || from == to:
		return nil
	case p.codes != nil:
		return g.add(p.values, p.codes[from:to])
	case g.codes:
		return errNotCoded
	case g.short:
		g.n += to - from
		return extendToDecimal[int64](g.data.extend((to-from)*g.width), &pageValues{n: to - from, data: p.values.data[8*from:]})
	case g.width > 0:
		copy(g.data.extend((to-from)*g.width), p.values.data[from*g.width:])
		g.n += to - from
		return nil
	}
	v := p.values
	return g.addStrings(v, nil, from, to-from, int(v.offsets[to]-v.offsets[from])-(to-from)*int(v.gap))
}

// addPicks adds the page's values at the positions pick+shift.
func (g *gathered) addPicks(p *page, picks []int32, shift int32) error {
	if g.typ == nil || len(picks) == 0 {
		return nil
	}
	if g.codes && p.codes == nil {
		return errNotCoded
	}
	if p.codes == nil && shift == 0 {
		return g.add(p.values, picks)
	}
	indices := sized[int32](&g.picked, len(picks))[:len(picks)]
	if p.codes != nil {
		gatherShifted(indices, p.codes, picks, shift)
	} else {
		for i, pick := range picks {
			indices[i] = pick + shift
		}
	}
	return g.add(p.values, indices)
}

// add adds v's values at the given indices.
func (g *gathered) add(v *pageValues, indices []int32) error {
	n := len(indices)
	if g.valueWidth() == 0 {
		size := n * v.longest
		if v.longest > slack {
			size = 0
			for _, i := range indices {
				size += len(v.at(int(i)))
			}
		}
		return g.addStrings(v, indices, 0, n, size)
	}
	dst := g.data.extend(n * g.valueWidth())
	g.n += n
	switch {
	case g.codes:
		copy(arrays.As[int32](dst), indices)
	case g.short:
		gatherShortDecimals(dst, v, indices)
	case g.width == 1:
		gatherValues[uint8](dst, v, indices)
	case g.width == 2:
		gatherValues[uint16](dst, v, indices)
	case g.width == 4:
		gatherValues[uint32](dst, v, indices)
	case g.width == 8:
		gatherValues[uint64](dst, v, indices)
	default:
		gatherValues[[2]uint64](dst, v, indices)
	}
	return nil
}

func gatherValues[T any](dst []byte, v *pageValues, indices []int32) {
	gatherShifted(arrays.As[T](dst), arrays.As[T](v.data)[:v.n], indices, 0)
}

func gatherShifted[T any](out, from []T, indices []int32, shift int32) {
	i := 0
	for ; i+8 <= len(indices); i += 8 {
		o, x := (*[8]T)(out[i:i+8]), (*[8]int32)(indices[i:i+8])
		o[0], o[1] = from[uint32(x[0]+shift)], from[uint32(x[1]+shift)]
		o[2], o[3] = from[uint32(x[2]+shift)], from[uint32(x[3]+shift)]
		o[4], o[5] = from[uint32(x[4]+shift)], from[uint32(x[5]+shift)]
		o[6], o[7] = from[uint32(x[6]+shift)], from[uint32(x[7]+shift)]
	}
	for ; i < len(indices); i++ {
		out[i] = from[indices[i]+shift]
	}
}

func gatherShortDecimals(dst []byte, v *pageValues, indices []int32) {
	out, from := arrays.As[[2]int64](dst)[:len(indices)], arrays.As[int64](v.data)[:v.n]
	for i, index := range indices {
		value := from[uint32(index)]
		out[i][0], out[i][1] = value, value>>63
	}
}

// addStrings adds n byte arrays of at most size bytes together: those at
// indices or, without any, those that start at first.
func (g *gathered) addStrings(v *pageValues, indices []int32, first, n, size int) error {
	used := len(g.data)
	if used+size > g.limit {
		return errBatchTooLarge
	}
	g.data.extend(size)
	ends := extended[int32](&g.offsets, n)
	switch {
	case v.longest <= 8:
		copyStrings[[8]byte](g.data, used, ends, v, indices, first)
	case v.longest <= 16:
		copyStrings[[16]byte](g.data, used, ends, v, indices, first)
	case v.longest <= 32:
		copyStrings[[32]byte](g.data, used, ends, v, indices, first)
	case v.longest <= slack:
		copyStrings[[slack]byte](g.data, used, ends, v, indices, first)
	default:
		copyLongStrings(g.data, used, ends, v, indices, first)
	}
	g.data = g.data[:ends[n-1]]
	g.n += n
	return nil
}

// copyStrings moves a whole Block for each string and lets the next one
// overwrite the excess, which avoids a call and a branch on the length. Both
// buffers have the slack for it, and decoding has checked v's offsets.
func copyStrings[Block any](dst []byte, at int, ends []int32, v *pageValues, indices []int32, first int) {
	to := unsafe.Pointer(unsafe.SliceData(dst))
	from := unsafe.Add(unsafe.Pointer(unsafe.SliceData(v.data)), v.gap)
	gap := int(v.gap)
	if indices == nil {
		start := v.offsets[first]
		for i, end := range v.offsets[first+1:][:len(ends)] {
			moveBlock[Block](unsafe.Add(to, at), unsafe.Add(from, start))
			at += int(end-start) - gap
			ends[i], start = int32(at), end
		}
		return
	}
	starts := v.offsets[:v.n]
	stops := v.offsets[1:][:len(starts)]
	for i, index := range indices[:len(ends)] {
		start := starts[uint32(index)]
		moveBlock[Block](unsafe.Add(to, at), unsafe.Add(from, start))
		at += int(stops[uint32(index)]-start) - gap
		ends[i] = int32(at)
	}
}

// moveBlock goes by sixteen bytes, since a larger assignment becomes a call.
func moveBlock[Block any](to, from unsafe.Pointer) {
	size := unsafe.Sizeof(*new(Block))
	if size == 8 {
		*(*[8]byte)(to) = *(*[8]byte)(from)
		return
	}
	t, f := (*[4][16]byte)(to), (*[4][16]byte)(from)
	t[0] = f[0]
	if size > 16 {
		t[1] = f[1]
	}
	if size > 32 {
		t[2] = f[2]
		t[3] = f[3]
	}
}

func copyLongStrings(dst []byte, at int, ends []int32, v *pageValues, indices []int32, first int) {
	for i := range ends {
		index := first + i
		if indices != nil {
			index = int(indices[i])
		}
		at += copy(dst[at:], v.at(index))
		ends[i] = int32(at)
	}
}
