// Package parquet moves Parquet pages to and from Arrow arrays, as typed slices
// and without boxing a value.
//
// [File.Read] reads whole files. Finer control starts from a [Projection],
// which binds the wanted fields to a file's columns: its row groups give their
// statistics and split into parts, and a [Part] reads any columns at any rows.
package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
)

const (
	tailSize = 64 << 10 // one read covers the footer of most files, and all of a small one

	// slack is the spare capacity after every buffer of encoded bytes, which
	// lets loops load and copy in whole words.
	slack = 64
)

// ErrDamaged is wrapped by the errors for bytes that break the format.
var ErrDamaged = errors.New("damaged Parquet file")

// ErrNotSupported is wrapped by the errors for parts of the format that this package lacks.
var ErrNotSupported = errors.New("not supported")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// contain turns a panic into an error. Decoding leaves most range checks to
// the runtime, and the encoding libraries panic on some malformed input.
func contain(err *error) {
	if r := recover(); r != nil {
		*err = damaged("%v", r)
	}
}

// A File is an open Parquet file. It is safe for concurrent use.
type File struct {
	r      io.ReaderAt
	size   int64
	tail   []byte
	footer footer
	root   *node
	starts []int64 // the first row of each row group, then the number of rows

	distant bool
	indexes func() fetches // nil unless it is distant
}

// Open reads the footer of a file of the given size.
func Open(r io.ReaderAt, size int64) (_ *File, err error) {
	defer contain(&err)
	if size < 12 {
		return nil, damaged("it has only %d bytes", size)
	}
	f := &File{r: r, size: size}
	n := min(size, tailSize)
	if f.tail, err = f.bytesAt(size-n, n); err != nil {
		return nil, err
	}
	switch string(f.tail[n-4:]) {
	case "PAR1":
	case "PARE":
		return nil, fmt.Errorf("encrypted Parquet files are %w", ErrNotSupported)
	default:
		return nil, damaged("it does not end with PAR1, so it is cut short or not Parquet")
	}
	length := int64(binary.LittleEndian.Uint32(f.tail[n-8:]))
	if length > maxFooterSize {
		return nil, damaged("a footer of %d bytes is over the limit of %d", length, maxFooterSize)
	}
	if err := f.decodeAt(size-8-length, length, &f.footer); err != nil {
		return nil, fmt.Errorf("footer: %w", err)
	}
	var columns int
	if f.root, columns, err = parseSchema(f.footer.Schema); err != nil {
		return nil, err
	}
	f.starts = make([]int64, len(f.footer.RowGroups)+1)
	for i, g := range f.footer.RowGroups {
		if err := g.check(columns); err != nil {
			return nil, fmt.Errorf("row group %d: %w", i, err)
		}
		f.starts[i+1] = f.starts[i] + g.NumRows
	}
	if d, ok := r.(distant); ok && d.Distant() {
		f.distant, f.indexes = true, f.fetchIndexes()
	}
	return f, nil
}

// NumRows returns the number of rows in the file.
func (f *File) NumRows() int64 { return f.starts[len(f.starts)-1] }

// NumRowGroups returns the number of row groups in the file.
func (f *File) NumRowGroups() int { return len(f.footer.RowGroups) }

// Schema returns the file's columns with the Arrow types that hold their
// values exactly. It fails for a column whose type Delta lacks.
func (f *File) Schema() (*arrow.Schema, error) {
	fields, err := f.root.childFields()
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(fields, nil), nil
}

// AllNull reports whether the footer proves that a leaf below structs is
// absent or null throughout a row group.
func (f *File) AllNull(group int, path ...string) bool {
	n := f.root
	for _, name := range path {
		if n = n.byName(name); n == nil {
			return true
		}
	}
	if n.kind != leafNode || n.rep > 0 {
		return false
	}
	g := &f.footer.RowGroups[group]
	nulls, ok := g.Columns[n.column].Meta.Statistics.NullCount.Get()
	return ok && nulls == g.NumRows
}

// cached returns a range of the file if it was read along with the footer.
func (f *File) cached(offset, n int64) ([]byte, bool) {
	at := offset - (f.size - int64(len(f.tail)))
	if at < 0 {
		return nil, false
	}
	return f.tail[at : at+n], true
}

func (f *File) checkRange(offset, n int64) error {
	if offset < 0 || n < 0 || n > f.size-offset {
		return damaged("%d bytes at offset %d lie outside its %d bytes", n, offset, f.size)
	}
	return nil
}

func (f *File) bytesAt(offset, n int64) ([]byte, error) {
	if err := f.checkRange(offset, n); err != nil {
		return nil, err
	}
	if b, ok := f.cached(offset, n); ok {
		return b, nil
	}
	if f.indexes != nil {
		if b, err := f.indexes().find(offset, n); b != nil || err != nil {
			return b[:min(int(n), len(b))], err
		}
	}
	b := make([]byte, n, n+slack)
	return b, f.fill(b, offset)
}

func (f *File) fill(b []byte, offset int64) error {
	n, err := f.r.ReadAt(b, offset)
	switch {
	case n == len(b):
		return nil
	case errors.Is(err, io.EOF):
		return damaged("it ends at byte %d of %d", offset+int64(n), f.size)
	}
	return err
}

func (f *File) decodeAt(offset, n int64, v any) error {
	b, err := f.unsealed(offset, n)
	if err != nil {
		return err
	}
	if _, err := decodeThrift(b, v); err != nil {
		return damaged("%v", err)
	}
	return nil
}
