"""The command line and the report of the speed benchmarks. No test asserts on a measured time."""

import json
from pathlib import Path

import pytest

from benchmarks.__main__ import main
from benchmarks.report import format_header, format_rows


def make_measurement(seconds, size=1000, peers=None):
    return {
        "job": "Job",
        "size": size,
        "metric": "RMSE",
        "input_bytes": 2e6,
        "extra_bytes": 5e6,
        "dmxlite": {"seconds": seconds, "score": 1.5},
        "peers": peers or {},
        "goals": dict.fromkeys(peers or {}, 2),
    }


def test_row_reports_a_missed_goal():
    measurement = make_measurement(0.5, peers={"Peer": {"seconds": 0.75, "score": 1.25}})
    assert format_rows(measurement) == [
        "| Job | 1,000 | 500 ms | Peer | 750 ms | 1.50x | 2x **missed** | RMSE 1.5 / 1.25 | 5 / 2 |"
    ]


def test_baseline_is_matched_by_job_and_size():
    baselines = [make_measurement(9, size=10), make_measurement(2)]
    (matched,) = format_rows(make_measurement(0.5), baselines)
    (unmatched,) = format_rows(make_measurement(0.5, size=7), baselines)
    assert matched.endswith("| 2 s | 4.0x | 1.5 | 5 |")
    assert unmatched.endswith("| 5 / 2 |  |  |  |  |")
    assert matched.count("|") == unmatched.count("|") == format_header(has_baseline=True)[0].count("|")


def test_no_peers_saves_only_dmxlite_and_compares_with_a_baseline(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    job, path = "GROUP BY over a frame", tmp_path / "run.json"
    path.write_text(json.dumps({"speed": [make_measurement(123, size=50) | {"job": job}]}))
    assert main([job, "--size", "50", "--no-peers", "--compare", str(path), "--json", str(path)]) == 0
    (measurement,) = json.loads(path.read_text())["speed"]
    assert (measurement["job"], measurement["size"], measurement["peers"]) == (job, 50, {})
    assert "| 123 s |" in capsys.readouterr().out


def test_compare_rejects_another_file_before_running(tmp_path, capsys):
    (path := tmp_path / "other.json").write_text("[]")
    with pytest.raises(SystemExit):
        main(["--compare", str(path)])
    assert "is not a file saved by --json" in capsys.readouterr().err
