package parquet

import (
	"cmp"
	"slices"
	"sort"
	"sync"
)

const (
	// A round trip takes about as long as fetching this much, so a smaller gap is fetched too.
	maxGap = 512 << 10

	// One connection is slow, so a long range is fetched in pieces of this size side by side.
	pieceSize = 4 << 20

	// maxPrefetch bounds what is held of one row group, or of a file's indexes. More is read as it is needed.
	maxPrefetch = 256 << 20

	// peekMargin is how far a reader may look beyond what it asks for.
	peekMargin = 64 << 10
)

// A distant reader is one whose every read takes a round trip.
type distant interface{ Distant() bool }

type byteRange struct{ start, end int64 }

// A fetch is a range of a distant file that is read in the background.
type fetch struct {
	byteRange
	data   scratch
	pieces []piece
}

type piece struct {
	done chan struct{}
	err  error
}

func (f *File) fetch(r byteRange) *fetch {
	ft := &fetch{byteRange: r, pieces: make([]piece, (r.end-r.start+pieceSize-1)/pieceSize)}
	data := ft.data.sized(int(r.end - r.start))
	for i := range ft.pieces {
		p := &ft.pieces[i]
		p.done = make(chan struct{})
		go func() {
			defer close(p.done)
			p.err = f.fill(data[i*pieceSize:min((i+1)*pieceSize, len(data))], r.start+int64(i)*pieceSize)
		}()
	}
	return ft
}

// fetches are in the order of the file, and do not overlap.
type fetches []*fetch

// find waits for at least n bytes, and returns them. It returns nil if they are not being fetched.
func (fs fetches) find(offset, n int64) ([]byte, error) {
	i := sort.Search(len(fs), func(i int) bool { return fs[i].end > offset })
	if i == len(fs) || offset < fs[i].start || offset+n > fs[i].end {
		return nil, nil
	}
	f := fs[i]
	from, to := offset-f.start, min(offset+n+peekMargin, f.end)-f.start
	for i := from / pieceSize; i <= min(to+slack, f.end-f.start-1)/pieceSize; i++ {
		if <-f.pieces[i].done; f.pieces[i].err != nil {
			return nil, f.pieces[i].err
		}
	}
	return f.data[from:to], nil
}

func (fs fetches) release() {
	for _, f := range fs {
		for i := range f.pieces {
			<-f.pieces[i].done
		}
		f.data.release()
	}
}

// fetchAll starts to read some ranges in as few requests as pays, unless they are too large.
func (f *File) fetchAll(ranges []byteRange) (_ fetches, size int64) {
	slices.SortFunc(ranges, func(a, b byteRange) int { return cmp.Compare(a.start, b.start) })
	var joined []byteRange
	for _, r := range ranges {
		// Reading a range that is out of bounds will say so.
		if r.end <= r.start || f.checkRange(r.start, r.end-r.start) != nil || r.start >= f.size-int64(len(f.tail)) {
			continue
		}
		if n := len(joined); n > 0 && r.start-joined[n-1].end <= maxGap {
			joined[n-1].end = max(joined[n-1].end, r.end)
		} else {
			joined = append(joined, r)
		}
	}
	for _, r := range joined {
		size += r.end - r.start
	}
	if size > maxPrefetch {
		return nil, 0
	}
	fs := make(fetches, len(joined))
	for i, r := range joined {
		fs[i] = f.fetch(r)
	}
	return fs, size
}

// fetchIndexes returns a function that reads all the page indexes when it is first called. They lie
// together, and each would be a round trip of its own.
func (f *File) fetchIndexes() func() fetches {
	return sync.OnceValue(func() fetches {
		var ranges []byteRange
		for _, g := range f.footer.RowGroups {
			for i := range g.Columns {
				c := &g.Columns[i]
				ranges = append(ranges,
					byteRange{c.OffsetIndexOffset - int64(sealSize), c.OffsetIndexOffset + int64(c.OffsetIndexLength)},
					byteRange{c.ColumnIndexOffset - int64(sealSize), c.ColumnIndexOffset + int64(c.ColumnIndexLength)})
			}
		}
		fs, _ := f.fetchAll(ranges)
		return fs
	})
}

// Prefetch starts to read, from a distant file, all the pages that the parts of its row group need.
// It returns their size, or 0 if that has begun already.
func (p *Part) Prefetch() (size int64) {
	g := p.group
	if f := g.projection.file; f.distant {
		g.prefetch.Do(func() {
			var ranges []byteRange
			for i := range g.chunks {
				ranges = g.chunks[i].appendRanges(ranges, g.spans)
			}
			var all fetches
			all, size = f.fetchAll(ranges)
			for i := range g.chunks {
				g.chunks[i].fetched = all
			}
			g.fetched = all
		})
	}
	return size
}

// appendRanges appends those of the chunk's dictionary, and of the pages that hold some rows.
func (c *chunk) appendRanges(ranges []byteRange, spans []Span) []byteRange {
	start, end := c.extent()
	pages, _ := c.locations() // reading the column will report the error
	if pages == nil {
		return append(ranges, byteRange{start, end})
	}
	ranges = append(ranges, byteRange{start, pages[0].Offset})
	for _, span := range spans {
		last := pages[pageOf(pages, span.End-1)]
		ranges = append(ranges, byteRange{pages[pageOf(pages, span.Start)].Offset, last.Offset + int64(last.CompressedPageSize)})
	}
	return ranges
}
