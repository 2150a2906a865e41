package parquet

import (
	"encoding/binary"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"
)

// The library that decodes the delta encodings allocates for whatever a page claims,
// and then works in assembly without range checks. This file checks the claims first.

// checkDelta returns the part of src that holds n values, which are byte arrays of
// the given width or, if that is 0, of any.
func checkDelta(encoding format.Encoding, src []byte, n, width int) ([]byte, error) {
	switch encoding {
	case format.DeltaBinaryPacked, format.DeltaLengthByteArray:
		_, err := skipDeltas(src, n)
		return src, err
	case format.DeltaByteArray:
		return checkPrefixed(src, n, width)
	}
	return nil, fmt.Errorf("the encoding %s is %w; rewrite the file with the plain or dictionary encoding", encoding, ErrNotSupported)
}

// skipDeltas returns what follows n integers in DELTA_BINARY_PACKED.
func skipDeltas(src []byte, n int) ([]byte, error) {
	intact := true
	next := func() uint64 {
		v, size := binary.Uvarint(src)
		src, intact = src[max(size, 0):], intact && size > 0
		return v
	}
	blockSize, miniblocks, count, _ := next(), next(), next(), next()
	if !intact || count != uint64(n) || miniblocks == 0 || miniblocks > blockSize || blockSize > maxPageValues {
		return nil, damaged("a delta header has %d values in blocks of %d, where the page has %d", count, blockSize, n)
	}
	each := int(blockSize / miniblocks)
	for left := n - 1; left > 0; {
		if next(); !intact || len(src) == 0 {
			return nil, damaged("a page ends %d values early", left)
		}
		widths := src[:min(int(miniblocks), len(src))]
		src = src[len(widths):]
		for i := 0; i < len(widths) && left > 0; i, left = i+1, left-each {
			width := int(widths[i])
			if width > 64 || len(src) < (min(left, each)*width+7)/8 {
				return nil, damaged("a block of deltas is cut short, or %d bits wide", width)
			}
			src = src[min(each*width/8, len(src)):] // some writers do not pad the last
		}
	}
	return src, nil
}

// checkPrefixed checks DELTA_BYTE_ARRAY, where each value repeats a prefix of the one
// before, so that a small page can stand for an enormous one.
func checkPrefixed(src []byte, n, width int) ([]byte, error) {
	var (
		buffers [2]scratch
		lengths [2][]int32 // of the prefixes and of the suffixes
		rest    = src
	)
	for i := range lengths {
		defer buffers[i].release()
		after, err := skipDeltas(rest, n)
		if err != nil {
			return nil, err
		}
		if lengths[i], err = new(delta.BinaryPackedEncoding).DecodeInt32(sized[int32](&buffers[i], n), rest); err != nil {
			return nil, damaged("the lengths in a page: %v", err)
		}
		rest = after
	}
	var last, stored, total int64
	for i, prefix := range lengths[0] {
		suffix := int64(lengths[1][i])
		if prefix < 0 || int64(prefix) > last || suffix < 0 || width > 0 && int64(prefix)+suffix != int64(width) {
			return nil, damaged("a value has a prefix of %d bytes and a suffix of %d", prefix, suffix)
		}
		last = int64(prefix) + suffix
		if stored, total = stored+suffix, total+last; total > maxPageSize {
			return nil, overLimit("the decoded size of a page", total, maxPageSize)
		}
	}
	if stored > int64(len(rest)) {
		return nil, damaged("a string runs past the end of its page")
	}
	// The library finds the last suffixes by counting from the end.
	return src[:len(src)-len(rest)+int(stored)], nil
}
