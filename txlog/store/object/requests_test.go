package object

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltlake/silt/table" //nolint:depguard // these tests count the requests of whole operations
	"github.com/siltlake/silt/txlog/store"
)

type reading struct {
	ID    int64
	Noise [2]int64
	Note  string
}

func readings(first, n int64) []reading {
	random, rows := rand.New(rand.NewPCG(uint64(first), 0)), make([]reading, n)
	for i := range rows {
		rows[i] = reading{first + int64(i), [2]int64{random.Int64(), random.Int64()}, fmt.Sprint("note ", i%5)}
	}
	return rows
}

func got[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// endOf runs a sequence to its end, and returns its last error.
func endOf[T any](seq iter.Seq2[T, error]) (last error) {
	for _, err := range seq {
		last = err
	}
	return last
}

const (
	farTable  = "far://bucket/t"
	roundTrip = 20 * time.Millisecond
)

// far is a bucket a round trip away, with a table that has a checkpoint and three commits after it.
// Its first file has some 14 MB in three row groups.
type far struct {
	*testing.T
	bucket *fakeBucket
}

const farRows = 600_000

func newFar(t *testing.T) far {
	b := &fakeBucket{objects: map[string][]byte{}, around: func(_, _ string, apply func() error) error {
		time.Sleep(roundTrip)
		return apply()
	}}
	store.Register("far", Opener(func(context.Context, string) (Bucket, error) { return b, nil }))
	properties := map[string]string{"delta.checkpointInterval": "10", "delta.enableExpiredLogCleanup": "false"}
	tbl := got(table.OpenOrCreate(t.Context(), farTable, table.Definition{Properties: properties}))
	got(tbl.Append(t.Context(), table.FromSlice(readings(0, farRows))))
	for i := range int64(13) {
		got(tbl.Append(t.Context(), table.FromSlice(readings(farRows+i, 1))))
	}
	return far{t, b}
}

// costs checks how many requests of each kind f makes, and how many wait for one another.
func (f far) costs(what, want string, do func()) {
	f.Helper()
	f.bucket.requests = nil
	began := time.Now()
	do()
	b := f.bucket
	cost := fmt.Sprintf("%d get, %d list, %d put in %d round trips", b.count("get"), b.count("list"), b.count("put"), time.Since(began)/roundTrip)
	if cost != want || b.count("head")+b.count("delete") > 0 {
		f.Errorf("%s: %s, want %s:\n%s", what, cost, want, strings.Join(b.requests, "\n"))
	}
}

func (f far) scan(snap *table.Snapshot, first, n int64, opts ...table.ScanOption) {
	f.Helper()
	want := readings(0, farRows)
	for row, err := range table.Rows[reading](f.Context(), snap, opts...) {
		if err != nil || row.ID != first || first < farRows && row != want[first] {
			f.Fatalf("got %v, %v in place of row %d", row, err, first)
		}
		first, n = first+1, n-1
	}
	if n != 0 {
		f.Errorf("%d rows are missing", n)
	}
}

func TestRequestsOfEachOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			f, ctx = newFar(t), t.Context()
			tbl    *table.Table
			snap   *table.Snapshot
		)
		f.costs("open", "4 get, 1 list, 0 put in 2 round trips", func() { tbl = got(table.Open(ctx, farTable)) })
		f.costs("snapshot as opened", "0 get, 0 list, 0 put in 0 round trips", func() { snap = got(tbl.Snapshot(ctx, table.LastSeen())) })
		f.costs("snapshot", "1 get, 1 list, 0 put in 1 round trips", func() { snap = got(tbl.Snapshot(ctx)) })
		f.costs("first point lookup", "8 get, 0 list, 0 put in 3 round trips", func() { f.scan(snap, 300_000, 1, table.Where("id = 300000")) })
		f.costs("next point lookup", "4 get, 0 list, 0 put in 2 round trips", func() { f.scan(snap, 7, 1, table.Where("id = 7")) })
		f.costs("scan", "19 get, 0 list, 0 put in 2 round trips", func() { f.scan(snap, 0, farRows+13) })
		f.costs("append", "2 get, 1 list, 3 put in 3 round trips", func() { got(tbl.Append(ctx, table.FromSlice(readings(-1, 1)))) })

		other := got(table.Open(ctx, farTable))
		for range 4 {
			got(other.Append(ctx, table.FromSlice(readings(-1, 1))))
		}
		if seen := got(tbl.Snapshot(ctx, table.LastSeen())).Version(); seen != 14 {
			t.Errorf("the handle has seen version %d", seen)
		}
		f.costs("catching up", "6 get, 1 list, 0 put in 3 round trips", func() { snap = got(tbl.Snapshot(ctx)) })
		if snap.Version() != 18 {
			t.Errorf("caught up to version %d", snap.Version())
		}
	})
}

func TestAScanPastItsDeadlineSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snap := got(got(table.Open(newFar(t).Context(), farTable)).Snapshot(t.Context()))
		for wait := roundTrip / 2; wait < 2*roundTrip; wait += roundTrip {
			for _, where := range []string{"id = 300000", "id >= 0"} {
				ctx, cancel := context.WithTimeout(t.Context(), wait)
				err := endOf(snap.Scan(ctx, table.Where(where)))
				if cancel(); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("after %v, the scan of %s ended with %v", wait, where, err)
				}
			}
		}
	})
}

func TestAScanThatEndsEarlyOrFailsLeavesNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ctx := newFar(t), t.Context()
		snap := got(got(table.Open(ctx, farTable)).Snapshot(ctx))
		f.scan(snap, 0, 3, table.Limit(3))

		errBroken, usual := &ServiceError{Status: 403}, f.bucket.around
		for broken := range 6 {
			f.bucket.requests = nil
			f.bucket.around = func(op, key string, apply func() error) error {
				if f.bucket.count("get") > broken {
					return errBroken
				}
				return usual(op, key, apply)
			}
			err := endOf(snap.Scan(ctx))
			if !errors.Is(err, errBroken) || !strings.Contains(err.Error(), ".parquet") {
				t.Errorf("with request %d broken, the scan ended with %v", broken, err)
			}
		}
	})
}
