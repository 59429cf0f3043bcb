"""The Summary tab. The page builds its sentences from the data of the other tabs."""

from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.viewer.tabs import Tab


def build_summary_tab(space: AttributeSpace, is_forecast: bool) -> Tab:
    targets = list(dict.fromkeys(map(_get_column_name, space.targets)))
    return Tab("summary", "Summary", {"targets": targets, "isForecast": is_forecast})


def _get_column_name(attribute: Attribute) -> str:
    """Return `Items` for `Items(tea)`, and `Items.Count` for `Items(tea).Count`."""
    return ".".join(filter(None, (attribute.column, attribute.nested_column)))
