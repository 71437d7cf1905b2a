"""`report`: three sub-agents fetch this week's data, find its anomalies and write a report, which is then emailed."""

from surefoot import Agent, Budget
from surefoot.agents.report.rules import rules
from surefoot.agents.report.settings import LONGEST_WAIT, load_settings
from surefoot.agents.report.tools import analyse, assignment, fetch, read_draft, send_report, write

INSTRUCTIONS = """\
Make this week's report and email it. Call fetch, analyse and write, one after another, then read_draft, then \
send_report. If one fails, give up with its reason: never report on older data, or on figures of your own.
Only if the assignment has follow_up_after_seconds, then wait that long and do it all once more, with new goals. That \
gives the follow-up.
Finish with the report's summary, and with what send_report said of its delivery."""

agent = Agent(
    "report",
    INSTRUCTIONS,
    tools=[fetch, analyse, write, read_draft, send_report],
    context=[assignment],
    requires=[send_report],
    budget=Budget(steps=20),
    longest_wait=LONGEST_WAIT,
    lifespan=load_settings,
    rules=rules,
)
