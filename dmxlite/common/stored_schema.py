"""The explicit schema of catalog files: a stable tag per stored class and a stable key per field.

Files hold only tags, keys and enum values, so Python classes and fields can be renamed or moved freely.
"""

from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from inspect import signature


@dataclass(frozen=True)
class StoredType:
    """`field_names` maps each stored key to its Python field. It is empty for an enum."""

    tag: str
    python_class: type
    field_names: frozendict[str, str]


TYPES_BY_TAG: dict[str, StoredType] = {}
TYPES_BY_CLASS: dict[type, StoredType] = {}


def stored[C: type](tag: str, /, *keys: str, **keys_by_field: str) -> Callable[[C], C]:
    """Register a dataclass, a named tuple or an enum under `tag`.

    `keys` are the fields stored under their own name. To rename a field, keep its key: `new_name="key"`.
    A new field needs a default, which older files receive. An algorithm's tags start with its short name, as
    in "naive_bayes.model", so that reading a model imports only that algorithm.
    """

    def register(python_class: C) -> C:
        field_names = frozendict(
            {key: key for key in keys} | {key: name for name, key in keys_by_field.items()}
        )
        if not issubclass(python_class, Enum):
            declared = signature(python_class, annotation_format=Format.STRING).parameters
            if mismatched := declared.keys() ^ set(field_names.values()):
                raise TypeError(f"@stored({tag!r}) and its class disagree on the fields {sorted(mismatched)}")
        if tag in TYPES_BY_TAG:
            raise TypeError(f"the tag {tag!r} already belongs to {TYPES_BY_TAG[tag].python_class.__name__}")
        TYPES_BY_TAG[tag] = TYPES_BY_CLASS[python_class] = StoredType(tag, python_class, field_names)
        return python_class

    return register
