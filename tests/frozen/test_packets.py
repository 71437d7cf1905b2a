"""The packets of recorded runs are built again exactly as their models saw them."""

from collections import defaultdict

from surefoot.client.reader import RunHistory
from surefoot.client.replay import replay
from surefoot.core.entries import Decided
from surefoot.core.fold import apply
from surefoot.core.prompt.packet import build, version
from surefoot.core.state import State
from tests.frozen.histories import history_of
from tests.frozen.test_histories import converter, recording  # noqa: F401


async def test_recorded_packets_keep_their_digests(recording):  # noqa: F811
    parts, searchable = defaultdict(list), 0
    for execution in recording["executions"]:
        parts[execution["run"]].append(execution)
    for run in recording["runs"]:
        reading, state = RunHistory(parts[run][-1]["workflow"], ""), State()
        for part in parts[run]:
            reading.add(await replay(history_of(part), part["execution"], converter()))
        for entry in reading.entries:
            if isinstance(entry, Decided) and not state.request.guard:
                packet = build(state)
                assert version(packet) == entry.decision.context, f"{run}, step {packet.step}"
                searchable += any(tool.name == "search_tools" for tool in packet.tools)
            apply(state, entry)
    assert searchable, "No recorded run has enough tools to test their selection."
