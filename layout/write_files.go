package layout

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// fileFormat is what all the files of a [Writer] have in common.
type fileFormat struct {
	store     store.Store
	folder    string        // empty, or ending in a slash
	schema    *arrow.Schema // physical, without the partition columns
	options   parquet.WriterOptions
	extension string
	size      int64
	stats     statsFormat
}

// partitionFiles are the new files of one partition.
type partitionFiles struct {
	folder string // ends in a slash, unless it is empty
	values txlog.PartitionValues

	open *openDataFile
	adds []txlog.Add

	sorting // belongs to the partitionSorter
}

type openDataFile struct {
	name    string
	out     store.Writer
	parquet *parquet.Writer
	rows    int64
}

// write appends b, starting a new file whenever one is full.
func (p *partitionFiles) write(ctx context.Context, format *fileFormat, b arrow.RecordBatch) error {
	return p.writePages(ctx, format, b, nil)
}

// writePages is write with some columns given as pages, which go into one file.
func (p *partitionFiles) writePages(ctx context.Context, format *fileFormat, b arrow.RecordBatch, pages []*parquet.Pages) error {
	for done := int64(0); done < b.NumRows(); {
		if p.open == nil {
			if err := p.createFile(ctx, format); err != nil {
				return err
			}
		}
		rest := b
		if done > 0 {
			rest = b.NewSlice(done, b.NumRows())
			defer rest.Release()
		}
		n, err := p.open.parquet.WritePages(rest, pages, format.size)
		if err != nil {
			return p.open.failed(err)
		}
		p.open.rows += n
		if done += n; done < b.NumRows() {
			if err := p.closeFile(format); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *partitionFiles) createFile(ctx context.Context, format *fileFormat) error {
	f := &openDataFile{name: format.folder + p.folder + NewFileName(len(p.adds), format.extension)}
	var err error
	if f.out, err = format.store.Create(ctx, f.name); err != nil {
		return f.failed(err)
	}
	if f.parquet, err = parquet.NewWriter(cancellableWriter{ctx, f.out}, format.schema, format.options); err != nil {
		f.out.Abort()
		return err
	}
	p.open = f
	return nil
}

// flush lets go of the rows that the open file still holds in memory.
func (p *partitionFiles) flush() error { return p.open.failed(p.open.parquet.Flush()) }

func (p *partitionFiles) closeFile(format *fileFormat) error {
	f := p.open
	if err := f.parquet.Close(); err != nil {
		return f.failed(err)
	}
	if err := f.out.Close(); err != nil {
		return f.failed(err)
	}
	p.open = nil
	p.adds = append(p.adds, txlog.Add{
		Path:             store.Escape(f.name),
		PartitionValues:  p.values,
		Size:             f.parquet.Size(),
		ModificationTime: time.Now().UnixMilli(),
		DataChange:       true,
		Stats:            format.stats.json(f.rows, f.parquet.Stats()),
	})
	return nil
}

func (p *partitionFiles) discard(ctx context.Context, st store.Store) {
	if p.open != nil {
		p.open.parquet.Abort()
		p.open.out.Abort()
	}
	for _, add := range p.adds {
		_ = st.Delete(ctx, store.Unescape(add.Path)) // see Writer.Abort
	}
	p.open, p.adds = nil, nil
}

func (f *openDataFile) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing %s: %w", f.name, err)
}

// A cancellableWriter lets a context interrupt the writing of one huge batch.
type cancellableWriter struct {
	ctx context.Context
	out store.Writer
}

func (w cancellableWriter) Write(b []byte) (int, error) {
	if err := context.Cause(w.ctx); err != nil {
		return 0, err
	}
	return w.out.Write(b)
}
