"""One measure by day, as an SVG file and as HTML, since most mail programs show no SVG in a message."""

import re
from collections.abc import Collection
from datetime import date, timedelta
from html import escape

from surefoot.agents.report.records import Series

_EARLIER, _USUAL, _FLAGGED = "#b8c2cc", "#2b6cb0", "#c53030"
_DAYS, _STEP, _LEFT, _TOP, _HEIGHT = 28, 22, 90, 50, 200


def number(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 1 else f"{value:,.2f}".removesuffix(".00")


def as_svg(series: Series, week: list[date], flagged: Collection[date]) -> str:
    days = [week[-1] - timedelta(back) for back in range(_DAYS - 1, -1, -1)]
    values = [series.days[day] for day in days if day in series.days]
    low, high = min(0, *values), max(0, *values)

    def y(value: float) -> float:
        return round(_TOP + _HEIGHT * (1 - (value - low) / (high - low or 1)), 1)

    right, name = _LEFT + _DAYS * _STEP, escape(re.sub(r"[\x00-\x1f]", " ", series.name))
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_LEFT}" y="20" font-size="15" font-weight="bold">{name} by day</text>',
        f'<text x="{_LEFT}" y="37">Blue: this week. Red: a day with an anomaly. No bar: no data.</text>',
    ]
    for level in sorted({low, (low + high) / 2, high}):
        parts.append(f'<path d="M{_LEFT} {y(level)}H{right}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(level) + 4}" text-anchor="end">{number(level)}</text>')
    for index, day in enumerate(days):
        x = _LEFT + index * _STEP
        if index % 7 == 0:
            parts.append(f'<text x="{x}" y="{_TOP + _HEIGHT + 18}">{day}</text>')
        if day in series.days:
            top, bottom = sorted((y(series.days[day]), y(0)))
            colour = _FLAGGED if day in flagged else _USUAL if day in week else _EARLIER
            size = f'width="{_STEP - 4}" height="{max(bottom - top, 1):.1f}"'
            label = f"<title>{day}: {number(series.days[day])}</title>"
            parts.append(f'<rect x="{x}" y="{top}" {size} fill="{colour}">{label}</rect>')
    frame = f'width="{right + 20}" height="{_TOP + _HEIGHT + 30}" font-family="sans-serif" font-size="11"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'


def as_html(series: Series, week: list[date], flagged: Collection[date]) -> str:
    longest = max(abs(series.days.get(day, 0)) for day in week) or 1
    rows = []
    for day in week:
        value = series.days.get(day)
        width, colour = round(300 * abs(value or 0) / longest), _FLAGGED if day in flagged else _USUAL
        bar = f'<div style="width:{width}px;height:14px;background:{colour}"></div>'
        shown = "no data" if value is None else number(value)
        rows.append(f'<tr><td>{day:%a} {day}</td><td align="right">{shown}</td><td>{bar}</td></tr>')
    return f'<h2>{escape(series.name)} by day</h2><table cellpadding="4">{"".join(rows)}</table>'
