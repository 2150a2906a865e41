package optimize

import (
	"context"
	"fmt"
	"iter"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// A group is files of one partition whose rows go into new files together.
type group struct {
	files  []*file
	sorted bool

	adds  []txlog.Add
	moves *moves // nil where the table has no deletion vectors
}

func (g *group) size() (bytes int64) {
	for _, f := range g.files {
		bytes += f.Size
	}
	return bytes
}

// rewrite writes the new files of a group, holding about limit bytes of rows at most.
func (s *step) rewrite(ctx context.Context, g *group, limit int64) error {
	cfg, err := layout.WriterConfigOf(s.snap)
	if err != nil {
		return err
	}
	cfg = cfg.WithTracking(s.snap)
	cfg.Order = layout.Order{} // sorting here can learn the ranks without holding the rows
	if s.order.Z {
		// Without statistics, the order would skip no file.
		cfg.ExtraStats = append(cfg.ExtraStats, s.order.Columns...)
	} else if len(g.files) == 1 {
		cfg.ExtraStats = append(cfg.ExtraStats, layout.ZOrderColumns(cfg.Schema, g.files[0].Add)...)
	}
	if s.snap.DeletionVectors() {
		g.moves = newMoves(limit)
	}
	columns := make([][]string, cfg.Schema.NumFields())
	for i, f := range cfg.Schema.Fields() {
		columns[i] = []string{f.Name}
	}
	w, err := layout.NewWriter(ctx, s.log.Store(), cfg)
	if err != nil {
		return err
	}
	scan := layout.ScanConfig{Columns: columns, Positions: g.moves != nil}
	if g.sorted {
		err = s.writeSorted(ctx, g, scan, w, limit)
	} else {
		err = s.writeInOrder(ctx, g, scan, w)
	}
	if err != nil {
		w.Abort()
		return err
	}
	if g.adds, err = w.Close(); g.sorted {
		s.order.MarkCube(g.adds)
	} else if len(g.files) == 1 {
		layout.KeepCube(g.files[0].Add, g.adds)
	}
	return err
}

func (s *step) writeSorted(ctx context.Context, g *group, scan layout.ScanConfig, w *layout.Writer, limit int64) error {
	sorter := layout.NewSorter(s.order)
	if err := arrays.Each(layout.Unlabeled(s.read(ctx, g, layout.ScanConfig{Columns: s.order.Columns})), sorter.Show); err != nil {
		return err
	}
	rows := sorter.Sort(ctx, layout.Unlabeled(s.read(ctx, g, scan)), limit)
	if g.moves != nil {
		rows = arrays.Map(rows, g.moves.record)
	}
	return arrays.Each(rows, w.Write)
}

// writeInOrder keeps the order of the rows, which lets pages pass through undecoded.
func (s *step) writeInOrder(ctx context.Context, g *group, scan layout.ScanConfig, w *layout.Writer) error {
	scan.PagesFor = w
	return arrays.Each(s.read(ctx, g, scan), func(b layout.Batch) (err error) {
		if g.moves != nil {
			if b.RecordBatch, err = g.moves.record(b.RecordBatch); err != nil {
				return err
			}
			defer b.Release()
		}
		return w.WriteBatch(b)
	})
}

// read yields the rows of a group. It fails if the log miscounts those of a file, since deletes are
// carried over by that count.
func (s *step) read(ctx context.Context, g *group, cfg layout.ScanConfig) iter.Seq2[layout.Batch, error] {
	scanner, err := layout.NewScanner(s.log.Store(), s.snap, cfg)
	if err != nil {
		return arrays.Failure[layout.Batch](err)
	}
	files := make([]layout.Slice, len(g.files))
	for i, f := range g.files {
		files[i] = layout.Slice{Add: f.Add, ID: i}
	}
	return func(yield func(layout.Batch, error) bool) {
		found := make([]int64, len(g.files))
		for b, err := range scanner.ReadSlices(ctx, arrays.Sequence(files)) {
			if err == nil {
				found[b.ID] += b.NumRows()
			}
			if !yield(b, err) || err != nil {
				return
			}
		}
		for i, f := range g.files {
			if found[i] != f.rows {
				yield(layout.Batch{}, fmt.Errorf("%s has %d rows, but the log counts %d: analyze the table to correct that", f.Path, found[i], f.rows))
				return
			}
		}
	}
}
