package table

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A ScanOption narrows a scan.
type ScanOption func(*scanOptions) error

type scanOptions struct {
	layout.ScanConfig
	schema *arrow.Schema
	limit  int64 // negative for none
}

// Columns selects columns, in this order. Names ignore case. "a.b" selects the
// struct a with only its field b, also where a is a list or map of structs; a
// name that has a dot in it goes between backquotes.
//
// A table with delta.enableRowTracking also has the columns _row_id and
// _row_commit_version, which only a scan that names them gets.
func Columns(names ...string) ScanOption {
	return func(o *scanOptions) error {
		if o.Columns == nil {
			o.Columns = [][]string{}
		}
		for _, name := range names {
			path, err := sqlparse.ParseName(name)
			if err != nil {
				return err
			}
			o.Columns = append(o.Columns, path)
		}
		return nil
	}
}

// Where keeps the rows for which a Spark SQL condition is true. Each ? in it
// stands for the next of args, which are values and never SQL. With several
// conditions, all must hold.
func Where(condition string, args ...any) ScanOption {
	return func(o *scanOptions) error {
		filter, err := expr.Predicate(o.schema, condition, args...)
		if err != nil {
			return err
		}
		if o.Filter != nil {
			filter = expr.And(o.Filter, filter)
		}
		o.Filter = filter
		return nil
	}
}

// WherePartition keeps the files for whose partition values keep returns true.
// It gets them by column name, as Go values of the columns' types, with nil for
// NULL. It is called on the goroutine that runs the scan's loop.
func WherePartition(keep func(values map[string]any) bool) ScanOption {
	return func(o *scanOptions) error {
		earlier := o.Partition
		o.Partition = func(values map[string]any) bool { return (earlier == nil || earlier(values)) && keep(values) }
		return nil
	}
}

// Limit ends the scan after n rows.
func Limit(n int64) ScanOption {
	return func(o *scanOptions) error {
		if o.limit = n; n < 0 {
			return errors.New("the limit is negative: leave it out to read every row")
		}
		return nil
	}
}

// Scan yields the snapshot's rows as Arrow batches; see [Plan.Scan].
func (s *Snapshot) Scan(ctx context.Context, opts ...ScanOption) iter.Seq2[arrow.RecordBatch, error] {
	p, err := s.Plan(opts...)
	if err != nil {
		return arrays.Failure[arrow.RecordBatch](err)
	}
	return p.Scan(ctx)
}

// A Plan is a scan whose options have been checked. It can be run many times.
type Plan struct {
	snap    *Snapshot
	scanner *layout.Scanner
	limit   int64
}

// Plan prepares a scan without reading anything.
func (s *Snapshot) Plan(opts ...ScanOption) (*Plan, error) {
	o := scanOptions{limit: -1}
	o.schema, _ = layout.Selectable(s.log)
	for _, opt := range opts {
		if err := opt(&o); err != nil {
			return nil, err
		}
	}
	scanner, err := layout.NewScanner(s.table.log.Store(), s.log, o.ScanConfig)
	if err == nil {
		err = s.note(o.ScanConfig)
	}
	if err != nil {
		return nil, err
	}
	return &Plan{snap: s, scanner: scanner, limit: o.limit}, nil
}

// Schema returns the schema of the batches.
func (p *Plan) Schema() *arrow.Schema { return p.scanner.Schema() }

// Scan yields the rows, file by file and in the order that each file has them,
// while decoding ahead on all cores. An error ends the sequence.
//
// A batch's memory is reused once the loop moves on. To keep a batch or one of
// its arrays, call its Retain method; strings taken from it are always safe.
func (p *Plan) Scan(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		left := p.limit
		if left == 0 {
			return
		}
		for batch, err := range p.scanner.Read(ctx, p.scanner.Files(ctx, new(layout.Skipped))) {
			if err == nil && left > 0 {
				if batch.NumRows() >= left {
					last := batch.NewSlice(0, left)
					defer last.Release()
					yield(last, nil)
					return
				}
				left -= batch.NumRows()
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

// A File is a data file of a table.
type File struct {
	Path        string // within the table, unless the log gives an absolute one
	Size        int64
	Rows        int64 // not counting deleted ones; -1 if it has no statistics
	DeletedRows int64
	Modified    time.Time
	Partition   map[string]any // as [WherePartition] gets it
}

// Files yields the files that the scan would open.
func (p *Plan) Files(ctx context.Context) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		partitions := layout.PartitionsOf(p.snap.log)
		for add, err := range p.scanner.Files(ctx, new(layout.Skipped)) {
			var values arrow.RecordBatch
			if err == nil {
				values, err = partitions.Values(txlog.BatchOf(add))
			}
			if err != nil {
				yield(File{}, err)
				return
			}
			f := File{
				Path: store.Unescape(add.Path), Size: add.Size, Rows: -1,
				Modified: time.UnixMilli(add.ModificationTime).UTC(), Partition: layout.PartitionMap(values, 0),
			}
			if add.DeletionVector != nil {
				f.DeletedRows = add.DeletionVector.Cardinality
			}
			if n, ok := add.NumRecords(); ok {
				f.Rows = n - f.DeletedRows
			}
			if !yield(f, nil) {
				return
			}
		}
	}
}

// An Explanation counts the files, row groups, pages and rows that a scan skips.
type Explanation = layout.Skipped

// Explain works out what the scan would skip, from the log, footers and page
// indexes. It takes no account of a limit.
func (p *Plan) Explain(ctx context.Context) (Explanation, error) {
	var e Explanation
	err := p.scanner.Explain(ctx, p.scanner.Files(ctx, &e), &e)
	return e, err
}
