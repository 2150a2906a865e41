package txlog

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

const (
	logDir     = "_delta_log/"
	sidecarDir = logDir + "_sidecars/"
	hintName   = logDir + "_last_checkpoint"

	// newest stands for whichever version is the latest.
	newest = math.MaxInt64
)

func versionPrefix(v int64) string  { return fmt.Sprintf("%020d", v) }
func commitName(v int64) string     { return logDir + versionPrefix(v) + ".json" }
func checksumName(v int64) string   { return logDir + versionPrefix(v) + ".crc" }
func checkpointName(v int64) string { return logDir + versionPrefix(v) + ".checkpoint.parquet" }

type fileKind int

const (
	otherFile fileKind = iota
	commitFile
	checksumFile
	checkpointFile
	compactionFile
)

// logFile is a file of the log's folder, with what its name says.
type logFile struct {
	store.Info
	kind        fileKind
	version     int64
	end         int64 // the last version of a compaction
	part, parts int64 // of a checkpoint, from 1
}

func parseName(info store.Info) logFile {
	f := logFile{Info: info, part: 1, parts: 1}
	words := strings.Split(strings.TrimPrefix(info.Name, logDir), ".")
	number := func(i, digits int) int64 {
		n, err := strconv.ParseUint(words[i], 10, 63)
		if err != nil || len(words[i]) != digits || n == newest {
			return -1
		}
		return int64(n)
	}
	n, extension := len(words), words[len(words)-1]
	switch f.version = number(0, 20); {
	case f.version < 0 || n < 2:
	case n == 2 && extension == "json":
		f.kind = commitFile
	case n == 2 && extension == "crc":
		f.kind = checksumFile
	case n == 4 && words[2] == "compacted" && extension == "json":
		if f.end = number(1, 20); f.end > f.version {
			f.kind = compactionFile
		}
	case words[1] != "checkpoint":
	case n == 3 && extension == "parquet", n == 4 && (extension == "parquet" || extension == "json"):
		f.kind = checkpointFile
	case n == 5 && extension == "parquet":
		if f.part, f.parts = number(2, 10), number(3, 10); 0 < f.part && f.part <= f.parts {
			f.kind = checkpointFile
		}
	}
	return f
}

// listing is what the log's folder holds from some version on, oldest first.
type listing struct {
	from        int64
	commits     []logFile
	checksums   []logFile
	checkpoints []*checkpoint // only complete ones
	compactions map[int64][]logFile
	empty       []logFile // checkpoints without a byte, which only errors mention
}

func (l *Log) list(ctx context.Context, from, to int64) (*listing, error) {
	return l.listEach(ctx, from, to, func(logFile) {})
}

// listEach also shows visit each file of a version, even one that readers pass over.
func (l *Log) listEach(ctx context.Context, from, to int64, visit func(logFile)) (*listing, error) {
	ls := &listing{from: from, compactions: map[int64][]logFile{}}
	parts := map[[2]int64][]string{}
	for info, err := range l.store.List(ctx, logDir, versionPrefix(from)) {
		if err != nil {
			return nil, err
		}
		f := parseName(info)
		if f.version > to {
			break
		}
		if f.kind != otherFile {
			visit(f)
		}
		switch {
		case f.kind == commitFile:
			ls.commits = append(ls.commits, f)
		case f.Size == 0: // left by a crash
			if f.kind == checkpointFile {
				ls.empty = append(ls.empty, f)
			}
		case f.kind == checksumFile:
			ls.checksums = append(ls.checksums, f)
		case f.kind == compactionFile:
			ls.compactions[f.version] = append(ls.compactions[f.version], f)
		case f.kind == checkpointFile:
			key := [2]int64{f.version, f.parts}
			if parts[key] = append(parts[key], f.Name); int64(len(parts[key])) == f.parts {
				ls.checkpoints = append(ls.checkpoints, &checkpoint{version: f.version, parts: parts[key]})
				delete(parts, key)
			}
		}
	}
	return ls, nil
}

// latest returns the newest version in the listing, or -1.
func (ls *listing) latest() int64 {
	v := int64(-1)
	if n := len(ls.commits); n > 0 {
		v = ls.commits[n-1].version
	}
	if n := len(ls.checkpoints); n > 0 {
		v = max(v, ls.checkpoints[n-1].version)
	}
	return v
}

// earliest returns the oldest version from which the log can be replayed, or -1.
func (ls *listing) earliest() int64 {
	if len(ls.commits) > 0 && ls.commits[0].version == 0 {
		return 0
	}
	for _, c := range ls.checkpoints {
		if len(ls.commits) == 0 || c.version+1 >= ls.commits[0].version {
			return c.version
		}
	}
	return -1
}

func (ls *listing) find(version int64) (int, bool) {
	return slices.BinarySearchFunc(ls.commits, version, func(f logFile, v int64) int { return cmp.Compare(f.version, v) })
}

// has reports whether a commit exists. It asks again about one that is not
// listed, since a listing made during two commits may hold only the later.
func (ls *listing) has(ctx context.Context, l *Log, version int64) bool {
	if _, ok := ls.find(version); ok || version < ls.from {
		return ok
	}
	_, err := l.store.Stat(ctx, commitName(version))
	return err == nil
}

// plan picks the files that make a version, without those to avoid.
func (ls *listing) plan(ctx context.Context, l *Log, version int64, avoid map[string]bool) (*checkpoint, []entry, error) {
	var (
		base    *checkpoint
		entries []entry
		next    int64
	)
	for _, c := range ls.checkpoints {
		if c.version <= version && !avoid[c.parts[0]] {
			base, next = c, c.version+1
		}
	}
	for next <= version {
		e := commitEntry(next)
		for _, f := range ls.compactions[next] {
			if f.end <= version && !avoid[f.Name] {
				e = entry{name: f.Name, version: f.end}
			}
		}
		if e.version == next && !ls.has(ctx, l, next) {
			err := fmt.Errorf("it is missing, and no checkpoint up to version %d stands in for it", version)
			if i := slices.IndexFunc(ls.empty, func(f logFile) bool { return next <= f.version && f.version <= version }); i >= 0 {
				err = fmt.Errorf("%w, since %s is empty", err, ls.empty[i].Name)
			}
			return nil, nil, cmp.Or(ctx.Err(), error(&CorruptError{File: e.name, Err: err}))
		}
		entries, next = append(entries, e), e.version+1
	}
	return base, entries, nil
}

// times returns when each listed commit was written, made to rise by at least a
// millisecond from one to the next, as Spark does.
func (ls *listing) times() []time.Time {
	times := make([]time.Time, len(ls.commits))
	previous := int64(math.MinInt64)
	for i, f := range ls.commits {
		previous = max(f.ModTime.UnixMilli(), previous+1)
		times[i] = time.UnixMilli(previous).UTC()
	}
	return times
}
