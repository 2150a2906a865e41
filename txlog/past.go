package txlog

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// pastBatchSize is how many commits [Snapshot.Past] holds at once.
const pastBatchSize = 64

// A Tombstone records that a file, with a certain vector, has left the table.
type Tombstone struct {
	Path              string
	DeletionVector    *DeletionVector
	DeletionTimestamp int64 // Unix milliseconds; 0 if unknown
}

// Tombstones returns those of the snapshot. Each checkpoint drops the ones that are older
// than delta.deletedFileRetentionDuration, or that have no time.
func (s *Snapshot) Tombstones(ctx context.Context) ([]Tombstone, error) {
	if s.pending != nil {
		return s.pending.base.Tombstones(ctx)
	}
	for avoid := map[string]bool{}; ; {
		all, cause := s.segment.Load().tombstones(ctx, s)
		if cause == nil {
			return all, nil
		}
		if err := s.detour(ctx, cause, avoid); err != nil {
			return nil, err
		}
	}
}

func (g *segment) tombstones(ctx context.Context, s *Snapshot) (all []Tombstone, err error) {
	if err := g.catchUp(ctx, s); err != nil {
		return nil, err
	}
	if g.checkpoint != nil {
		stands := func(key string, _ int64) bool { return !g.replay.mentions(key, s.version) }
		err = s.log.tombstones(ctx, g.checkpoint, stands, func(column arrow.Array) error {
			defer column.Release()
			removes := column.(*array.Struct)
			paths, times := child[*array.String](removes, "path"), child[*array.Int64](removes, "deletionTimestamp")
			vectors := newVectorColumns(removes)
			for i := range removes.Len() {
				all = append(all, Tombstone{paths.Value(i), vectors.at(i), intAt(times, i)})
			}
			return nil
		})
	}
	_, removes := g.replay.standing(s.version)
	for _, r := range removes {
		all = append(all, Tombstone{r.Path, r.DeletionVector, r.DeletionTimestamp})
	}
	return all, err
}

// A PastCommit is a commit with its time, as in [Log.History].
type PastCommit struct {
	*Commit
	Time time.Time
}

// Past yields, oldest first, the unbroken run of commits that ends at s, as far back as the log
// holds it. Unlike [Log.Steps], it asks nothing of the versions that they made.
func (s *Snapshot) Past(ctx context.Context) iter.Seq2[PastCommit, error] {
	return func(yield func(PastCommit, error) bool) {
		line, err := s.log.timeline(ctx)
		if err != nil {
			yield(PastCommit{}, err)
			return
		}
		var entries []entry
		for version := s.version; version >= 0; version-- {
			if _, held := line.find(version); !held {
				break
			}
			entries = append(entries, commitEntry(version))
		}
		slices.Reverse(entries)
		for group := range slices.Chunk(entries, pastBatchSize) {
			chunks, err := s.log.readAll(ctx, slices.Clone(group), everything)
			if err != nil {
				yield(PastCommit{}, err)
				return
			}
			for i, e := range group {
				c := merge(chunks[i])
				at, _ := line.find(e.version)
				if !yield(PastCommit{&Commit{e.version, c.Actions}, line.timeOf(at, c.Info)}, nil) {
					return
				}
			}
		}
	}
}
