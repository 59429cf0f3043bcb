"""Association rules: itemsets and rules from order lines, and recommendations from the rules."""

from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import fim
lazy from mlxtend.frequent_patterns import association_rules, fpgrowth

import dmxlite
from benchmarks.data import count_frame_bytes
from benchmarks.harness import Comparison, Implementation, benchmark

CONFIDENCE = 0.4
MAX_ITEMSET_SIZE = 3
MAX_PEER_LINES = 10_000_000  # beyond this the peers take too long
SHAPE = "SHAPE {orders} APPEND ({lines} RELATE basket TO basket) AS Items"


def make_order_lines(baskets, items=170, length=4.4, seed=0):
    """Return distinct (basket, item) lines, with Zipf popularity and correlated groups of items."""
    rng = np.random.default_rng(seed)
    weights = 1 / (np.arange(items) + 5)
    basket_indices = np.arange(baskets).repeat(
        rng.geometric(1 / (1.15 * length), baskets).clip(max=8 * length).astype(int)
    )
    popular_items = rng.choice(items, len(basket_indices), p=weights / weights.sum())
    anchor_items = rng.choice(items, baskets, p=weights / weights.sum())[basket_indices]
    related = np.minimum(anchor_items // 4 * 4 + popular_items % 4, items - 1)
    pairs = np.sort(
        basket_indices * items + np.where(rng.random(len(basket_indices)) < 0.35, related, popular_items)
    )
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    pairs = pairs[np.argsort(pairs // items + rng.random(len(pairs)) / 2, kind="stable")]
    names = pa.array([f"item {code}" for code in range(items)], pa.large_string())
    return pa.table({"basket": pairs // items, "item": names.take(pairs % items)}).to_pandas()


def connect_with_orders(lines):
    con = dmxlite.connect()
    con.register("lines", lines)
    baskets = lines["basket"].to_numpy()
    con.register("orders", {"basket": baskets[np.diff(baskets, prepend=-1) > 0]})
    return con


def mine_rules(lines, support, max_size=MAX_ITEMSET_SIZE):
    """Return a connection with the trained model `m`, after reading its content."""
    con = connect_with_orders(lines)
    con.execute(f"""
        CREATE MINING MODEL m (basket LONG KEY, Items TABLE PREDICT (item TEXT KEY))
        USING Association_Rules(MINIMUM_SUPPORT = {support}, MAXIMUM_ITEMSET_SIZE = {max_size});
        INSERT INTO m FROM {SHAPE}""")
    con.execute("SELECT * FROM m.CONTENT")
    return con


def to_basket_lists(lines):
    """Convert sorted order lines to a list of item codes per basket, by the fastest method we found."""
    codes = pd.factorize(lines["item"])[0].tolist()
    ends = [*np.flatnonzero(np.diff(lines["basket"].to_numpy(), prepend=-1)).tolist(), len(codes)]
    return list(map(codes.__getitem__, map(slice, ends[:-1], ends[1:], strict=True)))


def mine_with_pyfim(baskets, support, max_size):
    """Return the rules. Mode "o" counts the joint support of both sides of a rule, as dmxlite does."""
    return fim.fpgrowth(
        baskets, "r", supp=-support, conf=100 * CONFIDENCE, zmin=2, zmax=max_size, report="ac", mode="o"
    )


def mine_with_mlxtend(lines, support, max_size):
    baskets, items = (pd.factorize(lines[name])[0] for name in ("basket", "item"))
    table = np.zeros((baskets.max() + 1, items.max() + 1), bool)
    table[baskets, items] = True
    itemsets = fpgrowth(pd.DataFrame(table), (support - 0.5) / len(table), max_len=max_size)
    rules = association_rules(itemsets, len(table), min_threshold=CONFIDENCE - 1e-12)
    return rules[rules["consequents"].map(len) == 1]


def compare_mining(lines, support, max_size=MAX_ITEMSET_SIZE, mlxtend=True):
    """`support` is a count. All sides must find the same number of rules."""
    dmxlite_run = Implementation(
        lambda: mine_rules(lines, support, max_size),
        lambda con: con.execute("SELECT NODE_NAME FROM m.CONTENT WHERE NODE_TYPE = 8").rowcount,
    )
    if len(lines) > MAX_PEER_LINES:
        return Comparison(dmxlite_run, {}, "rules", count_frame_bytes(lines))
    lists = to_basket_lists(lines)
    peers = {
        "pyfim": Implementation(lambda: mine_with_pyfim(to_basket_lists(lines), support, max_size), len),
        "pyfim, from ready lists": Implementation(lambda: mine_with_pyfim(lists, support, max_size), len),
    }
    if mlxtend:
        peers["mlxtend"] = Implementation(lambda: mine_with_mlxtend(lines, support, max_size), len)
    return Comparison(
        dmxlite_run, peers, "rules", count_frame_bytes(lines), {"mlxtend": 10, "pyfim, from ready lists": 1}
    )


@benchmark("Association rules, 170 items, support 0.5%", 1_000, 100_000, 1_000_000, 10_000_000)
def build_grocery(size):
    return compare_mining(make_order_lines(size), size // 200)


@benchmark("Association rules, 170 items, support 0.05%", 1_000_000)
def build_rare_itemsets(size):
    return compare_mining(make_order_lines(size), size // 2000, mlxtend=False)


@benchmark("Association rules, 5,000 items", 100_000)
def build_many_items(size):
    return compare_mining(make_order_lines(size, items=5_000, length=10), 20, mlxtend=False)


@benchmark("Association rules, dense baskets, any size of itemset", 100_000)
def build_dense(size):
    return compare_mining(make_order_lines(size, items=40, length=20), size // 12, max_size=40, mlxtend=False)


@benchmark("PredictAssociation, 3 of 5,000 items", 100_000)
def build_recommendations(size):
    """The peer is a plain loop over pyfim's rules, because no library ranks items from rules."""
    lines = make_order_lines(size, items=5_000, length=5)
    con, rules_by_antecedent = mine_rules(lines, 10), {}
    popular = pd.Series(pd.factorize(lines["item"])[0]).value_counts().index[:50].tolist()

    def index_rules():
        for consequent, antecedent, _, confidence in mine_with_pyfim(
            to_basket_lists(lines), 10, MAX_ITEMSET_SIZE
        ):
            rules_by_antecedent.setdefault(tuple(sorted(antecedent)), []).append((-confidence, consequent))

    def recommend_items(basket):
        antecedents = (antecedent for count in (1, 2) for antecedent in combinations(sorted(basket), count))
        matching_rules = sorted(
            rule for antecedent in antecedents for rule in rules_by_antecedent.get(antecedent, ())
        )
        candidates = dict.fromkeys(
            [*(consequent for _, consequent in matching_rules), *popular[: len(basket) + 3]]
        )
        return [item for item in candidates if item not in basket][:3]

    query = f"SELECT Predict(Items, 3) FROM m NATURAL PREDICTION JOIN {SHAPE} AS t"
    dmxlite_run = Implementation(
        lambda: con.execute(query).to_arrow(), lambda table: len(table[0].combine_chunks().values)
    )
    loop = Implementation(
        lambda: list(map(recommend_items, to_basket_lists(lines))),
        lambda recommendations: sum(map(len, recommendations)),
        setup=index_rules,
    )
    return Comparison(dmxlite_run, {"a loop over pyfim's rules": loop}, "items", count_frame_bytes(lines))
