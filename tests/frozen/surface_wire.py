"""Facts about all that is not Python: commands, routes, signals, JSON, files, settings and metrics."""

import asyncio
import inspect
import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Literal, get_args, get_origin
from unittest import mock

import typer
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.parser import text_string_to_metric_families

from surefoot.activities.notify import channels, webhook
from surefoot.cli import app
from surefoot.client import audit, comparison, details, schedules, step_replay, trace, undo_jobs, undo_plans, views
from surefoot.client.client import Client, internals
from surefoot.core import entries, memory, messages, names, notices, request, signals
from surefoot.core.asks import StoredAsk
from surefoot.evals import Suite
from surefoot.evals.results import Result
from surefoot.memory import embedders
from surefoot.runtime.agent_files.form import reading_schema
from surefoot.runtime.telemetry import fleet, metrics
from surefoot.storage import keys
from surefoot.toolkits import mail_delivery
from surefoot.web import access_file, signin
from surefoot.web.app import build
from tests.frozen.releases import CHECKOUT
from tests.frozen.surface_schemas import read, walk, written

ENTRY_TYPES = {kind.model_fields["type"].default for kind in get_args(get_args(entries.Entry)[0])}

_PRINTED = {
    "show": views.Run,
    "show --step": details.Step,
    "list": views.RunSummary,
    "pending": views.Ask,
    "audit": audit.AuditRecord,
    "send": views.Receipt,
    "schedule list": schedules.Schedule,
    "memory list": memory.Memory,
    "replay": step_replay.Replay,
    "fork": comparison.Comparison,
    "eval": Result,
    "undo": undo_jobs.UndoJob,
    "undo --dry-run": undo_plans.UndoPlan,
    "resume": views.Receipt,
}
# Sent only by the engine to its own sub-agents and forks, or by `Client` after it has done a part of the work.
_INTERNAL = re.compile(r"(workflow AgentRun input|signal \w+) \.(parent|stubs|workspace|chat|files|guard)\b")
# An attachment in a packet has these for the engine only.
_OF_THE_STORE = re.compile(r"files\[\]\.(stored|tokens)$")


def facts():
    yield from _command("command surefoot", _root_command())
    yield from _routes()
    for name, model in _PRINTED.items():
        yield from (fact for fact in written(f"json of {name}", model) if not _OF_THE_STORE.search(fact[0]))
    yield from (("trace", f"has the event {name}") for name in ENTRY_TYPES - trace.INTERNAL_EVENTS)
    for name, model in signals.SIGNALS.items():
        yield from (fact for fact in read(f"signal {name}", model) if not _INTERNAL.match(fact[0]))
    workflow = f"workflow {names.WORKFLOW}"
    yield from (fact for fact in read(f"{workflow} input", request.Request) if not _INTERNAL.match(fact[0]))
    yield from (fact for fact in written(f"{workflow} result", messages.Ending) if _is_an_ending(fact[0]))
    yield workflow, f"has the task queue {names.task_queue('AGENT')}"
    yield workflow, f"has the search attribute {names.STATUS_ATTRIBUTE}"
    agent_file = reading_schema()
    yield from walk("agent file", agent_file, agent_file, given=False)
    yield from read("suite file", Suite)
    yield from read("access file", access_file.AccessFile)
    yield from _webhook()
    yield from _settings()
    yield from _metrics()


def _is_an_ending(thing):
    return thing.endswith((" result", " .status", " .stop_reason", " .stop_detail", " .answer"))


def _root_command():
    return typer.main.get_command(app.build([name for section in app.SECTIONS.values() for name in section]))


def _command(thing, command):
    yield thing, "exists"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        if each in arguments:
            names = [f"argument {arguments.index(each) + 1}"]
            yield thing, f"takes {names[0]}"
        else:
            names = [*each.opts, *each.secondary_opts]
            yield from ((thing, f"takes {name}{'' if each.is_flag else ' VALUE'}") for name in names)
        name = max(names, key=len)
        if each.required:
            yield thing, f"requires {name}"
        elif each.default is not None and each.default is not False:
            yield thing, f"defaults {name} to {json.dumps(each.default, default=str)}"
        if each.multiple or each.nargs == -1:
            yield thing, f"takes {name} many times"
        annotation = inspect.get_annotations(inspect.unwrap(command.callback)).get(each.name)
        yield from ((thing, f"takes {choice} for {name}") for choice in _choices(annotation))
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(f"{thing} {name}", below)


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _routes():
    document = build(Client(mock.Mock()), mock.Mock()).openapi()
    for route in signin.router.routes:
        yield from ((f"route {method} {route.path}", "exists") for method in route.methods)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            thing = f"route {method.upper()} {path}"
            yield thing, "exists"
            for each in operation.get("parameters", []):
                name = f"{each['in']} {each['name']}"
                yield from walk(f"{thing} {name}", each["schema"], document, given=False)
                yield from [(thing, f"requires {name}")] * each.get("required", False)
            body = operation.get("requestBody", {})
            yield from [(thing, "requires a body")] * body.get("required", False)
            for content in body.get("content", {}).values():
                yield from walk(f"{thing} body", content.get("schema"), document, given=False)
            for status, response in operation["responses"].items():
                yield thing, f"may answer {status}"
                for content in response.get("content", {}).values():
                    label = f"{thing} {status}" if status < "400" or status == "409" else "route error"
                    yield from walk(label, content.get("schema"), document, given=True)


def _webhook():
    ask = StoredAsk(id="a", kind="approval", subject="call", prompt="")
    standing = [notices.WriteInEffect(call="", tool="", state="")]
    about = {"id": "", "at": 0, "run": "", "workflow": "", "agent": "", "goal": "", "ask": ask, "standing": standing}
    for kind in get_args(notices.NoticeType):
        for reminder in (0, 1):
            delivery = notices.Delivery(notice=notices.Notice(type=kind, **about), channel="", reminder=reminder)
            with mock.patch.object(webhook, "post") as post:
                asyncio.run(webhook.Webhook(None, [b"key"]).send(delivery, None))
            _, body, headers = post.call_args.args
            yield "webhook", f"has the type {json.loads(body)['type']}"
            yield from (("webhook", f"has the header {name}") for name in headers)
            yield from (("webhook", f"has {path}") for path in _paths(json.loads(body)))


def _paths(value, path=""):
    for key, part in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from _paths(part, f"{path}.{key}")
    for part in value if isinstance(value, list) else ():
        yield from _paths(part, f"{path}[]")


def _settings():
    """Those that the code names whole, and those that it puts together. The ready-made agents' own are left out."""
    files = [path for folder in ("surefoot", "activities") for path in (CHECKOUT / folder).rglob("*.py")]
    texts = [path.read_text("utf-8") for path in files if not path.is_relative_to(CHECKOUT / "surefoot" / "agents")]
    texts += [repr(value) for module in (channels, keys) for value in vars(module).values() if isinstance(value, str)]
    texts += [f"'SUREFOOT_SMTP_{name.upper()}'" for name in mail_delivery._NAMES]
    texts += [f"'{embedders.VARIABLE}_{name}'" for name in ("URL", "KEY")]
    for name in re.findall(r"""["']((?:SUREFOOT|OPENAI|ANTHROPIC|OLLAMA)_[A-Z_]*[A-Z])["']""", "\n".join(texts)):
        if not name.startswith("SUREFOOT_REFUND_"):
            yield f"setting {name}", "exists"


def _metrics():
    for family, labels in (*worker_metrics(), *fleet_metrics()):
        thing = f"metric {metric_name(family)}"
        yield thing, f"is a {family.type}"
        yield from ((thing, f"has the label {label}") for label in labels)


def metric_name(family):
    return f"{family.name}{'_total' * (family.type == 'counter')}"


def worker_metrics():
    """Each metric's family, with its labels."""
    return [
        (*each.describe(), each._labelnames) for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)
    ]


def fleet_metrics():
    counted = SimpleNamespace(runs={("a", "ok"): 1}, asks={("a", "approval"): (1, datetime.now(UTC))}, unknown={})
    client = Client(mock.Mock())
    internals(client).listing.count_runs = mock.AsyncMock(return_value=counted)
    with mock.patch.object(fleet, "count_workers", return_value={}):
        text = asyncio.run(fleet.exposition(client)).decode()
    return [(family, family.samples[0].labels) for family in text_string_to_metric_families(text)]
