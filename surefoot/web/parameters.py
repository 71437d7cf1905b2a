"""The dependencies and parameters that routes share."""

from typing import Annotated, TypeVar
from urllib.parse import quote, unquote, urlencode

from fastapi import Depends, Path, Query, Request, Response
from pydantic import AfterValidator

from surefoot.client.client import Client
from surefoot.client.listing import Page
from surefoot.client.requests import checked_filters
from surefoot.core.filters import Filters
from surefoot.web.callers import Caller
from surefoot.web.errors import ApiError

T = TypeVar("T")

SCOPED_ROUTES = {
    *("start_run", "list_runs", "list_asks", "show_run", "trace_run", "plan_rollback", "watch_run", "metrics"),
    *("list_audit", "list_costs", "read_file"),
    *("approve", "reject", "answer", "resolve", "send_message", "cancel", "roll_back"),
    *("call_tool", "erase", "send_chat", "follow_chat", "run_ag_ui"),
    *("list_standing_approvals", "revoke_standing_approval"),
    *("plan_undo", "start_undo", "show_undo", "stop_undo", "resume", "resume_all"),
}


async def _client(request: Request) -> Client:
    """A bound caller gets a scoped client, and only on the routes that are known to obey one."""
    caller: Caller = request.state.caller
    if request.scope["route"].name not in SCOPED_ROUTES:
        caller.need_all_runs("use this route, which concerns all tenants and users")
    client: Client = request.app.state.client_for(caller.restriction)
    return client


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


ClientDep = Annotated[Client, Depends(_client)]
CallerDep = Annotated[Caller, Depends(_caller)]
Segment = Annotated[str, Path(description="Percent-encoded."), AfterValidator(unquote)]
OfAgent = Annotated[str | None, Query(max_length=100, description="Only this agent's.")]
OfUser = Annotated[str | None, Query(max_length=500, description="Only this user's.")]
OfTenant = Annotated[str | None, Query(max_length=500, description="Only this tenant's.")]
_OfTool = Annotated[str | None, Query(max_length=500, description="Only with this tool.")]
_OfVersion = Annotated[str | None, Query(max_length=500, description="Only under this version of the agent.")]
_Since = Annotated[
    str | None, Query(description="From this time: ISO 8601, or an age such as 24h. With no offset, the server's time.")
]
_Until = Annotated[str | None, Query(description="Before this time, in the same forms. A date is included.")]
Limit = Annotated[int, Query(ge=1, le=500, description="The size of a page.")]
Cursor = Annotated[str | None, Query(description="From the `Link` header of the page before.")]


async def _filters(
    agent: OfAgent = None,
    user: OfUser = None,
    tenant: OfTenant = None,
    tool: _OfTool = None,
    version: _OfVersion = None,
    since: _Since = None,
    until: _Until = None,
) -> Filters:
    """An empty parameter is left out, because that is what an empty field of a form sends."""
    names = {"agent": agent, "user": user, "tenant": tenant, "tool": tool, "version": version}
    given = names | {"since": since, "until": until}
    return checked_filters(Filters, {name: value or None for name, value in given.items()})


FiltersDep = Annotated[Filters, Depends(_filters)]


async def _viewer(caller: CallerDep) -> None:
    caller.need("view", "read this")


async def _known_parameters(request: Request) -> None:
    """Refuse unknown parameters. Ignored, a misspelt filter would list all runs, and `?to=` would undo all writes."""
    route = request.scope["route"].dependant
    known = [field.alias for each in (*route.dependencies, route) for field in each.query_params]
    if unknown := sorted(request.query_params.keys() - known):
        remedy = f"It takes {', '.join(known) or 'none'}" if request.method == "GET" else "Put it in the JSON body"
        raise ApiError(422, f"This route has no query parameter {unknown[0]!r}. {remedy}.")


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


def page_items(page: Page[T], request: Request, response: Response) -> list[T]:
    """Set the `PAGED` headers, and return the items for the body."""
    if page.cursor:
        query = urlencode(dict(request.query_params) | {"cursor": page.cursor})
        response.headers["Link"] = f'<{request.scope["path"]}?{query}>; rel="next"'
    # The list is cut short, because proxies refuse a response with large headers.
    unreadable = "".join(f"{quote(run, safe='')}," for run in page.unreadable)[:_MAX_UNREADABLE_BYTES]
    if listed := unreadable.rpartition(",")[0]:
        response.headers["Surefoot-Unreadable"] = listed
    return page.items
