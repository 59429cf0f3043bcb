"""What Microsoft says of the content of any mining model."""

from collections import Counter
from xml.etree import ElementTree

import pyarrow as pa
import pytest

import dmxlite
from support.example_models import ALGORITHM_NAMES
from support.queries import (
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHM_NAMES)
NETWORK = ("0" * 17, {17, 18, 19, 20, 21, 22, 23, 24}, {1, 2, 3, 4, 5, 7})
# The root's ID, the node types below the root, and the value types.
LAYOUTS = {
    "Additive_Model": ("0", {9, 101, 102}, {1, 2, 3, 4, 5, 7, 11}),
    "Microsoft_Association_Rules": ("0", {7, 8}, {4, 5, 10}),
    "Microsoft_Clustering": ("000", {5}, {1, 2, 3, 4, 5}),
    "Microsoft_Decision_Trees": ("0", {2, 3, 4, 25}, {1, 2, 3, 4, 5, 7, 8, 9, 11, 101, 102}),
    "Microsoft_Linear_Regression": ("0", {25}, {1, 3, 7, 8, 9, 11}),
    "Microsoft_Logistic_Regression": NETWORK,
    "Microsoft_Naive_Bayes": ("0", {9, 10, 11, 26}, {1, 2, 4, 5}),
    "Microsoft_Neural_Network": NETWORK,
    "Microsoft_Sequence_Clustering": ("0", {5, 13, 14}, {1, 3, 4, 5}),
    "Microsoft_Time_Series": ("TS", {3, 15, 16, 27, 28, 29, 30}, {7, 9, 11, 12, 13, 14, 15}),
}
COLUMNS = """MODEL_CATALOG MODEL_SCHEMA MODEL_NAME ATTRIBUTE_NAME NODE_NAME NODE_UNIQUE_NAME NODE_TYPE NODE_GUID
    NODE_CAPTION CHILDREN_CARDINALITY PARENT_UNIQUE_NAME NODE_DESCRIPTION NODE_RULE MARGINAL_RULE
    NODE_PROBABILITY MARGINAL_PROBABILITY NODE_DISTRIBUTION NODE_SUPPORT MSOLAP_MODEL_COLUMN MSOLAP_NODE_SCORE
    MSOLAP_NODE_SHORT_CAPTION""".split()  # noqa: SIM905


def fetch_distributions(con, model):
    return [row for node in fetch_content(con, model).values() for row in node["NODE_DISTRIBUTION"]]


@each_algorithm
def test_the_columns_their_order_and_their_types(models, algorithm):
    table = models.execute(f"SELECT * FROM {algorithm}.CONTENT").to_arrow()
    assert table.column_names == COLUMNS
    numbers = {field.name: field.type for field in table.schema if pa.types.is_primitive(field.type)}
    doubles = ["NODE_PROBABILITY", "MARGINAL_PROBABILITY", "NODE_SUPPORT", "MSOLAP_NODE_SCORE"]
    assert numbers == {"NODE_TYPE": pa.int32(), "CHILDREN_CARDINALITY": pa.uint32()} | dict.fromkeys(
        doubles, pa.float64()
    )
    nested = [field.name for field in table.schema.field("NODE_DISTRIBUTION").type.value_type]
    assert nested == ["ATTRIBUTE_NAME", "ATTRIBUTE_VALUE", "SUPPORT", "PROBABILITY", "VARIANCE", "VALUETYPE"]
    nulls = {name: table[name].null_count for name in COLUMNS if table[name].null_count}
    assert nulls == {"MODEL_SCHEMA": len(table), "NODE_GUID": len(table), "PARENT_UNIQUE_NAME": 1}


@each_algorithm
def test_each_algorithm_has_its_own_kinds_of_node_and_value(models, algorithm):
    root_id, node_types, value_types = LAYOUTS[algorithm]
    root, *others = fetch_content(models, algorithm).values()
    assert root["NODE_UNIQUE_NAME"] == root_id
    assert set() < {node["NODE_TYPE"] for node in others} <= node_types
    assert set() < {row["VALUETYPE"] for row in fetch_distributions(models, algorithm)} <= value_types


@each_algorithm
def test_every_node_names_its_model_and_counts_its_children(models, algorithm):
    nodes = fetch_content(models, algorithm)
    children = Counter(node["PARENT_UNIQUE_NAME"] for node in nodes.values())
    for id, node in nodes.items():
        assert (node["MODEL_CATALOG"], node["MODEL_NAME"], node["NODE_NAME"]) == ("memory", algorithm, id)
        assert node["CHILDREN_CARDINALITY"] == children[id]


@each_algorithm
def test_a_node_is_no_likelier_from_the_root_than_from_its_parent(models, algorithm):
    root, *others = fetch_content(models, algorithm).values()
    assert root["NODE_PROBABILITY"] == root["MARGINAL_PROBABILITY"] == (algorithm == "Microsoft_Clustering")
    assert all(0 <= node["NODE_PROBABILITY"] <= node["MARGINAL_PROBABILITY"] <= 1 for node in others)


@each_algorithm
def test_states_have_no_variance_and_the_rules_are_xml(models, algorithm):
    for row in fetch_distributions(models, algorithm):
        assert row["VARIANCE"] >= 0 and row["SUPPORT"] >= 0 and 0 <= row["PROBABILITY"] <= 1 + 1e-12
        assert row["VALUETYPE"] not in (1, 2, 4, 5) or row["VARIANCE"] == 0
        assert {1: "Missing", 2: "Existing"}.get(row["VALUETYPE"]) in (None, row["ATTRIBUTE_VALUE"])
    for node in fetch_content(models, algorithm).values():
        for rule in (node["NODE_RULE"], node["MARGINAL_RULE"]):
            is_xml = len(ElementTree.fromstring(f"<rule>{rule}</rule>")) > 0
            assert is_xml or not rule or node["NODE_TYPE"] == 22


@each_algorithm
def test_the_descendants_of_a_node_are_all_that_hang_below_it(models, algorithm):
    nodes = fetch_content(models, algorithm)
    top = max(list(nodes)[1:], key=lambda id: nodes[id]["CHILDREN_CARDINALITY"])
    below = [top]
    for id, node in nodes.items():
        if node["PARENT_UNIQUE_NAME"] in below:
            below.append(id)
    query = f"SELECT NODE_NAME FROM {algorithm}.CONTENT WHERE IsDescendant(@top)"
    assert fetch_column(models, query, {"top": top}) == below[1:]


@each_algorithm
def test_the_other_content_rowsets_hold_the_same_nodes(models, algorithm):
    nodes = fetch_records(models, f"SELECT * FROM {algorithm}.CONTENT")
    query = "SELECT * FROM $SYSTEM.DMSCHEMA_MINING_MODEL_CONTENT WHERE MODEL_NAME = @name"
    assert fetch_records(models, query, {"name": algorithm}) == nodes
    dimension_columns = [*COLUMNS[3:7], *COLUMNS[8:16], "NODE_SUPPORT"]
    assert fetch_rows(models, f"SELECT * FROM {algorithm}.DIMENSION_CONTENT") == [
        tuple(node[name] for name in dimension_columns) for node in nodes
    ]


def test_the_catalog_is_named_after_its_file(tmp_path):
    with dmxlite.connect(tmp_path / "Marketing.dmdb") as con:
        create_and_train(
            con, "m", "a TEXT DISCRETE, y TEXT DISCRETE PREDICT", "Naive_Bayes", {"a": ["p"], "y": ["q"]}
        )
        assert fetch_column(con, "SELECT DISTINCT MODEL_CATALOG FROM m.CONTENT") == ["Marketing"]


@pytest.mark.parametrize("name", ["NODE_UNIQUE_NAME", "NODE_NAME"])
def test_ids_and_names_cannot_be_edited(models, name):
    with pytest.raises(dmxlite.Error, match="captions only"):
        models.execute(f"UPDATE Microsoft_Clustering.CONTENT SET {name} = '7'")


def test_training_again_or_another_algorithm_gives_other_content(con):
    columns, frame = "a TEXT DISCRETE, y TEXT DISCRETE PREDICT", {"a": ["p", "q"] * 20, "y": ["u", "v"] * 20}
    create_and_train(con, "m", columns, "Decision_Trees", frame)
    con.execute("SELECT INTO other USING Naive_Bayes FROM m")
    assert fetch_column(con, "SELECT DISTINCT NODE_TYPE FROM m.CONTENT") == [1, 2, 4]
    assert sorted(fetch_column(con, "SELECT DISTINCT NODE_TYPE FROM other.CONTENT")) == [1, 9, 10, 11, 26]
    con.execute("INSERT OR REPLACE INTO m_Structure (a, y) VALUES ('p', 'u')")
    assert fetch_rows(con, "SELECT NODE_TYPE, NODE_SUPPORT FROM m.CONTENT") == [(1, 0), (2, 1)]


def test_1200_cases_split_by_gender_and_then_by_income(con):
    pairs = [(gender, income) for gender in ("Male", "Female") for income in ("High", "Medium", "Low")] * 200
    # Gender settles the answer, and income only how often it is given, so gender splits first.
    counts_by_income = {"High": 200, "Medium": 100, "Low": 20}
    frame = [
        {"Gender": gender, "Income": income, "y": gender + "+-"[index // 6 < counts_by_income[income]]}
        for index, (gender, income) in enumerate(pairs)
    ]
    columns = "Gender TEXT DISCRETE, Income TEXT DISCRETE, y TEXT DISCRETE PREDICT"
    create_and_train(con, "m", columns, "Decision_Trees", pa.Table.from_pylist(frame))
    expected = [("All", 2, 1200, 1, 1)]
    for gender in ("Male", "Female"):
        expected += [(f"Gender = '{gender}'", 3, 600, 1 / 2, 1 / 2)]
        expected += [
            (f"Gender = '{gender}' and Income = '{item}'", 0, 200, 1 / 3, 1 / 6) for item in counts_by_income
        ]
    select_list = (
        "NODE_DESCRIPTION, [CHILDREN_CARDINALITY], NODE_SUPPORT, MARGINAL_PROBABILITY, NODE_PROBABILITY"
    )
    assert fetch_rows(con, f"SELECT {select_list} FROM m.CONTENT WHERE NODE_TYPE > 1") == expected

    *_, leaf = fetch_content(con, "m").values()
    path, step = (ElementTree.fromstring(leaf[name]) for name in ("NODE_RULE", "MARGINAL_RULE"))
    assert (path.tag, path.get("op")) == ("compound-predicate", "and")
    conditions = [(item[0].get("name"), item.get("op"), item.get("value")) for item in (*path, step)]
    assert conditions == [("Gender", "eq", "Female"), ("Income", "eq", "Low"), ("Income", "eq", "Low")]


@pytest.mark.parametrize("size", [10, 1000])
def test_adding_one_to_each_count_leaves_room_for_a_state_never_seen(con, size):
    frame = {"a": ["p"] * size, "Children": (["One"] * 7 + ["Two"] * 3) * (size // 10)}
    create_and_train(con, "m", "a TEXT DISCRETE, Children TEXT DISCRETE PREDICT", "Naive_Bayes", frame)
    actual = fetch_rows(
        con, "SELECT FLATTENED (SELECT Children, $PROBABILITY FROM PredictHistogram(Children)) FROM m"
    )
    counts = {"One": 0.7 * size, "Two": 0.3 * size, None: 0}
    assert dict(actual) == pytest.approx({state: (n + 1) / (size + 3) for state, n in counts.items()})


def test_a_histogram_for_each_kind_of_attribute(con):
    frame = {
        "Id": [1, 2, 3, 4],
        "Member": [True, False, False, None],
        "Band": [1, 2, 3, 4],
        "Size": [1.0, 2.0, 6.0, None],
        "Fax": [7.5, None, None, None],
        "Items": [[{"Item": "Water bottle", "Count": 2}], [], [], []],
    }
    columns = """Id LONG KEY, Member BOOLEAN DISCRETE PREDICT, Band LONG DISCRETIZED(EQUAL_AREAS, 2),
        Size DOUBLE CONTINUOUS, Fax DOUBLE CONTINUOUS MODEL_EXISTENCE_ONLY,
        Items TABLE (Item TEXT KEY, Count LONG DISCRETE)"""
    create_and_train(con, "m", columns, "Logistic_Regression", frame)
    assert fetch_rows(con, "SELECT FLATTENED NODE_DISTRIBUTION FROM m.CONTENT WHERE NODE_TYPE = 24") == [
        ("Member", "Missing", 1, 0.25, 0, 1),
        ("Member", "True", 1, 0.25, 0, 4),
        ("Member", "False", 2, 0.5, 0, 4),
        ("Band", "Missing", 0, 0, 0, 1),
        ("Band", "< 3", 2, 0.5, 0, 5),
        ("Band", ">= 3", 2, 0.5, 0, 5),
        ("Size", "Missing", 1, 0.25, 0, 1),
        ("Size", "3", 3, 0.75, pytest.approx(14 / 3), 3),
        ("Fax", "Missing", 3, 0.75, 0, 1),
        ("Fax", "Existing", 1, 0.25, 0, 2),
        ("Items(Water bottle)", "Missing", 3, 0.75, 0, 1),
        ("Items(Water bottle)", "Existing", 1, 0.25, 0, 2),
        ("Items(Water bottle).Count", "Missing", 3, 0.75, 0, 1),
        ("Items(Water bottle).Count", "2", 1, 0.25, 0, 4),
    ]


@pytest.mark.parametrize(
    "text", ["-3.51073103693271E-02", "57220.8876687257", "0.102601830123659", "-0.178616518", "17484"]
)
def test_a_number_in_text_has_15_digits_and_only_in_captions_an_early_exponent(con, text):
    create_and_train(con, "m", "x DOUBLE CONTINUOUS", "Clustering", {"x": [float(text)]})
    assert (
        fetch_value(con, "SELECT TOP 1 NODE_DISTRIBUTION FROM m.CONTENT")[1]["ATTRIBUTE_VALUE"]
        == f"{float(text):.15G}"
    )
    assert fetch_value(con, "SELECT CStr(@number)", {"number": float(text)}) == text
