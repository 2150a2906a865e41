package layout

import (
	"context"
	"runtime"

	"github.com/siltlake/silt/internal/parallel"
)

// How far a scan of a distant store runs ahead of decoding.
const (
	distantOpens  = 32
	maxAheadParts = 1024

	// A request counts for at least this much, which bounds their number too.
	leastAhead = 1 << 20
)

// aheadBytes is about what the cores decode while a request is under way.
func aheadBytes() int64 { return min(int64(runtime.GOMAXPROCS(0)), 16) * 16 << 20 }

// A lookahead holds back the parts of a scan while their bytes are fetched, so that many requests
// are under way however few parts are being decoded. Parts that fetch nothing pass straight through.
type lookahead struct {
	parts   []aheadPart
	bytes   int64
	stopped bool
}

type aheadPart struct {
	*filePart
	bytes int64
}

type yieldTask = func(parallel.Task[Batch], error) bool

// add reports whether more parts are wanted.
func (a *lookahead) add(p *filePart, yield yieldTask) bool {
	bytes := p.Prefetch()
	if bytes > 0 {
		bytes = max(bytes, leastAhead)
	}
	a.parts, a.bytes = append(a.parts, aheadPart{p, bytes}), a.bytes+bytes
	for !a.stopped && len(a.parts) > 0 && (a.parts[0].bytes == 0 || a.bytes > aheadBytes() || len(a.parts) > maxAheadParts) {
		a.next(yield)
	}
	return !a.stopped
}

// flush hands on all that is left, and reports whether more is wanted.
func (a *lookahead) flush(yield yieldTask) bool {
	for !a.stopped && len(a.parts) > 0 {
		a.next(yield)
	}
	return !a.stopped
}

func (a *lookahead) next(yield yieldTask) {
	p := a.parts[0]
	a.parts[0], a.parts, a.bytes = aheadPart{}, a.parts[1:], a.bytes-p.bytes
	a.stopped = !yield(p.read, nil)
}

// abandon lets go of the parts that were not handed on.
func (a *lookahead) abandon(ctx context.Context, cancel func()) {
	for _, p := range a.parts {
		cancel()
		_ = p.read(ctx, nil) // which only releases it
	}
}
