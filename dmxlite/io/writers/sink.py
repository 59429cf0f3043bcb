"""The interface of every destination of rows."""

from typing import Protocol

from dmxlite.common.arrays import Rowset


class Sink(Protocol):
    """A destination, configured with its target and options. The caller opens and commits the target."""

    def write(self, rows: Rowset) -> None:
        """Consume `rows` and finish the output. It is called once; after an error the output is partial."""
