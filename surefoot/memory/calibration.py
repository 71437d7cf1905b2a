"""Measures how similar a model rates unrelated texts. Recall ignores matches that are not well above that.

No fixed threshold works. Some models rate unrelated sentences near 0 and others above 0.7, and a model that knows only
English rates all Chinese texts as similar.
"""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from surefoot.core.base import digest
from surefoot.memory import vectors
from surefoot.memory.terms import CJK

_ENGLISH = (
    "How deep should tulip bulbs be planted?",
    "The violin was restrung before the concert.",
    "Explain why glaciers look blue.",
    "chess: She opens with the queen's pawn.",
    "The printer on the second floor jams on thick paper.",
    "Find a recipe for lentil soup.",
)
_CHINESE = (
    "郁金香的球根应该种多深",
    "音乐会之前小提琴换了新的弦。",
    "请解释冰川为什么是蓝色的。",
    "象棋: 她开局的时候总是先走中间的兵。",
    "二楼的打印机一用厚纸就会卡住。",
    "帮我找一个做扁豆汤的方法。",
)
PROBES = _ENGLISH + _CHINESE
# The threshold is at this fraction of the distance from the similarity of unrelated texts to 1.
_MARGIN = 0.3


class Calibration(NamedTuple):
    model: int
    """Identifies the model. Only vectors with the same value here can be compared."""
    dimensions: int
    usual_floor: float
    cjk_floor: float

    def floor(self, query: str) -> float:
        """The similarity that a memory must exceed to count as a match for this query."""
        # A Chinese, Japanese or Korean character carries about as much meaning as three letters.
        share = 3 * sum(map(len, CJK.findall(query))) / len(query)
        return self.cjk_floor if share >= 1 else self.usual_floor


def calibrate(name: str, probes: Sequence[vectors.Vector]) -> Calibration:
    """`probes` holds the model's vectors for the texts in `PROBES`."""
    dimensions = len(probes[0])
    english, chinese = probes[: len(_ENGLISH)], probes[len(_ENGLISH) :]
    return Calibration(int(digest(name, dimensions)[:15], 16), dimensions, _floor(english), _floor(chinese))


def _floor(unrelated_texts: Sequence[vectors.Vector]) -> float:
    unrelated = statistics.fmean(itertools.starmap(vectors.similarity, itertools.combinations(unrelated_texts, 2)))
    return unrelated + _MARGIN * (1 - unrelated)
