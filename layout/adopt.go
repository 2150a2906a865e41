package layout

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/txlog/store"
)

// StoredColumns returns the columns of a Parquet file, if every engine could read it as a
// table's data file.
func StoredColumns(ctx context.Context, st store.Store, uri string) ([]arrow.Field, error) {
	handle, f, err := openParquet(ctx, st, uri)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if err := f.CheckPortable(); err != nil {
		return nil, err
	}
	schema, err := f.Schema()
	if err != nil {
		return nil, err
	}
	return schema.Fields(), nil
}

// AdoptPartitionValue returns the value that a file's folder gives a column, as the log spells
// it. If the column is also stored, each row must have that value, as readers go by the log.
func AdoptPartitionValue(ctx context.Context, st store.Store, uri string, column arrow.Field, text string, stored bool) (*string, error) {
	spelling := array.NewStringBuilder(memory.DefaultAllocator)
	spelling.Append(text)
	value, err := ParsePartitionValues(spelling.NewStringArray(), column.Type)
	if err == nil {
		defer value.Release()
		text, err = formatPartitionValue(value, 0)
	}
	if err == nil && stored {
		err = checkConstant(ctx, st, uri, column, value)
	}
	if err != nil {
		return nil, fmt.Errorf("column %s: %w", column.Name, err)
	}
	var spelled *string
	if text != "" {
		spelled = &text
	}
	return spelled, nil
}

func checkConstant(ctx context.Context, st store.Store, uri string, column arrow.Field, value arrow.Array) error {
	handle, f, err := openParquet(ctx, st, uri)
	if err != nil {
		return err
	}
	defer handle.Close()
	return arrays.Each(f.Read(ctx, arrow.NewSchema([]arrow.Field{column}, nil)), func(b arrow.RecordBatch) error {
		want := arrays.Repeat(value, 0, int(b.NumRows()))
		defer want.Release()
		if !array.Equal(b.Column(0), want) {
			return fmt.Errorf("its folder says %s, but some of its rows have another value", value.ValueStr(0))
		}
		return nil
	})
}
