"""Helpers that the tests share."""

import os

import numpy as np
import pytest


def skip_unavailable(reason):
    """Skip for want of data, a server or a browser. CI must have them all, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def fetch_rows(con, query, parameters=None):
    return con.execute(query, parameters).fetchall()


def fetch_records(con, query, parameters=None):
    return con.execute(query, parameters).to_arrow().to_pylist()


def fetch_column(con, query, parameters=None):
    return [row[0] for row in fetch_rows(con, query, parameters)]


def fetch_value(con, query, parameters=None):
    ((only,),) = fetch_rows(con, query, parameters)
    return only


def approx_row(row, tolerance=1e-9):
    """`row` with its floats approximate, for comparing rows that also hold text."""
    return tuple(pytest.approx(cell, rel=tolerance) if isinstance(cell, float) else cell for cell in row)


def create_and_train(con, name, columns, algorithm, frame, options=""):
    """Create a model and train it, by name, on `frame`, which stays registered as `<name>_data`."""
    con.register(f"{name}_data", frame)
    return con.execute(
        f"CREATE OR REPLACE MINING MODEL {name} ({columns}) USING {algorithm} {options};"
        f"INSERT INTO {name} FROM {name}_data"
    )


def fetch_content(con, model):
    """A model's nodes as dicts, by ID."""
    return {node["NODE_UNIQUE_NAME"]: node for node in fetch_records(con, f"SELECT * FROM {model}.CONTENT")}


def generate_with_moments(size, mean_x, variance_x, mean_y, variance_y, slope):
    """Two columns that have exactly these moments (divisor n) and this least-squares slope."""
    raw = np.random.default_rng(0).normal(size=(size, 2))
    basis = np.linalg.qr(np.column_stack([np.ones(size), raw]))[0][:, 1:] * np.sqrt(size)
    x = np.sqrt(variance_x) * basis[:, 0]
    return mean_x + x, mean_y + slope * x + np.sqrt(variance_y - slope**2 * variance_x) * basis[:, 1]
