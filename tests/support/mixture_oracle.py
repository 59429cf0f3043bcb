"""A reference implementation of a clustering model's predictions, computed from its content with loops."""

import math

from support.queries import fetch_records

MIN_PROBABILITY = 1e-6


def group_by_attribute(node):
    grouped = {}
    for row in node["NODE_DISTRIBUTION"]:
        grouped.setdefault(row["ATTRIBUTE_NAME"], {})[row["ATTRIBUTE_VALUE"]] = row
    return grouped


def find_continuous_row(rows):
    return next((row for row in rows.values() if row["VALUETYPE"] == 3), None)


def normalize_weights(weights):
    return [weight / sum(weights) for weight in weights]


class Mixture:
    """A case is a dict by attribute name, with None for Missing. `integer_names` names the LONG attributes."""

    def __init__(self, con, model, integer_names=()):
        self.nodes = fetch_records(con, f"SELECT * FROM {model}.CONTENT")
        clusters = [node for node in self.nodes if node["NODE_TYPE"] == 5]
        self.population = group_by_attribute(self.nodes[0])
        self.clusters = [group_by_attribute(node) for node in clusters]
        self.weights, self.integer_names = [node["NODE_PROBABILITY"] for node in clusters], integer_names

    def compute_factor(self, cluster, name, value):
        rows, marginal = cluster[name], self.population[name]
        cluster_row, marginal_row = find_continuous_row(rows), find_continuous_row(marginal)
        if cluster_row is None or value is None:
            state = "Missing" if value is None else value
            return self.smooth_probability(rows, rows[state], marginal[state])
        marginal_variance = marginal_row["VARIANCE"]
        all_rows = [find_continuous_row(cluster[name]) for cluster in self.clusters]
        pooled = sum(row["SUPPORT"] * row["VARIANCE"] for row in all_rows) / marginal_row["SUPPORT"]
        floors = (
            marginal_variance / max(cluster_row["SUPPORT"], 1) ** 4,
            marginal_variance * 1e-12,
            pooled * 1e-6,
            (name in self.integer_names) / 12,
        )
        variance = max(cluster_row["VARIANCE"], *floors)
        density = math.exp(-((value - float(cluster_row["ATTRIBUTE_VALUE"])) ** 2) / 2 / variance)
        return (
            self.smooth_probability(rows, cluster_row, marginal_row)
            * density
            / math.sqrt(2 * math.pi * variance)
        )

    @staticmethod
    def smooth_probability(rows, cluster_row, marginal):
        total = sum(row["SUPPORT"] for row in rows.values())
        return max((cluster_row["SUPPORT"] + marginal["PROBABILITY"]) / (total + 1), MIN_PROBABILITY)

    def compute_likelihood(self, cluster, case):
        return math.prod(self.compute_factor(cluster, name, value) for name, value in case.items())

    def compute_reference_likelihood(self, input_names):
        """The geometric mean likelihood of the training cases under the root's distributions."""
        log_likelihood = 0
        for rows in map(self.population.get, input_names):
            probabilities = [row["PROBABILITY"] for row in rows.values() if row["PROBABILITY"]]
            log_likelihood += sum(probability * math.log(probability) for probability in probabilities)
            if row := find_continuous_row(rows):
                log_likelihood -= row["PROBABILITY"] * math.log(2 * math.pi * math.e * row["VARIANCE"]) / 2
        return math.exp(log_likelihood)

    def compute_joint_probabilities(self, case):
        return [
            weight * self.compute_likelihood(cluster, case)
            for weight, cluster in zip(self.weights, self.clusters, strict=True)
        ]

    def compute_distance(self, cluster, case, in_z_scores=True):
        total = 0
        for name, value in case.items():
            if (cluster_row := find_continuous_row(cluster[name])) is None:
                total += 1 - cluster[name]["Missing" if value is None else value]["PROBABILITY"]
            elif value is not None:
                unit = find_continuous_row(self.population[name])["VARIANCE"] if in_z_scores else 1
                total += (value - float(cluster_row["ATTRIBUTE_VALUE"])) ** 2 / unit
        return total

    def predict_state(self, memberships, name, value, column="PROBABILITY"):
        return sum(
            weight * cluster[name][value][column]
            for weight, cluster in zip(memberships, self.clusters, strict=True)
        )

    def estimate_moments(self, memberships, name):
        rows = [find_continuous_row(cluster[name]) for cluster in self.clusters]
        weights = normalize_weights(
            [weight * row["PROBABILITY"] for weight, row in zip(memberships, rows, strict=True)]
        )
        components = [
            (weight, float(row["ATTRIBUTE_VALUE"]), row["VARIANCE"])
            for weight, row in zip(weights, rows, strict=True)
        ]
        mean = sum(weight * cluster_mean for weight, cluster_mean, _ in components)
        return mean, sum(
            weight * (variance + (cluster_mean - mean) ** 2) for weight, cluster_mean, variance in components
        )
