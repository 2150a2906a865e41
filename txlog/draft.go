package txlog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Draft returns an empty snapshot of a table that is yet to be created, for
// writing its first files against. Its version is -1, and it is no base for
// [Log.Commit].
func (l *Log) Draft(p Protocol, m Metadata) (*Snapshot, error) {
	s := &Snapshot{log: l, version: -1, state: state{protocol: &p, metadata: &m}}
	s.segment.Store(&segment{replay: newReplay()})
	return s, s.seal()
}

// pending is a change of files that is not committed.
type pending struct {
	base    *Snapshot
	removed map[string]bool // by fileKey
	adds    []Add
}

// With returns s as a transaction sees it that has removed and added files. It is no
// base for [Log.Commit].
func (s *Snapshot) With(removes []Remove, adds []Add) *Snapshot {
	p := &pending{base: s, removed: make(map[string]bool, len(removes)), adds: adds}
	for _, r := range removes {
		p.removed[fileKey(r.Path, r.DeletionVector)] = true
	}
	return &Snapshot{log: s.log, version: s.version, anchor: s.anchor, state: s.state, pending: p}
}

// Over returns the files of base under the schema, properties and clustering of s, which an [Edit] made.
func (s *Snapshot) Over(base *Snapshot) *Snapshot {
	over := base.With(nil, nil)
	over.def, over.protocol, over.metadata, over.domains = s.def, s.protocol, s.metadata, s.domains
	return over
}

func (p *pending) files(ctx context.Context, yield func(*FileBatch, error) bool) {
	for b, err := range p.base.Files(ctx) {
		if err == nil && len(p.removed) > 0 {
			b = b.without(p.removed)
		}
		if (err != nil || b.Len() > 0) && !yield(b, err) || err != nil {
			return
		}
	}
	for part := range slices.Chunk(p.adds, fileBatchSize) {
		if !yield(BatchOf(part...), nil) {
			return
		}
	}
}

// BatchOf returns files in the form in which a snapshot yields them.
func BatchOf(adds ...Add) *FileBatch {
	b := &FileBatch{adds: make([]*Add, len(adds))}
	for i := range adds {
		b.adds[i] = &adds[i]
	}
	return b
}

// CheckProperties returns an error unless the table is as it would be had
// [NewTable] been given these properties, among others.
func (s *Snapshot) CheckProperties(properties map[string]string) error {
	wanted, err := checkProperties(properties)
	if err != nil {
		return err
	}
	p := s.def.protocol
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		want := wanted[key]
		have, ok := s.def.metadata.Configuration[key]
		switch feature, isFeature := strings.CutPrefix(key, prefixFeature); {
		case isFeature:
			ok = p.Supports(feature)
		case key == propMinReader:
			have = strconv.Itoa(p.MinReaderVersion)
			ok = have >= want
		case key == propMinWriter:
			have = strconv.Itoa(p.MinWriterVersion)
			ok = have >= want
		case strings.HasPrefix(key, "delta."):
			have = s.def.metadata.Configuration.text(key)
			ok = sameValue(have, want)
		default:
			ok = ok && have == want
		}
		if !ok {
			return fmt.Errorf("its property %s is %s, not %s", key, cmp.Or(have, "unset"), want)
		}
	}
	return nil
}
