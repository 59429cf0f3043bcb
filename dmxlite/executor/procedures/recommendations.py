"""EvaluateRecommendations: hit rates for one hidden item per basket."""

import pyarrow as pa

from dmxlite.common.columns import Column, DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import DataError, ProgrammingError, attach_span
from dmxlite.common.identifiers import match_name, quote_name
from dmxlite.evaluation.recommendations import HitCounts, count_hits, list_items
from dmxlite.executor.procedures import Invocation, procedure, targets
from dmxlite.executor.procedures.labeled_cases import read_source_batches, select_test_batches
from dmxlite.executor.query import open_source
from dmxlite.io.source import ColumnRequest, Source, TableSource


@procedure(
    "EvaluateRecommendations(model, k) [FROM source]",
    "How often a basket's hidden item is among k recommendations, and among the k most popular items.",
    2,
    2,
    is_extension=True,
    takes_source=True,
)
def _evaluate_recommendations(call: Invocation) -> pa.RecordBatch:
    model, predictor = call.resolve_model(), call.load_predictor()
    targets.reject_time_series(model)
    tables = [
        column
        for column in model.columns
        if column.is_table and column.is_predictable and not column.is_ordered_table
    ]
    if len(tables) != 1:
        raise ProgrammingError(
            f"EvaluateRecommendations needs one predictable nested table; {quote_name(model.name)} has "
            f"{len(tables)}",
            hint="create a recommender with PREDICT item PER basket",
        )
    (table,) = tables
    if (item_count := call.evaluate_argument(1, DataType.LONG, 0)) < 1:
        raise call.create_error(f"needs k >= 1, got {item_count}", 1)
    first_item = list_items(predictor.model.space, table.name)[0]
    if call.source is None:
        batches = select_test_batches(call, 0, first_item)
    else:
        with attach_span(call.source.span):
            key = next(column for column in model.columns if column.is_key)
            source = _group_order_lines(open_source(call.source, call.context), key, table)
            batches = read_source_batches(call, source, predictor, first_item)
    trained_model, table_name = predictor.model, table.name
    counts = HitCounts(
        *batches.sum(lambda batch: count_hits(trained_model, table_name, item_count, batch.block))
    )
    if not counts.basket_count:
        raise DataError("no test basket has two items that the model knows, so none can be hidden")
    call.context.diagnostics.add_counted_notice(
        "left out ", counts.skipped_count, "basket", " with fewer than two known items"
    )
    measures = {
        "Baskets": counts.basket_count,
        "Hit Rate": counts.hit_count / counts.basket_count,
        "Popularity Hit Rate": counts.popularity_hit_count / counts.basket_count,
        "Mean Reciprocal Rank": counts.reciprocal_rank_sum / counts.basket_count,
    }
    return pa.record_batch(
        [pa.array(measures.keys(), TEXT), pa.array(measures.values(), pa.float64())], ["Measure", "Value"]
    )


def _group_order_lines(source: Source, key: Column, table: Column) -> Source:
    """Return the baskets of `source` if it has a row per order line, and otherwise `source`."""
    names = [column.name for column in source.columns]
    key_index, item_index = match_name(key.name, names), match_name(table.key.name, names)
    if key_index is None or item_index is None or match_name(table.name, names) is not None:
        return source
    requests = [ColumnRequest(key_index, key.type), ColumnRequest(item_index, table.key.type)]
    lines = source.read(requests).to_table().rename_columns(["key", "item"]).drop_null()
    baskets = lines.unify_dictionaries().group_by("key", use_threads=False).aggregate([("item", "list")])
    return TableSource(pa.table({table.name: baskets["item_list"]}))
