package txlog

import (
	"context"
	"slices"
	"strings"
	"time"
)

// minLogRetention keeps the commits after a fresh snapshot from being deleted, whatever the table says.
const minLogRetention = time.Hour

// cleanUp deletes the part of the log that no retained version needs: all before
// the newest checkpoint that is not after the newest expired commit.
func (l *Log) cleanUp(ctx context.Context, s *Snapshot, now time.Time) error {
	props := s.metadata.Configuration
	if !props.flag(propLogCleanup) {
		return nil
	}
	cutoff := now.Add(-max(props.LogRetention(), minLogRetention)).Truncate(day)
	var files []logFile
	expired := int64(-1)
	for info, err := range l.store.List(ctx, logDir, versionPrefix(0)) {
		if err != nil {
			return err
		}
		f := parseName(info)
		if f.version > s.version || f.kind == commitFile && f.ModTime.After(cutoff) {
			break
		}
		if f.kind == commitFile {
			expired = f.version
		}
		if f.kind != otherFile {
			files = append(files, f)
		}
	}
	if expired <= 0 {
		return nil
	}
	ls, err := l.list(ctx, 0, expired)
	if err != nil {
		return err
	}
	for _, c := range slices.Backward(ls.checkpoints) {
		doomed := slices.DeleteFunc(slices.Clone(files), func(f logFile) bool {
			return f.version > c.version || f.version == c.version && f.kind != compactionFile
		})
		if len(doomed) == 0 {
			return nil
		}
		// The checkpoint is about to become the only copy.
		if _, err := l.verify(ctx, c); err != nil {
			continue
		}
		if err := l.Sync(ctx); err != nil {
			return err
		}
		// Oldest first: a handle takes its own commit's presence to vouch for later ones.
		for _, f := range doomed {
			if err := l.store.Delete(ctx, f.Name); err != nil {
				return err
			}
		}
		return l.cleanUpSidecars(ctx, now)
	}
	return ctx.Err()
}

// cleanUpSidecars deletes those that no checkpoint names, unless they are so new
// that theirs may still be on its way.
func (l *Log) cleanUpSidecars(ctx context.Context, now time.Time) error {
	cutoff := now.Add(-day).Truncate(day)
	unused := map[string]bool{}
	for info, err := range l.store.List(ctx, sidecarDir, "") {
		if err != nil {
			return err
		}
		if !strings.HasSuffix(info.Name, "/") && info.ModTime.Before(cutoff) {
			unused[info.Name] = true
		}
	}
	if len(unused) == 0 {
		return nil
	}
	ls, err := l.list(ctx, 0, newest)
	if err != nil {
		return err
	}
	for _, c := range ls.checkpoints {
		state, err := l.readCheckpointState(ctx, c)
		if err != nil {
			return err
		}
		for _, s := range state.sidecars {
			delete(unused, s.name())
		}
	}
	for name := range unused {
		if err := l.store.Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
