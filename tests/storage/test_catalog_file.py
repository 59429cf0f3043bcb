"""What a catalog file keeps, and what it must not."""

import pytest

import dmxlite
from dmxlite.catalog.objects import Binding, DataSource, Structure
from dmxlite.io.locations import Location
from dmxlite.storage import redaction
from dmxlite.storage.database import Database
from dmxlite.storage.entries import read_export
from support.example_models import ALGORITHM_NAMES, train_example
from support.queries import fetch_column, fetch_rows, fetch_value
from support.stored_models import SHOP, fetch_answers, generate_shop_cases, list_names, open_shop

LITERAL_CASES = (
    "INSERT INTO s (Id, Name, Colour, Label) VALUES (1, 'private-1', 'red', 'yes'), (2, 'b', @c, 'no')"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop #1 é%20.dmdb"


@pytest.mark.parametrize("algorithm", ALGORITHM_NAMES)
def test_content_and_predictions_are_identical_after_reopening_and_after_export(algorithm, path, con):
    export = {"file": path.with_name("m.dmdb")}
    with dmxlite.connect(path) as first:
        train_example(first, algorithm, size=300)
        expected = repr(fetch_answers(first, algorithm, size=50))
        cases = fetch_rows(first, "SELECT * FROM m_Structure.CASES")
    with dmxlite.connect(path) as second:
        assert repr(fetch_answers(second, algorithm, size=50)) == expected
        assert fetch_rows(second, "SELECT * FROM m_Structure.CASES") == cases
        second.execute("EXPORT MINING MODEL m TO @file; DELETE FROM m; INSERT INTO m", export)
        assert repr(fetch_answers(second, algorithm, size=50)) == expected
    con.execute("IMPORT FROM @file", export)
    export["file"].unlink()
    assert repr(fetch_answers(con, algorithm, size=50)) == expected


def test_every_kind_of_change_is_in_the_file_at_once_and_in_order(path):
    def read_state(con):
        return fetch_rows(
            con, "SELECT MODEL_NAME, MINING_STRUCTURE, IS_POPULATED FROM $SYSTEM.DMSCHEMA_MINING_MODELS"
        )

    with open_shop(path) as con, open_shop() as memory:
        for statement in (
            "SELECT INTO b USING Naive_Bayes FROM m",
            "SELECT INTO a USING Naive_Bayes FROM m",
            "RENAME MINING MODEL m TO z",
            "RENAME MINING STRUCTURE s TO t",
            "CREATE OR REPLACE MINING MODEL b (x TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes",
            "DELETE FROM a",
            "DROP MINING STRUCTURE t",
        ):
            con.execute(statement)
            memory.execute(statement)
            with dmxlite.connect(path) as other:
                assert read_state(other) == read_state(con) == read_state(memory)
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]


def test_queries_read_and_changes_write_only_the_affected_blobs(path, monkeypatch):
    open_shop(path, 50_000).close()
    read, written = [], []
    read_blob = Database.read_blob
    monkeypatch.setattr(
        Database, "read_blob", lambda *original: read.append(read_blob(*original)) or read[-1]
    )
    monkeypatch.setattr(Database, "write_blob", lambda *original: written.append(original))
    with dmxlite.connect(path) as con:
        con.execute("RENAME MINING STRUCTURE s TO t")
        assert list_names(con) == ["m"]
        assert not read
        assert fetch_value(con, "SELECT Label FROM m") == fetch_value(con, "SELECT Label FROM m") == "no"
    assert [len(data) < 10_000 for _, data in read] == [True]
    assert not written


def test_cases_larger_than_a_chunk_round_trip(path, monkeypatch):
    monkeypatch.setattr("dmxlite.storage.database._CHUNK_BYTES", 100)
    open_shop(path).close()
    with dmxlite.connect(path) as con:
        assert con.execute("SELECT * FROM s.CASES").to_arrow().to_pydict() == generate_shop_cases()


@pytest.mark.parametrize("statement", ["DELETE FROM s", "DROP MINING STRUCTURE s"])
def test_deleted_cases_leave_the_file(path, statement):
    with open_shop(path, 20_000) as con:
        con.execute(SHOP.replace(" s ", " s2 ").replace(" m ", " m2 "))
        assert b"private-" in path.read_bytes()
        con.execute(statement)
    assert b"private-" not in path.read_bytes()
    assert path.stat().st_size < 100_000


def test_literal_cases_leave_with_the_cases_but_can_be_loaded_again_meanwhile(path):
    with dmxlite.connect(path) as con:
        con.execute(SHOP + LITERAL_CASES, {"c": "blue"})
    with dmxlite.connect(path) as con:
        con.execute("DELETE FROM s")
        assert b"private-" not in path.read_bytes()
        con.execute("INSERT INTO s")
        assert fetch_column(con, "SELECT Colour FROM s.CASES") == ["red", "blue"]


def test_remote_cases_persist_only_their_binding(path, monkeypatch):
    monkeypatch.setattr(redaction, "can_persist_cases", lambda cases: False)
    open_shop(path).close()
    assert read_export(path).structures["s"].cases is None
    with dmxlite.connect(path) as con:
        con.register("shop", generate_shop_cases(8))
        con.execute("INSERT INTO s")
        assert fetch_value(con, "SELECT COUNT(*) FROM s.CASES") == 8


def test_session_objects_are_never_stored_and_outlive_the_changes_of_others(path):
    with open_shop(path) as con, dmxlite.connect(path) as other:
        before = path.read_bytes()
        con.add_source("here", path.parent)
        con.execute(
            "CREATE SESSION MINING MODEL brief (Colour TEXT DISCRETE, Label TEXT DISCRETE PREDICT) "
            "USING Naive_Bayes; INSERT INTO brief FROM shop;"
            "ALTER MINING STRUCTURE s ADD SESSION MINING MODEL guest (Id, Colour, Label PREDICT) USING Naive_Bayes"
        )
        assert path.read_bytes() == before
        other.execute("RENAME MINING MODEL m TO n")
        assert (list_names(con), list_names(other)) == (["n", "brief", "guest"], ["n"])
        other.execute("DROP MINING STRUCTURE s")
        assert list_names(con) == ["brief"]


def test_a_session_source_hides_a_stored_one_without_removing_it(path):
    with dmxlite.connect(path) as con:
        con.execute("CREATE DATA SOURCE shop FROM @folder", {"folder": str(path.parent)})
        con.add_source("shop", path.parent.parent)
        con.execute(SHOP + "DROP DATA SOURCE shop")
        assert read_export(path).sources["shop"].location.text == str(path.parent)
        con.execute("DROP DATA SOURCE shop")
        assert not read_export(path).sources


def test_a_session_object_never_costs_another_connection_its_own(path):
    with dmxlite.connect(path) as con:
        con.execute("CREATE SESSION MINING STRUCTURE s (x TEXT DISCRETE)")
        open_shop(path).close()
        with pytest.raises(dmxlite.ProgrammingError, match="SESSION object"):
            con.execute("CREATE MINING STRUCTURE t (x TEXT DISCRETE)")
        con.execute("DROP MINING STRUCTURE s")
        assert fetch_value(con, "SELECT Label FROM m") == "no"


def test_a_password_stays_in_memory(path):
    with dmxlite.connect(path) as con:
        con.execute("CREATE DATA SOURCE dw FROM 'postgresql://reader:hunter2@warehouse/sales';" + SHOP)
        assert "hunter2" in con._get_store().get_snapshot().sources["dw"].location.text
    assert b"hunter2" not in path.read_bytes()
    assert read_export(path).sources["dw"].location.text == "postgresql://reader:***@warehouse/sales"


def test_passwords_in_options_are_masked():
    options = {"PASSWORD": "hunter2", "PWD": "${SECRET}", "DIALECT": "duckdb", "HEADER": True}
    actual = redaction.redact_for_storage(DataSource("a", Location("data", ".", options))).location.options
    assert actual == options | {"PASSWORD": "***"}


@pytest.mark.parametrize(
    ("source", "variables", "expected"),
    [
        (
            "OPENROWSET('P', 'Server=a;Pwd=it''s;X=1', 'SELECT 1 FROM t')",
            {},
            "'Server=a;Pwd=***;X=1', 'SELECT",
        ),
        (
            "OPENROWSET('P', @C, 'SELECT 1 FROM t')",
            {"C": "Server=a;Password=hunter2"},
            "Server=a;Password=***",
        ),
        ("OPENQUERY(a, 'SELECT 1 FROM t WHERE pwd = ''hunter2''')", {}, None),
        ("OPENQUERY(a, @q)", {"q": "FROM link('postgresql://u:hunter2@h/d')"}, None),
    ],
)
def test_a_binding_is_masked_where_that_cannot_change_its_cases_and_else_dropped(source, variables, expected):
    structure = Structure("s", (), binding=Binding(f"INSERT INTO s (x) {source}", ".", variables))
    binding = redaction.redact_for_storage(structure).binding
    if expected is None:
        assert binding is None
    else:
        assert expected in binding.statement + str(binding.variables)
        assert dmxlite.parse(binding.statement)
