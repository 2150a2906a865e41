package optimize

import (
	"context"
	"errors"
	"fmt"

	"github.com/siltlake/silt/table"
)

// An Action is a kind of upkeep.
type Action string

// The actions, in the order in which [Auto] takes them.
const (
	ActionClusterBy  Action = "cluster-by" // change the clustering columns
	ActionCluster    Action = "cluster"
	ActionCompact    Action = "compact"
	ActionPurge      Action = "purge"
	ActionAnalyze    Action = "analyze"
	ActionVacuum     Action = "vacuum"
	ActionCheckpoint Action = "checkpoint"
)

// AutoOptions adjust [Advise] and [Auto].
type AutoOptions struct {
	// Predicates are conditions typical of the table's queries, as for [ChooseClustering].
	// The table must have [table.ClusterByAuto].
	Predicates []string

	// MemoryLimit is as for [table.MemoryLimit].
	MemoryLimit int64
}

// A Finding is an action that would pay.
type Finding struct {
	Action   Action
	Evidence string   // the figures that call for it, in words
	Columns  []string // to cluster by

	// The cost, estimated, in data files: those that it reads or deletes, and their bytes.
	Files                     int64
	BytesToRead, BytesToWrite int64
	FilesToDelete             int64
}

// AutoResult says what [Auto] did, even if some of it failed.
type AutoResult struct {
	Outcomes []Outcome

	// Maintenance is as in [table.Result].
	Maintenance error
}

// An Outcome is a finding that was acted on. One that failed may have committed some of its steps.
type Outcome struct {
	Finding
	Err error
}

// Advise returns what [Auto] would do, and changes nothing. It leaves out what only those actions
// make worthwhile, such as a checkpoint after their commits. With an error, it still has the
// findings that it could make.
func Advise(ctx context.Context, t *table.Table, opts AutoOptions) (findings []Finding, _ error) {
	a, err := newAdviser(ctx, t, opts)
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, check := range a.checks() {
		found, err := check(ctx)
		if errs = append(errs, err); found != nil {
			findings = append(findings, found.Finding)
		}
		if ctx.Err() != nil {
			return findings, context.Cause(ctx)
		}
	}
	return findings, errors.Join(errs...)
}

// Auto does the upkeep that pays, and so nothing on a table that it has just looked after. It
// judges each action by the table as the earlier ones left it, and one that fails does not stop
// the others. It vacuums at the table's own retention, and never by force.
func Auto(ctx context.Context, t *table.Table, opts AutoOptions) (res AutoResult, _ error) {
	a, err := newAdviser(ctx, t, opts)
	if err != nil {
		return res, err
	}
	var errs []error
	for checks := a.checks(); len(checks) > 0; {
		if ctx.Err() != nil {
			return res, errors.Join(append(errs, context.Cause(ctx))...)
		}
		if err := a.refresh(ctx); err != nil {
			return res, errors.Join(append(errs, err)...)
		}
		found, err := checks[0](ctx)
		if checks, errs = checks[1:], append(errs, err); found == nil {
			continue
		}
		if err = found.act(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", found.Action, err))
		} else if found.Action == ActionPurge {
			// Its files may have come out small enough to merge.
			checks = append([]check{a.checkLayout}, checks...)
		}
		res.Outcomes, res.Maintenance = append(res.Outcomes, Outcome{found.Finding, err}), a.maintenance
	}
	return res, errors.Join(errs...)
}
