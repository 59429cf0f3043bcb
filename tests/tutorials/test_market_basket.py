"""The steps of Microsoft's market basket tutorial, on the AdventureWorks orders."""

import math

import pandas as pd
import pytest

import dmxlite
from support.queries import fetch_column, fetch_rows, fetch_value

ORDERS = """
SHAPE {OPENQUERY([Adventure Works DW], 'SELECT OrderNumber FROM vAssocSeqOrders ORDER BY OrderNumber')}
APPEND (
    {OPENQUERY([Adventure Works DW], 'SELECT OrderNumber, Model FROM dbo.vAssocSeqLineItems ORDER BY OrderNumber, Model')}
    RELATE OrderNumber TO OrderNumber
) AS [Products]"""

SCRIPT = f"""
CREATE MINING STRUCTURE [Shop Orders] (OrderNumber TEXT KEY, [Products] TABLE ([Model] TEXT KEY))
GO
ALTER MINING STRUCTURE [Shop Orders]
ADD MINING MODEL [Plain] (OrderNumber, [Products] PREDICT ([Model]))
USING Microsoft_Association_Rules
GO
ALTER MINING STRUCTURE [Shop Orders]
ADD MINING MODEL [Generous] (OrderNumber, [Products] PREDICT ([Model]))
USING Microsoft_Association_Rules (Minimum_Probability = 0.1, Minimum_Support = 0.00094) WITH DRILLTHROUGH
GO
INSERT INTO MINING STRUCTURE [Shop Orders] ([OrderNumber], [Products] (SKIP, [Model])) {ORDERS}
"""


@pytest.fixture(scope="module")
def shop(data):
    with dmxlite.connect() as con:
        con.add_source("Adventure Works DW", str(data / "adventureworks"))
        con.execute(SCRIPT)
        yield con


def fetch_recommendations(con, model):
    return fetch_rows(
        con,
        f"""SELECT FLATTENED PREDICT([{model}].[Products], INCLUDE_STATISTICS, 3) FROM [{model}]
        NATURAL PREDICTION JOIN (SELECT (
            SELECT 'Mountain Bottle Cage' AS [Model]
            UNION SELECT 'Mountain Tire Tube' AS [Model]
            UNION SELECT 'Mountain-200' AS [Model]) AS [Products]) AS t""",
    )


def test_the_published_supports_and_importances(shop):
    tire, tube = "Touring Tire = Existing", "Touring Tire Tube = Existing"
    actual = fetch_rows(
        shop, "SELECT NODE_CAPTION, NODE_SUPPORT, NODE_PROBABILITY, MSOLAP_NODE_SCORE FROM Plain.CONTENT"
    )
    nodes = {caption: figures for caption, *figures in actual}
    assert actual[0][1] == 21255
    assert [nodes[caption][0] for caption in (tire, tube, f"{tire}, {tube}")] == [881, 1397, 758]
    assert nodes[f"{tire} -> {tube}"] == pytest.approx([758, 758 / 881, 1.4372], abs=5e-5)
    assert nodes[f"{tube} -> {tire}"] == pytest.approx([758, 758 / 1397, 1.9390], abs=5e-5)
    assert (
        fetch_value(shop, "SELECT NODE_CAPTION FROM Generous.CONTENT WHERE NODE_UNIQUE_NAME = '37'")
        == "Sport-100 = Existing"
    )


def test_an_empty_basket_gets_the_best_sellers_in_the_published_order(shop):
    assert fetch_column(shop, "SELECT FLATTENED PredictAssociation(Products, 5) FROM Plain") == [
        *("Sport-100", "Water Bottle", "Patch kit", "Mountain Tire Tube", "Mountain-200")
    ]


def test_the_generous_model_makes_the_published_offers(shop):
    assert [row[0] for row in fetch_recommendations(shop, "Generous")] == [
        "HL Mountain Tire",
        "Water Bottle",
        "Fender Set - Mountain",
    ]


def test_the_plain_model_offers_by_the_share_of_orders(shop, data):
    lines = pd.read_parquet(data / "adventureworks" / "vAssocSeqLineItems.parquet")
    orders = lines.groupby("Model")["OrderNumber"].agg(set)
    both = len(orders["Mountain Bottle Cage"] & orders["Water Bottle"])
    share = both / len(orders["Mountain Bottle Cage"])
    assert fetch_recommendations(shop, "Plain")[0] == (
        "Water Bottle",
        both,
        share,
        pytest.approx(1 - math.exp(-share)),
    )


def test_every_order_is_offered_what_it_lacks(shop):
    actual = fetch_rows(
        shop,
        f"""SELECT t.[Products], PredictAssociation([Generous].[Products], 2)
        FROM [Generous] PREDICTION JOIN {ORDERS} AS t ON [Generous].[Products].[Model] = t.[Products].[Model]""",
    )
    assert len(actual) == 21255
    assert all(
        len({row["Model"] for row in new} - {row["Model"] for row in basket_items}) == 2
        for basket_items, new in actual
    )


def test_a_rule_drills_through_to_its_orders(shop):
    node, support = fetch_rows(
        shop, "SELECT TOP 1 NODE_UNIQUE_NAME, NODE_SUPPORT FROM Generous.CONTENT WHERE NODE_TYPE = 8"
    )[0]
    assert (
        len(fetch_rows(shop, f"SELECT OrderNumber FROM Generous.CASES WHERE IsInNode('{node}')")) == support
    )
