package optimize_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store"
)

// A faultedOperation is something that a user does, to be interrupted at every point.
type faultedOperation struct {
	name       string
	prepare    func(ctx context.Context, root string)
	run        func(context.Context, *faultedUser) error
	rows       string // of the target afterwards
	stepped    bool   // it keeps the rows, in any number of commits
	idempotent bool   // it may be run again even if it did commit
	creates    bool   // its target is a new table
}

const (
	oldTable = "/old"
	newTable = "/new"
)

func (op faultedOperation) target() string {
	if op.creates {
		return newTable
	}
	return oldTable
}

// A faultedUser keeps a handle from one run of an operation to the next.
type faultedUser struct {
	root  string
	table *table.Table
}

type tableFunc = func(context.Context, *table.Table) error

func onTable(f tableFunc) func(context.Context, *faultedUser) error {
	return func(ctx context.Context, u *faultedUser) (err error) {
		if u.table == nil {
			if u.table, err = table.Open(ctx, u.root+oldTable); err != nil {
				return err
			}
		}
		return f(ctx, u.table)
	}
}

// startingRows are those of version 3 of a table from ledgerWith.
const startingRows = "0 1 2 3 4 6"

// ledgerWith prepares a table with two appends and a delete, and then does more to it.
func ledgerWith(def table.Definition, more ...tableFunc) func(context.Context, string) {
	return func(ctx context.Context, root string) {
		t := must(table.Create(ctx, root+oldTable, def))
		must(t.Append(ctx, ledger{0: 0, 1: 0, 2: 0}.rows()))
		must(t.Append(ctx, ledger{3: 0, 4: 0, 5: 0, 6: 0}.rows()))
		must(t.Delete(ctx, table.SQL("id = 5")))
		for _, f := range more {
			must(0, f(ctx, t))
		}
	}
}

func ledgerOf(properties ...string) table.Definition {
	return ledgerDefinition(table.Definition{}, properties...)
}

func appendSeven(ctx context.Context, t *table.Table) error {
	return errorOf(t.Append(ctx, ledger{7: 1, 8: 1}.rows(), table.AppVersion("loader", 1)))
}

func checkpointLedger(ctx context.Context, t *table.Table) error { return errorOf(t.Checkpoint(ctx)) }

func letExpire(context.Context, *table.Table) error {
	time.Sleep(40 * oneDay)
	return nil
}

func optimizeLedger(opts optimize.Options) tableFunc {
	return func(ctx context.Context, t *table.Table) error { return errorOf(optimize.Run(ctx, t, opts)) }
}

func alterLedger(changes ...table.Change) tableFunc {
	return func(ctx context.Context, t *table.Table) error { return errorOf(t.Alter(ctx, changes...)) }
}

const v2Checkpoints = "delta.checkpointPolicy=v2"

func faultedOperations() []faultedOperation {
	return slices.Concat(faultedCreations(), faultedWrites(), faultedUpkeep(), faultedReads())
}

func faultedWrites() (ops []faultedOperation) {
	add := func(name string, def table.Definition, rows string, f tableFunc) {
		idempotent := strings.Contains(name, "append") || strings.HasPrefix(name, "delete") || name == "restore"
		ops = append(ops, faultedOperation{name: name, prepare: ledgerWith(def), run: onTable(f), rows: rows, idempotent: idempotent})
	}
	const appended = startingRows + " 7=1 8=1"
	add("append", ledgerOf(), appended, appendSeven)
	add("partitioned append", ledgerDefinition(table.Definition{PartitionBy: []string{"branch"}}), appended, appendSeven)
	add("append that checkpoints", ledgerOf("delta.checkpointInterval=4"), appended, appendSeven)
	add("append that compacts the log", ledgerOf("delta.logCompactionInterval=4"), appended, appendSeven)
	add("overwrite", ledgerOf(), "9=1", func(ctx context.Context, t *table.Table) error {
		return errorOf(t.Overwrite(ctx, ledger{9: 1}.rows()))
	})
	for kind, def := range map[string]table.Definition{
		"": ledgerOf(), " with vectors": ledgerOf(vectors), " with feed": ledgerOf(feed), " with vectors and feed": ledgerOf(vectors, feed),
	} {
		add("delete"+kind, def, "0 1 4 6", func(ctx context.Context, t *table.Table) error {
			return errorOf(t.Delete(ctx, table.SQL("id IN (2, 3)")))
		})
		add("update"+kind, def, "0 1 2 3=1 4 6", func(ctx context.Context, t *table.Table) error {
			return errorOf(t.Update(ctx, table.Set{"balance": table.SQL("balance + 1")}, table.SQL("id = 3")))
		})
		add("merge"+kind, def, "0 1 2 3 4=2 6 9=2", func(ctx context.Context, t *table.Table) error {
			return errorOf(t.Merge(ctx, ledger{4: 2, 9: 2}.rows(), table.Upsert("id")))
		})
	}
	add("transaction", ledgerOf(vectors, rowIDs), "0 1 2 3 4 8=1", func(ctx context.Context, t *table.Table) error {
		return errorOf(t.Transact(ctx, func(tx *table.Tx) error {
			if _, err := tx.Append(ctx, ledger{7: 1, 8: 1}.rows()); err != nil {
				return err
			}
			return errorOf(tx.Delete(ctx, table.SQL("id IN (6, 7)")))
		}))
	})
	add("alter", ledgerOf(), startingRows, alterLedger(table.AddColumn("note", "STRING"), table.AddCheck("known", "id + balance >= 0")))
	add("cluster by", ledgerOf("delta.dataSkippingNumIndexedCols=1"), startingRows, alterLedger(table.ClusterBy("balance")))
	add("restore", ledgerOf(vectors), "0 1 2 3 4 5 6", func(ctx context.Context, t *table.Table) error {
		old, err := t.Snapshot(ctx, table.AtVersion(2))
		if err != nil {
			return err
		}
		return errorOf(optimize.Restore(ctx, old, optimize.RestoreOptions{}))
	})
	return ops
}

func faultedUpkeep() (ops []faultedOperation) {
	add := func(name string, f tableFunc, def table.Definition, earlier ...tableFunc) {
		ops = append(ops, faultedOperation{name: name, prepare: ledgerWith(def, earlier...), run: onTable(f), rows: startingRows, stepped: true})
	}
	vacuuming := func(opts optimize.VacuumOptions) tableFunc {
		return func(ctx context.Context, t *table.Table) error { return errorOf(optimize.Vacuum(ctx, t, opts)) }
	}
	compact, touch := optimizeLedger(optimize.Options{}), alterLedger(table.SetProperty("owner", "audit"))
	clustered := ledgerDefinition(table.Definition{ClusterBy: []string{"id", "branch"}})
	add("checkpoint", checkpointLedger, ledgerOf(vectors))
	add("v2 checkpoint", checkpointLedger, ledgerOf(v2Checkpoints))
	add("log cleanup", checkpointLedger, ledgerOf(), letExpire)
	add("v2 log cleanup", checkpointLedger, ledgerOf(v2Checkpoints), checkpointLedger, compact, checkpointLedger, letExpire, touch)
	add("log compaction", func(ctx context.Context, t *table.Table) error { return t.Log().Compact(ctx, 1, 3) }, ledgerOf())
	add("compact", compact, ledgerOf(vectors, rowIDs))
	add("compact in steps", optimizeLedger(optimize.Options{StepSize: 2500}), ledgerDefinition(table.Definition{PartitionBy: []string{"branch"}}))
	add("cluster", compact, clustered)
	add("cluster in full", optimizeLedger(optimize.Options{Full: true}), clustered)
	add("z-order", optimizeLedger(optimize.Options{ZOrderBy: []string{"id", "branch"}}), ledgerOf())
	add("purge", optimizeLedger(optimize.Options{Purge: true}), ledgerOf(vectors))
	add("analyze", func(ctx context.Context, t *table.Table) error {
		return errorOf(optimize.Analyze(ctx, t, optimize.AnalyzeOptions{FilesPerCommit: 1}))
	}, ledgerOf(vectors, "delta.dataSkippingNumIndexedCols=1"), alterLedger(table.UnsetProperty("delta.dataSkippingNumIndexedCols")))
	add("vacuum", vacuuming(optimize.VacuumOptions{}), ledgerOf(vectors, feed), checkpointLedger, optimizeLedger(optimize.Options{Purge: true}), letExpire)
	add("lite vacuum", vacuuming(optimize.VacuumOptions{Lite: true}), ledgerOf(), letExpire)
	return ops
}

func faultedCreations() []faultedOperation {
	cloning := func(opts optimize.CloneOptions) func(context.Context, *faultedUser) error {
		return func(ctx context.Context, u *faultedUser) error {
			return onTable(func(ctx context.Context, t *table.Table) error {
				from, err := t.Snapshot(ctx)
				if err != nil {
					return err
				}
				return errorOf(optimize.Clone(ctx, from, u.root+newTable, opts))
			})(ctx, u)
		}
	}
	nothing := func(context.Context, string) {}
	looseFiles := func(ctx context.Context, root string) {
		ledgerWith(ledgerOf())(ctx, root)
		from, to := must(store.Open(ctx, root+oldTable)), must(store.Open(ctx, root+newTable))
		for _, f := range collect(must(must(must(table.Open(ctx, root+oldTable)).Snapshot(ctx)).Plan()).Files(ctx)) {
			must(0, to.Put(ctx, f.Path, must(store.ReadFile(ctx, from, f.Path))))
		}
	}
	return []faultedOperation{
		{name: "create", creates: true, prepare: nothing, run: func(ctx context.Context, u *faultedUser) error {
			return errorOf(table.Create(ctx, u.root+newTable, ledgerOf()))
		}},
		{name: "create with rows", creates: true, prepare: nothing, rows: "7=1 8=1", run: func(ctx context.Context, u *faultedUser) error {
			t, err := table.OpenOrCreate(ctx, u.root+newTable, ledgerOf())
			if err != nil {
				return err
			}
			return appendSeven(ctx, t)
		}},
		{name: "clone", creates: true, prepare: ledgerWith(ledgerOf(vectors)), rows: startingRows, run: cloning(optimize.CloneOptions{})},
		{name: "shallow clone", creates: true, prepare: ledgerWith(ledgerOf(vectors)), rows: startingRows, run: cloning(optimize.CloneOptions{Shallow: true})},
		{name: "convert", creates: true, prepare: looseFiles, rows: startingRows, run: func(ctx context.Context, u *faultedUser) error {
			return errorOf(optimize.Convert(ctx, u.root+newTable, optimize.ConvertOptions{}))
		}},
	}
}

var errWrongAnswer = errors.New("a read gave a wrong answer and no error")

// faultedReads read a table whose log has a checkpoint, a compaction and later commits.
func faultedReads() (ops []faultedOperation) {
	const rows = "0 1 2 3 4 7=1 8=1"
	drop := func(ctx context.Context, t *table.Table) error { return errorOf(t.Delete(ctx, table.SQL("id = 6"))) }
	compactLog := func(ctx context.Context, t *table.Table) error { return t.Log().Compact(ctx, 4, 5) }
	add := func(name, want string, read func(context.Context, *table.Table) (string, error), properties ...string) {
		prepare := ledgerWith(ledgerOf(properties...), checkpointLedger, appendSeven, drop, compactLog, alterLedger(table.SetProperty("owner", "audit")))
		ops = append(ops, faultedOperation{name: name, prepare: prepare, rows: rows, run: onTable(func(ctx context.Context, t *table.Table) error {
			got, err := read(ctx, t)
			if err == nil && got != want {
				return fmt.Errorf("%w: %q, want %q", errWrongAnswer, got, want)
			}
			return err
		})})
	}
	spell := func(l ledger, version int64, err error) (string, error) { return fmt.Sprint(version, ": ", l), err }
	scanning := func(opts ...table.SnapshotOption) func(context.Context, *table.Table) (string, error) {
		return func(ctx context.Context, t *table.Table) (string, error) { return spell(ledgerAt(ctx, t, opts...)) }
	}
	following := func(ctx context.Context, t *table.Table) (string, error) {
		return spell(followFeed(ctx, t, ledger{}, 0))
	}
	add("open", "6 1", func(ctx context.Context, t *table.Table) (string, error) {
		snap, err := t.Snapshot(ctx)
		if err != nil {
			return "", err
		}
		loaded, _ := snap.AppVersion("loader")
		return fmt.Sprint(snap.Version(), loaded), nil
	})
	add("scan", "6: "+rows, scanning(), vectors)
	add("scan from a v2 checkpoint", "6: "+rows, scanning(), v2Checkpoints)
	add("scan of the past", "2: 0 1 2 3 4 5 6", scanning(table.AtVersion(2)))
	add("history", "6 SET TBLPROPERTIES,5 DELETE,4 WRITE,3 DELETE,2 WRITE,1 WRITE,0 CREATE TABLE,", func(ctx context.Context, t *table.Table) (got string, _ error) {
		commits, err := gather(t.History(ctx))
		for _, c := range commits {
			got += fmt.Sprint(c.Version, " ", c.Operation, ",")
		}
		return got, err
	})
	add("feed", "6: "+rows, following, feed)
	add("feed from vectors", "6: "+rows, following, vectors)
	return ops
}
