package parquet

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/arrays"
)

// An outSchema is an Arrow schema as the file stores it.
type outSchema struct {
	source   *arrow.Schema
	elements []format.SchemaElement
	columns  []outColumn
}

// An outColumn is a primitive column of the file.
type outColumn struct {
	path           []string  // as in the footer
	steps          []outStep // from the batch down to the values
	maxDef, maxRep byte

	typ      arrow.DataType
	physical format.Type
	width    int // bytes per PLAIN value, beside those of a string itself

	owner *outOwner
}

// An outStep goes from an Arrow array, or the batch, to one of its children.
type outStep struct {
	child              int
	optional, repeated bool // of the child
}

// An outOwner is the outermost field above a column that is not a plain
// struct, which is often the column itself. It has one value per row.
type outOwner struct {
	typ   arrow.DataType
	depth int  // the length of its path
	def   byte // the level from which it is not null
	first int  // the index of its first column
}

func (c *outColumn) name() string { return strings.Join(c.path, ".") }

// field returns the index of the top-level field that c is, or is in.
func (c *outColumn) field() int { return c.steps[0].child }

func newOutSchema(source *arrow.Schema) (*outSchema, error) {
	n := source.NumFields()
	if n == 0 {
		return nil, errors.New("a Parquet file needs at least one column")
	}
	s := &outSchema{source: source, elements: make([]format.SchemaElement, 1, n+1), columns: make([]outColumn, 0, n)}
	s.elements[0].Name = "schema"
	return s, s.addFields(0, source.Fields(), outColumn{})
}

// addFields adds the children of elements[parent]. Void fields are left out,
// unless that would leave the parent with no column to record its own nulls.
func (s *outSchema) addFields(parent int, fields []arrow.Field, at outColumn) error {
	keepVoid := !slices.ContainsFunc(fields, func(f arrow.Field) bool { return f.Type.ID() != arrow.NULL })
	var n int32
	for i, f := range fields {
		if keepVoid || f.Type.ID() != arrow.NULL {
			if err := s.addField(f, i, at); err != nil {
				return err
			}
			n++
		}
	}
	s.elements[parent].NumChildren.Set(n)
	return nil
}

// addField adds f, which is child number i of the array that at describes.
func (s *outSchema) addField(f arrow.Field, i int, at outColumn) error {
	_, repeated := f.Type.(arrow.ListLikeType)
	optional := f.Nullable || f.Type.ID() == arrow.NULL
	at.path = append(slices.Clip(at.path), f.Name)
	at.steps = append(slices.Clip(at.steps), outStep{i, optional, repeated})
	if len(at.path) > maxSchemaDepth {
		return fmt.Errorf("column %q is nested more than %d levels deep", at.path[0], maxSchemaDepth)
	}

	e := format.SchemaElement{Name: f.Name, RepetitionType: thrift.New(format.Required)}
	if optional {
		e.RepetitionType.Set(format.Optional)
		at.maxDef++
	}
	if text, ok := f.Metadata.GetValue(arrays.FieldIDKey); ok {
		id, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return at.errorf("field id %q is not a 32-bit integer", text)
		}
		e.FieldID = max(int32(id), 0) // Arrow libraries write -1 for none
	}
	if at.owner == nil && (f.Type.ID() != arrow.STRUCT || arrays.IsVariant(f.Type)) {
		at.owner = &outOwner{f.Type, len(at.path), at.maxDef, len(s.columns)}
	}

	switch t := f.Type.(type) {
	case *arrow.StructType:
		if t.NumFields() == 0 {
			return at.errorf("Parquet cannot store a struct with no fields")
		}
		s.elements = append(s.elements, e)
		return s.addFields(len(s.elements)-1, t.Fields(), at)
	case *arrow.ListType:
		annotate(&e, &format.ListType{}, deprecated.List)
		element := t.ElemField()
		element.Name = "element"
		return s.addField(element, 0, s.addRepeated(e, "list", 1, at))
	case *arrow.MapType:
		annotate(&e, &format.MapType{}, deprecated.Map)
		at = s.addRepeated(e, "key_value", 2, at)
		at.steps = append(at.steps, outStep{}) // to Arrow's struct of entries
		key, value := t.KeyField(), t.ItemField()
		key.Name, key.Nullable, value.Name = "key", false, "value"
		if err := s.addField(key, 0, at); err != nil {
			return err
		}
		return s.addField(value, 1, at)
	}

	at.typ = f.Type
	if !at.describe(&e) {
		return at.errorf("cannot write type %s", f.Type)
	}
	s.elements = append(s.elements, e)
	s.columns = append(s.columns, at)
	return nil
}

// addRepeated adds the outer two of the three levels of a list or map.
func (s *outSchema) addRepeated(outer format.SchemaElement, name string, children int32, at outColumn) outColumn {
	outer.NumChildren.Set(1)
	s.elements = append(s.elements, outer, format.SchemaElement{
		Name:           name,
		RepetitionType: thrift.New(format.Repeated),
		NumChildren:    thrift.New(children),
	})
	at.path = append(at.path, name)
	at.maxDef++
	at.maxRep++
	return at
}

// describe chooses how c is stored, and reports whether it can be.
func (c *outColumn) describe(e *format.SchemaElement) bool {
	c.physical, c.width = format.Int32, 4
	switch t := c.typ.(type) {
	case *arrow.NullType:
		e.LogicalType.Value = &format.NullType{}
	case *arrow.BooleanType:
		c.physical, c.width = format.Boolean, 1
	case *arrow.Int8Type:
		annotate(e, &format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Int8)
	case *arrow.Int16Type:
		annotate(e, &format.IntType{BitWidth: 16, IsSigned: true}, deprecated.Int16)
	case *arrow.Int32Type:
	case *arrow.Int64Type:
		c.physical, c.width = format.Int64, 8
	case *arrow.Float32Type:
		c.physical = format.Float
	case *arrow.Float64Type:
		c.physical, c.width = format.Double, 8
	case *arrow.Date32Type:
		annotate(e, &format.DateType{}, deprecated.Date)
	case *arrow.TimestampType:
		if t.Unit != arrow.Microsecond {
			return false
		}
		c.physical, c.width = format.Int64, 8
		e.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: t.TimeZone != "", Unit: format.TimeUnit{Value: &format.MicroSeconds{}}}
		if t.TimeZone != "" { // the older annotation always means an instant
			e.ConvertedType.Set(deprecated.TimestampMicros)
		}
	case *arrow.StringType:
		c.physical = format.ByteArray
		annotate(e, &format.StringType{}, deprecated.UTF8)
	case *arrow.BinaryType:
		c.physical = format.ByteArray
	case *arrow.Decimal128Type:
		if t.Precision < 1 || t.Precision > 38 || t.Scale < 0 || t.Scale > t.Precision {
			return false
		}
		annotate(e, &format.DecimalType{Scale: t.Scale, Precision: t.Precision}, deprecated.Decimal)
		e.Scale.Set(t.Scale)
		e.Precision.Set(t.Precision)
		if t.Precision > 18 {
			c.physical, c.width = format.FixedLenByteArray, int(math.Ceil((float64(t.Precision)*math.Log2(10)+1)/8))
			e.TypeLength.Set(int32(c.width))
		} else if t.Precision > 9 {
			c.physical, c.width = format.Int64, 8
		}
	default:
		return false
	}
	e.Type.Set(c.physical)
	return true
}

func annotate(e *format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
	e.LogicalType.Value = logical
	e.ConvertedType.Set(converted)
}

// accepts checks that batches of the given schema can be written, apart from
// the fields that come as pages.
func (s *outSchema) accepts(batch *arrow.Schema, pages []*Pages) error {
	if batch.NumFields() != s.source.NumFields() {
		return fmt.Errorf("the batch has %d columns, but the file has %d", batch.NumFields(), s.source.NumFields())
	}
	for i := range batch.NumFields() {
		if got, want := batch.Field(i), s.source.Field(i); (pages == nil || pages[i] == nil) && !sameShape(got, want) {
			return fmt.Errorf("column %q is %s in the batch, but %s in the file", want.Name, got.Type, want.Type)
		}
	}
	return nil
}

// sameShape compares types, apart from the names and nullability of fields.
func sameShape(a, b arrow.Field) bool {
	x, ok := a.Type.(arrow.NestedType)
	if !ok {
		return a.Type == b.Type || arrow.TypeEqual(a.Type, b.Type)
	}
	return x.ID() == b.Type.ID() && slices.EqualFunc(x.Fields(), b.Type.(arrow.NestedType).Fields(), sameShape)
}

// size estimates the bytes that r takes before encoding.
func (s *outSchema) size(r outRows) (size int) {
	for i := range s.columns {
		size += s.columns[i].size(r)
	}
	return size
}
