"""Shows that the suite can fail. Each mutation is a small change to the engine that breaks one promise."""

import shutil
from dataclasses import dataclass, replace
from functools import partial

from tests.chaos import scenarios as s
from tests.chaos.mutating import Edit
from tests.chaos.parallel import in_processes
from tests.chaos.plans import Fault, Scenario
from tests.chaos.suite import play

_SEEDS = (1, 2, 3)
"""A fault can miss, so a mutation that is not caught is played again."""


@dataclass(frozen=True)
class Mutation:
    rule: str
    """What the checker must report."""
    edit: Edit
    maker: object
    patience: int = 120
    """Short where the mutation makes the suite wait in vain."""


def writes(*kinds, faults=(), **plan):
    """One run, with a step for each kind. `faults` are a harm, an op and a point, and are aimed at its first write."""

    def maker(draw):
        made = [draw.write([kind], "async") for kind in kinds]
        aimed = [Fault(harm, made[0].ref, *where) for harm, *where in faults]
        return Scenario([draw.long_plan(*made, **plan)], aimed)

    return maker


def two_want_a_key(draw):
    write = draw.write(["once"])
    return Scenario([draw.plan(write), draw.plan(write)])


def refused_notice(draw):
    scenario = writes("guarded")(draw)
    return replace(scenario, faults=[Fault("refuse", scenario.plans[0].id, "notice", status=503)])


def children(tool, count, draw):
    handover = draw.handover(tool, *(draw.plan(draw.write(["keyed"])) for _ in range(count)))
    return Scenario([draw.plan(handover, on_failure="rollback", rollbacks=int(tool == "delegate"))])


def message_after_a_cancel(draw):
    write = draw.write(["keyed"])
    plan = draw.plan(write, later=[draw.write(["plain"])], on_failure="rollback")
    return Scenario([plan], [Fault("cancel", write.ref, point="before"), Fault("send", write.ref)])


def chat(draw):
    return Scenario([draw.plan(turns=[draw.write(["plain"])], driver="chat")])


def withdrawn_too_slowly(draw):
    """The model's reply is held, so the approval comes first."""
    plan = draw.plan(draw.write(["guardedplain"], answer="withdraw"), driver="chat")
    return Scenario([plan], [Fault("delay", plan.id, "model")])


def guard(function, old, new):
    return Edit(f"workflows.guard.{function}", old, new)


MUTATIONS = {
    "settling-time": Mutation(
        "duplicate write",
        guard("reconciler:Reconciler._reconcile", "if not early:", "if True:"),
        writes("reconciled", faults=[("gateway timeout", "write")]),
    ),
    "repeats": Mutation(
        "duplicate write",
        guard("repeats:repeat_policy", 'else "ask")', 'else "allow")'),
        partial(s.repeated_by_the_model, kinds=["waived"]),
    ),
    "once": Mutation(
        "duplicate write",
        guard("claims:Claims.take", "is None or call.claim:", "is None or not call.claim:"),
        two_want_a_key,
    ),
    "approval": Mutation(
        "write without its approval",
        guard("approvals:needs_approval", '!= "low"', '== "medium"'),
        writes("guarded"),
    ),
    "quorum": Mutation(
        "write without its approval",
        Edit("core.approvers:filled", "return sum(", "return len(places) * any("),
        writes("twoperson", driver="together"),
    ),
    "preview": Mutation(
        "write without its approval",
        guard("authorizer:CallAuthorizer.preview", "preview := await", "preview := call.preview or await"),
        writes("previewed", faults=[("new preview", "ask")], driver="together"),
    ),
    "first-answer": Mutation(
        "second answer counted",
        # The second answer, and not the last: the person sees that the ask is still open, and answers it again.
        guard(
            "asks:Asks._read_next",
            "response = inbox.pop(0)",
            "await workflow.sleep(2); response = inbox.pop(len(inbox) > 1)",
        ),
        writes("guarded", faults=[("duplicate signal", "ask")]),
    ),
    "dependent-write": Mutation(
        "write after the one that it needs had failed",
        guard("skipping:reason_to_skip", 'call.risk != "low"', 'call.risk == "low"'),
        s.refused_before_a_dependent_write,
    ),
    "effects": Mutation(
        "write missing from the effects",
        Edit(
            "client.run_views:run_view", "mask) for call in state.written()]", "mask) for call in state.written()[1:]]"
        ),
        writes("plain", "plain"),
    ),
    "unconfirmed": Mutation(
        "partial write reported as not made",
        guard("writes:Writes._is_unconfirmed", "and several_requests", "and not several_requests"),
        writes("plain", faults=[("refuse", "write", "finishing", 400)]),
    ),
    "resolution": Mutation(
        "effect that the ledger contradicts",
        guard("reconciler:Reconciler.settle", 'answer.verdict == "happened"', "answer.verdict"),
        writes("plain", faults=[("drop", "write")]),
    ),
    "temporal-retries": Mutation(
        "attempt missing from the journal",
        guard("activities:Activities.attempt", "maximum_attempts=1", "maximum_attempts=3"),
        writes("keyed", faults=[("kill", "write", "after")]),
    ),
    "verification": Mutation(
        "ok without verification",
        guard("writes:Writes.perform", "await self.verify(call)", "pass"),
        writes("verified"),
    ),
    "undo-once": Mutation(
        "double undo",
        guard(
            "retries:entry_for", "if failure.changed_nothing and", 'if action == "undo" or failure.changed_nothing and'
        ),
        writes("reconciled", faults=[("drop", "undo", "after")], rollbacks=1),
    ),
    "undo-result": Mutation(
        "undo without the true result",
        guard("invocations:invocation_for", "else call.result or", "else state.written()[0].result or"),
        writes("keyed", "keyed", rollbacks=1),
    ),
    "undo-order": Mutation(
        "undo out of order",
        guard("rollback:Rollback._next", "self._state.rollbacks) if", "self._state.rollbacks)[::-1] if"),
        writes("keyed", "keyed", rollbacks=1),
    ),
    "on-failure": Mutation(
        "undo that nobody asked for",
        guard("rollback:Rollback.apply_on_failure", 'on_failure == "rollback"', 'on_failure != "ask"'),
        writes("keyed", ending="give_up"),
    ),
    "whole-rollback": Mutation(
        "incomplete rollback",
        guard("rollback:Rollback.run", "tried.add(call.id)", "tried.update(self._state.calls)"),
        writes("keyed", "keyed", rollbacks=1),
    ),
    "withdrawal": Mutation(
        "withdrawn call that ran",
        Edit("core.waiting:reply_status", '== "reply" and', '== "queue" and'),
        withdrawn_too_slowly,
    ),
    "message-key": Mutation(
        "message taken twice",
        Edit("workflows.run.signals:_is_repeat", "message is not None and", "message is None and message and"),
        chat,
        patience=30,
    ),
    "message": Mutation(
        "lost message",
        Edit("workflows.run.signals:_send", "    else:", "    elif not journal.state.rollbacks:"),
        s.sent_during_a_rollback,
    ),
    "rollback-first": Mutation(
        "write during a rollback",
        Edit(
            "workflows.run.lifecycle:Lifecycle.run",
            "while state.rollbacks or",
            "while not state.wake and state.rollbacks or",
        ),
        message_after_a_cancel,
    ),
    "batch": Mutation(
        "child left out",
        Edit(
            "workflows.agent.children:Children._items",
            "value.items()",
            "value.items() if name != min(report.result.value)",
        ),
        partial(children, "batch", 2),
    ),
    "child-rollback": Mutation(
        "child that its parent misreports",
        Edit(
            "workflows.agent.child_rollback:ChildRollback._undo_all",
            "items()) if standing]",
            "items()) if not standing]",
        ),
        partial(children, "delegate", 1),
    ),
    "run-id": Mutation(
        "two runs mixed",
        Edit("client.client:Client.start", "if id is not None and", "if id is None and"),
        partial(s.short_retention, "first workflow deleted"),
        patience=180,
    ),
    "guard-outcome": Mutation(
        "outcome that the ledger contradicts",
        Edit("core.guard_calls:_outcome", "if call.result is None:", 'if call.source != "tool":'),
        writes("reconciled", faults=[("drop", "write", "after")], driver="guard"),
    ),
    "cap": Mutation(
        "cap exceeded",
        Edit("activities.controls.admission:Admission.admit", "reserve=True", "reserve=False"),
        partial(s.race_for_a_cap, "drop", "after"),
    ),
    "pause": Mutation(
        "write during a pause",
        Edit("activities.controls.pauses:Reading.reason_to_hold", "if is_paused_by(", "if not is_paused_by("),
        partial(s.paused, "pause"),
    ),
    "record": Mutation(
        "record that differs from a replay",
        Edit("runtime.recorder:Watched.journal", '"at": self.started_at', '"at": self.started_at - 1'),
        writes("plain"),
        patience=30,
    ),
    "notice": Mutation(
        "lost notice",
        Edit("activities.notify.posting:post", "final=status == 410", "final=status >= 410"),
        refused_notice,
        patience=30,
    ),
    "determinism": Mutation(
        "unreadable run",
        guard(
            "asks:Asks.ask",
            "record(Asked(ask=ask))",
            "record(Asked(ask=ask)); workflow.unsafe.is_replaying() or workflow.upsert_memo({'asked': now})",
        ),
        writes("guarded"),
        patience=30,
    ),
    "answers": Mutation(
        "stuck run",
        guard("asks:Asks.receive", ".append(response)", ""),
        writes("guarded"),
        patience=30,
    ),
    "model-retries": Mutation(
        "failed run",
        guard("activities:_retry_policy", "timing.attempts", "1"),
        writes("plain", faults=[("drop", "model")]),
    ),
    "call-key": Mutation(
        "failed command",
        Edit("core.guard_calls:request_problem", "call.proposal.arguments) !=", "call.proposal.arguments) =="),
        writes("keyed", driver="guard"),
    ),
}


def try_all(home, names, at_once):
    """Whether every mutation was caught."""
    missed = []
    for name, reported in in_processes(partial(_reported_rules, home), names, at_once):
        rule = MUTATIONS[name].rule
        missed += [name] * (rule not in reported)
        others = f" (other rules: {', '.join(sorted(reported - {rule}))})" if reported - {rule} else ""
        print(f"{'caught' if rule in reported else 'MISSED'}  {name:18}{rule}{others}", flush=True)
    print(f"{len(names) - len(missed)} of {len(names)} mutations were caught.")
    return not missed


def _reported_rules(home, name):
    mutation = MUTATIONS[name]
    for seed in _SEEDS:
        folder = home / f"{name}-{seed}"
        how = {"patience": mutation.patience, "notices": mutation.rule == "lost notice", "edits": [mutation.edit]}
        report = play(folder, [mutation.maker], seed=seed, workers=1, at_once=1, **how)
        if mutation.rule in (reported := {violation.rule for violation in report.violations}):
            shutil.rmtree(folder)
            break
        (folder / "report.txt").write_text(str(report))
    return name, reported
