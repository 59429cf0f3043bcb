"""Builds the AST of statements. Lark calls the method that is named after each grammar rule."""

from dataclasses import replace
from itertools import batched
from typing import Any, NamedTuple

from dmxlite.common.columns import BucketMethod, Column, ContentType, DataType, Usage
from dmxlite.common.errors import NotSupportedError, ParseError, Span
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
from dmxlite.syntax.query_builder import Children, QueryBuilder, merge_spans
from dmxlite.syntax.tokens import Token, parse_number_literal

_MODELING_FLAG_FIELDS = {
    "NOT_NULL": "not_null",
    "MODEL_EXISTENCE_ONLY": "existence_only",
    "REGRESSOR": "regressor",
}


class _Modifier(NamedTuple):
    """A column modifier or WITH option, and the dataclass fields that it sets."""

    span: Span
    fields: dict[str, Any]


def _join_keywords(tokens: Children, separator: str = "_") -> str:
    return separator.join(token.value.upper() for token in tokens)


def _merge_modifiers(modifiers: Children) -> dict[str, Any]:
    """Return the fields that `modifiers` set. Raise ParseError if two set the same field."""
    fields: dict[str, Any] = {}
    for modifier in modifiers:
        if fields.keys() & modifier.fields.keys():
            raise ParseError(f"{modifier.span.text} repeats or contradicts an earlier keyword", modifier.span)
        fields |= modifier.fields
    return fields


def _apply_options(using: s.Using, options: Children) -> s.Using:
    return replace(using, **_merge_modifiers([_convert_option(option) for option in options]))


def _convert_option(option: Any) -> _Modifier:
    if isinstance(option, Token):
        return _Modifier(option.span, {"drillthrough": True})
    return _Modifier(option.span, {"holdout" if isinstance(option, s.HoldoutClause) else "filter": option})


def _parse_suffix(path: tuple[n.Name, ...], *allowed: str) -> str | None:
    """Return the upper-case suffix of `name.SUFFIX`, or None if `path` has no suffix."""
    if len(path) == 1:
        return None
    if len(path) > 2 or path[1].key.upper() not in allowed:
        raise ParseError(f"expected .{' or .'.join(allowed)} here", merge_spans(*path[1:]))
    return path[1].key.upper()


class StatementBuilder(QueryBuilder):
    def explain(self, children: Children) -> s.Explain:
        keyword, analyze, statement = children
        return s.Explain(keyword.span, statement, bool(analyze))

    def create(self, children: Children) -> bool:
        return bool(children[0])

    def create_structure(self, children: Children) -> s.CreateStructure:
        or_replace, session, name, columns, transform, holdout = children
        return s.CreateStructure(
            name.span, name, or_replace, bool(session), columns, holdout, transform_columns=transform or ()
        )

    def model_header(self, children: Children) -> dict[str, Any]:
        """Return the fields of Create that every form of CREATE MINING MODEL shares."""
        or_replace, session, if_not_exists, name = children
        if or_replace and if_not_exists:
            raise ParseError("OR REPLACE and IF NOT EXISTS exclude each other", name.span)
        flags = {"replace": or_replace, "session": bool(session), "if_not_exists": bool(if_not_exists)}
        return {"span": name.span, "name": name, **flags}

    def create_model(self, children: Children) -> s.CreateModel:
        header, columns, transform, using, options = children
        using = _apply_options(using, options)
        return s.CreateModel(**header, columns=columns, using=using, transform_columns=transform or ())

    def infer_model(self, children: Children) -> s.InferModel:
        header, targets, basket_key, keyword, source, transform, using, options = children
        using = using or s.Using(header["span"], n.Name(header["span"], s.AUTO, s.AUTO.lower()), ())
        return s.InferModel(
            **header,
            targets=targets or (),
            source=source,
            source_offset=keyword.end,
            using=_apply_options(using, options),
            basket_key=basket_key,
            transform_columns=transform or (),
        )

    def clone_model(self, children: Children) -> s.CloneModel:
        return s.CloneModel(**children[0], original=children[1])

    def model_from_pmml(self, children: Children) -> s.Unsupported:
        return s.Unsupported(
            children[0]["span"],
            "CREATE MINING MODEL ... FROM PMML is not supported",
            "define the model's columns and train it with INSERT INTO",
        )

    def transform(self, children: Children) -> tuple[s.DerivedColumn, ...]:
        return tuple(
            s.DerivedColumn(Span(keyword.script, delimiter.end, keyword.start), name, expression)
            for delimiter, expression, keyword, name in batched(children[1:-1], 4, strict=True)
        )

    def alter_model(self, children: Children) -> s.AlterModel:
        return s.AlterModel(children[0].span, children[0], tuple(children[1:]))

    def create_view(self, children: Children) -> s.CreateView:
        or_replace, session, name, keyword, query = children
        return s.CreateView(name.span, name, or_replace, bool(session), query, keyword.end)

    def create_table(self, children: Children) -> s.CreateTable:
        or_replace, name, query = children
        return s.CreateTable(name.span, name, or_replace, True, query)

    def table_kind(self, children: Children) -> str:
        return _join_keywords(children[-1:])

    into = create

    def create_source(self, children: Children) -> s.CreateSource:
        or_replace, name, location, settings = children
        return s.CreateSource(name.span, name, or_replace, False, location, settings)

    def add_model(self, children: Children) -> s.AddModel:
        structure, session, name, columns, leading_options, using, trailing_options = children
        using = _apply_options(using, [*leading_options, *trailing_options])
        return s.AddModel(name.span, structure, name, bool(session), columns, using)

    def select_into(self, children: Children) -> s.SelectInto:
        _, or_replace, name, using, options, original = children
        return s.SelectInto(name.span, name, _apply_options(using, options), original, or_replace)

    column_list = model_columns = model_modifiers = options = bindings = QueryBuilder.names
    filter = from_keyword = as_keyword = QueryBuilder.subquery

    def column(self, children: Children) -> s.ColumnDefinition:
        name, data_type, *modifiers = children
        fields = _merge_modifiers(modifiers)
        if "content" not in fields:
            raise ParseError(
                f"column {name} has no content type",
                name.span,
                f"add DISCRETE, CONTINUOUS, DISCRETIZED or KEY after {data_type}",
            )
        return s.ColumnDefinition(name.span, Column(name.text, data_type, **fields))

    def table_column(self, children: Children) -> s.ColumnDefinition:
        name, _, *usages, nested = children
        columns = tuple(definition.column for definition in nested)
        table = Column(name.text, DataType.TABLE, ContentType.TABLE, columns, **_merge_modifiers(usages))
        return s.ColumnDefinition(name.span, table, nested)

    def data_type(self, children: Children) -> DataType:
        return DataType(_join_keywords(children))

    def content_type(self, children: Children) -> _Modifier:
        return _Modifier(merge_spans(*children), {"content": ContentType(_join_keywords(children, " "))})

    def discretized(self, children: Children) -> _Modifier:
        keyword, method, count = children
        fields: dict[str, Any] = {"content": ContentType.DISCRETIZED}
        if method:
            fields["bucket_method"] = method
        if count:
            if not isinstance(bucket_count := parse_number_literal(count.value), int):
                raise ParseError(f"the number of buckets must be an integer, got {count.value}", count.span)
            if bucket_count:  # 0 selects the default
                fields["bucket_count"] = bucket_count
        return _Modifier(keyword.span, fields)

    def bucket_method(self, children: Children) -> BucketMethod:
        return BucketMethod(_join_keywords(children))

    def classified_content_type(self, children: Children) -> None:
        raise NotSupportedError(
            f"the content type {_join_keywords(children)} is not supported: no built-in algorithm reads it",
            children[0].span,
            "declare the column CONTINUOUS, or omit it",
        )

    def usage(self, children: Children) -> _Modifier:
        return _Modifier(merge_spans(*children), {"usage": Usage(_join_keywords(children))})

    def distribution(self, children: Children) -> _Modifier:
        return _Modifier(merge_spans(*children), {"distribution": _join_keywords(children)})

    def modeling_flag(self, children: Children) -> _Modifier:
        return _Modifier(merge_spans(*children), {_MODELING_FLAG_FIELDS[_join_keywords(children)]: True})

    def related_to(self, children: Children) -> _Modifier:
        return _Modifier(children[0].span, {"related_to": children[0].text})

    def model_column(self, children: Children) -> s.ModelColumn:
        name, alias, modifiers, nested, filter = children
        fields = _merge_modifiers(modifiers)
        if "not_null" in fields:
            raise ParseError("NOT NULL belongs to the structure's column", name.span)
        flags = (fields.get("existence_only", False), fields.get("regressor", False))
        return s.ModelColumn(name.span, name, alias, fields.get("usage", Usage.INPUT), *flags, nested, filter)

    def using(self, children: Children) -> s.Using:
        keyword, algorithm, *parameters = children
        return s.Using(
            merge_spans(keyword, algorithm),
            algorithm,
            tuple(parameter for parameter in parameters if parameter),
        )

    def holdout(self, children: Children) -> s.HoldoutClause:
        keyword, *limits, seed = children
        limit_values = _merge_modifiers([limit for limit in limits if limit])
        return s.HoldoutClause(keyword.span, limit_values.get("PERCENT"), limit_values.get("CASES"), seed)

    def holdout_limit(self, children: Children) -> _Modifier:
        return _Modifier(merge_spans(*children), {children[1].type: children[0]})

    def object_kind(self, children: Children) -> str:
        return _join_keywords(children)

    data_source = object_kind

    def if_exists(self, children: Children) -> bool:
        return True

    if_not_exists = if_exists

    def drop(self, children: Children) -> s.Drop:
        kind, if_exists, name = children
        return s.Drop(name.span, kind, name, bool(if_exists))

    def rename(self, children: Children) -> s.Rename:
        return s.Rename(children[1].span, *children)

    def export(self, children: Children) -> s.Export:
        *groups, path, settings = children
        return s.Export(path.span, tuple(entry for group in groups for entry in group), path, settings)

    def export_group(self, children: Children) -> list[tuple[str, n.Name]]:
        return [(children[0], name) for name in children[1:]]

    def import_file(self, children: Children) -> s.Import:
        path, model_name, settings = children
        return s.Import(path.span, path, settings, model_name)

    def use(self, children: Children) -> s.Use:
        return s.Use(children[0].span, children[0])

    def insert(self, children: Children) -> s.Insert:
        or_replace, kind, path, cases = children
        is_column_values = bool(_parse_suffix(path, "COLUMN_VALUES"))
        return s.Insert(
            path[0].span, kind, path[0], is_column_values, bool(or_replace), *cases or (None, None, False)
        )

    def cases(self, children: Children) -> tuple[Any, ...]:
        """Return Insert's (bindings, source, by_name), as do the two following rules."""
        return (*children, False)

    def named_cases(self, children: Children) -> tuple[Any, ...]:
        return (None, children[0], True)

    def listed_named_cases(self, children: Children) -> tuple[Any, ...]:
        return (*children, True)

    def binding(self, children: Children) -> s.Binding:
        return s.Binding(children[0].span, *children)

    def skip(self, children: Children) -> s.Binding:
        return s.Binding(children[0].span, None)

    def delete(self, children: Children) -> s.Delete:
        kind, path = children
        return s.Delete(path[0].span, kind, path[0], _parse_suffix(path, "CONTENT", "CASES") == "CASES")

    def update(self, children: Children) -> s.Update:
        path, column, caption, where = children
        if not _parse_suffix(path, "CONTENT") or column.key != "node_caption":
            raise ParseError(
                "UPDATE changes node captions only",
                merge_spans(*path, column),
                "write UPDATE m.CONTENT SET NODE_CAPTION = 'text' WHERE ...",
            )
        return s.Update(path[0].span, path[0], caption, where)

    def copy(self, children: Children) -> s.Copy:
        return s.Copy(children[1].span, *children)
