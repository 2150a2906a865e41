package optimize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// What pays. A purge does where a file is [file.thinned]. An analysis always does, since no query
// can skip a file without statistics, and so does a vacuum, whose cost is the listing that finds it.
const (
	// worthFilesSaved is how many fewer files a rewrite must leave. A scan opens a few more side
	// by side, in no more time.
	worthFilesSaved = 4

	// worthUnclustered is the share of a table's bytes that may be in no order, unless they would
	// fill a file. Every query reads them, which matters once they rival what it reads anyway.
	worthUnclustered = 0.05

	// worthCommits is how many commits may follow the last checkpoint. Every reader fetches each
	// of them, and this many cost about as much as a checkpoint.
	worthCommits = 10
)

// A proposal is a finding with the means to act on it.
type proposal struct {
	Finding
	act func(context.Context) error
}

// A check returns nil if its action would not pay.
type check func(context.Context) (*proposal, error)

// An adviser makes the checks. Each assumes that the proposals since the last refresh are acted on.
type adviser struct {
	AutoOptions
	table *table.Table

	snap      *txlog.Snapshot
	rewritten map[string]bool // paths of the files that those proposals replace

	maintenance error // of the proposals that were acted on
}

func newAdviser(ctx context.Context, t *table.Table, opts AutoOptions) (*adviser, error) {
	a := &adviser{AutoOptions: opts, table: t}
	if err := cmp.Or(Options{MemoryLimit: opts.MemoryLimit}.check(), a.refresh(ctx)); err != nil {
		return nil, err
	}
	if len(opts.Predicates) > 0 && !clustersItself(a.snap) {
		return nil, errors.New("predicates serve to pick clustering columns, but the table is not clustered by auto: alter it, or leave them out")
	}
	_, err := suppliedUses(a.snap, opts.Predicates)
	return a, cmp.Or(err, a.snap.CheckWrite())
}

func (a *adviser) refresh(ctx context.Context) (err error) {
	a.rewritten = map[string]bool{}
	a.snap, err = a.table.Log().Latest(ctx)
	return err
}

// checks returns them in order. Rewrites give files statistics, so they precede the analysis, and
// the checkpoint comes last to take in all commits.
func (a *adviser) checks() []check {
	return []check{a.checkColumns, a.checkLayout, a.checkDeleted, a.checkStats, a.checkGarbage, a.checkLog}
}

func clustersItself(snap *txlog.Snapshot) bool {
	return snap.Metadata().Configuration.ClusterByAuto() && len(snap.Metadata().PartitionColumns) == 0
}

func (a *adviser) checkColumns(ctx context.Context) (*proposal, error) {
	if !clustersItself(a.snap) {
		return nil, nil
	}
	choice, err := chooseClustering(ctx, a.table, a.snap, a.Predicates)
	if err != nil || !choice.Changed {
		return nil, err
	}
	p := &proposal{Finding: Finding{Action: ActionClusterBy, Columns: choice.Columns, Evidence: choice.String()}}
	before := a.snap
	if a.snap, err = clusteredBy(before, choice.Columns); err != nil {
		a.snap = before
		return nil, err
	}
	physical, err := a.snap.ClusteringColumns()
	if err == nil {
		_, err = a.countIncomplete(ctx, physical, &p.Finding)
	}
	if err != nil {
		return nil, err
	}
	p.act = func(ctx context.Context) error {
		res, err := a.table.Transact(ctx, func(tx *table.Tx) error {
			snap, err := tx.Snapshot()
			if err != nil {
				return err
			}
			if !clustersItself(snap.Log()) {
				return errors.New("the table has stopped being clustered by auto, so its columns stay")
			}
			_, err = tx.Alter(ctx, table.ClusterByAuto(choice.Columns...))
			return err
		}, table.Retries(maxConflicts))
		return a.note(res.Maintenance, err)
	}
	return p, nil
}

// clusteredBy returns a version as it would be with other clustering columns.
func clusteredBy(snap *txlog.Snapshot, columns []string) (*txlog.Snapshot, error) {
	schema, _ := snap.ArrowSchemas()
	order, err := layout.NewOrder(schema, columns)
	if err != nil {
		return nil, err
	}
	e, err := snap.Edit()
	if err == nil {
		err = e.Cluster(order.Columns)
	}
	if err != nil {
		return nil, err
	}
	edited, err := e.Finish()
	if err != nil {
		return nil, err
	}
	return edited.Over(snap), nil
}

func (a *adviser) checkLayout(ctx context.Context) (*proposal, error) {
	plan, err := a.plan(ctx, Options{})
	if err != nil || len(plan.groups) == 0 {
		return nil, err
	}
	target := a.snap.Metadata().Configuration.TargetFileSize()
	var (
		files                   []*file
		after, loose, looseSize int64
	)
	for _, g := range plan.groups {
		var size int64
		for _, f := range g.files {
			if size += f.liveBytes(); plan.order.CubeOf(f.Add) == "" {
				loose, looseSize = loose+1, looseSize+f.Size
			}
		}
		files, after = append(files, g.files...), after+1+(size-1)/target
	}
	merges := int64(len(files))-after >= worthFilesSaved
	evidence := fmt.Sprintf("%s would become about %d", countOf(len(files), "file"), after)
	if len(plan.order.Columns) == 0 {
		if !merges {
			return nil, nil
		}
		return a.rewrite(Finding{Action: ActionCompact, Evidence: evidence}, files, Options{}), nil
	}
	adds, err := liveFiles(ctx, a.snap)
	if err != nil {
		return nil, err
	}
	share := float64(looseSize) / float64(max(totalSize(adds), 1))
	if !merges && share < worthUnclustered && looseSize < target {
		return nil, nil
	}
	columns := plan.order.Names()
	evidence = fmt.Sprintf("%.0f%% of the bytes, in %s, are not in order of %s; %s", 100*share, countOf(loose, "file"), strings.Join(columns, ", "), evidence)
	return a.rewrite(Finding{Action: ActionCluster, Columns: columns, Evidence: evidence}, files, Options{}), nil
}

func (a *adviser) checkDeleted(ctx context.Context) (*proposal, error) {
	opts := Options{Purge: true, worthPurging: true}
	plan, err := a.plan(ctx, opts)
	if err != nil {
		return nil, err
	}
	var (
		files         []*file
		deleted, rows int64
	)
	for _, g := range plan.groups {
		for _, f := range g.files {
			if !a.rewritten[f.Path] {
				files, deleted, rows = append(files, f), deleted+f.deletedRows(), rows+f.rows+f.deletedRows()
			}
		}
	}
	if files == nil {
		return nil, nil
	}
	evidence := fmt.Sprintf("%d of %s deleted in %s", deleted, countOf(rows, "row"), countOf(len(files), "file"))
	return a.rewrite(Finding{Action: ActionPurge, Evidence: evidence}, files, opts), nil
}

func (a *adviser) plan(ctx context.Context, opts Options) (*plan, error) {
	p := planner{Options: opts, store: a.table.Log().Store()}
	return p.plan(ctx, a.snap)
}

// rewrite proposes a [Run] that is to replace some files.
func (a *adviser) rewrite(found Finding, files []*file, opts Options) *proposal {
	for _, f := range files {
		found.Files, found.BytesToRead, found.BytesToWrite = found.Files+1, found.BytesToRead+f.Size, found.BytesToWrite+f.liveBytes()
		a.rewritten[f.Path] = true
	}
	opts.MemoryLimit = a.MemoryLimit
	return &proposal{found, func(ctx context.Context) error {
		res, err := Run(ctx, a.table, opts)
		return a.note(res.Maintenance, err)
	}}
}

func (a *adviser) checkStats(ctx context.Context) (*proposal, error) {
	found := Finding{Action: ActionAnalyze}
	all, err := a.countIncomplete(ctx, nil, &found)
	if err != nil || found.Files == 0 {
		return nil, err
	}
	found.Evidence = fmt.Sprintf("statistics are missing from %d of %s", found.Files, countOf(all, "file"))
	return &proposal{found, func(ctx context.Context) error {
		res, err := Analyze(ctx, a.table, AnalyzeOptions{Missing: true})
		return a.note(res.Maintenance, err)
	}}, nil
}

// countIncomplete adds to a finding the cost of reading the files that stay and lack statistics,
// as [layout.Analyzer.Incomplete] has it. It returns the number of all files.
func (a *adviser) countIncomplete(ctx context.Context, columns [][]string, found *Finding) (int, error) {
	analyzer, err := layout.NewAnalyzer(a.table.Log().Store(), a.snap)
	if err != nil {
		return 0, err
	}
	incomplete := analyzer.Incomplete(columns)
	adds, err := liveFiles(ctx, a.snap)
	for _, add := range adds {
		if !a.rewritten[add.Path] && incomplete(add.Stats) {
			found.Files, found.BytesToRead = found.Files+1, found.BytesToRead+add.Size
		}
	}
	return len(adds), err
}

func (a *adviser) checkGarbage(ctx context.Context) (*proposal, error) {
	garbage, err := Vacuum(ctx, a.table, VacuumOptions{DryRun: true})
	n := int64(len(garbage.Files))
	if err != nil || n == 0 {
		return nil, err
	}
	retention := a.snap.Metadata().Configuration.DeletedFileRetention()
	evidence := fmt.Sprintf("no version within the retention of %v needs %s (%s)", retention, countOf(n, "file"), countOf(garbage.Bytes, "byte"))
	return &proposal{Finding{Action: ActionVacuum, Evidence: evidence, Files: n, FilesToDelete: n}, func(ctx context.Context) error {
		res, err := Vacuum(ctx, a.table, VacuumOptions{})
		return a.note(res.Maintenance, err)
	}}, nil
}

func (a *adviser) checkLog(ctx context.Context) (*proposal, error) {
	snap, err := a.table.Log().Latest(ctx) // since a.snap may be a draft
	if err != nil || snap.CommitsSinceCheckpoint() <= worthCommits {
		return nil, err
	}
	evidence := fmt.Sprintf("readers replay %d commits that no checkpoint covers", snap.CommitsSinceCheckpoint())
	return &proposal{Finding{Action: ActionCheckpoint, Evidence: evidence}, func(ctx context.Context) error {
		return a.table.Log().Checkpoint(ctx, snap)
	}}, nil
}

// note keeps what went wrong after an action's commits, and returns the action's own error.
func (a *adviser) note(maintenance, err error) error {
	a.maintenance = cmp.Or(maintenance, a.maintenance)
	return err
}

func countOf[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
