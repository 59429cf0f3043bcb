"""A join and a window over predictions, against scoring followed by the same query in DuckDB."""

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.data import count_frame_bytes, format_column_list, make_mixed_frame, train_model
from benchmarks.harness import Comparison, Implementation, benchmark

PEER = "scoring, then DuckDB"
SCORES_QUERY = """SELECT t.customer, t.region, PredictProbability(label, 'class 1') AS score
    FROM m NATURAL PREDICTION JOIN prospects AS t"""
JOIN_QUERY = """SELECT s.customer, score * balance AS result
    FROM scores AS s JOIN accounts AS a ON a.customer = s.customer"""


def compare_with_duckdb(size, query, key_step=1):
    cases, frame = make_mixed_frame(20_000), make_mixed_frame(size, seed=1)
    con, database = train_model(cases, format_column_list(cases), "Decision_Trees"), duckdb.connect()
    generator = np.random.default_rng(0)
    regions = np.array(["North", "East", "South", "West"])[generator.integers(4, size=size)]
    accounts = pa.table(
        {"customer": generator.permutation(size) * key_step, "balance": generator.random(size)}
    )
    con.register("prospects", frame.assign(customer=np.arange(size) * key_step, region=regions))
    con.register("accounts", accounts)
    database.register("accounts", accounts)

    def score_then_query():
        database.register("scores", con.execute(SCORES_QUERY).to_arrow())
        return database.sql(query).to_arrow_table()

    def compute_mean(table):
        return np.mean(table["result"].to_numpy())

    statement = f"WITH scores AS ({SCORES_QUERY}) {query}"
    return Comparison(
        Implementation(lambda: con.execute(statement).to_arrow(), compute_mean),
        {PEER: Implementation(score_then_query, compute_mean)},
        "mean result",
        count_frame_bytes(frame),
        goals={PEER: 1 / 1.25},
    )


@benchmark("Join of predictions, consecutive keys", 1_000_000)
def build_dense_prediction_join(size):
    return compare_with_duckdb(size, JOIN_QUERY)


@benchmark("Join of predictions, sparse keys", 1_000_000)
def build_sparse_prediction_join(size):
    return compare_with_duckdb(size, JOIN_QUERY, key_step=1009)


@benchmark("Window over predictions", 1_000_000)
def build_prediction_window(size):
    return compare_with_duckdb(
        size,
        "SELECT customer, NTILE(10) OVER (PARTITION BY region ORDER BY score DESC) AS result FROM scores",
    )
