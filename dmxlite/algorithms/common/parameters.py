"""Declaration, validation and lookup of algorithm parameters."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dmxlite.cases.state_selection import MIN_STATE_SUPPORT
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_string

type ParameterValue = int | float | str


@dataclass(frozen=True)
class Parameter:
    """`range` describes what `accepts` allows. A default of None is data-dependent, or means unset."""

    name: str
    type: type[int] | type[float] | type[str]
    default: ParameterValue | None
    range: str
    accepts: Callable[[Any], bool]
    description: str
    aliases: tuple[str, ...] = ()
    hidden: bool = False  # accepted, but not printed in MINING_PARAMETERS unless given

    def check(self, value: object) -> ParameterValue:
        """Return `value` converted to `type`, or raise ProgrammingError. Numeric strings are parsed."""
        converted = self._convert(value)
        if converted is None or not self.accepts(converted):
            formatted = quote_string(value) if isinstance(value, str) else "NULL" if value is None else value
            type_hint = "an integer, " if self.type is int else ""
            raise ProgrammingError(
                f"{self.name} cannot be {formatted}", hint=f"it takes {type_hint}{self.range}"
            )
        return converted

    def _convert(self, value: object) -> ParameterValue | None:
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            return None
        if self.type is str:
            return str(value)
        try:
            number = float(value)
        except ValueError:
            return None
        if not math.isfinite(number) or (self.type is int and not number.is_integer()):
            return None
        return number if self.type is float else value if isinstance(value, int) else int(number)


class Parameters(Mapping[str, Any]):
    """Every declared parameter's value. `explicit_values` holds those that the user set."""

    def __init__(self, declared: Sequence[Parameter], explicit_values: Mapping[str, ParameterValue]) -> None:
        self.explicit_values = explicit_values
        self._values = {
            parameter.name: explicit_values.get(parameter.name, parameter.default) for parameter in declared
        }

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _declare_attribute_limit(name: str, noun: str) -> Parameter:
    description = f"With more {noun} than this, feature selection keeps the best. 0 keeps all."
    return Parameter(name, int, 255, "0 to 65535", lambda value: 0 <= value <= 65535, description)


# Declaring one of these three is enough: they take effect before `train` is called.
MAXIMUM_INPUT_ATTRIBUTES = _declare_attribute_limit("MAXIMUM_INPUT_ATTRIBUTES", "inputs")
MAXIMUM_OUTPUT_ATTRIBUTES = _declare_attribute_limit("MAXIMUM_OUTPUT_ATTRIBUTES", "targets")
MAXIMUM_STATES = Parameter(
    "MAXIMUM_STATES",
    int,
    100,
    "0, or 2 to 65535",
    lambda value: value == 0 or 2 <= value <= 65535,
    "An input keeps this many of its most frequent states; the others become Missing. 0 keeps all. "
    f"When not set, further states with at least {MIN_STATE_SUPPORT} cases are kept too, "
    "within a memory budget.",
)
