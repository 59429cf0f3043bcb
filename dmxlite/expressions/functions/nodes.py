"""The functions of content and case queries."""

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.base import SupportsNodeMembership
from dmxlite.common.arrays import to_mask
from dmxlite.common.columns import DataType
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name, quote_string, suggest_name
from dmxlite.content.rowset import mark_descendants
from dmxlite.expressions.bound import BoundExpression, Constant
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    compute_constant,
)
from dmxlite.expressions.logic import Not
from dmxlite.expressions.model_rowsets import (
    IS_TEST,
    STRUCTURE_PREFIX,
    CasesBatch,
    CasesNamespace,
    ContentNamespace,
    MaterializedBatch,
)
from dmxlite.expressions.scope import Scope


def _resolve_node_id(argument: BoundExpression, scope: Scope, content: pa.RecordBatch) -> str:
    """Return the ID of the node that `argument` names. A decimal ID may lack its leading zeros."""
    text, ids = str(compute_constant(argument, scope.variables)).strip(), content["NODE_UNIQUE_NAME"]
    matches = pc.equal(pc.utf8_lower(ids), text.lower())
    if not matches.true_count and text == "0":
        matches = content["PARENT_UNIQUE_NAME"].is_null()
    if not matches.true_count and text.isdecimal():
        matches = pc.equal(pc.utf8_ltrim(ids, "0"), text.lstrip("0"))
    matching_ids = ids.filter(to_mask(matches)).to_pylist()
    if len(matching_ids) != 1:
        raise ProgrammingError(
            f"the model has {'several nodes numbered' if matching_ids else 'no node'} {quote_string(text)}",
            argument.span,
            "quote a NODE_UNIQUE_NAME from the model's CONTENT",
        )
    return str(matching_ids[0])


@register_binder(
    "IsDescendant(node)", "In a content query: whether the row lies below that node, at any depth.", 1, 1
)
def _bind_is_descendant(site: CallSite) -> BoundExpression:
    if (resolved := site.scope.find_namespace(ContentNamespace)) is None:
        raise ProgrammingError("IsDescendant needs a query on a model's CONTENT")
    depth, (node,) = resolved[1], site.bind_constants(0)

    def compute(scope: Scope) -> pa.Array:
        ancestor = scope.get_ancestor(depth)
        assert isinstance(ancestor.batch, MaterializedBatch)
        content = ancestor.batch.record_batch
        return pa.array(ancestor.align(mark_descendants(content, _resolve_node_id(node, scope, content))))

    return FunctionCall(site.node, compute)


@register_binder(
    "IsInNode(node)", "In a model's CASES: whether the case falls under that node.", 1, 1, optional=True
)
def _bind_is_in_node(site: CallSite) -> BoundExpression:
    namespace, depth = _resolve_cases_namespace(site)
    namespace.predictor.check_function(site)
    model, (node,) = namespace.predictor.model, site.bind_constants(0)
    assert isinstance(model, SupportsNodeMembership)

    def compute(scope: Scope) -> pa.Array:
        ancestor = scope.get_ancestor(depth)
        assert isinstance(ancestor.batch, CasesBatch)
        node_id = _resolve_node_id(node, scope, model.rowset)
        return pa.array(ancestor.align(model.is_in_node(ancestor.batch.get_block(), node_id)))

    return FunctionCall(site.node, compute)


@register_binder("IsTestCase()", "In CASES: whether the case is in the holdout.", 0, 0)
def _bind_is_test_case(site: CallSite) -> BoundExpression:
    if (is_test := site.scope.bind_exact_column(IS_TEST, site.node)) is None:
        raise ProgrammingError(f"{site.definition.name} needs a query on the CASES of a structure or a model")
    return is_test


@register_binder("IsTrainingCase()", "In CASES: whether the case is outside the holdout.", 0, 0)
def _bind_is_training_case(site: CallSite) -> BoundExpression:
    return Not(site.node, operands=(_bind_is_test_case(site),))


@register_binder(
    "StructureColumn('name')", "In a model's CASES: a column of its structure, modelled or not.", 1, 1
)
def _bind_structure_column(site: CallSite) -> BoundExpression:
    namespace, _ = _resolve_cases_namespace(site)
    (argument,), variables = site.bind_constants(0), site.scope.variables
    variables.affects_plan |= not isinstance(argument, Constant)
    name = compute_constant(argument, variables, DataType.TEXT) or ""
    if (column := site.scope.bind_exact_column(STRUCTURE_PREFIX + name.strip(), site.node)) is None:
        names = [
            field.name.removeprefix(STRUCTURE_PREFIX)
            for field in namespace.schema
            if field.name.startswith(STRUCTURE_PREFIX)
        ]
        raise ProgrammingError(
            f"the structure has no column {quote_name(name)}", argument.span, suggest_name(name, names)
        )
    return column


def _resolve_cases_namespace(site: CallSite) -> tuple[CasesNamespace, int]:
    if (resolved := site.scope.find_namespace(CasesNamespace)) is None:
        raise ProgrammingError(f"{site.definition.name} needs a query on a model's CASES")
    return resolved
