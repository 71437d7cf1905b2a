"""Turns a chat's events into AG-UI's, and keeps the list of messages that the client has built from them."""

from collections.abc import Iterator

from ag_ui import core as ag

from surefoot.client.chat.events import ChatEvent
from surefoot.core.base import Arguments, compact_json
from surefoot.core.errors import SurefootError
from surefoot.core.files import File


class Messages:
    """AG-UI has no event that takes text back, so a `reset` becomes a snapshot of all the other messages."""

    def __init__(self, messages: list[ag.Message]) -> None:
        self._messages = {each.id: each for each in messages}
        self._writing: ag.AssistantMessage | None = None

    def read(self, event: ChatEvent) -> Iterator[ag.BaseEvent]:
        if event.type == "text" and event.message:
            yield from self._text(event.message, event.text)
            return
        yield from self.end_text()
        if event.type == "reset" and event.message:
            yield from self._remove(event.message)
        elif event.type == "question":
            yield from self._text(f"question-{event.ask}", event.text)
            yield from self.end_text()
        elif event.type == "tool" and event.call and event.tool:
            yield from self.call(event.call, event.tool, {})
            if event.state != "running" and (id := f"{event.call}-result") not in self._messages:
                self._messages[id] = ag.ToolMessage(id=id, tool_call_id=event.call, content=event.state or "")
                yield ag.ToolCallResultEvent(message_id=id, tool_call_id=event.call, content=event.state or "")

    def call(self, id: str, tool: str, arguments: Arguments) -> Iterator[ag.BaseEvent]:
        """Announce a call, unless the client has it from before an interrupt."""
        if id not in self._messages:
            function = ag.FunctionCall(name=tool, arguments=compact_json(arguments))
            self._messages[id] = ag.AssistantMessage(id=id, tool_calls=[ag.ToolCall(id=id, function=function)])
            yield ag.ToolCallStartEvent(tool_call_id=id, tool_call_name=tool, parent_message_id=id)
            yield ag.ToolCallArgsEvent(tool_call_id=id, delta=function.arguments)
            yield ag.ToolCallEndEvent(tool_call_id=id)

    def end_text(self) -> Iterator[ag.BaseEvent]:
        if writing := self._writing:
            self._writing = None
            yield ag.TextMessageEndEvent(message_id=writing.id)

    def snapshot(self) -> ag.BaseEvent:
        return ag.MessagesSnapshotEvent(messages=list(self._messages.values()))

    def _text(self, id: str, text: str) -> Iterator[ag.BaseEvent]:
        if self._writing is None or self._writing.id != id:
            yield from self.end_text()
            yield from self._remove(id)  # A client that lost its connection has a part of the message.
            self._messages[id] = self._writing = ag.AssistantMessage(id=id)
            yield ag.TextMessageStartEvent(message_id=id, role="assistant")
        self._writing.content = (self._writing.content or "") + text
        yield ag.TextMessageContentEvent(message_id=id, delta=text)

    def _remove(self, id: str) -> Iterator[ag.BaseEvent]:
        if self._messages.pop(id, None):
            yield self.snapshot()


def content_of(message: ag.UserMessage) -> tuple[str, list[File]]:
    if isinstance(message.content, str):
        return message.content, []
    texts, files = list[str](), list[File]()
    for part in message.content:
        if isinstance(part, ag.TextPart):
            texts.append(part.text)
        elif isinstance(part.source, ag.DataSource):
            files.append(File.model_validate({"name": f"{part.type} {len(files) + 1}", "data": part.source.value}))
        else:
            raise SurefootError(f"The {part.type} is a reference, and Surefoot fetches none. Send it as `data`.")
    return "\n".join(texts), files
