package optimize_test

import (
	"context"
	"fmt"
	"maps"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store/faulty"
)

// work has an actor do some operations. A crash ends the round, so that a version's number has
// one meaning within it.
func (s *schedule) work(a *actor, operations int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; operations > 0 && !s.crashed; operations-- {
		if a.process == nil || !a.process.Alive() {
			a.table, a.process = nil, s.machine.Start(func(c faulty.Call) faulty.Fault { return s.hold(a, c) })
		}
		d := &deed{floor: s.model.acknowledged, version: -1, changed: -1}
		do := s.plan(a, d)
		a.excused = s.fullFor > 0
		d.note = fmt.Sprintf("%d.%d %s", a.id, len(s.trace), d.note)
		s.logf("%s", d.note)
		s.mu.Unlock()

		ctx := a.process.Context(s.ctx)
		if a.table == nil {
			a.table, d.err = table.Open(ctx, s.location)
		}
		if d.err == nil {
			d.err = do(ctx, a.table)
		}

		s.mu.Lock()
		d.excused = a.excused
		s.logf("%s: version %d, error %v", d.note, d.version, d.err)
		s.model.record(d)
		// An acknowledgement is most in doubt right after a fault, and before a later commit syncs it.
		if d.excused && d.err == nil && d.apply != nil && !s.crashed && a.luck.IntN(2) == 0 {
			s.logf("crash")
			s.crash()
		}
	}
	a.working = false
}

// plan chooses an operation, and describes it in d.
func (s *schedule) plan(a *actor, d *deed) tableFunc {
	switch n := a.choices.IntN(20); {
	case n < 10:
		return s.planWrite(a, d)
	case n < 17:
		return s.planUpkeep(a, d)
	}
	return s.planRead(a, d)
}

func (s *schedule) planWrite(a *actor, d *deed) tableFunc {
	r, id := a.choices, s.model.nextID
	s.model.nextID += 2
	rest := r.Int64N(4)
	where := table.SQL("id % 4 = ?", rest)
	// Each statement's model returns the rows that it deletes or updates.
	each := func(l ledger, change func(id int64)) (n int64) {
		for id := range l {
			if id%4 == rest {
				change(id)
				n++
			}
		}
		return n
	}
	insert := func(rows ledger) func(ledger) int64 {
		return func(l ledger) (replaced int64) {
			before := len(l)
			maps.Copy(l, rows)
			return int64(before + len(rows) - len(l))
		}
	}
	var write func(context.Context, *table.Table, table.WriteOption) (table.Result, error)
	switch r.IntN(8) {
	case 0:
		rows := ledger{id: 1, id + 1: 1}
		d.note, d.apply = fmt.Sprint("append ", rows), insert(rows)
		write = func(ctx context.Context, t *table.Table, note table.WriteOption) (table.Result, error) {
			return t.Append(ctx, rows.rows(), note)
		}
	case 1, 2: // All actors load the same batch, until one hears that it is in.
		d.batch = s.model.loaded + 1
		rows := ledger{1000 + d.batch: 1}
		d.note, d.apply = fmt.Sprint("load batch ", d.batch), insert(rows)
		write = func(ctx context.Context, t *table.Table, note table.WriteOption) (table.Result, error) {
			return t.Append(ctx, rows.rows(), note, table.AppVersion("loader", d.batch))
		}
	case 3, 4:
		d.note, d.apply = fmt.Sprint("delete ", rest), func(l ledger) int64 { return each(l, func(id int64) { delete(l, id) }) }
		write = func(ctx context.Context, t *table.Table, note table.WriteOption) (table.Result, error) {
			return t.Delete(ctx, where, note)
		}
	case 5:
		d.note, d.apply = fmt.Sprint("update ", rest), func(l ledger) int64 { return each(l, func(id int64) { l[id] = 2*l[id] + rest }) }
		write = func(ctx context.Context, t *table.Table, note table.WriteOption) (table.Result, error) {
			return t.Update(ctx, table.Set{"balance": table.SQL("2 * balance + ?", rest)}, where, note)
		}
	case 6:
		rows := ledger{rest: id, 500 + r.Int64N(2): id}
		d.note, d.apply = fmt.Sprint("upsert ", rows), insert(rows)
		write = func(ctx context.Context, t *table.Table, note table.WriteOption) (table.Result, error) {
			return t.Merge(ctx, rows.rows(), table.Upsert("id"), note)
		}
	default: // What it writes depends on every row, so any order but the log's shows.
		d.note, d.apply = fmt.Sprint("sum into ", id), func(l ledger) int64 { return insert(ledger{id: l.total()})(l) }
		write = func(ctx context.Context, t *table.Table, note table.WriteOption) (table.Result, error) {
			return t.Transact(ctx, func(tx *table.Tx) error { return appendSum(ctx, tx, id) }, note, table.Retries(int(rest)))
		}
	}
	return func(ctx context.Context, t *table.Table) error {
		res, err := write(ctx, t, table.UserMetadata(d.note))
		d.version, d.commits, d.changed, d.maintenance = res.Version, !res.Replayed, res.Deleted+res.Updated, res.Maintenance
		return err
	}
}

func appendSum(ctx context.Context, tx *table.Tx, id int64) error {
	snap, err := tx.Snapshot()
	if err != nil {
		return err
	}
	l, err := readLedger(ctx, snap)
	if err != nil {
		return err
	}
	return errorOf(tx.Append(ctx, ledger{id: l.total()}.rows()))
}

func (s *schedule) planUpkeep(a *actor, d *deed) tableFunc {
	switch r := a.choices; r.IntN(12) {
	case 0, 1, 2:
		opts := pick(r, optimize.Options{}, optimize.Options{Full: true}, optimize.Options{Purge: true})
		d.note = fmt.Sprintf("optimize, full %t, purge %t", opts.Full, opts.Purge)
		return optimizeLedger(opts)
	case 3, 4, 5:
		opts := optimize.VacuumOptions{Lite: r.IntN(4) == 0}
		d.note = fmt.Sprint("vacuum, lite ", opts.Lite)
		return func(ctx context.Context, t *table.Table) error {
			res, err := optimize.Vacuum(ctx, t, opts)
			d.vacuumed = len(res.Files)
			return err
		}
	case 6, 7, 8:
		d.note = "checkpoint"
		return checkpointLedger
	case 9:
		d.note = "alter"
		return alterLedger(table.SetProperty("owner", fmt.Sprint(len(s.trace))))
	}
	version, rows := s.model.choose(a.choices, d)
	d.note = fmt.Sprint("restore ", version)
	d.apply = func(l ledger) int64 {
		clear(l)
		maps.Copy(l, rows)
		return -1
	}
	return func(ctx context.Context, t *table.Table) error {
		old, err := t.Snapshot(ctx, table.AtVersion(version))
		if err != nil {
			return err
		}
		res, err := optimize.Restore(ctx, old, optimize.RestoreOptions{UserMetadata: d.note})
		if d.version, d.commits = res.Version, res.Differs; !res.Differs {
			d.saw = rows
		}
		return err
	}
}

func (s *schedule) planRead(a *actor, d *deed) tableFunc {
	if a.choices.IntN(2) == 0 {
		d.note = "scan"
		return func(ctx context.Context, t *table.Table) (err error) {
			d.saw, d.version, err = ledgerAt(ctx, t)
			return err
		}
	}
	version, rows := s.model.choose(a.choices, d)
	if a.choices.IntN(2) == 0 {
		d.note, d.floor = fmt.Sprint("scan of ", version), version
		return func(ctx context.Context, t *table.Table) (err error) {
			d.saw, d.version, err = ledgerAt(ctx, t, table.AtVersion(version))
			return err
		}
	}
	d.note = fmt.Sprint("feed after ", version)
	return func(ctx context.Context, t *table.Table) (err error) {
		d.saw, d.version, err = followFeed(ctx, t, rows, version)
		return err
	}
}
