"""Recommendations, frequent itemsets and the next item of a sequence. Items are integer codes."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from mlxtend.frequent_patterns import apriori
lazy from sklearn.model_selection import train_test_split

from benchmarks.accuracy.metrics import compute_hit_rate
from benchmarks.accuracy.sources import load_frame
from benchmarks.accuracy.task import TEST_FRACTION, Task, create_peer, run_script

RECOMMENDATION_COUNT = 3
MIN_SUPPORT = 0.02
MAX_ITEMSET_SIZE = 3
MOVIE_COUNT = 50
NO_ITEM = -1

type Baskets = list[list[int]]


class BasketSplit(NamedTuple):
    """`test` holds what a method sees of each test case, and `hidden_items` what it must predict."""

    train: Baskets
    test: Baskets
    hidden_items: np.ndarray
    item_count: int


def _group_items(keys: pd.Series, items: pd.Series) -> Baskets:
    codes = pd.Series(pd.factorize(items, sort=True)[0])
    return [group.tolist() for _, group in codes.groupby(keys.to_numpy())]


def load_groceries() -> Baskets:
    lines = load_frame("public/groceries.parquet")
    return _group_items(lines["basket_id"], lines["item"])


def load_orders() -> Baskets:
    lines = load_frame("adventureworks/vAssocSeqLineItems.parquet").sort_values(["OrderNumber", "LineNumber"])
    return _group_items(lines["OrderNumber"], lines["Model"])


def load_liked_movies() -> Baskets:
    """Return the movies that each user rated 4 or more, among the MOVIE_COUNT most liked."""
    ratings = load_frame("dslabs/movielens").query("rating >= 4")
    ratings = ratings[ratings["movieId"].isin(ratings["movieId"].value_counts().index[:MOVIE_COUNT])]
    return _group_items(ratings["userId"], ratings["movieId"])


def load_genre_sequences() -> Baskets:
    """Return the first genre of each movie that a user rated, in time order."""
    ratings = load_frame("dslabs/movielens").sort_values("timestamp", kind="stable")
    return _group_items(ratings["userId"], ratings["genres"].str.split("|").str[0])


def split_baskets(load_baskets: Callable[[], Baskets], seed: int, *, is_ordered: bool) -> BasketSplit:
    """Hide one random item of each test case that has several. A sequence keeps only the items before it."""
    baskets = [basket if is_ordered else sorted(set(basket)) for basket in load_baskets()]
    train, test = train_test_split(baskets, test_size=TEST_FRACTION, random_state=seed)
    rng = np.random.default_rng(seed)
    visible, hidden_items = [], []
    for basket in (basket for basket in test if len(basket) > 1):
        index = rng.integers(1 if is_ordered else 0, len(basket))
        visible.append(basket[:index] if is_ordered else basket[:index] + basket[index + 1 :])
        hidden_items.append(basket[index])
    return BasketSplit(train, visible, np.array(hidden_items), max(map(max, baskets)) + 1)


def _to_indicators(baskets: Baskets, item_count: int) -> np.ndarray:
    indicators = np.zeros((len(baskets), item_count), bool)
    indicators[np.repeat(np.arange(len(baskets)), list(map(len, baskets))), np.concatenate(baskets)] = True
    return indicators


def _pad_items(rows: Baskets, width: int) -> np.ndarray:
    return np.array([row + [NO_ITEM] * (width - len(row)) for row in rows], int).reshape(-1, width)


def _query_items(script: str, width: int, **frames: object) -> np.ndarray:
    """Run a script that returns one nested table of `Item` per test case."""
    tables = run_script(script, **frames).column(0).to_pylist()
    return _pad_items([[row["Item"] for row in table] for table in tables], width)


def _to_basket_frame(baskets: Baskets) -> dict[str, object]:
    return {"Id": np.arange(len(baskets)), "Items": baskets}


def predict_recommendations(algorithm: str, split: BasketSplit) -> np.ndarray:
    script = f"""CREATE MINING MODEL m PREDICT Items FROM @train USING {algorithm};
        SELECT PredictAssociation(Items, {RECOMMENDATION_COUNT}) FROM m NATURAL PREDICTION JOIN @test AS t"""
    train, test = _to_basket_frame(split.train), _to_basket_frame(split.test)
    return _query_items(script, RECOMMENDATION_COUNT, train=train, test=test)


def predict_popular_items(split: BasketSplit) -> np.ndarray:
    """Recommend the most frequent items that the basket lacks."""
    supports = _to_indicators(split.train, split.item_count).sum(axis=0)
    scores = np.where(_to_indicators(split.test, split.item_count), -1, supports)
    return np.argsort(-scores, axis=1, kind="stable")[:, :RECOMMENDATION_COUNT]


def _get_min_basket_count(split: BasketSplit) -> int:
    """Return MIN_SUPPORT as a count, rounded down as in SSAS."""
    return max(1, int(MIN_SUPPORT * len(split.train)))


def mine_itemsets(algorithm: str, split: BasketSplit) -> np.ndarray:
    """Return a row per itemset: its support, then its items padded with NO_ITEM."""
    script = f"""CREATE MINING MODEL m PREDICT Items FROM @train
        USING {algorithm} (MINIMUM_SUPPORT = {MIN_SUPPORT}, MAXIMUM_ITEMSET_SIZE = {MAX_ITEMSET_SIZE});
        SELECT NODE_SUPPORT, NODE_CAPTION FROM m.CONTENT WHERE NODE_TYPE = 7"""
    supports, captions = run_script(script, train=_to_basket_frame(split.train)).columns
    itemsets = [list(map(int, re.findall(r"\d+", caption))) for caption in captions.to_pylist()]
    return np.column_stack([supports.to_numpy().astype(int), _pad_items(itemsets, MAX_ITEMSET_SIZE)])


def mine_itemsets_with_mlxtend(split: BasketSplit) -> np.ndarray:
    indicators = pd.DataFrame(_to_indicators(split.train, split.item_count))
    frequent = apriori(indicators, _get_min_basket_count(split) / len(indicators), max_len=MAX_ITEMSET_SIZE)
    supports = np.rint(frequent["support"] * len(indicators)).astype(int)
    return np.column_stack([supports, _pad_items(list(map(list, frequent["itemsets"])), MAX_ITEMSET_SIZE)])


def score_itemsets(split: BasketSplit, itemsets: np.ndarray) -> dict[str, float]:
    """Recount every itemset. Two methods with equal counts and all supports exact found the same itemsets."""
    # NO_ITEM indexes the appended column, which every basket has.
    indicators = np.column_stack(
        [_to_indicators(split.train, split.item_count), np.ones(len(split.train), bool)]
    )
    supports = indicators[:, itemsets[:, 1:]].all(axis=2).sum(axis=0)
    is_exact = (supports == itemsets[:, 0]) & (supports >= _get_min_basket_count(split))
    return {"Itemset count": len(itemsets), "Exact supports": is_exact.mean()}


def _to_sequence_frame(sequences: Baskets) -> dict[str, object]:
    steps = [[{"Step": step, "Item": item} for step, item in enumerate(items)] for items in sequences]
    return {"Id": np.arange(len(sequences)), "Steps": steps}


def predict_next_items(algorithm: str, split: BasketSplit) -> np.ndarray:
    script = f"""CREATE MINING MODEL m (
            Id LONG KEY, Steps TABLE PREDICT (Step LONG KEY SEQUENCE, Item LONG DISCRETE)
        ) USING {algorithm};
        INSERT INTO m FROM @train;
        SELECT PredictSequence(Steps, 1) FROM m NATURAL PREDICTION JOIN @test AS t"""
    return _query_items(script, 1, train=_to_sequence_frame(split.train), test=_to_sequence_frame(split.test))


def predict_markov_chain(split: BasketSplit) -> np.ndarray:
    """Predict the most frequent successor of the last item."""
    counts = np.zeros((split.item_count, split.item_count), int)
    for sequence in split.train:
        np.add.at(counts, (sequence[:-1], sequence[1:]), 1)
    return counts.argmax(axis=1)[[sequence[-1] for sequence in split.test], None]


BASKET_DATASETS = {
    "groceries": partial(split_baskets, load_groceries, is_ordered=False),
    "vAssocSeqLineItems": partial(split_baskets, load_orders, is_ordered=False),
    "movielens": partial(split_baskets, load_liked_movies, is_ordered=False),
}
SEQUENCE_DATASETS = {
    "vAssocSeqLineItems": partial(split_baskets, load_orders, is_ordered=True),
    "movielens": partial(split_baskets, load_genre_sequences, is_ordered=True),
}
TASKS = (
    Task(
        "recommendations",
        BASKET_DATASETS,
        {"Association_Rules": (create_peer("Popularity", predict_popular_items, "numpy"),), "AUTO": ()},
        predict_recommendations,
        lambda split, items: {"Hit rate at 3": compute_hit_rate(split.hidden_items, items)},
    ),
    Task(
        "itemsets",
        BASKET_DATASETS,
        {"Association_Rules": (create_peer("mlxtend", mine_itemsets_with_mlxtend, "mlxtend"),)},
        mine_itemsets,
        score_itemsets,
    ),
    Task(
        "sequences",
        SEQUENCE_DATASETS,
        {"Sequence_Clustering": (create_peer("Markov chain", predict_markov_chain, "numpy"),)},
        predict_next_items,
        lambda split, items: {"Next item accuracy": compute_hit_rate(split.hidden_items, items)},
    ),
)
