"""CSV and TSV with a header, such as Common Voice's, Coqui's and SpeechBrain's."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError
from ..utterance import Utterance
from .cells import DELIMITERS, join_records, split_cells
from .columns import roles_among
from .fairseq import is_fairseq, read_fairseq
from .fleurs import is_fleurs, read_fleurs
from .headerless import read_headerless
from .listing import read_rows
from .rows import Lines, Row
from .rules import Rules

_HEADER_WITHIN = 20  # lines; a title may stand above it


def read_table(path: Path, lines: Lines, rules: Rules) -> list[Utterance]:
    """Return the utterances of a table, with or without a header."""
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    if not head:
        return []
    first_lines = [line for _, line in head]
    if is_fairseq(path, first_lines, rules):
        return read_fairseq(path, itertools.chain(head, lines), rules)
    if is_fleurs(first_lines[0]):
        return read_fleurs(path, itertools.chain(head, lines), rules)
    if header := _find_header(first_lines, rules):
        at, delimiter, names = header
        return _read_below(path, itertools.chain(head[at + 1 :], lines), delimiter, names, rules)
    return read_headerless(path, [*head, *lines], rules)


def _find_header(head: list[str], rules: Rules) -> tuple[int, str, tuple[str, ...]] | None:
    """Return the index, delimiter and names of the line that names the most roles."""
    has_bars = sum("|" in line for line in head) > len(head) / 2
    named = {role: name for role, name in rules.columns.items() if isinstance(name, str)}
    by_name, by_default = (dataclasses.replace(rules, columns=c) for c in (named, {}))
    headers = []
    for (at, line), delimiter in itertools.product(enumerate(head), DELIMITERS):
        names = tuple(split_cells(line, delimiter))
        roles = roles_among(names, by_default) | roles_among(names, by_name)
        if any(name.strip().lower().endswith(SUFFIXES) for name in names):
            continue  # a row whose text is a word such as "file"
        names_audio = "audio" in roles or {"id", "text"} <= roles.keys()
        # LJSpeech's text may be such a word too, but its first column never is.
        is_certain = len(roles) > has_bars or (len(names) > 1 and roles.get("audio") == names[0])
        if names_audio and is_certain:
            headers.append((len(roles), -at, len(names), delimiter, names))
    if not headers:
        return None
    _, above, _, delimiter, names = max(headers)
    return -above, delimiter, names


def _read_below(
    path: Path, lines: Lines, delimiter: str, names: tuple[str, ...], rules: Rules
) -> list[Utterance]:
    is_common_voice = {"client_id", "path", "sentence"} <= {name.strip().lower() for name in names}
    lines = join_records(lines, delimiter)
    roles = roles_among(names, rules)
    if "audio" not in roles and "id" in roles:  # The id is the file's name, as in LJSpeech.
        columns = {"audio": roles["id"], "id": roles["id"], **rules.columns}
        rules = dataclasses.replace(rules, columns=columns)
    clips = path.parent / "clips"
    rows = _rows(path, lines, delimiter, names, rules)
    return read_rows(path, rows, rules, clips if is_common_voice and clips.is_dir() else None)


def _rows(
    path: Path, lines: Lines, delimiter: str, names: tuple[str, ...], rules: Rules
) -> Iterator[tuple[int, Row]]:
    roles = roles_among(names, rules)
    width = len(names)
    ends_in_text = roles.get("text") == names[-1]
    times = [
        names.index(name) for role, name in roles.items() if role in ("start", "duration", "end")
    ]
    for number, line in lines:
        cells = split_cells(line, delimiter)
        if not "".join(cells).strip() or tuple(cells) == names:  # an empty row, or two joined files
            continue
        if len(cells) > width:
            may_be_decimal = any(f"{cells[n]}{cells[n + 1]}".strip().isdigit() for n in times)
            if not ends_in_text or may_be_decimal:
                raise InputError(
                    f"{path}:{number}: {len(cells)} columns under a header of {width}. Put double "
                    f"quotes around a value that holds {delimiter!r}."
                )
            if "".join(cells[width:]).strip():
                cells = split_cells(line, delimiter, most=width)
        yield number, dict(zip(names, [*cells, *[""] * width], strict=False))
