"""The holdout, the folds and a network's validation set never separate cases with equal keys."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from dmxlite.cases.key_groups import find_key_groups
from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.evaluation.folds import assign_folds
from dmxlite.runtime.blocks import LocalBlocks
from support.queries import create_and_train, fetch_column, fetch_records, fetch_rows


def create_holdout(con, columns, cases, holdout="30 PERCENT"):
    statement = f"CREATE OR REPLACE MINING STRUCTURE s ({columns}) WITH HOLDOUT ({holdout})"
    result = con.execute(f"{statement}; INSERT INTO s FROM @cases", {"cases": cases})
    return np.array(fetch_column(con, "SELECT IsTestCase() FROM s.CASES")), result.notices


def test_keys_compare_as_in_dmx(con):
    keys = [
        spelling.format(index) for spelling in ("café{}", "CAFÉ{}  ", "cafe\u0301{}") for index in range(50)
    ]
    is_test, notices = create_holdout(con, "Id TEXT KEY, y LONG DISCRETE", {"Id": keys, "y": [1] * 150})
    assert (is_test.reshape(3, 50) == is_test[:50]).all()
    assert is_test.sum() == 45
    assert "50 distinct values" in notices[0]


@pytest.mark.parametrize(
    "keys", [list(range(100)), list(range(100, 0, -1)), [None] * 100, [None, *range(99)]]
)
def test_unique_and_null_keys_select_the_same_rows_as_no_key(con, keys):
    cases = {"Id": pa.array(keys, pa.int64()), "y": [1] * 100}
    expected, _ = create_holdout(con, "y LONG DISCRETE", cases)
    is_test, notices = create_holdout(con, "Id LONG KEY, y LONG DISCRETE", cases)
    assert is_test.tolist() == expected.tolist()
    assert not notices


@pytest.mark.parametrize("seed", range(5))
def test_a_group_larger_than_the_holdout_is_skipped(con, seed):
    cases = {"Id": [0] * 60 + list(range(1, 41)), "y": [1] * 100}
    statement = (
        f"CREATE MINING STRUCTURE s (Id LONG KEY, y LONG DISCRETE) WITH HOLDOUT (30 CASES) REPEATABLE({seed})"
    )
    con.execute(f"{statement}; INSERT INTO s FROM @cases", {"cases": cases})
    keys = fetch_column(con, "SELECT Id FROM s.CASES WHERE IsTestCase()")
    assert len(keys) == 30
    assert 0 not in keys


def test_a_holdout_that_fits_no_group_is_an_error(con):
    with pytest.raises(dmxlite.DataError, match="more cases than the holdout's 6"):
        create_holdout(con, "Id LONG KEY, y LONG DISCRETE", {"Id": [1, 2] * 10, "y": [1] * 20})


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        ([{"a": [1, 2]}, {"a": [2, 3]}], [0, 1, 1, 2]),
        ([{"a": [1, 2]}, {"a": pa.array([], pa.int64())}, {"a": [1]}], [0, 1, 0]),
        ([{"a": [0.0, -0.0, None, None]}], [0, 0, 1, 2]),
        ([{"a": [1, 1, 2], "b": ["x", "y", "x"]}, {"a": [1], "b": ["Y"]}], [0, 1, 2, 1]),
        ([{"a": [1, 1, 2], "b": ["x", "y", "x"]}], None),
    ],
)
def test_groups_span_blocks_and_key_columns(blocks, expected):
    groups = find_key_groups(LocalBlocks(blocks), pa.record_batch)
    assert (None if groups is None else groups.tolist()) == expected


@pytest.mark.parametrize("max_case_count", [0, 200])
def test_each_key_is_in_one_fold(max_case_count):
    keys = np.tile(np.arange(100), 4)
    blocks = [
        CaseBatch(first, pa.record_batch({"Id": keys[first : first + 80]}), keys[first : first + 80] >= 90)
        for first in range(0, 400, 80)
    ]
    folds = assign_folds(StoredCases(LocalBlocks(blocks), 400, 40, {}), 5, max_case_count, None, ["Id"])
    indices = np.concatenate([folds.assign_cases(block) for block in blocks])
    assert (indices.reshape(4, 100) == indices[:100]).all()
    assert (indices[90:100] == -1).all()
    assert Counter(indices[indices >= 0].tolist()) == dict.fromkeys(range(5), (max_case_count or 360) // 5)


def test_cross_validation_gains_nothing_from_memorized_keys(con):
    keys = np.tile(np.arange(60), 12)
    cases = {"Id": keys, "Name": keys.astype(str), "y": keys % 2}
    create_and_train(
        con, "m", "Id LONG KEY, Name TEXT DISCRETE, y LONG DISCRETE PREDICT", "Naive_Bayes", cases
    )
    results = fetch_records(con, "CALL SystemGetCrossValidationResults(m, 5, 0, 'y')")
    assert [row["Value"] for row in results if row["Measure"] == "Pass"] == [72] * 5
    with pytest.raises(dmxlite.DataError, match="60 distinct case keys cannot fill 61 folds"):
        fetch_rows(con, "CALL SystemGetCrossValidationResults(m, 61, 0, 'y')")


@pytest.mark.parametrize(
    "algorithm", ["Logistic_Regression", "Neural_Network", "Neural_Network(SAMPLE_SIZE = 500)"]
)
def test_validation_variance_gains_nothing_from_memorized_keys(con, algorithm):
    keys = np.tile(np.arange(80), 10)
    cases = {"Id": keys, "Name": keys.astype(str), "y": np.random.default_rng(0).normal(size=80)[keys]}
    create_and_train(
        con, "m", "Id LONG KEY, Name TEXT DISCRETE, y DOUBLE CONTINUOUS PREDICT", algorithm, cases
    )
    query = "SELECT PredictVariance(y) FROM m NATURAL PREDICTION JOIN (SELECT '1' AS Name) AS t"
    assert fetch_column(con, query)[0] > 0.4
