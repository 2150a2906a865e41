package optimize

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A follower moves a step past the commits that came first. New files mean nothing to it. Rows that
// those delete from the old files, it deletes from the new ones too. A group whose files have
// changed in any other way is given up.
type follower struct {
	step    *step
	vectors layout.Vectors
	sources map[string]*source           // by path
	deleted map[*group]*roaring64.Bitmap // the numbers of rows in the new files

	lost     map[*group]bool
	conflict error // with the last commit that touched an old file
}

// A source is an old file.
type source struct {
	*file
	group *group
	id    int // of its slice

	now     *txlog.Add // nil once it is removed
	changed bool       // since its deletes were last carried over
	carried *txlog.Add // as it was then
}

func newFollower(s *step) *follower {
	f := &follower{
		step: s, vectors: layout.Vectors{Store: s.log.Store()},
		sources: map[string]*source{}, deleted: map[*group]*roaring64.Bitmap{}, lost: map[*group]bool{},
	}
	for _, g := range s.groups {
		f.deleted[g] = roaring64.New()
		for i, old := range g.files {
			f.sources[store.Unescape(old.Path)] = &source{file: old, group: g, id: i, now: &old.Add, carried: &old.Add}
		}
	}
	return f
}

func (f *follower) rebase(_ context.Context, winner *txlog.Commit, tx *txlog.Transaction) error {
	tx.Removes = nil // they are settled here, and made anew for each attempt
	if winner.Reclusters() {
		return winner.Conflict(txlog.ConcurrentDomain, "")
	}
	for _, c := range layout.FileChanges(winner) {
		path := store.Unescape(cmp.Or(c.Before, c.After).Path)
		s := f.sources[path]
		if s == nil {
			continue
		}
		moved := c.After == nil && !c.DataChange
		restored := c.After != nil && s.now == nil
		s.now, s.changed, f.conflict = c.After, true, winner.Conflict(txlog.ConcurrentDeleteDelete, path)
		f.lost[s.group] = f.lost[s.group] || moved || restored
	}
	return nil
}

// carryDeletes brings the new files up to date, and takes the groups that are lost out of the step.
func (f *follower) carryDeletes(ctx context.Context) error {
	var kept []*group
	for _, g := range f.step.groups {
		positions, anyLeft := roaring64.New(), false
		for _, old := range g.files {
			s := f.sources[store.Unescape(old.Path)]
			if anyLeft = anyLeft || s.now != nil; s.changed && !f.lost[g] {
				if err := f.addDeleted(ctx, s, positions); err != nil {
					return err
				}
			}
		}
		if f.lost[g] || !anyLeft || g.moves == nil && !positions.IsEmpty() {
			continue
		}
		if kept = append(kept, g); !positions.IsEmpty() {
			if err := g.moves.find(ctx, positions, f.deleted[g]); err != nil {
				return err
			}
		}
	}
	if f.step.groups = kept; kept == nil {
		return f.conflict
	}
	return nil
}

// addDeleted adds the positions of the rows that a source has lost since the last time.
func (f *follower) addDeleted(ctx context.Context, s *source, positions *roaring64.Bitmap) error {
	change, first := layout.FileChange{Before: s.carried, After: s.now}, uint64(layout.FirstPosition(s.id))
	s.carried, s.changed = s.now, false
	if s.now == nil {
		positions.AddRange(first, first+uint64(s.rows+s.deletedRows()))
		return nil
	}
	removed, restored, err := change.Rows(ctx, &f.vectors)
	if f.lost[s.group] = restored != nil; removed != nil {
		for row := range roaring64.Values(removed.Only) {
			positions.Add(first + row)
		}
	}
	return err
}

func (f *follower) gone(old *file) bool { return f.sources[store.Unescape(old.Path)].now == nil }

// removes returns the actions for the old files as they are now.
func (f *follower) removes(at time.Time) (removes []txlog.Remove) {
	for _, g := range f.step.groups {
		for _, old := range g.files {
			if now := f.sources[store.Unescape(old.Path)].now; now != nil {
				removes = append(removes, now.Remove(at))
				removes[len(removes)-1].DataChange = false
			}
		}
	}
	return removes
}

// deletedFrom yields the index of each new file of a group with its rows that are deleted.
func (f *follower) deletedFrom(g *group) iter.Seq2[int, *roaring64.Bitmap] {
	return func(yield func(int, *roaring64.Bitmap) bool) {
		numbers, first := f.deleted[g].Iterator(), uint64(0)
		for i, add := range g.adds {
			rows, _ := add.NumRecords()
			deleted := roaring64.New()
			for numbers.HasNext() && numbers.PeekNext() < first+uint64(rows) {
				deleted.Add(numbers.Next() - first)
			}
			if first += uint64(rows); !yield(i, deleted) {
				return
			}
		}
	}
}
