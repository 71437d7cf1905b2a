"""What the engine adds to a request is small, and the model can still explain its calls."""

import inspect
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel

from surefoot import Agent, tool
from surefoot.activities.agent.proposals import decision_from
from surefoot.authoring.agent import spec_of
from surefoot.authoring.tools import implementation_of
from surefoot.core import entries as e
from surefoot.core.base import compact_json
from surefoot.core.fold import fold
from surefoot.core.model import Packet, ToolSpec
from surefoot.core.prompt.packet import build
from surefoot.core.request import Request
from tests.models.mock import Call, Say

INSTRUCTIONS = "You work at a shop's help desk. Find the customer first, and confirm each change with them."
GOAL = "I want my money back for order 1001."
MODES = [(api, False) for api in ("openai", "openai-chat", "anthropic", "ollama")]
MODES += [("openai-chat", True), ("ollama", True)]


class Record(BaseModel):
    id: str
    status: Literal["open", "closed"]
    customer_id: str
    total_cents: int
    notes: list[str]


def tools_for(noun):
    def get(id: str) -> Record:
        """Get one {noun} by its id, with its status, its customer and its total.

        Args:
            id: The id of the {noun}, such as 1001.
        """

    def search(query: str, limit: int = 10) -> list[Record]:
        """Search for a {noun} when its id is not known. The newest come first.

        Args:
            query: A name, an email address or other words to look for.
            limit: The most results to return.
        """

    def update(id: str, status: Literal["open", "closed"], note: str = "") -> Record:
        """Change the status of one {noun}. Ask the customer before you close it.

        Args:
            id: The id of the {noun}, such as 1001.
            status: The new status.
            note: Why it changed. The customer can read this.
        """

    for function, effect in ((get, "read"), (search, "read"), (update, "write")):
        function.__doc__ = inspect.getdoc(function).format(noun=noun)
        yield tool(name=f"{function.__name__}_{noun}", effect=effect)(function)


TOOLS = [each for noun in ("order", "refund", "ticket", "invoice", "shipment") for each in tools_for(noun)]


def first_packet(**options):
    agent_spec = spec_of(Agent("desk", INSTRUCTIONS, tools=TOOLS, **options), "m", 1)
    requested = e.Requested(run="r", agent="desk", request=Request(goal=GOAL))
    return build(fold([requested, e.SpecAccepted(agent_spec=agent_spec, nonce="n")]))


@pytest.mark.parametrize(("provider", "json_mode"), MODES)
async def test_request_for_15_tools_is_at_most_a_quarter_larger_than_a_bare_one(server, make, provider, json_mode):
    bare_tools = [
        ToolSpec(
            name=each.name,
            description=each.__doc__.partition("\n")[0],
            parameters=implementation_of(each).definition().parameters,
        )
        for each in TOOLS
    ]
    model = make(provider, json_mode=json_mode)
    server.script(Say("Done."), Say("Done."))
    await model.complete(Packet(instructions=INSTRUCTIONS, task=GOAL, tools=bare_tools))
    await model.complete(first_packet())
    bare, ours = (int(request.headers["content-length"]) for request in server.requests)
    assert ours <= 1.25 * bare


@pytest.mark.parametrize(("provider", "json_mode"), MODES)
async def test_schema_lets_the_model_give_reason_evidence_risk_and_confirm(server, make, provider, json_mode):
    given = {"reason": "It is paid.", "evidence": ["c1"], "risk": "high", "confirm": True}
    arguments = {"id": "1001", "status": "closed", "_decision": given}
    as_json = {"reason": given["reason"], "tool": "update_order", "arguments": arguments}
    server.script(Say(compact_json(as_json)) if json_mode else Say(calls=[Call("update_order", arguments)]))
    packet = first_packet()
    reply = await make(provider, json_mode=json_mode).complete(packet)

    body = server.requests[0].body
    if json_mode:
        jsonschema.validate(as_json, body.get("format") or body["response_format"]["json_schema"]["schema"])
    else:
        sent = body["tools"][2].get("function", body["tools"][2])
        schema = sent.get("parameters") or sent["input_schema"]
        jsonschema.validate(arguments, schema | {"additionalProperties": False})
    assert all(field in packet.instructions for field in ("_decision", *given))
    (proposal,) = decision_from(reply, packet, 0, "m", 1).calls
    assert proposal.model_dump(include=set(given)) == given


def test_agent_that_plans_is_shown_the_fields_of_results():
    assert "Output: {id: string, status: open | closed," in first_packet(plan=True).tools[0].description
