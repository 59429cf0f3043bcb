"""The steps of Microsoft's Bike Buyer tutorial, on the AdventureWorks sample."""

import duckdb
import pytest

import dmxlite
from support.queries import fetch_column, fetch_content, fetch_records, fetch_rows, fetch_value

INPUTS = """[Age], [Commute Distance], [Education], [Gender], [House Owner Flag], [Marital Status], [Number Cars Owned],
    [Number Children At Home], [Occupation], [Region], [Total Children], [Yearly Income]"""
SCRIPT = f"""
CREATE MINING STRUCTURE [Bike Buyer]
(
   [Customer Key] LONG KEY,
   [Age] LONG DISCRETIZED(Automatic, 10),
   [Bike Buyer] LONG DISCRETE,
   [Commute Distance] TEXT DISCRETE,
   [Education] TEXT DISCRETE,
   [Gender] TEXT DISCRETE,
   [House Owner Flag] TEXT DISCRETE,
   [Marital Status] TEXT DISCRETE,
   [Number Cars Owned] LONG DISCRETE,
   [Number Children At Home] LONG DISCRETE,
   [Occupation] TEXT DISCRETE,
   [Region] TEXT DISCRETE,
   [Total Children] LONG DISCRETE,
   [Yearly Income] DOUBLE CONTINUOUS
)
WITH HOLDOUT (30 PERCENT or 1000 CASES)
GO
ALTER MINING STRUCTURE [Bike Buyer]
ADD MINING MODEL [Decision Tree] ([Customer Key], [Bike Buyer] PREDICT, {INPUTS})
USING Microsoft_Decision_Trees WITH DRILLTHROUGH
GO
ALTER MINING STRUCTURE [Bike Buyer]
ADD MINING MODEL [Bayes] ([Customer Key], [Bike Buyer] PREDICT_ONLY, {INPUTS.removesuffix(", [Yearly Income]")})
USING Microsoft_Naive_Bayes
GO
INSERT INTO MINING STRUCTURE [Bike Buyer] ([Customer Key], [Bike Buyer], {INPUTS})
OPENQUERY([Adventure Works DW],
   'SELECT CustomerKey, BikeBuyer, Age, CommuteDistance, EnglishEducation, Gender, HouseOwnerFlag, MaritalStatus,
       NumberCarsOwned, NumberChildrenAtHome, EnglishOccupation, Region, TotalChildren, YearlyIncome
    FROM dbo.vTargetMail')
"""
HELD_OUT = "NATURAL PREDICTION JOIN (SELECT * FROM [Bike Buyer].CASES WHERE IsTestCase()) AS t"


@pytest.fixture(scope="module")
def works(data):
    with dmxlite.connect() as con:
        con.add_source("Adventure Works DW", data / "adventureworks")
        con.execute(SCRIPT)
        yield con


def test_the_structure_holds_every_customer(works, data):
    expected = duckdb.sql(
        f"SELECT Region, count(*), sum(BikeBuyer) FROM '{data}/adventureworks/vTargetMail.parquet' GROUP BY 1 ORDER BY 1"
    ).fetchall()
    assert (
        fetch_rows(
            works, "SELECT Region, COUNT(*), SUM([Bike Buyer]) FROM [Bike Buyer].CASES GROUP BY 1 ORDER BY 1"
        )
        == expected
    )
    sizes = fetch_rows(works, "SELECT MODEL_NAME, TRAINING_SET_SIZE FROM $SYSTEM.DMSCHEMA_MINING_MODELS")
    assert sizes == [("Decision Tree", 17_484), ("Bayes", 17_484)]


def test_browsing_the_models(works):
    assert sorted(fetch_column(works, "SELECT DISTINCT [Bike Buyer] FROM [Decision Tree]")[1:]) == [0, 1]
    assert (
        len(fetch_rows(works, "SELECT DISTINCT Age, RangeMin(Age), RangeMax(Age) FROM [Decision Tree]")) == 11
    )
    inputs = fetch_column(
        works, "SELECT ATTRIBUTE_NAME FROM Bayes.CONTENT WHERE NODE_TYPE = 10 ORDER BY MSOLAP_NODE_SCORE DESC"
    )
    assert set(inputs[:2]) == {"Number Cars Owned", "Age"}
    assert "Gender" not in inputs


def test_drilling_through_finds_the_cases_of_a_node(works):
    for node in list(fetch_content(works, "[Decision Tree]").values())[1:40:6]:
        query = "SELECT COUNT(*) FROM [Decision Tree].CASES WHERE IsInNode(@id) AND IsTrainingCase()"
        assert fetch_value(works, query, {"id": node["NODE_UNIQUE_NAME"]}) == node["NODE_SUPPORT"]


def test_accuracy_agrees_with_the_predictions(works):
    measured = fetch_records(works, "CALL SystemGetAccuracyResults([Bike Buyer], 2, 'Bike Buyer')")
    passed = {row["ModelName"]: row["Value"] for row in measured if row["Measure"] == "Pass"}
    for model in passed:
        assert (
            fetch_value(
                works,
                f"SELECT COUNT(*) FROM [{model}] {HELD_OUT} WHERE [{model}].[Bike Buyer] = t.[Bike Buyer]",
            )
            == passed[model]
        )
    assert passed["Decision Tree"] > 700 > passed["Bayes"] > 600


def test_a_singleton_prediction(works):
    ((buys, histogram),) = fetch_rows(
        works,
        """SELECT [Bike Buyer] AS Buyer, PredictHistogram([Bike Buyer]) AS Statistics
        FROM [Decision Tree] NATURAL PREDICTION JOIN
        (SELECT 35 AS [Age], '5-10 Miles' AS [Commute Distance], '1' AS [House Owner Flag],
            2 AS [Number Cars Owned], 2 AS [Total Children]) AS t""",
    )
    assert [row["Bike Buyer"] for row in histogram] == [buys, 1 - buys, None]
    assert sum(row["$PROBABILITY"] for row in histogram) == pytest.approx(1)


def test_scoring_the_prospects(works):
    mapped = ["Marital Status", "Gender", "Yearly Income", "Total Children", "Education", "Number Cars Owned"]
    on = " AND ".join(f"[Decision Tree].[{name}] = t.[{name.replace(' ', '')}]" for name in mapped)
    result = works.execute(
        f"""SELECT t.[LastName], t.[FirstName], [Decision Tree].[Bike Buyer], PredictProbability([Bike Buyer])
        FROM [Decision Tree]
        PREDICTION JOIN OPENQUERY([Adventure Works DW], 'SELECT * FROM [dbo].[ProspectiveBuyer]') AS t ON {on}
        WHERE [Decision Tree].[Bike Buyer] = 1
        ORDER BY PredictProbability([Bike Buyer]) DESC"""
    )
    assert result.columns == ["LastName", "FirstName", "Bike Buyer", "Expression"]
    chances = [row[3] for row in result]
    assert 200 < len(chances) < 1900
    assert chances == sorted(chances, reverse=True) and chances[-1] > 0.49
    assert any("[Education]" in notice and "did not see" in notice for notice in result.notices)
