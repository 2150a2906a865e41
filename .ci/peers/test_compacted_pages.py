"""Other engines read files into which compaction has copied pages as they were stored."""

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from harness import run, write

FILES, ROWS = 60, 15_000


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_copied_pages_are_read(table, codec, monkeypatch):
    # More cores read further ahead of what the writer has learnt.
    monkeypatch.setenv("GOMAXPROCS", "2")
    ids = pa.array(range(FILES * ROWS))
    text = pc.if_else(pc.equal(pc.bit_wise_and(ids, 7), 0), None, ids.cast(pa.string()))
    want = pa.table({"id": ids, "text": text, "few": pc.bit_wise_and(ids, 3)})
    write(table, want.slice(0, 0))
    run("alter", table, "--property", f"delta.parquet.compression.codec={codec}")
    for i in range(FILES):
        write(table, want.slice(i * ROWS, ROWS))
    pages = []
    for file in table.glob("*.parquet"):
        chunk = pq.read_metadata(file).row_group(0).column(1)
        pages.append(file.read_bytes()[chunk.data_page_offset :][: chunk.total_compressed_size])

    run("optimize", table)
    (file,) = DeltaTable(table).file_uris()
    with open(file, "rb") as compacted:
        stored = compacted.read()
    assert sum(page in stored for page in pages) >= FILES // 4

    assert pq.read_table(file, page_checksum_verification=True).sort_by("id").equals(want)
    for got in [
        pl.read_delta(str(table)).to_arrow(),
        duckdb.read_parquet(file).to_arrow_table(),
        DeltaTable(table).to_pyarrow_table(),
    ]:
        assert got.cast(want.schema).sort_by("id").equals(want)
    row = [(800001, "800001", 1)]
    assert duckdb.read_parquet(file).filter("text = '800001'").fetchall() == row
    assert pl.scan_parquet(file).filter(pl.col("id") == 800001).collect().rows() == row
