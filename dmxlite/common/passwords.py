"""Detects and masks passwords in URLs and connection strings, anywhere in a text."""

import re

PASSWORD_MASK = "***"

# A password may contain any character, @ and / too, so it runs to the last @ of the URL.
# An apostrophe ends it only where it could end a DMX string.
_IN_URL = r"""(?<=[a-z0-9]://) [^\s:/'"]{0,256} : (?!\d+(?:/[^\s'"?@]*)?[?\s'])
    (?P<url>(?:[^\s'] | '' | '(?![\s,);]) | [ ](?![\s@]|\w+://)){1,1024}) (?=@)"""
# Inside a DMX string, the quotes around a value are doubled.
_IN_PAIRS = r"""(?:password|passwd|\bpwd)[ \t]*=[ \t]*(?P<pair>
    \{(?:[^}\n]|\}\})*\} | "(?:[^"\n]|"")*" | ''[^'\n]+'' | '(?:[^'\n]|'')*' | (?:[^;'\n]|''|'(?![\s,);]|$))+
)"""
_PASSWORD = re.compile(f"{_IN_URL}|{_IN_PAIRS}", re.IGNORECASE | re.VERBOSE)
_PLACEHOLDER = re.compile(rf"""['"]*(\$\{{\w+\}}|{re.escape(PASSWORD_MASK)}|)['"]*\s*""")
_PASSWORD_HINT = re.compile(r"://|passw|pwd", re.IGNORECASE)

# The end of a text or string that is only a location is known, so no character ends a password early.
_LOCATION_PREFIX = r"\s*(?:[\w+]++://|(?:\w++ ?){1,3}=)"
_LOCATION = re.compile(
    rf"\A(?P<whole>{_LOCATION_PREFIX}.*)\Z|'(?P<quoted>{_LOCATION_PREFIX}(?:[^'\n]|''){{0,4096}}+)'"
)
_IN_LOCATION = re.compile(
    r"""\A\s*[\w+]+:// [^:/]* : (?!\d+(?:/[^?@]*)?\?[^@]*=) (?P<url>.+) (?=@)
    | (?:password|passwd|(?:\b|%3B)pwd) \s*(?:=|%3D)\s*
      (?P<pair> (?: \{(?:[^}]|\}\})*\} | "(?:[^"]|"")*" | '(?:[^']|'')*' )? [^;]* )""",
    re.IGNORECASE | re.VERBOSE,
)


def mask_passwords(text: str) -> str:
    """Return `text` with each password masked. A `${VARIABLE}` reference is left intact."""
    return (
        _PASSWORD.sub(_mask_match, _LOCATION.sub(_mask_location, text))
        if _PASSWORD_HINT.search(text)
        else text
    )


def has_password(text: str) -> bool:
    return mask_passwords(text) != text


def _mask_location(match: re.Match[str]) -> str:
    if match["whole"]:
        return _IN_LOCATION.sub(_mask_match, match[0])
    return "'" + _IN_LOCATION.sub(_mask_match, match["quoted"].replace("''", "'")).replace("'", "''") + "'"


def _mask_match(match: re.Match[str]) -> str:
    group = str(match.lastgroup)
    secret, before = match[group], match[0][: match.start(group) - match.start()]
    in_query = match.string.endswith(("?", "&"), 0, match.start())
    if _PLACEHOLDER.fullmatch(secret.partition("&")[0] if in_query else secret):
        return match[0]
    quotes = "''" if secret.startswith("''") else secret[0] if secret[0] in "'\"" else ""
    return before + quotes + PASSWORD_MASK + quotes
