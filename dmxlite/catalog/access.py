"""Applies the access policy to a change of the catalog."""

from collections.abc import Mapping
from dataclasses import fields

from dmxlite.catalog.objects import Catalog
from dmxlite.common.access import check_catalog_access


def check_catalog_change(before: Catalog, after: Catalog) -> None:
    """Raise unless the policy has `allow_write`, or only SESSION objects differ."""
    if _get_persistent_ids(before) != _get_persistent_ids(after):
        check_catalog_access("changing objects that are not SESSION objects")
    stored_cases = {id(item.cases) for item in before.structures.values() if item.cases and not item.session}
    if any(item.session and id(item.cases) in stored_cases for item in after.structures.values()):
        check_catalog_access("copying stored training cases")


def _get_persistent_ids(catalog: Catalog) -> set[int]:
    """Scan every mapping of `catalog`, so that a new kind of object is protected by default."""
    values = (getattr(catalog, field.name) for field in fields(catalog))
    return {
        id(item)
        for mapping in values
        if isinstance(mapping, Mapping)
        for item in mapping.values()
        if not item.session
    }
