"""What `make bench` measures, and what Surefoot holds itself to."""

from benchmarks.guard import CALL_TARGETS
from benchmarks.results import Results, Target

STEP = "ms a step"
EVENTS = "History events a step"
STEP_HISTORY = "History KB a step"
WATCHED_STEP = "ms a step, while it is watched"
WATCHED_CPU = "Worker CPU ms a step, while it is watched"
WRITE_STEP = "ms a step that writes"
WRITE_EVENTS = "History events a step that writes"
WRITE_CPU = "Worker CPU ms a step that writes"
LONE_CPU = "Worker CPU ms a step, one run"
RATE = "Steps a second, under load"
CPU = "Worker CPU ms a step, under load"
IDLE = "Worker MB, idle"
HELP = "Seconds for `--help`"
HISTORY = "History MB at {} steps"
SENT = "MB sent to the model over {} steps"
LONGEST = "Steps reached, with 2 KB results"
HEAVIEST = "Steps reached, with 100 KB results"
PEAK = "Worker MB at most, in that run"
RECOVERY = "Seconds from kill -9 to going on"
DUPLICATES = "Killed after a write: duplicates"
FAILED = "Killed after a write: reported as failed"
ACTIONS = "Actions a step, with a {} s model call"
WRITE_ACTIONS = "Actions a step that writes, with a {} s model call"
RUN_ACTIONS = "Actions of a run that answers at once"
SEND = "ms to send turn {}"
TURN_HISTORY = "History KB of turn {}"
FIRST_READ = "Seconds for the first read of a {}-step run"
INSTALL = "MB of a core install"
OTHER = ", other setting"
GUARDED = ", with a guard in the peer"

EARLY_TURN = 10
FLOORS = ("floor", "floor-exact")
TEMPORAL_PEERS = ("pydantic-ai", "pydantic-ai-can", "openai-agents")
PEERS = (*TEMPORAL_PEERS, "langgraph")


def _growth(r: Results) -> float:
    return (r.median(HISTORY.format(500)) / 500) / (r.median(HISTORY.format(50)) / 50)


def _sent(r: Results) -> float:
    return r.median(SENT.format(500)) / min(r.medians(SENT.format(500), PEERS))


def _over_best_peer(text: str, measure: str, bound: float) -> Target:
    def ratio(r: Results) -> float:
        return r.median(measure) / min(r.medians(measure, TEMPORAL_PEERS))

    return Target(f"{text}, over the best Temporal peer's", ratio, "<=", bound)


def _late_turn(text: str, measure: str) -> Target:
    def ratio(r: Results) -> float:
        return r.median(measure.format(300)) / r.median(measure.format(EARLY_TURN))

    return Target(f"{text} at turn 300, over turn {EARLY_TURN}", ratio, "<=", 1.5)


TARGETS = [
    Target("Time for a step, over the floor's", lambda r: r.median(STEP) / r.median(STEP, "floor"), "<=", 1.15),
    Target("The same while it is watched", lambda r: r.median(WATCHED_STEP) / r.median(STEP, "floor"), "<=", 1.15),
    _over_best_peer("Time for a step that writes", WRITE_STEP, 1),
    Target("History events a step", lambda r: r.median(EVENTS), "<=", 18),
    Target(
        "Steps a second, over the best Temporal peer's",
        lambda r: r.median(RATE) / max(r.medians(RATE, TEMPORAL_PEERS)),
        ">=",
        1.5,
    ),
    _over_best_peer("Worker CPU a step", CPU, 0.6),
    *CALL_TARGETS,
    _late_turn("Time to send", SEND),
    _late_turn("Bytes of history", TURN_HISTORY),
    Target(FIRST_READ.format(300), lambda r: r.median(FIRST_READ.format(300)), "<", 0.5),
    Target(ACTIONS.format(20), lambda r: r.median(ACTIONS.format(20)), "<=", 6),
    Target(WRITE_ACTIONS.format(20), lambda r: r.median(WRITE_ACTIONS.format(20)), "<=", 6),
    Target(INSTALL, lambda r: r.median(INSTALL), "<", 220),
    Target("History bytes a step at 500 steps, over those at 50", _growth, "<=", 1.2),
    Target("History MB at 200 steps", lambda r: r.median(HISTORY.format(200)), "<", 3),
    Target("Longest run, in steps", lambda r: r.median(LONGEST), ">=", 5000),
    Target("Longest run with 100 KB results", lambda r: r.median(HEAVIEST), ">=", 200),
    Target("Bytes sent to the model over 500 steps, over the best peer's", _sent, "<=", 0.2),
    Target("Worker MB, idle", lambda r: r.median(IDLE), "<", 150),
    Target("Seconds for `--help`", lambda r: r.median(HELP), "<", 0.3),
    _over_best_peer("Time from kill -9 to going on", RECOVERY, 1),
    Target(
        "Duplicate writes, with a hook and with none",
        lambda r: r.median(DUPLICATES) + r.median(DUPLICATES + OTHER),
        "<=",
        0,
    ),
    Target(
        "Writes reported as failed, with a hook and with none",
        lambda r: r.median(FAILED) + r.median(FAILED + OTHER),
        "<=",
        0,
    ),
    Target(
        "Duplicate writes, and writes reported as failed, of the peers with a guard",
        lambda r: sum(r.medians(DUPLICATES + GUARDED, PEERS) + r.medians(FAILED + GUARDED, PEERS)),
        "<=",
        0,
    ),
]
