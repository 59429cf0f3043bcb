"""Parses database URLs and validates their options."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import parse_qsl, quote, unquote

from dmxlite.common.errors import NotSupportedError, ProgrammingError
from dmxlite.common.passwords import PASSWORD_MASK, mask_passwords

SCHEMES = frozendict(
    postgresql="postgresql",
    postgres="postgresql",
    mysql="mysql",
    mariadb="mysql",
    mssql="mssql",
    sqlserver="mssql",
)
BOOLEANS = frozendict(
    dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
)
# `urlsplit` rejects brackets in a password, and repeats the password in its error messages.
_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?(?P<address>[^/?]*)"
    r"(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]*)\]|(?P<host>[^:]*))(?::(?P<port>\d{0,5}))?")


@dataclass(frozen=True)
class DatabaseUrl:
    """The percent-decoded components of a URL. A missing component is the empty string."""

    scheme: str
    host: str
    port: str
    database: str
    user: str
    password: str = field(repr=False)
    options: Mapping[str, str] = field(repr=False)

    def resolve_options(self, aliases: Mapping[str, str]) -> dict[str, str]:
        """Return the options under their driver's names; `aliases` is keyed by normalized name."""
        for name in self.options:
            if normalize_name(name) not in aliases:
                raise NotSupportedError(
                    f"the connection option {name!r} is not supported for {self.scheme}://",
                    hint=f"the options are {', '.join(sorted(set(aliases.values())))}",
                )
        return {aliases[normalize_name(name)]: value for name, value in self.options.items()}

    def mask_secrets(self, message: str) -> str:
        secrets = [value for name, value in self.options.items() if re.search("(?i)password|pwd", name)]
        for secret in filter(None, [self.password, *secrets]):
            for spelling in (secret, quote(secret, safe="")):
                message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", PASSWORD_MASK, message)
        return mask_passwords(message)


def parse_url(text: str) -> DatabaseUrl:
    url = _URL.fullmatch(text)
    address = url and _ADDRESS.fullmatch(url["address"])
    if not url or not address or int(address["port"] or 0) > 65535:
        raise ProgrammingError(
            "the host or port of the database URL is invalid",
            hint="write scheme://user:password@host:port/database, with an IPv6 address in brackets",
        )
    return DatabaseUrl(
        scheme=url["scheme"],
        host=unquote(address["ipv6"] or address["host"] or ""),
        port=address["port"] or "",
        database=unquote(url["database"] or ""),
        user=unquote(url["user"] or ""),
        password=unquote(url["password"] or ""),
        # Only HTML forms encode a space as +; in a password or a path it is literal.
        options=dict(parse_qsl((url["query"] or "").replace("+", "%2B"), keep_blank_values=True)),
    )


def normalize_name(name: str) -> str:
    """Return one spelling for `SSL Mode`, `ssl-mode`, `ssl_mode` and `SslMode`."""
    return re.sub(r"[\s_-]", "", name).lower()


def parse_choice[T](option_name: str, value: str, choices: Mapping[str, T]) -> T:
    if normalize_name(value) not in choices:
        raise ProgrammingError(
            f"the connection option {option_name} must be one of {', '.join(choices)}; got {value!r}"
        )
    return choices[normalize_name(value)]


def parse_timeout(value: str) -> int:
    if not value.isdecimal():
        raise ProgrammingError(f"the connection timeout must be an integer number of seconds, got {value!r}")
    return int(value)


def is_loopback(host: str) -> bool:
    """Return whether `host` is this machine or a Unix socket. Names are not resolved: DNS is untrusted."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() in ("", "localhost") or host.startswith("/")
