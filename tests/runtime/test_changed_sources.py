"""A source that changes under a cluster is detected, and polling leaves the client usable."""

import time
from functools import partial

import distributed
import pytest

import dmxlite
from dmxlite.runtime.dask_backend import DaskCluster

pytestmark = pytest.mark.xdist_group("cluster")
TRAIN_MODEL = """CREATE MINING MODEL m (a TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes;
    INSERT INTO m FROM @file"""


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, "processes": False}
    with (
        distributed.LocalCluster(protocol="tcp://", n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def source_path(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("a,y\np,u\nq,v\n")
    return path


def test_a_file_that_changed_after_reopening_stops_training(client, source_path, tmp_path):
    with dmxlite.connect(tmp_path / "c.dmdb", cluster=client) as con:
        con.execute(TRAIN_MODEL, {"file": source_path})
    with dmxlite.connect(tmp_path / "c.dmdb", cluster=client) as con:
        con.execute("SELECT INTO unchanged USING Naive_Bayes FROM m")
    source_path.write_text("a,y\np,v\nq,u\n")
    with dmxlite.connect(tmp_path / "c.dmdb") as con, pytest.raises(dmxlite.DataError, match="has changed"):
        con.execute("SELECT INTO changed USING Naive_Bayes FROM m")


def test_a_read_task_that_runs_again_rejects_a_changed_file(client, source_path, monkeypatch):
    tasks, submit = [], DaskCluster.submit

    def record_task(cluster, function, *inputs):
        tasks.append(function)
        return submit(cluster, function, *inputs)

    monkeypatch.setattr(DaskCluster, "submit", record_task)
    with dmxlite.connect(cluster=client) as con:
        con.execute(TRAIN_MODEL, {"file": source_path})
    source_path.write_text("a,y\np,w\n")
    cluster = DaskCluster(client)
    with pytest.raises(dmxlite.DataError, match="has changed"):
        cluster.get_result(cluster.submit(tasks[0]))


def test_polling_never_gives_a_gather_a_timeout(client, monkeypatch):
    timeouts, get_result = [], distributed.Future.result

    def record_timeout(future, timeout=None):
        timeouts.append(timeout)
        return get_result(future, timeout)

    monkeypatch.setattr(distributed.Future, "result", record_timeout)
    monkeypatch.setattr("dmxlite.runtime.dask_backend._POLL_INTERVAL_SECONDS", 0.01)
    cluster = DaskCluster(client)
    cluster.get_result(cluster.submit(partial(time.sleep, 0.1)))
    assert timeouts == [None]
