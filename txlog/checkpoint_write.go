package txlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parquet"
)

// Checkpoint writes a checkpoint of a snapshot, unless one exists, and then
// deletes the log entries that delta.logRetentionDuration has let expire. Commits do
// this by themselves, every delta.checkpointInterval versions. If
// delta.checkpointPolicy is v2, the file actions go to sidecars.
func (l *Log) Checkpoint(ctx context.Context, s *Snapshot) error {
	// A feature that Silt does not know may have state that it would drop.
	err := cmp.Or(s.protocol.checkWrite(), l.confirm(ctx, s))
	if err == nil {
		err = l.checkpoint(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("checkpoint version %d: %w", s.version, err)
	}
	if err := l.cleanUp(ctx, s, time.Now()); err != nil {
		return fmt.Errorf("clean up the log: %w", err)
	}
	return nil
}

func (l *Log) checkpoint(ctx context.Context, s *Snapshot) error {
	c := &checkpoint{version: s.version, parts: []string{checkpointName(s.version)}}
	hint, err := l.putCheckpoint(ctx, s)
	if errors.Is(err, fs.ErrExist) {
		// It is never replaced: another process may have read it well, and be deleting the commits before it.
		if hint, err = l.verify(ctx, c); err != nil {
			err = fmt.Errorf("there is one already, which cannot be read: %w; if that lasts, write another after the next commit", err)
		}
	}
	if err != nil {
		return err
	}
	seg := s.segment.Load().after(c)
	s.segment.Store(&seg)
	return l.writeHint(ctx, hint)
}

func (l *Log) putCheckpoint(ctx context.Context, s *Snapshot) (lastCheckpoint, error) {
	for avoid := map[string]bool{}; ; {
		w := newCheckpointWriter(ctx, s)
		err := w.put()
		if err == nil {
			s.counted.Store(&w.totals)
			return w.hint, nil
		}
		if err := s.detour(ctx, err, avoid); err != nil {
			return lastCheckpoint{}, err
		}
	}
}

// checkpointWriter streams a snapshot into Parquet. State, adds and removes get
// row groups of their own, so that a reader of one kind passes over the others.
type checkpointWriter struct {
	ctx      context.Context
	snapshot *Snapshot
	segment  *segment
	now      time.Time
	layout   addLayout

	schema *arrow.Schema // of file
	file   batchWriter
	hint   lastCheckpoint
	totals totals
}

// A batchWriter is a Parquet file, or a series of them.
type batchWriter interface {
	Write(arrow.RecordBatch) error
	Flush() error
	Close() error
	Abort()
}

func newCheckpointWriter(ctx context.Context, s *Snapshot) *checkpointWriter {
	return &checkpointWriter{
		ctx: ctx, snapshot: s, segment: s.segment.Load(), now: time.Now(), layout: newAddLayout(s.def),
		hint: lastCheckpoint{Version: s.version},
	}
}

func (w *checkpointWriter) put() error {
	s := w.snapshot
	if s.def.active("v2Checkpoint") {
		return w.putV2(sidecarSize)
	}
	return s.log.store.PutIfAbsent(w.ctx, checkpointName(s.version), w)
}

// WriteTo writes a V1 checkpoint, which is one file.
func (w *checkpointWriter) WriteTo(out io.Writer) (int64, error) {
	w.hint, w.totals = lastCheckpoint{Version: w.snapshot.version}, totals{}
	return w.writeFile(out, w.columns(), w.writeState, w.writeAdds, w.writeRemoves)
}

func (w *checkpointWriter) columns() []arrow.Field {
	return []arrow.Field{txnColumn, w.layout.column, removeColumn, metadataColumn, protocolColumn, domainColumn}
}

func (w *checkpointWriter) writeFile(out io.Writer, columns []arrow.Field, steps ...func() error) (int64, error) {
	w.schema = arrow.NewSchema(columns, nil)
	counted := &countingWriter{Writer: out}
	file, err := w.newParquet(counted)
	if err == nil {
		err = w.fill(file, steps...)
	}
	w.hint.SizeInBytes += counted.n
	return counted.n, err
}

func (w *checkpointWriter) newParquet(out io.Writer) (*parquet.Writer, error) {
	// The writer holds a row group in memory, nulls and all, so groups are kept short.
	opts := parquet.WriterOptions{Codec: w.snapshot.metadata.Configuration.Codec(), RowGroupRows: 4 * fileBatchSize}
	return parquet.NewWriter(out, w.schema, opts)
}

// fill has each step write its row groups to a file, and closes that.
func (w *checkpointWriter) fill(file batchWriter, steps ...func() error) error {
	w.file = file
	defer file.Abort()
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
		if err := file.Flush(); err != nil {
			return err
		}
	}
	return file.Close()
}

type countingWriter struct {
	io.Writer
	n int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.n += int64(n)
	return n, err
}

func (w *checkpointWriter) writeState() error {
	actions := w.snapshot.liveActions(w.now)
	data, err := actions.encode()
	if err != nil {
		return err
	}
	return w.writeLines(data)
}

// writeLines writes actions that are given in JSON.
func (w *checkpointWriter) writeLines(data []byte) error {
	b := array.NewStructBuilder(memory.DefaultAllocator, arrow.StructOf(w.schema.Fields()...))
	for line := range bytes.Lines(data) {
		buildFromJSON(b, &scanner{data: line})
	}
	w.hint.Size += int64(b.Len())
	return w.file.Write(array.RecordFromStructArray(b.NewStructArray(), w.schema))
}

func (w *checkpointWriter) writeAdds() (err error) {
	readErr := w.segment.files(w.ctx, w.snapshot, nil, func(b *FileBatch) bool {
		for i := range b.Len() {
			w.totals.bytes += b.Size(i)
		}
		w.totals.files += int64(b.Len())
		var column arrow.Array
		if column, err = w.layout.arrange(b); err == nil {
			err = w.writeColumn(addColumn.Name, column)
		}
		return err == nil
	})
	w.hint.NumOfAddFiles = w.totals.files
	return cmp.Or(err, readErr)
}

func (w *checkpointWriter) writeRemoves() (err error) {
	s, seg := w.snapshot, w.segment
	expiry := w.now.Add(-s.metadata.Configuration.DeletedFileRetention()).UnixMilli()
	if seg.checkpoint != nil {
		keep := func(key string, deleted int64) bool { return deleted > expiry && !seg.replay.mentions(key, s.version) }
		readErr := s.log.tombstones(w.ctx, seg.checkpoint, keep, func(column arrow.Array) error {
			if err = w.writeColumn(removeColumn.Name, column); err != nil {
				return errStop
			}
			return nil
		})
		if readErr != nil {
			return cmp.Or(err, readErr)
		}
	}
	_, removes := seg.replay.standing(s.version)
	removes = slices.DeleteFunc(removes, func(r *Remove) bool { return r.DeletionTimestamp <= expiry })
	for part := range slices.Chunk(removes, fileBatchSize) {
		if err := w.writeColumn(removeColumn.Name, buildRemoves(part)); err != nil {
			return err
		}
	}
	return nil
}

// writeColumn writes rows of one action, and releases them.
func (w *checkpointWriter) writeColumn(action string, column arrow.Array) error {
	columns := make([]arrow.Array, w.schema.NumFields())
	for i, f := range w.schema.Fields() {
		if columns[i] = column; f.Name != action {
			columns[i] = arrays.Nulls(f.Type, column.Len())
		}
	}
	b := array.NewRecordBatch(w.schema, columns, int64(column.Len()))
	defer b.Release()
	arrays.Release(columns)
	w.hint.Size += b.NumRows()
	return w.file.Write(b)
}

// addLayout is the add column with statistics in the forms that a table asks for.
type addLayout struct {
	column            arrow.Field
	asJSON            bool
	partitions, stats *arrow.StructType // nil unless written
}

func newAddLayout(d *definition) addLayout {
	props := d.metadata.Configuration
	l := addLayout{asJSON: props.flag(propStatsAsJSON)}
	fields := addType.Fields()
	if !l.asJSON {
		fields = fields[:len(fields)-1]
	}
	if _, set := props[propStatsAsStruct]; props.flag(propStatsAsStruct) || !set && !l.asJSON {
		var partitions, data []arrow.Field
		for _, i := range d.partitions {
			partitions = append(partitions, field(d.physical.Field(i).Name, d.physical.Field(i).Type))
		}
		for i, f := range d.physical.Fields() {
			if !slices.Contains(d.partitions, i) {
				data = append(data, f)
			}
		}
		if len(partitions) > 0 {
			l.partitions = arrow.StructOf(partitions...)
			fields = append(fields, field("partitionValues_parsed", l.partitions))
		}
		l.stats = statsType(data)
		fields = append(fields, field("stats_parsed", l.stats))
	}
	l.column = structField(addColumn.Name, fields...)
	return l
}

func statsType(columns []arrow.Field) *arrow.StructType {
	bound := func(t arrow.DataType) arrow.DataType {
		if id := t.ID(); arrow.IsNested(id) || id == arrow.NULL || id == arrow.BOOL || id == arrow.BINARY {
			return nil
		}
		return t
	}
	count := func(arrow.DataType) arrow.DataType { return longType }
	fields := []arrow.Field{field("numRecords", longType)}
	fields = appendMirror(fields, "minValues", columns, bound)
	fields = appendMirror(fields, "maxValues", columns, bound)
	fields = appendMirror(fields, "nullCount", columns, count)
	return arrow.StructOf(append(fields, field("tightBounds", boolType))...)
}

// appendMirror appends a struct of the columns' shape, with the leaves for which
// leaf gives a type, unless there are none.
func appendMirror(dst []arrow.Field, name string, columns []arrow.Field, leaf func(arrow.DataType) arrow.DataType) []arrow.Field {
	var fields []arrow.Field
	for _, c := range columns {
		if s, ok := c.Type.(*arrow.StructType); ok && !arrays.IsVariant(s) {
			fields = appendMirror(fields, c.Name, s.Fields(), leaf)
		} else if t := leaf(c.Type); t != nil {
			fields = append(fields, field(c.Name, t))
		}
	}
	if len(fields) == 0 {
		return dst
	}
	return append(dst, structField(name, fields...))
}

func (l *addLayout) arrange(b *FileBatch) (arrow.Array, error) {
	fields := b.addFields()
	if !l.asJSON {
		fields = fields[:len(fields)-1]
	}
	if l.partitions != nil {
		parsed := array.NewStructBuilder(memory.DefaultAllocator, l.partitions)
		for i := range b.Len() {
			parsed.Append(true)
			for j := range l.partitions.NumFields() {
				name := l.partitions.Field(j).Name
				if text := b.partitionValue(i, name); text == "" || text == HiveNull && !arrow.IsBaseBinary(l.partitions.Field(j).Type.ID()) {
					parsed.FieldBuilder(j).AppendNull()
				} else if !buildFromText(parsed.FieldBuilder(j), text) {
					return nil, fmt.Errorf("file %s has the value %q, which does not fit the partition column %s", b.Path(i), text, name)
				}
			}
		}
		fields = append(fields, parsed.NewArray())
	}
	if l.stats != nil {
		parsed := array.NewStructBuilder(memory.DefaultAllocator, l.stats)
		for i := range b.Len() {
			s := scanString(b.Stats(i))
			buildFromJSON(parsed, &s)
		}
		fields = append(fields, parsed.NewArray())
	}
	return arrays.Make(l.column.Type, b.Len(), []*memory.Buffer{nil}, fields...), nil
}
