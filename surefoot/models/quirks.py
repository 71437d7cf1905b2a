"""Quirks: requirements that some servers add to the API that they imitate, and that other servers may refuse.

The model's name gives the first guess. A gateway can give a model any name, so the guess is corrected from the server's
error.
"""

import re
from enum import Enum, auto


class Quirk(Enum):
    REASONING_IN_EVERY_REPLY = auto()
    """DeepSeek and Kimi refuse an assistant message that has no reasoning, such as one that another model wrote."""
    SIGNED_CALLS = auto()
    """Gemini refuses a tool call that has no thought signature."""
    NINE_CHARACTER_IDS = auto()
    """Mistral takes only call ids of nine letters and digits."""
    PLAIN_PROPERTY_NAMES = auto()
    """Claude takes only ASCII letters, digits and `_.-` in the name of a tool's parameter."""


# Some of the servers that want reasoning refuse an empty string.
NO_REASONING = " "
# Google documents this value for calls that Gemini did not make.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}

_FAMILIES = {
    Quirk.REASONING_IN_EVERY_REPLY: "deepseek|kimi",
    Quirk.SIGNED_CALLS: "gemini",
    Quirk.NINE_CHARACTER_IDS: "(mi|mini|magi|dev|code)stral|[mp]ixtral",
    Quirk.PLAIN_PROPERTY_NAMES: "claude",
}
_DEMANDS = {
    Quirk.REASONING_IN_EVERY_REPLY: (
        r"(reasoning|thinking).{0,60}must be passed back|missing \W?reasoning_content|reasoning_content\W? is missing"
    ),
    Quirk.SIGNED_CALLS: "missing (an? )?.?thought.?signature",
    Quirk.NINE_CHARACTER_IDS: r"tool.call.id.{0,120}length (of )?9",
    Quirk.PLAIN_PROPERTY_NAMES: "property keys should match",
}
# The same models are also hosted by servers that refuse any field which they do not know.
_ADDED_FIELDS = {Quirk.REASONING_IN_EVERY_REPLY: "reasoning_content", Quirk.SIGNED_CALLS: "extra_content"}
_UNKNOWN_FIELD = re.compile(r"unsupported|unknown|unrecognized|unexpected|not (permitted|allowed|supported)", re.I)


def expected(model: str) -> frozenset[Quirk]:
    return frozenset(quirk for quirk, family in _FAMILIES.items() if re.search(family, model, re.I))


def corrected(quirks: frozenset[Quirk], error: str) -> frozenset[Quirk]:
    """Add the quirks that the server's error asks for, and remove the quirks whose field the error refuses."""
    demanded = {quirk for quirk, demand in _DEMANDS.items() if re.search(demand, error, re.I)}
    refused = {quirk for quirk, field in _ADDED_FIELDS.items() if field in error and _UNKNOWN_FIELD.search(error)}
    return (quirks - refused) | demanded
