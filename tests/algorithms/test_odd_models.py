"""Random column lists on edge-case data: each model gives valid results, or the error expected for it."""

import os
import random
import re
from datetime import datetime, timedelta

import pytest

import dmxlite
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.common.columns import ContentType
from support.example_models import ALGORITHM_NAMES
from support.queries import fetch_rows

FIRST_SEED, SEED_COUNT = (
    int(os.environ.get(f"DMXLITE_ODD_{name}", default)) for name, default in (("FIRST", 0), ("ROUNDS", 12))
)
VALUES = {
    "LONG": [0, 1, 2, -5, 10**12, 7],
    "DOUBLE": [0.0, 0.1, -2.5, 1e9, 1e9 + 0.5, 1e-9],
    "TEXT": ["a", "A ", "", "Missing", "<b>&'\"", "ü"],
    "BOOLEAN": [True, False],
    "DATE": [datetime(2020, 1, 1) + timedelta(days=40 * n, hours=n) for n in range(5)],
}
CONTENTS = {
    ContentType.DISCRETE: list(VALUES),
    ContentType.CONTINUOUS: ["LONG", "DOUBLE", "DATE"],
    ContentType.DISCRETIZED: ["LONG", "DOUBLE", "DATE", "TEXT"],
}


def create_value_sampler(generator, type):
    pool = generator.sample([*VALUES[type], None], generator.randint(1, len(VALUES[type]) + 1))
    return lambda: generator.choice(pool)


def generate_scalar_column(generator, algorithm, name, usage):
    content = generator.choice([candidate for candidate in CONTENTS if candidate in algorithm.inputs])
    type = generator.choice(CONTENTS[content])
    flag = generator.choice(["", "", "", "MODEL_EXISTENCE_ONLY" * (ContentType.DISCRETE in algorithm.inputs)])
    flag = flag or "REGRESSOR" * (algorithm.supports_regressors and content is ContentType.CONTINUOUS)
    return f"{name} {type} {content} {flag} {usage}", create_value_sampler(generator, type)


def generate_model(generator, algorithm):
    usages = ["PREDICT", *generator.choices(["", "", "PREDICT", "PREDICT_ONLY"], k=generator.randint(1, 3))]
    definitions = {
        f"c{index}": generate_scalar_column(generator, algorithm, f"c{index}", usage)
        for index, usage in enumerate(usages)
    }
    if generator.random() < 0.5:
        is_sequence = ContentType.KEY_SEQUENCE in algorithm.inputs
        nested_column, value = (
            ("v TEXT DISCRETE", create_value_sampler(generator, "TEXT"))
            if is_sequence
            else generate_scalar_column(generator, algorithm, "v", "")
        )
        usage = generator.choice(["", "PREDICT" * (ContentType.TABLE in algorithm.targets)])
        definitions["t"] = (
            f"t TABLE {usage} (k LONG KEY {'SEQUENCE' * is_sequence}, {nested_column})",
            lambda: [{"k": key, "v": value()} for key in generator.sample(range(4), generator.randint(0, 3))],
        )
    size = generator.choice([1, 2, 5, 40, 150])
    frame = {"id": list(range(size))} | {
        name: [sample() for _ in range(size)] for name, (_, sample) in definitions.items()
    }
    return ", ".join(["id LONG KEY", *(text for text, _ in definitions.values())]), frame


def get_expected_error(algorithm_name, columns, frame):
    """Return the message that creating and training the model must fail with, or None."""
    targets = re.findall(r"(c\d) (\w+) (\w+) (\w*) PREDICT", columns)
    for name, type, _, _ in targets:
        if algorithm_name == "Microsoft_Linear_Regression" and type == "DATE":
            return f"{algorithm_name} cannot predict the DATE column [{name}]"
    if "t" in frame and not any(frame["t"]):
        return "the source has no column for [v]"
    for name, _, _, flag in targets:
        if flag != "MODEL_EXISTENCE_ONLY" and all(value is None for value in frame[name]):
            return f"the target [{name}] is NULL in every training case"
    return None


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name",
    [
        candidate
        for candidate in ALGORITHM_NAMES
        if ContentType.KEY_TIME not in find_algorithm(candidate).inputs
    ],
)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEED_COUNT))
def test_random_model_is_valid_or_fails_as_expected(con, name, seed):
    algorithm = find_algorithm(name)
    columns, frame = generate_model(random.Random(seed), algorithm)
    con.register("cases", frame)
    script = f"CREATE MINING MODEL m ({columns}) USING {name}; INSERT INTO m FROM cases"
    if expected_error := get_expected_error(name, columns, frame):
        with pytest.raises(dmxlite.Error) as error:
            con.execute(script)
        assert error.value.message == expected_error
        return
    con.execute(script)
    items = [
        "c0",
        "PredictHistogram(c0)",
        *["PredictExplanation(c0)"] * ("PredictExplanation" in algorithm.functions),
    ]
    items += ["Predict(t, 2)"] * ("TABLE PREDICT" in columns)
    for source in ("", "NATURAL PREDICTION JOIN cases AS c"):
        for _, histogram, *_ in fetch_rows(con, f"SELECT {', '.join(items)} FROM m {source}"):
            assert sum(row["$PROBABILITY"] for row in histogram) == pytest.approx(1), columns
            assert all(row["$PROBABILITY"] >= 0 and row["$VARIANCE"] >= 0 for row in histogram), columns
    cells = [cell for row in fetch_rows(con, "SELECT FLATTENED * FROM m.CONTENT") for cell in row]
    assert not [cell for cell in cells if str(cell).lower() in ("nan", "inf", "-inf")], columns
