package parquet

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
)

// pageValues are the values of a page or dictionary, without nulls.
type pageValues struct {
	n    int
	data []byte // with slack

	// A byte array lies between two offsets, after a gap that holds its length.
	offsets []uint32
	gap     uint32
	longest int

	decoded, converted, offsetBuf scratch
}

func (v *pageValues) at(i int) []byte { return v.data[v.offsets[i]+v.gap : v.offsets[i+1]] }

func (v *pageValues) release() {
	v.decoded.release()
	v.converted.release()
	v.offsetBuf.release()
}

// decode sets v to n values of l, in Arrow's representation. It may alias src.
func (v *pageValues) decode(l *leaf, encoding format.Encoding, src []byte, n int) error {
	v.n, v.gap = n, 0
	if n == 0 {
		return nil
	}
	width := l.storedWidth()
	var err error
	switch {
	case l.Type.V == format.Boolean:
		err = v.decodeBooleans(encoding, src)
	case width == 0:
		err = v.decodeByteArrays(encoding, src)
	default:
		err = v.decodeFixed(encoding, src, width)
	}
	if err != nil {
		return err
	}
	switch {
	case l.convert != nil:
		dst := v.converted.sized(n * l.width)
		err = l.convert(dst, v)
		v.data = dst
	case l.width == 0 && width > 0:
		v.offsets, v.longest = sized[uint32](&v.offsetBuf, n+1), width
		for i := range v.offsets {
			v.offsets[i] = uint32(i * width)
		}
	}
	return err
}

func (v *pageValues) decodeBooleans(encoding format.Encoding, src []byte) error {
	v.data = v.decoded.sized(v.n)
	switch {
	case encoding == format.RLE && len(src) >= 4:
		return decodeLevels(v.data, src[4:], 1)
	case encoding == format.Plain && 8*len(src) >= v.n:
		unpackLevels(v.data, src, 1)
		return nil
	}
	return damaged("%d bytes in the encoding %s do not hold %d booleans", len(src), encoding, v.n)
}

func (v *pageValues) decodeFixed(encoding format.Encoding, src []byte, width int) (err error) {
	if encoding == format.Plain || encoding == format.ByteStreamSplit {
		if len(src) < v.n*width {
			return damaged("%d bytes do not hold %d values", len(src), v.n)
		}
		src = src[:v.n*width]
	} else if err := checkDeltaCount(encoding, src, v.n); err != nil {
		return err
	}
	if encoding == format.Plain {
		v.data = src
		return nil
	}
	dst := v.decoded.sized(v.n * width)
	switch {
	case encoding == format.ByteStreamSplit:
		dst, err = new(bytestreamsplit.Encoding).DecodeFixedLenByteArray(dst, src, width)
	case encoding == format.DeltaByteArray:
		dst, err = new(delta.ByteArrayEncoding).DecodeFixedLenByteArray(dst, src, width)
	case width == 4:
		var out []int32
		out, err = new(delta.BinaryPackedEncoding).DecodeInt32(arrays.As[int32](dst), src)
		dst = arrays.As[byte](out)
	default:
		var out []int64
		out, err = new(delta.BinaryPackedEncoding).DecodeInt64(arrays.As[int64](dst), src)
		dst = arrays.As[byte](out)
	}
	if err != nil || len(dst) != v.n*width {
		return damaged("%s page: %d bytes for %d values: %v", encoding, len(dst), v.n, err)
	}
	v.data = withSlack(dst)
	return nil
}

func (v *pageValues) decodeByteArrays(encoding format.Encoding, src []byte) (err error) {
	if encoding == format.Plain {
		return v.indexPlain(src)
	}
	if err := checkDeltaCount(encoding, src, v.n); err != nil {
		return err
	}
	dst, offsets := v.decoded.sized(2*len(src)), sized[uint32](&v.offsetBuf, v.n+1)
	if encoding == format.DeltaByteArray {
		dst, offsets, err = new(delta.ByteArrayEncoding).DecodeByteArray(dst, src, offsets)
	} else {
		dst, offsets, err = new(delta.LengthByteArrayEncoding).DecodeByteArray(dst, src, offsets)
	}
	if err != nil || len(offsets) != v.n+1 {
		return damaged("%s page: %d of %d values: %v", encoding, len(offsets)-1, v.n, err)
	}
	v.data, v.offsets, v.longest = withSlack(dst), offsets, 0
	for i := range v.n {
		v.longest = max(v.longest, len(dst[offsets[i]:offsets[i+1]:len(dst)]))
	}
	return nil
}

// indexPlain finds length-prefixed byte arrays where they lie.
func (v *pageValues) indexPlain(src []byte) error {
	if len(src) < 4*v.n {
		return damaged("%d bytes do not hold %d strings", len(src), v.n)
	}
	offsets := sized[uint32](&v.offsetBuf, v.n+1)
	at, longest := 0, 0
	for i := range offsets[:v.n] {
		if at > len(src)-4 {
			return damaged("a string runs past the end of its page")
		}
		offsets[i] = uint32(at)
		length := int(binary.LittleEndian.Uint32(src[at : at+4 : at+4]))
		longest = max(longest, length)
		at += 4 + length
	}
	if at > len(src) {
		return damaged("a string runs past the end of its page")
	}
	offsets[v.n] = uint32(at)
	v.data, v.offsets, v.gap, v.longest = src, offsets, 4, longest
	return nil
}

// checkDeltaCount compares the count in a delta header with the page's, since
// the library allocates for whatever the header says.
func checkDeltaCount(encoding format.Encoding, src []byte, n int) error {
	switch encoding {
	case format.DeltaBinaryPacked, format.DeltaLengthByteArray, format.DeltaByteArray:
	default:
		return fmt.Errorf("the encoding %s is %w; rewrite the file with the plain or dictionary encoding", encoding, ErrNotSupported)
	}
	var count uint64
	for range 3 { // block size, miniblocks, count
		var size int
		count, size = binary.Uvarint(src)
		src = src[max(size, 0):]
	}
	if count != uint64(n) {
		return damaged("%s page has %d values, not %d", encoding, count, n)
	}
	return nil
}

// nextRun splits one run off RLE/bit-packed hybrid data: n values, bit-packed
// in body or else all equal to it. It takes no more than limit values.
func nextRun(src []byte, width, limit int) (n int, packed bool, body, rest []byte, err error) {
	header, size := binary.Uvarint(src)
	if size <= 0 {
		return 0, false, nil, nil, damaged("a page ends %d values early", limit)
	}
	src = src[size:]
	n, packed, size = int(min(header>>1, uint64(limit))), header&1 == 1, (width+7)/8
	if packed {
		n = min(8*n, limit)
		size = (n*width + 7) / 8
	}
	if size > len(src) {
		return 0, false, nil, nil, damaged("a run of values is cut short")
	}
	return n, packed, src[:size], src[size:], nil
}

// decodeCodes fills dst, which has slack, with dictionary indices.
func decodeCodes(dst []int32, src []byte) error {
	if len(dst) == 0 {
		return nil
	}
	if len(src) == 0 || src[0] > 32 {
		return damaged("a dictionary page has no valid bit width")
	}
	width, src := int(src[0]), src[1:]
	if width == 0 {
		clear(dst)
		return nil
	}
	for len(dst) > 0 {
		n, packed, body, rest, err := nextRun(src, width, len(dst))
		if err != nil {
			return err
		}
		if packed {
			bitpack.Unpack(dst[:(n+7)&^7], body, uint(width))
		} else {
			code := int32(binary.LittleEndian.Uint32(body[:4]) << (32 - width) >> (32 - width))
			for i := range dst[:n] {
				dst[i] = code
			}
		}
		dst, src = dst[n:], rest
	}
	return nil
}

// decodeLevels fills dst, which has slack, with levels up to top.
func decodeLevels(dst, src []byte, top uint8) error {
	width := bits.Len8(top)
	for len(dst) > 0 {
		n, packed, body, rest, err := nextRun(src, width, len(dst))
		if err != nil {
			return err
		}
		if packed {
			unpackLevels(dst[:n], body, width)
		} else {
			fillLevels(dst[:n], body[0])
		}
		dst, src = dst[n:], rest
	}
	return nil
}

// allLevelsAre reports whether n levels are a single run of top, as in every
// page without nulls.
func allLevelsAre(src []byte, top uint8, n int) bool {
	run, packed, body, _, err := nextRun(src, bits.Len8(top), n)
	return err == nil && !packed && run == n && body[0] == top
}

// unpackLevels spreads eight levels at a time over the bytes of a word, by
// halving: fours, pairs, singles.
func unpackLevels(dst, src []byte, width int) {
	w := uint(width) & 7
	fours := uint64(1)<<(4*w) - 1
	pairs := (uint64(1)<<(2*w) - 1) * 0x0000000100000001
	singles := (uint64(1)<<w - 1) * 0x0001000100010001
	for i, at := 0, 0; i < len(dst); i, at = i+8, at+width {
		x := binary.LittleEndian.Uint64(src[at : at+8])
		x = x&fours | x>>(4*w)&fours<<32
		x = x&pairs | x>>(2*w)&pairs<<16
		x = x&singles | x>>w&singles<<8
		binary.LittleEndian.PutUint64(dst[i:i+8], x)
	}
}

// fillLevels may write into the slack of dst.
func fillLevels(dst []byte, level uint8) {
	word := uint64(level) * 0x0101010101010101
	for i := 0; i < len(dst); i += 8 {
		binary.LittleEndian.PutUint64(dst[i:i+8], word)
	}
}

// decodeBitPackedLevels reads the deprecated encoding, which packs from the
// highest bit down.
func decodeBitPackedLevels(dst, src []byte, width int) {
	for i := range dst {
		bit := i * width
		dst[i] = uint8(binary.BigEndian.Uint16(src[bit/8:bit/8+2]) << (bit % 8) >> (16 - width))
	}
}
