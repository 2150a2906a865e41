// Package store owns the storage that a table lives in: the [Store] interface,
// its local and in-memory implementations, and the translation between file
// names and the URIs by which the log refers to them. The stores for buckets are in
// the packages s3, gcs and azure below it.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"sync"
	"time"
)

// Store is a folder of files that are written once. It is safe for concurrent
// use.
//
// A name is relative to the store, separated by slashes and not escaped.
// Folders come into being with their first file. The error for a missing file
// matches [fs.ErrNotExist].
type Store interface {
	// Location names the store in a form that [Open] accepts.
	Location() string

	// Open opens a file for reading.
	Open(ctx context.Context, name string) (File, error)

	// Create starts a file under a name that was never used. It is for files
	// that nobody looks at until a commit names them: a store may show one
	// before it is complete.
	Create(ctx context.Context, name string) (Writer, error)

	// Put writes or replaces a small file in one step. It is for hints: a crash
	// may undo it or leave the file torn.
	Put(ctx context.Context, name string, data []byte) error

	// PutIfAbsent writes a file in one step, unless the name is taken. Before
	// the file appears, every [Writer] closed on this store is durable; when
	// the call succeeds, so is the file, as by [SyncFolder].
	//
	// An error that matches [fs.ErrExist] says that the name is taken, possibly
	// by an earlier try of this same call. One that matches [ErrNotStored] says
	// that nothing was or will be written. After any other the outcome is
	// unknown.
	PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error

	// Stat describes a file.
	Stat(ctx context.Context, name string) (Info, error)

	// List yields the files and folders directly in dir ("" for the top) in
	// byte order, leaving out those whose name within dir sorts before from.
	// A missing folder is empty.
	List(ctx context.Context, dir, from string) iter.Seq2[Info, error]

	// Delete removes a file, if it is there.
	Delete(ctx context.Context, name string) error
}

// IsDistant reports whether a [Store] or a [File] says, by a method Distant() bool, that each call
// takes a round trip. Callers then make fewer calls, and more of them at a time.
func IsDistant(storeOrFile any) bool {
	d, ok := storeOrFile.(interface{ Distant() bool })
	return ok && d.Distant()
}

// SyncFolder makes durable the files that PutIfAbsent has shown in dir, for a caller who relies on
// one without having seen its put succeed. A store whose files can show before they are durable
// has a method SyncFolder(ctx, dir) error; with any other there is nothing to do.
func SyncFolder(ctx context.Context, s Store, dir string) error {
	if syncer, ok := s.(interface {
		SyncFolder(context.Context, string) error
	}); ok {
		return syncer.SyncFolder(ctx, dir)
	}
	return nil
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Writer is a file being written.
type Writer interface {
	io.Writer

	// Close completes the file, which is readable from then on. It may leave
	// the wait for the disk to the store's next PutIfAbsent, so that a commit
	// waits once for all its files. If Close fails, the file is discarded.
	Close() error

	// Abort discards the file. After Close it does nothing.
	Abort()
}

// Info describes a file, or a folder.
type Info struct {
	Name    string // relative to the store; a folder's ends in a slash
	Size    int64
	ModTime time.Time // of a folder, zero if the store keeps none
	Link    bool      // in a listing: a symbolic link, to a file or to a folder
}

var (
	// ErrNotStored marks a failed PutIfAbsent that certainly had no effect.
	ErrNotStored = errors.New("nothing was stored")

	// ErrNotDurable marks a failed PutIfAbsent whose file is visible, but may
	// not survive a crash.
	ErrNotDurable = errors.New("stored, but not safely on disk")

	// ErrUnknownScheme is returned for a location that no registered store serves.
	ErrUnknownScheme = errors.New("no store is registered for the scheme")
)

// An Opener opens the store at a location of the form scheme://rest, in which
// nothing is escaped.
type Opener func(ctx context.Context, location string) (Store, error)

var registry = struct {
	sync.RWMutex
	openers map[string]Opener
}{openers: map[string]Opener{"file": openFileURL, "memory": openMemory}}

// Register makes [Open] hand locations with the given scheme to open, in place
// of whatever served them before.
func Register(scheme string, open Opener) {
	registry.Lock()
	defer registry.Unlock()
	registry.openers[strings.ToLower(scheme)] = open
}

// Open returns the store at a location: a local path, a file:// URL,
// memory://name, or a URL whose scheme was added with [Register]. It creates
// nothing. Memory stores of one name share their files for as long as the
// process runs.
func Open(ctx context.Context, location string) (Store, error) {
	scheme, _ := cutScheme(location)
	if scheme == "" {
		return openLocal(location)
	}
	registry.RLock()
	open := registry.openers[scheme]
	registry.RUnlock()
	if open == nil {
		return nil, fmt.Errorf("%w %q of %s: use a local path, s3://, gs:// or abfss:// (a Go program must import the package of that store, such as txlog/store/s3)", ErrUnknownScheme, scheme, location)
	}
	return open(ctx, location)
}

// ReadFile returns the whole content of a file.
func ReadFile(ctx context.Context, s Store, name string) ([]byte, error) {
	f, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return ReadAll(f, name)
}

// ReadAll returns the whole content of an open file, and closes it.
func ReadAll(f File, name string) ([]byte, error) {
	defer f.Close()
	data := make([]byte, f.Size())
	if n, err := f.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}

// begin makes the checks with which every operation on a name starts.
func begin(ctx context.Context, op, name string) error {
	if !fs.ValidPath(name) || name == "." {
		return &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	return ctx.Err()
}

// folderPrefix returns what the names in dir begin with.
func folderPrefix(ctx context.Context, dir string) (string, error) {
	if dir == "" {
		return "", ctx.Err()
	}
	dir = strings.TrimSuffix(dir, "/")
	return dir + "/", begin(ctx, "list", dir)
}

func notStored(err error) error {
	return fmt.Errorf("%w (%w)", err, ErrNotStored)
}
