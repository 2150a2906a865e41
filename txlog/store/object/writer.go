package object

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/siltlake/silt/txlog/store"
)

const (
	// minPart is the smallest part that S3 takes, and so the least that an open writer may hold.
	minPart = 5 << 20

	// maxSending bounds the bytes of the parts on their way, in the whole process.
	maxSending = 128 << 20

	// grace is how long an abort waits for the parts on their way.
	grace = 2 * time.Second

	// tidying bounds the removal of what a failed write left, which outlives its context.
	tidying = 30 * time.Second
)

var sending = semaphore.NewWeighted(maxSending)

// partSize doubles every 1,000 parts, so that S3's 10,000 hold over 5 TB.
func partSize(number int) int { return minPart << ((number - 1) / 1000) }

// writer holds back one part, so that a small file takes one request.
type writer struct {
	store     *objectStore
	name, key string
	probe     *probe
	ctx       context.Context
	cancel    context.CancelCauseFunc // with the first failure, or fs.ErrClosed
	ended     bool

	buf    []byte
	limit  int // of buf
	upload Upload
	parts  int
	sends  sync.WaitGroup
}

func (s *objectStore) Create(ctx context.Context, name string) (store.Writer, error) {
	w, err := s.create(ctx, name)
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (s *objectStore) create(ctx context.Context, name string) (*writer, error) {
	key, err := s.key(ctx, name)
	if err != nil {
		return nil, s.fail("create", name, err)
	}
	w := &writer{store: s, name: name, key: key, probe: s.probe(ctx), limit: partSize(1)}
	if err := w.probe.refusal(); err != nil {
		return nil, s.fail("create", name, err)
	}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	return w, nil
}

func (w *writer) Write(p []byte) (n int, err error) {
	for n < len(p) && w.ctx.Err() == nil {
		if len(w.buf) == w.limit {
			w.send()
			continue
		}
		take := min(len(p)-n, w.limit-len(w.buf))
		if need := len(w.buf) + take; need > cap(w.buf) {
			room := min(max(need, 4*cap(w.buf), min(w.parts, 1)*w.limit), w.limit)
			w.buf = append(make([]byte, 0, room), w.buf...)
		}
		w.buf = append(w.buf, p[n:n+take]...)
		n += take
	}
	return n, w.store.fail("write", w.name, context.Cause(w.ctx))
}

// send starts the buffer on its way as the next part. A failure cancels w.ctx.
func (w *writer) send() {
	ctx, s, data := w.ctx, w.store, w.buf
	err := w.probe.refusal()
	if err == nil && w.upload == nil {
		err = s.do(ctx, func() (err error) {
			w.upload, err = s.bucket.Upload(ctx, w.key)
			return err
		})
	}
	weight := int64(min(len(data), maxSending))
	if err == nil {
		err = sending.Acquire(ctx, weight)
	}
	if err != nil {
		w.cancel(err)
		return
	}
	w.parts++
	number := w.parts
	w.buf, w.limit = nil, partSize(number+1)
	w.sends.Go(func() {
		defer sending.Release(weight)
		// A part that is cut off may still land after the upload is released, so it gets time to finish.
		finish, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
		if err := s.do(ctx, func() error { return w.upload.Part(finish, number, data) }); err != nil {
			w.cancel(err)
		}
	})
}

// finish stores the object if its key is free. Its results are those of [client.conditionally].
func (w *writer) finish() (doubt bool, err error) {
	ctx, s := w.ctx, w.store
	if w.upload != nil && ctx.Err() == nil {
		w.send()
		w.sends.Wait()
	}
	switch err = context.Cause(ctx); {
	case err != nil:
	case w.upload == nil:
		doubt, err = s.conditionally(ctx, func() error { return s.bucket.Put(ctx, w.key, w.buf, true) })
	default:
		doubt, err = s.conditionally(ctx, func() error { return w.upload.Complete(ctx, w.parts) })
		// Whoever takes the key, this writer included, may thereby end the upload.
		if err != nil && !means(err, fs.ErrExist) {
			if _, missing := s.Stat(ctx, w.name); missing == nil {
				err = &ServiceError{Status: http.StatusPreconditionFailed, Meaning: fs.ErrExist}
			}
		}
	}
	w.end(err == nil)
	return doubt, err
}

// Close replaces no file, as in the other stores: a writer that took another's file for its
// own would delete it when its commit fails.
func (w *writer) Close() error {
	doubt, err := w.finish()
	switch {
	case err == nil, doubt && means(err, fs.ErrExist): // an earlier try landed
		return nil
	case doubt:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), tidying)
		defer cancel()
		_ = w.store.Delete(ctx, w.name) // or else vacuum does
	}
	return w.store.fail("write", w.name, cmp.Or(w.probe.refusal(), err))
}

func (w *writer) Abort() { w.end(false) }

func (w *writer) end(completed bool) {
	if w.ended {
		return
	}
	w.cancel(fs.ErrClosed)
	w.sends.Wait()
	if w.ended, w.buf = true, nil; w.upload != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), tidying)
		defer cancel()
		_ = w.store.do(ctx, func() error {
			w.upload.Release(ctx, completed)
			return nil
		})
	}
}
