"""What other processes do to a catalog file in test_sharing.py and test_failures.py: `job path ...`."""

import multiprocessing
import sys
import time

import numpy as np

import dmxlite


def retrain(path, completed_generation):
    """Generation n has 30,000 + n cases."""
    with dmxlite.connect(path) as con:
        while True:
            ids = np.arange(30_000 + completed_generation.value + 1)
            con.register("cases", {"Id": ids, "x": ids % 7, "y": ids % 3, "z": ids * 0.5})
            con.execute("INSERT OR REPLACE INTO s FROM cases")
            completed_generation.value += 1


def kill_trainers(path):
    """For each `generation seconds` on standard input, kill a trainer and print its last generation."""
    processes = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")
    with dmxlite.connect() as warm:  # so that each child starts with its modules loaded
        warm.register("cases", {"x": [1, 2], "y": [1, 2]})
        warm.execute("CREATE MINING MODEL m (x LONG DISCRETE, y LONG DISCRETE PREDICT) USING Naive_Bayes")
        warm.execute("INSERT INTO m FROM cases")
    for line in sys.stdin:
        generation, seconds = line.split()
        completed_generation = processes.RawValue("i", int(generation))
        child = processes.Process(target=retrain, args=(path, completed_generation))
        child.start()
        while completed_generation.value == int(generation) and child.is_alive():
            time.sleep(0.001)
        time.sleep(float(seconds))
        assert child.is_alive()
        child.kill()
        child.join()
        print(completed_generation.value, flush=True)


def create_models(path, prefix):
    print("ready", flush=True)
    sys.stdin.readline()
    with dmxlite.connect(path) as con:
        for number in range(15):
            name = f"{prefix}{number}"
            con.execute(
                f"CREATE MINING MODEL {name} (x LONG DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes;"
                f"INSERT INTO {name} (x, y) VALUES (1, '{name}')"
            )


if __name__ == "__main__":
    {"kill": kill_trainers, "create": create_models}[sys.argv[1]](*sys.argv[2:])
