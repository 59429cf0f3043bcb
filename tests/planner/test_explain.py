"""EXPLAIN and EXPLAIN ANALYZE. `pytest --update-golden` rewrites the plans; read the diff."""

from pathlib import Path

import pytest

from support.queries import fetch_column, fetch_records, fetch_value

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"
SEPARATOR = "\n----\n"


@pytest.fixture
def untrained(con):
    con.register(
        "people", {"Id": [1, 2, 3, 4], "Age": [20, 30, 40, 50], "City": list("abab"), "Buys": list("nnyy")}
    )
    con.execute(
        "CREATE MINING MODEL m (Id LONG KEY, Age LONG CONTINUOUS, Buys TEXT DISCRETE PREDICT) "
        "USING Microsoft_Decision_Trees"
    )
    return con


@pytest.mark.parametrize("path", sorted(GOLDEN_DIRECTORY.glob("*.txt")), ids=lambda path: path.stem)
def test_golden_plans(untrained, path, request):
    if path.stem != "training":
        untrained.execute("INSERT INTO m FROM people")
    expected = path.read_text(encoding="utf-8")
    statements = [block.partition(SEPARATOR)[0] for block in expected.strip().split("\n\n")]
    blocks = [text + SEPARATOR + "\n".join(fetch_column(untrained, f"EXPLAIN {text}")) for text in statements]
    actual = "\n\n".join(blocks) + "\n"
    if request.config.getoption("--update-golden"):
        path.write_text(actual, encoding="utf-8")
    else:
        assert actual == expected


def test_explain_changes_nothing_and_analyze_does(untrained, tmp_path):
    untrained.execute("EXPLAIN COPY (SELECT * FROM people) TO @path", {"path": str(tmp_path / "out.csv")})
    assert not list(tmp_path.iterdir())
    assert untrained.execute("EXPLAIN INSERT INTO m FROM people").columns == ["PLAN"]
    assert untrained.models().to_arrow()["Cases"].to_pylist() == [None]
    assert fetch_records(untrained, "EXPLAIN ANALYZE INSERT INTO m FROM people")[-1]["ROWS"] == 4
    assert fetch_value(untrained, "SELECT COUNT(*) FROM m_Structure.CASES") == 4


def test_analyze_counts_the_rows_of_each_operator_across_batches(con):
    con.register("numbers", {"n": list(range(70_000))})
    plan = fetch_records(con, "EXPLAIN ANALYZE SELECT TOP 3 n FROM numbers WHERE n >= 100 ORDER BY n DESC")
    row_counts = [(row["PLAN"].split()[0], row["ROWS"]) for row in plan]
    assert row_counts == [("Sort", 3), ("Project", 69_900), ("Scan", 69_900), ("Frame", 70_000)]
    assert all(row["MILLISECONDS"] >= 0 for row in plan)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM people WHERE City = @secret",
        "SELECT * FROM people WHERE City = 'Server=x;Password=hunter2;'",
        "CREATE DATA SOURCE db FROM 'postgresql://user:hunter2@localhost/db'",
    ],
)
def test_a_plan_shows_no_secret(untrained, statement):
    assert "hunter2" not in "".join(fetch_column(untrained, f"EXPLAIN {statement}", {"secret": "hunter2"}))
