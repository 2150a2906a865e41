package table_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

func TestASequenceMayReuseARowsMemory(t *testing.T) {
	type row struct {
		Line   []byte
		N      *int64
		Nested [][]int64
		Map    map[string][]int64
		Big    big.Int
	}
	const n = 2000
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i)
	}
	ctx := t.Context()
	tbl := must(table.OpenOrCreate(ctx, inMemory(), table.Definition{}))
	must(tbl.Append(ctx, table.FromSeq(func(yield func(*row, error) bool) {
		r := &row{N: new(int64), Nested: [][]int64{{0}}, Map: map[string][]int64{"k": {0}}}
		for i, lines := int64(0), bufio.NewScanner(strings.NewReader(text.String())); lines.Scan(); i++ {
			r.Line, *r.N, r.Nested[0][0], r.Map["k"][0] = lines.Bytes(), i, i, i
			r.Big.SetInt64(i)
			yield(r, nil)
		}
	})))
	rows := must(collect(table.Rows[row](ctx, must(tbl.Snapshot(ctx)))))
	equal(t, len(rows), n)
	for i, r := range rows {
		if got, want := fmt.Sprintln(string(r.Line), *r.N, r.Nested[0][0], r.Map["k"][0], &r.Big), fmt.Sprintln(i, i, i, i, i); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestRetryingWithASpentReaderEmptiesNothing(t *testing.T) {
	f := newFixture(t, "id BIGINT", table.Definition{})
	rows := during(f.rows(`[{"id": 1}]`), func() { f.add(`[{"id": 2}]`) })
	_, err := f.open().Overwrite(f.ctx, rows)
	wantError(t, err, table.ErrConflict)
	f.refuses(func(t *table.Table) (table.Result, error) { return t.Overwrite(f.ctx, rows) }, "make a new reader")
	f.refusesAppend(nil, "nil")

	written := f.rows(`[{"id": 3}]`)
	must(f.open().Append(f.ctx, written))
	f.refusesAppend(written, "make a new reader")
	arrowRows := rowsOf("id DOUBLE", `[{"id": 2.5}]`)
	f.refusesAppend(arrowRows, "2.5")
	f.refusesAppend(arrowRows, "make a new reader")
	slice := table.FromSlice([]struct{ ID float64 }{{2.5}})
	f.refusesAppend(slice, "2.5")
	f.refusesAppend(slice, "2.5")
}

func TestACommitIsNeverDatedBeforeItBegan(t *testing.T) {
	f := newFixture(t, "id BIGINT", table.Definition{})
	for range 20 {
		began := time.Now().Truncate(time.Millisecond)
		f.add(`[{"id": 1}]`)
		if at := must(f.snapshot().Describe(f.ctx)).LastModified; at.Before(began) {
			t.Fatalf("a commit begun at %v is dated %v", began, at)
		}
	}
}

func TestALostOrEmptyCommitIsDamage(t *testing.T) {
	f := newFixture(t, "id BIGINT", table.Definition{})
	idle := f.open()
	f.add(`[{"id": 1}]`, `[{"id": 2}]`)
	lost := filepath.Join(f.dir, "_delta_log", fmt.Sprintf("%020d.json", 1))

	must(0, os.Truncate(lost, 0))
	_, err := collect(f.snapshot().Scan(f.ctx))
	wantError(t, err, "damaged", "it is empty")

	must(0, os.Remove(lost))
	_, err = idle.Append(f.ctx, f.rows(`[{"id": 3}]`))
	wantError(t, err, "damaged", "it is missing")
}

func TestADefinitionIsComparedWithTheSettingsInForce(t *testing.T) {
	f := newFixture(t, "id BIGINT", table.Definition{})
	for _, def := range []table.Definition{
		with("delta.enableExpiredLogCleanup", "true"), with("delta.checkpointInterval", "100"), with("delta.appendOnly", "false"),
		with("delta.targetFileSize", "134217728"), with("delta.deletedFileRetentionDuration", "interval 7 days"),
	} {
		must(table.OpenOrCreate(f.ctx, f.dir, def))
	}
	for reason, def := range map[string]table.Definition{
		"is true, not false":          with("delta.enableExpiredLogCleanup", "false"),
		"did you mean delta.appendOn": with("appendOnly", "true"),
		"allows NULL":                 {Schema: schemaOf("id BIGINT NOT NULL")},
		"its name is":                 {Name: "other"},
	} {
		_, err := table.OpenOrCreate(f.ctx, f.dir, def)
		wantError(t, err, reason)
	}
	_, err := f.open().Snapshot(f.ctx, table.AtVersion(math.MaxInt64))
	wantError(t, err, "not available")
}

func TestRacingFirstWritesAgreeOnOneTable(t *testing.T) {
	ctx := t.Context()
	tbl := must(table.OpenOrCreate(ctx, t.TempDir(), with("delta.columnMapping.mode", "name")))
	var begun, writers sync.WaitGroup
	begun.Add(4)
	for i := range 4 {
		writers.Go(func() {
			rows := during(rowsOf("id BIGINT", fmt.Sprintf(`[{"id": %d}]`, i)), func() { begun.Done(); begun.Wait() })
			if _, err := tbl.Append(ctx, rows); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	equal(t, idsOf(t, must(tbl.Snapshot(ctx))), []int64{0, 1, 2, 3})

	location, once := inMemory(), table.AppVersion("job", 1)
	open := func() *table.Table { return must(table.OpenOrCreate(ctx, location, table.Definition{})) }
	rival := func() { must(open().Overwrite(ctx, rowsOf("id BIGINT", `[{"id": 1}]`), once)) }
	equal(t, must(open().Overwrite(ctx, during(rowsOf("id BIGINT", `[{"id": 1}]`), rival), once)).Replayed, true)
}

func TestBoundsWithAGapAreHiddenFromOtherEnginesOnly(t *testing.T) {
	f := newFixture(t, "id BIGINT, x DOUBLE, ts TIMESTAMP, none INT, b BINARY", table.Definition{})
	f.add(`[{"id": 1, "x": "-Inf", "ts": 253402300799999999, "b": "AA=="}, {"id": 2, "x": "+Inf"}]`, `[{"id": 3, "x": "NaN"}]`)
	f.commit(func(_ *txlog.Transaction, _ *txlog.Snapshot, live []txlog.Add) {
		for i, want := range []string{
			`"minValues":{"id":1,"x":"-Infinity","ts":"9999-12-31T23:59:59.999Z"},"maxValues":{"id":2,"x":"Infinity","ts":"9999-12-31T23:59:59.999Z"}`,
			`"partialMinValues":{"id":3},"partialMaxValues":{"id":3}`,
		} {
			if !strings.Contains(live[i].Stats, want) {
				t.Errorf("got %s, want %s", live[i].Stats, want)
			}
		}
	})
	equal(t, f.explain(table.Where("id = 4")).FilesSkippedByStats, 2)
	f.wantIDs("ts = '9999-12-31 23:59:59.999999'", 1)
}

// A faultyStore fails the puts of the files whose names end in suffix, after making them.
type faultyStore struct {
	store.Store
	suffix string
	err    error
}

func (s faultyStore) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	if err := s.Store.PutIfAbsent(ctx, name, content); err != nil || !strings.HasSuffix(name, s.suffix) {
		return err
	}
	return s.err
}

func (f *fixture) openFaulty(suffix string, err error) *table.Table {
	store.Register("faulty", func(ctx context.Context, _ string) (store.Store, error) {
		return faultyStore{must(store.Open(ctx, f.dir)), suffix, err}, nil
	})
	return must(table.Open(f.ctx, "faulty://"))
}

func TestACommitThatMayHaveLandedKeepsItsFiles(t *testing.T) {
	f := newFixture(t, "id BIGINT", with("delta.checkpointInterval", "2"))
	_, err := f.openFaulty(".json", store.ErrNotDurable).Append(f.ctx, f.rows(`[{"id": 1}]`))
	wantError(t, err, table.ErrOutcomeUnknown)

	full := errors.New("disk full")
	res := must(f.openFaulty(".checkpoint.parquet", full).Append(f.ctx, f.rows(`[{"id": 2}]`)))
	wantError(t, res.Maintenance, full)
	equal(t, f.ids(), []int64{1, 2})
}

func TestFilesFromBeforeColumnMappingKeepTheirColumns(t *testing.T) {
	f := newFixture(t, "id BIGINT, v INT, p STRING", partitioned("p"))
	f.add(`[{"id": 1, "v": 5, "p": "x"}]`)
	f.commit(func(tx *txlog.Transaction, snap *txlog.Snapshot, _ []txlog.Add) {
		field := func(name, typ, physical string, id int) string {
			return fmt.Sprintf(`{"name":%q,"type":%q,"nullable":true,"metadata":{"delta.columnMapping.id":%d,"delta.columnMapping.physicalName":%q}}`, name, typ, id, physical)
		}
		m := snap.Metadata()
		m.SchemaString = `{"type":"struct","fields":[` + field("id", "long", "id", 1) + "," + field("q", "string", "p", 3) + "," + field("v", "integer", "col-4", 4) + "]}"
		m.PartitionColumns, m.Configuration = []string{"q"}, txlog.Properties{"delta.columnMapping.mode": "name"}
		tx.Metadata, tx.Protocol = &m, &txlog.Protocol{MinReaderVersion: 2, MinWriterVersion: 5}
	})
	f.wantRows("id BIGINT, q STRING, v INT", `[{"id": 1, "q": "x"}]`, table.Where("q = 'x' AND v IS NULL"))
}

func TestThousandsOfPartitionsTakeBoundedMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 256 MiB")
	}
	type row struct {
		P    int32
		Text string
	}
	const rows, limit = 1 << 18, 160 << 20
	text, ctx := strings.Repeat("x", 1<<10), t.Context()
	before, peak := liveHeap(), uint64(0)
	tbl := must(table.OpenOrCreate(ctx, inMemory(), partitioned("P")))
	res := must(tbl.Append(ctx, table.FromSeq(func(yield func(row, error) bool) {
		for i := 0; i < rows && yield(row{int32(i % 2000), text}, nil); i++ {
			if i%(rows/16) == rows/16-1 {
				peak = max(peak, liveHeap())
			}
		}
	})))
	if res.Files != 2000 || peak > before+limit {
		t.Errorf("wrote %d files, holding %d MiB", res.Files, (peak-before)>>20)
	}
}

func TestATableIsNotCreatedAmongFilesThatItsVacuumWouldDelete(t *testing.T) {
	def := table.Definition{Schema: schemaOf("id BIGINT, p INT"), PartitionBy: []string{"p"}}
	for name, refused := range map[string]bool{
		"notes.txt": true, "p=1/part-00000-3a0d65cd-4056-49b8-937b-95f9e3ee90e5-c000.snappy.parquet": true,
		".DS_Store": false, "_SUCCESS": false, "inner/_delta_log/0.json": false,
		"p=1/" + layout.NewFileName(3, ".snappy.parquet"): false,
	} {
		dir := t.TempDir()
		must(0, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), os.WriteFile(filepath.Join(dir, name), nil, 0o600)))
		_, opened := table.OpenOrCreate(t.Context(), dir, def)
		_, created := table.Create(t.Context(), dir, def)
		for _, err := range []error{opened, created} {
			if refused {
				wantError(t, err, name, "empty folder")
			} else {
				equal(t, err, nil)
			}
		}
	}
}
