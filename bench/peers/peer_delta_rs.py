"""delta-rs, through the deltalake package."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from arro3.core import RecordBatchReader
from deltalake import DeltaTable, QueryBuilder, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError
from pyarrow import fs

from job import Job, Method, Op, Sink, clock, collecting, constant, streaming, writing


def append(job: Job) -> dict[str, Method]:
    rows = job.load()

    def write(table: str) -> None:
        write_deltalake(table, rows, mode="append", partition_by=job.partition_by)

    return {"write_deltalake": writing(write)}


def append_stream(job: Job) -> dict[str, Method]:
    return {"write_deltalake": writing(lambda t: write_deltalake(t, job.replay(), mode="append"))}


def commit(job: Job) -> dict[str, Method]:
    rows = job.load()

    def run(table: str, _: Sink) -> list[float]:
        handle = DeltaTable(table)
        seconds = [
            clock(lambda: write_deltalake(handle, rows, mode="append"))
            for _ in range(1 + job.repeat)
        ]
        return seconds[1:]

    return {"write_deltalake": run}


def scan(job: Job) -> dict[str, Method]:
    def native(table: str) -> RecordBatchReader:
        return DeltaTable(table).scan(job.columns, job.predicate)

    def query(table: str) -> RecordBatchReader:
        return QueryBuilder().register("t", DeltaTable(table)).execute(job.select("t"))

    def dataset(table: str) -> ds.Scanner:
        # By default pyarrow would call back into Python for every read.
        local = None if "://" in table else fs.SubTreeFileSystem(table, fs.LocalFileSystem())
        files = DeltaTable(table).to_pyarrow_dataset(
            filesystem=local, file_pruning_predicate=job.predicate
        )
        where = job.filter(ds.field, lambda c, v: pa.scalar(v, files.schema.field(c).type))
        return files.scanner(columns=job.columns, filter=where)

    return {
        "scan, streamed": streaming(native),
        "scan, collected": collecting(lambda t: native(t).read_all()),
        "QueryBuilder, streamed": streaming(query),
        "QueryBuilder, collected": collecting(lambda t: query(t).read_all()),
        "pyarrow dataset, streamed": streaming(lambda t: dataset(t).to_batches()),
        "pyarrow dataset, collected": collecting(lambda t: dataset(t).to_table()),
    }


def plan(job: Job) -> dict[str, Method]:
    def pruned(table: DeltaTable) -> list[str]:
        return table.file_uris(file_pruning_predicate=job.predicate)

    def filtered(table: DeltaTable) -> list[str]:
        adds = pa.table(table.get_add_actions(flatten=True))
        paths: list[str] = adds.filter(may_match(adds.schema))["path"].to_pylist()
        return paths

    def may_match(schema: pa.Schema) -> pc.Expression:
        result = pc.scalar(True)
        for c in job.where:
            low, high = f"min.{c['column']}", f"max.{c['column']}"
            if low not in schema.names:
                low = high = f"partition.{c['column']}"
            value = constant(c)
            if c["op"] != ">=":
                result &= pc.field(low) < value if c["op"] == "<" else pc.field(low) <= value
            if c["op"] in ("=", ">="):
                result &= pc.field(high) >= value
        return result

    def method(prune: Callable[[DeltaTable], list[str]]) -> Method:
        def run(table: str, sink: Sink) -> DeltaTable:
            handle = DeltaTable(table)
            sink(pa.table({"name": [os.path.basename(p) for p in prune(handle)]}))
            return handle  # so that dropping the file list is not timed

        return lambda table, sink: [clock(lambda: run(table, sink))]

    return {"file_uris": method(pruned), "get_add_actions": method(filtered)}


def checkpoint(_: Job) -> dict[str, Method]:
    return {"create_checkpoint": writing(lambda t: DeltaTable(t).create_checkpoint())}


def delete(job: Job) -> dict[str, Method]:
    return {"delete": writing(lambda t: DeltaTable(t).delete(job.predicate))}


def update(job: Job) -> dict[str, Method]:
    return {"update": writing(lambda t: DeltaTable(t).update(job.set, predicate=job.predicate))}


def merge(job: Job) -> dict[str, Method]:
    rows = job.load()
    on = " AND ".join(f"t.{column} = s.{column}" for column in job.key)

    def upsert(table: str, *, streamed: bool) -> None:
        merger = DeltaTable(table).merge(rows, on, "s", "t", streamed_exec=streamed)
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    return {
        "merge, streamed": writing(lambda t: upsert(t, streamed=True)),
        "merge, with source statistics": writing(lambda t: upsert(t, streamed=False)),
    }


def contend(job: Job) -> dict[str, Method]:
    def writer(table: str, orders: list[int]) -> None:
        handle = DeltaTable(table)
        while orders:
            handle.update_incremental()
            with contextlib.suppress(CommitFailedError):  # it has no other way past a conflict
                handle.update(job.set, predicate=f"l_orderkey = {orders[0]}")
                del orders[0]

    def run(table: str) -> None:
        with ThreadPoolExecutor(job.repeat) as pool:
            list(pool.map(lambda w: writer(table, job.orders[w :: job.repeat]), range(job.repeat)))

    return {"update, retried": writing(run)}


def changes(job: Job) -> dict[str, Method]:
    def feed(table: str) -> RecordBatchReader:
        return DeltaTable(table).load_cdf(job.from_version)

    return {
        "load_cdf, streamed": streaming(feed),
        "load_cdf, collected": collecting(lambda t: feed(t).read_all()),
    }


def optimize(job: Job) -> dict[str, Method]:
    def method(properties: WriterProperties | None) -> Method:
        def run(table: str) -> object:
            optimizer = DeltaTable(table).optimize
            if job.z_order_by:
                return optimizer.z_order(
                    job.z_order_by, target_size=job.file_size, writer_properties=properties
                )
            return optimizer.compact(target_size=job.file_size, writer_properties=properties)

        return writing(run)

    # Unlike its other writes, these use zstd by default, which is more work than Silt's snappy.
    name = "z_order" if job.z_order_by else "compact"
    snappy = {f"{name}, snappy": method(WriterProperties(compression="SNAPPY"))}
    return snappy if job.codec == "snappy" else {name: method(None)} | snappy


OPS: dict[str, Op] = {
    "append": append,
    "append-stream": append_stream,
    "commit": commit,
    "scan": scan,
    "plan": plan,
    "checkpoint": checkpoint,
    "delete": delete,
    "update": update,
    "merge": merge,
    "contend": contend,
    "changes": changes,
    "optimize": optimize,
}
