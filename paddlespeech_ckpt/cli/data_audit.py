"""`data audit`: a source in; its rows, the most suspect first, and a page out."""

import argparse
import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..auditing.findings import Finding, findings_of
from ..auditing.listening import Listener, samples_of
from ..auditing.page import page_of
from ..data.manifest_writing import row_of, write_rows
from ..data.source_screening import screen_audio
from ..data.splits import FORGET_LISTINGS, read_new_source
from ..data.utterance import Utterance
from ..errors import InputError
from ..files import real_path, replacing
from ..inference.loading import open_for_inference
from ..inference.recogniser import Recogniser
from ..segmenting.listening import model_digest
from ..segmenting.progress_file import open_progress
from ..tasks.asr import AsrTask
from ..terminal import log, print_table
from .options import add_overrides, add_trust, source, tidy_on_signal

MAX_SCORE = 0.5
_TOO_MANY_SUSPECTS = 0.25  # of the rows


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", type=source, metavar="SOURCE", help="a manifest, table or folder, or shards"
    )
    parser.add_argument(
        "--model",
        type=Path,
        required=True,
        help="a recogniser that knows the language, and has not been trained on these texts",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.jsonl",
        help="all rows, the most suspect first; the page is FILE.html",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FILE.jsonl", help="a manifest of the rows without a fault"
    )
    parser.add_argument(
        "--max-score",
        type=float,
        default=MAX_SCORE,
        metavar="X",
        help=f"a text with a higher score, from 0 to 1, counts as wrong ({MAX_SCORE:g})",
    )
    parser.add_argument("--device", default="auto", help="auto (default), cpu, gpu, npu, or gpu:N")
    add_overrides(parser, "decode.language=es")
    add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    """Rank a source's rows by how likely their text is wrong, and flag faults of the audio."""
    _check_arguments(arguments)
    overrides = [*FORGET_LISTINGS, *arguments.overrides]
    task, recogniser = open_for_inference(arguments.model, arguments.device, overrides=overrides)
    if not (isinstance(task, AsrTask) and isinstance(recogniser, Recogniser)):
        raise InputError(f"{arguments.model} is not a recogniser. Name a model of the task 'asr'.")
    listed = read_new_source(arguments.source, task.data)
    _check_listing(arguments, listed)
    timeout = task.data.read_timeout.seconds
    digest = model_digest(arguments.model, task, recogniser)
    with open_progress(_progress_beside(arguments.out)) as stored:
        listener = Listener(recogniser, digest, stored, timeout, task.data.language)
        findings = _audit(arguments, task, listener, listed)
    ranked = sorted(zip(listed, findings, strict=True), key=lambda pair: -pair[1].score)
    totals = _totals(findings)
    out = arguments.out
    with tidy_on_signal():
        write_rows(out, (row_of(row, out) | finding.to_json() for row, finding in ranked))
        page = page_of(
            f"Audit of {arguments.source}",
            totals,
            [finding for _, finding in ranked],
            lambda utterance: samples_of([utterance], timeout)[0],
        )
        with replacing(_page_beside(out), keep_backup=True) as file:
            file.write(page.encode(errors="backslashreplace"))
        print_table(totals[0], totals[1:])
        log.info("Wrote %s. To hear the worst rows, open %s.", out, _page_beside(out))
        _warn_if_mostly_wrong(findings, arguments.max_score)
        if arguments.keep:
            kept = [row for row, one in zip(listed, findings, strict=True) if not one.faults]
            _keep(kept, len(listed), arguments)


def _page_beside(out: Path) -> Path:
    return out.with_suffix(".html")


def _progress_beside(out: Path) -> Path:
    return out.with_suffix(".heard")


def _outputs(arguments: argparse.Namespace) -> list[Path]:
    out = arguments.out
    return [out, _page_beside(out), _progress_beside(out), *filter(None, [arguments.keep])]


def _check_arguments(arguments: argparse.Namespace) -> None:
    """Refuse what can be refused before the slow start of the model."""
    if not 0 <= arguments.max_score <= 1:
        raise InputError(f"--max-score {arguments.max_score:g}: write a number from 0 to 1.")
    for flag, path in (("--out", arguments.out), ("--keep", arguments.keep)):
        if path and path.suffix.lower() != ".jsonl":
            raise InputError(f"{flag} {path}: name a file that ends in .jsonl.")
    if arguments.keep and real_path(arguments.keep) == real_path(arguments.out):
        raise InputError("--out and --keep are the same file. Name two.")
    _refuse_replacing(arguments, [str(arguments.source)])
    for path in _outputs(arguments):  # A folder that cannot be made should not cost the hearing.
        real_path(path).parent.mkdir(parents=True, exist_ok=True)


def _refuse_replacing(arguments: argparse.Namespace, inputs: Iterable[str]) -> None:
    taken = {real_path(Path(name)) for name in inputs}
    for path in _outputs(arguments):
        if path.is_dir() or real_path(path) in taken:
            raise InputError(f"{path} is the source or a folder. Name a new file.")


def _check_listing(arguments: argparse.Namespace, listed: Sequence[Utterance]) -> None:
    _refuse_replacing(arguments, {utterance.source for utterance in listed})
    if arguments.keep and listed[0].packed:
        raise InputError(
            f"{arguments.source}: a manifest cannot name audio inside shards. Drop --keep, or "
            "audit the listing that the shards were packed from."
        )
    if not any(utterance.text for utterance in listed):
        raise InputError(
            listed[0].textless_error
            or f"{arguments.source}: no row has a text to audit. If the listing has texts, name "
            "their column, as in --set data.columns.text=NAME."
        )


def _audit(
    arguments: argparse.Namespace, task: AsrTask, listener: Listener, listed: Sequence[Utterance]
) -> list[Finding]:
    """Return a finding for each of `listed`, which stay as the user wrote them."""
    copies = [copy.copy(utterance) for utterance in listed]
    data = task.data.model_copy(update={"normalise": ()})
    split = screen_audio(data, str(arguments.source), copies)
    for screened, utterance in zip(copies, listed, strict=True):
        screened.text = utterance.text  # Screening has taken out its marks of time.
    split.apply(lambda utterance: None if utterance.text else "empty text")
    split.refuse_if_depleted(max_dropped=1)
    choice = task.language_choice
    if not listener.language:
        named = choice.of_row(None) if choice else None
        is_detected = choice and not (named or choice.is_for_each_piece)
        common = listener.common_language(split.utterances) if is_detected else named
        listener = replace(listener, language=common)
    hearings = listener.hear_all(split.utterances)
    findings = findings_of(split.utterances, hearings, arguments.max_score)
    findings += [Finding(one.utterance, None, 1.0, [one.reason]) for one in split.dropped]
    by_row = {id(finding.utterance): finding for finding in findings}
    return [by_row[id(screened)] for screened in copies]


def _totals(findings: Sequence[Finding]) -> list[Sequence[str]]:
    """A table with its header. A row with several faults counts under the first."""
    counts: Counter[str] = Counter()
    seconds: dict[str, float] = defaultdict(float)
    for finding in findings:
        kind = finding.kinds[0] if finding.faults else "no fault"
        counts[kind] += 1
        seconds[kind] += finding.utterance.seconds
    rows = [
        (kind, str(count), f"{count / len(findings):.1%}", f"{seconds[kind] / 60:.1f}")
        for kind, count in counts.most_common()
    ]
    return [("", "rows", "share", "minutes"), *rows]


def _warn_if_mostly_wrong(findings: Sequence[Finding], max_score: float) -> None:
    scores = [finding.score for finding in findings if finding.hearing]
    share = sum(score > max_score for score in scores) / len(scores)
    if share > _TOO_MANY_SUSPECTS:
        log.warning(
            "%.0f%% of the texts do not fit. Either the listing's lines are shifted, or the model "
            "does not know this speech. Listen to the page before you leave any row out.",
            100 * share,
        )


def _keep(kept: Sequence[Utterance], total: int, arguments: argparse.Namespace) -> None:
    path = arguments.keep
    if not kept:
        raise InputError(f"every row has a fault, so {path} was not written. See {arguments.out}.")
    write_rows(path, (row_of(utterance, path) for utterance in kept))
    rest = f" The others have their 'faults' in {arguments.out}." if len(kept) < total else ""
    log.info("Kept %d of %d rows in %s.%s", len(kept), total, path, rest)
