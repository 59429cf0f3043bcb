"""SELECT DISTINCT column FROM model: the states that a column has."""

import pyarrow as pa

from dmxlite.common.arrays import Rowset, concat_rowset, decode_dictionaries, unnest
from dmxlite.common.time_zones import localize
from dmxlite.expressions.functions.predict import RANGES, compute_state_ranges
from dmxlite.planner.sources import RelatedStates, States


def list_states(node: States) -> pa.RecordBatch:
    """Return a row per state, Missing first. A numeric state is its range's midpoint."""
    attribute = node.attribute
    if node.bounds is None:
        return pa.record_batch([localize(attribute.values, node.time_zone)], [attribute.name])
    ranges = [localize(values, node.time_zone) for values in compute_state_ranges(attribute, node.bounds)]
    return pa.record_batch([ranges[1], *ranges], [attribute.name, *RANGES])


def list_related_states(node: RelatedStates) -> pa.RecordBatch:
    """Return the combinations that the cases hold, which DISTINCT then reduces."""
    table, columns = node.table, node.columns
    names = [column.name for column in columns]
    batches = []
    for batch in node.cases.blocks.iter_results(lambda cases: cases.batch):
        rows = unnest(batch[table.source])[1] if table else batch
        batches.append(
            pa.record_batch([decode_dictionaries(rows[column.source]) for column in columns], names)
        )
    missing = pa.record_batch([pa.nulls(1, field.type) for field in batches[0].schema], names)
    return concat_rowset(Rowset(missing.schema, [missing, *batches]))
