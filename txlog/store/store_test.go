package store_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/faulty"
	"github.com/siltlake/silt/txlog/store/storetest"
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
		t.Run(kind, func(t *testing.T) { storetest.Run(t, newStore) })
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
