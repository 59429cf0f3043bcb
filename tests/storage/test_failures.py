"""A full disk, a read-only directory, a broken file and Ctrl-C: a plain message, and nothing lost."""

import os
import random
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import dmxlite
from dmxlite.storage.database import Database
from support.permissions import make_read_only, require_posix
from support.queries import fetch_rows, fetch_value
from support.stored_models import SHOP, generate_shop_cases, list_names, open_shop

RETRAIN = "INSERT OR REPLACE INTO s FROM @rows"


@pytest.fixture
def path(tmp_path):
    open_shop(tmp_path / "a.dmdb").close()
    return tmp_path / "a.dmdb"


def read_state(con):
    return fetch_rows(con, "SELECT * FROM s.CASES"), fetch_rows(con, "SELECT * FROM m.CONTENT")


@contextmanager
def assert_catalog_unchanged(path):
    """A connection whose catalog, in memory and on disk, must be as it was when the block ends."""
    with dmxlite.connect(path) as con:
        before = read_state(con), path.read_bytes(), sorted(path.parent.iterdir())
        yield con
        assert (read_state(con), path.read_bytes(), sorted(path.parent.iterdir())) == before


@contextmanager
def limit_file_size(size):
    require_posix()
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_changes_nothing(path):
    many = {"rows": generate_shop_cases(30_000)}
    with (
        assert_catalog_unchanged(path) as con,
        limit_file_size(200_000),
        pytest.raises(dmxlite.OperationalError, match="disk is full"),
    ):
        con.execute(RETRAIN, many)
    with dmxlite.connect(path) as con:
        con.execute(RETRAIN, many)
        assert fetch_value(con, "SELECT COUNT(*) FROM s.CASES") == 30_000


@pytest.mark.parametrize("name", ["b.dmdb", "b.csv", "b.csv.gz", "b.json", "b.parquet", "b.xlsx"])
def test_a_full_disk_leaves_the_old_output(tmp_path, name):
    target = tmp_path / name
    statement = "EXPORT MINING STRUCTURE s" if name == "b.dmdb" else "COPY (SELECT * FROM s.CASES)"
    with open_shop(size=4) as con:
        con.execute(f"{statement} TO @file", {"file": target})
    old_bytes = target.read_bytes()
    with open_shop(size=5_000) as con:
        con.execute("COPY (SELECT 1 AS a) TO @file", {"file": tmp_path / "a.xlsx"})
        with limit_file_size(10_000), pytest.raises(dmxlite.OperationalError, match="nothing was changed"):
            con.execute(f"{statement} TO @file", {"file": target})
    assert sorted(os.listdir(tmp_path)) == ["a.xlsx", name]
    assert target.read_bytes() == old_bytes


@pytest.mark.parametrize("file_too", [False, True])
def test_a_read_only_directory_allows_queries_and_session_objects(file_too):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        path = directory / "a.dmdb"
        with open_shop(path) as con:
            con.execute(
                "COPY (SELECT * FROM m.CONTENT) TO @file; DROP MINING MODEL IF EXISTS x",
                {"file": f"{path}.csv"},
            )
        path.chmod(0o666)
        with make_read_only(directory, *[path] * file_too), assert_catalog_unchanged(path) as con:
            con.execute("CREATE SESSION MINING STRUCTURE t (x TEXT DISCRETE); INSERT INTO t (x) VALUES ('a')")
            assert list_names(con, "STRUCTURE") == ["s", "t"]
            with pytest.raises(dmxlite.OperationalError, match="read-only"):
                con.execute("DROP MINING MODEL m")
            with pytest.raises(dmxlite.OperationalError, match="read-only"):
                dmxlite.connect(directory / "new.dmdb")
            with pytest.raises(dmxlite.OperationalError, match="cannot write"):
                con.execute("COPY (SELECT 1 AS a) TO @file", {"file": directory / "new.csv"})


@pytest.mark.parametrize("size", [1, 15, 50, 100, 4_000, 8_192, 20_000, -8_192, -100, -1])
def test_a_truncated_file_is_named_and_left_alone(path, size, con):
    cut = path.read_bytes()[:size]
    path.write_bytes(cut)
    for attempt in (lambda: dmxlite.connect(path), lambda: con.execute("IMPORT FROM @f", {"f": path})):
        with pytest.raises(dmxlite.OperationalError, match=r"a\.dmdb' is (damaged|not a dmxlite catalog)"):
            attempt()
    assert path.read_bytes() == cut


def test_a_schema_with_invalid_utf8_is_reported_as_damaged(path):
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE about", b"CREATE \xa7ABLE about"))
    with pytest.raises(dmxlite.OperationalError, match="is damaged"):
        dmxlite.connect(path)


def test_a_changed_byte_gives_an_error_or_the_right_answer(path):
    with dmxlite.connect(path) as con:
        expected = read_state(con)
    original_bytes, rng, rejected_count = path.read_bytes(), random.Random(1), 0
    for position in rng.sample([index for index, byte in enumerate(original_bytes) if byte], 150):
        path.write_bytes(
            original_bytes[:position]
            + bytes([original_bytes[position] ^ rng.randrange(1, 256)])
            + original_bytes[position + 1 :]
        )
        try:
            with dmxlite.connect(path) as con:
                assert read_state(con) == expected
        except dmxlite.Error:
            rejected_count += 1
    assert rejected_count > 50


@pytest.mark.parametrize("kind", ["text", "sqlite", "parquet"])
def test_a_file_of_another_kind_is_named_and_left_alone(tmp_path, kind, con):
    path = tmp_path / "other"
    if kind == "sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE objects (a)")
    else:
        con.execute(
            "COPY (SELECT 1 AS a) TO @f WITH FORMAT = @k", {"f": path, "k": kind.replace("text", "csv")}
        )
    before = path.read_bytes()
    for attempt in (lambda: dmxlite.connect(path), lambda: con.execute("IMPORT FROM @f", {"f": path})):
        with pytest.raises(dmxlite.OperationalError, match="is not a dmxlite catalog file"):
            attempt()
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["other"])


def test_paths_that_cannot_be_a_catalog(tmp_path):
    for path, message in (
        (tmp_path, "not a file"),
        (tmp_path / "no" / "a.dmdb", "directory"),
        (5, "not the path"),
    ):
        with pytest.raises(dmxlite.Error, match=message):
            dmxlite.connect(path)
    with pytest.raises(dmxlite.OperationalError, match="cannot use"):
        dmxlite.connect(tmp_path / ("x" * 300))


def test_an_empty_file_is_a_new_catalog(tmp_path):
    (tmp_path / "a").touch()
    with dmxlite.connect(tmp_path / "a") as con:
        con.execute(SHOP)
    with dmxlite.connect(tmp_path / "a") as con:
        assert list_names(con) == ["m"]


@pytest.mark.parametrize("step", ["training", "write_blob", "write_object", "commit"])
def test_ctrl_c_changes_nothing_and_releases_the_file(path, step, monkeypatch):
    def interrupt(*supplied):
        if step != "training" or supplied[0].task.startswith("training"):
            signal.raise_signal(signal.SIGINT)

    with assert_catalog_unchanged(path) as con:
        monkeypatch.setattr(*((con, "progress") if step == "training" else (Database, step)), interrupt)
        with pytest.raises(KeyboardInterrupt):
            con.execute(RETRAIN, {"rows": generate_shop_cases(60)})
        monkeypatch.undo()
        with closing(sqlite3.connect(path, timeout=0)) as other:
            other.execute("BEGIN EXCLUSIVE")


def test_a_failed_statement_changes_nothing(path):
    with assert_catalog_unchanged(path) as con, pytest.raises(dmxlite.DataError):
        con.execute(RETRAIN, {"rows": generate_shop_cases() | {"Label": [None] * 40}})
