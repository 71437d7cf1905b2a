"""Splits a tool's docstring into its description and its arguments' descriptions, without losing any text."""

import re
from collections.abc import Collection, Mapping

import docstring_parser

_ARGUMENT_DOCS = re.compile(
    r"^(?:Args|Arguments|Parameters):[ \t]*\n(?:[ \t]+.*\n?)+"  # Google
    r"|^:(?:param|type) .*\n?(?:[ \t]+.*\n?)*",  # Sphinx
    re.MULTILINE,
)
_LONGEST_LINE = 2000


def argument_docs(doc: str) -> dict[str, str | None]:
    # The parser's time grows with the square of a line's length.
    if any(len(line) > _LONGEST_LINE for line in doc.splitlines()):
        return {}
    try:
        return {item.arg_name: item.description for item in docstring_parser.parse(doc).params}
    except Exception:  # Text that the parser cannot read stays in the description.
        return {}


def description_of(doc: str, properties: Mapping[str, object], hidden: Collection[str]) -> str:
    """The docstring without the lines that the schema's `properties` already hold, or that describe `hidden` names."""
    shown = {name: str(field.get("description", "")) for name, field in properties.items() if isinstance(field, dict)}

    def remainder(block: re.Match[str]) -> str:
        text = block[0]
        header, _, body = ("", "", text) if text.startswith(":") else text.partition("\n")
        indent = body[: len(body) - len(body.lstrip(" \t"))]
        entries = re.split(rf"^(?={indent}\S)", body, flags=re.MULTILINE)
        kept = "".join(entry for entry in entries if entry.strip() and not _is_redundant(entry, shown, hidden))
        return f"{header}\n{kept}" if header and kept else kept

    return re.sub(r"\n{3,}", "\n\n", _ARGUMENT_DOCS.sub(remainder, doc)).strip()


def _is_redundant(entry: str, shown: Mapping[str, str], hidden: Collection[str]) -> bool:
    match = re.fullmatch(r"\s*(?::(param|type) (?:[^:]* )?)?(\w+)\s*(?:\([^()]*\))?\s*:(.*)", entry, re.DOTALL)
    if match is None:
        return False
    field, name, text = match.groups()
    return field == "type" or name in hidden or " ".join(text.split()) in " ".join(shown.get(name, "").split())
