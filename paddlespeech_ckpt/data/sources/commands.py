"""Understands a Kaldi-style command that decodes one file or a part of it. Nothing is ever run."""

import itertools
import os
import re
import shlex
from collections.abc import Callable, Collection

from .clip import Clip
from .values import as_time

_STANDARD_STREAMS = ("-", "pipe:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout")

# Only options that leave the sound as it is are listed, apart from its rate and its encoding.
_FLAC_FLAGS = ("--decode", "--stdout", "--silent", "--totally-silent", "--force")
_SOX_FLAGS = ("-R", "-D", "-G", "-q", "-V", "-V0", "-V1", "-V2", "-L", "--no-dither", "-s", "-2")
_SOX_TYPE = ("-t", "--type")
_SOX_FORMAT = ("-r", "-c", "-b", "-e", "--rate", "--channels", "--bits", "--encoding")
_SOX_EFFECT = re.compile(
    r"rate (?:-[qlmhv] )?[\d.]+k? |channels 1 |dither |remix (?P<channel>\d+|-) "
    r"|trim =?(?P<start>[\d:.]+) (?:=(?P<end>[\d:.]+) |(?P<length>[\d:.]+) )?"
)
_FFMPEG_FLAGS = ("-nostdin", "-hide_banner", "-nostats", "-y", "-vn")
_FFMPEG_LOGGING = ("-v", "-loglevel", "-threads")
_FFMPEG_TIMES = ("-ss", "-t", "-to")
_FFMPEG_FORMAT = ("-f", "-ar", "-ac", "-ab", "-b:a", "-acodec", "-c:a", "-sample_fmt")
_FFMPEG_CHANNEL = {
    "-map_channel": r"0\.0\.(\d+)",
    "-af": r"pan=(?:mono|1c)\|c0=c(\d+)",
    "-filter:a": r"pan=(?:mono|1c)\|c0=c(\d+)",
}


def decoded_file(command: str) -> Clip:
    """Return the clip that `command` decodes. Raises ValueError if it does anything else."""
    try:
        return _follow(command)
    except ValueError as error:
        raise ValueError(
            f"this command does not just decode one file ({error}), and commands are never run. "
            "Convert the audio yourself and list the file."
        ) from None


def _follow(command: str) -> Clip:
    command = command.replace("2>/dev/null", "")
    if special := re.search(r"[$`;&<>*]", command):
        raise ValueError(f"{special[0]} needs a shell")
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|")
    lexer.whitespace_split = True
    lexer.commenters = ""
    stages = [list(words) for is_bar, words in itertools.groupby(lexer, "|".__eq__) if not is_bar]
    decoded = []
    for program, *arguments in stages:
        name = os.path.basename(program)
        if name not in _PROGRAMS:
            raise ValueError(f"{name} is not one of {', '.join(_PROGRAMS)}")
        decoded.append(_PROGRAMS[name](arguments))
    is_piped = [clip.file in _STANDARD_STREAMS for clip in decoded]
    if not decoded or is_piped[0] or not all(is_piped[1:]):
        raise ValueError("it reads no file, or several")
    clip, *later_stages = decoded
    for stage in later_stages:
        clip = clip.pick(stage.channel).narrow(stage.start, stage.end)
    return clip


def _take(words: list[str], flags: Collection[str], valued: Collection[str]) -> dict[str, str]:
    """Remove the known options from the front of `words`, and return those that have values."""
    options = {}
    while words:
        if words[0] in flags:
            del words[0]
        elif words[0] in valued and len(words) > 1:
            options[words[0]] = words[1]
            del words[:2]
        elif words[0][:2] in valued and words[0][2:].isdecimal():  # as in -r16000
            options[words[0][:2]] = words[0][2:]
            del words[0]
        else:
            break
    return options


def _take_file(words: list[str]) -> str:
    if not words:
        raise ValueError("a file is missing")
    if words[0].startswith("-") and words[0] != "-":
        raise ValueError(f"{words[0]} may change the sound")
    return words.pop(0)


def _take_output(words: list[str]) -> None:
    output = _take_file(words)
    if output not in _STANDARD_STREAMS:
        raise ValueError(f"{output} is a second file")


def _only_file(words: list[str]) -> str:
    file = _take_file(words)
    if words:
        raise ValueError(f"{words[0]} may change the sound")
    return file


def _from_one(number: str) -> int:
    if not number.isdecimal() or int(number) < 1:
        raise ValueError(f"{number} is no channel")
    return int(number) - 1


def _trim(clip: Clip, start: str | None, end: str | None, length: str | None = None) -> Clip:
    first = as_time(start, "start")
    last = as_time(end, "end")
    seconds = as_time(length, "duration")
    if seconds is not None:
        last = (first or 0) + seconds
    return clip.narrow(first, last)


def _cat(words: list[str]) -> Clip:
    return Clip(_only_file(words))


def _flac(words: list[str]) -> Clip:
    rest = [w for w in words if w not in _FLAC_FLAGS and not re.fullmatch("-[cdsf]+", w)]
    return Clip(_only_file(rest))


def _sph2pipe(words: list[str]) -> Clip:
    options = _take(words, ("-p", "-u", "-a"), ("-f", "-c", "-t"))
    clip = Clip(_only_file(words), _from_one(options["-c"]) if "-c" in options else None)
    start, _, end = options.get("-t", "").partition(":")
    return _trim(clip, start, end)


def _sox(words: list[str]) -> Clip:
    _take(words, _SOX_FLAGS, _SOX_TYPE)  # A rate before the input would override its header.
    clip = Clip(_take_file(words))
    _take(words, _SOX_FLAGS, _SOX_TYPE + _SOX_FORMAT)
    _take_output(words)
    effects = "".join(f"{word} " for word in words)
    while effects:
        effect = _SOX_EFFECT.match(effects)
        if not effect:
            raise ValueError(f"'{' '.join(words)}' changes the sound")
        if effect["channel"] not in (None, "-"):
            clip = clip.pick(_from_one(effect["channel"]))
        clip = _trim(clip, *effect.group("start", "end", "length"))
        effects = effects[effect.end() :]
    return clip


def _ffmpeg(words: list[str]) -> Clip:
    if words.count("-i") > 1:
        raise ValueError("it reads several files")
    anywhere = _FFMPEG_LOGGING + _FFMPEG_TIMES
    of_input = _take(words, _FFMPEG_FLAGS, anywhere)
    if len(words) < 2 or words.pop(0) != "-i":
        raise ValueError("its options are not understood")
    clip = Clip(words.pop(0))
    of_output = _take(words, _FFMPEG_FLAGS, (*anywhere, *_FFMPEG_FORMAT, *_FFMPEG_CHANNEL))
    _take_output(words)
    if words:
        raise ValueError("its options are not understood")
    for options in (of_input, of_output):
        clip = _trim(clip, options.get("-ss"), options.get("-to"), options.get("-t"))
    for option, pattern in _FFMPEG_CHANNEL.items():
        if option in of_output:
            channel = re.fullmatch(pattern, of_output[option])
            if not channel:
                raise ValueError(f"'{of_output[option]}' changes the sound")
            clip = clip.pick(int(channel[1]))
    return clip


_PROGRAMS: dict[str, Callable[[list[str]], Clip]] = {
    "flac": _flac,
    "sox": _sox,
    "sph2pipe": _sph2pipe,
    "ffmpeg": _ffmpeg,
    "cat": _cat,
}
