"""Checks that each figure, id and quotation in a text appears in its sources, in any common format."""

import ast
import bisect
import contextlib
import functools
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal, DecimalException
from typing import NamedTuple

from surefoot.core.base import Json, truncate
from surefoot.core.built_ins import Derived
from surefoot.core.numerals import Numeral, find_numerals

_SCALES = {"k": 3, "thousand": 3, "m": 6, "mm": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
_SCALES |= {"trillion": 12, "tn": 12}
_BYTES = {"kb": 1, "mb": 2, "gb": 3, "tb": 4, "kib": 1, "mib": 2, "gib": 3, "tib": 4}
_UNITS = "|".join(sorted([*_SCALES, *_BYTES, "%", "percent", "am", "pm"], key=len, reverse=True))
_NUMBER = re.compile(
    rf"(?P<minus>(?<![\w)%])-[$€£¥]?)?(?P<digits>\d+(?:[.,']\d+)*)(?: ?(?P<unit>{_UNITS})(?![a-z]))?", re.ASCII
)
_QUOTATION = re.compile(r'"([^"\n]{1,2000})"|「([^」\n]{1,2000})」')
_WORD = re.compile(r"[a-z0-9][\w@.:/+-]*", re.ASCII)
_MEASURE = re.compile(
    r"[\d.,:/+-]+[a-z]{0,8}|[\d.]+-[a-z-]+|(?:usd|eur|gbp|rmb|cny|fy|q|h)[\d.,]+[a-z]{0,8}|[\d-]+t[\d:.+-]+z?"
)
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:t(?=\d\d:))?")
_LIST_MARK = re.compile(r"^[ \t]*\(?\d{1,2}[.)] ", re.MULTILINE)
_TIME = re.compile(r"(?<![\d:])(\d{1,2}):(\d\d)(?::\d\d(?:[.,]\d+)?)?(?:\+\d\d:\d\d)?(?: ?([ap])m)?")
_PLAIN = str.maketrans({"“": '"', "”": '"', "\u2018": "'", "\u2019": "'", "\u2212": "-", "\u2013": " - ", "—": " - "})
_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
# Constants that a formula may use without a source, as for percentages, averages and units of time.
_CONSTANTS = {Decimal(n) for n in (0, 1, 2, 4, 7, 12, 24, 60, 100, 365, 1000, 1024)}


class _Figure(NamedTuple):
    """One value that a written number can mean, with the tolerance that its rounding allows."""

    value: Decimal
    tolerance: Decimal


class _Stated(NamedTuple):
    """A number in an answer, in digits or in words."""

    start: int
    words: str
    meanings: list[_Figure]
    needs_source: bool = True


class Sources:
    def __init__(self, values: Iterable[Json]) -> None:
        self._text = _plain("\n".join(leaf for value in values for leaf in _leaves(value, source=True)))
        self._bare_text = _letters_and_digits(self._text)
        self._words = {part for word in _words(self._text) for part in (word, *re.split("[:/]", word))}
        self._times = set(map(_minute, _TIME.finditer(self._text)))
        self._figures = sorted(_values_in(self._text))

    def unsupported(self, answer: Json, derived: Iterable[Derived] = (), known: Iterable[str] = ()) -> list[str]:
        """What the answer states and the sources do not hold. `known` are words that need no source."""
        problems = [problem for each in derived if (problem := self._derive(each))]
        skip = set(known)
        for leaf in _leaves(answer, source=False):
            text = _LIST_MARK.sub("", _plain(leaf))
            for match in _QUOTATION.finditer(text):
                if not self.quotes(match[1] or match[2]):
                    problems.append(f"the quotation {truncate(match[0], 200)}")
            problems += [f"the date {date}" for date in _DATE.findall(text) if date not in self._text]
            text = _WORD.sub(functools.partial(self._identifier, skip, problems), _DATE.sub(" ", text))
            text = _TIME.sub(lambda match: " " if _minute(match) in self._times else match[0], text)
            problems += [
                f"the figure {each.words}"
                for each in _stated(text)
                if each.needs_source and not self._has(each.meanings)
            ]
        return list(dict.fromkeys(problems))

    def quotes(self, words: str) -> bool:
        """Whether the sources have these words. Case, punctuation, ellipses and bracketed text are ignored."""
        return all(
            _letters_and_digits(part) in self._bare_text for part in re.split(r"\.\.\.|\[[^]]*\]", _plain(words))
        )

    def _identifier(self, skip: set[str], problems: list[str], match: re.Match[str]) -> str:
        """Check an id, and take it out of the text, so that its digits are not read as figures."""
        word = match[0]
        name = word.rstrip(".:/-+")
        is_id = "@" in name or "://" in name or (re.search(r"\d", name) and re.search("[a-z]", name))
        if not is_id or (_MEASURE.fullmatch(name) and name not in skip):
            return word
        if name not in skip and name not in self._words and not self._mentions(name):
            problems.append(f"the id {truncate(name, 200)}")
        return " "

    def _mentions(self, name: str) -> bool:
        spelled = "[-_ #]?".join(map(re.escape, re.split(r"[-_]|(?<=[a-z])(?=\d)", name)))
        return re.search(rf"(?<![a-z0-9]){spelled}(?![a-z0-9])", self._text) is not None

    def _has(self, meanings: Iterable[_Figure]) -> bool:
        for value, tolerance in meanings:
            index = bisect.bisect_left(self._figures, value - tolerance)
            if index < len(self._figures) and self._figures[index] <= value + tolerance:
                return True
        return False

    def _derive(self, derived: Derived) -> str | None:
        stated = max(_stated(_plain(derived.figure)), key=lambda each: each.needs_source, default=None)
        try:
            formula = re.sub(r"(?<=\d),(?=\d{3})|[$€£¥]", "", _plain(derived.formula[:500])).replace("\u00d7", "*")
            value = self._evaluate(ast.parse(formula.strip(), mode="eval").body)
        except LookupError as error:
            return f"the figure {error.args[0]} in the formula for {truncate(derived.figure, 80)}"
        except (SyntaxError, ValueError, DecimalException, RecursionError, MemoryError):
            return f"a formula for {truncate(derived.figure, 80)} that has only numbers and + - * / ( )"
        if not stated or not any(abs(abs(value) - abs(each.value)) <= each.tolerance for each in stated.meanings):
            return f"the figure {truncate(derived.figure, 80)}, whose formula gives {value:.6g}"
        for meaning in (value, abs(value), *_values_in(stated.words)):
            bisect.insort(self._figures, meaning)
        return None

    def _evaluate(self, node: ast.expr, *, alone: bool = True) -> Decimal:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            left, right = (self._evaluate(side, alone=False) for side in (node.left, node.right))
            return _OPERATORS[type(node.op)](left, right)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._evaluate(node.operand, alone=alone)
        if not (isinstance(node, ast.Constant) and type(node.value) in (int, float)):
            raise ValueError
        value = Decimal(str(node.value))
        if (alone or value not in _CONSTANTS) and not self._has([_Figure(value, Decimal(0))]):
            raise LookupError(value)
        return value


def find_unsupported(text: str, sources: list[Json], derived: Iterable[tuple[str, str]] = ()) -> list[str]:
    """The figures, ids and quotations of `text` that no source holds. `derived` has pairs of figure and formula."""
    return Sources(sources).unsupported(text, [Derived(figure=figure, formula=formula) for figure, formula in derived])


def _values_in(source: str) -> set[Decimal]:
    in_digits = {meaning.value for match in _NUMBER.finditer(source) for meaning in _meanings(match, exact=True)}
    in_words = {value for numeral in find_numerals(source) for value in numeral.values}
    return in_digits | in_words | {abs(value) for value in in_words}


def _stated(text: str) -> list[_Stated]:
    found, rest = [], list(text)
    for numeral in find_numerals(text):
        words = text[numeral.start : numeral.end]
        found.append(_Stated(numeral.start, words, list(_numeral_meanings(numeral, words)), numeral.is_figure))
        # The digits of 3万5 are not numbers of their own.
        rest[numeral.start : numeral.end] = " " * len(words)
    found += [_Stated(match.start(), match[0], list(_meanings(match))) for match in _NUMBER.finditer("".join(rest))]
    return sorted(found)


def _numeral_meanings(numeral: Numeral, words: str) -> Iterator[_Figure]:
    first = numeral.values[0]
    # A table may give its figures in thousands or in millions.
    shifts = [shift for shift in (3, 6, 9) if first >= 10**shift] if words.endswith("illion") else []
    for value in (*numeral.values, *(first.scaleb(-shift) for shift in shifts)):
        yield _Figure(value, numeral.precision * abs(value / first) if first else numeral.precision)


def _meanings(match: re.Match[str], *, exact: bool = False) -> Iterator[_Figure]:
    """The values that a number can mean. Pass `exact` for a source, where -5 also supports "a loss of 5"."""
    unit = match["unit"] or ""
    for number in _numbers(match["digits"], every_part=exact):
        exponent = number.as_tuple().exponent
        # "3" is not a rounding of 3.4, but "3 million" and "3%" may be.
        tolerance = (
            Decimal(5).scaleb(exponent - 1) if isinstance(exponent, int) and (unit or exponent or number > 99) else 0
        )
        factors = [Decimal(1)] if exact or unit not in _SCALES else []
        if unit in _SCALES:
            factors += [Decimal(10) ** (_SCALES[unit] - shift) for shift in ((0,) if exact else (0, 3, 6, 9))]
        elif unit in _BYTES:
            factors += [Decimal(base) ** _BYTES[unit] for base in (1000, 1024)]
        elif unit in ("%", "percent"):
            factors.append(Decimal("0.01"))
        elif unit == "pm" and number < 24:
            yield _Figure(number % 12 + 12, Decimal(0))
        for factor in (factor for factor in factors if factor >= 1 or unit not in _SCALES):
            signs = ((1, -1) if exact else (-1,)) if match["minus"] else (1,)
            yield from (_Figure(sign * number * factor, tolerance * factor) for sign in signs)


def _numbers(digits: str, *, every_part: bool) -> Iterator[Decimal]:
    """Parses 1,234.5 and 1.234,5 and 1'234.5. With `every_part`, "1,2,3" is also three numbers."""
    digits, found = digits[:60], False
    for groups, point in (",'", "."), (".'", ","):
        if re.fullmatch(rf"(\d{{1,3}}([{groups}]\d{{3}})+|\d+)(\{point}\d+)?", digits) and not found:
            found = True
            yield Decimal(re.sub(f"[{groups}]", "", digits).replace(point, "."))
    if not found or (every_part and "," in digits and not re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", digits)):
        for part in digits.split(","):
            with contextlib.suppress(DecimalException):
                yield from map(Decimal, [part] if part.count(".") < 2 else part.split("."))


def _minute(match: re.Match[str]) -> int:
    hour = int(match[1])
    return (hour % 12 + 12 * (match[3] == "p") if match[3] else hour) * 60 + int(match[2])


def _leaves(value: Json, *, source: bool) -> Iterator[str]:
    """Each scalar in the value as text. For a `source`, also each key and the length of each list."""
    if isinstance(value, dict | list):
        if source:
            yield from value if isinstance(value, dict) else [str(len(value))]
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item, source=source)
    elif isinstance(value, float):
        yield format(Decimal(str(value)), "f")
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _words(text: str) -> Iterator[str]:
    return (word.rstrip(".:/-+") for word in _WORD.findall(text))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_PLAIN).casefold()


def _letters_and_digits(text: str) -> str:
    return re.sub(r"\W+", "", text)
