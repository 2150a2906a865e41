package storetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siltlake/silt/txlog/store"
)

var basics = map[string]func(*testing.T, store.Store){
	"missing files": func(t *testing.T, s store.Store) {
		check(t, s.Put(t.Context(), "folder/file", nil))
		for _, name := range []string{"a/b", "folder"} {
			_, err := s.Open(t.Context(), name)
			wantError(t, err, fs.ErrNotExist)
			_, err = s.Stat(t.Context(), name)
			wantError(t, err, fs.ErrNotExist)
		}
		check(t, s.Delete(t.Context(), "a/b"))
		wantList(t, s, "a", "")
	},
	"create, read and delete": func(t *testing.T, s store.Store) {
		const name = "p=a b%20#é/q=+/file"
		w, err := s.Create(t.Context(), name)
		check(t, err)
		write(t, w, "hello, ")
		write(t, w, "world")
		check(t, w.Close())
		w.Abort()
		if _, err := w.Write([]byte("late")); err == nil {
			t.Error("a closed writer took a write")
		}
		f, err := s.Open(t.Context(), name)
		check(t, err)
		buf := make([]byte, 9)
		if n, err := f.ReadAt(buf, 7); string(buf[:n]) != "world" || !errors.Is(err, io.EOF) || f.Size() != 12 {
			t.Errorf("read %q, %v of %d bytes", buf[:n], err, f.Size())
		}
		check(t, f.Close())
		if info, err := s.Stat(t.Context(), name); err != nil || info.Name != name || info.Size != 12 || info.ModTime.IsZero() {
			t.Errorf("Stat = %+v, %v", info, err)
		}
		check(t, s.Delete(t.Context(), name))
		wantList(t, s, "p=a b%20#é/q=+", "")
	},
	"abort leaves nothing": func(t *testing.T, s store.Store) {
		w, err := s.Create(t.Context(), "file")
		check(t, err)
		write(t, w, "half")
		w.Abort()
		wantError(t, w.Close(), fs.ErrClosed)
		wantList(t, s, "", "")
	},
	"put replaces": func(t *testing.T, s store.Store) {
		check(t, s.Put(t.Context(), "a/hint", []byte("first")))
		check(t, s.Put(t.Context(), "a/hint", []byte("2")))
		wantContent(t, s, "a/hint", "2")
		wantList(t, s, "a", "", "a/hint")
	},
	"put-if-absent has one winner": func(t *testing.T, s store.Store) {
		var wins, winner atomic.Int32
		var racers sync.WaitGroup
		for i := range int32(16) {
			racers.Go(func() {
				err := s.PutIfAbsent(t.Context(), "log/0", strings.NewReader(strings.Repeat(string('a'+i), 1000)))
				if err == nil {
					wins.Add(1)
					winner.Store(i)
				} else if !errors.Is(err, fs.ErrExist) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		if wins.Load() != 1 {
			t.Fatalf("%d winners", wins.Load())
		}
		wantContent(t, s, "log/0", strings.Repeat(string('a'+winner.Load()), 1000))
		wantList(t, s, "log", "", "log/0")
	},
	"a folder can be synced": func(t *testing.T, s store.Store) {
		check(t, s.PutIfAbsent(t.Context(), "log/0", strings.NewReader("first")))
		for _, dir := range []string{"log/", "log", ""} {
			check(t, store.SyncFolder(t.Context(), s, dir))
		}
		wantContent(t, s, "log/0", "first")
	},
	"put-if-absent shows no part": func(t *testing.T, s store.Store) {
		failure := errors.New("source failed")
		err := s.PutIfAbsent(t.Context(), "file", writerTo(func(w io.Writer) (int64, error) {
			write(t, w, "half")
			_, err := s.Stat(t.Context(), "file")
			wantError(t, err, fs.ErrNotExist)
			return 4, failure
		}))
		wantError(t, err, failure)
		wantError(t, err, store.ErrNotStored)
		wantList(t, s, "", "")
	},
	"list is ordered and starts at a key": func(t *testing.T, s store.Store) {
		for _, name := range []string{"d/c", "d/a", "d/b/x", "d/b/y", "d/b.txt", "d2", "e/f"} {
			check(t, s.Put(t.Context(), name, nil))
		}
		wantList(t, s, "", "", "d/", "d2", "e/")
		wantList(t, s, "d", "", "d/a", "d/b.txt", "d/b/", "d/c")
		wantList(t, s, "d/", "b.txt", "d/b.txt", "d/b/", "d/c")
		wantList(t, s, "d2", "")
	},
	"names cannot leave the store": func(t *testing.T, s store.Store) {
		for _, name := range []string{"", ".", "../x", "/x", "a//b", "a/../b"} {
			wantError(t, s.Put(t.Context(), name, nil), fs.ErrInvalid)
			wantError(t, s.Delete(t.Context(), name), fs.ErrInvalid)
		}
	},
	"cancelled": func(t *testing.T, s store.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		err := s.PutIfAbsent(ctx, "file", bytes.NewReader(nil))
		wantError(t, err, context.Canceled)
		wantError(t, err, store.ErrNotStored)
		wantList(t, s, "", "")
	},
}
