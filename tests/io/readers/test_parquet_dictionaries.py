"""Dictionary-encoded Parquet text gives the same results as plain text."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmxlite
from dmxlite.io.readers.parquet import ParquetTable

ROW_COUNT = 70_000
MODEL = "CREATE MINING MODEL m (Id LONG KEY, Town TEXT DISCRETE, Price DOUBLE DISCRETIZED, Day DATE DISCRETE, Kind TEXT DISCRETE PREDICT) USING Naive_Bayes"
SCRIPTS = [
    "SELECT Town, COUNT(*), MIN(Kind) FROM {file} WHERE Day > '2024-01-01' GROUP BY Town",
    "SELECT * FROM {file} (MISSING = 'oslo')",
    "SELECT * FROM OPENQUERY(here, 'SELECT Town + Kind AS a, COUNT(*) AS n FROM cases GROUP BY Town + Kind ORDER BY n, a')",
    MODEL + "; INSERT INTO m FROM {file}; SELECT * FROM m.CONTENT",
    MODEL
    + "; INSERT INTO m FROM {file}; SELECT t.Town, t.Day, PredictProbability(Kind) FROM m NATURAL PREDICTION JOIN {file} AS t",
    "CREATE MINING MODEL m PREDICT Kind FROM {file} USING Naive_Bayes; SELECT * FROM m.CONTENT",
    """CREATE MINING MODEL m (Town TEXT KEY, Kinds TABLE PREDICT (Kind TEXT KEY)) USING Association_Rules(MINIMUM_SUPPORT = 1);
    INSERT INTO m (Town, Kinds (SKIP, Kind)) SHAPE {{SELECT DISTINCT Town FROM {file}}} APPEND ({{OPENQUERY(here, 'SELECT Town, Kind FROM cases')}} RELATE Town TO Town) AS Kinds;
    SELECT * FROM m.CONTENT""",
    "SELECT COUNT(DISTINCT Town), COUNT(Kind) FROM {both}",
]


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    random = np.random.default_rng(0)

    def draw_column(*values):
        # Later rows bring new values, so that each row group has a dictionary of its own.
        return pa.array(values).take(
            (random.random(ROW_COUNT) * np.linspace(2, len(values), ROW_COUNT)).astype(int)
        )

    table = pa.table(
        {
            "Id": np.arange(ROW_COUNT),
            "Town": draw_column("Oslo", None, "Rome", "oslo", "Bern ", "Bern", "NA"),
            "Price": draw_column("1.5", "20", None, "3.25"),
            "Day": draw_column("2024-03-01", "2023-01-31", "2025-12-24"),
            "Kind": draw_column("a", "b", None, "c"),
        }
    )
    directories = []
    for encoded in (True, False):
        directories.append(tmp_path_factory.mktemp("coded"))
        pq.write_table(
            table, directories[-1] / "cases.parquet", row_group_size=30_000, use_dictionary=encoded
        )
        pq.write_table(table[:3], directories[-1] / "few.parquet")
        assert (
            pa.types.is_dictionary(ParquetTable(directories[-1] / "cases.parquet").schema[1].type) is encoded
        )
    return directories


@pytest.mark.parametrize("script", SCRIPTS)
def test_dictionary_encoding_does_not_change_results(directories, script):
    def run_script(directory):
        with dmxlite.connect() as con:
            con.add_source("here", directory)
            text = script.format(file=f"'{directory / 'cases.parquet'}'", both=f"'{directory / '*.parquet'}'")
            return con.execute(text).to_arrow()

    encoded, plain = map(run_script, directories)
    assert len(plain)
    assert encoded.equals(plain)
