package layout

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// ScanConfig says which columns and rows a [Scanner] reads.
type ScanConfig struct {
	Columns   [][]string                // paths of logical names; nil for all
	Filter    *expr.Expr                // nil for all rows
	Partition func(map[string]any) bool // nil for all partitions

	// Extra columns, which files may have beside the table's, follow those of Columns.
	// With Positions, a BIGINT that holds each row's [Position] comes last.
	Extra     []arrow.Field
	Positions bool

	// PagesFor is a writer whose columns the scan's begin with. Those that it can take as they are
	// stored are then void in a [Batch], which is fit only for its [Writer.WriteBatch].
	PagesFor *Writer
}

// A Scanner reads the data files of one snapshot. It is safe for concurrent use.
type Scanner struct {
	ScanConfig
	store             store.Store
	snap              *txlog.Snapshot
	logical, physical *arrow.Schema
	partitions        *Partitions
	schema            *arrow.Schema

	// The scan's columns are those of the result, then those that only the
	// filter needs. Fields and stored describe the ones that files hold.
	columns        []scanColumn
	fields, stored []arrow.Field
	steps          []step
	stats          *statsPlan
	byPartition    *expr.Expr // the filter, and what it implies for generated partition columns
}

type scanColumn struct {
	arrow.Field
	partition int // index into partitions, or -1
	field     int // otherwise, index into fields, or -1 for positions
	tracking  int // which of the tracking columns it is
	lastUse   int // the last step that needs it, or beyond all if the result does
}

// A step is part of the filter. Each runs on the rows that the one before it
// left, and so reads its columns only there.
type step struct {
	*expr.Expr
	index   int
	columns []int
	schema  *arrow.Schema
	perFile bool // it has one value for all rows of a file
}

// NewScanner prepares a scan. It does no I/O.
func NewScanner(st store.Store, snap *txlog.Snapshot, cfg ScanConfig) (*Scanner, error) {
	s := &Scanner{ScanConfig: cfg, store: st, snap: snap, partitions: PartitionsOf(snap)}
	s.logical, s.physical = Selectable(snap)
	result, err := selectPaths(s.logical, cfg.Columns)
	if err != nil {
		return nil, err
	}
	if cfg.Columns == nil {
		for i := range snap.Schema().Fields {
			result.children = append(result.children, &selection{index: i, whole: true})
		}
	}
	for _, sel := range result.children {
		s.addColumn(sel)
	}
	for _, f := range cfg.Extra {
		s.columns = append(s.columns, scanColumn{Field: f, partition: -1, field: len(s.fields)})
		s.fields, s.stored = append(s.fields, f), append(s.stored, f)
	}
	if cfg.Positions {
		s.columns = append(s.columns, scanColumn{Field: arrow.Field{Name: PositionColumn, Type: arrow.PrimitiveTypes.Int64}, partition: -1, field: -1})
	}
	for i := range s.columns {
		s.columns[i].lastUse = math.MaxInt
	}
	s.schema = s.schemaOf(arrays.UpTo[int](len(s.columns)))
	if cfg.Filter != nil {
		s.stats, s.byPartition, err = s.planStats(), s.planPartitions(), s.planSteps()
	}
	return s, err
}

// Schema returns the schema of the batches that the scan yields.
func (s *Scanner) Schema() *arrow.Schema { return s.schema }

func (s *Scanner) addColumn(sel *selection) int {
	c := scanColumn{Field: sel.narrow(s.logical.Field(sel.index)), tracking: s.tracking(sel.index)}
	if c.partition = s.partitions.index(c.Name); c.partition < 0 {
		c.field = len(s.fields)
		s.fields = append(s.fields, c.Field)
		s.stored = append(s.stored, sel.narrow(s.physical.Field(sel.index)))
	}
	s.columns = append(s.columns, c)
	return len(s.columns) - 1
}

// tracking says which tracking column has an index in the schema, if any.
func (s *Scanner) tracking(index int) int {
	return max(index+1-len(s.snap.Schema().Fields), notTracking)
}

// isTracking reports whether a path is that of a tracking column. Statistics know only those of
// its values that files hold.
func (s *Scanner) isTracking(path []string) bool {
	return s.tracking(s.logical.FieldIndices(path[0])[0]) != notTracking
}

func (s *Scanner) planPartitions() *expr.Expr {
	var generated []expr.Generated
	for name, sql := range s.snap.Rules().Generated {
		if i := s.partitions.index(name); i >= 0 {
			if value, err := expr.Compile(s.logical, sql); err == nil {
				generated = append(generated, expr.Generated{Field: s.partitions.schema.Field(i), Value: value})
			}
		}
	}
	if generated == nil {
		return s.Filter
	}
	return expr.And(s.Filter, s.Filter.Implied(generated))
}

func (s *Scanner) schemaOf(columns []int) *arrow.Schema {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = s.columns[c].Field
	}
	return arrow.NewSchema(fields, nil)
}

// planSteps keeps the order of the filter's terms, because an earlier one may
// guard a later one against an error.
func (s *Scanner) planSteps() error {
	needed, err := selectPaths(s.logical, s.Filter.Columns())
	if err != nil {
		return err
	}
	byName := map[string]int{}
	for _, sel := range needed.children {
		field := sel.narrow(s.logical.Field(sel.index))
		i := slices.IndexFunc(s.columns, func(c scanColumn) bool { return c.Name == field.Name && arrow.TypeEqual(c.Type, field.Type) })
		if i < 0 {
			i = s.addColumn(sel)
		}
		byName[field.Name] = i
	}
	for _, term := range s.Filter.Conjuncts() {
		next := step{Expr: term, index: len(s.steps), perFile: term.Deterministic()}
		for _, path := range term.Columns() {
			next.columns = append(next.columns, byName[path[0]])
			next.perFile = next.perFile && s.columns[byName[path[0]]].partition >= 0
		}
		slices.Sort(next.columns)
		next.columns = slices.Compact(next.columns)
		next.schema = s.schemaOf(next.columns)
		if n := len(s.steps); n > 0 && slices.Equal(s.steps[n-1].columns, next.columns) && s.steps[n-1].perFile == next.perFile {
			s.steps[n-1].Expr = expr.And(s.steps[n-1].Expr, term)
		} else {
			s.steps = append(s.steps, next)
			for _, i := range next.columns {
				s.columns[i].lastUse = max(s.columns[i].lastUse, next.index)
			}
		}
	}
	return nil
}
