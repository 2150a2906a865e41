package parquet

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"sort"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
)

// WriterOptions tune a [Writer]. A zero field means its default.
type WriterOptions struct {
	// Codec is snappy (the default), zstd, gzip, lz4_raw or uncompressed.
	Codec string

	// A row group ends at whichever comes first: RowGroupRows, by default
	// 262,144, or RowGroupBytes before encoding, by default 48 MiB.
	RowGroupRows, RowGroupBytes int

	// A page ends at PageRows, by default 16,384, or at 1 MiB before encoding.
	PageRows int

	// Relay, if set, learns from the writer which columns it can take as pages.
	Relay *Relay
}

var errWriterClosed = errors.New("the Parquet writer is closed")

// A Writer turns Arrow batches into one Parquet file.
//
// It retains batches until they fill a row group, whose columns are then
// encoded in the background while the next group fills. Only the calling
// goroutine touches the io.Writer. A Writer is not safe for concurrent use,
// and its first error is final.
type Writer struct {
	out    *bufio.Writer
	offset int64
	err    error

	schema  *outSchema
	opts    WriterOptions
	codec   *outCodec
	checked *arrow.Schema // the last batch schema found to fit

	filling  *outGroup
	encoding []*outGroup // oldest first
	written  []*outGroup

	pendingInput int // bytes before encoding, of the groups not yet written
	writtenInput int64
}

var outBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// NewWriter starts a file whose schema has only canonical types.
func NewWriter(w io.Writer, schema *arrow.Schema, opts WriterOptions) (*Writer, error) {
	codec, err := outCodecNamed(opts.Codec)
	if err != nil {
		return nil, err
	}
	s, err := newOutSchema(schema)
	if err != nil {
		return nil, err
	}
	opts.RowGroupRows = cmp.Or(max(opts.RowGroupRows, 0), 256<<10)
	opts.RowGroupBytes = cmp.Or(max(opts.RowGroupBytes, 0), 48<<20)
	opts.PageRows = min(cmp.Or(max(opts.PageRows, 0), maxOutPageRows), maxOutPageRows)

	out := outBuffers.Get().(*bufio.Writer)
	out.Reset(w)
	pw := &Writer{out: out, schema: s, opts: opts, codec: codec, checked: schema, filling: new(outGroup)}
	pw.put([]byte(outMagic))
	return pw, nil
}

// Write adds the rows of b. Columns and fields are matched by position, so b
// may call them by other names.
func (w *Writer) Write(b arrow.RecordBatch) error {
	_, err := w.WriteUpTo(b, math.MaxInt64)
	return err
}

// WriteUpTo is like Write, but stops when the file is about size bytes long,
// and returns how many rows it took. An empty file takes at least one.
func (w *Writer) WriteUpTo(b arrow.RecordBatch, size int64) (int64, error) {
	return w.WritePages(b, nil, size)
}

// WritePages is like WriteUpTo, but pages, if not nil, has an entry for each
// field, and those that are set replace the columns of b. They must come from
// the writer's [Relay]. It then takes all the rows or none.
func (w *Writer) WritePages(b arrow.RecordBatch, pages []*Pages, size int64) (int64, error) {
	if w.err == nil && b.Schema() != w.checked {
		if w.err = w.schema.accepts(b.Schema(), pages); pages == nil {
			w.checked = b.Schema()
		}
	}
	lo, end := 0, int(b.NumRows())
	all := outRows{b, lo, end, pages}
	for lo < end && w.err == nil {
		if w.room(size) <= 0 && (w.reached(size) || w.err != nil) {
			break
		}
		g := w.filling
		budget := min(w.opts.RowGroupBytes-g.size, w.room(size))
		n, bytes := rowsWithin(min(end-lo, w.opts.RowGroupRows-g.rows), budget, func(n int) int {
			return w.schema.size(all.sub(lo, n))
		})
		if pages != nil {
			n, bytes = end, w.schema.size(all)
			if g.rows > 0 && g.rows+n > w.opts.RowGroupRows {
				w.nextGroup()
				continue
			}
			if w.err = takePages(pages); w.err != nil {
				break
			}
		}
		g.add(all.sub(lo, n), bytes)
		w.pendingInput += bytes
		lo += n
		if g.rows >= w.opts.RowGroupRows || g.size >= w.opts.RowGroupBytes {
			w.nextGroup()
		}
	}
	return int64(lo), w.err
}

// room estimates how many more bytes of input make the file size bytes long.
func (w *Writer) room(size int64) int {
	room := float64(size - w.offset)
	if w.writtenInput > 0 {
		room *= float64(w.writtenInput) / float64(w.offset)
	}
	return int(max(0, min(room-float64(w.pendingInput), math.MaxInt32)))
}

// reached replaces as much of the estimate by fact as it can without making a
// needless row group, and reports whether the file is near enough to size.
func (w *Writer) reached(size int64) bool {
	if len(w.written)+len(w.encoding) == 0 {
		w.endGroup(nil)
	}
	w.writeGroups(0)
	return len(w.written) > 0 && w.room(size-size/16) <= 0
}

// Flush ends the row group and writes out everything so far.
func (w *Writer) Flush() error {
	if w.err != nil {
		return w.err
	}
	w.endGroup(nil)
	w.writeGroups(0)
	if w.err == nil {
		w.err = w.out.Flush()
	}
	return w.err
}

// Close completes the file. It does not close the io.Writer.
func (w *Writer) Close() error {
	defer w.Abort()
	if w.err != nil {
		return w.err
	}
	w.endGroup(nil)
	w.writeGroups(0)
	if w.err == nil {
		w.writeFooter()
	}
	if w.err == nil {
		w.err = w.out.Flush()
	}
	return w.err
}

// Abort stops background work and releases the batches that w holds, leaving
// the file incomplete. After Close it does nothing.
func (w *Writer) Abort() {
	if w.out == nil {
		return
	}
	for _, g := range append(w.encoding, w.filling) {
		g.cancel()
	}
	w.out.Reset(nil)
	outBuffers.Put(w.out)
	w.out, w.encoding, w.filling = nil, nil, nil
	w.err = cmp.Or(w.err, errWriterClosed)
}

// Size returns the bytes written out, which after Close is the file's size.
func (w *Writer) Size() int64 { return w.offset }

// nextGroup ends a full row group. Only such a one shows what pays in others.
func (w *Writer) nextGroup() {
	w.endGroup(w.opts.Relay)
	w.writeGroups(max(1, runtime.GOMAXPROCS(0)/2) * w.opts.RowGroupBytes)
}

func (w *Writer) endGroup(learner *Relay) {
	if g := w.filling; g.rows > 0 {
		w.filling = new(outGroup)
		w.encoding = append(w.encoding, g)
		g.encode(w.schema.columns, w.codec, w.opts.PageRows, learner)
	}
}

// writeGroups writes out the oldest row groups until those still encoding
// hold no more than budget bytes of input.
func (w *Writer) writeGroups(budget int) {
	for len(w.encoding) > 0 && w.err == nil {
		if w.pendingInput-w.filling.size <= budget && len(w.encoding) <= 2*runtime.GOMAXPROCS(0) {
			return
		}
		g := w.encoding[0]
		if w.err = g.wait(); w.err != nil {
			return
		}
		for i := range g.columns {
			c := &g.columns[i]
			c.offset = w.offset
			w.put(c.data)
			c.recycle()
		}
		w.pendingInput -= g.size
		w.writtenInput += int64(g.size)
		w.encoding = w.encoding[1:]
		w.written = append(w.written, g)
	}
}

func (w *Writer) put(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
		w.offset += int64(len(b))
	}
}

// rowsWithin returns the most rows, from 1 to limit, whose size is within
// budget, and that size.
func rowsWithin(limit, budget int, sizeOf func(rows int) int) (rows, size int) {
	if size = sizeOf(limit); size <= budget {
		return limit, size
	}
	rows = max(1, sort.Search(limit, func(n int) bool { return sizeOf(n+1) > budget }))
	return rows, sizeOf(rows)
}

// ColumnStats describe the values of a column or struct field. A list, map or
// variant counts as one value, and has no bounds.
type ColumnStats struct {
	Path []string
	Type arrow.DataType

	// Nulls includes the rows in which an enclosing struct is null.
	Nulls, NaNs int64

	// Min and Max are bool, int64, float64, decimal128.Num or string, or nil
	// if there are no values or one is NaN. They are exact, except that
	// strings over 64 bytes are replaced by shorter bounds, if any exist.
	Min, Max any
}

// Stats describes the rows written out, in schema order. Void columns that
// were left out of the file are not listed.
func (w *Writer) Stats() []ColumnStats {
	stats := make([]ColumnStats, 0, len(w.schema.columns))
	for i := range w.schema.columns {
		c := &w.schema.columns[i]
		if c.owner.first != i {
			continue
		}
		s := ColumnStats{Path: c.path[:c.owner.depth], Type: c.owner.typ}
		var all outBounds
		for _, g := range w.written {
			s.Nulls += g.columns[i].ownerNulls
			all.merge(g.columns[i].bounds, c)
		}
		if c.owner.depth == len(c.path) {
			s.NaNs = all.nans
			if all.known() {
				s.Min, s.Max = c.goValue(all.min), c.goValue(all.max)
			}
		}
		stats = append(stats, s)
	}
	return stats
}

func (c *outColumn) errorf(msg string, args ...any) error {
	return fmt.Errorf("column %q: %s", c.name(), fmt.Sprintf(msg, args...))
}
