package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/fuzztest"
)

func thriftOf(v any) []byte {
	b, err := new(thriftAppender).append(nil, v)
	if err != nil {
		panic(err)
	}
	return b
}

func withFooter(pages, footer []byte) []byte {
	return slices.Concat([]byte(outMagic), pages, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(outMagic))
}

func openBytes(data []byte) (*File, error) { return Open(bytes.NewReader(data), int64(len(data))) }

// handMade is a file of one column, whose footer claims whatever a test likes.
type handMade struct {
	physical           format.Type
	width              int32
	repetition         format.FieldRepetitionType
	codec              format.CompressionCodec
	rows, values, size int64
	pages              []byte
}

func (m handMade) open() (*File, error) {
	return openBytes(withFooter(m.pages, thriftOf(&format.FileMetaData{
		Schema: []format.SchemaElement{
			{Name: "root", NumChildren: thrift.New[int32](1)},
			{Name: "c", Type: thrift.New(m.physical), TypeLength: thrift.New(m.width), RepetitionType: thrift.New(m.repetition)},
		},
		RowGroups: []format.RowGroup{{NumRows: m.rows, Columns: []format.ColumnChunk{{MetaData: format.ColumnMetaData{
			Codec: m.codec, NumValues: max(m.values, m.rows), DataPageOffset: 4, TotalCompressedSize: int64(len(m.pages)), TotalUncompressedSize: m.size,
		}}}}},
	})))
}

// first reads the first row.
func (m handMade) first() (a arrow.Array, err error) {
	f, err := m.open()
	if err != nil {
		return nil, err
	}
	schema, err := f.Schema()
	if err != nil {
		return nil, err
	}
	p, err := f.Project(schema.Fields(), schema.Fields(), false)
	if err != nil {
		return nil, err
	}
	parts, err := p.RowGroup(0).Split(Span{0, 1})
	if err != nil {
		return nil, err
	}
	err = parts[0].Each(context.Background(), func(span Span) error {
		columns, err := parts[0].Read(Rows{Span: span}, 0)
		if err == nil {
			a = columns[0]
		}
		return err
	})
	return a, err
}

func (m handMade) refused(t *testing.T, message string) {
	t.Helper()
	fuzztest.Refused(t, message, func() error { _, err := m.first(); return err })
}

func pageV1(values, size int, encoding format.Encoding, body []byte) []byte {
	return append(thriftOf(&format.PageHeader{
		Type: format.DataPage, UncompressedPageSize: int32(size), CompressedPageSize: int32(len(body)),
		DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(values), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		}),
	}), body...)
}

// levelRuns encodes pairs of a count and a level, as in a version 1 page.
func levelRuns(runs ...int) []byte {
	var b []byte
	for run := range slices.Chunk(runs, 2) {
		b = append(binary.AppendUvarint(b, uint64(run[0])<<1), byte(run[1]))
	}
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(b))), b...)
}

func deltasOf(values ...int32) []byte {
	b, _ := new(delta.BinaryPackedEncoding).EncodeInt32(nil, values)
	return b
}

func TestLimitOfThriftNesting(t *testing.T) {
	decode := func(level string, n int) error {
		_, err := decodeThrift([]byte(strings.Repeat(level, n)+strings.Repeat("\x00", n+1)), new(struct{}))
		return err
	}
	for _, level := range []string{"\x1c", "\x19\x1c"} { // a struct, and a list of one
		if err := decode(level, maxThriftDepth-1); err != nil {
			t.Error(err)
		}
		for _, n := range []int{maxThriftDepth, 5e6} {
			fuzztest.Refused(t, "nested more than 64 deep", func() error { return decode(level, n) })
		}
	}
	for _, level := range []string{"\x19", "\x1a", "\x1b\x01\xbb"} {
		fuzztest.Refused(t, "which Parquet does not use", func() error { return decode(level, 5e6) })
	}
}

func TestLimitOfThriftLists(t *testing.T) {
	decode := func(n int) error {
		_, err := decodeThrift(append(binary.AppendUvarint([]byte{0x19, 0xf3}, uint64(n)), make([]byte, n+1)...), new(struct{}))
		return err
	}
	if err := decode(maxThriftList); err != nil {
		t.Error(err)
	}
	fuzztest.Refused(t, "limit of 4194304", func() error { return decode(maxThriftList + 1) })
}

// sparseFile has zeros between its head and its tail.
type sparseFile struct {
	head, tail []byte
	size       int64
}

func (s sparseFile) ReadAt(b []byte, at int64) (int, error) {
	copy(b, s.head[min(at, int64(len(s.head))):])
	if start := s.size - int64(len(s.tail)) - at; start < int64(len(b)) {
		copy(b[start:], s.tail)
	}
	return len(b), nil
}

func TestLimitOfFooterSize(t *testing.T) {
	open := func(n int64) error {
		head := append([]byte(outMagic), thriftOf(&format.FileMetaData{Schema: []format.SchemaElement{{Name: "root"}}})...)
		_, err := Open(sparseFile{head, append(binary.LittleEndian.AppendUint32(nil, uint32(n)), outMagic...), n + 12}, n+12)
		return err
	}
	if err := open(maxFooterSize); err != nil {
		t.Error(err)
	}
	fuzztest.Refused(t, "limit of 268435456", func() error { return open(maxFooterSize + 1) })
}

func TestLimitOfSchemaDepthIsTheSameForWriting(t *testing.T) {
	nested := func(depth int) *arrow.Schema {
		field := nullable("c", arrow.PrimitiveTypes.Int32)
		for range depth - 1 {
			field = nullable("c", arrow.StructOf(field))
		}
		return arrow.NewSchema([]arrow.Field{field}, nil)
	}
	schema := nested(maxSchemaDepth)
	want, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema,
		strings.NewReader("["+strings.Repeat(`{"c":`, maxSchemaDepth)+"7"+strings.Repeat("}", maxSchemaDepth)+",{}]"))
	var out bytes.Buffer
	w, errWriter := NewWriter(&out, schema, WriterOptions{})
	if err := errors.Join(err, errWriter, w.Write(want), w.Close()); err != nil {
		t.Fatal(err)
	}
	f, err := openBytes(out.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	for got, err := range f.Read(t.Context(), schema) {
		if err != nil || !array.RecordEqual(got, want) {
			t.Errorf("the rows differ, with the error %v", err)
		}
	}
	fuzztest.Refused(t, "nested more than 120", func() error {
		_, err := NewWriter(io.Discard, nested(maxSchemaDepth+1), WriterOptions{})
		return err
	})
	groups := slices.Repeat([]format.SchemaElement{{Name: "c", NumChildren: thrift.New[int32](1)}}, maxSchemaDepth+2)
	fuzztest.Refused(t, "nested more than 120", func() error { _, _, err := parseSchema(groups); return err })
}

func TestALongNameIsNotCopiedForEachField(t *testing.T) {
	const fields = 5000
	elements := append([]format.SchemaElement{
		{NumChildren: thrift.New[int32](1)}, {Name: strings.Repeat("x", 1<<20), NumChildren: thrift.New[int32](fields)},
	}, slices.Repeat([]format.SchemaElement{{Name: "c", Type: thrift.New(format.Int32)}}, fields)...)
	fuzztest.Bounded(t, 0, func() {
		if _, columns, err := parseSchema(elements); err != nil || columns != fields {
			t.Errorf("got %d columns and %v", columns, err)
		}
	})
}

func TestLimitsOfARowGroup(t *testing.T) {
	f, err := handMade{physical: format.Int32, rows: maxGroupRows, size: maxChunkSize}.open()
	if err != nil {
		t.Fatal(err)
	}
	fields := []arrow.Field{nullable("c", arrow.PrimitiveTypes.Int32)}
	p, _ := f.Project(fields, fields, false)
	fuzztest.Bounded(t, 0, func() {
		if parts, err := p.RowGroup(0).Split(Span{0, maxGroupRows}); err != nil || parts[0].rows != maxGroupRows {
			t.Error(err)
		}
	})
	handMade{rows: maxGroupRows + 1}.refused(t, "rows is 2147483648, over the limit of 2147483647")
	handMade{rows: 1, size: maxChunkSize + 1}.refused(t, "limit of 1099511627776")
}

func TestLimitOfValuesInAPage(t *testing.T) {
	nulls := func(n int) handMade {
		body := levelRuns(n, 0)
		return handMade{physical: format.Int64, repetition: format.Optional, rows: int64(n), pages: pageV1(n, len(body), format.Plain, body)}
	}
	if a, err := nulls(maxPageValues).first(); err != nil || !a.IsNull(0) {
		t.Errorf("got %v and %v", a, err)
	}
	nulls(maxPageValues+1).refused(t, "limit of 134217728")
}

func TestLimitOfValuesInARow(t *testing.T) {
	// The row has gathered all but two values from earlier pages.
	take := func(n int) error {
		c := cursor{page: page{end: 1, defs: make([]byte, n), reps: append([]byte{0}, bytes.Repeat([]byte{1}, n-1)...)}}
		c.source.chunk = &chunk{leaf: &leaf{node: &node{nesting: nesting{def: 1, rep: 1}}}}
		c.out = gathered{leaf: c.source.leaf, levels: maxPageValues - 2, defs: make(scratch, maxPageValues-2, maxPageValues+2*slack)}
		return c.take(Rows{Span: Span{0, 1}})
	}
	if err := take(2); err != nil {
		t.Error(err)
	}
	if err := take(3); err == nil || !strings.Contains(err.Error(), "134217728 values") {
		t.Errorf("got the error %v", err)
	}
}

func TestLimitOfDecodedPageSize(t *testing.T) {
	// Each value repeats all of the one before.
	repeats := func(n, size int) []byte {
		prefixes, suffixes := slices.Repeat([]int32{int32(size)}, n), make([]int32, n)
		prefixes[0], suffixes[0] = 0, int32(size)
		return slices.Concat(deltasOf(prefixes...), deltasOf(suffixes...), make([]byte, size))
	}
	if _, err := checkPrefixed(repeats(1<<15-1, 1<<16), 1<<15-1, 0); err != nil {
		t.Error(err)
	}
	body := repeats(1<<15, 1<<16)
	m := handMade{physical: format.ByteArray, rows: 1 << 15, pages: pageV1(1<<15, len(body), format.DeltaByteArray, body)}
	m.refused(t, "limit of 2147483647")
	m.physical, m.width = format.FixedLenByteArray, 1<<30
	m.refused(t, "limit of 2147483647")
}

func TestCountsInAPageAreNotTrusted(t *testing.T) {
	body := append(deltasOf(0), 0x80, 1, 4, 0xff, 0xff, 0xff, 0xff, 7, 0) // one prefix, and 2³¹-1 suffixes
	handMade{physical: format.ByteArray, rows: 1, pages: pageV1(1, len(body), format.DeltaByteArray, body)}.refused(t, "where the page has 1")
	for _, codec := range []format.CompressionCodec{format.Snappy, format.Gzip, format.Zstd, format.Lz4, format.Lz4Raw} {
		handMade{physical: format.Int32, codec: codec, rows: 1, size: 1 << 31, pages: pageV1(1, 1<<31-1, format.Plain, body)}.refused(t, "claims to expand")
	}
}

func TestPagesThatCompressBestAreRead(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: arrow.BinaryTypes.Binary}}, nil)
	b := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	b.Append(make([]byte, 8<<20))
	want := array.NewRecordBatch(schema, []arrow.Array{b.NewArray()}, 1)
	for _, codec := range []string{"snappy", "zstd", "gzip", "lz4_raw"} {
		var out bytes.Buffer
		w, _ := NewWriter(&out, schema, WriterOptions{Codec: codec})
		err := errors.Join(w.Write(want), w.Close())
		f, errOpen := openBytes(out.Bytes())
		if err := errors.Join(err, errOpen); err != nil {
			t.Fatal(err)
		}
		for got, err := range f.Read(t.Context(), schema) {
			if err != nil || !array.RecordEqual(got, want) {
				t.Errorf("%s: the rows differ, with the error %v", codec, err)
			}
		}
	}
}

func TestChecksumsOfVersion2PagesCoverLevelsAndValues(t *testing.T) {
	body := []byte{2, 1, 7, 0, 0, 0} // one level, and the value 7
	page := append(thriftOf(&format.PageHeader{
		Type: format.DataPageV2, UncompressedPageSize: 6, CompressedPageSize: 6, CRC: int32(crc32.ChecksumIEEE(body)),
		DataPageHeaderV2: thrift.New(format.DataPageHeaderV2{NumValues: 1, NumRows: 1, DefinitionLevelsByteLength: 2}),
	}), body...)
	m := handMade{physical: format.Int32, repetition: format.Optional, rows: 1, pages: page}
	if a, err := m.first(); err != nil || a.ValueStr(0) != "7" {
		t.Fatalf("got %v and %v", a, err)
	}
	for i := range body {
		m.pages = slices.Clone(page)
		m.pages[len(page)-1-i] ^= 1
		m.refused(t, "fails its checksum")
	}
}

// FuzzPage spends its mutations on the body of one page, in any encoding and codec.
func FuzzPage(f *testing.F) {
	text, offsets := []byte(strings.Repeat("abcabdx", 30)), make([]uint32, 43)
	for i := range offsets {
		offsets[i] = 5 * uint32(i)
	}
	prefixed, _ := new(delta.ByteArrayEncoding).EncodeByteArray(nil, text, offsets)
	lengths, _ := new(delta.LengthByteArrayEncoding).EncodeByteArray(nil, text, offsets)
	add := func(physical format.Type, encoding format.Encoding, codec format.CompressionCodec, body []byte) {
		f.Add(uint8(physical), uint8(encoding), uint8(codec), uint16(42), uint16(len(text)), body)
	}
	for physical := format.Boolean; physical <= format.FixedLenByteArray; physical++ {
		add(physical, format.Plain, 0, text)
		add(physical, format.ByteStreamSplit, 0, text)
		add(physical, format.RLE, 0, levelRuns(40, 1, 2, 0))
		add(physical, format.DeltaBinaryPacked, 0, deltasOf(arrays.As[int32](text)[:42]...))
		add(physical, format.DeltaByteArray, 0, prefixed)
		add(physical, format.DeltaLengthByteArray, 0, lengths)
	}
	literals := append([]byte{0xf0, byte(len(text) - 15)}, text...)
	add(format.Int32, format.Plain, format.Lz4Raw, literals)
	add(format.Int32, format.Plain, format.Lz4, append([]byte{0, 0, 0, byte(len(text)), 0, 0, 0, byte(len(literals))}, literals...))
	f.Fuzz(func(t *testing.T, physical, encoding, codec uint8, n, size uint16, body []byte) {
		m := handMade{
			physical: format.Type(physical % 8), width: 5, codec: format.CompressionCodec(codec % 8), rows: int64(n) + 1,
			pages: pageV1(int(n), int(size), format.Encoding(encoding%10), body),
		}
		fuzztest.Bounded(t, int(n)+len(body), func() {
			if a, err := m.first(); err == nil {
				fuzztest.Valid(t, a, a.DataType(), 1)
			}
		})
	})
}
