"""The three sub-agents. Each has only its own tools, and only the workspace items that are named here."""

from typing import Annotated, Any

from pydantic import Field

from surefoot import Agent, Budget, ToolContext, tool
from surefoot.agents.common import environment
from surefoot.agents.report import anomalies, document, sources, week
from surefoot.agents.report.records import Analysis, Data, Delivery
from surefoot.agents.report.rules import rules_for_one_tool
from surefoot.agents.report.settings import load_settings

_GIVE_UP = "If it fails, give up, and give its message as your reason."


@tool(effect="read", timeout=180)
def load_week(ctx: ToolContext) -> str:
    """Load this week's rows, and the weeks before them, into the workspace. It refuses an empty or stale source."""
    now = ctx.deps.day or environment.today()
    data = week.this_week(sources.load(ctx.deps, now - week.HISTORY, now), ctx.deps, now)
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
