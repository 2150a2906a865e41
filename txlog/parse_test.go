package txlog

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/siltlake/silt/internal/fuzztest"
)

func sampleActions() Actions {
	add := Add{
		Path: "a%20b", PartitionValues: PartitionValues{"p": new("é😀\n\"<"), "q": nil, "r": new("")}, Size: 1 << 62,
		Stats: `{"numRecords":1,"minValues":{"s":"\\"}}`, Tags: pairs("k=v"), BaseRowID: new(int64(0)), DefaultRowCommitVersion: new(int64(0)),
		DeletionVector: &DeletionVector{StorageType: "i", PathOrInlineDV: "wi5b=<&", SizeInBytes: 4, Cardinality: 1}, ClusteringProvider: "liquid",
	}
	return Actions{
		Info:     &CommitInfo{Timestamp: 1, TxnID: "t", Operation: "WRITE", OperationParameters: pairs("mode=Append"), ReadVersion: new(int64(0))},
		Protocol: &Protocol{3, 7, []string{}, []string{"domainMetadata"}},
		Metadata: &Metadata{ID: "id", Format: Format{"parquet", pairs()}, SchemaString: "{}", PartitionColumns: []string{}, Configuration: pairs()},
		Txns:     []Txn{{AppID: "k"}},
		Domains:  []DomainMetadata{{Domain: "d", Removed: true}},
		Removes:  []Remove{add.Remove(time.UnixMilli(5))},
		Adds:     []Add{add},
		CDCs:     []CDC{{Path: "c", PartitionValues: PartitionValues{}}},
	}
}

func TestActionsRoundTrip(t *testing.T) {
	want := sampleActions()
	data, err := want.encode()
	check(t, err)
	got, err := parseActions(data, everything)
	check(t, err)
	equal(t, got.Actions, want)
	equal(t, strings.Count(string(data), `"dataChange":false`), 2)
}

func TestParserTakesWhatItDoesNotKnow(t *testing.T) {
	got, err := parseActions([]byte("\r\n"+`{ "future" : {"a":[1,{"b":null}]} }`+"\r\n\n"+
		`{"txn":null, "add": {"new":[true,-1.5e3], "path":"\ud83d\ude00\/\ud83d", "stats":null, "partitionValues":{"n":7}}}`), everything)
	check(t, err)
	equal(t, got.Actions, Actions{Adds: []Add{{Path: "😀/\uFFFD", PartitionValues: PartitionValues{"n": new("7")}}}})

	_, err = parseActions([]byte(`{"a":`+strings.Repeat("[", 1e6)), everything)
	wantMessage(t, err, "levels of nesting")
}

func FuzzParseActions(f *testing.F) {
	sample := sampleActions()
	data, err := sample.encode()
	check(f, err)
	f.Add(data)
	f.Add([]byte(`{"add":{"path":"\ud83d\ude00\u00e9","size":-0}}`))
	f.Add([]byte(`"\ud83d\u0041\b"`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var text string
		if s := (scanner{data: data}); s.peek() == '"' && utf8.Valid(data) && json.Unmarshal(data, &text) == nil {
			equal(t, string(s.text()), text)
		}
		if s := (scanner{data: data}); json.Valid(data) && len(data) < maxJSONDepth {
			s.skip(0)
			check(t, s.err)
		}
		var first *chunk
		var err error
		fuzztest.Bounded(t, len(data), func() {
			_, _ = parseActions(data, stateOnly)
			first, err = parseActions(data, everything)
		})
		if err != nil || !utf8.Valid(data) {
			return
		}
		if first.Protocol != nil && first.Metadata != nil {
			_, _ = define(*first.Protocol, *first.Metadata)
		}
		// What was read can be written, and reads back the same.
		written, err := first.encode()
		check(t, err)
		second, err := parseActions(written, everything)
		check(t, err)
		second.Info = first.Info // which is not kept exactly
		again, err := second.encode()
		check(t, err)
		equal(t, string(again), string(written))
	})
}
