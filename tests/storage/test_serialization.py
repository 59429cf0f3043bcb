"""The values that a document can hold, and the documents that are rejected."""

import json
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from dmxlite.cases.stored_cases import Holdout
from dmxlite.common.columns import Usage
from dmxlite.common.diagnostics import Progress
from dmxlite.storage import migrations
from dmxlite.storage.serialization import deserialize, serialize


def round_trip(value):
    document = serialize(value)
    return deserialize(document.text, pa.py_buffer(b"".join(document.segments)))


def decode_value(value, version=migrations.FORMAT_VERSION):
    return deserialize(json.dumps({"format": version, "value": value}).encode(), pa.py_buffer(bytes(64)))


@pytest.mark.parametrize(
    "value",
    [
        None, True, 2**80, -0.0, 0.1 + 0.2, float("inf"), float("nan"), "é\ud800", (1, [2.0, ("x",)]),
        {(1, 2): {"tuple": 3}}, frozenset({1}), {2}, Usage.PREDICT, Holdout(30, 5, 1),
        datetime(2020, 1, 2, 3, 4, 5, 6), date(2020, 1, 2), timedelta(1, 2, 3), np.float32(0.1), np.int8(-3),
        np.bool_(True), np.float64(0.1), np.str_("a"), np.datetime64("2020-01", "M"),
    ],
    ids=ascii,
)  # fmt: skip
def test_a_value_comes_back_with_its_type(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(2, 3, 4), np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.arange(9)[::2],
        np.zeros((0, 3)), np.array(2.5), np.array([True, False]), np.array(["a", "bc"]),
        np.array(["a", None], object), np.array(["2020-01-01"], "datetime64[us]"),
    ],
)  # fmt: skip
def test_an_array_keeps_its_type_shape_and_layout(array):
    restored = round_trip(array)
    np.testing.assert_array_equal(restored, array, strict=True)
    assert restored.flags.fnc == array.flags.fnc


def test_arrow_comes_back_without_the_neighbours_of_a_slice():
    strings = pa.array(["hidden", "a", None, "hidden"])
    batch = pa.record_batch([strings.dictionary_encode(), pa.array([[{"a": 1}], [], None, []])], ["w", "t"])
    for value in (strings[1:3], strings[:0], batch, pa.table(batch), pa.chunked_array([strings, strings])):
        assert round_trip(value).equals(value)
    assert b"hid" not in b"".join(serialize(strings[1:3]).segments)


def test_what_cannot_come_back_is_refused_when_it_is_written():
    for value in (object(), print, Path("a"), np.zeros(1, "i4,i4"), Progress("a", None)):
        with pytest.raises(TypeError, match="cannot be stored"):
            serialize(value)


@pytest.mark.parametrize(
    ("version", "value"),
    [
        (1, {"record": "antigravity:fly", "fields": {}}),
        (1, {"record": "algorithms.registry:import_module", "fields": {"name": "antigravity"}}),
        (1, {"record": "catalog.objects:Lazy", "fields": {"load": 1}}),
        (1, {"record": "catalog.gone:Holdout", "fields": {"percent": 30}}),
        (1, {"record": "cases.holdout", "fields": {}}),
        (2, {"record": "cases.stored:Holdout", "fields": {}}),
        (2, {"record": "antigravity.fly", "fields": {}}),
        (2, {"record": "__main__.main", "fields": {}}),
        (2, {"record": "...os.system", "fields": {}}),
        (2, {"record": "column.usage", "fields": {"value": "PREDICT", "names": "a"}}),
        (2, {"enum": "cases.holdout", "value": 1}),
        (2, {"record": "cases.holdout", "fields": {"colour": 1}}),
        (2, {"numpy": "O", "shape": [1], "order": "C", "at": [0, 8]}),
        (2, {"numpy": "<f8", "shape": [99], "order": "C", "at": [0, 792]}),
        (2, {"array": [0, 64]}),
        (2, {"pickle": ""}),
        (2, {}),
    ],
)
def test_a_document_can_name_only_registered_types(version, value):
    with pytest.raises(ValueError):
        decode_value(value, version)
    assert "antigravity" not in sys.modules


def test_a_missing_field_takes_its_default():
    assert decode_value({"record": "cases.holdout", "fields": {"percent": 30}}) == Holdout(30, 0, 0)


def test_migration_steps_chain_and_skip_current_documents(monkeypatch):
    def double_percent(tag, fields):
        return tag, fields | {"percent": 2 * fields["percent"]}

    next_version = migrations.FORMAT_VERSION + 1
    monkeypatch.setitem(migrations._STEPS, migrations.FORMAT_VERSION, double_percent)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", next_version)
    assert decode_value(
        {"record": "cases.stored:Holdout", "fields": {"percent": 10, "cases": 4}}, 1
    ) == Holdout(20, 4)
    assert round_trip(Holdout(25)) == Holdout(25)
