package layout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"

	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// vectorFileSize is where a file of vectors ends, far below what their offsets can reach.
const vectorFileSize = 32 << 20

// WriteDeletionVectors stores vectors in as few files as it can. It returns the names
// of those that it wrote, even with an error.
//
// Small vectors could stand in the log, but not every engine reads them there.
func WriteDeletionVectors(ctx context.Context, st store.Store, vectors []*roaring64.Bitmap) (dvs []*txlog.DeletionVector, names []string, err error) {
	for len(dvs) < len(vectors) {
		name, encoded := NewVectorName()
		content := []byte{1} // the version of the format
		for len(dvs) < len(vectors) && len(content) < vectorFileSize {
			rows := vectors[len(dvs)]
			data := encodeVector(rows)
			dvs = append(dvs, &txlog.DeletionVector{
				StorageType: "u", PathOrInlineDV: encoded, Offset: new(int32(len(content))),
				SizeInBytes: int32(len(data)), Cardinality: int64(rows.GetCardinality()),
			})
			content = append(binary.BigEndian.AppendUint32(content, uint32(len(data))), data...)
			content = binary.BigEndian.AppendUint32(content, crc32.ChecksumIEEE(data))
		}
		if err := createFile(ctx, st, name, content); err != nil {
			return nil, names, fmt.Errorf("writing %s: %w", name, err)
		}
		names = append(names, name)
	}
	return dvs, names, nil
}

// NewVectorName returns an unused name for a file of vectors, and how those of the
// storage type "u" spell it.
func NewVectorName() (name, encoded string) {
	id := uuid.New()
	return vectorName(id), encodeZ85(id[:])
}

// VectorEnd returns how many bytes a file must have to hold a vector, with its size and checksum.
func VectorEnd(dv *txlog.DeletionVector) int64 {
	return int64(*cmp.Or(dv.Offset, new(int32))) + 4 + int64(dv.SizeInBytes) + 4
}

func vectorName(id uuid.UUID) string { return "deletion_vector_" + id.String() + ".bin" }

func createFile(ctx context.Context, st store.Store, name string, content []byte) error {
	w, err := st.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(content); err != nil {
		return err
	}
	return w.Close()
}

// InlineDeletionVector returns a vector that needs no file.
func InlineDeletionVector(rows *roaring64.Bitmap) *txlog.DeletionVector {
	data := encodeVector(rows)
	return &txlog.DeletionVector{StorageType: "i", PathOrInlineDV: encodeZ85(data), SizeInBytes: int32(len(data)), Cardinality: int64(rows.GetCardinality())}
}

func encodeVector(rows *roaring64.Bitmap) []byte {
	rows.RunOptimize()
	data := bytes.NewBuffer(binary.LittleEndian.AppendUint32(nil, portableMagic))
	_, _ = rows.WriteTo(data) // a buffer takes everything
	return data.Bytes()
}

// WithDeletionVector returns the action for a file of so many rows, deleted ones
// included, under a new vector. Its bounds may then be wider than its rows.
func WithDeletionVector(add txlog.Add, dv *txlog.DeletionVector, rows int64) txlog.Add {
	add = WithNumRecords(add, rows)
	add.DeletionVector, add.DataChange, add.Stats = dv, true, strings.TrimSuffix(add.Stats, "}")+`,"tightBounds":false}`
	return add
}

// WithNumRecords returns a file's action with its number of rows, deleted ones included, and no
// word on whether its bounds are tight.
func WithNumRecords(add txlog.Add, rows int64) txlog.Add {
	var sections map[string]json.RawMessage
	if json.Unmarshal([]byte(add.Stats), &sections) != nil {
		sections = nil
	}
	stats := fmt.Appendf(nil, `{"numRecords":%d`, rows)
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		if name != "numRecords" && name != "tightBounds" {
			stats = append(append(appendStatsString(append(stats, ','), name), ':'), sections[name]...)
		}
	}
	add.Stats = string(append(stats, '}'))
	return add
}
