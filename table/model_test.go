package table_test

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/siltlake/silt/cdf"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

// An item is a row of the model. V and P are NULL where they are zero.
type item struct {
	ID int64
	P  nullable[string]
	V  nullable[int64]
}

type nullable[T comparable] struct {
	V     T
	Valid bool
}

func (nullable[T]) Value() (driver.Value, error) { return nil, errors.ErrUnsupported }

func orNull[T comparable](v T) nullable[T] { return nullable[T]{v, v != *new(T)} }

// A model is a table in memory, by id. It notes its changes as the feed should show them.
type model struct {
	rows map[int64]item
	log  []change
}

type change struct {
	item
	Type    string `silt:"_change_type"`
	Version int64  `silt:"_commit_version"`
}

func (m *model) insert(r item) {
	m.rows[r.ID], m.log = r, append(m.log, change{item: r, Type: cdf.Insert})
}

func (m *model) delete(r item) {
	delete(m.rows, r.ID)
	m.log = append(m.log, change{item: r, Type: cdf.Delete})
}

func (m *model) update(old, r item) {
	m.rows[r.ID], m.log = r, append(m.log, change{item: old, Type: cdf.UpdatePreimage}, change{item: r, Type: cdf.UpdatePostimage})
}

func (m *model) where(test func(item) bool) []item {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.rows)), func(r item) bool { return !test(r) })
}

// A step does the same to a transaction and to the model. Each returns what its caller learns.
type step struct {
	name  string
	table func(context.Context, *table.Tx) (string, error)
	model func(*model) string
}

// A chooser returns a number below n.
type chooser func(n int) int

func (pick chooser) condition() (string, func(item) bool) {
	n, p := int64(pick(9)), []string{"a", "b c"}[pick(2)]
	switch pick(7) {
	case 0:
		return fmt.Sprintf("v = %d", n), func(r item) bool { return r.V.Valid && r.V.V == n }
	case 1:
		return fmt.Sprintf("NOT (v >= %d)", n), func(r item) bool { return r.V.Valid && r.V.V < n }
	case 2:
		return fmt.Sprintf("p = '%s'", p), func(r item) bool { return r.P.V == p }
	case 3:
		return fmt.Sprintf("id < %d OR v IS NULL", 4*n), func(r item) bool { return r.ID < 4*n || !r.V.Valid }
	case 4:
		return fmt.Sprintf("p IS NULL AND id >= %d", 4*n), func(r item) bool { return !r.P.Valid && r.ID >= 4*n }
	}
	id := int64(pick(40))
	return fmt.Sprintf("id = %d", id), func(r item) bool { return r.ID == id }
}

func (pick chooser) items(first, span int64) []item {
	byID := map[int64]item{}
	for range pick(12) {
		id := first + int64(pick(int(span)))
		byID[id] = item{id, orNull([]string{"a", "b c", ""}[pick(3)]), orNull(int64(pick(9)))}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b item) int { return cmp.Compare(a.ID, b.ID) })
}

// step draws a statement, perhaps the first of its transaction. Ids from fresh on are in no row yet.
func (pick chooser) step(fresh int64, first bool) step {
	where, test := pick.condition()
	counts := func(res table.Result, err error) (string, error) {
		return fmt.Sprint(res.Inserted, res.Updated, res.Deleted), err
	}
	switch pick(8) {
	case 7:
		return pick.alteration(first)
	case 0:
		return step{"delete " + where, func(ctx context.Context, tx *table.Tx) (string, error) { return counts(tx.Delete(ctx, sql(where))) }, func(m *model) string {
			hit := m.where(test)
			for _, r := range hit {
				m.delete(r)
			}
			return fmt.Sprint(0, 0, len(hit))
		}}
	case 1, 2:
		set, move := table.Set{"v": sql("v + 1")}, pick(2) == 0
		if move {
			set["p"] = sql("'a'")
		}
		return step{"update " + where, func(ctx context.Context, tx *table.Tx) (string, error) {
			return counts(tx.Update(ctx, set, sql(where)))
		}, func(m *model) string {
			hit := m.where(test)
			for _, old := range hit {
				r := old
				if r.V.Valid {
					r.V.V++
				}
				if move {
					r.P = orNull("a")
				}
				m.update(old, r)
			}
			return fmt.Sprint(0, len(hit), 0)
		}}
	case 3:
		return step{"scan " + where, func(ctx context.Context, tx *table.Tx) (string, error) {
			rows, err := collect(table.Rows[item](ctx, must(tx.Snapshot()), table.Where(where)))
			return fmt.Sprint(sorted(rows)), err
		}, func(m *model) string { return fmt.Sprint(sorted(m.where(test))) }}
	case 4:
		rows, replace := pick.items(fresh, 20), pick(2) == 0
		if replace {
			rows = slices.DeleteFunc(rows, func(r item) bool { return !test(r) })
		}
		return step{fmt.Sprint("write ", replace, where, rows), func(ctx context.Context, tx *table.Tx) (string, error) {
			if replace {
				return counts(tx.Overwrite(ctx, table.FromSlice(rows), table.ReplaceWhere(where)))
			}
			return counts(tx.Append(ctx, table.FromSlice(rows)))
		}, func(m *model) string {
			hit := m.where(func(r item) bool { return replace && test(r) })
			for _, r := range hit {
				m.delete(r)
			}
			for _, r := range rows {
				m.insert(r)
			}
			return fmt.Sprint(len(rows), 0, len(hit))
		}}
	}
	rows, merge, matches, prunes := pick.items(0, 40), table.Upsert("id"), pick(4) > 0, pick(4) == 0
	if merge.Matched = nil; matches {
		merge.Matched = []table.Clause{{If: sql("s.v IS NULL"), Then: table.Delete}, {If: sql("NOT t.v <=> s.v"), Then: table.Update}}
	}
	if prunes {
		merge.NotMatchedBySource = []table.Clause{{If: sql(where), Then: table.Delete}}
	}
	return step{fmt.Sprint("merge ", matches, prunes, where, rows), func(ctx context.Context, tx *table.Tx) (string, error) {
		return counts(tx.Merge(ctx, table.FromSlice(rows), merge, table.MergeSchema()))
	}, func(m *model) string {
		doomed := m.where(func(r item) bool {
			return prunes && test(r) && !slices.ContainsFunc(rows, func(s item) bool { return s.ID == r.ID })
		})
		inserted, updated := 0, 0
		for _, r := range rows {
			switch old, ok := m.rows[r.ID]; {
			case !ok:
				m.insert(r)
				inserted++
			case matches && !r.V.Valid:
				doomed = append(doomed, old)
			case matches && old.V != r.V:
				m.update(old, r)
				updated++
			}
		}
		for _, r := range doomed {
			m.delete(r)
		}
		return fmt.Sprint(inserted, updated, len(doomed))
	}}
}

func (pick chooser) table(ctx context.Context) *table.Table {
	def := table.Definition{Schema: must(table.SchemaOf[item]()), Properties: map[string]string{
		"delta.enableDeletionVectors": fmt.Sprint(pick(3) > 0), "delta.enableChangeDataFeed": fmt.Sprint(pick(3) > 0),
		"delta.columnMapping.mode": []string{"none", "name", "id"}[pick(3)], "delta.checkpointInterval": "4",
	}}
	if pick(2) == 0 {
		def.PartitionBy = []string{"P"}
	} else if pick(2) == 0 {
		def.ClusterBy = []string{"V", "ID"}
	}
	if pick(3) == 0 {
		def.Properties["delta.targetFileSize"] = "200"
	}
	pick.features(&def)
	return must(table.Create(ctx, inMemory(), def))
}

// runSteps commits some steps, and returns what each told.
func runSteps(ctx context.Context, tbl *table.Table, steps []step, opts ...table.WriteOption) (res table.Result, told []string, err error) {
	res, err = tbl.Transact(ctx, func(tx *table.Tx) error {
		told = nil
		for _, s := range steps {
			outcome, err := s.table(ctx, tx)
			if told = append(told, outcome); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return nil
	}, opts...)
	return res, told, err
}

func same[T any](t interface{ Fatalf(string, ...any) }, what string, got, want []T) {
	if g, w := fmt.Sprint(sorted(got)), fmt.Sprint(sorted(want)); g != w {
		t.Fatalf("%s:\ngot  %s\nwant %s", what, g, w)
	}
}

// difference returns the net changes from one state to another, with no versions.
func difference(from, to map[int64]item) (changes []change) {
	for id, r := range from {
		if now, ok := to[id]; !ok || now != r {
			changes = append(changes, change{item: r, Type: cdf.Delete})
		}
	}
	for id, r := range to {
		if was, ok := from[id]; !ok || was != r {
			changes = append(changes, change{item: r, Type: cdf.Insert})
		}
	}
	return changes
}

func changesOf(ctx context.Context, tbl *table.Table, q cdf.Query) []change {
	changes := must(collect(cdf.Rows[change](ctx, must(cdf.Open(ctx, tbl, q)))))
	for i := range changes {
		changes[i].Version = 0
	}
	return changes
}

// replay applies changes, which must fit, to a state.
func replay(t interface{ Fatalf(string, ...any) }, state map[int64]item, changes []change) []item {
	state = maps.Clone(state)
	for _, adds := range []bool{false, true} {
		for _, c := range changes {
			if adds != (c.Type == cdf.Insert || c.Type == cdf.UpdatePostimage) {
				continue
			}
			if old, ok := state[c.ID]; adds && ok || !adds && old != c.item || !adds && !ok {
				t.Fatalf("the change %v does not fit the row %v", c, old)
			}
			if delete(state, c.ID); adds {
				state[c.ID] = c.item
			}
		}
	}
	return slices.Collect(maps.Values(state))
}

// checkHistory compares every version from the oldest on and the feed with the states of the model.
func checkHistory(ctx context.Context, t interface{ Fatalf(string, ...any) }, tbl *table.Table, states []map[int64]item, oldest int, pick chooser) {
	tbl = must(table.Open(ctx, tbl.Location()))
	exact := plain(ctx, tbl, len(states))
	for v := oldest; v < len(states); v++ {
		state := states[v]
		version, want := int64(v), slices.Collect(maps.Values(state))
		snap := must(tbl.Snapshot(ctx, table.AtVersion(version)))
		same(t, fmt.Sprint("version ", v), must(collect(table.Rows[item](ctx, snap))), want)
		checkRules(ctx, t, snap)
		if v == oldest {
			continue
		}
		q := cdf.Query{From: cdf.Version(version), To: cdf.Version(version)}
		same(t, fmt.Sprint("feed of version ", v), replay(t, states[v-1], changesOf(ctx, tbl, q)), want)

		start := oldest + pick(v-oldest)
		q.From, q.Net, q.MemoryLimit = cdf.Version(int64(start)).Exclusive(), true, int64(pick(2)<<12)
		net := changesOf(ctx, tbl, q)
		same(t, fmt.Sprint("net changes up to ", v), replay(t, states[start], net), want)
		if exact {
			same(t, fmt.Sprint("least net changes up to ", v), net, difference(states[start], state))
		}
		q.Key, q.PairUpdates = []string{"id"}, pick(2) == 0
		same(t, fmt.Sprint("net changes by key up to ", v), replay(t, states[start], changesOf(ctx, tbl, q)), want)
	}
}

func TestRandomHistoriesMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, pick := t.Context(), chooser(func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "") })
		tbl, m := pick.table(ctx), &model{rows: map[int64]item{}}
		feedOn := must(tbl.Log().Latest(ctx)).ChangeDataFeed()
		states, fresh := []map[int64]item{{}}, int64(40)
		oldest, latest := 0, func() int { return int(must(tbl.Snapshot(ctx)).Version()) }
		catchUp := func() {
			for len(states) <= latest() {
				states = append(states, maps.Clone(m.rows))
			}
		}
		for range 4 + pick(10) {
			switch before, ids := latest(), rowIDs(ctx, tbl); pick(12) {
			case 0:
				t.Log("vacuum all")
				pick.vacuumAll(ctx, tbl)
				oldest = before
			case 1:
				version := oldest + pick(len(states)-oldest)
				t.Log("restore ", version)
				checkHistory(ctx, t, tbl, states, oldest, pick)
				to := must(tbl.Snapshot(ctx, table.AtVersion(int64(version))))
				if must(optimize.Restore(ctx, to, optimize.RestoreOptions{})).Redefined {
					oldest = latest() // a feed does not cross the loss of a column
				}
				m.rows = maps.Clone(states[version])
			case 2, 3, 4, 5, 6:
				name, err := pick.upkeep(ctx, tbl)
				if t.Log(name); err != nil {
					t.Fatal(err)
				}
				same(t, "row ids after "+name, rowIDs(ctx, tbl), ids)
				if latest() > before {
					same(t, "feed of "+name, changesOf(ctx, tbl, cdf.Query{From: cdf.Version(int64(before + 1))}), nil)
				}
			}
			catchUp()

			steps := make([]step, max(1, pick(6)-1))
			for i := range steps {
				steps[i], fresh = pick.step(fresh, i == 0), fresh+20
				t.Log(steps[i].name)
			}
			res, told, err := runSteps(ctx, tbl, steps, table.MemoryLimit(int64(pick(2)<<13)))
			if err != nil {
				t.Fatal(err)
			}
			m.log = nil
			for i, s := range steps {
				same(t, s.name, []string{told[i]}, []string{s.model(m)})
			}
			if res.Version < int64(len(states)) {
				same(t, "after no commit", difference(states[len(states)-1], m.rows), nil)
				continue
			}
			states = append(states, maps.Clone(m.rows))
			if feedOn && len(steps) == 1 {
				same(t, "types of changes", changesOf(ctx, tbl, cdf.Query{From: cdf.Version(res.Version)}), m.log)
			}
		}
		checkHistory(ctx, t, tbl, states, oldest, pick)
		checkIntact(ctx, t, tbl)
	})
}

// Concurrent transactions are serializable if running them alone, in the order of their
// versions, tells each what it was told and makes the same versions. Upkeep runs beside them.
func TestConcurrentHistoriesAreSerializable(t *testing.T) {
	type outcome struct {
		version int64
		wrote   bool
		steps   []step
		told    []string
	}
	const writers, rounds = 4, 12
	for seed := range uint64(12) {
		ctx, pick := t.Context(), chooser(rand.New(rand.NewPCG(seed, 0)).IntN)
		tbl := pick.table(ctx)
		var (
			mu       sync.Mutex
			outcomes []outcome
			wg       sync.WaitGroup
		)
		wg.Go(func() {
			own, pick := must(table.Open(ctx, tbl.Location())), chooser(rand.New(rand.NewPCG(seed, writers+1)).IntN)
			for range rounds {
				if name, err := pick.upkeep(ctx, own); err != nil {
					t.Errorf("seed %d, %s: %v", seed, name, err)
				}
				time.Sleep(time.Millisecond)
			}
		})
		for w := range int64(writers) {
			wg.Go(func() {
				own, pick := must(table.Open(ctx, tbl.Location())), chooser(rand.New(rand.NewPCG(seed, uint64(w+1))).IntN)
				for round := range int64(rounds) {
					fresh := 40 + 40*(w*rounds+round)
					steps := []step{pick.step(fresh, true), pick.step(fresh+20, false)}[:1+pick(2)]
					began := int64(0)
					// Waiting for another commit makes sure that transactions overlap.
					res, told, err := runSteps(ctx, own, append(steps, step{table: func(ctx context.Context, tx *table.Tx) (string, error) {
						began = must(tx.Snapshot()).Version()
						for i := 0; i < 20 && must(own.Snapshot(ctx)).Version() == began; i++ {
							time.Sleep(100 * time.Microsecond)
						}
						return "", nil
					}}))
					if err != nil {
						wantError(t, err, table.ErrConflict)
						continue
					}
					mu.Lock()
					outcomes = append(outcomes, outcome{res.Version, res.Version != began, steps, told})
					mu.Unlock()
				}
			})
		}
		wg.Wait()

		// One that committed nothing comes right after the version that it read.
		slices.SortFunc(outcomes, func(a, b outcome) int {
			return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(fmt.Sprint(b.wrote), fmt.Sprint(a.wrote)))
		})
		m, states := &model{rows: map[int64]item{}}, []map[int64]item{{}}
		// The versions that no writer made are those of upkeep.
		catchUp := func(version int64) {
			for int64(len(states)) < version {
				states = append(states, maps.Clone(m.rows))
			}
		}
		for _, o := range outcomes {
			catchUp(o.version)
			for i, s := range o.steps {
				same(t, fmt.Sprintf("seed %d, version %d: %s", seed, o.version, s.name), []string{o.told[i]}, []string{s.model(m)})
			}
			if o.wrote {
				states = append(states, maps.Clone(m.rows))
			}
		}
		catchUp(must(tbl.Snapshot(ctx)).Version() + 1)
		checkHistory(ctx, t, tbl, states, 0, pick)
		checkIntact(ctx, t, tbl)
	}
}
