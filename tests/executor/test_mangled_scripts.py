"""Whatever the text, only dmxlite.Error is raised, and a failed statement changes nothing."""

import contextlib
import os
import random
import re
from pathlib import Path

import pytest

import dmxlite
from dmxlite.common import limits
from support.queries import fetch_rows

GOLDEN = sorted((Path(__file__).parent / "golden").glob("*.txt"))
ROUNDS = int(os.environ.get("DMXLITE_MANGLE_ROUNDS", "6"))
TOKEN = re.compile(r"'(?:[^']|'')*'|\[[^\]]*\]|[\w$@.]+|\S")
UNUSUAL_TOKENS = [
    "NULL",
    "''",
    "0",
    "-1",
    "1e300",
    "99999999999999999999",
    "9223372036854775807",
    "*",
    "TRUE",
    "\0",
    "'é\n'",
    "(SELECT 1)",
]
STATE = "SELECT MODEL_NAME, CREATION_STATEMENT, TRAINING_SET_SIZE FROM $SYSTEM.DMSCHEMA_MINING_MODELS"


def mutate_script(text, vocabulary, rng):
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 2])):
        index = rng.randrange(len(tokens))
        similar_tokens = [token for token in vocabulary if token[0].isalpha() == tokens[index][:1].isalpha()]
        tokens[index] = rng.choice(
            [
                "",
                f"{tokens[index]} {tokens[index]}",
                *rng.choices(similar_tokens, k=3),
                *rng.choices(UNUSUAL_TOKENS, k=3),
            ]
        )
    return " ".join(tokens)


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_mutated_statements_raise_only_dmxlite_errors(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [
        block.partition("\n----\n")[0] for block in path.read_text(encoding="utf-8").strip().split("\n\n")
    ]
    vocabulary, rng = sorted(set(TOKEN.findall(" ".join(texts)))), random.Random(path.stem)
    with dmxlite.connect() as con:
        for text in texts:
            for _ in range(ROUNDS * 3):
                script = mutate_script(text, vocabulary, rng)
                try:
                    for statement in dmxlite.parse(script):
                        if statement.span.text.upper().startswith("SELECT") or rng.random() < 0.1:
                            con.run(statement).fetchall()
                except dmxlite.Error as error:
                    assert error.span is not None and str(error)
                except Exception as error:
                    raise AssertionError(script) from error
            with contextlib.suppress(dmxlite.Error):
                con.execute(text)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT OR REPLACE INTO m (a, b) VALUES (1, 'x'), ('one', 'y')",
        "INSERT OR REPLACE INTO m (a, b) VALUES (1, NULL)",
        "CREATE OR REPLACE MINING MODEL m (a DOUBLE CONTINUOUS, b TEXT DISCRETE PREDICT) USING Naive_Bayes",
        "CREATE OR REPLACE MINING MODEL m PREDICT b FROM (SELECT 1 AS a, NULL AS b) USING Naive_Bayes",
        "SELECT INTO n USING Naive_Bayes WITH FILTER(a = 7) FROM m",
    ],
)
def test_a_failed_statement_changes_nothing(con, statement):
    con.execute(
        """CREATE MINING MODEL m (a LONG DISCRETE, b TEXT DISCRETE PREDICT) USING Naive_Bayes;
        INSERT INTO m (a, b) VALUES (1, 'x'), (2, 'y')"""
    )
    queries = (STATE, "SELECT * FROM m.CONTENT", "SELECT * FROM m_Structure.CASES")
    before = [fetch_rows(con, query) for query in queries]
    with pytest.raises(dmxlite.Error):
        con.execute(statement)
    assert [fetch_rows(con, query) for query in queries] == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: " " * (limits.MAX_SCRIPT_CHARACTERS + 1), "longer than the limit"),
        (lambda: "SELECT " + "(" * 100_000, "nested too deeply"),
        (lambda: "SELECT " + "NOT " * 5000 + "1", "nested too deeply"),
        (lambda: "SELECT 1" + " = 1" * 5000, "nested too deeply"),
        (lambda: "SELECT 1" + " IS NOT NULL" * 5000, "nested too deeply"),
        (lambda: "SELECT " + "Abs(" * 5000, "nested too deeply"),
        (lambda: f"CREATE MINING STRUCTURE {'s' * 101} (k LONG KEY)", "at most 100 characters"),
        (
            lambda: "CREATE MINING STRUCTURE s (k LONG KEY, a LONG DISCRETIZED(CLUSTERS, 1001))",
            "1,000 buckets",
        ),
        (
            lambda: f"CREATE MINING STRUCTURE s ({', '.join(f'c{n} LONG KEY' for n in range(10_001))})",
            "10,000 col",
        ),
        (lambda: "SELECT '\ud800'", "not valid Unicode"),
    ],
)
def test_a_statement_past_a_limit_is_rejected(con, text, message):
    with pytest.raises(dmxlite.Error, match=message):
        con.execute(text())


def test_long_flat_expressions_do_not_count_as_nesting(con):
    terms = range(3000)
    query = f"SELECT {' + '.join(map(str, terms))}, {' OR '.join(f'2999 = {n}' for n in terms)}"
    assert fetch_rows(con, query) == [(sum(terms), True)]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("Abs(", ")"), ("(SELECT * FROM ", ")"), ("CASE WHEN 1 THEN ", " END"), ("-(1 + ", ")")],
)
def test_the_deepest_statement_that_parses_also_runs(con, opening, closing):
    def build_nested_statement(depth):
        if "FROM" in opening:
            return f"SELECT * FROM {opening * depth}(SELECT 1 AS a){closing * depth}"
        return f"SELECT MAX({opening * depth}a{closing * depth}) FROM (SELECT 1 AS a)"

    for depth in range(limits.MAX_NESTING_DEPTH, 0, -1):
        with contextlib.suppress(dmxlite.ParseError):
            assert len(fetch_rows(con, build_nested_statement(depth))) == 1
            break
    assert depth >= 20
