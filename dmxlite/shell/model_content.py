"""The content of a model, loaded through the public API for `.show` and `.browse`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite import Connection
from dmxlite.common.arrays import Rowset, concat_rowset
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import from_numbers, to_numbers
from dmxlite.common.display import sanitize_line
from dmxlite.common.identifiers import fold_name, quote_name
from dmxlite.connection import suppress_error_spans
from dmxlite.content import reading
from dmxlite.content.bucket_edges import abbreviate_edges, build_edge_abbreviations


class ModelContent(reading.ContentTree):
    """Content whose text is sanitized for a terminal. `name` is not, since further queries use it."""

    def __init__(self, connection: Connection, name: str, abbreviates_edges: bool = False) -> None:
        with suppress_error_spans():
            rows = connection.execute(f"SELECT * FROM MINING MODEL {quote_name(name)}.CONTENT").to_arrow()
        batch = concat_rowset(Rowset.from_arrow(rows))
        self._edges = build_edge_abbreviations(batch) if abbreviates_edges else {}
        super().__init__(batch)
        self.connection = connection
        self.name, self.algorithm, _, self.case_count, _ = next(
            row for row in connection.models() if fold_name(row[0]) == fold_name(name)
        )
        self._columns = [(column, type, table) for column, type, _, _, table in connection.columns(name)]
        self._date_columns = {
            sanitize_line(column) for column, type, _ in self._columns if type == DataType.DATE
        }
        self._bounds_cache: dict[str, tuple[float, float]] = {}

    def get_bounds(self, attribute: str) -> tuple[float, float]:
        """Return the training (minimum, maximum) of the column of a continuous `attribute`."""
        path = next(
            ".".join(map(quote_name, filter(None, (table, column))))
            for column, _, table in self._columns
            if _matches_column(attribute, column, table)
        )
        if path not in self._bounds_cache:  # all the keys of a table share its column
            self._bounds_cache[path] = self._query_bounds(path)
        return self._bounds_cache[path]

    def _query_bounds(self, path: str) -> tuple[float, float]:
        query = f"SELECT DISTINCT RangeMin({path}), RangeMax({path}) FROM {quote_name(self.name)}"
        with suppress_error_spans():
            bounds = self.connection.execute(query).to_arrow().drop_null()
        low, high = (to_numbers(column.combine_chunks())[0] for column in bounds.columns)
        return low, high

    def format_date(self, attribute: str, days: float, includes_time: bool = False) -> str | None:
        """Format the day number `days` as a date, or return None if `attribute` is not a date."""
        if attribute not in self._date_columns:
            return None
        value = from_numbers(np.array([days]), DataType.DATE)[0].as_py()
        if not includes_time:
            return f"{value:%Y-%m-%d}"
        return f"{value:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").removesuffix(".").removesuffix(" 00:00:00")

    def _to_list(self, array: NDArray[Any]) -> list[Any]:
        return [self._format_text(value) if isinstance(value, str) else value for value in array.tolist()]

    def _format_text(self, text: str) -> str:
        """A bare number, such as a coefficient, is no bucket label and keeps its digits."""
        return sanitize_line(abbreviate_edges(text, self._edges) if self._edges and " " in text else text)


def _matches_column(attribute: str, column: str, table: str | None) -> bool:
    """Return whether `attribute` is `column`, or `table(key).column` for any key."""
    if table is None:
        return attribute == sanitize_line(column)
    return attribute.startswith(sanitize_line(f"{table}(")) and attribute.endswith(
        sanitize_line(f").{column}")
    )
