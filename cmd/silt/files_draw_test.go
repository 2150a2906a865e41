package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/siltlake/silt/optimize"
)

func TestThousandsOfRangesAreFoldedToFit(t *testing.T) {
	o := optimize.Overlap{Column: "name", Mean: 1, Worst: 1}
	for i := range 3200 {
		o.Bounds, o.Ranges = append(o.Bounds, fmt.Sprint(strings.Repeat("東", 30), i)), append(o.Ranges, optimize.Range{Low: i, High: i})
	}
	for _, width := range []int{narrowestWidth, 81, 200} {
		picture := drawOverlap(o, width)
		if rows := strings.Count(picture, "│\n"); rows != overlapRows || !strings.Contains(picture, "A row is up to 100 files") {
			t.Errorf("got %d rows:\n%s", rows, picture)
		}
		for line := range strings.SplitSeq(picture, "\n") {
			if text.StringWidth(line) > width {
				t.Errorf("wider than %d: %s", width, line)
			}
		}
	}
}
