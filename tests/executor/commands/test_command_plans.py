"""EXPLAIN of a command prints its plan and changes nothing."""

import os

import pytest

from support.queries import fetch_column


@pytest.fixture
def untrained(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    con.register("cases", {"a": ["p", "q"], "unused": [1, 2], "y": ["u", "v"]})
    con.execute("CREATE MINING MODEL m (a TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes")
    return con


def test_training_plan_lists_models_and_mapped_columns(untrained):
    training, loading, source = fetch_column(untrained, "EXPLAIN INSERT INTO m FROM cases")
    assert training == "Train [m] using Microsoft_Naive_Bayes"
    assert loading.endswith("LoadCases [m_Structure] columns: [a], [y]")
    assert "cases" in source


@pytest.mark.parametrize(
    ("statement", "node_name"),
    [
        ("INSERT INTO m FROM cases", "Train"),
        ("CREATE OR REPLACE MINING STRUCTURE m_Structure (b TEXT DISCRETE)", "CreateStructure"),
        ("CREATE MINING MODEL n PREDICT y FROM cases USING Naive_Bayes", "InferModel"),
        ("SELECT INTO n USING Decision_Trees FROM m", "AddModel"),
        ("DROP MINING MODEL m", "Drop"),
        ("RENAME MINING MODEL m TO n", "Rename"),
        ("COPY (SELECT * FROM cases) TO 'a.csv'", "Copy"),
        ("EXPORT MINING MODEL m TO 'a.dmdb'", "ExportCatalog"),
    ],
)
def test_explain_has_no_side_effect(untrained, statement, node_name):
    expected_state = untrained.schema(), untrained.models().fetchall()
    assert fetch_column(untrained, f"EXPLAIN {statement}")[0].split()[0] == node_name
    assert (untrained.schema(), untrained.models().fetchall()) == expected_state
    assert not os.listdir()
