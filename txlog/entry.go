package txlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/txlog/store"
)

const (
	headSize    = 16 << 10 // holds most commits whole
	chunkSize   = 1 << 20  // the unit in which a large file is parsed
	maxLineSize = 256 << 20
	maxReads    = 64 // files read at once
)

// entry is a file of JSON actions: a commit, a compaction or a checkpoint.
type entry struct {
	name    string
	version int64 // that the file brings the table to

	// Once the file has been read: its start, which identifies it and often
	// spares a second read, and its size.
	head []byte
	size int64
}

func commitEntry(version int64) entry { return entry{name: commitName(version), version: version} }

func (e entry) same(other entry) bool { return e.size == other.size && bytes.Equal(e.head, other.head) }

func (e entry) isCompaction() bool { return strings.HasSuffix(e.name, ".compacted.json") }

func (e entry) whole() bool { return e.head != nil && int64(len(e.head)) == e.size }

func (e *entry) fill(f store.File) error {
	e.size = f.Size()
	e.head = make([]byte, min(e.size, headSize))
	return readFull(f, e.head, 0)
}

func readFull(f store.File, buf []byte, offset int64) error {
	if n, err := f.ReadAt(buf, offset); n < len(buf) {
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	return nil
}

// readHead reads the start of a file afresh.
func (l *Log) readHead(ctx context.Context, e entry) (entry, error) {
	f, err := l.open(ctx, e.name)
	if err == nil {
		defer f.Close()
		err = e.fill(f)
	}
	if err != nil {
		return e, &readError{e.name, fmt.Errorf("read %s: %w", e.name, err)}
	}
	return e, nil
}

// read parses a file, a large one in chunks on all cores.
func (l *Log) read(ctx context.Context, e entry, mode parseMode) (entry, []*chunk, error) {
	chunks, err := l.readChunks(ctx, &e, mode)
	if err == nil && e.isCompaction() {
		c := merge(chunks)
		c.Info = nil // if there is one, it is not about the whole
		if chunks = []*chunk{c}; !c.reconciled() {
			err = &CorruptError{File: e.name, Err: errors.New("its actions are not reconciled")}
		}
	}
	if err != nil {
		return e, nil, &readError{e.name, err}
	}
	return e, chunks, nil
}

func (l *Log) readChunks(ctx context.Context, e *entry, mode parseMode) ([]*chunk, error) {
	var f store.File
	if !e.whole() {
		var err error
		if f, err = l.open(ctx, e.name); err == nil {
			defer f.Close()
			err = e.fill(f)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", e.name, err)
		}
	}
	parse := func(data []byte, mode parseMode) (*chunk, error) {
		c, err := parseActions(data, mode)
		if err != nil {
			return nil, &CorruptError{File: e.name, Err: err}
		}
		return c, nil
	}
	if e.size == 0 {
		return nil, &CorruptError{File: e.name, Err: errors.New("it is empty, as after a crash; restore it or, if it is the last commit, delete it")}
	}
	if e.whole() {
		// So few file actions cost little, and keep the table's totals known.
		c, err := parse(e.head, mode|filesOnly)
		return []*chunk{c}, err
	}
	chunks := make([]*chunk, (e.size+chunkSize-1)/chunkSize)
	return chunks, parallel.For(len(chunks), func(i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		buf, lines, err := readLines(f, int64(i)*chunkSize)
		defer arrays.Put(buf)
		if err != nil {
			return fmt.Errorf("read %s: %w", e.name, err)
		}
		chunks[i], err = parse(lines, mode)
		return err
	})
}

// readLines returns the lines that begin in the chunk at start, and the pooled
// buffer that holds them.
func readLines(f store.File, start int64) (buf, lines []byte, err error) {
	from := max(start-1, 0) // a line begins after a newline
	own := int(min(start+chunkSize, f.Size()) - from)
	for size := int64(own + headSize); size <= 2*maxLineSize; size *= 2 {
		arrays.Put(buf)
		buf = arrays.Get(int(min(size, f.Size()-from)))
		if err := readFull(f, buf, from); err != nil {
			return buf, nil, err
		}
		first := 0
		if start > 0 {
			if first = bytes.IndexByte(buf[:own-1], '\n') + 1; first == 0 {
				return buf, nil, nil
			}
		}
		if end := bytes.IndexByte(buf[own-1:], '\n'); end >= 0 {
			return buf, buf[first : own+end], nil
		}
		if from+int64(len(buf)) == f.Size() {
			return buf, buf[first:], nil
		}
	}
	return buf, nil, fmt.Errorf("a line is longer than %d MiB", maxLineSize>>20)
}

// readAll reads several files at once, and fills in their entries.
func (l *Log) readAll(ctx context.Context, entries []entry, mode parseMode) ([][]*chunk, error) {
	chunks, errs := make([][]*chunk, len(entries)), make([]error, len(entries))
	var (
		next    atomic.Int64
		readers sync.WaitGroup
	)
	for range min(len(entries), maxReads) {
		readers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(entries)); i = next.Add(1) - 1 {
				entries[i], chunks[i], errs[i] = l.read(ctx, entries[i], mode)
			}
		})
	}
	readers.Wait()
	return chunks, cmp.Or(errs...)
}
