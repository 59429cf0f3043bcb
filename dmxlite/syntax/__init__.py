"""Parses DMX text to a typed AST with source spans. No other package imports Lark."""

from dmxlite.syntax.parser import parse, parse_expression

__all__ = ["parse", "parse_expression"]
