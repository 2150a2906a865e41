package optimize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// checkAttempts is how often a check starts, if log cleanup keeps deleting what it is reading.
const checkAttempts = 10

// A Problem is something that [Check] found.
type Problem = txlog.Problem

// The kinds of problem outside the log. Package txlog has the others.
const (
	MissingFile   txlog.ProblemKind = "missing file"
	MissingVector txlog.ProblemKind = "missing vector"
	BadFile       txlog.ProblemKind = "data file"
	BadVector     txlog.ProblemKind = "deletion vector"
	BadChangeFile txlog.ProblemKind = "change file"
	BadStatistics txlog.ProblemKind = "statistics"
	BadRow        txlog.ProblemKind = "row"
	UncheckedRule txlog.ProblemKind = "unchecked rule"
	Orphan        txlog.ProblemKind = "orphan"
	TemporaryFile txlog.ProblemKind = "temporary file"
)

// ErrDamaged matches the error of a [CheckResult] with a harmful problem.
var ErrDamaged = errors.New("the table is damaged")

// CheckOptions adjust [Check].
type CheckOptions struct {
	// Deep also reads every page, and holds the rows against the statistics and the table's rules.
	Deep bool
}

// CheckResult says what [Check] found.
type CheckResult struct {
	Version  int64     // whose files were checked; -1 if the log is too damaged to name them
	Files    int64     // live at that version
	Problems []Problem // the harmful ones first
}

// Err returns nil unless a problem is harmful.
func (r CheckResult) Err() error {
	const shown = 5
	var lines []string
	for _, p := range r.Problems {
		if !p.Harmless {
			lines = append(lines, p.String())
		}
	}
	if n := len(lines); n == 0 {
		return nil
	} else if n > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", n-shown))
	}
	return fmt.Errorf("%w: %s", ErrDamaged, strings.Join(lines, "\n"))
}

// Check verifies the table at a location: all of its log, the data files and vectors of the latest
// version, and the change files of the commits held. It changes nothing, and writers, vacuum and
// log cleanup may run beside it.
//
// Damage is in the result; see [CheckResult.Err]. An error means that the table could not be
// checked, and says nothing of its state.
func Check(ctx context.Context, location string, opts CheckOptions) (CheckResult, error) {
	st, err := store.Open(ctx, location)
	if err != nil {
		return CheckResult{}, err
	}
	for attempt := 1; ; attempt++ {
		c := &checker{store: &watchedStore{Store: st}, opts: opts}
		res, err := c.run(ctx)
		switch fault := cmp.Or(ctx.Err(), c.store.fault()); {
		case fault != nil:
			return CheckResult{}, fmt.Errorf("the table could not be checked: %w", fault)
		case !errors.Is(err, txlog.ErrStale) || attempt == checkAttempts:
			return res, err
		}
	}
}

// A checker is one attempt at [Check].
type checker struct {
	*txlog.Audit
	store *watchedStore
	log   *txlog.Log
	opts  CheckOptions

	mu sync.Mutex // guards Problems
}

func (c *checker) run(ctx context.Context) (res CheckResult, err error) {
	c.log = txlog.New(c.store)
	if c.Audit, err = c.log.Audit(ctx); err != nil {
		return res, err
	}
	if res.Version = -1; c.Snapshot != nil {
		res.Version, res.Files = c.Snapshot.Version(), int64(len(c.Files))
		for _, step := range []func(context.Context) error{c.checkFiles, c.checkChanges, c.findLeftovers} {
			if err := step(ctx); err != nil {
				return CheckResult{}, err
			}
		}
	}
	var harmless []Problem
	slices.SortFunc(c.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Detail, b.Detail)) })
	for _, p := range c.Problems {
		if p.Harmless {
			harmless = append(harmless, p)
		} else {
			res.Problems = append(res.Problems, p)
		}
	}
	res.Problems = append(res.Problems, harmless...)
	return res, nil
}

func (c *checker) report(p Problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Problems = append(c.Problems, p)
}

// findLeftovers reports the files that the log does not name.
func (c *checker) findLeftovers(ctx context.Context) error {
	tree := newFileTree(c.store, c.Snapshot)
	if err := tree.list(ctx); err != nil {
		return err
	}
	named := fileTimes{}
	for _, add := range c.Files {
		named[add.Path] = 0
		_ = named.note(add.Path, add.DeletionVector, 0) // a vector without a name is reported already
	}
	for _, t := range c.Tombstones {
		_ = named.note(t.Path, t.DeletionVector, 0) // or no longer matters
	}
	for _, changes := range c.Changes {
		for _, change := range changes {
			named[change.Path] = 0
		}
	}
	for uri := range named {
		if name, inside := store.NameOf(c.store, uri); inside {
			delete(tree.files, name)
		}
	}
	const next = "a write may still be at work on it, and vacuum deletes it once it is old"
	for name := range tree.files {
		c.report(Problem{Kind: Orphan, File: name, Detail: "the log does not name it", NextStep: next, Harmless: true})
	}
	for _, info := range tree.temporary {
		c.report(Problem{Kind: TemporaryFile, File: info.Name, Detail: "it never got its own name", NextStep: next, Harmless: true})
	}
	return nil
}
