"""Models trained through OPENQUERY on the real vTargetMail agree with other tools."""

import duckdb
import pandas as pd
import pytest
import statsmodels.api as sm

from support.queries import fetch_records, fetch_rows


@pytest.fixture
def target_mail_path(con, data):
    con.add_source("Adventure Works DW", data / "adventureworks")
    return data / "adventureworks" / "vTargetMail.parquet"


def test_naive_bayes_counts_equal_duckdbs(con, target_mail_path):
    inputs = ["CommuteDistance", "EnglishEducation", "NumberCarsOwned", "Region"]
    con.execute(
        "CREATE MINING MODEL m (CustomerKey LONG KEY, BikeBuyer LONG DISCRETE PREDICT,"
        f"{', '.join(f'{name} TEXT DISCRETE' for name in inputs)}) USING Microsoft_Naive_Bayes;"
        f"INSERT INTO m (CustomerKey, BikeBuyer, {', '.join(inputs)}) OPENQUERY([Adventure Works DW],"
        f"'SELECT CustomerKey, BikeBuyer, {', '.join(inputs)} FROM [dbo].[vTargetMail]')"
    )
    actual = {
        (node["NODE_CAPTION"], cell["ATTRIBUTE_VALUE"]): cell["SUPPORT"]
        for node in fetch_records(
            con, "SELECT NODE_CAPTION, NODE_DISTRIBUTION FROM m.CONTENT WHERE NODE_TYPE = 11"
        )
        for cell in node["NODE_DISTRIBUTION"]
        if cell["SUPPORT"]
    }
    expected = {
        (f"BikeBuyer -> {name} = {state}", str(buyer)): count
        for name in inputs
        for state, buyer, count in duckdb.read_parquet(str(target_mail_path))
        .aggregate(f"{name}, BikeBuyer, count(*)")
        .fetchall()
    }
    assert actual == expected


def test_regression_equals_statsmodels(con, target_mail_path):
    inputs = ["Age", "NumberCarsOwned", "TotalChildren"]
    con.execute(
        "CREATE MINING MODEL m (YearlyIncome DOUBLE CONTINUOUS PREDICT_ONLY,"
        f"{', '.join(f'{name} LONG CONTINUOUS' for name in inputs)}) USING Microsoft_Linear_Regression;"
        f"INSERT INTO m (YearlyIncome, {', '.join(inputs)}) OPENQUERY([Adventure Works DW],"
        f"'SELECT YearlyIncome, {', '.join(inputs)} FROM [dbo].[vTargetMail]')"
    )
    frame = pd.read_parquet(target_mail_path)
    fitted = sm.OLS(frame["YearlyIncome"], sm.add_constant(frame[inputs].astype(float))).fit().params
    cells = fetch_rows(
        con,
        "SELECT FLATTENED (SELECT ATTRIBUTE_NAME, ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION"
        " WHERE VALUETYPE IN (7, 11)) AS d FROM m.CONTENT WHERE NODE_TYPE = 25",
    )
    assert {name or "const": float(number) for name, number in cells} == pytest.approx(dict(fitted), rel=1e-9)
