package parquet

import (
	"errors"
	"hash/crc32"
	"io"
	"sort"
	"sync"

	"github.com/parquet-go/parquet-go/format"
)

const (
	readAhead     = 1 << 20
	maxHeaderSize = 16 << 20

	// Below this many rows, an offset index costs more than it saves.
	minIndexedRows = 2048
)

// A chunk is one leaf in one row group, and what its readers share.
type chunk struct {
	*leaf
	file *File
	meta *footerChunk
	rows int

	fetched fetches // its row group's

	index struct {
		sync.Once
		pages []format.PageLocation
		err   error
	}
	dictionary struct {
		sync.Once
		values pageValues
		source pageSource // holds the bytes that values alias
		err    error
	}
}

// extent returns the range of the file that holds the chunk's pages.
func (c *chunk) extent() (start, end int64) {
	m := &c.meta.Meta
	start = m.DataPageOffset
	if m.DictionaryPageOffset > 0 && m.DictionaryPageOffset < start {
		start = m.DictionaryPageOffset
	}
	return start, start + m.CompressedSize
}

// locations returns the offset index, or nil if there is none worth using.
func (c *chunk) locations() ([]format.PageLocation, error) {
	c.index.Do(func() {
		if c.meta.OffsetIndexLength > 0 && c.rows >= minIndexedRows {
			c.index.pages, c.index.err = c.readLocations()
		}
	})
	return c.index.pages, c.index.err
}

func (c *chunk) readLocations() ([]format.PageLocation, error) {
	var index format.OffsetIndex
	if err := c.file.decodeAt(c.meta.OffsetIndexOffset, int64(c.meta.OffsetIndexLength), &index); err != nil {
		return nil, err
	}
	// Some writers repeat a row number for pages that begin within a row.
	// Without the index such a chunk is still read rightly, in sequence.
	pages := index.PageLocations
	for i, p := range pages {
		if i == 0 && p.FirstRowIndex != 0 || int(p.FirstRowIndex) >= c.pageEnd(pages, i) {
			return nil, nil
		}
	}
	if len(pages) == 0 {
		return nil, nil
	}
	return pages, nil
}

// pageEnd returns the row after the last of page i.
func (c *chunk) pageEnd(pages []format.PageLocation, i int) int {
	if i+1 < len(pages) {
		return int(pages[i+1].FirstRowIndex)
	}
	return c.rows
}

// pageOf returns the page that holds a row.
func pageOf(pages []format.PageLocation, row int) int {
	return sort.Search(len(pages), func(i int) bool { return int(pages[i].FirstRowIndex) > row }) - 1
}

// loadDictionary reads the dictionary when the first page needs it.
func (c *chunk) loadDictionary() (*pageValues, error) {
	d := &c.dictionary
	d.Do(func() {
		defer contain(&d.err)
		start, _ := c.extent()
		d.source = pageSource{chunk: c, offset: start, horizon: c.meta.Meta.DataPageOffset}
		d.err = d.source.readDictionary(&d.values)
	})
	return &d.values, d.err
}

func (c *chunk) release() {
	c.dictionary.values.release()
	c.dictionary.source.release()
}

// A pageSource reads the pages of a chunk, still encoded.
type pageSource struct {
	*chunk
	offset  int64 // of the next page
	horizon int64 // reading ahead beyond this is wasted
	header  pageHeader

	buffered     scratch
	bufferedAt   int64
	decompressed scratch
}

func (s *pageSource) release() {
	s.buffered.release()
	s.decompressed.release()
}

// peek returns at least n bytes of the file.
func (s *pageSource) peek(offset, n int64) ([]byte, error) {
	if err := s.file.checkRange(offset, n); err != nil {
		return nil, err
	}
	if b, ok := s.file.cached(offset, s.file.size-offset); ok {
		return b, nil
	}
	if b, err := s.fetched.find(offset, n); b != nil || err != nil {
		return b, err
	}
	if at := offset - s.bufferedAt; at >= 0 && at+n <= int64(len(s.buffered)) {
		return s.buffered[at:], nil
	}
	n = max(n, min(readAhead-slack, s.horizon-offset, s.file.size-offset))
	s.bufferedAt = offset
	if err := s.file.fill(s.buffered.sized(int(n)), offset); err != nil {
		s.buffered.release()
		return nil, err
	}
	return s.buffered, nil
}

// next reads a header and moves past its page, which body can then fetch.
func (s *pageSource) next() error {
	for want := int64(16); ; {
		b, err := s.peek(s.offset, min(want, max(s.file.size-s.offset, 1)))
		if err != nil {
			return err
		}
		s.header = pageHeader{}
		n, err := decodeThrift(b, &s.header)
		cut := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
		if cut && len(b) < maxHeaderSize && s.offset+int64(len(b)) < s.file.size {
			want = 4*int64(len(b)) + 1024
			continue
		}
		if err != nil {
			return damaged("page header at offset %d: %v", s.offset, err)
		}
		h := &s.header
		if h.CompressedSize < 0 || h.UncompressedSize < 0 || int64(h.UncompressedSize) > max(s.meta.Meta.UncompressedSize, 16<<20) {
			return damaged("page at offset %d claims %d bytes", s.offset, h.UncompressedSize)
		}
		s.offset += int64(n) + int64(h.CompressedSize)
		return nil
	}
}

// body returns the page of the last header, checked and decompressed. The
// first prefix bytes are never compressed, and are returned apart.
func (s *pageSource) body(prefix int, compressed bool) (head, rest []byte, err error) {
	h := &s.header
	size := int64(h.CompressedSize)
	b, err := s.peek(s.offset-size, size)
	if err != nil {
		return nil, nil, err
	}
	b = b[:size]
	if h.CRC.Valid && !h.matches(b) {
		return nil, nil, damaged("the page at offset %d fails its checksum", s.offset-size)
	}
	if prefix > len(b) || prefix > int(h.UncompressedSize) {
		return nil, nil, damaged("the levels of a page are longer than the page")
	}
	head, rest = b[:prefix], b[prefix:]
	if !compressed || s.meta.Meta.Codec == format.Uncompressed || len(rest) == 0 {
		return head, rest, nil
	}
	if !mayExpand(s.meta.Meta.Codec, len(rest), int(h.UncompressedSize)-prefix) {
		return nil, nil, damaged("a page of %d bytes claims to expand to %d", size, h.UncompressedSize)
	}
	out := s.decompressed.sized(int(h.UncompressedSize) - prefix)
	return head, out, decompress(s.meta.Meta.Codec, out, rest)
}

// matches reports whether a page, as stored, has the header's checksum.
func (h *pageHeader) matches(stored []byte) bool {
	return uint32(h.CRC.V) == crc32.ChecksumIEEE(stored)
}

func (s *pageSource) readDictionary(into *pageValues) error {
	if err := s.next(); err != nil {
		return err
	}
	n := int(s.header.Dictionary.NumValues)
	if s.header.Type != format.DictionaryPage || n < 0 || n > 8*int(s.header.UncompressedSize) {
		return damaged("a page refers to a dictionary that is not there")
	}
	if n > maxPageValues {
		return overLimit("the number of values in a page", int64(n), maxPageValues)
	}
	_, body, err := s.body(0, true)
	if err != nil {
		return err
	}
	return into.decode(s.leaf, format.Plain, body, n)
}
