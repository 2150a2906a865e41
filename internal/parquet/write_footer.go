package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
)

const (
	outMagic = "PAR1"

	// parquet-java ignores the statistics of strings unless it can parse this.
	outCreatedBy = "silt version 1.0.0 (build go)"
)

// Spark refuses or shifts dates before 1582 and timestamps before 1900 unless
// this key says that a file uses the calendar of Spark 3, as ours do.
var prolepticCalendar = []format.KeyValue{{Key: "org.apache.spark.version", Value: "3.1.0"}}

// writeFooter writes the page indexes and the file's metadata.
func (w *Writer) writeFooter() {
	columns := w.schema.columns
	meta := format.FileMetaData{
		Version:      1,
		Schema:       w.schema.elements,
		RowGroups:    make([]format.RowGroup, len(w.written)),
		CreatedBy:    outCreatedBy,
		ColumnOrders: slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(columns)),
	}
	if slices.ContainsFunc(columns, func(c outColumn) bool { return c.typ.ID() == arrow.DATE32 || c.typ.ID() == arrow.TIMESTAMP }) {
		meta.KeyValueMetadata = prolepticCalendar
	}
	paged := false
	for i, g := range w.written {
		group := &meta.RowGroups[i]
		*group = format.RowGroup{
			Columns:    make([]format.ColumnChunk, len(columns)),
			NumRows:    int64(g.rows),
			FileOffset: g.columns[0].offset,
			Ordinal:    int16(min(i, math.MaxInt16)),
		}
		for j := range columns {
			chunk := &g.columns[j]
			chunk.describe(&group.Columns[j].MetaData, &columns[j], w.codec.id)
			group.TotalByteSize += int64(chunk.rawSize)
			group.TotalCompressedSize += int64(chunk.size)
			if slices.ContainsFunc(chunk.pages, func(p outPage) bool { return p.values > maxPageValues }) {
				w.err = columns[j].errorf("one row holds more values than the limit of %d", maxPageValues)
			}
			paged = paged || len(chunk.pages) > 1
		}
		meta.NumRows += group.NumRows
	}

	var enc thriftAppender
	buf := arrays.Get(4 << 10)
	defer func() { arrays.Put(buf) }()
	put := func(v any) (offset int64, size int32) {
		if offset = w.offset + int64(sealSize); w.err == nil {
			buf, w.err = enc.append(buf[:0], v)
		}
		if len(buf) > maxFooterSize {
			w.err = fmt.Errorf("the Parquet footer would take %d bytes, but the limit is %d", len(buf), maxFooterSize)
		}
		w.put(sealOf(buf))
		w.put(buf)
		return offset, int32(len(buf))
	}

	// Where every chunk is one page, indexes would only repeat the footer.
	if paged {
		for i, g := range w.written {
			for j := range columns {
				if c := &meta.RowGroups[i].Columns[j]; !g.columns[j].bounds.unknown {
					c.ColumnIndexOffset, c.ColumnIndexLength = put(g.columns[j].columnIndex(&columns[j]))
				}
			}
		}
		for i, g := range w.written {
			for j := range columns {
				c := &meta.RowGroups[i].Columns[j]
				c.OffsetIndexOffset, c.OffsetIndexLength = put(g.columns[j].offsetIndex())
			}
		}
	}
	_, size := put(&meta)
	w.put(append(binary.LittleEndian.AppendUint32(buf[:0], uint32(size)), outMagic...))
}

var outEncodings = []format.Encoding{format.Plain, format.RLE, format.RLEDictionary}

func (c *outChunk) describe(m *format.ColumnMetaData, column *outColumn, codec format.CompressionCodec) {
	*m = format.ColumnMetaData{
		Type:                  column.physical,
		Encoding:              outEncodings[:2],
		PathInSchema:          column.path,
		Codec:                 codec,
		TotalUncompressedSize: int64(c.rawSize),
		TotalCompressedSize:   int64(c.size),
		DataPageOffset:        c.offset + int64(c.dictionarySize),
	}
	for _, p := range c.pages {
		m.NumValues += int64(p.values)
		m.Statistics.NullCount += int64(p.nulls)
	}
	if c.bounds.known() {
		m.Statistics.MinValue, m.Statistics.MaxValue = c.bounds.min, c.bounds.max
	}
	if c.dictionaryPages > 0 {
		m.Encoding, m.DictionaryPageOffset = outEncodings, c.offset
		m.EncodingStats = []format.PageEncodingStats{
			{PageType: format.DictionaryPage, Encoding: format.Plain, Count: 1},
			{PageType: format.DataPage, Encoding: format.RLEDictionary, Count: int32(c.dictionaryPages)},
		}
	}
	if n := len(c.pages) - c.dictionaryPages; n > 0 {
		m.EncodingStats = append(m.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: format.Plain, Count: int32(n)})
	}
}

// columnIndex needs the bounds of every page that has values.
func (c *outChunk) columnIndex(column *outColumn) *format.ColumnIndex {
	n := len(c.pages)
	index := &format.ColumnIndex{
		NullPages:  make([]bool, n),
		MinValues:  make([][]byte, n),
		MaxValues:  make([][]byte, n),
		NullCounts: make([]int64, n),
	}
	ascending, descending := true, true
	var last outBounds
	for i, p := range c.pages {
		index.NullPages[i], index.NullCounts[i] = p.nulls == p.values, int64(p.nulls)
		index.MinValues[i], index.MaxValues[i] = p.bounds.min, p.bounds.max
		if !p.bounds.known() {
			continue
		}
		if last.known() {
			lo, hi := column.compare(last.min, p.bounds.min), column.compare(last.max, p.bounds.max)
			ascending = ascending && lo <= 0 && hi <= 0
			descending = descending && lo >= 0 && hi >= 0
		}
		last = p.bounds
	}
	if ascending {
		index.BoundaryOrder = format.Ascending
	} else if descending {
		index.BoundaryOrder = format.Descending
	}
	return index
}

func (c *outChunk) offsetIndex() *format.OffsetIndex {
	locations := make([]format.PageLocation, len(c.pages))
	offset, row := c.offset+int64(c.dictionarySize), int64(0)
	for i, p := range c.pages {
		locations[i] = format.PageLocation{Offset: offset, CompressedPageSize: int32(p.size), FirstRowIndex: row}
		offset, row = offset+int64(p.size), row+int64(p.rows)
	}
	return &format.OffsetIndex{PageLocations: locations}
}

// A thriftAppender serializes the format's structs without allocating.
type thriftAppender struct {
	encoder *thrift.Encoder
	buf     []byte
}

func (t *thriftAppender) append(dst []byte, v any) ([]byte, error) {
	if t.encoder == nil {
		t.encoder = thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(t))
	}
	t.buf = dst
	err := t.encoder.Encode(v)
	return t.buf, err
}

func (t *thriftAppender) Write(b []byte) (int, error) {
	t.buf = append(t.buf, b...)
	return len(b), nil
}

func (t *thriftAppender) WriteString(s string) (int, error) {
	t.buf = append(t.buf, s...)
	return len(s), nil
}

func (t *thriftAppender) WriteByte(b byte) error {
	t.buf = append(t.buf, b)
	return nil
}
