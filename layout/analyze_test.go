package layout_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

func TestAnalyzerAgreesWithTheWriter(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	columns, err := expr.ParseType(`STRUCT<p INT, l ARRAY<STRUCT<a INT, b INT>>, s STRUCT<x DOUBLE, y STRUCT<z STRING, d DATE>>,
		m MAP<STRING, INT>, bin BINARY, n DECIMAL(20,2), at TIMESTAMP, ok BOOLEAN, none INT>`)
	check(err)
	b := jsonBatch(t, `[
		{"p":1, "l":[{"a":1}], "s":{"x":"NaN", "y":{"z":"a text that is much longer than the bounds of any file are allowed to be, by far", "d":"2024-03-01"}}, "n":"1.25"},
		{"p":1, "s":{"x":-2}, "m":[{"key":"k","value":1}], "bin":"AA==", "at":"2024-03-01T10:00:00.000001Z", "ok":true},
		{"p":1}]`, columns.(*arrow.StructType).Fields()...)
	schema, err := txlog.SchemaFromArrow(b.Schema())
	check(err)
	const leading, named = "delta.dataSkippingNumIndexedCols", "delta.dataSkippingStatsColumns"
	for _, properties := range []map[string]string{
		nil, {leading: "-1"}, {leading: "0"}, {leading: "1"}, {leading: "3"}, {leading: "7"}, {named: "ok,s.y.d"}, {named: "s"},
		{"delta.columnMapping.mode": "name", named: "s.y,n"},
		{"delta.columnMapping.mode": "id", "delta.enableDeletionVectors": "true", "delta.enableRowTracking": "true"},
	} {
		metadata, protocol, err := txlog.NewTable(schema, []string{"p"}, properties)
		check(err)
		st := store.NewMemory()
		snap, err := txlog.New(st).Draft(protocol, metadata)
		check(err)
		cfg, err := layout.WriterConfigOf(snap)
		check(err)
		analyzer, err := layout.NewAnalyzer(st, snap)
		check(err)
		written := mustWriteFiles(t, st, cfg, b)[0]
		bare := written
		bare.Stats = ""
		got, err := analyzer.Analyze(t.Context(), bare)
		if check(err); got.Stats != written.Stats {
			t.Errorf("%v: got %s, want %s", properties, got.Stats, written.Stats)
		}
		incomplete, wantsColumns := analyzer.Incomplete(nil), properties[leading] != "0" && properties[leading] != "1"
		if incomplete(got.Stats) || !incomplete("") || !incomplete(`{"numRecords":null}`) || incomplete(`{"numRecords":3}`) != wantsColumns {
			t.Errorf("%v: Incomplete misjudges %s, or what has less", properties, got.Stats)
		}
	}
}
