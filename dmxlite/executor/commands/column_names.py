"""Infers hints about a column's role from its name."""

import re
from enum import Flag, auto


class NameHint(Flag):
    IDENTIFIER = auto()  # CustomerId, geography_key, OrderNumber
    SERIAL = auto()  # TicketNo, rownames; education_num shows that the values must confirm it
    CODE = auto()  # ZipCode: a category, even if it is written in digits
    TIME = auto()  # Week, DateKey: a quantity, even if it counts 1, 2, 3
    BASKET = auto()  # InvoiceNo: groups the lines of an order


_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")
_ENTITY = "(account|case|client|cust|customer|employee|item|order|patient|person|product|row|store|user)"
_IDENTIFIER = rf"id|key|guid|uuid|{_ENTITY} ?(id|key|number|no|nr)"
_TIME_UNIT = "(year|quarter|month|week|date|day|hour|minute|period|time|age)"
# Each pattern matches the last words of a name. "of" excludes counts such as LinesOfCode.
_PATTERNS = {
    NameHint.IDENTIFIER: _IDENTIFIER,
    NameHint.SERIAL: r"number|num|no|nr|phone|^(row|row ?names?|index|unnamed 0)",
    NameHint.CODE: r"(?<!of )(code|zip|zipcode|postcode|postalcode|sku)",
    NameHint.TIME: rf"{_TIME_UNIT}s?( (id|key|number|num|no|nr|index))?",
    NameHint.BASKET: r"(order|basket|cart|invoice|receipt|transaction) ?(id|key|number|num|no|nr)"
    r"|^(order|basket|cart|invoice|receipt|transaction)",
}


def get_name_hints(name: str) -> NameHint:
    words = _WORD_BOUNDARY.sub(" ", name).strip().lower()
    hints = NameHint(0)
    for hint, pattern in _PATTERNS.items():
        if re.search(rf"\b(?:{pattern})$", words):
            hints |= hint
    return NameHint.TIME if NameHint.TIME in hints else hints
