"""Decides with no model: fetch, record, send what is due, and say what came of it."""

from surefoot.agents.common.replies import give_up, one_call
from surefoot.models import Packet, Reply, propose


def rules(packet: Packet) -> Reply:
    for name, why in {"fetch_prices": "Tonight's prices come first.", "record_night": "Compare with earlier."}.items():
        calls = packet.calls(name, since_message=True)
        if not calls:
            return one_call(name, why)
        if calls[-1].error:
            return give_up(f"The night was not checked. {calls[-1].message}")
    night, alerts = calls[-1].result, packet.calls("send_alert", since_message=True)
    if night["due"] and not alerts:
        return Reply(calls=[propose("send_alert", each["subject"], alert_id=each["id"]) for each in night["due"]])

    lines = [night["summary"], *night["changes"]]
    for call in alerts:
        if call.error == "already_done" or "already been sent" in call.message:
            lines.append("Another run has an alert, so it was not sent again.")
        elif call.error:
            return give_up(f"An alert was not sent, and stays due for the next run. {call.message}")
        else:
            lines.append(call.result["summary"] if call.result else "A person confirmed that the alert was sent.")
    if packet.turns[-1].correction:
        return give_up(" ".join(["The check is not complete.", *lines]))
    return Reply(text="\n".join(lines if alerts else [*lines, "No alert is due."]))
