"""`data segment` from top to bottom: hear every recording, and then align and cut each."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from ..fault_points import Point, reach
from ..files import checksum
from ..inference.recogniser import Recogniser
from ..process.environment import rank
from ..tasks.base import Task
from ..terminal import log, one_line, progress
from .heard import Heard
from .letters import has_number
from .listening import Batch, batches_of, keyed_stretches, listen, model_digest, on_rank_zero
from .matching import Reason
from .outputs import OutputFiles, Totals, writing
from .progress_file import ProgressFile, open_progress
from .recording import LongRecording
from .segments import Limits, Passage, passages
from .text_files import read_text

_LEAST_SHARE = 0.25  # of a recording's speech. If less is kept, something is wrong with all of it.


def named_language(task: Task) -> str | None:
    """Return the language that the model's recipe or the flags name."""
    recipe = task.recipe.as_dict()
    named = (recipe[section].get("language") for section in ("decode", "data", "model"))
    return next((name for name in named if name not in (None, "detect", "mixed")), None)


class Segmenter:
    """Every rank makes one, and runs it. Only rank zero reads the listings, and writes.

    Args:
        model: the path or the name of the model that `task` and `recogniser` belong to.
    """

    def __init__(
        self, model: Path, task: Task, recogniser: Recogniser, files: OutputFiles, limits: Limits
    ) -> None:
        self._model = model
        self._task = task
        self._recogniser = recogniser
        self._files = files
        self._limits = limits
        self._language = named_language(task)
        # The rest is rank zero's.
        self._recordings: list[tuple[LongRecording, Batch]] = []
        self._unreadable: set[str] = set()  # keys of stretches
        self._stored: ProgressFile

    def run(self, find_recordings: Callable[[], Sequence[LongRecording]]) -> Totals:
        """Write the files, and return their totals."""
        with ExitStack() as stack:
            batches = on_rank_zero(lambda: self._plan(find_recordings(), stack))
            if batches:
                self._listen(batches)
            return on_rank_zero(self._write)

    def _plan(self, recordings: Sequence[LongRecording], stack: ExitStack) -> list[Batch]:
        """Return the batches that are still to be heard."""
        for recording in recordings:
            self._text_of(recording)  # A bad file should not show only after hours.
        self._stored = stack.enter_context(open_progress(self._files.progress))
        model = model_digest(self._model, self._task, self._recogniser)
        digest_of = functools.cache(checksum)
        wanted: Batch = {}
        for recording in recordings:
            stretches = keyed_stretches(recording, digest_of(Path(recording.path)), model)
            self._recordings.append((recording, stretches))
            wanted |= stretches
        missing = {key: stretch for key, stretch in wanted.items() if key not in self._stored}
        if len(missing) < len(wanted):
            minutes = (_seconds(wanted) - _seconds(missing)) / 60
            log.info("%s has %.1f minutes that were heard before.", self._files.progress, minutes)
        elif len(self._stored):
            log.info("%s is of other audio, another model or other keys.", self._files.progress)
        return batches_of(missing)

    def _listen(self, batches: list[Batch]) -> None:
        results = listen(self._recogniser, batches)
        if rank() != 0:
            for _ in results:  # It hears its share, and rank zero gets the results too.
                pass
            return
        seconds = sum(map(_seconds, batches))
        with progress(f"Listening to {seconds / 60:.1f} minutes", seconds) as advance:
            for number, heard in enumerate(results):
                reach(Point.STORE_HEARD, batch=number)
                self._store(heard)
                advance(_seconds(batches[number]))

    def _store(self, results: dict[str, Heard | str]) -> None:
        self._stored.add({key: one for key, one in results.items() if isinstance(one, Heard)})
        for key, error in results.items():
            if isinstance(error, str):
                log.warning("left out: %s", one_line(error))
                self._unreadable.add(key)

    def _write(self) -> Totals:
        with writing(self._files) as writer, progress("Cutting", len(self._recordings)) as advance:
            for recording, stretches in self._recordings:
                for passage in self._passages(recording, stretches):
                    writer.add(recording, passage)
                advance(1)
        return dict(writer.totals)

    def _passages(self, recording: LongRecording, stretches: Batch) -> list[Passage]:
        parts = []
        unreadable = []
        for key, stretch in stretches.items():
            start = stretch.earliest_start
            if key in self._unreadable:
                end = start + stretch.seconds
                unreadable.append(Passage(start, end, "", end - start, reason=Reason.UNREADABLE))
            parts.append(Heard(start, [], b"") if key in self._unreadable else self._stored[key])
        heard = Heard.joined(parts, recording.end)
        text = self._text_of(recording)
        language = recording.language or self._language or heard.language
        found = passages(heard, recording.end, text, language, self._limits)
        if not unreadable:
            _warn_if_little_is_kept(recording, found, has_text=text is not None)
        if not language:
            _warn_if_numbers_are_lost(recording, found)
        return [*found, *unreadable]

    def _text_of(self, recording: LongRecording) -> str | None:
        if isinstance(recording.text, Path):
            return read_text(recording.text, self._task.data.encoding)
        return recording.text


def _seconds(batch: Batch) -> float:
    return sum(stretch.seconds for stretch in batch.values())


def _warn_if_numbers_are_lost(recording: LongRecording, found: list[Passage]) -> None:
    different = [passage for passage in found if passage.reason == Reason.DIFFERENT]
    count = sum(has_number(passage.text) != has_number(passage.heard) for passage in different)
    if count:
        log.warning(
            "%s: %d passage(s) with numbers are left out, since digits cannot be compared with "
            "words in an unknown language. Run this again with one, as in --set data.language=en.",
            one_line(recording.path),
            count,
        )


def _warn_if_little_is_kept(recording: LongRecording, found: list[Passage], has_text: bool) -> None:
    speech = sum(passage.speech_seconds for passage in found)
    kept = sum(passage.speech_seconds for passage in found if not passage.reason)
    blames_text = (Reason.NO_TEXT, Reason.DIFFERENT)
    unmatched = sum(passage.speech_seconds for passage in found if passage.reason in blames_text)
    if not speech:
        log.warning("%s: no speech was heard in it.", one_line(recording.path))
    elif has_text and kept < _LEAST_SHARE * speech and 2 * unmatched > speech:
        log.warning(
            "%s: only %.0f%% of its speech fits %s. Check that the text belongs to it, and that "
            "the model knows its language. For Whisper, set decode.language.",
            one_line(recording.path),
            100 * kept / speech,
            one_line(recording.text) if isinstance(recording.text, Path) else "its listed text",
        )
