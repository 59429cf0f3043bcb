"""SSAS viewer procedures with undocumented results. Each error suggests an equivalent query."""

from typing import NoReturn

from dmxlite.common.errors import NotSupportedError
from dmxlite.common.identifiers import quote_name
from dmxlite.executor.procedures import Invocation, procedure

_FROM_CONTENT = "SELECT NODE_CAPTION, NODE_SUPPORT, NODE_PROBABILITY, MSOLAP_NODE_SCORE FROM {}.CONTENT"


def _register_unsupported(name: str, summary: str, alternative: str) -> None:
    @procedure(f"{name}(model, ...)", f"Not supported: {summary}.", 1, None)
    def run(call: Invocation) -> NoReturn:
        raise NotSupportedError(
            f"{name} is not supported, because SSAS never documented its result",
            hint="use " + alternative.format(quote_name(call.get_name(0).text)),
        )


_register_unsupported(
    "GetItemsets", "read the nodes of type 7 in CONTENT", _FROM_CONTENT + " WHERE NODE_TYPE = 7"
)
_register_unsupported(
    "GetRules", "read the nodes of type 8 in CONTENT", _FROM_CONTENT + " WHERE NODE_TYPE = 8"
)
_register_unsupported(
    "GetNodeGraph",
    "use GetAttributeImportance or CONTENT",
    "CALL GetAttributeImportance({0}), or read the links in {0}.CONTENT",
)
