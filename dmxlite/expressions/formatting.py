"""Prints an expression on one line in a normalized form, for EXPLAIN. Parameters appear by name only."""

from collections.abc import Iterable

from dmxlite.common.identifiers import quote_string
from dmxlite.common.passwords import mask_passwords
from dmxlite.syntax import nodes as n


def format_expression(node: n.Expression) -> str:
    match node:
        case n.Literal(value=str() as text):
            return quote_string(" ".join(mask_passwords(text).splitlines()))
        case n.Literal(value=value):
            return "NULL" if value is None else str(value).upper()
        case n.Variable(name=name):
            return f"@{name}"
        case n.Reference():
            return str(node)
        case n.Star(qualifier=qualifier):
            return ".".join([*map(str, qualifier), "*"])
        case n.Function(name=n.Name(key="cast"), arguments=(operand, n.Literal(value=type_text))):
            return f"CAST({format_expression(operand)} AS {type_text})"
        case n.Function():
            library = f"{node.library.upper()}!" if node.library else ""
            arguments = "DISTINCT " * node.distinct + format_expressions(node.arguments)
            return f"{library}{node.name.text}({arguments})"
        case n.Window():
            return _format_window(node)
        case n.Operation():
            return _format_operation(node)
        case n.Arithmetic():
            first, *rest = map(_format_operand, node.operands)
            return " ".join([first, *map("{} {}".format, node.operators, rest, strict=True)])
        case n.Case():
            branches = "".join(
                "WHEN {} THEN {} ".format(*map(format_expression, branch)) for branch in node.branches
            )
            otherwise = f"ELSE {format_expression(node.else_result)} " if node.else_result else ""
            return f"CASE {branches}{otherwise}END"
        case n.Exists(table=table):
            return f"EXISTS {format_expression(table)}"
        case n.Singleton(rows=rows):
            selects = (f"SELECT {format_expressions(item.expression for item in row)}" for row in rows)
            return f"({' UNION '.join(selects)})"
        case n.Select():
            return f"({_format_nested_select(node)})"


def format_expressions(nodes: Iterable[n.Expression]) -> str:
    return ", ".join(map(format_expression, nodes))


def _format_operand(node: n.Expression) -> str:
    text = format_expression(node)
    return f"({text})" if isinstance(node, n.Operation | n.Arithmetic) else text


def _format_operation(node: n.Operation) -> str:
    first, *rest = map(_format_operand, node.operands)
    match node.operator:
        case "NOT":
            return f"NOT {first}"
        case "IS NULL":
            return f"{first} IS NULL"
        case "IN" if len(rest) == 1 and isinstance(node.operands[1], n.Select | n.Singleton):
            return f"{first} IN {rest[0]}"
        case "IN":
            return f"{first} IN ({', '.join(rest)})"
        case "BETWEEN":
            return f"{first} BETWEEN {' AND '.join(rest)}"
        case "LIKE":
            return f"{first} LIKE {' ESCAPE '.join(rest)}"
    return f" {node.operator} ".join([first, *rest])


def _format_sort_keys(keys: Iterable[n.SortKey]) -> str:
    return ", ".join(format_expression(key.expression) + " DESC" * key.descending for key in keys)


def _format_window(window: n.Window) -> str:
    clauses = [f"PARTITION BY {format_expressions(window.partition_by)}"] if window.partition_by else []
    clauses += [f"ORDER BY {_format_sort_keys(window.order_by)}"] if window.order_by else []
    if frame := window.frame:
        clauses.append(f"{frame.unit} BETWEEN {_format_bound(frame.start)} AND {_format_bound(frame.end)}")
    arguments = format_expressions(window.arguments) or "*" * (window.name.key == "count")
    return f"{window.name.text}({'DISTINCT ' * window.distinct}{arguments}) OVER ({' '.join(clauses)})"


def _format_bound(bound: n.FrameBound) -> str:
    if bound.direction == "CURRENT":
        return "CURRENT ROW"
    return f"{format_expression(bound.row_count) if bound.row_count else 'UNBOUNDED'} {bound.direction}"


def _format_nested_select(query: n.Select) -> str:
    match query.from_clause:
        case n.NamedTable(path=path):
            table = ".".join(map(str, path))
        case n.TableFunction(function=function):
            table = format_expression(function)
        case n.SourceTable(source=n.Select() | n.Singleton() as source):
            table = format_expression(source)
        case _:
            table = "..."  # a subquery's source, which has its own plan nodes
    clauses = {
        "TOP": query.top and format_expression(query.top),
        "": format_expressions(item.expression for item in query.items),
        "FROM": table,
        "WHERE": query.where and format_expression(query.where),
        "GROUP BY": format_expressions(query.group_by),
        "HAVING": query.having and format_expression(query.having),
        "ORDER BY": _format_sort_keys(query.order_by),
        "OFFSET": query.offset and format_expression(query.offset),
    }
    prefix = "SELECT" + " FLATTENED" * query.flattened + " DISTINCT" * query.distinct
    return " ".join([prefix, *(f"{keyword} {text}".lstrip() for keyword, text in clauses.items() if text)])
