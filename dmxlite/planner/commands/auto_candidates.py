"""Finds the algorithms among which USING AUTO chooses, from their declarations."""

from collections.abc import Mapping, Sequence

from dmxlite.algorithms.base import Algorithm
from dmxlite.algorithms.registry import list_algorithms
from dmxlite.common.columns import Column, ContentType, clear_regressor_flags, flatten_columns
from dmxlite.common.errors import ProgrammingError, Span
from dmxlite.planner.commands.validation import check_model
from dmxlite.syntax import statements as s

# SERVICE_TYPE_IDs
_SEGMENTATION, _ASSOCIATION = 2, 4
_ORDERED_KEYS = frozenset({ContentType.KEY_TIME, ContentType.KEY_SEQUENCE})


def is_auto(using: s.Using) -> bool:
    return using.algorithm.key.upper() == s.AUTO


def list_task_algorithms(
    ordered_keys: frozenset[ContentType] = frozenset(),
    has_target: bool = True,
    has_table_target: bool = False,
) -> list[Algorithm]:
    """Return the algorithms for a kind of model, the most readable first."""
    algorithms = list_algorithms()
    if ordered_keys:
        return [algorithm for algorithm in algorithms if ordered_keys & algorithm.inputs][:1]
    if has_table_target or not has_target:
        service_type = _ASSOCIATION if has_target else _SEGMENTATION
        return [algorithm for algorithm in algorithms if algorithm.service_type == service_type][:1]
    candidates = [algorithm for algorithm in algorithms if algorithm.auto_settings]
    return sorted(candidates, key=lambda algorithm: -algorithm.readability)


def list_suitable_algorithms(
    columns: Sequence[Column], drillthrough: bool, spans: Mapping[str, Span] = frozendict()
) -> list[Algorithm]:
    """Return the algorithms that accept `columns`, the most readable first. Raise if there is none."""
    targets = [column for column in columns if column.is_predictable]
    algorithms = list_task_algorithms(
        _ORDERED_KEYS.intersection(column.content for column in flatten_columns(columns)),
        bool(targets),
        any(column.is_table for column in targets),
    )
    if any(
        column.content is ContentType.CONTINUOUS and not column.existence_only
        for column in flatten_columns(targets)
    ) and not any(ContentType.CONTINUOUS in algorithm.targets for algorithm in algorithms):
        algorithms = list_task_algorithms()
    suitable, errors = [], []
    for algorithm in algorithms:
        if drillthrough and not algorithm.supports_drillthrough:
            continue
        checked = columns if algorithm.supports_regressors else tuple(map(clear_regressor_flags, columns))
        try:
            check_model(algorithm, checked, {}, spans)
        except ProgrammingError as error:
            errors.append((count_content_types(algorithm), error))
        else:
            suitable.append(algorithm)
    if suitable:
        return suitable
    if not errors:
        raise ProgrammingError("no algorithm for these columns offers DRILLTHROUGH")
    # The error of the most general algorithm names the real obstacle.
    raise max(errors, key=lambda pair: pair[0])[1]


def count_content_types(algorithm: Algorithm) -> int:
    return len(algorithm.inputs) + len(algorithm.targets)
