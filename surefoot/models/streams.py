"""Joins the events of a stream into the body of a whole response, so that one parser reads both."""

from abc import ABC, abstractmethod

from surefoot.core.base import Json

# Each event holds the next piece of these fields. For any other field, the latest value counts.
_GROWING = {
    "arguments",
    "content",
    "partial_json",
    "reasoning",
    "reasoning_content",
    "refusal",
    "summary",
    "text",
    "thinking",
}
# Chat Completions ends a stream with this line, which is not JSON.
DONE = "[DONE]"


class Assembler(ABC):
    """Builds the body of one response. Any field of an event may be missing or have the wrong type."""

    @abstractmethod
    def add(self, event: dict[str, Json]) -> str:
        """Take the next event. Returns what it adds to the reply's text."""

    @abstractmethod
    def body(self, saw_done: bool) -> dict[str, Json] | None:
        """None if the stream has not reached its end."""


def merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
    """Add an event's fields to those received so far. An empty value never replaces an earlier one."""
    for name, value in delta.items():
        earlier = whole.get(name)
        if name in _GROWING and isinstance(earlier, str) and isinstance(value, str):
            whole[name] = concatenated(earlier, value)
        elif earlier and isinstance(earlier, dict) and isinstance(value, dict):
            merge(earlier, value)
        elif value or earlier is None:
            whole[name] = value


def concatenated(start: str, rest: str) -> str:
    """A server written in JavaScript may split an emoji into two surrogates, which this joins again."""
    if not ends_in_half_a_character(start):
        return start + rest
    return (start + rest).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def ends_in_half_a_character(text: str) -> bool:
    return "\ud800" <= text[-1:] <= "\udbff"
