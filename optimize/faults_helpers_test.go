package optimize_test

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/cdf"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

// An account is a row of the tables that meet faults.
type account struct {
	ID      int64 `silt:"id"`
	Balance int64 `silt:"balance"`
	Branch  int64 `silt:"branch"` // id % 2
}

// A ledger is the content of such a table: balances by id.
type ledger map[int64]int64

func (l ledger) rows() array.RecordReader {
	var rows []account
	for _, id := range slices.Sorted(maps.Keys(l)) {
		rows = append(rows, account{id, l[id], id % 2})
	}
	return table.FromSlice(rows)
}

// String gives the ids in order, and those balances that are not 0.
func (l ledger) String() string {
	var words []string
	for _, id := range slices.Sorted(maps.Keys(l)) {
		words = append(words, strings.TrimSuffix(fmt.Sprint(id, "=", l[id]), "=0"))
	}
	return strings.Join(words, " ")
}

func (l ledger) total() (sum int64) {
	for _, balance := range l {
		sum += balance
	}
	return sum
}

// gather is collect for sequences that may fail.
func gather[T any](seq iter.Seq2[T, error]) (all []T, _ error) {
	for v, err := range seq {
		if err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, nil
}

// readLedger gives a row that is there twice, or in the wrong branch, a negative id, which no
// expected ledger has.
func readLedger(ctx context.Context, snap *table.Snapshot, opts ...table.ScanOption) (ledger, error) {
	rows, err := gather(table.Rows[account](ctx, snap, opts...))
	l := ledger{}
	for _, row := range rows {
		if _, twice := l[row.ID]; twice || row.Branch != row.ID%2 {
			row.ID = -1 - row.ID
		}
		l[row.ID] = row.Balance
	}
	return l, err
}

func ledgerAt(ctx context.Context, t *table.Table, opts ...table.SnapshotOption) (ledger, int64, error) {
	snap, err := t.Snapshot(ctx, opts...)
	if err != nil {
		return nil, -1, err
	}
	l, err := readLedger(ctx, snap)
	return l, snap.Version(), err
}

// followFeed returns what the changes after a version make of its ledger, and the version reached.
func followFeed(ctx context.Context, t *table.Table, l ledger, version int64) (ledger, int64, error) {
	type change struct {
		ID      int64  `silt:"id"`
		Balance int64  `silt:"balance"`
		Type    string `silt:"_change_type"`
		Version int64  `silt:"_commit_version"`
	}
	changed, err := cdf.Open(ctx, t, cdf.Query{From: cdf.Version(version).Exclusive()})
	if err != nil {
		return nil, -1, err
	}
	changes, err := gather(cdf.Rows[change](ctx, changed))
	adds := map[string]int{cdf.Insert: 1, cdf.UpdatePostimage: 1}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(int(a.Version-b.Version), adds[a.Type]-adds[b.Type]) })
	l = maps.Clone(l)
	for _, c := range changes {
		switch balance, there := l[c.ID]; {
		case adds[c.Type] == 1 && !there:
			l[c.ID] = c.Balance
		case adds[c.Type] == 0 && there && balance == c.Balance:
			delete(l, c.ID)
		default:
			l[-1-c.ID] = c.Balance
		}
	}
	_, version = changed.Versions()
	return l, version, err
}

// ledgerDefinition takes properties as key=value. The codec is not zstd, whose coders are shared
// by the whole program and so must not be made in a synctest bubble.
func ledgerDefinition(def table.Definition, properties ...string) table.Definition {
	def.Schema, def.Properties = must(table.SchemaOf[account]()), map[string]string{"delta.parquet.compression.codec": "snappy"}
	for _, p := range properties {
		key, value, _ := strings.Cut(p, "=")
		def.Properties[key] = value
	}
	return def
}

func errorOf[T any](_ T, err error) error { return err }

// findHarm runs the checker.
func findHarm(ctx context.Context, location string) error {
	res, err := optimize.Check(ctx, location, optimize.CheckOptions{Deep: true})
	if err != nil {
		return fmt.Errorf("the check failed: %w", err)
	}
	return res.Err()
}
