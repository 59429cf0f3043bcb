import pytest

from dmxlite.shell.commands import run_command
from dmxlite.shell.completion import CompletionProvider
from dmxlite.shell.completion_context import CompletionKind, analyze_context
from dmxlite.shell.highlight import tokenize_for_highlighting
from dmxlite.shell.session import Shell
from dmxlite.shell.settings import Settings
from dmxlite.shell.statement_help import STATEMENTS
from support.command_line import SAMPLES


@pytest.fixture(scope="module")
def provider():
    shell = Shell(Settings(), run_command)
    shell.base_directory = SAMPLES
    shell.set_parameter("kind", 1)
    shell.connection.register("leads", {"Lead Id": [1]})
    shell.run(
        [
            """CREATE MINING MODEL [Bike Buyers] (
                Id LONG KEY, [Yearly Income] LONG DISCRETE, [Order] TEXT DISCRETE PREDICT,
                Items TABLE (Product TEXT KEY)) USING Naive_Bayes;
            CREATE MINING STRUCTURE Shop (Id LONG KEY, Region TEXT DISCRETE);
            CREATE VIEW Recent AS SELECT [Lead Id] AS Lead FROM leads;
            CREATE TEMP TABLE Scratch AS SELECT 1 AS One;
            CREATE DATA SOURCE [AW DW] FROM 'data'"""
        ]
    )
    return CompletionProvider(shell)


def list_candidate_texts(provider, text):
    return [candidate.text for candidate in provider.list_candidates(*text.split("|"))]


def test_context_analysis_needs_no_catalog():
    assert analyze_context("DROP MINING MODEL ").kinds == {CompletionKind.MODEL}
    assert analyze_context("SELECT 1; CREATE MINING MODEL ").kinds == set()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sel|", ["SELECT"]),
        ("SELECT CAST(1 AS do|", ["DOUBLE"]),
        ("SELECT medi|", ["MEDIAN"]),
        ("SUMMARIZE 'da|", ["data/"]),
        ("SUMMARIZE l|", ["leads"]),
        ("COPY (SELECT 1) TO |", ["[AW DW]"]),
        ("expl|", ["EXPLAIN"]),
        ("EXPLAIN ana|", ["ANALYZE"]),
        ("EXPLAIN ANALYZE INSERT INTO sho|", ["Shop"]),
        ("EXPLAIN CREATE MINING MODEL |", ["IF"]),
        ("EXPLAIN SELECT node_cap| FROM [Bike Buyers].CONTENT", ["NODE_CAPTION"]),
        ("SELECT 1 AS a; DROP MINING |", ["MODEL", "STRUCTURE"]),
        ("DROP MINING MODEL IF EXISTS |", ["[Bike Buyers]"]),
        ("DROP VIEW rec|", ["Recent"]),
        ("DROP TABLE IF EXISTS |", ["Scratch"]),
        ("SELECT * FROM scr|", ["Scratch"]),
        ("SELECT r.| FROM Recent AS r", ["Lead"]),
        ("SELECT s.| FROM Scratch AS s", ["One"]),
        ("CREATE MINING MODEL c CLONE |", ["[Bike Buyers]"]),
        ("DROP MINING STRUCTURE sh|", ["Shop"]),
        ("DROP DATA SOURCE [a|", ["[AW DW]"]),
        ("CREATE MINING MODEL m (a LONG DISCRETI|", ["DISCRETIZED"]),
        ("CREATE MINING MODEL m (|", []),
        ("CREATE MINING MODEL m (a LONG KEY) USING naive|", ["Microsoft_Naive_Bayes"]),
        (
            "CREATE MINING MODEL m (a LONG KEY) USING Naive_Bayes (MAXIMUM_STATES = 2, min|",
            ["MINIMUM_DEPENDENCY_PROBABILITY"],
        ),
        ("CREATE MINING MODEL m PREDICT bike| FROM 'data/customers.csv'", ["BikeBuyer"]),
        ("ALTER MINING STRUCTURE Shop ADD MINING MODEL m (Id, r|", ["Region"]),
        ("INSERT INTO [Bike Buyers] (Id, y|", ["[Yearly Income]"]),
        ("INSERT INTO [Bike Buyers] (Id, Items (SKIP, p|", ["Product"]),
        ("INSERT INTO Shop FROM l|", ["leads"]),
        ("INSERT INTO Shop FROM 'da|", ["data/"]),
        ("INSERT INTO Shop FROM 'data/cus|", ["customers.csv'"]),
        ("INSERT INTO Shop FROM 'data/cus|'", ["customers.csv"]),
        ("INSERT INTO Shop (Id) OPENQUERY(|", ["[AW DW]"]),
        ("SELECT * FROM [bike b|", ["[Bike Buyers]", "[Bike Buyers_Structure]"]),
        ("SELECT * FROM Shop.ca|", ["CASES", "SAMPLE_CASES"]),
        ("SELECT * FROM $|", ["$SYSTEM"]),
        ("SELECT * FROM $SYSTEM.dmschema_mining_fu|", ["DMSCHEMA_MINING_FUNCTIONS"]),
        ("SELECT node_cap| FROM [Bike Buyers].CONTENT", ["NODE_CAPTION"]),
        ("SELECT (SELECT valuet| FROM NODE_DISTRIBUTION) FROM m.CONTENT", ["VALUETYPE"]),
        ("SELECT valuet|, (SELECT 1 FROM NODE_DISTRIBUTION) FROM m.CONTENT", []),
        ("SELECT (SELECT * FROM node_di|) FROM m.CONTENT", ["NODE_DISTRIBUTION"]),
        ("SELECT * FROM m.CONTENT WHERE NODE_TYPE = @|", ["@kind"]),
        ("SELECT Predict(orde|) FROM [Bike Buyers]", ["[Order]"]),
        ("SELECT predictprob| FROM [Bike Buyers]", ["PredictProbability"]),
        ("SELECT t.| FROM [Bike Buyers] NATURAL PREDICTION JOIN leads AS t", ["[Lead Id]"]),
        ("SELECT * FROM [Bike Buyers] PREDICTION JOIN 'data/prospects.csv' t ON Id = t.pro|", ["ProspectId"]),
        ("SELECT * FROM [Bike Buyers] PREDICTION JOIN leads t ON [Bike Buyers].Items.|", ["Product"]),
        ("SELECT is_popu| FROM $SYSTEM.DMSCHEMA_MINING_MODELS", ["IS_POPULATED"]),
        ("CALL evalu|", ["Evaluate", "EvaluateRecommendations"]),
        ("CALL Evaluate(sho|", ["Shop"]),
        ("SELECT 'da|", []),
        ("SELECT 1 -- sel|", []),
        (".mod|", [".models", ".mode"]),
        (".mode js|", ["json", "jsonl"]),
        (".show b|", ["[Bike Buyers]"]),
        (".timer |", ["on", "off"]),
        ("\\i tou|", ["tour.dmx"]),
        (".help algor|", ["algorithms"]),
    ],
)
def test_candidates(provider, text, expected):
    assert list_candidate_texts(provider, text) == expected


def test_candidate_replaces_prefix(provider):
    assert provider.list_candidates("DROP MINING MODEL [bike b")[0].replaced_length == len("[bike b")


def test_completion_and_highlighting_take_any_unfinished_text(provider):
    for text in [*(example for _, example in STATEMENTS.values()), ") ) . , $ @ ( ' \x00"]:
        for offset in range(0, len(text), 2):
            assert all(
                candidate.replaced_length <= offset
                for candidate in provider.list_candidates(text[:offset], text[offset:])
            )
            assert "".join(part for _, part in tokenize_for_highlighting(text[:offset])) == text[:offset]


def test_only_the_parser_makes_a_word_a_keyword():
    text = "select Model, Predict(x), 'a', 1, @p FROM m -- why\n;DROP MINING MODEL Model"
    assert [fragment for fragment in tokenize_for_highlighting(text) if fragment[0]] == [
        ("keyword", "select"),
        ("function", "Predict"),
        ("string", "'a'"),
        ("number", "1"),
        ("variable", "@p"),
        ("keyword", "FROM"),
        ("comment", "-- why"),
        *(("keyword", word) for word in ("DROP", "MINING", "MODEL")),
    ]


def test_window_functions_are_completed(provider):
    assert "ROW_NUMBER" in list_candidate_texts(provider, "SELECT ROW_N|")
