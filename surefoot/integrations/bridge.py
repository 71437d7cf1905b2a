"""What the adapters share: naming a call, waiting for it, passing on a person's answer, and wording its outcome."""

import base64
import contextlib
import logging
import math
import shlex
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias, TypedDict

from surefoot.activities.notify.channels import inbox_url, link_to
from surefoot.authoring.agent import spec_of
from surefoot.authoring.family import has_deferred_tools, with_deferred_tools
from surefoot.authoring.guard import Guard
from surefoot.authoring.options import SecondsOrZero, check_options
from surefoot.authoring.policy import in_seconds
from surefoot.client.calls import Outcome
from surefoot.client.outcome_text import problem_of
from surefoot.client.requests import checked_call
from surefoot.client.views import Ask
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Arguments, compact_json, digest, value_at
from surefoot.core.errors import DefinitionError, RunIdTaken, SurefootError
from surefoot.core.file_formats import PDF, media_type_of
from surefoot.core.names import id_problem
from surefoot.core.prompt.exchanges import note_on_edit
from surefoot.runtime.background import background

# This is the standard library's logger, which prints a warning in a script that has configured nothing.
log = logging.getLogger("surefoot.integrations")

# The first poll of a call returns as soon as the call has ended or opened an ask. Later polls wait for its end.
_FIRST_POLL_SECONDS = 0.001
_POLL_SECONDS = 1.0
_LONG_POLL_SECONDS = 30.0

PerRequest: TypeAlias = Annotated[str | Callable[[Any], str | None] | None, "text, or a function that returns text"]


class Options(TypedDict, total=False):
    """A function is called for each call, with the framework's own context."""

    pause: bool
    wait: SecondsOrZero | None
    run: PerRequest
    user: PerRequest
    role: PerRequest
    tenant: PerRequest
    by: PerRequest


@dataclass(frozen=True)
class GuardCall:
    tool: str
    arguments: Arguments
    run: str
    key: str
    who: Mapping[str, Any]


def key_for(call_id: str | None, *position: object) -> str:
    """A model's call id can be missing, long or reused. `position` must tell this call from every other."""
    readable = "".join(filter(str.isalnum, (call_id or "call").encode("ascii", "ignore").decode()))
    return f"{readable[:40]}-{digest(ascii((call_id, position)))[:24]}"


def check_same_caller(call: GuardCall, first: Mapping[str, Any]) -> None:
    """Call this before passing on an answer. The run refuses another caller too, but only after the answer counted."""
    if differing := " and ".join(name for name, value in first.items() if call.who[name] != value):
        raise RunIdTaken(
            f"The call to {call.tool!r} was paused for another {differing}, so the answer was not passed on. "
            f"Resume with the {differing} that the call was made for, and name the person who answers with `by`."
        )


def approval_of(outcome: Outcome) -> Ask | None:
    """The ask that a framework can pause for. It has no way to answer the others, such as an unknown outcome."""
    ask = outcome.ask
    return ask if ask and (ask.kind, ask.subject) == ("approval", "call") else None


def in_words(outcome: Outcome) -> str | None:
    """What the model is told of a call that has no plain result."""
    if outcome.status == "pending":
        return (
            f"This call has not ended. {_why_pending(outcome)} It goes on by itself, so do not make it again. "
            "Tell the user that it is pending."
        )
    return problem_of(outcome)


def as_text(outcome: Outcome) -> str:
    """All that the model is told of a call, apart from its files."""
    text = in_words(outcome) or (outcome.result if isinstance(outcome.result, str) else compact_json(outcome.result))
    return text if outcome.edited is None else f"{text}\n{note_on_edit(outcome.edited)}"


class EncodedFile(NamedTuple):
    name: str
    media_type: str
    base64: str

    @property
    def is_image(self) -> bool:
        return self.media_type != PDF


def encoded_files(outcome: Outcome) -> list[EncodedFile]:
    """The files to give the framework's model with the result's text."""
    files = [] if in_words(outcome) else outcome.files
    return [EncodedFile(f.name, media_type_of(f.data) or "", base64.b64encode(f.data).decode()) for f in files]


def _why_pending(outcome: Outcome) -> str:
    if outcome.ask is None:
        return f"{(outcome.error or 'It is still running').removesuffix('.')}."
    return "It waits for a person's approval." if approval_of(outcome) else "It waits for a person to look into it."


def _where_to_answer(ask: Ask) -> str:
    command = f"approve {shlex.quote(ask.run)} {ask.id}" if ask.kind == "approval" else f"show {shlex.quote(ask.run)}"
    inbox = inbox_url()
    return f"Run `surefoot {command}`{f', or open {link_to(inbox, ask.run)}' if inbox else ''}"


class Bridge:
    """One guard, with the options that an adapter was given. Run its coroutines on the `background()` loop."""

    def __init__(self, owner: str, guard: Guard, options: Options) -> None:
        if not isinstance(guard, Guard):
            raise DefinitionError(f"{owner} was given {guard!r}. Pass a Guard, as in Guard('shop', tools=[refund]).")
        for option in options.keys() - Options.__annotations__.keys():
            raise DefinitionError(f"{owner} has no option {option!r}. It has: {', '.join(Options.__annotations__)}.")
        check_options(owner, Options, options)
        self.guard = guard
        self.pauses = options.get("pause", False)
        self._options: Mapping[str, Any] = options
        self._wait = in_seconds(options.get("wait"))
        self._tools: Mapping[str, ToolDefinition] = {}

    def definitions(self) -> list[ToolDefinition]:
        """This starts no worker, because `surefoot worker` may be importing the file that calls it."""

        async def opened() -> Any:
            async with contextlib.AsyncExitStack() as stack:
                return (await with_deferred_tools([self.guard], stack))[0]

        guard = background().run(opened()) if has_deferred_tools([self.guard]) else self.guard
        self._tools = spec_of(guard).tools
        return [tool for tool in self._tools.values() if tool.offered]

    def option(self, name: str, context: object) -> str | None:
        given = self._options.get(name)
        value = given(context) if callable(given) else given
        return None if value is None else str(value)

    def call(self, context: object, conversation: object, key: str, tool: str, arguments: Arguments) -> GuardCall:
        who = {name: self.option(name, context) for name in ("user", "role", "tenant")}
        if (run := self.option("run", context)) is None:
            # Two guards, or two tenants, may use one conversation id, and cannot share a run.
            run = "-".join(str(part) for part in (self.guard.name, who["tenant"], conversation) if part is not None)
            if id_problem(run):
                run = f"{self.guard.name[:40]}-{digest(ascii(run))[:24]}"
        return GuardCall(tool, arguments, run, key, who)

    async def outcome(self, call: GuardCall) -> Outcome:
        """Send the call, or poll it. Wait until it ends, needs a pause, or has taken `wait` seconds."""
        try:
            checked_call(self.guard.name, call.tool, call.arguments, key=call.key)
        except SurefootError as error:
            return Outcome(status="refused", run=call.run, key=call.key, code="invalid_arguments", error=str(error))
        seconds, logged = _FIRST_POLL_SECONDS, None
        outcome = await self._poll(call, seconds)
        deadline = time.monotonic() + (math.inf if self._wait is None else self._wait)
        while outcome.status == "pending" and not (self.pauses and approval_of(outcome)):
            status = f"{_why_pending(outcome)} {_where_to_answer(outcome.ask)}" if outcome.ask else outcome.error
            if status and status != logged:
                log.warning("The call to %r in the run %r is pending. %s", call.tool, call.run, status)
            logged = status
            if (left := deadline - time.monotonic()) <= 0:
                break
            # With no worker, each poll adds a signal to the run's history, so back off.
            seconds = _POLL_SECONDS if outcome.call else min(max(2 * seconds, _POLL_SECONDS), _LONG_POLL_SECONDS)
            outcome = await self._poll(call, min(seconds, left))
        # A model that is told "null" after a write cannot know whether the write was made.
        is_write = call.tool in self._tools and self._tools[call.tool].writes
        if is_write and outcome.status == "done" and outcome.result is None:
            return outcome.model_copy(update={"result": "Done."})
        return outcome

    async def approve(self, run: str, ask: str, by: str | None, edits: Arguments | None = None) -> str:
        """Returns why the answer did not count, or ""."""
        await background().serve(self.guard)
        receipt = await (await background().client()).approve(run, ask, arguments=edits or None, by=by)
        return receipt.reason if receipt.status == "ignored" else ""

    async def approve_edit(self, run: str, ask: str, by: str | None, tool: str, old: Arguments, new: Arguments) -> str:
        """In a framework, an edit replaces all the arguments. In Surefoot, it keeps those that it does not name.

        So an edit that leaves out an optional argument is refused. The person may have meant to remove that value.
        """
        schema = self._tools[tool].parameters if tool in self._tools else {}
        for name in sorted(old.keys() - new.keys() - set(schema.get("required", ()))):
            if old[name] != value_at(schema, ["properties", name, "default"], default=...):
                return (
                    f"The edit leaves out {name!r}, so it did not count. An edit cannot remove an argument. "
                    f"Give {name!r} the value that it must have, or reject the call."
                )
        edits = {name: value for name, value in new.items() if name not in old or old[name] != value}
        return await self.approve(run, ask, by, edits)

    async def reject(self, run: str, ask: str, by: str | None, reason: str | None) -> str:
        await background().serve(self.guard)
        receipt = await (await background().client()).reject(run, ask, reason=reason, by=by)
        return receipt.reason if receipt.status == "ignored" else ""

    async def _poll(self, call: GuardCall, wait: float) -> Outcome:
        options = {"run": call.run, "key": call.key, "wait": wait, **call.who}
        return await background().call(self.guard, call.tool, call.arguments, **options)
