"""Authenticates every request before routing, so that a new route cannot be left open by mistake."""

import time

import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surefoot.core.base import truncate
from surefoot.web import browser_security, codec, request_limits, signin
from surefoot.web.access import Access
from surefoot.web.callers import Caller
from surefoot.web.errors import ApiError, error_response

MAX_BODY_BYTES = 1_048_576
_MAX_ANONYMOUS_BYTES = 16_384
_PUBLIC_PATHS = ("/health", signin.PATH)
_READS = ("GET", "HEAD")

log = structlog.get_logger("surefoot")


def identify(access: Access, request: Request) -> tuple[Caller, bool]:
    """Return the caller, and whether a browser sends these credentials automatically, which allows forgery."""
    access.refresh()
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    bearer = scheme.lower() == "bearer"
    if bearer and (caller := access.by_token(token.encode("latin-1").strip())):
        return caller, False
    # Try the proxy's headers before refusing an unknown bearer token, which may be the proxy's own.
    if caller := access.by_proxy(request):
        return caller, True
    if bearer and token.strip():
        raise access.unknown("That token is not known. It may have been revoked.")
    if (session := request.cookies.get(signin.COOKIE)) and (caller := access.by_session(session)):
        return caller, True
    raise access.unknown("Send a token, as `Authorization: Bearer TOKEN`, or sign in at /signin.")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, access: Access, ui: str | None) -> None:
        self._app = app
        self._access = access
        self._ui_origins = codec.origins(ui)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, began = Request(scope, receive), time.monotonic()
        for_codec = scope["raw_path"].startswith(codec.PREFIX.encode() + b"/")
        origin = request.headers.get("origin", "")
        cors = codec.cors(origin) if for_codec and origin in self._ui_origins else {}

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["raw_path"].startswith(b"/static/") and message["status"] < 400:
                    headers["Cache-Control"] = "private, no-cache"
                for name, value in (browser_security.HEADERS | cors).items():
                    headers.setdefault(name, value)
                _log_request(request, message["status"], time.monotonic() - began)
            await send(message)

        # A browser sends no credentials with a preflight.
        if cors and request.method == "OPTIONS":
            return await Response(status_code=204)(scope, receive, sending)
        try:
            body = await self._admit(request, for_codec=for_codec, from_ui=bool(cors))
        except ClientDisconnect:
            return None
        except ApiError as error:
            if error.status_code == 401 and "authorization" in request.headers:
                await self._access.wrong_tokens.slow(request)
            page = error.status_code == 401 and request.method == "GET" and signin.wants_page(request)
            response = signin.form(_requested_url(scope)) if page else await error_response(request, error)
            return await response(scope, receive, sending)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receiving() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receiving, sending)

    async def _admit(self, request: Request, *, for_codec: bool, from_ui: bool) -> bytes:
        scope = request.scope
        if scope["raw_path"].decode("latin-1") in _PUBLIC_PATHS:
            return await request_limits.read_body(request, _MAX_ANONYMOUS_BYTES)
        request.state.caller, sent_by_browser = identify(self._access, request)
        if sent_by_browser and request.method not in _READS and not from_ui:
            browser_security.refuse_forgery(request)
        scope["path"] = request_limits.routable_path(scope["raw_path"], scope["query_string"])
        limit = codec.MAX_BODY_BYTES if for_codec else MAX_BODY_BYTES
        if "start" in request.state.caller.rights and request_limits.TAKES_FILES.fullmatch(scope["path"]):
            limit = request_limits.MAX_UPLOAD_BYTES
        body = await request_limits.read_body(request, limit)
        # `curl -d` labels JSON as a form. Ignoring the content type is safe, because forgery was checked above.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        return request_limits.checked_json(body)


def _requested_url(scope: Scope) -> str:
    return bytes(scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").removesuffix("?")


def _log_request(request: Request, status: int, seconds: float) -> None:
    """Never log the query, or the rest of a path under /signin: either can hold a sign-in token."""
    path = request.scope["raw_path"].decode("latin-1")
    if path != "/health":
        caller = getattr(request.state, "caller", None)
        log.info(
            "request",
            method=request.method,
            path=signin.PATH if path.startswith(signin.PATH) else truncate(path, 300),
            status=status,
            by=caller and caller.name,
            peer=request.client and request.client.host,
            seconds=round(seconds, 3),
        )
