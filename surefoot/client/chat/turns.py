"""Finds the turn that a request means, and sends its message unless the run has it already."""

import asyncio
import contextlib
import hashlib
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from temporalio.exceptions import WorkflowAlreadyStartedError

from surefoot.client.chain import start_workflow
from surefoot.client.chat.events import Cursor, not_an_event
from surefoot.client.chat.transcript import Transcript
from surefoot.client.internals import ClientInternals
from surefoot.client.reader import NEWEST, PlacedEntry, RunHistory
from surefoot.client.requests import checked_request
from surefoot.client.uploads import Uploads, checked_files, text_or_names, upload
from surefoot.core import entries as e
from surefoot.core.base import Json
from surefoot.core.chat import MessageKey
from surefoot.core.errors import RunIdTaken, RunNotFound, SurefootError
from surefoot.core.files import File
from surefoot.core.names import id_problem, task_queue
from surefoot.core.signals import Send
from surefoot.core.state import State

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent

_WORKER_START_SECONDS = 3.0
_LIMITS = ("role", "allow", "forbid", "environment")


@dataclass
class TurnRequest:
    """The arguments of `Client.chat`. `fields` has those that become the run's `Request`."""

    internals: ClientInternals
    agent: "str | Agent"
    run: str
    text: str | None
    files: list[File]
    key: str | None
    after: str | None
    fields: dict[str, Any]
    check_access: Callable[[State], None] | None = None
    """Raises if the caller may not use the chat. It gets only an owner's run that this request did not start."""

    @classmethod
    async def of(
        cls,
        internals: ClientInternals,
        agent: "str | Agent",
        run: str,
        text: str | None,
        files: Uploads,
        key: str | None,
        after: str | None,
        check_access: Callable[[State], None] | None = None,
        **fields: Any,
    ) -> Self:
        fields = {"input": None} | fields | internals.identity(fields.get("user"), fields.get("tenant"))
        if checked := await checked_files(files):
            text = text_or_names(text or "", checked)
        return cls(internals, agent, run, text, checked, key, after, fields, check_access)

    @property
    def name(self) -> str:
        return self.agent if isinstance(self.agent, str) else self.agent.name

    @property
    def wants_history(self) -> bool:
        """Whether the request names no turn, as that of a page that has just been loaded."""
        return self.text is None and self.key is None and self.after is None

    async def open(self) -> tuple[RunHistory, Transcript]:
        """The run so far, and a transcript that begins at the turn."""
        self._check()
        cursor = None if self.after is None else Cursor.of(self.after)
        message = self._message_key(self.key or uuid.uuid4().hex)
        since = cursor.execution if cursor and not cursor.awaited else None if self.wants_history else NEWEST
        while True:
            history = await self._read(since, message)
            if self.text is None or (known := self._repeated(history, message)):
                break
            if cursor:
                raise SurefootError("`after` resumes a turn, so it cannot go with a new message. Leave one out.")
            files = await upload(self.internals.temporal, self.run, self.files)
            signal = {"text": self.text, "files": files or None, "by": self.fields["by"], "token": message.token}
            if await self.internals.sender.deliver(history, **signal):
                return history, Transcript(self._has_key(message), Cursor(awaited=message))
        if cursor and cursor.awaited:
            if cursor.awaited.key not in _keys(history):
                raise not_an_event(cursor.id)
            return await self._earlier_turn(history, cursor.awaited, cursor)
        if cursor:
            if cursor.execution not in history.starts:
                raise not_an_event(cursor.id)
            return history, Transcript(lambda placed: placed[:2] == cursor[:2], cursor)
        return await self._earlier_turn(history, known if self.text else message if self.key else None)

    def _check(self) -> None:
        if problem := id_problem(self.run) if isinstance(self.run, str) else "A chat needs an id, as text.":
            raise SurefootError(problem)
        if self.text is not None and not (isinstance(self.text, str) and self.text.strip()):
            raise SurefootError("The message is empty, or is not text. To follow a turn, leave the message out.")
        if self.key is not None and not (isinstance(self.key, str) and self.key):
            raise SurefootError(f"The message has key={self.key!r}. Pass text that names this message, or None.")

    def _message_key(self, key: str) -> MessageKey:
        return MessageKey.of(key, self.text, [hashlib.sha256(file.data).hexdigest() for file in self.files])

    async def _read(self, since: str | None, message: MessageKey) -> RunHistory:
        """Read the run, and start it first if this is its first message."""
        reader, is_sending = self.internals.reader, self.text is not None and self.after is None
        history, has_started = None, False
        try:
            history = await reader.read(self.run, since)
        except RunNotFound:
            pass
        except SurefootError:
            # A new chat must begin while the database is down, although the record cannot say that its id is free.
            if not is_sending or await self.internals.id_in_use(self.run):
                raise
        if history is None and is_sending:
            has_started = await self._start(message)
            with contextlib.suppress(RunNotFound):
                history = await reader.read(self.run, since)
        request = history and history.state.request
        owner = self.fields["user"], self.fields["tenant"]
        if not history or not request or request.parent or (request.user, request.tenant) != owner:
            # The error says nothing about another customer's chat.
            remedy = "pass the user and tenant that the chat began with"
            if is_sending:
                raise RunIdTaken(f"The id {self.run!r} is taken. Choose another, or {remedy}.")
            raise RunNotFound(f"There is no chat {self.run!r} for this user and tenant. Check the id, and {remedy}.")
        if self.check_access and not has_started:
            self.check_access(history.state)
        self._require_same_chat(history.state)
        # A summary can hold a secret of a call that compaction dropped, and only the older executions have that call.
        has_lost_secrets = history.state.compacted and history.state.agent_spec.has_secrets
        return await reader.read(self.run) if has_lost_secrets else history

    def _require_same_chat(self, state: State) -> None:
        if state.request.guard:
            raise SurefootError(f"{self.run!r} is a guard's run, and has no model to chat with. Use `client.call`.")
        if state.agent != self.name:
            raise RunIdTaken(f"The run {self.run!r} exists, with another agent. Choose another id.")
        for name in _LIMITS:
            if self.fields.get(name) not in (None, (), []) and _plain(self.fields[name]) != getattr(
                state.request, name
            ):
                raise RunIdTaken(
                    f"The chat {self.run!r} began with another `{name}`, which cannot change. Start another."
                )

    async def _start(self, message: MessageKey) -> bool:
        """Returns False if the id is in use, as when another request has just started the run."""
        name, request = checked_request(self.agent, goal=self.text, chat=message.token, **self.fields)
        if await self.internals.id_in_use(self.run):
            return False
        await self._require_worker()
        request = request.model_copy(update={"files": await upload(self.internals.temporal, self.run, self.files)})
        queue, input = task_queue(name, self.internals.scope), request.model_dump(mode="json", exclude_defaults=True)
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await start_workflow(
                self.internals.temporal, self.run, queue, input, request.goal, request_eager_start=True
            )
            return True
        return False

    async def _require_worker(self) -> None:
        """Temporal cannot tell an unknown agent from one with no worker. A worker may be starting, so wait a little."""
        deadline = time.monotonic() + _WORKER_START_SECONDS
        while not await self.internals.has_pollers(self.name):
            if time.monotonic() > deadline:
                raise SurefootError(
                    f"No worker serves {self.name!r}, so the message was not sent. Check the agent's name, and start "
                    "a worker with `surefoot worker` or `client.serving`."
                )
            await asyncio.sleep(0.1)

    def _repeated(self, history: RunHistory, message: MessageKey) -> MessageKey | None:
        """The earlier message that this request repeats, if any."""
        state, keys = history.state, _keys(history)
        if message.key in keys:
            self._require_same(message, MessageKey(message.key, keys[message.key]))
            return message
        # With no key, the same words count as a repeat only while the agent is still working on them.
        newest = next((MessageKey(*each) for each in reversed(keys.items())), None)
        is_working = bool(history.queued) or not (state.outcome or state.waiting) or state.wake
        is_working = is_working or state.replying is not None
        return newest if self.key is None and is_working and newest and newest.content == message.content else None

    def _require_same(self, message: MessageKey, known: MessageKey) -> None:
        if self.text is not None and known != message:
            raise SurefootError(f"The key {self.key!r} was used for another message of this chat. Use a new key.")

    def _has_key(self, message: MessageKey) -> Callable[[PlacedEntry], bool]:
        def has_key(placed: PlacedEntry) -> bool:
            entry = placed.entry
            if isinstance(entry, e.SignalIgnored) and entry.token == message.token:
                raise SurefootError("The chat did not take the message, because it was ending. Send it with a new key.")
            if (found := MessageKey.in_entry(entry)) and found.key == message.key:
                self._require_same(message, found)  # Two requests can race with one key.
                return True
            return False

        return has_key

    async def _earlier_turn(
        self, history: RunHistory, message: MessageKey | None, after: Cursor | None = None
    ) -> tuple[RunHistory, Transcript]:
        """The turn of that message, or the newest turn. Older executions are read only if it began in one."""
        unread = _unread_keys(history)
        if message and message.key not in _keys(history):
            raise SurefootError(f"The chat {self.run!r} has no message with the key {self.key!r}. Send the message.")
        message = message or next(reversed(unread), None)
        if message and message.key not in history.state.chat_keys:
            return history, Transcript(self._has_key(message), after or Cursor(awaited=message))
        begins = self._has_key(message) if message else _is_from_user
        if not any(map(begins, history.placed_entries())):
            history = await self.internals.reader.read(self.run)
        start = next(filter(begins, reversed(history.placed_entries())), None)
        if start is None:
            raise SurefootError(f"The history of that turn of {self.run!r} has been deleted. Send a new message.")
        return history, Transcript(lambda placed: placed[:2] == start[:2], after)


def _is_from_user(placed: PlacedEntry) -> bool:
    entry = placed.entry
    return isinstance(entry, e.Requested | e.Messaged) or (
        isinstance(entry, e.Answered) and entry.verdict == "answered"
    )


def _unread_keys(history: RunHistory) -> list[MessageKey]:
    return [key for each in history.queued if isinstance(each, Send) and (key := MessageKey.in_token(each.token))]


def _keys(history: RunHistory) -> dict[str, str]:
    """The content of each message by its key, oldest first. The first message with a key is the one that counts."""
    keys = dict(history.state.chat_keys)
    for key, content in _unread_keys(history):
        keys.setdefault(key, content)
    return keys


def _plain(value: Json) -> Json:
    return value if isinstance(value, str) else list(value)
