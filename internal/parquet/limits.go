package parquet

import (
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go/format"
)

// What a file may claim. The writer keeps to the same limits, so that it makes no
// file that the reader refuses. docs/limits.md lists them.
const (
	maxFooterSize  = 256 << 20
	maxThriftDepth = 64
	maxThriftList  = 1 << 22
	maxSchemaDepth = 120 // which keeps levels within seven bits
	maxGroupRows   = math.MaxInt32
	maxChunkSize   = 1 << 40 // so that the sizes of all columns add up within 64 bits
	maxPageValues  = 1 << 27 // a run of any length takes only a few bytes
	maxPageSize    = math.MaxInt32
)

func overLimit(what string, n, limit int64) error {
	return fmt.Errorf("%s is %d, over the limit of %d; unless the file is damaged, write it in smaller pieces", what, n, limit)
}

// check refuses the counts of a row group that reading would otherwise trust.
func (g *footerGroup) check(columns int) error {
	if len(g.Columns) != columns || g.NumRows < 0 {
		return damaged("it has %d rows and %d of %d columns", g.NumRows, len(g.Columns), columns)
	}
	if g.NumRows > maxGroupRows {
		return overLimit("the number of rows", g.NumRows, maxGroupRows)
	}
	for i := range g.Columns {
		if size := g.Columns[i].Meta.UncompressedSize; size > maxChunkSize {
			return overLimit("the size of a column", size, maxChunkSize)
		}
	}
	return nil
}

// mayExpand reports whether a codec can turn so many stored bytes into size bytes.
func mayExpand(codec format.CompressionCodec, stored, size int) bool {
	switch codec {
	case format.Snappy:
		return size/32 <= stored
	case format.Lz4, format.Lz4Raw:
		return size/256 <= stored
	case format.Gzip:
		return size/1032 <= stored
	case format.Zstd:
		return size/(32<<10) <= stored
	}
	return true // Brotli has no useful bound
}
