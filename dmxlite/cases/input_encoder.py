"""Encodes a prediction source with a trained model's encoder, and counts unseen states and dropped rows."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dmxlite.cases.block import Block
from dmxlite.cases.codecs import EncodedColumn, NestedCodes, StateCodec
from dmxlite.cases.coercion import coerce_batch
from dmxlite.cases.encoder import Encoder, Field
from dmxlite.cases.stored_cases import report_dropped_rows
from dmxlite.common.arrays import decode_dictionaries, unnest
from dmxlite.common.columns import Column
from dmxlite.common.conversions import format_value
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.identifiers import format_count, quote_name, quote_string

_MAX_RECORDED_STATES = 100_000


@dataclass
class EncodingDiagnostics:
    """The dropped nested rows by reason, and per column, the rows and states unseen in training."""

    dropped_counts: Counter[str] = field(default_factory=Counter)
    unseen_rows: Counter[str] = field(default_factory=Counter)
    unseen_states: dict[str, set[object]] = field(default_factory=dict)


class InputEncoder:
    """Encodes batches of the model columns `columns`, in order, as blocks. Thread-safe."""

    def __init__(self, encoder: Encoder, columns: Sequence[Column]) -> None:
        self._encoder = encoder
        self._columns = columns
        self._lock = threading.Lock()
        self._diagnostics: EncodingDiagnostics | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A worker's copy starts without diagnostics, and returns those that it collects."""
        return InputEncoder, (self._encoder, self._columns)

    def encode(self, batch: pa.RecordBatch, first_row: int = 0) -> Block:
        typed, dropped_counts = coerce_batch(batch, self._columns, first_row, strict=False)
        if dropped_counts:
            self.merge_diagnostics(EncodingDiagnostics(dropped_counts))
        codes: dict[str, EncodedColumn] = {}
        for column, array in zip(self._columns, typed.columns, strict=True):
            if column.name in self._encoder.scalars:
                codes[column.name] = self._encode(self._encoder.scalars[column.name], array, column.name)
            elif column.name in self._encoder.tables:
                offsets, rows = unnest(array)
                fields = (
                    model_field
                    for model_field in self._encoder.tables[column.name]
                    if model_field.column.name in rows.schema.names
                )
                nested = {
                    model_field.column.source: self._encode(
                        model_field, rows[model_field.column.name], column.name
                    )
                    for model_field in fields
                }
                codes[column.name] = NestedCodes(offsets, nested)
        return self._encoder.build_block(codes, len(batch), first_row)

    def _encode(self, model_field: Field, array: pa.Array, label: str) -> np.ndarray:
        codes = model_field.codec.encode(array)
        if isinstance(model_field.codec, StateCodec) and not model_field.column.existence_only:
            unseen = codes == model_field.codec.unseen_code
            if count := np.count_nonzero(unseen):
                states = set(decode_dictionaries(array.filter(unseen)).unique().to_pylist())
                self.merge_diagnostics(
                    EncodingDiagnostics(Counter(), Counter({label: int(count)}), {label: states})
                )
        return codes

    def merge_diagnostics(self, other: EncodingDiagnostics | None) -> None:
        if other is None:
            return
        with self._lock:
            merged = self._diagnostics = self._diagnostics or EncodingDiagnostics()
            merged.dropped_counts += other.dropped_counts
            merged.unseen_rows += other.unseen_rows
            for label, states in other.unseen_states.items():
                if len(recorded := merged.unseen_states.setdefault(label, set())) < _MAX_RECORDED_STATES:
                    recorded |= states

    def pop_diagnostics(self) -> EncodingDiagnostics | None:
        with self._lock:
            diagnostics, self._diagnostics = self._diagnostics, None
        return diagnostics

    def report_diagnostics(self, report: Diagnostics) -> None:
        """Add the collected diagnostics to `report` as notices. Call after the last batch."""
        if (diagnostics := self.pop_diagnostics()) is None:
            return
        report_dropped_rows(diagnostics.dropped_counts, report)
        for label, states in sorted(diagnostics.unseen_states.items()):
            at_least = "at least " if len(states) >= _MAX_RECORDED_STATES else ""
            example = quote_string(min(map(format_value, states))[:60])
            report.add_notice(
                f"{quote_name(label)} has {at_least}{format_count(len(states), 'state')} that training "
                "did not see, "
                f"such as {example}; treated as missing in "
                f"{format_count(diagnostics.unseen_rows[label], 'row')}"
            )
