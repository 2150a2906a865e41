package optimize

import (
	"context"
	"fmt"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A rowChecker does the part of a check that reads rows.
type rowChecker struct {
	report   func(Problem)
	verifier *layout.Verifier
	rules    func(arrow.RecordBatch) error
	tracking []arrow.Field

	mu  sync.Mutex
	ids roaring64.Bitmap
}

func newRowChecker(c *checker) (_ *rowChecker, err error) {
	r := &rowChecker{report: c.report, tracking: layout.TrackingColumns(c.Snapshot)}
	var skipped []string
	r.rules, skipped = table.RowCheck(c.Snapshot)
	for _, rule := range skipped {
		c.report(Problem{
			Kind: UncheckedRule, File: logFolderName, Harmless: true,
			Detail: "the " + rule + " depends on the time, or Silt cannot evaluate it", NextStep: "check it with another engine",
		})
	}
	r.verifier, err = layout.NewVerifier(c.store, c.Snapshot)
	return r, err
}

// check reports the first fault of each kind in a file's rows, and fails if it cannot read them.
func (r *rowChecker) check(ctx context.Context, add txlog.Add) error {
	var broken, repeated error
	belied, err := r.verifier.Verify(ctx, add, func(b arrow.RecordBatch) {
		if broken == nil {
			broken = r.rules(b)
		}
		if repeated == nil && r.tracking != nil {
			repeated = r.noteIDs(arrays.Column(b, r.tracking[0].Name))
		}
	})
	if err != nil {
		return err
	}
	name := store.Unescape(add.Path)
	if belied != "" {
		r.report(Problem{Kind: BadStatistics, File: name, Detail: belied, NextStep: "filters may miss rows until silt analyze has run"})
	}
	for _, err := range []error{broken, repeated} {
		if err != nil {
			r.report(Problem{Kind: BadRow, File: name, Detail: err.Error(), NextStep: "delete such rows, and write them anew as they should be"})
		}
	}
	return nil
}

func (r *rowChecker) noteIDs(ids arrow.Array) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	valid := arrays.Valid(ids)
	for i, id := range arrays.Values[int64](ids) {
		if valid.Get(i) && !r.ids.CheckedAdd(uint64(id)) {
			return fmt.Errorf("the row id %d is also that of another row", id)
		}
	}
	return nil
}
