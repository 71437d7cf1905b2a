"""A shop's own web application, with a support chat. It serves two tenants. See README.md in this folder."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse
from pydantic import BaseModel
from sse_starlette import EventSourceResponse

from surefoot import Client, File, RunNotFound, SurefootError

CUSTOMERS = {"ann": "kettles", "bo": "lamps"}
"""Each customer's tenant."""


@contextlib.asynccontextmanager
async def connected(app: FastAPI) -> AsyncIterator[None]:
    client = await Client.connect()
    app.state.clients = {user: client.scoped(tenant=tenant, user=user) for user, tenant in CUSTOMERS.items()}
    yield


app = FastAPI(lifespan=connected)


def signed_in(request: Request, customer: str) -> Client:
    """This example believes the address. A real shop takes the customer from its session."""
    if customer not in CUSTOMERS:
        raise HTTPException(401, f"Sign in as one of {', '.join(CUSTOMERS)}.")
    client: Client = request.app.state.clients[customer]
    return client


CustomersClient = Annotated[Client, Depends(signed_in)]


class Turn(BaseModel):
    text: str | None = None
    files: list[File] = []
    key: str | None = None
    after: str | None = None


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("chat.html"))


@app.post("/chats/{id}")
async def chat(id: str, turn: Turn, client: CustomersClient) -> EventSourceResponse:
    async def events() -> AsyncIterator[str]:
        try:
            async for event in client.chat(
                "support", turn.text, id=id, files=turn.files, key=turn.key, after=turn.after
            ):
                yield event.model_dump_json(exclude_defaults=True)
        except RunNotFound:  # The page has been loaded, and the customer has not written yet.
            yield Problem(text="").model_dump_json()
        except SurefootError as error:
            yield Problem(text=str(error)).model_dump_json()

    return EventSourceResponse(events(), sep="\n")


class Problem(BaseModel):
    type: str = "problem"
    text: str
