"""A tab of the page, with counts of the items that its size limits omit."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from dmxlite.common.identifiers import format_count

type Json = dict[str, Any]

MAX_TARGETS = 255


@dataclass
class Tab:
    """`view` names the JavaScript view that renders `data`, which may hold numpy and Arrow arrays."""

    view: str
    title: str
    data: Json = field(default_factory=dict)
    omission_counts: Counter[str] = field(default_factory=Counter)

    def record_omission(self, count: int, noun: str) -> None:
        """Record that `count` items, described by the singular `noun`, are omitted; ignore `count` <= 0."""
        if count > 0:
            self.omission_counts[noun] += count

    def select_first[T](self, items: Sequence[T], max_count: int, noun: str) -> Sequence[T]:
        """Return the first `max_count` of `items`, and record the others as omitted."""
        self.record_omission(len(items) - max_count, noun)
        return items[:max_count]

    def select_largest[T](
        self, items: Sequence[T], max_count: int, noun: str, key: Callable[[T], float]
    ) -> list[T]:
        """Return the `max_count` items with the largest `key`, in input order, and record the others."""
        ranking = sorted(range(len(items)), key=lambda index: -key(items[index]))
        return [items[index] for index in sorted(self.select_first(ranking, max_count, noun))]

    @property
    def omissions(self) -> str:
        return ", ".join(format_count(count, noun) for noun, count in self.omission_counts.items())
