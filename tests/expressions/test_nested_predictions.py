"""A predictable column inside a nested table has statistics of its own, apart from those of its key."""

import numpy as np
import pytest

from support.queries import approx_row, create_and_train, fetch_rows

STATISTICS = (
    "PredictProbability({0}), PredictSupport({0}), PredictAdjustedProbability({0}), PredictStdev({0})"
)


@pytest.mark.parametrize("algorithm", ["Decision_Trees", "Clustering(CLUSTER_COUNT = 1)"])
@pytest.mark.parametrize("name", ["Pack", "Litres"])
def test_a_nested_value_is_predicted_as_the_same_column_of_a_flat_model(con, algorithm, name):
    packs, litres = ["bag"] * 45 + ["box"] * 15, np.tile([1.0, 2.0, 6.0], 20)
    flat = {"Id": np.arange(60), "Town": ["Ayr"] * 60, "Pack": packs, "Litres": litres}
    lines = [
        [{"Item": "tea", "Pack": pack, "Litres": volume}] for pack, volume in zip(packs, litres, strict=True)
    ]
    columns = "Pack TEXT DISCRETE PREDICT_ONLY, Litres DOUBLE CONTINUOUS PREDICT_ONLY"
    create_and_train(con, "flat", f"Id LONG KEY, Town TEXT DISCRETE, {columns}", algorithm, flat)
    nested = f"Id LONG KEY, Town TEXT DISCRETE, Items TABLE PREDICT (Item TEXT KEY, {columns})"
    create_and_train(con, "m", nested, algorithm, flat | {"Items": lines})
    items = f"{name}, Predict({name}), {STATISTICS.format(name)}"
    (expected,) = fetch_rows(con, f"SELECT {items} FROM flat")
    assert fetch_rows(con, f"SELECT FLATTENED (SELECT {items} FROM Items) FROM m") == [approx_row(expected)]
