package optimize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const fromBackup = "restore it from a backup"

// checkFiles checks the live files and their vectors.
func (c *checker) checkFiles(ctx context.Context) (err error) {
	var rows *rowChecker
	limit := storeCalls
	if c.opts.Deep {
		if rows, err = newRowChecker(c); err != nil {
			return err
		}
		limit = 2 * runtime.GOMAXPROCS(0)
	}
	missing := make([]*Problem, len(c.Files))
	err = parallel.Limited(ctx, limit, len(c.Files), func(ctx context.Context, i int) error {
		p, err := c.checkFile(ctx, c.Files[i], rows)
		if p != nil && (p.Kind == MissingFile || p.Kind == MissingVector) {
			missing[i] = p
		} else if p != nil {
			c.report(*p)
		}
		return cmp.Or(err, c.store.fault())
	})
	if err != nil || cmp.Or(missing...) == nil {
		return err
	}
	// A file may have been replaced and vacuumed since. It is lost only if the table still needs it.
	needed, err := neededNow(ctx, c.log)
	if err != nil {
		return err
	}
	for i, p := range missing {
		if p != nil && needed(c.Files[i], p.Kind == MissingVector) {
			c.report(*p)
		}
	}
	return nil
}

// neededNow returns a test of whether the latest version has a file, or has it with the same vector.
func neededNow(ctx context.Context, log *txlog.Log) (func(add txlog.Add, withVector bool) bool, error) {
	latest, err := log.Latest(ctx)
	if err != nil {
		return nil, err
	}
	live, err := liveFiles(ctx, latest)
	vectors := make(map[string][]string, len(live))
	for _, add := range live {
		name := store.Unescape(add.Path)
		vectors[name] = append(vectors[name], add.DeletionVector.UniqueID())
	}
	return func(add txlog.Add, withVector bool) bool {
		ids, ok := vectors[store.Unescape(add.Path)]
		return ok && (!withVector || slices.Contains(ids, add.DeletionVector.UniqueID()))
	}, err
}

// checkFile returns what keeps a file from being read.
func (c *checker) checkFile(ctx context.Context, add txlog.Add, rows *rowChecker) (*Problem, error) {
	name := store.Unescape(add.Path)
	vector, _ := layout.VectorURI(add.DeletionVector) // reading it gives the same error
	n, err := layout.VerifyFooter(ctx, c.store, add)
	kind, read := BadFile, []string{add.Path}
	if err == nil {
		if _, err = layout.PartitionsOf(c.Snapshot).Values(txlog.BatchOf(add)); err != nil {
			return &Problem{Kind: txlog.BrokenRule, File: name, Detail: err.Error(), NextStep: "restore a version from before it was added"}, nil
		}
	}
	if err == nil && add.DeletionVector != nil {
		if err = layout.VerifyVector(ctx, c.store, add.DeletionVector, n); err != nil {
			kind, read = BadVector, []string{vector}
		}
	}
	if err == nil && rows != nil {
		read = append(read, vector)
		if err = rows.check(ctx, add); errors.Is(err, fs.ErrNotExist) && vector != "" {
			return c.checkFile(ctx, add, nil) // to learn which of the two has just gone
		}
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case err == nil:
		return nil, nil
	case missing && kind == BadVector:
		return &Problem{
			Kind: MissingVector, File: store.Unescape(vector), Detail: fmt.Sprintf("it is missing, and says which rows of %s are deleted", name),
			NextStep: fromBackup + ", or see the choices that silt check --repair offers",
		}, nil
	case missing:
		return &Problem{Kind: MissingFile, File: name, Detail: "it is missing", NextStep: fromBackup + ", or give up its rows with silt check --repair"}, nil
	case errors.Is(err, layout.ErrRowCount):
		return &Problem{Kind: BadStatistics, File: name, Detail: err.Error(), NextStep: "counts are wrong until silt analyze has run"}, nil
	case !c.isDamage(err, read...):
		return nil, fmt.Errorf("%s could not be checked: %w", name, err)
	}
	return &Problem{Kind: kind, File: name, Detail: err.Error(), NextStep: fromBackup}, nil
}

// isDamage reports whether an error in reading some files is due to what they hold. Faults of the
// table's own store are watched for; of another's, only the error can tell.
func (c *checker) isDamage(err error, uris ...string) bool {
	outside := slices.ContainsFunc(uris, func(uri string) bool {
		_, inside := store.NameOf(c.store, uri)
		return uri != "" && !inside
	})
	return !outside && !errors.Is(err, parquet.ErrNotSupported) || errors.Is(err, layout.ErrMismatch) || errors.Is(err, parquet.ErrDamaged)
}

// checkChanges checks the change files of the commits held.
func (c *checker) checkChanges(ctx context.Context) error {
	type change struct {
		txlog.CDC
		version int64
		missing bool
	}
	var changes []*change
	for version, files := range c.Changes {
		for _, f := range files {
			changes = append(changes, &change{CDC: f, version: version})
		}
	}
	report := func(f *change, detail string) {
		next := fmt.Sprintf("%s, or read the change feed from version %d on", fromBackup, f.version+1)
		c.report(Problem{Kind: BadChangeFile, File: store.Unescape(f.Path), Detail: detail, NextStep: next})
	}
	err := eachOnStore(ctx, changes, func(ctx context.Context, f *change) error {
		_, err := layout.VerifyFooter(ctx, c.store, txlog.Add{Path: f.Path, Size: f.Size})
		if err == nil && c.opts.Deep {
			err = layout.VerifyPages(ctx, c.store, f.Path)
		}
		if f.missing = errors.Is(err, fs.ErrNotExist); err != nil && !f.missing {
			if !c.isDamage(err, f.Path) {
				return err
			}
			report(f, err.Error())
		}
		return c.store.fault()
	})
	if changes = slices.DeleteFunc(changes, func(f *change) bool { return !f.missing }); err != nil || len(changes) == 0 {
		return err
	}
	first, err := c.firstUnvacuumed(ctx)
	for _, f := range changes {
		if f.version >= first {
			report(f, "it is missing, and no vacuum accounts for that")
		}
	}
	return err
}

// firstUnvacuumed returns the first version whose change files no vacuum may have deleted by now.
// Not every engine records its vacuums, so age alone is an excuse too.
func (c *checker) firstUnvacuumed(ctx context.Context) (first int64, _ error) {
	cutoff := time.Now().Add(-c.Snapshot.Metadata().Configuration.DeletedFileRetention())
	oldest := c.Snapshot.Version() + 1
	for entry, err := range c.log.History(ctx) {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return 0, fmt.Errorf("%w: %w", txlog.ErrStale, err)
		case err != nil:
			return math.MaxInt64, nil //nolint:nilerr // the audit has reported the commit, or the store its fault
		case entry.Version < first:
			return first, nil
		case !entry.Time.After(cutoff):
			return entry.Version + 1, nil
		case entry.Info.Operation == vacuumStart:
			last, err := strconv.ParseInt(entry.Info.OperationParameters[paramOldestVersion], 10, 64)
			if err != nil {
				last = entry.Version
			}
			first = max(first, last+1)
		}
		oldest = entry.Version
	}
	return max(first, oldest), nil
}
