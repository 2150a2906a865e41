package parquet

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// A thriftReader guards the decoder, which allocates for a list of any length and
// recurses to any depth. No recover catches the end of memory or of the stack.
type thriftReader struct {
	thriftBytes
	size    int
	open    []int32 // for each level of nesting, the structs that have yet to end
	decoder *thrift.Decoder
}

type thriftBytes interface {
	thrift.BytesReader
	Discard(n int) (int, error) // the decoder needs it to skip a field
}

var (
	errThriftDepth     = fmt.Errorf("its structures are nested more than %d deep", maxThriftDepth)
	errThriftContainer = errors.New("it has a set, a map or a list of lists, which Parquet does not use")
)

func (r *thriftReader) enter(structs int32) error {
	if len(r.open) == maxThriftDepth {
		return errThriftDepth
	}
	r.open = append(r.open, structs)
	return nil
}

func (r *thriftReader) ReadField() (thrift.Field, error) {
	f, err := r.thriftBytes.ReadField()
	switch last := len(r.open) - 1; {
	case err != nil:
	case f.Type == thrift.STRUCT:
		err = r.enter(1)
	case f.Type == thrift.STOP && last >= 0:
		if r.open[last]--; r.open[last] == 0 {
			r.open = r.open[:last]
		}
	}
	return f, err
}

func (r *thriftReader) ReadList() (thrift.List, error) {
	l, err := r.thriftBytes.ReadList()
	switch {
	case err != nil || l.Size == 0:
	case l.Size > maxThriftList:
		err = overLimit("the length of a list", int64(l.Size), maxThriftList)
	case int(l.Size) > r.size-r.BytesRead():
		err = io.ErrUnexpectedEOF
	case l.Type == thrift.LIST:
		err = errThriftContainer
	case l.Type == thrift.STRUCT:
		err = r.enter(l.Size)
	}
	return l, err
}

func (r *thriftReader) ReadSet() (thrift.Set, error) { return thrift.Set{}, errThriftContainer }

func (r *thriftReader) ReadMap() (thrift.Map, error) { return thrift.Map{}, errThriftContainer }

var thriftReaders = sync.Pool{New: func() any {
	r := &thriftReader{thriftBytes: new(thrift.CompactProtocol).NewReaderFromBytes(nil).(thriftBytes)}
	r.decoder = thrift.NewDecoder(r)
	return r
}}

// decodeThrift fills v from the start of b, which v's strings and slices then
// alias, and returns the number of bytes that it used.
func decodeThrift(b []byte, v any) (int, error) {
	r := thriftReaders.Get().(*thriftReader)
	defer thriftReaders.Put(r)
	r.ResetBytes(b)
	defer r.ResetBytes(nil)
	r.size, r.open = len(b), append(r.open[:0], 1)
	err := r.decoder.Decode(v)
	return r.BytesRead(), err
}
