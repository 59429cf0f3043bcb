"""Schedules named intermediate values in steps, so that each is computed once per row."""

from collections import Counter
from collections.abc import Iterable

from sqlglot import exp

from dmxlite.interchange.sql.builders import Sql
from dmxlite.interchange.sql.dialects import Dialect
from dmxlite.interchange.sql.layouts import SOURCE_ALIAS

_MAX_COLUMNS_PER_STEP = 4096  # SQL Server's limit for a select list


class StepBuilder:
    """A step reads the table and earlier steps. Generated names never shadow one of `source_columns`."""

    def __init__(self, dialect: Dialect, source_columns: Iterable[str]) -> None:
        self.dialect = dialect
        self._prefix, lowercase_names = "dmx_", [name.lower() for name in source_columns]
        while any(name.startswith(self._prefix) for name in lowercase_names):
            self._prefix += "x"
        self._steps: list[list[Sql]] = []
        self._step_by_name: dict[str, int] = {}
        self._counts_by_stem: Counter[str] = Counter()

    def get_source_column(self, name: str) -> Sql:
        """Return a reference to a column of the scored table."""
        return exp.Column(this=self.dialect.quote_identifier(name), table=exp.to_identifier(SOURCE_ALIAS))

    def define_column(self, stem: str, value: Sql) -> Sql:
        """Add `value` to the earliest step after its dependencies, and return a reference to it."""
        dependency_steps = (self._step_by_name.get(column.name, -1) for column in value.find_all(exp.Column))
        step = max(dependency_steps, default=-1) + 1
        while step < len(self._steps) and len(self._steps[step]) >= _MAX_COLUMNS_PER_STEP:
            step += 1
        if step == len(self._steps):
            self._steps.append([])
        self._counts_by_stem[stem] += 1
        name = f"{self._prefix}{stem}_{self._counts_by_stem[stem]}"
        self._step_by_name[name] = step
        self._steps[step].append(exp.Alias(this=value, alias=exp.to_identifier(name)))
        return exp.column(name)

    def build_query(self, table: exp.Table, results: list[Sql]) -> exp.Select:
        """Return the query that selects the columns of `table`, followed by `results`."""
        names = [f"{self._prefix}step_{step + 1}" for step in range(len(self._steps))]
        return self.dialect.build_query(table, dict(zip(names, self._steps, strict=True)), results)
