"""Identifies a caller from a token, a session cookie or a proxy's headers, using the current access file."""

import base64
import contextlib
import hashlib
import hmac
import ipaddress
from dataclasses import dataclass, field, replace
from pathlib import Path

import structlog
from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request

from surefoot.core.errors import SurefootError
from surefoot.web.access_file import MAX_BYTES, AccessFile, Proxy, Token, caller_with, is_name, parse
from surefoot.web.callers import EVERY, RIGHTS, Caller, Guarded
from surefoot.web.errors import ApiError
from surefoot.web.wrong_tokens import WrongTokens

SESSION_SECONDS = 12 * 3600
ADMIN = "admin"
_MIN_SAFE_TOKEN_LENGTH = 20

log = structlog.get_logger("surefoot")


@dataclass(frozen=True)
class _Key:
    """One token. Its session cookie is the token itself, encrypted under a key derived from the token's hash.

    So replicas need no shared session store, and revoking a token ends its sessions. A stolen cookie expires and does
    not reveal the token. A hash from the access file is not enough to make a cookie.
    """

    caller: Caller
    digest: bytes = field(repr=False)
    cipher: Fernet

    @classmethod
    def of(cls, token: Token) -> "_Key":
        if token.token and len(token.token) < _MIN_SAFE_TOKEN_LENGTH:
            log.warning("short token", name=token.name, remedy="It can be guessed. Use `openssl rand -hex 32`.")
        secret = hmac.digest(token.digest, b"surefoot session", "sha256")
        return cls(caller_with(token.name, token), token.digest, Fernet(base64.urlsafe_b64encode(secret)))

    def matches(self, token: bytes) -> bool:
        return hmac.compare_digest(hashlib.sha256(token).digest(), self.digest)


class Access:
    def __init__(self, token: str | None, path: Path | None) -> None:
        every = frozenset({EVERY})
        everything = {"rights": frozenset(RIGHTS), "roles": every, "users": every, "environments": every}
        self._fixed = [_Key.of(Token.model_validate(everything | {"name": ADMIN, "token": token}))] if token else []
        self._path = path
        self._seen: bytes | str | None = None
        self._problem: str | None = None
        self._keys = self._fixed
        self._proxy: Proxy | None = None
        self._guarded: frozenset[Guarded] = frozenset()
        self.wrong_tokens = WrongTokens()
        self._load()
        if self._problem:
            raise SurefootError(self._problem)
        if not self._keys and not self._proxy:
            log.warning("nobody can sign in", remedy=f"Add `tokens` or a `proxy` to {path}.")

    def refresh(self) -> None:
        if self._load():
            if self._problem:
                log.error("access file refused", problem=self._problem, note="It admits nobody until it is mended.")
            else:
                log.info("access file read", tokens=len(self._keys) - len(self._fixed))

    def unknown(self, detail: str) -> ApiError:
        """The error for a request that identifies no known caller."""
        if self._problem:
            return ApiError(503, "The server cannot read its access file, and its log says why.")
        return ApiError(401, detail, {"WWW-Authenticate": "Bearer"})

    def by_token(self, token: bytes) -> Caller | None:
        key = self._key(token)
        return self._under_rules(key.caller) if key else None

    def open_session(self, token: bytes) -> str | None:
        key = self._key(token)
        return key.cipher.encrypt(token).decode().rstrip("=") if key else None

    def by_session(self, session: str) -> Caller | None:
        for key in self._keys:
            with contextlib.suppress(InvalidToken, ValueError):
                if key.matches(key.cipher.decrypt(session + "=" * (-len(session) % 4), SESSION_SECONDS)):
                    return self._under_rules(key.caller)
        return None

    def by_proxy(self, request: Request) -> Caller | None:
        proxy = self._proxy
        if not proxy or not request.client or not (names := _values(request, proxy.name_header)):
            return None
        peer = ipaddress.ip_address(request.client.host)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        if not any(peer in ipaddress.ip_network(network) for network in proxy.addresses):
            return None
        # This stops DNS rebinding: an attacker's page that reaches this address can set any header except Host.
        if request.headers.get("host", "").partition(":")[0].lower() not in proxy.hosts:
            raise ApiError(403, "The Host header is not one of the proxy's `hosts`. Have the proxy pass it on.")
        groups = _values(request, proxy.groups_header) if proxy.groups_header else []
        if len(names) > 1 or len(groups) > 1 or not is_name(names[0]):
            raise ApiError(403, "The proxy must send one name, and replace any such headers that it was sent.")
        grants = [grant for name, grant in proxy.names.items() if name.casefold() in (names[0].casefold(), EVERY)]
        joined = {group.strip() for line in groups for group in line.split(",")}
        grants += [grant for group, grant in proxy.groups.items() if group in joined]
        return self._under_rules(caller_with(names[0], *grants))

    def _under_rules(self, caller: Caller) -> Caller:
        return replace(caller, approver_role_for=self._guarded)

    def _key(self, token: bytes) -> _Key | None:
        return next((key for key in self._keys if key.matches(token)), None)

    def _load(self) -> bool:
        """Reload the file, and return whether it changed. Compare bytes, as two saves can share a time and size."""
        if self._path is None:
            return False
        found: bytes | str
        try:
            with self._path.open("rb") as file:
                found = file.read(MAX_BYTES + 1)
        except OSError as error:
            found = error.strerror or "it cannot be opened"
        if found == self._seen:
            return False
        # An invalid file admits nobody, because the edit may have been meant to revoke a token.
        self._seen, self._problem, access = found, None, AccessFile()
        try:
            if isinstance(found, str):
                raise SurefootError(found)
            access = parse(found)
        except SurefootError as error:
            self._problem = f"Cannot use {self._path} (SUREFOOT_ACCESS_FILE): {str(error).rstrip('.')}."
        self._keys, self._proxy = self._fixed + [_Key.of(token) for token in access.tokens], access.proxy
        self._guarded = access.require_approver_role
        return True


def _values(request: Request, header: str) -> list[str]:
    return [value.encode("latin-1").decode(errors="replace") for value in request.headers.getlist(header) if value]
