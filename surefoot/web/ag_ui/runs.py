"""One AG-UI run: it answers the interrupts, sends the user's newest message, and follows the turn."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from ag_ui import core as ag
from pydantic import ValidationError
from sse_starlette import ServerSentEvent

from surefoot.client.chat.events import ChatEvent
from surefoot.client.chat.following import OpenTurn
from surefoot.core.base import Json, explain_errors
from surefoot.core.errors import SurefootError
from surefoot.web.ag_ui import interrupts
from surefoot.web.ag_ui.interrupts import Approval, InterruptId
from surefoot.web.ag_ui.messages import Messages, content_of
from surefoot.web.chats import Chat
from surefoot.web.errors import ApiError
from surefoot.web.streams import event

WAIT_SECONDS = 25.0
"""A resumed wait ends with the same interrupt after this, because an AG-UI client takes no input during a run."""


def read_input(body: Json) -> ag.RunAgentInput:
    try:
        return ag.RunAgentInput.model_validate(body)
    except ValidationError as error:
        raise ApiError(422, f"The body is not an AG-UI RunAgentInput: {explain_errors(error)}.") from None


async def events(chat: Chat, input: ag.RunAgentInput) -> AsyncGenerator[ServerSentEvent]:
    def encoded(each: ag.BaseEvent) -> ServerSentEvent:
        return event(each.model_dump(mode="json", by_alias=True))

    yield encoded(ag.RunStartedEvent(thread_id=input.thread_id, run_id=input.run_id))
    try:
        async with contextlib.aclosing(_Run(chat, input).events()) as made:
            async for each in made:
                yield encoded(each)
    except ValidationError as error:
        yield encoded(ag.RunErrorEvent(message=f"The request is not valid: {explain_errors(error)}."))
    except (SurefootError, ApiError) as error:
        yield encoded(ag.RunErrorEvent(message=error.detail if isinstance(error, ApiError) else str(error)))


class _Run:
    """Only the user's newest message is read. The run has the conversation, so a client cannot rewrite it."""

    def __init__(self, chat: Chat, input: ag.RunAgentInput) -> None:
        self._chat, self._input = chat, input
        self._messages = Messages(input.messages)
        self._newest = next((each for each in reversed(input.messages) if isinstance(each, ag.UserMessage)), None)

    async def events(self) -> AsyncGenerator[ag.BaseEvent]:
        message, after = self._newest, None
        if answers := interrupts.read_resume(self._input.resume or []):
            after = answers[0][0].after
            # Opening the turn comes first, because it proves that this is the caller's chat.
            turn = await self._chat.open(after=after)
            message = await self._answer(answers)
            # The agent may have gone on after the interrupt, and the user must not miss what it said.
            for missed in turn.ready if message else ():
                for made in self._messages.read(missed):
                    yield made
        elif not message:
            raise SurefootError("The run has no message from the user, and no resume. Send one of them.")
        if message:
            turn, after = await self._chat.open(*content_of(message), key=message.id), None
        async with contextlib.aclosing(self._follow(turn, after)) as following:
            async for made in following:
                yield made

    async def _answer(self, answers: list[tuple[InterruptId, Approval | str | None]]) -> ag.UserMessage | None:
        """Act on the answers to the interrupts, and return the message that must then be sent, if any."""
        chat, (id, answer) = self._chat, answers[0]
        message = self._newest if self._newest and self._newest.id != id.message else None
        for each, approval in answers:
            if each.kind == "approval" and not isinstance(approval, str):
                await interrupts.decide(chat, each, approval)
        if isinstance(answer, str):
            return _with_answer(message, id.ask, answer)
        if id.kind == "question" and not message:
            await chat.client.reject(chat.id, id.ask, by=chat.caller.name)
        return message

    async def _follow(self, turn: OpenTurn, waiting: str | None) -> AsyncGenerator[ag.BaseEvent]:
        """`waiting` is the id of the event that the turn continues from, if it has no new message."""
        last: ChatEvent | None = None
        async with contextlib.aclosing(turn.events()) as following:
            try:
                async with asyncio.timeout(WAIT_SECONDS if waiting else None):
                    last = await anext(following, None)
            except TimeoutError:
                last = ChatEvent(type="waiting", id=waiting or "")
            while last:
                for made in self._messages.read(last):
                    yield made
                if last.type in ("waiting", "question", "done"):
                    break
                last = await anext(following, None)
        for made in await self._interrupted(last) if last and last.type != "done" else [self._finished(last)]:
            yield made

    def _finished(self, done: ChatEvent | None) -> ag.BaseEvent:
        if done and done.status != "ok":
            code = done.reason if done.reason == "file" else done.status
            return ag.RunErrorEvent(message="The agent gave no answer.", code=code)
        result = done and done.answer
        return ag.RunFinishedEvent(thread_id=self._input.thread_id, run_id=self._input.run_id, result=result)

    async def _interrupted(self, last: ChatEvent) -> list[ag.BaseEvent]:
        """The last events of a turn that ended with a question or a wait."""
        thread, run = self._input.thread_id, self._input.run_id
        made: list[ag.BaseEvent] = []
        id = InterruptId(kind="wait", after=last.id, message=self._newest.id if self._newest else "")
        if last.type == "question":
            id = id.model_copy(update={"kind": "question", "ask": last.ask})
            text = {"type": "string", "minLength": 1}
            open = [ag.Interrupt(id=str(id), reason="input_required", message=last.text, response_schema=text)]
        elif asks := await interrupts.answerable_approvals(self._chat):
            id, open = id.model_copy(update={"count": len(asks)}), []
            for ask in asks:
                if is_own_call := ask.subject == "call" and ask.run == self._chat.id:
                    made += self._messages.call(ask.call or "", ask.tool or "", ask.arguments)
                open.append(interrupts.approval_interrupt(ask, id, is_own_call=is_own_call))
        else:
            open = [ag.Interrupt(id=str(id), reason="surefoot:waiting", message="The answer will come later.")]
        outcome = ag.RunFinishedInterruptOutcome(interrupts=open)
        return [*made, self._messages.snapshot(), ag.RunFinishedEvent(thread_id=thread, run_id=run, outcome=outcome)]


def _with_answer(message: ag.UserMessage | None, ask: str, answer: str) -> ag.UserMessage:
    """One message with the answer to a question and any new message. A client often sends the answer as both."""
    content = message.content if message else []
    parts: list[Json] = [ag.TextPart(text=content)] if isinstance(content, str) else list(content)
    first = ag.TextPart(text=answer)
    return ag.UserMessage(id=ask, content=[first, *(each for each in parts if each != first)])
