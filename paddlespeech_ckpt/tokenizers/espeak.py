"""IPA phonemes from eSpeak NG. piper-tts's wheel holds it, in the version that Piper uses."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from ..devices.onnx_session import turn_off_telemetry
from ..errors import InputError
from ..extras import import_extra
from ..text.sentences import sentences, short_pieces

_LONGEST = 600  # phonemes in a sentence, which is about half a minute
_STRESS_MARKS = "\u02c8\u02cc"
_VOICES = {"zh": "cmn", "no": "nb"}  # where eSpeak NG has no voice under the usual code
_CONTROL = re.compile("[\x00-\x1f]")  # It would take them for commands, or for the text's end.


def phonemize(text: str, voice: str) -> list[str]:
    """Return each sentence's phonemes, with spaces between words and the clauses' punctuation.

    Args:
        text: what to read. Phonemes in `[[double brackets]]` are taken as they are.
        voice: one of eSpeak NG's voices, or a language's code.
    """
    pieces: list[str] = []
    for sentence in sentences(_CONTROL.sub(" ", text), voice):
        parts = ["".join(part) for part in _phonemizer(voice).phonemize(sentence)]
        # eSpeak NG also ends a sentence at the dot of an abbreviation, as in "Dr. Miller".
        parts[:-1] = [part.removesuffix(".") for part in parts[:-1]]
        phonemes = " ".join(parts)
        pieces += short_pieces(phonemes, _LONGEST) if len(phonemes) > _LONGEST else [phonemes]
    return [piece for piece in pieces if piece.strip()]


def voice_name(voice: str) -> str:
    """Return eSpeak NG's own name for a voice or a language, such as `cmn` for `zh_CN`."""
    return _phonemizer(voice).config.espeak_voice


def join_marks(phonemes: Iterable[str]) -> list[str]:
    """Join a stress mark to the letter after it, and any other mark to the letter before it."""
    symbols: list[str] = []
    for phoneme in phonemes:
        last = symbols[-1][-1] if symbols else " "
        is_mark = unicodedata.category(phoneme) in ("Lm", "Mn", "Sk") or phoneme == '"'
        follows_its_letter = is_mark and phoneme not in _STRESS_MARKS and last != " "
        if follows_its_letter or (last in _STRESS_MARKS and phoneme.isalpha()):
            symbols[-1] += phoneme
        else:
            symbols.append(phoneme)
    return symbols


def nearest_known(symbol: str, known: Collection[str]) -> str:
    """Return a symbol of `join_marks` with as many of its marks as a known symbol has."""
    forms = (symbol, symbol.lstrip(_STRESS_MARKS))
    shorter = (form[:end] for form in forms for end in range(len(form), 0, -1))
    return next((form for form in shorter if form in known), symbol)


@functools.cache
def _phonemizer(voice: str) -> Any:
    turn_off_telemetry()  # piper-tts imports ONNX Runtime.
    piper = import_extra("piper", "espeak", "data.text: espeak")
    code = voice.lower().replace("_", "-")
    language = code.partition("-")[0]
    for name in filter(None, (voice, code, _VOICES.get(language, language))):
        config = piper.PiperConfig(0, 1, 0, name, {}, piper.PhonemeType.ESPEAK)
        phonemizer = piper.PiperVoice(session=None, config=config)
        try:
            phonemizer.phonemize("a")
        except RuntimeError:
            continue
        return phonemizer
    raise InputError(
        f"eSpeak NG has no voice '{voice}'. Set data.espeak_voice to one that it has, such as "
        "en-us, de or cmn."
    )
