package spill

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
)

const (
	fanoutBits = 4
	fanout     = 1 << fanoutBits

	// maxDepth stops the splitting of a bucket whose rows all have one hash.
	maxDepth = 3
)

// Buckets divide rows by their last column, an [arrays.Hash], until each bucket fits
// in memory. A bucket keeps the order of its rows.
//
// There is at first one bucket, in memory. A bucket that outgrows the limit splits
// into several, which are in a temporary file.
type Buckets struct {
	file *File
	root *Bucket
}

// A Bucket holds all the rows that have certain hashes.
type Bucket struct {
	limit    int64 // 0 if it never splits
	depth    int
	size     int64
	held     []arrow.RecordBatch // in the root
	list     *List               // in any other
	children []*Bucket           // once it has split
}

// NewBuckets returns buckets of at most limit bytes each.
func NewBuckets(limit int64) *Buckets { return &Buckets{new(File), &Bucket{limit: max(limit, 1)}} }

// Close lets go of the rows.
func (s *Buckets) Close() {
	arrays.ReleaseBatches(s.root.held)
	s.root.held = nil
	s.file.Close()
}

// Spilled reports whether there is more than the one bucket in memory.
func (s *Buckets) Spilled() bool { return s.root.children != nil }

// Twin returns empty buckets that divide rows as s does now, however many they get.
func (s *Buckets) Twin() *Buckets {
	file := new(File)
	var mirror func(*Bucket) *Bucket
	mirror = func(b *Bucket) *Bucket {
		twin := &Bucket{depth: b.depth, list: file.NewList()}
		for _, child := range b.children {
			twin.children = append(twin.children, mirror(child))
		}
		return twin
	}
	return &Buckets{file, mirror(s.root)}
}

// All returns the buckets, in the same order for twins.
func (s *Buckets) All() []*Bucket { return s.root.leaves(nil) }

func (b *Bucket) leaves(dst []*Bucket) []*Bucket {
	if b.children == nil {
		return append(dst, b)
	}
	for _, child := range b.children {
		dst = child.leaves(dst)
	}
	return dst
}

// Add takes in the rows of a batch, which it may retain.
func (s *Buckets) Add(ctx context.Context, rows arrow.RecordBatch) error {
	if b := s.root; b.children == nil && b.list == nil {
		rows.Retain()
		b.held, b.size = append(b.held, rows), b.size+footprint(rows)
		return s.splitIfFull(ctx, b)
	}
	return s.add(ctx, s.root, rows, arrays.UpTo[int32](int(rows.NumRows())))
}

func (s *Buckets) add(ctx context.Context, b *Bucket, batch arrow.RecordBatch, rows []int32) error {
	if len(rows) == 0 {
		return nil
	}
	if b.children == nil {
		if err := b.list.Append(batch, rows); err != nil {
			return err
		}
		b.size = b.list.size
		return s.splitIfFull(ctx, b)
	}
	// The high bits choose, since an index of one bucket goes by the low ones.
	hashes, shift := keysOf(batch), 64-fanoutBits*(b.depth+1)
	var parts [fanout][]int32
	for i := range parts {
		parts[i] = make([]int32, 0, len(rows)/(fanout-2))
	}
	for _, row := range rows {
		part := &parts[hashes[row]>>shift%fanout]
		*part = append(*part, row)
	}
	return parallel.For(fanout, func(i int) error { return s.add(ctx, b.children[i], batch, parts[i]) })
}

func (s *Buckets) splitIfFull(ctx context.Context, b *Bucket) error {
	if b.limit == 0 || b.size <= b.limit || b.depth == maxDepth {
		return nil
	}
	for range fanout {
		b.children = append(b.children, &Bucket{limit: b.limit, depth: b.depth + 1, list: s.file.NewList()})
	}
	err := arrays.Each(b.Batches(ctx), func(batch arrow.RecordBatch) error {
		return s.add(ctx, b, batch, arrays.UpTo[int32](int(batch.NumRows())))
	})
	arrays.ReleaseBatches(b.held)
	b.held, b.list = nil, nil
	return err
}

// Size returns about how many bytes the rows take.
func (b *Bucket) Size() int64 { return b.size }

// Batches yields the rows in the batches that they came in.
func (b *Bucket) Batches(ctx context.Context) arrays.Batches {
	if b.list != nil {
		return b.list.All(ctx)
	}
	return arrays.Sequence(b.held)
}

// Chunks yields the rows joined into batches of about limit bytes. With the limit of
// the buckets that is one batch, unless very many rows have the same hash.
func (b *Bucket) Chunks(ctx context.Context, limit int64) arrays.Batches {
	if b.list == nil {
		return b.joinHeld(ctx)
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		from, size := 0, int64(0)
		for i, e := range b.list.extents {
			if size += int64(e.size); size <= limit && i < len(b.list.extents)-1 {
				continue
			}
			chunk, err := b.list.join(ctx, b.list.extents[from:i+1])
			if from, size = i+1, 0; !yield(chunk, err) || err != nil {
				return
			}
			chunk.Release()
		}
	}
}

// joinHeld keeps the joined rows in place of their parts.
func (b *Bucket) joinHeld(ctx context.Context) arrays.Batches {
	if len(b.held) > 1 {
		all, err := arrays.ConcatBatches(b.held)
		if err != nil {
			return arrays.Failure[arrow.RecordBatch](err)
		}
		arrays.ReleaseBatches(b.held)
		b.held = []arrow.RecordBatch{all}
	}
	return b.Batches(ctx)
}
