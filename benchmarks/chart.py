"""A chart of the results, which `make bench` saves beside them.

It has no background, and its colours are legible on white and on black.
"""

import statistics
from xml.sax.saxutils import escape

from benchmarks import targets
from benchmarks.results import OURS, Results, number

_PANELS = {
    targets.STEP: "less",
    targets.RATE: "more",
    targets.CPU: "less",
    targets.IDLE: "less",
    targets.HISTORY.format(50): "less",
    targets.SENT.format(500): "less",
}
_TEXT = 'font-family="sans-serif" font-size="13" fill="#757d87"'
_RANGE = 'stroke="#57606a" stroke-width="2"'
_OURS, _THEIRS = "#2f81f7", "#98a1ab"
_WIDTH, _LABEL, _BAR, _ROW = 430, 118, 220, 23


def draw(results: Results) -> str:
    panels = [measure for measure in _PANELS if any(results.figures.get(measure, {}).values())]
    height = 52 + _ROW * max((len(results.figures[measure]) for measure in panels), default=0)
    parts = [
        f'<g transform="translate({place % 2 * _WIDTH} {place // 2 * height})">{_panel(measure, results)}</g>'
        for place, measure in enumerate(panels)
    ]
    box = f"0 0 {2 * _WIDTH} {(len(panels) + 1) // 2 * height}"
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" role="img" {_TEXT}>'
    return "\n".join([head, "<title>Surefoot and its peers: medians, with their range</title>", *parts, "</svg>\n"])


def _panel(measure: str, results: Results) -> str:
    row = results.figures[measure]
    scale = _BAR / (max(value for samples in row.values() for value in samples) or 1)
    better = f'<tspan font-weight="normal" font-size="11" dx="6">{_PANELS[measure]} is better</tspan>'
    parts = [f'<text x="4" y="20" font-weight="bold">{escape(measure)}{better}</text>']
    for place, (who, samples) in enumerate(sorted(row.items(), key=lambda pair: pair[0] != OURS)):
        top, style = 32 + place * _ROW, f' font-weight="bold" fill="{_OURS}"' if who == OURS else ""
        parts.append(f'<text x="{_LABEL - 8}" y="{top + 13}" text-anchor="end"{style}>{escape(who)}</text>')
        end, label = float(_LABEL), results.notes[measure][who]
        if samples:
            middle, end = statistics.median(samples), _LABEL + max(samples) * scale
            colour, label = _OURS if who == OURS else _THEIRS, number(middle)
            parts.append(
                f'<rect x="{_LABEL}" y="{top}" width="{middle * scale:.1f}" height="17" rx="2" fill="{colour}"/>'
            )
            parts.append(f'<path d="M{_LABEL + min(samples) * scale:.1f} {top + 8.5}H{end:.1f}" {_RANGE}/>')
        parts.append(f'<text x="{end + 6:.1f}" y="{top + 13}"{style}>{escape(label)}</text>')
    return "\n".join(parts)
