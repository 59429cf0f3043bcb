"""Training and scoring from files, beside pandas plus scikit-learn."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import dmxlite
from benchmarks.data import (
    compute_log_loss,
    format_column_list,
    get_input_names,
    make_train_test_frames,
    score_frame,
)
from benchmarks.harness import Comparison, Implementation, benchmark

SIZES = (1_000, 100_000, 1_000_000, 10_000_000)
CHUNK_ROWS = 1_000_000
PEER = "pandas + scikit-learn"

_directory = TemporaryDirectory(prefix="dmxlite-benchmark-")


def write_training_file(name, size, delimiter=",", **shape):
    """Return the path of a file of `size` rows, and a test frame. A large file repeats its first million."""
    frame, test = make_train_test_frames(min(size, CHUNK_ROWS), **shape)
    table, path = pa.table(frame.round(4)), Path(_directory.name, name)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path)
        return path, test
    if delimiter == ";":
        frame.round(4).to_csv(path, sep=";", decimal=",", index=False)
        return path, test
    with pyarrow.csv.CSVWriter(
        path, table.schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")
    ) as writer:
        for _ in range(max(1, size // CHUNK_ROWS)):
            writer.write(table)
    return path, test


def train_from_source(source, columns, algorithm, directory):
    con = dmxlite.connect()
    con.add_source("files", directory)
    con.execute(f"CREATE MINING MODEL m ({columns}) USING {algorithm}; INSERT INTO m FROM {source}")
    return con


def compare_naive_bayes(path, test, source=None, with_peer=True):
    texts = get_input_names(test)[0]

    def fit_peer():
        frame = (pd.read_parquet if path.suffix == ".parquet" else pd.read_csv)(path)
        return make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(frame[texts], frame["label"])

    dmxlite_run = Implementation(
        lambda: train_from_source(
            source or f"'{path}'", format_column_list(test), "Naive_Bayes", path.parent
        ),
        lambda con: compute_log_loss(con, test),
    )
    peers = {
        PEER: Implementation(
            fit_peer, lambda model: metrics.log_loss(test["label"], model.predict_proba(test[texts]))
        )
    }
    return Comparison(dmxlite_run, peers if with_peer else {}, "log loss", path.stat().st_size)


def compare_regression(path, test, **csv_options):
    numbers = get_input_names(test)[1]

    def fit_peer():
        frame = pd.read_csv(path, **csv_options)
        return LinearRegression().fit(frame[numbers], frame["amount"])

    def compute_error(estimates):
        return np.sqrt(np.mean((np.asarray(estimates) - test["amount"]) ** 2))

    dmxlite_run = Implementation(
        lambda: train_from_source(
            f"'{path}'", format_column_list(test, "amount"), "Linear_Regression", path.parent
        ),
        lambda con: compute_error(score_frame(con, "amount", test)[0]),
    )
    peers = {PEER: Implementation(fit_peer, lambda model: compute_error(model.predict(test[numbers])))}
    return Comparison(dmxlite_run, peers, "RMSE", path.stat().st_size)


@benchmark("CSV file to Naive Bayes", *SIZES)
def build_csv_naive_bayes(size):
    return compare_naive_bayes(
        *write_training_file("texts.csv", size, numbers=0), with_peer=size <= CHUNK_ROWS
    )


@benchmark("CSV file to linear regression", *SIZES[:3])
def build_csv_regression(size):
    return compare_regression(*write_training_file("numbers.csv", size, texts=0))


@benchmark("CSV file with decimal commas to linear regression", 100_000)
def build_decimal_commas(size):
    return compare_regression(*write_training_file("commas.csv", size, ";", texts=0), sep=";", decimal=",")


@benchmark("CSV file of 500 columns to Naive Bayes", 10_000)
def build_wide(size):
    return compare_naive_bayes(*write_training_file("wide.csv", size, texts=500, numbers=0))


@benchmark("T-SQL over Parquet to Naive Bayes", 1_000_000)
def build_query(size):
    source = "OPENQUERY(files, 'SELECT * FROM [dbo].[cases]')"
    return compare_naive_bayes(*write_training_file("cases.parquet", size, numbers=0), source)


@benchmark("A new process: a small script on a CSV file", 1_000)
def build_small_script(size):
    path, test = write_training_file("small.csv", size, numbers=0)
    script = (
        f"CREATE MINING MODEL m ({format_column_list(test)}) USING Naive_Bayes; INSERT INTO m FROM '{path}';"
        f"SELECT TOP 5 Predict(label) FROM m NATURAL PREDICTION JOIN '{path}' AS t"
    )

    def create_python_run(*arguments):
        return Implementation(
            lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        )

    imports = create_python_run("-c", "import pandas, sklearn.naive_bayes")
    return Comparison(
        create_python_run("-m", "dmxlite", "-c", script), {"importing pandas + scikit-learn": imports}
    )
