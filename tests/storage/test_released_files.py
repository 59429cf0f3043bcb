"""The files of every released format, and files from a later release."""

import gzip
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import dmxlite
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.common.stored_schema import TYPES_BY_CLASS, TYPES_BY_TAG
from dmxlite.storage import migrations
from dmxlite.version import VERSION
from support.mixture_oracle import Mixture
from support.permissions import make_read_only
from support.queries import fetch_records
from support.stored_models import list_names, open_shop

FIXTURES = Path(__file__).parent / "fixtures"
FIXTURE_NAMES = sorted(path.stem for path in FIXTURES.glob("*.dmdb"))
FRACTION = re.compile(r"(-?\d+\.\d+(?:[Ee][-+]?\d+)?)")


def assert_same(actual, expected):
    """Numbers may differ in the last digits between machines. Columns added since do not count.

    Nor do the bounds of a regression tree's estimates, where the recording has none.
    """
    if isinstance(expected, dict):
        if distribution := actual.get("NODE_DISTRIBUTION"):
            added_types = {101, 102} - {row["VALUETYPE"] for row in expected["NODE_DISTRIBUTION"]}
            recorded_rows = [row for row in distribution if row["VALUETYPE"] not in added_types]
            actual = actual | {"NODE_DISTRIBUTION": recorded_rows}
        for key in expected:
            assert_same(actual[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True)
    elif actual != expected:
        actual, expected = (FRACTION.split(str(text)) for text in (actual, expected))
        assert actual[::2] == expected[::2]
        assert_same(list(map(float, actual[1::2])), list(map(float, expected[1::2])))


def correct_cluster_answers(con, answers):
    """The recorded answers, with those of clustering models corrected where 0.1.0 was wrong."""
    answers = dict(answers)
    # A description's terms are separated as in SSAS, and its DOUBLE bounds have 10 decimals.
    for query in answers:
        for node in answers[query] if re.fullmatch(r"SELECT \* FROM \w+\.CONTENT", query) else ():
            if node["NODE_TYPE"] == 5:
                model = node["MODEL_NAME"]
                columns = fetch_records(con, "SELECT * FROM $system.DMSCHEMA_MINING_COLUMNS")
                doubles = {
                    column["COLUMN_NAME"]
                    for column in columns
                    if (column["MODEL_NAME"], column["DATA_TYPE"]) == (model, 5)
                }
                terms = [term.split(" <=") for term in node["NODE_DESCRIPTION"].split(" , ")]
                for term in terms:
                    if len(term) == 3 and term[1].split(".")[-1] in doubles:
                        term[::2] = (f"{float(bound):.10f}" for bound in term[::2])
                node["NODE_DESCRIPTION"] = " ,\n".join(map(" <=".join, terms))
    # The normalized likelihood did not rise with the density, so it ranked outliers highest.
    query = "SELECT PredictCaseLikelihood() AS l FROM Mixture NATURAL PREDICTION JOIN example AS t"
    if query in answers:
        densities = next(rows for text, rows in answers.items() if "NONNORMALIZED" in text)
        mixture = Mixture(con, "Mixture")
        reference = mixture.compute_reference_likelihood(mixture.population)
        answers[query] = [{"l": row["d"] / (row["d"] + reference)} for row in densities]
    return answers


def assert_recorded_answers(con, fixture_name):
    recorded = json.loads(gzip.decompress((FIXTURES / f"{fixture_name}.json.gz").read_bytes()))
    answers = recorded["answers"]
    con.register("example", recorded["example"])
    if fixture_name.startswith("format-1"):
        answers = correct_cluster_answers(con, answers)
    for query, expected in answers.items():
        # MODEL_CATALOG is the file's name, so every catalog under test is named after the fixture.
        assert_same(fetch_records(con, query), expected)


def read_format_version(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_every_format_version_has_a_fixture():
    assert {f"format-{version}" for version in range(1, migrations.FORMAT_VERSION + 1)} <= set(FIXTURE_NAMES)


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_a_released_file_answers_accepts_a_change_and_reopens(name, tmp_path):
    path = Path(shutil.copy(FIXTURES / f"{name}.dmdb", tmp_path))
    original_bytes = path.read_bytes()
    with dmxlite.connect(path) as con:
        assert_recorded_answers(con, name)
        assert path.read_bytes() == original_bytes
        # The file now mixes documents of its own format with current ones.
        con.execute("CREATE DATA SOURCE Added FROM @location", {"location": str(tmp_path)})
    assert read_format_version(path) == migrations.FORMAT_VERSION
    with dmxlite.connect(path) as con:
        assert_recorded_answers(con, name)
        assert "Added" in [row[0] for row in con.sources()]


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_a_released_file_imports_into_the_current_format(name, tmp_path):
    path = tmp_path / f"{name}.dmdb"
    with dmxlite.connect(path) as con:
        con.execute("IMPORT FROM @path", {"path": FIXTURES / f"{name}.dmdb"})
    assert b'{"format":1,' not in path.read_bytes()
    with dmxlite.connect(path) as con:
        assert_recorded_answers(con, name)


@pytest.mark.parametrize("version", range(1, migrations.FORMAT_VERSION + 1))
def test_a_released_binding_retrains(version, tmp_path):
    with dmxlite.connect(shutil.copy(FIXTURES / f"format-{version}.dmdb", tmp_path)) as con:
        con.execute("DELETE FROM Shop; INSERT INTO Shop")
        assert len(fetch_records(con, "SELECT * FROM Shop.CASES")) == 5
        assert fetch_records(con, "SELECT Member FROM Untrained")


def test_a_format_1_file_answers_in_a_read_only_directory(tmp_path):
    # Loads every module first: the unprivileged user may be unable to read the installation.
    with dmxlite.connect(shutil.copy(FIXTURES / "format-1-export.dmdb", tmp_path)) as con:
        assert_recorded_answers(con, "format-1-export")
    recorded = json.loads(gzip.decompress((FIXTURES / "format-1-export.json.gz").read_bytes()))
    query = "SELECT * FROM Rules.CONTENT"
    with tempfile.TemporaryDirectory() as directory:
        path = Path(shutil.copy(FIXTURES / "format-1-export.dmdb", directory))
        with make_read_only(path.parent, path), dmxlite.connect(path) as con:
            assert_same(fetch_records(con, query), recorded["answers"][query])
        assert list(path.parent.iterdir()) == [path]


def test_released_files_need_no_extra(tmp_path):
    program = """
import sys
for module in ("dask", "distributed", "polars", "sklearn", "pymysql", "mssql_python", "adbc_driver_postgresql"):
    sys.modules[module] = None  # importing it now fails
import gzip, json, pathlib, shutil, dmxlite
for fixture in pathlib.Path(sys.argv[1]).glob("*.dmdb"):
    recorded = json.loads(gzip.decompress(fixture.with_suffix(".json.gz").read_bytes()))
    with dmxlite.connect(shutil.copy(fixture, ".")) as con, dmxlite.connect() as imported:
        con.register("example", recorded["example"])
        for query, expected in recorded["answers"].items():
            assert len(con.execute(query).fetchall()) == len(expected), query
        con.execute("CREATE MINING STRUCTURE Added (Id LONG KEY, x TEXT DISCRETE)")
        imported.execute("IMPORT FROM @path", {"path": fixture.name})
        assert imported.schema() == con.schema()
"""
    subprocess.run([sys.executable, "-c", program, FIXTURES], cwd=tmp_path, check=True)


def test_a_newer_format_is_refused_by_name(tmp_path, con):
    path = tmp_path / "a.dmdb"
    with open_shop(path) as earlier:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.executescript("PRAGMA user_version = 99; UPDATE about SET release = '7.1'")
        before = path.read_bytes()
        for attempt in (
            lambda: dmxlite.connect(path),
            lambda: con.execute("IMPORT FROM @path", {"path": path}),
            lambda: earlier.execute("DROP MINING MODEL m"),
            lambda: list_names(earlier),
        ):
            with pytest.raises(
                dmxlite.OperationalError, match=f"format 99, written by dmxlite 7.1.*{VERSION}"
            ):
                attempt()
    assert path.read_bytes() == before


def test_a_model_that_only_a_later_release_knows_costs_no_other_object(tmp_path, monkeypatch):
    find_algorithm("Naive_Bayes")
    with monkeypatch.context() as later:
        stored_type = TYPES_BY_TAG["naive_bayes.model"]
        later.setitem(TYPES_BY_CLASS, stored_type.python_class, replace(stored_type, tag="Later.model"))
        later.setattr("dmxlite.storage.database.VERSION", "7.1")
        open_shop(tmp_path / "a.dmdb").close()
    with dmxlite.connect(tmp_path / "a.dmdb") as con:
        assert len(fetch_records(con, "SELECT * FROM s.CASES")) == 40
        with pytest.raises(dmxlite.OperationalError, match=r"written by dmxlite 7\.1: .*'Later"):
            con.execute("SELECT Label FROM m")
