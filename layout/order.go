package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/txlog"
)

// MaxOrderColumns is the most columns in an [Order].
const MaxOrderColumns = 4

// The marks of a clustered file, as Spark has them.
const (
	liquid         = "liquid"
	tagCube        = "ZCUBE_ID"
	tagCubeColumns = "ZCUBE_ZORDER_BY"
)

// An Order puts rows side by side that are alike in some columns, by following a curve through the
// space of their values. The files that are written in one such order are a cube.
type Order struct {
	Columns [][]string // paths of logical names; none for no order
	Z       bool       // the Z-order curve, instead of liquid clustering's Hilbert curve
}

// OrderOf returns the order by which a table is clustered.
func OrderOf(snap *txlog.Snapshot) (Order, error) {
	columns, err := snap.ClusteringColumns()
	if err != nil {
		return Order{}, err
	}
	var o Order
	logical, physical := snap.ArrowSchemas()
	for _, stored := range columns {
		path, _ := translatePath(stored, physical, logical)
		if path == nil {
			return Order{}, fmt.Errorf("the table is clustered by %s, but has no such column: cluster it by others", sqlparse.QuoteColumn(stored))
		}
		o.Columns = append(o.Columns, path)
	}
	return o, nil
}

// NewOrder returns the order by some columns, which are named as in SQL.
func NewOrder(schema *arrow.Schema, columns []string) (Order, error) {
	var o Order
	if len(columns) > MaxOrderColumns {
		return o, fmt.Errorf("each column weakens the others, so the limit is %d: leave some out", MaxOrderColumns)
	}
	for _, name := range columns {
		given, err := sqlparse.ParseName(name)
		if err == nil {
			_, err = selectPaths(schema, [][]string{given})
		}
		if err != nil {
			return o, err
		}
		switch path, t := translatePath(given, schema, schema); {
		case path == nil:
			return o, fmt.Errorf("%s is within a list or map, so a row has no one value of it", name)
		case arrow.IsNested(t.ID()) || t.ID() == arrow.NULL:
			return o, fmt.Errorf("%s is %s, of which files keep no range: name a column or field of a primitive type", name, arrays.TypeName(t))
		case slices.ContainsFunc(o.Columns, func(other []string) bool { return slices.Equal(other, path) }):
			return o, errors.New(name + " is named twice")
		default:
			o.Columns = append(o.Columns, path)
		}
	}
	return o, nil
}

// Names returns the columns as SQL names them.
func (o Order) Names() []string {
	names := make([]string, len(o.Columns))
	for i, path := range o.Columns {
		names[i] = sqlparse.QuoteColumn(path)
	}
	return names
}

func (o Order) provider() string {
	if o.Z {
		return ""
	}
	return liquid
}

// MarkCube records that some files were written in this order together.
func (o Order) MarkCube(adds []txlog.Add) {
	columns, _ := json.Marshal(o.Names()) // cannot fail for strings
	tags := map[string]string{tagCube: uuid.NewString(), tagCubeColumns: string(columns)}
	for i := range adds {
		adds[i].Tags, adds[i].ClusteringProvider = tags, o.provider()
	}
}

// CubeOf returns the id of a file's cube, or "" if it is in none of this order.
func (o Order) CubeOf(add txlog.Add) string {
	if columns := cubeColumns(add); add.ClusteringProvider != o.provider() || columns == nil || !slices.Equal(columns, o.Names()) {
		return ""
	}
	return add.Tags[tagCube]
}

func cubeColumns(add txlog.Add) (names []string) {
	if json.Unmarshal([]byte(add.Tags[tagCubeColumns]), &names) != nil {
		return nil
	}
	return names
}

// ZOrderColumns returns those by which a file is Z-ordered, if the table still has them all.
func ZOrderColumns(schema *arrow.Schema, add txlog.Add) [][]string {
	o, err := NewOrder(schema, cubeColumns(add))
	if err != nil || add.ClusteringProvider != "" {
		return nil
	}
	return o.Columns
}

// KeepCube puts files that hold the rows of another, in the same order, into its cube.
func KeepCube(from txlog.Add, adds []txlog.Add) {
	if from.Tags[tagCube] == "" {
		return
	}
	tags := map[string]string{tagCube: from.Tags[tagCube], tagCubeColumns: from.Tags[tagCubeColumns]}
	for i := range adds {
		adds[i].Tags, adds[i].ClusteringProvider = tags, from.ClusteringProvider
	}
}
