"""Loads the suite that SUITE names, and finds the mistakes in it that its types cannot show.

SUITE is a ready-made agent, FILE.yaml or FILE.py[:NAME]. Without the checks, a misspelt tool in `never` would pass.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from surefoot.authoring.agent import Agent, spec_of
from surefoot.authoring.family import family_of, has_deferred_tools, tools_of
from surefoot.client.requests import checked_request
from surefoot.core.built_ins import built_ins
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.evals.callbacks import OFFERED, name_of, wanted
from surefoot.evals.faults import applies_to
from surefoot.evals.suite import WRITES, Case, Earlier, Expect, Suite, as_calls, scripts_of
from surefoot.mcp.checks import Keys, nearest
from surefoot.mcp.settings import path_in
from surefoot.runtime import loading
from surefoot.runtime.agent_files.document import Document
from surefoot.runtime.agent_files.syntax import Source
from surefoot.runtime.loading import READY_MADE

Mistakes: TypeAlias = Iterator[tuple[Keys, str]]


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
    schema["required"].remove("writes")  # `_from_yaml` checks for it, with a message that explains the choice.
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
            error.errors(), key=lambda each: (len(path_in(read.data, each["loc"])), each["type"] == "value_error")
        )
        message = "It is blank" if worst["type"] == "string_pattern_mismatch" else worst["msg"]
        raise read.error(path_in(read.data, worst["loc"]), message.removeprefix("Value error, ")) from None
    for keys, message in _Checker(suite, family_of(suite.agent)).mistakes():
        raise read.error(keys, message)
    return suite


def _agent(spec: str, folder: Path) -> object:
    if spec.lower().endswith((".py", ".yaml", ".yml")):
        return loading.load_agent(str(folder / Path(spec).expanduser()))
    return loading.load_reference(folder, spec) if ":" in spec else loading.load_agent(spec)


def check(suite: Suite, family: Sequence[Agent]) -> None:
    for keys, message in _Checker(suite, family).mistakes():
        case = f"Case {suite.cases[int(keys[1])].name!r}: " if keys[0] == "cases" else ""
        raise DefinitionError(f"{case}{'.'.join(map(str, keys[2:] if case else keys))}: {message}")


class _Checker:
    def __init__(self, suite: Suite, family: Sequence[Agent]) -> None:
        self._suite = suite
        self._agents = [agent.name for agent in family]
        self._tools = tools_of(family)
        self._writes = [name for name, tool in self._tools.items() if tool.policy.writes]
        actions = {name for agent in family for name in built_ins(spec_of(agent))}
        self._names = [*self._tools, *sorted(actions - {"final_answer", "give_up"})]
        # An MCP server's tools are known only on a worker, so each trial checks the suite again there.
        self._all_tools_known = not has_deferred_tools(family)

    def mistakes(self) -> Mistakes:
        suite = self._suite
        yield from self._world((), suite)
        for index, case in enumerate(suite.cases):
            if case.name in (other.name for other in suite.cases[:index]):
                yield ("cases", index, "name"), "Another case has this name. Rename one."
            yield from self._case(("cases", index), case)
        expects = [expect for case in suite.cases for expect in (case.expect, case.faulty) if expect]
        scorers = list(dict.fromkeys(name_of(scorer) for expect in expects for scorer in expect.scorers))
        for name in suite.thresholds.scores.keys() - scorers:
            yield ("thresholds", "scores", name), f"No case has this scorer. {nearest(name, scorers)}"

    def _case(self, at: Keys, case: Case) -> Mistakes:
        yield from self._world(at, case)
        yield from self._run(at, case)
        for index, earlier in enumerate(case.before):
            yield from self._run((*at, "before", index), earlier)
        for key, expect in (("expect", case.expect), ("faulty", case.faulty or Expect())):
            yield from self._expect((*at, key), expect)
            if expect.state is not None and not (case.observe or self._suite.observe):
                yield (*at, key, "state"), "Add `observe`, a function that returns the state of the world."
        if case.fault and case.fault.tool:
            real = self._suite.writes == "real"
            fitting = [
                name for name, tool in self._tools.items() if applies_to(case.fault.kind, tool.policy, real=real)
            ]
            yield from self._known((*at, "fault", "tool"), case.fault.tool, fitting, "tool that this fault applies to")

    def _world(self, at: Keys, owner: Suite | Case) -> Mistakes:
        yield from _takes((*at, "setup"), "setup", owner.setup)
        yield from _takes((*at, "observe"), "observe", owner.observe)
        for name in owner.stubs:
            yield from self._known((*at, "stubs", name), name, self._writes, "write")

    def _run(self, at: Keys, run: Earlier) -> Mistakes:
        yield from _takes((*at, "prepare"), "prepare", run.prepare)
        for key in ("approvals", "resolutions", "blocked"):
            for name in script if isinstance(script := getattr(run, key), dict) else ():
                yield from self._known((*at, key, name), name, self._names, "tool")
        for name in scripts_of(run, self._suite.agent.name).keys() - self._agents:
            yield (*at, "script", name), f"There is no agent {name!r}. {nearest(name, self._agents)}"
        try:
            checked_request(
                self._suite.agent,
                **run.model_dump(include={"goal", "user", "tenant", "role", "environment"}),
                input=run.input,
            )
        except SurefootError as error:
            yield (*at, "input"), str(error)

    def _expect(self, at: Keys, expect: Expect) -> Mistakes:
        for scorer in expect.scorers:
            yield from _takes((*at, "scorers"), "scorers", scorer)
        for key in ("calls", "refused", "never", "never_proposed", "effects"):
            known, noun = (self._writes, "write") if key == "effects" else (self._names, "tool")
            for index, call in enumerate(as_calls(getattr(expect, key))):
                yield from self._known((*at, key, index), call.tool, known, noun)
                if call.state and key != "effects":
                    yield (*at, key, index), "Only an effect has a `state`. Remove it."
                tool = self._tools.get(call.tool)
                if tool and (taken := tool.policy.parameters.get("properties")) is not None:
                    for name in call.arguments.keys() - taken.keys():
                        yield (*at, key, index), f"{call.tool} has no argument {name!r}. {nearest(name, taken)}"

    def _known(self, at: Keys, name: str, known: Collection[str], noun: str) -> Mistakes:
        if self._all_tools_known and name not in known:
            yield at, f"{name!r} is no {noun} of this agent's. {nearest(name, known)}"


def _takes(at: Keys, role: str, function: Callable[..., Any] | None) -> Mistakes:
    for name in wanted(function) if function else ():
        if function and name not in OFFERED[role]:
            yield at, f"{name_of(function)} takes {name!r}. It can take, by name: {', '.join(OFFERED[role])}."
