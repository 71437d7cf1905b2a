"""The built-in actions that need I/O: paging, long-term memory, the items of a batch, and the check of `sources`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio import activity

from surefoot.activities.agent.grounding import Sources
from surefoot.activities.failures import EngineError, failure, from_exception, retryable
from surefoot.activities.host import Host
from surefoot.activities.supervision import heartbeating, in_thread, interruptible
from surefoot.activities.values.results import unpack
from surefoot.activities.values.to_json import jsonable
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.remembering import KEEP_FOR
from surefoot.core import messages as m
from surefoot.core.base import Json, compact_json, format_call, truncate
from surefoot.core.built_ins import ReadMore, Recall, Remember
from surefoot.core.calls import ToolResult
from surefoot.core.evidence import evidence_for
from surefoot.core.masking import Mask, describe_call, masked_arguments
from surefoot.core.memory import UNTRUSTED, Lesson, Owner, owner_for
from surefoot.core.origins import find_origins, needs_whole_results
from surefoot.core.prompt.packet import GOAL, INPUT, result_room
from surefoot.core.prompt.state_card import STATE, render, state_card
from surefoot.core.prompt.withholding import WITHHELD, goal_is_withheld, is_withheld
from surefoot.core.sources import check_sources
from surefoot.core.state import State
from surefoot.storage import WorkerNotReady

MAX_BATCH = 1000
_BATCH_BYTES = 1_000_000
_RECALLED = 8
_PREFERENCES = 10


class BuiltinActivities:
    def __init__(self, host: Host) -> None:
        self._host = host

    def activities(self) -> list[Callable[..., Any]]:
        handlers = {
            m.READ_MORE: self._read_more,
            m.RECALL: self._recall,
            m.REMEMBER: self._remember,
            m.LIST_ITEMS: self._items,
            m.CHECK_SOURCES: self._check_sources,
        }
        return [self._activity(name, work) for name, work in handlers.items()]

    def _activity(self, name: str, work: Callable[[State, m.BuiltinRequest], m.Report]) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def run(request: m.BuiltinRequest) -> m.Report:
            with heartbeating():
                state = await self._host.state(request.tail)
                try:
                    return await interruptible(
                        in_thread(lambda: work(state, request)), state.agent_spec.validating.timeout
                    )
                except ToolError as error:
                    return m.Report(failure=from_exception(error))
                except WorkerNotReady as error:
                    raise retryable(failure(m.WORKER_NOT_READY, str(error))) from None
                except EngineError:
                    raise
                except Exception as error:
                    raise retryable(failure("unavailable", from_exception(error).message)) from None

        return run

    def _read_more(self, state: State, request: m.BuiltinRequest) -> m.Report:
        wanted = ReadMore.model_validate(request.arguments)
        text, start = self._text(state, wanted.id), wanted.offset
        if wanted.find:
            found = re.compile(re.escape(wanted.find), re.IGNORECASE).search(text, start)
            if found is None:
                raise ToolError(f"{wanted.find!r} is not in {wanted.id} from offset {start}.", kind="not_found")
            start = max(found.start() - 200, start)
        room = max(result_room(state, len(state.batch)) - 100, 100)
        page = text[start : start + room]
        while len(compact_json(page).encode()) > room:
            page = page[: len(page) * 9 // 10]
        end = start + len(page)
        value = {"text": page, "next_offset": end if end < len(text) else None, "length": len(text)}
        return m.Report(result=ToolResult(value=value))

    def _text(self, state: State, name: str) -> str:
        if goal_is_withheld(state) if name in (GOAL, INPUT) else is_withheld(state, name):
            raise ToolError(WITHHELD)
        if name in (GOAL, INPUT, STATE):
            value = {GOAL: state.request.goal, INPUT: state.request.input}.get(name) or render(state_card(state))
        elif name in state.workspace:
            value = unpack(state.workspace[name].result, self._host.store)
        else:
            found = evidence_for(state, name)
            if found is None or found.call.result is None or found.call.stale:
                raise ToolError(f"There is no fresh result {name!r}. Make its call again.", kind="not_found")
            value = unpack(found.call.result, self._host.store)
        return value if isinstance(value, str) else compact_json(value)

    def _items(self, state: State, request: m.BuiltinRequest) -> m.Report:
        """A batch's items by id: from a mapping, from objects with an `id`, or from the ids alone."""
        result = ToolResult.model_validate(request.arguments)
        if result.size and not result.stored:
            raise ToolError("The list of items could not be stored, and a preview would leave some out.", "unavailable")
        listed = unpack(result, self._host.store)
        if isinstance(listed, list):
            ids = [item.get("id") if isinstance(item, dict) else item for item in listed]
            if not all(type(name) in (str, int) for name in ids) or len(set(map(str, ids))) < len(ids):
                raise ToolError("Each item of a batch needs an `id` of its own, or must be one.")
            listed = dict(zip(map(str, ids), listed, strict=True))
        if not isinstance(listed, dict) or len(listed) > MAX_BATCH or len(compact_json(listed).encode()) > _BATCH_BYTES:
            raise ToolError(f"A batch is a list of up to {MAX_BATCH:,} items, and {_BATCH_BYTES:,} bytes. List fewer.")
        return m.Report(result=ToolResult(value=listed))

    def _check_sources(self, state: State, request: m.BuiltinRequest) -> m.Report:
        def whole(result: ToolResult) -> Json:
            # A preview cuts values short, so a result that could not be stored is not a source of any value.
            return None if result.size and not result.stored else unpack(result, self._host.store)

        call = state.calls[request.call]
        origins = (
            find_origins(state, call, lambda each: whole(each) or each.value) if needs_whole_results(state) else []
        )
        checked = check_sources(state, call, whole).model_copy(update={"origins": origins})
        return m.Report(result=ToolResult(value=checked.model_dump()))

    def _recall(self, state: State, request: m.BuiltinRequest) -> m.Report:
        """Search by the model's query. With no query, search by the goal and open questions, and add preferences."""
        store, owner = self._host.memory, _owner(state)
        if request.call:
            memories = store.recall(owner, Recall.model_validate(request.arguments).query, _RECALLED)
        else:
            open_questions = [note.text for note in state.notes.values() if note.kind == "question"]
            open_questions += state.failed_reads.values()
            query = " ".join([truncate(state.latest_message or state.request.goal, 2000), *open_questions[-5:]])
            found = [*store.recall(owner, query, _RECALLED), *store.list(owner, "preference", _PREFERENCES)]
            memories = list({memory.id: memory for memory in found}.values())
        shown = [memory.model_dump(mode="json", include={"kind", "key", "text", "written_at"}) for memory in memories]
        return m.Report(result=ToolResult(value=shown if request.call else None), recalled=memories)

    def _remember(self, state: State, request: m.BuiltinRequest) -> m.Report:
        wanted = Remember.model_validate(request.arguments)
        source, expires_at = self._checked_source(state, wanted)
        lesson = Lesson(
            kind=wanted.kind,
            key=wanted.key,
            text=jsonable(wanted.text),
            source=UNTRUSTED * bool(state.untrusted) + source,
            writer=f"{state.run} {request.call}",
            expires_at=expires_at or datetime.now(UTC) + timedelta(seconds=KEEP_FOR[wanted.kind]),
        )
        memory = self._host.memory.remember(_owner(state), lesson)
        return m.Report(result=ToolResult(value={"remembered": memory.key, "version": memory.version}))

    def _checked_source(self, state: State, wanted: Remember) -> tuple[str, datetime | None]:
        """Returns the memory's source and expiry. The source must be a tool's result, the user's words or a failure."""
        found = evidence_for(state, wanted.source)
        call, expires_at = found.call if found else None, None
        if wanted.kind == "preference":
            values: list[object] = [state.request.goal, *(said.words for said in state.said)]
            words = wanted.source.strip("\"'")
            if len(re.sub(r"\W|\[[^]]*\]", "", words)) < 3 or not Sources(values).quotes(words):
                raise ToolError("The user did not say that. As `source`, give their exact words.")
            source = f"The user said: {words}"
        elif wanted.kind == "failure":
            failed = state.calls.get(wanted.source)
            if not failed or failed.started_at is None or not (failed.failure or failed.verified is False):
                raise ToolError("As `source`, give the id of a call that ran and failed.")
            cause = failed.failure.message if failed.failure else failed.note
            values = [cause, failed.arguments]
            source = f"{describe_call(state, failed)}: {truncate(Mask(state).text(cause), 200)}"
        elif found and call and call.result and found.fresh and found.tool in state.agent_spec.tools:
            values = [unpack(call.result, self._host.store), call.arguments]
            source = format_call(found.tool, masked_arguments(state, call.tool, call.arguments))
            expires_at = datetime.fromtimestamp(call.expires_at, UTC) if call.expires_at else None
        else:
            raise ToolError("As `source`, give the id of a fresh result of a tool that shows this fact.")
        if missing := Sources([*values, state.request.goal]).unsupported(wanted.text, known=state.calls):
            raise ToolError(f"Its source does not have {'; '.join(missing[:5])}.")
        return source, expires_at


def _owner(state: State) -> Owner:
    return owner_for(state.agent_spec.agent, state.request.user, state.request.tenant)
