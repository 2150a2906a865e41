"""Spark follows our vacuums and restores, and we follow Spark's."""

import pyarrow as pa
import pytest

from harness import ids, refusal

ROWS = pa.table({"id": range(9), "part": ["a:b", "50%", "x y"] * 3})
VECTORS = {"enableDeletionVectors": "true"}
EVERYTHING = ["--retain", "0s", "--force"]
UNCHECKED = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}


def history(table):
    return table.sql("DESCRIBE HISTORY $t").orderBy("version", ascending=False).collect()


def stored(table):
    """Returns the data, vector and change files."""
    files = [*table.path.rglob("*.parquet"), *table.path.rglob("*.bin")]
    return {file for file in files if table.log not in file.parents}


def changed_by_spark(table, properties):
    """Makes versions 0 to 4."""
    table.create("(id BIGINT, part STRING)", properties, ["part"])
    table.insert(ROWS, ["part"])
    for where in ["id = 0", "id = 3", "part = '50%'"]:
        table.sql(f"DELETE FROM $t WHERE {where}")


@pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])
def test_our_vacuum_leaves_spark_no_live_file_to_miss(table, mode):
    changed_by_spark(table, VECTORS | {"enableChangeDataFeed": "true"})
    before = stored(table)
    table.run("vacuum", *mode)
    assert stored(table) == before
    table.run("vacuum", *EVERYTHING, *mode)
    assert sorted(file.suffix for file in stored(table)) == [".bin", ".parquet", ".parquet"]
    table.forget()
    assert ids(table.check()) == [2, 5, 6, 8]
    end, start = history(table)[:2]
    assert (start.operation, end.operation) == ("VACUUM START", "VACUUM END")
    assert end.operationMetrics["numDeletedFiles"] == str(len(before) - 3)


def test_we_refuse_to_restore_what_spark_vacuumed(table, settings):
    changed_by_spark(table, VECTORS)
    with settings(UNCHECKED):
        table.sql("VACUUM $t RETAIN 0 HOURS").collect()
    assert "are gone" in refusal("restore", table.path, "--version", 1)
    assert ids(table.check()) == [2, 5, 6, 8]


def test_our_restore_matches_sparks(new_table):
    ours, theirs = new_table(), new_table()
    for table in ours, theirs:
        changed_by_spark(table, VECTORS)
    ours.run("restore", "--version", 2)
    theirs.sql("RESTORE TABLE $t TO VERSION AS OF 2").collect()
    ours.check(ROWS.slice(1))
    theirs.check(ROWS.slice(1))
    ours.check_checksum()
    got, want = history(ours)[0], history(theirs)[0]
    assert got.operation == want.operation
    assert got.operationParameters["version"] == want.operationParameters["version"]
    assert got.operationMetrics.keys() == want.operationMetrics.keys()
    for name in ["numRestoredFiles", "numRemovedFiles", "numOfFilesAfterRestore"]:
        assert got.operationMetrics[name] == want.operationMetrics[name]


def test_spark_reads_the_changes_of_our_restore(spark, table):
    changed_by_spark(table, VECTORS | {"enableChangeDataFeed": "true"})
    table.run("restore", "--version", 2)
    reader = spark.read.format("delta").option("readChangeFeed", "true")
    changes = reader.option("startingVersion", 5).load(str(table.path)).toArrow()
    assert ids(changes) == [1, 3, 4, 7]
    assert set(changes["_change_type"].to_pylist()) == {"insert"}


def test_spark_writes_on_after_we_restore_a_version_from_before_features(table):
    table.write(ROWS)
    for feature in ["columnMapping.mode=name", "enableRowTracking=true"]:
        table.run("alter", "--property", f"delta.{feature}")
    table.run("alter", "--property", "delta.enableInCommitTimestamps=true")
    table.run("alter", "--add", "note STRING")
    table.run("delete", "--where", "true")
    table.run("restore", "--version", 0)
    table.check(ROWS)
    table.sql("INSERT INTO $t VALUES (9, 'new')")
    assert ids(table.check()) == list(range(10))
    row_ids = table.sql("SELECT _metadata.row_id id FROM $t").toArrow()
    assert len(set(ids(row_ids))) == 10
