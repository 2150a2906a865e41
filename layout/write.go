package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/changelog"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const defaultBufferSize = 48 << 20

// WriterConfig is what a [Writer] needs to know of a table.
type WriterConfig struct {
	// Schema is the table's logical schema. Physical is the same under the
	// names and ids of column mapping; nil means that it does not differ.
	Schema, Physical *arrow.Schema

	// PartitionBy holds the logical names of the partition columns.
	PartitionBy []string

	// Properties give the codec, the file size and the columns with statistics.
	Properties txlog.Properties

	// ExtraStats are the logical paths of columns that get statistics whatever
	// the properties say, as clustering columns must.
	ExtraStats [][]string

	// DeletionVectors says that the table supports them, so that statistics
	// state that their bounds are tight.
	DeletionVectors bool

	// BufferSize is how many bytes of rows are sorted into partitions at a
	// time. The default is 48 MiB.
	BufferSize int64

	// RowGroupRows is the most rows in a row group. The default is 262,144.
	RowGroupRows int

	// Order, if it has columns, is the one in which a large write is stored, as a cube. That
	// holds about MemoryLimit bytes of rows at most. It excludes PartitionBy.
	Order       Order
	MemoryLimit int64

	folder string   // within the table; see ForChanges
	hidden []string // physical columns without statistics
}

// ForChanges returns the configuration for the table's change files, whose rows end in
// the column _change_type.
func (cfg WriterConfig) ForChanges() WriterConfig {
	extend := func(s *arrow.Schema) *arrow.Schema { return arrow.NewSchema(append(s.Fields(), ChangeType), nil) }
	cfg.Schema, cfg.Physical, cfg.folder = extend(cfg.Schema), extend(cmp.Or(cfg.Physical, cfg.Schema)), "_change_data/"
	cfg.Order = Order{}
	return cfg
}

// ChangeType is the column that change files have beside the table's.
var ChangeType = arrow.Field{Name: changelog.TypeColumn, Type: arrow.BinaryTypes.String, Nullable: true}

var errWriterDone = errors.New("the data file writer is closed")

// A Writer writes rows to new data files, for a commit to add to a table.
//
// Unless they are clustered, each partition keeps its rows in the order written, in
// files of about the target size. Memory and open files are bounded however many partitions there
// are: rows that have to wait go to a file in [os.TempDir].
//
// A Writer is not safe for concurrent use. On its first error it aborts.
type Writer struct {
	ctx context.Context
	err error

	files       fileFormat
	schema      *arrow.Schema
	dataColumns []int
	dataSchema  *arrow.Schema // logical, without the partition columns

	partitions *partitioner
	sorter     *partitionSorter  // nil without partition columns
	cluster    *clusterer        // nil without an order
	streaming  []*partitionFiles // those whose files sorters left open, least recent first
}

// NewWriter returns a writer of files in st. Its context governs all it does.
func NewWriter(ctx context.Context, st store.Store, cfg WriterConfig) (*Writer, error) {
	cfg.Physical = cmp.Or(cfg.Physical, cfg.Schema)
	w := &Writer{ctx: ctx, schema: cfg.Schema}

	var err error
	if w.partitions, err = newPartitioner(cfg); err != nil {
		return nil, err
	}
	var logical, physical []arrow.Field
	for i, f := range cfg.Schema.Fields() {
		if !slices.ContainsFunc(w.partitions.columns, func(c partitionColumn) bool { return c.index == i }) {
			w.dataColumns = append(w.dataColumns, i)
			logical, physical = append(logical, f), append(physical, cfg.Physical.Field(i))
		}
	}
	if len(logical) == 0 {
		return nil, errors.New("a table needs at least one column that is not a partition column")
	}
	w.dataSchema = arrow.NewSchema(logical, nil)

	w.files = fileFormat{
		store:   st,
		folder:  cfg.folder,
		schema:  arrow.NewSchema(physical, nil),
		options: parquet.WriterOptions{Codec: cfg.Properties.Codec(), RowGroupRows: cfg.RowGroupRows},
		size:    cfg.Properties.TargetFileSize(),
		stats:   newStatsFormat(cfg),
	}
	if w.files.extension, err = parquet.Extension(w.files.options.Codec); err != nil {
		return nil, fmt.Errorf("delta.parquet.compression.codec: %w", err)
	}
	w.files.options.Relay = parquet.NewRelay(w.files.schema)
	if len(cfg.PartitionBy) == 0 {
		w.partitions.all = []*partitionFiles{{values: txlog.PartitionValues{}}}
		if len(cfg.Order.Columns) > 0 {
			cfg.MemoryLimit = cmp.Or(cfg.MemoryLimit, defaultBufferSize)
			w.cluster = newClusterer(cfg)
		}
	} else {
		w.sorter = &partitionSorter{w: w, budget: cmp.Or(max(cfg.BufferSize, 0), defaultBufferSize)}
	}
	return w, nil
}

// Write adds the rows of b, which has the table's logical schema. It may
// retain b.
func (w *Writer) Write(b arrow.RecordBatch) error {
	if w.err != nil {
		return w.err
	}
	return w.abortOn(w.write(b))
}

func (w *Writer) write(b arrow.RecordBatch) error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if b.Schema() != w.schema && !slices.EqualFunc(b.Schema().Fields(), w.schema.Fields(), func(a, b arrow.Field) bool {
		return arrow.TypeEqual(a.Type, b.Type)
	}) {
		return fmt.Errorf("the rows do not have the table's column types: got %v, want %v", b.Schema(), w.schema)
	}
	if w.cluster != nil {
		// Columns go by position, but the order finds its own by name.
		named := array.NewRecordBatch(w.schema, b.Columns(), b.NumRows())
		defer named.Release()
		return w.cluster.add(named)
	}
	if w.sorter == nil {
		return w.writeWhole(b)
	}
	for piece := range arrays.Pieces(b, w.sorter.budget/4) {
		ids, err := w.partitions.assign(piece)
		if err != nil {
			return err
		}
		if err := w.sorter.add(w.withoutPartitions(piece, w.dataSchema), ids); err != nil {
			return err
		}
	}
	return nil
}

// withoutPartitions returns the data columns of b, under the given schema.
func (w *Writer) withoutPartitions(b arrow.RecordBatch, schema *arrow.Schema) arrow.RecordBatch {
	columns := make([]arrow.Array, len(w.dataColumns))
	for i, c := range w.dataColumns {
		columns[i] = b.Column(c)
	}
	return array.NewRecordBatch(schema, columns, b.NumRows())
}

func (w *Writer) writeWhole(b arrow.RecordBatch) error {
	return w.partitions.all[0].write(w.ctx, &w.files, b)
}

// Flush ends the row group of each open file, and waits until it is encoded.
func (w *Writer) Flush() error {
	if w.err != nil {
		return w.err
	}
	return w.abortOn(eachPartition(w.ctx, w.withOpenFiles(), (*partitionFiles).flush))
}

func (w *Writer) withOpenFiles() []*partitionFiles {
	return slices.DeleteFunc(slices.Clone(w.partitions.all), func(p *partitionFiles) bool { return p.open == nil })
}

// Close completes the files and returns their actions, as changes of data.
// With no rows there are no files.
func (w *Writer) Close() ([]txlog.Add, error) {
	if w.err != nil {
		return nil, w.err
	}
	if err := w.abortOn(w.finish()); err != nil {
		return nil, err
	}
	w.err = errWriterDone
	var adds []txlog.Add
	for _, p := range w.partitions.all {
		adds = append(adds, p.adds...)
	}
	if w.cluster != nil && w.cluster.makesCube() {
		w.cluster.order.MarkCube(adds)
	}
	return adds, nil
}

func (w *Writer) finish() error {
	if w.cluster != nil {
		if err := arrays.Each(w.cluster.drain(w.ctx), w.writeWhole); err != nil {
			return err
		}
	}
	if w.sorter != nil {
		if err := w.sorter.finish(); err != nil {
			return err
		}
	}
	return eachPartition(w.ctx, w.withOpenFiles(), func(p *partitionFiles) error { return p.closeFile(&w.files) })
}

// Abort deletes the files, even after Close and with a cancelled context. Any
// that the store fails to delete are in no commit, and so are left to a vacuum.
func (w *Writer) Abort() {
	w.err = cmp.Or(w.err, errWriterDone)
	if w.sorter != nil {
		w.sorter.discard()
	}
	if w.cluster != nil {
		w.cluster.rows.Close()
	}
	ctx := context.WithoutCancel(w.ctx)
	_ = eachPartition(ctx, w.partitions.all, func(p *partitionFiles) error {
		p.discard(ctx, w.files.store)
		return nil
	})
}

func (w *Writer) abortOn(err error) error {
	if err != nil {
		w.err = err
		w.Abort()
	}
	return err
}

// eachPartition calls f until it fails, on more goroutines than a small machine
// has cores, because f also waits for storage.
func eachPartition(ctx context.Context, partitions []*partitionFiles, f func(*partitionFiles) error) error {
	if err := context.Cause(ctx); err != nil || len(partitions) == 0 {
		return err
	}
	if len(partitions) == 1 {
		return f(partitions[0])
	}
	return parallel.Limited(ctx, max(8, runtime.GOMAXPROCS(0)), len(partitions), func(_ context.Context, i int) error { return f(partitions[i]) })
}

// fieldNamed finds a field as Delta does, ignoring case. It returns -1 for none.
func fieldNamed(fields []arrow.Field, name string) int {
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}
