"""Seeded synthetic frames, and the few statements that most jobs need."""

import numpy as np
import pandas as pd
import pyarrow as pa

import dmxlite


def make_mixed_frame(size, texts=8, numbers=8, states=12, classes=2, nulls=0.0, seed=0):
    """Return text inputs t0.., numeric inputs x0.., a text target `label` and a numeric one, `amount`.

    The target function has steps and interactions. It ignores `seed`, so another seed gives a test set.
    """
    model_rng, rng = np.random.default_rng(12345), np.random.default_rng(seed)
    columns, effects = {}, []
    for index in range(texts):
        state_count = max(2, states - index % 8)
        codes = rng.integers(0, state_count, size)
        names = pa.array([f"state {index}-{code}" for code in range(state_count)], pa.large_string())
        columns[f"t{index}"] = names.take(pa.array(codes, mask=rng.random(size) < nulls if nulls else None))
        effects.append(model_rng.normal(size=state_count)[codes] if index < 8 else None)
    for index in range(numbers):
        values = rng.normal(size=size)
        columns[f"x{index}"] = pa.array(values, mask=rng.random(size) < nulls if nulls else None)
        effects.append(model_rng.normal() * values + (index % 2) * (values > 0.5) if index < 8 else None)
    effects = [effect for effect in effects if effect is not None]
    signal = (
        sum(effect / (1 + index % 8) ** 0.5 for index, effect in enumerate(effects))
        + effects[0] * effects[-1]
    )
    amount = signal + rng.logistic(size=size)
    class_edges = np.quantile(model_rng.normal(size=10_000), np.arange(1, classes) / classes) * 3
    labels = pa.array([f"class {code}" for code in range(classes)], pa.large_string())
    return pa.table(
        columns | {"label": labels.take(np.searchsorted(class_edges, amount)), "amount": amount}
    ).to_pandas()


def make_train_test_frames(size, test_size=20_000, **shape):
    """Return `size` training rows and `test_size` test rows of `make_mixed_frame`."""
    return make_mixed_frame(size, seed=0, **shape), make_mixed_frame(test_size, seed=1, **shape)


def get_input_names(frame):
    """Return the names of the text inputs and of the numeric inputs."""
    return tuple(
        [name for name in frame.columns if name[0] == letter and name[1:].isdigit()] for letter in "tx"
    )


def format_column_list(frame, target="label", numeric_type="DOUBLE CONTINUOUS"):
    texts, numbers = get_input_names(frame)
    declarations = [f"{name} TEXT DISCRETE" for name in texts] + [
        f"{name} {numeric_type}" for name in numbers
    ]
    return ", ".join(
        [*declarations, f"{target} {'TEXT DISCRETE' if target == 'label' else 'DOUBLE CONTINUOUS'} PREDICT"]
    )


def train_model(frame, columns, algorithm):
    """Return a new connection with the model `m`, trained on `frame`, which is registered as `cases`."""
    con = dmxlite.connect()
    con.register("cases", frame)
    con.execute(f"CREATE MINING MODEL m ({columns}) USING {algorithm}; INSERT INTO m FROM cases")
    return con


def score_frame(con, items, frame):
    """Return `SELECT items` of the model `m` for each row of `frame`, as Arrow."""
    return con.execute(
        f"SELECT {items} FROM m NATURAL PREDICTION JOIN @rows AS t", {"rows": frame}
    ).to_arrow()


def compute_log_loss(con, frame):
    return -np.log(score_frame(con, "PredictProbability(label, t.label)", frame)[0].to_numpy()).mean()


def count_frame_bytes(frame):
    return int(frame.memory_usage(deep=True).sum()) if isinstance(frame, pd.DataFrame) else frame.nbytes
