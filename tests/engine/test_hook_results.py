"""What a hook may return, and which result it is given."""

import errno
import subprocess

import httpx
import numpy
import pytest
from pydantic import BaseModel, SecretStr
from structlog.testing import capture_logs

from surefoot import Agent, tool
from surefoot.activities.tools.return_values import report_for
from surefoot.activities.values.results import IncompleteResult, original_value, pack
from surefoot.authoring.tools import implementation_of
from surefoot.core.calls import ToolResult
from surefoot.storage.files import ResultFiles
from surefoot.storage.store import Store
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, raw, states

OBJECTIONS = [["over the limit"], (False, "why"), {"error": "no"}, {"ok": False}, ValueError("no"), 1, object(), "no"]
KEY = "reports/2026/q4.csv"


@pytest.mark.parametrize("part", ["check", "verify", "approval"])
@pytest.mark.parametrize("value", [*OBJECTIONS[:-1], [], 0])
def test_result_that_could_be_an_objection_is_never_a_pass(tmp_path, part, value):
    report = report_for(implementation_of(Bank().pay), part, value, Store(tmp_path))
    # From an approval hook, a list of texts names the roles that must approve.
    assert report.failure or (part, report.result.value) == ("approval", ["over the limit"])


@pytest.mark.parametrize("part", ["check", "verify"])
def test_hook_passes_by_none_or_true_or_when_it_says_so_by_any_true_value(tmp_path, part):
    strict, lenient = Bank().pay, Bank().pay
    getattr(lenient, part)(truthy=True)(lambda: None)
    for each, value in (strict, None), (strict, True), (strict, numpy.True_), (lenient, {"id": 7}):
        assert report_for(implementation_of(each), part, value, Store(tmp_path)).failure is None
    assert report_for(implementation_of(lenient), part, "no", Store(tmp_path)).failure


async def test_list_of_problems_from_a_check_refuses_the_write_and_reaches_the_model(harness):
    bank = Bank(risk="low")
    bank.pay.check(lambda: ["over the limit"])
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "No."))
    assert (bank.paid, "over the limit" in run.calls[0].message) == ([], True)


@pytest.mark.parametrize("padding", [0, 50_000])
@pytest.mark.parametrize("text", [f"s3://{KEY}", f'{KEY} [hidden] pass"word\\with é inside {KEY}', "[hidden]"])
def test_hidden_secrets_are_put_back_for_a_hook(tmp_path, monkeypatch, text, padding):
    monkeypatch.setenv("REPORT_OBJECT_KEY", KEY)
    monkeypatch.setenv("DB_PASSWORD", 'pass"word\\with é inside')
    value, store = {text: [text, "x" * padding]}, Store(tmp_path)
    result = pack(value, store)
    assert (original_value(result, store), KEY in result.model_dump_json()) == (value, False)


def test_result_that_was_hidden_with_no_record_of_how_is_given_to_no_hook(tmp_path):
    with pytest.raises(IncompleteResult):
        original_value(ToolResult(value="s3://[hidden]"), Store(tmp_path))


async def overwritten(harness, result, undone):
    @tool(risk="low")
    def overwrite() -> str:
        return result

    overwrite.undo(lambda result: undone.append(result))
    return await harness.run(Agent("files", tools=[overwrite]), "Go", model=ScriptedModel(call(overwrite), "Done."))


@pytest.mark.parametrize("changed", [False, True])
async def test_undo_gets_the_secret_that_history_hides_or_a_person_is_asked(harness, monkeypatch, changed):
    monkeypatch.setenv("REPORT_OBJECT_KEY", KEY)
    undone = []
    run = await overwritten(harness, f"s3://{KEY}", undone)
    assert all(
        KEY.encode() not in event.SerializeToString() for event in (await raw(harness, run).fetch_history()).events
    )
    if changed:
        monkeypatch.setenv("REPORT_OBJECT_KEY", "reports/2027/q1.csv")
    run = await harness.rollback(run)
    if changed:
        assert (undone, "REPORT_OBJECT_KEY" in run.pending[0].prompt) == ([], True)
        run = await harness.resolve(run, happened=True, result=f"s3://{KEY}")
    assert (states(run), undone) == (["undone"], [f"s3://{KEY}"])


@pytest.mark.parametrize("size", [40_000, 900_000])
async def test_full_disk_never_gives_an_undo_a_preview(harness, monkeypatch, size):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ResultFiles, "put", full)
    undone = []
    with capture_logs() as logs:
        run = await harness.rollback(await overwritten(harness, "x" * size, undone))
    assert any("No space left" in line.get("cause", "") for line in logs)
    if size == 40_000:
        assert (states(run), undone) == (["undone"], ["x" * size])
    else:
        assert (undone, "only a preview" in run.pending[0].prompt) == ([], True)
        run = await harness.resolve(run, happened=True)
        assert (undone, states(run), run.pending) == ([], ["done"], [])


@pytest.mark.parametrize("reads_secret", [False, True])
async def test_undo_never_gets_asterisks_for_a_secret_in_the_result(harness, reads_secret):
    class Rotated(BaseModel):
        id: int
        old: SecretStr

    @tool(risk="low")
    def rotate() -> Rotated:
        return Rotated(id=7, old="correct horse")

    undone = []
    rotate.undo(lambda result: undone.append(result.old.get_secret_value() if reads_secret else result.id))
    run = await harness.run(Agent("keys", tools=[rotate]), "Go", model=ScriptedModel(call(rotate), "Done."))
    run = await harness.rollback(run)
    assert (undone, len(run.pending)) == (([], 1) if reads_secret else ([7], 0))


class Before(BaseModel):
    content: bytes = b""
    phone: str | None = None


def overwriting(result, undone, name="overwrite"):
    """A write that declares the type of `result`, and returns it."""

    def overwrite():
        return result

    overwrite.__annotations__ = {} if type(result) is object else {"return": type(result)}
    write = tool(risk="low", name=name)(overwrite)
    write.undo(lambda result: undone.append(result))
    return write


async def test_undo_gets_what_the_write_returned(harness):
    results, undone = [b"caf\xe9", {"old": [b"\0"]}, Before(content=b"caf\xe9"), Before(content=b"x" * 20_000)], []
    tools = [overwriting(result, undone, f"overwrite{n}") for n, result in enumerate(results)]
    run = await harness.run(Agent("files", tools=tools), "Go", model=ScriptedModel(list(map(call, tools)), "Done."))
    assert ((await harness.rollback(run)).pending, undone) == ([], results[::-1])
    assert [each.model_fields_set for each in undone[:2]] == [{"content"}] * 2


@pytest.mark.parametrize("result", [object(), "a\0"], ids=["object", "text"])
async def test_person_is_asked_if_history_cannot_hold_what_the_write_returned(harness, result):
    undone = []
    agent = Agent("files", tools=[overwriting(result, undone)], on_failure="rollback")
    run = await harness.run(agent, "Go", model=ScriptedModel(call("overwrite"), call("give_up", reason="No.")))
    assert (undone, len(run.pending)) == ([], 1)


@pytest.mark.parametrize("part", ["reconcile", "undo_reconcile"])
@pytest.mark.parametrize("finding", [None, False, []])
def test_empty_finding_does_not_say_that_a_write_did_not_happen(tmp_path, part, finding):
    assert report_for(implementation_of(Bank().pay), part, finding, Store(tmp_path)).failure.code == "unsure"


@pytest.mark.parametrize("part", ["call", "undo", "reconcile"])
@pytest.mark.parametrize("value", [httpx.Response(500), httpx.Response(404), subprocess.CompletedProcess([], 1)])
def test_returned_response_or_process_that_failed_is_no_success(tmp_path, part, value):
    assert report_for(implementation_of(Bank().pay), part, value, Store(tmp_path)).failure
    assert report_for(implementation_of(Bank(detect_errors=False).pay), part, value, Store(tmp_path)).failure is None


def test_response_reaches_the_model_with_its_status(tmp_path):
    report = report_for(implementation_of(Bank().pay), "call", httpx.Response(201, json={"id": 7}), Store(tmp_path))
    assert report.result.value == {"status": 201, "body": {"id": 7}}


@pytest.mark.parametrize(
    ("record", "passes"), [({"id": 7, "paid": True}, True), ({"id": 8}, False), ({"id": 7, "ok": False}, False)]
)
@pytest.mark.parametrize("result", [7, {"id": 7}])
def test_verify_may_return_the_record_that_the_write_made(tmp_path, result, record, passes):
    report = report_for(implementation_of(Bank().pay), "verify", record, Store(tmp_path), ToolResult(value=result))
    assert (report.failure is None) == passes
