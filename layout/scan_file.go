package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// Skipped counts what a scan has before it and what it need not read.
type Skipped struct {
	Files, FilesSkippedByPartition, FilesSkippedByStats int64

	// Row groups and rows are those of the files that are left. A page is a
	// stretch of rows, in a row group that is left, that lies within one page
	// of each column that the filter names.
	RowGroups, RowGroupsSkipped int64
	Pages, PagesSkipped         int64
	Rows, RowsSkipped           int64
}

func (s *Skipped) add(o Skipped) {
	s.Files += o.Files
	s.FilesSkippedByPartition += o.FilesSkippedByPartition
	s.FilesSkippedByStats += o.FilesSkippedByStats
	s.RowGroups += o.RowGroups
	s.RowGroupsSkipped += o.RowGroupsSkipped
	s.Pages += o.Pages
	s.PagesSkipped += o.PagesSkipped
	s.Rows += o.Rows
	s.RowsSkipped += o.RowsSkipped
}

// Read yields the selected rows of the files, in their order, and no empty
// batch. A batch is valid until the loop moves on, unless it is retained.
func (s *Scanner) Read(ctx context.Context, files iter.Seq2[txlog.Add, error]) arrays.Batches {
	return Unlabeled(s.ReadSlices(ctx, wholeFiles(files)))
}

// Unlabeled yields batches without the IDs of their slices.
func Unlabeled(batches iter.Seq2[Batch, error]) arrays.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		batches(func(b Batch, err error) bool { return yield(b.RecordBatch, err) })
	}
}

func wholeFiles(files iter.Seq2[txlog.Add, error]) iter.Seq2[Slice, error] {
	return func(yield func(Slice, error) bool) {
		files(func(add txlog.Add, err error) bool { return yield(Slice{Add: add}, err) })
	}
}

// ReadSlices is [Scanner.Read] for parts of files. It is done with a slice's Skip before
// it yields any of its rows.
func (s *Scanner) ReadSlices(ctx context.Context, files iter.Seq2[Slice, error]) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		// Ending early abandons what is being fetched.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		parallel.Ordered(ctx, func(yield func(parallel.Task[Batch], error) bool) {
			var ahead lookahead
			defer ahead.abandon(ctx, cancel)
			if err := s.eachPart(ctx, files, func(p *filePart) bool { return ahead.add(p, yield) }); ahead.flush(yield) && err != nil {
				yield(nil, err)
			}
		})(func(b Batch, err error) bool {
			more := yield(b, err)
			if !more {
				cancel()
			}
			return more
		})
	}
}

// eachPart calls f with the parts of some files, each of which must be read, until it returns false.
func (s *Scanner) eachPart(ctx context.Context, files iter.Seq2[Slice, error], f func(*filePart) bool) error {
	for file, err := range s.openAll(ctx, files) {
		if err != nil {
			return err
		}
		for part, err := range file.parts(new(Skipped)) {
			if err != nil {
				return err
			}
			if file.refs.Add(1); !f(part) {
				return nil
			}
		}
	}
	return nil
}

// Explain works out what reading the files would skip within them, from their
// footers and page indexes.
func (s *Scanner) Explain(ctx context.Context, files iter.Seq2[txlog.Add, error], skipped *Skipped) error {
	for f, err := range s.openAll(ctx, wholeFiles(files)) {
		if err != nil {
			return err
		}
		for _, err := range f.parts(skipped) {
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// CountRows returns the number of rows that one of some files has in the table,
// from its statistics or else from its footer.
func CountRows(ctx context.Context, st store.Store, files *txlog.FileBatch, i int) (int64, error) {
	n, ok := files.NumRecords(i)
	if !ok {
		var err error
		if n, err = CountStoredRows(ctx, st, files.Path(i)); err != nil {
			return 0, err
		}
	}
	if dv := files.DeletionVector(i); dv != nil {
		n -= dv.Cardinality
	}
	return n, nil
}

// CountStoredRows returns the number of rows in a file, deleted ones included, from its footer.
func CountStoredRows(ctx context.Context, st store.Store, uri string) (int64, error) {
	handle, f, err := openParquet(ctx, st, uri)
	if err != nil {
		return 0, fileError(uri, err)
	}
	defer handle.Close()
	return f.NumRows(), nil
}

// A dataFile is an open file of a scan.
type dataFile struct {
	*Scanner
	path          string
	handle        store.File
	unwatch       func() bool // false if the handle is closed already
	refs          atomic.Int32
	file          *parquet.File
	projection    *parquet.Projection
	values        []arrow.Array // of the partition columns, one row each
	id            int
	deleted, only *roaring64.Bitmap // at most one is set

	baseRowID, rowVersion *int64
}

// Release closes the file once its last part has been read.
func (f *dataFile) Release() {
	if f.refs.Add(-1) == 0 && f.unwatch() {
		f.handle.Close()
	}
}

// openAll opens files ahead of their turn, since that is most of the work when
// they are small or far away.
func (s *Scanner) openAll(ctx context.Context, files iter.Seq2[Slice, error]) iter.Seq2[*dataFile, error] {
	window := 2 * runtime.GOMAXPROCS(0)
	if store.IsDistant(s.store) {
		window = max(window, distantOpens)
	}
	return parallel.OrderedBy(ctx, window, func(yield func(parallel.Task[*dataFile], error) bool) {
		for add, err := range files {
			// A file outlives this stage, so it takes the scan's context.
			open := func(_ context.Context, emit func(*dataFile) error) error {
				f, err := s.open(ctx, add)
				if err != nil {
					return fileError(add.Path, err)
				}
				return emit(f)
			}
			if !yield(open, err) {
				return
			}
		}
	})
}

func (s *Scanner) open(ctx context.Context, add Slice) (_ *dataFile, err error) {
	f := &dataFile{Scanner: s, path: add.Path, id: add.ID, only: add.Only, baseRowID: add.BaseRowID, rowVersion: add.DefaultRowCommitVersion}
	values, err := s.partitions.Values(txlog.BatchOf(add.Add))
	if err != nil {
		return nil, err
	}
	f.values = values.Columns()
	if add.Only == nil && (add.DeletionVector != nil || add.Skip != nil) {
		if f.deleted, err = (&Vectors{Store: s.store}).Read(ctx, add.DeletionVector); err != nil {
			return nil, err
		}
		if add.Skip != nil {
			f.deleted = roaring64.Or(f.deleted, add.Skip)
		}
	}
	if f.handle, f.file, err = openParquet(ctx, s.store, add.Path); err != nil {
		return nil, err
	}
	f.refs.Store(1)
	if f.unwatch = func() bool { return true }; store.IsDistant(f.handle) {
		f.unwatch = context.AfterFunc(ctx, func() { f.handle.Close() }) // which ends its requests
	}
	f.projection, err = f.file.Project(s.fields, s.stored, s.snap.ColumnMapping() == txlog.MappingID)
	if rows := cmp.Or(f.deleted, f.only); err == nil && rows != nil && !rows.IsEmpty() && rows.Maximum() >= uint64(f.file.NumRows()) {
		err = fmt.Errorf("its deletion vector has row %d, but it has only %d rows", rows.Maximum(), f.file.NumRows())
	}
	if err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

func openParquet(ctx context.Context, st store.Store, uri string) (store.File, *parquet.File, error) {
	handle, err := store.OpenURI(ctx, st, uri)
	if err != nil {
		return nil, nil, err
	}
	f, err := parquet.Open(handle, handle.Size())
	if err != nil {
		handle.Close()
		return nil, nil, err
	}
	return handle, f, nil
}

func fileError(uri string, err error) error {
	var evaluation *expr.Error
	switch {
	case err == nil, errors.As(err, &evaluation), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; if VACUUM removed it, read a later version, or of a shallow clone the source", err)
	}
	return fmt.Errorf("data file %s: %w", store.Unescape(uri), err)
}

// parts yields the stretches of the file that its own statistics leave.
func (f *dataFile) parts(skipped *Skipped) iter.Seq2[*filePart, error] {
	return func(yield func(*filePart, error) bool) {
		n := f.file.NumRowGroups()
		skipped.add(Skipped{RowGroups: int64(n), RowGroupsSkipped: int64(n), Rows: f.file.NumRows(), RowsSkipped: f.file.NumRows()})
		for i, may := range f.mayMatch(n, f.projection.GroupBounds) {
			if !may {
				continue
			}
			skipped.RowGroupsSkipped--
			group := f.projection.RowGroup(i)
			if f.only != nil && len(rowsAmong(make([]int32, 0, 1), f.only, group.FirstRow(), group.NumRows())) == 0 {
				continue
			}
			parts, err := f.split(group, skipped)
			if err != nil {
				yield(nil, fileError(f.path, err))
				return
			}
			for _, part := range parts {
				if !yield(&filePart{dataFile: f, Part: part, first: group.FirstRow()}, nil) {
					return
				}
			}
		}
	}
}

func (f *dataFile) split(group *parquet.RowGroup, skipped *Skipped) ([]*parquet.Part, error) {
	var paths [][]string
	if f.Filter != nil {
		paths = f.Filter.Columns()
	}
	pages, bounds, err := group.PageBounds(paths)
	if err != nil {
		return nil, err
	}
	skipped.Pages += int64(len(pages))
	var spans []parquet.Span
	for i, may := range f.mayMatch(len(pages), bounds) {
		page := pages[i]
		if !may {
			skipped.PagesSkipped++
			continue
		}
		skipped.RowsSkipped -= int64(page.End - page.Start)
		if n := len(spans); n > 0 && spans[n-1].End == page.Start {
			spans[n-1].End = page.End
		} else {
			spans = append(spans, page)
		}
	}
	return group.Split(spans...)
}

// mayMatch judges n pieces of the file by the bounds of its stored columns and
// by its partition values.
func (f *dataFile) mayMatch(n int, stored func(path []string) expr.Bounds) []bool {
	if f.Filter == nil {
		return slices.Repeat([]bool{true}, n)
	}
	return f.Filter.MayMatch(n, func(path []string) expr.Bounds {
		if i := f.partitions.index(path[0]); i >= 0 {
			return expr.Bounds{Exact: true, Min: arrays.Repeat(f.values[i], 0, n)}
		}
		if f.isTracking(path) {
			return expr.Bounds{}
		}
		return stored(path)
	})
}
