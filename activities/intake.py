"""The intake activity: validate the request against the agent, and hand the run its contract."""

import secrets

from temporalio import activity

from surefoot.activities.failures import failure, final
from surefoot.activities.host import Host
from surefoot.activities.supervision import in_thread
from surefoot.contracts import messages as m


class Intake:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn(name=m.INTAKE)
    async def intake(self, intake: m.Intake) -> m.Accepted:
        request, contract = intake.request, self._host.contract
        if not intake.refresh and (problem := self._host.agent._objection(request)):
            raise final(failure("refused", problem))
        model = request.model or contract.model
        known = await in_thread(lambda: self._host.window(model))
        window = min(contract.window, known or contract.window)
        contract = contract.model_copy(update={"model": model, "window": window})
        return m.Accepted(contract=contract, nonce=secrets.token_hex(16))
