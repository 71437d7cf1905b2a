from surefoot import Agent, tool
from surefoot.core.errors import NoRecord
from surefoot.core.model import Reply, Usage
from surefoot.testing import ScriptedModel, call
from tests.engine.support import until
from tests.record.differences import differences

USAGE = Usage(input_tokens=90, output_tokens=10, usd=0.25)


def priced(*lines):
    replies = (
        Reply(text=each, usage=USAGE) if isinstance(each, str) else Reply(calls=[each], usage=USAGE) for each in lines
    )
    return ScriptedModel(*replies, repeat=True)


class Shop:
    def __init__(self, approval=False):
        self.refunded = []

        @tool(approval=approval)
        def refund(order: str) -> str:
            """Refund an order."""
            self.refunded.append(order)
            return "refunded"

        @refund.undo
        def _(order: str) -> None:
            self.refunded.remove(order)

        self.refund = refund

    def agent(self, name="shop", **options):
        return Agent(name, tools=[self.refund], model=priced(call("refund", order="INV-1042"), "Refunded"), **options)


async def recorded(client, run):
    """Wait until the record equals a replay. This does not make the record catch up."""

    async def equal():
        try:
            return not await differences(client, run.id)
        except NoRecord:
            return False

    await until(equal, 30)


def ids(runs):
    return [run.id for run in runs]
