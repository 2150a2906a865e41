package txlog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/internal/suggest"
)

// A place is where a path leads in a schema. A path names the parts of a list or a map as
// element, key and value.
type place struct {
	path   []string // as the schema spells it
	typ    *Type
	fields *[]Field // that it is one of; nil for a part of a list or map
	index  int
	owner  *Field   // itself, or the nearest field around it
	within []string // the path from the owner on
}

func (e *Edit) find(path []string) (place, error) {
	root := &Type{Name: "struct"}
	p, fields := place{typ: root}, &e.Schema.Fields
	for _, name := range path {
		parts := map[string]*Type{}
		switch p.typ.Name {
		case "array":
			parts["element"] = p.typ.Element
		case "map":
			parts["key"], parts["value"] = p.typ.Key, p.typ.Element
		}
		if p.typ.userDefined != nil {
			return p, fmt.Errorf("%s has a type that a Spark program defines, which cannot be changed", sqlparse.QuoteColumn(p.path))
		}
		if lower := strings.ToLower(name); parts[lower] != nil {
			p.path, p.within, p.typ, p.fields = append(p.path, lower), append(p.within, lower), parts[lower], nil
		} else if i := fieldIndex(*fields, name); i >= 0 {
			f := &(*fields)[i]
			p = place{path: append(p.path, f.Name), typ: &f.Type, fields: fields, index: i, owner: f}
		} else {
			var names []string
			for _, f := range *fields {
				names = append(names, f.Name)
			}
			hint := suggest.Question(name, names)
			if len(parts) > 0 {
				hint = "; the parts of a list or map are called element, key and value"
			}
			return p, fmt.Errorf("there is no column %s%s", sqlparse.QuoteColumn(path), hint)
		}
		fields = &p.typ.Fields
	}
	if len(path) == 0 {
		p.fields = fields
	}
	return p, nil
}

func (e *Edit) findField(path []string) (place, error) {
	p, err := e.find(path)
	if err == nil && (p.fields == nil || p.owner == nil) {
		err = fmt.Errorf("%s is not a column or a field of a struct", sqlparse.QuoteColumn(path))
	}
	return p, err
}

// Field returns a column or a field of a struct for changing in place, and its path as the
// schema spells it.
func (e *Edit) Field(path []string) (*Field, []string, error) {
	p, err := e.findField(path)
	return p.owner, p.path, err
}

// Spell returns a path as the schema spells it, as far as it leads anywhere.
func (e *Edit) Spell(path []string) []string {
	p, _ := e.find(path)
	return append(p.path, path[len(p.path):]...)
}

// Add appends a column, or a field to a struct. It is nullable, since existing rows lack it.
func (e *Edit) Add(path []string, t Type) error {
	parent, err := e.find(path[:len(path)-1])
	if err != nil {
		return err
	}
	fields := &e.Schema.Fields
	if len(path) > 1 {
		fields = &parent.typ.Fields
	}
	switch name := path[len(path)-1]; {
	case parent.typ.Element != nil:
		return fmt.Errorf("%s is a list or map: add to a struct within it, such as %[1]s.element or %[1]s.value", sqlparse.QuoteColumn(parent.path))
	case parent.typ.Name != "struct" || parent.typ.userDefined != nil:
		return fmt.Errorf("%s is of the type %s, and has no fields", sqlparse.QuoteColumn(parent.path), parent.typ.Name)
	case fieldIndex(*fields, name) >= 0:
		return fmt.Errorf("column %s exists already", sqlparse.QuoteColumn(path))
	default:
		*fields = append(*fields, Field{Name: name, Type: t, Nullable: true})
		return nil
	}
}

// Move puts a field right after the sibling of the given name, or with none first.
func (e *Edit) Move(path []string, after string) error {
	p, err := e.findField(path)
	if err != nil {
		return err
	}
	f := *p.owner
	others := slices.Delete(slices.Clone(*p.fields), p.index, p.index+1)
	at := fieldIndex(others, after) + 1
	if at == 0 && after != "" {
		return fmt.Errorf("there is no other column %s beside %s", after, sqlparse.QuoteColumn(p.path))
	}
	*p.fields = slices.Insert(others, at, f)
	return nil
}

// Rename gives a field another name, which takes column mapping.
func (e *Edit) Rename(path []string, name string) error {
	p, err := e.findMapped(path)
	if err != nil {
		return err
	}
	if i := e.partitionIndex(p); i >= 0 {
		e.Metadata.PartitionColumns[i] = name
	}
	p.owner.Name = name
	e.editStatsColumns(p.path, func(listed []string) []string {
		listed[len(p.path)-1] = name
		return listed
	})
	return nil
}

// Drop removes a field, which takes column mapping. Its values stay in existing files.
func (e *Edit) Drop(path []string) error {
	p, err := e.findMapped(path)
	if err != nil {
		return err
	}
	clustering, err := e.from.ClusteringColumns()
	if err != nil {
		return err
	}
	physical := e.physicalPath(p.path)
	switch name := sqlparse.QuoteColumn(p.path); {
	case e.partitionIndex(p) >= 0:
		return fmt.Errorf("the table is partitioned by %s", name)
	case slices.ContainsFunc(clustering, func(column []string) bool { return hasPrefix(column, physical) }):
		return fmt.Errorf("the table is clustered by %s", name)
	case len(*p.fields) == 1, len(p.path) == 1 && len(*p.fields) == len(e.Metadata.PartitionColumns)+1:
		return fmt.Errorf("no column would be left beside %s to store", name)
	}
	*p.fields = slices.Delete(*p.fields, p.index, p.index+1)
	e.editStatsColumns(p.path, func([]string) []string { return nil })
	return nil
}

// physicalPath returns the names by which files know the fields on a path.
func (e *Edit) physicalPath(path []string) (physical []string) {
	for i := range path {
		if step, _ := e.find(path[:i+1]); step.fields != nil {
			physical = append(physical, e.from.def.physicalName(step.owner))
		}
	}
	return physical
}

func (e *Edit) findMapped(path []string) (place, error) {
	p, err := e.findField(path)
	if err == nil && e.from.def.mapping == MappingNone {
		err = fmt.Errorf("data files know columns by their names; first set %s to name, which not every engine reads", propColumnMapping)
	}
	return p, err
}

func (e *Edit) partitionIndex(p place) int {
	return slices.IndexFunc(e.Metadata.PartitionColumns, func(name string) bool { return len(p.path) == 1 && strings.EqualFold(name, p.path[0]) })
}

func hasPrefix(path, prefix []string) bool {
	return len(prefix) <= len(path) && slices.EqualFunc(path[:len(prefix)], prefix, strings.EqualFold)
}

// editStatsColumns replaces the paths in delta.dataSkippingStatsColumns that lie at or below one.
func (e *Edit) editStatsColumns(changed []string, replace func([]string) []string) {
	paths, set := e.Metadata.Configuration.StatsColumns()
	var names []string
	for _, path := range paths {
		if hasPrefix(path, changed) {
			path = replace(path)
		}
		if path != nil {
			names = append(names, sqlparse.QuoteColumn(path))
		}
	}
	if set {
		e.Metadata.Configuration[propStatsColumns] = strings.Join(names, ",")
	}
}

// Widen changes the type of a field, or of a part of a list or map, to one that holds all its values.
func (e *Edit) Widen(path []string, to string) error {
	p, err := e.find(path)
	switch name := sqlparse.QuoteColumn(path); {
	case err != nil:
		return err
	case p.typ.Name == "struct" || p.typ.Element != nil:
		return fmt.Errorf("%s is nested: name the part of it to widen, which is a field, element, key or value", name)
	case p.typ.Name == to:
		return nil
	case !e.mayWiden(p, to):
		return fmt.Errorf("%s is %s, which cannot be widened to %s; add a column of that type instead", name, p.typ.Name, to)
	case !e.Metadata.Configuration.flag(propTypeWidening):
		return fmt.Errorf("first set %s to true, which not every engine reads", propTypeWidening)
	}
	var changes []json.RawMessage
	if raw := p.owner.Metadata[keyTypeChanges]; raw != nil {
		if err := json.Unmarshal(raw, &changes); err != nil {
			return err
		}
	}
	change, err := marshal(struct {
		From      string `json:"fromType"`
		To        string `json:"toType"`
		FieldPath string `json:"fieldPath,omitempty"`
	}{p.typ.Name, to, strings.Join(p.within, ".")})
	p.owner.set(keyTypeChanges, append(changes, change))
	p.typ.Name = to
	return err
}

func (e *Edit) mayWiden(p place, to string) bool {
	from := p.typ.Name
	// Readers forgive less room in a decimal than writers may leave.
	if precision, scale, ok := parseDecimal(to); ok && integerDigits[from] > 0 && precision-scale < cmp.Or(map[string]int32{"long": 20}[from], 10) {
		return false
	}
	// The text of a FLOAT partition value would be another number as a DOUBLE.
	return p.typ.userDefined == nil && from != to && widens(from, to) && (from != "float" || e.partitionIndex(p) < 0)
}

// Evolve adds the fields that only some data has, at any depth. Where the table allows it and
// mayChange does, it also widens types to the data's. It reports whether it has changed anything.
func (e *Edit) Evolve(data *Schema, mayChange func(path []string) bool) (changed bool, err error) {
	var evolve func(path []string, t *Type) error
	evolve = func(path []string, t *Type) error {
		p, err := e.find(path)
		if err != nil {
			changed = true
			return e.Add(path, t.nullable())
		}
		if p.typ.userDefined != nil {
			return nil
		}
		if p.typ.Name != t.Name {
			if !e.Metadata.Configuration.flag(propTypeWidening) || !e.mayWiden(p, t.Name) || !mayChange(p.path) {
				return nil
			}
			changed = true
			return e.Widen(path, t.Name)
		}
		parts := t.Fields
		switch t.Name {
		case "array":
			parts = []Field{{Name: "element", Type: *t.Element}}
		case "map":
			parts = []Field{{Name: "key", Type: *t.Key}, {Name: "value", Type: *t.Element}}
		}
		for _, f := range parts {
			if err := evolve(append(slices.Clip(path), f.Name), &f.Type); err != nil {
				return err
			}
		}
		return nil
	}
	err = evolve(nil, &Type{Name: "struct", Fields: data.Fields})
	return changed, err
}

// nullable returns a copy of t in which all may be null, but the keys of maps.
func (t Type) nullable() Type {
	t.Fields = slices.Clone(t.Fields)
	for i, f := range t.Fields {
		t.Fields[i].Type, t.Fields[i].Nullable = f.Type.nullable(), true
	}
	if t.Element != nil {
		t.Element, t.ContainsNull = new(t.Element.nullable()), true
	}
	return t
}
