package txlog

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/siltlake/silt/txlog/store"
)

const v2Policy = propCheckpointPolicy + "=v2"

// sidecarsOf returns the sidecars that a checkpoint names, having checked their sizes.
func (f *fixture) sidecarsOf(version int64) (names []string) {
	f.t.Helper()
	for _, row := range f.storedIn(checkpointName(version), "sidecar") {
		var s writtenSidecar
		check(f.t, json.Unmarshal([]byte(row), &s))
		equal(f.t, int64(len(f.content(s.name()))), s.SizeInBytes)
		names = append(names, s.name())
	}
	slices.Sort(names)
	return names
}

func (f *fixture) sidecars() (names []string) {
	f.t.Helper()
	for info, err := range f.store.List(f.t.Context(), sidecarDir, "") {
		check(f.t, err)
		names = append(names, info.Name)
	}
	return names
}

func (f *fixture) hint() (hint lastCheckpoint) {
	f.t.Helper()
	check(f.t, json.Unmarshal([]byte(f.content(hintName)), &hint))
	return hint
}

func randomPaths(n int) (paths []string) {
	for range n {
		paths = append(paths, uuid.NewString())
	}
	return paths
}

func TestV2CheckpointHasItsFilesInSidecars(t *testing.T) {
	f := newFixture(t, v2Policy).growTo(3)
	f.commit(removing("f3"))
	f.commit(Transaction{App: &Txn{AppID: "k", Version: 9}})
	s := f.fromCheckpoint()
	equal(t, paths(t, s), grown(2))
	version, _ := s.AppVersion("k")
	equal(t, version, 9)

	top := checkpointName(5)
	equal(t, f.storedIn(top, "checkpointMetadata"), []string{`{"version":5}`})
	equal(t, len(f.storedIn(top, "add"))+len(f.storedIn(top, "remove")), 0)
	equal(t, len(f.stored(5, "remove")), 1)
	want := lastCheckpoint{Version: 5, Size: 8, NumOfAddFiles: 2, SizeInBytes: int64(len(f.content(top) + f.content(f.sidecars()[0])))}
	equal(t, f.hint(), want)

	f.checkpointAt(5)
	equal(t, f.hint().Size, want.Size)
	equal(t, f.sidecars(), f.sidecarsOf(5))
}

func TestV2CheckpointNeedsThePolicy(t *testing.T) {
	f := newFixture(t, "delta.feature.v2Checkpoint=supported").growTo(2)
	equal(t, paths(t, f.fromCheckpoint()), grown(2))
	equal(t, len(f.sidecars())+len(f.stored(2, "checkpointMetadata")), 0)
}

func TestSidecarsAreBounded(t *testing.T) {
	const limit = 64 << 10
	f, want := newFixture(t, v2Policy), randomPaths(10_000)
	check(t, newCheckpointWriter(t.Context(), f.commit(appending(want...))).putV2(limit))
	equal(t, len(f.sidecarsOf(1)) > 3, true)
	for _, name := range f.sidecars() {
		equal(t, len(f.content(name)) < limit*5/4, true)
	}
	equal(t, paths(t, f.fromCheckpoint()), want)
}

// fullStore has room for only so many new files.
type fullStore struct {
	store.Store
	room int
}

var errFull = errors.New("the store is full")

func (s *fullStore) Create(ctx context.Context, name string) (store.Writer, error) {
	if s.room--; s.room < 0 {
		return nil, errFull
	}
	return s.Store.Create(ctx, name)
}

func TestV2CheckpointThatFailsLeavesNoSidecar(t *testing.T) {
	f := localFixture(t, v2Policy)
	f.commit(appending(randomPaths(2000)...))
	for room := range 3 {
		full := emptyFixture(t, &fullStore{f.store.Store, room})
		wantError(t, newCheckpointWriter(t.Context(), full.snapshot()).putV2(16<<10), errFull)
		equal(t, f.sidecars(), nil)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.store.put = func(name string, content io.WriterTo) error {
		cancel()
		return f.store.Store.PutIfAbsent(ctx, name, content)
	}
	wantError(t, f.Checkpoint(ctx, f.snapshot()), context.Canceled)
	equal(t, f.sidecars(), nil)
	equal(t, f.exists(hintName), false)
}

func TestOnlyTheStoredCheckpointKeepsItsSidecars(t *testing.T) {
	for name, c := range map[string]struct {
		rival bool
		reply error
		want  error
	}{
		"a lost race":          {rival: true, reply: fs.ErrExist},
		"our own earlier try":  {reply: fs.ErrExist},
		"a reply that is lost": {reply: io.ErrUnexpectedEOF, want: io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, v2Policy).growTo(3)
			f.store.put = func(name string, content io.WriterTo) error {
				if c.rival {
					f.reopen().checkpointAt(3)
				} else {
					check(t, f.store.Store.PutIfAbsent(t.Context(), name, content))
				}
				return c.reply
			}
			wantError(t, f.Checkpoint(t.Context(), f.snapshot()), c.want)
			equal(t, f.sidecars(), f.sidecarsOf(3))
			equal(t, paths(t, f.reopen().fromCheckpoint()), grown(3))
		})
	}
}

func TestTheNextCheckpointMakesUpForOneThatLostASidecar(t *testing.T) {
	f := newFixture(t, v2Policy).growTo(3)
	f.checkpointAt(3)
	lost, other := f.sidecars()[0], f.reopen()
	check(t, f.store.Delete(t.Context(), lost))
	wantMessage(t, other.Checkpoint(t.Context(), other.snapshot()), lost)
	equal(t, f.exists(checkpointName(3)), true)
	equal(t, paths(t, other.growTo(4).fromCheckpoint()), grown(4))
	equal(t, f.sidecars(), f.sidecarsOf(4))
}

func TestCleanupTakesSidecarsWithTheirCheckpoint(t *testing.T) {
	f := localFixture(t, v2Policy, propCheckpointInterval+"=2").growTo(7)
	old := f.sidecars()
	for v := range int64(6) {
		old = append(old, commitName(v))
	}
	for _, name := range old {
		f.setTime(name, time.Now().Add(-40*day))
	}
	f.growTo(8)
	equal(t, f.sidecars(), slices.Sorted(slices.Values(slices.Concat(f.sidecarsOf(4), f.sidecarsOf(6), f.sidecarsOf(8)))))
	equal(t, paths(t, f.reopen().at(4)), grown(4))
}
