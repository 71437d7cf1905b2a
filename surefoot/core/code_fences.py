"""Models often wrap JSON in a Markdown code block, even when they are asked for plain JSON."""

import re

_OPENING = re.compile(r"```\w*")


def strip_code_fence(text: str) -> str:
    """The content of the code block, or the text itself if it is not a block. The closing fence may be missing."""
    opening = _OPENING.match(text)
    return text[opening.end() :].removesuffix("```").strip() if opening else text
