"""The steps of Microsoft's forecasting tutorials, on AdventureWorks' monthly bike sales."""

from datetime import datetime

import numpy as np
import pytest

import dmxlite
from support.queries import fetch_column, fetch_rows

NEW_SALES = """
    NATURAL PREDICTION JOIN (
        SELECT 1 AS [Reporting Date], '10' AS [Quantity], 'M200 Europe' AS [Model Region]
        UNION SELECT 2 AS [Reporting Date], 15 AS [Quantity], 'M200 Europe' AS [Model Region]
    ) AS t
"""
TWO_SERIES = "WHERE [Model Region] = 'M200 Europe' OR [Model Region] = 'M200 Pacific'"
MONTHS = [datetime(2008, month, 25) for month in range(7, 13)]


@pytest.fixture(scope="module")
def con(data):
    with dmxlite.connect() as con:
        con.add_source("Adventure Works DW", data / "adventureworks")
        con.execute("""
            CREATE MINING MODEL [Forecasting_MIXED] (
                [Reporting Date] DATE KEY TIME,
                [Model Region] TEXT KEY,
                [Quantity] LONG CONTINUOUS PREDICT,
                [Amount] DOUBLE CONTINUOUS PREDICT
            ) USING Microsoft_Time_Series (AUTO_DETECT_PERIODICITY = 0.8, FORECAST_METHOD = 'MIXED')
            WITH DRILLTHROUGH
        """)
        for method in ("ARIMA", "ARTXP"):
            con.execute(f"""
                ALTER MINING STRUCTURE [Forecasting_MIXED_Structure] ADD MINING MODEL [Forecasting_{method}]
                ([Reporting Date], [Model Region], [Quantity] PREDICT, [Amount] PREDICT)
                USING Microsoft_Time_Series (AUTO_DETECT_PERIODICITY = .8, FORECAST_METHOD = '{method}')
                WITH DRILLTHROUGH
            """)
        con.execute("""
            INSERT INTO MINING STRUCTURE [Forecasting_MIXED_Structure]
            ([Reporting Date], [Model Region], [Quantity], [Amount])
            OPENQUERY([Adventure Works DW],
                'SELECT [ReportingDate], [ModelRegion], [Quantity], [Amount]
                 FROM dbo.vTimeSeries ORDER BY [ReportingDate]')
        """)
        yield con


def fetch_quantities(con, steps, join="", where=TWO_SERIES):
    items = f"[Model Region], PredictTimeSeries([Forecasting_MIXED].[Quantity], {steps}) AS q"
    return fetch_rows(con, f"SELECT FLATTENED {items} FROM [Forecasting_MIXED] {join} {where}")


def test_six_months_of_two_series(con):
    actual = fetch_quantities(con, 6)
    assert [row[:2] for row in actual] == [
        (name, month) for name in ("M200 Europe", "M200 Pacific") for month in MONTHS
    ]
    for name, _, quantity in actual:
        recent = fetch_column(
            con,
            "SELECT Quantity FROM [Forecasting_MIXED].CASES WHERE Lag() < 3 AND [Model Region] = @name",
            {"name": name},
        )
        assert 0.7 * min(recent) < quantity < 2 * max(recent)


def test_the_first_step_is_halfway_between_the_two_methods(con):
    mixed, arima, artxp = (
        np.array(fetch_column(con, f"SELECT Amount FROM [Forecasting_{method}]"))
        for method in ("MIXED", "ARIMA", "ARTXP")
    )
    assert len(mixed) == 12
    assert mixed == pytest.approx((arima + artxp) / 2)


def test_two_new_months_extend_one_series(con):
    baseline, extended = fetch_quantities(con, 6), fetch_quantities(con, "6, EXTEND_MODEL_CASES", NEW_SALES)
    assert [row[1:] for row in extended[:2]] == [(MONTHS[0], 10), (MONTHS[1], 15)]
    assert extended[2][2] < baseline[2][2]
    assert extended[6:] == baseline[6:]
    europe = "WHERE [Model Region] = 'M200 Europe'"
    assert fetch_quantities(con, "3, 6, EXTEND_MODEL_CASES", NEW_SALES, europe) == extended[2:6]


def test_doubled_sales_about_double_the_forecast(con):
    join = """
        PREDICTION JOIN OPENQUERY([Adventure Works DW],
            'SELECT [ModelRegion], ([Quantity] * 2) AS Quantity, ([Amount] * 2) AS Amount, [ReportingDate]
             FROM [dbo].vTimeSeries WHERE ModelRegion = N''M200 Pacific''') AS t
        ON [Forecasting_MIXED].[Model Region] = t.[ModelRegion]
        AND [Forecasting_MIXED].[Reporting Date] = t.[ReportingDate]
        AND [Forecasting_MIXED].[Quantity] = t.[Quantity] AND [Forecasting_MIXED].[Amount] = t.[Amount]
    """
    baseline, doubled = (
        fetch_quantities(con, 3)[3:],
        fetch_quantities(con, "3, REPLACE_MODEL_CASES", join)[3:],
    )
    assert [row[1] for row in doubled] == MONTHS[:3]
    assert [row[2] for row in doubled] == pytest.approx([2 * row[2] for row in baseline], rel=0.2)


def test_deviations_come_from_a_nested_select(con):
    result = con.execute(f"""
        SELECT FLATTENED [Model Region],
            (SELECT $Time, [Quantity] AS [PREDICTION], PredictVariance([Quantity]) AS [VARIANCE],
                PredictStdev([Quantity]) AS [STDEV]
             FROM PredictTimeSeries([Quantity], 3) AS t) AS t
        FROM [Forecasting_MIXED] {TWO_SERIES}
    """)
    assert result.columns == ["Model Region", "t.$TIME", "t.PREDICTION", "t.VARIANCE", "t.STDEV"]
    variances, deviations = np.array([row[3:] for row in result]).T
    assert (variances > 0).all() and deviations == pytest.approx(np.sqrt(variances))


def test_content_has_an_equation_per_series_and_column(con):
    names = fetch_column(con, "SELECT ATTRIBUTE_NAME FROM [Forecasting_MIXED].CONTENT WHERE NODE_TYPE = 27")
    assert len(set(names)) == 24 and "R250 Europe:Quantity" in names
    young = (
        "SELECT NODE_SUPPORT FROM [Forecasting_ARIMA].CONTENT WHERE ATTRIBUTE_NAME = 'T1000 Pacific:Amount'"
    )
    assert set(fetch_column(con, young)) == {12}


def test_a_worldwide_model_is_applied_to_one_young_series(con):
    con.execute("""
        CREATE MINING MODEL [All Regions] (
            [Reporting Date] DATE KEY TIME, [Region] TEXT KEY,
            [Avg Qty] DOUBLE CONTINUOUS PREDICT, [Avg Amt] DOUBLE CONTINUOUS PREDICT
        ) USING Microsoft_Time_Series;
        INSERT INTO [All Regions] ([Reporting Date], [Region], [Avg Qty], [Avg Amt])
        OPENQUERY([Adventure Works DW],
            'SELECT ReportingDate, ''All Regions'' AS Region, AVG(Quantity) AS AvgQty, AVG(Amount) AS AvgAmt
             FROM dbo.vTimeSeries GROUP BY ReportingDate')
    """)
    actual = fetch_rows(
        con,
        """
        SELECT FLATTENED ([All Regions].[Region]) AS [Model Used], ('T1000 Pacific') AS [ModelRegion],
            (PredictTimeSeries([All Regions].[Avg Qty], 5, REPLACE_MODEL_CASES)) AS [Predicted]
        FROM [All Regions] PREDICTION JOIN OPENQUERY([Adventure Works DW],
            'SELECT ReportingDate, Quantity FROM dbo.vTimeSeries WHERE ModelRegion = N''T1000 Pacific''') AS t
        ON [All Regions].[Reporting Date] = t.[ReportingDate] AND [All Regions].[Avg Qty] = t.[Quantity]
        """,
    )
    assert [row[:3] for row in actual] == [("All Regions", "T1000 Pacific", month) for month in MONTHS[:5]]
    worldwide = fetch_column(
        con, "SELECT [Avg Qty] FROM [All Regions_Structure].CASES ORDER BY [Reporting Date]"
    )
    young = fetch_column(
        con, "SELECT Quantity FROM [Forecasting_MIXED].CASES WHERE [Model Region] = 'T1000 Pacific'"
    )
    con.register("spliced", {"Avg Qty": [*worldwide[12:], *young]})
    same = "PredictTimeSeries([Avg Qty], 5, REPLACE_MODEL_CASES) FROM [All Regions] NATURAL PREDICTION JOIN spliced"
    assert [row[2:] for row in actual] == fetch_rows(con, f"SELECT FLATTENED {same} AS t")


def test_a_year_and_month_number_can_be_the_time_key(con):
    con.execute("""
        CREATE MINING MODEL Indexed (TimeIndex LONG KEY TIME, ModelRegion TEXT KEY, Amount DOUBLE CONTINUOUS PREDICT)
        USING Microsoft_Time_Series (PERIODICITY_HINT = '{12}', MISSING_VALUE_SUBSTITUTION = 'Previous');
        INSERT INTO Indexed FROM OPENQUERY([Adventure Works DW], 'SELECT * FROM vTimeSeries')
    """)
    times = fetch_column(
        con, "SELECT FLATTENED TOP 1 (SELECT $TIME FROM PredictTimeSeries(Amount, 6, 8)) FROM Indexed"
    )
    assert times == [200812, 200901, 200902]
