"""The first activity of a run. It validates the request, and returns the `AgentSpec` that the run will follow."""

import secrets
from functools import partial

from temporalio import activity

from surefoot.activities.failures import failure, final
from surefoot.activities.host import Host
from surefoot.activities.notify.channels import from_settings
from surefoot.activities.supervision import in_thread
from surefoot.authoring.agent import config_of
from surefoot.authoring.family import request_problem
from surefoot.core import messages as m
from surefoot.core.agent_spec import AgentSpec, BudgetLimits
from surefoot.core.request import ParentInfo, Request


class IntakeActivity:
    def __init__(self, host: Host) -> None:
        self._host = host
        channels = from_settings(host.agent_spec.scope)
        self._notices = channels.notifying.model_dump() if channels else None

    @activity.defn(name=m.INTAKE)
    async def intake(self, intake: m.IntakeRequest) -> m.IntakeResult:
        request, agent_spec, agent = intake.request, self._host.agent_spec, self._host.agent
        if not intake.refresh:
            # The validators of the input type are the user's code, and may block.
            check = partial(request_problem, agent, request)
            objection = await in_thread(check) if config_of(agent).input else check()
            if problem := objection or _wrong_environment(request, agent_spec):
                raise final(failure("refused", problem))
        # A sub-agent that has a model of its own keeps it.
        model = agent_spec.model if request.parent and agent.model else request.model or agent_spec.model
        known = await in_thread(lambda: self._host.models.window(model))
        window = min(agent_spec.window, known or agent_spec.window)
        agent_spec = agent_spec.model_copy(update={"model": model, "window": window, "notices": self._notices})
        if request.parent:
            agent_spec = _limited_by_parent(agent_spec, request.parent)
        return m.IntakeResult(agent_spec=agent_spec, nonce=secrets.token_hex(16))


def _wrong_environment(request: Request, agent_spec: AgentSpec) -> str | None:
    if agent_spec.environment and request.environment not in (None, agent_spec.environment):
        return f"The run is for {request.environment!r}, but this worker's SUREFOOT_ENV is {agent_spec.environment!r}."
    return None


def _limited_by_parent(agent_spec: AgentSpec, parent: ParentInfo) -> AgentSpec:
    share = dict(parent.budget)
    limits = {
        name: min((each for each in (own, share[name]) if each is not None), default=None)
        for name, own in agent_spec.budget
    }
    # A batch goes on when one item fails, so that item must undo its own writes.
    on_failure = "rollback" if parent.one_of_many and agent_spec.on_failure == "keep" else agent_spec.on_failure
    return agent_spec.model_copy(update={"budget": BudgetLimits.model_validate(limits), "on_failure": on_failure})
