"""Scoring a file to a file, and saving and opening a catalog."""

import atexit
import shutil
import tempfile
from pathlib import Path

import joblib
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import dmxlite
from benchmarks.data import (
    count_frame_bytes,
    format_column_list,
    get_input_names,
    make_mixed_frame,
    train_model,
)
from benchmarks.harness import Comparison, Implementation, benchmark

TRAINING_ROWS = 20_000
CHUNK_ROWS = 1_000_000


def create_temporary_directory():
    directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def fit_peer_pipeline(frame):
    return make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(
        frame[get_input_names(frame)[0]], frame["label"]
    )


def write_leads(path, size):
    """Write `size` rows with a key and 8 text inputs. Return the true labels of the first rows."""
    frame = make_mixed_frame(min(size, CHUNK_ROWS), numbers=0, seed=1)
    rows = pa.table(frame[get_input_names(frame)[0]])
    schema = rows.schema.append(pa.field("id", pa.int64())).remove_metadata()
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, schema) as writer:
        for start in range(0, size, len(rows)):
            writer.write_table(rows.append_column("id", pa.arange(start, start + len(rows))))
    return frame["label"][:TRAINING_ROWS]


def compare_scoring(size, source_format, target_format):
    directory, training = create_temporary_directory(), make_mixed_frame(TRAINING_ROWS, numbers=0)
    source, output_path, peer_output_path = (
        directory / name for name in (f"leads.{source_format}", f"a.{target_format}", f"b.{target_format}")
    )
    true_labels = write_leads(source, size)
    con = train_model(training, format_column_list(training), "Naive_Bayes")
    pipeline = fit_peer_pipeline(training)

    def score():
        con.execute(
            "COPY (SELECT t.id, label, PredictProbability(label) AS p "
            "FROM m NATURAL PREDICTION JOIN @source AS t) TO @target",
            {"source": source, "target": output_path},
        )
        return output_path

    def score_in_pandas():
        leads = pd.read_csv(source, engine="pyarrow") if source_format == "csv" else pd.read_parquet(source)
        probabilities = pipeline.predict_proba(leads[get_input_names(training)[0]])
        label = pipeline.classes_[probabilities.argmax(axis=1)]
        scores = pd.DataFrame({"id": leads["id"], "label": label, "p": probabilities.max(axis=1)})
        if target_format == "jsonl":
            scores.to_json(peer_output_path, orient="records", lines=True)
        else:
            writers = {"csv": scores.to_csv, "parquet": scores.to_parquet, "xlsx": scores.to_excel}
            writers[target_format](peer_output_path, index=False)
        return peer_output_path

    def compute_accuracy(path):
        predictions = con.execute(
            f"SELECT TOP {len(true_labels)} label FROM @file", {"file": path}
        ).to_pandas()
        return (predictions["label"] == true_labels).mean()

    peers = (
        {"pandas and scikit-learn": Implementation(score_in_pandas, compute_accuracy)}
        if size <= CHUNK_ROWS
        else {}
    )
    return Comparison(Implementation(score, compute_accuracy), peers, "accuracy", source.stat().st_size)


@benchmark("Scoring a CSV file to a CSV file", 1_000, 100_000, 1_000_000, 10_000_000)
def build_csv_to_csv(size):
    return compare_scoring(size, "csv", "csv")


@benchmark("Scoring a Parquet file to a Parquet file", 1_000, 100_000, 1_000_000, 10_000_000)
def build_parquet_to_parquet(size):
    return compare_scoring(size, "parquet", "parquet")


@benchmark("Scoring a Parquet file to JSON Lines", 100_000)
def build_parquet_to_json_lines(size):
    return compare_scoring(size, "parquet", "jsonl")


@benchmark("Scoring a Parquet file to xlsx", 20_000)
def build_parquet_to_xlsx(size):
    return compare_scoring(size, "parquet", "xlsx")


@benchmark("Training Naive Bayes and saving it with its cases", 1_000, 100_000, 1_000_000)
def build_saving(size):
    directory, frame = create_temporary_directory(), make_mixed_frame(size, numbers=0)

    def save():
        (directory / "a.dmdb").unlink(missing_ok=True)
        save_catalog(directory / "a.dmdb", frame)

    def save_with_joblib():
        joblib.dump(fit_peer_pipeline(frame), directory / "model.joblib")
        frame.to_parquet(directory / "cases.parquet")

    peers = {"scikit-learn, joblib and Parquet": Implementation(save_with_joblib)}
    return Comparison(Implementation(save), peers, input_bytes=count_frame_bytes(frame))


@benchmark("Opening a catalog that holds cases, and predicting one row", 1_000, 1_000_000)
def build_opening(size):
    directory, frame = create_temporary_directory(), make_mixed_frame(size, numbers=0)
    save_catalog(directory / "a.dmdb", frame)
    joblib.dump(fit_peer_pipeline(frame[:TRAINING_ROWS]), directory / "model.joblib")
    row = frame[get_input_names(frame)[0]][:1]
    values = row.iloc[0].to_dict()
    items = ", ".join(f"@{name} AS {name}" for name in values)

    def predict():
        with dmxlite.connect(directory / "a.dmdb") as con:
            query = f"SELECT label FROM m NATURAL PREDICTION JOIN (SELECT {items}) AS t"
            return con.execute(query, values).fetchall()

    peers = {
        "joblib and scikit-learn": Implementation(
            lambda: joblib.load(directory / "model.joblib").predict(row)
        )
    }
    return Comparison(Implementation(predict), peers, input_bytes=(directory / "a.dmdb").stat().st_size)


def save_catalog(path, frame):
    with dmxlite.connect(path) as con:
        con.register("cases", frame)
        con.execute(
            f"CREATE MINING MODEL m ({format_column_list(frame)}) USING Naive_Bayes; INSERT INTO m FROM cases"
        )
