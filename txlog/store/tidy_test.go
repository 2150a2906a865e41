package store_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/siltlake/silt/txlog/store"
)

func TestCreateOutlastsTheRemovalOfEmptyFolders(t *testing.T) {
	ctx := t.Context()
	s, err := store.Open(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for i := range 200 {
		var vacuum sync.WaitGroup
		vacuum.Go(func() {
			for range 20 {
				store.RemoveEmptyFolder(s, "a/b/")
				store.RemoveEmptyFolder(s, "a/")
			}
		})
		w, err := s.Create(ctx, fmt.Sprint("a/b/", i))
		if vacuum.Wait(); err != nil {
			t.Fatal(err)
		}
		w.Abort()
	}
}

func TestRemoveEmptyFolderRemovesNothingElse(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"", ".", "../" + filepath.Base(dir)} {
		if store.RemoveEmptyFolder(s, name) {
			t.Fatalf("%q removed the store's own folder", name)
		}
	}
	if err := s.Put(t.Context(), "full/file", nil); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(filepath.Join(dir, "empty"), 0o777); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"full/": false, "full/file": false, "missing/": false, "empty/": true} {
		if got := store.RemoveEmptyFolder(s, name); got != want {
			t.Errorf("removed %s: got %v, want %v", name, got, want)
		}
	}
}
