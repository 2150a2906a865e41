package layout

import (
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

func serializedVector(t testing.TB, rows ...uint64) []byte {
	b := roaring64.BitmapOf(rows...)
	b.RunOptimize()
	data, err := b.ToBytes()
	if err != nil {
		t.Fatal(err)
	}
	return append(binary.LittleEndian.AppendUint32(nil, portableMagic), data...)
}

func TestReadDeletionVector(t *testing.T) {
	ctx := t.Context()
	st, err := store.Open(ctx, "memory://"+rand.Text())
	if err != nil {
		t.Fatal(err)
	}
	rows := []uint64{3, 4, 5, 6, 7, 1 << 33}
	data := serializedVector(t, rows...)
	framed := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...), crc32.ChecksumIEEE(data))
	flipped := slices.Clone(framed)
	flipped[20] ^= 1
	for name, content := range map[string][]byte{
		"ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin": slices.Concat([]byte{1, 0, 0, 0}, framed),
		"one only.bin": slices.Concat([]byte{1}, framed),
		"flipped.bin":  slices.Concat([]byte{1}, flipped),
	} {
		if err := st.Put(ctx, name, content); err != nil {
			t.Fatal(err)
		}
	}
	vector := func(kind, path string, offset *int32, cardinality int64) *txlog.DeletionVector {
		return &txlog.DeletionVector{StorageType: kind, PathOrInlineDV: path, Offset: offset, SizeInBytes: int32(len(data)), Cardinality: cardinality}
	}
	// The encoded UUID and the inline vector are the protocol's own examples.
	const relative = "ab^-aqEH.-t@S}K{vb[*k^"
	inline := &txlog.DeletionVector{StorageType: "i", PathOrInlineDV: "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", SizeInBytes: 40, Cardinality: 6}
	for _, c := range []struct {
		dv     *txlog.DeletionVector
		rows   []uint64
		reason string
	}{
		{dv: vector("u", relative, new(int32(4)), 6), rows: rows},
		{dv: vector("p", st.Location()+"/one%20only.bin", nil, 6), rows: rows},
		{dv: inline, rows: []uint64{3, 4, 7, 11, 18, 29}},
		{dv: vector("p", "flipped.bin", new(int32(1)), 6), reason: "flipped.bin: it is damaged"},
		{dv: vector("u", relative, new(int32(4)), 5), reason: "the log says 5"},
		{dv: vector("u", relative, new(int32(9)), 6), reason: "outside its file"},
		{dv: vector("u", "short", nil, 6), reason: "UUID"},
		{dv: vector("i", "~~~~~", nil, 6), reason: "Z85"},
		{dv: vector("x", "", nil, 6), reason: "storage type"},
	} {
		got, err := ReadDeletionVector(ctx, st, c.dv)
		if c.reason == "" && (err != nil || !slices.Equal(got.ToArray(), c.rows)) || c.reason != "" && (err == nil || !strings.Contains(err.Error(), c.reason)) {
			t.Errorf("%+v: got %v and %v, want %v%s", *c.dv, got, err, c.rows, c.reason)
		}
	}
}
