import json

from benchmarks import targets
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
