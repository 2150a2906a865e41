package optimize

import (
	"context"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/txlog"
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
