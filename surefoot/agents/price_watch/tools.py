"""Fetch, record and alert. Prices and alerts never pass through the model, and no tool needs a person."""

import asyncio
from collections import Counter

from surefoot import ToolContext, ToolError, tool
from surefoot.agents.common import environment
from surefoot.agents.price_watch import sample
from surefoot.agents.price_watch.findings import Comparison, Night, Observation
from surefoot.agents.price_watch.session import ShopSession
from surefoot.agents.price_watch.settings import Settings
from surefoot.agents.price_watch.watchlist import Shop
from surefoot.toolkits import Sent

_SHOPS_AT_ONCE = 8
_CHANGES_SHOWN = 20


@tool(effect="read", untrusted=True, timeout=3 * 3600)
async def fetch_prices(ctx: ToolContext) -> Night:
    """Fetch the price and stock of every watched product. It logs in by itself where it has to."""
    deps: Settings = ctx.deps
    day, slots, seen = ctx.deps.day or environment.today(), asyncio.Semaphore(_SHOPS_AT_ONCE), {}

    async def visit(shop: Shop) -> None:
        async with slots:
            session = ShopSession(shop)
            for url in dict.fromkeys(shop.products):
                seen[url] = await session.observe(url)
                ctx.progress(f"Fetched {len(seen)} products")

    await asyncio.gather(*map(visit, deps.shops))
    products: list[Observation] = list({url: seen[url] for shop in deps.shops for url in shop.products}.values())
    for each in products if deps.sample_url else ():
        each.url = each.url.replace(deps.sample_url or "", sample.NAME)
    night = Night(day=day, products=products)
    ctx.workspace.put("night", night.model_dump(mode="json"))
    return night


# It takes no argument, so a page's text has nothing to choose.
@tool(risk="low", idempotent=True, requires=[fetch_prices], sources={})
def record_night(ctx: ToolContext) -> Comparison:
    """Keep what fetch_prices saw, compare it with earlier nights, and list the alerts that are due."""
    deps: Settings = ctx.deps
    night = Night.model_validate(ctx.workspace.get("night"))
    found = sorted(deps.history.record(night, deps.threshold), key=lambda each: each.level == "note")
    states = Counter(each.state for each in night.products)
    where = " in the sample shop" if deps.sample_url else ""
    summary = f"Products{where} on {night.day}: {', '.join(f'{count} {state}' for state, count in states.items())}."
    changes = [each.text for each in found[:_CHANGES_SHOWN]]
    changes += [f"And {len(found) - _CHANGES_SHOWN} more."] * (len(found) > _CHANGES_SHOWN)
    due = deps.history.unsent(night.day)
    ctx.workspace.put("due", [each.id for each in due])
    return Comparison(summary=summary, due=due, changes=changes)


# Any id is safe: the check admits only an unsent alert, and the model chooses neither its text nor its recipients.
@tool(
    risk="low",
    once=lambda alert_id: alert_id,
    once_for=30 * 86400,
    requires=[record_night],
    sources={"alert_id": "any"},
)
def send_alert(alert_id: str, ctx: ToolContext) -> Sent:
    """Email one alert that is due, to those who are set to get it. `already_done` means that another run has it."""
    deps: Settings = ctx.deps
    alert = deps.history.alert(alert_id)
    above = deps.escalate_to if alert["escalation"] else []
    subject = "[Sample] " * bool(deps.sample_url) + alert["subject"]
    deps.history.mark(alert_id, "sending")
    try:
        sent = deps.mailer.send(ctx, above or deps.to, subject, alert["body"], cc=deps.to if above else ())
    except ToolError as error:
        if error.kind != "timeout":
            deps.history.mark(alert_id, "due")
        raise
    deps.history.mark(alert_id, "sent")
    return sent


@send_alert.check
def not_sent_yet(alert_id: str, ctx: ToolContext) -> None:
    """Check the price history too, because it may outlive the Temporal server that holds the `once` claim."""
    if ctx.deps.history.alert(alert_id)["state"] == "sent":
        raise ToolError("That alert has already been sent.")


def alerts_were_sent(answer: str, ctx: ToolContext) -> None:
    if all(each["state"] == "unreadable" for each in ctx.workspace.get("night")["products"]):
        raise ValueError("No product could be read. Call give_up.")
    if due := [each for each in ctx.workspace.get("due") if ctx.deps.history.alert(each)["state"] == "due"]:
        raise ValueError(f"These alerts are still due: {', '.join(due)}. Send each, or call give_up.")
