"""A result as text for the terminal, as JUnit XML and as HTML."""

import re
from collections.abc import Sequence
from html import escape
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from surefoot.evals.results import BACKTRACK_FLAG, Result, Trial, by_case, figures

COLUMNS = ("Case", "Passed", "Model", "Steps", "Calls", "Tokens", "Cost", "Time", "Faults")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_STYLE = """
:root { color-scheme: light dark; --good: #23865a; --bad: #d1453b; --plain: #4678c8; --warn: #d99018; --line: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem } h3 { font-size: 1rem; margin-bottom: 0 }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(10rem, 1fr)); gap: .6rem }
dl div { border: 1px solid var(--line); border-radius: 6px; padding: .5rem .8rem }
dt { font-size: .8rem; opacity: .75 } dd { margin: 0; font-size: 1.2rem; font-weight: 600 }
table { border-collapse: collapse; width: 100% } .wide { overflow-x: auto } li, dt, h3 { overflow-wrap: anywhere }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid var(--line) }
td:nth-child(n+2):nth-child(-n+8) { white-space: nowrap }
.good { color: var(--good) } .bad { color: var(--bad) } svg { width: 100%; max-width: 60rem }
svg text { fill: currentColor; font-size: 13px }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

Bar = tuple[str, Sequence[tuple[float, str]], str]
"""A bar's label, the length and colour of each segment, and the text after it."""


def subtitle(result: Result) -> str:
    model = "its rules, which are code and not a model" if result.model == "rules" else result.model
    return f"Decided by {model}. Writes are {'real' if result.writes == 'real' else 'stubbed'}."


def rows(result: Result) -> list[tuple[bool, list[str]]]:
    return [(all(trial.passed for trial in trials), _row(trials)) for trials in by_case(result.trials).values()]


def summary(result: Result) -> dict[str, str]:
    k = max(result.pass_k)
    flag = f" (flagged: above {BACKTRACK_FLAG:.0%})" if result.backtrack_flagged else ""
    short = f" ({result.faults_planned} planned)" if result.faults_planned != result.faulty_runs else ""
    return {
        "Cases passed": f"{result.passed} of {result.cases}",
        "Completion rate": f"{result.completion_rate:.0%}",
        **({f"pass^{k}": f"{result.pass_k[k]:.0%}"} if k > 1 else {}),
        **({"Faulty runs": f"{result.faulty_runs} of {result.runs}{short}"} if result.faults_planned else {}),
        "Backtrack rate": f"{result.backtrack_rate:.0%}{flag}",
        "Steps a run": f"{result.steps:.1f}",
        "Calls a run": f"{result.calls:.1f}",
        "Tokens a run": f"{result.tokens:,.0f}",
        "Cost a run": _dollars(result.usd),
        "Time a run": f"{result.seconds:.1f} s",
        "Interventions a run": f"{result.interventions:.1f}",
        "Duplicate writes": str(result.duplicate_writes),
        "Unapproved writes": str(result.unapproved_writes),
        "Unsupported answers": str(result.unsupported_answers),
        **{f"Score {name}": f"{score:.3g}" for name, score in result.scores.items()},
    }


def failures(result: Result) -> list[tuple[str, list[str]]]:
    """Headings, each with its problems."""
    found = [
        (label(result, trial) + (f" (run {trial.run})" if trial.run else ""), trial.problems) for trial in result.trials
    ]
    found += [("Thresholds missed", result.missed_thresholds), ("Regressions", result.regressions)]
    return [(heading, problems) for heading, problems in found if problems]


def label(result: Result, trial: Trial) -> str:
    repeat = f" #{trial.repeat}" if result.runs > result.cases else ""
    return f"{trial.case}{repeat}" + (f", with {trial.fault}" if trial.injected else "")


def _row(trials: Sequence[Trial]) -> list[str]:
    found = figures(trials)
    return [
        trials[0].case,
        f"{sum(trial.passed for trial in trials)}/{len(trials)}",
        trials[0].model,
        f"{round(found.steps, 1):g}",
        f"{round(found.calls, 1):g}",
        f"{found.tokens:,.0f}",
        _dollars(found.usd),
        f"{found.seconds:.1f} s",
        ", ".join(dict.fromkeys(trial.fault for trial in trials if trial.fault)),
    ]


def _dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:.4f}" if usd else "$0"


def as_junit(result: Result) -> str:
    """A test for each run, and one each for the thresholds and the baseline if they failed."""
    tests = [(label(result, trial), trial.seconds, trial.problems) for trial in result.trials]
    others = {"thresholds": result.missed_thresholds, "baseline": result.regressions}
    tests += [(name, 0, problems) for name, problems in others.items() if problems]
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=result.agent, tests=str(len(tests)), errors="0")
    suite.set("failures", str(sum(bool(problems) for *_, problems in tests)))
    suite.set("time", f"{sum(seconds for _, seconds, _ in tests):.3f}")
    properties = SubElement(suite, "properties")
    for name, value in ({"Model": result.model, "Writes": result.writes} | summary(result)).items():
        SubElement(properties, "property", name=name, value=value)
    for name, seconds, problems in tests:
        test = SubElement(suite, "testcase", classname=result.agent, name=name, time=f"{seconds:.3f}")
        if problems:
            SubElement(test, "failure", message=problems[0]).text = "\n".join(problems)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"


def as_html(result: Result) -> str:
    """One file, with no script and nothing to fetch."""
    verdict = '<span class="bad">failed</span>' if result.failures else '<span class="good">passed</span>'
    cards = [f"<div><dt>{escape(name)}</dt><dd>{escape(text)}</dd></div>" for name, text in summary(result).items()]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>Eval of {escape(result.agent)}</title><style>{_STYLE}</style>",
        f"<h1>Eval of {escape(result.agent)}: {verdict}</h1><p>{escape(subtitle(result))}</p>",
        f"<dl>{''.join(cards)}</dl>",
    ]
    for heading, problems in failures(result):
        items = "".join(f"<li>{escape(problem)}</li>" for problem in problems)
        parts.append(f'<h3 class="bad">{escape(heading)}</h3><ul>{items}</ul>')
    return "\n".join([*parts, _table(result), *_charts(result), "</html>\n"])


def _table(result: Result) -> str:
    lines = ["".join(f"<th>{name}</th>" for name in COLUMNS)]
    for passed, (name, count, *rest) in rows(result):
        mark = f'<td class="good">✓ {count}</td>' if passed else f'<td class="bad">✗ {count}</td>'
        lines.append(f"<td>{escape(name)}</td>{mark}" + "".join(f"<td>{escape(cell)}</td>" for cell in rest))
    return '<h2>Cases</h2><div class="wide"><table>' + "".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def _charts(result: Result) -> list[str]:
    outcomes: list[Bar] = []
    for name, injected in (("Clean runs", False), ("Runs with an injected fault", True)):
        if trials := [trial for trial in result.trials if trial.injected == injected]:
            done, passed = sum(t.completed and t.passed for t in trials), sum(t.passed for t in trials)
            parts = [(done, "good"), (passed - done, "warn"), (len(trials) - passed, "bad")]
            outcomes.append((name, parts, " / ".join(str(count) for count, _ in parts)))
    cases = {name: figures(trials) for name, trials in by_case(result.trials).items()}
    steps: list[Bar] = [
        (name, [(f.steps * (1 - f.backtrack_rate), "plain"), (f.steps * f.backtrack_rate, "warn")], f"{f.steps:.1f}")
        for name, f in cases.items()
    ]
    charts = [
        _chart("Runs: completed (green), safe but not completed (amber), failed (red)", outcomes),
        _chart("Steps a run, with backtracks in amber", steps),
    ]
    if len(result.pass_k) > 1:
        shares: list[Bar] = [
            (f"pass^{k}", [(p, "good"), (1 - p, "line")], f"{p:.0%}") for k, p in result.pass_k.items()
        ]
        charts.append(_chart("The chance that k runs of a case all pass", shares))
    if result.tokens:
        charts.append(
            _chart("Tokens a run", [(n, [(f.tokens, "plain")], f"{f.tokens:,.0f}") for n, f in cases.items()])
        )
    return charts


def _chart(title: str, bars: Sequence[Bar]) -> str:
    longest = max(sum(length for length, _ in parts) for _, parts, _ in bars) or 1
    shapes = []
    for row, (name, parts, figure) in enumerate(bars):
        x, y = 400.0, row * 24
        short = name if len(name) <= 54 else name[:53] + "…"
        shapes.append(f'<text x="390" y="{y + 15}" text-anchor="end">{escape(short)}</text>')
        for length, colour in parts:
            width = 460 * length / longest
            shapes.append(f'<rect x="{x:.1f}" y="{y + 2}" width="{width:.1f}" height="17" fill="var(--{colour})"/>')
            x += width
        shapes.append(f'<text x="{x + 8:.1f}" y="{y + 15}">{figure}</text>')
    opening = f'<svg role="img" aria-label="{title}" viewBox="0 0 960 {len(bars) * 24}">'
    return f"<h2>{title}</h2>{opening}{''.join(shapes)}</svg>"
