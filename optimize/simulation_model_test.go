package optimize_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

// A simulationModel is the table as it would be had the commits run one by one, in the log's order.
type simulationModel struct {
	versions     []modelVersion // up to the last round
	deeds        []*deed        // of this round
	acknowledged int64          // the highest version that an actor was told has its write
	loaded       int64          // the highest batch that one was told is in
	earliest     int64          // that the log holds
	nextID       int64
}

type modelVersion struct {
	rows   ledger
	loaded int64
	time   time.Time
}

// A deed is an operation, and what its actor was told.
type deed struct {
	note    string             // unique, and the user metadata of its commit
	apply   func(ledger) int64 // what it does to the rows, if anything, and how many it changes
	batch   int64              // its app version, if any
	floor   int64              // it must not see an earlier version
	expired bool               // it needs a version that may be past the retention
	excused bool               // it met a fault

	err, maintenance error
	version          int64 // that it made or saw; -1 if it does not tell
	commits          bool
	changed          int64
	saw              ledger
	vacuumed         int

	landed []int64 // the versions that have its note
}

func (m *simulationModel) record(d *deed) {
	m.deeds = append(m.deeds, d)
	if d.err == nil {
		if m.loaded = max(m.loaded, d.batch); d.commits || d.batch > 0 {
			m.acknowledged = max(m.acknowledged, d.version)
		}
	}
}

// retained reports whether a version is promised to be readable at a time.
func (m *simulationModel) retained(version int64, at time.Time) bool {
	next := int(version) + 1
	return next == len(m.versions) || at.Sub(m.versions[next].time) < simulatedRetention
}

// choose returns a recent version for a deed to go back to.
func (m *simulationModel) choose(r *rand.Rand, d *deed) (int64, ledger) {
	version := int64(len(m.versions) - 1 - r.IntN(min(len(m.versions), 4)))
	d.expired = !m.retained(version, time.Now().Add(maxStall+time.Hour))
	return version, m.versions[version].rows
}

// audit brings the model up to the log, and holds what the actors were told against it.
func (s *schedule) audit() error {
	m := &s.model
	t, err := table.Open(s.ctx, s.location)
	if err != nil {
		return fmt.Errorf("the table does not open: %w", err)
	}
	rows, latest, err := ledgerAt(s.ctx, t)
	if err != nil {
		return fmt.Errorf("the latest version is unreadable: %w", err)
	}
	if latest < m.acknowledged || latest+1 < int64(len(m.versions)) && !s.crashed {
		return fmt.Errorf("a commit is lost: the log ends at version %d", latest)
	}
	m.versions = m.versions[:min(len(m.versions), int(latest)+1)]
	var commits []table.Commit
	for c, err := range t.History(s.ctx) {
		if err != nil {
			return fmt.Errorf("the history is unreadable: %w", err)
		} else if c.Version < int64(len(m.versions)) {
			break
		}
		commits = append(commits, c)
	}
	for _, c := range slices.Backward(commits) {
		s.logf("version %d is %s %s", c.Version, c.Operation, c.UserMetadata)
		if err := m.follow(c); err != nil {
			return err
		}
	}
	if int(latest)+1 != len(m.versions) {
		return fmt.Errorf("the history ends at version %d, and the table at %d", len(m.versions)-1, latest)
	}
	if want := m.versions[latest].rows; !maps.Equal(rows, want) {
		return fmt.Errorf("wrong rows at version %d: %v, want %v", latest, rows, want)
	}
	for _, d := range m.deeds {
		if err := m.judge(d, s.crashed); err != nil {
			return fmt.Errorf("%s: %w", d.note, err)
		}
		s.totals.count(d)
	}
	s.totals.commits += len(commits)
	m.deeds = nil

	earliest, _, err := t.Log().Retained(s.ctx)
	if earliest > m.earliest {
		s.totals.cleanups++
	}
	m.earliest = earliest
	return err
}

// follow adds a version. One without a note is upkeep, and must leave the rows alone.
func (m *simulationModel) follow(c table.Commit) error {
	if c.Version != int64(len(m.versions)) {
		return fmt.Errorf("a commit is lost: the history lacks version %d", len(m.versions))
	}
	v := m.versions[c.Version-1]
	if v.time = c.Timestamp; c.UserMetadata != "" {
		i := slices.IndexFunc(m.deeds, func(d *deed) bool { return d.note == c.UserMetadata })
		if i < 0 {
			return fmt.Errorf("version %d is of an earlier round: %s", c.Version, c.UserMetadata)
		}
		d := m.deeds[i]
		if d.landed = append(d.landed, c.Version); len(d.landed) > 1 || d.batch > 0 && d.batch <= v.loaded {
			return fmt.Errorf("%s: applied twice, the second time as version %d", d.note, c.Version)
		}
		v.rows, v.loaded = maps.Clone(v.rows), max(v.loaded, d.batch)
		if changed := d.apply(v.rows); d.err == nil && changed != d.changed {
			return fmt.Errorf("%s: wrong rows changed: %d, want %d", d.note, d.changed, changed)
		}
	}
	m.versions = append(m.versions, v)
	return nil
}

func (m *simulationModel) judge(d *deed, crashed bool) error {
	if d.err != nil {
		switch {
		case len(d.landed) > 0 && !errors.Is(d.err, table.ErrOutcomeUnknown):
			return fmt.Errorf("committed as version %d despite the error %w", d.landed[0], d.err)
		case d.excused, d.expired, errors.Is(d.err, table.ErrConflict), errors.Is(d.err, optimize.ErrVacuumRunning):
			return nil
		}
		return fmt.Errorf("failed for no reason: %w", d.err)
	}
	switch {
	case d.maintenance != nil && !d.excused:
		return fmt.Errorf("its maintenance failed for no reason: %w", d.maintenance)
	case d.commits && !slices.Equal(d.landed, []int64{d.version}):
		return fmt.Errorf("a commit is lost: acknowledged as version %d, and found at %v", d.version, d.landed)
	case !d.commits && len(d.landed) > 0:
		return fmt.Errorf("committed as version %d, although it said that it had not", d.landed[0])
	case d.version < 0:
		return nil
	case d.version < d.floor:
		return fmt.Errorf("saw version %d after %d was acknowledged", d.version, d.floor)
	case d.version >= int64(len(m.versions)) && crashed:
		return nil // it saw a commit that was not yet durable, and that nobody was promised
	case d.version >= int64(len(m.versions)):
		return fmt.Errorf("a commit is lost: it saw version %d", d.version)
	case d.batch > m.versions[d.version].loaded:
		return fmt.Errorf("taken for a replay, although version %d lacks the batch", d.version)
	case d.saw != nil && !maps.Equal(d.saw, m.versions[d.version].rows):
		return fmt.Errorf("wrong rows at version %d: %v, want %v", d.version, d.saw, m.versions[d.version].rows)
	}
	return nil
}

// finalAudit reads every earlier version within the retention, and runs the checker.
func (s *schedule) finalAudit() error {
	t, err := table.Open(s.ctx, s.location)
	if err != nil {
		return err
	}
	for version, want := range s.model.versions[:len(s.model.versions)-1] {
		if !s.model.retained(int64(version), time.Now()) {
			continue
		}
		if rows, _, err := ledgerAt(s.ctx, t, table.AtVersion(int64(version))); err != nil {
			return fmt.Errorf("version %d is retained but unreadable: %w", version, err)
		} else if !maps.Equal(rows, want.rows) {
			return fmt.Errorf("wrong rows at version %d: %v, want %v", version, rows, want.rows)
		}
	}
	return findHarm(s.ctx, s.location)
}
