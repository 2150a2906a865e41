package input

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/fuzztest"
)

func encodeColumn(as format, a arrow.Array) []byte {
	schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: a.DataType(), Nullable: true}}, new(arrow.NewMetadata([]string{"k"}, []string{"v"})))
	var out bytes.Buffer
	w := as(&out, schema)
	return must(&out, errors.Join(w.Write(array.NewRecordBatch(schema, []arrow.Array{a}, int64(a.Len()))), w.Close())).Bytes()
}

func arrayOf(t arrow.DataType, values string) arrow.Array {
	a, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(values))
	return must(a, err)
}

// eachArrowBatch reads a file or stream as far as it goes.
func eachArrowBatch(data []byte, f func(arrow.RecordBatch)) (err error) {
	var c contents
	if bytes.HasPrefix(data, arrowMagic) {
		c, err = openArrowFile(bytes.NewReader(data), int64(len(data)))
	} else {
		c, err = openArrowStream(bufio.NewReader(bytes.NewReader(data)), int64(len(data)))
	}
	if err != nil {
		return err
	}
	for b, err := range c.batches {
		if err != nil {
			return err
		}
		f(b)
	}
	return nil
}

func FuzzArrow(f *testing.F) {
	asZstd := func(w io.Writer, s *arrow.Schema) batchWriter {
		return ipc.NewWriter(w, ipc.WithSchema(s), ipc.WithZstd())
	}
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32
	for _, a := range []arrow.Array{
		arrayOf(arrow.MapOf(text, arrow.FixedWidthTypes.Boolean), `[[{"key": "a", "value": true}], null]`),
		arrayOf(arrow.LargeListOf(arrow.StructOf(arrow.Field{Name: "x", Type: number, Nullable: true})), `[[{"x": 1}, null], []]`),
		arrayOf(arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Uint8), `[[1, 2], null]`),
		arrayOf(arrow.ListViewOf(number), `[[1, 2], null]`),
		arrayOf(arrow.BinaryTypes.StringView, `["a", "longer than twelve bytes", null]`),
		arrayOf(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, `["a", "b", null, "a"]`),
		array.NewDictionaryArray(&arrow.DictionaryType{IndexType: number, ValueType: arrow.BinaryTypes.StringView},
			arrayOf(number, `[0, 0]`), arrayOf(arrow.BinaryTypes.StringView, `["longer than twelve bytes"]`)),
		arrayOf(arrow.RunEndEncodedOf(number, text), `["a", "a", null]`),
		arrayOf(&arrow.Decimal256Type{Precision: 20, Scale: 2}, `["1.25", null]`),
		arrayOf(arrow.FixedWidthTypes.Timestamp_ms, `[1, null]`),
		array.NewNull(2),
	} {
		for _, as := range []format{asStream, asFile, asZstd} {
			data := encodeColumn(as, a)
			f.Add(must(data, eachArrowBatch(data, func(arrow.RecordBatch) {})))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// Each codec may also set up a window of the size that a frame asks for.
		fuzztest.Within(t, 1<<30+maxExpansion*len(data), func() {
			_ = eachArrowBatch(data, func(b arrow.RecordBatch) {
				schema, err := expr.Canonical(b.Schema())
				if err != nil {
					return
				}
				conformer, err := expr.NewConformer(b.Schema(), schema)
				if err != nil {
					return
				}
				b = b.NewSlice(0, min(b.NumRows(), batchRows))
				if fitted, err := conformer.Apply(b); err == nil {
					for i, c := range fitted.Columns() {
						fuzztest.Valid(t, c, schema.Field(i).Type, int(b.NumRows()))
					}
				}
			})
		})
	})
}

func TestLimitsOfArrowInput(t *testing.T) {
	nested := func(depth int) []byte {
		typ := arrow.PrimitiveTypes.Int8
		for range depth - 1 {
			typ = arrow.ListOf(typ)
		}
		schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: typ}}, nil)
		var out bytes.Buffer
		return must(&out, asStream(&out, schema).Close()).Bytes()
	}
	// The writer refuses more rows than the limit, so the count is changed afterwards.
	nulls := func(n uint64) []byte {
		count := func(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }
		return bytes.ReplaceAll(encodeColumn(asStream, array.NewNull(123456)), count(123456), count(n))
	}
	for _, data := range [][]byte{nested(maxSchemaDepth), nulls(maxBatchRows)} {
		if err := eachArrowBatch(data, func(arrow.RecordBatch) {}); err != nil {
			t.Error(err)
		}
	}
	for message, data := range map[string][]byte{
		"nested more than 64 deep": nested(maxSchemaDepth + 1),
		"limit of 2147483647":      nulls(math.MaxInt32 + 1),
		"limit of 64 MiB":          binary.LittleEndian.AppendUint32(bytes.Clone(streamMagic), maxMetadataBytes+1),
	} {
		fuzztest.Refused(t, message, func() error { return eachArrowBatch(data, func(arrow.RecordBatch) {}) })
	}
}

func TestLimitOfArrowBuffers(t *testing.T) {
	const size = 100_001
	data := encodeColumn(asFile, arrayOf(arrow.BinaryTypes.String, `["`+strings.Repeat("x", size)+`"]`))
	frame := bytes.LastIndex(data, []byte{0x04, 0x22, 0x4d, 0x18}) // of LZ4, which follows its size
	for _, claim := range []uint64{1 << 30, maxBatchBytes + 1} {
		binary.LittleEndian.PutUint64(data[frame-8:], claim)
		fuzztest.Refused(t, "limit of 4 GiB", func() error { return eachArrowBatch(data, func(arrow.RecordBatch) {}) })
	}
	if got := (boundedAllocator{limit: maxBatchBytes}).bounded(maxBatchBytes); got != maxBatchBytes {
		t.Errorf("got %d", got)
	}
}

func TestCountsOfViewBuffersAreNotTrusted(t *testing.T) {
	for _, as := range []format{asStream, asFile} {
		whole, refused := encodeColumn(as, arrayOf(arrow.BinaryTypes.StringView, `["longer than twelve bytes"]`)), 0
		for i := range 2 * len(whole) {
			data := bytes.Clone(whole)
			data[i/2] ^= 1 << (i % 2) // which in the right place adds billions of buffers, or empties their list
			fuzztest.Within(t, 128<<20, func() {
				if errors.Is(eachArrowBatch(data, func(arrow.RecordBatch) {}), errMetadata) {
					refused++
				}
			})
		}
		if refused == 0 {
			t.Error("no count was refused")
		}
	}
}

func TestMapKeysOfTheNullTypeAreRefused(t *testing.T) {
	whole := encodeColumn(asStream, arrayOf(arrow.MapOf(arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean), `[[{"key": "a", "value": true}], null]`))
	refused := false
	for i := range whole {
		data := bytes.Clone(whole)
		data[i] = 1 // the number of the null type
		err := eachArrowBatch(data, func(b arrow.RecordBatch) { b.NewSlice(0, b.NumRows()).Release() })
		refused = refused || err != nil && strings.Contains(err.Error(), "keys array should have no nulls")
	}
	if !refused {
		t.Error("no keys were refused")
	}
}
