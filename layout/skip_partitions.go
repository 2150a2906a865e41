package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/structs"
	"github.com/siltlake/silt/txlog"
)

// Partitions reads the partition values of a table's files.
type Partitions struct {
	schema   *arrow.Schema
	physical []string
}

// PartitionsOf returns the partition columns of a snapshot.
func PartitionsOf(snap *txlog.Snapshot) *Partitions {
	logical, physical := snap.ArrowSchemas()
	var (
		p      Partitions
		fields []arrow.Field
	)
	for _, name := range snap.Metadata().PartitionColumns {
		i := slices.IndexFunc(snap.Schema().Fields, func(f txlog.Field) bool { return strings.EqualFold(f.Name, name) })
		fields, p.physical = append(fields, logical.Field(i)), append(p.physical, physical.Field(i).Name)
	}
	p.schema = arrow.NewSchema(fields, nil)
	return &p
}

// Len returns the number of partition columns.
func (p *Partitions) Len() int { return len(p.physical) }

// Has reports whether a column, in the schema's spelling, is a partition column.
func (p *Partitions) Has(column string) bool { return p.index(column) >= 0 }

func (p *Partitions) index(column string) int {
	if found := p.schema.FieldIndices(column); len(found) > 0 {
		return found[0]
	}
	return -1
}

// Values returns a row of partition values for each file.
func (p *Partitions) Values(files *txlog.FileBatch) (arrow.RecordBatch, error) {
	columns := make([]arrow.Array, len(p.physical))
	for i := range columns {
		var err error
		if columns[i], err = p.column(files, i); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(p.schema, columns, int64(files.Len())), nil
}

func (p *Partitions) column(files *txlog.FileBatch, i int) (arrow.Array, error) {
	field := p.schema.Field(i)
	values, err := ParsePartitionValues(files.PartitionValues(p.physical[i]), field.Type)
	if err != nil {
		return nil, fmt.Errorf("partition column %s: %w", field.Name, err)
	}
	return values, nil
}

// AsStored returns rows as they will be read back, with NULL for an empty partition value.
func (p *Partitions) AsStored(b arrow.RecordBatch) arrow.RecordBatch {
	columns := slices.Clone(b.Columns())
	for i, column := range columns {
		if !p.Has(b.ColumnName(i)) || !arrow.IsBaseBinary(column.DataType().ID()) {
			column.Retain()
			continue
		}
		offsets, rows := arrays.Offsets(column), arrays.UpTo[int32](column.Len())
		for row := range rows {
			if offsets[row] == offsets[row+1] {
				rows[row] = -1
			}
		}
		columns[i] = arrays.Take(column, rows)
	}
	return arrays.MakeBatch(b.Schema(), int(b.NumRows()), columns...)
}

// PartitionMap returns a row of [Partitions.Values] as Go values by column name.
func PartitionMap(values arrow.RecordBatch, row int) map[string]any {
	m := make(map[string]any, values.NumCols())
	for i, column := range values.Columns() {
		m[values.ColumnName(i)] = structs.Value(column, row)
	}
	return m
}

// PartitionKey returns a text that is the same for equal values from [PartitionMap]. What the log
// has will not do, since engines spell one value in several ways.
func PartitionKey(values map[string]any) string { return fmt.Sprintf("%#v", values) }
