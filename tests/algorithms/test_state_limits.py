"""MAXIMUM_STATES and MAXIMUM_SEQUENCE_STATES, set and unset."""

import re

import numpy as np
import pyarrow as pa
import pytest

from dmxlite.algorithms import sequence_clustering
from dmxlite.cases.state_selection import select_states
from support.queries import create_and_train, fetch_column, fetch_value

ALGORITHMS = ["Naive_Bayes", "Logistic_Regression", "Neural_Network", "Clustering", "Sequence_Clustering"]
COLUMNS = "Code TEXT DISCRETE, y LONG DISCRETE PREDICT"
SEQUENCE_COLUMNS = "Id LONG KEY, Pages TABLE PREDICT (Step LONG KEY SEQUENCE, Page LONG DISCRETE)"


def make_cases(frequent_count, rare_count):
    codes = np.append(np.arange(frequent_count).repeat(10), frequent_count + np.arange(rare_count).repeat(9))
    return {"Code": codes.astype(str), "y": codes % 2}


def make_sequences(paths):
    tables = [[{"Step": step, "Page": page} for step, page in enumerate(path)] for path in paths.tolist()]
    return pa.table({"Id": np.arange(len(paths)), "Pages": tables})


def get_parameter(con, name):
    parameters = fetch_value(con, "SELECT MINING_PARAMETERS FROM $system.DMSCHEMA_MINING_MODELS")
    return int(re.search(rf"{name}=(\d+)", parameters)[1])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("parameters", "expected_count"), [("", 130), ("(MAXIMUM_STATES = 100)", 100)])
def test_only_the_default_keeps_further_supported_states(con, algorithm, parameters, expected_count):
    create_and_train(con, "m", COLUMNS, algorithm + parameters, make_cases(130, 5))
    states = set(fetch_column(con, "SELECT DISTINCT Code FROM m")) - {None}
    assert states == set(map(str, range(expected_count)))
    assert get_parameter(con, "MAXIMUM_STATES") == expected_count


def test_default_keeps_100_states_however_rare(con):
    result = create_and_train(con, "m", COLUMNS, "Naive_Bayes", make_cases(0, 130))
    assert "keeps its 100 most frequent states" in result.notices[0]


def test_default_budget_shrinks_with_the_target_state_count(con):
    cases = make_cases(3000, 0)
    cases["y"] = np.arange(len(cases["y"])) % 1999
    create_and_train(con, "m", COLUMNS, "Naive_Bayes", cases)
    assert get_parameter(con, "MAXIMUM_STATES") == 100 + 2_000_000 // 2000


def test_columns_share_the_budget_by_support_and_cost():
    supports = [np.array([50, 12, 40, 9]), np.array([30, 90, 20])]
    assert [list(indices) for indices in select_states(supports, 1, 6, [1, 5])] == [[0, 2], [0, 1]]
    assert [list(indices) for indices in select_states(supports, 1, 99, [1, 5])] == [[0, 1, 2], [0, 1, 2]]


@pytest.mark.parametrize(("limit", "expected_count"), [("", 90), (", MAXIMUM_SEQUENCE_STATES = 64", 64)])
def test_only_the_default_keeps_further_sequence_states(con, limit, expected_count):
    paths = np.arange(90).reshape(45, 2).repeat(10, axis=0)
    create_and_train(
        con, "m", SEQUENCE_COLUMNS, f"Sequence_Clustering(CLUSTER_COUNT = 1{limit})", make_sequences(paths)
    )
    assert get_parameter(con, "MAXIMUM_SEQUENCE_STATES") == expected_count
    query = """SELECT FLATTENED (SELECT Page FROM PredictSequence(Pages))
        FROM m NATURAL PREDICTION JOIN (SELECT (SELECT 1 AS Step, 88 AS Page) AS Pages) AS t"""
    assert (fetch_value(con, query) == 89) == (expected_count == 90)


def test_default_bounds_the_distinct_transitions(con, monkeypatch):
    monkeypatch.setattr(sequence_clustering, "get_state_budget", lambda *_: 2000)
    paths = np.random.default_rng(0).integers(0, 300, (1000, 20))
    create_and_train(
        con, "m", SEQUENCE_COLUMNS, "Sequence_Clustering(CLUSTER_COUNT = 1)", make_sequences(paths)
    )
    assert 64 < get_parameter(con, "MAXIMUM_SEQUENCE_STATES") < 200
