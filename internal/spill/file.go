// Package spill keeps rows that outgrow memory in a temporary file.
package spill

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
)

// A File holds the batches of any number of lists. It comes into being, in
// [os.TempDir], with the first batch. Different lists may be used concurrently.
type File struct {
	once     sync.Once
	file     *os.File
	err      error
	unlinked bool
	size     atomic.Int64
}

func (f *File) create() {
	// Except on Windows, it can lose its name at once, so that not even a crash
	// leaves it behind.
	if f.file, f.err = os.CreateTemp("", "silt-spill-*"); f.err == nil {
		f.unlinked = os.Remove(f.file.Name()) == nil
	}
}

// Close deletes the file.
func (f *File) Close() {
	if f.file != nil && f.file.Close() == nil && !f.unlinked {
		os.Remove(f.file.Name())
	}
}

// A List is a sequence of batches of one schema in a [File].
type List struct {
	file    *File
	schema  *arrow.Schema
	extents []extent
	size    int64
}

// An extent is the buffers of a batch, depth first and aligned, and then their shape: for each
// array its length, the number of its buffers, and the size of each or -1.
type extent struct {
	offset   int64
	size     int
	shapeAt  int
	rows     int32
	checksum uint32
}

const alignment = 16

func aligned(n int) int { return (n + alignment - 1) &^ (alignment - 1) }

// NewList returns an empty list.
func (f *File) NewList() *List { return &List{file: f} }

// Append adds the given rows of b.
func (l *List) Append(b arrow.RecordBatch, rows []int32) error {
	if len(rows) == 0 {
		return nil
	}
	b = arrays.TakeBatch(b, rows)
	defer b.Release()
	return l.appendTaken(b)
}

// appendTaken adds a batch whose buffers hold just its rows, from their start.
func (l *List) appendTaken(b arrow.RecordBatch) error {
	if b.NumRows() == 0 {
		return nil
	}
	f := l.file
	if f.once.Do(f.create); f.err != nil {
		return failed(f.err)
	}
	enc := encoder{data: arrays.Get(int(arrays.BatchSize(b) + 8*alignment*b.NumCols()))[:0], shape: make([]int32, 0, 5*b.NumCols())}
	for _, column := range b.Columns() {
		enc.array(column.Data())
	}
	e := extent{rows: int32(b.NumRows()), shapeAt: len(enc.data)}
	data := appendAligned(enc.data, arrays.As[byte](enc.shape))
	defer arrays.Put(data)
	e.size, e.checksum = len(data), crc32.ChecksumIEEE(data)
	e.offset = f.size.Add(int64(e.size)) - int64(e.size)
	if _, err := f.file.WriteAt(data, e.offset); err != nil {
		return failed(err)
	}
	l.schema, l.extents, l.size = b.Schema(), append(l.extents, e), l.size+int64(e.size)
	return nil
}

type encoder struct {
	data  []byte
	shape []int32
}

func (e *encoder) array(a arrow.ArrayData) {
	e.shape = append(e.shape, int32(a.Len()), int32(len(a.Buffers())))
	for _, b := range a.Buffers() {
		if b == nil {
			e.shape = append(e.shape, -1)
		} else {
			e.shape, e.data = append(e.shape, int32(b.Len())), appendAligned(e.data, b.Bytes())
		}
	}
	for _, child := range a.Children() {
		e.array(child)
	}
}

func appendAligned(dst, b []byte) []byte {
	return append(append(dst, b...), make([]byte, aligned(len(b))-len(b))...)
}

// All yields the batches in the order in which they were appended.
func (l *List) All(ctx context.Context) arrays.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for i := range l.extents {
			b, err := l.At(ctx, i)
			if !yield(b, err) || err != nil {
				return
			}
		}
	}
}

// At returns one of the batches.
func (l *List) At(ctx context.Context, i int) (arrow.RecordBatch, error) {
	// Not from the pool, since strings will refer to it.
	return l.load(ctx, l.extents[i], arrays.As[byte](make([][alignment / 8]uint64, l.extents[i].size/alignment)))
}

// join returns some batches as one.
func (l *List) join(ctx context.Context, extents []extent) (arrow.RecordBatch, error) {
	if len(extents) == 1 {
		return l.load(ctx, extents[0], arrays.Get(extents[0].size))
	}
	return l.combine(ctx, extents, arrays.ConcatBatches)
}

// combine returns what f makes of some batches. It must copy all that it keeps of them.
func (l *List) combine(ctx context.Context, extents []extent, f func([]arrow.RecordBatch) (arrow.RecordBatch, error)) (arrow.RecordBatch, error) {
	parts, buffers := make([]arrow.RecordBatch, len(extents)), make([][]byte, len(extents))
	defer func() {
		for _, b := range buffers {
			arrays.Put(b)
		}
	}()
	err := parallel.For(len(extents), func(i int) (err error) {
		buffers[i] = arrays.Get(extents[i].size)
		parts[i], err = l.load(ctx, extents[i], buffers[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return f(parts)
}

// load returns a batch whose arrays lie in buf.
func (l *List) load(ctx context.Context, e extent, buf []byte) (arrow.RecordBatch, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	d := decoder{buf, arrays.As[int32](buf[e.shapeAt:])}
	if _, err := l.file.file.ReadAt(d.data, e.offset); err != nil {
		return nil, failed(err)
	}
	if crc32.ChecksumIEEE(d.data) != e.checksum {
		return nil, failed(errors.New("it does not hold what was written to it"))
	}
	columns := make([]arrow.Array, l.schema.NumFields())
	for i := range columns {
		columns[i] = d.array(l.schema.Field(i).Type)
	}
	return arrays.MakeBatch(l.schema, int(e.rows), columns...), nil
}

type decoder encoder

func (d *decoder) next() (n int) {
	n, d.shape = int(d.shape[0]), d.shape[1:]
	return n
}

func (d *decoder) array(t arrow.DataType) arrow.Array {
	n, buffers := d.next(), make([]*memory.Buffer, d.next())
	for i := range buffers {
		if size := d.next(); size >= 0 {
			buffers[i], d.data = memory.NewBufferBytes(d.data[:size:size]), d.data[aligned(size):]
		}
	}
	if t.ID() == arrow.NULL {
		return array.NewNull(n)
	}
	var children []arrow.Array
	if nested, ok := t.(arrow.NestedType); ok {
		for _, f := range nested.Fields() {
			children = append(children, d.array(f.Type))
		}
	}
	return arrays.Make(t, n, buffers, children...)
}

func failed(err error) error {
	return fmt.Errorf("keeping rows in a temporary file in %s (TMPDIR names another folder): %w", os.TempDir(), err)
}
