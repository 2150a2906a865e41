package harness

import (
	"strings"
	"testing"
)

var measured = []Measurement{
	{Entry: "us", Method: "m", Seconds: []float64{9, 1, 0.5}, Size: 111 << 20, Baseline: 10 << 20, Peak: 60 << 20, Bytes: map[Metric]int64{"in": 2 << 20, "out": 11 << 20}},
	{Entry: "slow", Seconds: []float64{4, 6}, Size: 100 << 20, Baseline: 80 << 20, Peak: 120 << 20, Bytes: map[Metric]int64{"in": 4 << 20}},
	{Entry: "fast", Seconds: []float64{1.999}},
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		target Target
		want   string
	}{
		{Target{Time, "us", []string{"slow"}, 5, ""}, "us: time|1.00 s|slow|5.00 s|5.00x as fast|at least 5x|met"},
		{Target{Time, "us", []string{"slow", "fast"}, 2, ""}, "us: time|1.00 s|fast|2.00 s|1.99x as fast|at least 2x|**missed**"},
		{Target{Time, "us", []string{"slow", "absent"}, 2, ""}, "us: time|1.00 s|slow|5.00 s|5.00x as fast|at least 2x|not all peers ran"},
		{Target{Time, "us", []string{"slow"}, 0, ""}, "us: time|1.00 s|slow|5.00 s|5.00x as fast|–|–"},
		{Target{Size, "us", []string{"slow"}, 1.1, ""}, "us: file size|111 MiB|slow|100 MiB|1.11x as much|at most 1.1x|**missed**"},
		{Target{Memory, "us", []string{"slow"}, 0.5, ""}, "us: peak memory|60.0 MiB|slow|120 MiB|0.50x as much|at most 0.5x|met"},
		{Target{NetMemory, "us", []string{"slow"}, 0.5, ""}, "us: memory above baseline|50.0 MiB|slow|40.0 MiB|1.25x as much|at most 0.5x|**missed**"},
		{Target{Memory, "us", nil, 512 << 20, ""}, "us: peak memory|60.0 MiB|–|–|–|under 512 MiB|met"},
		{Target{"in", "us", []string{"slow"}, 0.5, ""}, "us: in|2.00 MiB|slow|4.00 MiB|0.50x as much|at most 0.5x|met"},
		{Target{"out", "us", []string{"us"}, 5, "in"}, "us: out|11.0 MiB|us: in|2.00 MiB|5.50x as much|at most 5x|**missed**"},
		// What was not measured gets no verdict.
		{Target{Memory, "fast", nil, 512 << 20, ""}, ""},
		{Target{Time, "us", []string{"absent"}, 2, ""}, ""},
	} {
		if got := strings.Join(judge(c.target, measured), "|"); got != c.want {
			t.Errorf("%+v:\n got %s\nwant %s", c.target, got, c.want)
		}
	}
}

func TestReportRows(t *testing.T) {
	commits := Measurement{Entry: "many"}
	for ms := range 101 {
		commits.Seconds = append(commits.Seconds, float64(ms+1)/1000)
	}
	w := Workload{Title: "Job", Targets: []Target{{Time, "us", []string{"many"}, 1, ""}}}
	got := Report([]Result{{w, []Measurement{measured[0], commits}}})
	for _, want := range []string{
		"| Job | us: time | 1.00 s | many | 51.0 ms | 0.05x as fast | at least 1x | **missed** |\n",
		"| Job | us | m | 3 | 1.00 s | 500 ms to 9.00 s | 3.50 s | – | 60.0 MiB | 50.0 MiB | 111 MiB |\n",
		"|  | many |  | 101 | 51.0 ms | 1.00 ms to 101 ms | 51.0 ms | 100 ms | – | – | – |\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no row %s in\n%s", want, got)
		}
	}
}
