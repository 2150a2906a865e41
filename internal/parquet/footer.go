package parquet

import (
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// These types stand in for their namesakes in package format, which cannot
// tell an absent null count or checksum from zero, and which allocate for
// fields that a reader does not need.

type footer struct {
	Schema       thrift.Slice[format.SchemaElement] `thrift:"2,required"`
	NumRows      int64                              `thrift:"3,optional"` // some writers get it wrong
	RowGroups    thrift.Slice[footerGroup]          `thrift:"4,required"`
	KeyValues    thrift.Slice[footerKeyValue]       `thrift:"5,optional"`
	CreatedBy    string                             `thrift:"6,optional"`
	ColumnOrders thrift.Slice[footerOrder]          `thrift:"7,optional"`
}

type footerKeyValue struct {
	Key   string `thrift:"1,required"`
	Value string `thrift:"2,optional"`
}

type footerOrder struct {
	TypeDefined thrift.Null[struct{}] `thrift:"1,optional"`
}

type footerGroup struct {
	Columns thrift.Slice[footerChunk] `thrift:"1,required"`
	NumRows int64                     `thrift:"3,required"`
}

type footerChunk struct {
	Meta struct {
		Codec                format.CompressionCodec `thrift:"4,required"`
		NumValues            int64                   `thrift:"5,required"`
		UncompressedSize     int64                   `thrift:"6,required"`
		CompressedSize       int64                   `thrift:"7,required"`
		DataPageOffset       int64                   `thrift:"9,required"`
		DictionaryPageOffset int64                   `thrift:"11,optional"`
		Statistics           footerStatistics        `thrift:"12,optional"`
	} `thrift:"3,required"`
	OffsetIndexOffset int64 `thrift:"4,optional"`
	OffsetIndexLength int32 `thrift:"5,optional"`
	ColumnIndexOffset int64 `thrift:"6,optional"`
	ColumnIndexLength int32 `thrift:"7,optional"`
}

type footerStatistics struct {
	SignedMax []byte             `thrift:"1,optional"`
	SignedMin []byte             `thrift:"2,optional"`
	NullCount thrift.Null[int64] `thrift:"3,optional"`
	Max       []byte             `thrift:"5,optional"`
	Min       []byte             `thrift:"6,optional"`
}

type pageHeader struct {
	Type             format.PageType    `thrift:"1,required"`
	UncompressedSize int32              `thrift:"2,required"`
	CompressedSize   int32              `thrift:"3,required"`
	CRC              thrift.Null[int32] `thrift:"4,optional"`
	V1               struct {
		NumValues   int32           `thrift:"1,required"`
		Encoding    format.Encoding `thrift:"2,required"`
		DefEncoding format.Encoding `thrift:"3,required"`
		RepEncoding format.Encoding `thrift:"4,required"`
	} `thrift:"5,optional"`
	Dictionary struct {
		NumValues int32 `thrift:"1,required"`
	} `thrift:"7,optional"`
	V2 struct {
		NumValues  int32             `thrift:"1,required"`
		Encoding   format.Encoding   `thrift:"4,required"`
		DefSize    int32             `thrift:"5,required"`
		RepSize    int32             `thrift:"6,required"`
		Compressed thrift.Null[bool] `thrift:"7,optional"`
	} `thrift:"8,optional"`
}

// lookup returns the value of a key in the file's own metadata.
func (f *footer) lookup(key string) (string, bool) {
	for _, kv := range f.KeyValues {
		if kv.Key == key {
			return kv.Value, true
		}
	}
	return "", false
}
