package parquet

import (
	"bytes"
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
)

// A Part is a stretch of a row group for one goroutine to read.
type Part struct {
	group   *RowGroup
	batches []Span
	rows    int
	alone   bool // it may be all the work there is, so it spreads its columns over the cores
	cursors []cursor
}

// Each calls f with the rows of each batch, for f to read some or all of them.
// If reading finds a batch too large, and f returns that error, the batch is
// offered again in halves. Each may be called once.
func (p *Part) Each(ctx context.Context, f func(Span) error) error {
	if ctx.Err() == nil {
		p.Prefetch()
	}
	p.cursors = make([]cursor, len(p.group.chunks))
	for i := range p.cursors {
		p.cursors[i].source.chunk = &p.group.chunks[i]
	}
	defer func() {
		for i := range p.cursors {
			p.cursors[i].release()
		}
		p.group.partDone()
	}()
	limit := MaxBatchRows
	for _, batch := range p.batches {
		for batch.Start < batch.End {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			n := min(batch.End-batch.Start, limit)
			switch err := f(Span{batch.Start, batch.Start + n}); {
			case errors.Is(err, errBatchTooLarge) && n > 1:
				limit = n / 2
			case err != nil:
				return err
			default:
				batch.Start += n
			}
		}
	}
	return nil
}

// Read returns some of the projection's fields, by index, at the given rows.
func (p *Part) Read(rows Rows, fields ...int) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(fields))
	read := func(i int) (err error) {
		columns[i], err = p.readField(p.group.projection.fields[fields[i]], rows)
		return err
	}
	if p.alone {
		return columns, parallel.For(len(fields), read)
	}
	for i := range fields {
		if err := read(i); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func (p *Part) readField(b *binding, rows Rows) (_ arrow.Array, err error) {
	defer contain(&err)
	for i := b.from; i < b.to; i++ {
		if err := p.cursors[i].read(rows, false); err != nil {
			return nil, err
		}
	}
	return assemble(b, p.cursors, rows.Len())
}

// Dictionary returns the distinct values of a field that is not nested, and a
// null after them. It returns nil unless they are few enough that working on
// them and on [Part.Codes] is cheaper than working on the rows.
func (p *Part) Dictionary(field int) (arrow.Array, error) {
	b := p.group.projection.fields[field]
	if b.node == nil || b.node.kind != leafNode {
		return nil, nil
	}
	c := &p.group.chunks[b.from]
	start, _ := c.extent()
	if size := c.meta.Meta.DataPageOffset - start; size == 0 || size > int64(p.rows) {
		return nil, nil
	}
	values, err := c.loadDictionary()
	if err != nil || values.n > p.rows/4 || len(values.data) > maxBatchBytes {
		return nil, err
	}
	return values.array(c.leaf, append(bytes.Repeat([]byte{1}, values.n), 0))
}

// Codes returns the given rows of a field as indices into its
// [Part.Dictionary], valid until the field is next read. It returns nil if the
// writer had given up the dictionary by then.
func (p *Part) Codes(rows Rows, field int) ([]int32, error) {
	c := &p.cursors[p.group.projection.fields[field].from]
	if err := c.read(rows, true); errors.Is(err, errNotCoded) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	g, null := &c.out, uint32(c.source.dictionary.values.n)
	for _, code := range arrays.As[uint32](g.data) {
		if code >= null {
			return nil, damaged("column %s refers to entry %d of a dictionary of %d", g.path, code, null)
		}
	}
	// Open the gaps for nulls in place, from the back.
	g.data.extend(4 * (g.levels - g.n))
	codes := arrays.As[int32](g.data)
	for i, k := len(g.defs)-1, g.n; i >= k; i-- {
		if g.defs[i] == g.def {
			k--
			codes[i] = codes[k]
		} else {
			codes[i] = int32(null)
		}
	}
	return codes, nil
}
