"""The interactive shell: the prompt, its key bindings and the read-eval-print loop."""

import traceback
from collections.abc import Callable, Iterator
from functools import cached_property
from threading import Thread

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from dmxlite import Error
from dmxlite.common.display import sanitize_line
from dmxlite.common.passwords import mask_passwords
from dmxlite.shell.commands import COMMANDS
from dmxlite.shell.highlight import STYLES, tokenize_for_highlighting
from dmxlite.shell.history import open_history
from dmxlite.shell.session import Shell, print_error
from dmxlite.shell.splitting import is_complete
from dmxlite.shell.terminal import RED, YELLOW, print_message
lazy from dmxlite.shell.completion import CompletionProvider
lazy from dmxlite.shell.help import list_topics

_PLAIN_COMMANDS = ("help", "exit", "quit")
_PROMPT_STYLES = {
    "prompt": "bold",
    "continuation": "ansibrightblack",
    "completion-menu": "bg:#3a3f4b #e0e0e0",
    "completion-menu.completion.current": "noreverse bg:#2f6fd0 #ffffff",
    "completion-menu.meta.completion": "bg:#3a3f4b #a0a6b0",
    "completion-menu.meta.completion.current": "bg:#2f6fd0 #dfe6f0",
}


class _Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styled = [
            (STYLES[kind][0] if kind else "", text) for kind, text in tokenize_for_highlighting(document.text)
        ]
        return list(split_lines(styled)).__getitem__


class _Completer(Completer):
    def __init__(self, shell: Shell, loader_thread: Thread) -> None:
        self._shell = shell
        self._loader_thread = loader_thread

    @cached_property
    def _provider(self) -> CompletionProvider:
        self._loader_thread.join()
        return CompletionProvider(self._shell)

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if not event.completion_requested and not (before[-1:].isalpha() or before.endswith(tuple("_.[$@/"))):
            return
        for candidate in self._provider.list_candidates(before, document.text_after_cursor):
            yield Completion(
                candidate.text,
                -candidate.replaced_length,
                sanitize_line(candidate.text),
                candidate.description,
            )


def _create_key_bindings() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def handle_enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_complete(_normalize_command(buffer.text)):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    return keys


def _normalize_command(text: str) -> str:
    """Add the dot to a bare `help`, `exit` or `quit`."""
    return f".{text.strip()}" if text.strip().rstrip(";").lower() in _PLAIN_COMMANDS else text


def run_prompt_loop(shell: Shell, history_path: str | None) -> None:
    """Read and run input until Ctrl-D or `.quit`. Neither an error nor Ctrl-C ends the loop."""
    session: PromptSession[str] = PromptSession(
        [("class:prompt", "dmx> ")],
        prompt_continuation=[("class:continuation", "...> ")],
        multiline=True,
        output=create_output(always_prefer_tty=True),
        lexer=_Highlighter(),
        style=Style.from_dict(_PROMPT_STYLES),
        key_bindings=_create_key_bindings(),
        history=open_history(history_path),
        auto_suggest=AutoSuggestFromHistory(),
        reserve_space_for_menu=7,
        enable_open_in_editor=True,
        enable_suspend=True,
        tempfile_suffix=".dmx",
        include_default_pygments_style=False,
    )

    def open_editor() -> None:
        session.default_buffer.open_in_editor()

    loader_thread = Thread(target=_load_registries)
    shell.is_interactive, last_statement = True, ""
    while True:
        should_edit, shell.is_editor_requested = shell.is_editor_requested, False
        try:
            text = session.prompt(
                completer=_Completer(shell, loader_thread),
                default=last_statement if should_edit else "",
                pre_run=open_editor if should_edit else None if loader_thread.ident else loader_thread.start,
            )
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        text = _normalize_command(text)
        if text.strip() and not text.lstrip().startswith((".", "\\")):
            last_statement = text
        _run_input(shell, text, loader_thread)


def _load_registries() -> None:
    """Import the registries, in the background while the first statement is being typed."""
    list_topics(COMMANDS)


def _run_input(shell: Shell, text: str, loader_thread: Thread) -> None:
    try:
        loader_thread.join()
        shell.run([text])
    except Error as error:
        print_error(error)
    except KeyboardInterrupt:
        print_message("\ninterrupted", YELLOW)
    except BrokenPipeError:
        raise
    except Exception:  # exiting would lose the models that are in memory
        print_message(mask_passwords(traceback.format_exc()))
        print_message("error: internal error in dmxlite; the catalog is unchanged", RED)
