package output

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/variant"

	"github.com/siltlake/silt/internal/fuzztest"
	"github.com/siltlake/silt/internal/structs"
)

var variantNames = []byte{1, 2, 0, 1, 2, 'a', 'b'}

func printVariant(t *testing.T, metadata, value []byte) (string, error) {
	b := batch(one[structs.Variant]{structs.Variant{Metadata: metadata, Value: value}})
	var out strings.Builder
	err := Write(t.Context(), &out, b.Schema(), sequence(b), Options{Format: JSON})
	return out.String(), err
}

func TestLimitOfVariantNesting(t *testing.T) {
	nested := func(depth int) (value []byte) {
		const header = 10 // of an array with one element and offsets of four bytes
		for left := depth - 1; left >= 0; left-- {
			value = binary.LittleEndian.AppendUint32(append(value, 3<<2|3, 1, 0, 0, 0, 0), uint32(left*header+1))
		}
		return append(value, 0)
	}
	got, err := printVariant(t, variantNames, nested(maxVariantDepth))
	if err != nil || strings.Count(got, "[") != maxVariantDepth {
		t.Errorf("got %.40s and %v", got, err)
	}
	for _, value := range [][]byte{nested(maxVariantDepth + 1), nested(1e6)} {
		fuzztest.Refused(t, "nested more than 1000 deep", func() error { _, err := printVariant(t, variantNames, value); return err })
	}
}

func TestVariantsWhoseFieldsShareBytesAreRefused(t *testing.T) {
	value := []byte{0}
	for range 30 { // both fields of each object are the next, for a billion nulls
		value = append([]byte{2, 2, 0, 1, 0, 0, byte(len(value))}, value...)
	}
	fuzztest.Refused(t, "overlap", func() error { _, err := printVariant(t, variantNames, value); return err })
}

func FuzzVariant(f *testing.F) {
	for _, v := range []variant.Value{
		variant.Null(), variant.Double(0.5), variant.Decimal4(-5, 2), variant.Decimal16([16]byte{1}, 1), variant.Binary([]byte{1}),
		variant.String(strings.Repeat("é", 40)), variant.UUID([16]byte{}), variant.Date(-1), variant.Time(1), variant.Timestamp(1),
	} {
		var names variant.MetadataBuilder
		value := variant.Encode(&names, variant.MakeObject([]variant.Field{
			{Name: "a", Value: variant.MakeArray([]variant.Value{v, variant.String("x")})}, {Name: "b", Value: v},
		}))
		_, metadata := names.Build()
		f.Add(metadata, value)
	}
	f.Fuzz(func(t *testing.T, metadata, value []byte) {
		if len(metadata) == 0 || len(value) == 0 {
			return // the encoder of structs refuses these
		}
		fuzztest.Bounded(t, len(metadata)+len(value), func() {
			text, err := printVariant(t, metadata, value)
			if err != nil {
				return
			}
			if !json.Valid([]byte(text)) {
				t.Fatalf("printed %s", text)
			}
			// Whatever decodes is accepted again as the library encodes it.
			v := must(variant.Decode(must(variant.DecodeMetadata(metadata)), value))
			again := variant.Encode(new(variant.MetadataBuilder), v)
			if _, err := checkVariant(again, 0, len(again)); err != nil {
				t.Fatalf("%x: %v", again, err)
			}
		})
	})
}
