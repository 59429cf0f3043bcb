"""WHERE, ORDER BY, GROUP BY, DISTINCT and FLATTENED against DuckDB or a plain loop, on generated queries."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dmxlite
from support.queries import approx_row, fetch_rows

SCHEMA = pa.schema([("i", pa.int64()), ("j", pa.int64()), ("x", pa.float64()), ("s", pa.string())])
small = st.integers(-3, 3)
words = st.sampled_from(["a", "ab", "b", "ba", "", "c%"])
tables = st.lists(
    st.fixed_dictionaries(
        {
            "i": st.none() | small,
            "j": small,
            "x": st.none() | small.map(lambda n: n / 2),
            "s": st.none() | words,
        }
    ),
    max_size=25,
).map(
    lambda generated_rows: pa.Table.from_pylist(generated_rows, SCHEMA).append_column(
        "row", pa.array(range(len(generated_rows)), pa.int64())
    )
)


def format_strategy(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


numbers = st.recursive(
    st.sampled_from(["i", "j", "x"]) | small.map("({})".format),
    lambda inner: format_strategy("({} {} {})", inner, st.sampled_from("+-*"), inner),
    max_leaves=3,
)
comparisons = st.sampled_from(["=", "<>", "<", "<=", ">", ">="])
negations = st.sampled_from(["", "NOT"])
conditions = st.recursive(
    st.one_of(
        format_strategy("{} {} {}", numbers, comparisons, numbers),
        format_strategy("s {} '{}'", comparisons, words),
        format_strategy("{} IS {} NULL", st.sampled_from("ixs"), negations),
        format_strategy("{} {} BETWEEN {} AND {}", numbers, negations, numbers, numbers),
        format_strategy("i {} IN ({}, {})", negations, small, numbers | st.just("NULL")),
        format_strategy("s {} LIKE '{}'", negations, st.sampled_from(["a%", "%a", "_", "_b", "%"])),
    ),
    lambda inner: format_strategy("({} {} {} {})", negations, inner, st.sampled_from(["AND", "OR"]), inner),
    max_leaves=4,
)
values = (
    numbers | st.just("s") | format_strategy("CASE WHEN {} THEN {} ELSE {} END", conditions, numbers, numbers)
)
keys = values.filter(lambda text: any(name in text for name in ("i", "j", "x", "s")))
sort_keys = st.lists(format_strategy("{} {}", keys, st.sampled_from(["ASC", "DESC"])), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def run_with_oracle():
    oracle = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})

    def run_both(table, query, oracle_query=None):
        oracle.register("t", table)
        with dmxlite.connect() as con:
            con.register("t", table)
            return fetch_rows(con, query), [
                approx_row(row) for row in oracle.execute(oracle_query or query).fetchall()
            ]

    return run_both


@given(tables, values, conditions)
def test_where(run_with_oracle, table, value, condition):
    ours, theirs = run_with_oracle(table, f"SELECT row, {value} FROM t WHERE {condition} ORDER BY row")
    assert ours == theirs


@given(tables, sort_keys, st.integers(0, 30))
def test_order_by_is_stable_with_null_lowest(run_with_oracle, table, order, top):
    order = ", ".join(order)
    ours, theirs = run_with_oracle(
        table,
        f"SELECT TOP {top} row FROM t ORDER BY {order}",
        f"SELECT row FROM t ORDER BY {order}, row LIMIT {top}",
    )
    assert ours == theirs


@given(tables, st.lists(keys, max_size=2, unique=True), numbers, conditions, st.integers(0, 2))
def test_group_by(run_with_oracle, table, groups, number, condition, min_count):
    aggregates = [f"{name}({number})" for name in ("COUNT", "SUM", "AVG", "MIN", "MAX")]
    items = ", ".join([*groups, *aggregates, "COUNT(DISTINCT s)", "MAX(s)", "MIN(row) AS earliest"])
    grouping = f"GROUP BY {', '.join(groups)}" if groups else ""
    ours, theirs = run_with_oracle(
        table,
        f"SELECT {items} FROM t WHERE {condition} {grouping} HAVING COUNT(*) >= {min_count} ORDER BY earliest",
    )
    assert ours == theirs


@given(tables, keys, keys)
def test_distinct(run_with_oracle, table, first, second):
    ours, theirs = run_with_oracle(
        table, f"SELECT DISTINCT {first} AS a, {second} AS b FROM t ORDER BY a, b DESC"
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "query",
    [
        "SELECT row FROM t WHERE i = 3 ORDER BY x DESC, row LIMIT 70",
        "SELECT row FROM t WHERE i = 3 AND x > 0.5 LIMIT 9000",
        "SELECT DISTINCT s, i FROM t ORDER BY s, i",
        "SELECT s, COUNT(*), SUM(i), AVG(x) FROM t GROUP BY s ORDER BY s",
    ],
)
def test_queries_over_several_batches(run_with_oracle, query):
    random, size = np.random.default_rng(0), 150_000
    columns = {
        "i": random.integers(0, 7, size),
        "x": random.random(size).round(3),
        "s": random.choice(list("pqr"), size),
    }
    ours, theirs = run_with_oracle(pa.table(columns | {"row": np.arange(size)}), query)
    assert ours == theirs


NESTED = pa.list_(pa.struct([("v", pa.int64())]))
nested = st.lists(st.fixed_dictionaries({"v": st.none() | small}), max_size=4)
outer_rows = st.lists(st.fixed_dictionaries({"k": small, "a": st.none() | nested, "b": nested}), max_size=8)


def query_nested_rows(outer, query):
    with dmxlite.connect() as con:
        con.register(
            "t", pa.Table.from_pylist(outer, pa.schema([("k", pa.int64()), ("a", NESTED), ("b", NESTED)]))
        )
        return fetch_rows(con, query)


@given(outer_rows, st.integers(0, 9))
def test_flattened_stacks_tables_and_runs_last(outer, top):
    expected = []
    for row in sorted(outer, key=lambda row: row["k"])[:top]:
        first = [(nested_row["v"], row["k"], None) for nested_row in row["a"] or []]
        second = [
            (None, row["k"], nested_row["v"])
            for nested_row in row["b"]
            if nested_row["v"] is not None and nested_row["v"] > row["k"]
        ]
        expected += first + second or [(None, row["k"], None)]
    query = f"SELECT FLATTENED TOP {top} a, k, (SELECT v FROM b WHERE v > k) FROM t ORDER BY k"
    assert query_nested_rows(outer, query) == expected


@given(outer_rows, st.integers(0, 3))
def test_nested_selects_and_top_functions_work_per_outer_row(outer, count):
    query = f"""SELECT (SELECT DISTINCT TOP {count} v FROM b WHERE v <> NULL ORDER BY v DESC),
        (SELECT v, COUNT(*) AS n FROM b GROUP BY v), TopSum((SELECT Abs(v) AS v FROM b WHERE v <> 0), v, {count})
        FROM t"""
    for row, (highest, counted, top_sum_rows) in zip(outer, query_nested_rows(outer, query), strict=True):
        nested_values = [nested_row["v"] for nested_row in row["b"]]
        assert [nested_row["v"] for nested_row in highest] == sorted(
            set(nested_values) - {None}, reverse=True
        )[:count]
        assert counted == [{"v": v, "n": nested_values.count(v)} for v in dict.fromkeys(nested_values)]
        sizes = sorted((abs(v) for v in nested_values if v), reverse=True)
        assert [nested_row["v"] for nested_row in top_sum_rows] == [
            v for index, v in enumerate(sizes) if sum(sizes[:index]) < count
        ]
