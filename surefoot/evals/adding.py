"""`surefoot eval add`: turns a run into a case, and appends the case to a YAML suite."""

import re
import shutil
import tempfile
import textwrap
from pathlib import Path

import yaml

from surefoot.client.client import Client, internals
from surefoot.core import entries as e
from surefoot.core.asks import StoredAsk
from surefoot.core.base import Json
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.environment import user_files
from surefoot.evals.observation import Observation, ran, read_family
from surefoot.evals.reading import document
from surefoot.evals.suite import ANSWER_KEYS
from surefoot.runtime.agent_files.syntax import Source


async def case_from(client: Client, run: str) -> dict[str, Json]:
    with internals(client).rpc_errors():
        readings = await read_family(client, run)
    own = readings[0]
    seen, request = Observation(internals(client).view(own), readings), own.state.request
    if own.open and seen.status != "asleep":
        raise SurefootError(
            f"The run {run!r} has not ended, so it has no outcome to expect. Answer or cancel it first."
        )
    case: dict[str, Json] = {"name": textwrap.shorten(request.goal, 70, placeholder="...")}
    case |= request.model_dump(include={"goal", "input", "user", "tenant", "role"}, exclude_none=True)
    case |= {"environment": seen.run.environment} if seen.run.environment else {}
    if messages := [entry.text for entry in own.entries if isinstance(entry, e.Messaged)]:
        case["messages"] = messages
    answered = []
    for reading in readings:
        asks = {entry.ask.id: entry.ask for entry in reading.entries if isinstance(entry, e.Asked)}
        answered += [
            (each, asks[each.ask]) for each in reading.entries if isinstance(each, e.Answered) and each.ask in asks
        ]
    for answer, ask in sorted(answered, key=lambda pair: pair[0].at):
        if (line := _scripted_answer(ask, answer)) is not None:
            case.setdefault(ANSWER_KEYS[ask.kind], []).append(line)
    if any(isinstance(entry, e.RollbackAsked) and entry.token for entry in own.entries):
        case["rollback"] = True
    expect: dict[str, Json] = {"status": seen.status}
    expect |= {"stop_reason": seen.run.stop_reason} if seen.run.stop_reason else {}
    expect["calls"] = [call.tool for call in seen.calls() if ran(call) and not call.by_engine]
    return case | {"expect": expect}


def _scripted_answer(ask: StoredAsk, answer: e.Answered) -> Json:
    if answer.verdict == "withdrawn":
        return None
    if ask.kind == "question":
        return answer.text if answer.verdict == "answered" else None
    if ask.kind == "resolution":
        return answer.verdict if answer.verdict in ("happened", "not_happened") else None
    if answer.verdict != "approved":
        return {"reject": answer.text} if answer.text and ask.kind == "approval" else "reject"
    edit = {name: value for name, value in (answer.arguments or {}).items() if ask.arguments.get(name) != value}
    return {"edit": edit} if edit else "approve"


def as_yaml(case: dict[str, Json]) -> str:
    text = yaml.safe_dump([case], sort_keys=False, allow_unicode=True, width=1_000_000)
    return text.replace("${", "$${")


def append(path: Path, case: dict[str, Json]) -> str:
    """Add the case after the last one, and change no other byte. Returns the name that the case got."""
    before = document(path, str(path)).data
    names, name = [each["name"] for each in before["cases"]], case["name"]
    name = next(each for each in (name, *(f"{name} ({n})" for n in range(2, len(names) + 3))) if each not in names)
    source, data = Source(path, str(path)), path.read_bytes()
    cases = next((value for key, value in source.root.value if key.value == "cases"), None)
    by_hand = DefinitionError(f"A case cannot be added to {path} safely. Leave out SUITE, and paste what is printed.")
    if cases is None or cases.flow_style or user_files.byte_order_mark(data) not in (None, "utf-8"):
        raise by_hand
    lines = data.splitlines(keepends=True)
    ending = b"\r\n" if b"\r\n" in data else b"\n"
    at = min(cases.end_mark.line, len(lines))
    # Insert above blank lines and unindented comments, which belong to the next key.
    while at < len(lines) and re.match(rb"#|\s*$", lines[at - 1]):
        at -= 1
    head = b"".join(lines[:at])
    added = textwrap.indent(as_yaml(case | {"name": name}), " " * cases.start_mark.column).encode()
    changed = (
        head + (b"" if head.endswith((b"\n", b"\r")) else ending) + added.replace(b"\n", ending) + b"".join(lines[at:])
    )
    try:
        with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(changed)
            after = document(draft, str(path)).data
            if after | {"cases": after["cases"][:-1]} != before or after["cases"][-1]["goal"] != case["goal"]:
                raise by_hand
            shutil.copymode(path, draft)
            draft.replace(path.resolve())
    except DefinitionError:
        raise by_hand from None
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror}.") from None
    return str(name)
