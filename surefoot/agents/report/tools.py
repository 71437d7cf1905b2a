"""The lead agent's own tools: what was asked for, the draft, and the email."""

import re

from pydantic import BaseModel

from surefoot import ToolContext, ToolError, tool
from surefoot.agents.common import environment
from surefoot.agents.report.records import Delivery, Draft
from surefoot.agents.report.settings import LONGEST_WAIT, duration_in, variable
from surefoot.toolkits import Attachment, Mailer, Sent

_FOLLOW_UP = re.compile(r"(\b(?:no|not|never|without|don.t)\s+(?:\w+\s+){0,2})?\bfollow[- ]?(?:it |this )?up\b(.*)")
_USUAL_WAIT = 3 * 86400
_OLDEST_DAYS = 7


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
