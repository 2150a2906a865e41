package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	flatbuffers "github.com/google/flatbuffers/go"
)

// The Arrow library allocates for however many fields a schema claims to have,
// so one damaged byte can exhaust memory, which no recover catches. This file
// checks those counts first. Like the library, it panics on a wild offset.

const (
	maxSchemaBytes = 64 << 20
	maxSchemaDepth = 64 // the library reads no batch that is deeper, but recurses through any schema
)

// Places in the vtables of Arrow's flatbuffers.
const (
	footerSchema   = 6
	messageHeader  = 8
	rootMetadata   = 12 // of a footer or a message
	schemaFields   = 6
	schemaMetadata = 8
	fieldName      = 4
	fieldChildren  = 14
	fieldMetadata  = 16
	pairKey        = 4
	pairValue      = 6
)

var (
	errSchema      = errors.New("its schema is malformed")
	errSchemaSize  = fmt.Errorf("its schema is over the limit of %d MiB", maxSchemaBytes>>20)
	errSchemaDepth = fmt.Errorf("its schema is nested more than %d deep", maxSchemaDepth)
)

// checkFileSchema checks the footer, which its length and the magic follow.
func checkFileSchema(f io.ReaderAt, size int64) error {
	tail := make([]byte, 4+len(arrowMagic))
	end := size - int64(len(tail))
	if _, err := f.ReadAt(tail, end); err != nil || !bytes.HasSuffix(tail, arrowMagic) {
		return errors.New("it has no footer")
	}
	length := binary.LittleEndian.Uint32(tail)
	return checkSchema(io.NewSectionReader(f, end-int64(length), int64(length)), length, footerSchema)
}

// checkStreamSchema checks the first message, and returns the whole stream.
func checkStreamSchema(r io.Reader) (io.Reader, error) {
	var seen bytes.Buffer
	tee := io.TeeReader(r, &seen)
	var head struct{ Magic, Length uint32 }
	if err := binary.Read(tee, binary.LittleEndian, &head); err != nil {
		return nil, err
	}
	return io.MultiReader(&seen, r), checkSchema(tee, head.Length, messageHeader)
}

func checkSchema(r io.Reader, length uint32, slot flatbuffers.VOffsetT) error {
	if length > maxSchemaBytes {
		return errSchemaSize
	}
	var read bytes.Buffer
	if _, err := io.CopyN(&read, r, int64(length)); err != nil {
		return err
	}
	buf := read.Bytes()
	room := int64(length / 4) // each entry of a vector takes four bytes
	entries := func(t flatbuffers.Table, slot flatbuffers.VOffsetT) (tables []flatbuffers.Table) {
		at := flatbuffers.UOffsetT(t.Offset(slot))
		if at == 0 {
			return nil
		}
		n := flatbuffers.UOffsetT(t.VectorLen(at))
		if room -= int64(n); room < 0 {
			return nil
		}
		for i := range n {
			tables = append(tables, flatbuffers.Table{Bytes: buf, Pos: t.Indirect(t.Vector(at) + 4*i)})
		}
		return tables
	}
	root := flatbuffers.Table{Bytes: buf, Pos: flatbuffers.GetUOffsetT(buf)}
	schema := flatbuffers.Table{Bytes: buf, Pos: root.Indirect(root.Pos + flatbuffers.UOffsetT(root.Offset(slot)))}
	copied := 0 // entries may share a string, but the library copies it for each
	count := func(t flatbuffers.Table, slot flatbuffers.VOffsetT) {
		if at := flatbuffers.UOffsetT(t.Offset(slot)); at != 0 {
			copied += len(t.ByteVector(t.Pos + at))
		}
	}
	metadata := func(t flatbuffers.Table, slot flatbuffers.VOffsetT) {
		for _, pair := range entries(t, slot) {
			count(pair, pairKey)
			count(pair, pairValue)
		}
	}
	metadata(root, rootMetadata)
	metadata(schema, schemaMetadata)
	for depth, fields := 1, entries(schema, schemaFields); len(fields) > 0; depth++ {
		if depth > maxSchemaDepth {
			return errSchemaDepth
		}
		var children []flatbuffers.Table
		for _, field := range fields {
			count(field, fieldName)
			metadata(field, fieldMetadata)
			children = append(children, entries(field, fieldChildren)...)
		}
		fields = children
	}
	switch {
	case room < 0:
		return errSchema
	case copied > maxSchemaBytes:
		return errSchemaSize
	}
	return nil
}
