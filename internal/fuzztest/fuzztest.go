// Package fuzztest holds the checks that the tests of all parsers share.
package fuzztest

import (
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const (
	baseBytes = 32 << 20 // for pools, tables and other costs that no input changes
	perByte   = 2 << 10

	// Far above what any parser needs, so that a busy machine fails no test.
	timeLimit = 5 * time.Second
)

// Bounded fails the test if f, given an input of so many bytes, takes seconds or
// allocates out of proportion. It counts the allocations of all goroutines.
func Bounded(t testing.TB, size int, f func()) {
	t.Helper()
	Within(t, baseBytes+perByte*size, f)
}

// Within is [Bounded] with a budget in bytes.
func Within(t testing.TB, budget int, f func()) {
	t.Helper()
	before, start := allocated(), time.Now()
	f()
	if used := allocated() - before; used > uint64(budget) {
		t.Fatalf("allocated %d bytes, with a budget of %d", used, budget)
	}
	if took := time.Since(start); took > timeLimit {
		t.Fatalf("took %v", took)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// Refused checks that f fails at little cost, with an error that has the message in it.
func Refused(t testing.TB, message string, f func() error) {
	t.Helper()
	var err error
	Within(t, 2*baseBytes, func() { err = f() })
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Fatalf("got the error %.300v, want one with %q", err, message)
	}
}

// Valid checks that an array has n rows of a type, and sound buffers at every depth.
// Like Spark, Silt lets a string hold bytes that are not UTF-8.
func Valid(t testing.TB, a arrow.Array, typ arrow.DataType, n int) {
	t.Helper()
	if a.Len() != n || !arrow.TypeEqual(a.DataType(), typ) {
		t.Fatalf("got %d rows of %s, want %d of %s", a.Len(), a.DataType(), n, typ)
	}
	if err := array.ValidateFull(a); err != nil && !strings.Contains(strings.ToLower(err.Error()), "utf") {
		t.Fatalf("invalid array of %s: %v", typ, err)
	}
}
