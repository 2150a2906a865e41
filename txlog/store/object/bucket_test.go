package object

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

// fakeBucket is a service in memory.
type fakeBucket struct {
	pageSize     int
	hierarchical bool // as Azure can be: a slash sorts first, and there are no suffix ranges

	// around, if set, decides the fate of each request, which apply carries out.
	around func(op, key string, apply func() error) error

	mu       sync.Mutex
	objects  map[string][]byte
	requests []string
	uploads  int // not released
}

func newFake(t *testing.T, b *fakeBucket) store.Store {
	t.Helper()
	b.objects = map[string][]byte{}
	s, err := Opener(func(context.Context, string) (Bucket, error) { return b, nil })(t.Context(), "fake://bucket/t")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

var (
	errMissing = &ServiceError{Status: 404, Meaning: fs.ErrNotExist}
	errTaken   = &ServiceError{Status: 412, Meaning: fs.ErrExist}
)

func (b *fakeBucket) request(op, key string, apply func() error) error {
	b.mu.Lock()
	b.requests = append(b.requests, op+" "+key)
	b.mu.Unlock()
	locked := func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return apply()
	}
	if b.around != nil {
		return b.around(op, key, locked)
	}
	return locked()
}

func (b *fakeBucket) count(request string) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.requests {
		if strings.HasPrefix(r, request) {
			n++
		}
	}
	return n
}

func (b *fakeBucket) Get(_ context.Context, key string, r Range) (c Content, err error) {
	err = b.request("get", key, func() error {
		data, ok := b.objects[key]
		size, version := int64(len(data)), fmt.Sprintf("%p", data)
		if r.Tail && !b.hierarchical {
			r.Offset = max(size-r.Length, 0)
		}
		switch {
		case !ok:
			return errMissing
		case r.Version != "" && r.Version != version:
			return errTaken
		case r.Offset >= size:
			return &ServiceError{Status: 416}
		}
		end := min(r.Offset+r.Length, size)
		c = Content{io.NopCloser(bytes.NewReader(data[r.Offset:end])), end - r.Offset, fmt.Sprintf("bytes %d-%d/%d", r.Offset, end-1, size), version}
		return nil
	})
	return c, err
}

func (b *fakeBucket) Head(_ context.Context, key string) (info store.Info, err error) {
	err = b.request("head", key, func() error {
		data, ok := b.objects[key]
		if !ok {
			return errMissing
		}
		info = store.Info{Size: int64(len(data)), ModTime: time.Now()}
		return nil
	})
	return info, err
}

func (b *fakeBucket) store(key string, data []byte, ifAbsent bool) error {
	if _, taken := b.objects[key]; taken && ifAbsent {
		return errTaken
	}
	b.objects[key] = bytes.Clone(data)
	return nil
}

func (b *fakeBucket) Put(_ context.Context, key string, data []byte, ifAbsent bool) error {
	return b.request("put", key, func() error { return b.store(key, data, ifAbsent) })
}

func (b *fakeBucket) Delete(_ context.Context, key string) error {
	return b.request("delete", key, func() error {
		delete(b.objects, key)
		return nil
	})
}

func (b *fakeBucket) List(_ context.Context, prefix, start, token string) (page Page, err error) {
	rank := func(key string) string {
		if b.hierarchical {
			return strings.ReplaceAll(key, "/", "\x00")
		}
		return key
	}
	err = b.request("list", prefix, func() error {
		found := map[string]store.Info{}
		for key, data := range b.objects {
			if name, ok := strings.CutPrefix(key, prefix); ok && rank(key) >= rank(start) {
				info := store.Info{Name: key, Size: int64(len(data))}
				if folder, _, nested := strings.Cut(name, "/"); nested {
					info = store.Info{Name: prefix + folder + "/"}
				}
				found[rank(info.Name)] = info
			}
		}
		skip, _ := strconv.Atoi(token)
		keys := slices.Sorted(maps.Keys(found))[skip:]
		if b.pageSize > 0 && len(keys) > b.pageSize {
			keys, page.Next = keys[:b.pageSize], strconv.Itoa(skip+b.pageSize)
		}
		for _, key := range slices.Backward(keys) {
			page.Entries = append(page.Entries, found[key])
		}
		return nil
	})
	return page, err
}

type fakeUpload struct {
	*fakeBucket
	key   string
	parts map[int][]byte
}

func (b *fakeBucket) Upload(_ context.Context, key string) (Upload, error) {
	var u Upload
	err := b.request("upload", key, func() error {
		b.uploads++
		u = fakeUpload{b, key, map[int][]byte{}}
		return nil
	})
	return u, err
}

func (u fakeUpload) Part(_ context.Context, number int, data []byte) error {
	return u.request("part", u.key, func() error {
		u.parts[number] = data
		return nil
	})
}

func (u fakeUpload) Complete(_ context.Context, parts int) error {
	return u.request("complete", u.key, func() error {
		if len(u.parts) == 0 {
			return &ServiceError{Status: 404, Code: "NoSuchUpload"}
		}
		var data []byte
		for i := range parts {
			data = append(data, u.parts[i+1]...)
		}
		clear(u.parts)
		return u.store(u.key, data, true)
	})
}

func (u fakeUpload) Release(context.Context, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.uploads--
}
