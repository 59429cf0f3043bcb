"""Scoring, singleton predictions, content queries and literal cases."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import dmxlite
from benchmarks.data import (
    count_frame_bytes,
    format_column_list,
    get_input_names,
    make_mixed_frame,
    score_frame,
    train_model,
)
from benchmarks.harness import Comparison, Implementation, benchmark

SIZES = (1_000, 100_000, 1_000_000, 10_000_000)
TRAINING_ROWS = 20_000


@benchmark("Scoring, Naive Bayes", *SIZES[:3])
def build_score_naive_bayes(size):
    cases, frame = make_mixed_frame(TRAINING_ROWS, numbers=0), make_mixed_frame(size, numbers=0, seed=1)
    texts, con = get_input_names(frame)[0], train_model(cases, format_column_list(cases), "Naive_Bayes")
    pipeline = make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(cases[texts], cases["label"])
    dmxlite_run = Implementation(
        lambda: score_frame(con, "PredictProbability(label, 'class 1')", frame),
        lambda table: np.mean(table[0].to_numpy()),
    )
    peer = Implementation(
        lambda: pipeline.predict_proba(frame[texts]), lambda probabilities: probabilities[:, 1].mean()
    )
    return Comparison(dmxlite_run, {"scikit-learn": peer}, "mean probability", count_frame_bytes(frame))


@benchmark("Scoring, linear regression", *SIZES)
def build_score_regression(size):
    cases, frame = make_mixed_frame(TRAINING_ROWS, texts=0), make_mixed_frame(size, texts=0, seed=1)
    numbers = get_input_names(frame)[1]
    con = train_model(cases, format_column_list(cases, "amount"), "Linear_Regression")
    model = LinearRegression().fit(cases[numbers], cases["amount"])
    dmxlite_run = Implementation(
        lambda: score_frame(con, "amount", frame), lambda table: np.std(table[0].to_numpy() - frame["amount"])
    )
    peer = Implementation(
        lambda: model.predict(frame[numbers]), lambda estimates: np.std(estimates - frame["amount"])
    )
    return Comparison(dmxlite_run, {"scikit-learn": peer}, "RMSE", count_frame_bytes(frame))


def compare_singletons(size, algorithm, estimator):
    cases = make_mixed_frame(TRAINING_ROWS, texts=6, numbers=6)
    texts, numbers = get_input_names(cases)
    con = train_model(cases, format_column_list(cases), algorithm)
    preprocessor = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), texts), (StandardScaler(), numbers)
    )
    pipeline = make_pipeline(preprocessor, estimator).fit(cases[texts + numbers], cases["label"])
    rows = cases[texts + numbers][:size].to_dict("records")
    case = ", ".join(f"@{name} AS {name}" for name in rows[0])
    query = f"SELECT PredictProbability(label, 'class 1') FROM m NATURAL PREDICTION JOIN (SELECT {case}) AS t"
    dmxlite_run = Implementation(lambda: [con.execute(query, row).fetchone()[0] for row in rows], np.mean)
    peer = Implementation(
        lambda: [pipeline.predict_proba(pd.DataFrame([row]))[0, 1] for row in rows], np.mean
    )
    return Comparison(dmxlite_run, {"scikit-learn": peer}, "mean probability", goals={"scikit-learn": 5})


@benchmark("Singleton predictions, tree, 12 inputs", 200)
def build_singleton_tree(size):
    return compare_singletons(size, "Decision_Trees", DecisionTreeClassifier(max_leaf_nodes=100))


@benchmark("Singleton predictions, logistic regression, 12 inputs", 200)
def build_singleton_logistic(size):
    return compare_singletons(size, "Logistic_Regression", LogisticRegression())


def make_high_cardinality_frame(size):
    return make_mixed_frame(3 * size, texts=4, numbers=0, states=size // 4)


def train_large_model(frame):
    return train_model(
        frame,
        format_column_list(frame),
        "Naive_Bayes(MAXIMUM_STATES = 0, MINIMUM_DEPENDENCY_PROBABILITY = 0)",
    )


@benchmark("Content: flatten, filter and sort nodes", 1_000, 100_000)
def build_content_query(size):
    con, database = train_large_model(make_high_cardinality_frame(size)), duckdb.connect()
    database.register("content", con.execute("SELECT * FROM m.CONTENT").to_arrow())
    dmx_query = """SELECT TOP 100 * FROM (SELECT FLATTENED NODE_CAPTION, (SELECT ATTRIBUTE_VALUE, SUPPORT
        FROM NODE_DISTRIBUTION WHERE VALUETYPE = 4) AS d FROM m.CONTENT WHERE NODE_TYPE = 11)
        ORDER BY d.SUPPORT DESC"""
    duckdb_query = """SELECT NODE_CAPTION, d.ATTRIBUTE_VALUE, d.SUPPORT
        FROM (SELECT NODE_CAPTION, unnest(NODE_DISTRIBUTION) AS d
        FROM content WHERE NODE_TYPE = 11) WHERE d.VALUETYPE = 4 ORDER BY d.SUPPORT DESC LIMIT 100"""

    def sum_support(rows):
        return sum(row[2] for row in rows)

    return Comparison(
        Implementation(lambda: con.execute(dmx_query).fetchall(), sum_support),
        {"DuckDB": Implementation(lambda: database.execute(duckdb_query).fetchall(), sum_support)},
        "support",
    )


@benchmark("Content: train, and build every node", 100_000)
def build_content_building(size):
    frame = make_high_cardinality_frame(size)
    return Comparison(
        Implementation(
            lambda: train_large_model(frame).execute("SELECT * FROM m.CONTENT"),
            lambda result: result.rowcount,
        ),
        {},
        "nodes",
    )


@benchmark("GROUP BY over a frame", 1_000, 1_000_000)
def build_grouping(size):
    table = pa.table(make_mixed_frame(size, texts=2, numbers=2))
    con = dmxlite.connect()
    database = duckdb.connect()
    con.register("t", table)
    database.register("t", table)
    query = "SELECT t0, t1, COUNT(*), AVG(x0) FROM t WHERE x1 > -1 GROUP BY t0, t1"
    return Comparison(
        Implementation(lambda: con.execute(query).fetchall(), len),
        {"DuckDB": Implementation(lambda: database.execute(query).fetchall(), len)},
        "groups",
    )


@benchmark("INSERT ... VALUES, and train", 1_000, 100_000)
def build_literal_cases(size):
    frame = make_mixed_frame(size, texts=2, numbers=2).drop(columns="amount").round(3)
    values = ", ".join(map(str, frame.itertuples(index=False, name=None)))
    columns = format_column_list(frame, numeric_type="DOUBLE DISCRETIZED")
    create = f"CREATE MINING MODEL m ({columns}) USING Naive_Bayes"
    script = f"{create}; INSERT INTO m ({', '.join(frame.columns)}) VALUES {values}"
    table = f"CREATE TABLE m (a TEXT, b TEXT, c DOUBLE, d DOUBLE, e TEXT); INSERT INTO m VALUES {values}"
    peer = Implementation(lambda: duckdb.connect().execute(table))
    return Comparison(
        Implementation(lambda: dmxlite.connect().execute(script)),
        {"DuckDB, insert only": peer},
        input_bytes=len(script),
    )
