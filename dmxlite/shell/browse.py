"""`.browse`: the content tree in the left pane, and the selected node's distribution in the right."""

import sys
import textwrap
from collections.abc import Callable
from contextlib import suppress
from itertools import zip_longest

from prompt_toolkit import ANSI, Application
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, Layout, Window

from dmxlite import Connection, ProgrammingError
from dmxlite.common.display import sanitize_line
from dmxlite.content.nodes import DistributionRow, ValueType
from dmxlite.content.reading import HISTOGRAM_TYPES, VALUE_TYPE_NAMES, NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import align_columns, format_number, format_percent_bar
from dmxlite.shell.terminal import BOLD, CYAN, DIM, colorize, pad_line, truncate_line

_REVERSE = "7"
_HELP = "↑↓ move  → open  ← close  PgUp PgDn page  [ ] scroll the right side  q leave"


class Browser:
    """The navigation state of the browser, and its rendering."""

    def __init__(self, content: ModelContent) -> None:
        self._content = content
        self._visible_nodes = [
            (0, node) for node in content.get_children(None)
        ]  # (depth, node), top to bottom
        self._cursor = self._first_line = self._detail_offset = 0
        self.page_size = 1
        self.expand_node()

    def move_cursor(self, offset: int) -> None:
        self._cursor, self._detail_offset = (
            min(max(self._cursor + offset, 0), len(self._visible_nodes) - 1),
            0,
        )

    def scroll_details(self, pages: int) -> None:
        self._detail_offset = max(self._detail_offset + pages * (self.page_size // 2), 0)

    def expand_node(self) -> None:
        """Expand the selected node, and move to its first child."""
        depth, node = self._visible_nodes[self._cursor]
        if not self._is_expanded(self._cursor):
            self._visible_nodes[self._cursor + 1 : self._cursor + 1] = [
                (depth + 1, child) for child in self._content.get_children(node)
            ]
        self.move_cursor(int(self._is_expanded(self._cursor)))

    def collapse_node(self) -> None:
        """Collapse the selected node, or move to its parent if it is already collapsed."""
        depth, visible_nodes = self._visible_nodes[self._cursor][0], self._visible_nodes
        if self._is_expanded(self._cursor):
            end = next(
                (
                    index
                    for index in range(self._cursor + 1, len(visible_nodes))
                    if visible_nodes[index][0] <= depth
                ),
                len(visible_nodes),
            )
            del visible_nodes[self._cursor + 1 : end]
        else:
            self.move_cursor(
                next((index for index in range(self._cursor, -1, -1) if visible_nodes[index][0] < depth), 0)
                - self._cursor
            )

    def render_screen(self, width: int, height: int) -> list[str]:
        self.page_size = max(height - 2, 1)
        left_width = min(width * 9 // 20, 70)
        right_width = max(width - left_width - 3, 10)
        self._first_line = min(max(self._first_line, self._cursor - self.page_size + 1), self._cursor)
        tree = [
            self._format_node(index, left_width)
            for index in range(
                self._first_line, min(self._first_line + self.page_size, len(self._visible_nodes))
            )
        ]
        details = self._format_details(self._visible_nodes[self._cursor][1], right_width)
        self._detail_offset = min(self._detail_offset, max(len(details) - self.page_size, 0))
        divider = colorize("│", DIM)
        body = [
            f"{pad_line(node or '', left_width)} {divider} {truncate_line(detail or '', right_width)}"
            for _, node, detail in zip_longest(
                range(self.page_size), tree, details[self._detail_offset :][: self.page_size]
            )
        ]
        title = (
            f"{colorize(sanitize_line(self._content.name), BOLD)}  {colorize(self._content.algorithm, DIM)}"
        )
        return [truncate_line(title, width), *body, colorize(truncate_line(_HELP, width), DIM)]

    def _is_expanded(self, index: int) -> bool:
        return (
            index + 1 < len(self._visible_nodes)
            and self._visible_nodes[index + 1][0] > self._visible_nodes[index][0]
        )

    def _format_node(self, index: int, width: int) -> str:
        depth, node = self._visible_nodes[index]
        marker = "▾" if self._is_expanded(index) else "▸" if self._content.get_children(node) else "·"
        indent = " " * min(2 * depth, width // 3)
        line = truncate_line(f"{indent}{marker} {node.label}", width)
        return colorize(pad_line(line, width), _REVERSE) if index == self._cursor else line

    def _format_details(self, node: NodeRecord, width: int) -> list[str]:
        statistics = [("support", node.support), ("probability", node.probability), ("score", node.score)]
        lines = [colorize(line, BOLD) for line in textwrap.wrap(node.description or node.label, width)]
        lines += [colorize(line, DIM) for line in textwrap.wrap(f"{node.type_name} {node.id}", width)]
        lines += textwrap.wrap(
            ", ".join(f"{name} {format_number(value)}" for name, value in statistics if value), width
        )
        rows = self._content.get_distribution(node)
        table, previous_name = [], None
        for row in rows:
            if row.name != previous_name and row.name:
                table.append([colorize(row.name, CYAN), "", ""])
            table.append(self._format_distribution_row(row))
            previous_name = row.name
        return [*lines, "", *(align_columns(table, "<><", width) or [colorize("no distribution", DIM)])]

    def _format_distribution_row(self, row: DistributionRow) -> list[str]:
        if row.type in HISTOGRAM_TYPES:
            return [f" {row.value}", format_number(row.support), format_percent_bar(row.probability)]
        deviation = f"± {format_number(row.variance**0.5)}" if row.variance > 0 else ""
        is_mean = row.type in (ValueType.CONTINUOUS, ValueType.STATISTICS)
        text = str(row.value)
        if row.type != ValueType.NODE_ID:
            with suppress(ValueError):
                text = (is_mean and self._content.format_date(row.name, float(text))) or format_number(
                    float(text)
                )
        return [f" {'mean' if is_mean else VALUE_TYPE_NAMES.get(row.type, '')}", text, deviation]


def run_browser(connection: Connection, model: str) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ProgrammingError(
            ".browse needs a terminal", hint="use .show, or select from the model's CONTENT"
        )
    browser, keys = Browser(ModelContent(connection, model)), KeyBindings()
    max_offset = sys.maxsize
    actions: dict[str, Callable[[], object]] = {
        "up k": lambda: browser.move_cursor(-1),
        "down j": lambda: browser.move_cursor(1),
        "pageup": lambda: browser.move_cursor(-browser.page_size),
        "pagedown": lambda: browser.move_cursor(browser.page_size),
        "home": lambda: browser.move_cursor(-max_offset),
        "end": lambda: browser.move_cursor(max_offset),
        "right l enter": browser.expand_node,
        "left h": browser.collapse_node,
        "[": lambda: browser.scroll_details(-1),
        "]": lambda: browser.scroll_details(1),
        "q escape c-c c-d": lambda: application.exit(),
    }
    for names, action in actions.items():

        def handle_key(event: KeyPressEvent, action: Callable[[], object] = action) -> None:
            action()

        for name in names.split():
            keys.add(name)(handle_key)

    def render_screen() -> ANSI:
        size = application.output.get_size()
        return ANSI("\n".join(browser.render_screen(size.columns, size.rows)))

    window = Window(FormattedTextControl(render_screen), always_hide_cursor=True)
    application: Application[None] = Application(Layout(window), key_bindings=keys, full_screen=True)
    application.run()
