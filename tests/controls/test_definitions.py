"""Caps as people write them, in Python, in YAML and for an MCP server's tools."""

from decimal import Decimal

import pytest

from surefoot import Agent, Cap, DefinitionError, tool
from surefoot.activities.controls.charges import CappedCall, Unmeasurable, tool_charge
from surefoot.authoring.agent import config_of
from surefoot.authoring.tools import implementation_of
from surefoot.core.messages import Invocation
from surefoot.runtime.loading import load_agent
from tests.cli.conftest import own_imports  # noqa: F401
from tests.mcp_tools.support import wire


def refund(cents: int, order: dict) -> None:
    """Refund an order."""


def described(caps):
    return [each.rule.describe() for each in caps]


@pytest.mark.parametrize(
    ("define", "words"),
    [
        (lambda: Cap(-1, per="1d"), "a number from 0 to"),
        (lambda: Cap(float("nan"), per="1d"), "a number from 0 to"),
        (lambda: Cap(1, per="daily"), 'a time such as "1h"'),
        (lambda: Cap(1, per="0d"), 'a time such as "1h"'),
        (lambda: Cap(1, per="1d", by="customer"), '"user", "tenant" or a function'),
        (lambda: Cap(1, per="1d", over="wait"), "refuse"),
        (lambda: tool(refund, cap=100), "a Cap, such as"),
        (lambda: tool(refund, cap=Cap(1, of="amount", per="1d")), "no such argument. It has: cents, order"),
        (lambda: tool(refund, cap=Cap(1, per="1d", by=lambda shop: shop)), "shop"),
        (lambda: tool(refund, effect="read", cap=Cap(1, per="1d")), "is a read"),
        (lambda: Agent("shop", cap=Cap(1, of="cents", per="1d")), '"usd", "tokens" or none'),
    ],
)
def test_a_cap_that_could_not_hold_is_refused_with_the_remedy(define, words):
    with pytest.raises(DefinitionError, match=words):
        define()


def test_only_adding_or_removing_a_cap_changes_a_tools_digest():
    plain, low, high = (
        implementation_of(tool(refund, cap=cap)).definition() for cap in (None, Cap(1, per="1d"), Cap(9, per="1h"))
    )
    assert plain.digest != low.digest == high.digest


@pytest.mark.parametrize("total", [-5, None, True, "ten", "NaN", "1e999", [1]])
async def test_a_call_whose_amount_is_not_a_plain_number_cannot_pass_a_cap(total):
    [cap] = implementation_of(tool(refund, cap=Cap(9, of="order.total", per="1d"))).caps

    def charge(total):
        call = Invocation.model_construct(run="r", arguments={"order": {"total": total}})
        return tool_charge(cap, CappedCall([cap], call, None))

    assert (await charge(0.1)).amount == Decimal("0.1")
    with pytest.raises(Unmeasurable):
        await charge(total)


@pytest.fixture
def load(tmp_path, own_imports):  # noqa: F811
    def load(text):
        (tmp_path / "payments.py").write_text("def refund(cents: int) -> None: ...")
        (tmp_path / "shop.yaml").write_text(f"name: shop\n{text}")
        return config_of(load_agent(str(tmp_path / "shop.yaml")))

    return load


def test_yaml_takes_caps_for_the_model_and_for_tools(load):
    config = load(
        "cap: {limit: 50, of: usd, per: 1d}\n"
        "tools:\n- use: payments:refund\n  cap: [{limit: 5000, of: cents, per: 1d, by: user}, {limit: 3, per: 60}]"
    )
    assert described(config.caps) == ["shop's cap of 50 usd per 1d"]
    assert described(config.toolset.tools["refund"].caps) == [
        "refund's cap of 5,000 cents per 1d by user",
        "refund's cap of 3 calls per 1m",
    ]


async def test_yaml_and_an_mcp_tool_take_standing_approval(load, tmp_path):
    config = load("tools:\n- {use: 'payments:refund', standing_approval: true}")
    assert config.toolset.tools["refund"].policy.standing_approval
    async with wire(tmp_path, tools={"pay": {"effect": "write", "standing_approval": True}})._open() as tools:
        assert [each.name for each in tools if implementation_of(each).policy.standing_approval] == ["pay"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cap: 50", "Give a mapping"),
        ("guard: true\ncap: {limit: 50, per: 1d}", "cap"),
        ("cap: {limit: 50}", "cap.*per"),
        ("cap: [{limit: 50, per: 1d, bye: user}]", "bye"),
        ("cap: {limit: 50, per: daily}", "per.*1d"),
        ("mcp: {a: {command: [a], tools: {b: {cap: {limit: 1, per: daily}}}}}", "per.*1d"),
    ],
)
def test_a_mistyped_cap_in_yaml_is_refused_with_its_line(load, text, words):
    with pytest.raises(DefinitionError, match=rf"shop.yaml:\d: .*{words}"):
        load(text)


async def test_an_mcp_tool_takes_a_cap_as_data_or_as_an_object(tmp_path):
    for cap in ({"limit": 3, "per": "1d"}, [Cap(3, per="1d")]):
        async with wire(tmp_path, tools={"pay": {"effect": "write", "cap": cap}})._open() as tools:
            [bound] = [each for each in tools if each.name == "pay"]
            assert described(implementation_of(bound).caps) == ["pay's cap of 3 calls per 1d"]
