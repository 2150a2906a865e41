package optimize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// ErrVacuumRunning means that a vacuum which has not ended may delete files that a restore needs.
var ErrVacuumRunning = errors.New("a vacuum may be deleting files of that version")

// MissingFilesError refuses to restore a version whose files are not all there. It matches
// [fs.ErrNotExist].
type MissingFilesError struct {
	Version int64
	Files   []string // unescaped and sorted
}

func (e *MissingFilesError) Error() string {
	const shown = 5
	names := strings.Join(e.Files[:min(len(e.Files), shown)], ", ")
	if len(e.Files) > shown {
		names += fmt.Sprintf(" and %d more", len(e.Files)-shown)
	}
	return fmt.Sprintf("files of version %d are gone, as they are after VACUUM: %s; put them back, or choose a later version", e.Version, names)
}

func (e *MissingFilesError) Unwrap() error { return fs.ErrNotExist }

// RestoreOptions adjust [Restore].
type RestoreOptions struct {
	// DryRun makes every check and reports what would be done, but changes nothing.
	DryRun bool

	// IgnoreVacuum goes on after [ErrVacuumRunning]. It is for a vacuum that was killed: one
	// that still runs could delete files of the restored version.
	IgnoreVacuum bool

	// UserMetadata is recorded in the table's history.
	UserMetadata string
}

// RestoreResult says what a restore did, or in a dry run would do.
type RestoreResult struct {
	Version   int64 // that it made, or else the latest
	Differs   bool  // false if the table already was as asked
	Redefined bool  // its schema, properties or clustering differed

	// A file whose deletion vector changes counts as both restored and removed.
	RestoredFiles, RestoredBytes int64
	RemovedFiles, RemovedBytes   int64

	// Maintenance is as in [table.Result].
	Maintenance error
}

// Restore commits a new version with the rows, schema, properties and clustering of an earlier
// one. It copies no data. What must never go back stays as it is: the protocol, app versions,
// identity and column counters, row tracking and in-commit timestamps.
//
// A concurrent change of the table's files or metadata, or the start of a vacuum, is a conflict.
func Restore(ctx context.Context, to *table.Snapshot, opts RestoreOptions) (RestoreResult, error) {
	log := to.Table().Log()
	base, err := log.Latest(ctx)
	if err != nil {
		return RestoreResult{}, err
	}
	tx, err := base.BeginRestore(ctx, to.Log())
	if err != nil {
		return RestoreResult{}, err
	}
	wanted, err := liveFiles(ctx, to.Log())
	if err != nil {
		return RestoreResult{}, err
	}
	live, err := liveFiles(ctx, base)
	if err != nil {
		return RestoreResult{}, err
	}
	tx.Adds, tx.Removes = restoreActions(live, wanted)
	switch {
	case len(tx.Adds)+len(tx.Removes)+len(tx.Domains) == 0 && tx.Metadata == nil:
		return RestoreResult{Version: base.Version()}, log.Sync(ctx)
	case len(tx.Removes) > 0 && base.AppendOnly():
		return RestoreResult{}, fmt.Errorf("cannot remove the rows added since version %d: %w", to.Version(), table.ErrAppendOnly)
	}
	if err := checkRestorable(ctx, to, tx.Adds, opts); err != nil {
		return RestoreResult{}, err
	}
	if base.Protocol().Supports("rowTracking") {
		err := parallel.Limited(ctx, storeCalls, len(tx.Adds), func(ctx context.Context, i int) error {
			return ensureCount(ctx, log.Store(), &tx.Adds[i])
		})
		if err != nil {
			return RestoreResult{}, err
		}
	}

	res := RestoreResult{Differs: true, RestoredFiles: int64(len(tx.Adds)), RestoredBytes: totalSize(tx.Adds), RemovedFiles: int64(len(tx.Removes))}
	for _, r := range tx.Removes {
		res.RemovedBytes += *r.Size
	}
	if res.Redefined = tx.Metadata != nil || tx.Domains != nil; opts.DryRun {
		res.Version = base.Version()
		return res, nil
	}
	restated, err := restatements(to, live, wanted)
	if err != nil {
		return RestoreResult{}, err
	}
	tx.Adds = append(tx.Adds, restated...)
	tx.Parameters = map[string]string{"version": strconv.FormatInt(to.Version(), 10)}
	tx.Metrics, tx.UserMetadata, tx.Rebase = res.metrics(wanted, restated), opts.UserMetadata, rebaseRestore
	done, err := log.Commit(ctx, base, tx)
	if err != nil {
		return RestoreResult{}, err
	}
	res.Version, res.Maintenance = done.Snapshot.Version(), done.Maintenance
	return res, nil
}

// A logicalFile is the protocol's key for a file with a certain vector.
type logicalFile struct{ path, vector string }

func logicalFileOf(a *txlog.Add) logicalFile {
	return logicalFile{store.Unescape(a.Path), a.DeletionVector.UniqueID()}
}

// restoreActions returns what turns one list of files into another.
func restoreActions(live, wanted []txlog.Add) (adds []txlog.Add, removes []txlog.Remove) {
	unwanted, byPath := make(map[logicalFile]bool, len(live)), make(map[string]*txlog.Add, len(live))
	for i := range live {
		k := logicalFileOf(&live[i])
		unwanted[k], byPath[k.path] = true, &live[i]
	}
	for _, add := range wanted {
		k := logicalFileOf(&add)
		if unwanted[k] {
			delete(unwanted, k)
			continue
		}
		// Rows that got their ids since, and have stayed where they were, keep them.
		if now := byPath[k.path]; now != nil && add.BaseRowID == nil {
			add.BaseRowID, add.DefaultRowCommitVersion = now.BaseRowID, now.DefaultRowCommitVersion
		}
		add.DataChange = true
		adds = append(adds, add)
	}
	now := time.Now()
	for i := range live {
		if unwanted[logicalFileOf(&live[i])] {
			removes = append(removes, live[i].Remove(now))
		}
	}
	return adds, removes
}

// checkRestorable makes sure that files are there, and that no vacuum has set out to delete them.
// One that starts later is a conflict, or else spares them.
func checkRestorable(ctx context.Context, to *table.Snapshot, adds []txlog.Add, opts RestoreOptions) error {
	log := to.Table().Log()
	if len(adds) > 0 && !opts.IgnoreVacuum {
		start, err := unfinishedVacuum(ctx, log, to.Version())
		if err != nil {
			return err
		}
		if start > 0 {
			return fmt.Errorf("%w: it started at version %d and has not ended; wait for it, or if it was killed, tell the restore to ignore it", ErrVacuumRunning, start)
		}
	}
	files := fileTimes{}
	for _, add := range adds {
		if err := files.note(add.Path, add.DeletionVector, stillLive); err != nil {
			return err
		}
	}
	var (
		mu      sync.Mutex
		missing []string
	)
	err := eachOnStore(ctx, slices.Collect(maps.Keys(files)), func(ctx context.Context, uri string) error {
		f, err := store.OpenURI(ctx, log.Store(), uri)
		if err == nil {
			return f.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		missing = append(missing, store.Unescape(uri))
		return nil
	})
	if err != nil || missing == nil {
		return err
	}
	slices.Sort(missing)
	return &MissingFilesError{Version: to.Version(), Files: missing}
}

// restatements returns the files that stay, but have since lost their statistics for the
// clustering columns of the version to restore. The protocol demands those of every file.
func restatements(to *table.Snapshot, live, wanted []txlog.Add) (adds []txlog.Add, _ error) {
	columns, err := to.Log().ClusteringColumns()
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	analyzer, err := layout.NewAnalyzer(to.Table().Log().Store(), to.Log())
	if err != nil {
		return nil, err
	}
	incomplete, lacking := analyzer.Incomplete(columns), map[logicalFile]txlog.Add{}
	for _, add := range live {
		if incomplete(add.Stats) {
			lacking[logicalFileOf(&add)] = add
		}
	}
	for _, then := range wanted {
		if add, ok := lacking[logicalFileOf(&then)]; ok && !incomplete(then.Stats) {
			add.Stats, add.DataChange = then.Stats, false
			adds = append(adds, add)
		}
	}
	return adds, nil
}

func rebaseRestore(_ context.Context, winner *txlog.Commit, _ *txlog.Transaction) error {
	switch {
	case len(winner.Removes) > 0:
		return winner.Conflict(txlog.ConcurrentDeleteRead, "")
	case len(winner.Adds) > 0:
		return winner.Conflict(txlog.ConcurrentAppend, "")
	case winner.Protocol != nil:
		return winner.Conflict(txlog.ProtocolChanged, "")
	case winner.Info != nil && winner.Info.Operation == vacuumStart:
		return winner.Conflict(txlog.ConcurrentVacuum, "")
	}
	for _, d := range winner.Domains {
		if strings.HasPrefix(d.Domain, "delta.") {
			return winner.Conflict(txlog.ConcurrentDomain, d.Domain)
		}
	}
	return nil
}

func (r RestoreResult) metrics(after, restated []txlog.Add) map[string]string {
	metrics := figures{
		"numRestoredFiles": r.RestoredFiles, "restoredFilesSize": r.RestoredBytes,
		"numRemovedFiles": r.RemovedFiles, "removedFilesSize": r.RemovedBytes,
		"numOfFilesAfterRestore": int64(len(after)), "tableSizeAfterRestore": totalSize(after),
	}
	if len(restated) > 0 {
		metrics[txlog.MetricRestatedFiles] = int64(len(restated))
	}
	return metrics.text()
}
