package layout

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A Slice is some rows of a data file: by default those that its vector leaves.
type Slice struct {
	txlog.Add

	// ID is the caller's number for it, below 1<<27.
	ID int

	// Skip leaves out more rows, by their positions. Only gives instead exactly the
	// rows to read, whatever the vector says.
	Skip, Only *roaring64.Bitmap
}

// A Batch is rows of the [Slice] with the given ID.
type Batch struct {
	arrow.RecordBatch
	ID int

	pages []*parquet.Pages // of the columns that [ScanConfig.PagesFor] made void
}

// PositionColumn is the name of the column that [ScanConfig.Positions] adds. It is not
// UTF-8, so no column of a table has it.
const PositionColumn = "\xfdposition"

// A Position names a row by its slice's ID and its place in the file.
type Position uint64

const rowBits = 36

// FirstPosition returns the position of the first row in the file of a slice.
func FirstPosition(id int) Position { return Position(id) << rowBits }

// ID returns the ID of the row's slice.
func (p Position) ID() int { return int(p >> rowBits) }

// Row returns the row's place in its file.
func (p Position) Row() uint64 { return uint64(p) & (1<<rowBits - 1) }

// A FileChange is what one commit did to one data file.
type FileChange struct {
	Before, After *txlog.Add // nil where the file was added, or removed
	DataChange    bool
}

// FileChanges pairs a commit's removes and adds by their paths.
func FileChanges(c *txlog.Commit) []FileChange {
	changes, at := make([]FileChange, len(c.Removes), len(c.Removes)+len(c.Adds)), map[string]int{}
	for i, r := range c.Removes {
		changes[i], at[store.Unescape(r.Path)] = FileChange{Before: new(r.Add()), DataChange: r.DataChange}, i
	}
	for i := range c.Adds {
		add := &c.Adds[i]
		if j, ok := at[store.Unescape(add.Path)]; ok {
			changes[j].After, changes[j].DataChange = add, changes[j].DataChange || add.DataChange
		} else {
			changes = append(changes, FileChange{After: add, DataChange: add.DataChange})
		}
	}
	return slices.Clip(changes)
}

// Rows returns the rows that the change took from the table and those that it put in.
// Either is nil if there are none.
func (c FileChange) Rows(ctx context.Context, vectors *Vectors) (removed, added *Slice, err error) {
	switch {
	case c.Before == nil:
		return nil, &Slice{Add: *c.After}, nil
	case c.After == nil:
		return &Slice{Add: *c.Before}, nil, nil
	}
	before, err := vectors.Read(ctx, c.Before.DeletionVector)
	if err != nil {
		return nil, nil, err
	}
	after, err := vectors.Read(ctx, c.After.DeletionVector)
	if err != nil {
		return nil, nil, err
	}
	only := func(rows *roaring64.Bitmap) *Slice {
		if rows.IsEmpty() {
			return nil
		}
		return &Slice{Add: *c.After, Only: rows}
	}
	return only(roaring64.AndNot(after, before)), only(roaring64.AndNot(before, after)), nil
}

// Vectors reads deletion vectors, and remembers the last few, since one commit's new
// vector is the next one's old. It is not safe for concurrent use.
type Vectors struct {
	Store  store.Store
	recent map[string]*roaring64.Bitmap
}

// Read returns the rows of a vector, which may be nil. They must not be modified.
func (v *Vectors) Read(ctx context.Context, dv *txlog.DeletionVector) (*roaring64.Bitmap, error) {
	const remembered = 64
	if dv == nil {
		return roaring64.New(), nil
	}
	if rows, ok := v.recent[dv.UniqueID()]; ok {
		return rows, nil
	}
	rows, err := ReadDeletionVector(ctx, v.Store, dv)
	if err != nil {
		return nil, err
	}
	if v.recent == nil || len(v.recent) == remembered {
		v.recent = map[string]*roaring64.Bitmap{}
	}
	v.recent[dv.UniqueID()] = rows
	return rows, nil
}
