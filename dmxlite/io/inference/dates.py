"""Inference of a text column's date order and time zone."""

from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.conversions import DATE
from dmxlite.common.date_parsing import DATE_ORDERS, TIME_ZONE_PATTERN, parse_dates_by_order
from dmxlite.common.time_zones import format_utc_offset, parse_utc_offsets
from dmxlite.io.inference.cells import cast_or_none


def cast_iso_dates(text: pa.Array) -> pa.Array | None:
    """Return `text` as dates if every value is ISO 8601 without a time zone. This is the fast path."""
    return cast_or_none(text, DATE)


class DateFormatInferrer:
    """Narrows down the order of day, month and year in a column, one batch at a time."""

    def __init__(self, declared_order: str | None) -> None:
        self._declared_order = declared_order
        self.orders = {declared_order} if declared_order else set(DATE_ORDERS)
        self.all_dates = True
        # For each pair of orders, the first value that they parse differently.
        self._conflicts: dict[tuple[str, str], str] = {}
        self._offsets: dict[str, None] = {}
        self._is_midnight = True

    def update(self, text: pa.Array) -> None:
        if cast_iso_dates(text) is not None:
            return
        distinct = pc.unique(text).drop_null()
        lowercase = pc.utf8_lower(distinct)
        candidates = parse_dates_by_order(lowercase, self._declared_order)
        dates = pc.coalesce(*candidates.values())
        zoned_count = pc.match_substring_regex(lowercase, rf":.*{TIME_ZONE_PATTERN}$").true_count
        if zoned_count:
            offsets = parse_utc_offsets(distinct).unique().drop_null().to_pylist()
            self._offsets |= dict.fromkeys(map(format_utc_offset, offsets))
            self._is_midnight &= not pc.not_equal(pc.floor_temporal(dates, unit="day"), dates).true_count
        self.orders -= {order for order, parsed in candidates.items() if parsed.null_count > dates.null_count}
        self.all_dates &= bool(self.orders) and not dates.null_count and not zoned_count
        for pair in combinations(DATE_ORDERS, 2):
            if len(differing := distinct.filter(pc.not_equal(candidates[pair[0]], candidates[pair[1]]))):
                self._conflicts.setdefault(pair, differing[0].as_py())

    @property
    def time_zone(self) -> str | None:
        """The first UTC offset. Midnights with varying offsets are calendar dates, and have no zone."""
        return None if self._is_midnight and len(self._offsets) > 1 else next(iter(self._offsets), None)

    @property
    def is_time_zone_known(self) -> bool:
        return not (self._is_midnight and self._offsets)

    @property
    def ambiguous_value(self) -> str | None:
        """A value that two of the remaining orders parse differently."""
        return next((value for pair, value in self._conflicts.items() if self.orders >= set(pair)), None)
