"""The content nodes of an ensemble and of a regression. A `template` has the ID, parent and series."""

from collections.abc import Iterator, Sequence

from dmxlite.algorithms.time_series.ensemble import Ensemble, Member, Method
from dmxlite.algorithms.time_series.regressors import Regression
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType, ValueType


def iter_ensemble_nodes(ensemble: Ensemble, template: ContentNode) -> Iterator[ContentNode]:
    """Yield the ensemble with its seasonal indices, then a child per member. A probability is a weight."""
    weights = {"ARTXP and ARIMA": ensemble.blend_weight} | {
        member.method.value: member.weight for member in ensemble.members
    }
    description = " + ".join(f"{weight:g} * {name}" for name, weight in weights.items())
    kind = "Seasonal factor" if ensemble.is_multiplicative else "Seasonal term"
    rows = []
    for season in ensemble.seasons:
        rows.append(DistributionRow("Periodicity", len(season), 0, 0, 0, ValueType.PERIODICITY))
        rows += [
            DistributionRow(f"{kind}({len(season)},{step})", index, 0, 0, 0, ValueType.COEFFICIENT)
            for step, index in enumerate(season, 1)
        ]
    root = _fill_node(template, NodeType.PREDICTABLE_ATTRIBUTE, "Ensemble", description, rows)._replace(
        probability=1.0
    )
    yield root
    for position, ((name, weight), member) in enumerate(
        zip(weights.items(), (None, *ensemble.members), strict=True)
    ):
        values = _list_member_values(member) if member else {}
        yield _fill_node(
            root._replace(id=f"{root.id}{position:02x}", parent=root.id, probability=weight),
            NodeType.DISTRIBUTION,
            name,
            ", ".join(f"{key} = {value:.6g}" for key, value in ({"Weight": weight} | values).items()),
            [
                DistributionRow(key, value, 0, 0, 0, ValueType.COEFFICIENT)
                for key, value in ({"Weight": weight} | values).items()
            ],
        )


def _list_member_values(member: Member) -> dict[str, float]:
    state_names = ("Size", "Probability") if member.method is Method.TSB else ("Level", "Trend")
    values = dict(zip(state_names, member.state, strict=True)) | {"Alpha": member.alpha, "Beta": member.beta}
    return values if member.method is Method.TSB else values | {"Phi": member.phi}


def build_regression_node(
    regression: Regression, term_names: Sequence[str], template: ContentNode
) -> ContentNode:
    rows, texts = [], []
    for name, coefficient, mean, standard_error in zip(term_names, *regression, strict=True):
        rows.append(DistributionRow(name, coefficient, 0, 0, standard_error**2, ValueType.COEFFICIENT))
        rows.append(DistributionRow(name, mean, 0, 0, 0, ValueType.STATISTICS))
        if coefficient:
            texts.append(f"{coefficient:+.6g} * ([{name}] - {mean:.6g})")
    return _fill_node(template, NodeType.REGRESSION_TREE, "Regressors", " ".join(texts) or "0", rows)


def _fill_node(
    template: ContentNode, node_type: NodeType, caption: str, description: str, rows: list[DistributionRow]
) -> ContentNode:
    return template._replace(
        type=node_type, caption=caption, short_caption=caption, description=description, distribution=rows
    )
