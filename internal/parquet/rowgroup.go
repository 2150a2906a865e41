package parquet

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"
)

const (
	// MaxBatchRows is the most rows in a batch. It lets buffers, slack included,
	// fit a size of the pool.
	MaxBatchRows = 1<<15 - 128

	// Wide rows make shorter batches, of about this many bytes.
	batchBytes = 8 << 20
	maxBatches = 1 << 16 // about, in a row group, whatever size it claims

	// A part ends after minPartRows where a page ends in every column. Failing
	// that, it runs to maxPartRows, so that few pages are decoded twice.
	minPartRows = 32 << 10
	maxPartRows = 256 << 10
)

// A RowGroup is a row group seen through a projection.
type RowGroup struct {
	projection *Projection
	first      int64
	rows       int
	chunks     []chunk
	parts      atomic.Int32 // not yet finished

	spans    []Span // that they cover
	prefetch sync.Once
	fetched  fetches
}

// RowGroup returns the row group at index i. It reads nothing yet.
func (p *Projection) RowGroup(i int) *RowGroup {
	meta := &p.file.footer.RowGroups[i]
	g := &RowGroup{projection: p, first: p.file.starts[i], rows: int(meta.NumRows), chunks: make([]chunk, len(p.leaves))}
	for j, l := range p.leaves {
		c := &g.chunks[j]
		c.leaf, c.file, c.meta, c.rows = l, p.file, &meta.Columns[l.column], g.rows
	}
	return g
}

// FirstRow returns the position in the file of the group's first row.
func (g *RowGroup) FirstRow() int64 { return g.first }

// NumRows returns the number of rows in the group.
func (g *RowGroup) NumRows() int { return g.rows }

// Split divides ascending spans of the group into parts that can be read at
// the same time. It may be called once.
func (g *RowGroup) Split(spans ...Span) ([]*Part, error) {
	var (
		size     int64
		heaviest *chunk
	)
	for i := range g.chunks {
		c := &g.chunks[i]
		size += max(c.meta.Meta.UncompressedSize, int64(g.rows*c.width))
		if heaviest == nil || c.meta.Meta.UncompressedSize > heaviest.meta.Meta.UncompressedSize {
			heaviest = c
		}
	}
	rowsPerBatch := int(min(max(batchBytes/(size/int64(max(g.rows, 1))+1), int64(g.rows/maxBatches+1)), MaxBatchRows))
	var pages []format.PageLocation
	if heaviest != nil {
		var err error
		if pages, err = heaviest.locations(); err != nil {
			return nil, err
		}
	}

	var parts []*Part
	part := &Part{group: g}
	for _, span := range spans {
		for span.Start < span.End {
			// Batches end where the costliest column's pages do, if they can.
			end, atPage := min(span.Start+rowsPerBatch, span.End), heaviest == nil
			if pages != nil && end < g.rows {
				if start := int(pages[pageOf(pages, end)].FirstRowIndex); start == end || start > span.Start && end < span.End {
					end, atPage = start, true
				}
			}
			part.batches = append(part.batches, Span{span.Start, end})
			part.rows += end - span.Start
			span.Start = end
			scaled := part.rows * (MaxBatchRows / rowsPerBatch) // wide rows make shorter parts
			if atPage && scaled >= minPartRows && g.splitsAt(end, scaled >= maxPartRows) {
				parts = append(parts, part)
				part = &Part{group: g}
			}
		}
	}
	if part.rows > 0 {
		parts = append(parts, part)
	}
	for _, p := range parts {
		p.alone = len(parts) == 1 && (g.rows > maxPartRows || p.rows < g.rows)
	}
	g.spans = slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.Start >= s.End })
	g.parts.Store(int32(len(parts)))
	return parts, nil
}

// splitsAt reports whether every column can begin to be read at a row, and
// unless anywhere is set, whether a page begins there.
func (g *RowGroup) splitsAt(row int, anywhere bool) bool {
	for i := range g.chunks {
		pages, _ := g.chunks[i].locations() // reading the column will report the error
		if pages == nil || !anywhere && int(pages[pageOf(pages, row)].FirstRowIndex) != row {
			return false
		}
	}
	return true
}

func (g *RowGroup) partDone() {
	if g.parts.Add(-1) == 0 {
		for i := range g.chunks {
			g.chunks[i].release()
		}
		g.fetched.release()
	}
}
