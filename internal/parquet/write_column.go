package parquet

import (
	"hash/crc32"
	"math"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
)

const (
	maxOutPageRows  = 16 << 10
	maxOutPageBytes = 1 << 20

	// A page holds at least one row, and its sizes, with room for the levels
	// and for a codec's overhead, must fit in 31 bits.
	maxOutRowBytes = math.MaxInt32 / 2
)

// An outChunk is one column of a row group, encoded.
type outChunk struct {
	data   []byte
	err    error
	offset int64 // in the file

	pages           []outPage
	dictionarySize  int // of the dictionary page as stored, 0 if there is none
	dictionaryPages int // how many of the first pages use it
	size, rawSize   int
	bounds          outBounds
	ownerNulls      int64
	relayed         bool // some pages came as they are
}

// An outPage is what the footer and the indexes need to know of a data page.
type outPage struct {
	size, rows    int
	values, nulls int
	bounds        outBounds
}

func (c *outChunk) recycle() {
	arrays.Put(c.data)
	c.data = nil
}

// A valueEncoder encodes the values of a column, a page at a time.
type valueEncoder interface {
	// load moves on to a page's values, of which there is at least one.
	load(c *outColumn, values []outValues) error
	appendPlain(dst []byte) []byte
	// bounds is called once the page is encoded.
	bounds() outBounds
}

// A columnEncoder encodes column chunks, one after another, and holds all the
// scratch space that this takes.
type columnEncoder struct {
	shredder
	compressor
	thrift  thriftAppender
	header  format.PageHeader
	indexes []int32
	body    []byte // the page at hand, before compression
	out     []byte // the finished pages

	table    dictionaryTable
	bools    boolEncoder
	int32s   numberEncoder[int32, uint32]
	int64s   numberEncoder[int64, uint64]
	float32s numberEncoder[float32, uint32]
	float64s numberEncoder[float64, uint64]
	decimals wideDecimalEncoder
	strings  stringEncoder
}

var columnEncoders = sync.Pool{New: func() any { return new(columnEncoder) }}

func (e *columnEncoder) recycle() {
	e.shredder.reset() // or the pool would keep the input alive
	columnEncoders.Put(e)
}

func (e *columnEncoder) valuesOf(c *outColumn) valueEncoder {
	switch c.physical {
	case format.Boolean:
		return &e.bools
	case format.Int32:
		return &e.int32s
	case format.Int64:
		return &e.int64s
	case format.Float:
		return &e.float32s
	case format.Double:
		return &e.float64s
	case format.FixedLenByteArray:
		return &e.decimals
	default:
		return &e.strings
	}
}

// encode fills in chunk with column c of g.
func (e *columnEncoder) encode(chunk *outChunk, c *outColumn, g *outGroup, codec *outCodec, rowsPerPage int) error {
	e.compressor.reset(codec)
	e.out = e.out[:0]
	values := e.valuesOf(c)
	dict, _ := values.(dictionaryEncoder)
	entries := 0 // in use, which excludes those of a page that gave up

	chunk.pages = make([]outPage, 0, (g.rows+rowsPerPage-1)/rowsPerPage)
	for in := (outCursor{input: g.input}); len(in.input) > 0; {
		if p := in.input[0].pagesOf(c); p != nil {
			e.relay(chunk, c, p)
			in.input = in.input[1:]
			continue
		}
		rows, err := e.shredPage(c, &in, rowsPerPage, len(chunk.pages) == 0)
		if err == nil && e.count > 0 {
			err = values.load(c, e.values)
		}
		if err != nil {
			return err
		}

		e.body = e.body[:0]
		if c.maxRep > 0 {
			e.body = appendLevels(e.body, e.rep, c.maxRep, len(e.rep) == rows)
		}
		if c.maxDef > 0 {
			e.body = appendLevels(e.body, e.def, c.maxDef, len(e.def) == e.count)
		}
		encoding := format.Plain
		if n := len(chunk.pages); dict != nil && chunk.dictionaryPages == n && e.index(dict, n == 0, float64(g.rows)/float64(rows)) {
			encoding, entries = format.RLEDictionary, dict.entries()
			e.body = appendIndexes(e.body, e.indexes, entries)
			chunk.dictionaryPages++
		} else if e.count > 0 {
			if n == chunk.dictionaryPages {
				e.compressor.reset(codec)
			}
			e.body = values.appendPlain(e.body)
		}

		p := outPage{rows: rows, values: len(e.def), nulls: len(e.def) - e.count}
		if e.count > 0 {
			p.bounds = values.bounds()
			chunk.bounds.merge(p.bounds, c)
		}
		if c.owner.def == c.maxDef {
			chunk.ownerNulls += int64(p.nulls)
		} else if p.nulls > 0 {
			chunk.ownerNulls += int64(e.below(c.owner.def))
		}
		e.header = format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues:               int32(p.values),
			Encoding:                encoding,
			DefinitionLevelEncoding: format.RLE,
			RepetitionLevelEncoding: format.RLE,
			Statistics:              format.Statistics{NullCount: int64(p.nulls)},
		})}
		if p.size, err = e.finishPage(chunk); err != nil {
			return err
		}
		chunk.pages = append(chunk.pages, p)
	}

	// The dictionary is complete only now, but goes first.
	split := len(e.out)
	if chunk.dictionaryPages > 0 {
		e.compressor.reset(codec)
		e.body = dict.appendDictionary(e.body[:0], entries)
		e.header = format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{
			NumValues: int32(entries),
			Encoding:  format.Plain,
		})}
		var err error
		if chunk.dictionarySize, err = e.finishPage(chunk); err != nil {
			return err
		}
	}
	chunk.size = len(e.out)
	chunk.data = append(append(arrays.Get(chunk.size)[:0], e.out[split:]...), e.out[:split]...)
	return nil
}

// An outCursor is a position in the input of a row group.
type outCursor struct {
	input []outRows
	taken int // from input[0]
}

// shredPage shreds as many of the next rows as fit a page, and says how many.
func (e *columnEncoder) shredPage(c *outColumn, in *outCursor, limit int, first bool) (rows int, err error) {
	e.shredder.reset()
	for room := maxOutPageBytes; len(in.input) > 0 && rows < limit && in.input[0].pagesOf(c) == nil; {
		r := in.input[0]
		lo := r.lo + in.taken
		want := min(r.hi-lo, limit-rows)
		// Readers split a row group where pages end in all columns, so end with
		// the relayed ones. The first page stays full, to judge a dictionary by.
		if r.pages != nil && want < r.hi-lo && rows >= limit/2 && !first {
			break
		}
		n, size := rowsWithin(want, room, func(n int) int { return c.size(r.sub(lo, n)) })
		if size > room && rows > 0 {
			break
		}
		if size > maxOutRowBytes {
			return 0, c.errorf("one row holds %d bytes, but the limit is 1 GiB", size)
		}
		if err := e.add(c, r.sub(lo, n)); err != nil {
			return 0, err
		}
		rows, room = rows+n, room-size
		if in.taken += n; lo+n == r.hi {
			in.input, in.taken = in.input[1:], 0
		}
	}
	return rows, nil
}

// finishPage appends e.header and e.body to e.out, and returns their size there.
func (e *columnEncoder) finishPage(chunk *outChunk) (int, error) {
	stored, err := e.compress(e.body)
	if err != nil {
		return 0, err
	}
	e.header.UncompressedPageSize = int32(len(e.body))
	e.header.CompressedPageSize = int32(len(stored))
	e.header.CRC = int32(crc32.ChecksumIEEE(stored))

	start := len(e.out)
	if e.out, err = e.thrift.append(e.out, &e.header); err != nil {
		return 0, err
	}
	chunk.rawSize += len(e.out) - start + len(e.body)
	e.out = append(e.out, stored...)
	return len(e.out) - start, nil
}

// holdsDecimals reports whether decimals from lo to hi are within the column's
// precision, which Arrow does not enforce.
func (c *outColumn) holdsDecimals(lo, hi decimal128.Num) bool {
	limit := decimal128.GetScaleMultiplier(int(c.typ.(*arrow.Decimal128Type).Precision))
	return hi.Less(limit) && lo.Greater(limit.Negate())
}

func (c *outColumn) errTooLarge() error {
	return c.errorf("a value has more digits than %s allows", c.typ)
}
