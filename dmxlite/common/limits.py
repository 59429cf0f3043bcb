"""Size limits past which a statement is rejected at once. Each is well above realistic use."""

LIMITS: dict[str, int] = {}


def _register_limit(size: int, description: str) -> int:
    LIMITS[description] = size
    return size


MAX_SCRIPT_CHARACTERS = _register_limit(64_000_000, "Characters in a script")
MAX_NAME_CHARACTERS = _register_limit(
    100, "Characters in the name of a model, structure, column or data source"
)
MAX_NESTING_DEPTH = _register_limit(
    100, "Depth of the parser's stack: a parenthesis takes one place, a subquery three"
)
MAX_COLUMNS = _register_limit(10_000, "Columns of a structure or of a nested table")
MAX_ATTRIBUTES = _register_limit(1_000_000, "Attributes from one nested table: its keys times its columns")
MAX_STATES = _register_limit(1_000_000, "States of a column")
MAX_TARGET_STATES = _register_limit(2_000, "States of a target")
MAX_BUCKETS = _register_limit(1_000, "Buckets of a discretized column")
MAX_COUNT_CELLS = _register_limit(
    100_000_000, "Input states times target states, in Naive Bayes and feature selection"
)
MAX_CLUSTERS = _register_limit(1_000, "Clusters")
MAX_SEQUENCE_STEPS = _register_limit(1_000, "Steps of PredictSequence")
MAX_NETWORK_WEIGHTS = _register_limit(10_000_000, "Weights of a neural network, all subnetworks together")
MAX_ADDITIVE_TARGET_STATES = _register_limit(100, "States of a target of an additive model")
MAX_ADDITIVE_INPUTS = _register_limit(2_000, "Input attributes of an additive model")
MAX_FORECAST_STEPS = _register_limit(100_000, "Steps of PredictTimeSeries")
MAX_FORECAST_VALUES = _register_limit(20_000_000, "Steps times series of PredictTimeSeries")
MAX_COLUMN_TEXT_BYTES = _register_limit(
    2**31 - 1, "Bytes of text in one column of rows that are sorted, grouped or nested"
)
MAX_EXPORTED_VALUES = _register_limit(
    500_000, "Weights, nodes, states and rules of a model exported as SQL or PMML"
)
MAX_JOINED_TABLES = _register_limit(
    32, "Tables joined in one FROM clause; changes of operator in a set operation"
)
MAX_JOIN_PAIRS = _register_limit(
    2_000_000_000, "Pairs of rows that a join compares after matching its equalities"
)
MAX_SUBQUERY_DEPTH = _register_limit(6, "Depth of subqueries inside expressions")
MAX_RECURSIVE_ITERATIONS = _register_limit(1_000, "Iterations of a recursive query")
MAX_RECURSIVE_ROWS = _register_limit(10_000_000, "Rows that a recursive query produces")
MAX_RECURSIVE_BYTES = _register_limit(500_000_000, "Bytes that a recursive query produces")
MAX_DERIVED_EXPRESSION_NODES = _register_limit(
    300, "Operators and operands of a derived column, with those of the derived columns that it reads"
)
MAX_VIEW_DEPTH = _register_limit(16, "Depth of views that read other views")
