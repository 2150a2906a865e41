package spill

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
)

// A Queue keeps batches in order: the first in memory, and those beyond a limit in a temporary file.
type Queue struct {
	Limit int64 // in bytes

	held held
	file File
	list *List
	size int64
}

// Add takes in a batch, which it may retain.
func (q *Queue) Add(b arrow.RecordBatch) error {
	q.size += arrays.BatchSize(b)
	if q.list == nil && q.held.size+footprint(b) <= q.Limit {
		q.held.add(b)
		return nil
	}
	if q.list == nil {
		q.list = q.file.NewList()
	}
	return q.list.Append(b, arrays.UpTo[int32](int(b.NumRows())))
}

// Size returns the bytes of all rows that were added.
func (q *Queue) Size() int64 { return q.size }

// Drain yields the batches, and leaves the queue empty.
func (q *Queue) Drain(ctx context.Context) arrays.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		defer q.Close()
		for len(q.held.batches) > 0 {
			b := q.held.batches[0]
			more := yield(b, nil)
			q.held.batches[0], q.held.batches = nil, q.held.batches[1:]
			if b.Release(); !more {
				return
			}
		}
		if q.list != nil {
			q.list.All(ctx)(yield)
		}
	}
}

// Close lets go of the rows.
func (q *Queue) Close() {
	q.held.release()
	q.file.Close()
}

// held is batches in memory.
type held struct {
	batches    []arrow.RecordBatch
	rows, size int64
}

func (h *held) add(b arrow.RecordBatch) {
	b.Retain()
	h.batches, h.rows, h.size = append(h.batches, b), h.rows+b.NumRows(), h.size+footprint(b)
}

func (h *held) release() {
	arrays.ReleaseBatches(h.batches)
	*h = held{}
}

// footprint is about what a batch takes in memory.
func footprint(b arrow.RecordBatch) int64 {
	const arrayOverhead = 512
	return arrays.BatchSize(b) + arrayOverhead*b.NumCols()
}
