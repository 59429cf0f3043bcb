"""Creates the objects that a .dmm file or an XMLA script defines, and reports omissions."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element

from dmxlite.catalog.definitions import format_model_statement, format_structure_statement
from dmxlite.catalog.objects import Binding, Structure
from dmxlite.common.errors import DataError, Error, ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name, quote_string
from dmxlite.executor.context import Context
from dmxlite.interchange.ssas.binding import build_insert_statement
from dmxlite.interchange.ssas.definitions import (
    ColumnDeclaration,
    build_declarations,
    read_model,
    read_structure,
)
from dmxlite.interchange.ssas.elements import get_id, get_name, get_text, read_xml
from dmxlite.interchange.ssas.omissions import Omissions
from dmxlite.interchange.ssas.views import DataSourceView
from dmxlite.planner.commands.validation import reject_name_conflicts
from dmxlite.syntax import parse

_OTHER_OBJECTS = ("Cube", "Dimension", "Role", "Assembly")
_OTHER_COMMANDS = ("Process", "Delete", "Statement")


def import_project(path: Path, context: Context) -> None:
    _ProjectImporter(path, context).create_all()


class _ProjectImporter:
    def __init__(self, path: Path, context: Context) -> None:
        self._path = path
        self._context = context
        self._root = read_xml(path)
        self._omissions = Omissions()
        self._read_errors: list[str] = []
        self._declarations: dict[str, tuple[Structure, Mapping[str, ColumnDeclaration]]] = {}

    def create_all(self) -> None:
        structures = list(self._root.iter("MiningStructure"))
        model_commands = [
            candidate
            for candidate in self._root.iter()
            if candidate.find("ObjectDefinition/MiningModel") is not None
        ]
        if not structures and not model_commands:
            raise DataError(
                f"{quote_string(self._path.name)} defines no mining structure",
                hint="name a .dmm file, or a script from Script Mining Structure as > CREATE To",
            )
        models = map(get_name, self._root.iter("MiningModel"))
        reject_name_conflicts(models, map(get_name, structures), self._context.catalog)
        previous_catalog = self._context.catalog
        failures = [
            *(self._try_create("structure", candidate, None) for candidate in structures),
            *(
                self._try_create("model", candidate, get_text(command, "*/MiningStructureID"))
                for command in model_commands
                for candidate in command.iterfind("ObjectDefinition/MiningModel")
            ),
        ]
        if self._context.catalog is previous_catalog:
            raise next(filter(None, failures))
        for element in self._root.iter():
            if element.tag in _OTHER_OBJECTS and get_name(element):
                self._omissions.add(f"the {element.tag.lower()} {{}}", get_name(element))
            elif element.tag in _OTHER_COMMANDS:
                self._omissions.add("the command {}, which was not run", element.tag)
        for notice in self._omissions.format_notices():
            self._context.diagnostics.add_notice(notice)

    def _try_create(self, kind: str, element: Element, structure_id: str | None) -> Error | None:
        """Create a structure or a model. On failure, omit it entirely and return the error."""
        try:
            if structure_id is None:
                self._create_structure(element)
            else:
                self._create_model(element, structure_id.lower())
        except Error as error:
            self._omissions.add(f"the {kind} {{}}: {error.message}", get_name(element))
            description = f"{kind} {quote_name(get_name(element))} of {quote_string(self._path.name)}"
            return DataError(f"cannot import the {description}: {error.message}", hint=error.hint)
        return None

    def _create_structure(self, element: Element) -> None:
        structure, declarations = read_structure(element, self._omissions)
        self._run_statement(format_structure_statement(structure))
        structure = self._context.catalog.structures[fold_name(structure.name)]
        try:
            structure = replace(structure, binding=self._build_binding(element, structure.name, declarations))
        except Error as error:
            remedy = f"load its cases with INSERT INTO MINING STRUCTURE {quote_name(structure.name)} FROM ..."
            self._omissions.add(f"the binding of {{}}: {error.message}; {remedy}", structure.name)
        self._context.catalog = self._context.catalog.put(structure)
        self._declarations[get_id(element)] = structure, declarations
        for model in element.iterfind("MiningModels/MiningModel"):
            self._try_create("model", model, get_id(element))

    def _create_model(self, element: Element, structure_id: str) -> None:
        catalog = self._context.catalog
        if structure_id in self._declarations:
            structure, declarations = self._declarations[structure_id]
        elif structure_id in catalog.structures:
            structure = catalog.structures[structure_id]
            declarations = build_declarations(structure.columns)
        else:
            raise ProgrammingError(
                f"there is no structure {quote_name(structure_id)}", hint="import it first"
            )
        model = read_model(element, structure, declarations, self._omissions)
        self._run_statement(format_model_statement(model, catalog))

    def _run_statement(self, text: str) -> None:
        (statement,) = parse(text)
        self._context.run_statement(statement)

    def _build_binding(
        self, element: Element, name: str, declarations: Mapping[str, ColumnDeclaration]
    ) -> Binding:
        if get_text(element, "Source/CubeID"):
            raise DataError("its cases come from a cube")
        if not (view_id := get_text(element, "Source/DataSourceViewID")):
            raise DataError("it names no data source view")
        view = self._find_element("DataSourceView", view_id)
        if view is None:
            reasons = "".join(f" ({reason})" for reason in self._read_errors)
            raise DataError(f"no .dsv file beside it holds the view {quote_name(view_id)}{reasons}")
        statement = build_insert_statement(
            name, declarations, DataSourceView(view), self._get_source_name, self._omissions
        )
        parse(statement)
        return Binding(statement, self._context.base_directory)

    def _get_source_name(self, id: str) -> str:
        """Return only the name: the connection string is for another provider, and may hold a password."""
        source = self._find_element("DataSource", id)
        name = id if source is None else get_name(source)
        if fold_name(name) not in self._context.catalog.sources:
            self._context.diagnostics.add_notice(
                f"before training, say where the data is: CREATE DATA SOURCE {quote_name(name)} FROM "
                "'location'"
            )
        return name

    def _find_element(self, tag: str, id: str) -> Element | None:
        """Search the imported file, then the .ds and .dsv files in its directory."""

        def search_roots(roots: list[Element]) -> Element | None:
            return next(
                (
                    candidate
                    for root in roots
                    for candidate in root.iter(tag)
                    if get_id(candidate) == id.lower()
                ),
                None,
            )

        match = search_roots([self._root])
        return search_roots(self._sibling_roots) if match is None else match

    @cached_property
    def _sibling_roots(self) -> list[Element]:
        roots = []
        for path in sorted(self._path.parent.glob("*.[dD][sS]*")):
            if path.suffix.lower() in (".ds", ".dsv") and path.is_file():
                try:
                    roots.append(read_xml(path))
                except Error as error:
                    self._read_errors.append(error.message)
        return roots
