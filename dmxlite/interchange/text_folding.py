"""Makes case-insensitive text comparison in other systems match dmxlite's."""

from collections.abc import Iterable
from functools import cache
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

_SPECIAL_CAPITALS = {"Σ": "σ", "İ": "i"}
_END_OF_CASED_LETTERS = 0x1F000


def index_normalization_forms(states: Iterable[str]) -> dict[str, int]:
    """Map each state, as it is and in NFC and NFD, to its index in `states`.

    Few SQL or PMML engines can normalize Unicode themselves.
    """
    return {
        spelling: index
        for index, state in enumerate(states)
        for spelling in (state, normalize("NFC", state), normalize("NFD", state))
    }


def find_special_capitals(states: Iterable[str]) -> dict[str, str]:
    """Return the capitals to replace before another system lowercases text to match `states`.

    dmxlite lowercases each character alone. Java and ICU use the final sigma at the end of a word, and expand
    İ to two code points.
    """
    letters = set("".join(states))
    if max(letters, default="") < "\x80":
        return {}
    return {
        capital: lowercase
        for capital, lowercase in _SPECIAL_CAPITALS.items()
        if {capital, lowercase} & letters
    }


def find_non_ascii_capitals(states: Iterable[str]) -> dict[str, str]:
    """Return the capitals to replace before a system that lowercases only ASCII compares with `states`."""
    letters = set(pc.utf8_lower("".join(states)).as_py())
    return {capital: lowercase for capital, lowercase in _list_non_ascii_capitals() if lowercase in letters}


@cache
def _list_non_ascii_capitals() -> list[tuple[str, str]]:
    capitals = [letter for letter in map(chr, range(0x80, _END_OF_CASED_LETTERS)) if letter != letter.lower()]
    return list(zip(capitals, pc.utf8_lower(pa.array(capitals)).to_pylist(), strict=True))
