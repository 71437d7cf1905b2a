"""Which SMTP server to use, and how to reach it."""

import ipaddress
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from surefoot.core.errors import DefinitionError
from surefoot.environment import settings

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_NAMES = ("host", "port", "user", "password", "security", "ca_file")


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    security: str
    user: str | None
    password: str | None = field(repr=False)
    ca_file: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)


def server_from(given: Mapping[str, object]) -> Server | None:
    """The server from the keyword arguments if they name a host, or else from SUREFOOT_SMTP_*, or else None."""
    values = {name: given[name] for name in _NAMES if given.get(name) is not None}
    if values and "host" not in values:
        raise DefinitionError(f"The email toolkit has {', '.join(values)} but no host. Add host.")
    # The two sources are never mixed, or one server's password could be sent to another.
    label = {name: f"The email toolkit's {name}" if values else f"SUREFOOT_SMTP_{name.upper()}" for name in _NAMES}
    values = values or {name: found for name in _NAMES if (found := settings.text(label[name]))}
    if "host" not in values:
        if values:
            raise DefinitionError(f"{label[next(iter(values))]} is set, but not SUREFOOT_SMTP_HOST. Set that too.")
        return None
    for name, value in values.items():
        if name != "port" and not isinstance(value, str | Path):
            raise DefinitionError(f"{label[name]} is not text. Put it in quotes.")
    text = {name: str(value) for name, value in values.items()}
    host, port = text["host"], text.get("port")
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", host):
        raise DefinitionError(f"{label['host']} must be a bare name, such as smtp.example.com. Set the port apart.")
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise DefinitionError(f"{label['port']} is {port!r}. Use a number from 1 to 65535.")
    local = _is_loopback(host)
    security = text.get("security", "tls" if port == "465" else "none" if local else "starttls").lower()
    if security not in _PORTS:
        raise DefinitionError(f"{label['security']} is {security!r}. Use one of: {', '.join(_PORTS)}.")
    if ("user" in text) != ("password" in text):
        raise DefinitionError(f"{label['user']} and password go together. Set both, or neither.")
    if not (text.get("user", "") + text.get("password", "")).isascii():
        raise DefinitionError(f"{label['user']} and password must be ASCII. Use an app password.")
    if "user" in text and security == "none" and not local:
        raise DefinitionError(f"{label['security']} is 'none', which would expose the password. Use starttls or tls.")
    ca_file = str(Path(text["ca_file"]).expanduser().absolute()) if "ca_file" in text else None
    server = Server(host, int(port or _PORTS[security]), security, text.get("user"), text.get("password"), ca_file)
    if ca_file:
        try:
            server.tls()
        except OSError as error:
            raise DefinitionError(f"{label['ca_file']} is {ca_file!r}: {error}. Name a PEM file.") from None
    return server


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
