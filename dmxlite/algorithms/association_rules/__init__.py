"""Microsoft_Association_Rules: frequent itemsets (Apriori) and the association rules among them."""

from collections.abc import Sequence

from dmxlite.algorithms.association_rules.training import train
from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View
from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.common.columns import Column, ContentType
from dmxlite.common.errors import ProgrammingError


def _validate_parameters(columns: Sequence[Column], parameters: Parameters) -> None:
    if parameters["MINIMUM_ITEMSET_SIZE"] > parameters["MAXIMUM_ITEMSET_SIZE"] > 0:
        raise ProgrammingError(
            "MINIMUM_ITEMSET_SIZE is above MAXIMUM_ITEMSET_SIZE",
            hint=f"raise the maximum from {parameters['MAXIMUM_ITEMSET_SIZE']}, or set it to 0 for no limit",
        )
    min_support, max_support = parameters["MINIMUM_SUPPORT"], parameters["MAXIMUM_SUPPORT"]
    # A fraction and a case count are not comparable before training.
    if min_support > max_support and (min_support < 1) == (max_support <= 1):
        raise ProgrammingError(
            "MINIMUM_SUPPORT is above MAXIMUM_SUPPORT",
            hint=f"no support is both >= {min_support:g} and <= {max_support:g}",
        )


def _list_basket_thresholds(basket_count: int) -> dict[str, list[float]]:
    # A rule from a few baskets is noise, so the lower supports need many baskets.
    supports = [support for support in (0.01, 0.003, 0.001) if support * basket_count >= 5]
    return {"MINIMUM_SUPPORT": [0.1, 0.03, *supports], "MINIMUM_PROBABILITY": [0.4, 0.2, 0.1, 0.05]}


def _declare_size_parameter(name: str, default: int, description: str) -> Parameter:
    return Parameter(name, int, default, "0 to 500", lambda value: 0 <= value <= 500, description)


ALGORITHM = Algorithm(
    name="Microsoft_Association_Rules",
    description="Finds items that occur together, and recommends by the rules among them.",
    service_type=4,
    parameters=(
        Parameter(
            "MAXIMUM_ITEMSET_COUNT",
            int,
            200_000,
            "1 or more",
            lambda value: value >= 1,
            "The maximum number of itemsets; those with the highest support are kept.",
        ),
        _declare_size_parameter(
            "MAXIMUM_ITEMSET_SIZE", 3, "The maximum number of items in an itemset. 0 is no limit."
        ),
        Parameter(
            "MAXIMUM_SUPPORT",
            float,
            1.0,
            "more than 0",
            lambda value: value > 0,
            "Items with a higher support are excluded. Up to 1 it is a fraction, above 1 a case count.",
        ),
        Parameter(
            "MINIMUM_SUPPORT",
            float,
            0.03,
            "0 or more",
            lambda value: value >= 0,
            "The minimum support of an itemset. Below 1 it is a fraction, from 1 a case count.",
        ),
        Parameter(
            "MINIMUM_IMPORTANCE",
            float,
            -999_999_999.0,
            "any number",
            lambda value: True,
            "Rules of lower importance are excluded.",
        ),
        _declare_size_parameter(
            "MINIMUM_ITEMSET_SIZE",
            1,
            "Smaller itemsets are omitted from the content, but still generate rules.",
        ),
        Parameter(
            "MINIMUM_PROBABILITY",
            float,
            0.4,
            "0 to 1",
            lambda value: 0 <= value <= 1,
            "Rules of lower confidence are excluded.",
        ),
        Parameter(
            "OPTIMIZED_PREDICTION_COUNT",
            int,
            0,
            "0 or more",
            lambda value: value >= 0,
            "The maximum number of items per prediction. 0 is no limit.",
            hidden=True,
        ),
    ),
    inputs=STATE_CONTENT | {ContentType.TABLE},
    targets=STATE_CONTENT | {ContentType.TABLE},
    train=train,
    functions=frozenset({"IsInNode", "PredictAssociation", "PredictHistogram", "PredictNodeId"}),
    validate=_validate_parameters,
    aliases=("Microsoft_Association",),
    view=View.RULES,
    list_basket_thresholds=_list_basket_thresholds,
)
