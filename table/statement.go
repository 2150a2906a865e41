package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A statement is the one way in which rows change. It writes new rows as it goes, and
// marks old ones by their positions. In the end each marked file is dropped, gets a
// larger deletion vector, or is written again without the marked rows.
//
// The transaction is untouched until the statement has succeeded.
type statement struct {
	ctx    context.Context
	tx     *Tx
	snap   *txlog.Snapshot
	schema *arrow.Schema
	scope  expr.Scope // of the table alone
	reads  []*read

	targets []*target // by their slices' IDs
	ids     map[string]int

	data, changes sink
	adds          []txlog.Add
	feed          feed
	counters      []*counter
	domains       []txlog.DomainMetadata
	readded       []txlog.Add
	exclusive     bool
	parameters    map[string]string // of an alteration

	res             Result
	vectors         struct{ added, removed, updated int64 }
	began, finished time.Time // its scan
}

// A target is a file in which a statement looks for rows.
type target struct {
	txlog.Add
	matched, hit *roaring64.Bitmap // by a merge's source; to be removed. Nil for none.

	// The outcome: as in txFile.
	gone    bool
	deleted *roaring64.Bitmap
	rows    int64
}

// execute runs a statement, which may bring rows of a schema. Its body returns the record of it.
func (tx *Tx) execute(ctx context.Context, rows *arrow.Schema, body func(*statement) (record, error)) (Result, error) {
	if !tx.busy.TryLock() {
		return Result{}, errors.New("a transaction runs one statement at a time")
	}
	defer tx.busy.Unlock()
	s := &statement{ctx: ctx, tx: tx, ids: map[string]int{}, began: time.Now(), scope: expr.NewScope(nil)}
	s.data, s.changes = sink{ctx: ctx, tx: tx}, sink{ctx: ctx, tx: tx, changes: true}
	defer s.data.abort()
	defer s.changes.abort()
	if err := s.begin(rows); err != nil {
		return Result{}, err
	}
	view := s.snap
	r, err := body(s)
	if err == nil {
		err = s.recordCounters()
	}
	if err != nil {
		return Result{}, err
	}
	r.result.Version = s.snap.Version()
	s.apply(r, s.snap != view)
	return r.result, nil
}

func (s *statement) begin(rows *arrow.Schema) error {
	s.tx.mu.Lock()
	defer s.tx.mu.Unlock()
	if s.tx.done {
		return errTxDone
	}
	view, err := s.tx.viewLocked(rows)
	if err != nil {
		return err
	}
	s.use(view)
	return s.snap.CheckWrite()
}

func (s *statement) checkRemovable(verb string) error {
	if s.snap.AppendOnly() && !s.tx.creates() {
		return fmt.Errorf("cannot %s: %w", verb, ErrAppendOnly)
	}
	return nil
}

func (s *statement) store() store.Store { return s.tx.table.log.Store() }

// A search says which rows a statement looks for.
type search struct {
	read
	columns []string // to be read beside the rows' positions

	// dropCovered deletes unread the files of which the log proves that all rows are found.
	dropCovered bool
}

// find yields the rows that a search finds, apart from any that a merge has matched.
func (s *statement) find(q search) arrays.Batches {
	cfg := layout.ScanConfig{Columns: [][]string{}, Filter: q.filter, Partition: q.partition, Positions: true}
	for _, name := range q.columns {
		cfg.Columns = append(cfg.Columns, []string{name})
	}
	scanner, err := layout.NewScanner(s.store(), s.snap, cfg)
	if q.snap, s.reads = s.snap, append(s.reads, &q.read); err == nil {
		err = s.tx.note(&q.read)
	}
	if err != nil {
		return arrays.Failure[arrow.RecordBatch](err)
	}
	return layout.Unlabeled(scanner.ReadSlices(s.ctx, func(yield func(layout.Slice, error) bool) {
		for files, err := range s.snap.Files(s.ctx) {
			var slices []layout.Slice
			if err == nil {
				slices, err = s.aim(scanner, files, q.dropCovered)
			}
			if err != nil {
				yield(layout.Slice{}, err)
				return
			}
			for _, slice := range slices {
				if !yield(slice, nil) {
					return
				}
			}
		}
	}))
}

// aim returns those of some files that must be read.
func (s *statement) aim(scanner *layout.Scanner, files *txlog.FileBatch, dropCovered bool) (read []layout.Slice, _ error) {
	left, err := scanner.Prune(files, new(layout.Skipped))
	covered := make([]bool, len(left))
	if err == nil && dropCovered {
		covered, err = scanner.Covers(files, left)
	}
	if err != nil {
		return nil, err
	}
	for j, i := range left {
		id, known := s.ids[files.Path(i)]
		if !known {
			id, s.targets = len(s.targets), append(s.targets, &target{Add: files.Add(i)})
			s.ids[s.targets[id].Path] = id
		}
		t := s.targets[id]
		if !covered[j] || t.matched != nil {
			read = append(read, layout.Slice{Add: t.Add, ID: id, Skip: t.matched})
			continue
		}
		// A table that has lost a file can be mended by deleting its rows.
		rows, err := layout.CountRows(s.ctx, s.store(), files, i)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		t.gone, s.res.Deleted = true, s.res.Deleted+rows
		if s.snap.ChangeDataFeed() {
			s.feed.deleted = append(s.feed.deleted, t.Add)
		}
	}
	return read, nil
}

// eachFile calls f with each run of positions in one file.
func (s *statement) eachFile(positions []layout.Position, f func(t *target, rows []uint64, from int)) {
	rows := make([]uint64, len(positions))
	for from, to := 0, 0; from < len(positions); from = to {
		id := positions[from].ID()
		for ; to < len(positions) && positions[to].ID() == id; to++ {
			rows[to] = positions[to].Row()
		}
		f(s.targets[id], rows[from:to], from)
	}
}

// remove marks rows as no longer part of their files.
func (s *statement) remove(positions []layout.Position) {
	s.eachFile(positions, func(t *target, rows []uint64, _ int) {
		if t.hit == nil {
			t.hit = roaring64.New()
		}
		t.hit.AddMany(rows)
	})
}

func (s *statement) write(rows arrow.RecordBatch) error { return s.data.write(s.snap, rows) }

// closeData completes the data files so far. If they are all that was inserted, the change
// feed need not repeat them.
func (s *statement) closeData(allInserted bool) error {
	files, err := s.data.close()
	if s.adds = append(s.adds, files...); allInserted && s.snap.ChangeDataFeed() {
		s.feed.inserted = append(s.feed.inserted, files...)
	}
	return err
}

// finish settles the marked files, and completes the new ones.
func (s *statement) finish() (err error) {
	s.finished = time.Now()
	var copies []layout.Slice
	vectors := layout.Vectors{Store: s.store()}
	for _, t := range s.targets {
		if t.hit != nil {
			if err := s.settle(t, &vectors); err != nil {
				return err
			}
			if t.gone = t.deleted == nil; !t.gone && !s.snap.DeletionVectors() {
				copies = append(copies, layout.Slice{Add: t.Add, Skip: t.hit})
				s.res.Copied += t.rows - int64(t.deleted.GetCardinality())
				t.gone, t.deleted = true, nil
			}
		}
		s.count(t)
	}
	if copies != nil {
		whole, _ := layout.Selectable(s.snap)
		scanner, err := layout.NewScanner(s.store(), s.snap, layout.ScanConfig{Columns: slices.Collect(slices.Chunk(columnNames(whole), 1))})
		if err != nil {
			return err
		}
		if err := arrays.Each(layout.Unlabeled(scanner.ReadSlices(s.ctx, arrays.Sequence(copies))), s.write); err != nil {
			return err
		}
	}
	if err := s.closeData(false); err != nil {
		return err
	}
	s.res.Rows, s.res.Files = countRows(s.adds), int64(len(s.adds))
	for _, add := range s.adds {
		s.res.Bytes += add.Size
	}
	s.feed.files, err = s.changes.close()
	return err
}

// settle works out all the deleted rows of a marked file, or nil if it has no others.
func (s *statement) settle(t *target, vectors *layout.Vectors) error {
	before, err := vectors.Read(s.ctx, t.DeletionVector)
	if err != nil {
		return err
	}
	// By its footer, since a file is about to be dropped if this number is too small.
	if t.rows, err = layout.CountStoredRows(s.ctx, s.store(), t.Path); err != nil {
		return err
	}
	if deleted := roaring64.Or(before, t.hit); int64(deleted.GetCardinality()) < t.rows {
		t.deleted = deleted
	}
	return nil
}

func (s *statement) count(t *target) {
	had := t.DeletionVector != nil
	switch {
	case t.gone:
		s.res.RemovedFiles, s.res.RemovedBytes = s.res.RemovedFiles+1, s.res.RemovedBytes+t.Size
	case t.deleted == nil:
		return
	case had:
		s.vectors.updated++
		fallthrough
	default:
		s.vectors.added++
	}
	if had {
		s.vectors.removed++
	}
}

// apply makes a statement that has succeeded part of its transaction.
func (s *statement) apply(r record, redefined bool) {
	tx := s.tx
	tx.mu.Lock()
	defer tx.mu.Unlock()
	for _, r := range s.reads {
		r.located = true
	}
	fileOf := func(add txlog.Add) *txFile {
		path := store.Unescape(add.Path)
		if tx.byPath[path] == nil {
			tx.byPath[path] = &txFile{Add: add, seen: roaring64.New()}
			tx.files = append(tx.files, tx.byPath[path])
		}
		return tx.byPath[path]
	}
	for _, t := range s.targets {
		seen := slices.DeleteFunc([]*roaring64.Bitmap{t.matched, t.hit}, func(rows *roaring64.Bitmap) bool { return rows == nil })
		if len(seen) == 0 && !t.gone {
			continue
		}
		f := fileOf(t.Add)
		for _, rows := range seen {
			f.seen.Or(rows)
		}
		if t.gone || t.deleted != nil {
			f.gone, f.deleted, f.rows = t.gone, t.deleted, t.rows
			s.feed.revised = s.feed.revised || f.own
		}
	}
	for _, add := range s.adds {
		fileOf(add).own = true
	}
	for _, add := range s.readded {
		f := fileOf(add)
		f.Add, f.readded = add, true
	}
	for _, d := range s.domains {
		tx.domains = append(slices.DeleteFunc(tx.domains, func(earlier txlog.DomainMetadata) bool { return earlier.Domain == d.Domain }), d)
	}
	if tx.exclusive = tx.exclusive || s.exclusive; redefined {
		tx.defined = s.snap.Over(tx.base)
	}
	tx.feed.add(s.feed)
	tx.statements, tx.view = append(tx.statements, r), nil
}

// metrics returns what the statements that change rows have in common. In a merge's names,
// Target follows num.
func (s *statement) metrics(target string) map[string]int64 {
	return map[string]int64{
		"num" + target + "DeletionVectorsAdded":   s.vectors.added,
		"num" + target + "DeletionVectorsRemoved": s.vectors.removed,
		"num" + target + "DeletionVectorsUpdated": s.vectors.updated,

		"executionTimeMs": time.Since(s.began).Milliseconds(),
		"scanTimeMs":      s.finished.Sub(s.began).Milliseconds(),
		"rewriteTimeMs":   time.Since(s.finished).Milliseconds(),
	}
}
