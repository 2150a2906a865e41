package layout

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/txlog"
)

// WriterConfigOf returns the configuration for adding files to a snapshot.
func WriterConfigOf(snap *txlog.Snapshot) (WriterConfig, error) {
	m := snap.Metadata()
	cfg := WriterConfig{PartitionBy: m.PartitionColumns, Properties: m.Configuration, DeletionVectors: snap.Protocol().Supports("deletionVectors")}
	cfg.Schema, cfg.Physical = snap.ArrowSchemas()
	clustering, err := snap.ClusteringColumns()
	for _, physical := range clustering {
		if logical, _ := translatePath(physical, cfg.Physical, cfg.Schema); logical != nil {
			cfg.ExtraStats = append(cfg.ExtraStats, logical)
		}
	}
	// What another engine clusters by, and Silt cannot, should not stop writes.
	if order, err := NewOrder(cfg.Schema, Order{Columns: cfg.ExtraStats}.Names()); err == nil {
		cfg.Order = order
	}
	return cfg, err
}

// translatePath follows a path through the structs of one schema, and returns
// it and its type as a schema of the same shape has them, or nil.
func translatePath(path []string, from, to *arrow.Schema) (translated []string, typ arrow.DataType) {
	source, target := from.Fields(), to.Fields()
	for _, name := range path {
		i := fieldNamed(source, name)
		if i < 0 {
			return nil, nil
		}
		translated, typ = append(translated, target[i].Name), target[i].Type
		if source, target = innerFields(source[i].Type), innerFields(typ); typ.ID() != arrow.STRUCT {
			source = nil
		}
	}
	return translated, typ
}
