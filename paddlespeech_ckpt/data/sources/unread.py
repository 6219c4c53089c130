"""Names the forms of transcripts that are not read, and says what to do with them."""

from collections.abc import Sequence
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import abridge

_LIST_SEGMENTS = (
    "Write a TSV or CSV file with the columns audio, start, end and text, with one row for each "
    "sentence, and name that. Times may be copied as they are, such as 00:01:02.500."
)
_CUT_BY_SUBTITLES = (
    "Their times are too loose to train on. Run 'paddlespeech-ckpt data segment' on the recordings "
    "beside them, and name the manifest that it writes."
)
_LABEL_BY_MODEL = (
    "Add them, or name a listing. 'paddlespeech-ckpt data segment' lets a model write the texts."
)
_LIST_RECORDINGS = "Write a CSV file with the columns audio and text, and name that."
# For each suffix: what the file is, and the cure.
_UNREAD = {
    **dict.fromkeys((".srt", ".vtt"), ("subtitles", _CUT_BY_SUBTITLES)),
    **dict.fromkeys((".ass", ".ssa", ".sbv"), ("subtitles", _LIST_SEGMENTS)),
    ".textgrid": ("Praat's TextGrids", _LIST_SEGMENTS),
    ".eaf": ("ELAN's annotations", _LIST_SEGMENTS),
    ".stm": ("NIST's STM files", _LIST_SEGMENTS),
    ".ctm": ("NIST's CTM files", _LIST_SEGMENTS),
    ".trn": ("TRN files", _LIST_RECORDINGS),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), ("spreadsheets", "Save it as CSV, and name that.")),
    ".arrow": ("Arrow files", "Write the data set with its to_parquet(), and name that file."),
}
_LISTING_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".list", ".parquet", "wav.scp", ".txt")


def why_unread(path: Path) -> str | None:
    """Return the error for a file whose suffix shows a form that is not read, or else None."""
    if path.suffix.lower() not in _UNREAD:
        return None
    kind, cure = _UNREAD[path.suffix.lower()]
    return f"{path}: {kind} are not read. {cure}"


def where_texts_may_be(folder: Path, paths: Sequence[Path]) -> str:
    """Return advice for a `folder` without transcripts, from the `paths` of its files."""
    advice = []
    listings = [path.relative_to(folder) for path in paths if _may_be_listing(path)]
    if any(path.name.endswith(".trans.txt") for path in listings):
        advice.append("This is LibriSpeech's layout: set data.corpus to librispeech.")
    elif listings:
        advice.append(f"If one of these files lists the texts, name it: {abridge(listings)}.")
    advice += [reason for reason in map(why_unread, paths) if reason][:1]
    has_audio = any(path.suffix.lower() in SUFFIXES for path in paths)
    return " ".join(advice) or (_LABEL_BY_MODEL if has_audio else "Add them, or name a listing.")


def _may_be_listing(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_LISTING_ENDINGS)
