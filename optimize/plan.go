package optimize

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A file is a live data file that a run may rewrite.
type file struct {
	txlog.Add
	rows  int64 // without the deleted ones
	fresh bool  // this run wrote it
}

func (f *file) deletedRows() int64 {
	if f.DeletionVector == nil {
		return 0
	}
	return f.DeletionVector.Cardinality
}

// liveBytes estimates the file's size without its deleted rows.
func (f *file) liveBytes() int64 {
	return int64(float64(f.Size) * float64(f.rows+1) / float64(f.rows+1+f.deletedRows()))
}

// thinned reports whether over 5% of the file's rows are deleted, which is Spark's threshold too.
func (f *file) thinned() bool { return 19*f.deletedRows() > f.rows }

// A plan is the rewrites that a version calls for.
type plan struct {
	snap      *txlog.Snapshot
	order     layout.Order // without columns, rows keep theirs
	predicate *expr.Expr
	stepSize  int64
	groups    []*group
}

// weight is what a file counts towards a step. Tiny ones count for more, which bounds a commit's size.
func (p *plan) weight(f *file) int64 { return max(f.liveBytes(), p.stepSize>>16) }

// firstStep returns as much of the plan as one commit takes.
func (p *plan) firstStep() plan {
	first, size := *p, int64(0)
	for i, g := range p.groups {
		for _, f := range g.files {
			size += p.weight(f)
		}
		if i > 0 && size > p.stepSize {
			first.groups = p.groups[:i]
			break
		}
	}
	return first
}

// A planner plans each step of a run from the latest version.
type planner struct {
	Options
	store store.Store

	// eligible has the files that the run began with and those that it wrote, by their paths and
	// with whether they are fresh. It keeps to these so that it ends, however fast others write.
	eligible map[string]bool
	dropped  map[string]bool // whether a file holds dropped columns, once that is known
}

func (p *planner) plan(ctx context.Context, snap *txlog.Snapshot) (*plan, error) {
	target := snap.Metadata().Configuration.TargetFileSize()
	plan := &plan{snap: snap, stepSize: p.StepSize}
	if plan.stepSize == 0 {
		plan.stepSize = max(64*min(target, 1<<50), 1<<30)
	}
	err := snap.CheckWrite()
	if err == nil {
		plan.order, err = p.order(snap)
	}
	if err == nil {
		plan.predicate, err = p.predicate(snap)
	}
	if err != nil {
		return nil, err
	}
	partitions, err := p.partitions(ctx, snap, plan.predicate)
	switch {
	case err != nil:
		return nil, err
	case p.Purge:
		plan.groups, err = p.purges(ctx, snap, slices.Concat(partitions...))
		return plan, err
	}
	for _, files := range partitions {
		if len(plan.order.Columns) > 0 {
			plan.pack(chooseCubes(files, plan.order, target, plan.stepSize, p.Full))
		} else {
			plan.pack(chooseSmall(files, target, p.Full))
		}
	}
	return plan, nil
}

func (p *planner) order(snap *txlog.Snapshot) (layout.Order, error) {
	if p.Purge {
		return layout.Order{}, nil
	}
	clustering, err := layout.OrderOf(snap)
	columns := clustering.Names()
	switch {
	case err != nil:
		return layout.Order{}, err
	case len(p.ZOrderBy) > 0 && len(columns) > 0:
		return layout.Order{}, fmt.Errorf("cannot Z-order a table that is clustered by %s: leave the columns out, or cluster it by others", strings.Join(columns, ", "))
	case len(p.ZOrderBy) > 0:
		columns = p.ZOrderBy
	}
	schema, _ := snap.ArrowSchemas()
	order, err := layout.NewOrder(schema, columns)
	if slices.ContainsFunc(order.Columns, func(path []string) bool { return layout.PartitionsOf(snap).Has(path[0]) }) {
		err = errors.New("a partition column has one value in each file: leave it out")
	}
	if order.Z = len(p.ZOrderBy) > 0; err != nil {
		return order, fmt.Errorf("cannot order rows by %s: %w", strings.Join(columns, ", "), err)
	}
	return order, nil
}

func (p *planner) predicate(snap *txlog.Snapshot) (*expr.Expr, error) {
	if p.Where.SQL == "" {
		return nil, nil
	}
	schema, _ := snap.ArrowSchemas()
	predicate, err := expr.Predicate(schema, p.Where.SQL, p.Where.Args...)
	if err != nil {
		return nil, err
	}
	for _, name := range predicate.TopColumns() {
		if !layout.PartitionsOf(snap).Has(name) {
			return nil, fmt.Errorf("whole files are rewritten, so the condition can name only partition columns, and %s is none", name)
		}
	}
	return predicate, nil
}

// partitions returns the eligible files by partition, in the log's order.
func (p *planner) partitions(ctx context.Context, snap *txlog.Snapshot, predicate *expr.Expr) (partitions [][]*file, _ error) {
	scanner, err := layout.NewScanner(p.store, snap, layout.ScanConfig{Filter: predicate})
	if err != nil {
		return nil, err
	}
	first, index := p.eligible == nil, map[string]int{}
	if first {
		p.eligible = map[string]bool{}
	}
	err = arrays.Each(snap.Files(ctx), func(files *txlog.FileBatch) error {
		left, err := scanner.Prune(files, new(layout.Skipped))
		if err != nil {
			return err
		}
		values, err := layout.PartitionsOf(snap).Values(files)
		if err != nil {
			return err
		}
		defer values.Release()
		for _, i := range left {
			path := store.Unescape(files.Path(i))
			fresh, ok := p.eligible[path]
			if !ok && !first {
				continue
			}
			p.eligible[path] = fresh
			f := &file{Add: files.Add(i), fresh: fresh}
			if f.rows, err = layout.CountRows(ctx, p.store, files, i); err != nil {
				return err
			}
			key := layout.PartitionKey(layout.PartitionMap(values, i))
			if _, ok := index[key]; !ok {
				index[key], partitions = len(partitions), append(partitions, nil)
			}
			partitions[index[key]] = append(partitions[index[key]], f)
		}
		return nil
	})
	return partitions, err
}

// record takes note of a step that was committed.
func (p *planner) record(groups []*group) {
	for _, g := range groups {
		// Merging that made no fewer files might go on for ever.
		if len(g.adds) >= len(g.files) && !g.sorted {
			continue
		}
		for _, add := range g.adds {
			p.eligible[store.Unescape(add.Path)] = true
		}
	}
}

// purges returns a group for each file that holds what the table no longer has.
func (p *planner) purges(ctx context.Context, snap *txlog.Snapshot, files []*file) (groups []*group, _ error) {
	if p.dropped == nil && !p.worthPurging {
		dropped := make([]bool, len(files))
		err := parallel.Limited(ctx, storeCalls, len(files), func(ctx context.Context, i int) (err error) {
			if files[i].DeletionVector == nil {
				dropped[i], err = layout.HoldsDroppedColumns(ctx, p.store, snap, files[i].Path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		p.dropped = map[string]bool{}
		for i, f := range files {
			p.dropped[f.Path] = dropped[i]
		}
	}
	for _, f := range files {
		if f.thinned() || !p.worthPurging && (f.DeletionVector != nil || p.dropped[f.Path]) {
			groups = append(groups, &group{files: []*file{f}})
		}
	}
	return groups, nil
}
