"""The decide activity: build the packet, ask the model once, and hand back a decision."""

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError

from surefoot.activities import packet as packets
from surefoot.activities.failures import failure, final, from_exception, retryable
from surefoot.activities.host import Host
from surefoot.activities.proposals import decision_from
from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.contracts import messages as m
from surefoot.contracts.entries import Decision, Failure
from surefoot.contracts.model import ModelError
from surefoot.errors import DefinitionError

log = structlog.get_logger("surefoot")


class Decide:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn(name=m.DECIDE)
    async def decide(self, tail: m.Tail) -> Decision:
        async with heartbeating():
            state = await interruptible(self._host.journals.state(tail), 60)
            contract, proposed, packet = state.contract, state.proposed, packets.build(state)
            where = log.bind(run=state.run, step=state.spent.steps + 1)
            cause: Failure
            try:
                model = self._host.model(contract.model)
                reply = await interruptible(model.complete(packet), contract.deciding.timeout)
                return decision_from(reply, packet, contract.model, proposed)
            except ApplicationError:
                raise
            except DefinitionError as error:
                cause = failure("blocked", str(error))
            except ModelError as error:
                cause = failure(error.kind, str(error), retry_after=error.retry_after)
            except TimeoutError:
                cause = failure("retry", f"The model did not finish within {contract.deciding.timeout:g} seconds.")
            except Exception as error:
                cause = failure("retry", from_exception(error).message)
        where.warning("no decision", attempt=activity.info().attempt, kind=cause.code, cause=cause.message)
        raise retryable(cause) if cause.code == "retry" else final(cause)
