"""Builds a run's state from entries, so that the guard's rules are tested with no server."""

from surefoot.core import entries as e
from surefoot.core.agent_spec import AgentSpec, BudgetLimits, HookDefinition, Timing, ToolDefinition
from surefoot.core.calls import Decision, Failure, Proposal, ToolResult
from surefoot.core.fold import apply
from surefoot.core.request import Request
from surefoot.core.state import State
from surefoot.workflows.guard.asks import new_ask

TIMING = Timing(timeout=10, attempts=3, backoff=1)


def definition(name="pay", *, hooks=(), **fields):
    fields = {"writes": True, "risk": "high", "settle": 5} | fields
    hooks = {hook: HookDefinition(timing=TIMING) for hook in hooks}
    return ToolDefinition(name=name, description="", parameters={}, timing=TIMING, digest=name, hooks=hooks, **fields)


def failure(code, **fields):
    return Failure(code=code, message=code, **fields)


class Run:
    def __init__(self, *tools, calls=None, **request):
        self.state, self.now = State(), 1000.0
        spec = AgentSpec(
            agent="a",
            instructions="",
            model="m",
            tools={tool.name: tool for tool in tools or [definition()]},
            budget=BudgetLimits(steps=100, calls=calls),
            deciding=TIMING,
            validating=TIMING,
            heartbeat=1,
        )
        self.record(e.Requested(run="r", agent="a", request=Request(goal="g", **request)))
        self.record(e.SpecAccepted(agent_spec=spec, nonce="n"))

    def record(self, entry):
        self.now += 1
        apply(self.state, entry.model_copy(update={"at": self.now}))

    def decide(self, *wanted, **remarks):
        """Each call is a tool's name and an amount. Calls to tools that exist are admitted."""
        proposals = [
            Proposal(id=f"c{self.state.proposed + number}", tool=tool, arguments={"amount": amount}, **remarks)
            for number, (tool, amount) in enumerate(wanted, 1)
        ]
        self.record(e.Decided(decision=Decision(context="", model="m", calls=proposals)))
        calls = [self.state.calls[proposal.id] for proposal in proposals]
        for call in calls:
            if call.tool in self.state.agent_spec.tools:
                self.admit(call)
        return calls

    def propose(self, tool="pay", amount=1, **remarks):
        return self.decide((tool, amount), **remarks)[0]

    def admit(self, call, **changes):
        tool = self.state.definition(call)
        fields = {"arguments": call.arguments, "writes": tool.writes, "risk": tool.risk, "version": tool.version}
        self.record(e.Admitted(call=call.id, tool_digest=tool.digest, **fields | changes))

    def approve(self, call, *, by="ann", approver=None):
        ask = new_ask(self.state, "approval", "call", "?", call).model_copy(update={"approver": approver})
        self.record(e.Asked(ask=ask))
        self.record(e.Answered(ask=ask.id, verdict="approved", by=by))

    def make(self, call):
        self.record(e.Attempted(call=call.id))
        self.record(e.Returned(call=call.id, result=ToolResult(value="done")))
        return call

    def fail(self, call, code):
        self.record(e.Failed(call=call.id, failure=failure(code)))
        return call
