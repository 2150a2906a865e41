package parquet

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltlake/silt/internal/expr"
)

// GroupBounds returns what the footer says of a column in each row group. The
// path leads through structs, by the projection's names.
func (p *Projection) GroupBounds(path []string) expr.Bounds {
	i, ok := leafAt(p.fields, path)
	if !ok {
		return expr.Bounds{}
	}
	l := p.leaves[i]
	summaries := make([]summary, p.file.NumRowGroups())
	for i := range summaries {
		g := &p.file.footer.RowGroups[i]
		stats := &g.Columns[l.column].Meta.Statistics
		if summaries[i] = stats.summary(g.NumRows); !p.file.ordered(l) {
			summaries[i].min, summaries[i].max = nil, nil
		}
		if summaries[i].min == nil && l.signedOrder() {
			summaries[i].min, summaries[i].max = stats.SignedMin, stats.SignedMax
		}
	}
	return p.file.bounds(l, summaries)
}

// PageBounds cuts the group wherever a page of one of the columns begins, and
// returns the pieces with what the page indexes say of each column in them.
func (g *RowGroup) PageBounds(paths [][]string) ([]Span, func(path []string) expr.Bounds, error) {
	indexes := map[int]*format.ColumnIndex{}
	cuts := []int{0, g.rows}
	for _, path := range paths {
		i, ok := leafAt(g.projection.fields, path)
		if !ok || g.chunks[i].meta.ColumnIndexLength == 0 {
			continue
		}
		c := &g.chunks[i]
		pages, err := c.locations()
		if err != nil {
			return nil, nil, err
		}
		if pages == nil {
			continue
		}
		if indexes[i], err = c.columnIndex(); err != nil {
			return nil, nil, err
		}
		for _, page := range pages {
			cuts = append(cuts, int(page.FirstRowIndex))
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	spans := make([]Span, len(cuts)-1)
	for i := range spans {
		spans[i] = Span{cuts[i], cuts[i+1]}
	}
	return spans, func(path []string) expr.Bounds {
		if i, ok := leafAt(g.projection.fields, path); ok && indexes[i] != nil {
			return g.chunks[i].spanBounds(indexes[i], spans)
		}
		return expr.Bounds{}
	}, nil
}

// columnIndex reads the column index of a chunk whose locations are known.
func (c *chunk) columnIndex() (*format.ColumnIndex, error) {
	index := new(format.ColumnIndex)
	if err := c.file.decodeAt(c.meta.ColumnIndexOffset, int64(c.meta.ColumnIndexLength), index); err != nil {
		return nil, err
	}
	if n := len(c.index.pages); len(index.NullPages) != n || len(index.MinValues) != n || len(index.MaxValues) != n {
		return nil, damaged("the two page indexes of column %s disagree", c.path)
	}
	return index, nil
}

func (c *chunk) spanBounds(index *format.ColumnIndex, spans []Span) expr.Bounds {
	summaries := make([]summary, len(spans))
	for i, span := range spans {
		summaries[i] = c.pageSummary(index, pageOf(c.index.pages, span.Start))
	}
	return c.file.bounds(c.leaf, summaries)
}

func (c *chunk) pageSummary(index *format.ColumnIndex, page int) summary {
	pages := c.index.pages
	s := summary{rows: int64(c.pageEnd(pages, page)) - pages[page].FirstRowIndex, nulls: -1}
	if len(index.NullCounts) == len(pages) {
		s.nulls = index.NullCounts[page]
	}
	if !index.NullPages[page] && c.file.ordered(c.leaf) {
		s.min, s.max = index.MinValues[page], index.MaxValues[page]
	}
	return s
}

func (s *footerStatistics) summary(rows int64) summary {
	if !s.NullCount.Valid {
		return summary{s.Min, s.Max, rows, -1}
	}
	return summary{s.Min, s.Max, rows, s.NullCount.V}
}

// A summary is the statistics of a row group or page.
type summary struct {
	min, max    []byte // nil if unknown
	rows, nulls int64  // nulls is negative if unknown
}

// ordered reports whether a leaf's bounds follow the order of its type.
func (f *File) ordered(l *leaf) bool {
	orders := f.footer.ColumnOrders
	if l.column >= len(orders) || !orders[l.column].TypeDefined.Valid {
		return false
	}
	switch l.Type.V {
	case format.Int96:
		return false
	case format.ByteArray:
		return l.convert == nil // writers have ordered decimals of mixed lengths wrongly
	case format.FixedLenByteArray:
		// parquet-go compared decimals as unsigned until v0.32.1.
		return l.convert == nil || l.typ.ID() == arrow.DECIMAL128 && !strings.Contains(f.footer.CreatedBy, "parquet-go")
	}
	return true
}

// signedOrder reports whether the deprecated bounds, which were compared as
// signed whatever the type, are right for a leaf.
func (l *leaf) signedOrder() bool {
	return !l.unsigned() && l.Type.V != format.Int96 && l.Type.V != format.ByteArray && l.Type.V != format.FixedLenByteArray
}

func (f *File) bounds(l *leaf, summaries []summary) expr.Bounds {
	n := len(summaries)
	b := expr.Bounds{NoNulls: make([]bool, n), AllNulls: make([]bool, n), NoNaNs: make([]bool, n)}
	// Other writers leave NaN out of the bounds; ours leaves the bounds out.
	ours := strings.HasPrefix(f.footer.CreatedBy, "silt")
	for i := range summaries {
		s := &summaries[i]
		b.NoNulls[i], b.AllNulls[i] = s.nulls == 0, s.nulls == s.rows
		if l.rebased || !l.isBound(s.min) || !l.isBound(s.max) {
			s.min, s.max = nil, nil
		}
		b.NoNaNs[i] = ours && s.min != nil
	}
	b.Min = l.boundArray(summaries, func(s summary) []byte { return s.min })
	b.Max = l.boundArray(summaries, func(s summary) []byte { return s.max })
	return b
}

func (l *leaf) isBound(b []byte) bool {
	switch width := l.storedWidth(); {
	case b == nil || width > 0 && len(b) != width:
		return false
	case l.Type.V == format.Float:
		return !math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
	case l.Type.V == format.Double:
		return !math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	}
	return true
}

// boundArray converts bounds as the column's values are converted, by laying
// them out as a plain page. It returns nil if one does not convert.
func (l *leaf) boundArray(summaries []summary, bound func(summary) []byte) arrow.Array {
	var plain []byte
	defs := make([]byte, len(summaries))
	n := 0
	for i, s := range summaries {
		b := bound(s)
		if b == nil {
			continue
		}
		if l.storedWidth() == 0 {
			plain = binary.LittleEndian.AppendUint32(plain, uint32(len(b)))
		}
		plain, defs[i], n = append(plain, b...), 1, n+1
	}
	v := pageValues{n: n, data: withSlack(plain)}
	defer v.release()
	if l.Type.V != format.Boolean && v.decode(l, format.Plain, v.data, n) != nil {
		return nil
	}
	a, _ := v.array(l, defs)
	return a
}
