"""Types, states, buckets, the holdout and feature selection."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_content, fetch_rows, fetch_value


def load(con, columns, frame, options=""):
    con.register("data", frame)
    return con.execute(f"CREATE OR REPLACE MINING STRUCTURE s ({columns}) {options}; INSERT INTO s FROM data")


def fetch_histogram(con, name, model="m"):
    query = f"""SELECT FLATTENED (SELECT ATTRIBUTE_VALUE, SUPPORT FROM NODE_DISTRIBUTION WHERE ATTRIBUTE_NAME = '{name}')
        FROM {model}.CONTENT WHERE NODE_TYPE = 26"""
    return fetch_rows(con, query)


def fetch_buckets(con, values, declaration):
    create_and_train(
        con,
        "m",
        f"x {declaration}, y TEXT DISCRETE PREDICT",
        "Naive_Bayes",
        {"x": values, "y": ["y"] * len(values)},
    )
    return fetch_histogram(con, "x")


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(
    ("type", "source_values", "expected"),
    [
        (
            "LONG",
            [" 7 ", "+8", "9.0", "1e3", "9007199254740993", None],
            [7, 8, 9, 1000, 9007199254740993, None],
        ),
        ("LONG", [1.0, float("nan"), -3.0], [1, None, -3]),
        ("LONG", [True, False], [1, 0]),
        ("DOUBLE", [Decimal("0.10"), Decimal("1234.57")], [0.1, 1234.57]),
        ("DOUBLE", ["-.5", "2"], [-0.5, 2.0]),
        ("TEXT", [1.0, 2.5, None], ["1", "2.5", None]),
        ("TEXT", ["01234", 7, None], ["01234", "7", None]),
        ("BOOLEAN", ["Yes", "no", "1", "FALSE"], [True, False, True, False]),
        (
            "DATE",
            ["03/14/2025", "2025-03-05T06:07:08"],
            [datetime(2025, 3, 14), datetime(2025, 3, 5, 6, 7, 8)],
        ),
        ("DATE", ["01/02/2025", "13/02/2025"], [datetime(2025, 2, 1), datetime(2025, 2, 13)]),
        ("DOUBLE", ["1,234.5", " ", "n/a"], [1234.5, None, None]),
        ("DATE", [date(1850, 1, 2)], [datetime(1850, 1, 2)]),
    ],
)
def test_values_take_the_declared_type(con, type, source_values, expected, repeats):
    load(con, f"x {type} DISCRETE", {"x": source_values * repeats})
    assert fetch_column(con, "SELECT x FROM s.CASES") == expected * repeats


@pytest.mark.parametrize(
    ("type", "valid", "invalid"),
    [
        ("LONG", "1", "1.5"),
        ("LONG", "1", "99999999999999999999"),
        ("LONG", 1.0, 1e30),
        ("DOUBLE", "1", "1,5"),
        ("DOUBLE", "1", "inf"),
        ("DOUBLE", 1.0, float("inf")),
        ("BOOLEAN", 1, 2),
        ("DATE", "1/1/2020", "02/30/2020"),
    ],
)
def test_a_value_that_cannot_take_its_type_fails_with_its_row(con, type, valid, invalid):
    with pytest.raises(dmxlite.DataError, match=rf"row 70,001, column \[x\]: .* is not a {type}"):
        load(con, f"x {type} DISCRETE", {"x": [valid] * 70_000 + [invalid]})


def test_a_date_in_a_frame_with_ambiguous_day_and_month_is_rejected(con):
    with pytest.raises(dmxlite.DataError, match=r"(?s)\[x\]: '01/02/2025' does not show .*in Python"):
        load(con, "x DATE DISCRETE", {"x": ["01/02/2025", "01/03/2025"]})


@pytest.mark.parametrize(
    "out_of_range",
    [
        pa.array([0, 2**31 - 1], pa.date32()),
        pa.array([0, 1 - 2**63], pa.timestamp("us")),
        pa.array([0, 2**62], pa.timestamp("s", "UTC")),
    ],
)
def test_a_date_outside_the_calendar_is_rejected(con, out_of_range):
    with pytest.raises(dmxlite.DataError, match="outside the years 1 to 9999"):
        load(con, "x DATE CONTINUOUS", {"x": out_of_range})
    with pytest.raises(dmxlite.DataError, match="outside the years 1 to 9999"):
        con.execute("SELECT * FROM data")


def test_times_come_back_in_pythons_own_types(con):
    types = {"a": pa.timestamp("ns"), "b": pa.duration("ns"), "c": pa.time64("ns")}
    con.register("t", {name: pa.array([2001], type) for name, type in types.items()})
    (row,) = fetch_rows(con, "SELECT * FROM t")
    assert row == (datetime(1970, 1, 1, microsecond=2), timedelta(microseconds=2), time(microsecond=2))
    assert list(map(type, row)) == [datetime, timedelta, time]


def test_half_precision_numbers_sort_and_group(con):
    con.register("t", {"x": np.array([2, 1, 2], np.float16)})
    assert fetch_rows(con, "SELECT x, COUNT(*) FROM t GROUP BY x ORDER BY x") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("kind", ["period[M]", "category"])
def test_a_period_is_the_date_on_which_it_starts(con, kind):
    months = pd.Series(pd.PeriodIndex(["2025-02", None], freq="M")).astype(kind)
    for frame in (pd.DataFrame({"x": months}), pd.DataFrame({"x": months, "y": 1}).set_index("x")):
        load(con, "x DATE DISCRETE", frame)
        assert fetch_column(con, "SELECT x FROM s.CASES") == [datetime(2025, 2, 1), None]


def test_an_interval_is_its_label(con):
    cut = pd.cut([1, np.nan, 7], [0, 5, 10])
    for values in (cut, pd.arrays.IntervalArray(cut)):
        load(con, "x TEXT DISCRETE", pd.DataFrame({"x": values}))
        labels = fetch_column(con, "SELECT x FROM s.CASES")
        assert [label and label.replace(".0", "") for label in labels] == ["(0, 5]", None, "(5, 10]"]


@pytest.mark.parametrize("one_column", [pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]])])
def test_a_single_column_is_not_a_frame(con, one_column):
    with pytest.raises(dmxlite.InterfaceError, match="is not a frame"):
        con.register("data", one_column)
    with pytest.raises(dmxlite.InterfaceError, match="is not a frame"):
        con.execute("SELECT * FROM @data", {"data": one_column})


def test_text_that_is_not_unicode_is_rejected(con):
    with pytest.raises(dmxlite.DataError, match=r"\[x\] holds text that is not valid Unicode"):
        load(con, "x TEXT DISCRETE", {"x": ["a", "\udc80"]})
    with pytest.raises(dmxlite.ProgrammingError, match="@x holds text that is not valid Unicode"):
        con.execute("SELECT @x", {"x": "\udc80"})


def test_states_come_in_order_of_appearance_and_ignore_case_and_trailing_blanks(con):
    values = ["b", "Missing", None, "B  ", " b", *["a"] * 70_000, "A", "late"]
    expected = [("Missing", 1), ("b", 2), ("Missing", 1), (" b", 1), ("a", 70_001), ("late", 1)]
    assert fetch_buckets(con, values, "TEXT DISCRETE") == expected
    assert (
        fetch_buckets(
            con, pd.Categorical(values, categories=["unused", *sorted(set(values) - {None})]), "TEXT DISCRETE"
        )
        == expected
    )


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda frame: pd.DataFrame(frame, dtype=object),
        lambda frame: pd.DataFrame(frame).convert_dtypes().set_index("n"),
        pl.DataFrame,
        lambda frame: pl.DataFrame(frame).cast({"t": pl.Categorical}),
        lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(7)),
        lambda frame: pa.table(frame).cast(
            pa.schema({"n": pa.int8(), "x": pa.float32(), "t": pa.string_view()})
        ),
        lambda frame: pa.table(frame).to_reader(),
    ],
)
def test_every_kind_of_frame_gives_the_same_model(con, convert):
    frame = {"n": [1, 2, None, 4] * 20, "x": [0.5, None, 1.5, 2.5] * 20, "t": ["p", "q", "q", None] * 20}
    results = []
    for source in (frame, convert(frame)):
        create_and_train(
            con, "m", "n LONG DISCRETE, x DOUBLE DISCRETIZED, t TEXT DISCRETE PREDICT", "Naive_Bayes", source
        )
        results.append(
            (
                fetch_content(con, "m"),
                fetch_rows(con, "SELECT t, c.x, c.t FROM m NATURAL PREDICTION JOIN m_data c"),
            )
        )
    assert results[0] == results[1]


def test_changing_a_frame_later_does_not_modify_the_cases(con):
    numbers = np.arange(5.0)
    load(con, "x DOUBLE CONTINUOUS", {"x": numbers})
    numbers[:] = -1
    assert fetch_column(con, "SELECT x FROM s.CASES") == [0, 1, 2, 3, 4]


def test_equal_areas_fills_buckets_equally_with_inclusive_lower_edges(con):
    assert fetch_buckets(con, [*range(100, 0, -1), None], "LONG DISCRETIZED(EQUAL_AREAS, 4)") == [
        ("Missing", 1), ("< 26", 25), ("26 - 51", 25), ("51 - 76", 25), (">= 76", 25),
    ]  # fmt: skip
    assert fetch_buckets(con, list("dcBAbacD"), "TEXT DISCRETIZED(EQUAL_AREAS, 2)")[1:] == [
        ("< c", 4),
        (">= c", 4),
    ]
    assert fetch_buckets(con, [0.0] * 90 + [1.0, 2.0] * 5, "DOUBLE DISCRETIZED")[1:] == [
        ("< 0.5", 90),
        ("0.5 - 1.5", 5),
        (">= 1.5", 5),
    ]
    assert fetch_buckets(con, [3, 3], "LONG DISCRETIZED")[1:] == [(">= 3", 2)]
    assert fetch_buckets(con, [None, None], "DOUBLE DISCRETIZED") == [("Missing", 2)]


@pytest.mark.parametrize("tie", [-1, 40, 99])
def test_a_common_value_leaves_the_other_buckets_even(con, tie):
    values = [number for number in range(81) if number != 40] + [tie] * 900
    counts = [count for _, count in fetch_buckets(con, values, "LONG DISCRETIZED(EQUAL_AREAS)")[1:]]
    assert sorted(counts) == [20, 20, 20, 20, 900]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("outliers", [[], [1e12]])
def test_unimodal_values_give_no_tiny_bucket(con, seed, outliers):
    values = [*np.random.default_rng(seed).normal(size=2000), *outliers]
    counts = [count for _, count in fetch_buckets(con, values, "DOUBLE DISCRETIZED(CLUSTERS)")[1:]]
    assert len(counts) == 5
    assert min(counts) > 100


def test_integers_that_are_equal_as_doubles_share_a_bucket(con):
    assert fetch_buckets(con, [2**62 + number for number in range(50)], "LONG DISCRETIZED")[1:] == [
        (f">= {2**62}", 50)
    ]


@pytest.mark.parametrize(
    "values",
    [
        [0.3, 0.1 + 0.2, 0.5] * 4,
        [0.3, 0.1 + 0.2] * 4,
        (1e12 + np.random.default_rng(0).normal(size=200)).tolist(),
    ],
)
def test_an_edge_between_close_values_prints_as_applied(con, values):
    _, *buckets = fetch_buckets(con, values, "DOUBLE DISCRETIZED(EQUAL_AREAS, 3)")
    edges = [float(label.split()[-1]) for label, _ in buckets[:-1]]
    counts = np.bincount(np.searchsorted(edges, values, side="right"), minlength=len(buckets))
    assert [count for _, count in buckets] == counts.tolist() and counts.all()
    assert len(buckets) == min(len({f"{number:.15g}" for number in values}), 3)


def test_buckets_of_many_sorted_cases_are_even_and_print_as_applied(con):
    values = np.sort(np.random.default_rng(0).lognormal(size=250_000))
    _, *buckets = fetch_buckets(con, values, "DOUBLE DISCRETIZED(EQUAL_AREAS)")
    edges = [float(label.split()[-1]) for label, _ in buckets[:-1]]
    assert [count for _, count in buckets] == np.bincount(
        np.searchsorted(edges, values, side="right")
    ).tolist()
    assert [count for _, count in buckets] == pytest.approx([50_000] * 5, rel=0.02)
    listed = fetch_rows(con, "SELECT DISTINCT RangeMin(x), RangeMax(x) FROM m")
    assert (listed[1][0], listed[-1][1]) == (values[0], values[-1])


@pytest.mark.parametrize("method", ["CLUSTERS", "AUTOMATIC"])
def test_separated_clusters_become_buckets(con, method):
    random = np.random.default_rng(0)
    values = np.concatenate(
        [random.normal(mean, 1, size) for mean, size in ((0, 700), (30, 100), (100, 200))]
    )
    assert [count for _, count in fetch_buckets(con, values, f"DOUBLE DISCRETIZED({method}, 3)")] == [
        0,
        700,
        100,
        200,
    ]


def test_maximum_states_keeps_the_most_frequent_but_all_of_a_target(con):
    letters = list("abbcccdddd")
    result = create_and_train(
        con,
        "m",
        "x TEXT DISCRETE, y TEXT DISCRETE PREDICT",
        "Naive_Bayes(MAXIMUM_STATES = 2)",
        {"x": letters, "y": letters},
    )
    assert fetch_histogram(con, "x") == [("Missing", 3), ("c", 3), ("d", 4)]
    assert len(fetch_histogram(con, "y")) == 5
    assert "2 states into Missing" in result.notices[0]
    assert not con.execute("SELECT y FROM m NATURAL PREDICTION JOIN (SELECT 'a' AS x) t").notices


@pytest.mark.parametrize(
    ("clause", "size"),
    [
        ("30 PERCENT", 42_002),
        ("0.5 PERCENT", 700),
        ("30 PERCENT OR 5000 CASES", 5000),
        ("1 CASES OR 1 PERCENT", 1),
    ],
)
def test_the_holdout_has_its_exact_size(con, clause, size):
    load(con, "k LONG KEY", {"k": np.arange(140_009)}, f"WITH HOLDOUT ({clause})")
    assert fetch_value(con, "SELECT COUNT(*) FROM s.CASES WHERE IsTestCase()") == size
    assert fetch_value(con, "SELECT HOLDOUT_ACTUAL_SIZE FROM $SYSTEM.DMSCHEMA_MINING_STRUCTURES") == size


def test_the_holdout_is_repeatable_and_unbiased_on_sorted_data(con):
    def fetch_test_keys(options=""):
        load(con, "k LONG KEY", {"k": np.arange(100_000)}, f"WITH HOLDOUT (30 PERCENT) {options}")
        return np.array(fetch_column(con, "SELECT k FROM s.CASES WHERE IsTestCase()"))

    first, other = fetch_test_keys(), fetch_test_keys("REPEATABLE(5)")
    assert np.array_equal(first, fetch_test_keys())
    assert len(np.intersect1d(first, other)) == pytest.approx(9000, rel=0.05)
    for groups in (first // 10_000, first % 10):
        assert np.bincount(groups) == pytest.approx([3000] * 10, rel=0.06)


def test_states_and_buckets_come_from_training_cases_only(con):
    columns = "k LONG KEY, x LONG DISCRETIZED, t TEXT DISCRETE, y TEXT DISCRETE PREDICT"
    frame = {"k": np.arange(100), "x": np.arange(100), "t": np.array(["seen"] * 100), "y": ["y"] * 100}
    create_and_train(con, "m", columns, "Naive_Bayes", frame, "WITH HOLDOUT (30 PERCENT)")
    before, test_keys = (
        fetch_content(con, "m"),
        fetch_column(con, "SELECT k FROM m_Structure.CASES WHERE IsTestCase()"),
    )
    frame["x"][test_keys], frame["t"][test_keys] = 10**6, "test"
    create_and_train(con, "m", columns, "Naive_Bayes", frame, "WITH HOLDOUT (30 PERCENT)")
    assert fetch_content(con, "m") == before
    assert before["0"]["NODE_SUPPORT"] == 70


@pytest.mark.parametrize(
    ("algorithm", "declaration"),
    [("Naive_Bayes", "DOUBLE DISCRETIZED"), ("Linear_Regression", "DOUBLE CONTINUOUS")],
)
def test_feature_selection_keeps_the_informative_inputs(con, algorithm, declaration):
    inputs = np.random.default_rng(0).normal(size=(30, 2000))
    frame = {f"x{index}": values for index, values in enumerate(inputs)} | {"y": inputs[7] - inputs[22]}
    columns = ", ".join(f"{name} {declaration}" for name in frame) + " PREDICT_ONLY"
    result = create_and_train(con, "m", columns, f"{algorithm}(MAXIMUM_INPUT_ATTRIBUTES = 2)", frame)
    assert "left out 28 inputs" in result.notices[0]
    used = fetch_column(con, "SELECT FLATTENED (SELECT ATTRIBUTE_NAME FROM NODE_DISTRIBUTION) FROM m.CONTENT")
    assert set(used) - {None, ""} == {"x7", "x22", "y"}


def test_a_dropped_target_is_predicted_from_its_overall_distribution(con):
    frame = {"x": list("ab" * 50), "varied": list("pq" * 50), "rare": ["no"] * 97 + ["yes"] * 3}
    columns = "x TEXT DISCRETE, varied TEXT DISCRETE PREDICT_ONLY, rare TEXT DISCRETE PREDICT_ONLY"
    create_and_train(con, "m", columns, "Naive_Bayes(MAXIMUM_OUTPUT_ATTRIBUTES = 1)", frame)
    assert fetch_column(con, "SELECT NODE_CAPTION FROM m.CONTENT WHERE NODE_TYPE = 9") == ["varied"]
    query = "SELECT rare, PredictProbability(rare) FROM m NATURAL PREDICTION JOIN (SELECT 'b' AS x) t"
    assert fetch_rows(con, query) == [("no", 98 / 103)]


def test_an_alias_of_the_target_is_not_its_input(con):
    load(
        con,
        "k LONG KEY, a TEXT DISCRETE, y TEXT DISCRETE",
        {"k": range(40), "a": list("aabb" * 10), "y": list("pq" * 20)},
    )
    con.execute(
        "ALTER MINING STRUCTURE s ADD MINING MODEL m (k, a, y AS z, y PREDICT) USING Naive_Bayes; INSERT INTO m"
    )
    assert fetch_column(con, "SELECT ATTRIBUTE_NAME FROM m.CONTENT WHERE NODE_TYPE = 10") == ["a"]


def test_shape_matches_rows_in_any_order_over_several_blocks(con):
    random = np.random.default_rng(0)
    parents, links = random.permutation(70_000), random.integers(-50, 70_000, 150_000)
    con.register("parents", {"k": parents})
    con.register("lines", {"k": links.astype(str), "n": np.arange(len(links))})
    result = con.execute(
        """CREATE MINING STRUCTURE s (k LONG KEY, t TABLE (n LONG KEY));
        INSERT INTO s FROM SHAPE {parents} APPEND ({lines} RELATE k TO k) AS t"""
    )
    assert result.notices == [f"left out {(links < 0).sum()} rows of [t] with no parent"]
    expected = {key: [] for key in parents.tolist()}
    for number, key in enumerate(links.tolist()):
        expected.get(key, []).append({"n": number})
    assert fetch_rows(con, "SELECT * FROM s.CASES") == list(expected.items())


def test_too_many_target_states_are_rejected(con):
    with pytest.raises(dmxlite.DataError, match="2,001 states"):
        create_and_train(
            con,
            "m",
            "x LONG DISCRETE, y LONG DISCRETE PREDICT",
            "Naive_Bayes",
            {"x": [0] * 2001, "y": range(2001)},
        )
