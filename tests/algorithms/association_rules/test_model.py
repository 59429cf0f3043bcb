"""Association rules against printed figures, mlxtend and plain loops."""

import math
import tracemalloc
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dmxlite
from dmxlite.algorithms.association_rules import lattice, mining, rule_index, support_counting
from support.queries import (
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)

BASKET = "Id LONG KEY, Items TABLE PREDICT (Item TEXT KEY)"
JOIN = "FROM m NATURAL PREDICTION JOIN m_data AS t"


def build_frame(baskets, **others):
    items = pa.array(
        [[{"Item": item} for item in basket] for basket in baskets],
        pa.list_(pa.struct({"Item": pa.string()})),
    )
    return pa.table({"Id": np.arange(len(baskets)), "Items": items} | others)


def mine(con, baskets, parameters=""):
    return create_and_train(
        con, "m", BASKET, f"Microsoft_Association_Rules({parameters})", build_frame(baskets)
    )


def generate_baskets(size=300, items=14, seed=0):
    random = np.random.default_rng(seed)
    is_present = random.random((size, items)) < np.linspace(0.6, 0.02, items) * random.random((size, 1)) * 1.5
    return [[f"i{item}" for item in random.permutation(np.flatnonzero(row))] for row in is_present]


def count_itemsets(baskets, max_size):
    sets = (
        itemset
        for basket in baskets
        for size in range(1, max_size + 1)
        for itemset in combinations(basket, size)
    )
    return Counter(map(frozenset, sets))


def parse_caption(caption):
    return frozenset(item.removesuffix(" = Existing") for item in caption.split(", "))


def get_itemsets(con):
    actual = fetch_rows(con, "SELECT NODE_CAPTION, NODE_SUPPORT FROM m.CONTENT WHERE NODE_TYPE = 7")
    return {parse_caption(caption): support for caption, support in actual}


def get_rules(con):
    """The rule nodes in order, each with its `left` items and its `right` one."""
    nodes = fetch_records(con, "SELECT * FROM m.CONTENT WHERE NODE_TYPE = 8")
    sides = (map(parse_caption, node["NODE_CAPTION"].split(" -> ")) for node in nodes)
    return [
        node | {"left": left, "right": min(right)} for node, (left, right) in zip(nodes, sides, strict=True)
    ]


@pytest.fixture(params=["as it comes", "bitsets", "walk", "tiny pieces"])
def counting_method(request, monkeypatch):
    """Force each counting method, with batch sizes small enough to exercise batch boundaries."""
    if request.param != "as it comes":
        monkeypatch.setattr(mining, "_STEP_COST", 10**9 if request.param == "bitsets" else 0)
    if request.param == "tiny pieces":
        monkeypatch.setattr(mining, "_MAX_CANDIDATES_PER_PASS", 60)
        monkeypatch.setattr(lattice, "_MAX_HASH_TABLE_SIZE", 16)
        monkeypatch.setattr(support_counting, "_MAX_DENSE_BYTES", 8)
        monkeypatch.setattr(rule_index, "_MATCH_BATCH_SIZE", 3000)
        monkeypatch.setattr(mining, "_REBALANCED_ENTRY_COUNTS", range(10**6))
        for module in ("baskets", "lattice", "support_counting"):
            monkeypatch.setattr(f"dmxlite.algorithms.association_rules.{module}.PAIR_BATCH_SIZE", 400)


@pytest.mark.parametrize(("min_support", "max_size"), [(3, 0), (12, 2), (1, 4), (5, 1)])
def test_itemsets_and_rules_equal_a_brute_force_count(con, counting_method, min_support, max_size):
    baskets = generate_baskets()
    mine(
        con,
        baskets,
        f"MINIMUM_SUPPORT = {min_support}, MAXIMUM_ITEMSET_SIZE = {max_size}, MINIMUM_PROBABILITY = 0.5",
    )
    expected = {
        items: count
        for items, count in count_itemsets(baskets, max_size or 14).items()
        if count >= min_support
    }
    assert get_itemsets(con) == expected
    order = [(-rule["NODE_PROBABILITY"], rule["NODE_CAPTION"]) for rule in get_rules(con)]
    assert order == sorted(order)
    assert {(rule["left"], rule["right"]): rule["NODE_PROBABILITY"] for rule in get_rules(con)} == {
        (items - {item}, item): count / expected[items - {item}]
        for items, count in expected.items()
        for item in items
        if len(items) > 1 and 2 * count >= expected[items - {item}]
    }


@pytest.mark.parametrize(("fraction", "expected_count"), [(0.289, 2), (0.29, 1), (0.299, 1), (0.3, 0)])
def test_fractional_minimum_support_rounds_down(con, fraction, expected_count):
    """0.29 * 100 is just below 29 in floating point, and still means 29."""
    mine(con, [["tea"]] * 28 + [["jam"]] * 29 + [[]] * 43, f"MINIMUM_SUPPORT = {fraction}")
    assert len(get_itemsets(con)) == expected_count


def test_groceries_give_exactly_the_itemsets_and_rules_of_mlxtend(con, data):
    from mlxtend.frequent_patterns import association_rules, fpgrowth

    lines = pd.read_parquet(data / "public" / "groceries.parquet")
    mine(
        con,
        lines.groupby("basket_id")["item"].agg(list).tolist(),
        "MINIMUM_SUPPORT = 0.002, MAXIMUM_ITEMSET_SIZE = 0",
    )
    # 0.002 of 9,835 baskets is 19.67, which rounds down to 19.
    theirs = fpgrowth(pd.crosstab(lines["basket_id"], lines["item"]) > 0, 18.5 / 9835, use_colnames=True)
    assert get_itemsets(con) == dict(zip(theirs["itemsets"], (theirs["support"] * 9835).round(), strict=True))
    assert {
        (rule["left"], rule["right"]): rule["NODE_PROBABILITY"] for rule in get_rules(con)
    } == pytest.approx(
        {
            (rule.antecedents, min(rule.consequents)): rule.confidence
            for rule in association_rules(theirs, 9835, min_threshold=0.4 - 1e-12).itertuples()
            if len(rule.consequents) == 1
        }
    )


def test_the_printed_figures_of_an_ssas_model_over_several_blocks(con, counting_method):
    def build_states(left, right, both):
        codes = np.repeat([3, 1, 2, 0], [both, left - both, right - both, 164_118 - left - right + both])
        return [pa.array(np.ones(len(codes), int), mask=codes & bit == 0) for bit in (1, 2)]

    frame = pa.table([*build_states(17331, 26635, 17134), *build_states(31613, 58512, 23529)], list("ABCD"))
    create_and_train(
        con, "m", ", ".join(f"{name} LONG DISCRETE PREDICT" for name in "ABCD"), "Association", frame
    )
    scores = dict(fetch_rows(con, "SELECT NODE_CAPTION, MSOLAP_NODE_SCORE FROM m.CONTENT"))
    printed = {
        "A = 1 -> B = 1": 1.1838888575235345,
        "B = 1 -> A = 1": 2.6499889257983407,
        "C = 1 -> D = 1": 0.45009809821618868,
        "D = 1 -> C = 1": 0.72037893361250249,
        "A = 1, B = 1": 0.16415773263766678,
        "C = 1, D = 1": 0.47901704656462946,
        "A = 1": 1,
    }
    assert {caption: scores[caption] for caption in printed} == pytest.approx(printed, rel=1e-14)
    xml = fetch_value(con, "SELECT NODE_RULE FROM m.CONTENT WHERE NODE_CAPTION = 'A = 1 -> B = 1'")
    assert (
        xml
        == '<AssocRule support="17134" confidence="0.988633" length="2" LHS_ID="1" rule="A = 1 -> B = 1"/>'
    )


def test_the_layout_of_the_content(con):
    baskets = [["tea", "R&D"]] * 3 + [["tea"]] * 2 + [["jam", "tea"], ["jam"], ["jam"], []]
    mine(con, baskets, "MINIMUM_SUPPORT = 1")
    importance = math.log10(4 / 5 / (4 / 8))
    column_list = "NODE_UNIQUE_NAME, NODE_TYPE, NODE_CAPTION, NODE_SUPPORT, MSOLAP_MODEL_COLUMN"
    assert fetch_rows(con, f"SELECT {column_list} FROM m.CONTENT") == [
        ("0", 1, "Association Rules Model", 9, ""),
        ("3", 7, "tea = Existing", 6, ""),
        ("1", 7, "R&D = Existing", 3, ""),
        ("4", 7, "R&D = Existing, tea = Existing", 3, ""),
        ("2", 7, "jam = Existing", 3, ""),
        ("5", 7, "jam = Existing, tea = Existing", 1, ""),
        ("1005", 8, "R&D = Existing -> tea = Existing", 3, "1"),
        ("1006", 8, "tea = Existing -> R&D = Existing", 3, "3"),
    ]
    nodes = fetch_content(con, "m")
    assert (nodes["0"]["CHILDREN_CARDINALITY"], nodes["0"]["NODE_DISTRIBUTION"]) == (7, [])
    assert nodes["0"]["NODE_DESCRIPTION"] == (
        "Association Rules Model; ITEMSET_COUNT=5; RULE_COUNT=2; MIN_SUPPORT=1; MAX_SUPPORT=6; "
        "MIN_ITEMSET_SIZE=0; MAX_ITEMSET_SIZE=2; MIN_PROBABILITY=0.5; MAX_PROBABILITY=1; "
        f"MIN_LIFT={importance:.15g}; MAX_LIFT={math.log10(2.5):.15g}"
    )
    assert [tuple(row.values()) for id in ("4", "1006") for row in nodes[id]["NODE_DISTRIBUTION"]] == [
        ("Items(R&D)", "Existing", 3, 3 / 9, 0, 4),
        ("Items(tea)", "Existing", 6, 6 / 9, 0, 4),
        ("Items(R&D)", "Existing", 3, 0.5, 0, 4),
        ("Items(R&D)", "1", 0, 0, 0, 10),
    ]
    assert nodes["1006"]["NODE_RULE"].endswith('rule="tea = Existing -> R&amp;D = Existing"/>')
    assert fetch_records(con, "CALL System.AssociationRules.GetStatistics('m')") == [
        pytest.approx(
            {"MAX_PAGE_SIZE": 2000, "MIN_SUPPORT": 1, "MAX_SUPPORT": 6, "MIN_ITEMSET_SIZE": 0}
            | {"MAX_ITEMSET_SIZE": 2, "MIN_RULE_PROBABILITY": 0.5, "MAX_RULE_PROBABILITY": 1}
            | {"MIN_RULE_LIFT": importance, "MAX_RULE_LIFT": math.log10(2.5)}
        )
    ]


@pytest.mark.parametrize("max_count", [1, 5, 14, 40, 300])
def test_itemset_limit_retains_the_highest_supports_with_a_notice(con, counting_method, max_count):
    baskets = generate_baskets()
    result = mine(
        con, baskets, f"MINIMUM_SUPPORT = 0, MAXIMUM_ITEMSET_SIZE = 0, MAXIMUM_ITEMSET_COUNT = {max_count}"
    )
    truth, retained = count_itemsets(baskets, 14), get_itemsets(con)
    assert all(truth[items] == support for items, support in retained.items())
    assert list(retained.values()) == sorted(truth.values(), reverse=True)[:max_count]
    assert all(items - {item} in retained for items in retained for item in items if len(items) > 1)
    (notice,) = (text for text in result.notices if "MAXIMUM_ITEMSET_COUNT" in text)
    assert f"{min(retained.values()) + 1:.0f} cases or more" in notice


def measure_peak_bytes(run):
    tracemalloc.start()
    try:
        return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_combinatorial_explosion_uses_bounded_memory(con):
    baskets = [[f"i{item}" for item in range(first, 400)] for first in range(40)]  # 2 ** 400 itemsets
    parameters = "MINIMUM_SUPPORT = 1, MAXIMUM_ITEMSET_SIZE = 0, MAXIMUM_ITEMSET_COUNT = 70000"
    result, peak = measure_peak_bytes(lambda: mine(con, baskets, parameters))
    assert "70,000 most frequent" in " ".join(result.notices)
    assert (
        fetch_value(con, "SELECT COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 7 AND NODE_SUPPORT = 40") == 70_000
    )
    assert peak < 400e6


def test_memory_is_proportional_to_nested_row_count(con):
    random = np.random.default_rng(0)
    items = pa.array(
        (random.integers(0, 1000, (100_000, 1)) * 5 + np.arange(4)).ravel()
        + random.integers(0, 2, 100_000).repeat(4)
    )
    nested = pa.ListArray.from_arrays(np.arange(100_001) * 4, pa.StructArray.from_arrays([items], ["Item"]))

    def run():
        create_and_train(
            con,
            "m",
            BASKET,
            "Association_Rules(MINIMUM_SUPPORT = 10)",
            pa.table({"Id": np.arange(100_000), "Items": nested}),
        )
        return con.execute(f"SELECT FLATTENED Predict(Items, 1) {JOIN}").to_arrow()[0].cast(pa.int64())

    predicted, peak = measure_peak_bytes(run)
    assert fetch_value(con, "SELECT COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 7") == 1000 * (5 + 9 + 7)
    assert np.mean(predicted.to_numpy() // 5 == items.to_numpy()[::4] // 5) > 0.9
    assert peak < 200e6  # a byte per basket and item would be 500 MB
    with pytest.raises(dmxlite.Error, match="number of items"):
        con.execute(f"SELECT PredictAssociation(Items) {JOIN}").fetchall()


def test_each_parameter_filters_as_documented(con):
    baskets = generate_baskets()
    mine(con, baskets, "MINIMUM_SUPPORT = 21")
    all_sets, all_rules = get_itemsets(con), get_rules(con)
    mine(con, baskets, "MINIMUM_SUPPORT = 0.07")  # 0.07 * 300 is just above 21 in floating point
    assert get_itemsets(con) == all_sets
    assert min(all_sets.values()) == 21
    for max_count in ("0.3", "90"):
        result = mine(con, baskets, f"MINIMUM_SUPPORT = 21, MAXIMUM_SUPPORT = {max_count}")
        common = {min(items) for items, count in all_sets.items() if count > 90}
        assert get_itemsets(con) == {items: count for items, count in all_sets.items() if not items & common}
        assert f"MAXIMUM_SUPPORT left out {len(common)} items" in " ".join(result.notices)
    mine(con, baskets, "MINIMUM_SUPPORT = 21, MINIMUM_ITEMSET_SIZE = 3")
    assert get_itemsets(con) == {items: count for items, count in all_sets.items() if len(items) == 3}
    assert get_rules(con) == all_rules
    mine(con, baskets, "MINIMUM_SUPPORT = 21, MINIMUM_IMPORTANCE = 0.25, OPTIMIZED_PREDICTION_COUNT = 2")
    strong = [rule["NODE_CAPTION"] for rule in all_rules if rule["MSOLAP_NODE_SCORE"] >= 0.25]
    assert [rule["NODE_CAPTION"] for rule in get_rules(con)] == strong
    assert 0 < len(strong) < len(all_rules)
    assert [
        len(items)
        for items in fetch_rows(con, "SELECT Items, Predict(Items, 5), Predict(Items, 1) FROM m")[0]
    ] == [2, 2, 1]


@pytest.mark.parametrize(
    ("columns", "parameters", "message"),
    [
        (BASKET, "MINIMUM_PROBABILITY = 40", "0 to 1"),
        (BASKET, "MAXIMUM_ITEMSET_COUNT = 0", "1 or more"),
        (BASKET, "MINIMUM_ITEMSET_SIZE = 4", "above MAXIMUM_ITEMSET_SIZE"),
        (BASKET, "MINIMUM_SUPPORT = 0.5, MAXIMUM_SUPPORT = 0.2", "above MAXIMUM_SUPPORT"),
        (BASKET + ", Age LONG CONTINUOUS", "", "CONTINUOUS"),
    ],
)
def test_invalid_declaration_fails_at_create(con, columns, parameters, message):
    with pytest.raises(dmxlite.ProgrammingError, match=message):
        con.execute(f"CREATE MINING MODEL m ({columns}) USING Microsoft_Association_Rules({parameters})")


@pytest.mark.parametrize("inclusion", ["EXCLUSIVE", "INCLUSIVE", "INPUT_ONLY"])
@pytest.mark.parametrize("rank", [None, "$SUPPORT", "$PROBABILITY", "$ADJUSTEDPROBABILITY"])
def test_predictions_can_be_recomputed_from_the_content(con, counting_method, inclusion, rank):
    baskets = generate_baskets(120)
    mine(con, baskets, "MINIMUM_SUPPORT = 6, MAXIMUM_ITEMSET_SIZE = 4, MINIMUM_PROBABILITY = 0.2")
    popular = Counter(item for basket in baskets for item in basket).most_common()
    offers = [
        (
            rule["left"],
            rule["right"],
            rule["NODE_SUPPORT"],
            rule["NODE_PROBABILITY"],
            rule["NODE_UNIQUE_NAME"],
        )
        for rule in get_rules(con)
    ] + [(frozenset(), item, count, count / len(baskets), "") for item, count in popular]

    def predict_basket(basket):
        best = {}
        for left, item, support, p, node in offers:
            if left <= basket and (
                inclusion == "INCLUSIVE" or (item in basket) == (inclusion == "INPUT_ONLY")
            ):
                best.setdefault(item, (item, support, p, -math.expm1(-p), node))
        return sorted(
            best.values(), key=lambda row: 0 if rank is None else -row[1 if rank == "$SUPPORT" else 2]
        )

    flags = ", ".join(filter(None, [inclusion, rank, "INCLUDE_NODE_ID", "INCLUDE_STATISTICS"]))
    actual = fetch_rows(con, f"SELECT PredictAssociation(Items, {flags}), Predict(Items, 3, {flags}) {JOIN}")
    for basket, (all_items, top) in zip(baskets, actual, strict=True):
        expected = predict_basket(set(basket))
        assert [tuple(row.values()) for row in all_items] == [
            (*row[:3], pytest.approx(row[3]), row[4]) for row in expected
        ]
        assert top == all_items[:3]
    assert list(max(actual, key=lambda row: len(row[0]))[0][0]) == [
        "Item",
        "$SUPPORT",
        "$PROBABILITY",
        "$ADJUSTEDPROBABILITY",
        "$NODEID",
    ]


@pytest.mark.parametrize("rank", ["$AdjustedProbability", "$Support"])
def test_top_count_of_all_items_equals_sorting_them(con, rank):
    mine(con, generate_baskets(), "MINIMUM_SUPPORT = 6")
    everything = "Predict(Items, INCLUDE_STATISTICS)"
    for all_items, top in fetch_rows(con, f"SELECT {everything}, TopCount({everything}, {rank}, 3) {JOIN}"):
        assert top == sorted(all_items, key=lambda row: -row[rank.upper()])[:3]


def test_oversized_content_is_rejected_but_the_model_predicts(con, monkeypatch):
    monkeypatch.setattr("dmxlite.algorithms.association_rules.content._MAX_TEXT_BYTES", 1000)
    mine(con, generate_baskets())
    with pytest.raises(dmxlite.Error, match="raise MINIMUM_SUPPORT"):
        con.execute("SELECT * FROM m.CONTENT")
    assert len(fetch_value(con, "SELECT Predict(Items, 2) FROM m")) == 2


def test_singleton_prediction_equals_batch_prediction(con):
    baskets = generate_baskets(9000)
    mine(con, baskets, "MINIMUM_SUPPORT = 20, MAXIMUM_ITEMSET_SIZE = 4")
    item = "Predict(Items, 4, INCLUDE_NODE_ID)"
    together = fetch_column(con, f"SELECT {item} {JOIN}")
    for index in range(0, 9000, 450):
        alone = fetch_value(
            con,
            f"SELECT {item} FROM m NATURAL PREDICTION JOIN @one AS t",
            {"one": build_frame([[*baskets[index], "new"]])},
        )
        assert alone == together[index]
    assert (
        fetch_rows(con, f"SELECT {item} FROM m NATURAL PREDICTION JOIN @none AS t", {"none": build_frame([])})
        == []
    )


@pytest.mark.parametrize("baskets", [[["a"]], [["a"], ["b"], []], [[f"i{index}"] for index in range(100)]])
def test_no_rules_falls_back_to_popularity_with_a_notice(con, baskets):
    assert "there is no rule" in " ".join(mine(con, baskets).notices)
    assert fetch_value(con, "SELECT Predict(Items, 1) FROM m") == [{"Item": baskets[0][0]}]
    assert fetch_value(con, "SELECT Predict(Items, 0) FROM m") == []
    assert fetch_value(con, "SELECT TOP 1 NODE_DESCRIPTION FROM m.CONTENT").endswith("MIN_LIFT=0; MAX_LIFT=0")


@pytest.fixture
def shoppers(con):
    baskets = [["tea"]] * 10 + [["beer"]] * 6 + [["tea", "beer"]] * 4
    kinds = ["calm"] * 9 + ["loud"] * 7 + ["odd"] * 3 + [None]
    con.register("m_data", build_frame(baskets, Kind=kinds, Age=[70] * 10 + [20] * 10))
    con.execute("""
        CREATE MINING STRUCTURE s (Id LONG KEY, Kind TEXT DISCRETE, Age LONG DISCRETIZED(EQUAL_AREAS, 2),
            Items TABLE (Item TEXT KEY));
        ALTER MINING STRUCTURE s ADD MINING MODEL m (Id, Kind PREDICT, Kind AS Twin, Age, Items (Item))
            USING Microsoft_Association_Rules(MINIMUM_SUPPORT = 2) WITH DRILLTHROUGH;
        INSERT INTO s FROM m_data""")
    return con


def test_columns_are_items_and_only_targets_are_consequents(shoppers):
    actual = get_rules(shoppers)
    assert {rule["right"] for rule in actual} == {"Kind = calm", "Kind = loud", "Kind = odd"}
    assert not any("Twin" in rule["NODE_CAPTION"] or "Missing" in rule["NODE_CAPTION"] for rule in actual)
    listed = [row for node in fetch_content(shoppers, "m").values() for row in node["NODE_DISTRIBUTION"]]
    assert {row["VALUETYPE"] for row in listed if row["ATTRIBUTE_NAME"] == "Age"} == {5}


def test_the_most_confident_rule_decides_a_column(shoppers):
    items = (
        "Kind, PredictProbability(Kind), PredictSupport(Kind), PredictNodeId(Kind), PredictHistogram(Kind)"
    )
    both = "(SELECT (SELECT 'tea' AS Item UNION SELECT 'beer' AS Item) AS Items)"
    *answer, node, histogram = fetch_rows(
        shoppers, f"SELECT {items} FROM m NATURAL PREDICTION JOIN {both} AS t"
    )[0]
    assert answer == ["odd", 0.75, 3]
    assert (
        fetch_content(shoppers, "m")[node]["NODE_CAPTION"] == "beer = Existing, tea = Existing -> Kind = odd"
    )
    assert {row["Kind"]: row["$PROBABILITY"] for row in histogram} == pytest.approx(
        {"odd": 0.75, "calm": 0.25 * 9 / 17, "loud": 0.25 * 7 / 17, None: 0.25 / 17}
    )
    assert fetch_rows(shoppers, f"SELECT {items} FROM m")[0][:4] == ("calm", 9 / 20, 9, "")


def test_drillthrough_count_equals_node_support(shoppers):
    for id, node in fetch_content(shoppers, "m").items():
        assert (
            len(fetch_rows(shoppers, f"SELECT Id FROM m.CASES WHERE IsInNode('{id}')"))
            == node["NODE_SUPPORT"]
        )


def test_nested_value_is_an_item_that_does_not_leak_its_key(con):
    items = [[{"Item": "tea", "Pack": "big"}, {"Item": "jam", "Pack": "small"}]] * 5 + [
        [{"Item": "tea", "Pack": "small"}]
    ] * 5
    columns = "Id LONG KEY, Items TABLE PREDICT (Item TEXT KEY, Pack TEXT DISCRETE)"
    create_and_train(
        con, "m", columns, "Association_Rules(MAXIMUM_ITEMSET_SIZE = 2)", {"Id": range(10), "Items": items}
    )
    assert {(min(rule["left"]), rule["right"]) for rule in get_rules(con)} == {
        *(("tea", "jam"), ("jam", "tea"), ("tea.Pack = big", "jam"), ("jam.Pack = small", "tea"))
    }
