"""Prints JSON values for people to read."""

from typing import Any

from rich.cells import cell_len

from surefoot.cli.screen import Part, Screen
from surefoot.cli.text import one_line, to_json

_WIDEST_LABEL = 20
_NARROWEST_VALUE = 30


def print_value(screen: Screen, value: Any, indent: int = 2, bullet: str = "") -> None:
    """Print objects as labelled fields, and lists as bullets. `bullet` goes before the first line."""
    lead: list[Part] = [screen.mark(bullet)] if bullet else []
    if _is_flat(value):
        screen.say(*lead, _plain(value), indent=indent, hang=len(bullet))
    elif isinstance(value, list):
        if bullet:
            screen.say(*lead, indent=indent)
        for item in value:
            print_value(screen, item, indent + len(bullet), "• ")
    else:
        _fields(screen, value, indent, lead, len(bullet))


def print_arguments(screen: Screen, values: dict[str, Any], indent: int) -> None:
    """Print every argument in full, as JSON, so that an approver can tell "7" from 7."""
    for name, value in values.items():
        label = (f"{to_json(name)[1:-1]}: ", "cyan")
        if isinstance(value, str) and "\n" in value:
            screen.verbatim(label, indent=indent)
            # The bar at the left stops a line of the value from looking like another argument.
            for line in value.split("\n"):
                screen.verbatim(screen.mark("│ "), line, indent=indent + 2)
        elif isinstance(value, dict | list) and indent + len(name) + len(to_json(value)) + 2 > screen.width:
            screen.verbatim(label, to_json(value, indent=2).replace("\n", "\n" + " " * indent), indent=indent)
        else:
            screen.verbatim(label, to_json(value), indent=indent)


def _fields(screen: Screen, fields: dict[str, Any], indent: int, lead: list[Part], inset: int) -> None:
    labels = {key: one_line(key).replace("_", " ") + ":" for key in fields}
    sizes = [cell_len(labels[key]) for key, value in fields.items() if _is_flat(value)]
    column = max((size for size in sizes if size <= _WIDEST_LABEL), default=0) + 1
    if screen.width - indent - inset - column < _NARROWEST_VALUE:
        column = 0
    for key, value in fields.items():
        label = (labels[key], "cyan")
        if _is_flat(value):
            gap = " " * max(column - cell_len(labels[key]), 1)
            screen.say(*lead, label, gap, _plain(value), indent=indent, hang=inset + (column or 2))
        else:
            screen.say(*lead, label, indent=indent, hang=inset)
            print_value(screen, value, indent + inset + 2)
        lead = [" " * inset]


def _is_flat(value: Any) -> bool:
    return not (isinstance(value, dict | list) and value)


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "(none)" if value in (None, "", [], {}) else str(value)
