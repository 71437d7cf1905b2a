"""Ranks tools against a text in any language, by BM25 over whole words and over their character n-grams.

Replaying a run computes this ranking again, so the result must never change: a different ranking needs a new value of
`AgentSpec.tool_selection`. For the same reason it uses no stemming library, and neither `\\w` nor the current Unicode
tables, which differ between versions of Python.
"""

import functools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from unicodedata import ucd_3_2_0

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Json

_K1, _B = 1.5, 0.75
_NAME_WEIGHT = 3
_GRAM = 4
_QUERY_CHARACTERS = 4000
_WORD_CHARACTERS = 40

# Chinese, Japanese and Korean, where one character can be a word.
_CJK = "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
# Thai, Lao, Myanmar and Khmer: alphabets with no spaces between words.
_UNSPACED = "\u0e01-\u0eff\u1000-\u1049\u1050-\u109f\u1780-\u17d3"
# The other alphabets, with their vowel signs and without their punctuation.
_SPACED = (
    "a-z\u00df-\u00f6\u00f8-\u02af\u0370-\u0588\u05d0-\u05f2\u0620-\u0669\u066e-\u06d3\u06d5-\u0963\u0966-\u0dff"
    "\u0f40-\u0fbc\u10a0-\u135f\u13a0-\u166c\u1e00-\u1fff\u2d00-\u2d7f"
)
_WORD = re.compile(f"[{_SPACED}]{{1,{_WORD_CHARACTERS}}}|[0-9]+|[{_CJK}]+|[{_UNSPACED}]+")
_IS_CJK, _IS_UNSPACED = re.compile(f"[{_CJK}]").match, re.compile(f"[{_UNSPACED}]").match
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Accents, and the optional vowel points of Hebrew and Arabic. People often type without them.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0655]")


def rank(definitions: Sequence[ToolDefinition], text: str) -> list[str]:
    """The names of the tools that match the text at all, best first. Tools that tie keep their order."""
    if len(text) > _QUERY_CHARACTERS:
        # Keep both ends, because users put their request after pasted material as often as before it.
        text = f"{text[: _QUERY_CHARACTERS // 2]} {text[-_QUERY_CHARACTERS // 2 :]}"
    wanted = {term for word in _words(text) for term in _terms(word)}
    documents = [_document(definition.name, _text_of(definition)) for definition in definitions]
    matches = {word: wanted.intersection(_terms(word)) for word in set().union(*(words for words, _ in documents))}
    counts: defaultdict[str, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    for position, (words, _) in enumerate(documents):
        for word, count in words.items():
            for term in matches[word]:
                counts[term][position] += count

    average_length = sum(length for _, length in documents) / max(len(definitions), 1) or 1
    damping = [_K1 * (1 - _B + _B * length / average_length) for _, length in documents]
    # Scores are integers, so that neither the order of the additions nor a platform's `log` can change a tie.
    scores = [0] * len(definitions)
    for holders in counts.values():
        rarity = math.ceil(10_000 * math.log((len(definitions) + 1) / (len(holders) + 0.5)))
        for position, count in holders.items():
            scores[position] += math.ceil(rarity * count / (count + damping[position]))
    order = sorted(range(len(definitions)), key=lambda position: -scores[position])
    return [definitions[position].name for position in order if scores[position]]


def _text_of(definition: ToolDefinition) -> str:
    return " ".join([definition.description, definition.returns or "", *_schema_texts(definition.parameters)])


def _schema_texts(schema: Json) -> Iterator[str]:
    """The names, descriptions and allowed values of the parameters, at any depth."""
    if isinstance(schema, list):
        for item in schema:
            yield from _schema_texts(item)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if isinstance(value, str):
                if keyword in ("description", "const"):
                    yield value
            elif keyword == "enum" and isinstance(value, list):
                yield from (item for item in value if isinstance(item, str))
            elif keyword == "properties" and isinstance(value, dict):
                yield from value
                yield from _schema_texts(list(value.values()))
            elif keyword not in ("required", "default", "examples"):
                yield from _schema_texts(value)


@functools.lru_cache(maxsize=4096)
def _document(name: str, text: str) -> tuple[Counter[str], int]:
    """How often each word occurs in a tool, and the tool's length in terms."""
    words = Counter(_words(name) * _NAME_WEIGHT + _words(text))
    return words, sum(len(_terms(word)) * count for word, count in words.items())


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = ucd_3_2_0.normalize("NFC", _ACCENTS.sub("", ucd_3_2_0.normalize("NFKD", text)))
    return _WORD.findall(_CAMEL_CASE.sub(" ", text).casefold())


@functools.lru_cache(maxsize=32_768)
def _terms(word: str) -> tuple[str, ...]:
    """N-grams match other forms of a word, the parts of a compound, and words that no space separates."""
    if _IS_CJK(word):
        return *word, *_grams(word, 2)
    if _IS_UNSPACED(word):
        return *_grams(word, 2), *_grams(word, 3)
    padded = f" {word} "
    return (padded,) if len(padded) <= _GRAM or "0" <= word[0] <= "9" else (padded, *_grams(padded, _GRAM))


def _grams(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(len(text) - size + 1)]
