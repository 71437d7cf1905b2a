"""Builds the report. Code writes every figure. A model adds only a comment, which may use only those figures."""

import re
from collections.abc import Collection
from datetime import date, timedelta
from html import escape

from surefoot import ToolError
from surefoot.agents.report.anomalies import METHOD
from surefoot.agents.report.records import Analysis, Anomaly, Delivery, Draft, Figure, Series

_MOST_LISTED = 20
_EARLIER, _USUAL, _FLAGGED = "#b8c2cc", "#2b6cb0", "#c53030"
_DAYS, _STEP, _LEFT, _TOP, _HEIGHT = 28, 22, 90, 50, 200


def sections(analysis: Analysis, earlier: Delivery | None) -> dict[str, list[str]]:
    data = analysis.data
    anomalies = [_anomaly(each) for each in analysis.anomalies[:_MOST_LISTED]]
    if len(analysis.anomalies) > _MOST_LISTED:
        anomalies.append(f"And {len(analysis.anomalies) - _MOST_LISTED} smaller ones.")
    if analysis.unjudged:
        anomalies.append(f"Too few days to judge: {'; '.join(analysis.unjudged[:_MOST_LISTED])}.")
    return ({"Since the last report": _since(analysis, earlier)} if earlier else {}) | {
        "Figures": [_figure(each) for each in analysis.figures],
        "Anomalies": anomalies or ["None."],
        "Data": [f"{data.rows:,} rows of this week, from {data.source}.", *analysis.gaps, *data.notes],
        "Method": [METHOD],
    }


def draft(analysis: Analysis, comment: str, earlier: Delivery | None) -> Draft:
    data, parts = analysis.data, sections(analysis, earlier)
    subject = f"{'Follow-up' if earlier else 'Weekly report'}: {data.week[0]} to {data.end}"
    count = len(analysis.anomalies)
    found = f"{count} anomalies" if count > 1 else "1 anomaly" if count else "No anomalies found"
    if len(analysis.unjudged) == len(data.series):
        found = "Too few days to look for anomalies"
    summary = " ".join([f"{found} in {data.source}.", *map(_anomaly, analysis.anomalies[:1]), *analysis.gaps[:1]])
    body = "".join(f"\n\n{title}" + "".join(f"\n- {line}" for line in lines) for title, lines in parts.items())
    for figure in _numbers(comment).keys() - _numbers(subject + summary + body).keys():
        raise ToolError(f"The comment has {_numbers(comment)[figure]}, which is not in the findings. Copy or drop it.")
    summary = " ".join(f"{summary} {comment}".split())
    totals = [series for series in data.series if series.group is None]
    flagged = {anomaly.series for anomaly in analysis.anomalies}
    worst = analysis.anomalies[0].series if count else None
    charted = next((series for series in data.series if series.name == worst), totals[0])
    days = [anomaly.day for anomaly in analysis.anomalies if anomaly.series == charted.name]
    lists = "".join(
        f"<h2>{title}</h2><ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"
        for title, lines in parts.items()
    )
    html = f"<h1>{subject}</h1><p>{escape(summary)}</p>{as_html(charted, data.week, days)}{lists}"
    return Draft(
        end=data.end,
        subject=subject,
        summary=summary,
        text=f"{subject}\n\n{summary}{body}\n",
        html=f'<!doctype html><html><body style="font-family:sans-serif">{html}</body></html>',
        chart=as_svg(charted, data.week, days),
        flagged=sorted(flagged),
    )


def _numbers(text: str) -> dict[float, str]:
    return {float(found.replace(",", "")): found for found in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)}


def _figure(figure: Figure) -> str:
    amount = f"{number(figure.value)} {figure.unit}".strip()
    change = "" if figure.change is None else f", {figure.change:+}% on the same days of the week before"
    days = f"{figure.days} day{'s' * (figure.days > 1)}"
    return f"{figure.measure}: {amount} {'on average' if figure.averaged else 'in all'} over {days}{change}."


def _anomaly(anomaly: Anomaly) -> str:
    return (
        f"{anomaly.series}: {number(anomaly.value)} on {anomaly.day:%a} {anomaly.day}, "
        f"where {number(anomaly.expected)} is usual (score {anomaly.score:+})."
    )


def _since(analysis: Analysis, earlier: Delivery) -> list[str]:
    newest = {series.name: max(series.days) for series in analysis.data.series}
    if max(newest.values()) <= earlier.end:
        return [f"No day after {earlier.end} has data yet."]
    again = {anomaly.series for anomaly in analysis.anomalies if anomaly.day > earlier.end}
    lines = []
    for name in earlier.flagged[:_MOST_LISTED]:
        if newest.get(name, earlier.end) <= earlier.end:
            lines.append(f"{name}: no newer data.")
        else:
            lines.append(f"{name}: {'unusual again' if name in again else 'no anomaly'} after {earlier.end}.")
    return lines or ["It had no anomalies to follow."]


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
    """The chart as an HTML table, since most mail programs show no SVG in a message."""
    longest = max(abs(series.days.get(day, 0)) for day in week) or 1
    rows = []
    for day in week:
        value = series.days.get(day)
        width, colour = round(300 * abs(value or 0) / longest), _FLAGGED if day in flagged else _USUAL
        bar = f'<div style="width:{width}px;height:14px;background:{colour}"></div>'
        shown = "no data" if value is None else number(value)
        rows.append(f'<tr><td>{day:%a} {day}</td><td align="right">{shown}</td><td>{bar}</td></tr>')
    return f'<h2>{escape(series.name)} by day</h2><table cellpadding="4">{"".join(rows)}</table>'
