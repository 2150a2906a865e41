"""Drives the silt command on the bucket that $SILT_TEST_BUCKET names, beside another client."""

import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, unquote
from urllib.request import urlopen

import boto3
import pyarrow as pa
import pytest
from azure.storage.blob import ContainerClient
from deltalake import DeltaTable, write_deltalake

from harness import describe, records, refusal, run, scan, stream, write

BUCKET = os.environ["SILT_TEST_BUCKET"]
SCHEME = BUCKET.split(":")[0]
AWKWARD = ["a b", "50%", "x#y", "%20", "p+q?", "é/ü"]

only_s3 = pytest.mark.skipif(SCHEME != "s3", reason="for S3")


@pytest.fixture
def table():
    return f"{BUCKET}/{uuid.uuid4()}"


def objects(table):
    """Returns the content of every object in a table's folder, as another client sees it."""
    prefix = table.removeprefix(f"{BUCKET}/") + "/"
    if SCHEME == "s3":
        listed = boto3.resource("s3").Bucket("silt").objects.filter(Prefix=prefix)
        found = {o.key: o.get()["Body"].read() for o in listed}
    elif SCHEME == "gs":
        url = os.environ["STORAGE_EMULATOR_HOST"] + "/storage/v1/b/silt/o"
        keys = [o["name"] for o in json.load(urlopen(f"{url}?prefix={quote(prefix)}"))["items"]]
        found = {key: urlopen(f"{url}/{quote(key, safe='')}?alt=media").read() for key in keys}
    else:
        settings = os.environ["AZURE_STORAGE_CONNECTION_STRING"]
        client = ContainerClient.from_connection_string(settings, "silt")
        found = {
            key: client.download_blob(key).readall()
            for key in client.list_blob_names(name_starts_with=prefix)
        }
    return {key.removeprefix(prefix): content for key, content in found.items()}


def rows(ids, value):
    return pa.table({"id": pa.array(ids, pa.int64()), "v": [value] * len(ids)})


def awkward():
    return pa.table({"id": range(len(AWKWARD)), "p": AWKWARD})


def content(found):
    return sorted(tuple(row.values()) for row in found.to_pylist())


def test_a_tables_life(table):
    write(table, rows([1, 2], "old"))
    write(table, rows([3], "old"))
    run("merge", table, "-", "--on", "id", stdin=stream(rows([2, 4], "new")))
    run("delete", table, "--where", "id = 1")
    run("optimize", table)
    run("checkpoint", table)
    want = [(2, "new"), (3, "old"), (4, "new")]
    for kind, flags in {"deep": [], "shallow": ["--shallow"]}.items():
        run("clone", table, f"{table}-{kind}", *flags)
        assert content(scan(f"{table}-{kind}")) == want

    run("vacuum", table, "--retain", "0s", "--force")
    assert content(scan(table)) == want
    left = {name for name in objects(table) if not name.startswith("_delta_log/")}
    assert left == {".silt-probe"} | {file["path"] for file in records("files", table)}


def test_a_file_of_many_parts(table, tmp_path):
    big = pa.table({"id": range(3000), "b": [os.urandom(8000) for _ in range(3000)]})
    write(tmp_path / "local", big)
    run("clone", tmp_path / "local", table)
    assert scan(table).sort_by("id").equals(scan(tmp_path / "local").sort_by("id"))
    [file] = (tmp_path / "local").glob("*.parquet")
    assert file.read_bytes() in objects(table).values()


def test_racing_writers_all_land_once(table):
    write(table, rows([0], "first"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: write(table, rows([i], "racer")), range(1, 25)))
    assert sorted(scan(table)["id"].to_pylist()) == list(range(25))
    assert describe(table)["version"] == 24


def test_keys_are_stored_as_the_log_names_them(table):
    table += "/my table #1 100%"
    write(table, awkward(), "--partition-by", "p")
    stored = objects(table)
    commit = map(json.loads, stored[f"_delta_log/{0:020}.json"].splitlines())
    logged = {unquote(a["add"]["path"]): a["add"]["size"] for a in commit if "add" in a}
    assert len(logged) == len(AWKWARD)
    assert logged == {name: len(data) for name, data in stored.items() if name.startswith("p=")}
    run("clone", table, f"{table} too", "--shallow")
    assert content(scan(f"{table} too")) == content(awkward())


def test_a_missing_bucket_is_not_a_missing_table(table):
    assert "no Delta table" in refusal("scan", table)
    assert "name of the bucket" in refusal("scan", table.replace("://silt", "://absent"))


@pytest.mark.skipif(SCHEME == "gs", reason="the emulator checks no keys")
def test_wrong_keys_are_named_as_the_cause(table, monkeypatch):
    wrong = "d3Jvbmcta2V5"
    if SCHEME == "s3":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", wrong)
    else:
        name = "AZURE_STORAGE_CONNECTION_STRING"
        monkeypatch.setenv(name, f"{os.environ[name]};AccountKey={wrong}")
    message = refusal("scan", table)
    assert "check the credentials" in message
    assert wrong not in message


@only_s3
def test_delta_rs_shares_the_table(table):
    write(table, awkward(), "--partition-by", "p")
    write_deltalake(table, awkward(), mode="append")
    want = sorted(content(awkward()) * 2)
    assert content(scan(table)) == want
    run("optimize", table)
    run("checkpoint", table)
    assert content(DeltaTable(table).to_pyarrow_table()) == want
    # The probe is not garbage to it.
    assert ".silt-probe" not in DeltaTable(table).vacuum(
        0, enforce_retention_duration=False, full=True
    )


@only_s3
def test_delta_rs_races_with_silt(table):
    def append(i):
        if i % 2:
            write(table, rows([i], "silt"))
        else:
            write_deltalake(table, rows([i], "delta-rs"), mode="append")

    write(table, rows([0], "first"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(1, 17)))
    assert sorted(scan(table)["id"].to_pylist()) == list(range(17))
