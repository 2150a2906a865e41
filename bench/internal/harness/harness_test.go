package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/bench/internal/digest"
)

const fakeArg = "fake-worker"

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != fakeArg {
		os.Setenv("GORACE", "atexit_sleep_ms=0") // or every worker lingers for a second
		os.Exit(m.Run())
	}
	if err := Serve(os.Stdin, os.Stdout, fakeMethods); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// fakeMethods is an engine whose tables are a file of words, and whose times
// are made up: a method's pace, times the number of runs that the process has made.
func fakeMethods(job Job) (map[string]Method, error) {
	runs := 0.0
	method := func(pace float64) Method {
		return func(r *Run) error {
			runs++
			r.Count("counted", 3)
			r.Count("counted", 4)
			r.Reply.Seconds = []float64{pace * runs}
			file := filepath.Join(r.Table, "words.parquet")
			if job.Op == Append {
				return errors.Join(os.Mkdir(r.Table, 0o777), os.WriteFile(file, []byte(job.Input), 0o666))
			}
			text, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			return r.Emit(words(string(text)))
		}
	}
	return map[string]Method{"first": method(100), "second": method(1), "third": method(50)}, nil
}

func words(text string) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, PlanSchema)
	b.Field(0).(*array.StringBuilder).AppendValues(strings.Fields(text), nil)
	return b.NewRecordBatch()
}

func fake(t *testing.T) (*Harness, *Engine) {
	e := &Engine{Name: "fake", Profiles: true, Command: func(context.Context) ([]string, error) {
		self, err := os.Executable()
		return []string{self, fakeArg}, err
	}}
	e.ReadBack = e
	return &Harness{Scratch: t.TempDir(), Repetitions: 2, Log: io.Discard}, e
}

func workload(e *Engine, job Job, want string) Workload {
	return Workload{Name: "a/b", Entries: []Entry{{
		Name: "Fake", Engine: e, Job: job,
		Want: func(context.Context) (d digest.Digest, err error) {
			err = d.Add(words(want), nil)
			return d, err
		},
	}}}
}

func TestFastestMethodIsMeasuredAfreshAfterWarmUps(t *testing.T) {
	h, e := fake(t)
	h.Profiles = t.TempDir()
	r, err := h.Run(t.Context(), workload(e, Job{Op: Append, Input: "b a"}, "a b"))
	if err != nil {
		t.Fatal(err)
	}
	m := r.Measurements[0]
	if m.Method != "second" || !slices.Equal(m.Seconds, []float64{2, 3, 5, 6}) || m.Size != 3 || m.Bytes["counted"] != 7 {
		t.Errorf("got %+v", m)
	}
	if runtime.GOOS == "linux" && (m.Baseline == 0 || m.Peak == 0) {
		t.Errorf("memory was not measured: %+v", m)
	}
	if left, _ := os.ReadDir(h.Scratch); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
	if info, err := os.Stat(filepath.Join(h.Profiles, "a-b-fake.pprof")); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

func TestWrongResultsFail(t *testing.T) {
	h, e := fake(t)
	write := Job{Op: Append, Input: "a b"}
	read := Job{Op: Scan, Table: h.Input(filepath.Join(t.TempDir(), "table"), func(ctx context.Context, path string) error {
		return h.Do(ctx, e, write, path)
	})}
	for name, c := range map[string]struct {
		job       Job
		want, err string
	}{
		"read too few rows":  {read, "a b c", "got 2 rows, want 3"},
		"read other values":  {read, "a c", "wrong result: fake read 2 rows"},
		"wrote other values": {write, "a c", "wrong result: fake read 2 rows"},
		"worker fails":       {Job{Op: Scan, Table: "nowhere"}, "", "words.parquet"},
	} {
		if _, err := h.Run(t.Context(), workload(e, c.job, c.want)); err == nil || !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: got %v, want %q", name, err, c.err)
		}
	}
	if _, err := h.Run(t.Context(), workload(e, read, "b a")); err != nil {
		t.Errorf("the right result: %v", err)
	}
}

func TestInputIsBuiltOnceAndNeverLeftHalfBuilt(t *testing.T) {
	h, _ := fake(t)
	dir, builds, broken := t.TempDir(), 0, errors.New("broken")
	path := h.Input(filepath.Join(dir, "input"), func(_ context.Context, path string) error {
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			return err
		}
		if builds++; builds == 1 {
			return broken
		}
		return nil
	})
	if err := h.Ensure(t.Context(), path); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
	if err := h.Ensure(t.Context(), path, path); err != nil || builds != 2 {
		t.Errorf("got %v after %d builds, want 2", err, builds)
	}
}

func TestPredicate(t *testing.T) {
	got := Predicate([]Condition{{"a", "=", Bigint, 7}, {"b", ">=", Date, 8766}, {"c", "<", Decimal, 2405}})
	if want := "a = 7 AND b >= DATE '1994-01-01' AND c < 24.05"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
