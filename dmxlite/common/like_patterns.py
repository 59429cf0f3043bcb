"""Translates LIKE patterns (`%`, `_`, `[a-c]`, `[^a-c]`) to RE2 regular expressions."""

import re
from collections.abc import Callable

_TOKEN = r"(?P<wildcard>[%_])|\[(?P<negation>\^?)(?P<members>[^\]]+)\]|(?P<literal>.)"
_CLASS_MEMBER = re.compile(r"(.)(?:-(.))?", re.DOTALL)
_WILDCARDS = frozendict({"%": ".*", "_": "."})


def _escape_character(character: str) -> str:
    return character if character.isalnum() else rf"\x{{{ord(character):x}}}"


def _translate_code_point_range(low: str, high: str) -> str:
    return f"{_escape_character(low)}-{_escape_character(high)}"


def _tokenize(pattern: str, escape: str | None) -> list[re.Match[str]]:
    escape_prefix = re.escape(escape) if escape else "(?!)"
    return list(re.finditer(f"{escape_prefix}(?P<escaped>.)|{_TOKEN}", pattern, re.DOTALL))


def is_well_formed(pattern: str, escape: str | None = None) -> bool:
    """Return False if `pattern` has an unclosed or empty character class, or ends in a dangling `escape`."""
    return not any(token[0] in ("[", "[^]", escape) for token in _tokenize(pattern, escape))


def translate_like_pattern(
    pattern: str,
    escape: str | None = None,
    translate_range: Callable[[str, str], str] = _translate_code_point_range,
) -> str:
    """Return the regular expression for `pattern`, without anchors or flags.

    An unclosed `[` matches itself. `translate_range(low, high)` returns the character class members for
    the range `low-high`; by default a range follows code point order.
    """
    fragments = []
    for token in _tokenize(pattern, escape):
        if token["members"]:
            members = (
                translate_range(low, high) if high else _escape_character(low)
                for low, high in _CLASS_MEMBER.findall(token["members"])
            )
            fragments.append(f"[{token['negation']}{''.join(members)}]")
        elif token["wildcard"]:
            fragments.append(_WILDCARDS[token["wildcard"]])
        else:
            fragments.append(_escape_character(token["escaped"] or token["literal"]))
    return "".join(fragments)


def build_like_regex(pattern: str, escape: str | None = None) -> str:
    """Return an anchored regular expression for `text LIKE pattern`. It ignores trailing spaces in `text`."""
    return f"(?s)^{translate_like_pattern(pattern, escape)} *$"
