"""Finds and reads the transcript or the subtitles beside a recording."""

import functools
import html
import os
import re
from pathlib import Path

import pysubs2

from ..data.sources.rows import all_lines
from ..errors import InputError, abridge
from ..text.languages import base_language

_SUFFIXES = (".txt", ".lab", ".srt", ".vtt")  # The first one wins.
_SUBTITLES = (".srt", ".vtt")
_LANGUAGE = re.compile(r"\.[a-z]{2,3}([-_]\w+)?")  # as in talk.pt-BR.srt

_END_OF_CUE = "\0"
# The times of single words, and the readings above Japanese ones.
_INLINE = re.compile(r"<[\d:.]{9,}>|<rt>.*?</rt>")
_NOT_SAID = re.compile(
    "^\\s*(?:[-\u2010-\u2015](?!\\d)|>>+)|[\u2669-\u266c\u200e\u200f\u202a-\u202e]"
)
_ROLLING_MILLISECONDS = 50


class TextFinder:
    """Looks beside recordings. It lists each folder only once."""

    def __init__(self) -> None:
        self._texts_in = functools.cache(_texts_by_stem)

    def beside(self, audio: Path, language: str | None) -> Path | None:
        """Return the file with the text of `audio`. `language` chooses among subtitles."""
        found = self._texts_in(audio.parent).get(audio.stem, [])
        plain = [path for path in found if path.stem == audio.stem]
        if plain or not found:
            return plain[0] if plain else None
        by_language = {base_language(Path(path.stem).suffix[1:]): path for path in found[::-1]}
        if language and base_language(language) in by_language:
            return by_language[base_language(language)]
        if len(by_language) > 1:
            raise InputError(
                f"{audio} has subtitles in several languages ({abridge(sorted(by_language))}). "
                "Name the one that is spoken, as in --set data.language=en."
            )
        return found[0]


def _texts_by_stem(folder: Path) -> dict[str, list[Path]]:
    paths = [folder / name for name in sorted(os.listdir(folder))]
    texts: dict[str, list[Path]] = {}
    for suffix in _SUFFIXES:
        for path in paths:
            if path.suffix.lower() == suffix:
                texts.setdefault(path.stem, []).append(path)
                inner = Path(path.stem)
                if suffix in _SUBTITLES and _LANGUAGE.fullmatch(inner.suffix):
                    texts.setdefault(inner.stem, []).append(path)
    return texts


def read_text(path: Path, encoding: str | None) -> str:
    """Return a transcript. Subtitles give their lines in the order of time, without markup."""
    text = "".join(all_lines(path, encoding))
    return _text_of_subtitles(path, text) if path.suffix.lower() in _SUBTITLES else text


def _text_of_subtitles(path: Path, content: str) -> str:
    is_vtt = content.lstrip().startswith("WEBVTT")
    if is_vtt:  # pysubs2 takes all up to the next time for text, even a comment or a cue's name.
        content = re.sub(r"\n\n+|\Z", f"\n{_END_OF_CUE}\n", content)
    cues = pysubs2.SSAFile.from_string(_INLINE.sub("", content), "vtt" if is_vtt else "srt")
    if not cues and not is_vtt and content.strip():
        raise InputError(
            f"{path}: it has no line of times, such as 00:00:01,000 --> 00:00:02,500. If it is "
            "plain text, end its name in .txt."
        )
    lines: list[str] = []
    shown: list[str] = []
    shown_until = 0
    for cue in sorted(cues, key=lambda cue: cue.start):
        text = html.unescape(cue.plaintext.partition(_END_OF_CUE)[0])
        own = [_NOT_SAID.sub("", line).strip() for line in text.splitlines()]
        own = [line for line in own if line]
        # Rolling captions, such as YouTube's, begin with the line that the last cue ended with.
        follows_at_once = cue.start - shown_until <= _ROLLING_MILLISECONDS
        is_lone_line = len(own) == 1 and cue.duration > _ROLLING_MILLISECONDS
        is_rolling = follows_at_once and own[:1] == shown[-1:] and not is_lone_line
        lines += own[1:] if is_rolling else own
        shown = own
        shown_until = cue.end
    return "\n".join(lines)
