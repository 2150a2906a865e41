package layout

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/txlog"
)

// statsChunk is how many files' statistics one goroutine judges at a time.
const statsChunk = 1024

// Files yields the snapshot's files that may hold selected rows, and counts
// those that it passes over.
func (s *Scanner) Files(ctx context.Context, skipped *Skipped) iter.Seq2[txlog.Add, error] {
	return func(yield func(txlog.Add, error) bool) {
		for batch, err := range s.snap.Files(ctx) {
			var left []int
			if err == nil {
				left, err = s.Prune(batch, skipped)
			}
			if err != nil {
				yield(txlog.Add{}, err)
				return
			}
			for _, i := range left {
				if !yield(batch.Add(i), nil) {
					return
				}
			}
		}
	}
}

// Prune returns the indexes of the files that may hold selected rows, judging
// first by partition and then by statistics.
func (s *Scanner) Prune(files *txlog.FileBatch, skipped *Skipped) ([]int, error) {
	p, err := s.newPruner(files)
	if err != nil {
		return nil, err
	}
	left, err := p.inPartitions()
	if err != nil {
		return nil, err
	}
	inPartitions := len(left)
	if s.stats != nil {
		left = p.byStats(left)
	}
	skipped.add(Skipped{
		Files:                   int64(files.Len()),
		FilesSkippedByPartition: int64(files.Len() - inPartitions),
		FilesSkippedByStats:     int64(inPartitions - len(left)),
	})
	return left, nil
}

// Covers reports for some files that [Scanner.Prune] left whether the log proves that
// all their rows are selected.
func (s *Scanner) Covers(files *txlog.FileBatch, indexes []int) ([]bool, error) {
	p, err := s.newPruner(files)
	if err != nil {
		return nil, err
	}
	return expr.And(s.Filter).MustMatch(len(indexes), p.bounds(indexes)), nil
}

type pruner struct {
	*Scanner
	files  *txlog.FileBatch
	values []arrow.Array // of the partition columns that the filter names
}

func (s *Scanner) newPruner(files *txlog.FileBatch) (_ *pruner, err error) {
	p := &pruner{Scanner: s, files: files, values: make([]arrow.Array, len(s.partitions.physical))}
	for _, name := range s.byPartition.TopColumns() {
		if i := p.partitions.index(name); i >= 0 {
			if p.values[i], err = p.partitions.column(files, i); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

func (p *pruner) inPartitions() ([]int, error) {
	left := arrays.UpTo[int](p.files.Len())
	if p.Filter != nil {
		may := p.byPartition.MayMatch(len(left), func(path []string) expr.Bounds {
			if i := p.partitions.index(path[0]); i >= 0 {
				return expr.Bounds{Exact: true, Min: p.values[i]}
			}
			return expr.Bounds{}
		})
		left = slices.DeleteFunc(left, func(i int) bool { return !may[i] })
	}
	if p.Partition == nil {
		return left, nil
	}
	values, err := p.partitions.Values(p.files)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(left, func(i int) bool { return !p.Partition(PartitionMap(values, i)) }), nil
}

func (p *pruner) byStats(left []int) []int {
	chunks := slices.Collect(slices.Chunk(left, statsChunk))
	may := make([][]bool, len(chunks))
	_ = parallel.For(len(chunks), func(i int) error {
		may[i] = p.Filter.MayMatch(len(chunks[i]), p.bounds(chunks[i]))
		return nil
	})
	kept := left[:0]
	for i, file := range left {
		if may[i/statsChunk][i%statsChunk] {
			kept = append(kept, file)
		}
	}
	return kept
}

// bounds returns what the log knows of the filter's columns in some files.
func (p *pruner) bounds(files []int) func(path []string) expr.Bounds {
	stats := cmp.Or(p.stats, &statsPlan{})
	width := stats.width()
	texts := make([]string, len(files)*width)
	rows := make([]int32, len(files))
	for i, file := range files {
		if rows[i] = int32(file); p.stats != nil {
			stats.query.run(p.files.Stats(file), texts[i*width:][:width])
		}
	}
	return func(path []string) expr.Bounds {
		if i := p.partitions.index(path[0]); i >= 0 {
			return expr.Bounds{Exact: true, Min: arrays.Take(p.values[i], rows)}
		}
		return stats.bounds(path, texts)
	}
}

// A statsPlan says what to take from each file's statistics: the number of
// records, then a slot for each section of each column.
type statsPlan struct {
	query   statsQuery
	columns []statsColumn
}

type statsColumn struct {
	path []string
	typ  arrow.DataType
}

// planStats returns nil if statistics can say nothing about the filter.
func (s *Scanner) planStats() *statsPlan {
	var plan statsPlan
	plan.query.want(0, "numRecords")
	for _, path := range s.Filter.Columns() {
		// Writers disagree on what the null count of a nested type means.
		physical, typ := translatePath(path, s.logical, s.physical)
		if typ == nil || arrow.IsNested(typ.ID()) || s.partitions.Has(path[0]) || s.isTracking(path) {
			continue
		}
		plan.add(path, physical, typ)
	}
	if plan.columns == nil {
		return nil
	}
	plan.allowPartial()
	return &plan
}

func (p *statsPlan) add(path, physical []string, typ arrow.DataType) {
	for section, name := range sectionNames {
		if section != nanCount || arrow.IsFloating(typ.ID()) {
			p.query.want(p.width()+section, append([]string{name}, physical...)...)
		}
	}
	p.columns = append(p.columns, statsColumn{path, typ})
}

// allowPartial has a plan with columns take their bounds from sections with gaps too.
func (p *statsPlan) allowPartial() {
	for _, section := range []int{minValues, maxValues} {
		p.query.find(strconv.Quote(sectionNames[section])).alias = strconv.Quote(partialNames[section])
	}
}

func (p *statsPlan) width() int { return 1 + numSections*len(p.columns) }

func (p *statsPlan) bounds(path []string, texts []string) expr.Bounds {
	c := slices.IndexFunc(p.columns, func(c statsColumn) bool { return slices.Equal(c.path, path) })
	if c < 0 {
		return expr.Bounds{}
	}
	width, first := p.width(), 1+numSections*c
	n := len(texts) / width
	b := expr.Bounds{
		Min:     parseBounds(p.columns[c].typ, lower, n, func(i int) string { return texts[i*width+first+minValues] }),
		Max:     parseBounds(p.columns[c].typ, upper, n, func(i int) string { return texts[i*width+first+maxValues] }),
		NoNulls: make([]bool, n), AllNulls: make([]bool, n), NoNaNs: make([]bool, n),
	}
	for i := range n {
		records, column := texts[i*width], texts[i*width+first:]
		b.NoNulls[i] = column[nullCount] == "0"
		b.AllNulls[i] = allNull(records, column[nullCount])
		b.NoNaNs[i] = column[nanCount] == "0"
	}
	return b
}

func allNull(records, nulls string) bool {
	return nulls == records && records != "" && records != "null"
}
