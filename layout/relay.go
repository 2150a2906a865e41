package layout

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/parquet"
)

// WriteBatch adds rows that a scan has read, with the columns that it left as stored pages for
// [ScanConfig.PagesFor]. They go straight to their partition's file, which stays open, so it suits
// rows of one partition. They are not clustered, nor kept in order with those of [Writer.Write].
func (w *Writer) WriteBatch(b Batch) error {
	if w.err != nil {
		return w.err
	}
	return w.abortOn(w.writeBatch(b))
}

func (w *Writer) writeBatch(b Batch) error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	files := w.partitions.all
	if w.sorter != nil {
		row := b.NewSlice(0, 1) // the rows of a file are of one partition
		defer row.Release()
		ids, err := w.partitions.assign(row)
		if err != nil {
			return err
		}
		files = w.partitions.all[ids[0]:]
	}
	fields := make([]arrow.Field, len(w.dataColumns))
	for i, c := range w.dataColumns {
		fields[i] = b.Schema().Field(c)
	}
	data := w.withoutPartitions(b, arrow.NewSchema(fields, nil))
	defer data.Release()
	return files[0].writePages(w.ctx, &w.files, data, b.pages)
}

// takePages finds the columns of the batch in hand that need not be decoded. It returns their pages,
// by the writer's data columns, and the schema in which they are void.
func (p *filePart) takePages() ([]*parquet.Pages, *arrow.Schema, error) {
	w := p.PagesFor
	if w == nil || p.rows.Len() < p.rows.End-p.rows.Start {
		return nil, p.schema, nil
	}
	var (
		all    []*parquet.Pages
		fields []arrow.Field
	)
	for to, i := range w.dataColumns {
		c := &p.columns[i]
		if p.held[i] != nil || c.tracking != notTracking {
			continue
		}
		pages, err := w.files.options.Relay.Pages(p.Part, p.rows.Span, c.field, to)
		if err != nil {
			return nil, nil, err
		}
		if pages == nil {
			continue
		}
		if all == nil {
			all, fields = make([]*parquet.Pages, len(w.dataColumns)), p.schema.Fields()
		}
		all[to], fields[i].Type, p.held[i] = pages, arrow.Null, array.NewNull(p.rows.Len())
	}
	if all == nil {
		return nil, p.schema, nil
	}
	return all, arrow.NewSchema(fields, nil), nil
}
