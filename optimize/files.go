package optimize

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/siltlake/silt/internal/arrays"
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

// eachConcurrently calls f for 0 to n-1 until it fails, many at a time, for work that waits on storage.
func eachConcurrently(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	workers, workCtx := errgroup.WithContext(ctx)
	workers.SetLimit(16)
	for i := 0; i < n && workCtx.Err() == nil; i++ {
		workers.Go(func() error { return f(workCtx, i) })
	}
	return cmp.Or(workers.Wait(), context.Cause(ctx))
}
