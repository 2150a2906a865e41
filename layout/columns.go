package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/internal/suggest"
)

// A selection is a tree of the fields that a reader wants.
type selection struct {
	index    int // among the fields of the parent
	whole    bool
	children []*selection
}

// selectPaths resolves paths, ignoring case, in the order of their first use.
// A path may lead through lists and map values to the structs in them.
func selectPaths(schema *arrow.Schema, paths [][]string) (*selection, error) {
	root, top := &selection{}, schema.Fields()
	for _, path := range paths {
		s, fields := root, top
		for depth, name := range path {
			i := fieldNamed(fields, name)
			if i < 0 {
				return nil, unknownColumn(path, depth, fields)
			}
			s, fields = s.child(i), innerFields(fields[i].Type)
		}
		s.whole = true
	}
	return root, nil
}

func unknownColumn(path []string, depth int, fields []arrow.Field) error {
	if depth > 0 && len(fields) == 0 {
		return fmt.Errorf("there is no column %s: %s has no fields", sqlparse.QuoteColumn(path), sqlparse.QuoteColumn(path[:depth]))
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	hint := cmp.Or(suggest.Question(path[depth], names), fmt.Sprintf("; choose from %.500s", strings.Join(names, ", ")))
	return fmt.Errorf("there is no column %s%s", sqlparse.QuoteColumn(path), hint)
}

func (s *selection) child(index int) *selection {
	i := slices.IndexFunc(s.children, func(c *selection) bool { return c.index == index })
	if i < 0 {
		i, s.children = len(s.children), append(s.children, &selection{index: index})
	}
	return s.children[i]
}

// innerFields returns the fields of the struct that t is or contains.
func innerFields(t arrow.DataType) []arrow.Field {
	switch t := t.(type) {
	case *arrow.StructType:
		if !arrays.IsVariant(t) {
			return t.Fields()
		}
	case *arrow.MapType:
		return innerFields(t.ItemType())
	case *arrow.ListType:
		return innerFields(t.Elem())
	}
	return nil
}

// narrow cuts a field down to the selection. Going by position, it serves the
// logical and the physical schema alike.
func (s *selection) narrow(f arrow.Field) arrow.Field {
	if s.whole {
		return f
	}
	switch t := f.Type.(type) {
	case *arrow.StructType:
		fields := make([]arrow.Field, len(s.children))
		for i, c := range s.children {
			fields[i] = c.narrow(t.Field(c.index))
		}
		f.Type = arrow.StructOf(fields...)
	case *arrow.MapType:
		f.Type = arrow.MapOfFields(t.KeyField(), s.narrow(t.ItemField()))
	case *arrow.ListType:
		f.Type = arrow.ListOfField(s.narrow(t.ElemField()))
	}
	return f
}
