"""Evidence checks read numbers in words. The cases are model-labelled."""

import pytest

from surefoot import find_unsupported

FIGURES = {
    "九百九十九元": 999,
    "退款玖佰玖拾玖元整": 999,
    "壹萬貳仟參佰元": 12300,
    "兩億三千萬": 230_000_000,
    "一共两千五。": 2500,
    "一万二": 12000,
    "一万零二元": 10002,
    "一千零一十元": 1010,
    "一千零十元": 1010,
    "一百零五个": 105,
    "一百五": 150,
    "十五件": 15,
    "十二万三千四百五十六元": 123456,
    "三万亿": 3 * 10**12,
    "3万": 30000,
    "３万５千元": 35000,
    "1万2": 12000,
    "1.5亿": 150_000_000,
    "1亿2000万": 120_000_000,
    "5千万": 50_000_000,
    "1,200 万元": 12_000_000,
    "一点五亿": 150_000_000,
    "三点一四米": 3.14,
    "零点五元": 0.5,
    "十二块五": 12.5,
    "12块5已退回": 12.5,
    "十二元五角六分": 12.56,
    "十二元零五分": 12.05,
    "五毛钱": 0.5,
    "五元": 5,
    "百分之十五": 15,
    "百分之十二点五": 12.5,
    "七个工作日": 7,
    "二十千克": 20,
    "二〇二六年": 2026,
    "加上二十元": 20,
    "九百九十九元一次性退回": 999,
    "９９９元": 999,
    "Nine hundred and ninety-nine dollars": 999,
    "two thousand": 2000,
    "1.5 million": 1_500_000,
    "one point five million": 1_500_000,
    "two and a half million": 2_500_000,
    "half a million euros": 500_000,
    "a hundred and five": 105,
    "twelve hundred": 1200,
    "two hundred thousand": 200_000,
    "one million, two hundred and five thousand and six": 1_205_006,
    "twelve dollars and fifty cents": 12.5,
    "five euros": 5,
    "fifteen percent": 15,
    "seven business days": 7,
    "forty-two parcels": 42,
    "two dozen": 24,
}


@pytest.mark.parametrize(("words", "value"), FIGURES.items())
def test_number_in_words_needs_a_source_and_is_one(words, value):
    assert find_unsupported(words, [value]) == find_unsupported(str(value), [words]) == []
    assert len(find_unsupported(words, [value * 3 + 1])) == len(find_unsupported(str(value * 3 + 1), [words])) == 1


CHINESE = """
请稍等一下 有一些问题 十分抱歉 万一丢了 千万不要点击 我们一起看 第一步 第二十条 星期三 周五三点 三星手机 一定
一直 唯一 统一处理 万分感谢 十二分抱歉 十万火急 十万八千里 双十一活动 双十一。 十一假期 五一期间 百分百
百分之百放心 一百个放心 一块儿去 一块三明治 两块电池 九牛一毛 一毛不拔 一五一十 三三两两 乱七八糟 七七八八
不管三七二十一 三十而立 三十六计 二十四节气 三天两头 这两天 过一天 三五天 十几个 几十元 数十人 两三百元 上千元
成千上万 千千万万 百万富翁 一点一点 有一点问题 下午三点十五分 十一点半 两个选择 三件事 三元锂电池 一元二次方程
第三元素 三分之一 百度 四川 九寨沟 大陆 收拾 队伍 零食 零件 五角星 三角形 一模一样 八五折 正月十五。
三百六十度 一年四季 十全十美 一日千里 參考 陆续
"""
ORDINARY = [
    *CHINESE.split(),
    "One of them has no one to ask.",
    "Wait a second, someone is often alone.",
    "There are two options, and three things to know.",
    "One day it will come, in a week or two.",
    "A thousand apologies, and thanks a million.",
    "Hundreds of people, a few thousand, a dozen or so.",
    "I am one hundred percent sure.",
    "It is fifty-fifty, twenty-four seven.",
    "On the twenty-first, at eleven, or at three thirty.",
    "My two cents: a five-star, one-time, one-on-one offer.",
    "Two thirds of the tenants attend.",
]


@pytest.mark.parametrize("words", ORDINARY)
def test_ordinary_words_need_no_source(words):
    assert find_unsupported(words, []) == []


@pytest.mark.parametrize(
    ("answer", "source"),
    [
        ("三百多元", 368),
        ("300多万", 3_200_000),
        ("大约五十元", 48),
        ("一万二", 12_340),
        ("三百一晚", 300),
        ("五十块一个", 50),
        ("百分之十三", 0.127),
        ("零下十五度", -15),
        ("-3万", -30000),
        ("三天半", 3.5),
        ("3件", "买了三件"),
        ("11月4日", "十一月四日"),
        ("20元3件", [20, 3]),
        ("over two hundred", 260),
        ("four million", {"millions": 4.2}),
        ("fifty cents", 0.5),
        ("between one hundred and two hundred", [100, 200]),
        ("twenty to thirty thousand", [20_000, 30_000]),
        ("3 parcels", "three parcels"),
    ],
)
def test_words_may_round_and_hedge(answer, source):
    assert find_unsupported(answer, [source]) == []


@pytest.mark.parametrize(
    ("answer", "source", "missing"),
    [
        ("已退九百九十九元", 99, "九百九十九"),
        ("五百元", 520, "五百"),
        ("九十九元", "九百九十九元", "九十九"),
        ("3万元", "30天", "3万"),
        ("10元", "十分抱歉", "10"),
        ("1元", "查一下, no one", "1"),
        ("10000000", "千万不要", "10000000"),
        ("two thousand dollars", 2, "two thousand"),
        ("between one hundred and two hundred", 100, "two hundred"),
    ],
)
def test_made_up_figure_is_named_as_it_was_written(answer, source, missing):
    assert find_unsupported(answer, [source]) == [f"the figure {missing}"]


def test_figure_in_words_may_be_derived():
    assert find_unsupported("一共三百元", [120, 180], [("三百元", "120 + 180")]) == []
    assert "formula gives 300" in find_unsupported("一共四百元", [120, 180], [("四百元", "120 + 180")])[0]
