package object

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(ctx context.Context, s store.Store, name string, size int) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	_, err = w.Write(make([]byte, size))
	return errors.Join(err, w.Close())
}

func TestConformance(t *testing.T) {
	for name, hierarchical := range map[string]bool{"flat": false, "hierarchical": true} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) store.Store {
				b := &fakeBucket{pageSize: 100, hierarchical: hierarchical}
				t.Cleanup(func() {
					if b.uploads != 0 {
						t.Errorf("%d uploads were left", b.uploads)
					}
				})
				return newFake(t, b)
			})
		})
	}
}

func TestListingIsOrderedAcrossPagesLazyAndWithoutMarkers(t *testing.T) {
	b := &fakeBucket{pageSize: 1, hierarchical: true}
	s := newFake(t, b)
	for _, key := range []string{"", "/x", "a", "b/x", "b-1/x", "b.txt", "b_$folder$", "c", probeName} {
		b.objects["t/"+key] = nil
	}
	var names []string
	for info, err := range s.List(t.Context(), "", "") {
		check(t, err)
		if names = append(names, info.Name); info.Name == "a" && b.count("list") != 4 {
			t.Errorf("the fourth page was yielded after %d", b.count("list"))
		}
	}
	if want := []string{"a", "b-1/", "b.txt", "b/", "c"}; !slices.Equal(names, want) {
		t.Errorf("listed %q, want %q", names, want)
	}
}

func TestOpenBringsTheEndThatIsReadFirst(t *testing.T) {
	for name, off := range map[string]int64{"f.json": 0, "f.parquet": 2 * window} {
		b := &fakeBucket{}
		s := newFake(t, b)
		check(t, s.Put(t.Context(), name, make([]byte, 3*window)))
		ctx, cancel := context.WithCancel(t.Context())
		f, err := s.Open(ctx, name)
		check(t, err)
		cancel()
		for i, off := range []int64{off, window + 1} {
			if _, err := f.ReadAt(make([]byte, window), off); err != nil || b.count("get") != i+1 {
				t.Errorf("%s at %d: %v after %d requests", name, off, err, b.count("get"))
			}
		}
		check(t, s.Put(t.Context(), name, make([]byte, 3*window)))
		if _, err := f.ReadAt(make([]byte, 1), window); !errors.Is(err, errReplaced) || errors.Is(err, fs.ErrExist) {
			t.Errorf("reading a replaced file: %v", err)
		}
		if !store.IsDistant(s) || !store.IsDistant(f) {
			t.Error("not distant")
		}
	}
}

// fates makes the requests of one kind for the file f end as listed, the last for ever.
// One whose fate is errLost or nil is carried out.
func fates(kind string, list ...error) func(string, string, func() error) error {
	var tries atomic.Int32
	return func(op, key string, apply func() error) error {
		if op != kind || key != "t/f" {
			return apply()
		}
		switch fate := list[min(int(tries.Add(1)), len(list))-1]; {
		case fate == nil:
			return apply()
		case errors.Is(fate, errLost):
			_ = apply()
			return fate
		default:
			return fate
		}
	}
}

var (
	errLost   = errors.New("connection reset")
	errDenied = &ServiceError{Status: 403}
)

func TestPutIfAbsentClaimsOnlyWhatItKnows(t *testing.T) {
	dial, conflict, busy := &net.OpError{Op: "dial", Err: errors.New("refused")}, &ServiceError{Status: 409}, &ServiceError{Status: 503}
	for _, c := range []struct {
		fates []error
		want  string
	}{
		{[]error{conflict, busy, dial, nil}, "stored"},
		{[]error{errLost, nil}, "taken"},
		{[]error{errDenied}, "not stored"},
		{[]error{dial}, "not stored"},
		{[]error{conflict}, "not stored"},
		{[]error{busy}, "unknown"},
		{[]error{errLost, errDenied}, "unknown"},
		{[]error{errLost, dial}, "unknown"},
		{[]error{&fs.PathError{Op: "open", Path: "token", Err: fs.ErrExist}}, "unknown"},
	} {
		synctest.Test(t, func(t *testing.T) {
			err := newFake(t, &fakeBucket{around: fates("put", c.fates...)}).PutIfAbsent(t.Context(), "f", strings.NewReader("x"))
			got := map[[3]bool]string{{true}: "stored", {false, true}: "taken", {false, false, true}: "not stored", {}: "unknown"}
			if got := got[[3]bool{err == nil, errors.Is(err, fs.ErrExist), errors.Is(err, store.ErrNotStored)}]; got != c.want {
				t.Errorf("after %v: %s (%v), want %s", c.fates, got, err, c.want)
			}
		})
	}
}

func TestAFailedWriteLeavesNothingAndALostReplyIsNoFailure(t *testing.T) {
	for _, c := range []struct {
		op     string
		size   int
		fates  []error
		stored bool
	}{
		{"put", 1, []error{errLost, nil}, true},
		{"put", 1, []error{errLost, errDenied}, false},
		{"upload", minPart + 1, []error{errDenied}, false},
		{"part", 2*minPart + 1, []error{nil, errDenied}, false},
		{"complete", minPart + 1, []error{errLost, nil}, true},
		{"complete", minPart + 1, []error{errDenied}, false},
	} {
		b := &fakeBucket{around: fates(c.op, c.fates...)}
		s := newFake(t, b)
		err := create(t.Context(), s, "f", c.size)
		if info, _ := s.Stat(t.Context(), "f"); (err == nil) != c.stored || (info.Size == int64(c.size)) != c.stored || b.uploads != 0 {
			t.Errorf("%s with %v: %v, %d bytes stored, %d uploads left", c.op, c.fates, err, info.Size, b.uploads)
		}
	}
}

func TestALargeCommitGoesByTheProbedRequest(t *testing.T) {
	b := &fakeBucket{}
	check(t, newFake(t, b).PutIfAbsent(t.Context(), "f", bytes.NewReader(make([]byte, 2*minPart))))
	if b.count("put t/f") != 1 || b.count("upload") != 0 {
		t.Error(b.requests)
	}
}

func TestTheProbeRunsOnceBesideTheFirstFileAndAgainAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var denied atomic.Bool
		b := &fakeBucket{around: func(_, _ string, apply func() error) error {
			if time.Sleep(time.Second); denied.Load() {
				return errDenied
			}
			return apply()
		}}
		s := newFake(t, b)
		b.objects["t/"+probeName] = nil
		denied.Store(true)
		if err := s.PutIfAbsent(t.Context(), "0", strings.NewReader("")); !errors.Is(err, store.ErrNotStored) || !errors.Is(err, fs.ErrPermission) {
			t.Error(err)
		}
		denied.Store(false)
		began := time.Now()
		check(t, create(t.Context(), s, "data", 1))
		check(t, s.PutIfAbsent(t.Context(), "0", strings.NewReader("")))
		check(t, s.PutIfAbsent(t.Context(), "1", strings.NewReader("")))
		if took, probes := time.Since(began), b.count("put t/"+probeName); took != 3*time.Second || probes != 2 {
			t.Errorf("three puts took %v, with %d probes in all", took, probes)
		}
	})
}

func TestRequestsAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newFake(t, &fakeBucket{around: func(_, _ string, apply func() error) error {
			time.Sleep(time.Second)
			return apply()
		}})
		for requests, want := range map[int]time.Duration{64: time.Second, 65: 2 * time.Second} {
			var all sync.WaitGroup
			began := time.Now()
			for range requests {
				all.Go(func() { _, _ = s.Stat(t.Context(), "f") })
			}
			if all.Wait(); time.Since(began) != want {
				t.Errorf("%d requests took %v", requests, time.Since(began))
			}
		}
	})
}

func TestPartsGoSideBySideInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		b := &fakeBucket{around: func(op, _ string, apply func() error) error {
			if op != "part" {
				return apply()
			}
			<-release
			return errDenied
		}}
		s, data := newFake(t, b), make([]byte, 15*minPart)
		var writers sync.WaitGroup
		for _, name := range []string{"a", "b"} {
			w, err := s.Create(t.Context(), name)
			check(t, err)
			writers.Go(func() {
				defer w.Abort()
				_, _ = w.Write(data)
				<-release // aborting sooner would drop parts that are about to go
			})
		}
		if synctest.Wait(); b.count("part") != maxSending/minPart {
			t.Errorf("%d parts are on their way", b.count("part"))
		}
		close(release)
		writers.Wait()
	})
}

func TestPartsHoldTheLargestObject(t *testing.T) {
	var total int64
	for number := range 10_000 {
		total += int64(partSize(number + 1))
	}
	if azureBlock := int64(4000 << 20); total < 5e12 || int64(partSize(10_000)) > azureBlock {
		t.Errorf("%d bytes, the last part of %d", total, partSize(10_000))
	}
}

func TestLocations(t *testing.T) {
	connections := 0
	open := Opener(func(context.Context, string) (Bucket, error) {
		connections++
		return &fakeBucket{}, nil
	}, "FAKE_")
	for location, want := range map[string]string{"X://b": "x://b", "x://b/": "x://b", "x://b//a b/%20?#/": "x://b/a b/%20?#"} {
		if s, err := open(t.Context(), location); err != nil || s.Location() != want {
			t.Errorf("%s opened as %v, %v", location, s, err)
		}
	}
	t.Setenv("FAKE_KEY", "new")
	if _, err := open(t.Context(), "x://b"); err != nil || connections != 2 {
		t.Errorf("%v, after %d connections", err, connections)
	}
	for _, location := range []string{"x://", "x:/b", "x://id:SECRET@b/t", "x://id:SE/CRET@b/t", "x://b/t?sv=1&sig=SECRET"} {
		if _, err := open(t.Context(), location); err == nil || strings.Contains(err.Error(), "CRET") {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestAMissingFileOfCredentialsIsNotAMissingObject(t *testing.T) {
	cause := fmt.Errorf("get credentials: %w", fs.ErrNotExist)
	_, err := newFake(t, &fakeBucket{around: fates("get", cause)}).Open(t.Context(), "f")
	if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "set the cloud's credentials") {
		t.Error(err)
	}
}

func TestAStalledRequestTimesOutAndASlowOneDoesNot(t *testing.T) {
	defer func(was time.Duration) { stall = was }(stall)
	stall = 400 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for range 25 {
			_, _ = w.Write([]byte("x"))
			w.(http.Flusher).Flush()
			time.Sleep(20 * time.Millisecond)
		}
		<-r.Context().Done()
	}))
	defer server.Close()
	transport := new(http.Transport)
	Tune(transport)
	reply, err := (&http.Client{Transport: transport}).Get(server.URL)
	check(t, err)
	defer reply.Body.Close()
	if got, err := io.ReadAll(reply.Body); len(got) != 25 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}
