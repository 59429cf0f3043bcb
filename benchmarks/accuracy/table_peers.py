"""The peers for classification and regression. Each takes a TableSplit."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import lightgbm
lazy from sklearn.compose import TransformedTargetRegressor, make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
lazy from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
lazy from sklearn.naive_bayes import CategoricalNB
lazy from sklearn.neural_network import MLPClassifier, MLPRegressor
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
lazy from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.accuracy.task import create_peer

FOLD_COUNT = 4
LEAF_SIZES = (1, 2, 5, 10, 20, 50, 100, 200)
BIN_COUNT = 5


class TableSplit(NamedTuple):
    """A class target holds indices below `class_count`, which is 0 for regression."""

    train_inputs: pd.DataFrame
    test_inputs: pd.DataFrame
    train_target: np.ndarray
    test_target: np.ndarray
    class_count: int

    @property
    def numeric_columns(self) -> list[str]:
        return list(self.train_inputs.select_dtypes("number"))

    @property
    def categorical_columns(self) -> list[str]:
        return list(self.train_inputs.select_dtypes(exclude="number"))


def _encode_one_hot(split: TableSplit) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and test matrices: numbers imputed and standardized, the rest one-hot."""
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), split.numeric_columns),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), split.categorical_columns),
    )
    return encoder.fit_transform(split.train_inputs), encoder.transform(split.test_inputs)


def _encode_ordinal(split: TableSplit) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and test matrices: numeric columns, then category codes with 0 for missing."""
    inputs = pd.concat([split.train_inputs, split.test_inputs])
    codes = [pd.factorize(inputs[name])[0] + 1 for name in split.categorical_columns]
    matrix = np.column_stack([inputs[split.numeric_columns].to_numpy(float), *codes])
    return matrix[: len(split.train_inputs)], matrix[len(split.train_inputs) :]


def _predict(model: Any, split: TableSplit, inputs: np.ndarray) -> np.ndarray:
    return model.predict_proba(inputs) if split.class_count else model.predict(inputs)


def _fit_and_predict(model: Any, split: TableSplit) -> np.ndarray:
    train, test = _encode_one_hot(split)
    return _predict(model.fit(train, split.train_target), split, test)


def _create_folds(split: TableSplit) -> Any:
    return (StratifiedKFold if split.class_count else KFold)(FOLD_COUNT, shuffle=True, random_state=0)


def predict_cart(split: TableSplit) -> np.ndarray:
    tree = (DecisionTreeClassifier if split.class_count else DecisionTreeRegressor)(random_state=0)
    scoring = "roc_auc_ovr" if split.class_count else "neg_mean_squared_error"
    search = GridSearchCV(tree, {"min_samples_leaf": LEAF_SIZES}, scoring=scoring, cv=_create_folds(split))
    return _fit_and_predict(search, split)


def _fit_lightgbm(
    split: TableSplit, inputs: np.ndarray, target: np.ndarray, parameters: dict[str, Any], **options: Any
) -> Any:
    model_type = lightgbm.LGBMClassifier if split.class_count else lightgbm.LGBMRegressor
    categorical_indices = list(range(len(split.numeric_columns), inputs.shape[1]))
    model = model_type(verbose=-1, n_jobs=1, random_state=0, **parameters)
    return model.fit(inputs, target, categorical_feature=categorical_indices, **options)


def predict_lightgbm(split: TableSplit) -> np.ndarray:
    train, test = _encode_ordinal(split)
    return _predict(_fit_lightgbm(split, train, split.train_target, {}), split, test)


def predict_tuned_lightgbm(split: TableSplit) -> np.ndarray:
    """Return the mean prediction of one early-stopped model per fold."""
    train, test = _encode_ordinal(split)
    target = split.train_target
    parameters = {"learning_rate": 0.04, "n_estimators": 2000, "num_leaves": 15, "colsample_bytree": 0.6}
    predictions = []
    for fit_rows, validation_rows in _create_folds(split).split(train, target):
        model = _fit_lightgbm(
            split,
            train[fit_rows],
            target[fit_rows],
            parameters,
            eval_set=[(train[validation_rows], target[validation_rows])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        predictions.append(_predict(model, split, test))
    return np.mean(predictions, axis=0)


def predict_naive_bayes(split: TableSplit) -> np.ndarray:
    train, test = _encode_ordinal(split)
    binner = make_pipeline(SimpleImputer(strategy="median"), KBinsDiscretizer(BIN_COUNT, encode="ordinal"))
    for index in range(len(split.numeric_columns)):
        # Quantile bins would merge the values of a skewed column with few values, such as a rare flag.
        if len(np.unique(train[:, index])) <= 2 * BIN_COUNT:
            codes = pd.factorize(np.concatenate([train[:, index], test[:, index]]))[0] + 1
            train[:, index], test[:, index] = codes[: len(train)], codes[len(train) :]
        else:
            train[:, [index]] = binner.fit_transform(train[:, [index]])
            test[:, [index]] = binner.transform(test[:, [index]])
    state_counts = np.maximum(train.max(axis=0), test.max(axis=0)).astype(int) + 1
    return CategoricalNB(min_categories=state_counts).fit(train, split.train_target).predict_proba(test)


def predict_linear_model(split: TableSplit) -> np.ndarray:
    model = LogisticRegression(max_iter=1000) if split.class_count else RidgeCV(np.logspace(-2, 3, 11))
    return _fit_and_predict(model, split)


def predict_least_squares(split: TableSplit) -> np.ndarray:
    """Fit the numeric columns only, as Microsoft_Linear_Regression does."""
    model = make_pipeline(SimpleImputer(), StandardScaler(), LinearRegression())
    model.fit(split.train_inputs[split.numeric_columns], split.train_target)
    return model.predict(split.test_inputs[split.numeric_columns])


def predict_network(split: TableSplit) -> np.ndarray:
    # With the default of 200, a small table gets so few updates per epoch that training stops too early.
    batch_size = min(200, len(split.train_target) // 20)
    network_type = MLPClassifier if split.class_count else MLPRegressor
    network = network_type(batch_size=batch_size, early_stopping=True, random_state=0)
    if not split.class_count:
        network = TransformedTargetRegressor(network, transformer=StandardScaler())
    return _fit_and_predict(network, split)


TREE_PEERS = (
    create_peer("CART", predict_cart),
    create_peer("LightGBM", predict_lightgbm, "lightgbm"),
    create_peer("Tuned LightGBM", predict_tuned_lightgbm, "lightgbm"),
)
CATEGORICAL_NB = create_peer("CategoricalNB", predict_naive_bayes)
LOGISTIC_REGRESSION = create_peer("LogisticRegression", predict_linear_model)
RIDGE = create_peer("RidgeCV", predict_linear_model)
LEAST_SQUARES = create_peer("LinearRegression", predict_least_squares)
MLP = create_peer("MLP", predict_network)
