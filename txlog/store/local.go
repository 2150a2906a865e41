package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// local is a folder of the file system.
type local struct {
	root  string // absolute
	syncs *syncer
}

func openFileURL(_ context.Context, location string) (Store, error) {
	_, rest := cutScheme(location)
	dir := localPath(rest)
	if strings.HasPrefix(dir, "//") && filepath.VolumeName(dir) == "" {
		return nil, fmt.Errorf("%s names a host: write file:///path, with three slashes, or a plain path", location)
	}
	return openLocal(dir)
}

func openLocal(dir string) (Store, error) {
	if dir == "" {
		return nil, errors.New("the location is empty: give a path or a URL")
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return &local{root: root, syncs: newSyncer()}, nil
}

func (l *local) Location() string { return l.root }

func (l *local) path(ctx context.Context, op, name string) (string, error) {
	if err := begin(ctx, op, name); err != nil {
		return "", err
	}
	native, err := filepath.Localize(name)
	if err != nil {
		return "", &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	return filepath.Join(l.root, native), nil
}

func (l *local) Open(ctx context.Context, name string) (File, error) {
	path, err := l.path(ctx, "open", name)
	if err != nil {
		return nil, err
	}
	f, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return localFile{f, info.Size()}, nil
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

func (l *local) Create(ctx context.Context, name string) (Writer, error) {
	path, err := l.path(ctx, "create", name)
	if err != nil {
		return nil, err
	}
	f, err := l.create(path)
	if err != nil {
		return nil, err
	}
	return &localWriter{store: l, file: f}, nil
}

// maxCreateTries bounds how often a file's folders are made.
const maxCreateTries = 100

// create makes a new file, and any folders that it needs. Until the file is in
// them, [RemoveEmptyFolder] may take them away again.
func (l *local) create(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	f, err := openFile(path, flags)
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < maxCreateTries; try++ {
		if err = l.mkdir(filepath.Dir(path)); err == nil {
			f, err = openFile(path, flags)
		}
	}
	return f, err
}

func (l *local) mkdir(dir string) error {
	parent := filepath.Dir(dir)
	if parent == l.root {
		l.syncs.addFolder(filepath.Dir(l.root)) // whoever made the root may not have synced that
	}
	err := l.syncs.mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = l.mkdir(parent); err == nil {
			err = l.syncs.mkdir(dir)
		}
	}
	return err
}

type localWriter struct {
	store *local
	file  *os.File
	err   error // the first failure, or fs.ErrClosed
	done  bool
}

func (w *localWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.file.Write(p)
	}
	return n, w.err
}

func (w *localWriter) Close() error {
	if err := w.err; err != nil {
		w.Abort()
		return err
	}
	w.done, w.err = true, fs.ErrClosed
	// Every folder on the way counts, not only those made here: another process
	// may have made one and not synced it yet.
	for dir := w.file.Name(); len(dir) > len(w.store.root); {
		dir = filepath.Dir(dir)
		w.store.syncs.addFolder(dir)
	}
	w.store.syncs.addFile(w.file)
	return nil
}

func (w *localWriter) Abort() {
	if !w.done {
		w.done, w.err = true, fs.ErrClosed
		w.file.Close()
		os.Remove(w.file.Name())
	}
}

// temporary names a sibling of path that engines and their listings ignore.
func temporary(path string) string {
	dir, name := filepath.Split(path)
	return dir + "." + name + "." + rand.Text() + ".tmp"
}

func (l *local) Put(ctx context.Context, name string, data []byte) error {
	path, err := l.path(ctx, "put", name)
	if err != nil {
		return err
	}
	f, err := l.create(temporary(path))
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}

// PutIfAbsent waits for the disk twice: once for the content, under a temporary
// name, together with all that closed writers left to do, and once for the name.
func (l *local) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	path, err := l.path(ctx, "put", name)
	if err != nil {
		return notStored(err)
	}
	// Only a shortcut, which spares the loser of a race its sync.
	if _, err := os.Lstat(path); err == nil {
		return &fs.PathError{Op: "put", Path: path, Err: fs.ErrExist}
	}
	temp := temporary(path)
	if err := l.stage(ctx, temp, content); err != nil {
		os.Remove(temp)
		return notStored(err)
	}
	if err := renameIfAbsent(temp, path); err != nil {
		os.Remove(temp)
		return err
	}
	if err := syncFolder(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w (%w)", err, ErrNotDurable)
	}
	return nil
}

func (l *local) SyncFolder(ctx context.Context, dir string) error {
	prefix, err := folderPrefix(ctx, dir)
	if err != nil {
		return err
	}
	return syncFolder(filepath.Join(l.root, filepath.FromSlash(prefix)))
}

func (l *local) stage(ctx context.Context, path string, content io.WriterTo) error {
	f, err := l.create(path)
	if err != nil {
		return err
	}
	if _, err := content.WriteTo(f); err != nil {
		f.Close()
		return err
	}
	// Time travel goes by this time, and the kernel's own is milliseconds behind.
	_ = os.Chtimes(path, time.Time{}, time.Now())
	wait := l.syncs.flush()
	return errors.Join(syncAndClose(f), wait(), ctx.Err())
}

// linkIfAbsent moves a file to a free name with what POSIX alone offers.
func linkIfAbsent(from, to string) error {
	if err := os.Link(from, to); err != nil {
		return err
	}
	os.Remove(from) // a leftover is harmless
	return nil
}

func (l *local) Stat(ctx context.Context, name string) (Info, error) {
	path, err := l.path(ctx, "stat", name)
	if err != nil {
		return Info{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	if info.IsDir() {
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return Info{Name: name, Size: info.Size(), ModTime: info.ModTime()}, nil
}

func (l *local) List(ctx context.Context, dir, from string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		prefix, err := folderPrefix(ctx, dir)
		var names []string
		if err == nil {
			names, err = readFolder(filepath.Join(l.root, filepath.FromSlash(prefix)), from)
		}
		if err != nil {
			yield(Info{}, err)
			return
		}
		for _, name := range names {
			info, err := l.describe(ctx, prefix+name)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
				continue // deleted meanwhile, or not a name that a store can hold
			}
			if !yield(info, err) || err != nil {
				return
			}
		}
	}
}

// describe returns an entry of a listing. A link has the size and time of what it leads to.
func (l *local) describe(ctx context.Context, name string) (Info, error) {
	path, err := l.path(ctx, "stat", strings.TrimSuffix(name, "/"))
	if err != nil {
		return Info{}, err
	}
	found, err := os.Lstat(path)
	link := err == nil && found.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0 // the latter is a junction
	if link {
		if found, err = os.Stat(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Info{Name: name, Link: true}, nil // a loop, or a place that is closed to us
		}
	}
	if err != nil {
		return Info{}, err
	}
	info := Info{Name: name, ModTime: found.ModTime(), Link: link}
	if !found.IsDir() {
		info.Size = found.Size()
	}
	return info, nil
}

func readFolder(dir, from string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, unlessMissing(err)
	}
	defer f.Close()
	entries, err := f.ReadDir(-1)
	if err != nil {
		return nil, unlessMissing(err)
	}
	var names []string
	for _, e := range entries {
		name := e.Name()
		if e.IsDir() {
			name += "/"
		}
		if name >= from {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (l *local) Delete(ctx context.Context, name string) error {
	path, err := l.path(ctx, "delete", name)
	if err != nil {
		return err
	}
	l.syncs.forget(path)
	return unlessMissing(os.Remove(path))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
