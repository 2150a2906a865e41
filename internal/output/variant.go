package output

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/parquet-go/parquet-go/variant"

	"github.com/siltlake/silt/internal/decimals"
)

func jsonVariant(a *array.Struct) appender {
	part := func(name string) *array.Binary {
		i, _ := a.DataType().(*arrow.StructType).FieldIdx(name)
		return a.Field(i).(*array.Binary)
	}
	metadata, value := part("metadata"), part("value")
	return func(dst []byte, i int) []byte {
		var v variant.Value
		names, err := variant.DecodeMetadata(metadata.Value(i))
		if err == nil {
			_, err = checkVariant(value.Value(i), 0, value.ValueLen(i))
		}
		if err == nil {
			v, err = variant.Decode(names, value.Value(i))
		}
		if err != nil {
			panic(badValue{fmt.Errorf("a variant is damaged: %w", err)})
		}
		return appendVariant(dst, v)
	}
}

func appendVariant(dst []byte, v variant.Value) []byte {
	switch v.Basic() {
	case variant.BasicObject:
		dst = append(dst, '{')
		for i, f := range v.ObjectValue().Fields {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendVariant(append(appendJSONString(dst, f.Name), ':'), f.Value)
		}
		return append(dst, '}')
	case variant.BasicArray:
		dst = append(dst, '[')
		for i, element := range v.ArrayValue().Elements {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendVariant(dst, element)
		}
		return append(dst, ']')
	}
	return appendPrimitive(dst, v)
}

func appendPrimitive(dst []byte, v variant.Value) []byte {
	switch t := v.Type(); t {
	case variant.PrimitiveNull:
		return append(dst, "null"...)
	case variant.PrimitiveTrue, variant.PrimitiveFalse:
		return strconv.AppendBool(dst, v.BoolValue())
	case variant.PrimitiveInt8, variant.PrimitiveInt16, variant.PrimitiveInt32, variant.PrimitiveInt64:
		return strconv.AppendInt(dst, v.Int(), 10)
	case variant.PrimitiveFloat:
		return appendJSONFloat(dst, v.FloatValue(), 32)
	case variant.PrimitiveDouble:
		return appendJSONFloat(dst, v.FloatValue(), 64)
	case variant.PrimitiveDecimal4, variant.PrimitiveDecimal8:
		return decimals.Append(dst, decimal128.FromI64(v.Int()), int32(v.Scale()))
	case variant.PrimitiveDecimal16:
		b := v.Decimal16Value()
		n := decimal128.New(int64(binary.LittleEndian.Uint64(b[8:])), binary.LittleEndian.Uint64(b[:8]))
		return decimals.Append(dst, n, int32(v.Scale()))
	case variant.PrimitiveString:
		return appendJSONString(dst, v.Str())
	case variant.PrimitiveBinary:
		return appendJSONBytes(dst, v.Bytes())
	case variant.PrimitiveUUID:
		return appendJSONString(dst, v.UUIDValue().String())
	case variant.PrimitiveDate:
		dst = appendDate(append(dst, '"'), dayTime(v.Int()))
	case variant.PrimitiveTime:
		dst = appendClock(append(dst, '"'), time.UnixMicro(v.Int()).UTC())
	case variant.PrimitiveTimestamp, variant.PrimitiveTimestampNTZ:
		dst = appendTimestamp(append(dst, '"'), time.UnixMicro(v.Int()), t == variant.PrimitiveTimestamp)
	case variant.PrimitiveTimestampNanos, variant.PrimitiveTimestampNTZNanos:
		dst = appendTimestamp(append(dst, '"'), time.Unix(0, v.Int()), t == variant.PrimitiveTimestampNanos)
	default:
		panic(badValue{fmt.Errorf("a variant has the unknown type %d", t)})
	}
	return append(dst, '"')
}
