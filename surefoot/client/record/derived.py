"""What the record derives from a run's entries: its summary, audit, spending and search terms. This does no I/O."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from surefoot.client.ask_views import asks_for_staff
from surefoot.client.audit import AuditRows
from surefoot.client.reader import RunHistory
from surefoot.client.replay import close_terminated
from surefoot.client.views import Ask, RunSummary, utc_time
from surefoot.core import entries as e
from surefoot.core.asks import call_of_ask
from surefoot.core.base import Json, Record, digest
from surefoot.core.effects import count_in_effect
from surefoot.core.executions import Execution
from surefoot.core.masking import masked_arguments
from surefoot.core.memo import Memo, hold_reason, short_goal
from surefoot.core.model import Usage
from surefoot.core.sources import leaves
from surefoot.core.state import State
from surefoot.memory.terms import of_memory

SEARCHED_CHARACTERS = 2000
"""How much of each goal, message, answer and call a search looks at."""


class RunData(Record):
    """The content of a run's row."""

    summary: RunSummary
    user: str | None
    asks: list[Ask]


class Spending(NamedTuple):
    at: float
    model: str | None
    version: str | None
    tokens: int
    usd: float | None


def memo_digest(memo: Memo) -> str:
    return digest(memo.status, memo.open, memo.held is not None, memo.progress + memo.messages)[:16]


class Derived:
    def __init__(self) -> None:
        self.chain: list[Execution] = []
        """The executions that have been added, each as it was then."""
        self.audit = AuditRows()
        self.state = self.audit.state
        self._spending: dict[int, Spending] = {}
        self._spent = 0
        self._start_row: Spending | None = None
        self._texts: list[str] = []
        self._labels: set[str] = set()
        self._terms: set[str] = set()

    def add(self, execution: Execution, entries: Iterable[e.Entry]) -> None:
        """Add the next entries of the newest execution, or the first entries of the one after it."""
        self.chain = [*(each for each in self.chain if each.id != execution.id), execution]
        for entry in entries:
            self._add(entry)
        if execution.closed and self.state.closed_at is None:
            for entry in close_terminated(self.state.model_copy(deep=True), *execution.closed):
                self._add(entry)

    def data(self) -> RunData:
        state = self.state
        summary = RunSummary(
            id=state.run,
            agent=state.agent,
            goal=short_goal(state),
            status=state.status,
            stop_reason=state.outcome.reason if state.outcome and state.closed_at is not None else None,
            started_at=_as_temporal_lists(state.started_at),
            closed_at=None
            if state.closed_at is None
            else _as_temporal_lists(self.chain[-1].ended_at or state.closed_at),
            tenant=state.request.tenant,
            version=self.audit.version,
            held=self.audit.mask.value(hold_reason(state)),
            in_effect=0 if state.closed_at is None else count_in_effect(state),
        )
        # A sub-agent's asks are in its own row.
        history = RunHistory(self.chain[-1].workflow, self.chain[-1].queue, state)
        return RunData(summary=summary, user=state.request.user, asks=asks_for_staff(history))

    def take_spending(self) -> dict[int, Spending]:
        """The rows that are new or have changed, by position."""
        found, self._spending = self._spending, {}
        return found

    def take_new_terms(self) -> set[str]:
        """Secrets are masked, because a search would otherwise confirm a guess at one."""
        found, mask = set(self._labels), self.audit.mask
        found.update(term for text in self._texts for term in of_memory(mask.text(text)[:SEARCHED_CHARACTERS]))
        self._texts = []
        found -= self._terms
        self._terms |= found
        return found

    def _add(self, entry: e.Entry) -> None:
        state, first = self.state, not self.state.run
        if isinstance(entry, e.Resumed) and not first and state.request.guard:
            self.audit.drop_old_calls(State.model_validate(entry.checkpoint))
        self.audit.add(entry)
        if first:
            self._start()
        match entry:
            case e.SpecAccepted():
                self._labels.add(f"version {self.audit.version}")
                if self._start_row and self._start_row.version is None:
                    self._spending[0] = self._start_row = self._start_row._replace(version=self.audit.version)
            case e.Decided():
                if not state.request.guard:
                    self._spend(entry.at, entry.decision.model, entry.decision.usage)
                self._add_calls(call.id for call in entry.decision.calls)
            case e.FellBack():
                self._add_calls([entry.to.id])
            case e.Compacted(usage=Usage() as usage) | e.Routed(usage=Usage() as usage):
                self._spend(entry.at, state.agent_spec.small_model or state.agent_spec.model, usage)
            case e.Answered():
                self._texts.append(entry.text)
                edited_calls = entry.edits if entry.arguments is None else [call_of_ask(entry.ask)]
                self._add_calls(edited_calls)
            case e.Messaged() | e.Replied():
                self._texts.append(entry.text)
            case e.Concluded():
                self._texts.append(_words_in(self.audit.mask.value(entry.outcome.answer)))

    def _start(self) -> None:
        state, version = self.state, self.audit.version
        self._spending[0] = self._start_row = Spending(state.started_at, None, version, 0, 0)
        self._texts += [state.run, state.request.goal, *(said.words for said in state.said)]
        # The rest is for a run whose start Temporal deleted before it was recorded. A fork's calls are its original's.
        if state.accepted_spec is None or state.origin:
            return
        self._labels.add(f"version {version}")
        self._add_calls(state.calls)
        # A parent's total includes what its sub-agents spent, and their own rows have that.
        if state.spent.tokens and not any(tool.child for tool in state.agent_spec.tools.values()):
            usage = Usage(input_tokens=state.spent.tokens, usd=state.spent.usd)
            self._spend(state.started_at, state.agent_spec.model, usage)

    def _add_calls(self, names: Iterable[str]) -> None:
        for call in (self.state.calls[name] for name in names):
            if call.tool in self.state.agent_spec.tools:
                self._labels.add(f"tool {call.tool}")
                self._texts.append(_words_in(masked_arguments(self.state, call.tool, call.arguments)))

    def _spend(self, at: float, model: str, usage: Usage) -> None:
        tokens = usage.input_tokens + usage.output_tokens
        self._spent += 1
        self._spending[self._spent] = Spending(at, model, self.audit.version, tokens, usage.usd)


def _as_temporal_lists(at: float) -> datetime:
    """Temporal's list cuts a time to whole microseconds, where `utc_time` rounds it."""
    return utc_time(at // 1) + timedelta(microseconds=at % 1 * 1e6 // 1)


def _words_in(value: Json) -> str:
    return " ".join(str(leaf) for _, leaf in leaves(value) if not isinstance(leaf, bool | dict | list | None))
