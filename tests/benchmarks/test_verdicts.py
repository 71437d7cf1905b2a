import json

import pytest

from benchmarks import soak, targets
from benchmarks.results import Results


def test_a_target_is_met_missed_or_not_measured_as_its_figures_say(tmp_path):
    results = Results(tmp_path / "results.json", targets.TARGETS, {})
    figures = {
        targets.STEP: {"surefoot": [50, 120, 130], "floor": [100]},
        targets.RATE: {"surefoot": [40], "pydantic-ai": [20], "openai-agents": [30]},
        targets.CPU: {"surefoot": [12], "pydantic-ai": [20], "langgraph": [1]},
        targets.SENT.format(500): {"surefoot": [1], "openai-agents": [None]},
    }
    for measure, row in figures.items():
        for who, samples in row.items():
            for sample in samples:
                results.add(measure, who, sample)

    verdicts = json.loads(results.path.read_text())["verdicts"]
    assert {text: verdict for text, (_, verdict) in verdicts.items() if verdict != "not measured"} == {
        "Time for a step, over the floor's": "missed",
        "Steps a second, over the best Temporal peer's": "missed",
        "Worker CPU a step, over the best Temporal peer's": "met",
    }
    assert "| <= 1.15 | 1.2 | missed |" in results.path.with_suffix(".md").read_text()


@pytest.mark.parametrize(("leak", "verdict"), [(0, "met"), (0.2, "missed")])
def test_a_soak_is_flat_only_if_memory_stops_growing_after_the_warm_up(tmp_path, leak, verdict):
    results = Results(tmp_path / "soak.json", soak.TARGETS, {})
    results.figures = {soak.MEMORY: {"surefoot": [100 + 3 * min(n, 15) + leak * n for n in range(100)]}}
    assert [target.judge(results)[1] for target in soak.TARGETS if "memory" in target.text] == [verdict]
