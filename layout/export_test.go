package layout

// SetRowGroupRows lets a test fill a row group with few rows.
func (w *Writer) SetRowGroupRows(n int) { w.files.options.RowGroupRows = n }

// Settle waits until the rows so far are encoded, and so until the writer has learnt from them.
func (w *Writer) Settle() error {
	for _, p := range w.partitions.all {
		if p.open != nil {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}
