"""Training from Parquet on two worker processes, beside the same on this process's threads.

The memory column counts the client alone, which here also holds the scheduler.
"""

import atexit
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
lazy import distributed

import dmxlite
from benchmarks.data import compute_log_loss, format_column_list, make_mixed_frame
from benchmarks.harness import Comparison, Implementation, benchmark

CHUNK_ROWS = 250_000


def compare_with_local_training(size, algorithm, numeric_type):
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "cases.parquet")
    test = make_mixed_frame(20_000, texts=4, numbers=4, seed=10**6)
    with pq.ParquetWriter(path, pa.table(test).schema) as writer:
        for start in range(0, size, CHUNK_ROWS):
            writer.write_table(
                pa.table(make_mixed_frame(min(CHUNK_ROWS, size - start), texts=4, numbers=4, seed=start))
            )
    client = distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(directory.cleanup)
    atexit.register(client.close)
    columns = format_column_list(test, numeric_type=numeric_type)
    script = f"CREATE MINING MODEL m ({columns}) USING {algorithm}; INSERT INTO m FROM @file"

    def train(cluster):
        con = dmxlite.connect(cluster=cluster)
        con.execute(script, {"file": path})
        return con

    dmxlite_run, local_run = (
        Implementation(lambda cluster=cluster: train(cluster), lambda con: compute_log_loss(con, test))
        for cluster in (client, None)
    )
    return Comparison(
        dmxlite_run,
        {"dmxlite without a cluster": local_run},
        "log loss",
        goals={"dmxlite without a cluster": 1},
    )


@benchmark("Cluster, Naive Bayes", 100_000, 1_000_000, 5_000_000, 20_000_000, 60_000_000)
def build_naive_bayes(size):
    return compare_with_local_training(size, "Naive_Bayes", "DOUBLE DISCRETIZED")


@benchmark("Cluster, logistic regression", 1_000_000, 5_000_000, 20_000_000, 60_000_000)
def build_logistic_regression(size):
    return compare_with_local_training(size, "Logistic_Regression", "DOUBLE CONTINUOUS")
