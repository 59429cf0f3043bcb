"""Options, errors and schema rowsets of the SQL and PMML exports."""

import pyarrow as pa
import pytest

import dmxlite
from dmxlite.common import limits
from support.example_models import ALGORITHM_NAMES, generate_example_cases, train_example
from support.exports import BAYES, train_export_example, train_mixed_types
from support.queries import create_and_train, fetch_records


def export(con, path, options=""):
    return con.execute(f"EXPORT MINING MODEL m TO @path {options}", {"path": str(path)})


@pytest.mark.parametrize("suffix", ["sql", "pmml"])
@pytest.mark.parametrize("algorithm", ALGORITHM_NAMES)
def test_every_algorithm_is_exported_or_rejected_with_the_cause(con, algorithm, suffix, tmp_path):
    train_example(con, algorithm, size=200)
    path = tmp_path / f"m.{suffix}"
    if (algorithm, suffix) == ("Microsoft_Association_Rules", "pmml"):
        export(con, path)
    elif algorithm in ("Microsoft_Time_Series", "Microsoft_Association_Rules"):
        with pytest.raises(
            dmxlite.NotSupportedError, match=f"{algorithm} model cannot be written as {suffix.upper()}"
        ):
            export(con, path)
        assert not path.exists()
        return
    else:
        export(con, path, "WITH ABSENT = 'items'")
    assert path.stat().st_size > 100


@pytest.mark.parametrize(
    "algorithm",
    [BAYES, "Microsoft_Logistic_Regression", "Microsoft_Clustering", "Microsoft_Sequence_Clustering"],
)
def test_a_nested_input_is_named(con, algorithm, tmp_path):
    train_example(con, algorithm, size=200)
    with pytest.raises(
        dmxlite.NotSupportedError, match=r"(?s)reads the nested table \[Items\].*ABSENT = 'Items'"
    ):
        export(con, tmp_path / "m.sql")


def test_options_take_names_with_or_without_brackets(con, tmp_path):
    frame = {name: ["p", "q"] * 20 for name in ("a, b", "c]", "d", "y", "z")}
    inputs = "[a, b] TEXT DISCRETE, [c]]] TEXT DISCRETE, d TEXT DISCRETE"
    create_and_train(
        con, "m", f"{inputs}, y TEXT DISCRETE PREDICT_ONLY, z TEXT DISCRETE PREDICT_ONLY", BAYES, frame
    )
    export(con, tmp_path / "bare.sql", "WITH TARGET = 'y', ABSENT = 'a, b, c]'")
    export(con, tmp_path / "bracketed.sql", "WITH TARGET = '[y]', ABSENT = '[a, b], [c]]]'")
    query = (tmp_path / "bare.sql").read_text()
    assert query == (tmp_path / "bracketed.sql").read_text()
    assert [name for name in frame if f'"{name}"' in query] == ["d", "y"]


def test_a_nested_target_is_omitted_with_a_notice_or_rejected_if_alone(con, tmp_path):
    columns = "Id LONG KEY, Colour TEXT DISCRETE {}, Items TABLE PREDICT_ONLY (Item TEXT KEY)"
    create_and_train(con, "m", columns.format("PREDICT"), BAYES, generate_example_cases())
    assert "left out the predictions for [Items]" in export(con, tmp_path / "m.sql").notices[0]
    create_and_train(con, "m", columns.format(""), BAYES, generate_example_cases())
    with pytest.raises(dmxlite.NotSupportedError, match=r"predicts only the nested table \[Items\]"):
        export(con, tmp_path / "m.pmml")


def test_a_target_that_is_also_read_gets_a_notice(tmp_path):
    (notice,) = export(train_mixed_types("network").con, tmp_path / "m.sql").notices
    assert "reads [Label]" in notice
    assert not export(train_mixed_types("network").con, tmp_path / "m.sql", "WITH TARGET = 'Label'").notices


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("m.sql", "DIALECT = 'oracle'", "no dialect 'oracle'"),
        ("m.sql", "DIALECT = 3", "DIALECT takes text"),
        ("m.sql", "TABLE", "TABLE takes text"),
        ("m.sql", "TABLE = ''", "not the name of a table"),
        ("m.sql", "TABLE = 'read_text(1)'", "not the name of a table"),
        ("m.sql", "TARGET = 'X'", r"\[X\] is not a case-level target"),
        ("m.sql", "ABSENT = 'X, Momnet'", r"(?s)no column \[Momnet\].*did you mean \[Moment\]"),
        ("m.sql", "DIALECT = 'spark', PREFIX = '${env:HOME}'", "Spark cannot be given the name"),
        ("m.pmml", "DIALECT = 'tsql'", "no option DIALECT"),
    ],
)
def test_an_invalid_option_is_rejected_and_the_file_is_preserved(file, options, message, tmp_path):
    (tmp_path / file).write_text("old")
    with pytest.raises(dmxlite.Error, match=message):
        export(train_mixed_types("linear").con, tmp_path / file, f"WITH {options}")
    assert (tmp_path / file).read_text() == "old"


@pytest.mark.parametrize(("file", "options"), [("m.pmml", ""), ("m.sql", "WITH DIALECT = 'postgres'")])
def test_a_character_invalid_in_the_format_is_rejected(file, options, tmp_path):
    cases = pa.table({"x": ["a\x00", "b"] * 20, "y": ["p", "q"] * 20})
    example = train_export_example("x TEXT DISCRETE, y TEXT DISCRETE PREDICT", BAYES, cases, cases, [])
    with pytest.raises(dmxlite.NotSupportedError, match=r"a\\x00"):
        export(example.con, tmp_path / file, options)


@pytest.mark.parametrize("file", ["m.sql", "m.pmml"])
def test_no_value_of_an_existence_only_column_is_written(file, tmp_path):
    text = train_mixed_types("naive bayes").export(tmp_path / file)
    notes = set(
        train_mixed_types("naive bayes").con.execute("SELECT Note FROM training").to_arrow()[0].to_pylist()
    )
    assert not any(f"'{note}'" in text or f'"{note}"' in text for note in notes - {None})


def test_a_model_above_the_size_limit_is_rejected(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_EXPORTED_VALUES", 100)
    with pytest.raises(dmxlite.NotSupportedError, match="at most 100"):
        export(train_mixed_types("network").con, tmp_path / "m.sql")


def test_an_untrained_model_is_rejected(con):
    con.execute(f"CREATE MINING MODEL m (x TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING {BAYES}")
    with pytest.raises(dmxlite.ProgrammingError, match="not trained"):
        con.execute("SELECT * FROM m.PMML")


def test_the_pmml_rowsets_contain_each_exportable_model(con, tmp_path):
    create_and_train(
        con,
        "m",
        "Id LONG KEY, Colour TEXT DISCRETE, Label TEXT DISCRETE PREDICT",
        BAYES,
        generate_example_cases(),
    )
    train_example(con, "Microsoft_Time_Series", "series", 60)
    con.execute(f"CREATE MINING MODEL untrained (x TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING {BAYES}")
    export(con, tmp_path / "m.pmml")
    file_bytes = (tmp_path / "m.pmml").read_bytes()
    (row,) = fetch_records(con, "SELECT * FROM m.PMML")
    assert list(row) == [
        "MODEL_CATALOG",
        "MODEL_SCHEMA",
        "MODEL_NAME",
        "MODEL_TYPE",
        "MODEL_GUID",
        "MODEL_PMML",
        "SIZE",
        "LOCATION",
    ]
    assert (row["MODEL_NAME"], row["MODEL_PMML"].encode(), row["SIZE"]) == ("m", file_bytes, len(file_bytes))
    result = con.execute("SELECT * FROM $SYSTEM.DMSCHEMA_MINING_MODEL_CONTENT_PMML")
    assert result.to_arrow().to_pylist() == [row]
    assert result.notices == ["left out [series]: a Microsoft_Time_Series model cannot be written as PMML"]
