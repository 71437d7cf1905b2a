"""What routes take from a request."""

from collections.abc import Iterable
from typing import Annotated
from urllib.parse import quote, unquote, urlencode

from fastapi import Depends, Path, Query, Request, Response
from pydantic import AfterValidator

from surefoot.client.client import Client
from surefoot.web.callers import Caller
from surefoot.web.refusals import Refusal


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Engine = Annotated[Client, Depends(_client)]
Who = Annotated[Caller, Depends(_caller)]
Segment = Annotated[str, Path(description="Percent-encoded."), AfterValidator(unquote)]
OfAgent = Annotated[str | None, Query(max_length=100, description="Only this agent's.")]
Limit = Annotated[int, Query(ge=1, le=500)]
Cursor = Annotated[str | None, Query(description="From the `Link` header of the page before.")]


async def _viewer(caller: Who) -> None:
    caller.need("view", "read this")


async def _known_parameters(request: Request) -> None:
    """A misspelt filter must not list everything, nor a `?to=` on a POST roll everything back."""
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    if unknown := sorted(request.query_params.keys() - known):
        remedy = f"It takes {', '.join(known) or 'none'}" if request.method == "GET" else "Put it in the JSON body"
        raise Refusal(422, f"This route has no query parameter {unknown[0]!r}. {remedy}.")


VIEW = [Depends(_viewer)]
STRICT = Depends(_known_parameters)
_MAX_UNREADABLE_BYTES = 2000
PAGED = {
    "headers": {
        "Link": {"description": '`<...>; rel="next"`, if there is more.', "schema": {"type": "string"}},
        "Surefoot-Unreadable": {
            "description": "The ids of the first runs that cannot be read, percent-encoded and separated by commas.",
            "schema": {"type": "string"},
        },
    }
}


def name_unreadable(response: Response, runs: Iterable[str]) -> None:
    # Proxies refuse a response with large headers.
    if listed := "".join(f"{quote(run, safe='')}," for run in runs)[:_MAX_UNREADABLE_BYTES].rpartition(",")[0]:
        response.headers["Surefoot-Unreadable"] = listed


def link_next(request: Request, response: Response, cursor: str | None) -> None:
    if cursor:
        query = urlencode(dict(request.query_params) | {"cursor": cursor})
        response.headers["Link"] = f'<{request.scope["path"]}?{query}>; rel="next"'
