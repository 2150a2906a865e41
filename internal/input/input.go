// Package input reads the Parquet and Arrow files that a user names as one
// stream of batches.
package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/parallel"
)

// Stdin is the name that stands for standard input.
const Stdin = "-"

// Files are inputs whose schemas have been read. Only pipes stay open.
type Files struct {
	Match Match // for [Files.SchemaFor]

	sources []*source
}

// Open finds the files that names and glob patterns stand for, and reads the
// schema of each. Pipes are read from until ctx is done, so the caller must
// cancel it in the end.
func Open(ctx context.Context, patterns []string, stdin io.Reader) (*Files, error) {
	names, err := expand(patterns)
	if err != nil {
		return nil, err
	}
	sources := make([]*source, len(names))
	err = parallel.For(len(names), func(i int) error {
		sources[i] = &source{name: names[i]}
		return sources[i].wrap(sources[i].inspect(ctx, stdin))
	})
	if err != nil {
		return nil, err
	}
	return &Files{sources: sources}, nil
}

// NumRows returns how many rows there are, or -1 if only reading them tells.
func (f *Files) NumRows() int64 {
	var n int64
	for _, s := range f.sources {
		if s.rows < 0 {
			return -1
		}
		n += s.rows
	}
	return n
}

// Schema returns a canonical schema that holds the rows of every file: each
// column that any has, in the widest of its types.
func (f *Files) Schema() (*arrow.Schema, error) { return f.schemaBeside(nil) }

// schemaBeside is [Files.Schema] with a table's types for the columns to which the files give none.
func (f *Files) schemaBeside(table []arrow.Field) (*arrow.Schema, error) {
	var union []arrow.Field
	for i, s := range f.sources {
		schema, err := expr.Canonical(s.schema)
		if err != nil {
			return nil, s.wrap(err)
		}
		if i == 0 {
			union = schema.Fields()
		} else if union, err = (uniter{}).uniteFields(nil, union, schema.Fields()); err != nil {
			return nil, s.wrap(err)
		}
	}
	stored := len(union)
	for _, s := range f.sources {
		for _, c := range s.folders {
			if fieldNamed(union, c.name) < 0 {
				union = append(union, arrow.Field{Name: c.name, Type: f.folderType(c.name), Nullable: true})
			}
		}
	}
	for i, c := range union {
		if j := fieldNamed(table, c.Name); j >= 0 && (i >= stored || c.Type.ID() == arrow.NULL) {
			union[i].Type = table[j].Type
		}
	}
	return arrow.NewSchema(union, nil), nil
}

// Require fails if a file lacks a column of a schema, or a field of one.
func (f *Files) Require(schema *arrow.Schema) error {
	for _, s := range f.sources {
		have, err := expr.Canonical(withFolders(s.schema, s.folders))
		if err == nil {
			err = expr.CheckComplete(have, schema)
		}
		if err != nil {
			return s.wrap(err)
		}
	}
	return nil
}

// Read yields the rows of all the files, in order and fitted to a canonical
// schema. It can be ranged over once. It fails at once if the columns of any
// file cannot fit, and every error names its file.
func (f *Files) Read(ctx context.Context, schema *arrow.Schema) (iter.Seq2[arrow.RecordBatch, error], error) {
	folders, uniform := make([][]folderColumn, len(f.sources)), map[string]bool{}
	for i, s := range f.sources {
		var err error
		if folders[i], err = f.typeFolders(s, schema, uniform); err == nil {
			_, err = expr.NewConformer(withFolders(s.schema, folders[i]), schema)
		}
		if err != nil {
			return nil, s.wrap(err)
		}
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		for i, s := range f.sources {
			err := s.read(ctx, schema, folders[i], func(b arrow.RecordBatch) error {
				if !yield(b, nil) {
					return errStopped
				}
				return nil
			})
			if err != nil {
				if !errors.Is(err, errStopped) {
					yield(nil, s.wrap(err))
				}
				return
			}
		}
	}, nil
}

var errStopped = errors.New("the reader wants no more")

// expand replaces each pattern with its matches.
func expand(patterns []string) ([]string, error) {
	var names []string
	seen := map[string]bool{}
	for _, pattern := range patterns {
		matches, err := match(pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range matches {
			key := name
			if abs, err := filepath.Abs(name); err == nil && name != Stdin {
				key = abs
			}
			if seen[key] {
				return nil, fmt.Errorf("%s is named twice, which would write its rows twice; name it once", name)
			}
			seen[key] = true
		}
		names = append(names, matches...)
	}
	return names, nil
}

func match(pattern string) ([]string, error) {
	_, err := os.Lstat(pattern)
	if err != nil && strings.Contains(pattern, "://") {
		return nil, errors.New("an input file cannot be a URL; download it, or pipe it in and name it -")
	}
	if err == nil || !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}, nil
	}
	if strings.Contains(pattern, "**") {
		return nil, fmt.Errorf("the pattern %s has **, which is not supported; write */ for each level of folders", pattern)
	}
	matches, err := filepath.Glob(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s is neither a file nor a valid pattern", pattern)
	}
	// As in a shell, * leaves out hidden files, such as Spark's checksums.
	hidden := func(name string) bool { return strings.HasPrefix(filepath.Base(name), ".") }
	if !hidden(pattern) {
		matches = slices.DeleteFunc(matches, hidden)
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("no file matches %s", pattern)
	}
	return matches, nil
}
