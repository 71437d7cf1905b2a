"""Typing mistakes that YAML accepts in silence, or reports as something else.

These files can hold secrets, so no message here quotes a value.
"""

import re
import unicodedata
from collections.abc import Iterator

import yaml

# Chinese and Japanese keyboards, word processors and web pages produce these in place of YAML's punctuation.
_LOOKALIKES = {
    "a comma": "\uff0c\u3001\uff64\u060c\uff1b",
    "a colon and a space": "\uff1a",
    "a square bracket": "\uff3b\uff3d\u3010\u3011",
    "a brace": "\uff5b\uff5d",
    "a straight quote": "\u201c\u201d\u201e\u2018\u2019\uff02\uff07",
    "a hyphen": "\u2010\u2011\u2013\u2014\u2212\uff0d\u2022",
    "an ordinary space": "\xa0\u2002\u2003\u2007\u2009\u202f\u3000",
    "": "\u200b\u200e\u200f\u2060\ufeff",
}
_MEANT = {char: meant for meant, chars in _LOOKALIKES.items() for char in chars}
# An apostrophe or a dash between two letters belongs to its word, as in a surname.
_LOOKALIKE = re.compile(rf"(?!(?<=\w)[\u2019\u2010-\u2014]\w)[{''.join(_MEANT)}]")
_COMMENT = re.compile(r"(?P<before>[ \t]*)#(?P<after>[^\n]*)")
_PROSE_KEY = re.compile(r"(instructions|description|goal):\s*$")
_APPROVER_KEY = re.compile(r"\bapprover:\s*$")
_NUMBER_ON_NEXT_LINE = re.compile(r"[ \t]*\n +#\d")
_NOT_TEXT = re.compile(r"[\d._+-]+[a-z]{0,2}|true|false|yes|no|on|off", re.IGNORECASE)
_CUT = (
    "YAML takes '#' and the rest of the line for a comment, and leaves it out of the value. "
    "If it is part of the value, put quotes around the value. "
    "If it is a comment, put two spaces before '#' and one after."
)


def warnings(root: yaml.Node | None, text: str) -> list[tuple[int, str]]:
    """Lines that are valid YAML, but probably do not mean what their author meant. `root` was composed from `text`."""
    found = set()
    for node, in_brackets in _unquoted_scalars(root):
        line = node.end_mark.line + 1
        if _is_cut_at_hash(node, text):
            found.add((line, _CUT))
        if " " in node.value and _NUMBER_ON_NEXT_LINE.match(text, node.end_mark.index):
            found.add((line + 1, _CUT))
        if "," in node.value and _APPROVER_KEY.search(text, max(node.start_mark.index - 40, 0), node.start_mark.index):
            found.add((line, "This names one role, with a comma in it. Write several in brackets, as [hr, security]."))
        if in_brackets and (comma := next((char for char in node.value if _MEANT.get(char) == "a comma"), None)):
            found.add((line, f"{_named(comma)} does not separate items. Type a comma, or put quotes around the item."))
    return sorted(found)


def name_problem(name: str) -> str | None:
    """What is wrong with a name, such as a role, that was typed without quotes."""
    if not (found := _LOOKALIKE.search(name)):
        return None
    return f"A name has {_named(found[0])}. {_remedy(found[0])} If it is part of the name, put quotes around the name."


def lookalike_hint(text: str, first: int, last: int) -> str:
    """A sentence to add to an error, if these lines have a look-alike of YAML punctuation, such as a curly quote."""
    for number, line in reversed(list(enumerate(text.split("\n"), 1))[max(first - 1, 0) : last]):
        if found := _LOOKALIKE.search(re.sub(r"(^|[ \t])#.*", "", line)):
            return f" Line {number} has {_named(found[0])}, which YAML reads as text. {_remedy(found[0])}"
    return ""


def _is_cut_at_hash(node: yaml.ScalarNode, text: str) -> bool:
    """Whether the comment after this value looks like more of the value, as in `order #1001` or `press # to go on`."""
    if not (comment := _COMMENT.match(text, node.end_mark.index)) or _NOT_TEXT.fullmatch(node.value):
        return False
    if comment["after"][:1].strip(" \t#"):
        return True
    start = node.start_mark.index
    is_prose = " " in node.value or not node.value.isascii() or _PROSE_KEY.search(text, max(start - 40, 0), start)
    mid_sentence = bool(is_prose) and not node.value.endswith((".", "!", "?", "\u3002"))
    return comment["before"] == " " and (mid_sentence or comment["after"].strip()[:1].isdigit())


def _unquoted_scalars(root: yaml.Node | None) -> Iterator[tuple[yaml.ScalarNode, bool]]:
    """Each value without quotes, and whether it is within brackets or braces. An alias is visited once."""
    waiting, seen = [(root, False)], set()
    while waiting:
        node, in_brackets = waiting.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.ScalarNode) and node.style is None:
            yield node, in_brackets
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(item, bool(node.flow_style)) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            waiting += [(value, bool(node.flow_style)) for _, value in node.value]


def _named(char: str) -> str:
    return f"U+{ord(char):04X} ({unicodedata.name(char).lower()})"


def _remedy(char: str) -> str:
    return f"Type {_MEANT[char]} in its place." if _MEANT[char] else "Delete it."
