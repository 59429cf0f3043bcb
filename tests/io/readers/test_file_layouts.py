"""Arrow and compressed files, partitioned directories, and hints for files that cannot be read."""

import bz2
import sqlite3
from compression import zstd
from contextlib import closing
from datetime import datetime
from functools import partial
from zipfile import ZipFile

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmxlite
from support.files import preview_file
from support.queries import fetch_rows

TABLE = pa.table({"Id": [1, 2, 3], "Town": ["A/B", "Évora", None], "Year": [2024, 2024, 2025]})
ROWS = [(1, "A/B", 2024), (2, "Évora", 2024), (3, None, 2025)]


@pytest.mark.parametrize(
    ("name", "open_writer"), [("t.feather", pa.ipc.new_file), ("t.arrow", pa.ipc.new_stream)]
)
def test_arrow_file_and_stream(con, tmp_path, name, open_writer):
    with open_writer(tmp_path / name, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=2)
    assert preview_file(con, tmp_path / name).fetchall() == ROWS
    assert fetch_rows(con, f"SELECT COUNT(*) FROM '{tmp_path / name}'") == [(3,)]


@pytest.mark.parametrize(("name", "content"), [("t.csv.zst", b"Id\n7\n"), ("t.jsonl.zst", b'{"Id": 7}\n')])
def test_zstandard(con, save, name, content):
    assert preview_file(con, save(zstd.compress(content), name)).fetchall() == [(7,)]
    with pytest.raises(dmxlite.DataError, match="cannot read"):
        preview_file(con, save(zstd.compress(content)[:-3], name))


def test_int96_timestamps_outside_the_nanosecond_range(con, tmp_path):
    dates = [datetime(1, 1, 1), datetime(2999, 6, 1, 12, 30)]
    pq.write_table(pa.table({"Until": dates}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert preview_file(con, tmp_path / "t.parquet").to_arrow()["Until"].to_pylist() == dates


def test_partition_directories_are_columns(con, tmp_path):
    pq.write_to_dataset(TABLE, tmp_path / "visits", partition_cols=["Town", "Year"])
    pq.write_to_dataset(TABLE, tmp_path / "visits" / "_temporary", partition_cols=["Town", "Year"])
    con.add_source("lake", tmp_path)
    for source in (f"'{tmp_path}/visits/**/*.parquet'", "OPENQUERY(lake, 'SELECT * FROM visits')"):
        assert fetch_rows(con, f"SELECT * FROM {source} ORDER BY Id") == ROWS
        assert fetch_rows(con, f"SELECT Year FROM {source} ORDER BY Year") == [(2024,), (2024,), (2025,)]


def test_partition_column_depends_on_the_glob_and_not_on_its_match_count(con, tmp_path, save):
    path = save("Id\n7\n", "Year=2025/visits.csv")
    con.add_source("lake", f"{tmp_path}/*/*.csv")
    assert preview_file(con, f"{tmp_path}/*/*.csv").fetchall() == [(7, 2025)]
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(lake, 'SELECT * FROM visits')") == [(7, 2025)]
    assert preview_file(con, path).fetchall() == [(7,)]


@pytest.mark.parametrize(
    ("table_format", "marker", "data_directory"),
    [
        ("Delta Lake", "_delta_log/0.json", "."),
        ("Hudi", ".hoodie/hoodie.properties", "."),
        ("Iceberg", "metadata/v1.metadata.json", "data"),
    ],
)
def test_transactional_table_is_rejected(con, tmp_path, save, table_format, marker, data_directory):
    pq.write_to_dataset(TABLE, tmp_path / "visits" / data_directory, partition_cols=["Year"])
    save("{}", f"visits/{marker}")
    con.add_source("lake", tmp_path)
    for source in (f"'{tmp_path}/visits/**/*.parquet'", "OPENQUERY(lake, 'SELECT * FROM visits')"):
        with pytest.raises(dmxlite.NotSupportedError, match=table_format):
            con.execute(f"SELECT * FROM {source}")


def test_hint_names_the_real_format(con, tmp_path, save):
    with ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "Id\n7\n")
    with pa.ipc.new_file(tmp_path / "t.bin", TABLE.schema):
        save(bz2.compress(b"Id\n7\n"), "t.csv.bz2")
    for name, hint in {"t.zip": "extract", "t.csv.bz2": "extract", "t.bin": "FORMAT = 'arrow'"}.items():
        with pytest.raises(dmxlite.DataError, match=hint):
            preview_file(con, tmp_path / name)


def test_locked_sqlite_file(con, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    with closing(sqlite3.connect(tmp_path / "t.sqlite", autocommit=True)) as writer:
        writer.executescript("CREATE TABLE t (a); BEGIN EXCLUSIVE")
        with pytest.raises(dmxlite.OperationalError, match="another connection has locked it"):
            preview_file(con, tmp_path / "t.sqlite")


def test_locked_duckdb_file(con, tmp_path):
    with duckdb.connect(tmp_path / "t.duckdb") as writer:
        writer.sql("CREATE TABLE t (a INT)")
        with pytest.raises(dmxlite.OperationalError, match="another connection has locked it"):
            preview_file(con, tmp_path / "t.duckdb")
