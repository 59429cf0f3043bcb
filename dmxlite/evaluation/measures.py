"""A named metric value, as the accuracy procedures report it."""

from collections.abc import Iterable
from typing import NamedTuple


class Measure(NamedTuple):
    """`value` is None where the metric is undefined. `test` is its group in the SSAS accuracy results."""

    name: str
    value: float | None
    test: str = ""


def build_measures(values: Iterable[tuple[str, float | None]], test: str = "") -> list[Measure]:
    return [Measure(name, None if value is None else float(value), test) for name, value in values]
