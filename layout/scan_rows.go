package layout

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/parquet"
)

// A filePart turns a stretch of a row group into batches. For each, it masks
// deleted rows, runs the filter's steps, and reads the other columns only at
// the rows that are left.
type filePart struct {
	*dataFile
	*parquet.Part
	first int64 // the position in the file of the row group

	filter []partStep

	// The batch in hand.
	rows        parquet.Rows
	held        []arrow.Array // by column: its values at rows, or nil
	picks, kept []int32
}

type partStep struct {
	*step
	dictionary arrow.Array // set if the step was run on the distinct values of its column
	passes     []uint8     // then 1 for each that passed
}

func (p *filePart) read(ctx context.Context, emit func(Batch) error) error {
	defer p.Release()
	p.held = make([]arrow.Array, len(p.columns))
	result := arrays.UpTo[int](p.schema.NumFields())
	picks, kept := arrays.Get(4*parquet.MaxBatchRows), arrays.Get(4*parquet.MaxBatchRows)
	defer arrays.Put(picks)
	defer arrays.Put(kept)
	p.picks, p.kept = arrays.As[int32](picks), arrays.As[int32](kept)

	if err := p.prepareFilter(); err != nil {
		return fileError(p.path, err)
	}
	return fileError(p.path, p.Each(ctx, func(span parquet.Span) error {
		defer p.drop()
		if err := p.selectRows(span); err != nil || p.rows.Len() == 0 {
			return err
		}
		pages, schema, err := p.takePages()
		if err != nil {
			return err
		}
		batch, err := p.batch(schema, result)
		if err != nil {
			return err
		}
		return emit(Batch{batch, p.id, pages})
	}))
}

// prepareFilter does the work that need not be done for each row.
func (p *filePart) prepareFilter() error {
	for i := range p.steps {
		s := partStep{step: &p.steps[i]}
		if s.perFile {
			p.rows = parquet.Rows{Span: parquet.Span{End: 1}}
			err := p.evaluate(s)
			if p.drop(); err == nil && p.rows.Len() == 1 {
				continue
			}
		} else if len(s.columns) == 1 && s.Deterministic() && p.columns[s.columns[0]].tracking == notTracking {
			if err := p.judgeDictionary(&s); err != nil {
				return err
			}
		}
		p.filter = append(p.filter, s)
	}
	return nil
}

func (p *filePart) judgeDictionary(s *partStep) error {
	values, err := p.Dictionary(p.columns[s.columns[0]].field)
	if values == nil {
		return err
	}
	batch := array.NewRecordBatch(s.schema, []arrow.Array{values}, int64(values.Len()))
	defer batch.Release()
	// A value that raises an error may be in no row that reaches this step.
	if passed, err := s.Select(batch, p.kept[:0]); err == nil {
		s.dictionary, s.passes = values, make([]uint8, values.Len())
		for _, code := range passed {
			s.passes[code] = 1
		}
	}
	return nil
}

func (p *filePart) selectRows(span parquet.Span) error {
	p.rows = parquet.Rows{Span: span}
	if p.deleted != nil {
		p.rows.Picks = liveRows(p.picks, p.deleted, p.first+int64(span.Start), span.End-span.Start)
	} else if p.only != nil {
		p.rows.Picks = rowsAmong(p.picks[:0], p.only, p.first+int64(span.Start), span.End-span.Start)
	}
	for i := 0; i < len(p.filter) && p.rows.Len() > 0; i++ {
		s := &p.filter[i]
		if s.dictionary != nil && p.held[s.columns[0]] == nil {
			codes, err := p.Codes(p.rows, p.columns[s.columns[0]].field)
			if err != nil {
				return err
			}
			if codes != nil {
				p.lookUp(s, codes)
				continue
			}
			s.dictionary = nil
		}
		if err := p.evaluate(*s); err != nil {
			return err
		}
	}
	return nil
}

func (p *filePart) evaluate(s partStep) error {
	batch, err := p.batch(s.schema, s.columns)
	if err != nil {
		return err
	}
	defer batch.Release()
	kept, err := s.Select(batch, p.kept[:0])
	if err != nil {
		return err
	}
	p.narrow(kept, s.step)
	return nil
}

func (p *filePart) lookUp(s *partStep, codes []int32) {
	kept, passes, n := p.kept[:len(codes)], s.passes, 0
	for i, code := range codes {
		kept[n] = int32(i)
		n += int(passes[code])
	}
	p.narrow(kept[:n], s.step)
	if column := s.columns[0]; n > 0 && p.columns[column].lastUse > s.index {
		for i, row := range kept[:n] {
			codes[i] = codes[row]
		}
		p.held[column] = arrays.Take(s.dictionary, codes[:n])
	}
}

// narrow keeps some of the rows in hand after a step, given by their indexes
// among them.
func (p *filePart) narrow(kept []int32, after *step) {
	if len(kept) == p.rows.Len() {
		return
	}
	for i, a := range p.held {
		if a == nil {
			continue
		}
		if p.held[i] = nil; len(kept) > 0 && p.columns[i].lastUse > after.index {
			p.held[i] = arrays.Take(a, kept)
		}
		a.Release()
	}
	if p.rows.Picks == nil {
		p.rows.Picks = p.picks[:copy(p.picks, kept)]
		return
	}
	picks := p.rows.Picks
	for i, row := range kept {
		picks[i] = picks[row]
	}
	p.rows.Picks = picks[:len(kept)]
}

// batch returns columns at the rows in hand, reading those not yet held.
func (p *filePart) batch(schema *arrow.Schema, columns []int) (arrow.RecordBatch, error) {
	var missing, fields []int
	for _, i := range columns {
		switch c := &p.columns[i]; {
		case p.held[i] != nil:
		case c.partition >= 0:
			p.held[i] = arrays.Repeat(p.values[c.partition], 0, p.rows.Len())
		case c.field < 0:
			p.held[i] = p.positions()
		default:
			missing, fields = append(missing, i), append(fields, c.field)
		}
	}
	read, err := p.Read(p.rows, fields...)
	if err != nil {
		return nil, err
	}
	for j, i := range missing {
		if p.held[i] = read[j]; p.columns[i].tracking != notTracking {
			p.held[i] = p.withDefaults(read[j], p.columns[i].tracking)
		}
	}
	values := make([]arrow.Array, len(columns))
	for j, i := range columns {
		values[j] = p.held[i]
	}
	return array.NewRecordBatch(schema, values, int64(p.rows.Len())), nil
}

func (p *filePart) positions() arrow.Array {
	positions, buf := arrays.Alloc[int64](p.rows.Len())
	for i := range positions {
		positions[i] = int64(FirstPosition(p.id)) + p.place(i)
	}
	return arrays.Make(arrow.PrimitiveTypes.Int64, len(positions), []*memory.Buffer{nil, buf})
}

// place returns where in the file one of the rows in hand is.
func (p *filePart) place(i int) int64 {
	if p.rows.Picks != nil {
		i = int(p.rows.Picks[i])
	}
	return p.first + int64(p.rows.Start+i)
}

func (p *filePart) drop() {
	arrays.Release(p.held)
	clear(p.held)
}
