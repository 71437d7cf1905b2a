"""Models put JSON in a Markdown code block, though nobody asked for one."""

import re

_OPENING = re.compile(r"```\w*")


def strip_code_fence(text: str) -> str:
    """What is inside the block, if the text is one. Its closing fence may be missing."""
    opening = _OPENING.match(text)
    return text[opening.end() :].removesuffix("```").strip() if opening else text
