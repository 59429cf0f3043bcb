"""Content rows and rules that several algorithms share."""

from collections.abc import Iterable, Sequence

from dmxlite.cases.attributes import MISSING, Attribute, AttributeKind
from dmxlite.cases.codecs import BucketCodec
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.conversions import format_value
from dmxlite.content.nodes import DistributionRow, ValueType
from dmxlite.content.xml import format_compound_xml, format_predicate_xml

VALUE_TYPES = {
    AttributeKind.DISCRETE: ValueType.DISCRETE,
    AttributeKind.DISCRETIZED: ValueType.DISCRETIZED,
    AttributeKind.CONTINUOUS: ValueType.CONTINUOUS,
    AttributeKind.EXISTENCE: ValueType.EXISTING,
}


def build_histogram_rows(
    attribute: Attribute,
    counts: Sequence[float],
    probabilities: Sequence[float] | None = None,
    mean: float = 0.0,
    variance: float = 0.0,
) -> list[DistributionRow]:
    """Return one row per state, Missing first.

    `probabilities` defaults to the relative frequencies of `counts`. Pass lists, which are faster than arrays
    here.
    """
    if probabilities is None:
        total = sum(counts) or 1
        probabilities = [count / total for count in counts]
    name, type = attribute.name, VALUE_TYPES[attribute.kind]
    rows = [DistributionRow(name, MISSING, counts[0], probabilities[0], 0.0, ValueType.MISSING)]
    if attribute.is_continuous:
        return [*rows, DistributionRow(name, mean, counts[1], probabilities[1], variance, type)]
    states = zip(attribute.labels[1:], counts[1:], probabilities[1:], strict=True)
    return rows + [
        DistributionRow(name, label, count, probability, 0.0, type) for label, count, probability in states
    ]


def build_marginal_rows(space: AttributeSpace, attributes: Iterable[Attribute]) -> list[DistributionRow]:
    """Return the unsmoothed histogram rows of `attributes` over all training cases."""
    marginals = space.marginals
    return [
        row
        for attribute in attributes
        for row in build_histogram_rows(
            attribute,
            marginals.get_counts(attribute).tolist(),
            None,
            marginals.mean[attribute.index],
            marginals.variance[attribute.index],
        )
    ]


def format_tree_id(target: Attribute) -> str:
    """Return the root node ID of the decision tree or linear regression for `target`."""
    return f"0{target.index:08x}"


def format_state_xml(attribute: Attribute, code: int) -> str:
    """Return the XML predicate for `attribute` having state `code`; a bucket is a range conjunction."""
    if not code or attribute.kind is AttributeKind.EXISTENCE:
        return format_predicate_xml(attribute.name, "isNotMissing" if code else "isMissing")
    if not isinstance(attribute.codec, BucketCodec):
        return format_predicate_xml(attribute.name, "eq", attribute.labels[code])
    edges = attribute.codec.edges
    parts = [
        format_predicate_xml(attribute.name, operator, format_value(edges[index].as_py()))
        for operator, index in (("ge", code - 2), ("lt", code - 1))
        if 0 <= index < len(edges)
    ]
    return format_compound_xml("and", parts) or format_predicate_xml(attribute.name, "isNotMissing")
