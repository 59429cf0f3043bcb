"""The registry of dot commands, which dispatch, `.help` and completion share."""

from collections.abc import Callable
from typing import NamedTuple

from dmxlite import Result
from dmxlite.shell.session import Shell

# Takes the unquoted argument text. The shell writes the result, if there is one.
type Action = Callable[[Shell, str], Result | None]


class Command(NamedTuple):
    """`argument_syntax` is shown by `.help` and read by completion. Brackets mark it as optional."""

    name: str
    argument_syntax: str
    help: str
    action: Action
    aliases: tuple[str, ...]

    @property
    def usage(self) -> str:
        return f"{self.name} {self.argument_syntax}".rstrip()


class CommandRegistry(dict[str, Command]):
    """Commands by name, including the leading dot, in registration order."""

    def register(self, usage: str, help: str, *aliases: str) -> Callable[[Action], Action]:
        """Return a decorator that registers an action. `usage` is the name and the argument syntax."""

        def add_command(action: Action) -> Action:
            name, _, argument_syntax = usage.partition(" ")
            self[name] = Command(name, argument_syntax, help, action, aliases)
            return action

        return add_command

    def find(self, name: str) -> Command | None:
        """Return the command that has `name` as its name, an alias or an unambiguous prefix."""
        name = name.lower()
        exact_matches = [command for command in self.values() if name in (command.name, *command.aliases)]
        matches = exact_matches or [command for command in self.values() if command.name.startswith(name)]
        return matches[0] if len(matches) == 1 else None
