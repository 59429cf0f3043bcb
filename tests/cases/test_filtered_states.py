"""A filtered model holds no input state that occurs only in the cases that its filter excludes."""

import pytest

import dmxlite

CASES = [
    {
        "Id": index,
        "Region": "south" if index % 4 == 0 else "north",
        "Town": "excludedtown" if index % 4 == 0 else f"town{index % 2}",
        "Label": "southlabel" if index % 4 == 0 else f"label{index % 2}",
        "Items": [
            {"Item": "excludeditem", "Size": "excludedsize"}
            if index % 4 == 0
            else {"Item": f"item{index % 2}", "Size": "small"}
        ],
    }
    for index in range(80)
]


def train_filtered_model(con, algorithm, options, table_filter=""):
    con.register("cases", CASES)
    con.execute(
        f"""CREATE MINING STRUCTURE s (Id LONG KEY, Region TEXT DISCRETE, Town TEXT DISCRETE,
            Label TEXT DISCRETE, Items TABLE (Item TEXT KEY, Size TEXT DISCRETE));
        ALTER MINING STRUCTURE s ADD MINING MODEL m (Id, Town, Label PREDICT,
            Items (Item, Size) {table_filter}) USING {algorithm} {options};
        INSERT INTO s FROM cases"""
    )


def fetch_states(con, column_name):
    return set(con.execute(f"SELECT DISTINCT {column_name} FROM m").to_arrow()[0].to_pylist()) - {None}


def export_model(con, path):
    con.execute("EXPORT MINING MODEL m TO @path", {"path": str(path)})
    return path.read_bytes()


@pytest.mark.parametrize(
    ("algorithm", "drillthrough"),
    [
        ("Naive_Bayes", ""),
        ("Decision_Trees", ""),
        ("Decision_Trees", "DRILLTHROUGH, "),
        ("Clustering", ""),
        ("Association_Rules", ""),
    ],
)
def test_export_omits_input_states_of_excluded_cases(con, tmp_path, algorithm, drillthrough):
    train_filtered_model(con, algorithm, f"WITH {drillthrough}FILTER (Region = 'north')")
    exported = export_model(con, tmp_path / "m.dmdb")
    assert b"town1" in exported and b"excluded" not in exported
    query = "SELECT PredictHistogram(Label) FROM m NATURAL PREDICTION JOIN @cases AS t"
    with dmxlite.connect(tmp_path / "m.dmdb") as other:
        assert fetch_states(other, "Town") == {"town0", "town1"}
        assert fetch_states(other, "Label") == {"label0", "label1", "southlabel"}
        assert (
            other.execute(query, {"cases": CASES}).to_arrow()
            == con.execute(query, {"cases": CASES}).to_arrow()
        )


def test_export_omits_states_of_excluded_nested_rows(con, tmp_path):
    train_filtered_model(con, "Naive_Bayes", "", "WITH FILTER (Size = 'small')")
    exported = export_model(con, tmp_path / "m.dmdb")
    assert b"excludedtown" in exported
    assert b"excludeditem" not in exported and b"excludedsize" not in exported


def test_unfiltered_model_keeps_every_state(con):
    train_filtered_model(con, "Naive_Bayes", "")
    assert fetch_states(con, "Town") == {"town0", "town1", "excludedtown"}
