"""Stands in for a model, so that the shop needs no API key. It decides by rules, and writes a word at a time."""

import asyncio
import re
from collections.abc import AsyncIterator

from surefoot.models import Packet, Reply, propose


class Imitation:
    name = "imitation"

    async def complete(self, packet: Packet) -> Reply:
        is_waiting = any(each.name == "withdraw_call" for each in packet.tools)
        return _while_waiting(packet) if is_waiting else _next_step(packet)

    async def complete_streaming(self, packet: Packet) -> AsyncIterator[str | Reply]:
        reply = await self.complete(packet)
        for word in re.findall(r"\S+\s*", reply.text):
            await asyncio.sleep(0.05)
            yield word
        yield reply


def _next_step(packet: Packet) -> Reply:
    calls, order = packet.calls(since_message=True), re.search(r"\d{4}", packet.goal)
    last = calls[-1] if calls else None
    if last and last.tool == "withdraw_call":
        return Reply(text="That came too late." if last.error else "I have withdrawn the refund.")
    if last and last.tool == "get_order" and order:
        if last.error:
            return Reply(calls=[propose("give_up", "The look-up failed.", reason="The customer has no such order.")])
        refund = propose("refund", "The customer asked for it.", order_id=order[0])
        return Reply(text=f"I am sorry about {last.result['item']}. I will ask for a refund.", calls=[refund])
    if order and not last:
        return Reply(calls=[propose("get_order", "To see the order.", order_id=order[0])])
    if refunds := packet.calls("refund"):
        return Reply(text="The refund was not made." if refunds[-1].error else "Your money is on its way back.")
    return Reply(text="Hello! Tell me the number of an order, and I will ask for its refund.")


def _while_waiting(packet: Packet) -> Reply:
    if "cancel" in packet.goal.lower() and not packet.calls(since_message=True):
        why, refund = "The customer no longer wants it.", packet.calls("refund")[-1]
        return Reply(calls=[propose("withdraw_call", why, call=refund.id, reason=why)])
    return Reply(text="A colleague is looking at your refund. Write 'cancel' if you no longer want it.")
