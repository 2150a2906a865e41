package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// Append adds rows in one commit. Appends do not conflict with each other, or where they number an
// identity column, start again by themselves.
//
// Columns are matched by name, ignoring case. Those left out get their default or generated
// value, or else NULL. A value is converted to its column's type only if that loses nothing. On any
// error nothing is committed, unless it matches [ErrOutcomeUnknown].
func (t *Table) Append(ctx context.Context, rows array.RecordReader, opts ...WriteOption) (Result, error) {
	var again replay
	defer again.file.Close()
	return t.statement(ctx, opts, func(tx *Tx, o statementOptions) (_ Result, err error) {
		source := rows
		if tx.base != nil && len(tx.base.Rules().Identities) > 0 || tx.wanted != nil && len(tx.wanted.Identities) > 0 {
			if source, err = again.keep(ctx, rows, o.byPosition); err != nil {
				return Result{}, err
			}
		}
		return tx.append(ctx, source, o)
	})
}

// Overwrite is [Table.Append] that also removes the table's rows, or with
// [ReplaceWhere] or [ReplacePartitions] some of them. It fails with [ErrConflict]
// if a concurrent commit changes what it replaces.
func (t *Table) Overwrite(ctx context.Context, rows array.RecordReader, opts ...WriteOption) (Result, error) {
	return t.statement(ctx, append([]WriteOption{Retries(0)}, opts...), func(tx *Tx, o statementOptions) (Result, error) { return tx.overwrite(ctx, rows, o) })
}

// Append is [Table.Append] within the transaction.
func (tx *Tx) Append(ctx context.Context, rows array.RecordReader, opts ...WriteOption) (Result, error) {
	o, err := forStatement(opts)
	if err != nil {
		return Result{}, err
	}
	return tx.append(ctx, rows, o)
}

func (tx *Tx) append(ctx context.Context, rows array.RecordReader, o statementOptions) (Result, error) {
	if len(o.replace) > 0 {
		return Result{}, errMisplacedOption
	}
	if err := checkReader(rows); err != nil {
		return Result{}, err
	}
	return tx.execute(ctx, rows.Schema(), func(s *statement) (record, error) {
		fit, err := s.fit(rows.Schema(), o)
		if err == nil {
			err = s.insert(arrays.Map(draw(rows), fit), nil)
		}
		if err != nil {
			return record{}, err
		}
		return s.finishWrite("Append", nil)
	})
}

// Overwrite is [Table.Overwrite] within the transaction.
func (tx *Tx) Overwrite(ctx context.Context, rows array.RecordReader, opts ...WriteOption) (Result, error) {
	o, err := forStatement(opts)
	if err != nil {
		return Result{}, err
	}
	return tx.overwrite(ctx, rows, o)
}

func (tx *Tx) overwrite(ctx context.Context, rows array.RecordReader, o statementOptions) (Result, error) {
	if err := checkReader(rows); err != nil {
		return Result{}, err
	}
	replace := o.replace
	if len(replace) > 1 {
		return Result{}, errors.New("an overwrite replaces either the rows that meet one condition or the partitions of its rows: choose one")
	}
	return tx.execute(ctx, rows.Schema(), func(s *statement) (record, error) {
		fit, err := s.fit(rows.Schema(), o)
		if err != nil {
			return record{}, err
		}
		var (
			condition *expr.Expr
			partition func(map[string]any) bool
		)
		dynamic := len(replace) > 0 && replace[0].dynamic
		switch err = s.checkRemovable("overwrite"); {
		case err != nil:
		case dynamic && len(s.snap.Metadata().PartitionColumns) == 0:
			err = errors.New("the table has no partitions to replace: overwrite all of it instead")
		case len(replace) > 0 && !dynamic:
			condition, err = s.scope.Predicate(replace[0].condition.SQL, replace[0].condition.Args...)
			if err == nil && !condition.Deterministic() {
				err = fmt.Errorf("cannot replace where %s: the condition must be deterministic", condition)
			}
		}
		if err == nil {
			err = s.insert(arrays.Map(draw(rows), fit), condition)
		}
		if err == nil && dynamic {
			partition, err = s.inNewPartitions()
		}
		if err == nil {
			err = s.change([]*clause{{action: Delete, condition: condition}}, partition)
		}
		if err != nil {
			return record{}, err
		}
		return s.finishWrite("Overwrite", condition)
	})
}

// fit returns the function that makes rows of the table from those of a schema, for which it may
// first change the table's.
func (s *statement) fit(from *arrow.Schema, o statementOptions) (func(arrow.RecordBatch) (arrow.RecordBatch, error), error) {
	named, err := s.named(from, o)
	if err == nil && o.mergeSchema {
		err = s.evolve(named)
	}
	if err != nil {
		return nil, err
	}
	to := s.schemaFor(named)
	conformer, err := expr.Fit{ByPosition: o.byPosition, Text: o.mergeSchema}.NewConformer(from, to)
	if err != nil {
		return nil, err
	}
	gate, err := s.newGate(to, false)
	return func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		b, err := conformer.Apply(b)
		if err != nil || b.NumRows() == 0 {
			return b, err
		}
		defer b.Release()
		return gate.admit(b)
	}, err
}

// named returns a schema under the names by which it is matched to the table's.
func (s *statement) named(from *arrow.Schema, o statementOptions) (*arrow.Schema, error) {
	if !o.byPosition {
		return from, nil
	}
	// Its own names may repeat, which a canonical schema does not allow.
	canonical, err := expr.Canonical(arrow.NewSchema(expr.NameByPosition(from.Fields(), s.schema.Fields()), nil))
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(expr.NameByPosition(canonical.Fields(), s.schema.Fields()), nil), nil
}

// insert writes new rows. All must meet the condition, if there is one.
func (s *statement) insert(rows arrays.Batches, condition *expr.Expr) error {
	partitions := layout.PartitionsOf(s.snap)
	err := arrays.Each(rows, func(b arrow.RecordBatch) error {
		if condition != nil {
			stored := partitions.AsStored(b)
			defer stored.Release()
			if stray, err := firstNotTrue(stored, condition); err != nil || stray >= 0 {
				return cmp.Or(err, fmt.Errorf("some rows, with %s, do not meet the condition %s: leave them out or widen it",
					expr.ShowRow(stored, condition.TopColumns(), max(stray, 0)), condition))
			}
		}
		s.res.Inserted += b.NumRows()
		return s.write(b)
	})
	if err != nil {
		return err
	}
	return s.closeData(true)
}

// inNewPartitions returns a test of whether the statement has written to a partition.
func (s *statement) inNewPartitions() (func(map[string]any) bool, error) {
	values, err := layout.PartitionsOf(s.snap).Values(txlog.BatchOf(s.adds...))
	if err != nil {
		return nil, err
	}
	written := map[string]bool{}
	for i := range s.adds {
		written[layout.PartitionKey(layout.PartitionMap(values, i))] = true
	}
	return func(partition map[string]any) bool { return written[layout.PartitionKey(partition)] }, nil
}

func (s *statement) finishWrite(mode string, condition *expr.Expr) (record, error) {
	if err := s.finish(); err != nil {
		return record{}, err
	}
	res := s.res
	res.Metrics = map[string]int64{"numFiles": res.Files, "numOutputRows": res.Rows, "numOutputBytes": res.Bytes}
	parameters := map[string]string{"mode": mode, "partitionBy": jsonList(s.snap.Metadata().PartitionColumns)}
	if mode == "Overwrite" {
		res.Metrics["numRemovedFiles"], res.Metrics["numRemovedBytes"] = res.RemovedFiles, res.RemovedBytes
	}
	if condition != nil {
		parameters["predicate"] = condition.String()
		maps.Copy(res.Metrics, map[string]int64{"numDeletedRows": res.Deleted, "numCopiedRows": res.Copied, "numAddedChangeFiles": int64(len(s.feed.files))})
	}
	return newRecord("WRITE", parameters, res), nil
}
