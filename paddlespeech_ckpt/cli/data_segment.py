"""`data segment`: long recordings in, a manifest out."""

import argparse
import os
from collections import Counter
from pathlib import Path

from ..audio.io import is_pipe
from ..audio.recordings import Excerpt
from ..data.extra import PHONE_COLUMNS
from ..data.splits import FORGET_LISTINGS
from ..data.utterance import Utterance
from ..errors import InputError, abridge
from ..inference.loading import open_for_inference
from ..inference.recogniser import Recogniser
from ..process.environment import import_paddle, rank, world_size
from ..segmenting.matching import Reason
from ..segmenting.outputs import OutputFiles, Totals
from ..segmenting.recording import LongRecording, span_of
from ..segmenting.segmenter import Segmenter, named_language
from ..segmenting.segments import Limits
from ..segmenting.text_files import TextFinder
from ..tasks.base import Task
from ..terminal import log, one_line, print_table
from .options import add_overrides, add_trust, tidy_on_signal
from .transcription.inputs import STDIN, Item, check_files, read_items


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="audio or video files, folders or listings; a text is in its listing's row, or in a "
        ".txt, .srt or .vtt file beside the recording",
    )
    parser.add_argument(
        "--model",
        type=Path,
        required=True,
        help="a recogniser that knows the language: a bundle, a run, or a pretrained model",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    usual = Limits()
    for flag, default, meaning in (
        ("--min-seconds", usual.min_seconds, "the shortest segment"),
        ("--max-seconds", usual.max_seconds, "the longest segment"),
        ("--min-score", usual.min_score, "leave out what scores lower, from 0 to 1"),
    ):
        parser.add_argument(
            flag, type=float, default=default, metavar="X", help=f"{meaning} ({default:g})"
        )
    parser.add_argument(
        "--channel", type=int, metavar="N", help="use only this channel, counted from 0"
    )
    parser.add_argument("--device", default="auto", help="auto (default), cpu, gpu, npu, or gpu:N")
    add_overrides(parser, "decode.language=es")
    add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    """Cut long recordings into a manifest, with their text, their subtitles, or a model's text."""
    limits = Limits(arguments.min_seconds, arguments.max_seconds, arguments.min_score)
    files = OutputFiles(arguments.out)
    _check_arguments(arguments, limits, files)
    overrides = [*FORGET_LISTINGS, *arguments.overrides]
    task, recogniser = open_for_inference(arguments.model, arguments.device, overrides=overrides)
    if not isinstance(recogniser, Recogniser):
        raise InputError(f"{arguments.model} is not a recogniser. Name a model of the task 'asr'.")
    if world_size() > 1:
        import_paddle()
        from ..distributed import rendezvous

        rendezvous.connect(task.recipe.train.startup_timeout.seconds)
    segmenter = Segmenter(arguments.model, task, recogniser, files, limits)
    with tidy_on_signal():
        totals = segmenter.run(lambda: _find_recordings(arguments, task, files))
    if rank() == 0:
        _report(totals, files)


def _check_arguments(arguments: argparse.Namespace, limits: Limits, files: OutputFiles) -> None:
    """Refuse what can be refused before the slow start of the model."""
    if not 0 <= limits.min_seconds < limits.max_seconds:
        raise InputError("--min-seconds has to be 0 or more, and below --max-seconds.")
    if not 0 <= limits.min_score <= 1:
        raise InputError(f"--min-score {limits.min_score:g}: write a number from 0 to 1.")
    if files.manifest.suffix.lower() != ".jsonl":
        raise InputError(f"--out {files.manifest}: name a file that ends in .jsonl.")
    for name in arguments.sources:
        if name == STDIN or is_pipe(name):
            raise InputError("a manifest cannot name audio in a pipe. Save it as a file first.")
        if Path(name).suffix.lower() in (".srt", ".vtt"):
            raise InputError(f"{name}: name the recording. Its subtitles are found beside it.")
    files.refuse_replacing(map(Path, arguments.sources))
    check_files(arguments.sources, arguments.channel)


def _find_recordings(
    arguments: argparse.Namespace, task: Task, files: OutputFiles
) -> list[LongRecording]:
    items = read_items(arguments.sources, task.data, arguments.channel)
    files.refuse_replacing(Path(item.row.source) for item in items if item.row)
    by_audio: dict[Excerpt, Item] = {}
    for item in items:  # A recording that is named twice is cut once.
        by_audio.setdefault(_excerpt_of(item, arguments.channel), item)
    parts = Counter(excerpt.path for excerpt in by_audio)
    finder = TextFinder()
    language = named_language(task)
    recordings = []
    for excerpt, item in by_audio.items():
        text: str | Path | None = item.row.text if item.row else None
        if not text and parts[excerpt.path] == 1:  # A file's text is not that of each of its parts.
            text = finder.beside(Path(excerpt.path), item.language or language)
        start, end = span_of(excerpt)
        columns = _inherited_columns(item.row) if item.row else {}
        recordings.append(
            LongRecording(
                excerpt.path, start, end, excerpt.channel, text or None, item.language, columns
            )
        )
    _describe(recordings)
    return recordings


def _excerpt_of(item: Item, channel: int | None) -> Excerpt:
    if isinstance(item.recording, Utterance):
        shard = item.recording.audio
        raise InputError(f"{shard}: a manifest cannot name audio inside shards. Unpack them first.")
    listed = item.recording if isinstance(item.recording, Excerpt) else Excerpt(item.path)
    seconds = None if listed.start is None else listed.seconds
    chosen = listed.channel if channel is None else channel
    return Excerpt(os.path.abspath(listed.path), listed.start, seconds, chosen)


def _inherited_columns(row: Utterance) -> dict[str, object]:
    columns = row.to_json(("speaker", "language"))
    return {name: value for name, value in columns.items() if name not in PHONE_COLUMNS}


def _describe(recordings: list[LongRecording]) -> None:
    """Say where the texts come from, since a file with a wrong name is otherwise passed over."""
    kinds = Counter(map(_kind_of_text, recordings))
    log.info("Recordings: %s.", ", ".join(f"{count} with {kind}" for kind, count in kinds.items()))
    textless = [one_line(recording.path) for recording in recordings if not recording.text]
    if textless and len(kinds) > 1:
        log.warning("these have no text, and get the model's: %s", abridge(textless))
    uses = Counter(recording.text for recording in recordings if isinstance(recording.text, Path))
    shared = [one_line(path) for path, count in uses.items() if count > 1]
    if shared:
        log.warning(
            "each of these is the text of several recordings. If those are copies, name only one, "
            "or the manifest has the same speech twice: %s",
            abridge(shared),
        )


def _kind_of_text(recording: LongRecording) -> str:
    if isinstance(recording.text, Path):
        return f"a {recording.text.suffix.lower()} file"
    return "a listed text" if recording.text else "no text"


def _report(totals: Totals, files: OutputFiles) -> None:
    speech = sum(total.speech_seconds for total in totals.values()) or 1
    words = sum(total.words for total in totals.values()) or 1
    rows = [
        (
            reason.value if reason else "segments",
            totals[reason].passages,
            f"{totals[reason].seconds / 60:.1f}",
            f"{totals[reason].speech_seconds / speech:.1%}",
            f"{totals[reason].words / words:.1%}",
        )
        for reason in (None, *Reason)
        if reason in totals
    ]
    if rows:
        print_table(("", "count", "minutes", "of the speech", "of the text"), rows)
    if None not in totals:
        cure = f"See {files.left_out} for the reasons." if rows else "Check the recordings."
        raise InputError(f"no segment was found, so {files.manifest} was not written. {cure}")
    rest = f" What is left out is in {files.left_out}." if len(rows) > 1 else ""
    log.info("Wrote %d segments to %s.%s", totals[None].passages, files.manifest, rest)
