package txlog

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/siltlake/silt/internal/fuzztest"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog/store"
)

func nestedArrays(depth int) string {
	return `{"type":"struct","fields":[{"name":"c","type":` +
		strings.Repeat(`{"type":"array","elementType":`, depth-1) + `"long"` + strings.Repeat("}", depth-1) + "}]}"
}

func FuzzSchema(f *testing.F) {
	schema := &Schema{Fields: []Field{
		column("d", "decimal(10,2)"), column("v", "variant"),
		{Name: "m", Type: Type{Name: "map", Key: &Type{Name: "string"}, Element: &Type{Name: "struct", Fields: testSchema().Fields}}},
	}}
	schema.Fields[0].set(keyTypeChanges, []map[string]string{{"fromType": "integer", "toType": "decimal(10,2)"}})
	schema.Fields[0].set("delta.generationExpression", "1 + 1")
	for _, properties := range []map[string]string{{}, {propColumnMapping: "name"}} {
		m, _, err := NewTable(testSchema(), nil, properties)
		check(f, err)
		f.Add(m.SchemaString)
	}
	text, err := schema.MarshalJSON()
	check(f, err)
	f.Add(string(text))
	f.Add(nestedArrays(3))
	f.Add(`{"type":"struct","fields":[{"name":"u","type":{"type":"udt","sqlType":"double"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		fuzztest.Bounded(t, len(text), func() {
			first, err := ParseSchema(text)
			if err != nil {
				return
			}
			equal(t, json.Valid([]byte(text)), true)
			for _, mode := range []string{"none", "name"} {
				_, _ = define(Protocol{MinReaderVersion: 2, MinWriterVersion: 6}, Metadata{SchemaString: text, Configuration: pairs(propColumnMapping + "=" + mode)})
			}
			written, err := first.MarshalJSON()
			check(t, err)
			second, err := ParseSchema(string(written))
			check(t, err)
			again, err := second.MarshalJSON()
			check(t, err)
			equal(t, string(again), string(written))
		})
	})
}

// logWith returns a log that has the files, with one replaced.
func logWith(t *testing.T, files map[string]string, name string, content []byte) *fixture {
	f := emptyFixture(t, store.NewMemory())
	for name, content := range files {
		f.write(name, content)
	}
	f.write(name, string(content))
	return f
}

func (f *fixture) logContents() map[string]string {
	files := map[string]string{}
	for info, err := range f.store.List(f.t.Context(), logDir, "") {
		check(f.t, err)
		files[info.Name] = f.content(info.Name)
	}
	return files
}

// These files only save work, so whatever they hold, the version and files stay right.
func FuzzChecksumAndHint(f *testing.F) {
	table := newFixture(f).growTo(2)
	table.checkpointAt(2)
	files := table.growTo(3).logContents()
	f.Add(true, []byte(files[hintName]))
	f.Add(false, []byte(files[checksumName(3)]))
	f.Fuzz(func(t *testing.T, hint bool, content []byte) {
		name := checksumName(3)
		if hint {
			name = hintName
		}
		fuzztest.Bounded(t, len(content), func() {
			s, err := logWith(t, files, name, content).Latest(t.Context())
			if err != nil && !hint && json.Valid(content) {
				return // it may describe a table that cannot be read
			}
			check(t, err)
			equal(t, s.Version(), 3)
			if filesError(t, s) == nil || hint {
				equal(t, sortedPaths(t, s), "f1 f2 f3")
			}
		})
	})
}

func sortedPaths(t tb, s *Snapshot) string {
	return strings.Join(slices.Sorted(slices.Values(paths(t, s))), " ")
}

// unchecked writes a checkpoint again without compression or checksums, which would stop
// nearly every mutation.
func unchecked(t testing.TB, checkpoint []byte) []byte {
	f, err := parquet.Open(bytes.NewReader(checkpoint), int64(len(checkpoint)))
	check(t, err)
	schema, err := f.Schema()
	check(t, err)
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &out, pq.NewWriterProperties(pq.WithStats(false), pq.WithDictionaryDefault(false)), pqarrow.DefaultWriterProps())
	check(t, err)
	for b, err := range f.Read(t.Context(), schema) {
		check(t, err)
		check(t, w.WriteBuffered(b))
	}
	check(t, w.Close())
	return out.Bytes()
}

func FuzzCheckpoint(f *testing.F) {
	for _, properties := range [][]string{nil, {"delta.checkpoint.writeStatsAsJson=false", "delta.checkpoint.writeStatsAsStruct=true"}, {v2Policy}} {
		table := newFixture(f, properties...).growTo(2)
		table.commit(removing("f1"))
		table.checkpointAt(3)
		own := []byte(table.content(checkpointName(3)))
		f.Add(own)
		f.Add(unchecked(f, own))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if file, err := parquet.Open(bytes.NewReader(content), int64(len(content))); err == nil && file.NumRows() > 1e5 {
			return // nulls may honestly be that many
		}
		fuzztest.Within(t, 512<<20, func() {
			log := logWith(t, nil, checkpointName(3), content)
			log.write(commitName(3), `{"commitInfo":{}}`)
			_, _ = log.verify(t.Context(), &checkpoint{version: 3, parts: []string{checkpointName(3)}})
			s, err := log.Latest(t.Context())
			if err != nil {
				return
			}
			for b, err := range s.Files(t.Context()) {
				for i := 0; err == nil && i < b.Len(); i++ {
					equal(t, b.Add(i).Path, b.Path(i))
					equal(t, b.PartitionValues("p").Len(), b.Len())
				}
			}
		})
	})
}

func TestLimitOfSchemaNesting(t *testing.T) {
	_, err := ParseSchema(nestedArrays(maxSchemaDepth))
	check(t, err)
	fuzztest.Refused(t, "nested more than 200 deep", func() error { _, err := ParseSchema(nestedArrays(maxSchemaDepth + 1)); return err })
	fuzztest.Refused(t, "depth", func() error { _, err := ParseSchema(nestedArrays(1e5)); return err })
}

func TestLimitOfJSONNesting(t *testing.T) {
	parse := func(depth int) error {
		_, err := parseActions([]byte(`{"a":`+strings.Repeat("[", depth)+"1"+strings.Repeat("]", depth)+"}"), everything)
		return err
	}
	check(t, parse(maxJSONDepth))
	fuzztest.Refused(t, "at most 1000 levels", func() error { return parse(maxJSONDepth + 1) })
}

// oneLine is a file of zeros.
type oneLine struct {
	store.File
	size int64
}

func (f oneLine) Size() int64 { return f.size }

func (f oneLine) ReadAt(b []byte, _ int64) (int, error) {
	if len(b) <= 64<<20 { // larger buffers are not pooled, and so are zero already
		clear(b)
	}
	return len(b), nil
}

func TestLimitOfLineLength(t *testing.T) {
	_, line, err := readLines(oneLine{size: maxLineSize}, 0)
	check(t, err)
	equal(t, len(line), maxLineSize)
	_, _, err = readLines(oneLine{size: 1 << 40}, 0)
	wantMessage(t, err, "longer than 256 MiB")
}
