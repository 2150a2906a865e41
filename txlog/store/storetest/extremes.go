package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/siltlake/silt/txlog/store"
)

// large makes three parts in an object store.
const large = 10<<20 + 12345

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// streamed hides the length of data, as a checkpoint's is not known beforehand.
func streamed(data []byte) io.WriterTo { return writerTo(bytes.NewReader(data).WriteTo) }

func create(t *testing.T, s store.Store, name string, data []byte) error {
	w, err := s.Create(t.Context(), name)
	if err != nil {
		return err
	}
	defer w.Abort()
	for piece := range slices.Chunk(data, 700_001) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return w.Close()
}

// wantRanges reads a file at its ends, across its middle and as a whole.
func wantRanges(t *testing.T, s store.Store, name string, data []byte) {
	t.Helper()
	f, err := s.Open(t.Context(), name)
	check(t, err)
	defer f.Close()
	size := len(data)
	if f.Size() != int64(size) {
		t.Fatalf("%s has %d bytes, want %d", name, f.Size(), size)
	}
	for _, r := range [][2]int{{0, 1}, {size / 2, size / 4}, {1, size / 2}, {size / 2, size}, {size - 1, 1}, {size, 1}, {0, size}} {
		off, buf := max(r[0], 0), make([]byte, max(r[1], 1))
		want := data[min(off, size):min(off+len(buf), size)]
		n, err := f.ReadAt(buf, int64(off))
		if !bytes.Equal(buf[:n], want) || n < len(buf) && !errors.Is(err, io.EOF) || err != nil && !errors.Is(err, io.EOF) {
			t.Fatalf("%s: reading %d bytes at %d gave %d, %v; want %d, and the same", name, len(buf), off, n, err, len(want))
		}
	}
}

var extremes = map[string]func(*testing.T, store.Store){
	"files of every size": func(t *testing.T, s store.Store) {
		var names []string
		for _, size := range []int{0, 1, 512 << 10, 512<<10 + 1, large} {
			for _, extension := range []string{"bin", "parquet"} {
				name, data := fmt.Sprintf("%08d.%s", size, extension), noise(1, size)
				check(t, create(t, s, name, data))
				wantRanges(t, s, name, data)
				names = append(names, name)
			}
		}
		wantList(t, s, "", "", names...)
	},
	"create replaces nothing": func(t *testing.T, s store.Store) {
		check(t, create(t, s, "file", []byte("first")))
		wantError(t, create(t, s, "file", []byte("second")), fs.ErrExist)
		wantContent(t, s, "file", "first")
	},
	"a large abort leaves nothing": func(t *testing.T, s store.Store) {
		w, err := s.Create(t.Context(), "file")
		check(t, err)
		_, err = w.Write(make([]byte, large))
		check(t, err)
		w.Abort()
		wantList(t, s, "", "")
	},
	"a large put-if-absent has one winner": func(t *testing.T, s store.Store) {
		errs := make([]error, 3)
		var racers sync.WaitGroup
		for i := range errs {
			racers.Go(func() { errs[i] = s.PutIfAbsent(t.Context(), "checkpoint", streamed(noise(byte(i), large))) })
		}
		racers.Wait()
		winner := slices.Index(errs, nil)
		for i, err := range errs {
			if i != winner {
				wantError(t, err, fs.ErrExist)
			}
		}
		wantError(t, s.PutIfAbsent(t.Context(), "checkpoint", streamed(noise(9, large))), fs.ErrExist)
		wantRanges(t, s, "checkpoint", noise(byte(winner), large))
		wantList(t, s, "", "", "checkpoint")
	},
	"a listing of several pages": func(t *testing.T, s store.Store) {
		names := make([]string, 1100)
		var puts errgroup.Group
		puts.SetLimit(16)
		for i := range names {
			names[i] = fmt.Sprintf("log/%020d.json", i)
			puts.Go(func() error { return s.Put(t.Context(), names[i], nil) })
		}
		check(t, puts.Wait())
		wantList(t, s, "log", "", names...)
		for _, i := range []int{0, 7, 10, 1099} {
			wantList(t, s, "log", fmt.Sprintf("%020d", i), names[i:]...)
		}
		wantList(t, s, "log", "1")
	},
	"awkward names": func(t *testing.T, s store.Store) {
		names := []string{"a b", "a#b", "a%", "a%20b", "a%2Fb", "a&b=c", "a+b", "a;b", "é", "日本"}
		if runtime.GOOS != "windows" {
			names = append(names, "a?b", "a\tb", "a:b")
		}
		var entries []string
		for _, name := range names {
			check(t, s.PutIfAbsent(t.Context(), "d/"+name+".f", strings.NewReader(name)))
			check(t, create(t, s, "d/"+name+"/"+name, []byte(name)))
			entries = append(entries, "d/"+name+".f", "d/"+name+"/")
		}
		slices.Sort(entries)
		for i, entry := range entries {
			wantList(t, s, "d", entry[len("d/"):], entries[i:]...)
		}
		for _, name := range names {
			wantContent(t, s, "d/"+name+".f", name)
			wantList(t, s, "d/"+name, "", "d/"+name+"/"+name)
			check(t, s.Delete(t.Context(), "d/"+name+"/"+name))
			wantList(t, s, "d/"+name, "")
		}
	},
}
