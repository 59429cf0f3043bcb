"""Exported SQL, run by DuckDB, PostgreSQL, SQLite and MariaDB, against dmxlite's own predictions."""

import sqlite3
from contextlib import closing
from datetime import datetime
from functools import partial

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlglot
from psycopg.sql import SQL, Identifier
from sqlglot import exp

import dmxlite
from dmxlite.io.databases.url import parse_url
from support.database_servers import connect_mysql
from support.exports import (
    ADULT_MODELS,
    BAYES,
    CLUSTERS,
    EDGE_CASES,
    K_MEANS,
    LOGISTIC,
    MIXED_TYPE_MODELS,
    NETWORK,
    TREES,
    Example,
    assert_columns_match,
    generate_mixed_cases,
    train_adult,
    train_export_example,
    train_mixed_types,
)
from support.queries import approx_row, fetch_column

POSTGRES_TYPES = {
    "int64": "bigint",
    "float": "real",
    "timestamp[us, tz=UTC]": "timestamptz",
    "double": "float8",
    "bool": "boolean",
    "timestamp[us]": "timestamp",
}


def run_on_duckdb(query, cases):
    with duckdb.connect() as database:
        database.register("given", cases)
        database.execute("CREATE TABLE cases AS FROM given")
        result = database.execute(query)
        return [column[0] for column in result.description], result.fetchall()


def run_on_postgres(url, query, cases):
    columns = SQL(", ").join(
        SQL("{} {}").format(Identifier(field.name), SQL(POSTGRES_TYPES.get(str(field.type), "text")))
        for field in cases.schema
    )
    with psycopg.connect(url) as database, database.cursor() as cursor:
        cursor.execute(SQL("CREATE TEMPORARY TABLE cases ({})").format(columns))
        with cursor.copy("COPY cases FROM STDIN") as copy:
            for row in zip(*(column.to_pylist() for column in cases.columns), strict=True):
                copy.write_row(row)
        cursor.execute(query)
        return [column.name for column in cursor.description], cursor.fetchall()


def iter_plain_rows(cases):
    """Neither SQLite nor MySQL stores NaN."""
    for row in zip(*(column.to_pylist() for column in cases.columns), strict=True):
        yield [None if value != value else value for value in row]


def run_on_sqlite(query, cases):
    def parse_date(value):
        is_date = isinstance(value, str) and len(value) == 26 and value[10] == " " and value[19] == "."
        return datetime.fromisoformat(value) if is_date else value

    columns = ", ".join('"' + name.replace('"', '""') + '"' for name in cases.column_names)
    rows = [
        [str(value) if isinstance(value, datetime) else value for value in row]
        for row in iter_plain_rows(cases)
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE cases ({columns})")
        database.executemany(f"INSERT INTO cases VALUES ({', '.join('?' * cases.num_columns)})", rows)
        cursor = database.execute(query)
        return [column[0] for column in cursor.description], [tuple(map(parse_date, row)) for row in cursor]


def run_on_mysql(url, query, cases):
    types = {"int64": "BIGINT", "double": "DOUBLE", "bool": "BOOLEAN", "timestamp[us]": "DATETIME(6)"}
    columns = ", ".join(
        f"`{field.name.replace('`', '``')}` {types.get(str(field.type), 'TEXT')}" for field in cases.schema
    )
    with connect_mysql(parse_url(url)) as database, database.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE cases ({columns}) ENGINE = MyISAM")  # InnoDB limits the width
        placeholders = ", ".join(["%s"] * cases.num_columns)
        cursor.executemany(f"INSERT INTO cases VALUES ({placeholders})", list(iter_plain_rows(cases)))
        cursor.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


@pytest.fixture(params=["duckdb", "postgres", "sqlite", "mysql"])
def export_and_score(request, tmp_path):
    """Export an example and score its cases: the result's names and its rows."""
    run_query = {
        "duckdb": run_on_duckdb, "postgres": run_on_postgres, "sqlite": run_on_sqlite, "mysql": run_on_mysql,
    }[request.param]  # fmt: skip
    if request.param in ("postgres", "mysql"):
        run_query = partial(run_query, request.getfixturevalue(f"{request.param}_url"))

    def export_and_score(example, options=""):
        query = example.export(tmp_path / "m.sql", f"WITH DIALECT = '{request.param}' {options}")
        return run_query(query, example.cases)

    return export_and_score


def assert_agrees(example, names, rows):
    source_names = example.cases.column_names
    assert names == [
        *source_names,
        *(target + suffix for target in example.targets for suffix in ("", " Probability")),
    ]
    columns = list(zip(*rows, strict=True))
    assert list(columns[0]) == example.cases[0].to_pylist()
    expected = [column for target in example.targets for column in example.predict_expected(target)]
    for actual, expected_values in zip(columns[len(source_names) :], expected, strict=True):
        assert_columns_match(actual, expected_values)


@pytest.mark.parametrize("model_name", ADULT_MODELS)
def test_adult_with_nulls_and_unseen_states(export_and_score, data, model_name):
    example = train_adult(data, model_name)
    assert_agrees(example, *export_and_score(example))


@pytest.mark.parametrize("model_name", MIXED_TYPE_MODELS)
def test_every_input_and_target_type_with_special_characters(export_and_score, model_name):
    assert_agrees(train_mixed_types(model_name), *export_and_score(train_mixed_types(model_name)))


@pytest.mark.parametrize("model_name", EDGE_CASES)
def test_edge_case(export_and_score, model_name):
    example = EDGE_CASES[model_name]()
    assert_agrees(example, *export_and_score(example))


@pytest.mark.parametrize("model_name", MIXED_TYPE_MODELS)
def test_absent_columns_count_as_in_a_prediction_join_without_them(export_and_score, model_name):
    absent = [
        name
        for name in ("Label", "Note", "X", "Band")
        if f" {name} " in f" {MIXED_TYPE_MODELS[model_name][0]}"
    ]
    example = train_mixed_types(model_name)
    example = example._replace(cases=example.cases.drop_columns(absent), targets=example.targets[-2:-1])
    assert_agrees(
        example,
        *export_and_score(example, f", TARGET = '{example.targets[0]}', ABSENT = '{', '.join(absent)}'"),
    )


@pytest.mark.parametrize("algorithm", [TREES, BAYES, NETWORK, CLUSTERS, K_MEANS])
def test_state_adds_the_probability_of_that_state(export_and_score, algorithm):
    x = np.random.default_rng(0).integers(0, 4, 200)
    cases = pa.table({"id": range(200), "x": x, "y": [None, "Yes", *np.where(x[2:] > 2, "Yes", "No")]})
    columns = "id LONG KEY, x LONG DISCRETE, y TEXT DISCRETE PREDICT"
    example = train_export_example(columns, algorithm, cases, cases, ["y"])
    names, rows = export_and_score(example, ", STATE = 'yes'")
    assert names[-3:] == ["y", "y Probability", "y Yes Probability"]
    expected = fetch_column(
        example.con, "SELECT PredictProbability(y, 'Yes') FROM m NATURAL PREDICTION JOIN training AS t"
    )
    assert_columns_match([row[-1] for row in rows], expected)


def test_state_must_be_a_state_of_a_target(tmp_path):
    with pytest.raises(dmxlite.ProgrammingError, match="has no state 'Yse'"):
        train_mixed_types("tree").export(tmp_path / "m.sql", "WITH STATE = 'Yse', TARGET = 'Label'")
    with pytest.raises(dmxlite.ProgrammingError, match="STATE needs a discrete"):
        train_mixed_types("linear").export(tmp_path / "m.sql", "WITH STATE = '1'")


def test_the_cluster_target_returns_the_node_caption(export_and_score):
    cases = generate_mixed_cases(200, 1)
    example = train_export_example(
        "id LONG KEY, X DOUBLE CONTINUOUS, Label TEXT DISCRETE PREDICT",
        f"{CLUSTERS} (CLUSTER_COUNT = 2)",
        cases,
        cases,
        ["$CLUSTER"],
    )
    example.con.execute("UPDATE m.CONTENT SET NODE_CAPTION = 'Bob''s' WHERE NODE_UNIQUE_NAME = '001'")
    names, rows = export_and_score(example, ", TARGET = '$cluster'")
    assert_agrees(example, names, rows)
    assert {row[-2] for row in rows} == {"Bob's", "Cluster 2"}


def train_wide_model(columns, algorithm):
    numbers = np.random.default_rng(0).integers(0, 2, size=(columns, 40))
    cases = pa.table(
        {
            "id": range(40),
            **{f"x{index}": values for index, values in enumerate(numbers)},
            "y": numbers[0] > 0,
        }
    )
    declarations = ", ".join(
        f"x{index} LONG {'DISCRETE' if BAYES in algorithm else 'CONTINUOUS'}" for index in range(columns)
    )
    return train_export_example(
        f"id LONG KEY, {declarations}, y BOOLEAN DISCRETE PREDICT", algorithm, cases, cases[:5], ["y"]
    )


def test_a_sum_longer_than_the_expression_depth_limit(export_and_score):
    example = train_wide_model(
        1005, f"{BAYES} (MAXIMUM_INPUT_ATTRIBUTES = 0, MINIMUM_DEPENDENCY_PROBABILITY = 0)"
    )
    assert_agrees(example, *export_and_score(example))


def test_a_model_too_wide_for_postgres_is_rejected(tmp_path):
    example = train_wide_model(840, f"{CLUSTERS} (CLUSTER_COUNT = 2, MAXIMUM_INPUT_ATTRIBUTES = 0)")
    with pytest.raises(dmxlite.NotSupportedError, match="PostgreSQL allows 1,664"):
        example.export(tmp_path / "m.sql", "WITH DIALECT = 'postgres'")


def test_discretized_text(export_and_score):
    cases = generate_mixed_cases(300, 1)
    example = train_export_example(
        "id LONG KEY, Many TEXT DISCRETIZED, Flag BOOLEAN DISCRETE PREDICT",
        LOGISTIC,
        cases,
        train_mixed_types("tree").cases,
        ["Flag"],
    )
    assert_agrees(example, *export_and_score(example))


@pytest.mark.parametrize("export_and_score", ["duckdb", "postgres"], indirect=True)
@pytest.mark.parametrize("time_zone", ["Asia/Kathmandu", "+05:30", "-03:30"])
def test_zoned_dates_are_read_in_the_time_zone_of_training(export_and_score, time_zone):
    hours = np.arange(240) % 12
    instants = pa.array(np.datetime64("2025-03-01", "us") + hours.astype("timedelta64[h]"))
    zoned = instants.cast(pa.timestamp("us", time_zone))
    training = pa.table({"id": range(240), "state": zoned, "number": zoned, "y": hours // 4})
    columns = "id LONG KEY, state DATE DISCRETE, number DATE CONTINUOUS, y LONG DISCRETE PREDICT"
    example = train_export_example(columns, LOGISTIC, training, training, ["y"])
    for dates in (instants.cast(pa.timestamp("us", "UTC")), pc.local_timestamp(zoned)):
        scored = example._replace(cases=pa.table({"id": range(240), "state": dates, "number": dates}))
        assert_agrees(scored, *export_and_score(scored))


def test_prefix_distinguishes_the_prediction_from_a_source_column(export_and_score):
    names, _ = export_and_score(train_mixed_types("linear"), ", PREFIX = 'Predicted ', TARGET = 'amount'")
    assert names[-4:] == ["Amount", "Whole", "Predicted Amount", "Predicted Amount Probability"]


def test_names_too_long_for_postgres_stay_distinct(postgres_url, tmp_path):
    stem = "é" * 40
    cases = pa.table({"x": ["a", "b"] * 20, f"{stem}1": ["p", "q"] * 20, f"{stem}2": ["r", "s"] * 20})
    columns = f"x TEXT DISCRETE, [{stem}1] TEXT DISCRETE PREDICT_ONLY, [{stem}2] TEXT DISCRETE PREDICT_ONLY"
    con = train_export_example(columns, BAYES, cases, cases, []).con
    result = con.execute(
        "EXPORT MINING MODEL m TO @path WITH DIALECT = 'postgres'", {"path": str(tmp_path / "m.sql")}
    )
    names, rows = run_on_postgres(
        postgres_url, (tmp_path / "m.sql").read_bytes().decode(), cases.select(["x"])
    )
    assert names[1:] == [
        stem[:31],
        f"{stem[:25]} Probability",
        f"{stem[:30]}_2",
        f"{stem[:24]} Probability_2",
    ]
    assert rows[0][1::2] == ("p", "r")
    assert len(result.notices) == 4


@pytest.mark.parametrize(
    ("dialect", "table_text", "expected"),
    [
        ("tsql", "dbo.Leads", "[dbo].[Leads]"),
        ("tsql", "[my db]..[a]]b]", "[my db]..[a]]b]"),
        ("tsql", "#leads", "[#leads]"),
        ("postgres", 'Sales."New Leads"', '"sales"."New Leads"'),
        ("spark", "main.`a b`", "`main`.`a b`"),
        ("duckdb", "order", '"order"'),
        ("duckdb", "a; DROP TABLE b", '"a; DROP TABLE b"'),
    ],
)
def test_the_table_is_read_as_a_name_and_quoted(dialect, table_text, expected, tmp_path):
    query = train_mixed_types("linear").export(
        tmp_path / "m.sql", f"WITH DIALECT = '{dialect}', TABLE = '{table_text}'"
    )
    assert f"FROM {expected} AS source" in query


def measure_case_depth(node):
    return isinstance(node, exp.Case) + max(map(measure_case_depth, node.iter_expressions()), default=0)


@pytest.mark.parametrize("dialect", ["tsql", "spark"])
@pytest.mark.parametrize("model_name", ["tree", "network", "k-means"])
def test_other_dialects_parse_back_with_their_text_intact(dialect, model_name, tmp_path):
    query = train_mixed_types(model_name).export(
        tmp_path / "m.sql", f"WITH DIALECT = '{dialect}', TARGET = 'Label'"
    )
    (parsed,) = sqlglot.parse(query, dialect)
    texts = {literal.name for literal in parsed.find_all(exp.Literal, exp.National)}
    assert {"back\\slash\\", "'); DROP TABLE cases; --", 'O\'Brien "x"'} <= texts
    assert not any(unsafe_text in query for unsafe_text in ("${", "$(", "\nGO\n", "\r"))


def test_tsql_uses_only_features_of_sql_server(tmp_path):
    deep = EDGE_CASES["deep tree"]().export(tmp_path / "m.sql", "WITH DIALECT = 'tsql'")
    assert 8 <= measure_case_depth(sqlglot.parse_one(deep, "tsql")) <= 10
    network = train_mixed_types("network").export(tmp_path / "m.sql", "WITH DIALECT = 'tsql'")
    assert not any(word in network for word in ("TANH", "GREATEST", "LATERAL", "TRUE", "||"))


@pytest.mark.parametrize(
    ("content", "algorithm"),
    [("DISCRETE", BAYES), ("DISCRETIZED(EQUAL_AREAS, 3)", BAYES), ("CONTINUOUS", LOGISTIC)],
)
def test_a_postgres_real_column_is_read_by_its_decimal_digits(postgres_url, tmp_path, content, algorithm):
    cases = pa.table({"id": range(300), "x": [0.1, 0.7, 0.9] * 100, "y": list("abc") * 100})
    example = train_export_example(
        f"id LONG KEY, x DOUBLE {content}, y TEXT DISCRETE PREDICT", algorithm, cases, cases, ["y"]
    )
    query = example.export(tmp_path / "m.sql", "WITH DIALECT = 'postgres'")
    table = cases.set_column(1, "x", cases["x"].cast(pa.float32()))
    assert_agrees(example, *run_on_postgres(postgres_url, query, table))


@pytest.mark.parametrize("algorithm", [TREES, NETWORK, CLUSTERS, K_MEANS])
def test_without_inputs_the_prediction_is_the_marginal(export_and_score, algorithm):
    cases = generate_mixed_cases(200, 1)
    example = train_export_example(
        "id LONG KEY, X DOUBLE CONTINUOUS, Label TEXT DISCRETE PREDICT",
        algorithm,
        cases,
        cases.select(["id"]),
        [],
    )
    _, rows = export_and_score(example, ", ABSENT = 'X'")
    marginal = example.con.execute("SELECT Label, PredictProbability(Label) FROM m").fetchone()
    assert rows[0][1:] == approx_row(marginal)


DERIVED_COLUMNS = {
    "Ratio DOUBLE CONTINUOUS": "(Total + 1) / Months",
    "Scaled DOUBLE CONTINUOUS": "Log(Abs(ISNULL(Ratio, 3)) + 1) - -Sqr(Months) * Exp(0.5) + FLOOR(Total / 7)",
    "Tier TEXT DISCRETE": "CASE WHEN Plan IN ('gold', 'Café') THEN 'a' WHEN Months BETWEEN 1 AND 2 THEN Plan END",
    "IsLarge BOOLEAN DISCRETE": "NOT (Total <= 50 OR Plan <> 'gold') AND IsActive",
    "Steps LONG DISCRETE": "IIf(Total IS NULL, -1, NULLIF(Months, 2) - IsActive)",
}


def train_derived_example(derived_columns):
    generator = np.random.default_rng(0)

    def draw(values):
        return [values[index] for index in generator.integers(len(values), size=300)]

    cases = pa.table(
        {
            "id": range(300),
            "Total": draw([None, -3.5, 20.0, 50.0, 77.25, 140.0]),
            "Months": draw([None, 0, 1, 2, 5]),
            "Plan": draw([None, "gold", "GOLD  ", "basic", "café", "cafe\u0301"]),
            "IsActive": draw([None, True, False]),
            "Joined": draw([datetime(2024, 1, 1), datetime(2025, 6, 1)]),
        }
    )
    con = dmxlite.connect()
    con.register("training", cases.append_column("y", pa.array(generator.normal(size=300))))
    transform = ", ".join(f"{text} AS {column.split()[0]}" for column, text in derived_columns.items())
    con.execute(f"""
        CREATE MINING MODEL m (id LONG KEY, {", ".join(derived_columns)}, y DOUBLE CONTINUOUS PREDICT)
        TRANSFORM ({transform}) USING {LOGISTIC}; INSERT INTO m FROM training""")
    return Example(con, cases, ["y"])


def test_derived_columns_are_computed_by_the_query(export_and_score):
    example = train_derived_example(DERIVED_COLUMNS)
    names, rows = export_and_score(example)
    expected, _ = example.predict_expected("y")
    assert len(set(expected)) > 50
    assert_columns_match([row[names.index("y")] for row in sorted(rows, key=lambda row: row[0])], expected)


@pytest.mark.parametrize(
    ("column", "expression"),
    [
        ("x LONG CONTINUOUS", "Len(Plan)"),
        ("x DOUBLE CONTINUOUS", "Joined - CDate('2020-01-01')"),
        ("x TEXT DISCRETE", "Plan + Plan"),
        ("x BOOLEAN DISCRETE", "Plan < 'c'"),
        ("x TEXT DISCRETE", "Months + 1"),
    ],
)
def test_a_derived_column_without_an_exact_translation_is_rejected(column, expression, tmp_path):
    with pytest.raises(dmxlite.NotSupportedError, match=r"derived column \[x\] cannot be written as SQL"):
        train_derived_example({column: expression}).export(tmp_path / "m.sql")
    assert not (tmp_path / "m.sql").exists()
