"""Removes from a catalog object what must not reach a file: passwords and deleted cases."""

import re
from dataclasses import replace

from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.objects import Binding, CatalogObject, DataSource, Structure
from dmxlite.common.identifiers import fold_name, quote_string
from dmxlite.common.passwords import PASSWORD_MASK, has_password, mask_passwords
from dmxlite.runtime.blocks import LocalBlocks
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse

_INLINE_ROWS_SQL = re.compile(r"\bVALUES\s*\(|^(?!.*\bFROM\b)\s*SELECT\b", re.IGNORECASE | re.DOTALL)


def can_persist_cases(cases: StoredCases) -> bool:
    """Return whether `cases` are local. For cases on a cluster, only the binding is stored."""
    return isinstance(cases.blocks, LocalBlocks)


def redact_for_storage(original: CatalogObject) -> CatalogObject:
    if isinstance(original, DataSource):
        location = original.location
        options = {name: _mask_option(name, value) for name, value in location.options.items()}
        return replace(
            original, location=replace(location, text=mask_passwords(location.text), options=options)
        )
    if not isinstance(original, Structure):
        return original
    cases, binding = original.cases, original.binding
    if cases is not None and cases.is_loaded and not can_persist_cases(cases.get()):
        cases = None
    if binding is not None:
        binding = None if cases is None and _has_inline_cases(binding) else _mask_binding(binding)
    return replace(original, cases=cases, binding=binding)


def parse_binding_nodes(binding: Binding) -> list[n.Node]:
    (statement,) = parse(binding.statement)
    return list(statement.walk())


def get_binding_text(binding: Binding, node: n.Name | n.Literal | n.Variable) -> str:
    """Return the string value of a name, a literal or a parameter in the binding's statement."""
    if isinstance(node, n.Variable):
        return str(
            {fold_name(name): value for name, value in binding.variables.items()}.get(fold_name(node.name))
        )
    return node.text if isinstance(node, n.Name) else str(node.value)


def _mask_option(name: str, value: object) -> object:
    if not isinstance(value, str | int):
        return value
    if has_password(f"{name}={value}"):
        return mask_passwords(str(value)) if has_password(str(value)) else PASSWORD_MASK
    return value


def _has_inline_cases(binding: Binding) -> bool:
    return any(
        isinstance(node, n.Values | n.Singleton)
        or (
            isinstance(node, n.OpenQuery | n.OpenRowset)
            and _INLINE_ROWS_SQL.search(get_binding_text(binding, node.sql))
        )
        for node in parse_binding_nodes(binding)
    )


def _mask_binding(binding: Binding) -> Binding | None:
    """Mask passwords in locations. Return None if one stands elsewhere, where a mask would alter data."""
    texts = [binding.statement, *(value for value in binding.variables.values() if isinstance(value, str))]
    if not any(map(has_password, texts)):
        return binding
    nodes = parse_binding_nodes(binding)
    location_nodes = [node.connection for node in nodes if isinstance(node, n.OpenRowset)]
    location_nodes += [node.path for node in nodes if isinstance(node, n.File)]
    masked, other_text, variables = binding.statement, binding.statement, dict(binding.variables)
    for location_node in sorted(location_nodes, key=lambda location_node: -location_node.span.start):
        text, (_, start, end) = get_binding_text(binding, location_node), location_node.span
        if isinstance(location_node, n.Variable):
            variables |= {
                name: mask_passwords(text)
                for name in variables
                if fold_name(name) == fold_name(location_node.name)
            }
        else:
            masked = masked[:start] + mask_passwords(quote_string(text)) + masked[end:]
            other_text = other_text[:start] + other_text[end:]
    if has_password(other_text) or any(
        isinstance(value, str) and has_password(value) for value in variables.values()
    ):
        return None
    return replace(binding, statement=masked, variables=variables)
