"""The week's figures, and the days that stand out."""

from datetime import date, timedelta
from statistics import fmean, median

from surefoot.agents.report.records import Analysis, Anomaly, Data, Figure, Series

THRESHOLD = 3.5
METHOD = (
    "Each day is compared with the median of the same weekday in the eight weeks before, or, with fewer than four of "
    f"those, of all other days. It is an anomaly if its modified z-score is beyond {THRESHOLD} and it is at least 10% "
    "off. Days with no data are left out, and never count as zero."
)
_FEWEST_DAYS = 5
_FEWEST_WEEKS = 4
_LEAST_CHANGE = 0.1
_MAD_TO_DEVIATION = 1.4826


def analyse(data: Data) -> Analysis:
    found = [anomaly for series in data.series for anomaly in _anomalies(series, data)]
    return Analysis(
        data=data,
        figures=[_figure(series, data) for series in data.series if series.group is None],
        anomalies=sorted(found, key=lambda anomaly: -abs(anomaly.score)),
        unjudged=[series.name for series in data.series if len(series.days) < _FEWEST_DAYS],
        gaps=_gaps(data),
    )


def _anomalies(series: Series, data: Data) -> list[Anomaly]:
    if len(series.days) < _FEWEST_DAYS:
        return []
    history = {day: value for day, value in series.days.items() if day < data.week[0]}

    def expected(day: date) -> float:
        # Exclude the day from its own expected value, or the spread would be too small.
        alike = [value for other, value in history.items() if other.weekday() == day.weekday() and other != day]
        return median(alike if len(alike) >= _FEWEST_WEEKS else [v for other, v in series.days.items() if other != day])

    spread = _MAD_TO_DEVIATION * median(abs(value - expected(day)) for day, value in series.days.items())
    found = []
    for day in (day for day in data.week if day in series.days):
        value, usual = series.days[day], expected(day)
        # If the median deviation is 0, as in a nearly constant series, use the mean deviation.
        scale = spread or 1.2533 * fmean(abs(each - expected(other)) for other, each in series.days.items())
        score = (value - usual) / scale if scale else 0
        unfinished = data.partial and day == data.end and value < usual and not series.averaged
        if abs(score) > THRESHOLD and abs(value - usual) >= _LEAST_CHANGE * abs(usual) and not unfinished:
            found.append(Anomaly(series=series.name, day=day, value=value, expected=usual, score=round(score, 1)))
    return found


def _figure(series: Series, data: Data) -> Figure:
    days = [day for day in data.week if day in series.days]
    paired = [day for day in days if day - timedelta(7) in series.days and not (data.partial and day == data.end)]
    now, before = (sum(series.days[day - timedelta(back)] for day in paired) for back in (0, 7))
    values = [series.days[day] for day in days]
    return Figure(
        measure=series.measure,
        unit=series.unit,
        averaged=series.averaged,
        value=fmean(values) if series.averaged else sum(values),
        days=len(days),
        change=round((now - before) / abs(before) * 100, 1) if before else None,
    )


def _gaps(data: Data) -> list[str]:
    days: dict[str | None, set[date]] = {}
    for series in data.series:
        days.setdefault(series.group, set()).update(series.days)
    empty = [day for day in data.week if day not in days[None]]
    gaps = [f"There is no data for {', '.join(map(str, empty))}."] if empty else []
    for group, had in days.items():
        lost = [day for day in data.week if day not in had and day not in empty and day - timedelta(7) in had]
        if lost:
            gaps.append(f"{group} has no data for {', '.join(map(str, lost))}, but had a week earlier.")
    return gaps + ([f"{data.end} is not over, so its figures may be incomplete."] if data.partial else [])
