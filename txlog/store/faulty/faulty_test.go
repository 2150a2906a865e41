package faulty_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/faulty"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newMachine(t *testing.T, opts faulty.Options) (*faulty.Machine, store.Store) {
	m := faulty.New(opts)
	t.Cleanup(m.Close)
	return m, must(store.Open(t.Context(), m.Location()))
}

// failing returns a store whose calls of one kind meet a fault.
func failing(t *testing.T, m *faulty.Machine, op faulty.Op, fault faulty.Fault) store.Store {
	p := m.Start(func(c faulty.Call) faulty.Fault { return map[faulty.Op]faulty.Fault{op: fault}[c.Op] })
	return must(store.Open(p.Context(t.Context()), m.Location()))
}

func write(ctx context.Context, s store.Store, name, content string) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	if _, err := w.Write([]byte(content)); err != nil {
		return err
	}
	return w.Close()
}

func content(ctx context.Context, s store.Store, name string) string {
	data, err := store.ReadFile(ctx, s, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "none"
	}
	return strings.ReplaceAll(string(must(data, err)), "\x00", "0")
}

func TestWhatACrashLeaves(t *testing.T) {
	ctx := t.Context()
	const anything = " 00 a a0 ab none"
	put := func(s store.Store, name string) error { return s.PutIfAbsent(ctx, name, strings.NewReader("ab")) }
	for name, c := range map[string]struct {
		do   func(s, other, unsure store.Store) error
		want string
	}{
		"put-if-absent": {func(s, _, _ store.Store) error { return put(s, "f") }, "ab"},
		"closed":        {func(s, _, _ store.Store) error { return write(ctx, s, "f", "ab") }, anything},
		"committed":     {func(s, _, _ store.Store) error { return errors.Join(write(ctx, s, "f", "ab"), put(s, "log/0")) }, "ab"},
		"other handle":  {func(s, o, _ store.Store) error { return errors.Join(write(ctx, s, "f", "ab"), put(o, "log/0")) }, anything},
		"hint":          {func(s, _, _ store.Store) error { return errors.Join(s.Put(ctx, "f", []byte("ab")), put(s, "g")) }, anything},
		"deleted":       {func(s, _, _ store.Store) error { return errors.Join(put(s, "f"), s.Delete(ctx, "f"), put(s, "g")) }, "ab none"},
		"not durable":   {func(s, _, u store.Store) error { _ = put(u, "f"); return put(s, "log/0") }, "ab none"},
		"followed":      {func(s, _, u store.Store) error { _ = put(u, "f"); return put(s, "g") }, "ab"},
		"synced":        {func(s, _, u store.Store) error { _ = put(u, "f"); return store.SyncFolder(ctx, s, "") }, "ab"},
	} {
		found := map[string]bool{}
		for seed := range uint64(100) {
			m, s := newMachine(t, faulty.Options{Seed: seed})
			must(0, c.do(s, must(store.Open(ctx, m.Location())), failing(t, m, faulty.PutIfAbsent, faulty.NotDurable)))
			m.Crash()
			left := content(ctx, s, "f")
			if m.Crash(); content(ctx, s, "f") != left {
				t.Errorf("%s: a second crash changed what the first had left", name)
			}
			found[left] = true
		}
		if got := strings.Join(slices.Sorted(maps.Keys(found)), " "); got != c.want {
			t.Errorf("%s: crashes left %q, want %q", name, got, c.want)
		}
	}
}

func TestFaultsOfPutIfAbsent(t *testing.T) {
	for fault, want := range map[faulty.Fault]struct {
		err        error
		now, later string
	}{
		faulty.Refused:    {store.ErrNotStored, "none", "none"},
		faulty.Dropped:    {faulty.ErrInjected, "none", "none"},
		faulty.ReplyLost:  {faulty.ErrInjected, "ab", "ab"},
		faulty.Late:       {faulty.ErrInjected, "none", "ab"},
		faulty.Repeated:   {fs.ErrExist, "ab", "ab"},
		faulty.NotDurable: {store.ErrNotDurable, "ab", "ab"},
	} {
		m, s := newMachine(t, faulty.Options{})
		err := failing(t, m, faulty.PutIfAbsent, fault).PutIfAbsent(t.Context(), "f", strings.NewReader("ab"))
		now := content(t.Context(), s, "f")
		m.Settle()
		later := content(t.Context(), s, "f")
		if !errors.Is(err, want.err) || errors.Is(err, store.ErrNotStored) != (fault == faulty.Refused) || now != want.now || later != want.later {
			t.Errorf("%s: got %v, %s and %s, want %v", fault, err, now, later, want)
		}
	}
}

func TestInterruptedWrites(t *testing.T) {
	ctx := t.Context()
	m, s := newMachine(t, faulty.Options{})
	check := func(name string, err, wantErr error, want string) {
		t.Helper()
		if got := content(ctx, s, name); !errors.Is(err, wantErr) || got != want {
			t.Errorf("%s: got %v and %q, want %v and %q", name, err, got, wantErr, want)
		}
	}
	check("torn", write(ctx, failing(t, m, faulty.Write, faulty.Torn), "torn", "abcd"), faulty.ErrInjected, "ab")
	check("unclosed", write(ctx, failing(t, m, faulty.Close, faulty.Refused), "unclosed", "abcd"), faulty.ErrInjected, "none")
	m.SetSpace(3)
	check("full", write(ctx, s, "full", "abcd"), faulty.ErrFull, "abc")
	check("commit", s.PutIfAbsent(ctx, "commit", strings.NewReader("a")), store.ErrNotStored, "none")
	m.SetSpace(-1)

	p := m.Start(nil)
	w := must(must(store.Open(p.Context(ctx), m.Location())).Create(ctx, "orphan"))
	must(w.Write([]byte("ab")))
	p.Kill()
	check("orphan", w.Close(), faulty.ErrKilled, "ab")
}

func TestListingsAreNotAtomic(t *testing.T) {
	ctx := t.Context()
	m, s := newMachine(t, faulty.Options{})
	for i := range 10 {
		must(0, s.Put(ctx, fmt.Sprint("a", i), nil))
	}
	listed := map[byte]int{}
	for info, err := range s.List(ctx, "", "") {
		for i := 0; i < 20 && len(listed) == 0; i++ {
			must(0, s.Put(ctx, fmt.Sprint("b", i), nil))
		}
		listed[must(info, err).Name[0]]++
	}
	if listed['a'] != 10 || listed['b'] == 0 || listed['b'] == 20 {
		t.Errorf("got %d of 10 old files and %d of 20 new ones, want all and some", listed['a'], listed['b'])
	}

	names := 0
	p := m.Start(func(faulty.Call) faulty.Fault { return map[int]faulty.Fault{8: faulty.Refused}[names] })
	var last error
	for _, last = range must(store.Open(p.Context(ctx), m.Location())).List(ctx, "", "") {
		names++
	}
	if names != 9 || !errors.Is(last, faulty.ErrInjected) {
		t.Errorf("got %d results and %v, want 8 names and a fault", names, last)
	}
}

func TestDistantFilesGoWhenDeleted(t *testing.T) {
	for _, distant := range []bool{false, true} {
		_, s := newMachine(t, faulty.Options{Distant: distant})
		must(0, s.Put(t.Context(), "f", []byte("ab")))
		f := must(s.Open(t.Context(), "f"))
		must(0, s.Delete(t.Context(), "f"))
		if _, err := store.ReadAll(f, "f"); errors.Is(err, fs.ErrNotExist) != distant || store.IsDistant(s) != distant || store.IsDistant(f) != distant {
			t.Errorf("with Distant %t: got %v, and IsDistant %t", distant, err, store.IsDistant(s))
		}
	}
}
