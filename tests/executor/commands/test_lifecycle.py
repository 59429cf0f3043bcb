"""CLONE, IMPORT ... AS, ALTER MINING MODEL, and the replacement of models."""

import pytest

import dmxlite
from support.queries import fetch_column, fetch_rows

COLUMNS = "Id LONG KEY, Plan TEXT DISCRETE, Churn TEXT DISCRETE PREDICT"
DECLARED = f"CREATE OR REPLACE MINING MODEL m ({COLUMNS}) USING Decision_Trees; INSERT INTO m FROM {{}}"
INFERRED = "CREATE OR REPLACE MINING MODEL m PREDICT Churn FROM {} USING Decision_Trees"


def open_catalog(directory):
    """Plan `a` churns in January, and plan `b` in February."""
    con = dmxlite.connect(directory / "catalog.dmdb")
    for name, churn in (("january", ["Yes", "No"]), ("february", ["No", "Yes"])):
        con.register(name, {"Id": range(60), "Plan": ["a", "b"] * 30, "Churn": churn * 30})
    return con


@pytest.fixture
def con(tmp_path):
    with open_catalog(tmp_path) as connection:
        connection.execute(DECLARED.format("january"))
        yield connection


def predict_plan_a(con, *models):
    query = "SELECT Churn FROM {} NATURAL PREDICTION JOIN (SELECT 'a' AS Plan) AS t"
    return [fetch_column(con, query.format(model))[0] for model in models]


def get_structure_names(con):
    return {row[0]: row[-1] for row in con.models()}


@pytest.mark.parametrize(
    "change", ["INSERT OR REPLACE INTO m FROM february", "DROP MINING STRUCTURE m_Structure"]
)
@pytest.mark.parametrize("session", ["", "SESSION"])
def test_a_clone_is_independent_of_its_original(con, tmp_path, change, session):
    with open_catalog(tmp_path) as other:
        other.execute(f"CREATE {session} MINING MODEL old CLONE m; {change}")
        assert predict_plan_a(other, "old") == ["Yes"]
        assert fetch_rows(other, "SELECT * FROM old_Structure.CASES") == fetch_rows(
            other, "SELECT * FROM january"
        )
    if session:
        assert "old" not in get_structure_names(con)
    else:
        assert predict_plan_a(con, "old") == ["Yes"]


def test_replacing_a_clone_leaves_no_structure_behind(con):
    con.execute("CREATE MINING MODEL old CLONE m; INSERT OR REPLACE INTO m FROM february")
    with pytest.raises(dmxlite.ProgrammingError, match="already exists"):
        con.execute("CREATE MINING MODEL old CLONE m")
    with pytest.raises(dmxlite.ProgrammingError, match="itself"):
        con.execute("CREATE OR REPLACE MINING MODEL m CLONE m")
    con.execute("CREATE OR REPLACE MINING MODEL old CLONE m")
    assert predict_plan_a(con, "old") == ["No"]
    assert [row[0] for row in con.structures()] == ["m_Structure", "old_Structure"]


def test_if_not_exists_creates_only_a_missing_model(con):
    for name in ("m", "If"):
        con.execute(
            f"CREATE MINING MODEL IF NOT EXISTS {name} PREDICT Churn FROM february USING Decision_Trees"
        )
    con.execute(
        "CREATE OR REPLACE MINING MODEL Clone CLONE If; CREATE OR REPLACE MINING MODEL If CLONE Clone"
    )
    assert predict_plan_a(con, "m", "If") == ["Yes", "No"]


def test_import_as_places_a_backup_beside_the_current_model(con, tmp_path):
    path = {"path": tmp_path / "jan.dmdb"}
    con.execute(
        "EXPORT MINING MODEL m TO @path; INSERT OR REPLACE INTO m FROM february; IMPORT FROM @path AS Jan",
        path,
    )
    assert predict_plan_a(con, "Jan", "m") == ["Yes", "No"]
    with pytest.raises(dmxlite.ProgrammingError, match="already has the model"):
        con.execute("IMPORT FROM @path AS Jan", path)
    con.execute("DROP MINING MODEL Jan; IMPORT FROM @path AS Jan", path)
    assert get_structure_names(con) == {"m": "m_Structure", "Jan": "Jan_Structure"}
    with pytest.raises(dmxlite.ProgrammingError, match="holds 2 models"):
        con.execute("EXPORT MINING MODEL m, Jan TO @path; IMPORT FROM @path AS Both", path)


def test_alter_merges_parameters_and_trains_again(con):
    con.execute(
        "ALTER MINING MODEL m SET (MINIMUM_SUPPORT = 40); ALTER MINING MODEL m SET (SPLIT_METHOD = 1)"
    )
    con.execute("SELECT * INTO expected USING Decision_Trees (MINIMUM_SUPPORT = 40, SPLIT_METHOD = 1) FROM m")
    query = "SELECT NODE_CAPTION, NODE_SUPPORT FROM {}.CONTENT"
    assert fetch_rows(con, query.format("m")) == fetch_rows(con, query.format("expected"))
    assert len(fetch_rows(con, query.format("m"))) == 2
    assert "(MINIMUM_SUPPORT = 40, SPLIT_METHOD = 1)" in con.schema("m")


@pytest.mark.parametrize("script", ["", "DELETE FROM m_Structure.CASES"])
def test_a_failed_alter_changes_nothing(con, script):
    con.execute(script)
    con.unregister("january")
    with pytest.raises(dmxlite.ProgrammingError, match="no registered frame" if script else "no parameter"):
        con.execute(f"ALTER MINING MODEL m SET ({'MINIMUM_SUPPORT' if script else 'SUPORT'} = 40)")
    assert predict_plan_a(con, "m") == ["Yes"]


@pytest.mark.parametrize("into", ["OR REPLACE INTO", "INTO OR REPLACE"])
def test_select_into_replaces_a_model(con, into):
    con.execute("CREATE MINING MODEL other PREDICT Churn FROM february USING Decision_Trees")
    for name in ("other", "other", "m"):
        con.execute(f"SELECT * {into} {name} USING Naive_Bayes FROM m")
    assert predict_plan_a(con, "other", "m") == ["Yes", "Yes"]
    assert {row[1] for row in con.models()} == {"Microsoft_Naive_Bayes"}
    assert [row[0] for row in con.structures()] == ["m_Structure"]


@pytest.mark.parametrize(
    "script", [DECLARED.format("january"), INFERRED.format("january"), DECLARED.removesuffix(" FROM {}")]
)
def test_a_replaced_model_stays_beside_its_siblings(con, script):
    con.execute(f"SELECT * INTO sibling USING Naive_Bayes FROM m; {script}")
    assert get_structure_names(con) == {"m": "m_Structure", "sibling": "m_Structure"}
    assert len(con.structures().fetchall()) == 1
    con.execute("INSERT OR REPLACE INTO MINING STRUCTURE m_Structure FROM february")
    assert predict_plan_a(con, "m", "sibling") == ["No", "No"]


@pytest.mark.parametrize(
    "script",
    [
        DECLARED.format("february"),
        INFERRED.format("february"),
        DECLARED.format("february").replace("LONG", "TEXT"),
    ],
)
def test_other_cases_or_columns_never_change_the_siblings(con, script):
    notices = con.execute(f"SELECT * INTO sibling USING Naive_Bayes FROM m; {script}").notices
    assert any("has its own" in notice for notice in notices)
    assert predict_plan_a(con, "m", "sibling") == ["No", "Yes"]
    assert fetch_rows(con, "SELECT * FROM m_Structure.CASES") == fetch_rows(con, "SELECT * FROM january")
