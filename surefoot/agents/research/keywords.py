"""The keywords of a question, which the rules look for in a source's sentences."""

import itertools
import re
import unicodedata

from snowballstemmer.english_stemmer import EnglishStemmer

_STOP_WORDS = """
    a about after again all also am an and any anything are as at be because been before being between both but by can
    could d did do does doing done during each for from get got had has have he her here him his how i if in into is it
    its just let ll m many may me might more most much must my no not now of off on only or other our out over own
    please re s shall she should so some something such t than thanks that the their them then there these they this
    those through to too under until up us ve very was we were what when where whether which while who whom whose why
    will with within without would yet you your
"""
_CJK_STOP_WORDS = re.compile(
    "为什么|什么|怎么|如何|哪里|多少|我们|这个|可以|没有|请问|是否|[的了吗呢是我你这那哪在和有何\u3041-\u3096]"
)
_CJK = re.compile("[\u3041-\u30fc\u3400-\u9fff\uac00-\ud7a3]+")


def keywords_of(question: str) -> set[str]:
    """Word stems. Chinese, Japanese and Korean text gives pairs of characters, since spaces do not mark its words."""
    text = unicodedata.normalize("NFKC", question).casefold()
    words = set(re.findall(r"[^\W_]+", _CJK.sub(" ", text))) - set(_STOP_WORDS.split())
    runs = _CJK.findall(_CJK_STOP_WORDS.sub(" ", text))
    # The stem of "factory" is "factori", which is not a part of the word itself.
    stems = {stem.removesuffix("i") for stem in EnglishStemmer().stemWords(words)}
    return stems | {"".join(pair) for run in runs for pair in itertools.pairwise(run)}
