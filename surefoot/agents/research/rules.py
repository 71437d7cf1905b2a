"""Decides with no model: gather, stop if anything is missing, and else set out what the sources show."""

import re
from decimal import Decimal
from typing import Any

from surefoot.agents.common.replies import give_up, one_call
from surefoot.agents.research.facts import by_year, split_row
from surefoot.models import Packet, Reply

# This does not match 4.200, which means 4200 in many countries.
_PLAIN = re.compile(r"[1-9]\d{0,2}(,\d{3})*(\.\d\d?)?|[1-9]\d*(\.\d\d?)?")


def rules(packet: Packet) -> Reply:
    calls = packet.calls("gather_evidence", since_message=True)
    if not calls:
        return one_call("gather_evidence", "The answer must rest on the sources.")
    if calls[-1].error:
        return give_up(calls[-1].message, missing=["the sources"])
    evidence = calls[-1].result
    if evidence["missing"]:
        return give_up("The sources are not enough to answer from.", missing=evidence["missing"])

    # If the engine truncated the result, a note replaces the rest of a list or a string. Skip such items.
    facts = [
        (source["location"], fact)
        for source in evidence["sources"]
        if isinstance(source, dict)
        for fact in source["facts"]
        if isinstance(fact, dict) and "more characters]" not in str(fact)
    ]
    supported = [_claim(location, fact) for location, fact in facts if fact["kind"] != "assertion"]
    if not supported:
        return give_up("No source bears on the question.", missing=["a source that answers it"])
    supported = list({(each["source"], each["claim"]): each for each in supported}.values())
    unsupported = [
        {"claim": fact["quote"], "why": f"It is a forecast or an opinion in {location}."}
        for location, fact in facts
        if fact["kind"] == "assertion"
    ]
    about = "No source was named, so this is about a sample company. " * evidence["sample"]
    answer = {
        "summary": f"{about}These are extracts from the sources. Weighing them takes a person or a model.",
        "supported": supported,
        "unsupported": unsupported,
        "next_step": _next_step([fact for _, fact in facts], unsupported),
    }
    derived = [each for claim in supported for each in claim["derived"]]
    return one_call("final_answer", "Nothing is missing.", answer=answer, derived=derived)


def _claim(location: str, fact: dict[str, str]) -> dict[str, Any]:
    text, derived = fact["quote"], []
    if pairs := by_year(text, fact["periods"]):
        label = split_row(text)[0]
        text = f"{label}: {', '.join(f'{figure} in {year}' for year, figure in pairs)}"
        if len(pairs) > 1 and all(_PLAIN.fullmatch(figure) for _, figure in pairs):
            old, new = (Decimal(figure.replace(",", "")) for _, figure in pairs[-2:])
            change = f"{abs(new / old - 1):.1%}"
            derived.append({"figure": change, "formula": f"({new} - {old}) / {old}"})
            text += f", {'down' if new < old else 'up'} {change}"
    elif fact["periods"]:
        text += f", under the heading {fact['periods']}"
    quotes = list(filter(None, [fact["units"], fact["periods"], fact["quote"]]))
    text += f" ({fact['units']})" if fact["units"] else ""
    return {"claim": text, "source": location, "quotes": quotes, "derived": derived}


def _next_step(facts: list[dict[str, str]], unsupported: list[dict[str, str]]) -> str:
    for fact in facts:
        label, rest = split_row(fact["quote"])
        negative = re.search(r"[-\u2212(]\D{0,2}\d", rest)
        if fact["kind"] == "figure" and negative and not re.match("cap", label, re.IGNORECASE):
            return f"Find out why this has been negative: {label}."
    if unsupported:
        return "Ask for evidence behind the unsupported claims."
    return "Check these against an independent source."
