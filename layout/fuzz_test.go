package layout

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/fuzztest"
	"github.com/siltlake/silt/txlog"
)

var fuzzedTypes = []arrow.DataType{
	arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64,
	arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, &arrow.Decimal128Type{Precision: 38, Scale: 4}, &arrow.Decimal128Type{Precision: 5},
	arrow.FixedWidthTypes.Date32, arrays.Timestamp, arrays.TimestampNTZ, arrow.BinaryTypes.String,
}

// spelledValues returns values of every type as the writer spells them.
func spelledValues() (all []string) {
	for _, t := range fuzzedTypes {
		a := arraytest.SeededBatch(1, arrow.NewSchema([]arrow.Field{{Name: "c", Type: t}}, nil), 3).Column(0)
		for row := range a.Len() {
			if text, err := formatPartitionValue(a, row); err == nil {
				all = append(all, text)
			}
		}
	}
	return append(all, "2024-03-01", "2024-03-01 10:00:00.000001", "1971-03-01T10:00:00+01:00", "1e400", txlog.HiveNull)
}

func FuzzPartitionValue(f *testing.F) {
	for _, text := range spelledValues() {
		f.Add(text)
	}
	parse := func(text string, t arrow.DataType) (arrow.Array, error) {
		b := array.NewStringBuilder(memory.DefaultAllocator)
		b.Append(text)
		return ParsePartitionValues(b.NewStringArray(), t)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fuzztest.Bounded(t, len(text), func() {
			for _, typ := range fuzzedTypes {
				a, err := parse(text, typ)
				if err != nil {
					continue
				}
				fuzztest.Valid(t, a, typ, 1)
				spelled, err := formatPartitionValue(a, 0)
				if err != nil {
					continue
				}
				if again, err := parse(spelled, typ); err != nil || !array.ApproxEqual(again, a, array.WithNaNsEqual(true), array.WithAbsTolerance(0)) && !array.Equal(again, a) {
					t.Fatalf("%q as %s is %v, but is written as %q, which is %v, %v", text, typ, a, spelled, again, err)
				}
			}
		})
	})
}

// jsonMembers returns the members of an object, and false if one is named twice, when
// parsers may choose either.
func jsonMembers(doc []byte) (map[string]json.RawMessage, bool) {
	members, d := map[string]json.RawMessage{}, json.NewDecoder(bytes.NewReader(doc))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil, true
	}
	for d.More() {
		key, _ := d.Token()
		var value json.RawMessage
		if d.Decode(&value) != nil || members[key.(string)] != nil {
			return nil, false
		}
		members[key.(string)] = value
	}
	return members, true
}

func FuzzStats(f *testing.F) {
	for _, text := range spelledValues() {
		var bare any = text
		if json.Valid([]byte(text)) {
			bare = json.RawMessage(text)
		}
		doc, _ := json.Marshal(map[string]any{
			"numRecords": 3, "minValues": map[string]any{"a": bare, "s": map[string]any{"b": []any{text}}}, "maxValues": map[string]any{"a": text},
		})
		f.Add(string(doc))
	}
	paths := [][]string{{"numRecords"}, {"minValues", "a"}, {"minValues", "s", "b"}, {"maxValues", "a"}}
	var q statsQuery
	for slot, path := range paths {
		q.want(slot, path...)
	}
	f.Fuzz(func(t *testing.T, doc string) {
		got := make([]string, len(paths))
		fuzztest.Bounded(t, len(doc), func() {
			q.run(doc, got)
			for _, typ := range fuzzedTypes {
				for _, s := range []side{lower, upper} {
					fuzztest.Valid(t, parseBounds(typ, s, len(got), func(i int) string { return got[i] }), typ, len(got))
				}
			}
		})
		if !json.Valid([]byte(doc)) || !utf8.ValidString(doc) {
			return
		}
		for slot, path := range paths {
			want := []byte(doc)
			for _, name := range path {
				members, distinct := jsonMembers(want)
				if want = members[name]; !distinct {
					return
				}
			}
			if got[slot] != string(want) {
				t.Fatalf("%q in %s: got %s, want %s", path, doc, got[slot], want)
			}
		}
	})
}

func FuzzZ85(f *testing.F) {
	f.Add(encodeZ85(serializedVector(f, 3, 4, 7)))
	f.Add("ab" + encodeZ85(make([]byte, 16)))
	f.Fuzz(func(t *testing.T, text string) {
		fuzztest.Bounded(t, len(text), func() {
			if data, err := decodeZ85(text); err == nil && encodeZ85(data) != text {
				t.Errorf("%q decodes to %x, which encodes to %q", text, data, encodeZ85(data))
			}
			if data, err := decodeZ85(encodeZ85([]byte(text))); err != nil || string(data[:len(text)]) != text {
				t.Errorf("%q comes back as %q, %v", text, data, err)
			}
			_, _ = VectorURI(&txlog.DeletionVector{StorageType: "u", PathOrInlineDV: text})
			_, _ = ReadDeletionVector(t.Context(), nil, &txlog.DeletionVector{StorageType: "i", PathOrInlineDV: text, SizeInBytes: int32(len(text) / 5 * 4)})
		})
	})
}

func FuzzParseVector(f *testing.F) {
	f.Add(serializedVector(f, 1, 2, 3, 4, 5, 70_000, 1<<40))
	f.Add(serializedVector(f, 9, 1<<32, 1<<32+1, 1<<32+2, 1<<32+3, 1<<33))
	f.Fuzz(func(t *testing.T, data []byte) {
		var deleted *roaring64.Bitmap
		var err error
		if fuzztest.Bounded(t, len(data), func() { deleted, err = parseVector(data) }); err != nil {
			return
		}
		live := liveRows(make([]int32, 100), deleted, 0, 100)
		for row := range int32(100) {
			if kept := live == nil || slices.Contains(live, row); kept == deleted.Contains(uint64(row)) {
				t.Fatalf("row %d is both deleted and live, or neither", row)
			}
		}
		written, _ := deleted.ToBytes()
		if again, err := parseVector(append(binary.LittleEndian.AppendUint32(nil, portableMagic), written...)); err != nil || !again.Equals(deleted) {
			t.Fatalf("the vector does not read back: %v", err)
		}
	})
}

func TestRunsInAVectorAreNotExpanded(t *testing.T) {
	want := roaring64.BitmapOf(7)
	want.AddRange(1<<32, 1<<33)
	written, _ := want.ToBytes()
	data := append(binary.LittleEndian.AppendUint32(nil, portableMagic), written...)
	fuzztest.Within(t, 64*len(data), func() {
		if got, err := parseVector(data); err != nil || got.GetCardinality() != 1<<32+1 || got.Maximum() != 1<<33-1 {
			t.Errorf("the rows differ, with the error %v", err)
		}
	})
	one := serializedVector(t, 7)
	twice := slices.Concat(one, one[12:])
	twice[4] = 2
	fuzztest.Refused(t, "out of order", func() error { _, err := parseVector(twice); return err })
}
