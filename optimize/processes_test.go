package optimize_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

const (
	writerEnv = "SILT_TEST_WRITER" // its number, its first batch and the table's folder

	bankWriters, bankBatches = 16, 4
	bankAccounts             = 4
	openingBalance           = 1000
)

// A bank is a table of points. Those with negative ids are accounts, with their balance in X.
// Each batch adds a point to each of two journals, and every third also moves money.
type bankBatch struct{ writer, number int64 }

func (b bankBatch) app() string { return fmt.Sprint("writer-", b.writer) }

func (b bankBatch) transfer() (from, to, amount int64) {
	if (b.writer+b.number)%3 == 0 {
		amount = b.writer + b.number + 1
	}
	return b.writer % bankAccounts, (b.writer + 1) % bankAccounts, amount
}

func (b bankBatch) journal() []point {
	id := 2 * (b.writer*bankBatches + b.number)
	return []point{{id, b.writer, b.number, "debit"}, {id + 1, b.writer, b.number, "credit"}}
}

func (b bankBatch) commit(ctx context.Context, tbl *table.Table) (table.Result, error) {
	return tbl.Transact(ctx, func(tx *table.Tx) error {
		if from, to, amount := b.transfer(); amount > 0 {
			for account, change := range map[int64]int64{from: -amount, to: amount} {
				if _, err := tx.Update(ctx, table.Set{"x": table.SQL("x + ?", change)}, table.SQL("part = 'account' AND id = ?", -1-account)); err != nil {
					return err
				}
			}
		}
		_, err := tx.Append(ctx, table.FromSlice(b.journal()))
		return err
	}, table.AppVersion(b.app(), b.number), table.Retries(1000))
}

// runBankWriter is a writer's process. It prints a line when it starts, and one for each batch
// that is committed.
func runBankWriter(ctx context.Context, job string) {
	go func() { // do not outlive the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var (
		b   bankBatch
		dir string
	)
	must(fmt.Sscanf(job, "%d %d %q", &b.writer, &b.number, &dir))
	tbl := must(table.Open(ctx, dir))
	for fmt.Println("started"); b.number < bankBatches; b.number++ {
		res := must(b.commit(ctx, tbl))
		must(0, res.Maintenance)
		fmt.Println("committed", b.number, res.Version, res.Replayed)
		if (b.writer+b.number)%8 == 0 {
			if _, err := optimize.Run(ctx, tbl, optimize.Options{}); !errors.Is(err, table.ErrConflict) {
				must(0, err)
			}
		}
	}
}

// A bankRun is what the test has heard from its writers.
type bankRun struct {
	*fixture
	kills, replays atomic.Int64
	versions       sync.Map // the batch that each was acknowledged for
}

// supervise restarts a writer at the first batch that it has not acknowledged, until all are.
func (r *bankRun) supervise(writer int64) {
	for next, life := int64(0), 0; next < bankBatches && !r.Failed(); life++ {
		var stderr strings.Builder
		cmd := exec.CommandContext(r.ctx, os.Args[0], "-test.run=^"+r.Name()+"$")
		cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprintf("%s=%d %d %q", writerEnv, writer, next, r.dir), "GORACE=atexit_sleep_ms=0"), &stderr
		must(cmd.StdinPipe())
		lines := bufio.NewScanner(must(cmd.StdoutPipe()))
		must(0, cmd.Start())
		var killed atomic.Bool
		for lines.Scan() {
			var (
				number, version int64
				replayed        bool
			)
			if lines.Text() == "started" {
				// Lives grow longer, so that a slow machine gets through too.
				time.AfterFunc(rand.N(100*time.Millisecond<<min(life, 10)), func() {
					killed.Store(true)
					_ = cmd.Process.Kill() // it may have ended
				})
			} else if _, err := fmt.Sscanf(lines.Text(), "committed %d %d %t", &number, &version, &replayed); err != nil {
				continue
			} else if next = number + 1; replayed {
				r.replays.Add(1)
			} else if other, taken := r.versions.LoadOrStore(version, bankBatch{writer, number}); taken {
				r.Errorf("version %d was acknowledged to writer %d, and for %+v", version, writer, other)
			}
		}
		if err := cmd.Wait(); stderr.Len() > 0 || err != nil && !killed.Load() {
			r.Errorf("writer %d: %v\n%s", writer, err, &stderr)
		} else if err != nil {
			r.kills.Add(1)
		}
	}
}

// audit checks that a version holds exactly the batches that its app versions claim, and counts them.
func (r *bankRun) audit(snap *table.Snapshot) (batches int) {
	want, got := map[point]int{}, map[point]int{}
	var moved [bankAccounts]int64
	for writer := range int64(bankWriters) {
		last, ok := snap.AppVersion(bankBatch{writer: writer}.app())
		for b := (bankBatch{writer: writer}); ok && b.number <= last; b.number++ {
			from, to, amount := b.transfer()
			moved[from], moved[to], batches = moved[from]-amount, moved[to]+amount, batches+1
			for _, p := range b.journal() {
				want[p]++
			}
		}
	}
	for account, change := range moved {
		want[point{ID: int64(-1 - account), X: openingBalance + change, Part: "account"}]++
	}
	for _, p := range collect(table.Rows[point](r.ctx, snap)) {
		got[p]++
	}
	equal(r, got, want)
	return batches
}

func TestKilledWritersCommitEachBatchOnce(t *testing.T) {
	if job := os.Getenv(writerEnv); job != "" {
		runBankWriter(t.Context(), job)
		return
	}
	r := &bankRun{fixture: newFixture(t, table.Definition{PartitionBy: []string{"part"}}, vectors, feed, rowIDs,
		"delta.checkpointInterval=10", "delta.logCompactionInterval=4", "delta.enableInCommitTimestamps=true")}
	var accounts []point
	for account := range int64(bankAccounts) {
		accounts = append(accounts, point{ID: -1 - account, X: openingBalance, Part: "account"})
	}
	must(r.open().Append(r.ctx, table.FromSlice(accounts)))

	var writers sync.WaitGroup
	for writer := range int64(bankWriters) {
		writers.Go(func() { r.supervise(writer) })
	}
	writers.Wait()

	equal(t, r.audit(r.snapshot()), bankWriters*bankBatches)
	tbl := r.open()
	for version, batch := range r.versions.Range {
		b, snap := batch.(bankBatch), must(tbl.Snapshot(r.ctx, table.AtVersion(version.(int64))))
		if last, ok := snap.AppVersion(b.app()); !ok || last != b.number {
			t.Errorf("version %d was acknowledged for %+v, but has batch %d", version, b, last)
		}
		r.audit(snap)
	}
	res := must(optimize.Check(r.ctx, r.dir, optimize.CheckOptions{Deep: true}))
	if err := res.Err(); err != nil || r.kills.Load() == 0 {
		t.Errorf("got %v after %d kills", err, r.kills.Load())
	}
	t.Logf("%d kills, %d replays, %d versions, %d harmless findings", r.kills.Load(), r.replays.Load(), res.Version, len(res.Problems))
}
