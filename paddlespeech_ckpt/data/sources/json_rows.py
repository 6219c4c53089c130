"""Parses JSON Lines, a JSON array of rows, and SpeechBrain's JSON object of rows by id."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from .rows import Lines

JsonRows = Iterator[tuple[int, dict[str, Any]]]
MAX_DOCUMENT_BYTES = 500_000_000
_DECODER = json.JSONDecoder(strict=False)  # a raw tab inside a text does no harm
# Both patterns match strings too, so that nothing inside a string is taken for syntax.
_STRING = r'("(?:[^"\\]|\\.)*"?)'
_COMMENT = re.compile(rf"{_STRING}|(?://|#).*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*(?:[\]}}]|\Z))")


def json_rows(path: Path, lines: Lines) -> JsonRows:
    """Yield each object with its line. In a single JSON document, rows are numbered from 1."""
    lines = (line for line in lines if not _is_comment(line[1]))
    head = list(itertools.islice(lines, 2))
    first = head[0][1].strip() if head else ""
    is_unfinished = first.startswith("{") and first.endswith(("{", ",", "["))
    is_lines = len(head) == 2 and head[1][1].lstrip().startswith("{")
    rows: Iterable[tuple[int, Any]]
    if len(head) == 1 or first.startswith("[") or (is_unfinished and not is_lines):
        document = _decode(path, 1, _whole_text(path, itertools.chain(head, lines)))
        rows = enumerate(_rows_of(document), head[0][0])
    else:
        rows = ((n, _decode(path, n, line)) for n, line in itertools.chain(head, lines))
    for number, row in rows:
        yield number, _as_object(path, number, row)


def _whole_text(path: Path, lines: Lines) -> str:
    """Join the lines. Each stays on the line of its number, so that an error can name it."""
    content = bytearray()
    previous = 1
    for number, line in lines:
        content += b"\n" * (number - previous) + line.encode()
        previous = number
        if len(content) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{path}: this JSON document has more than {MAX_DOCUMENT_BYTES // 10**6} MB. "
                "Write it as JSON Lines: one object a line, without brackets around them."
            )
    return content.decode()


def _is_comment(line: str) -> bool:
    line = line.strip()
    return line.startswith(("//", "#")) or (line.startswith("/*") and line.endswith("*/"))


def _rows_of(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and all(isinstance(row, dict) for row in document.values()):
        return [{"id": key} | row for key, row in document.items()]
    return [document]


def _as_object(path: Path, number: int, row: Any) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise InputError(f'{path}:{number}: write one object a line: {{"audio": ..., "text": ...}}')
    return row


def _decode(path: Path, first_line: int, text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(text)
    # Editors allow comments and trailing commas. The lines stay, so that an error names its own.
    text = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    try:
        return _DECODER.decode(_TRAILING_COMMA.sub(r"\1", text))
    except (ValueError, RecursionError) as error:
        number = first_line + getattr(error, "lineno", 1) - 1
        problem = getattr(error, "msg", "nested too deeply")
        if "escape" in problem:
            problem += "; a backslash in a path has to be doubled"
        raise InputError(
            f"{path}:{number}: this is not JSON ({problem}). Write one whole object a line."
        ) from None
