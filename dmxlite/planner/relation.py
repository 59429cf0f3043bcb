"""What every kind of FROM clause binds to."""

from dmxlite.expressions.namespaces import Namespace, TableNamespace
from dmxlite.planner.node import SourceNode
from dmxlite.planner.plan import QueryNode, Scan
from dmxlite.planner.sources import CatalogRowset

# A bound FROM clause: its plan, and the names that it makes visible.
type Relation = tuple[QueryNode, Namespace]


def create_scan(source: SourceNode | CatalogRowset, namespace: TableNamespace) -> Relation:
    """Return a scan of all columns and rows, which the optimizer then narrows."""
    return Scan(
        source, namespace.schema, namespace.description, tuple(range(len(namespace.schema)))
    ), namespace
