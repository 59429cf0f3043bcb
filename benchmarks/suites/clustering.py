"""Clustering by EM and by k-means, and sequence clustering."""

import numpy as np
import pyarrow as pa
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.data import count_frame_bytes, get_input_names, score_frame, train_model
from benchmarks.harness import Comparison, Implementation, benchmark

SIZES = (1_000, 100_000, 1_000_000, 10_000_000)
TEST_ROWS = 20_000
MAX_MIXTURE_ROWS = 1_000_000  # scikit-learn would take minutes on more
TEN_STARTS_PEER = "scikit-learn, 10 starts"  # as MODELLING_CARDINALITY has by default


def make_clusters(size, seed, clusters=8, numbers=8, texts=0, separation=1.2, nulls=0.0):
    """Return a frame of overlapping clusters, sorted by cluster, and each case's true cluster."""
    model_rng, rng = np.random.default_rng(12345), np.random.default_rng(seed)
    true_labels = np.repeat(
        np.arange(clusters), rng.multinomial(size, model_rng.dirichlet(np.full(clusters, 5)))
    )
    columns = {}
    for index in range(numbers):
        values = rng.standard_normal(size) * model_rng.uniform(0.5, 1.5, clusters)[true_labels]
        values += model_rng.normal(0, separation, clusters)[true_labels]
        columns[f"x{index}"] = pa.array(values, mask=rng.random(size) < nulls if nulls else None)
    for index in range(texts):
        modal_codes = model_rng.integers(0, 10, clusters)[true_labels]
        uniform_codes = rng.integers(0, 10, size)
        codes = np.where(rng.random(size) < 0.5, modal_codes, uniform_codes)
        columns[f"t{index}"] = pa.array([f"state {code}" for code in range(10)], pa.large_string()).take(
            codes
        )
    return pa.table(columns).to_pandas(), true_labels


def train_clustering(frame, clusters, method=1):
    texts, numbers = get_input_names(frame)
    columns = [f"{name} TEXT DISCRETE" for name in texts] + [f"{name} DOUBLE CONTINUOUS" for name in numbers]
    options = f"CLUSTER_COUNT = {clusters}, CLUSTERING_METHOD = {method}, MAXIMUM_INPUT_ATTRIBUTES = 0"
    return train_model(frame, ", ".join(columns), f"Clustering({options})")


def create_mixture(clusters, starts=1):
    return GaussianMixture(clusters, covariance_type="diag", n_init=starts, random_state=0)


def predict_labels(con, frame):
    return score_frame(con, "Cluster()", frame)[0].combine_chunks().dictionary_encode().indices.to_numpy()


def compare_likelihood(size, clusters=8, **shape):
    frame, test = (
        make_clusters(rows, seed, clusters, **shape)[0] for seed, rows in enumerate((size, TEST_ROWS))
    )
    dmxlite_run = Implementation(
        lambda: train_clustering(frame, clusters),
        lambda con: (
            -np.log(score_frame(con, "PredictCaseLikelihood(NONNORMALIZED)", test)[0].to_numpy()).mean()
        ),
    )

    def create_peer(starts):
        return Implementation(
            lambda: create_mixture(clusters, starts).fit(frame), lambda model: -model.score(test)
        )

    peers = {"scikit-learn": create_peer(1)} if size <= MAX_MIXTURE_ROWS else {}
    peers |= {TEN_STARTS_PEER: create_peer(10)} if size <= 1_000 else {}
    return Comparison(dmxlite_run, peers, "held-out -log likelihood", count_frame_bytes(frame))


@benchmark("EM, 8 clusters, 8 numbers", *SIZES)
def build_em(size):
    return compare_likelihood(size)


@benchmark("EM, 50 clusters, 8 numbers", 50_000)
def build_em_many_clusters(size):
    return compare_likelihood(size, 50, separation=2)


def compare_cluster_recovery(size, **shape):
    (frame, _), (test, true_labels) = (
        make_clusters(rows, seed, **shape) for seed, rows in enumerate((size, 5_000))
    )
    texts, numbers = get_input_names(frame)

    def fit():
        steps = (OneHotEncoder(sparse_output=False), texts), (SimpleImputer(), numbers)
        return make_pipeline(make_column_transformer(*steps), create_mixture(8)).fit(frame)

    dmxlite_run = Implementation(
        lambda: train_clustering(frame, 8),
        lambda con: adjusted_rand_score(true_labels, predict_labels(con, test)),
    )
    peer = Implementation(fit, lambda model: adjusted_rand_score(true_labels, model.predict(test)))
    return Comparison(dmxlite_run, {"scikit-learn": peer}, "adjusted Rand index", count_frame_bytes(frame))


@benchmark("EM, 8 texts and 8 numbers with 30% NULL", 100_000)
def build_em_mixed(size):
    return compare_cluster_recovery(size, texts=8, separation=0.7, nulls=0.3)


@benchmark("EM, 500 numbers", 20_000)
def build_em_wide(size):
    return compare_cluster_recovery(size, numbers=500, separation=0.15)


@benchmark("k-means, 8 clusters, 8 numbers", *SIZES)
def build_k_means(size):
    frame, test = (make_clusters(rows, seed)[0] for seed, rows in enumerate((size, TEST_ROWS)))
    scores = (test - frame.mean()) / frame.std(ddof=0)

    def compute_inertia(predicted_labels):
        return ((scores - scores.groupby(predicted_labels).transform("mean")) ** 2).sum(axis=1).mean()

    dmxlite_run = Implementation(
        lambda: train_clustering(frame, 8, method=3), lambda con: compute_inertia(predict_labels(con, test))
    )

    def create_peer(starts):
        return Implementation(
            lambda: make_pipeline(StandardScaler(), KMeans(8, n_init=starts, random_state=0)).fit(frame),
            lambda model: compute_inertia(model.predict(test)),
        )

    peers = {"scikit-learn": create_peer(1)} | ({TEN_STARTS_PEER: create_peer(10)} if size <= 100_000 else {})
    return Comparison(dmxlite_run, peers, "held-out squared distance", count_frame_bytes(frame))


@benchmark("Cluster and its probability for each case", 1_000, 1_000_000)
def build_scoring(size):
    sample, frame = make_clusters(20_000, 0)[0], make_clusters(size, 1)[0]
    con, model = train_clustering(sample, 8), create_mixture(8).fit(sample)

    def score_in_scikit_learn():
        memberships = model.predict_proba(frame)
        return memberships.argmax(axis=1), memberships.max(axis=1)

    dmxlite_run = Implementation(lambda: score_frame(con, "Cluster(), ClusterProbability()", frame))
    return Comparison(
        dmxlite_run,
        {"scikit-learn": Implementation(score_in_scikit_learn)},
        input_bytes=count_frame_bytes(frame),
    )


def make_sequences(size, seed, clusters=5, states=30):
    """Return sequences of mean length 5 from one Markov chain per cluster, and their true clusters."""
    model_rng, rng = np.random.default_rng(12345), np.random.default_rng(seed)
    true_labels, lengths = np.sort(rng.integers(0, clusters, size)), rng.geometric(1 / 5, size)
    # Each state has a few likely successors, which differ by cluster.
    successors = model_rng.integers(0, states, (clusters, states, 12))
    offsets, current = np.append(0, lengths.cumsum()).astype(np.int32), np.zeros(size, np.int32)
    pages, steps = np.zeros((2, offsets[-1]), np.int32)
    active_sequences = np.arange(size)
    for step in range(lengths.max()):
        active_sequences = active_sequences[lengths[active_sequences] > step]
        current[active_sequences] = successors[
            true_labels[active_sequences],
            current[active_sequences],
            rng.integers(0, 12, len(active_sequences)),
        ]
        pages[offsets[active_sequences] + step] = current[active_sequences]
        steps[offsets[active_sequences] + step] = step
    names = pa.array([f"page {code}" for code in range(states)]).take(pages)
    rows = pa.StructArray.from_arrays([pa.array(steps), names], ["Step", "Page"])
    return pa.table({"Id": np.arange(size), "Pages": pa.ListArray.from_arrays(offsets, rows)}), true_labels


@benchmark("Sequence clustering, 5 chains, 30 states", 1_000, 100_000, 1_000_000)
def build_sequences(size):
    (table, _), (test, true_labels) = (
        make_sequences(rows, seed) for seed, rows in enumerate((size, TEST_ROWS))
    )
    columns = "Id LONG KEY, Pages TABLE PREDICT (Step LONG KEY SEQUENCE, Page TEXT DISCRETE)"
    dmxlite_run = Implementation(
        lambda: train_model(table, columns, "Sequence_Clustering(CLUSTER_COUNT = 5)"),
        lambda con: adjusted_rand_score(true_labels, predict_labels(con, test)),
    )
    return Comparison(dmxlite_run, {}, "adjusted Rand index", count_frame_bytes(table))
