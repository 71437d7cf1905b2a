"""Signing a browser in and out."""

import base64
import hashlib
import html
import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from surefoot.web.access import SESSION_SECONDS, Access
from surefoot.web.browser_security import POLICY, refuse_other_sites

COOKIE = "surefoot_session"
PATH = "/signin"

_STYLE = (
    ":root{color-scheme:light dark;font:1rem/1.5 system-ui,sans-serif}"
    "main{max-width:22rem;margin:18vh auto 0;padding:0 1rem}"
    "input,button{box-sizing:border-box;width:100%;margin:.25rem 0 .75rem;padding:.65rem;font:inherit}"
    "[role=alert]{color:light-dark(#b3261e,#ffb4ab)}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Surefoot</title><link rel="icon" href="data:,"><style>{style}</style>
<main><h1>Sign in to Surefoot</h1>{alert}
<form method="post" action="/signin"><input type="hidden" name="next" value="{next}">
<label for="token">Token</label>
<input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
<button>Sign in</button></form>
<p>Whoever runs this server can give you one.</p></main></html>
"""
# Browsers read "//host" and "/\host" as another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]{0,2000}")

router = APIRouter(include_in_schema=False)


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def form(next_page: str, alert: str = "") -> Response:
    notice = f'<p role="alert">{html.escape(alert)}</p>' if alert else ""
    policy = f"{POLICY}; style-src 'sha256-{_STYLE_HASH}'; img-src data:"
    page = _PAGE.format(style=_STYLE, alert=notice, next=html.escape(next_page))
    return HTMLResponse(page, 401, {"Content-Security-Policy": policy, "WWW-Authenticate": "Bearer"})


@router.api_route(PATH, methods=["GET", "POST"])
async def sign_in(request: Request) -> Response:
    access: Access = request.app.state.access
    fields = dict(request.query_params)
    if request.method == "POST":
        refuse_other_sites(request)
        fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
    next_page = fields["next"] if _OWN_PAGE.fullmatch(fields.get("next", "")) else "/"
    token = fields.get("token", "").strip()
    access.refresh()
    if not (session := access.open_session(token.encode())):
        if token:
            await access.wrong_tokens.slow(request)
        error = access.unknown("That token is not known. It may have been revoked." if token else "Give a token.")
        if wants_page(request):
            return form(next_page, error.detail if token else "")
        raise error
    response = RedirectResponse(next_page, 303)
    secure = request.headers.get("x-forwarded-proto", "").startswith("https")
    # With SameSite=Strict, a person who follows a link in a notification would not be signed in.
    response.set_cookie(COOKIE, session, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/signout")
async def sign_out() -> Response:
    response = Response(status_code=204)
    response.delete_cookie(COOKIE, httponly=True)
    return response
