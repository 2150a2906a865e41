"""delta-rs reads silt's clones, and the tables that it makes of other engines' folders."""

import shutil
from datetime import date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from delta_rs import select
from harness import assert_same, refusal, run, scan, write

ROWS = pa.table(
    {
        "id": list(range(8)),
        "part": ["007", "a b/50%", "é=:", None] * 2,
        "day": [date(2024, 3, 1)] * 8,
        "price": [Decimal(n) / 4 for n in range(8)],
        "at": [datetime(2024, 3, 1, n) for n in range(8)],
        "nested": [{"list": [n, None], "x": n / 2} for n in range(8)],
    }
)


def check(table, want):
    assert_same(scan(table), want)
    assert_same(select(table), want)


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "the source"
    properties = ["enableDeletionVectors=true", "enableRowTracking=true"]
    write(path, ROWS, "--partition-by", "part", *(f"--property=delta.{p}" for p in properties))
    run("delete", path, "--where", "id < 3")
    return path


def test_a_deep_clone_outlives_its_source(source, table):
    run("clone", source, table)
    shutil.rmtree(source)
    check(table, ROWS.slice(3))


def test_a_shallow_clone(source, table):
    run("clone", source, table, "--shallow")
    check(table, ROWS.slice(3))
    run("delete", table, "--where", "id < 5")
    check(table, ROWS.slice(5))
    check(source, ROWS.slice(3))


@pytest.mark.parametrize("flags", [[], ["--shallow"]])
def test_delta_rs_appends_to_a_clone_of_its_table(tmp_path, table, flags):
    write_deltalake(tmp_path / "source", ROWS, partition_by=["part"])
    run("clone", tmp_path / "source", table, *flags)
    write_deltalake(table, ROWS, mode="append")
    check(table, pa.concat_tables([ROWS, ROWS]))


def test_delta_rs_filters_by_new_statistics(table):
    write_deltalake(table, ROWS, configuration={"delta.dataSkippingNumIndexedCols": "0"})
    run("alter", table, "--property", "delta.dataSkippingNumIndexedCols=32")
    assert b"gave 1 new" in run("analyze", table, "--missing").stdout
    assert_same(select(table, where="id > 5"), ROWS.slice(6))


def with_pyarrow(folder):
    pq.write_to_dataset(ROWS, folder, partition_cols=["part", "day"])


def with_polars(folder):
    pl.from_arrow(ROWS).write_parquet(folder, partition_by=["part", "day"])


def with_duckdb(folder):
    with duckdb.connect() as db:
        db.register("given", ROWS)
        db.execute(f"COPY given TO '{folder}' (FORMAT parquet, PARTITION_BY (part, day))")


@pytest.mark.parametrize("writer", [with_pyarrow, with_polars, with_duckdb])
def test_partitioned_folders(table, writer):
    writer(table)
    run("convert", table, "--partition-by", "day DATE")
    check(table, ROWS)
    assert_same(select(table, where="part = '007' AND id > 0"), ROWS.slice(4, 1))


def test_files_with_different_columns(table):
    table.mkdir()
    pq.write_table(pa.table({"id": [1], "s": [{"x": 1}]}), table / "a.parquet")
    pq.write_table(pa.table({"s": [{"y": "b"}], "more": [2.5]}), table / "b.parquet")
    run("convert", table)
    check(table, pa.table({"id": [1, None], "s": [{"x": 1}, {"y": "b"}], "more": [None, 2.5]}))


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (pa.uint8(), "unsigned"),
        (pa.list_(pa.uint64()), "unsigned"),
        (pa.timestamp("ns"), "nanoseconds"),
        (pa.float16(), "16-bit"),
        (pa.uuid(), "UUID"),
        (pa.null(), "no type"),
        (pa.time64("us"), "TIME"),
    ],
)
def test_types_that_cannot_stay_in_place(table, kind, words):
    table.mkdir()
    pq.write_table(pa.table({"odd": pa.nulls(1, kind)}), table / "a.parquet")
    message = refusal("convert", table)
    assert all(part in message for part in ["a.parquet", "column odd", words]), message
    assert not (table / "_delta_log").exists()
