package parquet_test

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/parquet-go/parquet-go/variant"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/fuzztest"
	"github.com/siltlake/silt/internal/parquet"
)

// A file may honestly hold many values in few bytes. The fuzzers leave those to the
// tests of the limits, and hold all others to this budget.
const (
	fuzzedValues = 200_000
	fuzzedBytes  = 256 << 20
)

func seededColumns(rows int, types ...arrow.DataType) arrow.RecordBatch {
	var fields []arrow.Field
	for i, typ := range types {
		fields = append(fields, optional(string(rune('a'+i)), typ))
	}
	return arraytest.SeededBatch(1, arrow.NewSchema(fields, nil), rows)
}

// seedFiles has small files of every type, nesting, encoding and codec.
func seedFiles(f *testing.F) (files [][]byte) {
	p, text, boolean := arrow.PrimitiveTypes, arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean
	nested := seededColumns(12, arrow.MapOf(text, boolean), arrow.ListOf(arrow.StructOf(optional("x", arrow.ListOf(p.Int16)))))
	flat := seededColumns(12, p.Date32, arrays.Timestamp, &arrow.Decimal128Type{Precision: 30, Scale: 2}, p.Float32, boolean)
	for _, codec := range []string{"uncompressed", "snappy", "zstd", "gzip", "lz4_raw"} {
		files = append(files, ownFile(f, seededColumns(40, text, p.Int64), parquet.WriterOptions{Codec: codec, PageRows: 20}))
	}
	for _, b := range []arrow.RecordBatch{nested, flat} {
		files = append(files, ownFile(f, b, parquet.WriterOptions{Codec: "uncompressed"}), foreignFile(f, b, pq.WithDataPageVersion(pq.DataPageV2)))
	}
	encoded := func(e pq.Encoding, types ...arrow.DataType) []byte {
		return foreignFile(f, seededColumns(40, types...), pq.WithDictionaryDefault(false), pq.WithEncoding(e))
	}
	return append(files,
		encoded(pq.Encodings.DeltaBinaryPacked, p.Int32, p.Int64),
		encoded(pq.Encodings.ByteStreamSplit, p.Float64),
		encoded(pq.Encodings.DeltaLengthByteArray, text),
		encoded(pq.Encodings.DeltaByteArray, text),
		encoded(pq.Encodings.RLE, boolean),
		foreignFile(f, seededColumns(40, text), pq.WithCompression(compress.Codecs.Brotli)))
}

// openFuzzed returns nil for a file that is refused, or that is honestly large.
func openFuzzed(data []byte) (*parquet.File, *arrow.Schema) {
	f, err := parquet.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil || f.Claimed() > fuzzedValues {
		return nil, nil
	}
	schema, err := f.Schema()
	if err != nil {
		return nil, nil
	}
	return f, schema
}

// readEveryWay uses a file as loads and scans do: whole, by its bounds, at chosen
// rows and as dictionary codes.
func readEveryWay(t *testing.T, data []byte) {
	f, schema := openFuzzed(data)
	if f == nil {
		return
	}
	rows, failed := int64(0), false
	for b, err := range f.Read(t.Context(), schema) {
		if failed = err != nil; failed {
			break
		}
		for i, c := range b.Columns() {
			fuzztest.Valid(t, c, schema.Field(i).Type, int(b.NumRows()))
		}
		rows += b.NumRows()
	}
	if !failed && rows != f.NumRows() {
		t.Fatalf("read %d of %d rows without an error", rows, f.NumRows())
	}
	p, err := f.Project(schema.Fields(), schema.Fields(), false)
	if err != nil {
		return
	}
	var paths [][]string
	for _, field := range schema.Fields() {
		paths = append(paths, []string{field.Name})
		if b := p.GroupBounds([]string{field.Name}); b.Min != nil {
			fuzztest.Valid(t, b.Min, b.Min.DataType(), f.NumRowGroups())
		}
	}
	for i := range f.NumRowGroups() {
		g := p.RowGroup(i)
		spans, bounds, err := g.PageBounds(paths)
		if err != nil {
			continue
		}
		for _, path := range paths {
			if b := bounds(path); b.Max != nil {
				fuzztest.Valid(t, b.Max, b.Max.DataType(), len(spans))
			}
		}
		parts, _ := g.Split(spans[len(spans)/2:]...)
		for _, part := range parts {
			_ = part.Each(t.Context(), func(span parquet.Span) error { return readPicked(t, part, span, schema) })
		}
	}
}

func readPicked(t *testing.T, part *parquet.Part, span parquet.Span, schema *arrow.Schema) error {
	rows := parquet.Rows{Span: span, Picks: slices.Compact([]int32{0, int32(span.End-span.Start) / 2, int32(span.End-span.Start) - 1})}
	for i, field := range schema.Fields() {
		columns, err := part.Read(rows, i)
		if err != nil {
			return err
		}
		fuzztest.Valid(t, columns[0], field.Type, rows.Len())
		if dictionary, _ := part.Dictionary(i); dictionary != nil {
			if codes, _ := part.Codes(rows, i); codes != nil {
				mustEqual(t, arrays.Take(dictionary, codes), columns[0])
			}
		}
	}
	return nil
}

func FuzzRead(f *testing.F) {
	for _, data := range seedFiles(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Within(t, fuzzedBytes, func() { readEveryWay(t, parquet.WithChecksumsFixed(data)) })
	})
}

// relayable returns a file with page indexes, a dictionary in its second column, and in
// its first pages that the relay takes.
func relayable(t testing.TB) (arrow.RecordBatch, []byte, *parquet.Relay) {
	const rows = 3 * 2500
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		optional("n", arrow.PrimitiveTypes.Int64), optional("s", arrow.BinaryTypes.String),
	}, nil))
	for i := range rows {
		b.Field(0).(*array.Int64Builder).Append(int64(i) * 0x9e3779b97f4a7)
		b.Field(1).(*array.StringBuilder).Append(strings.Repeat("x", i%5))
	}
	batch := b.NewRecordBatch()
	relay := parquet.NewRelay(batch.Schema())
	return batch, ownFile(t, batch, parquet.WriterOptions{RowGroupRows: rows, PageRows: rows / 3, Relay: relay}), relay
}

// relayed copies the first column of a file as stored pages. It returns nil if they are not taken.
func relayed(t *testing.T, data []byte, rows arrow.RecordBatch, relay *parquet.Relay) []byte {
	f, _ := openFuzzed(data)
	if f == nil || f.NumRowGroups() != 1 || f.NumRows() != rows.NumRows() {
		return nil
	}
	p, err := f.Project(rows.Schema().Fields(), rows.Schema().Fields(), false)
	if err != nil {
		return nil
	}
	all := parquet.Span{End: int(rows.NumRows())}
	parts, err := p.RowGroup(0).Split(all)
	if err != nil {
		return nil
	}
	pages, _ := relay.Pages(parts[0], all, 0, 0)
	if pages == nil {
		return nil
	}
	var out bytes.Buffer
	w, err := parquet.NewWriter(&out, rows.Schema(), parquet.WriterOptions{})
	if err == nil {
		_, err = w.WritePages(rows, []*parquet.Pages{pages, nil}, math.MaxInt64)
	}
	if err != nil || w.Close() != nil {
		t.Fatalf("pages that were taken cannot be written: %v", err)
	}
	return out.Bytes()
}

// Page indexes and the relay need a file that is too large to mutate whole, so this
// patches one, mostly near its end.
func FuzzIndexesAndRelay(f *testing.F) {
	rows, whole, relay := relayable(f)
	pages := parquet.StoredPages(whole)
	for _, page := range pages {
		f.Add(uint32(len(whole)-1-page.Header), whole[page.Header:page.Body])
	}
	for at := pages[len(pages)-1].End; at < len(whole); at += 24 {
		f.Add(uint32(len(whole)-1-at), whole[at:min(at+24, len(whole))])
	}
	f.Fuzz(func(t *testing.T, fromEnd uint32, patch []byte) {
		data := slices.Clone(whole)
		copy(data[len(data)-1-int(fromEnd)%len(data):], patch)
		data = parquet.WithChecksumsFixed(data)
		fuzztest.Within(t, fuzzedBytes, func() {
			readEveryWay(t, data)
			copied := relayed(t, data, rows, relay)
			if copied == nil {
				return
			}
			first := arrow.NewSchema(rows.Schema().Fields()[:1], nil)
			if want, err := readBatches(data, first); err == nil {
				got, err := readBatches(copied, first)
				if err != nil || !slices.EqualFunc(got, want, array.RecordEqual) {
					t.Fatalf("the relayed pages read differently, with the error %v", err)
				}
			}
		})
	})
}

func FuzzShreddedVariant(f *testing.F) {
	var names variant.MetadataBuilder
	names.Add("a")
	value := variant.Encode(&names, variant.MakeObject([]variant.Field{{Name: "b", Value: variant.String("x")}, {Name: "c", Value: variant.Int8(1)}}))
	_, metadata := names.Build()
	f.Add(metadata, value)
	typ := arrow.StructOf(metadataField, valueField, typedField(arrow.StructOf(
		arrow.Field{Name: "a", Type: arrow.StructOf(valueField, typedField(arrow.PrimitiveTypes.Int64))})))
	f.Fuzz(func(t *testing.T, metadata, value []byte) {
		text, _ := json.Marshal([]row{{"metadata": append([]byte{}, metadata...), "value": value, "typed_value": row{"a": row{"typed_value": 7}}}})
		data := ownFile(t, column(t, typ, string(text)), parquet.WriterOptions{})
		fuzztest.Bounded(t, len(data), func() {
			batches, err := readBatches(data, arrow.NewSchema([]arrow.Field{optional("c", arrays.Variant)}, nil))
			if err != nil {
				return
			}
			fuzztest.Valid(t, batches[0].Column(0), arrays.Variant, 1)
			// The library's decoder is the reference, and is safe only for short values.
			names, _ := variant.DecodeMetadata(metadata)
			if len(value) == 0 || len(value) > 100 {
				return
			}
			if rest, err := variant.Decode(names, value); err == nil {
				fields := append(rest.ObjectValue().Fields, variant.Field{Name: "a", Value: variant.Int64(7)})
				wantVariants(t, data, arrays.Variant, new(variant.MakeObject(fields)))
			}
		})
	})
}
