package optimize

import (
	"context"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// liveFiles returns the files of a version.
func liveFiles(ctx context.Context, snap *txlog.Snapshot) (adds []txlog.Add, _ error) {
	err := arrays.Each(snap.Files(ctx), func(files *txlog.FileBatch) error {
		for i := range files.Len() {
			adds = append(adds, files.Add(i))
		}
		return nil
	})
	return adds, err
}

// storeCalls is how many calls that wait on storage run side by side.
const storeCalls = 32

// eachOnStore calls f with some items, side by side, until it fails.
func eachOnStore[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	return parallel.Limited(ctx, storeCalls, len(items), func(ctx context.Context, i int) error { return f(ctx, items[i]) })
}

// discard deletes files that no commit names, even if ctx is done. Any that the store keeps are
// left to a vacuum.
func discard(ctx context.Context, st store.Store, names []string) {
	_ = eachOnStore(context.WithoutCancel(ctx), names, func(ctx context.Context, name string) error {
		_ = st.Delete(ctx, name)
		return nil
	})
}

func totalSize(adds []txlog.Add) (bytes int64) {
	for i := range adds {
		bytes += adds[i].Size
	}
	return bytes
}

// ensureCount gives a file the statistic that row ids are made from.
func ensureCount(ctx context.Context, st store.Store, add *txlog.Add) error {
	if _, known := add.NumRecords(); known {
		return nil
	}
	rows, err := layout.CountStoredRows(ctx, st, add.Path)
	if err == nil {
		*add = layout.WithNumRecords(*add, rows)
	}
	return err
}
