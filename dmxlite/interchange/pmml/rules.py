"""Exports association rules as an AssociationModel, whose input is one row per basket item."""

from itertools import pairwise
from xml.etree.ElementTree import Element

from dmxlite.algorithms.common.export_ir import RuleSet
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.common.identifiers import deduplicate_names
from dmxlite.interchange.pmml.elements import build_element

BASKET, ITEM = "basket", "item"
_RECOMMENDATION_COUNT = 3


def build_association_model(rules: RuleSet) -> Element:
    itemset_supports = (rules.supports / rules.case_count).tolist()
    item_ids = rules.itemset_items.tolist()
    itemsets = [
        build_element(
            "Itemset",
            *(build_element("ItemRef", itemRef=item) for item in item_ids[start:end]),
            id=index,
            support=itemset_supports[index],
            numberOfItems=end - start,
        )
        for index, (start, end) in enumerate(pairwise(rules.offsets.tolist()))
    ]
    columns = (
        rules.antecedents,
        rules.consequents,
        rules.rule_supports / rules.case_count,
        rules.confidences,
    )
    rule_elements = (
        build_element(
            "AssociationRule",
            id=rule_id,
            antecedent=antecedent,
            consequent=consequent,
            support=support,
            confidence=confidence,
            lift=confidence / itemset_supports[consequent],
        )
        for rule_id, antecedent, consequent, support, confidence in zip(
            rules.rule_ids, *(column.tolist() for column in columns), strict=True
        )
    )
    return build_element(
        "AssociationModel",
        build_element(
            "MiningSchema",
            build_element("MiningField", name=BASKET, usageType="group"),
            build_element("MiningField", name=ITEM),
        ),
        build_element("Output", *_build_recommendation_outputs()),
        *(
            build_element("Item", id=index, value=value)
            for index, value in enumerate(_format_items(rules.items))
        ),
        *itemsets,
        *rule_elements,
        functionName="associationRules",
        numberOfTransactions=rules.case_count,
        minimumSupport=min(rules.min_support / rules.case_count, 1.0),
        minimumConfidence=rules.confidences.min() if len(rules.confidences) else 0.0,
        numberOfItems=len(rules.items),
        numberOfItemsets=len(itemsets),
        numberOfRules=len(rules.rule_ids),
    )


def _format_items(items: list[tuple[Attribute, int]]) -> list[str]:
    """Return a unique name per item: `name = state`, or a nested key, qualified if tables differ."""
    has_one_nested_table = len({attribute.column for attribute, _ in items if attribute.key is not None}) == 1

    def format_item(attribute: Attribute, state: int) -> str:
        name = attribute.caption if has_one_nested_table else attribute.name
        is_key = (
            attribute.kind is AttributeKind.EXISTENCE
            and attribute.key is not None
            and not attribute.nested_column
        )
        return name if is_key else f"{name} = {attribute.labels[state]}"

    return deduplicate_names(format_item(*item) for item in items)


def _build_recommendation_outputs() -> list[Element]:
    features = (("consequent", "string"), ("confidence", "double"), ("entityId", "string"))
    return [
        build_element(
            "OutputField",
            name=f"{'rule' if feature == 'entityId' else feature}_{rank}",
            dataType=data_type,
            feature=feature,
            algorithm="exclusiveRecommendation",
            rank=rank,
            rankBasis="confidence",
            rankOrder="descending",
        )
        for rank in range(1, _RECOMMENDATION_COUNT + 1)
        for feature, data_type in features
    ]
