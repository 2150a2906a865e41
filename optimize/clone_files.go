package optimize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync"

	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const copyBufferSize = 4 << 20 // each read may be a request

// A cloner makes the files of one table those of another. Copies get names that were never used,
// so it meets nothing that a killed clone left or a racing one writes, and deletes only its own.
type cloner struct {
	source, target store.Store
	shallow        bool
	countRows      bool // row tracking needs the count for a file that has no ids yet

	mu     sync.Mutex
	copies []string
}

// transfer turns the source's actions into the clone's, in place.
func (c *cloner) transfer(ctx context.Context, adds []txlog.Add) error {
	if err := c.transferVectors(ctx, adds); err != nil {
		return err
	}
	return parallel.Limited(ctx, storeCalls, len(adds), func(ctx context.Context, i int) (err error) {
		add := &adds[i]
		if c.countRows && add.BaseRowID == nil {
			if err := ensureCount(ctx, c.source, add); err != nil {
				return err
			}
		}
		add.DataChange, add.DefaultRowCommitVersion = true, nil
		add.Path, err = c.transferFile(ctx, add.Path, nameOfCopy(add.Path), func(size int64) bool { return size == add.Size })
		return err
	})
}

// nameOfCopy keeps the folder of a file that lies within its table.
func nameOfCopy(uri string) string {
	name := layout.NewFileName(0, ".parquet")
	if old := store.Unescape(uri); fs.ValidPath(old) {
		return path.Join(path.Dir(old), name)
	}
	return name
}

// transferVectors takes each file of vectors once, however many data files share it.
func (c *cloner) transferVectors(ctx context.Context, adds []txlog.Add) error {
	var uris []string
	users := map[string][]*txlog.DeletionVector{}
	for i := range adds {
		dv := adds[i].DeletionVector
		uri, err := layout.VectorURI(dv)
		if err != nil {
			return fmt.Errorf("deletion vector of %s: %w", store.Unescape(adds[i].Path), err)
		}
		if uri == "" {
			continue
		}
		if users[uri] == nil {
			uris = append(uris, uri)
		}
		adds[i].DeletionVector = new(*dv) // the snapshot's is shared
		users[uri] = append(users[uri], adds[i].DeletionVector)
	}
	return parallel.Limited(ctx, storeCalls, len(uris), func(ctx context.Context, i int) error {
		vectors, needed := users[uris[i]], int64(0)
		for _, dv := range vectors {
			needed = max(needed, layout.VectorEnd(dv))
		}
		name, encoded := layout.NewVectorName()
		uri, err := c.transferFile(ctx, uris[i], name, func(size int64) bool { return size >= needed })
		for _, dv := range vectors {
			if dv.StorageType, dv.PathOrInlineDV = "u", encoded; c.shallow {
				dv.StorageType, dv.PathOrInlineDV = "p", uri
			}
		}
		return err
	})
}

// transferFile checks a file of the source, and returns the URI by which the clone knows it.
func (c *cloner) transferFile(ctx context.Context, uri, name string, fits func(size int64) bool) (string, error) {
	f, err := store.OpenURI(ctx, c.source, uri)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the source lacks a file: %w; if VACUUM removed it, clone a later version", err)
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	if !fits(f.Size()) {
		return "", fmt.Errorf("the source's file %s is damaged: its size of %d bytes is not what the log says", store.Unescape(uri), f.Size())
	}
	if c.shallow {
		return store.AbsoluteURI(ctx, c.source, uri)
	}
	if err := c.copy(ctx, f, name); err != nil {
		return "", fmt.Errorf("copying %s: %w", store.Unescape(uri), err)
	}
	return store.Escape(name), nil
}

func (c *cloner) copy(ctx context.Context, f store.File, name string) error {
	w, err := c.target.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	r, buf := io.NewSectionReader(f, 0, f.Size()), make([]byte, min(f.Size(), copyBufferSize))
	for left := f.Size(); left > 0; left -= int64(len(buf)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		buf = buf[:min(left, copyBufferSize)]
		if _, err := io.ReadFull(r, buf); err != nil {
			return err
		}
		if _, err := w.Write(buf); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	c.mu.Lock()
	c.copies = append(c.copies, name)
	c.mu.Unlock()
	info, err := c.target.Stat(ctx, name)
	if err == nil && info.Size != f.Size() {
		err = fmt.Errorf("the copy has %d of its %d bytes", info.Size, f.Size())
	}
	return err
}
