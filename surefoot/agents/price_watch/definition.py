"""The agent itself."""

from surefoot import Agent
from surefoot.agents.price_watch.rules import rules
from surefoot.agents.price_watch.tools import alerts_were_sent, fetch_prices, record_night, send_alert
from surefoot.agents.price_watch.watch import watching

INSTRUCTIONS = """\
Check competitors' prices. Nobody is there to ask. Call fetch_prices, then record_night, and then send_alert for each \
alert that it lists as due. Finish with the night's summary and what became of each alert.
A missing product was delisted, and an unreadable one is unknown: neither has a price."""

agent = Agent(
    "price-watch",
    INSTRUCTIONS,
    tools=[fetch_prices, record_night, send_alert],
    requires=[record_night],
    validators=[alerts_were_sent],
    evidence=True,
    ask_timeout=20 * 3600,
    lifespan=watching,
    rules=rules,
)
