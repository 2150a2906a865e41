package txlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltlake/silt/internal/parquet"
	"github.com/siltlake/silt/txlog/store"
)

// writeParquet writes JSON actions as a file of a checkpoint.
func (f *fixture) writeParquet(name string, lines ...string) {
	f.t.Helper()
	schema := arrow.NewSchema([]arrow.Field{addColumn, removeColumn, metadataColumn, protocolColumn, sidecarColumn}, nil)
	rows := array.NewStructBuilder(memory.DefaultAllocator, arrow.StructOf(schema.Fields()...))
	for _, line := range lines {
		buildFromJSON(rows, new(scanString(line)))
	}
	var buf bytes.Buffer
	w, err := parquet.NewWriter(&buf, schema, parquet.WriterOptions{})
	check(f.t, err)
	check(f.t, w.Write(array.RecordFromStructArray(rows.NewStructArray(), schema)))
	check(f.t, w.Close())
	f.write(name, buf.String())
}

// definitionLines returns the protocol and metadata of a new fixture.
func (f *fixture) definitionLines() []string {
	return strings.Split(f.content(commitName(0)), "\n")[1:3]
}

// stored returns an action's rows in a checkpoint, with all that its files hold of them.
func (f *fixture) stored(version int64, action string) (rows []string) {
	f.t.Helper()
	for _, name := range append(f.sidecarsOf(version), checkpointName(version)) {
		rows = append(rows, f.storedIn(name, action)...)
	}
	return rows
}

func (f *fixture) storedIn(name, action string) (rows []string) {
	f.t.Helper()
	data := f.content(name)
	file, err := parquet.Open(strings.NewReader(data), int64(len(data)))
	check(f.t, err)
	schema, err := file.Schema()
	check(f.t, err)
	if !schema.HasField(action) {
		return nil
	}
	for b, err := range file.Read(f.t.Context(), schema) {
		check(f.t, err)
		column := b.Column(schema.FieldIndices(action)[0])
		for i := range column.Len() {
			if column.IsValid(i) {
				rows = append(rows, string(appendJSON(nil, column, i)))
			}
		}
	}
	return rows
}

func addLine(path string) string { return `{"add":{"path":"` + path + `"}}` }

func TestEveryKindOfCheckpoint(t *testing.T) {
	const uuid = "80a083e8-7026-4e79-81be-64bd76c43a11"
	name := func(rest string) string { return logDir + versionPrefix(3) + ".checkpoint." + rest }
	files := []string{addLine("f1"), `{"remove":{"path":"gone","deletionTimestamp":9000000000000}}`, addLine("f2"), addLine("f3")}
	sidecars := func(f *fixture) []string {
		f.writeParquet(sidecarDir+"a b.parquet", files[:2]...)
		f.writeParquet(sidecarDir+"c.parquet", files[2:]...)
		return append(f.definitionLines(), `{"checkpointMetadata":{"version":3}}`,
			`{"sidecar":{"path":"a%20b.parquet"}}`, `{"sidecar":{"path":"file:/moved/_delta_log/_sidecars/c.parquet"}}`)
	}
	for kind, write := range map[string]func(*fixture){
		"multi-part": func(f *fixture) {
			f.writeParquet(name("0000000001.0000000002.parquet"), files[:2]...)
			f.writeParquet(name("0000000002.0000000002.parquet"), append(f.definitionLines(), files[2:]...)...)
		},
		"JSON":                  func(f *fixture) { f.write(name(uuid+".json"), append(f.definitionLines(), files...)...) },
		"JSON with sidecars":    func(f *fixture) { f.write(name(uuid+".json"), sidecars(f)...) },
		"Parquet with sidecars": func(f *fixture) { f.writeParquet(name(uuid+".parquet"), sidecars(f)...) },
		"classic with sidecars": func(f *fixture) { f.writeParquet(name("parquet"), sidecars(f)...) },
	} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, "delta.checkpointPolicy=v2").growTo(3)
			write(f)
			f.drop(func(file logFile) bool { return file.kind == commitFile || checksums(file) })
			f = f.reopen().growTo(4)
			equal(t, paths(t, f.snapshot()), grown(4))
			equal(t, paths(t, f.fromCheckpoint()), grown(4))
			equal(t, len(f.stored(4, "remove")), 1)
		})
	}
}

func TestCheckpointThatFailsMidwayYieldsEachFileOnce(t *testing.T) {
	f := newFixture(t).growTo(3)
	f.writeParquet(sidecarDir+"good.parquet", addLine("f2"))
	f.write(logDir+versionPrefix(3)+".checkpoint.u.json",
		append(f.definitionLines(), `{"sidecar":{"path":"good.parquet"}}`, `{"sidecar":{"path":"missing.parquet"}}`)...)
	equal(t, paths(t, f.reopen().snapshot()), []string{"f2", "f1", "f3"})
}

func TestCheckpointKeepsEveryFieldOfAFile(t *testing.T) {
	f := emptyFixture(t, store.NewMemory()).create(testSchema(), []string{"p"}, "delta.enableDeletionVectors=true")
	want := []Add{
		{
			Path: "a%20b", PartitionValues: PartitionValues{"p": new("%20")}, Size: 1, ModificationTime: 2, Stats: `{"numRecords":3}`,
			Tags: pairs("k=v"), BaseRowID: new(int64(0)), DefaultRowCommitVersion: new(int64(0)), ClusteringProvider: "liquid",
			DeletionVector: &DeletionVector{StorageType: "u", PathOrInlineDV: "x", Offset: new(int32(0)), SizeInBytes: 4, Cardinality: 1},
		},
		{Path: "b", PartitionValues: PartitionValues{"p": nil}},
		{Path: "c", PartitionValues: PartitionValues{"p": new("")}},
	}
	metadata := f.commit(Transaction{Adds: want}).Metadata()
	snapshots := []*Snapshot{f.reopen().snapshot()}
	for range 3 {
		s := snapshots[len(snapshots)-1]
		equal(t, adds(t, s), want)
		equal(t, s.Metadata(), metadata)
		for b, err := range s.Files(t.Context()) {
			equal(t, err, nil)
			equal(t, b.PartitionValues("p").String(), `["%20" (null) (null)]`)
			equal(t, b.DeletionVector(0), want[0].DeletionVector)
			equal(t, []int64{b.Size(0), b.ModificationTime(0)}, []int64{1, 2})
		}
		f.commit(Transaction{})
		snapshots = append(snapshots, f.fromCheckpoint())
	}
}

func TestFileIsKeyedByPathAndVector(t *testing.T) {
	const (
		old    = `"path":"f","deletionVector":{"storageType":"u","pathOrInlineDv":"x","offset":1}`
		add    = `{"add":{"path":"f","deletionVector":{"storageType":"u","pathOrInlineDv":"x"}}}`
		remove = `{"remove":{"deletionTimestamp":9000000000000,` + old + `}}`
	)
	for _, lines := range [][]string{{add, remove}, {remove, add}} {
		for _, checkpointBetween := range []bool{false, true} {
			f := newFixture(t, "delta.enableDeletionVectors=true")
			if f.write(commitName(1), `{"add":{`+old+`}}`); checkpointBetween {
				f.checkpointAt(1)
			}
			f.write(commitName(2), lines...)
			files := adds(t, f.fromCheckpoint())
			equal(t, len(files), 1)
			equal(t, files[0].DeletionVector.UniqueID(), "ux")
		}
	}
}

func TestCheckpointNeitherForgetsNorRevives(t *testing.T) {
	f := newFixture(t, "delta.feature.domainMetadata=supported")
	f.commit(appending("kept", "removed", "expired", "restored"))
	f.commit(Transaction{Domains: []DomainMetadata{{Domain: "A", Configuration: "a"}, {Domain: "B"}}})
	f.commit(Transaction{Domains: []DomainMetadata{{Domain: "B", Removed: true}}, App: &Txn{AppID: "k"}})
	f.commit(removing("removed"))
	f.commit(removing("restored"))
	f.commit(Transaction{Removes: []Remove{file("expired").Remove(time.Now().Add(-8 * day))}})
	f.fromCheckpoint()
	f = f.reopen()
	f.commit(appending("restored"))

	s := f.fromCheckpoint()
	equal(t, s.domains, pairs("A=a"))
	version, known := s.AppVersion("k")
	equal(t, known && version == 0, true)
	equal(t, paths(t, s), []string{"kept", "restored"})
	tombstones := f.stored(7, "remove")
	equal(t, len(tombstones) == 1 && strings.Contains(tombstones[0], `"path":"removed"`), true)

	var hint lastCheckpoint
	check(t, json.Unmarshal([]byte(f.content(hintName)), &hint))
	equal(t, hint, lastCheckpoint{Version: 7, Size: 7, NumOfAddFiles: 2, SizeInBytes: int64(len(f.content(checkpointName(7))))})
}

func TestStatisticsAsStruct(t *testing.T) {
	schema := &Schema{Fields: []Field{
		column("day", "date"), column("n", "decimal(38,6)"), column("x", "double"), column("at", "timestamp"),
		column("local", "timestamp_ntz"), column("blob", "binary"),
		{Name: "s", Type: Type{Name: "struct", Fields: []Field{column("a.b", "string"), column("k", "byte")}}, Nullable: true},
	}}
	const stats = `{"numRecords":2,"minValues":{"n":-99999999999999999999999999999999.999999,"x":1.5,"at":"1969-12-31T23:59:59.999Z",` +
		`"local":"2024-03-01T10:00:00.000700","s":{"a.b":"é\"\u000a","k":-128}},"maxValues":{"x":"Infinity"},"nullCount":{"blob":2},"tightBounds":false}`
	f := emptyFixture(t, store.NewMemory()).create(schema, []string{"day"}, propStatsAsJSON+"=false", propStatsAsStruct+"=true")
	day := PartitionValues{"day": new("1600-01-02")}
	f.commit(Transaction{Adds: []Add{{Path: "a", PartitionValues: day, Stats: stats}, {Path: "b", PartitionValues: day}}})
	for range 2 {
		s := f.fromCheckpoint()
		files := adds(t, s)
		equal(t, []string{files[0].Stats, files[1].Stats}, []string{stats, ""})
		row := f.stored(s.version, "add")[0]
		equal(t, strings.Contains(row, `"partitionValues_parsed":{"day":"1600-01-02"}`) && !strings.Contains(row, `"stats":`), true)
		f.commit(Transaction{})
	}
}

func TestACheckpointIsNeverReplaced(t *testing.T) {
	f := newFixture(t).growTo(3)
	f.checkpointAt(3)
	hint := f.content(hintName)
	f.checkpointAt(3)
	f.checkpointAt(2)
	equal(t, strings.HasPrefix(f.content(hintName), hint[:strings.Index(hint, `"sizeIn`)]), true)

	// What this handle cannot read, another may have read well and cleaned the log up to.
	f.write(checkpointName(3), "junk")
	other := f.reopen()
	wantMessage(t, other.Checkpoint(t.Context(), other.snapshot()), "after the next commit")
	equal(t, f.content(checkpointName(3)), "junk")
	equal(t, paths(t, other.growTo(4).fromCheckpoint()), grown(4))
}

func TestCleanupKeepsWhatRetainedVersionsNeed(t *testing.T) {
	for name, c := range map[string]struct {
		properties  []string
		checkpoints []int64
		damaged     int64
		oldest      int64
	}{
		"up to the checkpoint before the cutoff": {checkpoints: []int64{2, 4, 12}, oldest: 4},
		"not up to a damaged one":                {checkpoints: []int64{2, 4, 12}, damaged: 4, oldest: 2},
		"nothing without a checkpoint":           {},
		"nothing when turned off":                {properties: []string{propLogCleanup + "=false"}, checkpoints: []int64{4}},
		"nothing when retained longer":           {properties: []string{propLogRetention + "=interval 52 weeks"}, checkpoints: []int64{4}},
	} {
		t.Run(name, func(t *testing.T) {
			f := localFixture(t, c.properties...).growTo(14)
			for _, v := range c.checkpoints {
				f.checkpointAt(v)
			}
			if c.damaged > 0 {
				f.write(checkpointName(c.damaged), "junk")
			}
			for v := range int64(8) {
				f.setTime(commitName(v), time.Now().Add(-40*day))
			}
			f.checkpointAt(14)
			for v := range int64(15) {
				equal(t, f.exists(commitName(v)) && f.exists(checksumName(v)), v >= c.oldest)
				equal(t, f.exists(checkpointName(v)), v == 14 || v >= c.oldest && slices.Contains(c.checkpoints, v))
				if v >= c.oldest {
					equal(t, paths(t, f.reopen().at(v)), grown(int(v)))
				}
			}
		})
	}
}

func TestCleanupKeepsSidecarsInUse(t *testing.T) {
	f := localFixture(t, "delta.checkpointPolicy=v2").growTo(2)
	for _, name := range []string{"used", "orphan", "new"} {
		f.writeParquet(sidecarDir+name, addLine("f1"))
	}
	f.write(fmt.Sprintf("%s%020d.checkpoint.u.json", logDir, 1), append(f.definitionLines(), `{"sidecar":{"path":"used"}}`)...)
	for _, name := range []string{commitName(0), commitName(1), sidecarDir + "used", sidecarDir + "orphan"} {
		f.setTime(name, time.Now().Add(-40*day))
	}
	f.checkpointAt(2)
	equal(t, []bool{f.exists(commitName(0)), f.exists(sidecarDir + "used"), f.exists(sidecarDir + "orphan"), f.exists(sidecarDir + "new")},
		[]bool{false, true, false, true})
}

func TestACheckpointWithoutJSONStatisticsKeepsThemParsed(t *testing.T) {
	f := newFixture(t, "delta.checkpoint.writeStatsAsJson=false")
	tx := appending("a")
	tx.Adds[0].Stats = `{"numRecords":7}`
	check(t, f.Checkpoint(t.Context(), f.commit(tx)))
	n, _ := adds(t, f.reopen().snapshot())[0].NumRecords()
	equal(t, n, 7)
}
