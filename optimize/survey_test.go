package optimize_test

import (
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

func TestColumnOverlap(t *testing.T) {
	f := newFixture(t, table.Definition{}, mapping)
	f.add(100, 901)
	f.add(0, 10)
	f.add(9, 12)
	overlap := func(column, where string) optimize.Overlap {
		return must(optimize.ColumnOverlap(f.ctx, f.snapshot(), column, table.SQL(where)))
	}
	equal(t, overlap("ID", ""), optimize.Overlap{
		Column: "id", Bounds: []string{"0", "9", "20", "100", "1000"}, Ranges: []optimize.Range{{0, 1}, {1, 2}, {3, 4}}, Mean: 1, Worst: 2,
	})
	equal(t, overlap("part", "id < 50"), optimize.Overlap{
		Column: "part", Bounds: []string{"50%", "é"}, Ranges: []optimize.Range{{0, 1}, {0, 1}}, Mean: 2, Worst: 2,
	})
	must(f.open().Alter(f.ctx, table.AddColumn("note", "STRING")))
	f.add(0, 1)
	equal(t, overlap("note", ""), optimize.Overlap{Column: "note", Unknown: 3, AllNull: 1})
}

func TestOverlapOfAPartitionColumn(t *testing.T) {
	f := newFixture(t, table.Definition{PartitionBy: []string{"part"}}, mapping)
	overlap := func() optimize.Overlap {
		return must(optimize.ColumnOverlap(f.ctx, f.snapshot(), "part", table.Expr{}))
	}
	equal(t, overlap(), optimize.Overlap{Column: "part"})
	f.add(0, 3)
	f.add(0, 1)
	equal(t, overlap(), optimize.Overlap{
		Column: "part", Bounds: []string{"50%", "a:b", "é"}, Ranges: []optimize.Range{{0, 0}, {1, 1}, {1, 1}, {2, 2}}, Mean: 1.5, Worst: 2,
	})
}

func TestFileSizes(t *testing.T) {
	f := newFixture(t, table.Definition{})
	small, large := f.add(0, 1).Bytes, f.add(1, 2000).Bytes
	must(f.open().Alter(f.ctx, table.SetProperty("delta.targetFileSize", "4096")))
	s := must(optimize.FileSizes(f.ctx, f.snapshot(), table.Expr{}))
	equal(t, []int64{s.Target, s.Files, s.Bytes, s.Small}, []int64{4096, 2, small + large, 1})
	for size, c := range map[int64]optimize.SizeClass{small: s.Classes[0], large: s.Classes[len(s.Classes)-1]} {
		if c.Files != 1 || c.Bytes != size || size < c.From || size >= c.To || c.To != 2*c.From {
			t.Errorf("a file of %d bytes is in %+v", size, c)
		}
	}
}
