"""Training and scoring on two worker processes give what one machine gives."""

import os
import signal
import subprocess
import sys

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import dmxlite
from dmxlite.algorithms.registry import find_algorithm
from support.example_models import (
    ALGORITHM_NAMES,
    build_example_columns,
    build_prediction_query,
    generate_example_cases,
)
from support.queries import fetch_rows, fetch_value

pytestmark = pytest.mark.xdist_group("cluster")
CONTENT = "SELECT FLATTENED NODE_UNIQUE_NAME, NODE_CAPTION, NODE_SUPPORT, NODE_DISTRIBUTION FROM m.CONTENT"
BAYES = (
    "CREATE MINING MODEL m (a TEXT DISCRETE, n LONG DISCRETIZED, y TEXT DISCRETE PREDICT) USING Naive_Bayes"
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, random, size = tmp_path_factory.mktemp("cluster"), np.random.default_rng(0), 4000
    pyarrow.parquet.write_table(
        pa.table(generate_example_cases(1500)), directory / "example.parquet", row_group_size=200
    )
    letters = random.choice(["p", 'say "q",\nthen r', "s"], size)
    flat = pa.table(
        {"a": letters, "n": np.arange(size), "y": np.where(random.random(size) < 0.7, letters, "p")}
    )
    pyarrow.parquet.write_table(flat, directory / "flat.parquet", row_group_size=500)
    pyarrow.csv.write_csv(flat, directory / "text.csv")
    links = random.integers(-20, size, 3 * size)
    lines = pa.table({"n": links.astype(str), "item": random.choice(list("uvwxyz"), len(links))})
    pyarrow.parquet.write_table(lines, directory / "lines.parquet", row_group_size=1000)
    return directory


def run_locally_and_on_cluster(client, directory, script, queries):
    """Per machine and cluster: the script's notices, then each query's rows and notices."""
    outcomes = []
    for cluster in (None, client):
        with dmxlite.connect(cluster=cluster) as con:
            con.add_source("files", directory)
            con.register("frame", pyarrow.parquet.read_table(directory / "flat.parquet"))
            notices = con.execute(script.replace("DIRECTORY", directory.as_posix())).notices
            results = (con.execute(query.replace("DIRECTORY", directory.as_posix())) for query in queries)
            outcomes.append((notices, [(result.fetchall(), result.notices) for result in results]))
    return outcomes


def to_approx(cell):
    if isinstance(cell, list | tuple):
        return type(cell)(map(to_approx, cell))
    if isinstance(cell, dict):
        return {name: to_approx(item) for name, item in cell.items()}
    return Near(cell) if isinstance(cell, float | str) else cell


class Near:
    """Equal to a number, or to a number's text, that differs only by rounding."""

    def __init__(self, expected):
        self.expected = expected

    def __eq__(self, other):
        try:
            return other == self.expected or float(other) == pytest.approx(
                float(self.expected), rel=1e-6, abs=1e-8
            )
        except TypeError, ValueError:
            return False

    def __repr__(self):
        return repr(self.expected)


@pytest.mark.parametrize("algorithm", ALGORITHM_NAMES)
def test_each_algorithm_gives_the_single_machine_model(client, directory, algorithm):
    source = "'DIRECTORY/example.parquet'"
    script = f"CREATE MINING MODEL m ({build_example_columns(find_algorithm(algorithm))}) USING {algorithm}; INSERT INTO m FROM {source}"
    alone, together = run_locally_and_on_cluster(
        client,
        directory,
        script,
        [CONTENT, build_prediction_query(algorithm).replace("JOIN example", f"JOIN {source}")],
    )
    assert together == to_approx(alone)


@pytest.mark.parametrize(
    "source",
    [
        "'DIRECTORY/text.csv'",
        "frame",
        "OPENQUERY(files, 'SELECT item AS a, CAST(n AS int) AS n, item AS y FROM lines')",
    ],
)
def test_sources_holdouts_filters_and_accuracy(client, directory, source):
    script = f"{BAYES} WITH HOLDOUT (25 PERCENT), FILTER(n <> 0); INSERT INTO m FROM {source}"
    queries = [
        CONTENT,
        "SELECT * FROM m_Structure.CASES WHERE IsTestCase()",
        "CALL Evaluate(m)",
        "CALL SystemGetCrossValidationResults(m_Structure, 2, 0, 'y')",
    ]
    alone, together = run_locally_and_on_cluster(client, directory, script, queries)
    assert together == to_approx(alone)


def test_shape_is_a_shuffle_that_keeps_order_and_counts_orphans(client, directory):
    shape = "SHAPE {'DIRECTORY/flat.parquet'} APPEND ({'DIRECTORY/lines.parquet'} RELATE n TO n) AS Items"
    script = f"""CREATE MINING MODEL m (n LONG KEY, y TEXT DISCRETE PREDICT, Items TABLE (item TEXT KEY)) USING Naive_Bayes;
        INSERT INTO m FROM {shape}"""
    queries = [
        "SELECT * FROM m_Structure.CASES",
        f"SELECT t.n, t.Items, PredictProbability(y) FROM m NATURAL PREDICTION JOIN {shape} AS t",
    ]
    alone, together = run_locally_and_on_cluster(client, directory, script, queries)
    assert together == alone
    assert "no parent" in alone[0][0]


def test_scoring_counts_unseen_states_and_groups(client, directory):
    script = f"{BAYES}; INSERT INTO m (a, n, y) VALUES ('p', 1, 'p'), ('s', 2, 's')"
    query = "SELECT y, COUNT(*) FROM m NATURAL PREDICTION JOIN 'DIRECTORY/flat.parquet' AS t GROUP BY y"
    alone, together = run_locally_and_on_cluster(client, directory, script, [query])
    assert together == alone
    assert "did not see" in alone[1][0][1][0]


def test_workers_read_files_themselves(client, directory, monkeypatch):
    from dmxlite.executor import distribute

    monkeypatch.setattr(distribute, "_SENT_AT_ONCE", None)
    for name in ("flat.parquet", "text.csv"):
        with dmxlite.connect(cluster=client) as con:
            con.execute(f"{BAYES}; INSERT INTO m FROM @file", {"file": directory / name})
            assert fetch_value(con, "SELECT TOP 1 NODE_SUPPORT FROM m.CONTENT") == 4000


def test_a_large_csv_is_read_in_parts_with_its_notices_added_up(client, tmp_path, monkeypatch):
    from dmxlite.executor import distribute

    monkeypatch.setattr(distribute, "_SENT_AT_ONCE", None)
    lines = (
        f'"two\nlines, {"x" * 150}{n % 3}";{"NA" if n % 1000 == 0 else n};p\n' + ";;\n" * (n % 9000 == 0)
        for n in range(40_000)
    )
    text = "A title\na;n;y\n" + "".join(lines)
    (tmp_path / "one.csv").write_text(text)
    (tmp_path / "two.csv").write_text(text[: text.index(";500;")] + ";500;q\n")
    pyarrow.parquet.write_table(pa.table({"a": ["z"]}), tmp_path / "flat.parquet")
    alone, together = run_locally_and_on_cluster(
        client, tmp_path, f"{BAYES}; INSERT INTO m FROM 'DIRECTORY/*.csv'", [CONTENT]
    )
    assert (sorted(together[0]), together[1]) == (sorted(alone[0]), alone[1])
    assert "'one.csv': left out 5 blank rows" in together[0]


def test_a_faulty_line_in_a_later_part_is_reported_with_its_number(client, tmp_path):
    (tmp_path / "bad.csv").write_text("a,n,y\n" + f"{'p' * 200},1,p\n" * 30_000 + "p,1\n")
    with dmxlite.connect(cluster=client) as con, pytest.raises(dmxlite.DataError, match="line 30,002"):
        con.execute(f"{BAYES}; INSERT INTO m FROM @file", {"file": tmp_path / "bad.csv"})


def test_a_bad_value_on_a_worker_is_reported_with_its_row(client, tmp_path):
    table = pa.table({"a": ["p"] * 900, "n": ["1"] * 899 + ["many"], "y": ["p"] * 900})
    pyarrow.parquet.write_table(table, tmp_path / "bad.parquet", row_group_size=100)
    with (
        dmxlite.connect(cluster=client) as con,
        pytest.raises(dmxlite.DataError, match=r"row 900, column \[n\]"),
    ):
        con.execute(f"{BAYES}; INSERT INTO m FROM @file", {"file": tmp_path / "bad.parquet"})


def test_the_catalog_keeps_the_binding_of_a_file_and_the_cases_of_a_frame(client, directory, tmp_path):
    count = "SELECT COUNT(*) FROM {}_Structure.CASES".format
    with dmxlite.connect(tmp_path / "c.dmdb", cluster=client.scheduler.address) as con:
        con.register("frame", pyarrow.parquet.read_table(directory / "flat.parquet"))
        con.execute(f"{BAYES}; INSERT INTO m FROM @file", {"file": directory / "flat.parquet"})
        con.execute(f"{BAYES.replace('MODEL m', 'MODEL f')}; INSERT INTO f FROM frame")
        before = fetch_rows(con, CONTENT)
    with dmxlite.connect(tmp_path / "c.dmdb") as con:
        assert fetch_rows(con, CONTENT) == before
        assert fetch_value(con, count("f")) == 4000
        with pytest.raises(dmxlite.Error, match="holds no cases"):
            con.execute(count("m"))
        con.execute("INSERT INTO MINING STRUCTURE m_Structure")
        assert (fetch_value(con, count("m")), fetch_rows(con, CONTENT)) == (4000, before)


def test_a_worker_killed_during_training_costs_time_and_not_the_result(client, directory):
    script = "CREATE MINING MODEL m (a TEXT DISCRETE, n LONG CONTINUOUS, y TEXT DISCRETE PREDICT) USING Decision_Trees; INSERT INTO m FROM @file"
    victims = list(client.run(os.getpid).values())[:1]

    def kill_once(progress):
        if victims and progress.task.startswith("training") and progress.fraction is not None:
            os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

    results = []
    for options in ({}, {"cluster": client, "progress": kill_once}):
        with dmxlite.connect(**options) as con:
            con.execute(script, {"file": directory / "flat.parquet"})
            results.append(fetch_rows(con, CONTENT))
    assert not victims
    assert results[1] == to_approx(results[0])


def test_without_a_cluster_dask_is_never_imported():
    program = f"""import sys, dmxlite
dmxlite.connect().execute("{BAYES}; INSERT INTO m (a, n, y) VALUES ('p', 1, 'p'); SELECT y FROM m")
sys.exit(bool({{'dask', 'distributed'}} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_command_line_takes_an_address(client, directory):
    script = f"{BAYES}; INSERT INTO m FROM 'flat.parquet'; SELECT TOP 1 NODE_SUPPORT FROM m.CONTENT"
    command = [sys.executable, "-m", "dmxlite", "--cluster", client.scheduler.address, "--csv", "-c", script]
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    finished = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert (finished.returncode, float(finished.stdout.split()[-1])) == (0, 4000)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_an_invalid_cluster_argument_is_rejected():
    with pytest.raises(dmxlite.InterfaceError, match="distributed.Client"):
        dmxlite.connect(cluster=7)


def test_sampled_buckets_do_not_depend_on_the_partitioning(client, directory):
    random, size = np.random.default_rng(0), 150_000
    cases = pa.table({"x": random.lognormal(size=size), "y": random.choice(["p", "q"], size)})
    pyarrow.parquet.write_table(cases, directory / "sampled.parquet", row_group_size=40_000)
    script = """CREATE MINING MODEL m (x DOUBLE DISCRETIZED, y TEXT DISCRETE PREDICT) USING Naive_Bayes;
        INSERT INTO m FROM 'DIRECTORY/sampled.parquet'"""
    alone, spread = run_locally_and_on_cluster(
        client, directory, script, ["SELECT DISTINCT RangeMin(x), RangeMax(x) FROM m"]
    )
    assert spread == alone


def test_repeated_keys_are_grouped_across_partitions(client, directory):
    script = """CREATE MINING MODEL m (n TEXT KEY, item TEXT DISCRETE PREDICT) USING Clustering
        (CLUSTER_COUNT = 1) WITH HOLDOUT (30 PERCENT); INSERT INTO m FROM 'DIRECTORY/lines.parquet'"""
    queries = [
        "SELECT n, IsTestCase() FROM m_Structure.CASES",
        "SELECT PartitionSize FROM (CALL SystemGetCrossValidationResults(m, 3, 0, 'item')) AS r",
    ]
    local, remote = run_locally_and_on_cluster(client, directory, script, queries)
    assert remote == local
    sides = set(remote[1][0][0])
    assert len(sides) == len({key for key, _ in sides})


def test_shape_matches_text_keys_as_equality_does(client):
    keys = [f"key é{index}" for index in range(40)]
    frames = {"parents": {"K": keys}, "children": {"K": [f"KEY E\u0301{index} " for index in range(40)]}}
    with dmxlite.connect(cluster=client) as con:
        con.execute("CREATE MINING STRUCTURE s (K TEXT KEY, T TABLE (K TEXT KEY))")
        con.execute("INSERT INTO s FROM SHAPE {@parents} APPEND ({@children} RELATE K TO K) AS T", frames)
        assert [len(table) for (table,) in fetch_rows(con, "SELECT T FROM s.CASES")] == [1] * 40


def test_workers_convert_to_the_trained_time_zone(client, tmp_path):
    seconds = 1_700_000_000 + 60 * np.arange(200)
    for name, time_zone in (("training", "Europe/Berlin"), ("scoring", "Asia/Tokyo")):
        cases = {"At": pa.array(seconds, pa.timestamp("s", time_zone)), "y": ["early"] * 100 + ["late"] * 100}
        pyarrow.parquet.write_table(pa.table(cases), tmp_path / f"{name}.parquet", row_group_size=50)
    with dmxlite.connect(cluster=client) as con:
        con.execute(
            "CREATE MINING MODEL m (At DATE CONTINUOUS, y TEXT DISCRETE PREDICT) USING Decision_Trees"
        )
        con.execute("INSERT INTO m FROM @path", {"path": tmp_path / "training.parquet"})
        query = "SELECT COUNT(*) FROM m NATURAL PREDICTION JOIN @path AS t WHERE y = t.y"
        assert fetch_value(con, query, {"path": tmp_path / "scoring.parquet"}) == 200
