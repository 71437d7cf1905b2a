"""Security headers, and the checks against cross-site request forgery."""

from starlette.requests import Request

from surefoot.web.errors import ApiError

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
    # Prefer Sec-Fetch-Site to comparing Origin with Host, because a proxy may rewrite Host.
    if site := request.headers.get("sec-fetch-site"):
        own = site in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        own = origin is None or origin.partition("://")[2].lower() == request.headers.get("host", "").lower()
    if not own:
        raise ApiError(403, "This came from another site's page. Use the inbox, or a bearer token.")


def refuse_forgery(request: Request) -> None:
    """Check a write that a cookie or a proxy authenticated. Another site's page cannot add a custom header."""
    refuse_other_sites(request)
    if request.headers.get("x-surefoot") != "1":
        raise ApiError(403, "Without a bearer token, a change needs the header `X-Surefoot: 1`.")
