"""delta-rs reads what silt has vacuumed and restored, also in tables that it wrote itself."""

from urllib.parse import unquote

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import delta_rs
from harness import assert_same, ids, records, refusal, run, scan, write

ROWS = pa.table({"id": range(9), "part": ["a:b", "50%", "x y"] * 3})
EVERYTHING = ["--retain", "0s", "--force"]

modes = pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])


def data_files(table):
    files = (file.relative_to(table) for file in table.rglob("*.parquet"))
    return {str(file) for file in files if file.parts[0] != "_delta_log"}


@modes
def test_delta_rs_reads_after_our_vacuum(table, mode):
    write(table, ROWS, "--partition-by", "part", "--property", "delta.enableDeletionVectors=true")
    for where in ["id = 0", "id = 3", "part = '50%'"]:
        run("delete", table, "--where", where)
    run("vacuum", table, *EVERYTHING, *mode)
    assert len(data_files(table)) == 2
    assert len(list(table.rglob("deletion_vector_*"))) == 1
    assert ids(delta_rs.select(table)) == [2, 5, 6, 8]
    assert [c["operation"] for c in DeltaTable(table).history(2)] == ["VACUUM END", "VACUUM START"]


@modes
def test_we_vacuum_what_delta_rs_wrote(table, mode):
    feed = {"delta.enableChangeDataFeed": "true"}
    write_deltalake(table, ROWS, partition_by="part", configuration=feed)
    DeltaTable(table).delete("id < 2")
    DeltaTable(table).create_checkpoint()
    before = data_files(table)
    run("vacuum", table, *mode)
    assert data_files(table) == before
    run("vacuum", table, *EVERYTHING, *mode)
    live = pa.table(DeltaTable(table).get_add_actions())["path"].to_pylist()
    assert data_files(table) == set(map(unquote, live)) < before
    assert_same(delta_rs.select(table), ROWS.slice(2))


def test_delta_rs_reads_after_our_restore(table):
    write(table, ROWS, "--property", "delta.enableDeletionVectors=true")
    run("delete", table, "--where", "id = 0")
    run("delete", table, "--where", "id = 1")
    run("alter", table, "--add", "note STRING")
    for version, rows in [(1, ROWS.slice(1)), (0, ROWS)]:
        run("restore", table, "--version", version)
        assert_same(delta_rs.select(table), rows)


def test_we_restore_across_the_partitionings_of_delta_rs(table):
    write_deltalake(table, ROWS, partition_by="part")
    other = pa.table({"id": [9], "note": ["new"]})
    DeltaTable.create(table, other.schema, mode="overwrite")
    write_deltalake(table, other, mode="append")
    for version, rows in [(0, ROWS), (2, other)]:
        run("restore", table, "--version", version)
        assert_same(delta_rs.select(table), rows)
        assert_same(scan(table), rows)


def test_we_follow_the_restore_and_vacuum_of_delta_rs(table):
    write(table, ROWS, "--partition-by", "part")
    run("delete", table, "--where", "id = 0")
    DeltaTable(table).restore(0)
    assert len(records("files", table)) == 3
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "are gone" in refusal("restore", table, "--version", 1)
    assert_same(scan(table), ROWS)
