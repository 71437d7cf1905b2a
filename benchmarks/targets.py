"""What `make bench` measures, and what Surefoot holds itself to."""

from benchmarks.results import Results, Target

STEP = "ms a step"
EVENTS = "History events a step"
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
OTHER = ", other setting"
GUARDED = ", with a guard in the peer"

TEMPORAL_PEERS = ("pydantic-ai", "pydantic-ai-can", "openai-agents")
PEERS = (*TEMPORAL_PEERS, "langgraph")


def _growth(r: Results) -> float:
    return (r.median(HISTORY.format(500)) / 500) / (r.median(HISTORY.format(50)) / 50)


def _sent(r: Results) -> float:
    return r.median(SENT.format(500)) / min(r.medians(SENT.format(500), PEERS))


TARGETS = [
    Target("Time for a step, over the floor's", lambda r: r.median(STEP) / r.median(STEP, "floor"), "<=", 1.15),
    Target("History events a step", lambda r: r.median(EVENTS), "<=", 18),
    Target(
        "Steps a second, over the best Temporal peer's",
        lambda r: r.median(RATE) / max(r.medians(RATE, TEMPORAL_PEERS)),
        ">=",
        1.5,
    ),
    Target(
        "Worker CPU a step, over the best Temporal peer's",
        lambda r: r.median(CPU) / min(r.medians(CPU, TEMPORAL_PEERS)),
        "<=",
        0.6,
    ),
    Target("History bytes a step at 500 steps, over those at 50", _growth, "<=", 1.2),
    Target("History MB at 200 steps", lambda r: r.median(HISTORY.format(200)), "<", 3),
    Target("Longest run, in steps", lambda r: r.median(LONGEST), ">=", 5000),
    Target("Longest run with 100 KB results", lambda r: r.median(HEAVIEST), ">=", 200),
    Target("Bytes sent to the model over 500 steps, over the best peer's", _sent, "<=", 0.2),
    Target("Worker MB, idle", lambda r: r.median(IDLE), "<", 150),
    Target("Seconds for `--help`", lambda r: r.median(HELP), "<", 0.3),
    Target("Seconds from kill -9 to going on", lambda r: r.median(RECOVERY), "<", 15),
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
