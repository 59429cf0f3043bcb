"""Several processes, connections and threads on one catalog."""

import os
import random
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import dmxlite
from dmxlite.storage import database
from support.queries import fetch_value
from support.stored_models import generate_shop_cases, list_names, open_shop

SUPPORT = "SELECT NODE_SUPPORT FROM {}.CONTENT WHERE NODE_TYPE = 1"


def start(*arguments):
    command = [sys.executable, Path(__file__).with_name("processes.py"), *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def test_killed_at_50_random_moments_the_file_holds_the_state_before_or_after(tmp_path):
    path, moments = tmp_path / "a.dmdb", random.Random(5)
    with dmxlite.connect(path) as con:
        con.execute(
            "CREATE MINING STRUCTURE s (Id LONG KEY, x LONG DISCRETE, y LONG DISCRETE, z DOUBLE CONTINUOUS);"
            "ALTER MINING STRUCTURE s ADD MINING MODEL a (Id, x, y PREDICT) USING Naive_Bayes;"
            "ALTER MINING STRUCTURE s ADD MINING MODEL b (Id, y, x PREDICT) USING Naive_Bayes"
        )
    generation = kills = while_saving = 0
    with start("kill", path) as killer:
        while kills < 50 or (not while_saving and kills < 200):
            print(generation, moments.uniform(0, 0.04), file=killer.stdin)
            done = int(killer.stdout.readline())
            kills, while_saving = kills + 1, while_saving + os.path.exists(f"{path}-journal")
            with dmxlite.connect(path) as con:
                size = fetch_value(con, "SELECT COUNT(*) FROM s.CASES")
                assert fetch_value(con, SUPPORT.format("a")) == fetch_value(con, SUPPORT.format("b")) == size
            generation = size - 30_000
            assert generation in (done, done + 1)
    assert while_saving
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert file.execute("SELECT COUNT(DISTINCT part) FROM parts").fetchone() == (4,)


def test_two_processes_that_start_on_one_new_file_lose_no_statement(tmp_path):
    path = tmp_path / "a.dmdb"
    with start("create", path, "a") as one, start("create", path, "b") as other:
        assert [one.stdout.readline(), other.stdout.readline()] == ["ready\n"] * 2
        for process in (one, other):
            print(file=process.stdin)
    assert (one.returncode, other.returncode) == (0, 0)
    with dmxlite.connect(path) as con:
        assert sorted(list_names(con)) == sorted(
            f"{prefix}{number}" for prefix in "ab" for number in range(15)
        )
        assert [fetch_value(con, f"SELECT y FROM {name}") for name in list_names(con)] == list_names(con)


@pytest.mark.parametrize("file", [None, "a.dmdb"])
def test_queries_do_not_wait_for_training_and_see_the_state_before_it(tmp_path, file):
    training, answered = threading.Event(), threading.Event()

    def wait_for_query(progress):
        training.set()
        assert answered.wait(30)

    with open_shop(file and tmp_path / file) as con, ThreadPoolExecutor(1) as pool:
        con.register("shop", generate_shop_cases(60))
        con.progress = wait_for_query
        job = pool.submit(con.execute, "INSERT OR REPLACE INTO s FROM shop")
        assert training.wait(30)
        try:
            assert fetch_value(con, SUPPORT.format("m")) == 40
            if file:
                with dmxlite.connect(tmp_path / file) as other:
                    other.add_source("here", tmp_path)
                    assert fetch_value(other, SUPPORT.format("m")) == 40
        finally:
            answered.set()
        job.result()
        assert fetch_value(con, SUPPORT.format("m")) == 60


def test_readers_see_only_committed_states_while_two_connections_retrain(tmp_path):
    path = tmp_path / "a.dmdb"

    def retrain(con):
        for size in range(41, 56):
            con.execute("INSERT OR REPLACE INTO s FROM @rows", {"rows": generate_shop_cases(size)})

    def query(con, jobs):
        while not all(job.done() for job in jobs):
            assert 40 <= fetch_value(con, SUPPORT.format("m")) < 56
            assert 40 <= fetch_value(con, "SELECT COUNT(*) FROM s.CASES") < 56

    with open_shop(path) as one, dmxlite.connect(path) as other, ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(retrain, con) for con in (one, other)]
        for job in [pool.submit(query, con, writers) for con in (one, other)] + writers:
            job.result()
        assert fetch_value(one, SUPPORT.format("m")) == fetch_value(other, SUPPORT.format("m")) == 55


def test_a_query_retries_when_its_model_is_replaced_before_it_is_loaded(tmp_path, monkeypatch):
    with open_shop(tmp_path / "a.dmdb") as other, dmxlite.connect(tmp_path / "a.dmdb") as con:
        snapshot = con._get_store().get_snapshot

        def get_stale_snapshot():
            monkeypatch.undo()
            catalog = snapshot()
            other.execute("INSERT OR REPLACE INTO s FROM @rows", {"rows": generate_shop_cases(60)})
            return catalog

        monkeypatch.setattr(con._get_store(), "get_snapshot", get_stale_snapshot)
        assert fetch_value(con, SUPPORT.format("m")) == 60


def test_a_writer_gives_up_on_a_lock_that_is_never_released(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0)
    with open_shop(tmp_path / "a.dmdb") as con:
        with closing(sqlite3.connect(tmp_path / "a.dmdb")) as holder:
            holder.execute("BEGIN IMMEDIATE")
            with pytest.raises(dmxlite.OperationalError, match="locked"):
                con.execute("DROP MINING MODEL m")
        assert list_names(con) == ["m"]


def test_a_connection_follows_a_replaced_file(tmp_path):
    with open_shop(tmp_path / "a.dmdb") as con, open_shop(size=60) as other:
        other.execute("EXPORT MINING STRUCTURE s TO @file", {"file": tmp_path / "b.dmdb"})
        (tmp_path / "b.dmdb").replace(tmp_path / "a.dmdb")
        assert fetch_value(con, SUPPORT.format("m")) == 60
