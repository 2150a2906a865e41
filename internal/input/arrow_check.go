package input

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	flatbuffers "github.com/google/flatbuffers/go"
)

// The Arrow library allocates for however many fields or buffers a message claims to
// have, so one damaged byte can exhaust memory, which no recover catches. This file
// checks those counts first. Like the library, it panics on a wild offset.

const (
	maxMetadataBytes = 64 << 20
	maxSchemaDepth   = 64 // the library reads no batch that is deeper, but recurses through any schema
)

// Places in the vtables of Arrow's flatbuffers.
const (
	footerSchema       = 6
	footerDictionaries = 8
	footerBatches      = 10
	messageKind        = 6
	messageHeader      = 8
	messageBodyLength  = 10
	rootMetadata       = 12 // of a footer or a message
	schemaFields       = 6
	schemaMetadata     = 8
	fieldName          = 4
	fieldKind          = 8
	fieldDictionary    = 12
	fieldChildren      = 14
	fieldMetadata      = 16
	pairKey            = 4
	pairValue          = 6
	dictionaryID       = 4 // of an encoding or a batch
	dictionaryData     = 6
	batchViewCounts    = 12
)

// The kinds of message.
const (
	schemaMessage = 1 + iota
	dictionaryMessage
	batchMessage
)

// The kinds of field that have any number of buffers.
const (
	binaryViewType = 23
	stringViewType = 24
)

var (
	errMetadata     = errors.New("its metadata is malformed")
	errMetadataSize = fmt.Errorf("its metadata is over the limit of %d MiB", maxMetadataBytes>>20)
	errSchemaDepth  = fmt.Errorf("its schema is nested more than %d deep", maxSchemaDepth)
)

// checkFile checks the footer, which its length and the magic follow, and each message that it lists.
func checkFile(f io.ReaderAt, size int64) error {
	tail := make([]byte, 4+len(arrowMagic))
	end := size - int64(len(tail))
	if _, err := f.ReadAt(tail, end); err != nil || !bytes.HasSuffix(tail, arrowMagic) {
		return errors.New("it has no footer")
	}
	length := binary.LittleEndian.Uint32(tail)
	c, err := readMetadata(io.NewSectionReader(f, end-int64(length), int64(length)), length)
	if err != nil {
		return err
	}
	var views viewColumns
	if c.schema(child(c.root, footerSchema), &views); c.err != nil {
		return c.err
	}
	const blockSize = 24 // an offset, the length of the metadata, and that of the body
	room := size
	for _, slot := range []flatbuffers.VOffsetT{footerDictionaries, footerBatches} {
		for start, n := vector(c.root, slot); n > 0; start, n = start+blockSize, n-1 {
			offset, length := c.root.GetInt64(start), int64(c.root.GetUint32(start+8))
			if room -= length; room < 0 {
				return errMetadata
			}
			if _, err := checkMessage(io.NewSectionReader(f, offset, length), &views); err != nil {
				return err
			}
		}
	}
	return nil
}

// A checkedStream passes on each message of a stream once it has checked it.
type checkedStream struct {
	from    io.Reader
	views   viewColumns
	checked bytes.Buffer
	body    int64 // bytes that follow those, up to the next message
}

func (s *checkedStream) Read(p []byte) (n int, err error) {
	if s.checked.Len() == 0 && s.body == 0 {
		if s.body, err = checkMessage(io.TeeReader(s.from, &s.checked), &s.views); err != nil {
			return 0, err
		}
	}
	if s.checked.Len() > 0 {
		return s.checked.Read(p)
	}
	n, err = s.from.Read(p[:min(int64(len(p)), s.body)])
	s.body -= int64(n)
	return n, err
}

// checkMessage reads a message up to its body, and returns the length of that.
func checkMessage(r io.Reader, views *viewColumns) (body int64, _ error) {
	var length uint32
	err := binary.Read(r, binary.LittleEndian, &length)
	if err == nil && length == math.MaxUint32 { // a mark that old writers leave out
		err = binary.Read(r, binary.LittleEndian, &length)
	}
	if err != nil || length == 0 { // which ends a stream
		return 0, err
	}
	c, err := readMetadata(r, length)
	if err != nil {
		return 0, err
	}
	switch header := child(c.root, messageHeader); c.root.GetByteSlot(messageKind, 0) {
	case schemaMessage:
		c.schema(header, views)
	case dictionaryMessage:
		c.batch(child(header, dictionaryData), views.dictionaries[idOf(header)])
	case batchMessage:
		c.batch(header, &views.batch)
	}
	if body = c.root.GetInt64Slot(messageBodyLength, 0); body < 0 {
		return 0, errMetadata
	}
	return body, c.err
}

// A countCheck adds up what a footer or message claims to hold.
type countCheck struct {
	root   flatbuffers.Table
	room   int64 // for entries of vectors, each of which takes at least four bytes
	copied int   // entries may share a string, but the library copies it for each
	err    error
}

func readMetadata(r io.Reader, length uint32) (*countCheck, error) {
	if length > maxMetadataBytes {
		return nil, errMetadataSize
	}
	buf, err := io.ReadAll(io.LimitReader(r, int64(length)))
	if err != nil || len(buf) < int(length) {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	c := &countCheck{root: flatbuffers.Table{Bytes: buf, Pos: flatbuffers.GetUOffsetT(buf)}, room: int64(length / 4)}
	c.pairs(c.root, rootMetadata)
	return c, nil
}

func child(t flatbuffers.Table, slot flatbuffers.VOffsetT) flatbuffers.Table {
	return flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(t.Pos + flatbuffers.UOffsetT(t.Offset(slot)))}
}

func vector(t flatbuffers.Table, slot flatbuffers.VOffsetT) (start flatbuffers.UOffsetT, n int) {
	if at := flatbuffers.UOffsetT(t.Offset(slot)); at != 0 {
		return t.Vector(at), t.VectorLen(at)
	}
	return 0, 0
}

// take reports whether there is room for n more entries.
func (c *countCheck) take(n int64) bool {
	if c.err == nil && (n < 0 || n > c.room) {
		c.err = errMetadata
	}
	c.room -= n
	return c.err == nil
}

func (c *countCheck) entries(t flatbuffers.Table, slot flatbuffers.VOffsetT) (tables []flatbuffers.Table) {
	if start, n := vector(t, slot); c.take(int64(n)) {
		for i := range flatbuffers.UOffsetT(n) {
			tables = append(tables, flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(start + 4*i)})
		}
	}
	return tables
}

func (c *countCheck) text(t flatbuffers.Table, slot flatbuffers.VOffsetT) {
	_, n := vector(t, slot)
	if c.copied += n; c.copied > maxMetadataBytes {
		c.err = cmp.Or(c.err, errMetadataSize)
	}
}

func (c *countCheck) pairs(t flatbuffers.Table, slot flatbuffers.VOffsetT) {
	for _, pair := range c.entries(t, slot) {
		c.text(pair, pairKey)
		c.text(pair, pairValue)
	}
}

// viewColumns counts the columns of string or binary views in each kind of batch.
type viewColumns struct {
	batch        int
	dictionaries map[int64]*int // by id
}

func (c *countCheck) schema(t flatbuffers.Table, views *viewColumns) {
	views.dictionaries = map[int64]*int{}
	var walk func(fields []flatbuffers.Table, depth int, inBatch *int)
	walk = func(fields []flatbuffers.Table, depth int, inBatch *int) {
		for _, field := range fields {
			if depth > maxSchemaDepth {
				c.err = cmp.Or(c.err, errSchemaDepth)
				return
			}
			count := inBatch
			if field.Offset(fieldDictionary) != 0 {
				count = new(int)
				views.dictionaries[idOf(child(field, fieldDictionary))] = count
			}
			if kind := field.GetByteSlot(fieldKind, 0); kind == binaryViewType || kind == stringViewType {
				*count++
			}
			c.text(field, fieldName)
			c.pairs(field, fieldMetadata)
			walk(c.entries(field, fieldChildren), depth+1, count)
		}
	}
	c.pairs(t, schemaMetadata)
	walk(c.entries(t, schemaFields), 1, &views.batch)
}

func idOf(dictionary flatbuffers.Table) int64 { return dictionary.GetInt64Slot(dictionaryID, 0) }

// batch checks how many buffers each column of views claims. The library reads a count
// for each, however short their list is.
func (c *countCheck) batch(t flatbuffers.Table, views *int) {
	start, n := vector(t, batchViewCounts)
	if views == nil || start != 0 && n < *views {
		c.err = cmp.Or(c.err, errMetadata)
	}
	for ; n > 0 && c.take(t.GetInt64(start)); n-- {
		start += 8
	}
}
