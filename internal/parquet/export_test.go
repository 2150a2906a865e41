package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// A StoredPage says where in a file a page's header and body are.
type StoredPage struct {
	Kind              string
	Header, Body, End int
}

// StoredPages walks the pages of a file for as long as their headers make sense.
func StoredPages(data []byte) (pages []StoredPage) {
	for at := len(outMagic); at < len(data); {
		var h pageHeader
		n, err := decodeThrift(data[at:], &h)
		end := at + n + int(h.CompressedSize)
		if err != nil || h.CompressedSize < 0 || end > len(data) {
			break
		}
		pages, at = append(pages, StoredPage{h.Type.String(), at, at + n, end}), end
	}
	return pages
}

// WithChecksumsFixed returns a copy of a mutated file in which the checksums match again,
// so that a fuzzer gets past them.
func WithChecksumsFixed(data []byte) []byte {
	data = slices.Clone(data)
	for _, page := range StoredPages(data) {
		field := data[page.Header:page.Body]
		for i := 0; i < 3 && len(field) > 1; i++ { // the type and the two sizes
			_, n := binary.Uvarint(field[1:])
			field = field[1+max(n, 0):]
		}
		if len(field) < 2 || field[0] != 0x15 { // an i32 that is the next field
			continue
		}
		_, size := binary.Uvarint(field[1:])
		sum := binary.AppendVarint(nil, int64(int32(crc32.ChecksumIEEE(data[page.Body:page.End]))))
		for ; len(sum) < size; sum = append(sum, 0) {
			sum[len(sum)-1] |= 0x80
		}
		if len(sum) == size {
			copy(field[1:], sum)
		}
	}
	for rest := data; ; rest = rest[1:] {
		at := bytes.Index(rest, []byte(sealMark))
		if at < 0 || len(rest)-at < sealSize {
			return data
		}
		rest = rest[at:]
		if n := int(binary.LittleEndian.Uint32(rest[len(sealMark):])); n <= len(rest)-sealSize {
			copy(rest, sealOf(rest[sealSize:][:n]))
		}
	}
}

// Claimed adds up the rows and values that the footer announces.
func (f *File) Claimed() (n float64) {
	for _, g := range f.footer.RowGroups {
		for _, c := range g.Columns {
			n += float64(max(c.Meta.NumValues, g.NumRows, c.Meta.UncompressedSize/8))
		}
		n += float64(g.NumRows)
	}
	return n
}
