"""Microsoft_Clustering: an EM mixture model or k-means, over discrete and continuous attributes."""

from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View
from dmxlite.algorithms.clustering.model import ClusterModel
from dmxlite.algorithms.clustering.training import ClusterSettings, fit_clusters
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.algorithms.common import parameters as common_parameters
from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.cases.training import TrainingCases
from dmxlite.common.columns import ContentType

_SCALABLE_METHODS, _K_MEANS_METHODS = (1, 3), (3, 4)

CONTENT_TYPES = STATE_CONTENT | {ContentType.CONTINUOUS, ContentType.TABLE}
FUNCTIONS = frozenset(
    {
        "Cluster",
        "ClusterDistance",
        "ClusterProbability",
        "IsInNode",
        "PredictAssociation",
        "PredictCaseLikelihood",
        "PredictHistogram",
        "PredictNodeId",
    }
)
CLUSTER_COUNT = Parameter(
    "CLUSTER_COUNT",
    int,
    10,
    "0 or more",
    lambda value: value >= 0,
    "The maximum number of clusters. 0 selects from 2 to 20 by the BIC.",
)


def get_state_budget(parameters: Parameters, target_state_count: int) -> int:
    """Return the state budget. Memory grows with states times clusters, regardless of the targets."""
    return TUNING.state_cell_budget // max(
        int(parameters["CLUSTER_COUNT"]), TUNING.min_budgeted_cluster_count
    )


def train(cases: TrainingCases, parameters: Parameters) -> ClusterModel:
    method = parameters["CLUSTERING_METHOD"]
    settings = ClusterSettings(
        cluster_count=parameters["CLUSTER_COUNT"],
        min_support=parameters["MINIMUM_SUPPORT"],
        seed=parameters["CLUSTER_SEED"],
        is_hard=method in _K_MEANS_METHODS,
        normalized=bool(parameters["NORMALIZATION"]),
        restart_count=parameters["MODELLING_CARDINALITY"],
        sample_size=parameters["SAMPLE_SIZE"] if method in _SCALABLE_METHODS else 0,
        tolerance=parameters["STOPPING_TOLERANCE"],
    )
    return fit_clusters(cases, settings)


ALGORITHM = Algorithm(
    name="Microsoft_Clustering",
    description="Groups similar cases, and predicts any column from the groups that a case fits.",
    service_type=2,
    parameters=(
        CLUSTER_COUNT,
        Parameter(
            "CLUSTER_SEED",
            int,
            0,
            "0 or more",
            lambda value: value >= 0,
            "The random seed of the sampling and the initialization.",
        ),
        Parameter(
            "CLUSTERING_METHOD",
            int,
            1,
            "1 to 4",
            lambda value: 1 <= value <= 4,
            "1 is scalable EM, 2 EM, 3 scalable k-means, 4 k-means.",
        ),
        common_parameters.MAXIMUM_INPUT_ATTRIBUTES,
        common_parameters.MAXIMUM_STATES,
        Parameter(
            "MINIMUM_SUPPORT",
            float,
            1,
            "more than 0",
            lambda value: value > 0,
            "A cluster with fewer cases than this is replaced or dropped.",
        ),
        Parameter(
            "MODELLING_CARDINALITY",
            int,
            10,
            "1 to 50",
            lambda value: 1 <= value <= 50,
            "The number of random restarts, of which the best is trained further.",
        ),
        Parameter(
            "SAMPLE_SIZE",
            int,
            50_000,
            "0, or 100 or more",
            lambda value: value == 0 or value >= 100,
            "The scalable methods iterate on this many random cases before they read all. 0 is all cases.",
        ),
        Parameter(
            "STOPPING_TOLERANCE",
            float,
            10,
            "more than 0",
            lambda value: value > 0,
            "Training stops once an iteration moves fewer cases than this between clusters.",
        ),
        Parameter(
            "NORMALIZATION",
            int,
            1,
            "0 or 1",
            lambda value: value in (0, 1),
            "1 measures distances in z-scores, 0 in each column's own units.",
            hidden=True,
        ),
    ),
    inputs=CONTENT_TYPES,
    targets=CONTENT_TYPES,
    train=train,
    get_state_budget=get_state_budget,
    functions=FUNCTIONS | {"PredictAnomalyExplanation", "PredictAnomalyScore"},
    needs_target=False,
    predicts_any_column=True,
    view=View.CLUSTERS,
)
