"""Each engine clusters, compacts and purges the other's tables, and goes on from its work."""

import json

import pyarrow as pa

from harness import assert_same, describe

TRACKED = "SELECT id, _metadata.row_id _row_id, _metadata.row_commit_version _row_commit_version"


def points(first, count):
    ids = range(first, first + count)
    nested = [{"x": i * 7919 % 1000} for i in ids]
    return pa.table({"id": ids, "s": nested, "a b": [*map(str, ids)]})


def latest(table, kind):
    return table.actions(describe(table.path)["version"], kind)


def clustering(table):
    table.forget()
    return table.sql("DESCRIBE DETAIL $t").first()["clusteringColumns"]


def test_spark_takes_our_cubes_for_its_own(table):
    mapped = ["--property", "delta.columnMapping.mode=name"]
    table.write(points(0, 500), "--cluster-by", "s.x,a b", *mapped)
    table.write(points(500, 500))
    table.run("optimize")
    (ours,) = latest(table, "add")
    table.check(points(0, 1000))
    table.check_checksum()
    assert clustering(table) == describe(table.path)["clusteringColumns"] == ["s.x", "`a b`"]

    version = describe(table.path)["version"]
    table.sql("OPTIMIZE $t")
    assert describe(table.path)["version"] == version
    table.insert(points(1000, 10))
    table.sql("OPTIMIZE $t")
    (theirs,) = latest(table, "add")
    assert [r["path"] for r in latest(table, "remove")].count(ours["path"]) == 1
    assert theirs["clusteringProvider"] == ours["clusteringProvider"]
    assert theirs["tags"]["ZCUBE_ZORDER_BY"] == ours["tags"]["ZCUBE_ZORDER_BY"]
    assert b"Nothing" in table.run("optimize").stdout
    table.check(points(0, 1010), where="id >= 0")


def test_we_cluster_sparks_table_and_keep_its_row_ids(table):
    table.sql(
        "CREATE TABLE $t (id BIGINT, v BIGINT) USING delta CLUSTER BY (v, id) TBLPROPERTIES ("
        "delta.enableRowTracking = true, delta.enableDeletionVectors = true,"
        "delta.enableChangeDataFeed = true)"
    )
    for first in (0, 100):
        table.sql(f"INSERT INTO $t SELECT id, id % 7 FROM range({first}, {first + 100})")
    table.sql("DELETE FROM $t WHERE id % 10 = 0")
    before, version = table.sql(f"{TRACKED} FROM $t").toArrow(), describe(table.path)["version"]
    table.run("optimize")
    table.run("alter", "--cluster-by", "id")
    table.run("optimize", "--full")
    assert describe(table.path)["version"] == version + 3
    assert clustering(table) == ["id"]
    assert_same(table.sql(f"{TRACKED} FROM $t").toArrow(), before)
    feed = table.spark.read.format("delta").option("readChangeFeed", "true")
    assert feed.option("startingVersion", version + 1).load(str(table.path)).count() == 0
    table.check_checksum()
    table.run("alter", "--cluster-by", "none")
    assert clustering(table) == []


def test_spark_keeps_statistics_for_a_late_clustering_column(table):
    wide = pa.table({f"c{i}": [i, -i] for i in range(40)} | {"flag": [True, False]})
    table.write(wide)
    table.run("alter", "--cluster-by", "c39")
    table.insert(wide)
    (add,) = latest(table, "add")
    assert json.loads(add["stats"])["minValues"]["c39"] == -39
    table.sql("OPTIMIZE $t")
    table.check(pa.concat_tables([wide, wide]), where="c39 <> 0")


def test_spark_reads_what_we_compact_order_and_purge(table):
    properties = {"enableDeletionVectors": "true", "columnMapping.mode": "name"}
    table.create("(id BIGINT, secret STRING, at TIMESTAMP)", properties, ["at"])
    for first in (0, 50, 100):
        values = "id, 'x', timestamp_seconds(id % 2)"
        table.sql(f"INSERT INTO $t SELECT {values} FROM range({first}, {first + 50})")
    table.run("optimize")
    assert describe(table.path)["numFiles"] == 2
    table.run("optimize", "--zorder-by", "id,secret")
    table.sql("DELETE FROM $t WHERE id = 4")
    table.sql("ALTER TABLE $t DROP COLUMN secret")
    want = table.check()
    table.run("optimize", "--purge")
    assert len(latest(table, "add")) == 2
    table.check(want)
    table.check_checksum()
    history = table.sql("DESCRIBE HISTORY $t").first()
    assert (history["operation"], history["operationMetrics"]["numAddedFiles"]) == ("REORG", "2")
