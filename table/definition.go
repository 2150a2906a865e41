package table

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// A Definition describes a new table. The table gets the lowest protocol that
// serves its types and properties.
type Definition struct {
	// Schema may have any Arrow types that Delta can hold; see also [SchemaOf].
	// A field that is not nullable becomes a NOT NULL column.
	Schema *arrow.Schema

	PartitionBy []string

	// ClusterBy is as for the function of that name. It turns on delta.enableDeletionVectors,
	// unless Properties sets that.
	ClusterBy []string

	// ClusterByAuto is as for the function of that name, with ClusterBy as the columns to begin with.
	// It too turns on deletion vectors.
	ClusterByAuto bool

	Properties map[string]string // such as delta.targetFileSize

	// Rules may name identity and generated columns that Schema lacks, which then follow its own.
	Rules

	Name, Description string
}

// A wantedTable is one that its first write is to create.
type wantedTable struct {
	Definition

	mu      sync.Mutex
	schema  *arrow.Schema
	drafted *txlog.Snapshot
}

func newWantedTable(d Definition) *wantedTable {
	d.PartitionBy, d.Properties, d.Rules = slices.Clone(d.PartitionBy), maps.Clone(d.Properties), cloneRules(d.Rules)
	d.ClusterBy = slices.Clone(d.ClusterBy)
	return &wantedTable{Definition: d}
}

// draft returns the table, as yet empty, for rows of a schema. Racing writers get
// the same physical column names, so that the losers' files fit the winner's table.
func (w *wantedTable) draft(log *txlog.Log, rows *arrow.Schema) (*txlog.Snapshot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if schema := cmp.Or(w.Schema, rows); w.schema == nil || !w.schema.Equal(schema) {
		drafted, err := w.Definition.draft(log, schema)
		if err != nil {
			return nil, err
		}
		w.schema, w.drafted = schema, drafted
	}
	return w.drafted, nil
}

func (d *Definition) columns(given *arrow.Schema) (*arrow.Schema, error) {
	canonical, err := expr.Canonical(given)
	if err != nil {
		return nil, err
	}
	return d.withRuleColumns(canonical)
}

func (d *Definition) draft(log *txlog.Log, given *arrow.Schema) (*txlog.Snapshot, error) {
	columns, err := d.columns(given)
	if err != nil {
		return nil, err
	}
	s, err := txlog.SchemaFromArrow(columns)
	if err != nil {
		return nil, err
	}
	metadata, protocol, err := txlog.NewTable(s, d.PartitionBy, d.Properties)
	if err != nil {
		return nil, err
	}
	metadata.Name, metadata.Description = d.Name, d.Description
	draft, err := log.Draft(protocol, metadata)
	if err != nil || len(d.Checks)+len(d.Defaults)+len(d.Generated)+len(d.Identities)+len(d.ClusterBy) == 0 && !d.ClusterByAuto {
		return draft, err
	}
	e, err := draft.Edit()
	if err == nil {
		err = cmp.Or(d.addRules(e, columns), d.addClustering(e, columns))
	}
	if err != nil {
		return nil, err
	}
	return e.Finish()
}

func (d *Definition) addClustering(e *txlog.Edit, schema *arrow.Schema) error {
	const vectors = "delta.enableDeletionVectors"
	order, err := layout.NewOrder(schema, d.ClusterBy)
	if err != nil {
		return fmt.Errorf("cannot cluster by %s: %w", strings.Join(d.ClusterBy, ", "), err)
	}
	if _, set := e.Metadata.Configuration[vectors]; !set && (len(d.ClusterBy) > 0 || d.ClusterByAuto) {
		e.Metadata.Configuration[vectors] = "true"
	}
	if d.ClusterByAuto {
		if err := setClusterByAuto(e); err != nil {
			return err
		}
	}
	return e.Cluster(order.Columns)
}

// check fails if d sets something otherwise than an existing table has it.
func (d *Definition) check(snap *txlog.Snapshot) error {
	if err := d.difference(snap); err != nil {
		return fmt.Errorf("the table exists, and %w: leave the setting out, or write to a new table", err)
	}
	return nil
}

func (d *Definition) difference(snap *txlog.Snapshot) error {
	if have := snap.Metadata().PartitionColumns; len(d.PartitionBy) > 0 && !slices.EqualFunc(d.PartitionBy, have, strings.EqualFold) {
		return fmt.Errorf("it is partitioned by %s, not by %s", cmp.Or(strings.Join(have, ","), "nothing"), strings.Join(d.PartitionBy, ","))
	}
	if d.ClusterByAuto && !snap.Metadata().Configuration.ClusterByAuto() {
		return errors.New("it is not clustered automatically")
	}
	if len(d.ClusterBy) > 0 && !d.ClusterByAuto {
		schema, _ := snap.ArrowSchemas()
		have, _ := layout.OrderOf(snap)
		if want, err := layout.NewOrder(schema, d.ClusterBy); err != nil || !slices.Equal(want.Names(), have.Names()) {
			return fmt.Errorf("it is clustered by %s, not by %s", cmp.Or(strings.Join(have.Names(), ","), "nothing"), strings.Join(d.ClusterBy, ","))
		}
	}
	if err := snap.CheckProperties(d.Properties); err != nil {
		return err
	}
	if have := snap.Metadata().Name; d.Name != "" && d.Name != have {
		return fmt.Errorf("its name is %q, not %q", have, d.Name)
	}
	if rule := d.differentRule(snap.Rules()); rule != "" {
		return fmt.Errorf("it lacks the %s", rule)
	}
	if d.Schema == nil {
		return nil
	}
	want, err := d.columns(d.Schema)
	if err != nil {
		return err
	}
	have, _ := snap.ArrowSchemas()
	if !strings.EqualFold(spell(have), spell(want)) {
		return fmt.Errorf("its schema is %s, not %s", spell(have), spell(want))
	}
	for i, f := range want.Fields() {
		if !f.Nullable && have.Field(i).Nullable {
			return fmt.Errorf("its column %s allows NULL", f.Name)
		}
	}
	return nil
}

func spell(s *arrow.Schema) string { return arrays.TypeName(arrow.StructOf(s.Fields()...)) }
