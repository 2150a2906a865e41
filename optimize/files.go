package optimize

import (
	"context"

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
