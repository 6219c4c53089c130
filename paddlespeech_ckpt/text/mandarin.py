"""Mandarin as it is spoken: initials and finals, with neutral tones, tone sandhi and erhua.

The finals have their full spelling (`iou`, `uei`, `uen`, `v`), and `y` and `w` are not initials.
The vowel of "zi" is `ii`, and that of "zhi" is `iii`. Tone 5 is the neutral tone.
"""

import itertools
from dataclasses import dataclass

from ..extras import import_extra

_DIGITS = "零〇一二三四五六七八九"
_PARTICLES = "吧呢吗嘛啊呀哇啦哦哟呗呐"
_MARKERS = dict.fromkeys("的地得", ("d", "e")) | {
    "了": ("l", "e"),
    "着": ("zh", "e"),
    "过": ("g", "uo"),
}
_DIRECTIONS = "上下进出回过起开"  # after which 来 and 去 are neutral
_STRESSED_ZI = "男女父母孔孟老庄君王天太公弟学赤游才电原分量粒离质中因瓜莲棋独长"  # before 子
_CHILDREN = "女男婴幼孤少胎健宠孙侄患弃妻生育托血"  # before a 儿 that means "child"


@dataclass
class Syllable:
    character: str
    initial: str
    final: str
    tone: int  # 0 for a character without a known reading, which is then its `final`


Word = list[Syllable]


def read_mandarin(text: str) -> list[str]:
    """Return the phones of a phrase, which is Chinese characters without punctuation."""
    syllables = _syllables(text)
    words = []
    rest = iter(syllables)
    for word, tag in import_extra("rjieba", "mandarin", "data.text: mandarin").tag(text):
        words.append(list(itertools.islice(rest, len(word))))
        _neutral_tones(words[-1], tag)
    _tones_of_yi_and_bu(words)
    _third_tones(words)
    phones = []
    for syllable in (syllable for word in words for syllable in _with_erhua(word)):
        phones += [syllable.initial, f"{syllable.final}{syllable.tone or ''}"]
    return [phone for phone in phones if phone]


def _syllables(text: str) -> list[Syllable]:
    pinyin = import_extra("pypinyin", "mandarin", "data.text: mandarin")
    readings = pinyin.lazy_pinyin(
        text, pinyin.Style.TONE3, errors=list, neutral_tone_with_five=True
    )
    return [_syllable(*pair) for pair in zip(text, readings, strict=True)]


def _syllable(character: str, reading: str) -> Syllable:
    convert = import_extra("pypinyin.contrib.tone_convert", "mandarin", "data.text: mandarin")
    if not reading.isascii():
        return Syllable(character, "", character, 0)
    initial = convert.to_initials(reading)
    final = convert.to_finals(reading)
    if not final:  # a hum, such as 嗯
        initial = ""
        final = "en"
    if final == "i" and initial in ("z", "c", "s"):
        final = "ii"
    elif final == "i" and initial in ("zh", "ch", "sh", "r"):
        final = "iii"
    return Syllable(character, initial, final, int(reading[-1]))


def _neutral_tones(word: Word, tag: str) -> None:
    """`tag` is the word's part of speech: n for a noun, v a verb, u a particle, and so on."""
    last = word[-1]
    before = word[-2].character if len(word) > 1 else ""
    if not before and tag.startswith("u") and last.character in _MARKERS:
        last.initial, last.final = _MARKERS[last.character]
        last.tone = 5
    is_neutral = last.character in _PARTICLES or (
        before
        and (
            (last.character == before and tag[0] in "nv" and len(word) == 2)
            or last.character == "们"
            or (last.character == "子" and tag == "n" and before not in _STRESSED_ZI)
            or (last.character in "上下里" and tag in ("s", "f"))
            or (last.character in "来去" and before in _DIRECTIONS)
        )
    )
    if is_neutral and last.tone:
        last.tone = 5
    for first, second in itertools.pairwise(word):
        if second.character == "个" and first.character in _DIGITS + "十两几这那哪每半整各":
            second.tone = 5


def _tones_of_yi_and_bu(words: list[Word]) -> None:
    """一 and 不 rise before a falling tone, and are neutral inside a repeated verb."""
    syllables = [syllable for word in words for syllable in word]
    ends = {id(word[-1]) for word in words if len(word) > 1}
    for number, this in enumerate(syllables):
        if this.character not in "一不" or this.tone == 5:
            continue
        before = syllables[number - 1].character if number else " "
        after = syllables[number + 1] if number + 1 < len(syllables) else None
        is_counted = before in _DIGITS + "第十初" or (after and after.character in _DIGITS + "月号")
        if this.character == "一" and (is_counted or not after or id(this) in ends):
            this.tone = 1
        elif after and after.character == before and before not in "一不":
            this.tone = 5
        else:
            this.tone = 2 if after and (after.tone == 4 or after.character == "个") else 4


def _third_tones(words: list[Word]) -> None:
    """A third tone rises before another: first within a word, then between short words."""
    for word in words:
        for first, second in itertools.pairwise(word):
            if first.tone == second.tone == 3:
                first.tone = 2
    for left, right in itertools.pairwise(words):
        if left[-1].tone == right[0].tone == 3 and len(left) + len(right) <= 3:
            left[-1].tone = 2


def _with_erhua(word: Word) -> Word:
    """The suffix 儿 is no syllable of its own, but colours the final before it."""
    if len(word) < 2 or word[-1].character != "儿" or word[-2].character in _CHILDREN:
        return word
    if word[-2].tone:
        word[-2].final += "r"
    return word[:-1]
