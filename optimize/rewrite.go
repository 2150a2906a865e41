package optimize

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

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

func (g *group) totals() (rows, bytes int64) {
	for _, f := range g.files {
		rows, bytes = rows+f.rows, bytes+f.Size
	}
	return rows, bytes
}

// rewrite writes the new files of a group, holding about limit bytes of rows at most.
func (s *step) rewrite(ctx context.Context, g *group, limit int64) error {
	cfg, err := layout.WriterConfigOf(s.snap)
	if err != nil {
		return err
	}
	cfg = cfg.WithTracking(s.snap)
	cfg.Order = layout.Order{} // sorting here can learn the ranks without holding the rows
	if s.snap.DeletionVectors() {
		g.moves = newMoves(limit)
	}
	columns := make([][]string, cfg.Schema.NumFields())
	for i, f := range cfg.Schema.Fields() {
		columns[i] = []string{f.Name}
	}
	rows := s.read(ctx, g, layout.ScanConfig{Columns: columns, Positions: g.moves != nil})
	if g.sorted {
		sorter := layout.NewSorter(s.order)
		if err := arrays.Each(s.read(ctx, g, layout.ScanConfig{Columns: s.order.Columns}), sorter.Show); err != nil {
			return err
		}
		rows = sorter.Sort(ctx, rows, limit)
	}
	if g.moves != nil {
		rows = arrays.Map(rows, g.moves.record)
	}

	w, err := layout.NewWriter(ctx, s.log.Store(), cfg)
	if err != nil {
		return err
	}
	missing, _ := g.totals()
	err = arrays.Each(rows, func(b arrow.RecordBatch) error {
		missing -= b.NumRows()
		return w.Write(b)
	})
	if err == nil && missing != 0 {
		err = fmt.Errorf("the log counts %d rows more than are in %s and the files beside it: analyze the table to correct that", missing, g.files[0].Path)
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

func (s *step) read(ctx context.Context, g *group, cfg layout.ScanConfig) arrays.Batches {
	scanner, err := layout.NewScanner(s.log.Store(), s.snap, cfg)
	if err != nil {
		return arrays.Failure[arrow.RecordBatch](err)
	}
	files := make([]layout.Slice, len(g.files))
	for i, f := range g.files {
		files[i] = layout.Slice{Add: f.Add, ID: i}
	}
	return layout.Unlabeled(scanner.ReadSlices(ctx, arrays.Sequence(files)))
}
