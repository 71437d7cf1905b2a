# ruff: noqa: RUF001
"""Bytes to text. A table often has just a few words outside ASCII, too few for detectors that are trained on prose."""

import codecs
import contextlib
import re
from collections.abc import Callable
from functools import partial
from itertools import islice

from surefoot.toolkits.tables.shapes import TableError, quoted

# UTF-32 comes first, since its mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_EXAMPLES = "the one that it was saved in, such as cp1252, gbk or shift_jis"
_SYMBOLS = "€£¥°µ–—‘’“”„…§©®™×\xa0«»²³½ºª¿¡•·±№"
_CHINESE = (
    "的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年得就那要下以生会自去之过家学对可里后小么心多天能好"
    "都日月期名称号码金额价格单数量品产销售收入本成计合总备注部门公司市省区北南东西京海广州深圳华店客户订货费类别编"
    "李王张刘陈杨黄工理电机茶果方分高经开发动费利率购库存城安保报表告"
)
_KOREAN = (
    "이다의는에을를하가고지한로기서사은도리자대어인시수일정나아그적부상해전제국있것들주과장으만구보라원동성소여화경"
    "공신우비스회문관내연방무학계위개조중요용마산울명날짜금액매출격량품번호역김박최민영천광합판단객름월년유업"
)
# Costs are roughly bits of surprise. Two readings that are closer than this cannot be told apart.
_MARGIN = 3


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    encoding = encoding or next((name for mark, name in _MARKS.items() if data.startswith(mark)), None) or _guess(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f"Line {line} is not valid {encoding}.", "encoding", _EXAMPLES) from None
    except (LookupError, ValueError):
        raise TableError(f"There is no text encoding {quoted(encoding)}.", "encoding", _EXAMPLES) from None


def _guess(data: bytes) -> str:
    start = data[:4096]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 10 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c\x1d]", start)) > len(start) / 50 + 1 or 0 < len(start) < 3 * even:
        raise TableError("It is a binary file, not text.")
    with contextlib.suppress(UnicodeDecodeError):
        data.decode()
        return "utf-8"
    # UTF-8 with a stray byte would be garbled throughout by any code page.
    lenient = data.decode(errors="replace")
    if len(lenient) - len(lenient.encode("ascii", "ignore")) > 4 * lenient.count("\ufffd"):
        return "utf-8"
    readings = []
    for name, (prior, cost) in _CODE_PAGES.items():
        with contextlib.suppress(UnicodeDecodeError):
            readings.append((prior + _surprise(data, name, cost), name))
    readings.sort()
    if not readings:
        raise TableError("Its encoding is none of the common ones.", "encoding", _EXAMPLES)
    (least, best), *others = readings
    for surprise, other in others:
        if surprise - least < _MARGIN and {best, other} != {"cp1252", "cp1250"}:
            pairs = zip(data.decode(best).split("\n"), data.decode(other).split("\n"), strict=False)
            for line, (one, two) in enumerate(pairs, 1):
                if one != two:
                    problem = f"Line {line} is {quoted(one)} in {best}, and {quoted(two)} in {other}."
                    raise TableError(problem, "encoding", f"{best} or {other}")
    return best


def _surprise(data: bytes, encoding: str, cost: Callable[[str, str, str], float]) -> float:
    data.decode(encoding)
    # These bytes are never part of a longer character, so each reading is judged on the same pieces.
    pieces = (found[0] for found in re.finditer(rb'[^\r\n\t,;"]+', data) if not found[0].isascii())
    total = 0.0
    for piece in dict.fromkeys(islice(pieces, 2000)):
        text = f" {piece[:400].decode(encoding, 'ignore')} "
        total += sum(cost(*text[at - 1 : at + 2]) for at in range(1, len(text) - 1) if not text[at].isascii())
        if encoding in ("gb18030", "cp950"):
            total += 10 * bool(re.search(r"[\u4e00-\u9fff] [\u4e00-\u9fff]", text))
    return total


def _latin(letters: str, before: str, char: str, after: str) -> float:
    crowded = 0 if before.isascii() else 4 if after.isascii() and after.isalpha() else 6
    if char in _SYMBOLS:
        inside = char not in "’\xa0–—·" and (after.isalpha() and (before.isalpha() or char in "£¥³©®"))
        return 5 + crowded + 8 * inside
    # Czech, misread as Western, shows as ì inside a word and as øí.
    if char.lower() not in letters or (char == "ì" and after.isalpha()) or char + after == "øí":
        return 14 + crowded
    return crowded + (4 if char.islower() else 14 if before.islower() else 6)


def _cyrillic(before: str, char: str, after: str) -> float:
    if char in _SYMBOLS:
        return 6 + 8 * (before.isalpha() and after.isalpha())
    if not re.match("[а-яёіїє]", char.lower()):
        return 16
    mixed = 8 * any(side.isascii() and side.isalpha() for side in (before, after))
    capital = 0 if char.islower() else 10 if before.islower() else 1
    late_lower = 4 * (char.isupper() and before.isupper() and after.islower())
    return mixed + capital + late_lower + (7 if char.lower() in "эъщфцшжюхё" else 4)


def _double(encoding: str, ranges: dict[tuple[int, int], float], before: str, char: str, after: str) -> float:
    raw = char.encode(encoding, "replace")
    code = int.from_bytes(raw)
    extension = encoding in ("gb18030", "cp949") and raw[-1] < 0xA1
    cost = next((cost for (low, high), cost in ranges.items() if low <= code <= high and not extension), 22)
    common = cost < 22 and (char in _CHINESE or char in _KOREAN)
    return (8 if common else cost) + 3 * any(side.isascii() and side.isalpha() for side in (before, after))


_CODE_PAGES: dict[str, tuple[float, Callable[[str, str, str], float]]] = {
    "cp1252": (0, partial(_latin, "àáâãäåæçèéêëìíîïñòóôõöøùúûüßœšž")),
    "cp1250": (4, partial(_latin, "áäâăąćčçďéěęíîłľńňóôöőřśšşťţúůüűýźżžß")),
    "cp1251": (4, _cyrillic),
    "gb18030": (2, partial(_double, "gb18030", {(0xA1A1, 0xA3FE): 9, (0xB0A1, 0xD7FE): 11, (0xD8A1, 0xF7FE): 17})),
    "cp932": (2, partial(_double, "cp932", {(0x8140, 0x8396): 7, (0x889F, 0x9872): 11, (0xA6, 0xDF): 9})),
    "cp949": (2, partial(_double, "cp949", {(0xA1A1, 0xA3FE): 10, (0xB0A1, 0xC8FE): 12})),
    "cp950": (10, partial(_double, "cp950", {(0xA140, 0xA1FE): 9, (0xA440, 0xC67E): 11})),
}
