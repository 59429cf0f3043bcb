"""The content of a naive Bayes model: the marginals, then a node per target, input and input state."""

from collections.abc import Iterator, Mapping

from dmxlite.algorithms.common.distribution_rows import (
    build_histogram_rows,
    build_marginal_rows,
    format_state_xml,
)
from dmxlite.algorithms.naive_bayes.dependencies import Dependencies
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.content.nodes import ContentNode, NodeType
from dmxlite.content.xml import format_attribute_xml

_ROOT_ID, _MARGINAL_ID = "0", "400000000"


def format_target_node_id(target: Attribute) -> str:
    return f"1{target.index:08x}"


def iter_content_nodes(
    space: AttributeSpace, dependencies: Mapping[int, Dependencies]
) -> Iterator[ContentNode]:
    """Yield all nodes, depth first."""
    name = space.targets[0].name
    yield ContentNode(_ROOT_ID, NodeType.MODEL, attribute=name, support=space.case_count, column=name)
    attributes = sorted({*space.inputs, *space.targets}, key=lambda attribute: attribute.index)
    marginal_rows = build_marginal_rows(space, attributes)
    yield ContentNode(_MARGINAL_ID, NodeType.NAIVE_BAYES_MARGINAL, _ROOT_ID, distribution=marginal_rows)
    for target in space.targets:
        yield from _iter_target_nodes(space, target, dependencies[target.index].select_listed(space))


def _iter_target_nodes(
    space: AttributeSpace, target: Attribute, dependencies: Dependencies
) -> Iterator[ContentNode]:
    target_id, target_xml = format_target_node_id(target), format_attribute_xml(target.name)
    yield _build_node(
        target_id,
        NodeType.PREDICTABLE_ATTRIBUTE,
        _ROOT_ID,
        target,
        target.caption,
        target_xml,
        space.case_count,
    )
    count_rows = iter(dependencies.counts.tolist())
    for index, score in zip(dependencies.input_indices.tolist(), dependencies.scores.tolist(), strict=True):
        attribute, pair_id = space.attributes[index], f"{target.index:08x}{index:08x}"
        caption = f"{target.caption} -> {attribute.caption}"
        rule = target_xml + format_attribute_xml(attribute.name)
        parent = _build_node(
            f"2{pair_id}", NodeType.INPUT_ATTRIBUTE, target_id, attribute, caption, rule, space.case_count
        )
        yield parent._replace(score=score)
        for state, (label, counts) in enumerate(zip(attribute.labels, count_rows, strict=False)):
            node_id, rule = f"3{pair_id}{state:08x}", target_xml + format_state_xml(attribute, state)
            node = _build_node(
                node_id,
                NodeType.INPUT_ATTRIBUTE_STATE,
                parent.id,
                attribute,
                f"{caption} = {label}",
                rule,
                sum(counts),
            )
            probability = node.support / space.case_count
            yield node._replace(
                probability=probability,
                marginal_probability=probability,
                distribution=build_histogram_rows(target, counts),
                short_caption=label,
            )


def _build_node(
    node_id: str,
    node_type: NodeType,
    parent: str,
    attribute: Attribute,
    caption: str,
    rule: str,
    support: int,
) -> ContentNode:
    return ContentNode(
        node_id,
        node_type,
        parent,
        attribute=attribute.name,
        caption=caption,
        description=caption,
        rule=rule,
        marginal_rule=rule,
        probability=1.0,
        support=support,
        column=attribute.column,
        short_caption=attribute.caption,
    )
