"""Which tools a packet holds when there are many. These rules need no server."""

import random
import string
import time

import pytest

from surefoot import Agent, DefinitionError, tool
from surefoot.authoring.agent import spec_of
from surefoot.core import entries as e
from surefoot.core.agent_spec import Timing, ToolDefinition
from surefoot.core.base import compact_json
from surefoot.core.calls import Decision
from surefoot.core.fold import apply, fold
from surefoot.core.prompt.packet import build
from surefoot.core.prompt.ranking import rank
from surefoot.core.prompt.tool_selection import search, show_found
from surefoot.core.request import Request
from surefoot.runtime.loading import load_agent

TIMING = Timing(timeout=1, attempts=1, backoff=1)


def card(name, description="", *, writes=False, properties=None, **policy):
    parameters = {"type": "object", "properties": properties or {}}
    return ToolDefinition(
        name=name, description=description, parameters=parameters, writes=writes, risk="low", timing=TIMING, **policy
    )


def gauges(count, **options):
    return [card(f"gauge_{n}", f"Gauge {n}. " + "Lorem ipsum dolor. " * 25, **options) for n in range(count)]


def started(cards, goal, request=None, **agent_spec):
    fields = {"tools": {each.name: each for each in cards}} | agent_spec
    return fold(
        [
            e.Requested(run="r", agent="shop", request=Request(goal=goal, **(request or {}))),
            e.SpecAccepted(agent_spec=spec_of(Agent("shop"), "m", 1).model_copy(update=fields), nonce="n"),
        ]
    )


def shown(state):
    return [spec.name for spec in build(state).tools if spec.name in state.agent_spec.tools]


def share(state):
    """The part of the window that the shown tools take."""
    specs = [spec for spec in build(state).tools if spec.name in state.agent_spec.tools]
    return sum(len(spec.name + spec.description + compact_json(spec.parameters)) for spec in specs) / state.room


def can_search(state):
    return "search_tools" in [spec.name for spec in build(state).tools]


def say(state, text):
    apply(state, e.Decided(decision=Decision(context="", model="m", usage={}, text="Shall I?")))
    apply(state, e.Messaged(text=text))
    apply(state, e.Delivered())


@pytest.mark.parametrize("count", [16, 50])
def test_every_tool_is_shown_while_they_fit_a_third_of_the_window(count):
    state = started([*gauges(count - 1), card("refund", "Send money back.")], "I want my money back")
    assert (len(shown(state)), can_search(state)) == (count, False)


@pytest.mark.parametrize("goal", ["I want my money back", "Hi", "退款"])
def test_list_is_filled_however_few_tools_match(goal):
    state = started([*gauges(200), card("refund", "Send money back.")], goal)
    assert (0.32 < share(state) <= 1 / 3, can_search(state)) == (True, True)


def test_reads_fill_the_list_before_writes():
    assert "find_user" in shown(started([*gauges(200, writes=True), card("find_user", "x" * 900)], "Hi"))


def test_request_holds_no_more_tools_than_the_apis_take():
    state = started(gauges(200), "Hi", window=1_000_000, plan=True, notes=True, memory=True, longest_wait=1)
    assert 118 < len(build(state).tools) <= 126


def test_shown_tool_brings_what_it_requires_at_any_depth_unless_that_is_forbidden():
    cards = [
        *gauges(200),
        card("refund", "Send money back.", requires=["order", "vault"]),
        card("order", requires=["user"]),
        card("user", requires=["order"]),
        card("vault"),
        card("audit"),
    ]
    state = started(cards, "I want my money back", {"forbid": ["vault"]}, requires=["audit"])
    assert [name for name in shown(state) if not name.startswith("gauge")] == ["refund", "order", "user", "audit"]


def test_selection_follows_a_window_that_shrinks():
    state = started([*gauges(40), card("refund", "Send money back.")], "I want my money back")
    apply(state, e.Compacted(through=0, window=4000))
    assert (share(state) <= 1 / 3, "refund" in shown(state), can_search(state)) == (True, True, True)


def test_search_shows_all_that_it_found_even_in_a_small_window():
    state = started([*gauges(40), *(card(f"rain_{n}", "Rain. " * 200) for n in range(5))], "Gauge", window=4000)
    show_found(state, search(state, "rain"))
    assert shown(state) == [f"rain_{n}" for n in range(5)]


def test_later_message_adds_its_tools_and_keeps_the_best_earlier_ones():
    state = started([*gauges(200), card("refund", "Send money back."), card("weather")], "I want my money back")
    say(state, "Yes, lorem ipsum. And how is the weather?")
    assert {"refund", "weather"} <= set(shown(state))


def test_request_after_long_pasted_material_still_counts():
    assert "weather" in shown(started([*gauges(200), card("weather")], "Lorem ipsum. " * 2000 + "And the weather?"))


@pytest.mark.parametrize(
    ("goal", "right", "wrong"),
    [
        ("Please cancel my reservations", "Cancellation of a reservation.", "Please note my seat."),
        ("我想申请退款", "为订单办理退款", "查询申报款项"),
        ("注文をキャンセルしたい", "注文のキャンセルを行う", "文書を検索したい"),
        ("ｷｬﾝｾﾙ", "注文のキャンセルを行う", "文書を検索する"),
        ("환불을 받고 싶어요", "주문 환불 처리", "배송 조회"),
        ("ฉันต้องการขอคืนเงิน", "คืนเงินให้ลูกค้า", "ตรวจสอบการจัดส่ง"),
        ("Отмените мою подписку", "Отмена подписки", "Поиск заказа"),
        ("Wo ist meine Rechnung?", "Sucht nach Rechnungsnummer.", "Sucht nach Lieferadresse."),
        ("GROSSE andern", "Größe ändern", "Farbe wählen"),
        ("أريد إلغاء الطلب", "الغاء طلب", "تتبع الشحنة"),
        ("मेरा भुगतान लौटाओ", "भुगतान वापस करें", "मौसम देखें"),
    ],
)
def test_ranking_works_in_any_language(goal, right, wrong):
    assert rank([*gauges(5), card("a", wrong), card("b", right)], goal)[0] == "b"


@pytest.mark.parametrize(
    "properties",
    [
        {"trackingNumber": {"type": "string"}},
        {"id": {"description": "The tracking number."}},
        {"by": {"anyOf": [{"enum": ["tracking", 7]}]}},
        {"filters": {"items": {"properties": {"description": {"description": "For tracking."}}}}},
    ],
)
def test_parameters_count_at_any_depth(properties):
    assert rank([*gauges(5), card("find", properties=properties)], "tracking") == ["find"]


def test_rare_word_a_name_and_a_short_description_each_rank_higher():
    cards = [
        card("a", "Lists an invoice. " + "Other words. " * 30),
        card("b", "Lists an invoice."),
        card("invoice", "Lists one."),
        *(card(f"c{n}", "Lists lists lists.") for n in range(10)),
    ]
    assert rank(cards, "lists invoice")[:3] == ["invoice", "b", "a"]


def test_selection_among_739_tools_is_quick():
    seeded = random.Random(1)
    words = ["".join(seeded.choices(string.ascii_lowercase, k=7)) for _ in range(5000)]
    cards = [card(f"tool_{n}", " ".join(seeded.choices(words, k=100))) for n in range(739)]
    began = time.process_time()
    build(started(cards, " ".join(words)))
    # Temporal fails a workflow task that blocks for two seconds.
    assert time.process_time() - began < 1


def test_shortlist_restores_the_old_selection():
    def work() -> None: ...

    tools = [tool(name=name, effect="read")(work) for name in ["money_back", *(f"gauge_{n}" for n in range(15))]]
    agent_spec = spec_of(Agent("shop", tools=tools, tool_selection="shortlist"), "m", 1)
    requested = e.Requested(run="r", agent="shop", request=Request(goal="I want my money back"))
    state = fold([requested, e.SpecAccepted(agent_spec=agent_spec, nonce="n")])
    assert (shown(state), can_search(state)) == (["money_back"], True)


def test_agent_file_sets_the_selection_and_a_wrong_value_is_refused(tmp_path):
    (path := tmp_path / "shop.yaml").write_text("name: shop\ntool_selection: shortlist\n")
    assert spec_of(load_agent(str(path)), "m", 1).tool_selection == "shortlist"
    with pytest.raises(DefinitionError, match=r"tool_selection='all'.*fill"):
        Agent("shop", tool_selection="all")
