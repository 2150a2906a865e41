package txlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
)

const (
	passedOver = "readers do without it, and it may be deleted"
	misleading = "delete it, since readers trust it over the commits"
)

// auditCheckpoints compares those of a version with the replay, or starts the replay from one.
func (a *auditor) auditCheckpoints(ctx context.Context, version int64) {
	var (
		whole  []string
		broken []Problem
	)
	for _, c := range a.checkpoints {
		if c.version != version {
			continue
		}
		whole = append(whole, c.parts...)
		found, err := a.readCheckpoint(ctx, c)
		switch m := a.modelAt(version); {
		case errors.Is(err, fs.ErrNotExist) && a.allExist(ctx, c.parts):
			broken = append(broken, Problem{File: c.parts[0], Detail: "it lacks a sidecar: " + err.Error()})
		case err != nil:
			broken = append(broken, Problem{File: c.parts[0], Detail: a.unreadable(err)})
		case m == nil && found.check("") != nil:
			broken = append(broken, Problem{File: c.parts[0], Detail: a.unreadable(found.check(""))})
		case m == nil:
			a.model = found
		default:
			if diff := cmp.Or(m.stateDiffers(found), m.filesDiffer(found)); diff != "" {
				a.damage(BadCheckpoint, c.parts[0], diff, misleading)
			}
		}
	}
	for _, p := range broken {
		if a.modelAt(version) != nil {
			a.leftover(BadCheckpoint, p.File, p.Detail, passedOver)
		} else {
			a.damage(BadCheckpoint, p.File, p.Detail, "the commits before it are gone, so "+fromBackup)
			a.excuseIfExpired(a.files[version][0], version+1)
		}
	}
	for _, f := range a.files[version] {
		if f.kind == checkpointFile && !slices.Contains(whole, f.Name) {
			a.leftover(BadCheckpoint, f.Name, "it is empty, or other parts of its checkpoint are missing", passedOver)
		}
	}
}

func (a *auditor) allExist(ctx context.Context, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, err := a.log.store.Stat(ctx, name)
		return err != nil
	})
}

func (a *auditor) readCheckpoint(ctx context.Context, c *checkpoint) (*logModel, error) {
	found, err := a.log.readCheckpointState(ctx, c)
	if err != nil {
		return nil, err
	}
	m := newLogModel(c.version)
	m.apply(c.version, found)
	err = arrays.Each(a.log.checkpointAdds(ctx, c), func(b *FileBatch) error {
		for i := range b.Len() {
			m.files[b.key(i)] = new(b.Add(i))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	none := func(string, int64) bool { return false }
	return m, a.log.tombstones(ctx, c, none, func(arrow.Array) error { return nil })
}

func (a *auditor) auditChecksum(ctx context.Context, version int64, commit readCommit) {
	name := checksumName(version)
	if !slices.ContainsFunc(a.files[version], func(f logFile) bool { return f.kind == checksumFile }) {
		if version == a.latest() && !a.log.distant { // where the next commit may be the one to write it
			a.leftover(BadChecksum, name, "the latest version has no checksum file", "readers do without it")
		}
		return
	}
	var sum checksum
	data, err := a.log.readFile(ctx, name)
	switch m := a.modelAt(version); {
	case err != nil:
		a.leftover(BadChecksum, name, a.unreadable(err), passedOver)
	case json.Unmarshal(data, &sum) != nil || sum.NumFiles == nil || sum.TableSizeBytes == nil:
		a.leftover(BadChecksum, name, "it is torn or incomplete", passedOver)
	case version > a.latest():
		a.lostTail(name, version)
	case commit.chunk != nil && !sum.belongsTo(commit.entry):
		a.leftover(BadChecksum, name, "it describes another commit", passedOver)
	case m != nil && m.check(name) == nil:
		if diff := m.checksumDiffers(&sum); diff != "" {
			a.damage(BadChecksum, name, diff, "restore the commits from a backup if they were changed, or else delete it")
		}
	}
}

// lostTail reports a file that is written only once its version is committed.
func (a *auditor) lostTail(witness string, version int64) {
	a.damage(MissingCommit, commitName(version), fmt.Sprintf("it is missing, although %s shows that it was committed", witness),
		fromBackup+", or delete that file to accept the loss")
}

// auditCompactions compares those that start at a version with their commits.
func (a *auditor) auditCompactions(ctx context.Context, version int64) {
	for _, f := range a.files[version] {
		if f.kind != compactionFile {
			continue
		}
		_, chunks, err := a.log.read(ctx, entry{name: f.Name}, everything)
		if err != nil {
			a.leftover(BadCompaction, f.Name, a.unreadable(err), passedOver)
			continue
		}
		first, _ := a.find(version)
		if last, held := a.find(f.end); !held || int64(last-first) != f.end-version {
			continue
		}
		want, got := newLogModel(version), newLogModel(version)
		want.partial, got.partial = true, true
		got.apply(f.end, chunks[0])
		sound := true
		for commits := range slices.Chunk(a.commits[first:][:f.end-version+1], maxReads) {
			versions := make([]int64, len(commits))
			for i := range commits {
				versions[i] = commits[i].version
			}
			for _, c := range a.readCommits(ctx, versions) {
				if sound = sound && c.chunk != nil; sound {
					want.apply(c.version, c.chunk)
				}
			}
		}
		if diff := cmp.Or(want.stateDiffers(got), want.filesDiffer(got)); sound && diff != "" {
			a.damage(BadCompaction, f.Name, diff, misleading)
		}
	}
}

func (a *auditor) auditHint(ctx context.Context, data []byte, exists bool) {
	const next = "readers do without it, and the next checkpoint writes it anew"
	var hint struct{ Version *int64 }
	switch {
	case !exists:
		if len(a.checkpoints) > 0 {
			a.leftover(BadHint, hintName, "it is missing", next)
		}
	case json.Unmarshal(data, &hint) != nil || hint.Version == nil:
		a.leftover(BadHint, hintName, "it is torn or incomplete", next)
	case *hint.Version > a.latest():
		a.overtaken = a.overtaken || a.has(ctx, a.log, *hint.Version)
		a.lostTail(hintName, *hint.Version)
	case !slices.ContainsFunc(a.checkpoints, func(c *checkpoint) bool { return c.version == *hint.Version }):
		a.leftover(BadHint, hintName, fmt.Sprintf("it names version %d, which has no checkpoint", *hint.Version), next)
	}
}
