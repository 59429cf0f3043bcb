"""Classification and regression on real tables, with the one-line CREATE and default parameters."""

from functools import partial

import numpy as np
lazy from sklearn.model_selection import train_test_split

from benchmarks.accuracy import table_peers as peers
from benchmarks.accuracy.metrics import score_classes, score_estimates
from benchmarks.accuracy.sources import LabelledTable
from benchmarks.accuracy.table_peers import TableSplit
from benchmarks.accuracy.task import TEST_FRACTION, Task, run_script, to_matrix

# A line adds an algorithm: its USING clause, with any parameters, and its peers.
CLASSIFIERS = {
    "Additive_Model": peers.TREE_PEERS,
    "Decision_Trees": peers.TREE_PEERS,
    "Naive_Bayes": (peers.CATEGORICAL_NB,),
    "Logistic_Regression": (peers.LOGISTIC_REGRESSION,),
    "Neural_Network": (peers.MLP,),
    "AUTO": peers.TREE_PEERS[1:],
}
REGRESSORS = {
    "Additive_Model": peers.TREE_PEERS,
    "Decision_Trees": peers.TREE_PEERS,
    "Linear_Regression": (peers.LEAST_SQUARES,),
    "Logistic_Regression": (peers.RIDGE,),
    "Neural_Network": (peers.MLP,),
    "AUTO": peers.TREE_PEERS[1:],
}

CLASSIFICATION_TABLES = (
    LabelledTable("modeldata/mlc_churn", "churn"),
    LabelledTable("modeldata/wa_churn", "churn"),
    LabelledTable("modeldata/credit_data", "Status"),
    LabelledTable("modeldata/attrition", "Attrition"),
    LabelledTable("modeldata/lending_club", "Class"),
    LabelledTable("ISLR/Caravan", "Purchase"),
    LabelledTable("ISLR/OJ", "Purchase"),
    LabelledTable("DAAG/spam7", "yesno"),
    LabelledTable("sklearn/breast_cancer", "target"),
    LabelledTable("AER/HMDA", "deny"),
    LabelledTable("modeldata/cells", "class", ["case"]),
    LabelledTable("modeldata/hpc_data", "class"),
    LabelledTable("dslabs/olive", "area", ["region"]),
)
REGRESSION_TABLES = (
    LabelledTable("modeldata/ames", "Sale_Price"),
    LabelledTable("ggplot2/diamonds", "price"),
    LabelledTable("modeldata/deliveries", "time_to_delivery"),
    LabelledTable("modeldata/concrete", "compressive_strength"),
    LabelledTable("modeldata/Sacramento", "price"),
    LabelledTable("mosaicData/SaratogaHouses", "price"),
    LabelledTable("ISLR/Wage", "wage", ["logwage"]),
    LabelledTable("ISLR/Hitters", "Salary"),
)


def split_table(table: LabelledTable, seed: int, *, has_classes: bool) -> TableSplit:
    inputs, target = table.load()
    if not has_classes:
        parts = train_test_split(inputs, target.to_numpy(float), test_size=TEST_FRACTION, random_state=seed)
        return TableSplit(*parts, class_count=0)
    classes, labels = np.unique(target, return_inverse=True)
    parts = train_test_split(inputs, labels, test_size=TEST_FRACTION, random_state=seed, stratify=labels)
    return TableSplit(*parts, class_count=len(classes))


def _train_and_select(algorithm: str, split: TableSplit, target: np.ndarray, select_list: str) -> np.ndarray:
    script = f"""CREATE MINING MODEL m PREDICT Target FROM @train USING {algorithm};
        SELECT {select_list} FROM m NATURAL PREDICTION JOIN @test AS t"""
    return to_matrix(
        run_script(script, train=split.train_inputs.assign(Target=target), test=split.test_inputs)
    )


def predict_probabilities(algorithm: str, split: TableSplit) -> np.ndarray:
    states = np.array([f"class {label}" for label in range(split.class_count)])
    select_list = ", ".join(f"PredictProbability(Target, '{state}')" for state in states)
    probabilities = _train_and_select(algorithm, split, states[split.train_target], select_list)
    # The Missing state takes a share of the probability, and no test case has it.
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def predict_estimates(algorithm: str, split: TableSplit) -> np.ndarray:
    return _train_and_select(algorithm, split, split.train_target, "Predict(Target)")[:, 0]


TASKS = (
    Task(
        "classification",
        {table.name: partial(split_table, table, has_classes=True) for table in CLASSIFICATION_TABLES},
        CLASSIFIERS,
        predict_probabilities,
        lambda split, probabilities: score_classes(split.test_target, probabilities),
    ),
    Task(
        "regression",
        {table.name: partial(split_table, table, has_classes=False) for table in REGRESSION_TABLES},
        REGRESSORS,
        predict_estimates,
        lambda split, estimates: score_estimates(split.test_target, estimates, split.train_target),
    ),
)
