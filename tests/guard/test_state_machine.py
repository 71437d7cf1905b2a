"""A state machine over the pure rules. It writes journals as the workflow would, and keeps its own account of them."""

import json
import pickle
from functools import cache

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from pydantic import TypeAdapter

from surefoot.core import entries as e
from surefoot.core.agent_spec import AgentSpec, BudgetLimits, HookDefinition, Timing, ToolDefinition
from surefoot.core.calls import Decision, Failure, Proposal, ToolResult
from surefoot.core.effects import effect_of, to_undo, undoable, unverified
from surefoot.core.fold import apply, fold
from surefoot.core.request import Request
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import Cancel, RollbackSignal, read_signal
from surefoot.core.state import State
from surefoot.workflows.guard import approvals, gate, reads
from surefoot.workflows.guard.asks import new_ask
from surefoot.workflows.run.checkpoints import checkpoint, close_terminated

TIMING = Timing(timeout=10, attempts=3, backoff=1)
SETTLE = 5
JOURNAL = TypeAdapter(list[e.Entry])
LOST = Failure(code="lost", message="The worker was lost.")
REFUSED = Failure(code="refused", message="No.")
GONE = ("failed", "undone")


def tool(name, risk, **fields):
    fields = {"writes": True, "settle": SETTLE} | fields
    return ToolDefinition(name=name, description="", parameters={}, risk=risk, timing=TIMING, digest=name, **fields)


UNDO = {"undo": HookDefinition(timing=TIMING)}
TOOLS = [
    tool("pay", "high", hooks=UNDO),
    tool("book", "low", hooks=UNDO),
    tool("mail", "low"),
    tool("look", "low", writes=False, cache_for=10_000),
]
SPEC = AgentSpec(
    agent="a",
    instructions="",
    model="m",
    tools={tool.name: tool for tool in TOOLS},
    budget=BudgetLimits(steps=1000),
    deciding=TIMING,
    validating=TIMING,
    heartbeat=1,
)

# Few values, so that calls repeat.
amounts = st.integers(1, 2)
proposals = st.lists(st.tuples(st.sampled_from(list(SPEC.tools)), amounts), min_size=1, max_size=3)
picks = st.integers(0, 11)
ANSWERS = {
    "approval": [("approve", {}), ("reject", {}), ("approve", {"arguments": {"amount": 3}})],
    "resolution": [("resolve", {"happened": True}), ("resolve", {"happened": False})],
}


def pick(items, number):
    return items[number % len(items)]


@cache
def parsed(name, body):
    return read_signal(name, [body.encode()])


def what(call):
    return call.tool, call.arguments["amount"]


class Rules(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.state, self.entries, self.now = State(), [], 1000.0
        self.reopened = None  # The state of the newest workflow, which begins at a checkpoint.
        # The account, which never reads what the fold has computed.
        self.effects = {}
        self.flying = {}
        self.doubts = {}
        self.asks = {}
        self.verdicts = {}
        self.rejected = set()
        self.spoiled = set()
        self.looks = set()
        self.cleared = []
        self.keys = {}
        self.record(e.Requested(run="r", agent="a", request=Request(goal="g")))
        self.record(e.SpecAccepted(agent_spec=SPEC, nonce="n"))

    def record(self, entry):
        self.now += 1
        self.entries.append(entry.model_copy(update={"at": self.now}))
        apply(self.state, self.entries[-1])
        if self.reopened is not None:
            apply(self.reopened, *through_json(self.entries[-1:]))

    def become(self, call, effect):
        self.effects[call.id] = effect
        self.looks.clear()

    def ask(self, kind, subject, call):
        ask = new_ask(self.state, kind, subject, "?", call)
        assert ask.id not in self.asks
        self.asks[ask.id] = ask
        self.record(e.Asked(ask=ask))

    def open_asks(self):
        return [ask for ask in self.asks.values() if ask.id not in self.verdicts]

    def quiet(self):
        return not (self.flying or self.doubts)

    def between_steps(self):
        return self.quiet() and not (self.cleared or self.open_asks())

    @precondition(lambda self: self.between_steps() and not self.state.outcome)
    @rule(wanted=proposals)
    def decide(self, wanted):
        calls = [
            Proposal(id=f"c{self.state.proposed + number}", tool=tool, arguments={"amount": amount})
            for number, (tool, amount) in enumerate(wanted, 1)
        ]
        self.record(e.Decided(decision=Decision(context="", model="m", calls=calls)))
        for number, proposal in enumerate(calls):
            self.screen(self.state.calls[proposal.id], repeated=wanted[number] in wanted[:number])

    def screen(self, call, repeated):
        tool = SPEC.tools[call.tool]
        assert gate.screen(self.state, call) is None
        risk = approvals.risk_of(tool, call)
        self.record(
            e.Admitted(call=call.id, arguments=call.arguments, writes=tool.writes, risk=risk, tool_digest=tool.digest)
        )
        failure = gate.admit(self.state, call, call.arguments)
        expected = "rejected" if what(call) in self.rejected else "duplicate" if repeated and tool.writes else None
        assert (failure and failure.code) == expected, "A rejected call is refused again, and so is a twin"
        if failure:
            self.record(e.Failed(call=call.id, failure=failure))
        elif not tool.writes:
            self.look(call)
        else:
            doubtful = any(what(self.state.calls[name]) == what(call) for name in self.standing(self.spoiled))
            needed = bool(approvals.needs_approval(tool, call) or approvals.reason_to_ask(self.state, call))
            assert needed == (call.tool == "pay" or doubtful), "Risk, or a failed verification, needs a person"
            if needed:
                self.ask("approval", "call", call)
            else:
                self.cleared.append(call)

    def look(self, call):
        earlier = reads.cached(self.state, call, self.now)
        assert bool(earlier) == (what(call) in self.looks), "A read is reused until there is news of a write"
        if not earlier:
            self.record(e.Attempted(call=call.id))
        self.record(e.Returned(call=call.id, result=ToolResult(value=1), source="cache" if earlier else "tool"))
        self.looks.add(what(call))

    def standing(self, names):
        return [name for name in self.effects if name in names and self.effects[name] not in GONE]

    @precondition(lambda self: self.open_asks())
    @rule(which=picks, how=picks)
    def answer(self, which, how):
        ask = pick(self.open_asks(), which)
        other = "approval" if ask.kind == "resolution" else "resolution"
        assert reason_to_ignore(self.state, self.signal(ask, ANSWERS[other], how)), "An answer must fit its ask"
        signal, call = self.signal(ask, ANSWERS[ask.kind], how), self.state.calls[ask.call]
        assert reason_to_ignore(self.state, signal) is None
        assert ask.kind != "approval" or not approvals.is_approved(self.state, call, []), (
            "Nothing is approved before it is answered"
        )
        edit = getattr(signal, "arguments", None)
        self.verdicts[ask.id] = signal.verdict
        self.record(e.Answered(ask=ask.id, verdict=signal.verdict, arguments=edit))
        if signal.verdict == "approved":
            assert call.arguments == (edit or ask.arguments)
            assert approvals.is_approved(self.state, call, [])
            assert not approvals.is_approved(self.state, call.model_copy(update={"arguments": {"amount": 99}}), [])
            assert not approvals.is_approved(self.state, call, ["another role"])
            self.cleared.append(call)
        elif signal.verdict == "rejected":
            assert not approvals.is_approved(self.state, call, [])
            self.rejected.add(what(call))
            self.record(e.Failed(call=call.id, failure=Failure(code="rejected", message="No.")))
        else:
            self.settle(call, self.doubts.pop(call.id), signal.happened)

    def signal(self, ask, answers, how):
        name, fields = pick(answers, how)
        return parsed(name, json.dumps({"ask": ask.id, **fields}))

    @precondition(lambda self: self.cleared and self.quiet() and not self.state.outcome)
    @rule()
    def write(self):
        self.attempt(self.cleared.pop(0), "do")

    def attempt(self, call, action):
        key = self.state.key(call, action)
        assert self.keys.setdefault((call.id, action), key) == key, "Each attempt has the same key"
        assert len(set(self.keys.values())) == len(self.keys), "No two writes or undos share one"
        self.flying[call.id] = action
        self.become(call, "undoing" if action == "undo" else "unknown" if call.id in self.doubts else "running")
        self.record(e.Attempted(call=call.id, action=action))

    @precondition(lambda self: self.flying)
    @rule(how=st.sampled_from(["done", "spoiled", "refused", "lost", "lost, and tried again"]))
    def end_attempt(self, how):
        name, action = self.flying.popitem()
        call = self.state.calls[name]
        if how in ("done", "spoiled") or (how == "refused" and name not in self.doubts):
            self.doubts.pop(name, None)
            self.settle(call, action, how != "refused")
            if how == "spoiled" and action == "do":
                self.spoiled.add(name)
                self.record(e.Validated(what="verify", call=name, problem="It did not work."))
            return
        self.doubts[name] = action
        self.become(call, "unknown" if action == "do" else "undoing")
        before = call.settles_at
        # A refusal that follows a lost attempt gives no time of its own.
        self.record(
            e.OutcomeUnknown(call=name, action=action, failure=LOST, settles_at=0 if how == "refused" else self.now)
        )
        assert call.settles_at >= before, "Nothing brings the settling time forward"
        if how == "lost, and tried again":
            self.attempt(call, action)
        else:
            self.ask("resolution", action, call)

    def settle(self, call, action, happened):
        if happened and action == "do":
            self.become(call, "done")
            self.record(
                e.Returned(call=call.id, result=ToolResult(value={"receipt": call.id, "fee": 0.1, "memo": None}))
            )
        elif happened:
            self.become(call, "undone")
            self.record(e.Undone(call=call.id))
        else:
            self.become(call, "failed" if action == "do" else "done")
            self.record(e.NotApplied(call=call.id, action=action, failure=REFUSED))
            if action == "do":
                self.record(e.Failed(call=call.id, failure=REFUSED))

    @precondition(lambda self: len(self.effects) > 1 and self.between_steps() and len(self.state.rollbacks) < 2)
    @rule(which=picks)
    def ask_for_rollback(self, which):
        to = pick([None, *self.effects], which)
        assert reason_to_ignore(self.state, RollbackSignal(to=to)) is None
        assert reason_to_ignore(self.state, RollbackSignal(to="c0"))
        if not self.state.outcome:
            assert reason_to_ignore(self.state, Cancel()) is None
            self.record(e.Concluded(outcome=RunOutcome(status="stopped", reason="rolled_back")))
        assert reason_to_ignore(self.state, Cancel())
        self.record(e.RollbackAsked(to=to))

    @precondition(lambda self: self.state.rollbacks and self.quiet())
    @rule()
    def undo(self):
        plan = [call for call in to_undo(self.state, self.state.rollbacks) if undoable(self.state, call)]
        if plan:
            assert plan[0].tool != "mail"
            self.attempt(plan[0], "undo")
        else:
            self.record(e.RollbackEnded())

    @precondition(lambda self: len(self.effects) > 1 and self.entries[-1].type != "resumed")
    @rule()
    def terminate_and_reopen(self):
        self.now += 1
        added = close_terminated(self.state, self.now, "terminated")
        self.entries += added
        for name, action in self.flying.items():
            self.doubts[name] = action
            self.become(self.state.calls[name], "unknown" if action == "do" else "undoing")
        self.verdicts |= {ask.id: "withdrawn" for ask in self.open_asks() if ask.kind == "approval"}
        self.asks |= {entry.ask.id: entry.ask for entry in added if isinstance(entry, e.Asked)}
        self.flying, self.cleared, self.reopened = {}, [], State()
        self.record(e.Resumed(checkpoint=checkpoint(self.state)))

    @invariant()
    def the_first_answer_wins(self):
        assert {ask: answer.verdict for ask, answer in self.state.answers.items()} == self.verdicts
        assert list(self.state.asks.values()) == self.open_asks()
        for ask in (self.asks[name] for name in self.verdicts):
            for how in range(len(ANSWERS[ask.kind])):
                assert reason_to_ignore(self.state, self.signal(ask, ANSWERS[ask.kind], how))

    @invariant()
    def every_attempted_write_is_an_effect_and_stands_unless_known_not_to(self):
        listed = [(call.id, effect_of(call).state, call.in_effect) for call in self.state.written()]
        assert listed == [(name, effect, effect not in GONE) for name, effect in self.effects.items()]
        assert {call.id for call in self.state.written() if call.unknown_cause} == set(self.doubts)
        assert [call.id for call in unverified(self.state)] == self.standing(self.spoiled)

    @invariant()
    def a_rollback_plan_is_newest_first_and_holds_just_what_stands(self):
        names = list(self.effects)
        for kept, to in enumerate([None, *names]):
            expected = self.standing(names[kept:])[::-1]
            assert [call.id for call in to_undo(self.state, [to])] == expected
            assert [call.id for call in to_undo(self.state, [*names[-1:], to])] == expected
        assert to_undo(self.state, []) == []

    @invariant()
    def a_sealed_state_has_nothing_in_flight_and_asks_about_every_doubt(self):
        sealed = pickle.loads(pickle.dumps(self.state))  # This is the quickest deep copy.
        close_terminated(sealed, self.now, "terminated")
        assert not any(call.in_flight or call.effect == "running" for call in sealed.written())
        asked = sorted((ask.kind, ask.call, ask.subject) for ask in sealed.asks.values())
        assert asked == sorted(("resolution", *unsure) for unsure in (self.flying | self.doubts).items())
        assert all(sealed.calls[name].settles_at >= self.now + TIMING.timeout + SETTLE for name in self.flying)
        assert sealed.status == ("needs_human" if asked else "stopped")
        assert not sealed.rollbacks
        self.agrees(fold(through_json([e.Resumed(checkpoint=checkpoint(sealed))])), sealed)

    @invariant()
    def a_reopened_workflow_and_a_reader_of_the_whole_run_agree(self):
        if self.reopened is not None:
            self.agrees(self.reopened, self.state)

    def agrees(self, resumed, whole):
        assert resumed.written() == whole.written()
        assert (resumed.asks, resumed.answers, resumed.outcome) == (whole.asks, whole.answers, whole.outcome)
        assert (resumed.asked, resumed.agent_spec) == (whole.asked, whole.agent_spec)
        assert {(name, action): resumed.key(resumed.calls[name], action) for name, action in self.keys} == self.keys

    def teardown(self):
        assert fold(through_json(self.entries)) == self.state, "A journal means the same after it has been stored"


def through_json(entries):
    return JOURNAL.validate_json(JOURNAL.dump_json(entries))


TestRules = Rules.TestCase
TestRules.settings = settings(
    max_examples=60,
    stateful_step_count=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
