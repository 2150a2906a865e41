package parquet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// Rows selects rows of a row group: those of the span, or with Picks only the
// ones at these ascending distances from its start.
type Rows struct {
	Span
	Picks []int32
}

// A Span is the rows of a row group from Start up to, but without, End.
type Span struct{ Start, End int }

// Len returns the number of rows selected.
func (r Rows) Len() int {
	if r.Picks != nil {
		return len(r.Picks)
	}
	return r.End - r.Start
}

func (r Rows) at(i int) int {
	if r.Picks != nil {
		return r.Start + int(r.Picks[i])
	}
	return r.Start + i
}

// cut splits the selection before a row.
func (r Rows) cut(row int) (before, after Rows) {
	row = min(row, r.End)
	if r.Picks == nil {
		return Rows{Span: Span{r.Start, row}}, Rows{Span: Span{row, r.End}}
	}
	i, _ := slices.BinarySearch(r.Picks, int32(row-r.Start))
	return Rows{r.Span, r.Picks[:i]}, Rows{r.Span, r.Picks[i:]}
}

// errNotCoded stops a read of dictionary codes at a page that has none.
var errNotCoded = errors.New("page without dictionary")

// A cursor reads chosen rows of a chunk, and decodes only the pages that hold
// one. It is fastest when it moves forward.
type cursor struct {
	source  pageSource
	pages   []format.PageLocation // nil without an offset index
	page    page
	loaded  bool
	out     gathered
	indices scratch

	// Without an index: the rows begun and the levels held by earlier pages.
	rowsSeen, levelsSeen int
}

func (c *cursor) release() {
	c.source.release()
	c.page.release()
	c.out.release()
	c.indices.release()
}

// read gathers the levels and values of rows into c.out. With codes, it
// gathers indices into the dictionary in place of values.
func (c *cursor) read(rows Rows, codes bool) (err error) {
	defer func() {
		if err != nil {
			c.loaded = false
			err = fmt.Errorf("column %s: %w", c.source.path, err)
		}
	}()
	defer contain(&err)
	if c.pages, err = c.source.locations(); err != nil {
		return err
	}
	c.out.reset(c.source.leaf, rows.Len(), codes)
	for rows.Len() > 0 {
		if err := c.seek(rows.at(0), rows.at(rows.Len()-1)); err != nil {
			return err
		}
		var here Rows
		here, rows = rows.cut(c.page.end)
		if err := c.take(here); err != nil {
			return err
		}
		if err := c.finishRow(here.at(here.Len() - 1)); err != nil {
			return err
		}
	}
	return nil
}

// seek loads the page in which a row begins. Pages up to the one that holds
// the row last may be fetched along with it.
func (c *cursor) seek(row, last int) error {
	p, s := &c.page, &c.source
	if c.loaded && row >= p.start+one(p.continues) && row < p.end {
		if row < p.row {
			p.row, p.level, p.value = p.start, 0, 0
		}
		return nil
	}
	if c.pages != nil {
		i, final := pageOf(c.pages, row), c.pages[pageOf(c.pages, last)]
		s.offset, s.horizon = c.pages[i].Offset, final.Offset+int64(final.CompressedPageSize)
		c.rowsSeen, c.levelsSeen = int(c.pages[i].FirstRowIndex), 0
		if err := c.nextPage(c.rowsSeen); err != nil {
			return err
		}
		strayed := i+1 < len(c.pages) && s.offset > c.pages[i+1].Offset // past a header with a damaged type
		if strayed || p.continues || p.end != s.pageEnd(c.pages, i) {
			return damaged("page %d does not hold the rows that the offset index says", i)
		}
		return nil
	}
	if !c.loaded || row < p.end {
		_, s.horizon = s.extent()
		s.offset, c.rowsSeen, c.levelsSeen = s.meta.Meta.DataPageOffset, 0, 0
	}
	for {
		if err := c.nextPage(row); err != nil || row < p.end {
			return err
		}
	}
}

// nextPage decodes the next data page, passing over those that are known to
// end before a row.
func (c *cursor) nextPage(row int) error {
	s := &c.source
	for {
		remaining := int(s.meta.Meta.NumValues) - c.levelsSeen
		if s.rep == 0 {
			remaining = s.rows - c.rowsSeen
		}
		if remaining <= 0 {
			return damaged("the column has %d of %d rows", c.rowsSeen, s.rows)
		}
		if err := s.next(); err != nil {
			return err
		}
		n, isData := s.header.numLevels()
		if !isData || n == 0 {
			continue
		}
		if n < 0 || n > remaining {
			return damaged("a page claims %d values where %d are left", n, remaining)
		}
		if n > maxPageValues {
			return overLimit("the number of values in a page", int64(n), maxPageValues)
		}
		c.levelsSeen += n
		if s.rep == 0 && c.rowsSeen+n <= row {
			c.rowsSeen += n
			continue
		}
		if err := c.page.decode(s, c.rowsSeen); err != nil {
			return err
		}
		c.loaded, c.rowsSeen = true, c.page.end
		return nil
	}
}

// finishRow takes the rest of a list that goes on in later pages, which only
// files without an offset index allow.
func (c *cursor) finishRow(row int) error {
	for c.source.rep > 0 && c.pages == nil && row == c.page.end-1 && c.levelsSeen < int(c.source.meta.Meta.NumValues) {
		if err := c.nextPage(row); err != nil || !c.page.continues {
			return err
		}
		if err := c.take(Rows{Span: Span{row, row + 1}}); err != nil {
			return err
		}
	}
	return nil
}

// take gathers rows that all lie in the current page.
func (c *cursor) take(rows Rows) error {
	p, top := &c.page, c.source.def
	switch {
	case p.defs == nil && rows.Picks == nil:
		c.out.addPresent(rows.Len())
		return c.out.addRange(p, rows.Start-p.start, rows.End-p.start)
	case p.defs == nil:
		c.out.addPresent(rows.Len())
		return c.out.addPicks(p, rows.Picks, int32(rows.Start-p.start))
	case rows.Picks == nil:
		from, to := c.takeLevels(rows.Span)
		if c.out.levels > maxPageValues {
			return errBatchTooLarge
		}
		return c.out.addRange(p, from, to)
	}

	indices := sized[int32](&c.indices, len(p.defs)+1)
	n := 0
	if p.reps == nil {
		p.advance(rows.at(0), top)
		defs, level, value, shift := c.out.addDefs(rows.Len()), p.level, p.value, rows.Start-p.start
		for i, pick := range rows.Picks {
			for ; level < int(pick)+shift; level++ {
				value += one(p.defs[level] == top)
			}
			defs[i], indices[n] = p.defs[level], int32(value)
			n += one(defs[i] == top)
		}
		p.row, p.level, p.value = p.start+level, level, value
		return c.out.addPicks(p, indices[:n], 0)
	}
	for i := 0; i < len(rows.Picks); {
		run := Span{rows.at(i), rows.at(i)}
		for ; i < len(rows.Picks) && rows.at(i) == run.End; i++ {
			run.End++
		}
		for from, to := c.takeLevels(run); from < to; from, n = from+1, n+1 {
			indices[n] = int32(from)
		}
	}
	if c.out.levels > maxPageValues {
		return errBatchTooLarge
	}
	return c.out.addPicks(p, indices[:n], 0)
}

// takeLevels gathers the levels of some rows and returns where their values are.
func (c *cursor) takeLevels(rows Span) (from, to int) {
	p := &c.page
	p.advance(rows.Start, c.source.def)
	level, value := p.level, p.value
	p.advance(rows.End, c.source.def)
	copy(c.out.addDefs(p.level-level), p.defs[level:])
	if p.reps != nil {
		copy(c.out.reps.extend(p.level-level), p.reps[level:])
	}
	return value, p.value
}
