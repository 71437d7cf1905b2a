"""The three sub-agents, and the lead agent's own tools: what was asked for, the draft, and the email.

Each sub-agent has only its own tools, and only the workspace items that are named here.
"""

import re
from typing import Annotated, Any

from pydantic import BaseModel, Field

from surefoot import Agent, Budget, ToolContext, ToolError, tool
from surefoot.agents.common import environment
from surefoot.agents.report import anomalies, document, week
from surefoot.agents.report.records import Analysis, Data, Delivery, Draft
from surefoot.agents.report.rules import rules_for_one_tool
from surefoot.agents.report.settings import LONGEST_WAIT, duration_in, load_settings, variable
from surefoot.toolkits import Attachment, Mailer, Sent

_GIVE_UP = "If it fails, give up, and give its message as your reason."
_FOLLOW_UP = re.compile(r"(\b(?:no|not|never|without|don.t)\s+(?:\w+\s+){0,2})?\bfollow[- ]?(?:it |this )?up\b(.*)")
_USUAL_WAIT = 3 * 86400
_OLDEST_DAYS = 7


@tool(effect="read", timeout=180)
def load_week(ctx: ToolContext) -> str:
    """Load this week's rows, and the weeks before them, into the workspace. It refuses an empty or stale source."""
    now = ctx.deps.day or environment.today()
    data = week.this_week(week.load(ctx.deps, now - week.HISTORY, now), ctx.deps, now)
    ctx.workspace.put("data", data.model_dump(mode="json"))
    return f"Loaded {data.rows:,} rows for {data.week[0]} to {data.end} from {data.source}."


@tool(effect="read")
def find_anomalies(ctx: ToolContext) -> str:
    """Work out the week's figures and anomalies from the loaded data, and put them in the workspace."""
    analysis = anomalies.analyse(Data.model_validate(ctx.workspace.get("data")))
    ctx.workspace.put("analysis", analysis.model_dump(mode="json"))
    judged = len(analysis.data.series) - len(analysis.unjudged)
    return f"Series judged: {judged}. Anomalies: {len(analysis.anomalies)}."


@tool(effect="read")
def findings(ctx: ToolContext) -> dict[str, Any]:
    """What the report will say."""
    return document.sections(*_inputs(ctx))


@tool(effect="read")
def draft_report(ctx: ToolContext, comment: Annotated[str, Field(max_length=1000)] = "") -> str:
    """Put the report, with its chart, in the workspace. Each number in the comment must be copied from the findings."""
    analysis, earlier = _inputs(ctx)
    draft = document.draft(analysis, comment, earlier)
    ctx.workspace.put("draft", draft.model_dump(mode="json"))
    return f"Drafted: {draft.subject}."


def _inputs(ctx: ToolContext) -> tuple[Analysis, Delivery | None]:
    earlier = Delivery.model_validate(ctx.workspace.get("sent")) if "sent" in ctx.workspace else None
    return Analysis.model_validate(ctx.workspace.get("analysis")), earlier


fetch = Agent(
    "report-fetch",
    f"Load this week's data.\nCall load_week, and say what it loaded. {_GIVE_UP}",
    tools=[load_week],
    requires=[load_week],
    budget=Budget(steps=5),
    lifespan=load_settings,
    rules=rules_for_one_tool("load_week", "The report needs this week's rows."),
).as_tool(name="fetch", writes=["data"])

analyse = Agent(
    "report-analyse",
    f"Find the anomalies in the loaded data.\nCall find_anomalies, and say what it found. {_GIVE_UP}",
    tools=[find_anomalies],
    requires=[find_anomalies],
    budget=Budget(steps=5),
    rules=rules_for_one_tool("find_anomalies", "The data is loaded."),
).as_tool(name="analyse", reads=["data"], writes=["analysis"])

write = Agent(
    "report-write",
    "Write the report from the analysis.\nCall draft_report with a comment of up to three sentences on what deserves "
    "attention in the findings. Name no cause that they do not show.",
    tools=[draft_report],
    context=[findings],
    requires=[draft_report],
    budget=Budget(steps=6),
    rules=rules_for_one_tool("draft_report", "The analysis is ready."),
).as_tool(name="write", reads=["analysis", "sent"], writes=["draft"])


class Assignment(BaseModel):
    source: str
    recipients: list[str]
    follow_up_after_seconds: float | None


class Preview(BaseModel):
    subject: str
    summary: str
    text: str


def assignment(ctx: ToolContext) -> Assignment:
    """Where the data comes from, who gets the report, and when to follow up, if at all."""
    return Assignment(
        source=ctx.deps.source,
        recipients=ctx.deps.to or ["team@example.com"],
        follow_up_after_seconds=_follow_up(ctx.goal.lower(), ctx.deps.follow_up),
    )


def _follow_up(goal: str, setting: float | None) -> float | None:
    if not (asked := _FOLLOW_UP.search(goal)):
        return setting
    if asked[1]:
        return None
    when = asked[2].replace("tomorrow", "1 day").replace("next week", "1 week").replace("a month", "30 days")
    return min(duration_in(when) or setting or _USUAL_WAIT, LONGEST_WAIT)


@tool(effect="read")
def read_draft(ctx: ToolContext) -> Preview:
    """Read the report that `write` drafted."""
    return Preview.model_validate(ctx.workspace.get("draft"))


@tool
def send_report(to: list[str], subject: str, summary: str, ctx: ToolContext) -> Sent:
    """Email the draft with its chart, once a person has approved. Copy the subject and the summary from read_draft."""
    draft = Draft.model_validate(ctx.workspace.get("draft"))
    chart = Attachment("chart.svg", draft.chart.encode(), "image/svg+xml")
    sent: Sent = ctx.deps.mailer.send(ctx, to, subject, draft.text, html=draft.html, attachments=[chart])
    delivery = Delivery(to=Mailer.addresses(to), end=draft.end, summary=summary, flagged=draft.flagged)
    ctx.workspace.put("sent", delivery.model_dump(mode="json"))
    return sent


@send_report.preview
def what_goes_out(ctx: ToolContext) -> str:
    return Draft.model_validate(ctx.workspace.get("draft")).text


@send_report.check
def fit_to_send(to: list[str], subject: str, summary: str, ctx: ToolContext) -> None:
    """This check runs again after approval. That may be weeks later, when the report is out of date."""
    draft = Draft.model_validate(ctx.workspace.get("draft"))
    if ((ctx.deps.day or environment.today()) - draft.end).days > _OLDEST_DAYS:
        raise ToolError(f"The report's week ended on {draft.end}, so it is no longer this week's. Make a new one.")
    if (subject, summary) != (draft.subject, draft.summary):
        raise ToolError("The subject and the summary must be the draft's. Copy them from read_draft.")
    if not to:
        raise ToolError("The report has no recipient. Name at least one.")
    listed = {address.lower() for address in ctx.deps.to}
    for address in Mailer.addresses(to):
        # The list is empty only where there is no mail server.
        if listed and address.lower() not in listed:
            raise ToolError(f"{address} is not a recipient of this report. Add it to {variable('to')}.")
