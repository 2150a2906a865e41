package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/siltlake/silt/txlog/store"
)

// maxSinglePut is the largest object that every service takes in one request.
const maxSinglePut = 1<<31 - 1

func (s *objectStore) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	w, err := s.create(ctx, name)
	if err != nil {
		return notStored(err)
	}
	defer w.Abort()
	// What is in memory anyway, as a commit is, goes by the kind of request that the probe tests.
	if held, ok := content.(interface{ Len() int }); ok {
		w.limit = max(w.limit, min(held.Len(), maxSinglePut))
	}
	if _, err := content.WriteTo(w); err != nil {
		return notStored(err)
	}
	if err := w.probe.wait(ctx); err != nil {
		return notStored(s.fail("put", name, err))
	}
	doubt, err := w.finish()
	if err != nil && !doubt && !means(err, fs.ErrExist) {
		return notStored(s.fail("put", name, err))
	}
	return s.fail("put", name, err)
}

func notStored(err error) error { return fmt.Errorf("%w (%w)", err, store.ErrNotStored) }

// conditionally tries a request that carries a condition until it has an answer. With an
// error, doubt says that one of the tries may have taken effect, or may yet.
func (c *client) conditionally(ctx context.Context, request func() error) (doubt bool, err error) {
	err = Retry(ctx, func() error {
		return c.do(ctx, func() error {
			err := request()
			doubt = doubt || err != nil && !harmless(err)
			return err
		})
	})
	if err != nil && ctx.Err() != nil && !means(err, fs.ErrExist) {
		err = ctx.Err()
	}
	return doubt, err
}

// probeName is an empty object that stays in a store's folder. Engines pass over a name that
// begins with a dot.
const probeName = ".silt-probe"

// A probe finds out whether the service honours conditions. Some accept one and ignore it.
type probe struct {
	done chan struct{}
	err  error
}

// probe returns the probe of this folder, which it starts if need be. Only a verdict is
// remembered: after any other failure the next write starts another.
func (s *objectStore) probe(ctx context.Context) *probe {
	p := &probe{done: make(chan struct{})}
	if earlier, ok := s.probes.LoadOrStore(s.prefix, p); ok {
		return earlier.(*probe)
	}
	go func() {
		defer close(p.done)
		// Other writers wait for it too.
		if p.err = s.testCondition(context.WithoutCancel(ctx)); p.err != nil && !errors.Is(p.err, ErrUnconditional) {
			s.probes.Delete(s.prefix)
		}
	}()
	return p
}

func (s *objectStore) testCondition(ctx context.Context) error {
	key := s.prefix + probeName
	for range 2 {
		_, err := s.conditionally(ctx, func() error { return s.bucket.Put(ctx, key, nil, true) })
		if means(err, fs.ErrExist) {
			return nil
		} else if status(err) == http.StatusNotImplemented {
			break
		} else if err != nil {
			return err
		}
	}
	_ = s.Delete(ctx, probeName) // a leftover is harmless
	return fmt.Errorf("%w, so writers could replace each other's commits: upgrade the server, or only read from it", ErrUnconditional)
}

func (p *probe) wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// refusal returns the verdict against the service, if it is in already.
func (p *probe) refusal() error {
	select {
	case <-p.done:
		if errors.Is(p.err, ErrUnconditional) {
			return p.err
		}
	default:
	}
	return nil
}
