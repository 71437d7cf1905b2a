"""Pure rules for who must approve an ask. Each role that a call names is a place, and one person fills one place."""

from collections import Counter
from collections.abc import Iterable, Sequence

from surefoot.core.asks import PersonApproval, StoredAsk
from surefoot.core.base import name_key
from surefoot.core.entries import Answered

MAX_APPROVERS = 8
ANYONE = ""
"""The place of a call that names no role."""


def places_of(ask: StoredAsk) -> list[list[str]]:
    """The places of each of the ask's calls. One person may fill a place in several calls."""
    calls = [each.approvers for each in ask.calls] or [ask.roles]
    return [roles or [ANYONE] for roles in calls]


def all_roles(calls: Iterable[Sequence[str]]) -> list[str]:
    """The roles of several calls. A role comes as often as any one call needs it."""
    needed = Counter[str]()
    for roles in calls:
        needed |= Counter(roles)
    return list(needed.elements())


def filled(places: Sequence[str], signatures: Sequence[PersonApproval]) -> int:
    """How many places these people can fill. This is a maximum matching, so their order does not matter."""
    holders: dict[int, PersonApproval] = {}

    def assign(person: PersonApproval, tried: set[int]) -> bool:
        for place, role in enumerate(places):
            if place not in tried and (person.roles is None or role == ANYONE or role in person.roles):
                tried.add(place)
                if place not in holders or assign(holders[place], tried):
                    holders[place] = person
                    return True
        return False

    return sum(assign(person, set()) for person in signatures)


def open_places(ask: StoredAsk, signatures: Sequence[PersonApproval]) -> int:
    return sum(len(places) - filled(places, signatures) for places in places_of(ask))


def waiting_for(ask: StoredAsk) -> list[str]:
    """The roles in which one more approval would count."""
    before = open_places(ask, ask.signatures)
    roles = dict.fromkeys(role for places in places_of(ask) for role in places if role != ANYONE)
    return [
        role for role in roles if open_places(ask, [*ask.signatures, PersonApproval(by=None, roles=[role])]) < before
    ]


def needs_another_ask(ask: StoredAsk, answer: Answered) -> bool:
    """Whether this answer changed the calls, and is not enough to approve the changed ones."""
    is_edit = answer.arguments is not None or bool(answer.edits)
    rest = ask.model_copy(update={"calls": [each for each in ask.calls if each.call not in answer.struck]})
    needs_more = open_places(rest, [PersonApproval(by=answer.by, roles=answer.roles)]) > 0
    return (is_edit and ask.edit_needs_another) or (bool(is_edit or answer.struck) and needs_more)


def escalation_roles(ask: StoredAsk, now: float) -> list[str]:
    """This uses the time and not the entries, so that an escalation counts even if no worker has recorded it."""
    return [role for after, role in ask.escalation if ask.opened_at + after <= now]


def signature_for(ask: StoredAsk, by: str | None, roles: list[str] | None, now: float) -> PersonApproval:
    return PersonApproval(by=by, roles=None if roles is None or set(roles) & set(escalation_roles(ask, now)) else roles)


def is_barred(not_by: list[str], name: str | None) -> bool:
    """Whether this person may not approve. If anyone is barred, an approval with no name is barred too."""
    return bool(not_by) and name_key(name) in ("", *map(name_key, not_by))


def reason_not_to_count(ask: StoredAsk, person: PersonApproval, *, changes_calls: bool) -> str | None:
    """Why this approval adds nothing. An edit starts the count again, so someone who has approved may still edit."""
    name = name_key(person.by)
    earlier = [] if changes_calls else ask.signatures
    needs_others = earlier or open_places(ask, [person]) or (changes_calls and ask.edit_needs_another)
    if not name and needs_others:
        return "This needs more than one person, so each approval needs a name. Set `by`."
    if any(name_key(each.by) == name for each in earlier):
        return f"{person.by} has approved this already. It now needs someone else."
    if open_places(ask, [*earlier, person]) == open_places(ask, earlier):
        return f"This waits for someone in the role {' or '.join(waiting_for(ask))}."
    return None
