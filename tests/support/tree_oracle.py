"""Predicts from a decision tree's CONTENT alone, in plain Python."""

import math
from datetime import datetime
from xml.etree import ElementTree

import pytest

from support.queries import fetch_records


def matches_rule(rule, case):
    """Return whether `case`, a dict by attribute name, satisfies an XML rule."""
    if rule.tag == "compound-predicate":
        return {"and": all, "or": any}[rule.get("op")](matches_rule(operand, case) for operand in rule)
    value, operator = case.get(rule[0].get("name")), rule.get("op")
    if value is None or operator.startswith("is"):
        return operator in (("isMissing", "ne") if value is None else ("isNotMissing",))
    parse = datetime.fromisoformat if isinstance(value, datetime) else type(value)
    operand_value = parse(rule.get("value"))
    return {
        "eq": value == operand_value,
        "ne": value != operand_value,
        "lt": value < operand_value,
        "ge": value >= operand_value,
    }[operator]


class TreeReader:
    def __init__(self, con, target="y"):
        self.nodes = fetch_records(
            con, "SELECT * FROM m.CONTENT WHERE ATTRIBUTE_NAME = @name", {"name": target}
        )
        self.root, self.children = self.nodes[0], {node["NODE_NAME"]: [] for node in self.nodes}
        self.leaves = [node for node in self.nodes if not node["CHILDREN_CARDINALITY"]]
        for node in self.nodes[1:]:
            node["step"], node["path"] = map(
                ElementTree.fromstring, (node["MARGINAL_RULE"], node["NODE_RULE"])
            )
            self.children[node["PARENT_UNIQUE_NAME"]].append(node)

    def get_captions(self, node=None):
        return [child["NODE_CAPTION"] for child in self.children[(node or self.root)["NODE_NAME"]]]

    def find_node(self, case):
        node = self.root
        while matching := [
            child for child in self.children[node["NODE_NAME"]] if matches_rule(child["step"], case)
        ]:
            (node,) = matching
        return node

    def estimate(self, case):
        table = self.find_node(case)["NODE_DISTRIBUTION"]
        cells = {(row["VALUETYPE"], row["ATTRIBUTE_NAME"]): row["ATTRIBUTE_VALUE"] for row in table}
        filled = {name: float(mean) for (type, name), mean in cells.items() if type == 9}
        filled |= {name: case[name] for name in filled if case.get(name) is not None}
        estimate = float(cells[11, ""]) + sum(float(cells[7, name]) * x for name, x in filled.items())
        bounds = [float(row["ATTRIBUTE_VALUE"]) for row in table if row["VALUETYPE"] in (101, 102)]
        return min(max(estimate, bounds[0]), bounds[1]) if bounds else estimate

    def check_supports(self, cases, min_support=10):
        """Assert that each node's full rule selects exactly its cases, and return the cases by node ID."""
        assert self.root["NODE_SUPPORT"] == len(cases)
        cases_by_node = {self.root["NODE_NAME"]: cases}
        for node in self.nodes[1:]:
            parent_cases = cases_by_node[node["PARENT_UNIQUE_NAME"]]
            node_cases = cases_by_node[node["NODE_NAME"]] = [
                case for case in parent_cases if matches_rule(node["step"], case)
            ]
            assert node["NODE_SUPPORT"] == len(node_cases) >= min_support
            assert node["NODE_PROBABILITY"] == pytest.approx(len(node_cases) / len(cases))
            assert node["MARGINAL_PROBABILITY"] == pytest.approx(len(node_cases) / len(parent_cases))
            sample, ids = cases[:60] + node_cases[:5], set(map(id, node_cases))
            assert [matches_rule(node["path"], case) for case in sample] == [
                id(case) in ids for case in sample
            ]
        for node in self.nodes:
            if children := self.children[node["NODE_NAME"]]:
                assert sum(child["NODE_SUPPORT"] for child in children) == node["NODE_SUPPORT"]
            states = [row for row in node["NODE_DISTRIBUTION"] if row["VALUETYPE"] <= 5]
            assert sum(row["SUPPORT"] for row in states) == node["NODE_SUPPORT"]
            assert math.isclose(sum(row["PROBABILITY"] for row in states), 1)
        return cases_by_node
