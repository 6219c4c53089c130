"""One HTML file in which to hear the worst rows. It has no script, and loads nothing."""

import base64
import html
import io
from collections.abc import Callable, Sequence

import numpy as np
import soundfile
from rapidfuzz.distance import Levenshtein

from ..audio.io import resample
from ..data.utterance import Utterance
from ..terminal import printable
from ..text.scoring import WORD
from .comparison import letters_of
from .findings import CLIPPED, REPEATED, Finding

MOST_AUDIO_BYTES = 8_000_000  # as text in the page
_MOST_SUSPECTS = 100
_MOST_OF_A_KIND = 10
_LONGEST_SECONDS = 60
_LONGEST_TEXT = 2000
_RATE = 16000

_HEAD = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; media-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; }
body { overflow-wrap: anywhere; }
td { padding-right: 1.5em; }
td + td { text-align: right; }
article { display: flex; flex-wrap: wrap; gap: .5em 1.5em; align-items: center; padding: .7em 0; }
article { border-top: 1px solid #8885; }
article > div { flex: 1 1 24em; }
p, dl, dd { margin: 0; }
dl { display: grid; grid-template-columns: 4em 1fr; }
dt, small { opacity: .7; }
.fault { color: #d43; }
mark { color: inherit; background: #f904; border-bottom: 2px solid #f90; }
</style>
"""

ReadSamples = Callable[[Utterance], np.ndarray]  # at the rate of its file


def page_of(
    title: str, totals: Sequence[Sequence[object]], ranked: Sequence[Finding], read: ReadSamples
) -> str:
    """Return the page. `totals` are the rows of its summary, and `ranked` has the worst first."""
    heard = [finding for finding in ranked if finding.hearing]
    clipped = [finding for finding in heard if CLIPPED in finding.kinds]
    clipped.sort(key=lambda finding: -finding.hearing.clipped if finding.hearing else 0)
    repeated = [finding for finding in heard if REPEATED in finding.kinds]
    unusable = [finding for finding in ranked if not finding.hearing]
    sections = {
        "The most suspect texts": heard[:_MOST_SUSPECTS],
        "Clipped audio": clipped[:_MOST_OF_A_KIND],
        "Repeated audio": repeated[:_MOST_OF_A_KIND],
        "Rows that cannot be used": unusable[:_MOST_OF_A_KIND],
    }
    players = _Players(read)
    parts = [_HEAD, f"<title>{_text(title)}</title>", f"<h1>{_text(title)}</h1>", "<table>"]
    parts += ["<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) for row in totals]
    parts.append("</table>")
    for heading, findings in sections.items():
        if findings:
            parts.append(f"<h2>{heading}</h2>")
            parts += [_article(finding, players) for finding in findings]
    return "\n".join(parts) + "\n"


class _Players:
    """Gives each utterance its player, until the page has `MOST_AUDIO_BYTES` of audio."""

    def __init__(self, read: ReadSamples) -> None:
        self._read = read
        self._room = MOST_AUDIO_BYTES

    def of(self, utterance: Utterance) -> str:
        encoded = _as_mp3(self._read(utterance), utterance.rate) if self._room > 0 else ""
        self._room -= len(encoded)
        if self._room <= 0:
            return "<small>The page has no room for more audio.</small>"
        player = f'<audio controls preload="none" src="data:audio/mpeg;base64,{encoded}"></audio>'
        if utterance.seconds > _LONGEST_SECONDS:
            return f"{player}<small>Only the first {_LONGEST_SECONDS} s</small>"
        return player


def _as_mp3(samples: np.ndarray, rate: int) -> str:
    """Every browser plays MP3."""
    clip = resample(samples[: _LONGEST_SECONDS * rate], rate, _RATE)
    file = io.BytesIO()
    soundfile.write(file, clip.clip(-1, 1), _RATE, format="MP3")
    return base64.b64encode(file.getvalue()).decode()


def _article(finding: Finding, players: _Players) -> str:
    utterance = finding.utterance
    faults = f'<span class="fault">{_text("; ".join(finding.faults))}</span>'
    name = f"<p><b>{finding.score:.2f}</b> <bdi>{_text(utterance.id)}</bdi> {faults}</p>"
    place = _text(utterance.place)
    if not finding.hearing:
        return f"<article><div>{name}<small>{place}</small></div></article>"
    about = f"<small>{utterance.seconds:.1f} s, {place}</small>"
    written, heard = _with_differences(utterance.text, finding.hearing.text)
    texts = f'<dl><dt>Text<dd dir="auto">{written}<dt>Heard<dd dir="auto">{heard}</dl>'
    return f"<article><div>{name}{texts}{about}</div>{players.of(utterance)}</article>"


def _with_differences(written: str, heard: str) -> tuple[str, str]:
    """Both texts as HTML, with the words marked in which they differ."""
    written = _shown(written)
    heard = _shown(heard)
    in_written = _words_of(written)
    in_heard = _words_of(heard)
    edits = Levenshtein.editops(list(in_written.values()), list(in_heard.values()))
    return (
        _marked(written, list(in_written), {e.src_pos for e in edits if e.tag != "insert"}),
        _marked(heard, list(in_heard), {e.dest_pos for e in edits if e.tag != "delete"}),
    )


def _words_of(text: str) -> dict[tuple[int, int], str]:
    """The letters of each word, by its start and end."""
    words = {match.span(): letters_of(match[0]) for match in WORD.finditer(text)}
    return {span: letters for span, letters in words.items() if letters}


def _marked(text: str, spans: Sequence[tuple[int, int]], differing: set[int]) -> str:
    parts = []
    done = 0
    for number in sorted(differing):
        start, end = spans[number]
        parts += [html.escape(text[done:start]), f"<mark>{html.escape(text[start:end])}</mark>"]
        done = end
    return "".join([*parts, html.escape(text[done:])])


def _shown(value: object) -> str:
    text = printable(str(value))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}\u2026"


def _text(value: object) -> str:
    return html.escape(_shown(value))
