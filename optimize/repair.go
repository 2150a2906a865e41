package optimize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A VectorRepair says what becomes of a data file whose deletion vector is missing. Nothing else
// tells which of its rows were deleted.
type VectorRepair string

// The choices for such a file.
const (
	DropRows   VectorRepair = "drop"   // remove it, with the rows that were not deleted
	ReviveRows VectorRepair = "revive" // keep it, with the rows that were deleted or updated
)

// ErrVectorMissing means that a repair needs a choice in [RepairOptions.MissingVectors].
var ErrVectorMissing = errors.New("a deletion vector is missing")

// RepairOptions adjust [Repair].
type RepairOptions struct {
	// DryRun reports what would be done, and changes nothing.
	DryRun bool

	// MissingVectors must be set if a vector is missing while its data file is there.
	MissingVectors VectorRepair
}

// RepairResult says what a repair did, or in a dry run would do.
type RepairResult struct {
	Version int64 // the one committed, or else the one read

	Removed   []string // data files, unescaped and sorted
	LostRows  int64    // in those whose statistics say
	Uncounted int64    // how many of them do not say

	Revived     []string // data files that are rid of their vectors
	RevivedRows int64

	// Maintenance is as in [table.Result].
	Maintenance error
}

// Repair makes a table readable again by removing the data files that the store says are not
// there. Any other answer, or a sign that their storage is not mounted, ends it with nothing changed.
//
// The commit, FSCK, is a change of data whose rows cannot be read, so a change feed across it fails
// instead of hiding the loss.
func Repair(ctx context.Context, t *table.Table, opts RepairOptions) (RepairResult, error) {
	if v := opts.MissingVectors; v != "" && v != DropRows && v != ReviveRows {
		return RepairResult{}, fmt.Errorf("the repair %q for missing vectors is unknown: choose %s or %s", v, DropRows, ReviveRows)
	}
	for attempt := 1; ; attempt++ {
		snap, err := t.Log().Latest(ctx)
		if err != nil {
			return RepairResult{}, err
		}
		res, err := repair(ctx, t.Log(), snap, opts)
		if !overtaken(ctx, t.Log(), snap, err) || attempt == maxConflicts {
			return res, err
		}
	}
}

func repair(ctx context.Context, log *txlog.Log, snap *txlog.Snapshot, opts RepairOptions) (RepairResult, error) {
	if err := snap.CheckWrite(); err != nil {
		return RepairResult{}, err
	}
	losses, err := findLosses(ctx, log, snap)
	if err != nil {
		return RepairResult{}, err
	}
	res := RepairResult{Version: snap.Version()}
	tx := txlog.Transaction{Operation: "FSCK"}
	for _, l := range losses {
		add, name := l.Add, store.Unescape(l.Path)
		tx.Removes = append(tx.Removes, add.Remove(time.Now()))
		switch rows, known := add.NumRecords(); {
		case l.vectorOnly && opts.MissingVectors == "":
			return RepairResult{}, fmt.Errorf("%w, so it is unknown which %d rows of %s were deleted: restore it from a backup, or choose to drop the file's rows or to revive the deleted ones",
				ErrVectorMissing, add.DeletionVector.Cardinality, name)
		case l.vectorOnly && opts.MissingVectors == ReviveRows:
			res.Revived, res.RevivedRows = append(res.Revived, name), res.RevivedRows+add.DeletionVector.Cardinality
			add.DeletionVector, add.Stats, add.DataChange = nil, "", true // the bounds may leave out deleted rows
			if err := ensureCount(ctx, log.Store(), &add); err != nil {
				return RepairResult{}, err
			}
			tx.Adds = append(tx.Adds, add)
		case !known:
			res.Removed, res.Uncounted = append(res.Removed, name), res.Uncounted+1
		default:
			if add.DeletionVector != nil {
				rows -= add.DeletionVector.Cardinality
			}
			res.Removed, res.LostRows = append(res.Removed, name), res.LostRows+rows
		}
	}
	if len(losses) > 0 && snap.AppendOnly() {
		return RepairResult{}, fmt.Errorf("cannot remove the missing files: %w; unset that property for the repair", txlog.ErrAppendOnly)
	}
	if len(losses) == 0 || opts.DryRun {
		return res, nil
	}
	tx.Metrics = figures{"numRemovedFiles": int64(len(res.Removed)), "numDeletedRows": res.LostRows, "numRevivedRows": res.RevivedRows}.text()
	committed, err := log.Commit(ctx, snap, tx)
	if err != nil {
		return RepairResult{}, err
	}
	res.Version, res.Maintenance = committed.Snapshot.Version(), committed.Maintenance
	return res, nil
}

// A loss is a live file that is missing, or whose vector is.
type loss struct {
	txlog.Add
	vectorOnly bool
}

// findLosses returns those of a version, by name.
func findLosses(ctx context.Context, log *txlog.Log, snap *txlog.Snapshot) (losses []loss, _ error) {
	live, err := liveFiles(ctx, snap)
	if err != nil {
		return nil, err
	}
	data, vectors := make([]bool, len(live)), make([]bool, len(live))
	err = parallel.Limited(ctx, storeCalls, len(live), func(ctx context.Context, i int) (err error) {
		if data[i], err = certainlyMissing(ctx, log.Store(), live[i].Path); data[i] || err != nil {
			return err
		}
		uri, err := layout.VectorURI(live[i].DeletionVector)
		if uri != "" {
			vectors[i], err = certainlyMissing(ctx, log.Store(), uri)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot tell which files are missing, so nothing was changed: %w", err)
	}
	for i, add := range live {
		if data[i] || vectors[i] {
			losses = append(losses, loss{add, vectors[i]})
		}
	}
	if len(losses) == 0 {
		return nil, nil
	}
	slices.SortFunc(losses, func(a, b loss) int { return strings.Compare(store.Unescape(a.Path), store.Unescape(b.Path)) })
	// What was replaced and vacuumed meanwhile is not lost.
	needed, err := neededNow(ctx, log)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(losses, func(l loss) bool { return !needed(l.Add, true) }) {
		return nil, fmt.Errorf("%w: the files changed during the repair", txlog.ErrConflict)
	}
	return losses, nil
}

func certainlyMissing(ctx context.Context, st store.Store, uri string) (bool, error) {
	f, err := store.OpenURI(ctx, st, uri)
	if err == nil {
		return false, f.Close()
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	name, inside := store.NameOf(st, uri)
	if !inside {
		err = checkSourceThere(ctx, uri)
	} else if root := st.Location(); filepath.IsAbs(root) {
		err = checkLinksLeadSomewhere(root, name)
	}
	return err == nil, err
}

// checkSourceThere refuses a file outside the table unless the log of the table that it belongs to
// can be seen: a disk that is not mounted looks just like missing files.
func checkSourceThere(ctx context.Context, uri string) error {
	file := store.Unescape(uri)
	for _, dir := range slices.Backward(foldersOf(file)) {
		if strings.HasSuffix(dir, "//") || !strings.Contains(file, ":/") && !strings.HasPrefix(file, "/") {
			break
		}
		source, err := store.Open(ctx, dir)
		if err != nil {
			return err
		}
		for _, err := range source.List(ctx, logFolderName, "") {
			return err
		}
	}
	return fmt.Errorf("%s is outside the table, and the table that it belongs to is not there either: mount or restore that", file)
}

func checkLinksLeadSomewhere(root, name string) error {
	for _, part := range append(foldersOf(name), name) {
		path := filepath.Join(root, part)
		if target, err := os.Readlink(path); err == nil {
			if _, err := os.Stat(path); err != nil {
				return fmt.Errorf("%s is a link to %s, which is not there: mount that, or delete the link", path, target)
			}
		}
	}
	return nil
}
