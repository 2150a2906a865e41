package parquet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(false))
})

// decompress fills dst exactly.
func decompress(codec format.CompressionCodec, dst, src []byte) error {
	var (
		n   int
		err error
	)
	switch codec {
	case format.Snappy:
		if n, err = snappy.DecodedLen(src); err == nil && n == len(dst) {
			_, err = snappy.Decode(dst, src)
		}
	case format.Zstd:
		var d *zstd.Decoder
		if d, err = zstdDecoder(); err == nil {
			src, err = d.DecodeAll(src, dst[:0])
			n = len(src)
		}
	case format.Gzip:
		var r *gzip.Reader
		if r, err = gzip.NewReader(bytes.NewReader(src)); err == nil {
			n, err = io.ReadFull(r, dst)
		}
	case format.Brotli:
		n, err = io.ReadFull(brotli.NewReader(bytes.NewReader(src)), dst)
	case format.Lz4:
		// Writers disagree on whether this codec has Hadoop's framing.
		if decompressHadoopLZ4(dst, src) {
			return nil
		}
		fallthrough
	case format.Lz4Raw:
		n, err = lz4.UncompressBlock(src, dst)
	default:
		return fmt.Errorf("the compression codec %s is %w; rewrite the file with snappy or zstd", codec, ErrNotSupported)
	}
	if err != nil {
		return damaged("%s page: %v", codec, err)
	}
	if n != len(dst) {
		return damaged("%s page has %d bytes, not %d", codec, n, len(dst))
	}
	return nil
}

// decompressHadoopLZ4 reads frames: a size, then sized blocks that add up to it.
func decompressHadoopLZ4(dst, src []byte) bool {
	for len(src) >= 4 {
		frame := int(binary.BigEndian.Uint32(src))
		for src = src[4:]; frame > 0; {
			if len(src) < 4 || int(binary.BigEndian.Uint32(src)) > len(src)-4 {
				return false
			}
			end := 4 + int(binary.BigEndian.Uint32(src))
			n, err := lz4.UncompressBlock(src[4:end], dst)
			if err != nil {
				return false
			}
			dst, src, frame = dst[n:], src[end:], frame-n
		}
	}
	return len(src) == 0 && len(dst) == 0
}
