package input

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/internal/structs"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type format func(io.Writer, *arrow.Schema) batchWriter

type batchWriter interface {
	Write(arrow.RecordBatch) error
	Close() error
}

func asParquet(w io.Writer, s *arrow.Schema) batchWriter {
	return must(parquet.NewWriter(w, s, parquet.WriterOptions{}))
}

func asFile(w io.Writer, s *arrow.Schema) batchWriter {
	return must(ipc.NewFileWriter(w, ipc.WithSchema(s), ipc.WithLZ4()))
}

func asStream(w io.Writer, s *arrow.Schema) batchWriter { return ipc.NewWriter(w, ipc.WithSchema(s)) }

func encode[T any](as format, rows ...T) []byte {
	var out bytes.Buffer
	b := must(must(structs.NewEncoder[T]()).Encode(rows))
	w := as(&out, b.Schema())
	return must(&out, errors.Join(w.Write(b), w.Close())).Bytes()
}

type one[T any] struct{ V T }

// inFolder moves to a new folder that holds the files.
func inFolder(t *testing.T, files map[string][]byte) {
	t.Chdir(t.TempDir())
	for name, data := range files {
		must(0, os.WriteFile(name, data, 0o666))
	}
}

// read returns the schema and then the rows as CSV.
func read(t *testing.T, stdin []byte, patterns ...string) (string, error) {
	files, err := Open(t.Context(), patterns, bytes.NewReader(stdin))
	if err != nil {
		return "", err
	}
	schema, err := files.Schema()
	if err != nil {
		return "", err
	}
	var out strings.Builder
	out.WriteString(arrays.TypeName(arrow.StructOf(schema.Fields()...)) + "\n")
	err = output.Write(t.Context(), &out, schema, must(files.Read(t.Context(), schema)), output.Options{Format: output.CSV})
	return out.String(), err
}

func TestFormatsGlobsAndStdin(t *testing.T) {
	inFolder(t, map[string][]byte{
		"a1": encode(asParquet, one[int8]{1}), "a2": encode(asFile, one[int32]{2}), "a3": encode(asStream, one[int16]{3}),
		".a4": nil, "b[1]": encode(asStream, one[int8]{5}), "b1": nil,
	})
	got := must(read(t, encode(asStream, one[int8]{4}), "*a?", Stdin, "b[1]"))
	if want := "STRUCT<V: INT>\nV\n1\n2\n3\n4\n5\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestColumnsOfTheNullTypeAreRead(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.Null, Nullable: true}, {Name: "l", Type: arrow.ListOf(arrow.Null)}}, nil)
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"v": null, "l": [null, null]}]`))
	var data bytes.Buffer
	w := asStream(&data, schema)
	must(0, errors.Join(err, w.Write(b), w.Close()))

	to := arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "l", Type: arrow.ListOf(arrow.BinaryTypes.String)}}, nil)
	var out strings.Builder
	batches := must(must(Open(t.Context(), []string{Stdin}, &data)).Read(t.Context(), to))
	must(0, output.Write(t.Context(), &out, to, batches, output.Options{Format: output.JSON}))
	if want := `{"v":null,"l":[null,null]}` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestDifferingSchemasAreUnited(t *testing.T) {
	type early struct {
		ID    int32
		Score int32
		Price string `silt:",decimal(5,2)"`
		Items []struct{ A int8 }
		Tags  map[string]int8
		Old   bool
	}
	type late struct {
		New   string
		Price int32
		Score float32
		ID    int64 `silt:"id"`
		Items []struct{ B, A int16 }
		Tags  map[string]int64
	}
	inFolder(t, map[string][]byte{"1": encode(asParquet, early{ID: 1, Price: "1.5"}), "2": encode(asFile, late{New: "x", ID: 2, Price: 7})})
	got := must(read(t, nil, "*"))
	want := "STRUCT<ID: BIGINT, Score: DOUBLE, Price: DECIMAL(12,2), Items: ARRAY<STRUCT<A: SMALLINT, B: SMALLINT>>, Tags: MAP<STRING, BIGINT>, Old: BOOLEAN, New: STRING>\n" +
		"ID,Score,Price,Items,Tags,Old,New\n1,0.0,1.50,,,false,\n2,0.0,7.00,,,,x\n"
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestErrorsNameTheFile(t *testing.T) {
	stream := encode(asStream, one[int64]{1<<53 + 1})
	inFolder(t, map[string][]byte{
		"big": stream, "float": encode(asParquet, one[float64]{}), "text": encode(asParquet, one[string]{}),
		"empty": nil, "csv": []byte("a,b\n"), "unended": stream[:len(stream)-8], "twice": bytes.Repeat(stream, 2),
	})
	for patterns, want := range map[string]string{
		"float big": "big: column V is DOUBLE and cannot hold 9007199254740993",
		"big text":  "text: column V is STRING here but BIGINT in the files before",
		"empty":     "empty: the file is empty; the formats accepted are Parquet and Arrow",
		"csv":       "csv: unknown format; convert it first, as the formats accepted",
		"unended":   "unended: the Arrow stream stops without its end marker",
		"twice":     "twice: more data follows",
		".":         ".: it is a folder",
		"absent":    "absent: ",
		"big *.x":   "no file matches *.x",
		"[":         "nor a valid pattern",
		"b* ./big":  "./big is named twice",
		"-":         "standard input: it is empty",
	} {
		if _, err := read(t, nil, strings.Fields(patterns)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", patterns, err, want)
		}
	}
	if _, err := read(t, encode(asParquet, one[int]{}), Stdin); err == nil || !strings.Contains(err.Error(), "a pipe must carry an Arrow IPC stream") {
		t.Errorf("got %v for Parquet in a pipe", err)
	}
}

func TestArrowThatIsCutShortIsRefused(t *testing.T) {
	inFolder(t, nil)
	for _, as := range []format{asFile, asStream} {
		data := encode(as, one[string]{"first"}, one[string]{"second"})
		for n := range data {
			must(0, os.WriteFile("cut", data[:n], 0o666))
			if got, err := read(t, nil, "cut"); err == nil {
				t.Fatalf("%d of %d bytes gave %q", n, len(data), got)
			}
		}
	}
}

func TestADamagedSchemaCannotExhaustMemory(t *testing.T) {
	data := encode(asStream, one[[]one[int]]{})
	refused := 0
	for i := 8; i < 8+int(binary.LittleEndian.Uint32(data[4:])); i++ {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x70
		if _, err := openArrowStream(bufio.NewReader(bytes.NewReader(damaged)), int64(len(data))); errors.Is(err, errMetadata) {
			refused++
		}
	}
	if refused == 0 {
		t.Error("no count of fields was refused")
	}
}

func TestLargeBatchesAreSplit(t *testing.T) {
	files := must(Open(t.Context(), []string{Stdin}, bytes.NewReader(encode(asStream, make([]one[int8], batchRows+1)...))))
	var sizes []int64
	for b, err := range must(files.Read(t.Context(), must(files.Schema()))) {
		sizes = append(sizes, must(b, err).NumRows())
	}
	if len(sizes) != 2 || sizes[0] != batchRows || sizes[1] != 1 {
		t.Errorf("got batches of %v rows", sizes)
	}
}

func TestCancellingEndsAWaitForAPipe(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	defer w.Close()
	go func() {
		must(w.Write(streamMagic))
		cancel()
	}()
	if _, err := Open(ctx, []string{Stdin}, r); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
