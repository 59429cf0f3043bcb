"""Decides whether CREATE OR REPLACE can keep a model in the structure that it shares."""

from collections.abc import Sequence
from dataclasses import replace

from dmxlite.catalog.objects import Structure
from dmxlite.common.columns import Column
from dmxlite.common.identifiers import normalize_name


def fits_structure(declared: Structure, shared: Structure, has_holdout_clause: bool) -> bool:
    """Return whether `shared` has the columns, derived columns and holdout that a model has `declared`."""
    if (has_holdout_clause and declared.holdout != shared.holdout) or (
        shared.session and not declared.session
    ):
        return False
    if declared.transform:
        if not shared.transform or declared.transform.expressions != shared.transform.expressions:
            return False
    elif shared.transform:
        derived_keys = set(map(normalize_name, shared.transform.expressions))
        if any(normalize_name(column.name) in derived_keys for column in declared.columns):
            return False
    return _is_subset(declared.columns, shared.columns)


def _is_subset(columns: Sequence[Column], available: Sequence[Column]) -> bool:
    """Return whether `available` has each of `columns`, and no further key."""
    by_name = {column.name: column for column in available}
    return {column.name for column in available if column.is_key} <= {
        column.name for column in columns
    } and all(
        (match := by_name.get(column.name)) is not None
        and replace(match, columns=column.columns, time_zone=None) == column
        and _is_subset(column.columns, match.columns)
        for column in columns
    )
