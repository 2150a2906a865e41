package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/siltlake/silt/txlog/store"
)

// window is how much of a file comes with Open: all of most log entries, and the footer
// of most Parquet files.
const window = 512 << 10

// file is one version of an object. Like a local file, it can be read until it is closed,
// whatever becomes of the context that opened it.
type file struct {
	store   *objectStore
	name    string
	ctx     context.Context
	cancel  context.CancelFunc
	size    int64
	version string
	start   int64 // of kept
	kept    []byte
}

func (s *objectStore) Open(ctx context.Context, name string) (store.File, error) {
	f := &file{store: s, name: name}
	if err := s.request(ctx, "open", name, func(key string) error { return f.open(ctx, key) }); err != nil {
		return nil, err
	}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return f, nil
}

func (f *file) open(ctx context.Context, key string) error {
	for try := 0; ; try++ {
		content, err := f.store.bucket.Get(ctx, key, Range{Length: window, Tail: strings.HasSuffix(key, ".parquet")})
		if status(err) == http.StatusRequestedRangeNotSatisfiable {
			return nil // only an empty object has no such range
		} else if err != nil {
			return err
		}
		if f.start, f.size, err = content.extent(); err == nil {
			f.version, f.kept = content.Version, make([]byte, min(f.size-f.start, window))
			_, err = fill(content.Body, 0, f.kept)
		}
		content.Body.Close()
		if err == nil || !pause(ctx, try) {
			return err
		}
	}
}

// extent returns where the body starts in the object, and the object's size.
func (c Content) extent() (start, size int64, err error) {
	if c.Length == 0 || c.Range == "" && c.Length > 0 {
		return 0, c.Length, nil
	}
	var last int64
	if _, err := fmt.Sscanf(c.Range, "bytes %d-%d/%d", &start, &last, &size); err != nil || start < 0 || start >= size {
		return 0, 0, fmt.Errorf("the reply has the unusable range %q: store the object without a content encoding", c.Range)
	}
	return start, size, nil
}

// fill reads all of p from a body, after skipping some of it. It never returns io.EOF.
func fill(body io.Reader, skip int64, p []byte) (n int, err error) {
	if _, err = io.CopyN(io.Discard, body, skip); err == nil {
		n, err = io.ReadFull(body, p)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (f *file) Size() int64 { return f.size }

func (*file) Distant() bool { return true }

func (f *file) Close() error {
	f.cancel()
	return nil
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	switch {
	case f.ctx.Err() != nil:
		return 0, f.store.fail("read", f.name, fs.ErrClosed)
	case off < 0:
		return 0, f.store.fail("read", f.name, fs.ErrInvalid)
	case off >= f.size:
		return 0, io.EOF
	}
	n := min(int64(len(p)), f.size-off)
	// Only what lies outside the kept window is asked for.
	from, to, keptEnd := off, off+n, f.start+int64(len(f.kept))
	if f.start <= from && from < keptEnd {
		from += int64(copy(p[:n], f.kept[from-f.start:]))
	} else if f.start < to && to <= keptEnd {
		to -= int64(copy(p[f.start-off:n], f.kept))
	}
	if from < to {
		err := f.store.request(f.ctx, "read", f.name, func(key string) error { return f.fetch(key, p[from-off:to-off], from) })
		if err != nil {
			return 0, err
		}
	}
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return int(n), nil
}

// fetch fills p from the service, going on from where a body breaks off.
func (f *file) fetch(key string, p []byte, off int64) error {
	for try := 0; ; try++ {
		content, err := f.store.bucket.Get(f.ctx, key, Range{Offset: off, Length: int64(len(p)), Version: f.version})
		if code := status(err); code == http.StatusPreconditionFailed || code == http.StatusRequestedRangeNotSatisfiable {
			return errReplaced
		} else if err != nil {
			return err
		}
		start, size, err := content.extent()
		if err == nil && (size != f.size || content.Version != f.version || start > off) {
			err = errReplaced
		}
		if err != nil {
			content.Body.Close()
			return err
		}
		n, err := fill(content.Body, off-start, p)
		content.Body.Close()
		if p, off = p[n:], off+int64(n); n >= window {
			try = 0 // a link that makes headway deserves patience
		}
		if err == nil || !pause(f.ctx, try) {
			return err
		}
	}
}
