"""Removes from a model's encoder the training values that are not states of the model."""

import numpy as np

from dmxlite.cases.codecs import Codec, NumberCodec, ScalarCodec, StateCodec, TableCodec
from dmxlite.cases.encoder import Encoder, Field
from dmxlite.common.arrays import Ints


def redact_unused_states(encoder: Encoder) -> Encoder:
    """Return an equivalent encoder without what MODEL_EXISTENCE_ONLY, MAXIMUM_STATES or a filter hides."""
    retained_codes: dict[str, Ints] = {}

    def redact_codecs(fields: dict[str, Field]) -> dict[str, ScalarCodec]:
        by_source: dict[str, dict[str, Field]] = {}
        for name, field in fields.items():
            by_source.setdefault(field.column.source, {})[name] = field
        return {source: _redact_codec(aliases, retained_codes) for source, aliases in by_source.items()}

    codecs: dict[str, Codec] = {**redact_codecs(encoder.scalars)}
    for source in {column.source for column in encoder.columns if column.name in encoder.tables}:
        tables = [column.name for column in encoder.columns if column.source == source]
        nested = {
            f"{table}.{field.column.name}": field for table in tables for field in encoder.tables[table]
        }
        codecs[source] = TableCodec(redact_codecs(nested))
    return Encoder(encoder.columns, codecs, retained_codes)


def _redact_codec(aliases: dict[str, Field], retained_codes: dict[str, Ints]) -> ScalarCodec:
    """Return a codec with only the states that some alias retains, and update `retained_codes` to it."""
    codec = next(iter(aliases.values())).codec
    codes_by_alias = {
        name: field.retained_codes for name, field in aliases.items() if not field.column.existence_only
    }
    if not codes_by_alias and not isinstance(codec, NumberCodec):
        return StateCodec(codec.type, codec.values.take(np.zeros(0, np.int64)))
    restricted = {name: codes for name, codes in codes_by_alias.items() if codes is not None}
    if not isinstance(codec, StateCodec) or len(restricted) < len(codes_by_alias):
        retained_codes |= restricted
        return codec
    used = np.unique(np.concatenate(list(restricted.values())))
    retained_codes |= {name: np.searchsorted(used, codes) + 1 for name, codes in restricted.items()}
    return StateCodec(codec.type, codec.values.take(used - 1))
