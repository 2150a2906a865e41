package parquet

import (
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/format"
)

// CheckPortable fails for a file that this package reads, but that is stored as no Delta writer
// would. Other engines refuse those, or misread them.
func (f *File) CheckPortable() error {
	if f.footer.NumRows != f.NumRows() {
		return fmt.Errorf("its footer counts %d rows but its row groups %d, and readers differ in which they believe", f.footer.NumRows, f.NumRows())
	}
	return f.root.checkPortable()
}

func (n *node) checkPortable() error {
	if what := n.foreignType(); what != "" {
		return fmt.Errorf("column %s holds %s, which Delta readers cannot read in place", n.path, what)
	}
	seen := map[string]bool{}
	for _, child := range n.children {
		name := strings.ToLower(child.Name)
		if seen[name] {
			return fmt.Errorf("two columns are called %s, since case is ignored", child.path)
		}
		seen[name] = true
		if err := child.checkPortable(); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) foreignType() string {
	switch t := n.annotation().(type) {
	case *format.IntType:
		if !t.IsSigned {
			return "unsigned integers"
		}
	case *format.TimestampType:
		if _, ok := t.Unit.Value.(*format.NanoSeconds); ok {
			return "timestamps in nanoseconds"
		}
	case *format.Float16Type:
		return "16-bit floats"
	case *format.UUIDType:
		return "UUIDs"
	case *format.NullType:
		return "nulls of no type"
	case *format.MapType:
		if n.kind == listNode {
			return "maps without values"
		}
	case *format.VariantType:
		if n.byName("typed_value") != nil {
			return "shredded variants"
		}
	}
	return ""
}
