"""Binds a statement and executes its plan."""

from dmxlite.common.access import check_write_access
from dmxlite.common.arrays import Rowset
from dmxlite.executor.context import Context
from dmxlite.planner import commands
from dmxlite.planner.binder import bind_query
from dmxlite.planner.context import EntryPoints
from dmxlite.planner.node import PlanNode, ProcedureCall
from dmxlite.planner.plan import QueryNode
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
lazy from dmxlite.executor.commands.dispatch import execute_command
lazy from dmxlite.executor.explain import analyze_plan, explain_plan
lazy from dmxlite.executor.procedures import call_procedure, find_procedure
lazy from dmxlite.executor.query import execute_query
lazy from dmxlite.planner.commands.binder import bind_command


def changes_catalog(statement: s.Statement) -> bool:
    if isinstance(statement, s.Explain):
        return statement.analyze and changes_catalog(statement.statement)
    return commands.changes_catalog(statement)


def run_statement(statement: s.Statement, context: Context) -> Rowset | None:
    """Return the rows of `statement`, if any. A command leaves its new catalog in `context`."""
    if not isinstance(statement, s.Explain):
        return _execute_plan(_bind_statement(statement, context), context)
    plan = _bind_statement(statement.statement, context)
    return analyze_plan(plan, context, _execute_plan) if statement.analyze else explain_plan(plan)


def _bind_statement(statement: s.Statement, context: Context) -> PlanNode:
    if isinstance(statement, s.Copy | s.Export):
        check_write_access()
    if not isinstance(statement, n.Select | n.Singleton | n.Call):
        return bind_command(statement, context)
    cache = context.plan_cache
    return bind_query(statement, context) if cache is None else cache.get_plan(statement, context)


def _execute_plan(plan: PlanNode, context: Context) -> Rowset | None:
    if isinstance(plan, QueryNode | ProcedureCall):
        return execute_query(plan, context)
    execute_command(plan, context)
    return None


# The lambdas keep the imports lazy.
ENTRY_POINTS = EntryPoints(
    lambda name: find_procedure(name), lambda plan, context: call_procedure(plan, context), run_statement
)
