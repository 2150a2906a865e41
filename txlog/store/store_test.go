package store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/faulty"
)

func open(t *testing.T, location string) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), location)
	check(t, err)
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
}

func wantContent(t *testing.T, s store.Store, name, want string) {
	t.Helper()
	if got, err := store.ReadFile(t.Context(), s, name); err != nil || string(got) != want {
		t.Fatalf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

func wantList(t *testing.T, s store.Store, dir, from string, want ...string) {
	t.Helper()
	var got []string
	for info, err := range s.List(t.Context(), dir, from) {
		check(t, err)
		got = append(got, info.Name)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("List(%q, %q) = %q, want %q", dir, from, got, want)
	}
}

type writerTo func(io.Writer) (int64, error)

func (f writerTo) WriteTo(w io.Writer) (int64, error) { return f(w) }

// conformance is what every store must do, starting empty.
var conformance = map[string]func(*testing.T, store.Store){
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

func TestConformance(t *testing.T) {
	stores := map[string]func(*testing.T) store.Store{
		"local": func(t *testing.T) store.Store { return open(t, filepath.Join(t.TempDir(), "not", "yet")) },
		"faulty": func(t *testing.T) store.Store {
			m := faulty.New(faulty.Options{})
			t.Cleanup(m.Close)
			return open(t, m.Location()+"/sub")
		},
		"memory": func(*testing.T) store.Store { return store.NewMemory() },
		"named":  func(t *testing.T) store.Store { return open(t, store.NewMemory().Location()+"/sub/") },
	}
	for kind, newStore := range stores {
		for name, test := range conformance {
			t.Run(kind+"/"+name, func(t *testing.T) { test(t, newStore(t)) })
		}
	}
}

func TestUnregisteredSchemeIsNeverAFolder(t *testing.T) {
	for _, location := range []string{"s3://bucket/table", "S3://bucket", "dbfs:/mnt/table"} {
		_, err := store.Open(t.Context(), location)
		wantError(t, err, store.ErrUnknownScheme)
	}
	for _, location := range []string{"", "memory://", "file://relative/path"} {
		if s, err := store.Open(t.Context(), location); err == nil {
			t.Errorf("%q opened as %s", location, s.Location())
		}
	}
}

func fileURL(path string) string {
	return "file:///" + strings.TrimPrefix(store.Escape(filepath.ToSlash(path)), "/")
}

func TestOpenURIDecodesOnce(t *testing.T) {
	dir := t.TempDir()
	table := open(t, fileURL(filepath.Join(dir, "my table")))
	check(t, table.Put(t.Context(), "p=a b+c%20/f", []byte("inside")))
	check(t, table.Put(t.Context(), "p=50%/f", []byte("unescaped")))
	check(t, os.WriteFile(filepath.Join(dir, "out side"), []byte("outside"), 0o666))

	bucket := strings.TrimPrefix(store.NewMemory().Location(), "memory://")
	remote := open(t, "memory://"+bucket+"/t")
	check(t, open(t, "memory://"+bucket).Put(t.Context(), "far away/f", []byte("remote")))
	store.Register("alias", func(ctx context.Context, location string) (store.Store, error) {
		return store.Open(ctx, strings.Replace(location, "alias", "memory", 1))
	})

	outside := fileURL(filepath.Join(dir, "out side"))
	for _, c := range []struct {
		from      store.Store
		uri, want string
	}{
		{table, "p=a%20b+c%2520/f", "inside"},
		{table, "./p%3Da%20b%2Bc%2520/f", "inside"},
		{table, "p=50%/f", "unescaped"},
		{table, "../out%20side", "outside"},
		{table, outside, "outside"},
		{table, strings.Replace(outside, "///", "/", 1), "outside"},
		{table, store.Escape(filepath.ToSlash(filepath.Join(dir, "my table", "p=a b+c%20", "f"))), "inside"},
		{table, "alias://" + bucket + "/far%20away/f", "remote"},
		{remote, "/far%20away/f", "remote"},
		{remote, outside, "outside"},
	} {
		f, err := store.OpenURI(t.Context(), c.from, c.uri)
		if err != nil {
			t.Errorf("%s: %v", c.uri, err)
			continue
		}
		if got, _ := io.ReadAll(io.NewSectionReader(f, 0, f.Size())); string(got) != c.want {
			t.Errorf("%s holds %q, want %q", c.uri, got, c.want)
		}
		f.Close()
	}
	_, err := store.OpenURI(t.Context(), table, "s3://bucket/f")
	wantError(t, err, store.ErrUnknownScheme)
}

func TestUnescapeUndoesEscape(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.StringMatching(`(file|[%:/+ #?]|20|é)*`)).Draw(t, "name")
		uri := store.Escape(name)
		if got := store.Unescape(uri); got != name || strings.ContainsAny(uri, " :+#?") {
			t.Fatalf("%q became %q and then %q", name, uri, got)
		}
	})
}

func write(t *testing.T, w io.Writer, s string) {
	t.Helper()
	_, err := io.WriteString(w, s)
	check(t, err)
}
