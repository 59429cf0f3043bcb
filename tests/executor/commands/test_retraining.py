"""The models of one structure always learn from the same cases, and none changes or is dropped silently."""

from pathlib import Path

import pyarrow as pa
import pytest

import dmxlite
from dmxlite.cases.fingerprint import compute_fingerprint
from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.runtime.blocks import LocalBlocks
from support.queries import fetch_value

LINES = ["p,u\n", "q,v\n", "p,u\n"]


@pytest.fixture
def trained(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cases(LINES)
    con.execute(
        "CREATE MINING STRUCTURE s (a TEXT DISCRETE, y TEXT DISCRETE);"
        "ALTER MINING STRUCTURE s ADD MINING MODEL older (a, y PREDICT) USING Naive_Bayes;"
        "INSERT INTO s FROM 'cases.csv';"
        "ALTER MINING STRUCTURE s ADD MINING MODEL newer (a, y PREDICT) USING Naive_Bayes"
    )
    return con


def write_cases(lines):
    Path("cases.csv").write_text("a,y\n" + "".join(lines))


def test_replacing_the_cases_through_a_model_needs_no_other_trained_model(trained):
    with pytest.raises(dmxlite.ProgrammingError, match=r"\[older\]") as raised:
        trained.execute("INSERT OR REPLACE INTO newer (a, y) VALUES ('p', 'w')")
    assert "INSERT OR REPLACE INTO MINING STRUCTURE [s]" in raised.value.hint
    assert fetch_value(trained, "SELECT y FROM older") == "u"
    trained.execute("INSERT OR REPLACE INTO older (a, y) VALUES ('p', 'w')")
    assert fetch_value(trained, "SELECT y FROM older") == "w"


def test_replacing_a_structure_names_the_dropped_models(trained):
    statement = "CREATE OR REPLACE MINING STRUCTURE s (a TEXT DISCRETE)"
    (notice,) = trained.execute(statement).notices
    assert notice.endswith("[older], [newer]")
    assert not trained.execute(statement).notices


@pytest.mark.parametrize("statement", ["INSERT INTO newer", "SELECT INTO other USING Naive_Bayes FROM older"])
def test_a_changed_source_is_detected_when_it_is_read_again(trained, statement):
    trained.execute("DELETE FROM s.CASES")
    write_cases(["p,u\n", "q,v\n", "p,v\n"])
    with pytest.raises(dmxlite.DataError, match=r"has changed since \[older\]"):
        trained.execute(statement)
    write_cases(LINES[1:] + LINES[:1])
    trained.execute(statement)


def test_a_changed_source_may_retrain_every_model(trained):
    trained.execute("DELETE FROM s.CASES")
    write_cases(["p,w\n"])
    trained.execute("INSERT INTO MINING STRUCTURE s")
    assert [fetch_value(trained, f"SELECT y FROM {name}") for name in ("older", "newer")] == ["w", "w"]


def get_fingerprint(records, block_size=10, test_index=None):
    batch = pa.RecordBatch.from_pylist(records)
    is_test = pa.array([index == test_index for index in range(len(records))]).to_numpy(zero_copy_only=False)
    blocks = [
        CaseBatch(start, batch.slice(start, block_size), is_test[start : start + block_size])
        for start in range(0, len(records), block_size)
    ]
    return compute_fingerprint(StoredCases(LocalBlocks(blocks), len(records), 0, {}))


def test_the_fingerprint_depends_on_every_value_but_not_on_order_or_blocks():
    first = {"text": "ab", "integer": 0, "double": 0.5, "flag": True, "table": [{"key": "é"}]}
    second = {"text": "", "integer": 2**62, "double": None, "flag": False, "table": []}
    expected = get_fingerprint([first, second])
    assert get_fingerprint([second, first], block_size=1) == expected
    changes = [{"text": "ba"}, {"integer": None}, {"double": 0.25}, {"flag": None}, {"table": [{"key": "e"}]}]
    changed = [get_fingerprint([first | change, second]) for change in changes]
    changed.append(get_fingerprint([first | {"text": ""}, second | {"text": "ab"}]))
    changed.append(get_fingerprint([first, second], test_index=0))
    assert len({expected, *changed}) == len(changed) + 1
