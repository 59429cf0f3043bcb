"""A single-precision 0.1 is the same state as a double-precision 0.1."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmxlite.cases.codecs import StateCodec
from dmxlite.common.columns import DataType
from support.queries import fetch_rows

MODEL = (
    "CREATE MINING MODEL m (Dose DOUBLE DISCRETE, Effect TEXT DISCRETE PREDICT) USING Microsoft_Naive_Bayes"
)
DOUBLES = pa.table({"Dose": [0.1, 0.7] * 20, "Effect": ["low", "high"] * 20})
SINGLES = DOUBLES.set_column(0, "Dose", DOUBLES["Dose"].cast(pa.float32()))


@pytest.fixture(params=["arrow", "pandas", "parquet", "duckdb"])
def singles(request, tmp_path):
    path = tmp_path / f"cases.{request.param}"
    if request.param == "parquet":
        pq.write_table(SINGLES, path)
    elif request.param == "duckdb":
        with duckdb.connect(path) as database:
            database.from_arrow(SINGLES).create("cases")
    else:
        return SINGLES if request.param == "arrow" else SINGLES.to_pandas()
    return path


@pytest.mark.parametrize("trains_on_singles", [True, False])
def test_states_match_across_precisions(con, singles, trains_on_singles):
    training, scoring = (singles, DOUBLES) if trains_on_singles else (DOUBLES, singles)
    con.execute(f"{MODEL}; INSERT INTO m FROM @cases", {"cases": training})
    query = "SELECT Predict(Effect) FROM m NATURAL PREDICTION JOIN (SELECT Dose FROM @cases) AS t"
    assert fetch_rows(con, query, {"cases": scoring}) == [("low",), ("high",)] * 20
    assert set(fetch_rows(con, "SELECT DISTINCT Dose FROM m")) - {(None,)} == {(0.1,), (0.7,)}


@pytest.mark.parametrize(("content", "expected"), [("DISCRETE", 0.1), ("CONTINUOUS", float(np.float32(0.1)))])
def test_integers_and_continuous_values_are_widened_exactly(con, content, expected):
    cases = {"x": pa.array([0.1, 123456792.0, None, np.nan], pa.float32())}
    con.execute(
        f"CREATE MINING STRUCTURE s (x DOUBLE {content}); INSERT INTO s FROM @cases", {"cases": cases}
    )
    assert fetch_rows(con, "SELECT x FROM s.CASES") == [(expected,), (123456792,), (None,), (None,)]


def test_stored_state_that_was_widened_in_binary_still_matches():
    widened = float(np.float32(0.1))
    codec = StateCodec(DataType.DOUBLE, pa.array([widened, 0.123456789012]))
    assert codec.encode(pa.array([0.1, widened, 0.12345679, None])).tolist() == [1, 1, codec.unseen_code, 0]
