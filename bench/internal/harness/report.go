package harness

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
)

const unknown = "–"

// Machine describes the hardware and the system.
func Machine() string {
	cpu, memory := hardware()
	s := fmt.Sprintf("%d cores of %s", runtime.NumCPU(), cmp.Or(cpu, "an unknown processor"))
	if memory > 0 {
		s += fmt.Sprintf(", %.0f GiB", float64(memory)/(1<<30))
	}
	return s + ", " + runtime.GOOS + "/" + runtime.GOARCH
}

// Report renders results as two Markdown tables: the verdict on each target,
// and every measurement.
func Report(results []Result) string {
	var targets, details strings.Builder
	header(&targets, "Workload", "Measure", "Ours", "Against", "Theirs", "Ratio", "Target", "Result")
	header(&details, "Workload", "Engine", "Method", "Runs", "Median", "Range", "Mean", "p99", "Peak memory", "Above baseline", "Files")
	for _, r := range results {
		title := r.Workload.Title
		for _, t := range r.Workload.Targets {
			if cells := judge(t, r.Measurements); cells != nil {
				row(&targets, append([]string{title}, cells...)...)
				title = ""
			}
		}
		title = r.Workload.Title
		for _, m := range r.Measurements {
			row(&details, append([]string{title}, m.cells()...)...)
			title = ""
		}
	}
	return targets.String() + "\n" + details.String()
}

// judge returns a target's row, or nil if its subject was not measured.
func judge(t Target, ms []Measurement) []string {
	var (
		ours, theirs float64
		rival        string
		rivals       int
	)
	for _, m := range ms {
		if m.Entry == t.Of {
			ours = m.value(t.Metric)
		}
		if v := m.value(cmp.Or(t.Versus, t.Metric)); v != 0 && slices.Contains(t.Against, m.Entry) {
			if rivals++; rivals == 1 || v < theirs {
				theirs, rival = v, m.Entry
			}
		}
	}
	if ours == 0 || rivals == 0 && len(t.Against) > 0 {
		return nil
	}
	if t.Versus != "" {
		rival += ": " + t.Versus.String()
	}

	// Ratios are rounded against us, so a miss never looks like the target.
	var (
		ratio, goal string
		met         bool
	)
	switch {
	case len(t.Against) == 0:
		goal, met = "under "+t.Metric.format(t.Bound), ours < t.Bound
	case t.Metric == Time:
		ratio = fmt.Sprintf("%.2fx as fast", math.Floor(theirs/ours*100)/100)
		goal, met = fmt.Sprintf("at least %gx", t.Bound), theirs/ours >= t.Bound
	default:
		ratio = fmt.Sprintf("%.2fx as much", math.Ceil(ours*100/theirs)/100)
		goal, met = fmt.Sprintf("at most %gx", t.Bound), ours/theirs <= t.Bound
	}
	verdict := "**missed**"
	switch {
	case t.Bound == 0:
		goal, verdict = unknown, unknown
	case met && rivals < len(t.Against):
		verdict = "not all peers ran"
	case met:
		verdict = "met"
	}
	return []string{
		t.Of + ": " + t.Metric.String(), t.Metric.format(ours),
		cmp.Or(rival, unknown), t.Metric.format(theirs), cmp.Or(ratio, unknown), goal, verdict,
	}
}

func (m Measurement) cells() []string {
	var sum float64
	for _, s := range m.Seconds {
		sum += s
	}
	p99 := unknown
	if len(m.Seconds) >= 100 {
		p99 = duration(quantile(m.Seconds, 0.99))
	}
	return []string{
		m.Entry, m.Method, fmt.Sprint(len(m.Seconds)), duration(m.value(Time)),
		duration(slices.Min(m.Seconds)) + " to " + duration(slices.Max(m.Seconds)),
		duration(sum / float64(len(m.Seconds))), p99,
		size(m.value(Memory)), size(m.value(NetMemory)), size(m.value(Size)),
	}
}

// value returns zero if the figure is unknown.
func (m Measurement) value(metric Metric) float64 {
	switch {
	case metric == Time:
		return quantile(m.Seconds, 0.5)
	case metric == Size:
		return float64(m.Size)
	case metric == Memory:
		return float64(m.Peak)
	case metric != NetMemory:
		return float64(m.Bytes[metric])
	case m.Baseline == 0:
		return 0
	default:
		return float64(max(m.Peak-m.Baseline, 1))
	}
}

func (m Metric) String() string { return cmp.Or(string(m), "time") }

func (m Metric) format(v float64) string {
	if m == Time {
		return duration(v)
	}
	return size(v)
}

// quantile interpolates between the two nearest samples.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	at := q * float64(len(sorted)-1)
	lo, hi := sorted[int(at)], sorted[int(math.Ceil(at))]
	return lo + (hi-lo)*(at-math.Floor(at))
}

func duration(seconds float64) string {
	if seconds < 1 {
		return quantity(seconds*1000, "ms")
	}
	return quantity(seconds, "s")
}

func size(bytes float64) string {
	if bytes < 1<<20 {
		return quantity(bytes/(1<<10), "KiB")
	}
	return quantity(bytes/(1<<20), "MiB")
}

// quantity prints about three digits.
func quantity(v float64, unit string) string {
	switch {
	case v == 0:
		return unknown
	case v < 10:
		return fmt.Sprintf("%.2f %s", v, unit)
	case v < 100:
		return fmt.Sprintf("%.1f %s", v, unit)
	default:
		return fmt.Sprintf("%.0f %s", v, unit)
	}
}

func header(w *strings.Builder, names ...string) {
	row(w, names...)
	row(w, slices.Repeat([]string{"---"}, len(names))...)
}

func row(w *strings.Builder, cells ...string) {
	w.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}
