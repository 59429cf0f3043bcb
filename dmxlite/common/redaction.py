"""Replaces the values of environment variables in messages with their `${NAME}` references."""

import os
import re
from collections.abc import Collection, Iterator
lazy from urllib.parse import quote, unquote

VARIABLE_REFERENCE = re.compile(r"\$\{(\w+)\}")

# A shorter value, such as `1` or `out`, also occurs in ordinary words, so it is replaced only in a
# quoted string or a path.
_MIN_UNQUOTED_LENGTH = 6
_QUOTED_OR_PATH = re.compile(r"""((?<!\w)'(?:[^'\n]|'')*'|"[^"\n]*"|(?<!\S)\S*?(?:[/\\]|\w\.[^\W\d])\S*)""")
_URL_FIELDS = re.compile(r"://(?:([^:/@]*)(?::(.*))?@)?([^:/?]*)[^/?]*/?([^?]*)")
_SETTING_VALUE = re.compile(r"=\s*([^;&]+)")


def redact_variables(text: str, variable_names: Collection[str]) -> str:
    """Return `text` with `${NAME}` in place of the value of each variable in `variable_names`."""
    references = {
        spelling: f"${{{name}}}"
        for name in sorted(variable_names)
        for spelling in _iter_spellings(os.environ.get(name, ""))
        if spelling.strip("./\\ ")
    }
    if not references:
        return text
    long_references = {
        spelling: reference
        for spelling, reference in references.items()
        if len(spelling) >= _MIN_UNQUOTED_LENGTH
    }
    segments = _QUOTED_OR_PATH.split(_replace_spellings(text, references, long_references))
    segments[1::2] = [_replace_spellings(segment, references, references) for segment in segments[1::2]]
    return "".join(segments)


def _replace_spellings(text: str, references: dict[str, str], spellings: Collection[str]) -> str:
    """Replace the longest spelling first. References already in `text` are left intact."""
    alternatives = map(re.escape, sorted(spellings, key=len, reverse=True))
    pattern = "|".join([VARIABLE_REFERENCE.pattern, *alternatives])
    return re.sub(pattern, lambda match: references.get(match[0], match[0]), text)


def _iter_spellings(value: str) -> Iterator[str]:
    """Yield the forms in which readers and database drivers print `value`, or a field of it."""
    fields = [value, *_SETTING_VALUE.findall(value)]
    if url := _URL_FIELDS.search(value):
        fields += [unquote(field) for field in url.groups() if field]
    elif re.search(r"[/\\]", value):
        path = os.path.expanduser(value.replace("\\", "/"))
        normalized = os.path.normpath(path)
        fields += [path, normalized, os.path.realpath(path), os.path.basename(normalized)]
    for field in fields:
        yield from (field, field.replace("'", "''"), quote(field, safe="", errors="surrogateescape"))
