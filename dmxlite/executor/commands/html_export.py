"""EXPORT MINING MODEL m TO 'm.html': collects the data of the viewer's tabs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model, View
from dmxlite.algorithms.common.forecasts import SupportsForecasting, get_column_label
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.arrays import concat_rowset
from dmxlite.common.columns import DataType
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, Span
from dmxlite.common.identifiers import fold_name
from dmxlite.content.bucket_edges import build_edge_abbreviations
from dmxlite.content.reading import ContentTree
from dmxlite.evaluation.evaluation_data import mark_trained_states, select_evaluation_batches
from dmxlite.evaluation.summary import choose_positive_state
from dmxlite.executor.content import load_content
from dmxlite.executor.context import Context
from dmxlite.executor.filters import find_readable_cases
from dmxlite.executor.procedures import targets
from dmxlite.syntax import nodes as n
from dmxlite.viewer import accuracy
from dmxlite.viewer.additive import build_additive_tab
from dmxlite.viewer.clusters import build_cluster_tabs
from dmxlite.viewer.document import build_document
from dmxlite.viewer.forecasts import build_forecast_tab
from dmxlite.viewer.formulas import build_regression_tabs
from dmxlite.viewer.naive_bayes import build_naive_bayes_tabs
from dmxlite.viewer.networks import build_network_tabs
from dmxlite.viewer.outline import build_outline_tab
from dmxlite.viewer.rules import build_rule_tabs
from dmxlite.viewer.summary import build_summary_tab
from dmxlite.viewer.tabs import MAX_TARGETS, Json, Tab
from dmxlite.viewer.trees import build_tree_tabs

MAX_LIFT_STATES = 8
# Each target costs a few passes over the cases, so a large structure has fewer of them tested.
_TESTED_TARGETS, _TESTED_CASES = (10, 100), 2_000_000
_HOLDOUT = targets.TEST | targets.FILTERED


@dataclass(frozen=True)
class _PageInputs:
    """A trained model with its content (`rows`) and the cases that it may read."""

    model: MiningModel
    trained_model: Model
    rows: pa.RecordBatch
    span: Span
    context: Context
    cases: StoredCases | None

    def call(self, procedure: str, *arguments: Attribute | str | int, report: Diagnostics) -> pa.RecordBatch:
        """CALL procedure(model, arguments)."""

        def name(text: str) -> n.Name:
            return n.Name(self.span, text, fold_name(text))

        nodes = [
            n.Reference(self.span, (name(item.name),))
            if isinstance(item, Attribute | MiningModel)
            else n.Literal(self.span, item)
            for item in (self.model, *arguments)
        ]
        node = n.Call(self.span, name(procedure), tuple(nodes), None)
        rows = replace(self.context, diagnostics=report).run_statement(node)
        assert rows is not None
        return concat_rowset(rows)

    def compute_fit(self, target: Attribute, data_set: int) -> Json | None:
        if self.cases is None:
            return None
        selector = targets.build_data_set_selector(self.model, self.cases, data_set)
        batches = select_evaluation_batches(self.cases, self.trained_model.space, target, selector)
        return accuracy.compute_binned_fit(self.trained_model, target, batches)


def _build_regression_tabs(inputs: _PageInputs) -> list[Tab]:
    fits = {
        target.name: inputs.compute_fit(target, targets.TRAINING | targets.FILTERED)
        for target in inputs.trained_model.space.targets[:MAX_TARGETS]
    }
    return build_regression_tabs(ContentTree(inputs.rows), fits)


def _build_network_tabs(inputs: _PageInputs) -> list[Tab]:
    space = inputs.trained_model.space
    attributes = {item.name: item for item in space.attributes}
    return build_network_tabs(
        ContentTree(inputs.rows), lambda name: space.marginals.get_bounds([attributes[name]])
    )


def _build_cluster_tabs(inputs: _PageInputs) -> list[Tab]:
    def compare(first: str, second: str) -> pa.RecordBatch:
        return inputs.call("GetClusterDiscrimination", first, second, report=Diagnostics())

    return build_cluster_tabs(ContentTree(inputs.rows), compare)


# A view that is not listed gets only the generic tabs.
_TAB_BUILDERS: dict[View, Callable[[_PageInputs], list[Tab]]] = {
    View.TREES: lambda inputs: build_tree_tabs(ContentTree(inputs.rows)),
    View.REGRESSION: _build_regression_tabs,
    View.CONDITIONAL_PROBABILITIES: lambda inputs: build_naive_bayes_tabs(ContentTree(inputs.rows)),
    View.NETWORK: _build_network_tabs,
    View.CLUSTERS: _build_cluster_tabs,
    View.SEQUENCE_CLUSTERS: _build_cluster_tabs,
    View.SCORE_TABLES: lambda inputs: [build_additive_tab(ContentTree(inputs.rows))],
    View.RULES: lambda inputs: build_rule_tabs(inputs.rows, inputs.trained_model.space),
}


def build_model_page(model: MiningModel, span: Span, context: Context) -> str:
    structure = context.catalog.get_structure_of(model)
    predictor = context.load_predictor(model, span)
    context.diagnostics.begin_task(f"drawing {model.name}")
    trained_model, algorithm = predictor.model, predictor.algorithm.name
    stored = find_readable_cases(model, structure)
    inputs = _PageInputs(model, trained_model, load_content(model, span, context), span, context, stored)
    build_tabs = _TAB_BUILDERS.get(predictor.algorithm.view)
    tabs = [build_summary_tab(trained_model.space, isinstance(trained_model, SupportsForecasting))]
    tabs += build_tabs(inputs) if build_tabs else []
    if isinstance(trained_model, SupportsForecasting):
        tabs.append(build_forecast_tab(trained_model, trained_model.space, ContentTree(inputs.rows)))
    elif stored is not None and structure.test_count and targets.list_testable_targets(trained_model.space):
        tabs.append(_build_accuracy_tab(inputs))
    tabs.append(build_outline_tab(inputs.rows))
    for tab in tabs:
        if tab.omissions:
            context.diagnostics.add_notice(f"the page's {tab.title} tab leaves out {tab.omissions}")
    dates = [
        item for item in trained_model.space.attributes if item.is_continuous and item.type is DataType.DATE
    ]
    metadata = {
        "algorithm": algorithm,
        "cases": model.case_count,
        "heldOut": structure.test_count if stored is not None else 0,
        "filter": model.filter,
        "edges": build_edge_abbreviations(inputs.rows),
        "dates": [
            get_column_label(item) if isinstance(trained_model, SupportsForecasting) else item.name
            for item in dates
        ],
    }
    return build_document(model.name, metadata, tabs)


def _build_accuracy_tab(inputs: _PageInputs) -> Tab:
    """Evaluate scalar targets first, then the most frequent keys of nested tables."""
    tab, space = Tab("accuracy", "Accuracy", {"targets": []}), inputs.trained_model.space
    testable = sorted(
        targets.list_testable_targets(space),
        key=lambda item: -1 if item.key is None else space.marginals.get_counts(item)[0],
    )
    cases = inputs.context.catalog.get_structure_of(inputs.model).case_count
    tested = tab.select_first(testable, int(np.clip(_TESTED_CASES // cases, *_TESTED_TARGETS)), "target")
    for index, target in enumerate(tested):
        inputs.context.diagnostics.report_progress(index / len(tested))
        report = Diagnostics()
        try:
            result = _evaluate_target(inputs, target, tab, report)
        except DataError as error:  # a filter or NULLs can leave no case to test on
            result = {"problem": error.message}
        tab.data["targets"].append({"name": target.name, "notices": report.notices, **result})
    return tab


def _evaluate_target(inputs: _PageInputs, target: Attribute, tab: Tab, report: Diagnostics) -> Json:
    measures = accuracy.serialize_measures(inputs.call("Evaluate", target, report=report))
    if target.is_continuous:
        return {"measures": measures, "fit": inputs.compute_fit(target, _HOLDOUT)}
    space, positive = inputs.trained_model.space, choose_positive_state(inputs.trained_model, target)
    counts = space.marginals.get_counts(target)
    trained_codes = (
        [1]
        if target.kind is AttributeKind.EXISTENCE
        else np.flatnonzero(mark_trained_states(space, target)).tolist()
    )
    ranked = sorted(trained_codes, key=lambda code: (code != positive, -counts[code]))
    lifts = {
        label: inputs.call("SystemGetLiftTable", _HOLDOUT, target, label, report=report)
        for label in (target.labels[code] for code in tab.select_first(ranked, MAX_LIFT_STATES, "lift curve"))
    }
    cells = inputs.call("SystemGetClassificationMatrix", _HOLDOUT, target, report=report)
    return {
        "measures": measures,
        "lifts": accuracy.serialize_lift_curves(lifts),
        "matrix": accuracy.build_confusion_matrix(cells, tab),
    }
