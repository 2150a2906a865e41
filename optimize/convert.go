package optimize

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/input"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// ConvertOptions adjust [Convert].
type ConvertOptions struct {
	// PartitionBy gives types to the columns of folders such as day=2024-03-01. One that it leaves
	// out has the type that the files give it, or else is a STRING.
	PartitionBy []arrow.Field

	Properties map[string]string
}

// ConvertResult describes a converted table, which is at version 0.
type ConvertResult struct {
	Files, Rows, Bytes int64
	PartitionBy        []string
	NestedTables       []string // folders that were left out, being tables of their own

	// Maintenance is as in [table.Result]: the table stands.
	Maintenance error
}

// A ConvertError names a file that cannot be part of the table as it is.
type ConvertError struct {
	File string // within the folder
	Err  error
}

func (e *ConvertError) Error() string {
	return fmt.Sprintf("cannot convert %s: %v; move or replace that file, or else write the rows to a new table", e.File, e.Err)
}

func (e *ConvertError) Unwrap() error { return e.Err }

// Convert makes a table of a folder of Parquet files, by writing a log beside them. It changes
// none of the files, and after an error it has written nothing. If the folder is a table already,
// the error matches [table.ErrExists].
//
// The table has every column of any file, and all allow NULL. Names that begin with _ or . are
// left out. Nothing else may write to the folder meanwhile, or afterwards except as to a table.
func Convert(ctx context.Context, location string, opts ConvertOptions) (ConvertResult, error) {
	log, err := vacantLog(ctx, location)
	if err != nil {
		return ConvertResult{}, err
	}
	st := log.Store()
	if owner, ok := input.OwningTable(st.Location()); ok && owner != st.Location() {
		return ConvertResult{}, fmt.Errorf("%s is a partition of the table %s, whose files also hold rows that were removed: clone that instead", st.Location(), owner)
	}
	files, nested, err := findParquet(ctx, st)
	if err != nil {
		return ConvertResult{}, err
	}
	columns, err := mergeColumns(ctx, st, files)
	if err != nil {
		return ConvertResult{}, err
	}
	partitions, err := typePartitions(files[0].partitionBy, columns, opts.PartitionBy)
	if err != nil {
		return ConvertResult{}, err
	}
	draft, err := draftOver(log, columns, partitions, opts.Properties)
	if err != nil {
		return ConvertResult{}, err
	}
	adds, err := adoptFiles(ctx, st, draft, files, partitions)
	if err != nil {
		return ConvertResult{}, err
	}

	res := ConvertResult{Files: int64(len(adds)), PartitionBy: draft.Metadata().PartitionColumns, NestedTables: nested}
	for _, add := range adds {
		rows, _ := add.NumRecords()
		res.Rows, res.Bytes = res.Rows+rows, res.Bytes+add.Size
	}
	count := strconv.Itoa(len(adds))
	committed, err := log.Commit(ctx, nil, txlog.Transaction{
		Operation:  "CONVERT",
		Parameters: map[string]string{"numFiles": count, "partitionedBy": jsonList(res.PartitionBy...), "collectStats": "true", "sourceFormat": "parquet"},
		Metrics:    map[string]string{"numConvertedFiles": count},
		Protocol:   new(draft.Protocol()), Metadata: new(draft.Metadata()), Adds: adds,
	})
	if err != nil {
		return ConvertResult{}, err
	}
	res.Maintenance = committed.Maintenance
	return res, nil
}

// mergeColumns returns the columns of all files, and notes in each file which of the partition
// columns it stores.
func mergeColumns(ctx context.Context, st store.Store, files []foundFile) (columns []arrow.Field, _ error) {
	// Footers are read ahead in groups, but merged in order, so that the result is always the same.
	for group := range slices.Chunk(files, 16*storeCalls) {
		own, errs := make([][]arrow.Field, len(group)), make([]error, len(group))
		err := parallel.Limited(ctx, storeCalls, len(group), func(ctx context.Context, i int) error {
			own[i], errs[i] = layout.StoredColumns(ctx, st, store.Escape(group[i].Name))
			return nil
		})
		if err != nil {
			return nil, err
		}
		for i, err := range errs {
			if err == nil {
				columns, err = input.UniteStored(columns, own[i])
			}
			if err != nil {
				return nil, &ConvertError{group[i].Name, err}
			}
			for _, name := range group[i].partitionBy {
				group[i].stored = append(group[i].stored, indexOfColumn(own[i], name) >= 0)
			}
		}
	}
	return columns, nil
}

func indexOfColumn(columns []arrow.Field, name string) int {
	return slices.IndexFunc(columns, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

// typePartitions returns the columns that folders name.
func typePartitions(names []string, stored, given []arrow.Field) ([]arrow.Field, error) {
	partitions := make([]arrow.Field, len(names))
	for i, name := range names {
		partitions[i] = arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true}
		if j := indexOfColumn(stored, name); j >= 0 {
			partitions[i] = stored[j]
		}
	}
	for at, f := range given {
		switch i := indexOfColumn(partitions, f.Name); {
		case i < 0:
			return nil, fmt.Errorf("cannot partition by %s: the files are in no folders such as %[1]s=1, and converting does not move them; the folders give %q", f.Name, names)
		case f.Type == nil, indexOfColumn(given, f.Name) != at:
			return nil, fmt.Errorf("the partition column %s needs exactly one type", f.Name)
		case indexOfColumn(stored, f.Name) >= 0 && !arrow.TypeEqual(partitions[i].Type, f.Type):
			return nil, fmt.Errorf("the partition column %s cannot be %s: the files also hold it, as %s", f.Name, arrays.TypeName(f.Type), arrays.TypeName(partitions[i].Type))
		default:
			partitions[i].Type = f.Type
		}
	}
	return partitions, nil
}

// draftOver returns a table, as yet empty, that reads files with the given columns.
func draftOver(log *txlog.Log, columns, partitions []arrow.Field, properties map[string]string) (*txlog.Snapshot, error) {
	var partitionBy []string
	for _, f := range partitions {
		if partitionBy = append(partitionBy, f.Name); indexOfColumn(columns, f.Name) < 0 {
			columns = append(columns, f)
		}
	}
	schema, err := txlog.SchemaFromArrow(arrow.NewSchema(columns, nil))
	if err != nil {
		return nil, err
	}
	allowNulls(&txlog.Type{Fields: schema.Fields})
	metadata, protocol, err := txlog.NewTable(schema, partitionBy, nil)
	if err != nil {
		return nil, err
	}
	draft, err := log.Draft(protocol, metadata)
	if err != nil {
		return nil, err
	}
	return draft.WithProperties(properties)
}

// allowNulls is there because a file's required column says what that file holds, not what the
// table should demand.
func allowNulls(t *txlog.Type) {
	for i := range t.Fields {
		t.Fields[i].Nullable = true
		allowNulls(&t.Fields[i].Type)
	}
	if t.Key != nil {
		allowNulls(t.Key)
	}
	if t.Element != nil {
		t.ContainsNull = true
		allowNulls(t.Element)
	}
}

// adoptFiles returns the files' actions. Their statistics come from the values, since the bounds
// in footers are not sound from every writer.
func adoptFiles(ctx context.Context, st store.Store, draft *txlog.Snapshot, files []foundFile, partitions []arrow.Field) ([]txlog.Add, error) {
	adds := make([]txlog.Add, len(files))
	err := parallel.Limited(ctx, storeCalls, len(files), func(ctx context.Context, i int) error {
		f, values := files[i], txlog.PartitionValues{}
		adds[i] = txlog.Add{Path: store.Escape(f.Name), PartitionValues: values, Size: f.Size, ModificationTime: f.ModTime.UnixMilli(), DataChange: true}
		for j, column := range partitions {
			value, err := layout.AdoptPartitionValue(ctx, st, adds[i].Path, column, f.values[j], f.stored[j])
			if err != nil {
				return &ConvertError{f.Name, err}
			}
			values[column.Name] = value
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	analyzer, err := layout.NewAnalyzer(st, draft)
	if err != nil {
		return nil, err
	}
	return adds, analyzeFiles(ctx, analyzer, adds)
}
