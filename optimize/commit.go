package optimize

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strconv"

	"github.com/siltlake/silt/txlog"
)

// maxConflicts is how many attempts in a row may be lost to concurrent commits.
const maxConflicts = 20

// overtaken reports whether work on a version failed because the table has moved on.
func overtaken(ctx context.Context, log *txlog.Log, from *txlog.Snapshot, err error) bool {
	switch {
	case from == nil || errors.Is(err, txlog.ErrOutcomeUnknown):
		return false
	case errors.Is(err, fs.ErrNotExist): // a file may have been replaced and vacuumed
		latest, err := log.Latest(ctx)
		return err == nil && latest.Version() != from.Version()
	}
	return errors.Is(err, txlog.ErrConflict) || errors.Is(err, txlog.ErrStale)
}

// figures are a commit's metrics.
type figures map[string]int64

func (f figures) text() map[string]string {
	metrics := make(map[string]string, len(f))
	for name, n := range f {
		metrics[name] = strconv.FormatInt(n, 10)
	}
	return metrics
}

// jsonList spells a list as a commit's parameters hold it.
func jsonList(items ...string) string {
	text, _ := json.Marshal(append([]string{}, items...)) // cannot fail for strings
	return string(text)
}
