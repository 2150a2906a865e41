package optimize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// CloneOptions adjust [Clone].
type CloneOptions struct {
	// Shallow copies no files: the clone refers to those of the source, and breaks once a
	// vacuum of the source deletes one.
	Shallow bool

	// Properties are set on top of the source's.
	Properties map[string]string
}

// CloneResult describes a new clone, which is at version 0.
type CloneResult struct {
	Files, Bytes int64 // of its data files, copied or not

	// Maintenance is as in [table.Result]: the clone stands.
	Maintenance error
}

// Clone makes a table at location with the rows, row ids and definition of a snapshot, and none
// of its history. Changing the clone never changes the source. If there is a table at location
// already, the error matches [table.ErrExists]. A folder with other files is refused too.
//
// A clone that fails deletes its copies. One that is killed leaves files that no version names,
// and can be run again.
func Clone(ctx context.Context, from *table.Snapshot, location string, opts CloneOptions) (CloneResult, error) {
	source := from.Table().Log().Store()
	log, err := vacantLog(ctx, location)
	if err != nil {
		return CloneResult{}, err
	}
	if a, b := realFolder(source), realFolder(log.Store()); strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
		return CloneResult{}, fmt.Errorf("cannot clone %s to %s: one lies inside the other, whose vacuum could delete its files; choose a folder beside the source",
			source.Location(), log.Store().Location())
	}
	if opts.Shallow && filepath.IsAbs(source.Location()) && store.IsDistant(log.Store()) {
		return CloneResult{}, fmt.Errorf("%w: a table in a bucket may not name the local files of %s; make a deep clone", fs.ErrPermission, source.Location())
	}
	if err := layout.CheckVacant(ctx, log.Store()); err != nil {
		return CloneResult{}, err
	}
	tx, err := from.Log().Fork(opts.Properties)
	if err != nil {
		return CloneResult{}, err
	}
	if tx.Adds, err = liveFiles(ctx, from.Log()); err != nil {
		return CloneResult{}, err
	}

	res := CloneResult{Files: int64(len(tx.Adds)), Bytes: totalSize(tx.Adds)}
	tx.Operation, tx.Metrics = "CLONE", res.metrics(opts.Shallow)
	tx.Parameters = map[string]string{
		"source":        "delta.`" + source.Location() + "`",
		"sourceVersion": strconv.FormatInt(from.Version(), 10),
		"isShallow":     strconv.FormatBool(opts.Shallow),
	}
	c := cloner{source: source, target: log.Store(), shallow: opts.Shallow, countRows: tx.Protocol.Supports("rowTracking")}
	var committed txlog.Result
	if err = c.transfer(ctx, tx.Adds); err == nil {
		committed, err = log.Commit(ctx, nil, tx)
	}
	if err != nil {
		if !errors.Is(err, txlog.ErrOutcomeUnknown) {
			discard(ctx, c.target, c.copies)
		}
		return CloneResult{}, err
	}
	res.Maintenance = committed.Maintenance
	return res, nil
}

func (r CloneResult) metrics(shallow bool) map[string]string {
	copied := r
	if shallow {
		copied = CloneResult{}
	}
	return figures{
		"sourceNumOfFiles": r.Files, "sourceTableSize": r.Bytes, "numRemovedFiles": 0, "removedFilesSize": 0,
		"numCopiedFiles": copied.Files, "copiedFilesSize": copied.Bytes,
	}.text()
}

// vacantLog returns the log for a new table. The commit would refuse an existing one too, but
// only after all the work.
func vacantLog(ctx context.Context, location string) (*txlog.Log, error) {
	st, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	log := txlog.New(st)
	switch _, err := log.Latest(ctx); {
	case errors.Is(err, txlog.ErrNotFound):
		return log, nil
	case err == nil, errors.Is(err, errors.ErrUnsupported):
		return nil, fmt.Errorf("%w at %s, and was left as it is", txlog.ErrExists, st.Location())
	default:
		return nil, err
	}
}

// realFolder returns a store's location with a final slash, and without the links in as much
// of a local one as exists.
func realFolder(st store.Store) string {
	location := st.Location()
	for dir, rest := location, ""; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			location = filepath.Join(resolved, rest)
			break
		}
	}
	return strings.TrimSuffix(filepath.ToSlash(location), "/") + "/"
}
