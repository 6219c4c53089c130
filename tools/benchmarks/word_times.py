"""Compare a recogniser's word times and subtitles with festvox_ru's labels, on joined sentences.

python -m tools.benchmarks word_times MODEL --corpus FESTVOX_RU_DIR --set decode.language=ru

The sentences of a split are joined with pauses of up to 10 s, and transcribed as one recording.
The labels are of phones; a word has those that its letters align with. A word's errors count if it
was heard right. A cue's speech is that of the words that its letters align with.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.corpora.festvox_ru import read_festvox_ru
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.text.subtitles import Subtitles
from paddlespeech_ckpt.text.transcript import Word

from .parts import command_line
from .parts.labelled_words import aligned, labelled_words, letters

RATE = 16000
PAUSES = (0.0, 1.0, 0.3, 10.0, 2.0, 0.5, 5.0, 3.0)  # seconds before each sentence, in turn
NOISE = 3e-4
ALLOWED_SECONDS = 0.3


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    utterances = read_festvox_ru(arguments.corpus)[arguments.split]
    samples, spoken = joined(arguments.corpus, utterances)
    recogniser = open_for_inference(arguments.model, overrides=arguments.set)[1]
    report(spoken, recogniser.transcribe_all([samples], sample_rate=RATE)[0].words)


def joined(corpus: Path, utterances: Iterable[Utterance]) -> tuple[np.ndarray, list[Word]]:
    """Return the recording, and its words with their labelled times."""
    samples = np.zeros(0, np.float32)
    words = []
    for number, utterance in enumerate(utterances):
        samples = np.pad(samples, (0, round(PAUSES[number % len(PAUSES)] * RATE)))
        words += [word.shifted(len(samples) / RATE) for word in labelled_words(corpus, utterance)]
        samples = np.concatenate([samples, read_audio(corpus / f"wav/{utterance.id}.wav", RATE)])
    noise = np.random.default_rng(0).normal(0, NOISE, len(samples))
    return samples + noise.astype(np.float32), words


def report(spoken: Sequence[Word], heard: Sequence[Word]) -> None:
    errors = 1000 * _word_errors(spoken, heard)
    print(f"{len(errors)} of {len(spoken)} words were heard right.")
    for name, values in (("start", errors[:, 0]), ("end", errors[:, 1]), ("both", errors)):
        median, most = np.percentile(abs(values), [50, 95])
        print(
            f"{name}: median error {median:.0f} ms, 95% within {most:.0f} ms, "
            f"bias {np.median(values):+.0f} ms"
        )
    outside = _seconds_outside_speech(spoken, heard)
    print(
        f"{len(outside)} cues: {sum(seconds > ALLOWED_SECONDS for seconds in outside)} more than "
        f"{ALLOWED_SECONDS} s outside their speech, the worst {max(outside):.2f} s"
    )


def _word_errors(spoken: Sequence[Word], heard: Sequence[Word]) -> np.ndarray:
    """Return the errors [words, 2] of the start and the end, in seconds."""
    edits = Levenshtein.editops([w.word for w in spoken], [letters(w.word) for w in heard])
    errors = []
    for block in edits.as_matching_blocks():
        for right, found in zip(spoken[block.a :][: block.size], heard[block.b :], strict=False):
            errors.append((found.start - right.start, found.end - right.end))
    return np.array(errors).reshape(-1, 2)


def _seconds_outside_speech(spoken: Sequence[Word], heard: Sequence[Word]) -> list[float]:
    """Return how long each cue shows before or after its speech, or in all if it has none."""
    cues = [cue.splitlines() for cue in Subtitles("srt").cues(heard).split("\n\n")[:-1]]
    texts = [letters("".join(lines[2:])) for lines in cues]
    word_of_letter = [word for word in spoken for _ in word.word]
    reference = "".join(word.word for word in spoken)
    outside = []
    for lines, own in zip(cues, aligned(texts, reference), strict=True):
        start, end = map(_seconds, lines[1].split(" --> "))
        if own:
            early = word_of_letter[own[0]].start - start
            late = end - word_of_letter[own[-1]].end
            outside.append(max(0.0, early, late))
        else:
            outside.append(end - start)
    return outside


def _seconds(clock: str) -> float:
    hours, minutes, seconds = clock.replace(",", ".").split(":")
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds)
