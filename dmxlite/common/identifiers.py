"""Compares, quotes and suggests identifiers."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize
lazy from difflib import get_close_matches

from dmxlite.common.errors import ProgrammingError

_MAX_LISTED_NAMES = 8


def fold_name(name: str) -> str:
    """Return the key by which DMX identifiers compare: trimmed, lower case, NFC."""
    lower = name.strip().lower()
    return lower if lower.isascii() else normalize("NFC", lower)  # macOS may store ä as a and two dots


def normalize_name(name: str) -> str:
    """Return the key for matching source columns: `fold_name` without spaces and underscores."""
    return "".join(fold_name(name).replace("_", "").split())


def quote_name(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def unquote_name(text: str) -> str:
    """Return the identifier in `text`, which may be bracketed."""
    text = text.strip()
    return text[1:-1].replace("]]", "]") if text.startswith("[") and text.endswith("]") else text


def quote_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def format_names(names: Iterable[str]) -> str:
    """Return the first few `names`, bracketed and comma-separated, for a message."""
    names = list(names)
    suffix = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(map(quote_name, names[:_MAX_LISTED_NAMES])) + suffix


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def find_closest(name: str, candidates: Iterable[str]) -> str | None:
    by_normalized_name = {normalize_name(candidate): candidate for candidate in candidates}
    matches = get_close_matches(normalize_name(name), by_normalized_name, n=1, cutoff=0.7)
    return by_normalized_name[matches[0]] if matches else None


def suggest_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return an error hint for the unknown `name`: the closest candidate, or a list of candidates."""
    candidates = list(dict.fromkeys(candidates))
    if match := find_closest(name, candidates):
        return f"did you mean {quote_name(match)}?"
    return f"choose from {format_names(candidates)}" if candidates else None


@lru_cache(maxsize=64)
def index_names(normalizer: Callable[[str], str], names: tuple[str, ...]) -> dict[str, list[int]]:
    """Return the indices of `names`, keyed by `normalizer(name)`."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(normalizer(name), []).append(index)
    return indices


def match_name(name: str, candidates: Sequence[str]) -> int | None:
    """Return the index of the exact match for `name`, else of the normalized one. Raises if ambiguous."""
    similar_indices = index_names(normalize_name, tuple(candidates)).get(normalize_name(name), [])
    matches = [index for index in similar_indices if candidates[index] == name] or similar_indices
    if len(matches) > 1:
        raise ProgrammingError(
            f"{quote_name(name)} matches several source columns: "
            f"{format_names(candidates[i] for i in matches)}",
            hint="rename or leave out all but one of them in the source",
        )
    return matches[0] if matches else None


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with a numeric suffix on duplicates: `Expression`, `Expression_2`."""
    names = list(names)
    original_names = {name.lower() for name in names}
    used_names: set[str] = set()
    unique_names = []
    for name in names:
        candidate, suffix = name, 1
        while candidate.lower() in used_names or (suffix > 1 and candidate.lower() in original_names):
            suffix += 1
            candidate = f"{name}_{suffix}"
        used_names.add(candidate.lower())
        unique_names.append(candidate)
    return unique_names
