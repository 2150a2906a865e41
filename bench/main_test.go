package main

import (
	"io"
	"slices"
	"testing"

	"github.com/siltlake/silt/bench/internal/harness"
)

func newSuite(t *testing.T, scale float64) *suite {
	h := &harness.Harness{Scratch: t.TempDir(), Log: io.Discard}
	return &suite{engines: newEngines(h, t.TempDir(), "python3"), h: h, cache: t.TempDir(), scale: scale}
}

// A target that names no entry would drop out of the report unnoticed.
func TestTargetsNameEntries(t *testing.T) {
	seen := map[string]bool{}
	for _, w := range newSuite(t, 1).workloads() {
		if seen[w.Name] || len(w.Targets) == 0 {
			t.Errorf("%s is declared twice, or has no target", w.Name)
		}
		seen[w.Name] = true
		for _, target := range w.Targets {
			for _, name := range append([]string{target.Of}, target.Against...) {
				if !slices.ContainsFunc(w.Entries, func(e harness.Entry) bool { return e.Name == name }) {
					t.Errorf("%s has no entry %q", w.Name, name)
				}
			}
		}
	}
}

func TestPredicatesSelectFewRowsButSome(t *testing.T) {
	s := newSuite(t, 0.002) // 12,000 rows, and logs of 200 and 2,000 files
	want := map[string][2]int64{
		"select/q6/silt-files":    {180, 280},
		"select/range/silt-files": {100, 150},
		"select/point/silt-files": {1, 7},
		"optimize/ranges":         {4600, 5000}, // 40 queries of 1%
		"plan/1m/statistics":      {20, 20},
	}
	for _, w := range s.workloads() {
		bounds, ok := want[w.Name]
		if !ok {
			continue
		}
		delete(want, w.Name)
		if d, err := w.Entries[0].Want(t.Context()); err != nil || d.Rows < bounds[0] || d.Rows > bounds[1] {
			t.Errorf("%s: %d rows and error %v, want %v rows", w.Name, d.Rows, err, bounds)
		}
	}
	if len(want) > 0 {
		t.Errorf("no workloads %v", want)
	}
}

func TestChoose(t *testing.T) {
	s := newSuite(t, 1)
	got, err := choose(s.workloads(), "^append/small|^commit", "polars", s.names())
	if err != nil || len(got) != 1 || got[0].Name != "append/small" || len(got[0].Entries) != 2 {
		t.Errorf("got %v, %v; want append/small with Polars' two codecs", got, err)
	}
	for _, bad := range [][2]string{{"(", ""}, {"nothing", ""}, {"", "silt,spark"}} {
		if _, err := choose(s.workloads(), bad[0], bad[1], s.names()); err == nil {
			t.Errorf("-run %q -engines %q was accepted", bad[0], bad[1])
		}
	}
}
