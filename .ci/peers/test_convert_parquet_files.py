"""Each file of apache/parquet-testing becomes a table in place, or is refused by name."""

import pytest

from delta_rs import select
from harness import assert_same, refusal, run, scan
from test_parquet_files import FILES, contents

REFUSED = {
    "byte_stream_split_extended.gzip.parquet": "16-bit floats",
    "concatenated_gzip_members.parquet": "unsigned",
    "float16_nonzeros_and_nans.parquet": "16-bit floats",
    "float16_zeros_and_nans.parquet": "16-bit floats",
    "floating_orders_nan_count.parquet": "16-bit floats",
    "map_no_value.parquet": "maps without values",
    "nested_structs.rust.parquet": "unsigned",
    "null_list.parquet": "no type",
    "repeated_no_annotation.parquet": "footer counts 0 rows",
}


@pytest.fixture
def file(name, table):
    table.mkdir()
    path = table / "input.parquet"
    path.write_bytes(FILES[name])
    return path


@pytest.mark.parametrize("name", sorted(FILES.keys() - REFUSED.keys()))
def test_rows_are_equal(table, name, file):
    run("convert", table)
    want = contents(name, file)
    assert_same(scan(table), want, ordered=True)
    if name == "dict-page-offset-zero.parquet":
        # Its footer has a field of the wrong type, which most readers pass over.
        with pytest.raises(Exception, match="Expected list element type"):
            select(table)
    elif name == "int96_from_spark.parquet":
        # delta-rs reads INT96 as nanoseconds, in Spark's own tables too, so late years overflow.
        assert_same(select(table).take([0, 1, 3, 4]), want.take([0, 1, 3, 4]), ordered=True)
    else:
        assert_same(select(table), want)


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(table, name, file):
    message = refusal("convert", table)
    assert file.name in message and REFUSED[name] in message, message
    assert list(table.iterdir()) == [file]
