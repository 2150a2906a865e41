package table_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

func clusteredBy(columns ...string) table.Definition { return table.Definition{ClusterBy: columns} }

func (f *fixture) clusterBy(columns ...string) table.Result {
	return must(f.open().Alter(f.ctx, table.ClusterBy(columns...)))
}

func (f *fixture) clustering() (domain string, columns []string) {
	domain, _ = f.snapshot().Log().Domain("delta.clustering")
	return domain, must(f.snapshot().Describe(f.ctx)).ClusteringColumns
}

func (f *fixture) clusteredFiles() (adds []txlog.Add) {
	for files, err := range f.snapshot().Log().Files(f.ctx) {
		for i := range must(files, err).Len() {
			if add := files.Add(i); add.ClusteringProvider != "" {
				adds = append(adds, add)
			}
		}
	}
	return adds
}

func TestClusterByIsStoredAsSparkStoresIt(t *testing.T) {
	f := newFixture(t, "id BIGINT, s STRUCT<`a.b`: INT>", table.Definition{})
	equal(t, f.clusterBy().Version, 0)
	f.add(`[{"id": 1}]`)
	files := f.dataFiles()
	for _, c := range []struct {
		by               []string
		domain, from, to string
	}{
		{[]string{"S.`A.b`", "ID"}, `[["s","a.b"],["id"]]`, "", "s.`a.b`,id"},
		{[]string{"id"}, `[["id"]]`, "s.`a.b`,id", "id"},
		{nil, `[]`, "id", ""},
	} {
		version := f.clusterBy(c.by...).Version
		domain, columns := f.clustering()
		equal(t, domain, `{"clusteringColumns":`+c.domain+`}`)
		equal(t, strings.Join(columns, ","), c.to)
		last := must(collect(f.open().History(f.ctx)))[0]
		equal(t, last.Operation, "CLUSTER BY")
		equal(t, last.Parameters, map[string]string{"oldClusteringColumns": c.from, "newClusteringColumns": c.to})
		equal(t, f.clusterBy(c.by...).Version, version)
	}
	p := f.snapshot().Log().Protocol()
	equal(t, []any{p.MinReaderVersion, p.MinWriterVersion, p.Supports("clustering"), p.Supports("domainMetadata")}, []any{1, 7, true, true})
	equal(t, f.dataFiles(), files)
}

func TestClusterByFollowsARename(t *testing.T) {
	def := with("delta.columnMapping.mode", "name")
	def.ClusterBy = []string{"`a, b`.c"}
	f := newFixture(t, "id BIGINT, `a, b` STRUCT<c: INT, d: INT>", def)
	_, physical := f.snapshot().Log().ArrowSchemas()
	stored, _ := f.clustering()
	if !strings.HasPrefix(stored, `{"clusteringColumns":[["`+physical.Field(1).Name+`","col-`) {
		t.Errorf("got %s", stored)
	}
	must(f.open().Alter(f.ctx, table.RenameColumn("`a, b`", "s"), table.RenameColumn("s.c", "e")))
	must(f.open().Checkpoint(f.ctx))
	domain, columns := f.clustering()
	equal(t, domain, stored)
	equal(t, columns, []string{"s.e"})
	for _, column := range []string{"s", "s.e"} {
		f.refuses(func(t *table.Table) (table.Result, error) { return t.Alter(f.ctx, table.DropColumn(column)) }, "clustered")
	}
	must(f.open().Alter(f.ctx, table.ClusterBy("id"), table.DropColumn("s")))
}

func TestClusterByRefusals(t *testing.T) {
	const columns = "id BIGINT, a INT, b INT, c INT, s STRUCT<x: INT>, l ARRAY<STRUCT<x: INT>>"
	f := newFixture(t, columns, table.Definition{})
	for by, reason := range map[string]string{
		"id,a,b,c,s.x": "limit is 4", "nope": "nope", "s.nope": "nope", "s": "primitive", "l": "primitive", "l.x": "list", "a,A": "twice", "`a": "`",
	} {
		names := strings.Split(by, ",")
		f.refuses(func(t *table.Table) (table.Result, error) { return t.Alter(f.ctx, table.ClusterBy(names...)) }, reason)
		_, err := table.Create(f.ctx, inMemory(), table.Definition{Schema: f.schema, ClusterBy: names})
		wantError(t, err, reason)
	}
	f = newFixture(t, columns, partitioned("a"))
	f.refuses(func(t *table.Table) (table.Result, error) { return t.Alter(f.ctx, table.ClusterBy("b")) }, "not both")
	_, err := table.Create(f.ctx, inMemory(), table.Definition{Schema: f.schema, PartitionBy: []string{"a"}, ClusterBy: []string{"b"}})
	wantError(t, err, "not both")
}

func TestClusterByAddsStatistics(t *testing.T) {
	columns := "id BIGINT"
	for i := range 40 {
		columns += fmt.Sprintf(", c%d INT", i)
	}
	f := newFixture(t, columns, with("delta.enableDeletionVectors", "true"))
	f.add(`[{"id": 1, "c39": 1}, {"id": 0, "c39": 1}]`, `[{"id": 2, "c39": 2}]`)
	must(f.open().Delete(f.ctx, table.SQL("id = 0")))
	equal(t, f.explain(table.Where("c39 = 2")).FilesSkippedByStats, 0)
	files := f.dataFiles()
	f.clusterBy("c39")
	equal(t, f.dataFiles(), files)
	f.add(`[{"id": 3, "c39": 3}]`)
	must(f.open().Alter(f.ctx, table.SetProperty("delta.dataSkippingStatsColumns", "id")))
	f.add(`[{"id": 4, "c39": 4}]`)
	equal(t, f.explain(table.Where("c39 = 2")).FilesSkippedByStats, 3)
	equal(t, f.explain(table.Where("id = 2")).FilesSkippedByStats, 3)
	f.wantIDs("true", 1, 2, 3, 4)
}

func TestClusterByInATransaction(t *testing.T) {
	def := with("delta.dataSkippingNumIndexedCols", "1")
	def.Properties["delta.enableDeletionVectors"] = "true"
	f := newFixture(t, "id BIGINT, v INT", def)
	f.add(`[{"id": 1, "v": 1}, {"id": 2, "v": 1}]`, `[{"id": 3, "v": 3}]`, `[{"id": 4, "v": 4}]`)
	steps := []func(*table.Tx) (table.Result, error){
		func(tx *table.Tx) (table.Result, error) { return tx.Delete(f.ctx, table.SQL("id IN (2, 3)")) },
		func(tx *table.Tx) (table.Result, error) { return tx.Append(f.ctx, f.rows(`[{"id": 5, "v": 5}]`)) },
		func(tx *table.Tx) (table.Result, error) { return tx.Alter(f.ctx, table.ClusterBy("v")) },
	}
	transact := func(t *table.Table) (table.Result, error) {
		return t.Transact(f.ctx, func(tx *table.Tx) error {
			for _, step := range steps {
				if _, err := step(tx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	f.refuses(transact, "must come before")
	slices.Reverse(steps)
	equal(t, must(transact(f.open())).Version, 4)
	f.wantIDs("true", 1, 4, 5)
	equal(t, f.explain(table.Where("v = 9")).FilesSkippedByStats, 3)
	equal(t, must(f.snapshot().Describe(f.ctx)).NumRows, 3)
}

func TestOpenOrCreateComparesClustering(t *testing.T) {
	dir := inMemory()
	open := func(by ...string) (*table.Table, error) {
		return table.OpenOrCreate(t.Context(), dir, clusteredBy(by...))
	}
	created := must(open("a", "b"))
	must(created.Append(t.Context(), rowsOf("a INT, b INT", `[{"a": 1}]`)))
	detail := must(must(created.Snapshot(t.Context())).Describe(t.Context()))
	equal(t, []any{detail.Version, detail.ClusteringColumns, detail.Properties["delta.enableDeletionVectors"]}, []any{int64(0), []string{"a", "b"}, "true"})
	must(open("A", "B"))
	must(open())
	_, err := open("b", "a")
	wantError(t, err, "clustered by a,b, not by b,a")
}

// A visit has a skewed number and a text with a long common prefix, which are independent.
type visit struct {
	ID    int64   `silt:"id"`
	Score float64 `silt:"score"`
	URL   string  `silt:"url"`
}

func visits(n int64) []visit {
	all := make([]visit, n)
	for i := range n {
		hash := uint64(i+1) * 0x9e3779b97f4a7c15
		hash = (hash ^ hash>>32) * 0xd6e8feb86659fd93
		all[i] = visit{i, math.Exp(float64(hash>>40%1e5) / 1e3), fmt.Sprintf("https://example.com/page/%05d", hash>>8%1e5)}
	}
	return all
}

var visitFilters = []string{"score < 20000", "url >= 'https://example.com/page/90000'"} // a tenth each

func TestLargeWritesAreClustered(t *testing.T) {
	rows := visits(60000)
	for name, write := range map[string]func(*table.Table) (table.Result, error){
		"append": func(to *table.Table) (table.Result, error) { return to.Append(t.Context(), table.FromSlice(rows)) },
		"little memory": func(to *table.Table) (table.Result, error) {
			return to.Overwrite(t.Context(), table.FromSlice(rows), table.MemoryLimit(256<<10))
		},
		"merge": func(to *table.Table) (table.Result, error) {
			return to.Merge(t.Context(), table.FromSlice(rows), table.Upsert("id"))
		},
		"merge in little memory": func(to *table.Table) (table.Result, error) {
			return to.Merge(t.Context(), table.FromSlice(rows), table.Upsert("id"), table.MemoryLimit(1<<20))
		},
	} {
		t.Run(name, func(t *testing.T) {
			def := with("delta.targetFileSize", "32768")
			def.ClusterBy, def.Properties["delta.enableRowTracking"] = []string{"score", "url"}, "true"
			f := newFixture(t, "id BIGINT, score DOUBLE, url STRING", def)
			must(f.open().Append(f.ctx, table.FromSlice(rows[:100])))
			equal(t, f.clusteredFiles(), nil)
			must(f.open().Delete(f.ctx, table.SQL("true")))

			res, files := must(write(f.open())), f.clusteredFiles()
			equal(t, int64(len(files)), res.Files)
			for _, add := range files {
				equal(t, add.ClusteringProvider, "liquid")
				equal(t, add.Tags, map[string]string{"ZCUBE_ID": files[0].Tags["ZCUBE_ID"], "ZCUBE_ZORDER_BY": `["score","url"]`})
			}
			for _, where := range visitFilters {
				if e := f.explain(table.Where(where)); 2*e.FilesSkippedByStats < e.Files {
					t.Errorf("%s: %+v", where, e)
				}
			}
			got := must(collect(table.Rows[visit](f.ctx, f.snapshot())))
			slices.SortFunc(got, func(a, b visit) int { return int(a.ID - b.ID) })
			equal(t, slices.Equal(got, rows), true)
		})
	}
}

func TestRowsAreClusteredWithinAFile(t *testing.T) {
	f := newFixture(t, "id BIGINT, score DOUBLE, url STRING", clusteredBy("score", "url"))
	equal(t, must(f.open().Append(f.ctx, table.FromSlice(visits(1500000)))).Files, 1)
	var groups int64
	for _, where := range append(visitFilters, "url < 'https://example.com/page/10000'", "score > 1e39") {
		e := f.explain(table.Where(where))
		if groups += e.RowGroupsSkipped; e.PagesSkipped == 0 || 2*e.RowsSkipped < e.Rows {
			t.Errorf("%s: %+v", where, e)
		}
	}
	if groups == 0 {
		t.Error("no row group was skipped")
	}
}

func TestClusterByMendsAnotherEnginesDomain(t *testing.T) {
	for _, domain := range []string{`{"clusteringColumns":[["gone"]]}`, `{"clusteringColumns":1}`} {
		f := newFixture(t, "id BIGINT, v INT", clusteredBy("id"))
		set := func(text string) {
			f.commit(func(tx *txlog.Transaction, _ *txlog.Snapshot, _ []txlog.Add) {
				tx.Domains = []txlog.DomainMetadata{{Domain: "delta.clustering", Configuration: text}}
			})
		}
		set(`{"clusteringColumns":["v","id"]}`) // as in the protocol's example
		_, columns := f.clustering()
		equal(t, columns, []string{"v", "id"})
		set(domain)
		f.clusterBy("v")
		f.add(`[{"id": 1}]`)
		_, columns = f.clustering()
		equal(t, columns, []string{"v"})
	}
}

func TestClusterByListsItsColumnForOtherEngines(t *testing.T) {
	def := with("delta.dataSkippingNumIndexedCols", "3")
	def.Properties["delta.columnMapping.mode"] = "name"
	f := newFixture(t, "id BIGINT, l ARRAY<INT>, s STRUCT<a: INT, `b,c`: INT>, v INT", def)
	listed := func() string { return f.snapshot().Log().Metadata().Configuration["delta.dataSkippingStatsColumns"] }
	f.clusterBy("s.a")
	equal(t, listed(), "")
	f.clusterBy("s.`b,c`", "v")
	equal(t, listed(), "id,s.a,s.`b,c`,v")
	must(f.open().Alter(f.ctx, table.RenameColumn("v", "w"), table.DropColumn("s.a")))
	equal(t, listed(), "id,s.`b,c`,w")
}
