import asyncio


async def collect(events):
    async with asyncio.timeout(90):
        return [event async for event in events]


async def read_until(events, text):
    """The events up to the one after which the customer sees exactly this text."""
    seen = []
    async with asyncio.timeout(90):
        while "".join(on_screen(seen)) != text:
            seen.append(await anext(events))
            assert seen[-1].type != "done", seen
    return seen


def on_screen(events):
    """The agent's messages, as a page that obeys the events would show them."""
    messages = {}
    for event in events:
        if event.type in ("text", "reset"):
            messages[event.message] = messages.get(event.message, "") + event.text if event.type == "text" else ""
    return [text for text in messages.values() if text]
