"""The export of a DRILLTHROUGH model holds that model's cases and columns, and nothing else."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

import dmxlite
from support.queries import fetch_rows

CREATE_STRUCTURE = """CREATE MINING STRUCTURE s (
    Id LONG KEY, Name TEXT DISCRETE, Salary LONG CONTINUOUS, Age LONG DISCRETIZED, Size TEXT DISCRETE,
    Buys TEXT DISCRETE, Items TABLE (Product TEXT KEY, Note TEXT DISCRETE, Price LONG CONTINUOUS)
) WITH HOLDOUT (25 PERCENT)"""
CASES = [
    {
        "Id": index,
        "Name": f"private-name-{index}",
        "Salary": 777_000_000 + index,
        "Age": 20 + index % 30,
        "Size": "sl"[index % 2],
        "Buys": "yn"[index % 2],
        "Items": [
            {"Product": product, "Note": f"private-note-{index}", "Price": price}
            for product, price in [("tea", 1), ("private-product", 9), ("jam", 2)][: index % 4]
        ],
    }
    for index in range(80)
]
FILTERED_MODEL = """(Id, Age, Size, Buys PREDICT, Items (Product) WITH FILTER (Price < 5))
    USING Decision_Trees WITH DRILLTHROUGH,
    FILTER (Salary >= 777000020 AND EXISTS (SELECT * FROM Items WHERE Price = 1))"""


@pytest.fixture
def exporter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dmxlite.connect() as connection:
        connection.execute(
            f"{CREATE_STRUCTURE}; ALTER MINING STRUCTURE s ADD MINING MODEL m {FILTERED_MODEL};"
            "INSERT INTO s FROM @cases",
            {"cases": CASES},
        )
        yield connection


def test_other_cases_columns_and_nested_rows_are_excluded(exporter, con):
    exporter.execute("EXPORT MINING MODEL m TO 'm.dmdb'")
    exported_bytes = Path("m.dmdb").read_bytes()
    assert b"private-" not in exported_bytes
    assert (777_000_021).to_bytes(8, "little") not in exported_bytes
    con.execute("IMPORT FROM 'm.dmdb'")
    expected_ids = [case["Id"] for case in CASES if case["Id"] >= 20 and case["Items"]]
    assert fetch_rows(con, "SELECT Id, Name, Salary FROM s.CASES") == [
        (case_id, None, None) for case_id in expected_ids
    ]
    assert con.execute("SELECT * FROM s.CASES").columns == list(CASES[0])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT *, IsTestCase() FROM m.CASES",
        "SELECT Id FROM m.CASES WHERE StructureColumn('Size') = 's'",
        "CALL Evaluate(m)",
    ],
)
def test_the_model_gives_the_same_results_after_two_exports(exporter, con, query):
    exporter.execute("EXPORT MINING MODEL m TO 'm.dmdb'")
    con.execute(
        "IMPORT FROM 'm.dmdb'; EXPORT MINING MODEL m TO 'again.dmdb';"
        "DROP MINING STRUCTURE s; IMPORT FROM 'again.dmdb'"
    )
    assert fetch_rows(con, query) == fetch_rows(exporter, query)


def test_each_of_two_models_contributes_only_its_own_values(exporter, con):
    exporter.execute(
        "ALTER MINING STRUCTURE s ADD MINING MODEL early (Id, Salary, Buys PREDICT) USING Decision_Trees "
        "WITH DRILLTHROUGH, FILTER (Salary < 777000030); INSERT INTO early;"
        "EXPORT MINING MODEL m, early TO 'm.dmdb'"
    )
    con.execute("IMPORT FROM 'm.dmdb'")
    for query in ("SELECT * FROM m.CASES", "SELECT * FROM early.CASES"):
        assert fetch_rows(con, query) == fetch_rows(exporter, query)
    assert fetch_rows(con, "SELECT Id FROM s.CASES WHERE Salary IS NOT NULL") == [
        (case_id,) for case_id in range(30)
    ]


def test_another_model_cannot_train_on_the_reduced_cases(exporter, con):
    exporter.execute("EXPORT MINING MODEL m TO 'm.dmdb'")
    con.execute(
        "IMPORT FROM 'm.dmdb'; DELETE FROM m; INSERT INTO m;"
        "ALTER MINING STRUCTURE s ADD MINING MODEL other (Id, Salary, Buys PREDICT) USING Decision_Trees"
    )
    with pytest.raises(dmxlite.DataError, match="only the cases and columns of the DRILLTHROUGH model"):
        con.execute("INSERT INTO other")
    con.execute("INSERT OR REPLACE INTO MINING STRUCTURE s FROM @cases", {"cases": CASES})
    assert [row[3] for row in con.models()][1] == 60


def test_a_binding_that_lists_the_cases_is_excluded(exporter):
    exporter.execute(
        "CREATE MINING STRUCTURE t (Name TEXT DISCRETE, a TEXT DISCRETE, y TEXT DISCRETE);"
        "ALTER MINING STRUCTURE t ADD MINING MODEL d (a, y PREDICT) USING Decision_Trees WITH DRILLTHROUGH;"
        "INSERT INTO t (Name, a, y) VALUES ('private-name', 'p', 'u'); EXPORT MINING MODEL d TO 'd.dmdb'"
    )
    assert b"private-" not in Path("d.dmdb").read_bytes()


def test_model_without_drillthrough_ignores_the_reduced_cases(exporter, con):
    exporter.execute(
        "ALTER MINING STRUCTURE s ADD MINING MODEL plain (Id, Salary PREDICT, Items (Product, Price)) "
        "USING Linear_Regression; INSERT INTO plain; EXPORT MINING MODEL m, plain TO 'm.dmdb'"
    )
    con.execute("IMPORT FROM 'm.dmdb'; EXPORT MINING MODEL plain TO 'plain.html'")
    payload = re.search('id="model">([^<]*)<', Path("plain.html").read_text("utf-8"))[1]
    _summary_tab, regression_tab, *_ = json.loads(gzip.decompress(base64.b64decode(payload)))["tabs"]
    assert [(target["name"], target["fit"]) for target in regression_tab["data"]["targets"]] == [
        ("Salary", None)
    ]
    assert "its own distribution" in " ".join(con.execute("CALL GetAttributeImportance(plain)").notices)
    with pytest.raises(dmxlite.ProgrammingError, match=r"no cases to test \[plain\] on"):
        con.execute("CALL Evaluate(plain)")
    query, parameters = "CALL Evaluate(plain) FROM @cases", {"cases": CASES}
    assert fetch_rows(con, query, parameters) == fetch_rows(exporter, query, parameters)
