package table

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// A sink writes a transaction's data files or change files. It can be closed many times.
type sink struct {
	ctx     context.Context
	tx      *Tx
	changes bool
	writer  *layout.Writer // nil until there are rows
}

// write takes rows of a table, which may end in its tracking columns.
func (s *sink) write(snap *txlog.Snapshot, b arrow.RecordBatch) error {
	if s.writer == nil {
		cfg, err := layout.WriterConfigOf(snap)
		if err != nil {
			return err
		}
		if cfg.MemoryLimit = s.tx.memoryLimit; s.changes {
			cfg = cfg.ForChanges()
		} else if int(b.NumCols()) > cfg.Schema.NumFields() {
			cfg = cfg.WithTracking(snap)
		}
		if s.writer, err = layout.NewWriter(s.ctx, s.tx.table.log.Store(), cfg); err != nil {
			return err
		}
	}
	return s.writer.Write(b)
}

// close returns the files written since the last time, which the transaction now answers for.
func (s *sink) close() ([]txlog.Add, error) {
	if s.writer == nil {
		return nil, nil
	}
	files, err := s.writer.Close()
	s.writer = nil
	s.tx.own(files)
	return files, err
}

func (s *sink) abort() {
	if s.writer != nil {
		s.writer.Abort()
	}
}
