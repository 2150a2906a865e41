package faulty

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/siltlake/silt/txlog/store"
)

// pageSize is small, so that the listing of even a short log can be interrupted.
const pageSize = 8

// A handle is an open store.
type handle struct {
	m       *Machine
	process *Process // nil if it meets no faults
	prefix  string
	closed  []string // by writers since the last PutIfAbsent; guarded by m.mu
}

func (h *handle) Location() string { return h.m.Location() + strings.TrimSuffix(h.prefix, "/") }

func (h *handle) Distant() bool { return h.m.distant }

// call asks for a fault, and unless that prevents it runs effect with the machine locked.
func (h *handle) call(ctx context.Context, op Op, name string, effect func(Fault) error) error {
	fault, err := None, ctx.Err()
	if !fs.ValidPath(name) || name == "." && op != List && op != SyncFolder {
		err = fs.ErrInvalid
	}
	if p := h.process; err == nil && p != nil && p.inject != nil && p.Alive() {
		fault = p.inject(Call{op, name})
	}
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	h.m.landLocked(1)
	switch err = cmp.Or(err, ctx.Err()); {
	case h.process.deadLocked():
		err = ErrKilled
	case err != nil:
	case fault == Refused || fault != None && !slices.Contains(op.Faults(), fault):
		if err = ErrInjected; op == PutIfAbsent {
			err = because(err, store.ErrNotStored)
		}
	default:
		if err = effect(fault); fault == ReplyLost || fault == Torn {
			err = ErrInjected
		}
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: h.Location() + "/" + name, Err: err}
	}
	return nil
}

func because(cause, outcome error) error { return fmt.Errorf("%w (%w)", cause, outcome) }

// part returns the bytes that a read or a write gets to.
func part(p []byte, fault Fault) []byte {
	if fault == Torn {
		return p[:len(p)/2]
	}
	return p
}

func (h *handle) Open(ctx context.Context, name string) (store.File, error) {
	r := &reader{h: h, ctx: ctx, name: name}
	err := h.call(ctx, Open, name, func(Fault) error {
		f, err := h.m.findLocked(h.prefix + name)
		if err == nil {
			r.data = bytes.NewReader(f.data)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

type reader struct {
	h    *handle
	ctx  context.Context
	name string
	data *bytes.Reader
	done bool // guarded by the machine's lock
}

func (r *reader) Size() int64 { return r.data.Size() }

func (r *reader) Distant() bool { return r.h.Distant() }

func (r *reader) ReadAt(p []byte, offset int64) (n int, _ error) {
	var end error // io.EOF must not be wrapped
	err := r.h.call(r.ctx, ReadAt, r.name, func(fault Fault) error {
		if r.done {
			return fs.ErrClosed
		}
		if _, err := r.h.m.findLocked(r.h.prefix + r.name); err != nil && r.Distant() {
			return err
		}
		n, end = r.data.ReadAt(part(p, fault), offset)
		return nil
	})
	return n, cmp.Or(err, end)
}

func (r *reader) Close() error {
	r.h.m.mu.Lock()
	defer r.h.m.mu.Unlock()
	r.done = true
	return nil
}

func (h *handle) Create(ctx context.Context, name string) (store.Writer, error) {
	w := &writer{h: h, ctx: ctx, name: name, file: &file{}}
	err := h.call(ctx, Create, name, func(Fault) error {
		if h.m.files[h.prefix+name] != nil {
			return fs.ErrExist
		}
		h.m.changeLocked(h.prefix+name, w.file)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// A writer's file shows from the start.
type writer struct {
	h    *handle
	ctx  context.Context
	name string
	file *file // nil once it is closed or aborted; guarded by the machine's lock
}

func (w *writer) Write(p []byte) (n int, _ error) {
	err := w.h.call(w.ctx, Write, w.name, func(fault Fault) (err error) {
		if w.file == nil {
			return fs.ErrClosed
		}
		n, err = w.h.m.reserveLocked(len(part(p, fault)))
		w.file.data = append(w.file.data, p[:n]...)
		return err
	})
	return n, err
}

func (w *writer) Close() error {
	defer w.Abort()
	return w.h.call(w.ctx, Close, w.name, func(Fault) error {
		if w.file == nil {
			return fs.ErrClosed
		}
		w.file, w.h.closed = nil, append(w.h.closed, w.h.prefix+w.name)
		return nil
	})
}

func (w *writer) Abort() {
	w.h.m.mu.Lock()
	defer w.h.m.mu.Unlock()
	if w.file != nil && !w.h.process.deadLocked() {
		w.h.m.changeLocked(w.h.prefix+w.name, nil)
	}
	w.file = nil
}

func (h *handle) Put(ctx context.Context, name string, data []byte) error {
	return h.call(ctx, Put, name, func(Fault) error {
		_, err := h.m.reserveLocked(len(data))
		if err == nil {
			h.m.changeLocked(h.prefix+name, &file{data: bytes.Clone(data)})
		}
		return err
	})
}

func (h *handle) PutIfAbsent(ctx context.Context, name string, content io.WriterTo) error {
	var buf bytes.Buffer
	if _, err := content.WriteTo(&buf); err != nil || ctx.Err() != nil {
		return because(cmp.Or(err, ctx.Err()), store.ErrNotStored)
	}
	return h.call(ctx, PutIfAbsent, name, func(fault Fault) error {
		if _, err := h.m.reserveLocked(buf.Len()); err != nil {
			return because(err, store.ErrNotStored)
		}
		put := func() error { return h.putLocked(h.prefix+name, buf.Bytes(), fault == None) }
		switch fault {
		case Late:
			h.m.late = append(h.m.late, latePut{1 + h.m.rand.IntN(maxLateness), func() { _ = put() }})
			return ErrInjected
		case Dropped:
			return ErrInjected
		case Repeated:
			return cmp.Or(put(), fs.ErrExist)
		case NotDurable:
			return cmp.Or(put(), because(ErrInjected, store.ErrNotDurable))
		}
		return put()
	})
}

func (h *handle) putLocked(name string, data []byte, durable bool) error {
	if h.m.files[name] != nil {
		return fs.ErrExist
	}
	for _, closed := range h.closed {
		if h.m.files[closed] != nil {
			delete(h.m.unsynced, closed)
		}
	}
	h.closed = nil
	if h.m.changeLocked(name, &file{data: data, atomic: true}); durable {
		h.m.syncFolderLocked(path.Dir(name))
	}
	return nil
}

func (h *handle) SyncFolder(ctx context.Context, dir string) error {
	return h.call(ctx, SyncFolder, path.Clean(dir), func(Fault) error {
		h.m.syncFolderLocked(path.Join(h.prefix, dir))
		return nil
	})
}

func (h *handle) Stat(ctx context.Context, name string) (info store.Info, _ error) {
	err := h.call(ctx, Stat, name, func(Fault) error {
		f, err := h.m.findLocked(h.prefix + name)
		if err == nil {
			info = f.info(name)
		}
		return err
	})
	return info, err
}

func (f *file) info(name string) store.Info {
	return store.Info{Name: name, Size: int64(len(f.data)), ModTime: f.modTime}
}

func (h *handle) List(ctx context.Context, dir, from string) iter.Seq2[store.Info, error] {
	dir = strings.TrimSuffix(dir, "/")
	return func(yield func(store.Info, error) bool) {
		l := listing{h: h, prefix: strings.TrimPrefix(dir+"/", "/"), from: from, began: -1}
		for more := true; more; {
			var page []store.Info
			err := h.call(ctx, List, cmp.Or(dir, "."), func(Fault) error {
				page, more = l.nextLocked()
				return nil
			})
			if err != nil {
				yield(store.Info{}, err)
				return
			}
			for _, info := range page {
				if !yield(info, nil) {
					return
				}
			}
		}
	}
}

// A listing shows the files that are there throughout, and some of those that come or go meanwhile.
type listing struct {
	h            *handle
	prefix, from string
	began        int
}

func (l *listing) nextLocked() (page []store.Info, more bool) {
	m, full := l.h.m, l.h.prefix+l.prefix
	if l.began < 0 {
		l.began = m.clock
	}
	var names []string
	for key := range m.files {
		name, inside := strings.CutPrefix(key, full)
		if slash := strings.IndexByte(name, '/'); slash >= 0 {
			name = name[:slash+1]
		}
		if inside && name >= l.from {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range names[:min(len(names), pageSize)] {
		switch f := m.files[full+name]; {
		case f == nil:
			page = append(page, store.Info{Name: l.prefix + name})
		case f.born <= l.began || m.rand.IntN(2) == 0:
			page = append(page, f.info(l.prefix+name))
		}
		l.from = name + "\x00"
	}
	return page, len(names) > pageSize
}

func (h *handle) Delete(ctx context.Context, name string) error {
	return h.call(ctx, Delete, name, func(Fault) error {
		if h.m.files[h.prefix+name] != nil {
			h.m.changeLocked(h.prefix+name, nil)
		}
		return nil
	})
}
