"""Helpers for comparing what a catalog answers before and after it has been in a file."""

import dmxlite
from support.example_models import build_prediction_query, generate_example_cases

SHOP = """
CREATE MINING STRUCTURE s (Id LONG KEY, Name TEXT DISCRETE, Colour TEXT DISCRETE, Label TEXT DISCRETE);
ALTER MINING STRUCTURE s ADD MINING MODEL m (Id, Colour, Label PREDICT) USING Naive_Bayes;
"""


def generate_shop_cases(size=40):
    """`Name` is private, and no model uses it."""
    return {
        "Id": list(range(size)),
        "Name": [f"private-{number}" for number in range(size)],
        "Colour": [["red", "blue"][number % 2] for number in range(size)],
        "Label": [["yes", "no"][number % 4 > 0] for number in range(size)],
    }


def open_shop(path=None, size=40):
    con = dmxlite.connect(path)
    con.register("shop", generate_shop_cases(size))
    con.execute(SHOP + "INSERT INTO s FROM shop")
    return con


def list_names(con, kind="MODEL"):
    query = f"SELECT {kind}_NAME FROM $SYSTEM.DMSCHEMA_MINING_{kind}S"
    return [name for (name,) in con.execute(query)]


def fetch_answers(con, algorithm_name, name="m", size=600):
    """The content, without the catalog's name, and the predictions for the example cases."""
    con.register("example", generate_example_cases(size))
    content = con.execute(f"SELECT * FROM {name}.CONTENT").to_arrow().drop_columns("MODEL_CATALOG")
    predictions = con.execute(build_prediction_query(algorithm_name, name)).to_arrow()
    return {"content": content.to_pylist(), "predictions": predictions.to_pylist()}
