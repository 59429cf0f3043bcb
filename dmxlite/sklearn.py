"""scikit-learn estimators that train a dmxlite model. Importing this module needs scikit-learn."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.common.arrays import Floats, to_numpy
from dmxlite.common.columns import ContentType, DataType
from dmxlite.common.conversions import get_data_type
from dmxlite.common.identifiers import deduplicate_names, quote_name
from dmxlite.connection import Connection, connect
from dmxlite.io.readers.frames import is_frame
from dmxlite.syntax.statements import AUTO

__all__ = ["DMXClassifier", "DMXRegressor"]


class _DMXEstimator(BaseEstimator):  # type: ignore[misc]
    """After `fit`, `connection_` holds the trained model under the name `model`."""

    connection_: Connection

    def __init__(self, algorithm: str = AUTO, parameters: Mapping[str, Any] | None = None) -> None:
        self.algorithm = algorithm
        self.parameters = parameters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "connection_")

    def __getstate__(self) -> dict[str, Any]:
        """Replace the connection with an export file's bytes, which later releases can still read."""
        state = dict(super().__getstate__())
        if connection := state.pop("connection_", None):
            with TemporaryDirectory() as directory:
                path = Path(directory, "model.dmdb")
                connection.execute("EXPORT MINING MODEL model TO @path", {"path": path})
                state["_export"] = path.read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if export := state.pop("_export", None):
            state["connection_"] = connect()
            with TemporaryDirectory() as directory:
                path = Path(directory, "model.dmdb")
                path.write_bytes(export)
                state["connection_"].execute("IMPORT FROM @path", {"path": path})
        super().__setstate__(state)

    def _read_features(self, X: Any, reset: bool) -> list[pa.ChunkedArray | pa.Array]:
        """Return the columns of `X`. Those of a data frame keep their types; an array must be numeric."""
        if not is_frame(X) or not hasattr(X, "columns"):
            matrix = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
            return [pa.array(column, from_pandas=True) for column in matrix.T]
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = pa.Table.from_pandas(X, preserve_index=False) if hasattr(X, "iloc") else pa.table(X)
        return list(table.columns)

    def _read_target(self, y: Any, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        values: NDArray[Any] = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype)
        return values

    def _train_model(self, features: list[Any], target: pa.Array, target_type: DataType) -> None:
        check_consistent_length(features[0], target)
        feature_names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(len(features))])
        *self._feature_names, self._target_name = deduplicate_names([*feature_names, "target"])
        definitions = [
            self._define_feature(name, column.type, target_type)
            for name, column in zip(self._feature_names, features, strict=True)
        ]
        content = ContentType.DISCRETE if target_type is DataType.TEXT else ContentType.CONTINUOUS
        definitions.append(f"{quote_name(self._target_name)} {target_type} {content} PREDICT_ONLY")
        settings = dict(self.parameters or {})
        assignments = ", ".join(f"{quote_name(name)} = @p{index}" for index, name in enumerate(settings))
        using = quote_name(self.algorithm) + (f" ({assignments})" if settings else "")
        values = {f"p{index}": value for index, value in enumerate(settings.values())}
        values["cases"] = pa.table([*features, target], [*self._feature_names, self._target_name])
        connection = connect()
        connection.execute(
            f"CREATE MINING MODEL model ({', '.join(definitions)}) USING {using};"
            "INSERT INTO model FROM @cases",
            values,
        )
        self.connection_ = connection

    def _define_feature(self, name: str, arrow_type: pa.DataType, target_type: DataType) -> str:
        """Return a column definition. The type alone decides, so that no feature is silently left out."""
        data_type = get_data_type(arrow_type)
        if data_type is None and not pa.types.is_null(arrow_type):
            raise TypeError(f"the feature {name!r} has the unsupported type {arrow_type}")
        if data_type in (None, DataType.TEXT, DataType.BOOLEAN) or pa.types.is_dictionary(arrow_type):
            return f"{quote_name(name)} {data_type or DataType.TEXT} DISCRETE"
        algorithm = None if self.algorithm.upper() == AUTO else find_algorithm(self.algorithm)
        data_type = DataType.DATE if data_type is DataType.DATE else DataType.DOUBLE
        if algorithm and ContentType.CONTINUOUS not in algorithm.inputs:
            return f"{quote_name(name)} {data_type} DISCRETIZED"
        takes_regressors = algorithm is None or algorithm.supports_regressors
        is_regressor = takes_regressors and target_type is data_type is DataType.DOUBLE
        return f"{quote_name(name)} {data_type} CONTINUOUS" + " REGRESSOR" * is_regressor

    def _predict_columns(self, X: Any, items: list[str], values: Mapping[str, Any]) -> Floats:
        """Return the numeric select `items`, shape (n_samples, len(items))."""
        cases = pa.table(self._read_features(X, reset=False), self._feature_names)
        query = f"SELECT {', '.join(items)} FROM model NATURAL PREDICTION JOIN @cases AS t"
        table = self.connection_.execute(query, {**values, "cases": cases}).to_arrow()
        return np.column_stack([to_numpy(column) for column in table.columns])


class DMXClassifier(ClassifierMixin, _DMXEstimator):  # type: ignore[misc]
    """A classifier. `algorithm` is a name that USING accepts, and `parameters` are its parameters by name."""

    def fit(self, X: Any, y: Any) -> Self:
        features = self._read_features(X, reset=True)
        labels = self._read_target(y, dtype=None)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        # DMX ignores case and trailing blanks, so labels that differ only in those get a suffix.
        self._states = deduplicate_names(str(label).strip() or "blank" for label in self.classes_)
        self._train_model(features, pa.array(self._states).take(class_indices), DataType.TEXT)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return (n_samples, n_classes) probabilities, renormalized without DMX's Missing state."""
        check_is_fitted(self)
        states = {f"s{index}": state for index, state in enumerate(self._states)}
        items = [f"PredictProbability({quote_name(self._target_name)}, @{name})" for name in states]
        probabilities = self._predict_columns(X, items, states)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each sample."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[class_indices]
        return labels


class DMXRegressor(RegressorMixin, _DMXEstimator):  # type: ignore[misc]
    """A regressor. `algorithm` is a name that USING accepts, and `parameters` are its parameters by name."""

    def fit(self, X: Any, y: Any) -> Self:
        features = self._read_features(X, reset=True)
        self._train_model(features, pa.array(self._read_target(y, dtype=np.float64)), DataType.DOUBLE)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the estimate of each sample."""
        check_is_fitted(self)
        return self._predict_columns(X, [f"Predict({quote_name(self._target_name)})"], {})[:, 0]
