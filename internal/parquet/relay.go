package parquet

import (
	"errors"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
)

// Smaller pages are worth joining: they compress worse and swell the indexes.
const (
	minRelayedBytes = 16 << 10
	minRelayedRows  = 2048 // unless they fill a quarter of a page's bytes
)

// A Relay hands pages from readers to writers as they are stored, where
// decoding and encoding them would give much the same bytes. The writers tell
// it for which columns that is. It is safe for concurrent use.
type Relay struct {
	plain []atomic.Pointer[plainColumn] // by field
}

// A plainColumn is a primitive field for which a dictionary does not pay.
type plainColumn struct {
	*outColumn
	codec format.CompressionCodec
}

// NewRelay returns a relay for writers of the given schema, which must all have one codec.
func NewRelay(schema *arrow.Schema) *Relay {
	return &Relay{plain: make([]atomic.Pointer[plainColumn], schema.NumFields())}
}

// learn takes note of how a chunk of a full row group was encoded.
func (r *Relay) learn(c *outColumn, chunk *outChunk, codec *outCodec) {
	if r == nil || len(c.steps) > 1 || chunk.err != nil || chunk.relayed {
		return
	}
	var plain *plainColumn
	// A sample of mostly nulls says little of a dictionary.
	if sample := chunk.pages[0]; chunk.dictionaryPages == 0 && 2*sample.nulls <= sample.values {
		plain = &plainColumn{c, codec.id}
	}
	r.plain[c.field()].Store(plain)
}

// Pages are some rows of a primitive column, as whole pages that are still encoded.
// They can be written once.
type Pages struct {
	data    []byte
	pages   []outPage
	rawSize int
	taken   bool // by a writer, which recycles data
}

func takePages(all []*Pages) error {
	for _, p := range all {
		if p == nil {
			continue
		}
		if p.taken {
			return errors.New("stored pages cannot be written twice")
		}
		p.taken = true
	}
	return nil
}

// Pages returns a span of a field of p as the stored pages, for field to of the
// writers. It returns nil if the rows should be read as usual. That includes
// damaged pages, since reading says what is wrong with them.
func (r *Relay) Pages(p *Part, span Span, field, to int) (*Pages, error) {
	b, out := p.group.projection.fields[field], r.plain[to].Load()
	if out == nil || b.node == nil || b.node.kind != leafNode {
		return nil, nil
	}
	c := &p.group.chunks[b.from]
	m := &c.meta.Meta
	// Only our own statistics are known to be exact, and to be absent with NaN.
	if c.file.footer.CreatedBy != outCreatedBy || m.Codec != out.codec || m.DictionaryPageOffset > 0 || c.def != out.maxDef {
		return nil, nil
	}
	if stored, _ := c.leafType(); stored == nil || !arrow.TypeEqual(stored, out.typ) || c.Type.V != out.physical {
		return nil, nil
	}
	offset, pages, err := c.pagesOf(span)
	if pages == nil {
		return nil, err
	}
	rows := (span.End - span.Start) / len(pages)
	if bytes := m.UncompressedSize * int64(rows) / int64(c.rows); bytes < minRelayedBytes || rows < minRelayedRows && bytes < maxOutPageBytes/4 {
		return nil, nil
	}
	var size int64
	for _, page := range pages {
		size += int64(page.size)
	}
	if err := c.file.checkRange(offset, size); err != nil {
		return nil, err
	}
	stored := &Pages{data: arrays.Get(int(size)), pages: pages}
	fetched, err := c.fetched.find(offset, size)
	if copy(stored.data, fetched) == 0 && err == nil {
		err = c.file.fill(stored.data, offset)
	}
	if err != nil {
		return nil, err
	}
	if !stored.verify() || size == m.CompressedSize && int64(stored.rawSize) != m.UncompressedSize {
		return nil, nil
	}
	return stored, nil
}

// pagesOf describes the pages that hold just the rows of a span, and says where
// they begin. It returns nil if there are none such, or one lacks statistics.
func (c *chunk) pagesOf(span Span) (offset int64, pages []outPage, err error) {
	locations, err := c.locations()
	if err != nil {
		return 0, nil, err
	}
	m := &c.meta.Meta
	summaryOf := func(int) summary { return m.Statistics.summary(int64(c.rows)) }
	switch {
	case locations == nil: // unless the chunk is one page, it will fail to verify
		locations = []format.PageLocation{{Offset: m.DataPageOffset, CompressedPageSize: int32(m.CompressedSize)}}
	case c.meta.ColumnIndexLength == 0:
		return 0, nil, nil
	}
	first, last := pageOf(locations, span.Start), pageOf(locations, span.End-1)
	if int(locations[first].FirstRowIndex) != span.Start || c.pageEnd(locations, last) != span.End {
		return 0, nil, nil
	}
	if len(locations) > 1 {
		index, err := c.columnIndex()
		if err != nil {
			return 0, nil, err
		}
		summaryOf = func(page int) summary { return c.pageSummary(index, page) }
	}
	for i := first; i <= last; i++ {
		s := summaryOf(i)
		page := outPage{size: int(locations[i].CompressedPageSize), rows: int(s.rows), values: int(s.rows), nulls: int(s.nulls)}
		switch {
		case s.nulls < 0 || s.nulls > s.rows || page.size <= 0:
			return 0, nil, nil
		case s.nulls == s.rows:
		case c.isBound(s.min) && c.isBound(s.max):
			// Copies, or the writer would keep each file's footer alive.
			page.bounds = outBounds{min: append([]byte{}, s.min...), max: append([]byte{}, s.max...)}
		default:
			return 0, nil, nil
		}
		pages = append(pages, page)
	}
	return locations[first].Offset, pages, nil
}

// verify reports whether the pages are plain, intact and as described, and
// works out their size before compression.
func (p *Pages) verify() bool {
	rest := p.data
	for _, page := range p.pages {
		var h pageHeader
		n, err := decodeThrift(rest[:page.size], &h)
		if err != nil || h.Type != format.DataPage || h.V1.Encoding != format.Plain || h.V1.DefEncoding != format.RLE ||
			int(h.V1.NumValues) != page.rows || n+int(h.CompressedSize) != page.size || h.UncompressedSize <= 0 ||
			!h.CRC.Valid || !h.matches(rest[n:page.size]) {
			return false
		}
		p.rawSize += n + int(h.UncompressedSize)
		rest = rest[page.size:]
	}
	return true
}

// relay appends pages to the chunk as they are.
func (e *columnEncoder) relay(chunk *outChunk, c *outColumn, p *Pages) {
	e.out = append(e.out, p.data...)
	arrays.Put(p.data)
	chunk.pages = append(chunk.pages, p.pages...)
	chunk.rawSize += p.rawSize
	chunk.relayed = true
	for _, page := range p.pages {
		chunk.bounds.merge(page.bounds, c)
		chunk.ownerNulls += int64(page.nulls)
	}
}
