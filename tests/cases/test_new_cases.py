"""The notices and errors of a PREDICTION JOIN whose cases do not match the model."""

from datetime import datetime

import pytest

import dmxlite

MONTHS = [datetime(2020 + index // 12, index % 12 + 1, 1) for index in range(24)]
PERIODS = list(range(101, 125))


@pytest.mark.parametrize(
    ("times", "start", "expected_notice"),
    [
        (MONTHS, "'2022-01-01'", None),
        (MONTHS, "1", None),
        (MONTHS, "'2022-03-01'", "start at 2022-03-01 and the training data ends at 2021-12-01"),
        (MONTHS, "'2019-01-01'", "start at 2019-01-01 and the training data ends at 2021-12-01"),
        (PERIODS, "125", None),
        (PERIODS, "1", None),
        (PERIODS, "124", "start at 124 and the training data ends at 124"),
    ],
)
def test_times_that_do_not_follow_the_history_get_a_notice(con, times, start, expected_notice):
    con.register("sales", {"Period": times, "Units": [index * 1.5 + index % 3 for index in range(24)]})
    con.execute("CREATE MINING MODEL m PREDICT Units FROM sales USING Time_Series")
    notices = con.execute(
        "SELECT PredictTimeSeries(Units, 2) FROM m "
        f"NATURAL PREDICTION JOIN (SELECT {start} AS Period, 40 AS Units) AS t"
    ).notices
    assert [expected_notice in notice for notice in notices] == ([True] if expected_notice else [])


def test_a_value_in_place_of_a_table_is_shown_the_nested_form(con):
    con.register("baskets", {"Id": [1, 2, 3], "Items": [["tea", "milk"], ["tea", "milk"], ["tea"]]})
    con.execute("CREATE MINING MODEL m PREDICT Items FROM baskets USING Association_Rules")
    with pytest.raises(dmxlite.ProgrammingError, match=r"\(SELECT \(SELECT \.\.\. AS .* AS \[Items\]\)"):
        con.execute("SELECT Predict(Items, 1) FROM m NATURAL PREDICTION JOIN (SELECT 'tea' AS Items) AS t")
