"""An exported model holds no training value that its content does not show."""

import pytest

import dmxlite
from dmxlite.storage.entries import read_export
from support.queries import create_and_train, fetch_rows


def test_unused_states_are_redacted(con, tmp_path):
    frame = {
        "k": range(60),
        "mail": [f"secret{n}@example" if n % 2 else None for n in range(60)],
        "town": ["secret town", *["Ayr", "Oban"] * 29, "Ayr"],
        "y": ["no", "yes"] * 30,
        "t": [[{"i": "secret item"}, {"i": "tea" if n % 2 else "jam"}] for n in range(60)],
    }
    con.register("people", frame)
    path = tmp_path / "m.dmdb"
    con.execute(
        """CREATE MINING STRUCTURE s (k LONG KEY, mail TEXT DISCRETE, town TEXT DISCRETE, y TEXT DISCRETE, t TABLE (i TEXT KEY));
        ALTER MINING STRUCTURE s ADD MINING MODEL m (k, mail MODEL_EXISTENCE_ONLY, town, y PREDICT,
            t (i) WITH FILTER(i IN ('tea', 'jam'))) USING Naive_Bayes(MAXIMUM_STATES = 2);
        INSERT INTO s FROM people; EXPORT MINING MODEL m TO @path""",
        {"path": path},
    )
    exported = read_export(path)
    assert "secret" not in repr(exported.models["m"].trained_model.get())
    assert "secret" not in repr(exported.structures["s"].codecs.get())
    queries = [
        "SELECT * FROM m.CONTENT",
        "SELECT PredictProbability(y, 'yes') FROM m NATURAL PREDICTION JOIN people",
    ]
    with dmxlite.connect() as other:
        other.register("people", frame)
        other.execute("IMPORT FROM @path", {"path": path})
        assert [fetch_rows(other, query) for query in queries] == [
            fetch_rows(con, query) for query in queries
        ]


@pytest.mark.parametrize("algorithm", ["Decision_Trees", "Association_Rules"])
def test_unique_states_of_an_unused_column_are_redacted(con, tmp_path, algorithm):
    frame = {
        "Name": [*(f"secret{n}" for n in range(199)), None],
        "x": ["a", "b"] * 100,
        "y": ["p", "q"] * 100,
    }
    create_and_train(
        con, "m", "Name TEXT DISCRETE, x TEXT DISCRETE, y TEXT DISCRETE PREDICT", algorithm, frame
    )
    con.execute("EXPORT MINING MODEL m TO @path", {"path": tmp_path / "m.dmdb"})
    assert b"secret" not in (tmp_path / "m.dmdb").read_bytes()
    queries = [
        "SELECT * FROM m.CONTENT",
        "SELECT PredictProbability(y) FROM m NATURAL PREDICTION JOIN m_data",
    ]
    with dmxlite.connect() as other:
        other.register("m_data", frame)
        other.execute("IMPORT FROM @path", {"path": tmp_path / "m.dmdb"})
        assert [fetch_rows(other, query) for query in queries] == [
            fetch_rows(con, query) for query in queries
        ]
        assert fetch_rows(other, "SELECT DISTINCT Name FROM m") == [(None,)]
        other.execute("INSERT INTO m")
        assert len(fetch_rows(other, "SELECT DISTINCT Name FROM m")) == 200
