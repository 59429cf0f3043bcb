"""SHAPE against a plain loop, for each way in which parents and children can be ordered."""

import numpy as np
import pyarrow as pa
import pytest

from support.queries import fetch_rows

PARENTS = {
    "same keys": list(range(10, 30)),
    "contiguous subset": list(range(14, 20)),
    "overlapping range": list(range(25, 35)),
    "every other": list(range(5, 35, 2)),
    "descending": list(range(32, 7, -1)),
    "one": [17],
    "one childless": [99],
}
CHILDREN = {
    "ascending": np.sort,
    "descending": lambda child_keys: np.sort(child_keys)[::-1],
    "shuffled": np.array,
}


@pytest.mark.parametrize("type", ["LONG", "TEXT"])
@pytest.mark.parametrize("order", CHILDREN)
@pytest.mark.parametrize("parents", PARENTS)
def test_chunked_children_are_joined_to_their_parents(con, type, order, parents):
    python_type = int if type == "LONG" else str
    child_keys = CHILDREN[order](np.random.default_rng(0).permutation(np.arange(10, 30).repeat(3)))
    child_keys, parent_keys = list(map(python_type, child_keys)), list(map(python_type, PARENTS[parents]))
    lines = pa.table({"k": child_keys, "n": range(len(child_keys))})
    con.register("lines", pa.Table.from_batches(lines.to_batches(7)))
    con.register("parents", {"k": parent_keys})
    con.execute(
        f"""CREATE MINING STRUCTURE s (k {type} KEY, t TABLE (n LONG KEY));
        INSERT INTO s FROM SHAPE {{parents}} APPEND ({{lines}} RELATE k TO k) AS t"""
    )
    expected = [
        (key, [{"n": n} for n, child_key in enumerate(child_keys) if child_key == key]) for key in parent_keys
    ]
    assert fetch_rows(con, "SELECT * FROM s.CASES") == expected
