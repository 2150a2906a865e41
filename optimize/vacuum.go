package optimize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const (
	vacuumStart = "VACUUM START"
	vacuumEnd   = "VACUUM END"

	// Parameters that Silt adds to Spark's, so that a restore can tell what a vacuum may delete.
	paramOldestVersion = "oldestRetainedVersion"
	paramStartVersion  = "startVersion"

	// strayFloor is the least age at which a file that the log does not name may go. Until then
	// it may belong to a write that has yet to commit.
	strayFloor = 24 * time.Hour

	vacuumTries      = 5                // that lose to log cleanup, or to changes of the table's metadata
	vacuumEndTimeout = 30 * time.Second // for recording the end, although the caller has cancelled
)

// ErrShortRetention means that a vacuum was asked to keep less than the table promises.
var ErrShortRetention = errors.New("the retention is shorter than the table's")

// VacuumOptions adjust [Vacuum].
type VacuumOptions struct {
	// Retain is how far back versions must stay readable. Nil means the table's
	// delta.deletedFileRetentionDuration, which is a week unless set.
	Retain *time.Duration

	// Force allows a Retain below the table's. That can break readers which are still running.
	Force bool

	// DryRun reports what would be deleted, and changes nothing.
	DryRun bool

	// Lite does not list the table, and so deletes only files that the log still names.
	Lite bool
}

// VacuumResult says what a vacuum deleted, or in a dry run would delete.
type VacuumResult struct {
	Files []string // within the table, unescaped and sorted
	Bytes int64

	// Maintenance is as in [table.Result].
	Maintenance error
}

// Vacuum deletes the data, vector and change files that no version within the retention period
// needs. Files that the log does not name go too, once they are older than that period, the
// table's own, and a day. It leaves alone hidden files, symbolic links, other tables in
// subfolders, and everything outside the table.
//
// If there is anything to delete, it commits VACUUM START before and VACUUM END after. With an
// error, the result has the files that were deleted all the same.
func Vacuum(ctx context.Context, t *table.Table, opts VacuumOptions) (VacuumResult, error) {
	if opts.Retain != nil && *opts.Retain < 0 {
		return VacuumResult{}, fmt.Errorf("the retention is %v: give 0 or more", *opts.Retain)
	}
	for try := 1; ; try++ {
		v := &vacuum{log: t.Log(), store: t.Log().Store(), opts: opts, now: time.Now()}
		if err := v.plan(ctx); cleanedAway(err) && try < vacuumTries {
			continue
		} else if err != nil {
			return VacuumResult{}, err
		}
		if opts.DryRun {
			return vacuumResultOf(v.doomed), nil
		}
		started, err := v.start(ctx)
		switch {
		case errors.Is(err, errNothingToDelete):
			v.removeFolders(nil)
			return VacuumResult{}, nil
		case errors.Is(err, txlog.ErrConflict) && try < vacuumTries:
			continue // the retention itself may have changed
		case err != nil:
			return VacuumResult{}, err
		}
		deleted, err := v.delete(ctx)
		v.removeFolders(deleted)
		res := vacuumResultOf(deleted)
		ended, endErr := v.end(ctx, started.Snapshot.Version(), len(deleted), err == nil)
		res.Maintenance = errors.Join(started.Maintenance, ended.Maintenance)
		return res, errors.Join(err, endErr)
	}
}

// cleanedAway reports whether log cleanup may have deleted what a plan was about to read.
func cleanedAway(err error) bool {
	_, gone := errors.AsType[*txlog.VersionError](err)
	return gone || errors.Is(err, fs.ErrNotExist) || errors.Is(err, txlog.ErrStale)
}

var errNothingToDelete = errors.New("nothing to delete")

// A vacuum is one attempt at [Vacuum].
type vacuum struct {
	log   *txlog.Log
	store store.Store
	opts  VacuumOptions
	now   time.Time

	snap   *txlog.Snapshot
	tree   *fileTree
	oldest int64            // the first version that stays whole
	doomed map[string]int64 // sizes by name
}

func vacuumResultOf(files map[string]int64) VacuumResult {
	res := VacuumResult{Files: slices.Sorted(maps.Keys(files))}
	for _, size := range files {
		res.Bytes += size
	}
	return res
}

// start puts the vacuum in the order of commits. It spares what earlier commits have brought
// back, and later restores know to wait for it.
func (v *vacuum) start(ctx context.Context) (txlog.Result, error) {
	if len(v.doomed) == 0 {
		return txlog.Result{}, errNothingToDelete
	}
	parameters := map[string]string{
		"retentionCheckEnabled":  strconv.FormatBool(!v.opts.Force),
		"defaultRetentionMillis": strconv.FormatInt(v.snap.Metadata().Configuration.DeletedFileRetention().Milliseconds(), 10),
		paramOldestVersion:       strconv.FormatInt(v.oldest, 10),
	}
	if v.opts.Retain != nil {
		parameters["specifiedRetentionMillis"] = strconv.FormatInt(v.opts.Retain.Milliseconds(), 10)
	}
	return v.log.Commit(ctx, v.snap, txlog.Transaction{
		Operation:  vacuumStart,
		Parameters: parameters,
		Rebase: func(ctx context.Context, winner *txlog.Commit, _ *txlog.Transaction) error {
			needed := fileTimes{}
			for _, add := range winner.Adds {
				if err := needed.note(add.Path, add.DeletionVector, stillLive); err != nil {
					return err
				}
			}
			for _, c := range winner.CDCs {
				needed[c.Path] = stillLive
			}
			return v.spare(ctx, slices.Collect(maps.Keys(needed)))
		},
		Prepare: func(_ context.Context, tx *txlog.Transaction) error {
			if len(v.doomed) == 0 {
				return errNothingToDelete
			}
			tx.Metrics = figures{"numFilesToDelete": int64(len(v.doomed)), "sizeOfDataToDelete": vacuumResultOf(v.doomed).Bytes}.text()
			return nil
		},
	})
}

// delete returns the files that are gone. One that cannot be deleted does not hold up the others.
func (v *vacuum) delete(ctx context.Context) (map[string]int64, error) {
	names := slices.Sorted(maps.Keys(v.doomed))
	errs := make([]error, len(names))
	var calls errgroup.Group
	calls.SetLimit(storeCalls)
	for i, name := range names {
		calls.Go(func() error {
			errs[i] = v.store.Delete(ctx, name)
			return errs[i]
		})
	}
	err := calls.Wait()
	deleted := map[string]int64{}
	for i, name := range names {
		if errs[i] == nil {
			deleted[name] = v.doomed[name]
		}
	}
	if err != nil {
		err = fmt.Errorf("%d of %d files are left, for the next vacuum to delete: %w", len(names)-len(deleted), len(names), err)
	}
	return deleted, err
}

// removeFolders removes those that deletions have emptied, and those that have long been empty.
// Any other may just have been made for a new file.
func (v *vacuum) removeFolders(deleted map[string]int64) {
	folders := map[string]bool{}
	for _, name := range slices.AppendSeq(v.tree.emptySince(v.now.Add(-strayFloor)), maps.Keys(deleted)) {
		for _, dir := range foldersOf(name) {
			folders[dir] = true
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		store.RemoveEmptyFolder(v.store, dir)
	}
}

// end records that no more files will be deleted.
func (v *vacuum) end(ctx context.Context, start int64, deleted int, completed bool) (res txlog.Result, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), vacuumEndTimeout)
	defer cancel()
	tx := txlog.Transaction{
		Operation:  vacuumEnd,
		Parameters: map[string]string{"status": "FAILED", paramStartVersion: strconv.FormatInt(start, 10)},
		Metrics:    map[string]string{"numDeletedFiles": strconv.Itoa(deleted), "numVacuumedDirectories": strconv.Itoa(max(len(v.tree.folders), 1))},
	}
	if completed {
		tx.Parameters["status"] = "COMPLETED"
	}
	for range vacuumTries {
		var latest *txlog.Snapshot
		if latest, err = v.log.Latest(ctx); err == nil {
			res, err = v.log.Commit(ctx, latest, tx)
		}
		if !errors.Is(err, txlog.ErrConflict) {
			break
		}
	}
	if err != nil {
		err = fmt.Errorf("%d files were deleted, but the end of the vacuum could not be recorded: %w", deleted, err)
	}
	return res, err
}

// unfinishedVacuum returns the start of a vacuum that has no end, and may delete files of a
// version. That is 0 if there is none.
func unfinishedVacuum(ctx context.Context, log *txlog.Log, version int64) (start int64, _ error) {
	ended := map[string]int{} // by their start; other engines do not name it
	for entry, err := range log.History(ctx) {
		if err != nil || entry.Version <= version {
			return 0, err
		}
		parameters := entry.Info.OperationParameters
		switch entry.Info.Operation {
		case vacuumEnd:
			ended[parameters[paramStartVersion]]++
		case vacuumStart:
			id := strconv.FormatInt(entry.Version, 10)
			oldest, err := strconv.ParseInt(parameters[paramOldestVersion], 10, 64)
			if err != nil {
				id, oldest = "", entry.Version
			}
			if ended[id] > 0 {
				ended[id]--
			} else if version < oldest {
				return entry.Version, nil
			}
		}
	}
	return 0, nil
}
