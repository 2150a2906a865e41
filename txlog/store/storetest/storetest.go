// Package storetest holds an implementation of [store.Store] to the interface's contract.
package storetest

import (
	"errors"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/siltlake/silt/txlog/store"
)

// Run runs the conformance suite. newStore returns an empty store for each test.
func Run(t *testing.T, newStore func(*testing.T) store.Store) {
	for _, tests := range []map[string]func(*testing.T, store.Store){basics, extremes} {
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			t.Run(name, func(t *testing.T) { tests[name](t, newStore(t)) })
		}
	}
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

func write(t *testing.T, w io.Writer, s string) {
	t.Helper()
	_, err := io.WriteString(w, s)
	check(t, err)
}
