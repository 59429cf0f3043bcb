"""Mistakes in a comparison or a state argument are errors, not empty results."""

import uuid

import pyarrow as pa
import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

CASES = {"Size": ["s", "l"] * 20, "Buys": ["Yes", "No"] * 20, "Cars": [1, 2] * 20}


@pytest.fixture
def trained(con):
    columns = "Size TEXT DISCRETE, Buys TEXT DISCRETE PREDICT, Cars LONG DISCRETE PREDICT"
    create_and_train(con, "m", columns, "Decision_Trees", CASES, "(MINIMUM_SUPPORT = 1)")
    return con


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT PredictProbability(Buys, 'Maybe') FROM m",
        "SELECT PredictSupport(Buys, @state) FROM m",
        "SELECT PredictAdjustedProbability(Buys, 1) FROM m NATURAL PREDICTION JOIN m_data AS t",
        "SELECT PredictExplanation(Buys, 1, 'Maybe') FROM m",
        "CALL Evaluate(m, 'Buys', @state) FROM m_data",
        "CALL SystemGetLiftTable(m, 1, 'Buys', 'Maybe')",
    ],
)
def test_unknown_state_lists_the_states(trained, statement):
    with pytest.raises(dmxlite.ProgrammingError, match="(?s)has no state.*'Yes', 'No'"):
        fetch_rows(trained, statement, {"state": "Maybe"})


@pytest.mark.parametrize("state", ["3", "1.5", "'many'"])
def test_unknown_numeric_state_lists_the_states(trained, state):
    with pytest.raises(dmxlite.ProgrammingError, match="'1', '2'"):
        fetch_rows(trained, f"SELECT PredictProbability(Cars, {state}) FROM m")


def test_unknown_state_in_a_row_is_null(trained):
    query = "SELECT PredictProbability(Buys, t.State) FROM m NATURAL PREDICTION JOIN @t AS t"
    known, unknown = fetch_column(trained, query, {"t": {"Size": ["s", "s"], "State": ["YES ", "Maybe"]}})
    literal_query = (
        "SELECT PredictProbability(Buys, 'Yes') FROM m NATURAL PREDICTION JOIN (SELECT 's' AS Size) AS t"
    )
    assert known == fetch_value(trained, literal_query)
    assert known > 0.8 and unknown is None


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$1,200.50", "$900", "(2,000)", "NA", "", None], [True, False, False, None, None, None]),
        (["1.200,50 €", "1.100 €", "999,99 €"], [True, True, False]),
        (["19%", " 1e4 ", "01001"], [False, True, True]),
    ],
)
@pytest.mark.parametrize("condition", ["x > 1000", "1000.5 < x", "x BETWEEN 1001 AND 99999"])
def test_amounts_compare_as_numbers(con, condition, texts, expected):
    assert fetch_column(con, f"SELECT {condition} FROM @t", {"t": {"x": texts}}) == expected


@pytest.mark.parametrize("text", ["unknown", "1.200 €"])
@pytest.mark.parametrize("condition", ["x > 5", "x IN (1, 2)"])
def test_other_text_is_an_error(con, condition, text):
    with pytest.raises(dmxlite.DataError, match=text):
        fetch_rows(con, f"SELECT x FROM @t WHERE {condition}", {"t": {"x": ["7", text]}})


def test_is_numeric_guards_a_comparison(con):
    query = "SELECT x FROM @t WHERE IsNumeric(x) AND x > 5"
    assert fetch_column(con, query, {"t": {"x": ["7", "unknown"]}}) == ["7"]


@pytest.mark.parametrize("source", ["m.CONTENT", "(SELECT * FROM m.CONTENT)"])
def test_content_text_that_is_no_number_compares_as_null(trained, source):
    assert fetch_value(trained, f"SELECT COUNT(*) FROM {source} WHERE NODE_CAPTION > 5") == 0


@pytest.mark.parametrize(
    "query",
    [
        'SELECT "Size" FROM @t',
        "SELECT Buys FROM @t WHERE 's' = \"size\"",
        'SELECT COUNT("Size") FROM @t',
        'SELECT COUNT(*) FROM @t GROUP BY "Size"',
        'SELECT Buys AS Size FROM (SELECT Buys FROM @t) ORDER BY "Size"',
    ],
)
def test_double_quoted_column_name_is_an_error(con, query):
    with pytest.raises(dmxlite.ProgrammingError, match=r"\[Size\]"):
        fetch_rows(con, query, {"t": CASES})


def test_other_double_quoted_text_is_a_string(trained):
    assert fetch_value(trained, 'SELECT COUNT(*) FROM m_data WHERE Size = "s"') == 20
    assert fetch_value(trained, 'SELECT PredictProbability(Buys, "Yes") FROM m') == pytest.approx(
        0.5, abs=0.05
    )
    assert fetch_value(trained, 'SELECT COUNT(*) FROM m.CONTENT WHERE ATTRIBUTE_NAME = "Buys"') > 0


def test_uuid_column_is_text(con):
    ids = [uuid.UUID(int=number * 0x0123456789ABCDEF << 40) for number in range(40)]
    array = pa.array([None, *(id.bytes for id in ids), None], pa.uuid())[1:]
    create_and_train(con, "m", "Id TEXT DISCRETE PREDICT", "Decision_Trees", pa.table({"Id": array}))
    for source in ("m_data", "m_Structure.CASES"):
        assert fetch_column(con, f"SELECT Id FROM {source}") == [*map(str, ids), None]
    assert fetch_value(con, f"SELECT COUNT(*) FROM m_data WHERE Id = '{str(ids[3]).upper()}'") == 1


def test_update_of_content_compares_text_that_is_no_number_as_null(con):
    create_and_train(
        con, "m", "Size TEXT DISCRETE, Buys TEXT DISCRETE", "Clustering", CASES, "(CLUSTER_COUNT = 2)"
    )
    con.execute("UPDATE m.CONTENT SET NODE_CAPTION = 'a' WHERE NODE_CAPTION = 5 OR NODE_UNIQUE_NAME = 1")
    assert fetch_column(con, "SELECT NODE_UNIQUE_NAME FROM m.CONTENT WHERE NODE_CAPTION = 'a'") == ["001"]
