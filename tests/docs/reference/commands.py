"""Each command with its arguments and options, from the real parser."""

import inspect
import re

import typer

from surefoot.cli import app
from tests.docs.reference.markdown import UNDESCRIBED, code, prose, table


def page():
    root = typer.main.get_command(app.build([name for section in app.SECTIONS.values() for name in section]))
    yield "# Commands"
    yield "`surefoot COMMAND --help` prints the same. In a clone, `python starter.py` is the same as `surefoot`."
    for title, names in app.SECTIONS.items():
        yield f"## {title}"
        for name in names:
            yield from _command(f"surefoot {name}", root.commands[name])


def _command(name, command):
    if below := getattr(command, "commands", None):
        yield from (part for word, each in below.items() for part in _command(f"{name} {word}", each))
        return
    context = typer.Context(command)
    usage = re.sub("[{}]", "", " ".join(command.collect_usage_pieces(context)))
    yield f"### {name}"
    yield f"```text\n{name} {usage}\n```"
    yield prose(inspect.cleandoc(command.help or UNDESCRIBED).replace("\b\n", ""))
    records = filter(None, (each.get_help_record(context) for each in command.params))
    yield table(
        ("Takes", "Meaning"),
        [
            (code(re.sub(r" <(str|path|crash)>$", "", form).replace("|", " or ")), prose(meaning))
            for form, meaning in records
        ],
    )
