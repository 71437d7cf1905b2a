"""Runs a suite's cases concurrently."""

import asyncio
import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from surefoot.authoring.agent import check_model
from surefoot.authoring.family import family_of
from surefoot.client.client import Client, internals
from surefoot.core.errors import DefinitionError
from surefoot.evals.agent_copy import SCRIPTED, model_name
from surefoot.evals.case_worker import EvalOptions, environment
from surefoot.evals.faults import plan
from surefoot.evals.reading import check
from surefoot.evals.results import Result, Trial, figures, missed
from surefoot.evals.suite import Case, Suite, scripts_of
from surefoot.evals.trial import TrialRunner
from surefoot.mcp.checks import nearest
from surefoot.runtime.loading import READY_MADE


async def evaluate(
    suite: Suite,
    client: Client,
    *,
    cases: Sequence[str] = (),
    model: str | None = None,
    repeat: int = 1,
    faults: float = 0,
    seed: int = 0,
    jobs: int = 4,
    timeout: float | None = None,
    progress: Callable[[Trial], object] | None = None,
) -> Result:
    """What `surefoot eval` does, on the client's server. The result's `failures` is empty if all is well."""
    if repeat < 1 or jobs < 1 or not 0 <= faults <= 1:
        raise DefinitionError("`repeat` and `jobs` must be 1 or more, and `faults` a share from 0 to 1.")
    check(suite, family_of(suite.agent))
    runs = [case for case in chosen(suite, cases, model) for _ in range(repeat)]
    planned = plan(suite, runs, faults, seed)
    options = EvalOptions(suite, internals(client).connection, model, timeout, seed, asyncio.Lock())
    queue, trials = iter(enumerate(runs)), {}

    async def work() -> None:
        for index, case in queue:
            trials[index] = await TrialRunner(options, case, index % repeat + 1, planned.get(index, ())).run()
            if progress:
                progress(trials[index])

    try:
        with environment(dict.fromkeys(_real_settings(suite))):
            async with asyncio.TaskGroup() as group:
                for _ in range(min(jobs, len(runs))):
                    group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    ordered = [trials[index] for index in range(len(runs))]
    found = figures(ordered)
    return Result(
        **dict(found),
        agent=suite.agent.name,
        model=next((trial.model for trial in ordered if trial.model != SCRIPTED), SCRIPTED),
        writes=suite.writes,
        seed=seed,
        faults_planned=len(planned),
        missed_thresholds=list(missed(suite.thresholds, found)),
        trials=ordered,
    )


def chosen(suite: Suite, patterns: Sequence[str], model: str | None) -> list[Case]:
    """The cases that match the patterns. Raises DefinitionError if one has neither a model nor a script."""
    agent, names = suite.agent, [case.name for case in suite.cases]
    picked = set() if patterns else set(names)
    for pattern in patterns:
        if not (found := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]):
            raise DefinitionError(f"There is no case {pattern!r}. {nearest(pattern, names)}")
        picked.update(found)
    cases = [case for case in suite.cases if case.name in picked]
    if model:
        check_model(agent, model)
    scripted = all(agent.name in scripts_of(run, agent.name) for case in cases for run in (case, *case.before))
    if not scripted and model_name(agent, model) is None:
        raise DefinitionError(f"Agent {agent.name!r} has no model. Pass --model, or set SUREFOOT_MODEL.")
    return cases


def _real_settings(suite: Suite) -> list[str]:
    """The variables to unset, so that a ready-made agent's suite cannot reach the user's real services or files."""
    name = suite.agent.name.replace("_", "-")
    prefixes = (f"SUREFOOT_{name.upper().replace('-', '_')}_", "SUREFOOT_SMTP_") if name in READY_MADE else ()
    return [variable for variable in os.environ if variable.startswith(prefixes)]
