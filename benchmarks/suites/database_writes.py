"""Writing scores to PostgreSQL. The job exists only if DMXLITE_BENCHMARK_POSTGRES holds a database's URL."""

import atexit
import os

import numpy as np
import pandas as pd
lazy import sqlalchemy
lazy from adbc_driver_postgresql import dbapi

import dmxlite
from benchmarks.data import count_frame_bytes
from benchmarks.harness import Comparison, Implementation, benchmark

URL = os.environ.get("DMXLITE_BENCHMARK_POSTGRES")


def build_postgres_write(size):
    generator, table = np.random.default_rng(0), f"benchmark_scores_{os.getpid()}"
    scores = pd.DataFrame(
        {"id": np.arange(size), "label": generator.choice(["Yes", "No"], size), "p": generator.random(size)}
    )
    con = dmxlite.connect()
    con.register("scores", scores)
    engine = sqlalchemy.create_engine(sqlalchemy.make_url(URL).set(drivername="postgresql+psycopg"))

    def write():
        statement = "COPY (SELECT * FROM scores) TO @url WITH TABLE = @table, MODE = 'replace'"
        con.execute(statement, {"url": URL, "table": table})

    def count_rows(_):
        return pd.read_sql(f"SELECT count(*) FROM {table}", engine).iloc[0, 0]

    @atexit.register
    def drop_table():
        with engine.begin() as connection:
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")

    def write_with_sqlalchemy():
        scores.to_sql(table, engine, if_exists="replace", index=False)

    def write_with_adbc():
        with dbapi.connect(URL) as connection:
            scores.to_sql(table, connection, if_exists="replace", index=False)

    peers = {
        "pandas to_sql with SQLAlchemy": Implementation(write_with_sqlalchemy, count_rows),
        "pandas to_sql with ADBC": Implementation(write_with_adbc, count_rows),
    }
    return Comparison(Implementation(write, count_rows), peers, "rows", count_frame_bytes(scores))


if URL:
    benchmark("Writing scores to PostgreSQL", 100_000, 1_000_000)(build_postgres_write)
