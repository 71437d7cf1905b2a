"""Parses the access file, which says who may do what. It holds tokens, so errors never quote a value."""

import hashlib
import ipaddress
import logging
import re
from collections.abc import Hashable
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from surefoot.core.errors import SurefootError
from surefoot.core.restriction import Restriction
from surefoot.environment import user_files
from surefoot.runtime.agent_files import mistyped
from surefoot.runtime.agent_files.syntax import ShallowLoader
from surefoot.web.callers import EVERY, Caller, Guarded, Right

MAX_BYTES = 1_000_000
_LISTS_OF_NAMES = ("rights", "roles", "users", "environments", "tenants", "addresses", "hosts")


def is_name(text: str) -> bool:
    return 0 < len(text) <= 200 and text.isprintable() and text == text.strip()


def _name(text: str) -> str:
    if not is_name(text := text.strip()):
        raise ValueError("it must be 1 to 200 printable characters")
    return text


def _listed(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError("write a list in brackets, such as [view, approve]")
    return [value] if isinstance(value, str) else value


def _network(text: str) -> str:
    try:
        network = ipaddress.ip_network(text)
    except ValueError:
        raise ValueError("write an address or a network, such as 10.0.0.7 or 10.0.0.0/24") from None
    if network.prefixlen == 0:
        raise ValueError("that would let anyone claim any name; give the proxy's own address")
    return text


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):
        raise ValueError("write a host name with no scheme or port, such as inbox.example.com")
    return text.lower()


Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[frozenset[Name], BeforeValidator(_listed)]
Header = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_left_out(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # An empty `tenants` or `own_runs` is kept, and refused. Left out, it would give the caller every run.
        optional = cls.model_fields.keys() - {"tenants", "own_runs"}
        return {key: value for key, value in given.items() if value != "" or key not in optional}


class Grant(_Section):
    rights: Annotated[frozenset[Right], BeforeValidator(_listed)] = frozenset()
    roles: Names = frozenset()
    users: Names = frozenset()
    environments: Names = frozenset()
    tenants: Annotated[Names, Field(min_length=1)] = frozenset()
    own_runs: bool = False


def caller_with(name: str, *grants: Grant) -> Caller:
    """Rights and names add up. A caller is bound if any of its grants binds it."""
    rights, roles, users, environments, tenants = (
        frozenset().union(*(getattr(each, key) for each in grants))
        for key in ("rights", "roles", "users", "environments", "tenants")
    )
    restriction = Restriction(
        tenants=tenants if tenants and EVERY not in tenants else None,
        own=name if any(each.own_runs for each in grants) else None,
    )
    return Caller(name, rights, roles, users, environments, restriction)


class Token(Grant):
    name: Name
    token: str | None = Field(None, repr=False)
    sha256: str | None = Field(None, repr=False)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.token is None) == (self.sha256 is None):
            raise ValueError("give either `token` or `sha256`")
        if self.sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256):
            raise ValueError("`sha256` must be 64 hexadecimal digits")
        if self.digest == hashlib.sha256().digest():
            raise ValueError("the token is empty, or `sha256` is the hash of nothing")
        if not self.rights:
            raise ValueError("give it `rights`, such as [view, approve]")
        return self

    @property
    def digest(self) -> bytes:
        if self.sha256:
            return bytes.fromhex(self.sha256)
        return hashlib.sha256((self.token or "").strip().encode(errors="surrogatepass")).digest()


class Proxy(_Section):
    addresses: Annotated[list[Annotated[str, AfterValidator(_network)]], BeforeValidator(_listed), Field(min_length=1)]
    hosts: Annotated[list[Annotated[str, AfterValidator(_host)]], BeforeValidator(_listed), Field(min_length=1)]
    name_header: Header
    groups_header: Header | None = None
    names: dict[Name, Grant] = {}
    groups: dict[Name, Grant] = {}


class AccessFile(_Section):
    tokens: list[Token] = []
    proxy: Proxy | None = None
    require_approver_role: Annotated[frozenset[Guarded], BeforeValidator(_listed)] = frozenset()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        seen: dict[bytes, Token] = {}
        for token in self.tokens:
            if (first := seen.setdefault(token.digest, token)) is not token:
                raise ValueError(f"{first.name!r} and {token.name!r} have the same token; give each its own")
        return self


class _Loader(ShallowLoader):
    """Every value is text, so a token of digits and a role called `no` stay as they were typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise SurefootError(f"the entry at line {node.start_mark.line + 1} has a key twice; is a `-` missing?")
        for key, value in node.value:
            if key.value in _LISTS_OF_NAMES:
                _check_names(value.value if isinstance(value, yaml.SequenceNode) else [value])
            elif key.value in ("names", "groups") and isinstance(value, yaml.MappingNode):
                _check_names([name for name, _ in value.value])
        return mapping


def _check_names(nodes: list[yaml.Node]) -> None:
    for node in nodes:
        unquoted = isinstance(node, yaml.ScalarNode) and node.style is None
        if unquoted and (problem := mistyped.name_problem(node.value.strip())):
            raise SurefootError(f"line {node.start_mark.line + 1}: {problem}")


def parse(data: bytes) -> AccessFile:
    if len(data) > MAX_BYTES:
        raise SurefootError(f"it is over {MAX_BYTES:,} bytes")
    try:
        text = re.sub(r"\r\n?", "\n", user_files.decode(data, if_not_unicode="utf-8").text)
        document = yaml.load(text, _Loader) or {}
        for line, warning in mistyped.warnings(yaml.compose(text, _Loader), text):
            logging.getLogger(__name__).warning("Line %d of the access file: %s", line, warning)
    except user_files.NotText as error:
        raise SurefootError(f"line {error.line} is not valid {error.encoding.upper()}. Save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        first = min(line - 1, error.context_mark.line + 1 if error.context_mark else line)
        usual = ' Indent with spaces, and put quotes round "*" and any value with punctuation'
        hint = mistyped.lookalike_hint(text, first, line) or usual
        raise SurefootError(f"line {line} is not valid YAML.{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise SurefootError(f"line {line} has the control character U+{error.character:04X}. Remove it") from None
    except (yaml.YAMLError, RecursionError):
        raise SurefootError("it is not YAML in UTF-8") from None
    try:
        return AccessFile.model_validate(document)
    except ValidationError as error:
        problems = "; ".join(map(_problem, error.errors()[:5]))
        hint = mistyped.lookalike_hint(text, 1, text.count("\n") + 1)
        raise SurefootError(f"{problems}.{hint}" if hint else problems) from None


def _problem(item: Any) -> str:
    parts = [f"#{part + 1}" if isinstance(part, int) else part for part in item["loc"]]
    problem = item["msg"].removeprefix("Value error, ")
    if item["type"] == "extra_forbidden":
        # An unknown key may contain a token, if the space after `token:` is missing. Show only short, plain keys.
        parts[-1], problem = parts[-1] if re.fullmatch(r"[a-z_]{1,14}", parts[-1]) else "...", "there is no such key"
    elif item["type"] == "model_type":
        problem = "write it as `key: value` lines" if parts else "it must hold `tokens:`, `proxy:` or both"
    return f"{' '.join(parts)}: {problem}" if parts else problem
