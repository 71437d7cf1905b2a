"""The intake activity: validate the request against the agent, and hand the run its contract."""

import secrets

from temporalio import activity

from surefoot.activities.failures import failure, final
from surefoot.activities.host import Host
from surefoot.activities.notify.channels import from_settings
from surefoot.activities.supervision import in_thread
from surefoot.contracts import messages as m
from surefoot.contracts.contract import Contract, Limits
from surefoot.contracts.request import Parent, Request


class Intake:
    def __init__(self, host: Host) -> None:
        self._host = host
        channels = from_settings(host.contract.scope)
        self._notices = channels.notifying.model_dump() if channels else None

    @activity.defn(name=m.INTAKE)
    async def intake(self, intake: m.Intake) -> m.Accepted:
        request, contract, agent = intake.request, self._host.contract, self._host.agent
        if not intake.refresh:
            # The validators of the input type are the user's code, and may block.
            objection = (
                await in_thread(lambda: agent._objection(request)) if agent._input else agent._objection(request)
            )
            if problem := objection or _elsewhere(request, contract):
                raise final(failure("refused", problem))
        # A sub-agent that has a model of its own keeps it.
        model = contract.model if request.parent and agent.model else request.model or contract.model
        known = await in_thread(lambda: self._host.window(model))
        contract = contract.model_copy(
            update={"model": model, "window": min(contract.window, known or contract.window), "notices": self._notices}
        )
        if request.parent:
            contract = _within(contract, request.parent)
        return m.Accepted(contract=contract, nonce=secrets.token_hex(16))


def _elsewhere(request: Request, contract: Contract) -> str | None:
    if contract.environment and request.environment not in (None, contract.environment):
        return f"The run is for {request.environment!r}, but this worker's SUREFOOT_ENV is {contract.environment!r}."
    return None


def _within(contract: Contract, parent: Parent) -> Contract:
    share = dict(parent.budget)
    limits = {
        name: min((each for each in (own, share[name]) if each is not None), default=None)
        for name, own in contract.budget
    }
    alone = parent.one_of_many and contract.on_failure == "keep"
    update = {"budget": Limits.model_validate(limits), "on_failure": "rollback" if alone else contract.on_failure}
    return contract.model_copy(update=update)
