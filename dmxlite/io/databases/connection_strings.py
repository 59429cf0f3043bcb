"""Translates OLE DB and ODBC connection strings to file locations or database URLs."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from dmxlite.common.errors import NotSupportedError
from dmxlite.common.identifiers import quote_name

type Settings = Mapping[str, str]

_SETTING = re.compile(
    r"""\s*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}|"((?:[^"]|"")*)"|'((?:[^']|'')*)'|([^;]*))"""
)
_PROVIDER_PATTERNS = {
    "postgresql": "postgre|npgsql|pgnp|psqlodbc",
    "mysql": "mysql|mariadb",
    "mssql": "sqloledb|sqlncli|msoledbsql|sql server|sql native|sqlclient",
}
# Settings that affect security or the result go to the driver, which rejects those that it cannot honour.
# The others configure a client library that is not in use, as `Persist Security Info` and `Pooling` do.
_FORWARDED = re.compile(
    r"ssl|tls|cert|encrypt|auth|channel ?binding|spn|search ?path|^options$|^socket$"
    r"|application ?intent|multi ?subnet|^(connect(ion)?[ _]?)?timeout$"
)
_WINDOWS_LOGIN = ("integrated security", "trusted_connection")


def parse_connection_string(connection: str) -> dict[str, str]:
    """Return the settings by lower-case name; empty if `connection` is a plain path."""
    settings = {}
    for name, braced, double_quoted, single_quoted, unquoted in _SETTING.findall(connection):
        value = (
            braced.replace("}}", "}") or double_quoted.replace('""', '"') or single_quoted.replace("''", "'")
        )
        settings[" ".join(name.lower().split())] = value or unquoted.strip()
    identifying_names = {
        "provider",
        "driver",
        "server",
        "data source",
        "dsn",
        "database",
        "dbq",
        "initial catalog",
        "host",
    }
    return settings if identifying_names & set(settings) or ";" in connection else {}


def _get_first_setting(settings: Settings, *names: str) -> str:
    return next((settings[name] for name in names if settings.get(name)), "")


def get_database_name(settings: Settings) -> str:
    return _get_first_setting(settings, "initial catalog", "database", "dsn")


def _get_driver_name(provider: str, settings: Settings) -> str:
    return " ".join([provider, *(settings.get(name, "") for name in ("provider", "driver"))]).lower().strip()


def find_file_location(provider: str, settings: Settings) -> tuple[str, dict[str, Any]] | None:
    """Return the path and the options, or None if the driver does not read files."""
    driver = _get_driver_name(provider, settings)
    path = _get_first_setting(settings, "dbq", "defaultdir", "data source", "database")
    if not path or not re.search(r"jet\.|ace\.|text|excel|sqlite|duckdb", driver):
        return None
    if path.lower().endswith((".mdb", ".accdb")):
        raise NotSupportedError(
            "Access databases are not supported", hint="export the tables to CSV or Excel files"
        )
    extended = settings.get("extended properties", "") + "".join(
        f";{name}={settings.get(name, '')}" for name in ("hdr", "fmt")
    )
    options: dict[str, Any] = {}
    if re.search(r"(?i)hdr\s*=\s*no", extended):
        options["HEADER"] = False
    if re.search(r"(?i)fmt\s*=\s*fixed", extended):
        raise NotSupportedError("files of fixed-width columns are not supported", hint="save the file as CSV")
    if delimiter := re.search(r"(?i)delimited\((.)\)", extended):
        options["DELIMITER"] = delimiter[1]
    return path, options


def build_server_url(provider: str, settings: Settings) -> str:
    driver = _get_driver_name(provider, settings)
    scheme = next(
        (scheme for scheme, names in _PROVIDER_PATTERNS.items() if re.search(names, driver or "sql server")),
        None,
    )
    server = _get_first_setting(settings, "server", "data source", "host", "servername", "address", "addr")
    database = get_database_name(settings)
    if scheme is None or not server:
        raise NotSupportedError(
            "this provider or connection string is not supported",
            hint=f"define CREATE DATA SOURCE {quote_name(database or 'name')} FROM a directory or a URL"
            + (", and it will be read instead" if database else ", and use OPENQUERY"),
        )
    host, _, port = server.removeprefix("tcp:").partition(",")
    host, _, instance = host.partition("\\")
    host = "localhost" if host.lower() in (".", "(local)") else host
    port = port.strip() or settings.get("port", "")
    user, password = (
        _get_first_setting(settings, "user id", "userid", "uid", "user", "username", "user name"),
        _get_first_setting(settings, "password", "pwd"),
    )
    credentials = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    query = {
        name: value
        for name, value in settings.items()
        if value and (_FORWARDED.search(name) or (scheme == "mssql" and name in _WINDOWS_LOGIN))
    }
    host = f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else quote(host, safe=":[]")
    address = host + (f"%5C{quote(instance)}" if instance else "") + (f":{port}" if port else "")
    url = f"{scheme}://{credentials}{'@' * bool(credentials)}{address}/{quote(database, safe='')}"
    return f"{url}?{urlencode(query, quote_via=quote)}" if query else url
