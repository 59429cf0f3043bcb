"""The bundled samples of --demo and --tour."""

from importlib.resources import files
from pathlib import Path

from dmxlite import ProgrammingError, parse
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.identifiers import fold_name, format_names
from dmxlite.io.readers.scripts import read_script
from dmxlite.shell.session import Shell
from dmxlite.syntax.statements import AddModel, Create

SUGGESTIONS = (
    ".models",
    ".show Buyers",
    ".browse Buyers",
    "CALL Evaluate(Buyers);",
    "SELECT TOP 5 t.ProspectId, PredictProbability(BikeBuyer, 'Yes') AS Chance\n"
    "  FROM Buyers NATURAL PREDICTION JOIN prospects AS t ORDER BY Chance DESC;",
    "SELECT FLATTENED Region, PredictTimeSeries(Units, 3) AS Next FROM Sales;",
)


def load_demo(shell: Shell) -> None:
    """Train the sample models, and load the sample tables as frames."""
    script = _locate_sample(shell, "demo.dmx")
    with shell.show_progress():
        shell.connection.execute_file(script)
    for table in sorted(script.parent.glob("data/*.csv")):
        shell.load_frame(table.stem, table)


def run_tour(shell: Shell) -> None:
    echo, shell.settings.echo = shell.settings.echo, True
    try:
        shell.run_file(_locate_sample(shell, "tour.dmx"), "utf-8")
    finally:
        shell.settings.echo = echo


def get_sample_path(name: str) -> Path:
    return Path(str(files("dmxlite.samples").joinpath(name)))


def _locate_sample(shell: Shell, name: str) -> Path:
    """Return the path of the sample script `name`; raise if it would replace an existing object."""
    path = get_sample_path(name)
    created_keys = {
        statement.name.key
        for statement in parse(read_script(path, Diagnostics()))
        if isinstance(statement, Create | AddModel)
    }
    if conflicts := [
        name for names in shell.list_names().values() for name in names if fold_name(name) in created_keys
    ]:
        raise ProgrammingError(
            f"{name} would replace {format_names(dict.fromkeys(conflicts))} in this catalog",
            hint="run the sample on an empty catalog, or open this one without it",
        )
    return path
