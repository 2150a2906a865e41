package layout

import (
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// An Analyzer gives existing files the statistics that a [Writer] would. It is safe for
// concurrent use.
type Analyzer struct {
	snap    *txlog.Snapshot
	format  statsFormat
	leaves  [][]string // physical: the primitive ones that have statistics
	scanner *Scanner
	stored  *arrow.Schema
}

// NewAnalyzer returns the analyzer for a table's files.
func NewAnalyzer(st store.Store, snap *txlog.Snapshot) (*Analyzer, error) {
	return newAnalyzer(st, snap, nil)
}

func newAnalyzer(st store.Store, snap *txlog.Snapshot, extra [][]string) (*Analyzer, error) {
	cfg, err := WriterConfigOf(snap)
	if err != nil {
		return nil, err
	}
	cfg.ExtraStats = append(cfg.ExtraStats, extra...)
	a := &Analyzer{snap: snap, format: newStatsFormat(cfg)}
	var stored []arrow.Field
	columns, partitions, leaf := [][]string{}, PartitionsOf(snap), 0
	for i, f := range cfg.Physical.Fields() {
		name, wanted := cfg.Schema.Field(i).Name, false
		if partitions.Has(name) {
			continue
		}
		eachLeaf(nil, f, func(path []string, t arrow.DataType) {
			covered := a.format.covers(leaf, path)
			if wanted, leaf = wanted || covered, leaf+1; covered && !arrow.IsNested(t.ID()) {
				a.leaves = append(a.leaves, path)
			}
		})
		// Those left out all follow the leading leaves, which so keep their numbers.
		if wanted {
			columns, stored = append(columns, []string{name}), append(stored, f)
		}
	}
	a.stored = arrow.NewSchema(stored, nil)
	a.scanner, err = NewScanner(st, snap, ScanConfig{Columns: columns})
	return a, err
}

// eachLeaf visits what statistics count as columns, in their order.
func eachLeaf(parent []string, f arrow.Field, visit func(path []string, t arrow.DataType)) {
	path := append(slices.Clip(parent), f.Name)
	if s, ok := f.Type.(*arrow.StructType); ok && !arrays.IsVariant(s) {
		for _, child := range s.Fields() {
			eachLeaf(path, child, visit)
		}
	} else if f.Type.ID() != arrow.NULL {
		visit(path, f.Type)
	}
}

// Incomplete returns a test of whether a file's statistics lack the number of rows, or say
// nothing of one of some columns. Those are physical paths, or nil for all that should have any.
func (a *Analyzer) Incomplete(columns [][]string) func(stats string) bool {
	if columns == nil {
		columns = a.leaves
	}
	var query statsQuery
	query.want(len(columns), "numRecords")
	for i, path := range columns {
		query.want(i, append([]string{sectionNames[nullCount]}, path...)...)
	}
	return func(stats string) bool {
		found := make([]string, len(columns)+1)
		query.run(stats, found)
		return slices.Contains(found, "") || slices.Contains(found, "null")
	}
}

// Analyze reads a file, and returns its action with new statistics. They take in deleted rows,
// which a later version may restore, and the columns by which it is Z-ordered.
func (a *Analyzer) Analyze(ctx context.Context, add txlog.Add) (_ txlog.Add, err error) {
	schema, _ := a.snap.ArrowSchemas()
	if ordered := ZOrderColumns(schema, add); ordered != nil {
		if a, err = newAnalyzer(a.scanner.store, a.snap, ordered); err != nil {
			return add, err
		}
	}
	rows, err := CountStoredRows(ctx, a.scanner.store, add.Path)
	var columns []parquet.ColumnStats
	if err == nil && a.stored.NumFields() > 0 {
		columns, err = a.measure(ctx, add)
	}
	if err != nil {
		return add, err
	}
	if add.Stats = a.format.json(rows, columns); add.DeletionVector != nil {
		changes := add.DataChange
		add = WithDeletionVector(add, add.DeletionVector, rows)
		add.DataChange = changes
	}
	return add, nil
}

func (a *Analyzer) measure(ctx context.Context, add txlog.Add) ([]parquet.ColumnStats, error) {
	w, err := parquet.NewWriter(io.Discard, a.stored, parquet.WriterOptions{Codec: "uncompressed"})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	add.DeletionVector = nil
	if err := arrays.Each(a.scanner.Read(ctx, arrays.Sequence([]txlog.Add{add})), w.Write); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, fileError(add.Path, err)
	}
	return w.Stats(), nil
}
