"""What keeps other sites' pages from using a signed-in browser."""

from starlette.requests import Request

from surefoot.web.refusals import Refusal

POLICY = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
HEADERS = {
    "Content-Security-Policy": (
        f"{POLICY}; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; manifest-src 'self'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", a browser would send our own form's Origin as "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def refuse_other_sites(request: Request) -> None:
    # The browser's own verdict comes first, since it holds behind a proxy that rewrites Host.
    if site := request.headers.get("sec-fetch-site"):
        own = site in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        own = origin is None or origin.partition("://")[2].lower() == request.headers.get("host", "").lower()
    if not own:
        raise Refusal(403, "This came from another site's page. Use the inbox, or a bearer token.")


def refuse_forgery(request: Request) -> None:
    """For a change whose credentials the browser adds by itself. No other site's page can add a header of ours."""
    refuse_other_sites(request)
    if request.headers.get("x-surefoot") != "1":
        raise Refusal(403, "Without a bearer token, a change needs the header `X-Surefoot: 1`.")
