"""Collects the features of an SSAS project that an import cannot represent."""

from collections.abc import Collection
from xml.etree.ElementTree import Element

from dmxlite.common.identifiers import quote_name
from dmxlite.interchange.ssas.elements import get_name

# Designer layout and server metadata, which do not affect the model.
_METADATA_TAGS = frozenset(
    {
        "ID",
        "Name",
        "Annotations",
        "CreatedTimestamp",
        "LastSchemaUpdate",
        "LastProcessed",
        "State",
        "Language",
    }
)
_UNSUPPORTED_COLLATION_FLAGS = ("_CS", "_BIN", "_AI")


class Omissions:
    """Groups omissions by message, so that many columns with the same omission produce one notice."""

    def __init__(self) -> None:
        self._names_by_template: dict[str, list[str]] = {}

    def add(self, template: str, object_name: str) -> None:
        """Record an omission. `template` contains {} where the object names are inserted."""
        self._names_by_template.setdefault(template, []).append(object_name)

    def add_unsupported_children(self, element: Element, supported_tags: Collection[str]) -> None:
        """Record each non-empty child of `element` that is neither metadata nor in `supported_tags`."""
        name = get_name(element)
        for child in element:
            if child.tag == "Collation":
                if any(flag in (child.text or "").upper() for flag in _UNSUPPORTED_COLLATION_FLAGS):
                    self.add("the collation of {}: comparison is case-insensitive and accent-sensitive", name)
            elif child.tag in _METADATA_TAGS or child.tag in supported_tags:
                continue
            elif "".join(child.itertext()).strip():
                self.add(f"the {child.tag} of {{}}", name)

    def format_notices(self) -> list[str]:
        return [
            "not carried over: " + template.replace("{}", ", ".join(map(quote_name, dict.fromkeys(names))), 1)
            for template, names in self._names_by_template.items()
        ]
