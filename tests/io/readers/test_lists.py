"""Lists of scalars as nested tables, and lists of dicts as frames."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmxlite
from support.queries import fetch_rows, fetch_value

RECORDS = [
    {"Id": 1, "Items": ["tea", "jam"]},
    {"Id": 2, "Items": []},
    {"Id": 3, "Items": None},
    {"Id": 4, "Items": ["tea"]},
]
STRUCTURE = "CREATE MINING STRUCTURE s (Id LONG KEY, Items TABLE (Product TEXT KEY))"
FLATTENED_ROWS = [(1, "tea"), (1, "jam"), (2, None), (3, None), (4, "tea")]


@pytest.mark.parametrize("frame", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_frame_of_lists_fills_a_table(con, frame):
    con.execute(f"{STRUCTURE}; INSERT INTO s FROM @baskets", {"baskets": frame(RECORDS)})
    assert fetch_rows(con, "SELECT FLATTENED * FROM s.CASES") == FLATTENED_ROWS


@pytest.mark.parametrize("name", ["b.json", "b.parquet"])
@pytest.mark.parametrize(
    "binding", ["FROM @path", "(Id, Items(Product)) @path", "FROM (SELECT * FROM @path)"]
)
def test_a_file_of_lists_fills_a_table(con, tmp_path, name, binding):
    (tmp_path / "b.json").write_text(json.dumps(RECORDS))
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "b.parquet")
    con.execute(f"{STRUCTURE}; INSERT INTO s {binding}", {"path": tmp_path / name})
    assert fetch_rows(con, "SELECT FLATTENED * FROM s.CASES") == FLATTENED_ROWS


def test_inferred_model_recommends_from_list_columns(con):
    con.register(
        "b", [{"Id": index, "Items": ["tea", "jam"] if index % 2 else ["egg"]} for index in range(41)]
    )
    con.execute("CREATE MINING MODEL m PREDICT Items FROM b USING Association_Rules")
    query = "SELECT t.Items, PredictAssociation(Items, 1) FROM m NATURAL PREDICTION JOIN @one AS t"
    assert fetch_rows(con, query, {"one": [{"Items": ["tea"]}]}) == [(["tea"], [{"Item": "jam"}])]
    assert fetch_rows(con, query, {"one": [{"Items": []}]}) == [([], [{"Item": "egg"}])]


def test_skip_binding_ignores_a_list_column(con):
    con.register("t", {"Tags": [["a"]], "x": [1], "y": [2]})
    con.execute("CREATE MINING STRUCTURE s (First LONG DISCRETE); INSERT INTO s (SKIP, First) t")
    assert fetch_value(con, "SELECT * FROM s.CASES") == 1


def test_records_may_lack_a_key(con):
    assert fetch_rows(con, "SELECT * FROM @t", {"t": [{"a": 1}, {"b": "x"}]}) == [(1, None), (None, "x")]
    with pytest.raises(dmxlite.DataError, match="for one case"):
        con.execute("SELECT * FROM @t", {"t": {"a": 1}})
