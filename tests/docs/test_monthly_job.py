"""samples/monthly.dmx, run for two months against PostgreSQL."""

import math
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
import pytest

import dmxlite

SAMPLES = Path(__file__).parents[2] / "samples"
DERIVED_QUERY = """OPENQUERY(crm, 'SELECT *, Income::float8 / (Children + 1) AS IncomePerPerson, Cars = 0 AS HasNoCar
    FROM customers')"""


@pytest.fixture
def crm_url(postgres_url):
    """A database of its own, since the script fixes its table names."""
    name = f"monthly_{uuid4().hex}"
    url = urlsplit(postgres_url)._replace(path=f"/{name}").geturl()
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            with psycopg.connect(url) as database, database.cursor() as cursor:
                cursor.execute("""CREATE TABLE customers (CustomerId int, Age int, Gender text, Region text,
                    Occupation text, Commute text, Children int, Cars int, Income int, BikeBuyer text)""")
                with cursor.copy("COPY customers FROM STDIN (FORMAT csv, HEADER)") as copy:
                    copy.write((SAMPLES / "data" / "customers.csv").read_bytes())
            yield url
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def score_customers(con, model):
    query = f"""SELECT t.CustomerId, PredictProbability(BikeBuyer, 'Yes')
        FROM {model} NATURAL PREDICTION JOIN {DERIVED_QUERY} AS t"""
    return dict(con.execute(query).fetchall())


def test_the_job_keeps_last_months_model_and_appends_each_regions_top_decile(crm_url, con, tmp_path):
    """The expected scores come from models whose columns PostgreSQL derives, and are ranked by a loop."""
    con.add_source("crm", crm_url)
    expected = {}
    with psycopg.connect(crm_url, autocommit=True) as database:
        for month, previous_month in (("January", "January"), ("February", "January")):
            if month == "February":
                database.execute("UPDATE customers SET BikeBuyer = 'Yes' WHERE Age > 60")
            with dmxlite.connect(tmp_path / "buyers.dmdb") as job:
                job.add_source("crm", crm_url)
                summary = job.execute_file(SAMPLES / "monthly.dmx", {"month": month}).fetchall()
            assert [row[-1] > 0.01 for row in summary] == [month == "February"] * 3
            con.execute(
                f"CREATE MINING MODEL {month} PREDICT BikeBuyer FROM {DERIVED_QUERY} USING Logistic_Regression"
            )
            scores, last_scores = score_customers(con, month), score_customers(con, previous_month)
            for region, ids in database.execute(
                "SELECT Region, array_agg(CustomerId) FROM customers GROUP BY 1"
            ):
                ranked = sorted((-scores[customer_id], customer_id) for customer_id in ids)
                for _, customer_id in ranked[: math.ceil(len(ids) / 10)]:
                    expected[month, region, customer_id] = pytest.approx(
                        (scores[customer_id], last_scores[customer_id])
                    )
        rows = database.execute("SELECT * FROM top_customers").fetchall()
    assert len(rows) == len(expected) >= 600
    assert {row[:3]: row[3:] for row in rows} == expected
    assert crm_url.encode() not in (tmp_path / "buyers.dmdb").read_bytes()
