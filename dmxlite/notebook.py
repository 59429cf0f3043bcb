"""`%dmx` and `%%dmx` for IPython and Jupyter."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from dmxlite.common.display import sanitize_text
from dmxlite.common.errors import Error, InterfaceError
from dmxlite.common.identifiers import fold_name
from dmxlite.connection import Connection, connect
from dmxlite.io.readers.frames import is_frame
from dmxlite.result import Result
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse
from dmxlite.syntax.statements import Statement

CONNECTION_NAME = "dmx"


class DmxMagic:
    """Cells run on the notebook's variable `dmx`, or on the connection that `%%dmx name` names."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._default_connection = connect()
        variables.setdefault(CONNECTION_NAME, self._default_connection)

    @no_var_expand  # type: ignore[untyped-decorator]
    def run(self, line: str, cell: str | None = None) -> Result | None:
        """Run DMX: `%dmx SELECT ...`, or a cell under `%%dmx [result <<] [connection]`.

        The notebook's variables serve as @parameters, and its frames as sources.
        """
        target, _, connection = ("" if cell is None else line).rpartition("<<")
        try:
            if target and not target.strip().isidentifier():
                raise InterfaceError(f"{target.strip()} cannot name a variable")
            result = self._execute(self._find_connection(connection.strip()), line if cell is None else cell)
        except Error as error:
            raise UsageError(
                sanitize_text(str(error))
            ) from None  # IPython shows this one without a traceback
        for notice in result.notices:
            print(f"notice: {sanitize_text(notice)}", file=sys.stderr)
        if target:
            self._variables[target.strip()] = result
        return result if result.has_rows and not target else None

    def _find_connection(self, name: str) -> Connection:
        value = self._variables.get(name or CONNECTION_NAME)
        if isinstance(value, Connection):
            return value
        if name:
            raise InterfaceError(f"{name} is not a connection", hint="write %%dmx [result <<] [connection]")
        return self._default_connection

    def _execute(self, connection: Connection, text: str) -> Result:
        statements = parse(text)
        values = self._look_up_variables(_collect_names(statements, n.Variable))
        registered_names = {fold_name(name) for name, kind, _ in connection.sources() if kind == "frame"}
        frames = {
            name: value
            for name, value in self._look_up_variables(
                _collect_names(statements, n.Frame | n.NamedTable)
            ).items()
            if is_frame(value) and fold_name(name) not in registered_names
        }
        try:
            for name, frame in frames.items():
                connection.register(name, frame)
            return connection.execute(text, values)
        finally:
            for name in frames:
                connection.unregister(name)

    def _look_up_variables(self, names: set[str]) -> Mapping[str, Any]:
        """Return the notebook variables `names`, matched case-insensitively if not exactly."""
        folded = {fold_name(name): name for name in self._variables}
        spellings = {name: name if name in self._variables else folded.get(fold_name(name)) for name in names}
        return {name: self._variables[spelling] for name, spelling in spellings.items() if spelling}


def _collect_names(statements: list[Statement], kind: Any) -> set[str]:
    def iter_names(node: n.Node) -> Iterator[str]:
        if isinstance(node, n.Variable):
            yield node.name
        elif isinstance(node, n.Frame):
            yield node.name.text
        elif isinstance(node, n.NamedTable) and len(node.path) == 1:
            yield node.path[0].text

    return {
        name
        for statement in statements
        for node in statement.walk()
        if isinstance(node, kind)
        for name in iter_names(node)
    }
