// Package parallel spreads work over the cores without losing its order.
package parallel

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A Task produces values. Emit takes ownership of each, and fails once the
// values are no longer wanted.
type Task[T any] func(ctx context.Context, emit func(T) error) error

// A Releaser holds something that must be given back.
type Releaser interface{ Release() }

// backlog is how many values a task may be ahead of the consumer.
const backlog = 8

// Ordered runs a few tasks per core at a time and yields their values in the
// order of the tasks. It releases each value after its turn, and ends with the
// first error.
//
// Tasks are drawn on the consumer's goroutine. Each one drawn is run, if only
// with a cancelled context, and has returned by the time the sequence ends.
func Ordered[T Releaser](ctx context.Context, tasks iter.Seq2[Task[T], error]) iter.Seq2[T, error] {
	return OrderedBy(ctx, 2*runtime.GOMAXPROCS(0), tasks)
}

// OrderedBy is [Ordered] with so many tasks at a time.
func OrderedBy[T Releaser](ctx context.Context, window int, tasks iter.Seq2[Task[T], error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var queue []*job[T]
		defer func() {
			cancel()
			for _, j := range queue {
				for v := range j.values {
					v.Release()
				}
			}
		}()
		fail := func(err error) bool {
			var zero T
			yield(zero, err)
			return false
		}
		drainTo := func(n int) bool {
			for ; len(queue) > n; queue = queue[1:] {
				for v := range queue[0].values {
					if !lend(v, yield) {
						return false
					}
					if ctx.Err() != nil {
						return fail(context.Cause(ctx))
					}
				}
				if err := queue[0].err; err != nil {
					return fail(cmp.Or(context.Cause(ctx), err))
				}
			}
			return true
		}

		for task, err := range tasks {
			if err != nil {
				_ = drainTo(0) && fail(err)
				return
			}
			queue = append(queue, start(ctx, task))
			if !drainTo(window - 1) {
				return
			}
		}
		drainTo(0)
	}
}

func lend[T Releaser](v T, yield func(T, error) bool) bool {
	defer v.Release()
	return yield(v, nil)
}

type job[T any] struct {
	values chan T
	err    error // set before values is closed
}

func start[T Releaser](ctx context.Context, task Task[T]) *job[T] {
	j := &job[T]{values: make(chan T, backlog)}
	go func() {
		defer close(j.values)
		j.err = task(ctx, func(v T) error {
			select {
			case j.values <- v:
				return nil
			case <-ctx.Done():
				v.Release()
				return context.Cause(ctx)
			}
		})
	}()
	return j
}

// For calls f for 0 to n-1 on all cores and returns the error of the lowest
// index that failed.
func For(n int, f func(i int) error) error {
	var (
		next atomic.Int64
		wg   sync.WaitGroup
		errs = make([]error, n)
	)
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = f(i)
		}
	}
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Limited calls f for 0 to n-1, so many at a time, until it fails or ctx ends. It is for work
// that also waits.
func Limited(ctx context.Context, limit, n int, f func(ctx context.Context, i int) error) error {
	calls, running := errgroup.WithContext(ctx)
	calls.SetLimit(limit)
	for i := 0; i < n && running.Err() == nil; i++ {
		calls.Go(func() error { return f(running, i) })
	}
	return cmp.Or(calls.Wait(), context.Cause(ctx))
}
