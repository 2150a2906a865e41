package txlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog/store"
)

// A checkpoint's file list stays in memory if it is tiny, or is of moderate size
// and wanted a second time. Otherwise it streams from the store: a process that
// plans once gains nothing by keeping it.
const (
	cachedAtOnce  = 2 << 20
	cachedOnReuse = 64 << 20
)

// checkpoint is a complete checkpoint of any kind.
type checkpoint struct {
	version int64
	parts   []string
	bytes   atomic.Int64 // of the file list, once it has been read through
	cached  atomic.Pointer[[]*FileBatch]
}

func (s sidecar) name() string { return sidecarDir + path.Base(store.Unescape(s.Path)) }

// checkpointPart is an open file of a checkpoint, in one of the two formats.
type checkpointPart struct {
	parquet *parquet.File
	json    *chunk
}

// errStop ends a walk over a checkpoint whose consumer has had enough.
var errStop = errors.New("stopped")

// walk calls f with each file of a checkpoint; with filesOnly, sidecars too.
func (l *Log) walk(ctx context.Context, c *checkpoint, mode parseMode, f func(checkpointPart) error) error {
	names := slices.Clone(c.parts)
	for i := 0; i < len(names); i++ {
		err := l.withPart(ctx, names[i], mode, func(part checkpointPart) error {
			if mode&filesOnly != 0 && i < len(c.parts) {
				found, err := part.actions(ctx, sidecarColumn)
				if err != nil {
					return err
				}
				for _, s := range found.sidecars {
					names = append(names, s.name())
				}
			}
			return f(part)
		})
		if errors.Is(err, errStop) {
			return err
		}
		if err != nil {
			return &readError{c.parts[0], fmt.Errorf("checkpoint %s: %w", names[i], err)}
		}
	}
	return nil
}

func (l *Log) withPart(ctx context.Context, name string, mode parseMode, f func(checkpointPart) error) error {
	if strings.HasSuffix(name, ".json") {
		chunks, err := l.readChunks(ctx, &entry{name: name}, mode)
		if err != nil {
			return err
		}
		return f(checkpointPart{json: merge(chunks)})
	}
	file, err := l.open(ctx, name)
	if err != nil {
		return err
	}
	defer file.Close()
	pq, err := parquet.Open(file, file.Size())
	if err != nil {
		return err
	}
	return f(checkpointPart{parquet: pq})
}

// groupsWith returns the row groups that may hold an action, whose first field is
// always a required one.
func (p checkpointPart) groupsWith(action arrow.Field) []int {
	var groups []int
	for g := range p.parquet.NumRowGroups() {
		if !p.parquet.AllNull(g, action.Name, action.Type.(*arrow.StructType).Field(0).Name) {
			groups = append(groups, g)
		}
	}
	return groups
}

// column calls f with each batch of an action's column, and the rows that have it.
//
// It decodes one batch at a time, while f works on the one before. Reading further
// ahead on all cores gains little, and holds most of a large file list in memory.
func (p checkpointPart) column(ctx context.Context, action arrow.Field, f func(*array.Struct, []int32) error) error {
	groups := p.groupsWith(action)
	if len(groups) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	batches := make(chan *array.Struct)
	var readErr, err error
	go func() {
		defer close(batches)
		readErr = p.decode(ctx, action, groups, batches)
	}()
	defer func() {
		cancel()
		for column := range batches {
			column.Release()
		}
	}()
	for column := range batches {
		if rows := presentRows(column); len(rows) > 0 {
			err = f(column, rows)
		}
		if column.Release(); err != nil {
			return err
		}
	}
	return readErr
}

func (p checkpointPart) decode(ctx context.Context, action arrow.Field, groups []int, batches chan<- *array.Struct) error {
	fields := []arrow.Field{action}
	projection, err := p.parquet.Project(fields, fields, false)
	if err != nil {
		return err
	}
	for _, i := range groups {
		group := projection.RowGroup(i)
		var spans []parquet.Span
		for start := 0; start < group.NumRows(); start += fileBatchSize {
			spans = append(spans, parquet.Span{Start: start, End: min(start+fileBatchSize, group.NumRows())})
		}
		parts, err := group.Split(spans...)
		if err != nil {
			return err
		}
		for _, part := range parts {
			err := part.Each(ctx, func(span parquet.Span) error {
				columns, err := part.Read(parquet.Rows{Span: span}, 0)
				if err == nil {
					batches <- columns[0].(*array.Struct)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// presentRows goes by the required field, since some writers fill the unused
// actions of a row with nulls instead of leaving them null.
func presentRows(action *array.Struct) []int32 {
	required := action.Field(0)
	n := required.Len() - required.NullN()
	if n == 0 {
		return nil
	}
	rows := make([]int32, 0, n)
	outer, inner := arrays.Valid(action), arrays.Valid(required)
	for i := range action.Len() {
		if inner.Get(i) && outer.Get(i) {
			rows = append(rows, int32(i))
		}
	}
	return rows
}

// actions reads the few rows that are not about data files, by way of JSON, so
// that one parser gives them their meaning.
func (p checkpointPart) actions(ctx context.Context, columns ...arrow.Field) (*chunk, error) {
	if p.json != nil {
		return p.json, nil
	}
	var lines []byte
	for _, action := range columns {
		err := p.column(ctx, action, func(column *array.Struct, rows []int32) error {
			for _, row := range rows {
				lines = append(lines, `{"`+action.Name+`":`...)
				lines = append(appendJSON(lines, column, int(row)), "}\n"...)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return parseActions(lines, stateOnly)
}

func (l *Log) readCheckpointState(ctx context.Context, c *checkpoint) (*chunk, error) {
	var chunks []*chunk
	err := l.walk(ctx, c, stateOnly, func(part checkpointPart) error {
		found, err := part.actions(ctx, protocolColumn, metadataColumn, txnColumn, domainColumn, sidecarColumn)
		chunks = append(chunks, found)
		return err
	})
	if err != nil {
		return nil, err
	}
	return merge(chunks), nil
}

// checkpointAdds yields the files that are live at a checkpoint.
func (l *Log) checkpointAdds(ctx context.Context, c *checkpoint) iter.Seq2[*FileBatch, error] {
	return func(yield func(*FileBatch, error) bool) {
		if cached := c.cached.Load(); cached != nil {
			for _, b := range *cached {
				if err := ctx.Err(); !yield(b, err) || err != nil {
					return
				}
			}
			return
		}
		var kept []*FileBatch
		size, room := int64(0), int64(cachedAtOnce)
		if known := c.bytes.Load(); known > 0 && known <= cachedOnReuse {
			room = cachedOnReuse
		}
		err := l.walk(ctx, c, filesOnly, func(part checkpointPart) error {
			return part.adds(ctx, func(b *FileBatch) error {
				if size += b.bytes(); size <= room {
					kept = append(kept, b.retain())
				} else {
					kept = nil
				}
				if !yield(b, nil) {
					return errStop
				}
				return nil
			})
		})
		switch {
		case errors.Is(err, errStop):
		case err != nil:
			yield(nil, err)
		case size <= room:
			c.cached.Store(&kept)
		default:
			c.bytes.Store(size)
		}
	}
}

func (p checkpointPart) adds(ctx context.Context, f func(*FileBatch) error) error {
	if p.json != nil {
		for adds := range slices.Chunk(pointers(p.json.Adds), fileBatchSize) {
			if err := f(&FileBatch{adds: adds}); err != nil {
				return err
			}
		}
		return nil
	}
	return p.column(ctx, p.addColumn(), func(column *array.Struct, rows []int32) error {
		return f(&FileBatch{columns: newAddColumns(column), rows: rows})
	})
}

// addColumn asks for stats_parsed too, if some statistics exist only in that form.
func (p checkpointPart) addColumn() arrow.Field {
	onlyParsed := func(g int) bool {
		return p.parquet.AllNull(g, "add", "stats") && !p.parquet.AllNull(g, "add", "stats_parsed", "numRecords")
	}
	if !slices.ContainsFunc(p.groupsWith(addColumn), onlyParsed) {
		return addColumn
	}
	schema, err := p.parquet.Schema()
	if err != nil || !schema.HasField("add") {
		return addColumn // statistics are optional
	}
	add, _ := schema.FieldsByName("add")
	if stored, ok := add[0].Type.(*arrow.StructType); ok {
		if parsed, ok := stored.FieldByName("stats_parsed"); ok {
			return structField("add", append(addType.Fields(), parsed)...)
		}
	}
	return addColumn
}

// tombstones calls f with the removes of a checkpoint that keep accepts.
func (l *Log) tombstones(ctx context.Context, c *checkpoint, keep func(key string, deleted int64) bool, f func(arrow.Array) error) error {
	return l.walk(ctx, c, filesOnly, func(part checkpointPart) error {
		if part.json != nil {
			return f(buildRemoves(slices.DeleteFunc(pointers(part.json.Removes), func(r *Remove) bool {
				return !keep(fileKey(r.Path, r.DeletionVector), r.DeletionTimestamp)
			})))
		}
		return part.column(ctx, removeColumn, func(column *array.Struct, rows []int32) error {
			paths, times := child[*array.String](column, "path"), child[*array.Int64](column, "deletionTimestamp")
			vectors := newVectorColumns(column)
			return f(arrays.Take(column, slices.DeleteFunc(rows, func(row int32) bool {
				return !keep(fileKey(paths.Value(int(row)), vectors.at(int(row))), intAt(times, int(row)))
			})))
		})
	})
}

// verify reads all of a checkpoint from the store, and describes it.
func (l *Log) verify(ctx context.Context, c *checkpoint) (lastCheckpoint, error) {
	hint := lastCheckpoint{Version: c.version}
	found, err := l.readCheckpointState(ctx, c)
	if err != nil {
		return hint, err
	}
	if err := (&state{protocol: found.Protocol, metadata: found.Metadata}).check(c.parts[0]); err != nil {
		return hint, &readError{c.parts[0], err}
	}
	err = l.walk(ctx, c, filesOnly, func(part checkpointPart) error {
		return part.adds(ctx, func(b *FileBatch) error {
			hint.NumOfAddFiles += int64(b.Len())
			return nil
		})
	})
	if err != nil {
		return hint, err
	}
	hint.Size = hint.NumOfAddFiles + int64(2+len(found.Txns)+len(found.Domains))
	if n := len(found.sidecars); n > 0 {
		hint.Size += int64(n + 1) // and the checkpointMetadata
	}
	count := func(string, int64) bool {
		hint.Size++
		return false
	}
	err = l.tombstones(ctx, c, count, func(arrow.Array) error { return nil })
	return hint, err
}

func pointers[T any](values []T) []*T {
	ps := make([]*T, len(values))
	for i := range values {
		ps[i] = &values[i]
	}
	return ps
}
