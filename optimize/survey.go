package optimize

import (
	"cmp"
	"context"
	"slices"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// smallestSizeClass is how many times the target size is halved for the lowest [SizeClass].
const smallestSizeClass = 10

// Sizes is a histogram of the sizes of data files.
type Sizes struct {
	Target       int64 // delta.targetFileSize
	Files, Bytes int64
	Small        int64       // the files under half the target, which compaction may merge
	Classes      []SizeClass // from the smallest file's to the largest's, and always the target's
}

// A SizeClass counts the files of at least From bytes and fewer than To. Its limits are the target
// size, halved or doubled some times.
type SizeClass struct{ From, To, Files, Bytes int64 }

// FileSizes returns the sizes of the files that may have a row for which where is true. The zero
// condition takes all. It reads only the log.
func FileSizes(ctx context.Context, snap *table.Snapshot, where table.Expr) (Sizes, error) {
	adds, err := filesWhere(ctx, snap, where)
	if err != nil {
		return Sizes{}, err
	}
	s := Sizes{Target: snap.Log().Metadata().Configuration.TargetFileSize(), Files: int64(len(adds))}
	const largest = 1 << 61 // beyond which doubling overflows
	target := min(s.Target, largest)
	for halved, from := smallestSizeClass, int64(0); halved >= 0; halved-- {
		if to := target >> halved; to > from {
			s.Classes, from = append(s.Classes, SizeClass{From: from, To: to}), to
		}
	}
	for _, add := range adds {
		size := min(add.Size, largest)
		for top := s.Classes[len(s.Classes)-1].To; top <= size; top *= 2 {
			s.Classes = append(s.Classes, SizeClass{From: top, To: 2 * top})
		}
		c := &s.Classes[slices.IndexFunc(s.Classes, func(c SizeClass) bool { return size < c.To })]
		c.Files, c.Bytes, s.Bytes = c.Files+1, c.Bytes+add.Size, s.Bytes+add.Size
		if add.Size < s.Target/2 {
			s.Small++
		}
	}
	s.Classes = s.Classes[slices.IndexFunc(s.Classes, func(c SizeClass) bool { return c.Files > 0 || c.To == target }):]
	return s, nil
}

// Overlap tells how well files can be skipped by a column.
type Overlap struct {
	Column string   // as SQL names it
	Bounds []string // the files' distinct minimums and maximums in order, as the log spells them
	Ranges []Range  // ordered by Low, then High

	// Mean and Worst are the number of files in whose ranges a value lies, and so that a query for
	// it opens. The mean is taken over the middle of each range. Neither counts Unknown.
	Mean  float64
	Worst int

	Unknown int // files without statistics for the column, which every query opens
	AllNull int // files with no value in it
}

// A Range is a file's minimum and maximum, as indexes of [Overlap.Bounds].
type Range struct{ Low, High int }

// ColumnOverlap returns the ranges of a column, or a field, in the files that [FileSizes] counts.
func ColumnOverlap(ctx context.Context, snap *table.Snapshot, column string, where table.Expr) (Overlap, error) {
	adds, err := filesWhere(ctx, snap, where)
	if err != nil {
		return Overlap{}, err
	}
	return overlapOf(snap.Log(), adds, column)
}

func overlapOf(snap *txlog.Snapshot, adds []txlog.Add, column string) (Overlap, error) {
	schema, _ := snap.ArrowSchemas()
	order, err := layout.NewOrder(schema, []string{column})
	if err != nil {
		return Overlap{}, err
	}
	ranges, bounds, err := layout.Ranges(snap, adds, order.Columns[0])
	if err != nil {
		return Overlap{}, err
	}
	o := Overlap{Column: order.Names()[0], Bounds: bounds}
	// Even places stand for the bounds, and odd ones for the values between them.
	depth := make([]int, 2*len(bounds))
	for _, r := range ranges {
		switch {
		case r.Known:
			o.Ranges = append(o.Ranges, Range{r.Low, r.High})
			depth[2*r.Low]++
			depth[2*r.High+1]--
		case r.AllNull:
			o.AllNull++
		default:
			o.Unknown++
		}
	}
	for i := 1; i < len(depth); i++ {
		depth[i] += depth[i-1]
	}
	if len(o.Ranges) > 0 {
		sum := 0
		for _, r := range o.Ranges {
			sum += depth[r.Low+r.High]
		}
		o.Mean, o.Worst = float64(sum)/float64(len(o.Ranges)), slices.Max(depth)
	}
	slices.SortFunc(o.Ranges, func(a, b Range) int { return cmp.Or(a.Low-b.Low, a.High-b.High) })
	return o, nil
}

func filesWhere(ctx context.Context, snap *table.Snapshot, where table.Expr) (adds []txlog.Add, err error) {
	var cfg layout.ScanConfig
	if where.SQL != "" {
		schema, _ := layout.Selectable(snap.Log())
		if cfg.Filter, err = expr.Predicate(schema, where.SQL, where.Args...); err != nil {
			return nil, err
		}
	}
	scanner, err := layout.NewScanner(snap.Table().Log().Store(), snap.Log(), cfg)
	if err != nil {
		return nil, err
	}
	for add, err := range scanner.Files(ctx, new(layout.Skipped)) {
		if err != nil {
			return nil, err
		}
		adds = append(adds, add)
	}
	return adds, nil
}
