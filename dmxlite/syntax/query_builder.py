"""Builds the AST of expressions, sources and queries. Lark calls the method named after each grammar rule."""

import math
from typing import Any, NamedTuple

from dmxlite.common import limits
from dmxlite.common.errors import ParseError, Span
from dmxlite.common.identifiers import fold_name, unquote_name
from dmxlite.syntax import nodes as n
from dmxlite.syntax.relational_builder import RelationalBuilder
from dmxlite.syntax.tokens import Token, parse_number_literal, parse_string_literal

type Children = list[Any]


class _SelectClause(NamedTuple):
    """SELECT with its modifiers and select list. A FROM clause may or may not follow."""

    span: Span
    items: tuple[n.SelectItem, ...]
    keywords: frozenset[str]
    top: n.Expression | None


def merge_spans(*nodes: Any) -> Span:
    """Return the span from the first to the last of `nodes`, ignoring None."""
    present_nodes = [node for node in nodes if node is not None]
    span: Span = present_nodes[0].span.extend_to(present_nodes[-1].span)
    return span


def _build_name(text: str, span: Span) -> n.Name:
    text = text.strip()
    if not text:
        raise ParseError("a name cannot be empty", span)
    return n.Name(span, text, fold_name(text))


def _build_operation(operator: str, *operands: n.Expression) -> n.Operation:
    # Comparisons chain to the left without deepening the parser's stack, so their depth is checked here.
    depth, left = 0, operands[0]
    while isinstance(left, n.Operation):
        depth, left = depth + 1, left.operands[0]
    if depth > limits.MAX_NESTING_DEPTH:
        raise ParseError("the statement is nested too deeply", operands[-1].span, "simplify it")
    return n.Operation(merge_spans(*operands), operator, operands)


def _negate_if(not_token: Token | None, operation: n.Operation) -> n.Operation:
    return n.Operation(operation.span, "NOT", (operation,)) if not_token else operation


def _is_null_literal(expression: n.Expression) -> bool:
    return isinstance(expression, n.Literal) and expression.value is None


class QueryBuilder(RelationalBuilder):
    def name(self, children: Children) -> n.Name:
        (token,) = children
        return _build_name(unquote_name(token.value), token.span)

    def quoted_name(self, children: Children) -> n.Name:
        return _build_name(parse_string_literal(children[0].value), children[0].span)

    def path(self, children: Children) -> tuple[n.Name, ...]:
        if len(children) == 2 and len(children[0]) > limits.MAX_NESTING_DEPTH:
            raise ParseError("the name has too many parts", children[1].span)
        return (*children[0], children[1]) if len(children) == 2 else (children[0],)

    def names(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    arguments = group_by = partition_by = order_by = settings = names

    def number(self, children: Children) -> n.Literal:
        value = parse_number_literal(children[0].value)
        if isinstance(value, float) and math.isinf(value):
            raise ParseError("this number is too large", children[0].span)
        return n.Literal(children[0].span, value)

    def string(self, children: Children) -> n.Literal:
        return n.Literal(children[0].span, parse_string_literal(children[0].value))

    def keyword_literal(self, children: Children) -> n.Literal:
        return n.Literal(children[0].span, {"TRUE": True, "FALSE": False}.get(children[0].type))

    def variable(self, children: Children) -> n.Variable:
        return n.Variable(children[0].span, children[0].value[1:])

    def column_reference(self, children: Children) -> n.Reference:
        return n.Reference(merge_spans(*children[0]), children[0])

    def function_call(self, children: Children) -> n.Function:
        path, name_after_bang, distinct, arguments = children
        *qualifiers, name = (*path, name_after_bang) if name_after_bang else path
        if len(qualifiers) > 1:
            raise ParseError(
                "a function's name has too many parts", merge_spans(*path), "write VBA!Name or Excel!Name"
            )
        library = qualifiers[0].key if qualifiers else None
        if "!" in name.text:
            library, _, text = name.text.partition("!")
            name, library = _build_name(text, name.span), fold_name(library)
        library = "vba" if library == "vbamdx" else library
        return n.Function(merge_spans(path[0], name), name, arguments or (), library, bool(distinct))

    def cast(self, children: Children) -> n.Function:
        """CAST is no keyword. The call's second argument is the type as text, such as 'VARCHAR(10)'."""
        path, value, type_name, *modifiers = children
        if [name.key for name in path] != ["cast"]:
            raise ParseError(
                "only CAST takes AS inside its parentheses", type_name.span, "write CAST(value AS type)"
            )
        modifier_text = ", ".join(modifier.span.text for modifier in modifiers if modifier)
        type_text = f"{type_name.text}({modifier_text})" if modifier_text else type_name.text
        return n.Function(path[0].span, path[0], (value, n.Literal(type_name.span, type_text.upper())))

    def star_argument(self, children: Children) -> tuple[n.Star]:
        return (n.Star(children[0].span),)

    def expression(self, children: Children) -> n.Operation:
        return _build_operation("OR", *children)

    def conjunction(self, children: Children) -> n.Operation:
        return _build_operation("AND", *children)

    def negate(self, children: Children) -> n.Operation:
        return n.Operation(merge_spans(*children), "NOT", (children[1],))

    def compare(self, children: Children) -> n.Operation:
        left, token, right = children
        operator = "<>" if token.value == "!=" else token.value
        if operator in ("=", "<>") and (_is_null_literal(left) or _is_null_literal(right)):
            null_test = _build_operation("IS NULL", right if _is_null_literal(left) else left)
            return _negate_if(token if operator == "<>" else None, null_test)
        return _build_operation(operator, left, right)

    def is_null(self, children: Children) -> n.Operation:
        return _negate_if(children[1], _build_operation("IS NULL", children[0]))

    def like(self, children: Children) -> n.Operation:
        value, not_token, *pattern_and_escape = children
        return _negate_if(
            not_token,
            _build_operation("LIKE", value, *(operand for operand in pattern_and_escape if operand)),
        )

    def is_in(self, children: Children) -> n.Operation:
        value, not_token, *choices = children
        return _negate_if(not_token, _build_operation("IN", value, *choices))

    def between(self, children: Children) -> n.Operation:
        value, not_token, low, high = children
        return _negate_if(not_token, _build_operation("BETWEEN", value, low, high))

    def sum(self, children: Children) -> n.Arithmetic:
        operators = tuple(token.value for token in children[1::2])
        return n.Arithmetic(merge_spans(*children), operators, tuple(children[::2]))

    product = sum

    def sign(self, children: Children) -> n.Expression:
        token, operand = children
        if isinstance(operand, n.Literal) and type(operand.value) in (int, float):
            value: Any = operand.value
            return n.Literal(merge_spans(*children), -value if token.value == "-" else value)
        factor = n.Literal(token.span, -1 if token.value == "-" else 1)
        return n.Arithmetic(merge_spans(*children), ("*",), (factor, operand))

    def case(self, children: Children) -> n.Case:
        case_token, subject, *when_then_pairs, else_result, end_token = children
        conditions = [
            _build_operation("=", subject, condition) if subject else condition
            for condition in when_then_pairs[::2]
        ]
        return n.Case(
            merge_spans(case_token, end_token),
            tuple(zip(conditions, when_then_pairs[1::2], strict=True)),
            else_result,
        )

    def subquery(self, children: Children) -> Any:
        return children[0]

    top = limit = offset = subquery

    def exists(self, children: Children) -> n.Exists:
        return n.Exists(merge_spans(*children), children[1])

    def select_item(self, children: Children) -> n.SelectItem:
        return n.SelectItem(merge_spans(*children), *children)

    def star(self, children: Children) -> n.SelectItem:
        return n.SelectItem(children[0].span, n.Star(children[0].span, (), children[1] or ()))

    def excluded_columns(self, children: Children) -> tuple[n.Reference, ...]:
        return tuple(children[1:])

    def qualified_star(self, children: Children) -> n.SelectItem:
        span = merge_spans(*children[0], children[1])
        return n.SelectItem(span, n.Star(span, children[0], children[2] or ()))

    def sort_key(self, children: Children) -> n.SortKey:
        expression, direction = children
        return n.SortKey(expression.span, expression, bool(direction) and direction.type == "DESC")

    def select_clause(self, children: Children) -> _SelectClause:
        items = tuple(child for child in children if isinstance(child, n.SelectItem))
        keywords = frozenset(child.type for child in children if isinstance(child, Token))
        top_counts = [child for child in children if isinstance(child, n.Literal | n.Variable)]
        if len(top_counts) > 1:
            raise ParseError("TOP is given twice", top_counts[1].span)
        return _SelectClause(merge_spans(*children), items, keywords, top_counts[0] if top_counts else None)

    def singleton(self, children: Children) -> n.Singleton | n.Select:
        """Build a SELECT without FROM. With TOP, DISTINCT or FLATTENED it is wrapped in SELECT *."""
        (first,) = children
        rows = n.Singleton(first.span, (first.items,))
        if not first.top and first.keywords == {"SELECT"}:
            return rows
        star_clause = first._replace(items=(n.SelectItem(first.span, n.Star(first.span)),))
        return self.select([star_clause, n.SourceTable(rows.span, rows, None), None, None, None])

    def select(self, children: Children) -> n.Select:
        select_clause, domain, where, group_by, having = children
        return n.Select(
            merge_spans(select_clause, domain),
            select_clause.items,
            domain,
            flattened="FLATTENED" in select_clause.keywords,
            distinct="DISTINCT" in select_clause.keywords,
            top=select_clause.top,
            where=where,
            group_by=group_by or (),
            having=having,
        )

    def named_domain(self, children: Children) -> n.NamedTable:
        return n.NamedTable(merge_spans(*children[0]), *children)

    def typed_domain(self, children: Children) -> n.NamedTable:
        kind, path, alias = children
        return n.NamedTable(merge_spans(*path), path, alias, kind)

    def source_domain(self, children: Children) -> n.SourceTable:
        return n.SourceTable(children[0].span, *children)

    def function_domain(self, children: Children) -> n.TableFunction | n.SourceTable:
        """Build a table function. SYSTEMRESTRICTSCHEMA is rewritten to a filtered SELECT."""
        call, alias = children
        if call.name.key != "systemrestrictschema":
            return n.TableFunction(call.span, call, alias)
        if not call.arguments or not isinstance(call.arguments[0], n.Reference):
            raise ParseError("SYSTEMRESTRICTSCHEMA starts with a $SYSTEM rowset", call.span)
        rowset, *conditions = call.arguments
        select_clause = _SelectClause(
            call.span, (n.SelectItem(call.span, n.Star(call.span)),), frozenset(), None
        )
        where = _build_operation("AND", *conditions) if len(conditions) > 1 else next(iter(conditions), None)
        rows = self.select([select_clause, n.NamedTable(rowset.span, rowset.path, None), where, None, None])
        return n.SourceTable(call.span, rows, alias)

    def prediction_join(self, children: Children) -> n.PredictionJoin:
        path, model_alias, natural, source, alias, on = children
        if len(path) > 1:
            raise ParseError("PREDICTION JOIN needs a model on its left", merge_spans(*path))
        if model_alias and alias and alias.key in (model_alias.key, path[0].key):
            raise ParseError(f"{alias} names both the model and the source", alias.span)
        return n.PredictionJoin(
            merge_spans(path[0], source), path[0], bool(natural), source, alias, on, model_alias
        )

    def call(self, children: Children) -> n.Call:
        keyword, path, *arguments, source = children
        return n.Call(
            merge_spans(keyword, *path),
            path[-1],
            tuple(argument for argument in arguments if argument),
            source,
        )

    def summarize(self, children: Children) -> n.Call:
        keyword, source = children
        return n.Call(keyword.span, _build_name(keyword.value, keyword.span), (), source)

    def setting(self, children: Children) -> n.Setting:
        name, value = children
        if isinstance(value, n.Name):
            value = n.Literal(value.span, value.text)
        return n.Setting(merge_spans(name, value), name, value)

    parameter = setting

    def list_setting(self, children: Children) -> n.Setting:
        name, *items = children
        return n.Setting(merge_spans(*children), name, None, tuple(items))

    def named_source(self, children: Children) -> n.Frame:
        return n.Frame(children[0].span, children[0])

    def file(self, children: Children) -> n.File:
        path, *options = children
        return n.File(path.span, path, tuple(option for option in options if option))

    def open_query(self, children: Children) -> n.OpenQuery:
        return n.OpenQuery(merge_spans(*children), *children[1:])

    def open_rowset(self, children: Children) -> n.OpenRowset:
        return n.OpenRowset(children[0].span, *children[1:])

    def shape(self, children: Children) -> n.Shape:
        return n.Shape(children[0].span, children[1], tuple(children[2:]))

    def append(self, children: Children) -> n.Append:
        return n.Append(merge_spans(*children[1:]), *children)

    def row(self, children: Children) -> tuple[Any, ...]:
        return tuple(cell.value if isinstance(cell, n.Literal) else cell for cell in children)

    def values(self, children: Children) -> n.Values:
        rows = [row for part in children[1:] for row in (part.value if isinstance(part, Token) else [part])]
        return n.Values(children[0].span, rows)
