package parquet

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays"
)

const (
	// Below this many bytes, waking another core costs more than it saves.
	minParallelEncode = 128 << 10

	// A batch of a few rows is mostly headers and padding, which no budget
	// counts, so each tinyBatchRun of them in a row is copied into one.
	tinyBatchRows = 64
	tinyBatchRun  = 256
)

// outRows is a range of a batch. Unlike a slice, it costs nothing to make.
type outRows struct {
	batch  arrow.RecordBatch
	lo, hi int
	pages  []*Pages // if set, the range is whole, and these replace some fields
}

func (r outRows) sub(lo, n int) outRows { return outRows{r.batch, lo, lo + n, r.pages} }

func (r outRows) pagesOf(c *outColumn) *Pages {
	if r.pages == nil {
		return nil
	}
	return r.pages[c.field()]
}

// An outGroup is a row group: first its input, then its encoded columns.
type outGroup struct {
	input      []outRows
	rows, size int
	tiny       int // how many of the last inputs are tiny batches

	columns []outChunk
	next    atomic.Int64 // the number of columns that workers have claimed
	workers sync.WaitGroup
}

func (g *outGroup) add(r outRows, size int) {
	r.batch.Retain()
	g.input = append(g.input, r)
	g.rows += r.hi - r.lo
	g.size += size

	if n := int(r.batch.NumRows()); n >= tinyBatchRows || r.hi-r.lo != n || r.pages != nil {
		g.tiny = 0
	} else if g.tiny++; g.tiny == tinyBatchRun {
		g.tiny = 0
		g.join(len(g.input) - tinyBatchRun)
	}
}

// join replaces the whole batches from input[first] on by one. Batches that
// cannot be joined, because their fields are named differently, stay apart.
func (g *outGroup) join(first int) {
	run := g.input[first:]
	schema := run[0].batch.Schema()
	columns := make([]arrow.Array, schema.NumFields())
	parts := make([]arrow.Array, len(run))
	for i := range columns {
		for j, r := range run {
			parts[j] = r.batch.Column(i)
		}
		column, err := arrays.Concat(parts)
		if err != nil {
			return
		}
		defer column.Release()
		columns[i] = column
	}
	rows := columns[0].Len()
	releaseRows(run)
	g.input = append(g.input[:first], outRows{array.NewRecordBatch(schema, columns, int64(rows)), 0, rows, nil})
}

// encode starts encoding the columns. The relay, if any, learns from them.
func (g *outGroup) encode(columns []outColumn, codec *outCodec, rowsPerPage int, relay *Relay) {
	g.columns = make([]outChunk, len(columns))
	order := make([]int, len(columns))
	for i := range order {
		order[i] = i
	}
	work := func() {
		e := columnEncoders.Get().(*columnEncoder)
		defer e.recycle()
		for n := g.next.Add(1); n <= int64(len(order)); n = g.next.Add(1) {
			i := order[n-1]
			g.columns[i].err = e.encode(&g.columns[i], &columns[i], g, codec, rowsPerPage)
			relay.learn(&columns[i], &g.columns[i], codec)
		}
	}
	if g.size < minParallelEncode {
		work()
		return
	}

	// Largest first, so that the workers finish together.
	sizes := make([]int, len(columns))
	for i := range columns {
		sizes[i] = columns[i].size(g.input[0])
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	for range min(len(columns), runtime.GOMAXPROCS(0)) {
		g.workers.Go(work)
	}
}

// wait returns once the columns are encoded, and releases the input.
func (g *outGroup) wait() error {
	g.workers.Wait()
	releaseRows(g.input)
	g.input = nil
	for i := range g.columns {
		if err := g.columns[i].err; err != nil {
			return err
		}
	}
	return nil
}

func (g *outGroup) cancel() {
	g.next.Add(int64(len(g.columns)))
	_ = g.wait() // the columns are no longer wanted
}

func releaseRows(input []outRows) {
	for _, r := range input {
		r.batch.Release()
	}
	clear(input)
}
