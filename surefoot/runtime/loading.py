"""Loads the agent that a command's AGENT names: a ready-made name, FILE.yaml, FILE.py[:NAME] or MODULE:NAME."""

import contextlib
import difflib
import functools
import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from surefoot.authoring.agent import Agent
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.core.names import AGENT_FILES, AGENT_NAME
from surefoot.environment import user_files
from surefoot.environment.redaction import redact

if TYPE_CHECKING:
    from surefoot.runtime.agent_files.building import Files

_MAX_SOURCE_BYTES = 20_000_000
READY_MADE = ("ops", "refund", "invoice", "calendar", "incident", "report", "price-watch", "research")
_FORMS = f"Give a .py or .yaml file, MODULE:ATTRIBUTE, or a ready-made agent ({', '.join(READY_MADE)})."
_folders: set[Path] = set()
# Unlike `Path.is_file`, this never raises, even for a name that is too long.
_is_file = os.path.isfile


def is_name(spec: str) -> bool:
    """Whether this is an agent's name, and not a file or module."""
    return bool(AGENT_NAME.fullmatch(spec)) and not spec.lower().endswith(AGENT_FILES)


def load_agent(spec: str | Path) -> Agent:
    """Load an agent as the commands do. From a file, this is the variable `agent` or `guard`, or its only one."""
    found = _agents(str(spec), _yaml_files)
    if usual := found.get("agent") or found.get("guard"):
        return usual
    if len(set(found.values())) > 1:
        raise DefinitionError(
            f"{spec} has several agents: {', '.join(found)}. Choose one, as in {spec}:{next(iter(found))}."
        )
    return next(iter(found.values()))


def load_all(*specs: str) -> list[Agent]:
    """Every agent that the specs hold, each once."""
    files = functools.cache(_yaml_files)
    return list(dict.fromkeys(agent for spec in specs for agent in _agents(spec, files).values()))


def _yaml_files() -> "Files":
    from surefoot.runtime.agent_files.building import Files

    return Files(load_reference)


def _agents(spec: str, files: "Callable[[], Files]") -> dict[str, Agent]:
    if spec in READY_MADE:
        spec = f"surefoot.agents.{spec.replace('-', '_')}:agent"
    if spec.lower().endswith((".yaml", ".yml")):
        return {"agent": files().agent(spec)}
    place, _, attribute = (spec, "", "") if spec.lower().endswith(".py") else spec.rpartition(":")
    if place.lower().endswith(".py"):
        module = load_file(place)
    elif attribute and all(part.isidentifier() for part in place.split(".")):
        module = load_module(place)
    else:
        near = [f"{spec}.py", f"{spec}.yaml", f"{spec}.yml", str(Path(spec, "agent.py"))]
        near = [path for path in near if _is_file(path)] or difflib.get_close_matches(spec, READY_MADE, n=1)
        raise DefinitionError(
            f"There is no agent's code at {spec!r}. {_FORMS}" + (f" Did you mean {near[0]}?" if near else "")
        )
    found = {name: value for name, value in vars(module).items() if isinstance(value, Agent)}
    if attribute:
        with _user_code_errors(place):
            value = getattr(module, attribute, None)
        if isinstance(value, Agent):
            return {attribute: value}
        fault = f"has no {attribute!r}" if value is None else f"has {attribute!r}, but it is a {type(value).__name__}"
        raise DefinitionError(f"{place} {fault}. Its agents are: {', '.join(found) or 'none'}.")
    if not found:
        raise DefinitionError(f'{place} has no agent. Add one at its top level: agent = Agent("NAME", tools=[...]).')
    return found


def load_reference(folder: Path, reference: str) -> object:
    """Import MODULE:NAME or FILE.py:NAME for a YAML file: from the file's folder, or else from installed packages."""
    place, _, attribute = reference.rpartition(":")
    is_file = place.lower().endswith(".py")
    if not attribute.isidentifier() or not (is_file or all(part.isidentifier() for part in place.split("."))):
        raise DefinitionError(f"{reference!r} is not MODULE:NAME. Write it as in mytools:send_mail.")
    stem = folder.joinpath(*place.split("."))
    files = [folder / Path(place).expanduser()] if is_file else [stem.with_suffix(".py"), stem / "__init__.py"]
    if file := next(filter(_is_file, files), None):
        _add_to_path(folder, place.partition(".")[0])
        module = load_file(str(file))
    elif is_file:
        raise DefinitionError(f"There is no file {files[0]}.")
    elif _origin(place.partition(".")[0]):
        module = load_module(place)
    else:
        near = difflib.get_close_matches(place, [path.stem for path in folder.glob("*.py")], n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise DefinitionError(f"There is no module {place!r} in {folder}, or installed.{hint}")
    if not hasattr(module, attribute):
        near = difflib.get_close_matches(attribute, dir(module), n=1)
        raise DefinitionError(f"{place} has no {attribute!r}." + (f" Did you mean {near[0]}?" if near else ""))
    return getattr(module, attribute)


def load_module(name: str) -> ModuleType:
    top = name.partition(".")[0]
    with _user_code_errors(name):
        if not _origin(top):
            _add_to_path(Path.cwd(), top)
        return importlib.import_module(name)


def load_file(place: str) -> ModuleType:
    path = Path(place).expanduser()
    try:
        source, path = user_files.read(path, _MAX_SOURCE_BYTES), path.resolve()
    except user_files.TooLarge as error:
        raise DefinitionError(f"{place} {error} for a Python file. Move its data into another file.") from None
    except OSError as error:
        raise DefinitionError(f"Cannot read {place}: {error.strerror}. {_FORMS}") from None
    if b"\0" in source:
        raise DefinitionError(f"{place} holds NUL bytes, as UTF-16 does. Python cannot read that: save it as UTF-8.")
    with _user_code_errors(place, path):
        _add_to_path(path.parent, path.stem)
        if name := _name_in_package(path):
            return importlib.import_module(name)
        # Use the file's own module name if that is free, so that a module which imports it gets the same classes.
        name = (
            path.stem if _origin(path.stem) == path else f"_agent_{uuid.uuid5(uuid.NAMESPACE_URL, path.as_uri()).hex}"
        )
        if name not in sys.modules:
            spec = importlib.util.spec_from_loader(name, None, origin=str(path))
            assert spec is not None
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            module.__file__ = str(path)
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _name_in_package(path: Path) -> str | None:
    """The dotted name of a file in a package, which its relative imports need."""
    top = path
    while _is_file(top.parent / "__init__.py") and top.parent.name.isidentifier():
        top = top.parent
    if top == path or not path.stem.isidentifier():
        return None
    if not _origin(top.name):
        _add_to_path(top.parent, top.name)
    parts = path.with_suffix("").relative_to(top.parent).parts
    return ".".join(parts).removesuffix(".__init__") if _origin(top.name) == top / "__init__.py" else None


def _add_to_path(folder: Path, name: str) -> None:
    """Add the folder to `sys.path`, without letting a file such as `email.py` shadow the installed module."""
    here = {entry.stem for entry in [*folder.glob("*.py"), *(init.parent for init in folder.glob("*/__init__.py"))]}
    others = _folders - {folder}
    # Two agents' folders may each have a `tools.py`. Forget the first one, so that the second agent imports its own.
    theirs = {top for top in here if (origin := _origin(top)) and _folder_of(origin) in others}
    for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] in theirs]:
        del sys.modules[loaded]
    origin = _origin(name)
    taken = origin is not None and _folder_of(origin) not in (folder, *others)
    if taken or here & sys.stdlib_module_names:
        rivals = [entry for entry in sys.path if Path(entry) in others] if theirs else []
        sys.path[:] = [*(entry for entry in sys.path if entry not in rivals), str(folder), *rivals]
    else:
        sys.path.insert(0, str(folder))
    _folders.add(folder)
    importlib.invalidate_caches()


def _origin(name: str) -> Path | None:
    """The file that `import name` gives or would give."""
    if not name.isidentifier():
        return None
    if module := sys.modules.get(name):
        return Path(getattr(module, "__file__", None) or "built-in").resolve()
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _folder_of(origin: Path) -> Path:
    return origin.parent.parent if origin.name == "__init__.py" else origin.parent


@contextlib.contextmanager
def _user_code_errors(place: str, path: Path | None = None) -> Iterator[None]:
    """Turn any error from the user's code into one message, which names the user's file and line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        message = str(error) if isinstance(error, SurefootError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno))
            message = f"{type(error).__name__}: {error.msg}"
        elif isinstance(error, SystemExit):
            message = f"It exits ({error.code}) on import. Put a script's work under `if __name__ == '__main__':`."
        own = [(file, line) for file, line in lines if Path(file) == path or _is_users(file)]
        where = f"{place if Path(own[-1][0]) == path else own[-1][0]}:{own[-1][1] or 1}" if own else place
        raise DefinitionError(redact(f"{where}: {message.removesuffix(': ')}")) from error


def _is_users(file: str) -> bool:
    ours = Path(__file__).parent.parent
    libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    roots = [*libraries, ours, *(Path(root, "activities") for root in sys.modules["surefoot"].__path__)]
    return not file.startswith("<") and not any(Path(file).is_relative_to(root) for root in roots)
