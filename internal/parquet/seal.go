package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// Parquet has checksums for pages only. One wrong bit in a footer or page index can
// rename a column, which then reads as null, or move a bound, which hides rows. So the
// writer puts a seal before each: a mark, then the length and CRC-32 of what follows.
// Other readers go by offsets, and never see it.
const (
	sealMark = "SiLt"
	sealSize = len(sealMark) + 4 + 4
)

func sealOf(encoded []byte) []byte {
	seal := append(make([]byte, 0, sealSize), sealMark...)
	seal = binary.LittleEndian.AppendUint32(seal, uint32(len(encoded)))
	return binary.LittleEndian.AppendUint32(seal, crc32.ChecksumIEEE(encoded))
}

// unsealed returns the n bytes of a footer or page index, checked if they have a seal.
// A seal for another length is no damage: some tools replace a footer where it lies.
func (f *File) unsealed(offset, n int64) ([]byte, error) {
	if err := f.checkRange(offset, n); err != nil {
		return nil, err
	}
	lead := min(offset, int64(sealSize))
	b, err := f.bytesAt(offset-lead, lead+n)
	if err != nil {
		return nil, err
	}
	seal, encoded := b[:lead], b[lead:]
	sealed := len(seal) == sealSize && string(seal[:len(sealMark)]) == sealMark && int64(binary.LittleEndian.Uint32(seal[len(sealMark):])) == n
	if sealed && !bytes.Equal(seal, sealOf(encoded)) {
		return nil, damaged("the metadata at offset %d fails its checksum", offset)
	}
	return encoded, nil
}
