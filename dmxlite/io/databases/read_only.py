"""Rejects writing statements that a server's transaction would not reject or undo."""

import re
from collections.abc import Set

from dmxlite.common.errors import ProgrammingError


def check_read_only(
    sql: str, non_code: re.Pattern[str], first_keywords: Set[str], forbidden_keywords: Set[str]
) -> None:
    """Raise unless `sql` starts with one of `first_keywords` and has none of `forbidden_keywords`.

    `non_code` matches the dialect's strings, quoted identifiers and comments. This catches mistakes;
    the login's privileges are the security boundary.
    """
    words = re.findall(r"[\w@#$.]+", non_code.sub(" ", sql).upper())
    if not words:
        raise ProgrammingError("the database query is empty")
    for index, word in enumerate(words):
        if word in forbidden_keywords or (index == 0 and word not in first_keywords):
            raise ProgrammingError(f"a database query must be read-only, but this one contains {word}")
