"""Writes fixtures/format-N.dmdb, with a model of every algorithm, and beside it what they answer.

Run it once for each new format. The files of a released format stay as they are.
"""

import gzip
import json
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import pyarrow as pa

import dmxlite
from dmxlite.storage.migrations import FORMAT_VERSION
from dmxlite.storage.store import open_store
from support.example_models import (
    ALGORITHM_NAMES,
    build_prediction_query,
    generate_example_cases,
    train_example,
)

TRAINING_CASES = 150
SCORED_CASES = 12
EVERY_FEATURE = """
CREATE DATA SOURCE Warehouse FROM 'postgresql://reader:${SECRET}@warehouse/sales';
CREATE MINING STRUCTURE Shop (
    Id LONG KEY, Born DATE DISCRETIZED(EQUAL_AREAS, 2), Member BOOLEAN NOT NULL DISCRETE, Colour TEXT DISCRETE
) WITH HOLDOUT (25 PERCENT) REPEATABLE(3);
ALTER MINING STRUCTURE Shop ADD MINING MODEL Members (Id, Born AS Birthday, Colour, Member PREDICT)
USING Clustering (CLUSTER_COUNT = 2) WITH DRILLTHROUGH, FILTER (Colour <> 'blue');
INSERT INTO MINING STRUCTURE Shop.COLUMN_VALUES (Colour) VALUES ('mauve');
INSERT INTO Shop (Id, Born, Member, Colour) VALUES
    (1, '1980-01-02', TRUE, 'red'), (2, '1990-03-04', FALSE, 'blue'),
    (3, '1970-05-06', TRUE, @colour), (4, '2000-07-08', FALSE, 'red'), (5, NULL, TRUE, NULL);
UPDATE Members.CONTENT SET NODE_CAPTION = 'Everyone' WHERE NODE_TYPE = 1;
ALTER MINING STRUCTURE Shop ADD MINING MODEL Untrained (Id, Colour, Member PREDICT) USING Naive_Bayes;
"""
QUERIES = [
    "SELECT *, IsTestCase() AS Test FROM Shop.CASES",
    "SELECT * FROM Members.CASES",
    "SELECT NODE_CAPTION, NODE_SUPPORT FROM Members.CONTENT",
    "SELECT DISTINCT Colour FROM Untrained",
    "SELECT MODEL_NAME, IS_POPULATED, FILTER FROM $SYSTEM.DMSCHEMA_MINING_MODELS",
]


def remove_base_directories(catalog):
    """The directory in which this ran is no part of the fixture."""
    bound = (item for item in catalog.structures.values() if item.binding)
    return catalog.put(
        *(replace(item, binding=replace(item.binding, base_directory=".")) for item in bound),
        *(
            replace(item, location=replace(item.location, base_directory="."))
            for item in catalog.sources.values()
        ),
    )


def write_fixture(directory):
    path = directory / f"format-{FORMAT_VERSION}.dmdb"
    path.unlink(missing_ok=True)
    queries = list(QUERIES)
    with dmxlite.connect(path) as con:
        con.execute(EVERY_FEATURE, {"colour": "green"})
        for name in ALGORITHM_NAMES:
            train_example(con, name, name, TRAINING_CASES)
            queries += [f"SELECT * FROM {name}.CONTENT", build_prediction_query(name, name)]
        scored = pa.table(generate_example_cases(SCORED_CASES)).to_pydict()
        con.register("example", scored)
        expected = {query: con.execute(query).to_arrow().to_pylist() for query in queries}
    with closing(open_store(path)) as store:
        store.change(remove_base_directories)
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM")
    text = json.dumps({"example": scored, "answers": expected}, default=str)
    path.with_suffix(".json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    return path


if __name__ == "__main__":
    print(write_fixture(Path(__file__).parent / "fixtures"))
