"""Exported T-SQL: the size of its expressions, and its arithmetic on DuckDB. No SQL Server is involved."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp

import dmxlite
from support.exports import BAYES, EDGE_CASES, assert_columns_match, train_adult, train_export_example

DUCKDB_SPELLINGS = {
    "CROSS APPLY": "CROSS JOIN LATERAL",
    "FLOAT": "DOUBLE",
    "NVARCHAR(MAX)": "TEXT",
    "COLLATE DATABASE_DEFAULT": "",
    "COLLATE Latin1_General_100_BIN2": "",
    "N'": "'",
    "[": '"',
    "]": '"',
}


def export_tsql(example, directory):
    return example.export(directory / "m.sql", "WITH DIALECT = 'tsql'")


def assert_agrees_on_duckdb(example, query, table=None):
    for tsql, spelling in DUCKDB_SPELLINGS.items():
        query = query.replace(tsql, spelling)
    with duckdb.connect() as database:
        database.register("given", example.cases if table is None else table)
        database.execute("CREATE TABLE cases AS FROM given")
        database.execute("CREATE MACRO DATALENGTH(x) AS IF(typeof(x) IN ('FLOAT', 'INTEGER'), 4, 8)")
        rows = sorted(database.execute(query).fetchall())
    for index, expected in enumerate(example.predict_expected(example.targets[0]), -2):
        assert_columns_match([row[index] for row in rows], expected)


def count_largest_expression(query):
    """The identifiers and constants of the largest expression once every non-aggregate alias is inlined."""
    counts = {}

    def count_terms(node):
        if isinstance(node, exp.Column):
            return counts.get(node.name, 1)
        if isinstance(node, exp.Case) and node.this:
            branches = sum(count_terms(node.this) + count_terms(branch) for branch in node.args["ifs"])
            return branches + count_terms(node.args["default"])
        if isinstance(node, exp.In):
            return len(node.expressions) * (count_terms(node.this) + 1)
        return sum(map(count_terms, node.iter_expressions())) or 1

    tree, largest = sqlglot.parse_one(query, "tsql"), 0
    selects = [select for join in tree.args["joins"] for select in reversed(list(join.find_all(exp.Select)))]
    for select in (*selects, tree):
        for item in select.expressions:
            counts[item.alias] = 1 if isinstance(item.this, exp.Max) else count_terms(item.this)
            largest = max(largest, counts[item.alias])
    return largest


@pytest.mark.parametrize("model_name", ["network", "em", "k-means", "regression tree"])
def test_adult_stays_below_the_expression_limit(data, model_name, tmp_path):
    example = train_adult(data, model_name)
    query = export_tsql(example, tmp_path)
    assert count_largest_expression(query) <= 65_535
    assert_agrees_on_duckdb(example._replace(cases=example.cases[:40]), query)


def test_extreme_inputs_of_a_network(tmp_path):
    example = EDGE_CASES["extremes, network"]()
    example = example._replace(cases=example.cases[:8])  # SQL Server has no NaN
    assert_agrees_on_duckdb(example, export_tsql(example, tmp_path))


def test_a_real_column_matches_decimal_states(tmp_path):
    cases = pa.table({"id": range(60), "x": [0.1, 0.2, 0.3] * 20, "y": list("abc") * 20})
    example = train_export_example(
        "id LONG KEY, x DOUBLE DISCRETE, y TEXT DISCRETE PREDICT", BAYES, cases, cases, ["y"]
    )
    query = export_tsql(example, tmp_path)
    assert_agrees_on_duckdb(example, query, cases.set_column(1, "x", cases["x"].cast(pa.float32())))


def test_an_expression_that_cannot_fit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("dmxlite.interchange.sql.expansion._MAX_TERM_COUNT", 100)
    cases = pa.table({"x": np.arange(400) % 40, "y": np.arange(400) % 2})
    example = train_export_example("x LONG DISCRETE, y LONG DISCRETE PREDICT", BAYES, cases, cases, ["y"])
    with pytest.raises(
        dmxlite.NotSupportedError, match="identifiers and constants, and SQL Server allows 100"
    ):
        export_tsql(example, tmp_path)
    assert not (tmp_path / "m.sql").exists()
