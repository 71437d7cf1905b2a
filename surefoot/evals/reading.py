"""Loads the suite that SUITE names: a ready-made agent, FILE.yaml or FILE.py[:NAME]."""

from importlib.util import find_spec
from pathlib import Path

from pydantic import ValidationError

from surefoot.authoring.family import family_of
from surefoot.core.base import Json
from surefoot.core.errors import DefinitionError
from surefoot.evals.suite import WRITES, Suite
from surefoot.evals.suite_checks import check, mistakes
from surefoot.runtime import loading
from surefoot.runtime.agent_files.document import Document
from surefoot.runtime.agent_files.syntax import Source
from surefoot.runtime.loading import READY_MADE


def load(spec: str) -> Suite:
    if spec.lower().endswith((".yaml", ".yml")):
        return _from_yaml(spec)
    place, _, attribute = (spec, "", "suite") if spec.lower().endswith(".py") else spec.rpartition(":")
    if spec in READY_MADE and find_spec(name := f"surefoot.agents.{spec.replace('-', '_')}.suite"):
        module, attribute = loading.load_module(name), "suite"
    elif place.lower().endswith(".py") and Path(place).expanduser().is_file():
        module = loading.load_file(place)
    else:
        raise DefinitionError(
            f"There is no suite {spec!r}. Give a .yaml or .py file, or a ready-made agent ({', '.join(READY_MADE)})."
        )
    suite = getattr(module, attribute, None)
    if not isinstance(suite, Suite):
        raise DefinitionError(f"{spec} has no suite. Add one at its top level: {attribute} = Suite(agent=..., ...).")
    check(suite, family_of(suite.agent))
    return suite


def document(path: Path, shown: str) -> Document:
    schema = Suite.model_json_schema()
    schema["required"].remove("writes")  # A missing `writes` gets a longer message, WRITES.
    try:
        source = Source(path, shown)
    except DefinitionError as error:
        if "The file is empty" in str(error):
            raise DefinitionError(f"{shown} is empty. A suite needs `agent`, `writes` and `cases`.") from None
        raise
    return Document(source, schema, lambda _: {})


def _from_yaml(spec: str) -> Suite:
    path = Path(spec).expanduser()
    read, folder = document(path, spec), path.absolute().parent
    if "writes" not in read.data:
        raise read.error((), WRITES)
    try:
        agent = _agent(read.data["agent"], folder)
    except DefinitionError as error:
        raise read.error(("agent",), str(error)) from None
    try:
        suite = Suite.model_validate(
            read.data | {"agent": agent}, context=lambda reference: loading.load_reference(folder, reference)
        )
    except ValidationError as error:
        # A union gives an error for each member. The deepest error is for the member that the user meant.
        worst = max(
            error.errors(), key=lambda each: (len(_within(read.data, each["loc"])), each["type"] == "value_error")
        )
        message = "It is blank" if worst["type"] == "string_pattern_mismatch" else worst["msg"]
        raise read.error(_within(read.data, worst["loc"]), message.removeprefix("Value error, ")) from None
    for keys, message in mistakes(suite, family_of(suite.agent)):
        raise read.error(keys, message)
    return suite


def _agent(spec: str, folder: Path) -> object:
    if spec.lower().endswith((".py", ".yaml", ".yml")):
        return loading.load_agent(str(folder / Path(spec).expanduser()))
    return loading.load_reference(folder, spec) if ":" in spec else loading.load_agent(spec)


def _within(data: Json, location: tuple[int | str, ...]) -> tuple[int | str, ...]:
    """The location without the names of union members, which the file does not have."""
    keys = []
    key: Json
    for key in location:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            keys.append(key)
            data = data[key]
    return tuple(keys)
