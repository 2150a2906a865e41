package txlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// operationRestore names the commit that brings back an earlier version.
const operationRestore = "RESTORE"

// BeginRestore returns the transaction that gives s the schema, properties and clustering of an
// earlier version, for the caller to add the files to. The protocol stays, and so does whatever
// counts what has been handed out: identity values, column ids, row ids, commit times and app
// versions.
func (s *Snapshot) BeginRestore(ctx context.Context, to *Snapshot) (Transaction, error) {
	tx := Transaction{Operation: operationRestore}
	if to.log != s.log || to.pending != nil {
		return tx, errors.New("the snapshot to restore belongs to another Log, or to a transaction")
	}
	if err := cmp.Or(s.CheckWrite(), s.log.confirm(ctx, to)); err != nil {
		return tx, err
	}
	m, err := s.def.restoredMetadata(to.def)
	if err != nil {
		return tx, err
	}
	d, err := define(s.def.protocol, m)
	if err != nil {
		return tx, err
	}
	if err := cmp.Or(d.unwritable, d.checkMeansAs(to.def)); err != nil {
		return tx, err
	}
	if !d.sameMetadata(s.def) {
		tx.Metadata = &m
	}
	tx.Domains, err = s.restoredClustering(to)
	return tx, err
}

func (d *definition) restoredMetadata(to *definition) (Metadata, error) {
	m, now := to.metadata, d.metadata.Configuration
	props := orEmpty(maps.Clone(m.Configuration))
	m.ID, m.CreatedTime, m.Configuration = d.metadata.ID, d.metadata.CreatedTime, props

	kept := []string{propICT, propICTVersion, propICTTimestamp, propRowTrackingPaused}
	if now.flag(propRowTracking) || now.flag(propRowTrackingPaused) || !d.protocol.Supports("rowTracking") {
		kept = append(kept, propRowTracking)
	}
	for _, key := range []string{propRowIDColumn, propRowVersionColumn} {
		if props[key] == "" { // or else the old files hold their ids under that name
			kept = append(kept, key)
		}
	}
	if id := intBetween(0, math.MaxInt64); property(now, propMaxColumnID, id) > property(props, propMaxColumnID, id) {
		kept = append(kept, propMaxColumnID)
	}
	for _, key := range kept {
		delete(props, key)
		if value, ok := now[key]; ok {
			props[key] = value
		}
	}
	var err error
	m.SchemaString, err = d.restoredSchema(to)
	return m, err
}

// restoredSchema returns that of an earlier definition, with identities as far on as they are in d.
func (d *definition) restoredSchema(to *definition) (string, error) {
	if len(to.rules.Identities) == 0 {
		return to.metadata.SchemaString, nil
	}
	schema, err := to.schema.clone()
	if err != nil {
		return "", err
	}
	for i := range schema.Fields {
		f := &schema.Fields[i]
		j := slices.IndexFunc(d.schema.Fields, func(g Field) bool { return d.physicalName(&g) == to.physicalName(f) })
		if j < 0 {
			j = d.schema.index(f.Name) // a replaced table has new physical names
		}
		then, ok := to.rules.Identities[f.Name]
		if !ok || j < 0 {
			continue
		}
		now := d.rules.Identities[d.schema.Fields[j].Name]
		sameSeries := now.Last != nil && now.Start == then.Start && now.Step == then.Step
		if sameSeries && (then.Last == nil || cmp.Compare(*now.Last, *then.Last) == cmp.Compare(then.Step, 0)) {
			f.set(keyIdentityLast, *now.Last)
		}
	}
	text, err := schema.MarshalJSON()
	return string(text), err
}

// checkMeansAs refuses restored metadata that would mean something else under today's protocol.
func (d *definition) checkMeansAs(to *definition) error {
	for _, f := range features {
		if f.use == nil || f.name == "inCommitTimestamp" || f.name == "rowTracking" {
			continue
		}
		if d.active(f.name) != to.active(f.name) {
			return fmt.Errorf("that version calls for %s (%s), which only one of its protocol and today's supports: copy its rows to a new table instead",
				f.name, f.use(to.metadata.Configuration, to.schema))
		}
	}
	return nil
}

// sameMetadata overlooks how each engine spells a schema.
func (d *definition) sameMetadata(other *definition) bool {
	a, b := d.metadata, other.metadata
	ours, errOurs := d.schema.MarshalJSON()
	theirs, errTheirs := other.schema.MarshalJSON()
	return errOurs == nil && errTheirs == nil && bytes.Equal(ours, theirs) && a.Name == b.Name && a.Description == b.Description &&
		slices.Equal(a.PartitionColumns, b.PartitionColumns) && maps.Equal(a.Configuration, b.Configuration)
}

func (s *Snapshot) restoredClustering(to *Snapshot) ([]DomainMetadata, error) {
	now, errNow := s.ClusteringColumns()
	then, errThen := to.ClusteringColumns()
	if err := cmp.Or(errNow, errThen); err != nil || slices.EqualFunc(now, then, slices.Equal) {
		return nil, err
	}
	// A table with the feature must have the domain, so none is an empty list, as in Spark.
	text := cmp.Or(to.domains[domainClustering], `{"clusteringColumns":[]}`)
	return []DomainMetadata{{Domain: domainClustering, Configuration: text}}, nil
}
