"""Serializes values as a JSON document plus a binary buffer that holds their arrays.

JSON scalars and lists stand for themselves. Every other value is an object whose first key gives its kind,
such as {"tuple": [1, 2]} or {"record": "cases.holdout", "fields": {...}}. These keys are part of the format.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.catalog.objects import Lazy
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.stored_schema import TYPES_BY_CLASS, TYPES_BY_TAG, StoredType
from dmxlite.runtime.blocks import LocalBlocks
from dmxlite.storage import migrations

_ALIGNMENT_BYTES = 64
_RAW_DTYPE_KINDS = "biufcmMSU"  # the dtypes whose bytes are values, not pointers
_JSON_CONTAINERS = (list, dict)
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}

type BlobNamer = Callable[[Lazy[Any]], str]
type BlobResolver = Callable[[str], Lazy[Any]]


class Document(NamedTuple):
    """`segments`, concatenated, form the buffer that the byte ranges in the JSON `text` refer to."""

    text: bytes
    segments: list[memoryview]


def serialize(value: Any, name_blob: BlobNamer | None = None) -> Document:
    """`name_blob` returns the name under which a Lazy value is stored separately."""
    serializer = _Serializer(name_blob)
    tree = {"format": migrations.FORMAT_VERSION, "value": serializer.encode(value)}
    return Document(json.dumps(tree, separators=(",", ":"), allow_nan=False).encode(), serializer.segments)


def deserialize(
    text: bytes, buffer: pa.Buffer | None = None, resolve_blob: BlobResolver | None = None
) -> Any:
    """Arrays in the result are views of `buffer`. Raises ValueError for a malformed document."""
    try:
        tree = json.loads(text)
        return _Deserializer(tree["format"], buffer, resolve_blob).decode(tree["value"])
    except (TypeError, LookupError, AttributeError, OverflowError, RecursionError, OSError) as error:
        raise ValueError(str(error)) from None
    except pa.ArrowNotImplementedError, StopIteration:
        raise ValueError("an array is truncated") from None


class _Serializer:
    def __init__(self, name_blob: BlobNamer | None) -> None:
        self.segments: list[memoryview] = []
        self._byte_count = 0
        self._name_blob = name_blob
        # By id, so that a shared array is written once. Holding the array prevents reuse of its id.
        self._encoded_arrays: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        value_type: type = type(value)
        if value is None or value_type in (str, int, bool):
            return value
        if value_type is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if value_type is list:
            return list(map(self.encode, value))
        if stored_type := TYPES_BY_CLASS.get(value_type):
            if isinstance(value, Enum):
                return {"enum": stored_type.tag, "value": self.encode(value.value)}
            fields = {key: self.encode(getattr(value, name)) for key, name in stored_type.field_names.items()}
            return {"record": stored_type.tag, "fields": fields}
        if value_type in _COLLECTIONS.values():
            return {value_type.__name__: list(map(self.encode, value))}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray | pa.Array | pa.RecordBatch | pa.Table | pa.ChunkedArray):
            if id(value) not in self._encoded_arrays:
                self._encoded_arrays[id(value)] = value, self._encode_array(value)
            return self._encoded_arrays[id(value)][1]
        return self._encode_other(value)

    def _encode_other(self, value: Any) -> Any:
        match value:
            case np.generic():
                return {"scalar": value.dtype.str, "hex": value.tobytes().hex()}
            case datetime():
                return {"datetime": value.isoformat()}
            case date():
                return {"date": value.isoformat()}
            case timedelta():
                return {"microseconds": value // timedelta(microseconds=1)}
            case str() | int() | float():  # a statement parameter may be an instance of a subclass
                return self.encode(json.loads(json.dumps(value)))
            case LocalBlocks():
                return {"blocks": list(map(self.encode, value.iter_results(lambda block: block)))}
            case Lazy() if self._name_blob is not None:
                return {"part": self._name_blob(value)}
        raise TypeError(f"a {type(value).__qualname__} cannot be stored in a catalog file")

    def _encode_array(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return self._encode_numpy(array)
        if isinstance(array, pa.ChunkedArray):
            return {"chunked": self._append_arrow(pa.table([array], ["values"]))}
        if isinstance(array, pa.Array):  # copied, or the padding of a slice would leak adjacent values
            return {"array": self._append_arrow(pa.record_batch([pa.concat_arrays([array])], ["values"]))}
        return {"table" if isinstance(array, pa.Table) else "batch": self._append_arrow(array)}

    def _encode_numpy(self, array: NDArray[Any]) -> Any:
        if array.dtype == object:
            return {"objects": list(map(self.encode, array.flat)), "shape": array.shape}
        if array.dtype.kind not in _RAW_DTYPE_KINDS:
            raise TypeError(f"an array of {array.dtype} cannot be stored in a catalog file")
        # The memory order determines the order of summation, and so the last digit of a prediction.
        is_column_major = array.ndim > 1 and abs(array.strides[0]) < abs(array.strides[-1])
        flat = np.ascontiguousarray(array.T if is_column_major else array).reshape(-1)
        return {
            "numpy": array.dtype.str,
            "shape": array.shape,
            "order": "F" if is_column_major else "C",
            "at": self._append_bytes(flat.view(np.uint8).data),
        }

    def _append_arrow(self, rows: pa.RecordBatch | pa.Table) -> list[int]:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as stream:
            stream.write(rows)
        return self._append_bytes(memoryview(sink.getvalue()).cast("B"))

    def _append_bytes(self, data: memoryview) -> list[int]:
        """Return the [offset, length] of `data` in the document's buffer."""
        offset, padding = self._byte_count, -len(data) % _ALIGNMENT_BYTES
        self.segments += [data, memoryview(bytes(padding))]
        self._byte_count += len(data) + padding
        return [offset, len(data)]


class _Deserializer:
    def __init__(self, version: int, buffer: pa.Buffer | None, resolve_blob: BlobResolver | None) -> None:
        self._version = version
        self._buffer: pa.Buffer = buffer
        self._resolve_blob = resolve_blob

    def decode(self, tree: Any) -> Any:
        if type(tree) is list:
            return list(map(self.decode, tree))
        if type(tree) is not dict:
            return tree
        kind, payload = next(iter(tree.items()))
        match kind:
            case "record":
                return self._decode_record(*migrations.migrate_record(self._version, payload, tree["fields"]))
            case "enum":
                return _decode_enum(self._version, payload, tree["value"])
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[kind](map(self.decode, payload))
            case "dict":
                return {self.decode(key): self.decode(item) for key, item in payload}
            case "numpy":
                flat = np.frombuffer(self._buffer.slice(*tree["at"]), _parse_raw_dtype(payload))
                return flat.reshape(tree["shape"], order=tree["order"])
            case "scalar":
                return np.ndarray((), _parse_raw_dtype(payload), bytes.fromhex(tree["hex"]))[()]
            case "objects":
                return np.fromiter(map(self.decode, payload), object, len(payload)).reshape(tree["shape"])
            case "array" | "batch" | "chunked" | "table":
                stream = pa.ipc.open_stream(self._buffer.slice(*payload))
                rows = stream.read_next_batch() if kind in ("array", "batch") else stream.read_all()
                rows.validate(full=True)  # a corrupt offset would read out of bounds
                return rows.column(0) if kind in ("array", "chunked") else rows
            case "blocks":
                return LocalBlocks(self.decode(payload))
            case "part" if self._resolve_blob is not None:
                return self._resolve_blob(payload)
            case "float":
                return float(payload)
            case "datetime":
                return datetime.fromisoformat(payload)
            case "date":
                return date.fromisoformat(payload)
            case "microseconds":
                return timedelta(microseconds=payload)
        raise ValueError(f"it holds the unknown kind of value {kind[:60]!r}")

    def _decode_record(self, tag: str, fields: dict[str, Any]) -> Any:
        stored_type = _find_stored_type(tag)
        field_names = stored_type.field_names
        if not field_names:
            raise ValueError(f"the type {tag!r} is not a record")
        if unknown_keys := fields.keys() - field_names.keys():
            raise ValueError(f"the type {tag!r} has no field {min(unknown_keys)[:60]!r}")
        arguments = {
            field_names[key]: self.decode(value) if type(value) in _JSON_CONTAINERS else value
            for key, value in fields.items()
        }
        return stored_type.python_class(**arguments)


def _find_stored_type(tag: str) -> StoredType:
    if tag not in TYPES_BY_TAG:
        # An algorithm registers its stored types when it is first imported.
        with suppress(ProgrammingError):
            find_algorithm(tag.partition(".")[0])
    if tag not in TYPES_BY_TAG:
        raise ValueError(f"it names the unknown type {tag[:60]!r}")
    return TYPES_BY_TAG[tag]


@lru_cache(typed=True)
def _decode_enum(version: int, tag: str, value: str | int) -> Enum:
    tag, _ = migrations.migrate_record(version, tag, {})
    enum_class = _find_stored_type(tag).python_class
    if not issubclass(enum_class, Enum):
        raise ValueError(f"the type {tag!r} is not an enum")
    return enum_class(value)


def _parse_raw_dtype(name: str) -> np.dtype[Any]:
    dtype = np.dtype(str(name))
    if dtype.kind not in _RAW_DTYPE_KINDS:
        raise ValueError(f"it holds an array of {dtype}")
    return dtype
