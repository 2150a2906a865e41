package table

import (
	"errors"
	"maps"
	"strings"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

var errAutoPartitioned = errors.New("a table cannot be both partitioned and clustered: write its rows to one without partitions")

// ClusterBy sets the columns, four at most, by which large writes and package optimize order the
// table's rows. With none, they no longer do. It rewrites no file, but reads those that have no
// statistics for the columns. It ends [ClusterByAuto].
func ClusterBy(columns ...string) Change {
	return Change{"CLUSTER BY", "cluster by " + strings.Join(columns, ", "), nil, func(s *statement) error {
		if s.snap.Metadata().Configuration.ClusterByAuto() {
			if err := s.redefine(func(e *txlog.Edit) error { return e.UnsetProperty(txlog.PropertyClusterByAuto) }); err != nil {
				return err
			}
		}
		return s.cluster(columns)
	}}
}

// ClusterByAuto lets optimize.Auto choose and change the clustering columns, by the way the table
// is used. Until it does, they are the given ones, or without any those that the table has.
func ClusterByAuto(columns ...string) Change {
	return Change{"CLUSTER BY", "cluster automatically", map[string]string{txlog.PropertyClusterByAuto: "true"}, func(s *statement) error {
		if err := s.redefine(setClusterByAuto); err != nil || len(columns) == 0 {
			return err
		}
		return s.cluster(columns)
	}}
}

func setClusterByAuto(e *txlog.Edit) error {
	if len(e.Metadata.PartitionColumns) > 0 {
		return errAutoPartitioned
	}
	return e.SetProperty(txlog.PropertyClusterByAuto, "true")
}

func (s *statement) cluster(columns []string) error {
	order, err := layout.NewOrder(s.schema, columns)
	if err != nil {
		return err
	}
	before := s.snap
	old, _ := layout.OrderOf(before) // which this may be mending
	s.parameters = map[string]string{"oldClusteringColumns": strings.Join(old.Names(), ","), "newClusteringColumns": strings.Join(order.Names(), ",")}
	if err := s.redefine(func(e *txlog.Edit) error { return e.Cluster(order.Columns) }); err != nil || len(columns) == 0 {
		return err
	}
	// If the columns had no statistics so far, neither would the files of a concurrent write.
	s.exclusive = !maps.Equal(before.Metadata().Configuration, s.snap.Metadata().Configuration)
	return s.completeStats()
}

// completeStats has the commit add again each file that lacks statistics for a clustering column.
func (s *statement) completeStats() error {
	columns, err := s.snap.ClusteringColumns()
	if err != nil {
		return err
	}
	analyzer, err := layout.NewAnalyzer(s.store(), s.snap)
	if err != nil {
		return err
	}
	incomplete := analyzer.Incomplete(columns)
	err = arrays.Each(s.snap.Files(s.ctx), func(files *txlog.FileBatch) error {
		for i := range files.Len() {
			if incomplete(files.Stats(i)) {
				s.readded = append(s.readded, files.Add(i))
			}
		}
		return nil
	})
	if err != nil || s.readded == nil {
		return err
	}
	if s.exclusive = true; s.tx.changesRows() {
		return errors.New("files need statistics for it, so it must come before the transaction's changes of rows")
	}
	return parallel.For(len(s.readded), func(i int) (err error) {
		s.readded[i], err = analyzer.Analyze(s.ctx, s.readded[i])
		return err
	})
}
