"""Sends one HTTP POST. Only an error code reaches a log or a history, because the URL may be a secret."""

import contextvars
import functools
import logging

import httpx

from surefoot.activities.supervision import in_thread
from surefoot.environment.proxies import proxy_for
from surefoot.environment.retry_after import retry_after

_ssl_context = functools.cache(httpx.create_ssl_context)
_posting = contextvars.ContextVar("posting", default=False)
# httpx logs each request's URL, and a Slack URL is a secret.
logging.getLogger("httpx").addFilter(lambda record: not _posting.get())


class Undelivered(Exception):
    def __init__(self, code: str, *, final: bool = False, retry_after: float | None = None) -> None:
        super().__init__(code)
        self.code, self.final, self.retry_after = code, final, retry_after


async def post(url: httpx.URL, body: bytes, headers: dict[str, str]) -> None:
    """The caller sets the deadline. Redirects are not followed, and the reply's body is never read."""
    headers = headers | {"Content-Type": "application/json", "User-Agent": "Surefoot"}
    proxy = proxy_for(str(url))
    token = _posting.set(True)
    try:
        async with (
            httpx.AsyncClient(
                verify=await in_thread(_ssl_context), timeout=None, proxy=proxy, trust_env=False
            ) as client,
            client.stream("POST", url, content=body, headers=headers) as reply,
        ):
            status, wait = reply.status_code, retry_after(reply.headers)
    finally:
        _posting.reset(token)
    if not 200 <= status < 300:
        # Even a 401 or a 404 is retried, because someone may fix the receiver or the setting in the meantime.
        raise Undelivered(f"http_{status}", final=status == 410, retry_after=wait)
