"""Replies that an agent's rules return in place of a model's."""

from surefoot.models import Packet, Reply, propose


def one_call(tool: str, why: str, /, **arguments: object) -> Reply:
    return Reply(calls=[propose(tool, why, **arguments)])


def give_up(reason: str, **more: object) -> Reply:
    return one_call("give_up", "The task cannot be finished.", reason=reason, **more)


def answers_to(packet: Packet, question: str) -> list[str]:
    return [str(call.result) for call in packet.calls("ask_user") if call.arguments.get("question") == question]


def ask_twice(packet: Packet, question: str, why: str) -> Reply:
    """Ask the user, or give up if the user has already answered this question twice."""
    if len(answers_to(packet, question)) >= 2:
        return give_up(f"{why} Nor did the user's two answers.")
    return one_call("ask_user", why, question=question)
