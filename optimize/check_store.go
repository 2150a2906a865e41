package optimize

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/siltlake/silt/txlog/store"
)

// A watchedStore remembers the first read that failed for a reason other than what is stored.
// Readers go around a file that they cannot get, or call it unreadable, so only this can tell a
// fault of the store from damage.
type watchedStore struct {
	store.Store
	first atomic.Pointer[error]
}

func (s *watchedStore) fault() error {
	if err := s.first.Load(); err != nil {
		return *err
	}
	return nil
}

// note leaves out cancelling and closing, by which readers end what they have read ahead.
func (s *watchedStore) note(err error) error {
	is := func(target error) bool { return errors.Is(err, target) }
	if err != nil && !slices.ContainsFunc([]error{fs.ErrNotExist, fs.ErrInvalid, fs.ErrClosed, context.Canceled}, is) {
		s.first.CompareAndSwap(nil, &err)
	}
	return err
}

func (s *watchedStore) Distant() bool { return store.IsDistant(s.Store) }

func (s *watchedStore) Open(ctx context.Context, name string) (store.File, error) {
	f, err := s.Store.Open(ctx, name)
	if err != nil {
		return nil, s.note(err)
	}
	return watchedFile{f, s}, nil
}

func (s *watchedStore) Stat(ctx context.Context, name string) (store.Info, error) {
	info, err := s.Store.Stat(ctx, name)
	return info, s.note(err)
}

func (s *watchedStore) List(ctx context.Context, dir, from string) iter.Seq2[store.Info, error] {
	return func(yield func(store.Info, error) bool) {
		s.Store.List(ctx, dir, from)(func(info store.Info, err error) bool { return yield(info, s.note(err)) })
	}
}

type watchedFile struct {
	store.File
	store *watchedStore
}

func (f watchedFile) Distant() bool { return store.IsDistant(f.File) }

// ReadAt takes an end before the file's size for a transfer that broke off.
func (f watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if errors.Is(err, io.EOF) && (n == len(p) || offset+int64(n) >= f.Size()) {
		return n, err
	}
	return n, f.store.note(err)
}
