package optimize

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// stillLive is the time until which a file of the latest version is needed.
const stillLive = math.MaxInt64

// fileTimes has, by URI, the Unix millisecond until which the table needed each file.
type fileTimes map[string]int64

// note records a use of a data file, and of its vector's.
func (f fileTimes) note(uri string, dv *txlog.DeletionVector, until int64) error {
	vector, err := layout.VectorURI(dv)
	if err != nil {
		return fmt.Errorf("cannot tell which file holds the deletion vector of %s: %w", uri, err)
	}
	if f[uri] = max(f[uri], until); vector != "" {
		f[vector] = max(f[vector], until)
	}
	return nil
}

// A fileLedger is what the log knows of when files were needed.
type fileLedger struct {
	files   fileTimes
	horizon int64 // a file that it has forgotten was not needed after this
}

// plan finds the files to delete.
func (v *vacuum) plan(ctx context.Context) error {
	// This is only for refusing early, and for the names of partition folders.
	if _, err := v.loadLatest(ctx); err != nil {
		return err
	}
	v.tree = newFileTree(v.store, v.snap)
	if !v.opts.Lite {
		if err := v.tree.list(ctx); err != nil {
			return err
		}
	}
	retain, err := v.loadLatest(ctx)
	if err != nil {
		return err
	}
	cutoff := v.ago(retain)
	ledger, err := v.readLedger(ctx, cutoff)
	if err != nil {
		return err
	}

	var needed []string
	expired := map[string]bool{}
	for uri, until := range ledger.files {
		if until > cutoff {
			needed = append(needed, uri)
		} else if name, ok := store.NameOf(v.store, uri); ok {
			expired[name] = true
		}
	}
	if v.opts.Lite {
		if err := v.tree.find(ctx, slices.Collect(maps.Keys(expired))); err != nil {
			return err
		}
	}
	strayCutoff := v.ago(max(retain, v.snap.Metadata().Configuration.DeletedFileRetention(), strayFloor))
	v.doomed = map[string]int64{}
	for name, info := range v.tree.files {
		written := v.millis(info.ModTime.UnixMilli())
		if expired[name] && written <= cutoff || written <= strayCutoff && ledger.horizon <= cutoff {
			v.doomed[name] = info.Size
		}
	}
	for _, info := range v.tree.temporary {
		if info.ModTime.UnixMilli() <= v.ago(strayFloor) {
			v.doomed[info.Name] = info.Size
		}
	}
	return v.spare(ctx, needed)
}

// loadLatest moves the vacuum to the latest version, and returns the retention that holds there.
func (v *vacuum) loadLatest(ctx context.Context) (retain time.Duration, err error) {
	if v.snap, err = v.log.Latest(ctx); err != nil {
		return 0, err
	}
	// A feature that Silt does not know may keep files of its own.
	if err := v.snap.CheckWrite(); err != nil {
		return 0, err
	}
	promised := v.snap.Metadata().Configuration.DeletedFileRetention()
	switch {
	case v.opts.Retain == nil:
		return promised, nil
	case *v.opts.Retain < promised && !v.opts.Force:
		return 0, fmt.Errorf("%w (%v, but delta.deletedFileRetentionDuration is %v): force it only if nothing still reads older versions",
			ErrShortRetention, *v.opts.Retain, promised)
	}
	return *v.opts.Retain, nil
}

func (v *vacuum) ago(d time.Duration) int64 { return v.now.UnixMilli() - d.Milliseconds() }

// millis takes the present for a time that another clock puts in the future.
func (v *vacuum) millis(t int64) int64 { return min(t, v.now.UnixMilli()) }

// readLedger goes by all the commits that the log holds, since checkpoints know no change files,
// and drop tombstones by a retention that may be shorter than this one.
func (v *vacuum) readLedger(ctx context.Context, cutoff int64) (*fileLedger, error) {
	l := &fileLedger{files: fileTimes{}}
	first, began := v.snap.Version()+1, v.now.UnixMilli() // of the commits held
	shortest := v.snap.Metadata().Configuration.DeletedFileRetention()
	v.oldest = v.snap.Version()
	err := arrays.Each(v.snap.Past(ctx), func(c txlog.PastCommit) error {
		at := v.millis(c.Time.UnixMilli())
		if c.Version < first {
			first, began, v.oldest = c.Version, at, max(c.Version-1, 0)
		}
		if at <= cutoff {
			v.oldest = c.Version
		}
		if c.Metadata != nil {
			shortest = min(shortest, c.Metadata.Configuration.DeletedFileRetention())
		}
		for _, change := range c.CDCs {
			l.files[change.Path] = max(l.files[change.Path], at)
		}
		// A remove may be dated long before its commit, or not at all.
		for _, r := range c.Removes {
			if err := l.files.note(r.Path, r.DeletionVector, max(at, v.millis(r.DeletionTimestamp))); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if l.horizon = math.MinInt64; first > 0 {
		earliest, err := v.earliestRetention(ctx)
		if err != nil {
			return nil, err
		}
		l.horizon = min(began, v.ago(min(shortest, earliest)))
	}
	return l, v.noteSnapshot(ctx, l.files, began)
}

// earliestRetention returns the table's at the oldest version that can be loaded.
func (v *vacuum) earliestRetention(ctx context.Context) (time.Duration, error) {
	earliest, latest, err := v.log.Retained(ctx)
	if err != nil {
		return 0, err
	}
	snap, err := v.log.At(ctx, min(earliest, latest))
	if _, damaged := errors.AsType[*txlog.CorruptError](err); damaged || errors.Is(err, errors.ErrUnsupported) {
		return 0, nil // nothing can be known
	} else if err != nil {
		return 0, err
	}
	return snap.Metadata().Configuration.DeletedFileRetention(), nil
}

// noteSnapshot records the live files and the tombstones, of which undated ones get the time given.
func (v *vacuum) noteSnapshot(ctx context.Context, files fileTimes, undated int64) error {
	tombstones, err := v.snap.Tombstones(ctx)
	if err != nil {
		return err
	}
	for _, t := range tombstones {
		until := v.millis(t.DeletionTimestamp)
		if until == 0 {
			until = undated
		}
		if err := files.note(t.Path, t.DeletionVector, until); err != nil {
			return err
		}
	}
	return arrays.Each(v.snap.Files(ctx), func(live *txlog.FileBatch) error {
		for i := range live.Len() {
			if err := files.note(live.Path(i), live.DeletionVector(i), stillLive); err != nil {
				return err
			}
		}
		return nil
	})
}

// spare keeps every file that one of the URIs might mean.
func (v *vacuum) spare(ctx context.Context, uris []string) error {
	var indirect []string
	baseNames := map[string]bool{}
	for _, uri := range uris {
		name, inside := store.NameOf(v.store, uri)
		delete(v.doomed, name)
		if _, found := v.tree.files[name]; inside && found {
			continue
		}
		indirect = append(indirect, uri)
		// The file may be here all the same: under another scheme or mount, in a folder whose
		// name differs in case, or from a writer that did not escape it.
		if !inside || !v.opts.Lite {
			baseNames[path.Base(store.Unescape(uri))], baseNames[path.Base(uri)] = true, true
		}
	}
	maps.DeleteFunc(v.doomed, func(name string, _ int64) bool { return baseNames[path.Base(name)] })
	if len(v.doomed) == 0 {
		return nil
	}
	var mu sync.Mutex
	return eachOnStore(ctx, indirect, func(_ context.Context, uri string) error {
		name, err := store.RealNameOf(v.store, uri)
		mu.Lock()
		defer mu.Unlock()
		delete(v.doomed, name)
		return err
	})
}

// eachOnStore runs calls that wait on storage side by side, until one fails.
func eachOnStore[T any](ctx context.Context, items []T, call func(context.Context, T) error) error {
	calls, callCtx := errgroup.WithContext(ctx)
	calls.SetLimit(retentionCalls)
	for _, item := range items {
		calls.Go(func() error {
			if err := callCtx.Err(); err != nil {
				return err
			}
			return call(callCtx, item)
		})
	}
	return calls.Wait()
}
