"""Scores an ONNX export on a split, without Paddle. An export has no losses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.batching.plan import ordered_batches
from ..data.features import Request, SplitFeatures
from ..data.utterance import Utterance
from ..errors import InputError
from ..models.vits.frontend import VitsFrontend
from ..tasks.asr import AsrTask
from ..tasks.base import Task
from ..tasks.scores import totals_of
from ..tasks.tts import TtsTask
from ..tasks.vocoder import VocoderTask
from .judging.judge import Judge, read_aloud, speaker_of
from .voice import Voice


def assess_export(
    task: Task, usable: Any, features: SplitFeatures, judge: Judge | None
) -> dict[str, Any]:
    """What `assess` gives for the live model. `usable` is what `load_model` returns."""
    results = []
    heard = []
    seconds = [utterance.seconds for utterance in features.utterances]
    for numbers in ordered_batches(seconds, task.data.batch_seconds):
        utterances = [features.utterances[number] for number in numbers]
        (requests,) = features.with_audio([list(map(Request, utterances, numbers))])
        results.append(_test(task, usable, utterances, features.extract(requests)))
        if judge:
            heard.append(judge.test(usable, utterances))
    return task.summarise(results) | (judge.summarise(heard) if judge else {})


def _test(
    task: Task, usable: Any, utterances: list[Utterance], features: Sequence[np.ndarray]
) -> Any:
    """As `Task.test`, from a batch's extracted features."""
    if isinstance(task, AsrTask):
        texts = usable.decode_whole(features, [utterance.language for utterance in utterances])
        return list(zip(utterances, task.as_references(texts, utterances), strict=True))
    if isinstance(task, TtsTask):
        rows = zip(utterances, features, strict=True)
        scores = task.distortion([_spoken_and_real(task, usable, *row) for row in rows])
    elif isinstance(task, VocoderTask):
        log_mels = [matrix[:, : task.data.mel_bins] for matrix in features]
        scores = task.mel_distance([(usable(log_mel), log_mel) for log_mel in log_mels])
    else:
        raise InputError(
            f"the task {task.recipe.task} scores only its live model. Name the run or the bundle "
            "that this export was made from."
        )
    return totals_of(scores, {"utterances": utterances})


def _spoken_and_real(
    task: TtsTask, voice: Voice, utterance: Utterance, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log mel that the voice makes of an utterance's text, and that of its recording."""
    frontend = task.assets.frontend
    features = task.with_enough_frames(utterance, features)
    if isinstance(frontend, VitsFrontend):
        samples = read_aloud(voice, utterance)
        return frontend.log_mel(frontend(samples)), frontend.log_mel(frontend(features))
    spoken = voice.log_mel(task.tokens.symbols_of(utterance), speaker_of(voice, utterance))
    return spoken, features[:, : task.data.mel_bins]
