"""Formats a plan for EXPLAIN."""

from dmxlite.planner.node import PlanNode


def format_plan(plan: PlanNode) -> list[str]:
    """Return a line per node in the order of `plan.walk()`, with children indented below their parent."""
    description = " ".join(plan.describe().splitlines())
    return [description, *(f"  {line}" for child in plan.children for line in format_plan(child))]
