package optimize

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const logFolderName = "_delta_log"

// A fileTree is the files in a table's folder that are a vacuum's to judge: those that are not
// hidden, not links or behind one, and not another table's.
type fileTree struct {
	store      store.Store
	partitions []string // logical and physical names

	mu        sync.Mutex
	files     map[string]store.Info
	folders   []store.Info // that were listed
	empty     []store.Info // among those
	temporary []store.Info // in the log
}

func newFileTree(st store.Store, snap *txlog.Snapshot) *fileTree {
	t := &fileTree{store: st, files: map[string]store.Info{}}
	logical, physical := snap.ArrowSchemas()
	for i, f := range logical.Fields() {
		if slices.ContainsFunc(snap.Metadata().PartitionColumns, func(name string) bool { return strings.EqualFold(name, f.Name) }) {
			t.partitions = append(t.partitions, f.Name, physical.Field(i).Name)
		}
	}
	return t
}

// hidden reports whether a file, or a folder with its slash, is marked as not being data.
func (t *fileTree) hidden(name string) bool {
	if name == "metadata/" {
		return true // where the same files are described as an Iceberg table
	}
	base := path.Base(name)
	if base[0] != '_' && base[0] != '.' || name == "_change_data/" {
		return false
	}
	column, _, isPartition := strings.Cut(base, "=")
	return !isPartition || !strings.HasSuffix(name, "/") || !slices.Contains(t.partitions, store.Unescape(column))
}

// list finds all the files, one level of folders at a time.
func (t *fileTree) list(ctx context.Context) error {
	for level := []store.Info{{}}; len(level) > 0; {
		var next []store.Info
		err := eachOnStore(ctx, level, func(ctx context.Context, dir store.Info) error {
			var entries []store.Info
			for info, err := range t.store.List(ctx, dir.Name, "") {
				if err != nil || dir.Name != "" && path.Base(info.Name) == logFolderName {
					return err
				}
				entries = append(entries, info)
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.folders = append(t.folders, dir); len(entries) == 0 {
				t.empty = append(t.empty, dir)
			}
			for _, info := range entries {
				switch {
				case info.Link || t.hidden(info.Name):
				case strings.HasSuffix(info.Name, "/"):
					next = append(next, info)
				default:
					t.files[info.Name] = info
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		level = next
	}
	return t.listTemporary(ctx)
}

func (t *fileTree) listTemporary(ctx context.Context) error {
	for info, err := range t.store.List(ctx, logFolderName, ".") {
		if err != nil || !strings.HasPrefix(path.Base(info.Name), ".") {
			return err
		}
		direct, err := t.direct(info.Name)
		if err != nil {
			return err
		}
		if direct && store.IsTemporary(info.Name) {
			t.temporary = append(t.temporary, info)
		}
	}
	return nil
}

// find looks up those of some names that list would find.
func (t *fileTree) find(ctx context.Context, names []string) error {
	foreign := map[string]bool{} // of each folder, whether it is another table's
	err := eachOnStore(ctx, names, func(ctx context.Context, name string) error {
		folders := foldersOf(name)
		if t.hidden(name) || slices.ContainsFunc(folders, t.hidden) {
			return nil
		}
		if direct, err := t.direct(name); !direct {
			return err
		}
		info, err := t.store.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.files[name] = info
		for _, dir := range folders {
			foreign[dir] = false
		}
		return err
	})
	if err != nil {
		return err
	}
	err = eachOnStore(ctx, slices.Collect(maps.Keys(foreign)), func(ctx context.Context, dir string) error {
		holds, err := t.holdsLog(ctx, dir)
		t.mu.Lock()
		defer t.mu.Unlock()
		foreign[dir] = holds
		return err
	})
	maps.DeleteFunc(t.files, func(name string, _ store.Info) bool {
		return slices.ContainsFunc(foldersOf(name), func(dir string) bool { return foreign[dir] })
	})
	return err
}

// direct reports whether no link lies on the way to a file.
func (t *fileTree) direct(name string) (bool, error) {
	target, err := store.RealNameOf(t.store, store.Escape(name))
	return target == name, err
}

func (t *fileTree) holdsLog(ctx context.Context, dir string) (bool, error) {
	for info, err := range t.store.List(ctx, dir, logFolderName) {
		if base := path.Base(info.Name); err != nil || base == logFolderName || !strings.HasPrefix(base, logFolderName) {
			return base == logFolderName, err
		}
	}
	return false, nil
}

// emptySince returns the folders that have held nothing since a time.
func (t *fileTree) emptySince(at time.Time) (names []string) {
	for _, dir := range t.empty {
		if dir.ModTime.Before(at) {
			names = append(names, dir.Name)
		}
	}
	return names
}

// foldersOf returns those on the way to a name, each with its slash.
func foldersOf(name string) (folders []string) {
	for i, c := range name {
		if c == '/' {
			folders = append(folders, name[:i+1])
		}
	}
	return folders
}
