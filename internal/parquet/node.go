package parquet

import (
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// maxPathPrefix keeps a long name from being copied for each field below it.
const maxPathPrefix = 512

type nodeKind uint8

const (
	leafNode nodeKind = iota
	structNode
	listNode // its child is the element
	mapNode  // its child is a struct of key and value
)

// A node is a field of a file's schema, with the many spellings of lists and
// maps reduced to one.
type node struct {
	*format.SchemaElement
	nesting
	kind     nodeKind
	path     string // for messages
	optional bool
	entries  bool // a map's struct of key and value, whatever their names
	children []*node
	names    map[string]*node // of a wide struct
	column   int              // of a leaf
}

// nesting places a field among definition and repetition levels.
type nesting struct {
	def  uint8 // from this definition level on, the field is not null
	slot uint8 // from this one on, the innermost list around it has an element
	rep  uint8 // the number of lists around it
}

func (n nesting) inList() nesting { return nesting{def: n.def + 1, slot: n.def + 1, rep: n.rep + 1} }

// parseSchema turns the footer's flat list of elements into a tree and counts
// its leaves.
func parseSchema(elements []format.SchemaElement) (root *node, columns int, err error) {
	var parse func(prefix string, depth int) (*node, error)
	parse = func(prefix string, depth int) (*node, error) {
		if len(elements) == 0 {
			return nil, damaged("the schema is cut short")
		}
		if depth > maxSchemaDepth {
			return nil, fmt.Errorf("the schema is nested more than %d deep", maxSchemaDepth)
		}
		n := &node{SchemaElement: &elements[0], kind: structNode}
		elements = elements[1:]
		if depth > 0 {
			n.path = prefix + n.Name
			if n.NumChildren.V == 0 && n.Type.Valid {
				n.kind, n.column = leafNode, columns
				columns++
				return n, nil
			}
			prefix = n.path[:min(len(n.path), maxPathPrefix)] + "."
		}
		for range n.NumChildren.V {
			child, err := parse(prefix, depth+1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
		return n, nil
	}
	if root, err = parse("", 0); err != nil {
		return nil, 0, err
	}
	return root.asStruct(nesting{}), columns, nil
}

func (n *node) repeated() bool { return n.RepetitionType.V == format.Repeated }

func (n *node) converted(t deprecated.ConvertedType) bool {
	return n.ConvertedType.Valid && n.ConvertedType.V == t
}

// asField interprets n with its own repetition. A repeated field outside a
// list or map is a list by itself.
func (n *node) asField(at nesting) *node {
	if n.repeated() {
		element := n.asValue(at.inList())
		return &node{SchemaElement: n.SchemaElement, nesting: at, kind: listNode, path: n.path, children: []*node{element}}
	}
	if n.RepetitionType.V == format.Optional {
		n.optional = true
		at.def++
	}
	return n.asValue(at)
}

// asValue interprets n's annotation, by the compatibility rules of Parquet's
// LogicalTypes.md.
func (n *node) asValue(at nesting) *node {
	if len(n.children) != 1 || !n.children[0].repeated() {
		return n.asStruct(at)
	}
	_, isList := n.LogicalType.Value.(*format.ListType)
	_, isMap := n.LogicalType.Value.(*format.MapType)
	isList = isList || n.converted(deprecated.List)
	isMap = isMap || n.converted(deprecated.Map) || n.converted(deprecated.MapKeyValue)

	inner := n.children[0]
	wraps := len(inner.children) == 1 && !inner.children[0].repeated() &&
		inner.Name != "array" && inner.Name != n.Name+"_tuple"
	switch {
	case isMap && len(inner.children) == 2:
		n.kind, n.children[0] = mapNode, inner.asStruct(at.inList())
		inner.entries = true
	case (isList || isMap) && wraps: // a map without values is a list of keys
		n.kind, n.children[0] = listNode, inner.children[0].asField(at.inList())
	case isList:
		n.kind, n.children[0] = listNode, inner.asValue(at.inList())
	default:
		return n.asStruct(at)
	}
	n.nesting = at
	return n
}

func (n *node) asStruct(at nesting) *node {
	n.nesting = at
	for i, child := range n.children {
		n.children[i] = child.asField(at)
	}
	if len(n.children) > 32 {
		n.names = make(map[string]*node, len(n.children))
		for _, child := range n.children {
			n.names[child.Name] = child
		}
	}
	return n
}

// byName finds a struct's field as Spark does, ignoring case if it must.
func (n *node) byName(name string) *node {
	if child := n.names[name]; child != nil {
		return child
	}
	var folded *node
	for _, child := range n.children {
		if child.Name == name {
			return child
		}
		if folded == nil && strings.EqualFold(child.Name, name) {
			folded = child
		}
	}
	return folded
}

func (n *node) byID(id int32) *node {
	for _, child := range n.children {
		if child.FieldID == id {
			return child
		}
	}
	return nil
}

func (n *node) firstLeaf() *node {
	if n.kind == leafNode {
		return n
	}
	for _, child := range n.children {
		if l := child.firstLeaf(); l != nil {
			return l
		}
	}
	return nil
}
