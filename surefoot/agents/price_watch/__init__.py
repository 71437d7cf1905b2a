"""`price-watch`: compares competitors' prices with earlier nights, and emails an alert once for each jump."""

from surefoot import Agent
from surefoot.agents.price_watch.rules import rules
from surefoot.agents.price_watch.settings import open_settings
from surefoot.agents.price_watch.tools import alerts_were_sent, fetch_prices, record_night, send_alert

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
    lifespan=open_settings,
    rules=rules,
)
