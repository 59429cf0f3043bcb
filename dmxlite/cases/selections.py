"""The results of a model's filters, stored as extra columns beside the cases of its DRILLTHROUGH export.

Such an export omits the values of every column that the model does not list, so its filters cannot be
evaluated again. Only a model with the same columns and filters may read these cases.
"""

import json
from collections.abc import Mapping, Sequence

import pyarrow as pa

from dmxlite.cases.training import CaseSelection
from dmxlite.common.arrays import Ints, Mask, to_numpy
from dmxlite.common.columns import Column
from dmxlite.common.errors import DataError

_PREFIX = "$selection:"


def format_selection_name(
    columns: Sequence[Column], filter: str | None, nested_filters: Mapping[str, str]
) -> str:
    """Return the name of the Boolean column that marks the cases of a model with this definition."""
    sources = [
        [column.name, column.source, *(nested.source for nested in column.columns)] for column in columns
    ]
    return _PREFIX + json.dumps([sources, filter, nested_filters], sort_keys=True)


def has_selections(batch: pa.RecordBatch) -> bool:
    """Return whether `batch` comes from a model's export. Selections follow the structure's columns."""
    return bool(batch.schema.field(-1).name.startswith(_PREFIX))


def encode_selection(
    selection_name: str, case_mask: Mask, nested_masks: Mapping[str, tuple[Ints, Mask]]
) -> dict[str, pa.Array]:
    """Return a selection's columns. `nested_masks` holds the offsets and row mask of each filtered table."""
    return {selection_name: pa.array(case_mask)} | {
        selection_name + table_name: pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), row_mask)
        for table_name, (offsets, row_mask) in nested_masks.items()
    }


def decode_selection(batch: pa.RecordBatch, selection_name: str, table_names: Sequence[str]) -> CaseSelection:
    """Return the masks that `encode_selection` stored, or raise if they are those of another model."""
    if selection_name not in batch.schema.names:
        raise DataError(
            "the structure holds only the cases and columns of the DRILLTHROUGH model exported with it",
            hint="load all cases with INSERT OR REPLACE INTO MINING STRUCTURE, or export the whole structure",
        )
    nested_masks = {name: to_numpy(batch[selection_name + name].flatten()) for name in table_names}
    return CaseSelection(to_numpy(batch[selection_name]), nested_masks)
