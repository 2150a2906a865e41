"""Spark reads and changes silt's clones, converted folders and analyzed tables."""

import shutil

import pyarrow as pa
import pytest

from harness import assert_same, ids, records, run

ROWS = pa.table({"id": list(range(12)), "part": ["007", "a b%", None] * 4})
FEATURES = {
    "enableDeletionVectors": "true",
    "enableRowTracking": "true",
    "enableInCommitTimestamps": "true",
}


def tracking(table):
    """Returns each id's row id and commit version, as Spark sees them."""
    rows = table.sql("SELECT id, _metadata.row_id, _metadata.row_commit_version FROM $t").collect()
    return {row[0]: (row[1], row[2]) for row in rows}


@pytest.mark.parametrize("flags", [[], ["--shallow"]])
@pytest.mark.parametrize("mapping", ["none", "name"])
def test_spark_works_on_a_clone(new_table, flags, mapping):
    source, clone = new_table(), new_table()
    source.create("(id BIGINT, part STRING)", FEATURES | {"columnMapping.mode": mapping}, ["part"])
    source.insert(ROWS)
    source.sql("DELETE FROM $t WHERE id < 3")
    source.sql("UPDATE $t SET part = part WHERE id = 7")  # The new file stores the row's id.
    before = tracking(source)

    source.run("clone", clone.path, *flags)
    clone.check(ROWS.slice(3))
    clone.check_checksum()
    assert tracking(clone) == {key: (row_id, 0) for key, (row_id, _) in before.items()}

    clone.sql("DELETE FROM $t WHERE id < 5")
    clone.sql("INSERT INTO $t VALUES (12, 'new')")
    assert ids(clone.check()) == list(range(5, 13))
    assert tracking(clone)[12][0] > max(row_id for row_id, _ in before.values())
    source.check(ROWS.slice(3))


def test_a_shallow_clone_of_a_folder_whose_name_needs_escaping(table, new_table):
    table.write(ROWS, "--partition-by", "part", "--property", "delta.enableDeletionVectors=true")
    table.run("delete", "--where", "id < 3")
    source, clone = table.path.rename(table.path.with_name("a b%20c")), new_table()
    run("clone", source, clone.path, "--shallow")
    clone.check(ROWS.slice(3))


def test_a_deep_clone_of_sparks_shallow_clone(new_table):
    source, shallow, deep = new_table(), new_table(), new_table()
    source.create("(id BIGINT, part STRING)", {"enableDeletionVectors": "true"}, ["part"])
    source.insert(ROWS)
    source.sql("DELETE FROM $t WHERE id < 3")
    shallow.sql(f"CREATE TABLE $t SHALLOW CLONE delta.`{source.path}`")
    shallow.run("clone", deep.path)
    theirs, ours = (t.actions(0, "commitInfo")[0] for t in (shallow, deep))
    assert ours["operation"] == theirs["operation"]
    assert ours["operationMetrics"].keys() >= theirs["operationMetrics"].keys()
    shutil.rmtree(source.path)
    deep.check(ROWS.slice(3))


@pytest.mark.parametrize("flags", [[], ["--property", "delta.columnMapping.mode=name"]])
def test_converting_a_folder_that_spark_wrote(spark, table, flags):
    frame = spark.createDataFrame(ROWS).selectExpr(
        "*",
        "timestamp_seconds(id) AS moment",
        "named_struct('list', array(id)) AS nested",
        "date_add(DATE'2024-03-01', int(id % 2)) AS day",
    )
    frame.write.partitionBy("part", "day").parquet(str(table.path))
    table.run("convert", "--partition-by", "day DATE", *flags)
    table.check(frame)
    assert ids(table.check(where="part = '007' AND id > 5")) == [6, 9]
    table.check_checksum()
    table.sql("DELETE FROM $t WHERE id < 3")
    table.check(frame.where("id >= 3"))


def test_analyzing_changes_no_row(table):
    properties = FEATURES | {"enableChangeDataFeed": "true", "dataSkippingNumIndexedCols": "0"}
    table.create("(id BIGINT, part STRING)", properties)
    table.insert(ROWS)
    table.sql("DELETE FROM $t WHERE id < 3")
    table.sql("ALTER TABLE $t SET TBLPROPERTIES ('delta.dataSkippingNumIndexedCols' = '2')")
    before = tracking(table)

    table.run("analyze")
    last = records("history", table.path)[0]
    assert last["operation"] == "COMPUTE STATS"
    table.forget()
    assert_same(table.check(where="id > 9"), ROWS.slice(10))
    assert tracking(table) == before
    feed = table.spark.read.format("delta").option("readChangeFeed", "true")
    assert feed.option("startingVersion", last["version"]).load(str(table.path)).count() == 0
    table.sql("DELETE FROM $t WHERE id < 5")
    table.check(ROWS.slice(5))
