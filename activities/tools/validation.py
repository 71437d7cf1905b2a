"""Validates arguments, results and answers against their types. The workflow runs these as local activities."""

import time
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError
from temporalio import activity

from surefoot.activities.failures import failure, from_exception, from_result, from_write_result
from surefoot.activities.host import Host
from surefoot.activities.supervision import in_thread
from surefoot.activities.tools.invocations import CHANGED
from surefoot.activities.values.arguments import accept, by_name
from surefoot.activities.values.canonical import canonical
from surefoot.activities.values.core_schemas import runs_user_code
from surefoot.activities.values.outputs import accept_answer
from surefoot.activities.values.results import unpack, with_files
from surefoot.activities.values.to_json import jsonable, jsonable_for_hooks
from surefoot.authoring.agent import config_of
from surefoot.authoring.schema_signatures import InvalidArguments
from surefoot.core import messages as m
from surefoot.core.base import compact_json, digest, explain_errors
from surefoot.core.calls import ToolResult
from surefoot.core.code_fences import strip_code_fence
from surefoot.core.errors import SurefootError


class ValidationActivities:
    def __init__(self, host: Host) -> None:
        self._host = host

    def activities(self) -> list[Callable[..., Any]]:
        return [self.arguments, self.result, self.answer]

    @activity.defn(name=m.VALIDATE_ARGUMENTS)
    async def arguments(self, request: m.ValidationRequest) -> m.Report:
        tool = self._host.tool(request.tool, request.tool_digest)
        if tool is None:
            return CHANGED
        signature = tool.signature

        def check() -> m.Report:
            accepted = accept(signature, request.result.value)
            if not tool.policy.writes:
                return _valid(accepted)
            values = canonical(by_name(signature, accepted, signature.offered))
            plain, fidelity = jsonable_for_hooks(values)
            identity = None if fidelity == "lossy" else digest(tool.name, plain)
            return m.Report(result=ToolResult(value=accepted), identity=identity)

        takes = f" {tool.name} takes: {', '.join(signature.names) or 'no arguments'}."
        return await _run_check(check, "invalid_arguments", "{}." + takes, blocks=runs_user_code(signature.adapter))

    @activity.defn(name=m.VALIDATE_RESULT)
    async def result(self, request: m.ValidationRequest) -> m.Report:
        tool, result = self._host.tool(request.tool, None), request.result
        if tool is None:
            return m.Report()
        adapter = None if request.typed or (result.size and not result.stored) else tool.signature.result

        def check() -> m.Report:
            try:
                value = unpack(result, self._host.store)
                whole = with_files(value, result, self._host.store) if adapter else value
            except SurefootError:  # An unreadable store must not make a write's outcome unknown.
                return m.Report(failure=from_result(result.value) if tool.detect_errors else None)
            error = from_result(value) or (from_write_result(value) if tool.policy.writes else None)
            if error and tool.detect_errors:
                return m.Report(failure=error)
            if adapter:
                adapter.validate_json(compact_json(whole), by_name=True)
            return m.Report()

        template = "The result does not fit the tool's type: {}."
        return await _run_check(
            check, "bad_result", template, blocks=bool(result.stored or result.files) or runs_user_code(adapter)
        )

    @activity.defn(name=m.VALIDATE_ANSWER)
    async def answer(self, request: m.ValidationRequest) -> m.Report:
        adapter, schema, answer = config_of(self._host.agent).output, self._host.agent_spec.output, request.result.value
        if adapter is None or schema is None:
            return _valid(answer)
        answer = strip_code_fence(answer) if isinstance(answer, str) else answer

        def check() -> m.Report:
            return _valid(jsonable(accept_answer(adapter, schema, answer)))

        return await _run_check(check, "invalid_answer", "{}.", blocks=runs_user_code(adapter))


async def _run_check(check: Callable[[], m.Report], code: str, template: str, *, blocks: bool) -> m.Report:
    """Use a thread only if the check can block. Any other check is quicker than starting a thread."""
    return await in_thread(lambda: _report_of(check, code, template)) if blocks else _report_of(check, code, template)


def _valid(value: object) -> m.Report:
    return m.Report(result=ToolResult(value=value))


def _report_of(check: Callable[[], m.Report], code: str, template: str) -> m.Report:
    began = time.monotonic()
    try:
        report = check()
    except Exception as error:
        if isinstance(error, ValidationError):
            problem = explain_errors(error)
        else:  # Any exception other than InvalidArguments comes from one of the user's validators.
            problem = str(error) if isinstance(error, InvalidArguments) else from_exception(error).message
        report = m.Report(failure=failure(code, template.replace("{}", problem, 1)))
    return report.model_copy(update={"seconds": time.monotonic() - began})
