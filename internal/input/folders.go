package input

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/expr"
)

// A folderColumn is a folder such as day=2024-03-01 on the way to a file that has
// no such column, as in a dataset that Hive or Spark partitioned.
type folderColumn struct {
	name  string
	value arrow.Array // one row
}

// folderColumns reads a path as it was given, innermost folder last.
func folderColumns(path string, own *arrow.Schema) (columns []folderColumn) {
	for folder := range strings.SplitSeq(filepath.ToSlash(filepath.Dir(path)), "/") {
		name, text, ok := CutFolder(folder)
		if !ok || fieldNamed(own.Fields(), name) >= 0 {
			continue
		}
		value := array.NewStringBuilder(memory.DefaultAllocator)
		value.AppendValues([]string{text}, []bool{text != ""})
		columns = slices.DeleteFunc(columns, func(c folderColumn) bool { return strings.EqualFold(c.name, name) })
		columns = append(columns, folderColumn{name, value.NewArray()})
	}
	return columns
}

// CutFolder parts a folder such as day=2024-03-01 into a column and its value, which is empty
// for NULL.
func CutFolder(folder string) (column, value string, ok bool) {
	column, value, ok = strings.Cut(folder, "=")
	if value == "__HIVE_DEFAULT_PARTITION__" {
		value = ""
	}
	return unescape(column), unescape(value), ok && column != ""
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

func fieldNamed(fields []arrow.Field, name string) int {
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

// folderValues returns, for each source, the value of a folder column or nil.
func (f *Files) folderValues(name string) []arrow.Array {
	values := make([]arrow.Array, len(f.sources))
	for i, s := range f.sources {
		for _, c := range s.folders {
			if strings.EqualFold(c.name, name) {
				values[i] = c.value
			}
		}
	}
	return values
}

// folderType returns a type in which every value of a folder column is spelled as
// it is now, so that 007 stays text.
func (f *Files) folderType(name string) arrow.DataType {
	values := f.folderValues(name)
	for _, t := range []arrow.DataType{arrow.PrimitiveTypes.Int64, arrow.FixedWidthTypes.Date32} {
		if !slices.ContainsFunc(values, func(text arrow.Array) bool { return text != nil && !survives(text, t) }) {
			return t
		}
	}
	return arrow.BinaryTypes.String
}

func survives(text arrow.Array, t arrow.DataType) bool {
	value, err := expr.Cast(text, t)
	if err == nil {
		value, err = expr.Cast(value, arrow.BinaryTypes.String)
	}
	return err == nil && array.Equal(value, text)
}

// typeFolders gives a source's folder columns the types that they have in a table.
// One that the table lacks is dropped only if it tells no files apart.
func (f *Files) typeFolders(s *source, table *arrow.Schema, uniform map[string]bool) (typed []folderColumn, err error) {
	for _, c := range s.folders {
		if i := fieldNamed(table.Fields(), c.name); i >= 0 {
			value, err := expr.Cast(c.value, table.Field(i).Type)
			if err != nil {
				return nil, fmt.Errorf("its folder for the column %s: %w", c.name, err)
			}
			typed = append(typed, folderColumn{c.name, value})
			continue
		}
		if _, known := uniform[c.name]; !known {
			uniform[c.name] = !slices.ContainsFunc(f.folderValues(c.name), func(v arrow.Array) bool { return v == nil || !array.Equal(v, c.value) })
		}
		if !uniform[c.name] {
			typed = append(typed, c)
		}
	}
	return typed, nil
}

// withFolders returns a schema followed by folder columns.
func withFolders(own *arrow.Schema, folders []folderColumn) *arrow.Schema {
	if len(folders) == 0 {
		return own
	}
	fields := own.Fields()
	for _, c := range folders {
		fields = append(fields, arrow.Field{Name: c.name, Type: c.value.DataType(), Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

// addFolders takes over b and returns it with the columns of [withFolders].
func addFolders(b arrow.RecordBatch, folders []folderColumn) arrow.RecordBatch {
	if len(folders) == 0 {
		return b
	}
	defer b.Release()
	columns := slices.Clone(b.Columns())
	for _, c := range folders {
		columns = append(columns, arrays.Repeat(c.value, 0, int(b.NumRows())))
	}
	defer arrays.Release(columns[b.NumCols():])
	return array.NewRecordBatch(withFolders(b.Schema(), folders), columns, b.NumRows())
}

// checkOutsideTables refuses a Delta table's folder and its data files, which also
// hold the rows that were removed from it.
func checkOutsideTables(dir string) error {
	if dir, ok := OwningTable(dir); ok {
		return fmt.Errorf("%s is a Delta table, whose files also hold rows that were removed; pipe in 'silt scan %[1]s --format arrow' and name - as the file", dir)
	}
	return nil
}

// OwningTable returns the Delta table that a local folder is, or is a partition of.
func OwningTable(dir string) (table string, ok bool) {
	for strings.Contains(filepath.Base(dir), "=") && !isTable(dir) {
		dir = filepath.Dir(dir)
	}
	return dir, isTable(dir)
}

func isTable(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "_delta_log"))
	return err == nil
}
