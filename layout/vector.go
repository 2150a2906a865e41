package layout

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"

	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const (
	portableMagic = 1681511377 // a 64-bit Roaring bitmap follows
	nativeMagic   = 1681511376 // sized 32-bit bitmaps follow, as in the protocol's inline example

	z85UUIDSize = 20
)

// ReadDeletionVector returns the positions of a file's deleted rows.
func ReadDeletionVector(ctx context.Context, st store.Store, dv *txlog.DeletionVector) (*roaring64.Bitmap, error) {
	data, where, err := vectorBytes(ctx, st, dv)
	var deleted *roaring64.Bitmap
	if err == nil {
		deleted, err = parseVector(data)
	}
	if err == nil && deleted.GetCardinality() != uint64(dv.Cardinality) {
		err = fmt.Errorf("it holds %d rows, but the log says %d", deleted.GetCardinality(), dv.Cardinality)
	}
	if err != nil {
		return nil, fmt.Errorf("deletion vector %s: %w", where, err)
	}
	return deleted, nil
}

// VectorURI returns the file that holds a vector, in the form of a data file's path. It is
// empty for nil, and for a vector that is in the log.
func VectorURI(dv *txlog.DeletionVector) (string, error) {
	if dv == nil {
		return "", nil
	}
	switch text := dv.PathOrInlineDV; dv.StorageType {
	case "i":
		return "", nil
	case "p":
		return text, nil
	case "u":
		prefix := text[:max(len(text)-z85UUIDSize, 0)]
		id, err := decodeZ85(text[len(prefix):])
		if err != nil || len(id) != len(uuid.UUID{}) {
			return "", errors.New("its name is not an encoded UUID")
		}
		return store.Escape(path.Join(prefix, vectorName(uuid.UUID(id)))), nil
	}
	return "", fmt.Errorf("the storage type %q is unknown", dv.StorageType)
}

// vectorBytes returns a serialized vector and where it is stored.
func vectorBytes(ctx context.Context, st store.Store, dv *txlog.DeletionVector) (data []byte, where string, err error) {
	size := int64(dv.SizeInBytes)
	if dv.StorageType == "i" {
		data, err = decodeZ85(dv.PathOrInlineDV)
		if err == nil && (size < 0 || size > int64(len(data))) {
			err = fmt.Errorf("it has %d bytes, but the log says %d", len(data), size)
		}
		if err != nil {
			return nil, "in the log", err
		}
		return data[:size], "in the log", nil
	}
	uri, err := VectorURI(dv)
	if err != nil {
		return nil, dv.PathOrInlineDV, err
	}
	f, err := store.OpenURI(ctx, st, uri)
	if err != nil {
		return nil, uri, err
	}
	defer f.Close()
	// Without an offset the vector ends the file, whether or not a version
	// byte comes before it.
	offset := min(f.Size()-size-8, 1)
	if dv.Offset != nil {
		offset = int64(*dv.Offset)
	}
	if offset < 0 || size < 0 || offset+size+8 > f.Size() {
		return nil, uri, fmt.Errorf("%d bytes at offset %d lie outside its file of %d", size, offset, f.Size())
	}
	framed := make([]byte, 4+size+4)
	if n, err := f.ReadAt(framed, offset); n < len(framed) {
		return nil, uri, err
	}
	data = framed[4 : 4+size]
	if int64(binary.BigEndian.Uint32(framed)) != size || binary.BigEndian.Uint32(framed[4+size:]) != crc32.ChecksumIEEE(data) {
		return nil, uri, errors.New("it is damaged: its size or checksum is wrong")
	}
	return data, uri, nil
}

func parseVector(data []byte) (*roaring64.Bitmap, error) {
	if len(data) < 8 {
		return nil, errors.New("it is cut short")
	}
	// The two formats differ only in what stands around their 32-bit bitmaps.
	var (
		buckets uint32
		keyed   bool
	)
	switch {
	case binary.LittleEndian.Uint32(data) == portableMagic && len(data) >= 12:
		buckets, keyed, data = binary.LittleEndian.Uint32(data[4:]), true, data[12:]
	case binary.LittleEndian.Uint32(data) == nativeMagic:
		buckets, data = binary.LittleEndian.Uint32(data[4:]), data[8:]
	case binary.BigEndian.Uint32(data) == nativeMagic:
		buckets, data = binary.BigEndian.Uint32(data[4:]), data[8:]
	default:
		return nil, fmt.Errorf("its format %x is unknown", data[:4])
	}
	// Buckets past the first are taken over as bytes, since a few of those can stand for billions of rows.
	deleted, high, highs := roaring64.New(), make([]byte, 8), uint64(0)
	for i, previous := uint32(0), int64(-1); i < buckets; i++ {
		if len(data) < 4 {
			return nil, errors.New("it is cut short")
		}
		key := i
		if keyed {
			key = binary.LittleEndian.Uint32(data)
		}
		if int64(key) <= previous {
			return nil, errors.New("it is damaged: its buckets are out of order")
		}
		bucket := roaring.New()
		n, err := bucket.ReadFrom(bytes.NewReader(data[4:]))
		if err == nil {
			err = bucket.Validate()
		}
		if err != nil {
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
		switch {
		case bucket.IsEmpty():
		case key == 0:
			deleted = roaring64.Roaring32AsRoaring64(bucket)
		default:
			high, highs = append(binary.LittleEndian.AppendUint32(high, key), data[4:4+n]...), highs+1
		}
		data, previous = data[4+n:], int64(key)
	}
	if highs > 0 {
		binary.LittleEndian.PutUint64(high, highs)
		rest := roaring64.New()
		if err := rest.UnmarshalBinary(high); err != nil {
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
		deleted.Or(rest)
	}
	return deleted, nil
}

// liveRows fills dst with the distances from first of those among n rows that are not
// deleted. It returns nil if none is.
func liveRows(dst []int32, deleted *roaring64.Bitmap, first int64, n int) []int32 {
	it := deleted.Iterator()
	it.AdvanceIfNeeded(uint64(first))
	end := uint64(first) + uint64(n)
	if !it.HasNext() || it.PeekNext() >= end {
		return nil
	}
	dst = dst[:n]
	live := 0
	for row := int32(0); int(row) < n; row++ {
		stop := int32(n)
		if it.HasNext() {
			stop = int32(min(it.Next(), end) - uint64(first))
		}
		for ; row < stop; row++ {
			dst[live] = row
			live++
		}
	}
	return dst[:live]
}

// rowsAmong appends to dst, as far as it has room, the distances from first of those
// among n rows that are members.
func rowsAmong(dst []int32, members *roaring64.Bitmap, first int64, n int) []int32 {
	it := members.Iterator()
	it.AdvanceIfNeeded(uint64(first))
	for len(dst) < cap(dst) && it.HasNext() {
		distance := int64(it.Next()) - first
		if distance >= int64(n) {
			break
		}
		dst = append(dst, int32(distance))
	}
	return dst
}
