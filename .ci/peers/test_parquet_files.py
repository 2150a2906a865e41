"""Files from apache/parquet-testing go through a table and come out as pyarrow reads them."""

import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import assert_same, refusal, run, scan

ARCHIVE = Path(__file__).resolve().parents[3] / "shared/data/parquet-files.tar.gz"
if not ARCHIVE.exists():
    pytest.skip("../shared/data/parquet-files.tar.gz is absent", allow_module_level=True)

with tarfile.open(ARCHIVE) as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}

# The words that each refusal must hold. Only a type that Delta lacks earns a place here.
REFUSED = {
    "null_list.parquet": ["emptylist", "has no type"],
}

LATE_IN_YEAR_290000 = 9089380393200000000  # In microseconds.


@pytest.fixture
def file(name, tmp_path):
    path = tmp_path / "input.parquet"
    path.write_bytes(FILES[name])
    return path


def contents(name, file):
    # In nanoseconds, the default, late INT96 timestamps overflow.
    want = pq.read_table(file, coerce_int96_timestamp_unit="us")
    if name == "int96_from_spark.parquet":
        # pyarrow misreads the last value, which overflowed on its way into the file.
        last = pa.array([LATE_IN_YEAR_290000], want["a"].type)
        want = pa.concat_tables([want.slice(0, 5), pa.table({"a": last})])
    return want


def test_the_archive_is_whole():
    assert len(FILES) == 55


@pytest.mark.parametrize("name", sorted(FILES.keys() - REFUSED.keys()))
def test_values_survive(table, name, file):
    run("write", table, file)
    assert_same(scan(table), contents(name, file), ordered=True)


@pytest.mark.parametrize("name", REFUSED)
def test_a_type_that_delta_lacks_is_refused(table, name, file):
    message = refusal("write", table, file)
    assert all(words in message for words in REFUSED[name]), message
    assert not list(table.rglob("*.*"))
