package input

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// maxBatchBytes bounds what an Arrow file can make its reader allocate at once.
const maxBatchBytes = 4 << 30

// maxExpansion is more than either of Arrow's codecs can make of a byte.
const maxExpansion = 1 << 15

// maxBatchRows bounds a batch of nulls, whose rows take no bytes at all.
const maxBatchRows = math.MaxInt32

var (
	// The format lets a stream simply stop, but writers mark its end. Without the
	// mark, one whose writer died would be taken for the whole.
	errCutShort = errors.New("the Arrow stream stops without its end marker, so it may be cut short; have its writer close it")

	errTrailing = errors.New("more data follows the end of the Arrow stream; pass each stream as a file of its own")
)

// arrowOptions are for an input of at most size bytes.
func arrowOptions(size int64) []ipc.Option {
	size = min(size, maxBatchBytes)
	return []ipc.Option{
		ipc.WithMetadataSizeLimit(min(size, maxMetadataBytes)),
		ipc.WithBodySizeLimit(size),
		ipc.WithAllocator(boundedAllocator{memory.DefaultAllocator, min(size*maxExpansion, maxBatchBytes)}),
	}
}

func openArrowFile(f ipc.ReadAtSeeker, size int64) (_ contents, err error) {
	defer contain(&err)
	if err := checkFile(f, size); err != nil {
		return contents{}, err
	}
	r, err := ipc.NewFileReader(f, arrowOptions(size)...)
	if err != nil {
		return contents{}, err
	}
	return arrowContents(r.Schema(), r.Read), nil
}

func openArrowStream(stream *bufio.Reader, size int64) (_ contents, err error) {
	defer contain(&err)
	r, err := ipc.NewReader(&checkedStream{from: mustEnd{stream}}, arrowOptions(size)...)
	if err != nil {
		return contents{}, err
	}
	return arrowContents(r.Schema(), func() (arrow.RecordBatch, error) {
		if r.Next() {
			return r.RecordBatch(), nil
		}
		if err := r.Err(); err != nil {
			return nil, err
		}
		if _, err := stream.Peek(1); err != nil {
			return nil, err
		}
		return nil, errTrailing
	}), nil
}

// completeNulls gives arrays of the null type the one empty buffer that arrow-go's validation
// asks for and its IPC reader leaves out.
func completeNulls(data arrow.ArrayData) {
	if d, ok := data.(*array.Data); ok && d != nil {
		if d.DataType().ID() == arrow.NULL {
			d.Reset(d.DataType(), d.Len(), []*memory.Buffer{nil}, nil, d.NullN(), d.Offset())
		}
		for _, child := range d.Children() {
			completeNulls(child)
		}
		completeNulls(d.Dictionary())
	}
}

// arrowContents yields what read returns, up to io.EOF.
func arrowContents(schema *arrow.Schema, read func() (arrow.RecordBatch, error)) contents {
	next := func() (b arrow.RecordBatch, err error) {
		defer contain(&err)
		if b, err = read(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a file cut short
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if b.NumRows() < 0 || b.NumRows() > maxBatchRows {
			return nil, fmt.Errorf("a batch of %d rows is over the limit of %d", b.NumRows(), maxBatchRows)
		}
		for _, column := range b.Columns() {
			completeNulls(column.Data())
		}
		// Slicing panics on what only shows once the arrays exist, such as map keys of the null type.
		b.NewSlice(0, b.NumRows()).Release()
		return b, array.ValidateRecordFull(b)
	}
	return contents{schema, -1, func(yield func(arrow.RecordBatch, error) bool) {
		for {
			b, err := next()
			if b == nil && err == nil || !yield(b, err) || err != nil {
				return
			}
		}
	}}
}

// contain words the Arrow library's errors, and its panics on damaged input.
func contain(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%v", r)
	}
	switch {
	case *err == nil, errors.Is(*err, errTrailing):
	case errors.Is(*err, errSchemaDepth):
		*err = errSchemaDepth
	case errors.Is(*err, errCutShort):
		*err = errCutShort
	default:
		*err = fmt.Errorf("the Arrow data is damaged or cut short: %w", *err)
	}
}

// mustEnd is for a reader that should stop by itself before the input does.
type mustEnd struct{ io.Reader }

func (r mustEnd) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return n, err
}

// boundedAllocator panics, which can be recovered from, where believing a
// damaged length would end the process.
type boundedAllocator struct {
	memory.Allocator
	limit int64
}

func (a boundedAllocator) Allocate(size int) []byte {
	return a.Allocator.Allocate(a.bounded(size))
}

func (a boundedAllocator) Reallocate(size int, b []byte) []byte {
	return a.Allocator.Reallocate(a.bounded(size), b)
}

func (a boundedAllocator) bounded(size int) int {
	if int64(size) > a.limit {
		panic(fmt.Errorf("a buffer of %d bytes is over the limit of 4 GiB, or more than the input can hold", size))
	}
	return size
}
