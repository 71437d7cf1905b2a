"""Runs the real activities of one tool with no server, as the workflow would."""

import dataclasses
import time
from datetime import UTC, datetime
from types import SimpleNamespace

from temporalio.testing import ActivityEnvironment

from surefoot import Agent
from surefoot.activities.controls.pauses import Reading
from surefoot.activities.host import Host
from surefoot.activities.tools.invocations import _Attempt
from surefoot.activities.tools.validation import ValidationActivities
from surefoot.authoring.tools import implementation_of
from surefoot.core import messages as m
from surefoot.core.calls import ToolResult
from surefoot.storage.store import Store


async def no_pauses():
    return Reading(time.monotonic(), False, [])


class Worker:
    def __init__(self, tool, home, **agent):
        self.tool = tool
        self.host = Host(Agent("a", tools=[tool], **agent), None, Store(home), "")
        self.host.controls = SimpleNamespace(pauses=SimpleNamespace(read=no_pauses))

    async def validate(self, arguments):
        return await ValidationActivities(self.host).arguments(
            m.ValidationRequest(result=ToolResult(value=arguments), tool=self.tool.name)
        )

    async def accept(self, arguments):
        report = await self.validate(arguments)
        assert report.failure is None, report.failure
        return report.result.value

    async def invoke(self, part, arguments, result=None, input=None):
        invocation = m.Invocation(
            run="r",
            step=1,
            call="c1",
            tool=self.tool.name,
            arguments=arguments,
            key="k",
            timeout=30,
            settle=0,
            background=m.RunContext(goal="g", input=input),
            result=result,
        )
        invocation = m.Invocation.model_validate_json(invocation.model_dump_json())
        environment = ActivityEnvironment()
        environment.info = dataclasses.replace(environment.info, started_time=datetime.now(UTC))

        async def attempt():
            return await _Attempt(self.host, implementation_of(self.tool), part, invocation).run()

        return await environment.run(attempt)

    async def call(self, **arguments):
        """Validate the arguments, call the tool and validate its result."""
        report = await self.invoke("call", await self.accept(arguments))
        if report.failure:
            return report
        specimen = m.ValidationRequest(result=report.result, tool=self.tool.name, typed=report.typed)
        return report.model_copy(update={"failure": (await ValidationActivities(self.host).result(specimen)).failure})
