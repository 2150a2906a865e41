package layout

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// HoldsDroppedColumns reports whether a data file has a column or field that the table has not.
func HoldsDroppedColumns(ctx context.Context, st store.Store, snap *txlog.Snapshot, uri string) (bool, error) {
	if snap.ColumnMapping() == txlog.MappingNone {
		return false, nil // without it, none can be dropped
	}
	handle, f, err := openParquet(ctx, st, uri)
	if err != nil {
		return false, fileError(uri, err)
	}
	defer handle.Close()
	stored, err := f.Schema()
	if err != nil {
		return true, nil // a type that Delta lacks is in none of the table's columns
	}
	_, physical := Selectable(snap)
	// Spark leaves its change feed's column in data files.
	return exceeds(arrow.StructOf(stored.Fields()...), arrow.StructOf(append(physical.Fields(), ChangeType)...)), nil
}

// exceeds reports whether a type has a field, at any depth, that another lacks.
func exceeds(t, other arrow.DataType) bool {
	switch t := t.(type) {
	case *arrow.StructType:
		known, ok := other.(*arrow.StructType)
		return ok && !arrays.IsVariant(known) && slices.ContainsFunc(t.Fields(), func(f arrow.Field) bool {
			i := fieldNamed(known.Fields(), f.Name)
			return i < 0 || exceeds(f.Type, known.Field(i).Type)
		})
	case arrow.ListLikeType:
		known, ok := other.(arrow.ListLikeType)
		return ok && exceeds(t.Elem(), known.Elem())
	}
	return false
}
