"""Invariants of every algorithm."""

import pytest

from support.example_models import (
    ALGORITHM_NAMES,
    build_prediction_query,
    generate_example_cases,
    train_example,
)
from support.queries import fetch_content, fetch_records, fetch_rows

pytestmark = pytest.mark.parametrize("algorithm", ALGORITHM_NAMES)


def test_content_is_one_tree_in_depth_first_order(con, algorithm):
    train_example(con, algorithm)
    nodes = fetch_records(con, "SELECT * FROM m.CONTENT")
    assert len(fetch_content(con, "m")) == len(nodes) > 1
    root, *others = nodes
    assert (root["NODE_TYPE"], root["PARENT_UNIQUE_NAME"]) == (1, None)
    path = [root["NODE_UNIQUE_NAME"]]
    for node in others:
        path = [*path[: path.index(node["PARENT_UNIQUE_NAME"]) + 1], node["NODE_UNIQUE_NAME"]]
    assert len(fetch_rows(con, "SELECT NODE_NAME FROM m.CONTENT WHERE IsDescendant('0')")) == len(others)


def test_the_name_and_the_number_of_threads_change_nothing(con, algorithm, monkeypatch):
    results = []
    for name, threads in (("a", "1"), ("b", "3")):
        monkeypatch.setenv("DMXLITE_THREADS", threads)
        train_example(con, algorithm, name)
        nodes = [row[3:] for row in fetch_rows(con, f"SELECT * FROM {name}.CONTENT")]
        results.append((nodes, fetch_rows(con, build_prediction_query(algorithm, name))))
    assert results[0] == results[1]


def test_a_supplied_target_does_not_change_its_own_prediction(con, algorithm):
    train_example(con, algorithm)
    query = build_prediction_query(algorithm)
    target = con.execute(query).columns[0]
    before = [row[:2] for row in fetch_rows(con, query)]
    cases = generate_example_cases()
    con.register("example", cases | {target: cases[target][::-1]})
    assert [row[:2] for row in fetch_rows(con, query)] == before
