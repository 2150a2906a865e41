package txlog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Snapshot is a table at one version. It never changes and is safe for
// concurrent use. What its methods return is shared, and must not be modified.
type Snapshot struct {
	log     *Log
	version int64
	anchor  entry // the newest file it was made from
	state

	// Any segment of the version will do, so a better one may take its place.
	segment atomic.Pointer[segment]
	counted atomic.Pointer[totals] // by a checkpoint, where state has none

	sighting atomic.Pointer[sighting] // the last, in a distant store

	pending *pending // see With
}

// Version returns the snapshot's version.
func (s *Snapshot) Version() int64 { return s.version }

// Protocol returns the table's protocol.
func (s *Snapshot) Protocol() Protocol { return s.def.protocol }

// Metadata returns the table's metadata.
func (s *Snapshot) Metadata() Metadata { return s.def.metadata }

// Schema returns the table's schema.
func (s *Snapshot) Schema() *Schema { return s.def.schema }

// ArrowSchemas returns [Schema.Arrow], and [Schema.PhysicalArrow] for the
// table's column mapping. They stay the same pointers until the metadata changes.
func (s *Snapshot) ArrowSchemas() (logical, physical *arrow.Schema) {
	return s.def.logical, s.def.physical
}

// ColumnMapping returns the mode in force, which is [MappingNone] unless the
// protocol supports another.
func (s *Snapshot) ColumnMapping() ColumnMapping { return s.def.mapping }

// CheckWrite returns an [UnsupportedError] if Silt cannot write the table.
// [Log.Commit] checks this too; asking first spares writing the data.
func (s *Snapshot) CheckWrite() error { return s.def.unwritable }

// AppendOnly reports whether rows may only be added.
func (s *Snapshot) AppendOnly() bool { return s.def.active("appendOnly") }

// ChangeDataFeed reports whether a commit that changes rows must write change files.
func (s *Snapshot) ChangeDataFeed() bool { return s.def.active("changeDataFeed") }

// DeletionVectors reports whether new deletion vectors may be written.
func (s *Snapshot) DeletionVectors() bool { return s.def.active("deletionVectors") }

// AppVersion returns the version that an application last committed, unless
// delta.setTransactionRetentionDuration has let it expire.
func (s *Snapshot) AppVersion(appID string) (version int64, ok bool) {
	txn, ok := s.txns[appID]
	if !ok || s.expired(txn, time.Now()) {
		return 0, false
	}
	return txn.Version, true
}

func (s *Snapshot) expired(txn Txn, now time.Time) bool {
	retention := s.def.metadata.Configuration.retention(propTxnRetention)
	return txn.LastUpdated != 0 && now.Sub(time.UnixMilli(txn.LastUpdated)) > retention
}

// Domain returns the configuration of a metadata domain.
func (s *Snapshot) Domain(name string) (configuration string, ok bool) {
	configuration, ok = s.domains[name]
	return configuration, ok
}

// Timestamp returns when the version was committed: its in-commit timestamp if
// the table has those, and otherwise the time of its file.
func (s *Snapshot) Timestamp(ctx context.Context) (time.Time, error) {
	if s.pending != nil {
		return s.pending.base.Timestamp(ctx)
	}
	if s.def.active("inCommitTimestamp") && s.anchor.name == commitName(s.version) {
		return s.log.inCommitTime(ctx, s.anchor)
	}
	info, err := s.log.store.Stat(ctx, s.anchor.name)
	return info.ModTime.Truncate(time.Millisecond).UTC(), err
}

// next returns the snapshot one commit later. It must be sealed before use.
func (s *Snapshot) next(e entry, c *chunk) *Snapshot {
	n := &Snapshot{log: s.log, version: e.version, anchor: e, state: s.state}
	if counted := s.counted.Load(); counted != nil {
		n.totals = counted
	}
	if len(c.Txns) > 0 {
		n.txns = maps.Clone(n.txns)
	}
	if len(c.Domains) > 0 {
		n.domains = maps.Clone(n.domains)
	}
	n.apply(c)
	seg := *s.segment.Load()
	seg.last, seg.anchor = &link{e, seg.last}, e
	n.segment.Store(&seg)
	return n
}

// seal checks that the state is whole and readable. Versions on the way to a
// snapshot need not be.
func (s *Snapshot) seal() error {
	if s.def != nil {
		return nil
	}
	err := s.check(s.anchor.name)
	if err != nil {
		return err
	}
	if s.def, err = define(*s.protocol, *s.metadata); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return &CorruptError{File: s.anchor.name, Err: err}
	}
	return err
}

// liveActions returns the state as the actions that would rebuild it.
func (s *Snapshot) liveActions(now time.Time) Actions {
	a := Actions{Protocol: s.protocol, Metadata: s.metadata, Txns: []Txn{}, Domains: []DomainMetadata{}}
	for _, id := range slices.Sorted(maps.Keys(s.txns)) {
		if txn := s.txns[id]; !s.expired(txn, now) {
			a.Txns = append(a.Txns, txn)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.domains)) {
		a.Domains = append(a.Domains, DomainMetadata{Domain: name, Configuration: s.domains[name]})
	}
	return a
}

// state is all of a version but its files.
type state struct {
	protocol *Protocol
	metadata *Metadata
	def      *definition // nil from a change of those two until seal
	txns     map[string]Txn
	domains  map[string]string
	totals   *totals // nil if unknown
}

func (s *state) apply(c *chunk) {
	if c.Protocol != nil {
		s.protocol, s.def = c.Protocol, nil
	}
	if c.Metadata != nil {
		s.metadata, s.def = c.Metadata, nil
	}
	for _, txn := range c.Txns {
		s.txns = orEmpty(s.txns)
		s.txns[txn.AppID] = txn
	}
	for _, d := range c.Domains {
		if s.domains = orEmpty(s.domains); d.Removed {
			delete(s.domains, d.Domain)
		} else {
			s.domains[d.Domain] = d.Configuration
		}
	}
	s.totals = s.totals.after(c)
}

func (s *state) check(file string) error {
	if s.protocol == nil {
		return &CorruptError{File: file, Err: errors.New("the table has no protocol action at this version")}
	}
	if s.metadata == nil {
		return &CorruptError{File: file, Err: errors.New("the table has no metaData action at this version")}
	}
	return nil
}
