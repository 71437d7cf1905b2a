"""Splits text into search terms. SQLite and PostgreSQL index the same terms, so both find the same memories."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator

from snowballstemmer.english_stemmer import EnglishStemmer

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
_HIRAGANA = "\u3041-\u3096"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_HANGUL = "\uac00-\ud7a3"
CJK = re.compile(f"[{_HAN}{_HIRAGANA}{_KATAKANA}{_HANGUL}]+")
_ONE_SCRIPT = re.compile(f"(?P<han>[{_HAN}]+)|(?P<hangul>[{_HANGUL}]+)|[{_HIRAGANA}]{{2,}}|[{_KATAKANA}]{{2,}}")
# The vowel signs of Indic scripts and Thai are part of a word, though not of `\w`.
_LETTERS = r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0e4e])+"
_COMPOUND = re.compile(f"{_LETTERS}(?:[-_./:@]{_LETTERS})*")
_JOINT = re.compile("[-_./:@]")
_JOINT_BESIDE_LETTER = re.compile(r"(?<!\d)[-_./:@]|[-_./:@](?!\d)")
_ACCENT = re.compile("[\u0300-\u036f]")
_CONTRACTION = re.compile(r"\b[a-z]{2,6}n't\b|(?<=\w)'(?:s|d|m|ll|re|ve)\b")
_PUNCTUATION = str.maketrans({"\u2019": "'", "\u2010": "-", "\u2011": "-", "\u2013": "-"})
_LONGEST_PREFIX = 3
_LONGEST_WORD = 40
# Common words are not indexed. A change to these lists does not affect memories that are already stored.
_ENGLISH = """
    a about after again all also am an and any anything are as at be because been before being between both but by can
    cannot could did do does doing done during each either else ever for from get gets got had has have having he her
    here hers herself him himself his how i if in into is it its itself just let many may me might mine more most much
    must my myself neither no nor not now of off on once only onto or other our ours ourselves out over own please same
    shall she should so some something such than thank thanks that the their theirs them themselves then there these
    they this those through to too under until up upon us very was we were what when where whether which while who whom
    whose why will with within without would yet you your yours yourself
"""
ENGLISH = frozenset(_ENGLISH.split())

# Chinese and Japanese have no spaces, so each word is removed wherever it occurs. Longer words come first.
_CHINESE = """
    为什么 為什麼 什么 什麼 怎么 怎麼 如何 哪里 哪裡 哪个 哪些 多少 我们 我們 你们 他们 她们 这个 這個 那个 一个 一下
    可以 应该 没有 已经 还是 或者 但是 因为 所以 如果 请问 是否
    [的了吗嗎呢吧啊是我你您他她它这這那哪在和与也都很把被不有]
"""
_JAPANESE = """
    ください でしょう でした ました ません します して した ている ています います あります です ます する ある いる
    から まで こと これ それ この その どの どこ いつ [私何はがをにへとでのもか]
"""
UNSPACED = re.compile("|".join([*_CHINESE.split(), *_JAPANESE.split()]))

KOREAN_ENDING = re.compile(
    "(?:[합입습됩]니[다까]|[인한]가요|하나요|[해하주]세요|에서|에게|으로|[은는이가을를의에와과요])$"
)


def of_memory(text: str) -> list[str]:
    return _terms(text, alone="=", anywhere="~")


def of_query(text: str) -> list[str]:
    # The prefixes are swapped, so a single Chinese character matches only if it stands alone in the query or the
    # memory.
    return _terms(text, alone="~", anywhere="=")


def strength(term: str) -> float:
    """The weight of a match. A single Chinese character is part of many words, so it weighs less than a pair."""
    return 0.4 if term[0] in "=~" else 1


def _terms(text: str, *, alone: str, anywhere: str) -> list[str]:
    """Each term once, in the order of the text within each script."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    plain = unicodedata.normalize("NFC", plain).translate(_PUNCTUATION)
    found = list(_words(_CONTRACTION.sub(" ", CJK.sub(" ", plain))))
    for match in _ONE_SCRIPT.finditer(UNSPACED.sub(" ", " ".join(CJK.findall(plain)))):
        run = KOREAN_ENDING.sub("", match[0]) if match["hangul"] else match[0]
        found += map("".join, itertools.pairwise(run))
        if match["han"]:
            found += (anywhere + character for character in run)
        if len(run) == 1:
            found.append(alone + run if match["han"] else run)
    return list(dict.fromkeys(found))


def _words(text: str) -> Iterator[str]:
    for compound in _COMPOUND.findall(text):
        parts = _JOINT.split(compound)
        if len(parts) > 1:
            yield _JOINT_BESIDE_LETTER.sub("", compound)
            if not all(map(str.isalpha, parts)):
                # The prefix of an id such as INV-1042 would match every other invoice.
                parts = [part for part in parts if len(part) > _LONGEST_PREFIX or not part.isalpha()]
        for part in parts:
            if part not in ENGLISH:
                yield _stem(part) if part.isalpha() and len(part) <= _LONGEST_WORD else part


@functools.lru_cache(maxsize=1 << 14)
def _stem(word: str) -> str:
    # A stemmer holds the word that it is working on, so threads cannot share one.
    return str(EnglishStemmer().stemWord(word))
