package layout

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/spill"
)

// largeWrite is how many bytes of rows are worth sorting at once, unless files are smaller yet.
// Less would soon be sorted again with other writes.
const largeWrite = 32 << 20

// A clusterer holds back the rows of a write to a clustered table, until it is known whether
// they are enough for a cube.
type clusterer struct {
	order        Order
	large, limit int64
	sorter       *Sorter
	rows         spill.Queue
}

func newClusterer(cfg WriterConfig) *clusterer {
	return &clusterer{
		order: cfg.Order, large: min(largeWrite, cfg.Properties.TargetFileSize()), limit: cfg.MemoryLimit,
		sorter: NewSorter(cfg.Order), rows: spill.Queue{Limit: cfg.MemoryLimit / 2},
	}
}

func (c *clusterer) add(b arrow.RecordBatch) error {
	for piece := range arrays.Pieces(b, max(c.limit/16, 1<<20)) {
		if err := c.sorter.Show(piece); err != nil {
			return err
		}
		if err := c.rows.Add(piece); err != nil {
			return err
		}
	}
	return nil
}

func (c *clusterer) makesCube() bool { return c.rows.Size() >= c.large }

// drain yields the rows in the order in which they are to be stored.
func (c *clusterer) drain(ctx context.Context) arrays.Batches {
	if c.makesCube() {
		return c.sorter.Sort(ctx, c.rows.Drain(ctx), c.limit)
	}
	return c.rows.Drain(ctx)
}
