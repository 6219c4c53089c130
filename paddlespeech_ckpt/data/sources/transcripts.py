"""Keeps numbers and file paths from being taken for transcripts."""

import re
from collections.abc import Mapping, Sequence

from ...audio.io import SUFFIXES
from ...errors import InputError
from ..column_names import Role
from ..utterance import Utterance

_CHECKED = 2000  # texts, spread over the listing
_NUMBER = re.compile(r"[-+]?\.?\d+([.,:]\d+)*([eE][-+]?\d+)?")
_FILE_SUFFIXES = (*SUFFIXES, ".txt", ".lab", ".json", ".srt", ".textgrid", ".npy", ".npz", ".pt")
_PATH = re.compile(
    r"(\.{0,2}/|[a-z]:[\\/]|\w+://)\S+[\\/]\S+"  # /data/a, C:\data\a, s3://bucket/a
    r"|\S+[\\/]\S+\.[a-z]\w{0,7}"  # texts/a.phn
    r"|\S+\.ark:\d+",
    re.IGNORECASE | re.ASCII,
)


def is_path(cell: str) -> bool:
    return cell.lower().endswith(_FILE_SUFFIXES) or bool(_PATH.fullmatch(cell))


def columns_line(columns: Mapping[Role, int | str | None]) -> str:
    """Return the end of an error: how to give `data.columns` this value, ready to be pasted."""
    pairs = [f"{role}: {'null' if name is None else name}" for role, name in columns.items()]
    value = "{" + ", ".join(pairs) + "}"
    return (
        f"pass\n  --set 'data.columns={value}'\n"
        f"or write this under data: in the recipe\n  columns: {value}"
    )


def refuse_other_than_text(
    utterances: Sequence[Utterance], column: int | str, chosen: Mapping[Role, int | str | None]
) -> None:
    """Raise an InputError if most texts are bare numbers, or most are paths.

    Args:
        utterances: Those of one listing.
        column: The name or number of the column that was taken for the text.
        chosen: The user's `data.columns`.
    """
    with_text = [utterance for utterance in utterances if utterance.text]
    checked = with_text[:: len(with_text) // _CHECKED + 1]
    numbers = [utterance for utterance in checked if _NUMBER.fullmatch(utterance.text)]
    if len(numbers) > len(checked) / 2:
        raise InputError(
            f"{numbers[0].place}: column {column!r} holds bare numbers, such as "
            f"{numbers[0].text:.40}. They may be lengths or labels. Set data.columns.text to the "
            "column of the transcripts, or to null if you need none. If these numbers are the "
            f"transcripts, {columns_line({**chosen, 'text': column})}"
        )
    paths = [utterance for utterance in checked if is_path(utterance.text)]
    if len(paths) > len(checked) / 2:
        raise InputError(
            f"{paths[0].place}: column {column!r} holds paths, such as {paths[0].text:.80}. Set "
            "data.columns.text to the column of the transcripts, or to null if you need none. If "
            f"these files hold the transcripts, {columns_line({**chosen, 'text_file': column})}"
        )
