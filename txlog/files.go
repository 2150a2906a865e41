package txlog

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// fileBatchSize is the most files in a batch.
const fileBatchSize = 8192

// Files yields the table's live files: those of the checkpoint in its order, then
// those of later commits, oldest first. A batch is never empty, and is valid for
// its iteration of the loop.
func (s *Snapshot) Files(ctx context.Context) iter.Seq2[*FileBatch, error] {
	return func(yield func(*FileBatch, error) bool) {
		if s.pending != nil {
			s.pending.files(ctx, yield)
			return
		}
		avoid, seen := map[string]bool{}, map[string]bool{}
		for {
			seg, delivered := s.segment.Load(), 0
			cause := seg.files(ctx, s, seen, func(b *FileBatch) bool {
				delivered++
				return yield(b, nil)
			})
			if cause == nil {
				return
			}
			err := s.detour(ctx, cause, avoid)
			if err == nil && delivered > 0 {
				// Going over the good part again is cheaper than always keeping track.
				err = seg.files(ctx, s, seen, func(b *FileBatch) bool {
					for i := range b.Len() {
						seen[b.key(i)] = true
					}
					delivered--
					return delivered > 0
				})
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// files yields the live files of a snapshot, apart from those seen.
func (g *segment) files(ctx context.Context, s *Snapshot, seen map[string]bool, yield func(*FileBatch) bool) error {
	if g.checkpoint != nil && g.checkpoint.cached.Load() == nil {
		var end func()
		ctx, end = s.log.expect(ctx, g.checkpoint.parts[0])
		defer end()
	}
	if err := g.catchUp(ctx, s); err != nil {
		return err
	}
	emit := func(b *FileBatch) bool {
		if len(seen) > 0 {
			b = b.without(seen)
		}
		return b.Len() == 0 || yield(b)
	}
	if g.checkpoint != nil {
		for b, err := range s.log.checkpointAdds(ctx, g.checkpoint) {
			if err != nil {
				return err
			}
			if !emit(g.replay.current(b, s.version)) {
				return nil
			}
		}
	}
	adds, _ := g.replay.standing(s.version)
	for part := range slices.Chunk(adds, fileBatchSize) {
		if err := ctx.Err(); err != nil || !emit(&FileBatch{adds: part}) {
			return err
		}
	}
	return nil
}

// FileBatch is a run of live files. Strings that its methods return stay valid,
// but each keeps much of the batch in memory; those of [FileBatch.Add] do not.
type FileBatch struct {
	// Either rows of a checkpoint's columns, or actions parsed from JSON.
	columns *addColumns
	rows    []int32
	adds    []*Add
}

// Len returns the number of files.
func (b *FileBatch) Len() int { return len(b.rows) + len(b.adds) }

// Path returns the URI of file i.
func (b *FileBatch) Path(i int) string {
	if b.columns == nil {
		return b.adds[i].Path
	}
	return b.columns.path.Value(int(b.rows[i]))
}

// Size returns the bytes in file i.
func (b *FileBatch) Size(i int) int64 {
	if b.columns == nil {
		return b.adds[i].Size
	}
	return intAt(b.columns.size, int(b.rows[i]))
}

// ModificationTime returns when file i was written, in Unix milliseconds.
func (b *FileBatch) ModificationTime(i int) int64 {
	if b.columns == nil {
		return b.adds[i].ModificationTime
	}
	return intAt(b.columns.modificationTime, int(b.rows[i]))
}

// Stats returns the statistics of file i as JSON, or "" if it has none.
func (b *FileBatch) Stats(i int) string {
	if b.columns == nil {
		return b.adds[i].Stats
	}
	return stringAt(b.columns.stats, int(b.rows[i]))
}

// NumRecords is [Add.NumRecords] for file i.
func (b *FileBatch) NumRecords(i int) (int64, bool) { return numRecords(b.Stats(i)) }

// DeletionVector returns the vector of file i, or nil.
func (b *FileBatch) DeletionVector(i int) *DeletionVector {
	if b.columns == nil {
		return b.adds[i].DeletionVector
	}
	return b.columns.vectors.at(int(b.rows[i]))
}

// PartitionValues returns each file's value of a partition column, as the log
// spells it. An empty or missing value is null.
func (b *FileBatch) PartitionValues(physicalName string) *array.String {
	values := array.NewStringBuilder(memory.DefaultAllocator)
	values.Reserve(b.Len())
	for i := range b.Len() {
		if value := b.partitionValue(i, physicalName); value != "" {
			values.Append(value)
		} else {
			values.AppendNull()
		}
	}
	return values.NewStringArray()
}

// partitionValue prefers the key as given, but takes it in another case too.
func (b *FileBatch) partitionValue(i int, name string) string {
	if b.columns != nil {
		return b.columns.partitionValues.find(int(b.rows[i]), name)
	}
	value, ok := b.adds[i].PartitionValues[name]
	if !ok {
		for key, v := range b.adds[i].PartitionValues {
			if strings.EqualFold(key, name) {
				value = v
			}
		}
	}
	if value == nil {
		return ""
	}
	return *value
}

// Add returns the action of file i, as a copy that is the caller's own.
func (b *FileBatch) Add(i int) Add {
	var a Add
	if b.columns == nil {
		a = *b.adds[i]
	} else {
		a = b.columns.add(int(b.rows[i]))
	}
	a.Path, a.Stats, a.ClusteringProvider = strings.Clone(a.Path), strings.Clone(a.Stats), strings.Clone(a.ClusteringProvider)
	a.Tags, a.BaseRowID, a.DefaultRowCommitVersion = maps.Clone(a.Tags), clonePointer(a.BaseRowID), clonePointer(a.DefaultRowCommitVersion)
	a.PartitionValues = maps.Clone(orEmpty(a.PartitionValues))
	for name, value := range a.PartitionValues {
		a.PartitionValues[name] = clonePointer(value)
	}
	if a.DeletionVector = clonePointer(a.DeletionVector); a.DeletionVector != nil {
		a.DeletionVector.Offset = clonePointer(a.DeletionVector.Offset)
	}
	return a
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func (b *FileBatch) key(i int) string { return fileKey(b.Path(i), b.DeletionVector(i)) }

func (b *FileBatch) without(keys map[string]bool) *FileBatch {
	return b.filter(func(i int) bool { return !keys[b.key(i)] })
}

func (b *FileBatch) filter(keep func(i int) bool) *FileBatch {
	kept := &FileBatch{columns: b.columns, rows: make([]int32, 0, len(b.rows))}
	for i := range b.Len() {
		switch {
		case !keep(i):
		case b.columns == nil:
			kept.adds = append(kept.adds, b.adds[i])
		default:
			kept.rows = append(kept.rows, b.rows[i])
		}
	}
	return kept
}
