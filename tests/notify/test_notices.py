"""Notices of real runs, on real HTTP and SMTP servers."""

import asyncio
import logging
import uuid

import pytest
import structlog
from pydantic import SecretStr
from standardwebhooks import Webhook, WebhookVerificationError
from temporalio.client import WorkflowExecutionStatus

from surefoot import Agent, Budget, Client, ToolError, tool
from surefoot.agents import incident
from surefoot.core.notices import NOTICE_WORKFLOW
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, raw, start, until
from tests.notify.receiver import HANG, SECRET
from tests.processes import ENGINE, Commands
from tests.smtp import SmtpServer

PAY = call("pay", amount="40")
# However slow the machine, one is still to come.
REMINDERS = "1s,2s,3s,5s,8s,13s,21s,34s,55s,1d"


@pytest.fixture
def live(harness):
    """The harness without its scope, as in production."""
    harness._scope, harness.client = "", Client(harness._connection)
    return harness


def agent_with(*tools, lines, **options):
    """With no scope, only its name keeps it apart from other tests' runs."""
    return Agent(f"bank-{uuid.uuid4().hex[:8]}", tools=list(tools), model=ScriptedModel(*lines), **options)


def payer(**options):
    return agent_with(Bank(risk="high").pay, lines=[PAY, "Paid."], **options)


async def notices_of(live, workflow):
    """The notice workflows that it started, in any of its executions."""
    found, execution = [], None
    while execution != "":
        events = (await live.client._temporal.get_workflow_handle(workflow, run_id=execution).fetch_history()).events
        begun = (event.start_child_workflow_execution_initiated_event_attributes for event in events)
        found += [raw(live, each.workflow_id) for each in begun if each.workflow_type.name == NOTICE_WORKFLOW]
        execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


async def test_ask_reaches_every_channel_signed_and_retried_under_one_id(
    live, receiver, configure, monkeypatch, caplog
):
    caplog.set_level(logging.WARNING, "mail.log")  # The SMTP server's own.
    caplog.set_level(logging.INFO)
    receiver.replies["/hook"] = [307]
    configure(slack=f"{receiver.url}/T0/B0/xoxsecret", email="ops@example.com", reminders="1h")
    with SmtpServer() as smtp, structlog.testing.capture_logs() as lines:
        smtp.configure(monkeypatch)
        run = await live.run(payer(ask_timeout=600), "Pay <!channel>\r\nBcc: x@example.org", id="a/b c =?x?=")
        (notice,) = await notices_of(live, run.id)
        await notice.result()

    link = "https://inbox.example.com/runs/a%2Fb%20c%20%3D%3Fx%3F%3D"
    first, second = receiver.posts["/hook"]
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    event = Webhook(SECRET).verify(second.body, second.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(second.body.replace(b"40", b"41"), second.headers)
    ask, waiting = event["data"]["ask"], run.pending[0]
    assert (event["type"], event["data"]["run"], event["data"]["url"]) == ("ask.opened", run.id, link)
    assert (ask["id"], ask["tool"], ask["arguments"]) == (waiting.id, "pay", waiting.arguments)
    assert ask["expires_at"] == f"{waiting.expires_at:%Y-%m-%dT%H:%M:%SZ}"
    assert not receiver.posts["/elsewhere"]

    (slack,) = receiver.posts["/T0/B0/xoxsecret"]
    assert f"<{link}|" in slack.json["text"]
    assert b"<!channel>" not in slack.body
    (mail,) = smtp.messages
    assert (smtp.recipients, mail["Bcc"]) == ([["ops@example.com"]], None)
    assert "needs an approval: pay" in mail["Subject"]
    assert all(part in mail.get_content() for part in (link, "For: any approver", f"{waiting.expires_at:%H:%M} UTC"))

    logged = [(line["event"], line["channel"], line.get("code")) for line in lines if "channel" in line]
    sent = [("notice_sent", channel, None) for channel in ("email", "slack", "webhook")]
    assert sorted(logged) == [("notice_failed", "webhook", "http_307"), *sent]
    histories = [await each.fetch_history() for each in (notice, raw(live, run))]
    kept = str([event.SerializeToString() for each in histories for event in each.events]) + caplog.text + str(lines)
    assert not [secret for secret in ("xoxsecret", receiver.url, SECRET[6:], "ops@example.com") if secret in kept]


async def test_approval_counts_and_the_run_closes_while_a_channel_hangs(live, receiver, configure):
    receiver.replies["/hook"] = [HANG] * 100
    configure(slack=f"{receiver.url}/slack")
    run = await live.run(payer(), "Pay")
    await until(lambda: receiver.posts["/hook"] and receiver.posts["/slack"])
    run = await live.approve(run)
    assert (run.status, [effect.state for effect in run.effects]) == ("ok", ["done"])
    (notice,) = await notices_of(live, run.id)
    assert len((await notice.describe()).raw_description.pending_activities) >= 1
    receiver.release.set()


async def test_channel_that_hangs_takes_only_a_few_of_the_workers_slots(live, receiver):
    receiver.replies["/hook"] = [HANG] * 100
    agent = payer()
    with structlog.testing.capture_logs() as lines:
        await live.serve(agent)
        await asyncio.gather(*(live.client.start(agent, "Pay") for _ in range(9)))
        await until(lambda: any(line.get("code") == "busy" for line in lines))
    receiver.release.set()
    await until(lambda: len({event["data"]["run"] for event in receiver.events}) == 9)


async def test_reminders_outlive_a_worker_leave_the_runs_history_alone_and_stop_once_answered(
    live, receiver, configure, monkeypatch
):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "1")
    configure(reminders=REMINDERS)
    bank = Bank(risk="high")
    agent = agent_with(bank.balance, bank.pay, lines=[call("balance"), PAY, "Paid."])
    run = await live.run(agent, "Pay")
    await until(lambda: receiver.events)
    await live.stop()
    before = receiver.events[-1]["data"]["reminder"]
    await live.serve(agent)
    await until(lambda: receiver.events[-1]["data"]["reminder"] > before)
    first, *_, last = receiver.posts["/hook"]
    assert (first.json["type"], last.json["type"]) == ("ask.opened", "ask.reminder")
    assert first.headers["webhook-id"] != last.headers["webhook-id"]
    events = (await raw(live, run).fetch_history()).events
    assert events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    kinds = [kind for event in events if not (kind := event.WhichOneof("attributes")).startswith("workflow_task")]
    assert kinds[-1] == "child_workflow_execution_started_event_attributes"
    assert (await live.approve(run)).status == "ok"


async def test_no_reminder_is_sent_once_the_ask_is_answered(live, receiver, configure):
    # The run stays open on its second ask, so it is the answer that stops the first one's reminders.
    configure(reminders=REMINDERS)
    run = await live.run(agent_with(Bank(risk="high").pay, lines=[PAY, call("pay", amount="41")]), "Pay")
    (notice,) = await notices_of(live, run.id)
    await until(lambda: receiver.events)
    assert (await live.approve(run)).status == "needs_human"
    await notice.result()
    done = (event.activity_task_completed_event_attributes for event in (await notice.fetch_history()).events)
    results = [payload.data for each in done for payload in each.result.payloads]
    told = [event for event in receiver.events if event["data"]["ask"]["id"] == run.pending[0].id]
    assert results == [b"true"] * len(told) + [b"false"]


async def test_sub_agents_ask_is_announced_once_to_its_approvers_with_secrets_hidden(live, receiver, configure):
    @tool(approver="finance-lead")
    def log_in(password: SecretStr) -> str:
        """Log in."""
        return "in"

    configure(slack=f"{receiver.url}/all", slack_finance_lead=f"{receiver.url}/finance", reminders="off")
    child = agent_with(log_in, lines=[call("log_in", password="tiger-lily"), "In."])
    run = await live.run(agent_with(child.as_tool(name="sub"), lines=[call("sub", goal="Use tiger-lily"), "Ok."]), "Go")
    (notice,) = await notices_of(live, run.pending[0].workflow)
    await notice.result()
    (event,), (slack,) = receiver.events, receiver.posts["/finance"]
    assert (await notices_of(live, run.id), receiver.posts["/all"]) == ([], [])
    assert (event["data"]["run"], event["data"]["ask"]["approver"]) == (run.pending[0].run, "finance-lead")
    assert event["data"]["ask"]["arguments"] == {"password": "[hidden]"}
    assert "tiger-lily" not in f"{event} {slack.body}"


async def test_halt_and_failed_undo_are_each_announced_once(live, receiver):
    pay = Bank(risk="low").pay

    @pay.undo
    def take_back() -> None:
        raise ToolError("Locked.")

    agent = agent_with(pay, lines=[PAY], budget=Budget(steps=1), on_failure="rollback")
    run = await live.run(agent, "Pay")
    await until(lambda: len(receiver.events) == 2)
    halt, undo = (event["data"] for event in sorted(receiver.events, key=lambda event: event["type"]))
    assert {event["type"] for event in receiver.events} == {"run.halted", "undo.failed"}
    assert (halt["stop_reason"], halt["standing"]) == ("budget_steps", [{"call": "c1", "tool": "pay", "state": "done"}])
    assert (undo["ask"]["id"], undo["standing"][0]["state"]) == (run.pending[0].id, "undo_failed")
    assert "Locked." in undo["ask"]["prompt"]
    assert len(await notices_of(live, (await live.reject(run)).id)) == 2


async def test_parent_tells_of_a_sub_agents_write_that_its_rollback_left_standing(live, receiver):
    child = agent_with(Bank(risk="low").pay, lines=[PAY, "Paid."])
    run = await live.run(agent_with(child.as_tool(name="sub"), lines=[call("sub", goal="Pay"), "Ok."]), "Go")
    await live.rollback(run)
    (event,) = await until(lambda: receiver.events)
    assert (event["type"], event["data"]["run"], event["data"]["ask"]) == ("undo.failed", run.id, None)
    assert "still stand" in event["data"]["detail"]


async def test_stop_that_a_person_chose_is_no_halt(live, receiver):
    @tool(effect="read")
    def look() -> str:
        """Look."""
        raise ToolError("No access.", "permission")

    agent = agent_with(look, lines=[call("look")])
    rejected, cancelled = await live.reject(await live.run(agent, "Look")), await live.run(agent, "Look")
    await live.client.cancel(cancelled)
    for run, reason in ((rejected, "blocked"), (await live.wait(cancelled), "cancelled")):
        assert (run.stop_reason, len(await notices_of(live, run.id))) == (reason, 1)


async def test_harness_pages_nobody(harness, receiver):
    run = await harness.run(payer(), "Pay")
    assert (run.status, await notices_of(harness, run.id)) == ("needs_human", [])


async def test_run_with_no_channel_starts_no_notice(live):
    run = await live.run(payer(), "Pay")
    assert (run.status, await notices_of(live, run.id)) == ("needs_human", [])


async def test_fork_with_stubs_pages_nobody(live, receiver):
    run = await live.wait(await start(live, agent_with(Bank(risk="low").pay, lines=[PAY], budget=Budget(steps=1))))
    fork = await live.wait(await live.client.fork(run, 1))
    assert (run.stop_reason, fork.stop_reason) == ("budget_steps", "budget_steps")
    assert (len(await notices_of(live, run.id)), await notices_of(live, fork.id)) == (1, [])


async def test_run_command_sends_the_incident_agents_halt_before_it_exits(live, surefoot_server, receiver, tmp_path):
    with Commands(surefoot_server, tmp_path, ENGINE) as commands:
        settings = {"SUREFOOT_NOTIFY_WEBHOOK": f"{receiver.url}/hook", "SUREFOOT_NOTIFY_WEBHOOK_SECRET": SECRET}
        await asyncio.to_thread(commands.run, "run", "incident", "Why?", "--env", "prod", code=1, **settings)
    (event,) = receiver.events
    data = event["data"]
    assert (event["type"], data["agent"], data["stop_reason"]) == ("run.halted", incident.agent.name, "fatal_error")
    assert ("no environment 'prod'" in data["detail"], data["url"]) == (True, None)
    (notice,) = await notices_of(live, data["run"])
    assert (await notice.describe()).status == WorkflowExecutionStatus.COMPLETED
