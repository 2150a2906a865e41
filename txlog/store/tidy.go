package store

import (
	"path/filepath"
	"strings"
	"syscall"
)

// RealNameOf is [NameOf] after following symbolic links, which only local folders have. There
// the name is empty for a missing file too.
func RealNameOf(s Store, uri string) (string, error) {
	volume, file, inside := locate(s, uri)
	root, isLocal := localRoot(s)
	switch {
	case inside && !isLocal:
		return file, nil
	case !isLocal || volume != "":
		return "", nil
	case inside:
		file = filepath.Join(root, file)
	}
	root, err := filepath.EvalSymlinks(root)
	if err == nil {
		file, err = filepath.EvalSymlinks(file)
	}
	if err != nil {
		return "", unlessMissing(err)
	}
	if name, err := filepath.Rel(root, file); err == nil && filepath.IsLocal(name) {
		return filepath.ToSlash(name), nil
	}
	return "", nil
}

// RemoveEmptyFolder removes a folder that holds nothing, and reports whether it did. Only a
// local store has such folders.
func RemoveEmptyFolder(s Store, dir string) bool {
	root, isLocal := localRoot(s)
	native, err := filepath.Localize(strings.TrimSuffix(dir, "/"))
	if !isLocal || err != nil || native == "." {
		return false
	}
	return syscall.Rmdir(filepath.Join(root, native)) == nil
}

// IsTemporary reports whether a name is of the kind under which a file is written before it
// gets its own. A crash can leave one behind.
func IsTemporary(name string) bool {
	name = name[strings.LastIndexByte(name, '/')+1:]
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".tmp")
}

// localRoot goes by the location, so that it sees through a store that wraps a local one.
func localRoot(s Store) (string, bool) { return s.Location(), filepath.IsAbs(s.Location()) }
