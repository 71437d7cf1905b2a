"""Replies that the rules of several ready-made agents make alike."""

from collections.abc import Callable

from surefoot.models import Packet, Reply, propose


def one_call(tool: str, why: str, /, **arguments: object) -> Reply:
    return Reply(calls=[propose(tool, why, **arguments)])


def answers_to(packet: Packet, question: str) -> list[str]:
    return [str(call.result) for call in packet.calls("ask_user") if call.arguments.get("question") == question]


def ask_twice(packet: Packet, question: str, why: str, give_up: Callable[[str], Reply]) -> Reply:
    """Ask the user, unless two answers have already been of no use."""
    if len(answers_to(packet, question)) >= 2:
        return give_up(f"{why} Nor did the user's two answers.")
    return one_call("ask_user", why, question=question)
