package input

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/decimals"
	"github.com/siltlake/silt/internal/sqlparse"
)

// UniteStored returns the columns of files that are to be read as they are stored: those of
// earlier, then those that only next has. What both have must agree in name and type.
func UniteStored(earlier, next []arrow.Field) ([]arrow.Field, error) {
	return uniter{exact: true}.uniteFields(nil, earlier, next)
}

// A uniter merges schemas. Unless it is exact, it widens types and ignores the case of names.
type uniter struct{ exact bool }

// uniteFields returns the fields of earlier, then those that only next has. A
// field that either lacks is nullable.
func (u uniter) uniteFields(path []string, earlier, next []arrow.Field) ([]arrow.Field, error) {
	index := make(map[string]int, len(earlier))
	union := slices.Clone(earlier)
	for i, f := range earlier {
		index[strings.ToLower(f.Name)] = i
		union[i].Nullable = true
	}
	for _, f := range next {
		i, ok := index[strings.ToLower(f.Name)]
		if !ok {
			f.Nullable = true
			union = append(union, f)
			continue
		}
		var err error
		if union[i], err = u.uniteField(path, earlier[i], f); err != nil {
			return nil, err
		}
	}
	return union, nil
}

func (u uniter) uniteField(parent []string, earlier, next arrow.Field) (_ arrow.Field, err error) {
	if u.exact && earlier.Name != next.Name {
		return earlier, fmt.Errorf("column %s is spelled %s in the files before; rename one", sqlparse.QuoteColumn(append(slices.Clip(parent), next.Name)), earlier.Name)
	}
	earlier.Nullable = earlier.Nullable || next.Nullable
	earlier.Type, err = u.uniteTypes(append(slices.Clip(parent), earlier.Name), earlier.Type, next.Type)
	return earlier, err
}

func (u uniter) uniteTypes(path []string, a, b arrow.DataType) (arrow.DataType, error) {
	both := func(id arrow.Type) bool { return a.ID() == id && b.ID() == id }
	switch {
	case b.ID() == arrow.NULL && !u.exact, arrow.TypeEqual(a, b):
		return a, nil
	case a.ID() == arrow.NULL && !u.exact:
		return b, nil
	case both(arrow.STRUCT) && !arrays.IsVariant(a) && !arrays.IsVariant(b):
		fields, err := u.uniteFields(path, a.(*arrow.StructType).Fields(), b.(*arrow.StructType).Fields())
		if err != nil {
			return nil, err
		}
		return arrow.StructOf(fields...), nil
	case both(arrow.LIST):
		element, err := u.uniteField(path, a.(*arrow.ListType).ElemField(), b.(*arrow.ListType).ElemField())
		if err != nil {
			return nil, err
		}
		return arrow.ListOfField(element), nil
	case both(arrow.MAP):
		entry, err := u.uniteTypes(path, a.(*arrow.MapType).Elem(), b.(*arrow.MapType).Elem())
		if err != nil {
			return nil, err
		}
		return arrow.MapOfFields(entry.(*arrow.StructType).Field(0), entry.(*arrow.StructType).Field(1)), nil
	}
	if t := uniteNumbers(a, b); t != nil && !u.exact {
		return t, nil
	}
	return nil, fmt.Errorf("column %s is %s here but %s in the files before; cast one to the other's type",
		sqlparse.QuoteColumn(path), arrays.TypeName(b), arrays.TypeName(a))
}

// integerDigits is the precision of a decimal that holds each integer type.
var integerDigits = map[arrow.Type]int32{arrow.INT8: 3, arrow.INT16: 5, arrow.INT32: 10, arrow.INT64: 19}

// uniteNumbers returns the type for two different types of number, or nil. The
// rare value that it cannot hold exactly is refused when it is read.
func uniteNumbers(a, b arrow.DataType) arrow.DataType {
	x, y := asDecimal(a), asDecimal(b)
	isFloat := func(t arrow.DataType) bool { return arrow.IsFloating(t.ID()) }
	isInt := func(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) }
	switch {
	case isInt(a) && isInt(b) && x.Precision > y.Precision:
		return a
	case isInt(a) && isInt(b):
		return b
	case x != nil && y != nil:
		scale := max(x.Scale, y.Scale)
		whole := max(x.Precision-x.Scale, y.Precision-y.Scale)
		return &arrow.Decimal128Type{Precision: min(whole+scale, decimals.MaxPrecision), Scale: scale}
	case (isFloat(a) || isInt(a)) && (isFloat(b) || isInt(b)):
		return arrow.PrimitiveTypes.Float64
	}
	return nil
}

func asDecimal(t arrow.DataType) *arrow.Decimal128Type {
	if digits, ok := integerDigits[t.ID()]; ok {
		return &arrow.Decimal128Type{Precision: digits}
	}
	d, _ := t.(*arrow.Decimal128Type)
	return d
}
