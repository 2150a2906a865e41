package txlog

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/siltlake/silt/internal/suggest"
)

// An Edit is a change in the making to a table's schema and properties. It keeps to the
// protocol's rules; whether the table's rows and expressions allow a change is for its
// caller to check.
type Edit struct {
	Metadata Metadata
	Schema   *Schema

	from    *Snapshot
	domains map[string]string
}

// Edit starts a change to the table as it is at s.
func (s *Snapshot) Edit() (*Edit, error) {
	e := &Edit{Metadata: s.def.metadata, from: s, domains: s.domains}
	e.Metadata.Configuration = orEmpty(maps.Clone(e.Metadata.Configuration))
	e.Metadata.PartitionColumns = slices.Clone(e.Metadata.PartitionColumns)
	var err error
	e.Schema, err = s.def.schema.clone()
	return e, err
}

// SetProperty checks and sets a property, as for [NewTable].
func (e *Edit) SetProperty(key, value string) error {
	checked, err := checkProperties(map[string]string{key: value})
	for key := range checked {
		e.deleteProperty(key)
	}
	maps.Copy(e.Metadata.Configuration, checked)
	return err
}

// UnsetProperty removes a property that the table has.
func (e *Edit) UnsetProperty(key string) error {
	if _, err := checkProperties(map[string]string{key: ""}); errors.Is(err, errManaged) || strings.HasPrefix(strings.ToLower(key), prefixConstraint) {
		return fmt.Errorf("property %s cannot be unset: the table maintains it, or it is a constraint to drop", key)
	}
	if !e.deleteProperty(key) {
		return fmt.Errorf("the table has no property %s%s", key, suggest.Question(key, slices.Sorted(maps.Keys(e.Metadata.Configuration))))
	}
	return nil
}

func (e *Edit) deleteProperty(key string) (found bool) {
	maps.DeleteFunc(e.Metadata.Configuration, func(have, _ string) bool {
		same := have == key || strings.HasPrefix(strings.ToLower(key), "delta.") && strings.EqualFold(have, key)
		found = found || same
		return same
	})
	return found
}

// Finish returns the table as the edit leaves it, with the lowest protocol that serves it. As
// with [Snapshot.With], that is no base for a commit; its metadata and protocol go into one.
//
// If it turns on row tracking, that commit must add again each file that has no row ids.
func (e *Edit) Finish() (*Snapshot, error) {
	m, before := e.Metadata, e.from.def
	if err := errors.Join(checkNames(e.Schema), e.checkMapping()); err != nil {
		return nil, err
	}
	if was := before.metadata.Configuration; m.Configuration[propStatsColumns] != was[propStatsColumns] {
		if err := checkStatsColumns(e.Schema, m); err != nil {
			return nil, err
		}
	}
	p, err := e.protocol()
	if err != nil {
		return nil, err
	}
	if !m.Configuration.flag(propICT) {
		delete(m.Configuration, propICTVersion)
		delete(m.Configuration, propICTTimestamp)
	}
	if m.Configuration.flag(propRowTracking) && m.Configuration.flag(propRowTrackingPaused) {
		return nil, fmt.Errorf("row tracking cannot be on while %s is true", propRowTrackingPaused)
	}
	// Files from before column mapping know their columns by the names of today.
	d, err := complete(p, m, e.Schema, before.mapping == MappingNone)
	if err != nil {
		return nil, err
	}
	edited := Snapshot{state: state{def: d, protocol: &d.protocol, metadata: &d.metadata, domains: e.domains}}
	return edited.Over(e.from), nil
}

// protocol returns the one that the edit needs. It must not put into force a rule that the old
// one ignored, and that existing rows therefore need not meet.
func (e *Edit) protocol() (Protocol, error) {
	before := e.from.def
	if e.onlyUnsets() {
		return before.protocol, nil
	}
	p, err := raiseProtocol(before, e.Metadata.Configuration, e.Schema)
	if err != nil {
		return p, err
	}
	for _, name := range []string{"invariants", "checkConstraints", "generatedColumns", "identityColumns", "rowTracking"} {
		use := findFeature(name).use
		where := use(before.metadata.Configuration, before.schema)
		if where != "" && !before.protocol.Supports(name) && p.Supports(name) && use(e.Metadata.Configuration, e.Schema) != "" {
			return p, fmt.Errorf("the table's protocol lacks %s, so its rows may not comply (%s): remove that first, and add it again if it is wanted", name, where)
		}
	}
	return p, nil
}

func (e *Edit) onlyUnsets() bool {
	was, now := e.from.def.metadata.Configuration, e.Metadata.Configuration
	for key, value := range now {
		if old, ok := was[key]; !ok || old != value {
			return false
		}
	}
	return len(now) < len(was) && reflect.DeepEqual(e.Schema.Fields, e.from.def.schema.Fields)
}

func (e *Edit) checkMapping() error {
	was, now := e.from.def.mapping, ColumnMapping(strings.ToLower(e.Metadata.Configuration.text(propColumnMapping)))
	if now == was || was == MappingNone && now == MappingName {
		return nil
	}
	return fmt.Errorf("%s cannot go from %s to %s, since existing files would not fit; only none can become name", propColumnMapping, was, now)
}

// trackingPrefixes begin the names of the columns that hold row ids and commit versions in files.
var trackingPrefixes = map[string]string{propRowIDColumn: "_row-id-col-", propRowVersionColumn: "_row-commit-version-col-"}

// complete fills in what a table maintains itself, and returns its definition if Silt can write it.
func complete(p Protocol, m Metadata, schema *Schema, keepNames bool) (*definition, error) {
	if p.Supports("clustering") && len(m.PartitionColumns) > 0 {
		return nil, errClusteredPartitions
	}
	props := m.Configuration
	maps.DeleteFunc(props, func(key, _ string) bool {
		return key == propMinReader || key == propMinWriter || strings.HasPrefix(key, prefixFeature)
	})
	if findFeature("columnMapping").use(props, schema) != "" && p.Supports("columnMapping") {
		id, _ := strconv.Atoi(props[propMaxColumnID])
		for _, f := range schema.all() {
			given, _ := strconv.Atoi(string(f.Metadata[keyColumnID]))
			id = max(id, given)
		}
		for _, f := range schema.all() {
			if f.Metadata[keyColumnID] != nil && !keepNames {
				continue
			}
			id++
			f.set(keyColumnID, id)
			if f.set(keyPhysicalName, f.Name); !keepNames {
				f.set(keyPhysicalName, "col-"+uuid.NewString())
			}
		}
		props[propMaxColumnID] = strconv.Itoa(id)
	}
	for key, prefix := range trackingPrefixes {
		if p.Supports("rowTracking") && props[key] == "" {
			props[key] = prefix + uuid.NewString()
		}
	}
	text, err := schema.MarshalJSON()
	if err != nil {
		return nil, err
	}
	m.SchemaString = string(text)
	d, err := define(p, m)
	if err != nil {
		return nil, err
	}
	return d, d.unwritable
}
