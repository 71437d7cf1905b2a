"""The ranking of 0.1, for its runs and for `tool_selection="shortlist"`. Replay needs it unchanged."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from surefoot.core.agent_spec import ToolDefinition

_WORD = re.compile(
    r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[\u2e80-\u9fff\uac00-\ud7af]|[^\W\d_a-zA-Z\u2e80-\u9fff\uac00-\ud7af]+"
)
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|s|e)$")


def rank(definitions: Sequence[ToolDefinition], text: str) -> list[str]:
    """The names of the tools that share a word with the text, best first. A word in a name counts three times."""
    wanted = _words(text[:4000])
    named = {definition.name: _words(definition.name) & wanted for definition in definitions}
    described = {
        definition.name: named[definition.name]
        | (wanted & _words(f"{definition.description} {' '.join(definition.parameters.get('properties', ()))}"))
        for definition in definitions
    }
    holders = Counter(word for words in described.values() for word in words)
    scores = {
        name: sum(
            math.log(1 + len(definitions) / holders[word]) * (3 if word in named[name] else 1) for word in sorted(words)
        )
        for name, words in described.items()
    }
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])


def _words(text: str) -> set[str]:
    return {_ENDING.sub("", word.casefold()) for word in _WORD.findall(text)}
