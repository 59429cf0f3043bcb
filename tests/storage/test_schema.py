"""The stored tags, keys and enum values. Files on users' disks depend on every line of the snapshot."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest

from dmxlite.algorithms.registry import list_algorithms
from dmxlite.cases.stored_cases import Holdout
from dmxlite.common import stored_schema
from dmxlite.common.stored_schema import TYPES_BY_CLASS, TYPES_BY_TAG, stored
from dmxlite.storage import format_1
from dmxlite.storage.serialization import deserialize, serialize

SNAPSHOT_PATH = Path(__file__).parent / "schema_snapshot.txt"


def describe_stored_type(stored_type):
    if issubclass(stored_type.python_class, Enum):
        return f"enum {stored_type.tag}: {', '.join(sorted(member.value for member in stored_type.python_class))}"
    return f"record {stored_type.tag}: {', '.join(sorted(stored_type.field_names))}"


def is_packaged(tag):
    """The manual's example algorithm registers a tag too, when its test runs."""
    return TYPES_BY_TAG[tag].python_class.__module__.startswith("dmxlite.")


def test_tags_and_keys_match_the_snapshot():
    """Edit the snapshot by hand. Additions are safe; any other change needs a migration."""
    list_algorithms()
    actual = [describe_stored_type(TYPES_BY_TAG[tag]) for tag in sorted(TYPES_BY_TAG) if is_packaged(tag)]
    assert actual == SNAPSHOT_PATH.read_text().splitlines()


def test_format_1_table_maps_to_existing_tags_and_keys():
    list_algorithms()
    for tag, renamed_keys in format_1._MIGRATIONS.values():
        assert set(renamed_keys.values()) <= TYPES_BY_TAG[tag].field_names.keys()


def test_renaming_a_class_and_its_fields_breaks_no_document(monkeypatch):
    current_text = serialize(Holdout(30, 5, 1)).text
    format_1_text = (
        b'{"format":1,"value":{"record":"cases.stored:Holdout","fields":{"percent":30,"cases":5,"seed":1}}}'
    )
    monkeypatch.delitem(TYPES_BY_TAG, "cases.holdout")
    monkeypatch.setattr(stored_schema, "TYPES_BY_CLASS", {})

    @stored("cases.holdout", test_percent="percent", row_limit="max_cases", random_state="seed")
    @dataclass
    class SplitSettings:
        random_state: int
        row_limit: int
        test_percent: float

    monkeypatch.setitem(TYPES_BY_CLASS, SplitSettings, TYPES_BY_TAG["cases.holdout"])
    assert deserialize(current_text) == deserialize(format_1_text) == SplitSettings(1, 5, 30)
    assert serialize(SplitSettings(1, 5, 30)).text == current_text


def test_a_field_without_a_key_fails_at_import():
    with pytest.raises(TypeError, match=r"disagree on the fields \['count', 'row_count'\]"):

        @stored("test.renamed", "count")
        @dataclass
        class Renamed:
            row_count: int


def test_a_tag_belongs_to_one_class():
    with pytest.raises(TypeError, match="already belongs to Holdout"):

        @stored("cases.holdout", "percent")
        @dataclass
        class Duplicate:
            percent: int
