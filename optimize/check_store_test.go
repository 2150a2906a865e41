package optimize

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/siltlake/silt/txlog/store"
)

// A scan that meets damage closes its file under the reads that it began ahead.
func TestAReadAfterTheCloseIsNoFaultOfTheStore(t *testing.T) {
	local, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &watchedStore{Store: local}
	if err := s.Put(t.Context(), "a", []byte("a")); err != nil {
		t.Fatal(err)
	}
	f, err := s.Open(t.Context(), "a")
	if err != nil {
		t.Fatal(err)
	}
	f.Close()
	if _, err := f.ReadAt(make([]byte, 1), 0); !errors.Is(err, fs.ErrClosed) || s.fault() != nil {
		t.Errorf("the read gave %v, and the fault is %v", err, s.fault())
	}
}
