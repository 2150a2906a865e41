package layout

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/txlog"
)

// A Range is where a file's values of a column lie, by the ranks of its bounds among those of
// other files.
type Range struct {
	Known     bool // the log has both bounds
	AllNull   bool // the file has no value, and so no bounds
	Low, High int
}

// Ranges returns each file's range of a column of a primitive type, and by rank the distinct
// bounds as the log spells them.
func Ranges(snap *txlog.Snapshot, adds []txlog.Add, column []string) (ranges []Range, bounds []string, err error) {
	n := len(adds)
	ranges = make([]Range, n)
	texts := make([]string, 2*n) // the minimums, then the maximums
	var values arrow.Array
	if partitions := PartitionsOf(snap); partitions.Has(column[0]) {
		values, err = partitions.ends(adds, partitions.index(column[0]), ranges, texts)
	} else {
		values = statsEnds(snap, adds, column, ranges, texts)
	}
	if values == nil || err != nil {
		return ranges, nil, err
	}
	var ends []int
	for i := range ranges {
		if ranges[i].Known = values.IsValid(i) && values.IsValid(n+i); ranges[i].Known {
			ends = append(ends, i, n+i)
		}
	}
	compare, ranks := comparerOf(values), make([]int, 2*n)
	slices.SortStableFunc(ends, compare)
	for i, end := range ends {
		if i == 0 || compare(ends[i-1], end) != 0 {
			bounds = append(bounds, texts[end])
		}
		ranks[end] = len(bounds) - 1
	}
	for i := range ranges {
		// A maximum that its writer cut short may sort before the minimum.
		ranges[i].Low, ranges[i].High = ranks[i], max(ranks[i], ranks[n+i])
	}
	return ranges, bounds, nil
}

func statsEnds(snap *txlog.Snapshot, adds []txlog.Add, column []string, ranges []Range, texts []string) arrow.Array {
	logical, physical := snap.ArrowSchemas()
	stored, typ := translatePath(column, logical, physical)
	var plan statsPlan
	plan.query.want(0, "numRecords")
	plan.add(column, stored, typ)
	plan.allowPartial()
	slots := make([]string, plan.width())
	for i, add := range adds {
		clear(slots)
		plan.query.run(add.Stats, slots)
		texts[i], texts[len(adds)+i] = slots[1+minValues], slots[1+maxValues]
		ranges[i].AllNull = allNull(slots[0], slots[1+nullCount])
	}
	// Both ends are loosened in one direction, so that those which are equal stay so.
	values := parseBounds(typ, lower, len(texts), func(i int) string { return texts[i] })
	for i, text := range texts {
		if s, ok := unquote(text); ok {
			texts[i] = s
		}
	}
	return values
}

// ends is like statsEnds for a partition column, whose one value is both ends.
func (p *Partitions) ends(adds []txlog.Add, column int, ranges []Range, texts []string) (arrow.Array, error) {
	files := txlog.BatchOf(adds...)
	values, err := p.column(files, column)
	if err != nil {
		return nil, err
	}
	spelled := files.PartitionValues(p.physical[column])
	for i := range adds {
		texts[i], texts[len(adds)+i], ranges[i].AllNull = spelled.Value(i), spelled.Value(i), values.IsNull(i)
	}
	return arrays.Concat([]arrow.Array{values, values})
}

func comparerOf(a arrow.Array) func(i, j int) int {
	if hasOrdinals(a.DataType()) {
		keys := ordinals(a)
		return func(i, j int) int { return cmp.Compare(keys[i], keys[j]) }
	}
	keys := byteStrings(a)
	return func(i, j int) int { return cmp.Compare(keys[i], keys[j]) }
}
