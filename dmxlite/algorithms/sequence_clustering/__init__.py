"""Microsoft_Sequence_Clustering: a mixture of first-order Markov chains, fitted by EM."""

from collections.abc import Sequence
from dataclasses import fields

from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View
from dmxlite.algorithms.clustering import CLUSTER_COUNT, CONTENT_TYPES, FUNCTIONS, get_state_budget
from dmxlite.algorithms.clustering.training import ClusterSettings, fit_clusters
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.algorithms.common import parameters as common_parameters
from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.algorithms.sequence_clustering.model import SequenceModel
from dmxlite.algorithms.sequence_clustering.transitions import (
    TransitionEncoder,
    Transitions,
    count_transitions,
)
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.state_selection import MIN_STATE_SUPPORT
from dmxlite.cases.training import TrainingCases
from dmxlite.common.columns import Column, ContentType
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import format_names, quote_name

_MAX_SEQUENCE_STATES = "MAXIMUM_SEQUENCE_STATES"


def train(cases: TrainingCases, parameters: Parameters) -> SequenceModel:
    sequence = next(
        (attribute for attribute in cases.space.inputs if attribute.layout is StorageLayout.RAGGED), None
    )
    encoder = (
        TransitionEncoder(sequence, _count_transitions_within_budget(cases, sequence, parameters))
        if sequence
        else None
    )
    settings = ClusterSettings(parameters["CLUSTER_COUNT"], parameters["MINIMUM_SUPPORT"])
    clusters = fit_clusters(cases, settings, encoder)
    field_values = {field.name: getattr(clusters, field.name) for field in fields(clusters)}
    return SequenceModel(**field_values, transitions=encoder.transitions if encoder else None)


def _count_transitions_within_budget(
    cases: TrainingCases, attribute: Attribute, parameters: Parameters
) -> Transitions:
    state_count = parameters[_MAX_SEQUENCE_STATES]
    if _MAX_SEQUENCE_STATES in parameters.explicit_values:
        return count_transitions(cases, attribute, state_count)
    return count_transitions(
        cases, attribute, state_count, get_state_budget(parameters, 0) * TUNING.transitions_per_state
    )


def _validate_columns(columns: Sequence[Column], parameters: Parameters) -> None:
    tables = [column for column in columns if column.is_ordered_table]
    if len(tables) > 1:
        raise ProgrammingError(
            f"a model can have only one sequence, not {format_names(table.name for table in tables)}",
            hint="create one model per sequence",
        )
    for table in tables:
        state_columns = [column for column in table.columns if not column.is_key]
        if (
            len(state_columns) != 1
            or state_columns[0].content not in STATE_CONTENT
            or state_columns[0].existence_only
        ):
            raise ProgrammingError(
                f"the sequence {quote_name(table.name)} needs exactly one discrete column beside its key",
                hint="keep the column that holds the states, as DISCRETE or DISCRETIZED",
            )
        if not (table.is_input and state_columns[0].is_input):
            raise ProgrammingError(
                f"the sequence {quote_name(table.name)} cannot be PREDICT_ONLY: it is its own input",
                hint="write PREDICT",
            )


ALGORITHM = Algorithm(
    name="Microsoft_Sequence_Clustering",
    description="Groups cases by the order of their events, and predicts the next event.",
    service_type=16,
    parameters=(
        CLUSTER_COUNT,
        Parameter(
            "MINIMUM_SUPPORT",
            float,
            10,
            "0 or more",
            lambda value: value >= 0,
            "A cluster with fewer cases than this is replaced or dropped.",
        ),
        common_parameters.MAXIMUM_STATES,
        Parameter(
            _MAX_SEQUENCE_STATES,
            int,
            64,
            common_parameters.MAXIMUM_STATES.range,
            common_parameters.MAXIMUM_STATES.accepts,
            "Sequences keep this many of their most frequent states, and skip the others. 0 keeps all. "
            f"When not set, further states with at least {MIN_STATE_SUPPORT} rows are kept too, "
            "within a memory budget.",
        ),
    ),
    inputs=CONTENT_TYPES | {ContentType.KEY_SEQUENCE},
    targets=CONTENT_TYPES,
    train=train,
    functions=FUNCTIONS | {"PredictSequence"},
    validate=_validate_columns,
    get_state_budget=get_state_budget,
    needs_target=False,
    predicts_any_column=True,
    view=View.SEQUENCE_CLUSTERS,
)
