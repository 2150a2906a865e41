package layout

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A Verifier holds the rows of a table's files against their statistics, as a scan understands
// those. It is safe for concurrent use.
type Verifier struct {
	scanner *Scanner
	stats   statsPlan
}

// NewVerifier returns the verifier for a snapshot's files.
func NewVerifier(st store.Store, snap *txlog.Snapshot) (_ *Verifier, err error) {
	v := &Verifier{}
	v.stats.query.want(0, "numRecords")
	logical, physical := snap.ArrowSchemas()
	partitions := PartitionsOf(snap)
	for _, f := range logical.Fields() {
		eachLeaf(nil, f, func(path []string, t arrow.DataType) {
			if stored, _ := translatePath(path, logical, physical); stored != nil && !arrow.IsNested(t.ID()) && !partitions.Has(f.Name) {
				v.stats.add(path, stored, t)
			}
		})
	}
	if v.stats.columns != nil {
		v.stats.allowPartial()
	}
	cfg := ScanConfig{Columns: [][]string{}}
	for _, f := range slices.Concat(logical.Fields(), TrackingColumns(snap)) {
		cfg.Columns = append(cfg.Columns, []string{f.Name})
	}
	v.scanner, err = NewScanner(st, snap, cfg)
	return v, err
}

// Verify reads a file, and shows visit the rows that are not deleted, with the [TrackingColumns].
// It returns the first statistic that they belie, apart from an error in reading them.
func (v *Verifier) Verify(ctx context.Context, add txlog.Add, visit func(arrow.RecordBatch)) (belied string, _ error) {
	read := func(add txlog.Add, f func(arrow.RecordBatch)) error {
		return arrays.Each(v.scanner.Read(ctx, arrays.Sequence([]txlog.Add{add})), func(b arrow.RecordBatch) error {
			f(b)
			return nil
		})
	}
	if whole := add; add.DeletionVector != nil { // a page may hold only deleted rows
		whole.DeletionVector = nil
		if err := read(whole, func(arrow.RecordBatch) {}); err != nil {
			return "", err
		}
	}
	texts := make([]string, v.stats.width())
	v.stats.query.run(add.Stats, texts)
	bounds, nulls := make([]expr.Bounds, len(v.stats.columns)), make([]int, len(v.stats.columns))
	for i, c := range v.stats.columns {
		bounds[i] = v.stats.bounds(c.path, texts)
	}
	err := read(add, func(b arrow.RecordBatch) {
		visit(b)
		for i, c := range v.stats.columns {
			values := leafOf(b, c.path)
			if nulls[i] += values.NullN(); belied == "" {
				if what := belie(values, bounds[i]); what != "" {
					belied = "column " + sqlparse.QuoteColumn(c.path) + " has " + what
				}
			}
			values.Release()
		}
	})
	if err != nil || belied != "" || add.DeletionVector != nil || strings.Contains(add.Stats, `"tightBounds":false`) {
		return belied, err // once rows were deleted, only "none" and "all" mean anything as counts
	}
	for i, c := range v.stats.columns {
		if n, err := strconv.Atoi(texts[1+numSections*i+nullCount]); err == nil && n != nulls[i] {
			return fmt.Sprintf("column %s has %d nulls, but its statistics say %d", sqlparse.QuoteColumn(c.path), nulls[i], n), nil
		}
	}
	return "", nil
}

// leafOf returns a column or struct field, which the caller must release.
func leafOf(b arrow.RecordBatch, path []string) arrow.Array {
	values := arrays.Column(b, path[0])
	values.Retain()
	for _, name := range path[1:] {
		parent := values.(*array.Struct)
		i, _ := parent.DataType().(*arrow.StructType).FieldIdx(name)
		values = arrays.Field(parent, i)
		parent.Release()
	}
	return values
}

// belie returns what some values have that the bounds of their file rule out, or "".
func belie(values arrow.Array, b expr.Bounds) string {
	switch {
	case b.NoNulls[0] && values.NullN() > 0:
		return "a null, but its statistics say that it has none"
	case b.AllNulls[0] && values.NullN() < values.Len():
		return "a value, but its statistics say that all are null"
	}
	switch values.(type) {
	case *array.Boolean:
		return outside(values, b, func(x, y bool) int { return cmp.Compare(strconv.FormatBool(x), strconv.FormatBool(y)) })
	case *array.Int8:
		return outside(values, b, cmp.Compare[int8])
	case *array.Int16:
		return outside(values, b, cmp.Compare[int16])
	case *array.Int32:
		return outside(values, b, cmp.Compare[int32])
	case *array.Int64:
		return outside(values, b, cmp.Compare[int64])
	case *array.Float32:
		return floatOutside[float32](values, b)
	case *array.Float64:
		return floatOutside[float64](values, b)
	case *array.Decimal128:
		return outside(values, b, decimal128.Num.Cmp)
	case *array.Date32:
		return outside(values, b, cmp.Compare[arrow.Date32])
	case *array.Timestamp:
		return outside(values, b, cmp.Compare[arrow.Timestamp])
	case *array.String:
		return outside(values, b, strings.Compare)
	}
	return ""
}

// floatOutside allows for writers that leave NaN out of their bounds.
func floatOutside[T float32 | float64](values arrow.Array, b expr.Bounds) string {
	for i, v := range arrays.Values[T](values) {
		if b.NoNaNs[0] && math.IsNaN(float64(v)) && values.IsValid(i) {
			return "a NaN, but its statistics say that it has none"
		}
	}
	return outside(values, b, func(v, bound T) int {
		if math.IsNaN(float64(v)) {
			return 0
		}
		return cmp.Compare(v, bound)
	})
}

func outside[T any](values arrow.Array, b expr.Bounds, compare func(v, bound T) int) string {
	type typed interface{ Value(int) T }
	for _, limit := range []struct {
		bound arrow.Array
		side  side
		name  string
	}{{b.Min, lower, "below the minimum"}, {b.Max, upper, "above the maximum"}} {
		if limit.bound == nil || limit.bound.IsNull(0) {
			continue
		}
		column, bound, valid := values.(typed), limit.bound.(typed).Value(0), arrays.Valid(values)
		for i := range values.Len() {
			if valid.Get(i) && compare(column.Value(i), bound)*int(limit.side) > 0 {
				return fmt.Sprintf("the value %.100s, which is %s in its statistics", values.ValueStr(i), limit.name)
			}
		}
	}
	return ""
}
