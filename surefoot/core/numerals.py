"""Finds numbers that are written in words, in English and Chinese.

Number words are also parts of ordinary words and idioms, which no list can hold. So a numeral counts as a stated figure
only if its form, or the unit after it, leaves little doubt. Workflow code uses this module through `origins.py`.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple


class Numeral(NamedTuple):
    start: int
    end: int
    values: tuple[Decimal, ...]
    """What it can mean. "Fifteen percent" is 15 or 0.15."""
    precision: Decimal
    """How far from the first value a number may be, and still be fairly described by these words."""
    is_figure: bool
    """False if it may be a manner of speaking, as in "two things" or "a thousand apologies"."""


def find_numerals(text: str) -> Iterator[Numeral]:
    """`text` must be in lower case. A number that is only digits is not a numeral, but `3万5` is."""
    for run in _ENGLISH_RUN.finditer(text):
        yield from _english(text, *run.span())
    position = len(text) if text.isascii() else 0
    while found := _CHINESE_RUN.search(text, position):
        numeral = _chinese(text, *found.span())
        position = max(found.end(), numeral.end if numeral else 0)
        if numeral:
            yield numeral


_LONGEST = 200
_CONTEXT = 24
_ONE = Decimal(1)


def _total(parts: Sequence[tuple[Decimal, int]]) -> Decimal | None:
    """Adds up numbers that each have a scale, or 1 for none: 2 hundred, 5 thousand, 3 is 205,003.

    None if the parts are not one number, as in "two thousand, three thousand".
    """
    terms: list[tuple[Decimal, int]] = []
    for number, scale in parts:
        while terms and terms[-1][1] < scale:
            number += terms.pop()[0]
        if not number or (terms and (terms[-1][1] == scale or number * scale >= terms[-1][1])):
            return None if len(parts) > 1 or scale > 1 else number
        terms.append((number * scale, scale))
    return sum((term for term, _ in terms), Decimal(0))


def _precision(value: Decimal, last_place: Decimal, *, hedged: bool) -> Decimal:
    """As for digits, "three" is not a rounding of 3.4, but "three million" may be. "About thirty" is looser."""
    if hedged:
        return max(last_place, _ONE.scaleb(int(value.normalize().as_tuple().exponent)))
    if last_place >= 1000 or last_place < 1:
        return last_place / 2
    return Decimal("0.5" if value > 99 else 0)


# English

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_WORDS |= {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_WORD, _SCALE = (rf"(?:{'|'.join(words)})(?![a-z])" for words in (_WORDS, _SCALES))
_CURRENCY = r"(?:dollar|euro|pound|buck|yuan|yen|rupee|franc|peso|usd|eur|gbp|rmb|cny)s?(?![a-z])"
_ENGLISH_RUN = re.compile(
    rf"(?<![a-z])(?:{_WORD}|(?:half )?a {_SCALE})(?:[ -]{_SCALE}|[ -]and[ -]a[ -]half"
    rf"|(?:[ -]|[ -]and[ -]| point |(?:(?<=sand)|(?<=lion)), ){_WORD})*"
    rf"(?: {_CURRENCY},?(?: and)? {_WORD}(?:[ -]{_WORD})? (?:cents?|pence)(?![a-z]))?"
)
_WITH_CENTS = re.compile(rf"(.+) {_CURRENCY},?(?: and)? (.+) \w+")
_MONEY_AFTER = re.compile(rf"[ -](?:us )?{_CURRENCY}")
_PERCENT_AFTER = re.compile(r"[ -]per ?cent(?![a-z])| ?%")
_CENTS_AFTER = re.compile(r"[ -](?:cents?|pence)(?![a-z])")
_PERIOD_AFTER = re.compile(r"[ -](?:business |working )?(?:minute|hour|day|week|month|year)s?(?![a-z])")
_HEDGE_BEFORE = re.compile(r"\b(?:about|around|roughly|approximately|nearly|almost|over|under|than|some|close to) $")
_HEDGE_AFTER = re.compile(r"[ -](?:odd|something|plus|or so)\b")
# The words are only part of a number: a fraction, an ordinal, or the start of a range that shares its scale.
_PART_BEFORE = re.compile(
    r"\b(?:(?:quarters?|thirds?) of|(?:few|several|couple|of|\d) (?:hundred|thousand)(?: and)?) $"
)
_PART_AFTER = re.compile(
    rf"[ -](?:first|third|(?:four|fif|six|seven|eigh|nin|ten|hundred|thousand)th)|-second|/| (?:to|or|and) {_WORD}"
)
_PRONOUN = re.compile(r"\b(?:no|any|every|some|this|that|which|the|each)[ -]one$")


def _english(text: str, start: int, end: int) -> Iterator[Numeral]:
    words = text[start:end]
    if len(words) > _LONGEST:
        return
    if with_cents := _WITH_CENTS.fullmatch(words):
        whole, cents = _english_value(with_cents[1]), _english_value(with_cents[2])
        if whole and cents:
            amount = whole[0] + cents[0] / 100
            yield Numeral(start, end, (amount, amount * 100), Decimal("0.005"), is_figure=True)
    elif parsed := _english_value(words):
        if words != "one" or not (text.startswith(" of", end) or _PRONOUN.search(text, max(start - 7, 0), end)):
            yield _english_in_context(text, start, end, *parsed)
    elif joint := re.fullmatch(r"(.+)(?: and |, )(?!a half)(.+)", words):
        # "Between one hundred and two hundred" is two numbers.
        yield from _english(text, start, start + joint.end(1))
        yield from _english(text, start + joint.start(2), end)


def _english_in_context(text: str, start: int, end: int, value: Decimal, last_place: Decimal) -> Numeral:
    words, before, after = text[start:end], text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
    hedged = bool(_HEDGE_BEFORE.search(before) or _HEDGE_AFTER.match(after))
    values, precision = [value], _precision(value, last_place, hedged=hedged)
    if _PERCENT_AFTER.match(after):
        values.append(value / 100)
        precision, is_figure = max(precision, min(last_place, _ONE) / 2), value != 100
    elif _MONEY_AFTER.match(after):
        is_figure = True
    elif _PERIOD_AFTER.match(after):
        is_figure = value > 2
    else:
        values += [value / 100] if _CENTS_AFTER.match(after) else []
        is_figure = (value > 12 or last_place < 1) and not re.fullmatch(r"(?:half )?a \w+|.* a half", words)
    if before.endswith(("minus ", "negative ")):
        values += [-each for each in values]
    is_part = _PART_BEFORE.search(before) or _PART_AFTER.match(after)
    return Numeral(start, end, tuple(values), precision, is_figure and not is_part)


def _english_value(words: str) -> tuple[Decimal, Decimal] | None:
    """The value, and the place of its last digit. None for words such as "nine ninety-nine", which may be several."""
    parts: list[tuple[Decimal, int]] = []
    number: Decimal | None = None
    place, after_point = _ONE, False
    for word in re.findall("and.a.half|half a|[a-z]+", words):
        if word in _SCALES:
            last_place = (place if number is not None else _ONE) * _SCALES[word]
            parts.append((number or Decimal(0), _SCALES[word]))
            number, place, after_point = None, _ONE, False
            continue
        if word == "point":
            after_point = True
        elif "half" in word:
            if number is None and parts:
                return None
            number, place = (number or 0) + Decimal("0.5"), Decimal("0.1")
        elif word == "and":
            if number is not None:
                return None
        elif after_point:
            if number is None or _WORDS[word] > 9:
                return None
            place /= 10
            number += _WORDS[word] * place
        elif number is None:
            number = Decimal(_WORDS.get(word, 1))
        elif number >= 20 and number % 10 == 0 and 0 < _WORDS[word] < 10:
            number += _WORDS[word]
        else:
            return None
        last_place = place
    total = _total(parts if number is None else [*parts, (number, 1)])
    return None if total is None else (total, last_place)


# Chinese

_FORMS = ("零〇", "一壹", "二两兩贰貳", "三叁參叄", "四肆", "五伍", "六陆陸", "七柒", "八捌", "九玖")
_DIGITS = {character: str(n) for n, forms in enumerate(_FORMS) for character in forms}
_PLACES = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
_PLACES |= {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_TO_DIGITS = str.maketrans(_DIGITS | {"点": ".", "點": ".", ",": "", "多": "", "余": "", "餘": ""})
_DIGIT, _PLACE = f"[{''.join(_DIGITS)}0-9]", f"[{''.join(_PLACES)}]"
_CHINESE_RUN = re.compile(
    # 千克, 千米 and 百分点 are units. 三点十五 and 三点五分 are times of day, and 三点五 is a decimal.
    rf"(?:{_DIGIT}|(?!千[克米瓦卡]|百分){_PLACE}|[几幾]|(?<=[0-9])(?:\.(?=[0-9])|,(?=[0-9]{{3}})| (?=[万萬亿億]))"
    rf"|(?<=[{''.join(_DIGITS)}十拾])[点點](?={_DIGIT}{{1,9}}+(?![十拾刻]|分(?![钟鐘])))"
    rf"|(?<=[0-9十百千])[多余餘](?=[万萬亿億]))+"
)
_TERM = re.compile(rf"(0(?!\.))?([0-9]+(?:\.[0-9]+)?)? ?({_PLACE}?)")
_CHANGE = re.compile(
    rf"[元圆圓块塊](?:[零〇]({_DIGIT})分?|({_DIGIT})(?:[角毛](?:({_DIGIT})分?)?)?)(?!{_DIGIT}|{_PLACE}|[.,点點]{_DIGIT})"
)
_ENDS_AN_AMOUNT = re.compile(r"[^一-鿿a-z%]|[的已就了是吧呢啊哦钱錢会會将將到给給和左退整]|$")
_YUAN_AFTER = re.compile(
    r" ?(?:[美欧歐日港]?元(?![素化件锂鋰论論组組里桥橋]|数据|[一二]次[方函不]|对立|复始|运算|表达|函数)"
    r"|[圆圓]整|[块塊][钱錢]|英[镑鎊]|美金|人民[币幣]|港[币幣])"
)
_JIAO_AFTER = re.compile(rf"[角毛](?:({_DIGIT})分?|[钱錢])")
_TIME_AFTER = re.compile(r"天(?![两兩]头|打鱼)|[个個]?(?:工作日|小[时時]|星期)|分[钟鐘]|[个個]月|[周週](?!年)")
_MEASURE_AFTER = re.compile(
    r"[个個件次人名位台部张張份笔筆单單条條箱包瓶盒本套只双雙辆輛间間家款项項页頁岁歲年月日号號秒倍度斤克吨噸米块塊圆圓]"
    r"|公[里斤]|千[克米瓦卡]|[厘毫]米|[积積]分"
)
_OTHER_UNIT_AFTER = re.compile(r"[点點折楼樓层層种種晚]|星[级級]")
_VAGUE_BEFORE = re.compile(r"(?:[约約近逾]|大概|超[过過]|不[到足]|差不多)[为為是有]?$")
_VAGUE_AFTER = re.compile(r"[多余餘来來]|.{0,3}(?:半|左右|上下|出头|出頭)")
# An ordinal, a fraction, a day of the week or of the lunar month, the minutes of a time, or a shopping festival.
_NAME_BEFORE = re.compile(r"(?:[第初双雙点點]|分之|星期|[周週]|[礼禮]拜|[正腊臘]月|大年)$")
_IDIOM = re.compile(
    r"十万八千里|三百六十[行度]|一百八十度|[一十][百千万萬][个個](?:放心|抱歉|对不起|不|为什么|理由|感谢|同意)"
)
_PERCENT_BEFORE = ("百分之", "百份之")


def _chinese(text: str, start: int, end: int) -> Numeral | None:
    words, before = text[start:end], text[max(start - _CONTEXT, 0) : start]
    if len(words) > _LONGEST or not (parsed := _chinese_value(words)):
        return None
    value, last_place = parsed
    if before.endswith(_PERCENT_BEFORE):
        hedged = bool(_VAGUE_BEFORE.search(before[:-3]) or _VAGUE_AFTER.match(text, end))
        precision = max(_precision(value, last_place, hedged=hedged), min(last_place, _ONE) / 2)
        return Numeral(start - 3, end, (value, value / 100), precision, value != 100)
    values = [value]
    if change := _CHANGE.match(text, end):
        fen, jiao, more_fen = (Decimal((digit or "0").translate(_TO_DIGITS)) for digit in change.groups())
        amount = value + jiao / 10 + (fen + more_fen) / 100
        if change[0][-1] in "角毛分" or change[3] or _ENDS_AN_AMOUNT.match(text, change.end()):
            return Numeral(start, change.end(), (amount,), Decimal("0.005"), is_figure=True)
        # In 五十块一个 and 一块三明治, the digit belongs to the next word.
        values.append(amount)
    if words.isascii():
        return None
    if small := _JIAO_AFTER.match(text, end):
        amount = value / 10 + Decimal((small[1] or "0").translate(_TO_DIGITS)) / 100
        return Numeral(start, small.end(), (amount,), Decimal(0), is_figure=True)
    return _chinese_in_context(text, start, end, values, last_place)


def _chinese_in_context(text: str, start: int, end: int, values: list[Decimal], last_place: Decimal) -> Numeral | None:
    words, before, value = text[start:end], text[max(start - _CONTEXT, 0) : start], values[0]
    hedge_inside = re.search("[多余餘]", words)
    hedged = bool(hedge_inside or _VAGUE_BEFORE.search(before) or _VAGUE_AFTER.match(text, end))
    after = text[end : end + _CONTEXT].lstrip("多余餘来來")
    is_money, has_measure = _YUAN_AFTER.match(after), _MEASURE_AFTER.match(after)
    has_place = re.search(_PLACE, words)
    if words[0].isascii():
        is_figure = bool(has_place) and not re.match("十[分足]|百[度货貨科]|千万[不别要]|万一", text[end - 1 : end + 2])
        if not is_figure:
            return None
    elif len(words) > 1 and not has_place and last_place == 1:
        # Digits that are read one by one, as in 二〇二六年. Two of them are a range, as in 三五天.
        if len(words) == 2 and not after.startswith("折"):
            return None
        is_figure = bool(is_money) or (len(words) == 4 and after.startswith("年"))
    elif is_money:
        is_figure = True
    elif _TIME_AFTER.match(after):
        is_figure = value > 2
    elif has_measure:
        is_figure = value > 10 or last_place < 1
    elif len(words) > 1 or _OTHER_UNIT_AFTER.match(after) or before.endswith("第"):
        is_figure = bool(has_place) and value > 12 and (len(words) > 3 or not re.match("[一-鿿]", after))
    else:
        return None
    if len(words) > 2 and words[-1] == "一" and not is_money and (each := _chinese_value(words[:-1])):
        values.append(each[0])  # 三百一晚 is 300 a night.
    if re.search(r"(?<![\w)%])-[$€£¥]?$", before, re.ASCII):
        values = [-each for each in values]
    elif before.endswith(("负", "負", "零下")):
        values += [-each for each in values]
    is_name = _NAME_BEFORE.search(before) and not (words[0].isascii() or (is_money and before[-1] in "双雙点點"))
    is_vague = before.endswith(("数", "數")) and re.fullmatch("十[万萬亿億]?", words)
    is_figure &= not (is_name or is_vague or after.startswith("分之") or _IDIOM.match(text, start))
    return Numeral(start, end, tuple(values), _precision(value, last_place, hedged=hedged), is_figure)


def _chinese_value(words: str) -> tuple[Decimal, Decimal] | None:
    """The value, and the place of its last digit. None for 万一, 千万, 十几 and 两三百, which are not one number."""
    # Several digits in words beside a place are a range or an idiom, unless they follow 零 or a decimal point.
    if re.search(_PLACE, words) and re.search("(?<![点點零〇一二三四五六七八九])[一二两兩三四五六七八九]{2}", words):
        return None
    digits, position = words.translate(_TO_DIGITS), 0
    parts: list[tuple[Decimal, int]] = []
    last_place = _ONE
    while position < len(digits):
        term = _TERM.match(digits, position)
        if not term or not term[0]:
            return None
        zero, written, scale = term[1], term[2], _PLACES.get(term[3], 1)
        number = Decimal(written or (1 if scale == 10 else 0))
        if scale == 1 and parts and not zero and len(written or "") == 1:
            scale = parts[-1][1] // 10  # 两千五 leaves out its last place.
        if written or scale == 10:
            last_place = _ONE.scaleb(int(number.as_tuple().exponent))
        last_place *= scale
        parts.append((number, scale))
        position = term.end()
    total = _total(parts)
    return None if total is None else (total, last_place)
