"""The accuracy, parameters and edge cases of neural network and logistic regression training."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dmxlite
from dmxlite.algorithms import training
from dmxlite.algorithms.neural_network import training as network_training
from dmxlite.cases.block import concatenate_blocks
from dmxlite.cases.marginals import compute_marginals
from dmxlite.cases.sampling import hash_row_indices
from dmxlite.runtime.blocks import LocalBlocks
from dmxlite.runtime.thread_pool import single_threaded_blas
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

for_both_algorithms = pytest.mark.parametrize("algorithm", ["Neural_Network", "Logistic_Regression"])


def train_model(con, algorithm, frame):
    """Train `m` to predict y; numbers are continuous."""
    column_types = {
        name: "DOUBLE CONTINUOUS" if frame[name].dtype.kind in "if" else "TEXT DISCRETE" for name in frame
    }
    columns = ", ".join(
        f"[{name}] {column_type}{' PREDICT' * (name == 'y')}" for name, column_type in column_types.items()
    )
    return create_and_train(con, "m", columns, algorithm, frame)


def predict_column(con, expression, frame):
    return np.array(
        fetch_column(con, f"SELECT {expression} FROM m NATURAL PREDICTION JOIN @f AS t", {"f": frame})
    )


def compute_log_loss(con, frame):
    return -np.log(predict_column(con, "PredictProbability(y, t.y)", frame)).mean()


def query_weights(con):
    query = (
        "SELECT FLATTENED (SELECT ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION WHERE VALUETYPE = 7) FROM m.CONTENT"
    )
    return np.array(fetch_column(con, f"{query} WHERE NODE_TYPE IN (22, 23)"), float)


def fit_sklearn_pipeline(model, frame):
    encoding = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        sparse_threshold=0,
    )
    with single_threaded_blas():
        return make_pipeline(encoding, model).fit(frame.drop(columns="y"), frame["y"])


def split_train_test(frame):
    frame = frame.sample(frac=1, random_state=0)
    return frame[: len(frame) * 7 // 10], frame[len(frame) * 7 // 10 :]


def make_numeric_frame(inputs, target):
    return pd.DataFrame(inputs).add_prefix("x").assign(y=target)


def make_noisy_cases(case_count, class_count=2, seed=0):
    """Return two continuous inputs that interact and a discrete one. `class_count` 0 gives a continuous y."""
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=(case_count, 2)), rng.integers(0, 4, case_count)
    amount = x[:, 0] + x[:, 0] * x[:, 1] + group - 1.5 + rng.logistic(size=case_count)
    target = np.digitize(amount, np.arange(class_count - 1)).astype(str) if class_count else amount
    return make_numeric_frame(x, target).assign(group=group.astype(str))


PUBLIC_DATASETS = {
    "titanic": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "adult": ("income", ["id", "split"]),
    "mushroom": ("type", ["id"]),
}


@pytest.fixture(params=PUBLIC_DATASETS)
def public_split(request, data):
    target, unused = PUBLIC_DATASETS[request.param]
    frame = pd.read_parquet(data / "public" / f"{request.param}.parquet").drop(columns=unused)[:20_000]
    return split_train_test(frame.astype({target: str}).rename(columns={target: "y"}))


def test_network_auc_matches_scikit_learn(con, public_split):
    cases, test = public_split
    train_model(con, "Neural_Network", cases)
    peer_model = fit_sklearn_pipeline(
        MLPClassifier(random_state=0, early_stopping=True, n_iter_no_change=4), cases
    )
    actual = predict_column(con, f"PredictProbability(y, '{peer_model.classes_[1]}')", test)
    expected = peer_model.predict_proba(test)[:, 1]
    assert metrics.roc_auc_score(test["y"], actual) >= metrics.roc_auc_score(test["y"], expected) - 0.01


def test_logistic_regression_has_the_log_loss_of_scikit_learn(con, public_split):
    cases, test = public_split
    train_model(con, "Logistic_Regression", cases)
    expected = metrics.log_loss(
        test["y"], fit_sklearn_pipeline(LogisticRegression(max_iter=500), cases).predict_proba(test)
    )
    assert compute_log_loss(con, test) <= expected + 0.005


@pytest.mark.parametrize("case_count", [2000, 70_000])
@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_logistic_regression_finds_the_penalised_optimum_of_all_cases(con, case_count, class_count):
    cases, test = make_noisy_cases(case_count, class_count), make_noisy_cases(50, class_count, 1)
    train_model(con, "Logistic_Regression", cases)
    if not class_count:
        assert predict_column(con, "y", test) == pytest.approx(
            fit_sklearn_pipeline(Ridge(), cases).predict(test), abs=1e-3
        )
        return
    expected = fit_sklearn_pipeline(
        LogisticRegression(tol=1e-9, solver="newton-cholesky"), cases
    ).predict_proba(test)[:, 1]
    actual = predict_column(con, "PredictProbability(y, '1') / (1 - PredictProbability(y, NULL))", test)
    assert actual == pytest.approx(expected, abs=1e-4 if case_count == 2000 else 1e-3)


def test_penalty_rises_on_noise_and_falls_on_noiseless_data(con):
    rng = np.random.default_rng(0)
    cases, test = split_train_test(
        make_numeric_frame(rng.normal(size=(600, 80)), rng.integers(0, 2, 600).astype(str))
    )
    train_model(con, "Logistic_Regression", cases)
    assert (
        compute_log_loss(con, test)
        < 0.71
        < metrics.log_loss(test["y"], fit_sklearn_pipeline(LogisticRegression(), cases).predict_proba(test))
    )
    x = rng.normal(size=(100, 2))
    train_model(con, "Logistic_Regression", cases := make_numeric_frame(x, 3 * x[:, 0] - x[:, 1] + 7))
    assert predict_column(con, "y", cases) == pytest.approx(cases["y"], abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_selected_penalty_beats_the_default_on_iris(con, seed):
    inputs, target = datasets.load_iris(return_X_y=True)
    cases, test = split_train_test(
        make_numeric_frame(inputs, target.astype(str)).sample(frac=1, random_state=seed)
    )
    train_model(con, "Logistic_Regression", cases)
    assert compute_log_loss(con, test) < metrics.log_loss(
        test["y"], fit_sklearn_pipeline(LogisticRegression(), cases).predict_proba(test)
    )


@pytest.mark.parametrize("copies", [1, 10, 100])
@pytest.mark.parametrize("dtype", [str, float])
def test_the_network_learns_xor(con, copies, dtype):
    cases = make_numeric_frame(
        np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * copies).astype(dtype), list("abba") * copies
    )
    train_model(con, "Neural_Network", cases)
    assert predict_column(con, "PredictProbability(y, t.y)", cases).min() > 0.75


def test_the_network_finds_xor_among_noise_and_explains_it(con):
    x = np.random.default_rng(0).uniform(-1, 1, (1500, 8))
    cases, test = split_train_test(make_numeric_frame(x, (x[:, 0] * x[:, 1] > 0).astype(str)))
    train_model(con, "Neural_Network", cases)
    assert (predict_column(con, "y", test) == test["y"]).mean() > 0.95
    contributions = predict_column(con, "PredictExplanation(y, 1)", test)
    assert (
        np.mean([contribution["ATTRIBUTE_NAME"] in ("x0", "x1") for (contribution,) in contributions]) > 0.9
    )


def test_network_fits_friedman1_with_calibrated_stdev(con):
    cases, test = split_train_test(
        make_numeric_frame(*datasets.make_friedman1(1500, noise=1, random_state=0))
    )
    train_model(con, "Neural_Network", cases)
    error = metrics.root_mean_squared_error(test["y"], predict_column(con, "y", test))
    assert error < 1.25
    assert predict_column(con, "PredictStdev(y)", test) == pytest.approx(error, rel=0.2)


def test_network_learns_a_spherical_boundary(con):
    inputs, target = datasets.make_gaussian_quantiles(
        n_samples=2000, n_features=5, n_classes=2, random_state=1
    )
    cases, test = split_train_test(make_numeric_frame(inputs, target.astype(str)))
    train_model(con, "Neural_Network", cases)
    assert metrics.roc_auc_score(test["y"], predict_column(con, "PredictProbability(y, '1')", test)) > 0.98


def test_network_learns_a_ten_dimensional_quadratic_boundary(con):
    inputs, target = datasets.make_hastie_10_2(n_samples=2000, random_state=1)
    cases, test = split_train_test(make_numeric_frame(inputs, np.where(target > 0, "1", "0")))
    train_model(con, "Neural_Network", cases)
    assert metrics.roc_auc_score(test["y"], predict_column(con, "PredictProbability(y, '1')", test)) > 0.97


def test_network_ignores_irrelevant_inputs(con):
    x = np.random.default_rng(0).normal(size=(1500, 30))
    cases, test = split_train_test(make_numeric_frame(x, np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]))
    train_model(con, "Neural_Network", cases)
    assert metrics.root_mean_squared_error(test["y"], predict_column(con, "y", test)) < 0.25


def test_early_stopping_prevents_overfitting(con):
    rng = np.random.default_rng(0)
    cases, test = split_train_test(
        make_numeric_frame(rng.normal(size=(1500, 10)), rng.integers(0, 2, 1500).astype(str))
    )
    train_model(con, "Neural_Network", cases)
    assert compute_log_loss(con, test) < 0.72


@for_both_algorithms
def test_call_center_regression_r_squared(con, data, algorithm):
    frame = pd.read_parquet(data / "adventureworks" / "FactCallCenter.parquet")
    cases, test = split_train_test(
        frame[["Shift", "WageType", "TotalOperators", "Orders", "Calls"]].rename(columns={"Calls": "y"})
    )
    train_model(con, algorithm, cases)
    assert metrics.r2_score(test["y"], predict_column(con, "y", test)) > 0.75


def patch_block_size(rows_per_block):
    """Return a `prepare_cases` with other block boundaries and summation order, as on a cluster."""
    prepare = training.prepare_cases

    def prepare_reblocked(*arguments):
        cases = prepare(*arguments)
        all_cases = concatenate_blocks(list(cases.blocks.iter_results(lambda block: block)))
        row_groups = np.split(
            np.arange(all_cases.size), range(rows_per_block, all_cases.size, rows_per_block)
        )
        blocks = LocalBlocks([all_cases.take(block_rows, int(block_rows[0])) for block_rows in row_groups])
        marginals = compute_marginals(blocks, cases.space.attributes, all_cases.size)
        return replace(cases, space=replace(cases.space, marginals=marginals), blocks=blocks)

    return prepare_reblocked


@pytest.fixture
def small_sample(monkeypatch):
    tuning = replace(network_training.TUNING, mlp_sample_size=1000, linear_sample_size=1000)
    monkeypatch.setattr(network_training, "TUNING", tuning)


@for_both_algorithms
@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_block_boundaries_affect_only_rounding(con, monkeypatch, small_sample, algorithm, class_count):
    cases = make_noisy_cases(6000, class_count)
    cases.loc[::9, "x1"] = cases.loc[:1500, "y"] = None
    train_model(con, algorithm, cases)
    expected = query_weights(con)
    monkeypatch.setattr(training, "prepare_cases", patch_block_size(701))
    train_model(con, algorithm, cases)
    assert query_weights(con) == pytest.approx(expected, rel=1e-8, abs=1e-10)


@for_both_algorithms
def test_cases_beyond_the_sample_improve_the_fit(con, small_sample, algorithm):
    cases, test = make_noisy_cases(30_000, 0), make_noisy_cases(10_000, 0, 1)
    errors = []
    for parameters in ("SAMPLE_SIZE = 700", ""):
        notices = train_model(con, f"{algorithm}({parameters})", cases).notices
        errors.append(metrics.mean_squared_error(test["y"], predict_column(con, "y", test)))
    assert errors[1] < errors[0] - 0.005
    assert not notices


@pytest.mark.parametrize("case_count", [1100, 5000])
def test_a_network_beyond_its_sample_fits_the_holdout_too(con, small_sample, case_count):
    """Only the holdout has the state that adds 5 to the answer."""
    cases = make_noisy_cases(case_count, 0)
    order = hash_row_indices(0, 0, case_count).argsort()
    cases["mark"] = np.where(np.isin(np.arange(case_count), order[700:1000]), "held", "other")
    cases["y"] += 5 * (cases["mark"] == "held")
    train_model(con, "Neural_Network", cases)
    holdout_cases = cases[cases["mark"] == "held"]
    assert (holdout_cases["y"] - predict_column(con, "y", holdout_cases)).mean() < 3


def test_unhelpful_cases_beyond_the_sample_are_skipped_with_a_notice(con, small_sample):
    rng = np.random.default_rng(0)
    cases, test = split_train_test(
        make_numeric_frame(rng.normal(size=(2000, 100)), rng.integers(0, 2, 2000).astype(str))
    )
    (notice,) = train_model(con, "Neural_Network", cases).notices
    assert "about 400 cases beyond the sample" in notice
    assert compute_log_loss(con, test) < 0.71


@for_both_algorithms
def test_sample_size_limits_cases_with_a_notice(con, algorithm):
    cases = make_noisy_cases(1000).sort_values("y")
    assert not train_model(con, algorithm, cases).notices
    assert train_model(con, f"{algorithm}(SAMPLE_SIZE = 200)", cases).notices == [
        "[m]: SAMPLE_SIZE = 200 left 800 cases unfitted"
    ]
    assert fetch_value(con, "SELECT PredictSupport(y) / PredictProbability(y) FROM m") == pytest.approx(200)
    assert predict_column(con, "PredictProbability(y, '1')", cases).mean() == pytest.approx(0.5, abs=0.1)


def test_holdout_seed_and_percentage_change_the_split(con):
    weight_sets = []
    for parameters in ("", "HOLDOUT_SEED = 0", "HOLDOUT_SEED = -5", "HOLDOUT_PERCENTAGE = 50"):
        train_model(con, f"Neural_Network({parameters})", make_noisy_cases(200))
        weight_sets.append(tuple(query_weights(con)))
    assert weight_sets[0] == weight_sets[1]
    assert len(set(weight_sets)) == 3
    assert fetch_value(con, "SELECT PredictSupport(y) / PredictProbability(y) FROM m") == pytest.approx(100)


@pytest.mark.parametrize(("ratio", "count"), [(4, 13), (1.5, 5), (0.01, 1), (0, 0)])
def test_the_ratio_sets_the_hidden_nodes(con, ratio, count):
    train_model(con, f"Neural_Network(HIDDEN_NODE_RATIO = {ratio})", cases := make_noisy_cases(200))
    assert fetch_value(con, "SELECT CHILDREN_CARDINALITY FROM m.CONTENT WHERE NODE_TYPE = 19") == count
    assert compute_log_loss(con, cases) < 0.65


@for_both_algorithms
def test_the_limits_on_inputs_and_states_shrink_the_input_layer(con, algorithm):
    train_model(con, f"{algorithm}(MAXIMUM_STATES = 2, MAXIMUM_INPUT_ATTRIBUTES = 2)", make_noisy_cases(2000))
    assert fetch_column(con, "SELECT ATTRIBUTE_NAME FROM m.CONTENT WHERE NODE_TYPE = 21") == [
        "x0",
        *["group"] * 3,
    ]


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ("Neural_Network(HOLDOUT_PERCENTAGE = 100)", "HOLDOUT_PERCENTAGE cannot be"),
        ("Neural_Network(SAMPLE_SIZE = -1)", "SAMPLE_SIZE cannot be"),
        ("Neural_Network(HIDDEN_NODE_RATIO = 1e308)", "weights; the limit is"),
        ("Logistic_Regression(HIDDEN_NODE_RATIO = 1)", "no parameter HIDDEN_NODE_RATIO"),
    ],
)
def test_invalid_parameters_raise(con, algorithm, message):
    with pytest.raises(dmxlite.Error, match=message):
        train_model(con, algorithm, make_noisy_cases(50))


@for_both_algorithms
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ({"x": [1.0], "y": ["a"]}, ["a"]),
        ({"x": [1.0], "y": [2.5]}, [2.5]),
        ({"x": [1.0, 2.0], "y": ["a", "b"]}, ["a", "b"]),
        ({"x": np.arange(50.0), "y": "a"}, ["a"] * 50),
        ({"x": np.nan, "t": None, "c": 7.0, "y": ["a", "a", "b"] * 20}, ["a"] * 60),
        ({"x": [0.0, 1, 2] * 20, "y": ["a", None, "b"] * 20}, ["a", None, "b"] * 20),
        ({"x": [1e149, -1e149] * 30, "y": ["a", "b"] * 30}, ["a", "b"] * 30),
    ],
)
def test_degenerate_cases_give_finite_correct_predictions(con, algorithm, cases, expected):
    train_model(con, algorithm, frame := pd.DataFrame(cases))
    actual = predict_column(con, "Predict(y, INCLUDE_NULL)", frame).tolist()
    assert actual == expected
    assert np.isfinite(query_weights(con)).all()
    assert not len(predict_column(con, "PredictExplanation(y)", frame[:0]))
    assert np.isfinite(predict_column(con, "PredictProbability(y)", frame.assign(x=1e308))).all()


@for_both_algorithms
def test_null_continuous_targets_are_excluded_with_a_notice(con, algorithm):
    cases = make_numeric_frame(np.arange(200.0), np.where(np.arange(200) % 4, 2 * np.arange(200), np.nan))
    assert train_model(con, algorithm, cases).notices == ["[m]: the fit of [y] leaves out 50 cases with NULL"]
    assert predict_column(con, "y", cases) == pytest.approx(2 * cases["x0"], abs=8)
    assert predict_column(con, "PredictProbability(y, NULL)", cases) == pytest.approx((35 + 1) / (140 + 2))


@for_both_algorithms
def test_target_without_inputs_gets_its_marginal_distribution(con, algorithm):
    train_model(con, algorithm, cases := pd.DataFrame({"y": ["a", "a", "a", "b"] * 25}))
    assert predict_column(con, "PredictProbability(y, 'b')", cases) == pytest.approx(0.25 * 72 / 73)
    assert fetch_rows(con, "SELECT CHILDREN_CARDINALITY FROM m.CONTENT WHERE NODE_TYPE = 18") == [(0,)]


@for_both_algorithms
def test_mostly_null_target_samples_only_labeled_cases(con, small_sample, algorithm):
    x = np.random.default_rng(0).normal(size=40_000)
    train_model(con, algorithm, make_numeric_frame(x, np.where(np.arange(40_000) % 1000, np.nan, 2 * x)))
    assert predict_column(con, "y", make_numeric_frame([-1.0, 1.0], 0)) == pytest.approx([-2, 2], abs=0.2)


def test_class_absent_from_the_sample_is_calibrated(con, small_sample):
    cases = make_noisy_cases(40_000)
    cases.loc[cases["x0"].nlargest(6).index, "y"] = "rare"
    train_model(con, "Logistic_Regression", cases)
    assert predict_column(con, "PredictProbability(y, 'rare')", cases).sum() == pytest.approx(6, abs=2)


def test_network_without_a_holdout_fits_all_cases_with_a_notice(con, small_sample):
    result = train_model(con, "Neural_Network(HOLDOUT_PERCENTAGE = 0.01)", make_noisy_cases(5000))
    assert "too small to validate" in result.notices[0]
    assert compute_log_loss(con, make_noisy_cases(2000, seed=1)) < 0.54
