"""Common words that are not indexed. A change here does not affect memories that are already stored."""

import re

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
