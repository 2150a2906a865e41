package store

import (
	"context"
	"path"
	"path/filepath"
)

// AbsoluteURI returns the URI by which any table can refer to a file that the log of the table
// in s names.
func AbsoluteURI(ctx context.Context, s Store, uri string) (string, error) {
	s, name, err := resolve(ctx, s, uri)
	if err != nil {
		return "", err
	}
	volume, dir := splitLocation(s.Location())
	if volume == "" {
		drive := filepath.VolumeName(dir)
		if volume, dir = "file://", dir[len(drive):]; drive != "" {
			volume = "file:///" + filepath.ToSlash(drive)
		}
	}
	return volume + Escape(path.Join(dir, name)), nil
}
