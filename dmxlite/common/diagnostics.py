"""Notices and progress that a running statement reports to its caller."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dmxlite.common.access import filter_variable_names
from dmxlite.common.cancellation import check_cancellation
from dmxlite.common.identifiers import format_count
from dmxlite.common.passwords import mask_passwords
from dmxlite.common.redaction import VARIABLE_REFERENCE, redact_variables


class Progress(NamedTuple):
    """The state of a long-running task. `fraction` is in [0, 1], or None if the total is unknown."""

    task: str
    fraction: float | None


class Diagnostics:
    """Collects one statement's notices, with secrets redacted, and forwards its progress."""

    def __init__(self, on_progress: Callable[[Progress], None] | None = None) -> None:
        self.notices: list[str] = []
        self.task = ""
        self.variable_names: set[str] = set()
        # Called if the statement fails, since a retained traceback keeps its resources from being finalized.
        self.failure_callbacks: list[Callable[[], object]] = []
        self._on_progress = on_progress

    def track_variables(self, location_text: str) -> None:
        """Keep the value of each `${VARIABLE}` in `location_text` out of the statement's messages."""
        self.variable_names.update(filter_variable_names(VARIABLE_REFERENCE.findall(location_text)))

    def add_notice(self, text: str) -> None:
        text = redact_variables(mask_passwords(text), self.variable_names)
        if text not in self.notices:
            self.notices.append(text)

    def add_counted_notice(self, prefix: str, count: int, noun: str, suffix: str = "") -> None:
        """Add "<prefix><count> <noun>s<suffix>" unless `count` is 0. Partitions' counts are summed."""
        if count:
            self.add_notice(f"{prefix}{format_count(count, noun)}{suffix}")

    def merge(self, partitions: Iterable[PartitionDiagnostics]) -> None:
        totals: Counter[tuple[str, str, str]] = Counter()
        for partition in partitions:
            totals += partition.counts
            for text in partition.notices:
                self.add_notice(text)
        for (prefix, noun, suffix), count in totals.items():
            self.add_counted_notice(prefix, count, noun, suffix)

    def begin_task(self, task: str) -> None:
        self.task = redact_variables(task, self.variable_names)
        self.report_progress(None)

    def report_progress(self, fraction: float | None) -> None:
        check_cancellation()
        if self._on_progress is not None:
            self._on_progress(Progress(self.task, fraction))


class PartitionDiagnostics(Diagnostics):
    """The diagnostics of one partition on a worker, for `Diagnostics.merge`."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[tuple[str, str, str]] = Counter()

    def add_counted_notice(self, prefix: str, count: int, noun: str, suffix: str = "") -> None:
        self.counts[prefix, noun, suffix] += count
