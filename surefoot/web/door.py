"""Every request comes through here, so no route, present or future, answers someone who is not known."""

import time

import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surefoot.core.base import truncate
from surefoot.web import browsers, codec, intake, signin
from surefoot.web.access import Access
from surefoot.web.callers import Caller
from surefoot.web.refusals import Refusal, respond

MAX_BODY_BYTES = 1_048_576
_MAX_STRANGER_BYTES = 16_384
_OPEN = ("/health", signin.PATH)
_READS = ("GET", "HEAD")

log = structlog.get_logger("surefoot")


def identify(access: Access, request: Request) -> tuple[Caller, bool]:
    """The caller, and whether a browser would add these credentials by itself."""
    access.refresh()
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    bearer = scheme.lower() == "bearer"
    if bearer and (caller := access.by_token(token.encode("latin-1").strip())):
        return caller, False
    # A proxy may pass on a bearer token of its own, which means nothing here.
    if caller := access.by_proxy(request):
        return caller, True
    if bearer:
        raise access.unknown("That token is not known. It may have been revoked.")
    if (session := request.cookies.get(signin.COOKIE)) and (caller := access.by_session(session)):
        return caller, True
    raise access.unknown("Send a token, as `Authorization: Bearer TOKEN`, or sign in at /signin.")


class Door:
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
                for name, value in (browsers.HEADERS | cors).items():
                    headers.setdefault(name, value)
                _log(request, message["status"], time.monotonic() - began)
            await send(message)

        # A browser sends no credentials with a preflight.
        if cors and request.method == "OPTIONS":
            return await Response(status_code=204)(scope, receive, sending)
        try:
            body = await self._admit(request, for_codec=for_codec, from_ui=bool(cors))
        except ClientDisconnect:
            return None
        except Refusal as refusal:
            page = refusal.status_code == 401 and request.method == "GET" and signin.wants_page(request)
            response = signin.form(_asked_for(scope)) if page else await respond(request, refusal)
            return await response(scope, receive, sending)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receiving() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receiving, sending)

    async def _admit(self, request: Request, *, for_codec: bool, from_ui: bool) -> bytes:
        scope = request.scope
        if scope["raw_path"].decode("latin-1") in _OPEN:
            return await intake.read_body(request, _MAX_STRANGER_BYTES)
        request.state.caller, ambient = identify(self._access, request)
        if ambient and request.method not in _READS and not from_ui:
            browsers.refuse_forgery(request)
        scope["path"] = intake.routable_path(scope["raw_path"], scope["query_string"])
        body = await intake.read_body(request, codec.MAX_BODY_BYTES if for_codec else MAX_BODY_BYTES)
        # `curl -d` calls its JSON a form. Forgery is refused above, so the type guards nothing.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        return intake.checked_json(body)


def _asked_for(scope: Scope) -> str:
    return bytes(scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").removesuffix("?")


def _log(request: Request, status: int, seconds: float) -> None:
    """Never the query: that of a sign-in link is a token, and so is the rest of one whose `?` was escaped."""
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
