package parquet_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/parquet"
)

// foreignFile writes a batch with another library.
func foreignFile(t rapid.TB, b arrow.RecordBatch, opts ...pq.WriterProperty) []byte {
	t.Helper()
	var buf bytes.Buffer
	w, err := pqarrow.NewFileWriter(b.Schema(), &buf, pq.NewWriterProperties(opts...), pqarrow.DefaultWriterProps())
	if err == nil {
		err = errors.Join(w.Write(b), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func ownFile(t rapid.TB, b arrow.RecordBatch, opts parquet.WriterOptions) []byte {
	t.Helper()
	var buf bytes.Buffer
	w, err := parquet.NewWriter(&buf, b.Schema(), opts)
	if err == nil {
		err = errors.Join(w.Write(b), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func openFile(t rapid.TB, data []byte) *parquet.File {
	t.Helper()
	f, err := parquet.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// readBatches reads a file as the given schema, or else as its own.
func readBatches(data []byte, schema *arrow.Schema) (batches []arrow.RecordBatch, err error) {
	f, err := parquet.Open(bytes.NewReader(data), int64(len(data)))
	if err == nil && schema == nil {
		schema, err = f.Schema()
	}
	if err != nil {
		return nil, err
	}
	for b, err := range f.Read(context.Background(), schema) {
		if err != nil {
			return nil, err
		}
		b.Retain()
		batches = append(batches, b)
	}
	return batches, nil
}

func mustRead(t rapid.TB, data []byte, schema *arrow.Schema, want arrow.RecordBatch) {
	t.Helper()
	got, err := readBatches(data, schema)
	if err != nil {
		t.Fatal(err)
	}
	if diff := arraytest.Diff(arraytest.Rows(got...), arraytest.Rows(want)); diff != "" {
		t.Fatal(diff)
	}
}

func column(t *testing.T, typ arrow.DataType, values string) arrow.RecordBatch {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(values))
	if err != nil {
		t.Fatal(err)
	}
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "c", Type: typ, Nullable: true}}, nil), []arrow.Array{a}, int64(a.Len()))
}

// drawFile draws rows and one of the many ways to store them.
func drawFile(t *rapid.T) (arrow.RecordBatch, []byte) {
	rows := rapid.SampledFrom([]int{0, 1, 9, 300, 2500}).Draw(t, "rows")
	b := arraytest.Batch(t, arraytest.Schema(t, 3), rows)
	if rapid.Bool().Draw(t, "ours") {
		return b, ownFile(t, b, parquet.WriterOptions{PageRows: rapid.IntRange(1, 700).Draw(t, "page rows")})
	}
	codecs := []compress.Compression{compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Zstd, compress.Codecs.Lz4Raw}
	data := foreignFile(t, b,
		pq.WithCompression(rapid.SampledFrom(codecs).Draw(t, "codec")),
		pq.WithDataPageVersion(rapid.SampledFrom([]pq.DataPageVersion{pq.DataPageV1, pq.DataPageV2}).Draw(t, "version")),
		pq.WithDictionaryDefault(rapid.Bool().Draw(t, "dictionary")),
		pq.WithDictionaryPageSizeLimit(rapid.Int64Range(50, 5000).Draw(t, "dictionary size")),
		pq.WithPageIndexEnabled(rapid.Bool().Draw(t, "index")),
		pq.WithStoreDecimalAsInteger(rapid.Bool().Draw(t, "integer decimals")),
		pq.WithBatchSize(50), pq.WithDataPageSize(rapid.Int64Range(100, 3000).Draw(t, "page size")))
	if rows == 0 {
		return b, data
	}
	// That library miswrites a required decimal below a null struct, so the
	// rows to expect are those that it reads back.
	back, err := pqarrow.ReadTable(context.Background(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{BatchSize: 1 << 20}, memory.DefaultAllocator)
	if err != nil {
		t.Fatal(err)
	}
	columns := make([]arrow.Array, back.NumCols())
	for i := range columns {
		columns[i] = arrays.Retype(back.Column(i).Data().Chunk(0), b.Column(i).DataType())
	}
	return array.NewRecordBatch(b.Schema(), columns, b.NumRows()), data
}

func TestReadReturnsWhatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, data := drawFile(t)
		mustRead(t, data, nil, want)
	})
}

func TestPartReadsAnyRowsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, data := drawFile(t)
		if all.NumRows() == 0 {
			return
		}
		fields := all.Schema().Fields()
		p, err := openFile(t, data).Project(fields, fields, false)
		if err != nil {
			t.Fatal(err)
		}
		g := p.RowGroup(0)
		parts, err := g.Split(parquet.Span{End: g.NumRows()})
		if err != nil {
			t.Fatal(err)
		}
		err = parts[0].Each(context.Background(), func(parquet.Span) error {
			for range 6 {
				rows, want := drawRows(t, g.NumRows())
				i := rapid.IntRange(0, len(fields)-1).Draw(t, "field")
				got, err := parts[0].Read(rows, i)
				if err != nil {
					return err
				}
				mustEqual(t, got[0], arrays.Take(all.Column(i), want))

				dictionary, err := parts[0].Dictionary(i)
				if dictionary == nil {
					return err
				}
				codes, err := parts[0].Codes(rows, i)
				if codes == nil {
					return err
				}
				mustEqual(t, arrays.Take(dictionary, codes), got[0])
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func drawRows(t *rapid.T, n int) (rows parquet.Rows, positions []int32) {
	rows.Start = rapid.IntRange(0, n-1).Draw(t, "start")
	rows.End = n - rapid.IntRange(0, n-rows.Start-1).Draw(t, "short of the end")
	share := rapid.SampledFrom([]float64{1, 0.9, 0.3, 0.01}).Draw(t, "share")
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	for row := rows.Start; row < rows.End; row++ {
		if random.Float64() < share || row == rows.End-1 {
			positions = append(positions, int32(row))
			if share < 1 {
				rows.Picks = append(rows.Picks, int32(row-rows.Start))
			}
		}
	}
	return rows, positions
}

func mustEqual(t rapid.TB, got, want arrow.Array) {
	t.Helper()
	spell := func(a arrow.Array) []string {
		schema := arrow.NewSchema([]arrow.Field{{Type: a.DataType()}}, nil)
		return arraytest.Rows(array.NewRecordBatch(schema, []arrow.Array{a}, int64(a.Len())))
	}
	if diff := arraytest.Diff(spell(got), spell(want)); diff != "" {
		t.Fatal(diff)
	}
}

func TestReadDecodesEveryEncodingAndCodec(t *testing.T) {
	numbers := []arrow.DataType{arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64}
	for encoding, types := range map[pq.Encoding][]arrow.DataType{
		pq.Encodings.DeltaBinaryPacked:    numbers,
		pq.Encodings.ByteStreamSplit:      append(numbers, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64),
		pq.Encodings.DeltaLengthByteArray: {arrow.BinaryTypes.String},
		pq.Encodings.DeltaByteArray:       {arrow.BinaryTypes.Binary, arrow.BinaryTypes.String},
		pq.Encodings.RLE:                  {arrow.FixedWidthTypes.Boolean},
	} {
		for i, typ := range types {
			codec := []compress.Compression{compress.Codecs.Gzip, compress.Codecs.Brotli}[i%2]
			want := arraytest.SeededBatch(7, arrow.NewSchema([]arrow.Field{{Name: "c", Type: typ, Nullable: true}}, nil), 3000)
			t.Run(encoding.String()+"/"+typ.String(), func(t *testing.T) {
				mustRead(t, foreignFile(t, want, pq.WithDictionaryDefault(false), pq.WithEncoding(encoding), pq.WithCompression(codec)), nil, want)
			})
		}
	}
}

func TestReadKeepsOrderAcrossPartsAndGroups(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "n", Type: arrow.PrimitiveTypes.Int64},
		{Name: "l", Type: arrow.ListOfField(arrow.Field{Name: "element", Type: arrow.PrimitiveTypes.Int8}), Nullable: true},
	}, nil)
	want := arraytest.SeededBatch(3, schema, 150_000)
	mustRead(t, ownFile(t, want, parquet.WriterOptions{RowGroupRows: 100_000}), nil, want)
}

func TestReadConvertsStoredTypes(t *testing.T) {
	p, decimal := arrow.PrimitiveTypes, func(p, s int32) arrow.DataType { return &arrow.Decimal128Type{Precision: p, Scale: s} }
	for _, c := range []struct {
		from   arrow.DataType
		stored string
		to     arrow.DataType
		want   string // or, without a bracket, part of the error
	}{
		{p.Int8, `[-128, null]`, p.Int64, `[-128, null]`},
		{p.Int32, `[-7]`, p.Float64, `[-7]`},
		{p.Float32, `[0.5]`, p.Float64, `[0.5]`},
		{p.Int8, `[-128]`, decimal(4, 1), `["-128.0"]`},
		{p.Int32, `[-7]`, decimal(12, 2), `["-7.00"]`},
		{p.Int64, `[-9223372036854775808]`, decimal(21, 1), `["-9223372036854775808.0"]`},
		{decimal(5, 2), `["-1.25"]`, decimal(30, 5), `["-1.25000"]`},
		{p.Date32, `["1969-12-31"]`, arrays.TimestampNTZ, `["1969-12-31T00:00:00"]`},
		{p.Uint32, `[4294967295]`, p.Int64, `[4294967295]`},
		{p.Uint64, `[18446744073709551615]`, decimal(20, 0), `["18446744073709551615"]`},
		{arrow.FixedWidthTypes.Float16, `[1.5]`, p.Float32, `[1.5]`},
		{arrow.FixedWidthTypes.Timestamp_ms, `[-1]`, arrays.Timestamp, `[-1000]`},
		{arrow.FixedWidthTypes.Timestamp_ns, `[-1, 1999]`, arrays.Timestamp, `[-1, 1]`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 3}, `["YWJj", null]`, arrow.BinaryTypes.Binary, `["YWJj", null]`},
		{p.Int64, `[3000000000]`, p.Int32, "3000000000 is out of range"},
		{p.Float64, `[2.75]`, p.Int64, "column c is stored as DOUBLE, which cannot be read as BIGINT"},
		{decimal(5, 2), `["1.25"]`, decimal(5, 1), "stored as DECIMAL(5,2)"},
		{arrow.FixedWidthTypes.Time64us, `[1]`, p.Int64, "column c has the type TIME, which Delta Lake lacks"},
	} {
		t.Run(c.from.String()+" as "+c.to.String(), func(t *testing.T) {
			data := foreignFile(t, column(t, c.from, c.stored))
			if strings.HasPrefix(c.want, "[") {
				want := column(t, c.to, c.want)
				mustRead(t, data, want.Schema(), want)
			} else if _, err := readBatches(data, column(t, c.to, "[]").Schema()); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("error %v, want %q", err, c.want)
			}
		})
	}
}

func TestReadFillsFieldsThatTheFileLacks(t *testing.T) {
	points := func(names ...string) arrow.DataType {
		var fields []arrow.Field
		for _, name := range names {
			fields = append(fields, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int32, Nullable: true})
		}
		return arrow.ListOf(arrow.StructOf(fields...))
	}
	data := foreignFile(t, column(t, points("x", "y"), `[[{"x": 1, "y": 2}, null], [], null]`))
	for _, want := range []arrow.RecordBatch{
		column(t, points("z", "Y"), `[[{"Y": 2}, null], [], null]`),
		column(t, points("z"), `[[{}, null], [], null]`),
	} {
		mustRead(t, data, want.Schema(), want)
	}
}

func TestReadSplitsBatchesOfLongRepeatedStrings(t *testing.T) {
	const rows, size = 3000, 50 << 10
	one := column(t, arrow.BinaryTypes.String, `["`+strings.Repeat("x", size)+`"]`)
	coded := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String},
		arrays.Repeat(column(t, arrow.PrimitiveTypes.Int8, `[0]`).Column(0), 0, rows), one.Column(0))
	schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: coded.DataType()}}, nil)
	f := openFile(t, foreignFile(t, array.NewRecordBatch(schema, []arrow.Array{coded}, rows)))
	var total int64
	for b, err := range f.Read(t.Context(), one.Schema()) {
		if err != nil {
			t.Fatal(err)
		}
		if total += b.NumRows(); b.NumRows()*size > 64<<20 {
			t.Errorf("a batch has %d strings of %d bytes", b.NumRows(), size)
		}
	}
	if total != rows {
		t.Errorf("read %d rows, want %d", total, rows)
	}
}

func TestStringsOutliveTheirBatch(t *testing.T) {
	want := arraytest.SeededBatch(5, arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil), 20_000)
	var kept []string
	for b, err := range openFile(t, ownFile(t, want, parquet.WriterOptions{RowGroupRows: 500})).Read(t.Context(), want.Schema()) {
		if err != nil {
			t.Fatal(err)
		}
		for i := range int(b.NumRows()) {
			kept = append(kept, b.Column(0).(*array.String).Value(i))
		}
	}
	for i, s := range kept {
		if s != want.Column(0).(*array.String).Value(i) {
			t.Fatalf("string %d changed after its batch was released", i)
		}
	}
}

func damageable(t rapid.TB) (arrow.RecordBatch, [][]byte) {
	b := arraytest.SeededBatch(1, arrow.NewSchema([]arrow.Field{
		{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: "m", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean), Nullable: true},
	}, nil), 20)
	return b, [][]byte{ownFile(t, b, parquet.WriterOptions{}), foreignFile(t, b, pq.WithDataPageVersion(pq.DataPageV2))}
}

func TestDamageIsAnErrorAndChecksumsCatchIt(t *testing.T) {
	want, files := damageable(t)
	for i, whole := range files {
		if _, err := readBatches(whole[:len(whole)/2], nil); !errors.Is(err, parquet.ErrDamaged) {
			t.Errorf("half a file: %v", err)
		}
		caught := 0
		for at := range whole {
			data := slices.Clone(whole)
			data[at] ^= 0x55
			if _, err := readBatches(data, want.Schema()); err != nil && strings.Contains(err.Error(), "checksum") {
				caught++
			}
		}
		if ours := i == 0; ours && caught < 50 {
			t.Errorf("checksums caught only %d changed bytes", caught)
		}
	}
}
