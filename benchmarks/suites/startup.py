"""Whole runs of the command, from the start of its process, beside the same job as a Python script."""

import compileall
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dmxlite
from benchmarks.data import format_column_list, make_mixed_frame
from benchmarks.harness import Comparison, Implementation, benchmark

DMXLITE = [sys.executable, "-m", "dmxlite"]
PEER = "pandas and scikit-learn"
TRAINING = """
import pandas as pd
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import OrdinalEncoder
cases = pd.read_csv({source})
inputs = [name for name in cases if name.startswith("t")]
encoder = OrdinalEncoder()
model = CategoricalNB().fit(encoder.fit_transform(cases[inputs]), cases["label"])
"""
ONE_PREDICTION = "print(model.predict(encoder.transform(cases[inputs][:1]))[0])"


class Workspace:
    """A directory with cases.csv, and the DMX that trains Naive Bayes on it and predicts its cases."""

    def __init__(self, size, inputs=8):
        compileall.compile_dir(Path(dmxlite.__file__).parent, quiet=1)  # as pip did for the peers
        self.directory = TemporaryDirectory()
        self.frame = make_mixed_frame(size, inputs, numbers=0).drop(columns="amount")
        self.frame.to_csv(Path(self.directory.name, "cases.csv"), index=False)
        self.create = f"CREATE MINING MODEL m ({format_column_list(self.frame)}) USING Naive_Bayes;\n"
        self.train = f"{self.create}INSERT INTO m FROM 'cases.csv';\n"

    def format_prediction(self, row=0):
        case = ", ".join(f"'{value}' AS {name}" for name, value in self.frame.iloc[row, :-1].items())
        return f"SELECT label FROM m NATURAL PREDICTION JOIN (SELECT {case}) AS t;\n"

    def format_values_training(self):
        rows = ",\n".join(str(row) for row in self.frame.itertuples(index=False, name=None))
        return f"{self.create}INSERT INTO m ({', '.join(self.frame.columns)}) VALUES\n{rows};\n"

    def create_run(self, *command, stdin=""):
        data = stdin.encode()
        return Implementation(
            lambda: subprocess.run(
                command, cwd=self.directory.name, input=data, capture_output=True, check=True
            )
        )

    def create_dmxlite_run(self, text, *options, is_piped=False):
        if is_piped:
            return self.create_run(*DMXLITE, *options, stdin=text)
        Path(self.directory.name, "job.dmx").write_text(text)
        return self.create_run(*DMXLITE, *options, "job.dmx")

    def create_peers(self, suffix=ONE_PREDICTION, is_piped=False):
        source = "__import__('sys').stdin.buffer" if is_piped else "'cases.csv'"
        data = self.frame.to_csv(index=False) if is_piped else ""
        return {
            PEER: self.create_run(sys.executable, "-c", TRAINING.format(source=source) + suffix, stdin=data)
        }


@benchmark("Command: until the prompt appears", 1_000)
def build_prompt(size):
    workspace = Workspace(size)

    def wait_for_prompt():
        master_fd, slave_fd = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
        process = subprocess.Popen([*DMXLITE, "--history", os.devnull], **streams)
        os.close(slave_fd)
        output = b""
        while b"dmx>" not in output:
            output += os.read(master_fd, 4096)
        process.kill()
        process.wait()
        os.close(master_fd)

    return Comparison(Implementation(wait_for_prompt), workspace.create_peers())


@benchmark("Command: a script that trains from CSV and predicts", 1_000, 100_000, 1_000_000)
def build_script(size):
    workspace = Workspace(size)
    return Comparison(
        workspace.create_dmxlite_run(workspace.train + workspace.format_prediction()),
        workspace.create_peers(),
    )


@benchmark("Command: a script of single predictions", 1_000, 10_000)
def build_many_statements(size):
    workspace = Workspace(size, inputs=3)
    text = workspace.train + "".join(map(workspace.format_prediction, range(size)))
    loop = """
for case in cases[inputs].to_dict("records"):
    print(model.predict(encoder.transform(pd.DataFrame([case])))[0])
"""
    return Comparison(
        workspace.create_dmxlite_run(text, "--csv"), workspace.create_peers(loop) if size <= 1_000 else {}
    )


@benchmark("Command: piped input that trains from VALUES", 1_000, 10_000, 100_000)
def build_piped_values(size):
    workspace = Workspace(size)
    return Comparison(
        workspace.create_dmxlite_run(
            workspace.format_values_training() + workspace.format_prediction(), is_piped=True
        ),
        workspace.create_peers(is_piped=True),
    )


@benchmark("Command: piped input that trains from CSV", 1_000, 100_000)
def build_piped_script(size):
    workspace = Workspace(size)
    return Comparison(
        workspace.create_dmxlite_run(workspace.train + workspace.format_prediction(), is_piped=True),
        workspace.create_peers(),
    )
