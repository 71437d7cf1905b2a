"""Decides with no model: look at each source, recall the pattern, restart if allowed, and remember what was seen."""

import re
from typing import Any

from surefoot.agents.common.replies import give_up
from surefoot.agents.incident.records import Diagnosis, Scope
from surefoot.agents.incident.sites import variable
from surefoot.models import Exchange, Packet, ProposedCall, Reply, propose

_READ_TOOLS = {
    "health": "check_health",
    "logs": "read_logs",
    "metrics": "read_metrics",
    "database": "describe_database",
}
_CHANGES = re.compile(r"(\w+\.)?(\w+_)?(deploy(ment)?|release)s?(_\w+)?", re.IGNORECASE)
_WHEN = re.compile(r"\b(\w+_at)\b", re.IGNORECASE)
_SPLIT_SECOND = re.compile(r"(?<=\d\d:\d\d:\d\d)[.,]\d+")
_DATE_WORDS = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM".split()  # noqa: SIM905


def rules(packet: Packet) -> Reply:
    if (scope := packet.context[0]).error:
        return give_up(f"Which environment to look into is not known. {scope.message}")
    case = _Investigation(packet)
    calls = case.read_sources() or case.follow_up() or case.note() or case.restart() or case.remember()
    return Reply(calls=calls or [propose("final_answer", "Every source was tried.", answer=case.answer().model_dump())])


def _items(result: object, field: str, kind: type) -> list[Any]:
    """The items of a list in a result. If the engine truncated the list, the note at its end is skipped."""
    return [each for each in result.get(field, []) if isinstance(each, kind)] if isinstance(result, dict) else []


def _line(group: dict[str, Any]) -> str:
    return _SPLIT_SECOND.sub("", group["latest"])


class _Investigation:
    def __init__(self, packet: Packet) -> None:
        self._packet = packet
        self._scope = Scope.model_validate(packet.context[0].result)
        self._environment = self._scope.environment
        self._health = self._result("check_health")
        self._down = self._health.get("healthy") is False
        self._label = self._environment + " (sample)" * self._scope.sample
        self._errors = _items(self._result("read_logs"), "lines", dict)
        self._saturated = self._result("read_metrics").get("saturated", [])
        # Use only the words of the most frequent error, so that the failure has the same key on another day.
        words = re.findall(r"\b[^\W\d]{2,}\b", self._errors[0]["latest"]) if self._errors else []
        self._pattern = " ".join(word for word in words if word not in _DATE_WORDS)
        self._key = f"{self._label}: {self._pattern}"[:100].strip()

    def read_sources(self) -> list[ProposedCall]:
        return [
            propose(self._name(tool), f"The {source} may show what is wrong.", **arguments)
            for source, tool in _READ_TOOLS.items()
            if source in self._scope.sources and self._can(self._name(tool))
            # Filter the tables by name, because the engine would truncate the description of a large schema.
            for arguments in ([{"name": "deploy"}, {"name": "release"}] if source == "database" else [{}])
        ]

    def follow_up(self) -> list[ProposedCall]:
        calls = []
        described = self._packet.calls(self._name("describe_database"), since_message=True)
        tables = [row for call in described for row in _items(call.result, "rows", list) if _CHANGES.fullmatch(row[0])]
        if tables and self._can(name := self._name("query_database")):
            order = next(iter(_WHEN.findall(tables[0][2])), "1")
            statement = f"SELECT * FROM {tables[0][0]} ORDER BY {order} DESC NULLS LAST LIMIT 1"
            calls.append(propose(name, "Outages often follow a change.", statement=statement))
        if self._pattern and self._can("recall"):
            calls.append(propose("recall", "This error may have been seen before.", query=self._key))
        return calls

    def note(self) -> list[ProposedCall]:
        if (cause := self._cause()) and self._can("take_note"):
            return [propose("take_note", "The cause is inferred, not proven.", kind="assumption", text=cause[:500])]
        return []

    def restart(self) -> list[ProposedCall]:
        if self._down and "restart" in self._scope.sources and self._can(self._name("restart")):
            return [propose(self._name("restart"), " ".join(self._findings()))]
        return []

    def remember(self) -> list[ProposedCall]:
        logs = self._call("read_logs")
        if not (logs and self._down and self._pattern and self._can("remember")):
            return []
        if self._seen_before() and not self._restarted():
            return []
        text = f"{self._label} was down with: {self._pattern}." + " A restart cleared it." * self._restarted()
        return [propose("remember", "It may come back.", kind="fact", key=self._key, text=text, source=logs.id)]

    def answer(self) -> Diagnosis:
        unset = [source for source in _READ_TOOLS if source not in self._scope.sources]
        failed = [
            call for tool in (*_READ_TOOLS.values(), "query_database") if (call := self._call(tool)) and call.error
        ]
        return Diagnosis(
            environment=self._label,
            likely_cause=self._cause(),
            findings=self._findings(),
            seen_before=self._seen_before(),
            next_step=self._next_step(),
            gaps=[f"{variable(self._environment, source)} is not set." for source in unset]
            + [f"{call.tool}: {call.message}" for call in failed],
        )

    def _cause(self) -> str | None:
        if self._health.get("healthy"):
            return None
        if self._saturated:
            return f"A resource has run out: {self._saturated[0]}."
        return f"The most frequent error: {_line(self._errors[0])}" if self._errors else None

    def _findings(self) -> list[str]:
        change = self._result("query_database")
        rows = [zip(change["columns"], row, strict=False) for row in _items(change, "rows", list)]
        return [
            *([self._health["detail"].rstrip(".") + "."] if self._health else []),
            *(f"{each['count']} in {each['source']} like: {_line(each)}." for each in self._errors[:3]),
            *(f"{each}." for each in self._saturated),
            *(f"Latest change: {', '.join(f'{name} {value}' for name, value in row)[:300]}." for row in rows),
        ]

    def _next_step(self) -> str:
        if self._restarted():
            return "The service was restarted and is healthy. Fix the cause, or the outage may come back."
        if restart := self._call("restart"):
            return f"No restart cleared it. {restart.message}".strip()
        if not self._health:
            return "Whether the service is up is not known. Close the gaps, and run this again."
        if not self._down:
            return "The service is healthy now, so it needs no restart."
        if "restart" not in self._scope.sources:
            return f"Restart it by hand, or set {variable(self._environment, 'restart')}."
        return f"A restart may clear it. That takes a run in {self._environment} with the operator role."

    def _seen_before(self) -> str | None:
        recalled = [each for call in self._packet.calls("recall", since_message=True) for each in call.result or []]
        return next(
            (f"{each['written_at'][:10]}: {each['text']}" for each in recalled if each["key"] == self._key), None
        )

    def _restarted(self) -> bool:
        call = self._call("restart")
        return call is not None and call.error is None

    def _can(self, tool: str) -> bool:
        """Whether the run may use this tool and has not called it yet."""
        offered = any(spec.name == tool for spec in self._packet.tools)
        return offered and not self._packet.calls(tool, since_message=True)

    def _name(self, tool: str) -> str:
        return f"{self._environment}_{tool}"

    def _call(self, tool: str) -> Exchange | None:
        return next(reversed(self._packet.calls(self._name(tool), since_message=True)), None)

    def _result(self, tool: str) -> dict[str, Any]:
        call = self._call(tool)
        return call.result if call and isinstance(call.result, dict) else {}
