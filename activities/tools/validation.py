"""The schema validations. They are pure, so the workflow runs them as local activities."""

import time
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError
from temporalio import activity

from surefoot.activities.failures import failure, from_exception, from_result, from_write_result
from surefoot.activities.host import Host
from surefoot.activities.supervision import in_thread
from surefoot.activities.tools.invocations import CHANGED
from surefoot.activities.values.arguments import accept, by_name
from surefoot.activities.values.canonical import canonical
from surefoot.activities.values.core_schemas import runs_user_code
from surefoot.activities.values.outputs import accept_answer
from surefoot.activities.values.results import unpack
from surefoot.activities.values.to_json import jsonable, jsonable_for_hooks
from surefoot.authoring.schema_signatures import InvalidArguments
from surefoot.core import messages as m
from surefoot.core.base import compact_json, digest, explain_errors
from surefoot.core.code_fences import strip_code_fence
from surefoot.core.entries import ToolResult
from surefoot.core.errors import SurefootError


class ValidationActivities:
    def __init__(self, host: Host) -> None:
        self._host = host

    def activities(self) -> list[Callable[..., Any]]:
        return [self.arguments, self.result, self.answer]

    @activity.defn(name=m.VALIDATE_ARGUMENTS)
    async def arguments(self, specimen: m.ValidationRequest) -> m.Report:
        tool = self._host.tool(specimen.tool, specimen.tool_digest)
        if tool is None:
            return CHANGED
        signature = tool._signature

        def check() -> m.Report:
            accepted = accept(signature, specimen.result.value)
            if not tool._policy.writes:
                return _valid(accepted)
            values = canonical(by_name(signature, accepted, signature.offered))
            plain, fidelity = jsonable_for_hooks(values)
            identity = None if fidelity == "lossy" else digest(tool.name, plain)
            return m.Report(result=ToolResult(value=accepted), identity=identity)

        takes = f" {tool.name} takes: {', '.join(signature.names) or 'no arguments'}."
        return await _judge(check, "invalid_arguments", "{}." + takes, blocks=_blocks(signature.adapter))

    @activity.defn(name=m.VALIDATE_RESULT)
    async def result(self, specimen: m.ValidationRequest) -> m.Report:
        tool, result = self._host.tool(specimen.tool, None), specimen.result
        if tool is None:
            return m.Report()
        adapter = None if specimen.typed or (result.size and not result.stored) else tool._signature.result

        def check() -> m.Report:
            try:
                value = unpack(result, self._host.store)
            except SurefootError:  # A store that cannot be read must not put a write in doubt.
                return m.Report(failure=from_result(result.value) if tool._detect_errors else None)
            error = from_result(value) or (from_write_result(value) if tool._policy.writes else None)
            if error and tool._detect_errors:
                return m.Report(failure=error)
            if adapter:
                adapter.validate_json(compact_json(value), by_name=True)
            return m.Report()

        template = "The result does not fit the tool's type: {}."
        return await _judge(check, "bad_result", template, blocks=bool(result.stored) or _blocks(adapter))

    @activity.defn(name=m.VALIDATE_ANSWER)
    async def answer(self, specimen: m.ValidationRequest) -> m.Report:
        adapter, schema, answer = self._host.agent._output, self._host.agent_spec.output, specimen.result.value
        if adapter is None or schema is None:
            return _valid(answer)
        answer = strip_code_fence(answer) if isinstance(answer, str) else answer

        def check() -> m.Report:
            return _valid(jsonable(accept_answer(adapter, schema, answer)))

        return await _judge(check, "invalid_answer", "{}.", blocks=_blocks(adapter))


def _blocks(adapter: TypeAdapter[Any] | None) -> bool:
    return adapter is not None and runs_user_code(adapter)


async def _judge(check: Callable[[], m.Report], code: str, template: str, *, blocks: bool) -> m.Report:
    """A check that runs none of the user's code takes less time than starting a thread."""
    return await in_thread(lambda: _judged(check, code, template)) if blocks else _judged(check, code, template)


def _valid(value: object) -> m.Report:
    return m.Report(result=ToolResult(value=value))


def _judged(check: Callable[[], m.Report], code: str, template: str) -> m.Report:
    began = time.monotonic()
    try:
        report = check()
    except ValidationError as error:
        report = m.Report(failure=failure(code, template.replace("{}", explain_errors(error), 1)))
    except InvalidArguments as error:
        report = m.Report(failure=failure(code, template.replace("{}", str(error), 1)))
    except Exception as error:  # From a validator of the user's.
        report = m.Report(failure=failure(code, template.replace("{}", from_exception(error).message, 1)))
    return report.model_copy(update={"seconds": time.monotonic() - began})
