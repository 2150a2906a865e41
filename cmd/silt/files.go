package main

import (
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/siltlake/silt/table"
)

func filesCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "files TABLE",
		Short: "List or draw the data files that make up a table",
		Example: `  silt files orders
  silt files orders --where "day = '2024-03-01'" --format csv
  silt files orders --sizes
  silt files orders --overlap customer`,
	})
	p, at := newPrinter(cmd), newTimeTravel(cmd)
	d := newDrawing(cmd)
	var opts []table.ScanOption
	addCondition(cmd, "where", "w", "list only the files that may have a row for which `EXPR` is true", func(s string) {
		opts, d.where = append(opts, table.Where(s)), table.SQL(s)
	})
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		snap, err := at.snapshot(cmd, args[0])
		if err != nil {
			return err
		}
		if d.wanted() {
			return d.draw(snap)
		}
		plan, err := snap.Plan(opts...)
		if err != nil {
			return err
		}
		schema := snap.Schema()
		return printRows(p, plan.Files(cmd.Context()), func(f table.File) fileRow {
			partition := make(map[string]*string, len(f.Partition))
			for name, v := range f.Partition {
				partition[name] = partitionText(v, schema.Field(schema.FieldIndices(name)[0]).Type)
			}
			return fileRow{f.Path, f.Size, known(f.Rows), f.DeletedRows, f.Modified, partition}
		})
	})
	return cmd
}

type fileRow struct {
	Path        string             `silt:"path"`
	Size        int64              `silt:"sizeInBytes"`
	Rows        *int64             `silt:"numRows"`
	DeletedRows int64              `silt:"numDeletedRows"`
	Modified    time.Time          `silt:"modificationTime"`
	Partition   map[string]*string `silt:"partitionValues"`
}

func partitionText(value any, t arrow.DataType) *string {
	switch v := value.(type) {
	case nil:
		return nil
	case []byte:
		return new(fmt.Sprintf("%#x", v))
	case time.Time:
		if t, ok := t.(*arrow.TimestampType); !ok {
			return new(v.Format(time.DateOnly))
		} else if t.TimeZone == "" {
			return new(v.Format("2006-01-02T15:04:05.999999"))
		}
		return new(v.Format(time.RFC3339Nano))
	}
	return new(fmt.Sprint(value))
}
