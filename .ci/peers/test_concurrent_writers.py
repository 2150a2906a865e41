"""silt and delta-rs write to one table at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError

import delta_rs
from harness import assert_same, run, scan, write

# Only the first writer is delta-rs. It overwrites a checkpoint that exists, which fails another
# delta-rs that is reading the old one.
WRITERS, ROUNDS = 3, 16


def batch(writer, number):
    first = (writer * ROUNDS + number) * 3
    return pa.table({"id": range(first, first + 3), "part": ["a:b", "50%", "x y"]})


def until_committed(statement):
    """delta-rs gives up on a conflict, where silt starts over by itself."""
    for _ in range(200):
        try:
            return statement()
        except CommitFailedError:
            continue
    return statement()


def silt_round(table, number, rows, where):
    write(table, rows)
    run("delete", table, "--where", where)
    if number % 4 == 1:
        run("optimize", table)
    if number % 4 == 2:
        run("checkpoint", table)
        run("check", table, "--deep")


def delta_rs_round(table, number, rows, where):
    until_committed(lambda: write_deltalake(table, rows, mode="append"))
    until_committed(lambda: DeltaTable(table).delete(where))
    if number % 3 == 2:
        DeltaTable(table).create_checkpoint()


@pytest.mark.parametrize("flags", [[], ["--partition-by", "part"]], ids=["flat", "partitioned"])
def test_both_engines_write_at_once(table, flags):
    first = batch(WRITERS, 0)
    write(table, first, "--property", "delta.checkpointInterval=5", *flags)
    together = threading.Barrier(WRITERS, timeout=60)

    def work(writer):
        one_round = silt_round if writer else delta_rs_round
        try:
            for number in range(ROUNDS):
                together.wait()
                rows = batch(writer, number)
                one_round(table, number, rows, f"id = {rows['id'][0]}")
        except threading.BrokenBarrierError:
            return  # another writer has the error
        except BaseException:
            together.abort()
            raise

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(work, range(WRITERS)))

    kept = [batch(w, n).slice(1) for w in range(WRITERS) for n in range(ROUNDS)]
    want = pa.concat_tables([first, *kept])
    assert_same(scan(table), want)
    assert_same(delta_rs.select(table), want)
    run("check", table, "--deep")
