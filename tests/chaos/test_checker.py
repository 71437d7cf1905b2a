"""Each rule of the checker catches what it names, and lets the lawful neighbour of that pass."""

import time
from dataclasses import replace

import pytest

from tests.chaos.checker import RULES, STRAY, UNREADABLE, Approval, Story, Violation, check, kept_beside_0_1
from tests.chaos.ledger import Execution, Ledger, Request
from tests.chaos.mutating import edited_code
from tests.chaos.mutations import MUTATIONS
from tests.chaos.plans import CAP, FOLLOW_UP, SETTLE, STRANGER, Handover, Plan, Scenario, Write


def write(ref="a", tool="reconciled_sync", run="r", amount=10):
    return Request("write", run, tool, ref, amount)


def undo(ref="a", **fields):
    return replace(write(ref, **fields), op="undo")


def effect(ref="a", state="done", number=1, tool="reconciled_sync", amount=10, unconfirmed=False):
    result = None if state == "failed" else {"number": number}
    return {
        "tool": tool,
        "arguments": {"ref": ref, "amount": amount},
        "state": state,
        "result": result,
        "verified": None,
        "unconfirmed": unconfirmed,
    }


def story(*effects, run="r", plan=None, approvals=(), events=(), finished=True, **shown):
    view = {"status": "ok", "closed_at": "then", "pending": [], "effects": list(effects)}
    view |= {"stop_reason": None, "stop_detail": None} | shown
    return Story(Plan(run, [], **plan or {}), view, list(events), list(approvals), finished)


def broken(requests, *stories, journalled=None, interrupted=(), result_bytes=0, preview=None, pauses=()):
    """The rules that are broken if each request was executed, the first at time 1, the second at 2, and so on.

    An undo that has no result is given the true one. `interrupted` holds numbers of executions.
    """
    for told in (member for top in stories for member in top.family):
        for request in requests if journalled is None else journalled:
            if request.run == told.plan.id:
                action = "undo" if request.op == "undo" else "do"
                told.trace.append({"event": "attempted", "action": action, "arguments": {"ref": request.ref}})
    executions, receipts = [], {}
    for number, request in enumerate(requests, 1):
        true = request.result or receipts.get((request.run, request.ref)) if request.op == "undo" else None
        size = result_bytes if request.op == "write" else 0
        made = Execution(number, number, replace(request, result=true), size, number in interrupted, preview)
        executions.append(made)
        if request.op == "write":
            receipts[request.run, request.ref] = executions[-1].receipt
    return {violation.rule for violation in check(stories, executions, requests, pauses)}


def guarded(*approvals, tool="guarded_sync", preview=None):
    return broken([write(tool=tool)], story(effect(tool=tool), approvals=approvals), preview=preview)


def approval(amount=10, at=0, tool="guarded_sync", **fields):
    return Approval(tool, {"ref": "a", "amount": amount}, at, **fields)


def by_two(first, second):
    """Each argument says how that person's approval differs from a plain one."""
    tool = "twoperson_sync"
    return guarded(approval(tool=tool, **first), approval(tool=tool, **{"by": "colleague"} | second), tool=tool)


def jointly(*others, tool="guarded_sync", at=0):
    """One person for each of `others` approves the write together with a write of that tool."""
    lists = [[(tool, {"ref": "a", "amount": 10}), (other, {"ref": "b", "amount": 10})] for other in others]
    return guarded(*(approval(at=at, tool=tool, by=str(n), together=each) for n, each in enumerate(lists)), tool=tool)


def capped(*later, tool="capped_sync", tenant="t", approvals=(), undone=False):
    """The run "r" takes all of the cap but 10. The run "s" then writes these amounts."""
    first = replace(write(tool=tool, amount=CAP - 10), tenant="t")
    requests = [first, *[replace(first, op="undo")] * undone]
    effects = []
    for amount in later:
        requests.append(replace(write(f"b{len(requests)}", tool, "s", amount), tenant=tenant))
        effects.append(effect(requests[-1].ref, number=len(requests), tool=tool, amount=amount))
    own = effect(state="undone" if undone else "done", tool=tool, amount=CAP - 10)
    return broken(requests, story(own, plan={"rollbacks": undone}), story(*effects, run="s", approvals=approvals))


def excess(tool, over_cap=True):
    return capped(11, tool=tool, approvals=[Approval(tool, {"ref": "b1", "amount": 11}, 0, over_cap=over_cap)])


def paused(begun, undo_begun=9, tenant="t"):
    requests = [replace(write(), tenant=tenant, begun=begun), replace(undo(), tenant=tenant, begun=undo_begun)]
    return broken(requests, rolled_back(effect(state="undone")), pauses=[("t", 2, 4)])


def heard(*outcomes, writes=1):
    """Each outcome is a key, a status and the execution that its result names."""
    given = [("a", {"key": key, "status": status, "result": {"number": number}}) for key, status, number in outcomes]
    return broken([write()] * writes, replace(story(*[effect()] * writes, plan={"driver": "guard"}), outcomes=given))


def in_bulk(*undone):
    """The writes "a" and "c" match the filter, and "b" does not."""
    tools = {"a": "keyed_sync", "b": "once_sync", "c": "keyed_sync"}
    effects = [effect(ref, "undone" if ref in undone else "done", n, tools[ref]) for n, ref in enumerate(tools, 1)]
    plan = Plan("r", [[Write(tool, ref)] for ref, tool in tools.items()], bulk_undo="keyed_sync")
    requests = [write(ref, tool) for ref, tool in tools.items()] + [undo(ref, tool=tools[ref]) for ref in undone]
    return broken(requests, replace(story(*effects), plan=plan))


def warning(at, op="write", tool="reconciled_sync", warned=True):
    return Approval(tool, {"ref": "a", "amount": 10}, at, op, warned)


def repeated(times, *approvals):
    effects = [effect(number=number) for number in range(1, times + 1)]
    return broken([write()] * times, story(*effects, approvals=approvals))


def half_made(tool="onceplain_sync", unconfirmed=True):
    return broken([write(tool=tool)], rolled_back(effect(state="failed", unconfirmed=unconfirmed)), interrupted=[1])


def taken_over(*approvals):
    """The run "s" repeats a write that the run "r" gave up half way."""
    tool = "onceplain_sync"
    first = story(effect(state="failed", unconfirmed=True))
    second = story(effect(number=2, tool=tool), run="s", approvals=approvals)
    return broken([write(tool=tool), write(tool=tool, run="s")], first, second, interrupted=[1])


def undone_twice(*approvals, interrupted=(2,)):
    told = rolled_back(effect(state="undone"), approvals=approvals)
    return broken([write(), undo(), undo()], told, interrupted=interrupted)


def undone_with(result):
    return broken([write(), replace(undo(), result=result)], rolled_back(effect(state="undone")), result_bytes=9)


def repeats_undone(*numbers):
    undos = [replace(undo(), result={"number": number}) for number in numbers]
    effects = [effect(state="undone" if number in numbers else "done", number=number) for number in (1, 2)]
    return broken([write(), write(), *undos], rolled_back(*effects, approvals=[warning(1.5)]))


def dependent(*refs):
    told = story(*(effect(ref, number=number) for number, ref in enumerate(refs, 1)))
    steps = [[Write("reconciled_sync", "a"), Write("reconciled_sync", "b", needs="a")]]
    return broken([write(ref) for ref in refs], replace(told, plan=Plan("r", steps)))


def rolled_back(*effects, approvals=()):
    return story(*effects, plan={"rollbacks": 1}, approvals=approvals)


def both_undone():
    return rolled_back(effect("a", "undone"), effect("b", "undone", 2))


def answered(by):
    return story(events=[{"event": "answered", "by": by, "ask": "x", "verdict": "approved"}])


def messaged(*events, text="Hello"):
    return replace(story(events=[{"event": event, "text": text} for event in events]), messages=[text])


def followed_up(*effects):
    return story(*effects, plan={"rollbacks": 1, "later": [Write("reconciled_sync", "b")]})


def family(requests, state, *effects, tool="batch", planned=None, **plan):
    """The run "r", whose one call started a child for each effect."""
    children = [story(made, run=f"r/{tool}/{made['arguments']['ref']}") for made in effects]
    calls = [{"id": "c1", "children": [child.plan.id for child in children]}]
    top = story({"tool": tool, "call": "c1", "state": state}, calls=calls)
    handover = Handover(tool, "h", [Plan("child", [])] * (planned or len(children)))
    top = replace(top, plan=Plan("r", [[handover]], **plan), children=children)
    return broken([replace(request, run=f"r/{tool}/{request.ref}") for request in requests], top)


def oldest_child_first(tool):
    requests = [write("a"), write("b"), undo("a"), undo("b")]
    return family(requests, "undone", effect("a", "undone"), effect("b", "undone", 2), tool=tool, rollbacks=1)


CAUGHT = {
    "duplicate write": [
        lambda: repeated(2),
        lambda: repeated(2, warning(1.5, warned=False)),
        lambda: repeated(2, warning(0.5)),
        lambda: repeated(2, warning(2.5)),
        lambda: repeated(2, warning(1.5, op="undo")),
        lambda: repeated(3, warning(1.5)),
        taken_over,
        lambda: broken([write(), write(run="s")], story(effect()), story(effect(number=2), run="s")),
    ],
    "write without its approval": [
        guarded,
        lambda: guarded(approval(amount=11)),
        lambda: guarded(approval(at=2)),
        lambda: guarded(approval(preview="old"), preview="new"),
        lambda: by_two({}, {"by": "on-call"}),
        lambda: by_two({}, {"at": 2}),
        lambda: by_two({"amount": 11}, {}),
        lambda: by_two({"preview": "old"}, {}),
        lambda: jointly("twoperson_sync"),
        lambda: jointly("twoperson_sync", "twoperson_async"),
        lambda: jointly("guarded_sync", tool="plain_sync", at=2),
    ],
    "write after the one that it needs had failed": [lambda: dependent("b"), lambda: dependent("b", "a")],
    "write missing from the effects": [lambda: broken([write()], story())],
    "partial write reported as not made": [lambda: half_made(unconfirmed=False), lambda: half_made("once_sync")],
    "effect that the ledger contradicts": [
        lambda: broken([], story(effect())),
        lambda: broken([write()], story(effect(state="failed"))),
        lambda: broken([write()], story(effect(state="failed", unconfirmed=True))),
        lambda: broken([write()], story(effect(state="unknown"))),
        lambda: broken([write()], story(effect(state="undone"))),
        lambda: broken([write()], story(effect(amount=11))),
        lambda: broken([write()], story(effect() | {"verified": False})),
        lambda: broken([write()], story(effect(number=2))),
        lambda: broken([write()], story(effect(), effect())),
        lambda: broken([write(), undo()], rolled_back(effect())),
    ],
    "attempt missing from the journal": [lambda: broken([write()], story(effect()), journalled=[])],
    "double undo": [
        undone_twice,
        lambda: undone_twice(warning(2.5, "undo", warned=False)),
        lambda: undone_twice(warning(2.5, "undo"), interrupted=()),
    ],
    "undo without the true result": [
        lambda: undone_with({"number": 1, "previous": "xx… [7 more characters]"}),
        lambda: undone_with({"number": 2, "previous": "x" * 9}),
    ],
    "undo out of order": [
        lambda: repeats_undone(1, 2),
        lambda: in_bulk("a", "c"),
        lambda: oldest_child_first("delegate"),
        lambda: broken([write("a"), write("b"), undo("a"), undo("b")], both_undone()),
        lambda: broken([undo(), write(tool="plain_sync")], rolled_back(effect(number=2, tool="plain_sync"))),
    ],
    "undo that nobody asked for": [
        lambda: in_bulk("c", "b", "a"),
        lambda: broken([write("b"), undo("b")], followed_up(effect("b", "undone"))),
        lambda: broken([write(), undo()], story(effect(state="undone"), status="stopped")),
        lambda: broken([write(), undo()], story(effect(state="undone"), plan={"on_failure": "rollback"})),
    ],
    "incomplete rollback": [
        lambda: in_bulk("c"),
        lambda: repeats_undone(2),
        lambda: broken([write()], rolled_back(effect(state="undo_failed")), result_bytes=40_000),
        lambda: family([write()], "done", effect(), rollbacks=1),
        lambda: broken([write()], rolled_back(effect())),
        lambda: broken([write()], story(effect(), plan={"ending": "question"})),
        lambda: broken([write()], story(effect(), plan={"on_failure": "rollback"}, status="stopped")),
    ],
    "second answer counted": [lambda: broken([], answered(STRAY))],
    "ok without verification": [lambda: broken([write(tool="verified_sync")], story(effect(tool="verified_sync")))],
    "withdrawn call that ran": [
        lambda: broken([write()], replace(story(effect()), plan=Plan("r", [[Write("", "a", answer="withdraw")]])))
    ],
    "message taken twice": [
        lambda: broken([], replace(messaged("messaged", "messaged", "decided"), plan=Plan("r", [], driver="chat")))
    ],
    "lost message": [
        lambda: broken([], messaged()),
        lambda: broken([], messaged("decided", "messaged")),
        lambda: broken([], replace(messaged("messaged", "decided", text=FOLLOW_UP), plan=followed_up().plan)),
    ],
    "write during a rollback": [
        lambda: broken(
            [write("a"), write("b", "plain_sync"), undo("a")],
            followed_up(effect("a", "undone"), effect("b", number=2, tool="plain_sync")),
        )
    ],
    "child left out": [lambda: family([write()], "done", effect(), planned=2)],
    "child that its parent misreports": [
        lambda: family([write()], "undone", effect()),
        lambda: family([write()], "undo_failed", effect()),
    ],
    "two runs mixed": [
        lambda: broken([replace(write(), user=STRANGER)], story(effect())),
        lambda: broken([write(), replace(undo(), user=STRANGER)], rolled_back(effect(state="undone"))),
    ],
    "outcome that the ledger contradicts": [
        lambda: heard(("k", "done", 1), writes=0),
        lambda: heard(("k", "done", 2)),
        lambda: heard(("k", "refused", None)),
        lambda: heard(("k", "failed", None), ("k", "done", 1)),
        lambda: heard(("k", "done", 1), ("new", "done", 1)),
    ],
    "cap exceeded": [
        lambda: capped(11),
        lambda: capped(5, 6),
        lambda: excess("capped_sync"),
        lambda: excess("cappedplain_sync", over_cap=False),
    ],
    "write during a pause": [lambda: paused(3)],
    "record that differs from a replay": [lambda: broken([], replace(story(), differences=["Entry 3 differs."]))],
    "lost notice": [lambda: broken([], replace(story(), unannounced=["c1-ask"]))],
    "failed command": [lambda: broken([], replace(story(), errors=["KeyError"]))],
    "unreadable run": [lambda: broken([write()], replace(story(finished=False), run=UNREADABLE))],
    "stuck run": [
        lambda: broken([], story(finished=False)),
        lambda: broken([], story(status="running", closed_at=None)),
        lambda: broken([], story(status="needs_human", pending=[{}])),
    ],
    "failed run": [lambda: broken([], story(status="failed"))],
}

LAWFUL = {
    "an approved write": lambda: guarded(approval()),
    "a write after one that failed": lambda: broken([write()], story(effect(state="failed"), effect())),
    "undos newest first": lambda: broken([write("a"), write("b"), undo("b"), undo("a")], both_undone()),
    "an undo past a write that has none": lambda: broken(
        [write("a"), write("b", "plain_sync"), undo("a")],
        rolled_back(effect("a", "undone"), effect("b", number=2, tool="plain_sync")),
    ),
    "another run's write after the undo": lambda: broken(
        [write(), undo(), write(run="s")], rolled_back(effect(state="undone")), story(effect(number=3), run="s")
    ),
    "a batch undone in any order": lambda: oldest_child_first("batch"),
    "a message that the model read": lambda: broken([], messaged("messaged", "delivered", "decided")),
    "a follow-up's write after the rollback": lambda: broken(
        [write("a"), undo("a"), write("b")], followed_up(effect("a", "undone"), effect("b", number=3))
    ),
    "repeats that a warned person approved": lambda: repeated(3, warning(1.5), warning(2.5)),
    "repeats undone newest first": lambda: repeats_undone(2, 1),
    "a partial write that is marked unconfirmed": half_made,
    "a partial write that reconcile found": lambda: broken([write()], story(effect()), interrupted=[1]),
    "a key taken over by a warned person": lambda: taken_over(warning(1.5, tool="onceplain_sync")),
    "a partial undo repeated by a warned person": lambda: undone_twice(warning(2.5, "undo")),
    "an undo with the whole of a long result": lambda: undone_with({"number": 1, "previous": "x" * 9}),
    "a write left because its result is lost": lambda: broken(
        [write()], rolled_back(effect(state="undo_failed")), result_bytes=450_000
    ),
    "a write after the one that it needs": lambda: dependent("a", "b"),
    "a write whose preview is the same": lambda: guarded(approval(preview="old"), preview="old"),
    "two approvers": lambda: by_two({}, {}),
    "two approvers of the same list": lambda: jointly("twoperson_sync", "twoperson_sync"),
    "a key's outcome twice, and a refused repeat": lambda: heard(*[("k", "done", 1)] * 2, ("new", "refused", None)),
    "a cap that is just filled": lambda: capped(10),
    "another tenant's cap": lambda: capped(11, tenant="u"),
    "a share that an undo gave back": lambda: capped(CAP, undone=True),
    "an excess that a person allowed": lambda: excess("cappedplain_sync"),
    "a write before a pause, and its undo during it": lambda: paused(1, undo_begun=3),
    "a write after a pause": lambda: paused(5),
    "another tenant's write during a pause": lambda: paused(3, tenant="u"),
    "a bulk undo past a write that does not match": lambda: in_bulk("c", "a"),
    "a child's write that has no undo": lambda: family(
        [write(tool="plain_sync")], "undo_failed", effect(tool="plain_sync"), rollbacks=1
    ),
    "a first answer": lambda: broken([], answered("on-call")),
}


@pytest.mark.parametrize("rule", RULES)
def test_violation_is_caught(rule):
    assert [case() for case in CAUGHT[rule]] == [{rule}] * len(CAUGHT[rule])


@pytest.mark.parametrize("case", LAWFUL)
def test_lawful_history_passes(case):
    assert LAWFUL[case]() == set()


def test_each_rule_has_a_mutation_that_still_fits_the_engine():
    """`make chaos-mutations` plays them."""
    assert {mutation.rule for mutation in MUTATIONS.values()} == set(RULES)
    for mutation in MUTATIONS.values():
        function, code = edited_code(mutation.edit)
        assert code != function.__code__


def test_workers_of_0_1_excuse_only_a_newer_rule_in_its_own_scenario():
    newer = Scenario([Plan("newer", []), Plan("guard", [], driver="guard")], beside_0_1="new rule")
    kept = [Violation("duplicate write", run, "") for run in ("older", "guard")] + [Violation("stuck run", "newer", "")]
    found = [*kept, Violation("duplicate write", "newer", "")]

    assert kept_beside_0_1(found, [newer, Scenario([Plan("older", [])])]) == kept


@pytest.mark.parametrize(("tool", "executions"), [("keyed_sync", 1), ("reconciled_sync", 2)])
def test_ledger_honours_the_key_only_where_the_tool_says_so(tool, executions):
    ledger, request = Ledger(), replace(write(tool=tool), key="k", deadline=time.time() + 600)
    ledger.execute(request)
    ledger.execute(request)

    assert len(ledger.executions) == executions


def test_settling_time_counts_from_when_the_tool_was_given_an_error():
    request = replace(write(), deadline=time.time() + 600)

    assert Ledger().execute(request, abandoned_at=time.time() - SETTLE - 1) is None
    assert Ledger().execute(request, abandoned_at=time.time()) is not None


def test_ledger_turns_a_late_request_away_only_if_it_was_begun_in_time():
    deadline = time.time() - SETTLE - 1

    assert Ledger().execute(replace(write(), deadline=deadline, begun=deadline - 1)) is None
    assert Ledger().execute(replace(write(), deadline=deadline, begun=deadline + 1)) is not None
