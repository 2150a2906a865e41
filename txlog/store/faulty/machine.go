// Package faulty is a store for tests, which keeps the promises of [store.Store] and no others.
//
// A [Machine] holds files in memory and knows which of them would survive a crash. A [Process]
// on it asks a function before each call whether, and how, that call is to fail.
//
//	m := faulty.New(faulty.Options{Seed: seed})
//	defer m.Close()
//	p := m.Start(func(c faulty.Call) faulty.Fault { … })
//	t, err := table.Open(p.Context(ctx), m.Location()+"/orders")
//	…
//	m.Crash()
//
// A store that is opened under any other context sees the same files, and meets no faults.
package faulty

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"math"
	random "math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

const scheme = "faulty"

var (
	machines sync.Map // by name
	register = sync.OnceFunc(func() { store.Register(scheme, open) })
)

// Options adjust a [Machine].
type Options struct {
	// Seed decides what a crash keeps, when late puts land, and which new files a listing misses.
	Seed uint64

	// Distant makes its stores say so to [store.IsDistant]. As in a bucket, an open file can then
	// not be read once it is deleted.
	Distant bool
}

// A Machine is storage that can fill up and crash. It is safe for concurrent use.
type Machine struct {
	name    string
	distant bool

	mu       sync.Mutex
	rand     *random.Rand
	clock    int               // counts changes
	boot     int               // counts crashes
	files    map[string]*file  // as they show
	unsynced map[string]change // the names at which a crash may leave something else
	late     []latePut
	space    int64
}

type file struct {
	data    []byte // only ever appended to
	modTime time.Time
	born    int  // when its name appeared
	atomic  bool // from PutIfAbsent, and so never torn
}

// A change is one that has not reached the disk.
type change struct {
	at      int
	durable *file // nil if the name was free
}

type latePut struct {
	calls int // until it lands
	land  func()
}

// New returns an empty machine, which [store.Open] can find until it is closed.
func New(opts Options) *Machine {
	register()
	m := &Machine{
		name: rand.Text(), distant: opts.Distant, rand: random.New(random.NewPCG(opts.Seed, 0)),
		files: map[string]*file{}, unsynced: map[string]change{}, space: math.MaxInt64,
	}
	machines.Store(m.name, m)
	return m
}

// Copy returns a new machine that has the files which show on this one, all of them durable.
func (m *Machine) Copy(opts Options) *Machine {
	c := New(opts)
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, f := range m.files {
		c.files[name] = &file{data: slices.Clip(f.data), modTime: f.modTime}
	}
	return c
}

// Close lets the machine be freed.
func (m *Machine) Close() { machines.Delete(m.name) }

// Location names the machine's top folder for [store.Open]. A path may be added after a slash.
func (m *Machine) Location() string { return scheme + "://" + m.name }

func open(ctx context.Context, location string) (store.Store, error) {
	_, rest, _ := strings.Cut(location, "://")
	name, dir, _ := strings.Cut(rest, "/")
	found, ok := machines.Load(name)
	if !ok {
		return nil, fmt.Errorf("%s is on no open machine: use the location of one from faulty.New", location)
	}
	m := found.(*Machine)
	p, _ := ctx.Value(m).(*Process)
	return &handle{m: m, process: p, prefix: strings.TrimSuffix(path.Clean("/"+dir), "/") + "/"}, nil
}

// SetSpace lets so many more bytes be written, or if that is negative any number. Writes beyond
// them fail with [ErrFull].
func (m *Machine) SetSpace(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.space = bytes; bytes < 0 {
		m.space = math.MaxInt64
	}
}

// Settle lands the puts that are [Late].
func (m *Machine) Settle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.landLocked(math.MaxInt)
}

// landLocked brings the late puts so many calls nearer.
func (m *Machine) landLocked(calls int) {
	var waiting []latePut
	for _, put := range m.late {
		if put.calls -= calls; put.calls > 0 {
			waiting = append(waiting, put)
		} else {
			put.land()
		}
	}
	m.late = waiting
}

// Crash kills every process. What was durable stays. Each other change is kept, undone or, where
// the contract allows that, torn: cut short, or ending in zeros.
func (m *Machine) Crash() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.landLocked(m.rand.IntN(maxLateness))
	// Names are random, so only an order by time lets a seed repeat itself.
	byTime := func(a, b string) int { return cmp.Compare(m.unsynced[a].at, m.unsynced[b].at) }
	for _, name := range slices.SortedFunc(maps.Keys(m.unsynced), byTime) {
		f, fate, share := m.files[name], m.rand.IntN(6), m.rand.Float64()
		switch {
		case fate < 2:
			m.showLocked(name, m.unsynced[name].durable)
		case fate < 4 && f != nil && !f.atomic:
			torn := slices.Clone(f.data[:int(share*float64(len(f.data)))])
			if fate == 3 {
				torn = append(torn, make([]byte, len(f.data)-len(torn))...)
			}
			m.showLocked(name, &file{data: torn, modTime: f.modTime})
		}
	}
	clear(m.unsynced)
	m.late = nil
	m.boot++
}

func (m *Machine) showLocked(name string, f *file) {
	if f == nil {
		delete(m.files, name)
	} else {
		m.files[name] = f
	}
}

// changeLocked writes a file, or with nil deletes it, in a way that a crash may undo.
func (m *Machine) changeLocked(name string, f *file) {
	m.clock++
	old := m.files[name]
	if _, known := m.unsynced[name]; !known {
		m.unsynced[name] = change{at: m.clock, durable: old}
	}
	if f != nil {
		if f.modTime, f.born = time.Now(), m.clock; old != nil {
			f.born = old.born
		}
	}
	m.showLocked(name, f)
}

// syncFolderLocked makes durable the files that PutIfAbsent has shown in a folder.
func (m *Machine) syncFolderLocked(dir string) {
	for other := range m.unsynced {
		if f := m.files[other]; f != nil && f.atomic && path.Dir(other) == dir {
			delete(m.unsynced, other)
		}
	}
}

// reserveLocked takes space for as many of n bytes as fit.
func (m *Machine) reserveLocked(n int) (int, error) {
	fit := min(int64(n), m.space)
	if m.space -= fit; fit < int64(n) {
		return int(fit), ErrFull
	}
	return n, nil
}

func (m *Machine) findLocked(name string) (*file, error) {
	if f := m.files[name]; f != nil {
		return f, nil
	}
	return nil, fs.ErrNotExist
}
