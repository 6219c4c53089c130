"""Opens the models that judge a voice."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from ...data.utterance import Utterance
from ...errors import InputError
from ...storage import is_url
from ...tasks.base import Task
from ...tasks.tts import JudgeSettings, TtsTask
from ...terminal import log
from ..loading import open_for_inference
from ..onnx_folder import is_onnx_export
from ..recogniser import Recogniser
from ..usable import for_inference, for_onnx
from ..vocoder import Vocoder
from .judge import Judge, Rater, recording_of
from .likeness import Likeness, SpeakerEncoder
from .quality import RATE, Dnsmos

Usable = TypeVar("Usable", Recogniser, Vocoder)


def judge_of_recipe(task: Task, scored: Sequence[Utterance]) -> Judge | None:
    """The judge that the recipe names, if any. It is opened to judge `scored`."""
    recipe = task.recipe
    settings = getattr(recipe, "judge", None)
    if not (isinstance(settings, JudgeSettings) and settings.recogniser):
        return None

    def locate(key: str, name: str) -> Path:
        if is_url(name):
            problem = "a URL will not do here. Copy the model to a disk, and give that path."
            raise recipe.error(f"judge.{key}", problem)
        path = recipe.document.origin("judge", key).folder / Path(name).expanduser()
        return path if path.exists() else Path(name)  # It may be a name on Hugging Face.

    vocoder = locate("vocoder", settings.vocoder) if settings.vocoder else None
    recogniser = locate("recogniser", settings.recogniser)
    encoder = settings.speaker_encoder
    encoder_path = locate("speaker_encoder", encoder) if encoder else None
    try:
        return open_judge(task, scored, recogniser, vocoder, settings.quality, encoder_path)
    except InputError as error:
        raise recipe.error("judge", str(error)) from None


def open_judge(
    task: Task,
    scored: Sequence[Utterance],
    recogniser: Path,
    vocoder: Path | None = None,
    rates_quality: bool = False,
    speaker_encoder: Path | None = None,
) -> Judge:
    """Open a judge on the current device.

    Args:
        task: that of the voice.
        scored: the utterances that it is to judge.
        recogniser: whatever `load_model` takes.
        vocoder: likewise. Without it, Griffin-Lim serves a voice that makes log mels.
        rates_quality: adds the score `dnsmos`.
        speaker_encoder: adds the score `likeness`, to the speakers' recordings in `scored`.
    """
    if not isinstance(task, TtsTask):
        raise InputError(
            f"a recogniser judges a voice, and this model's task is {task.recipe.task}."
        )
    if not any(utterance.text for utterance in scored):
        raise InputError("the scored data has only phones, and a recogniser needs its text too.")
    raters: dict[str, Rater] = {}
    if speaker_encoder:
        read = functools.partial(recording_of, rate=RATE, data=task.data)
        raters["likeness"] = Likeness(SpeakerEncoder(speaker_encoder), scored, read)
    if rates_quality:
        dnsmos = Dnsmos()
        raters["dnsmos"] = lambda _, samples: dnsmos(samples)
    asr_task, as_stored = _open(recogniser, Recogniser)

    @functools.cache
    def recogniser_for(language: str | None) -> Recogniser:
        """A multilingual model is told the language, since it may mistake a poor voice's."""
        if not hasattr(getattr(asr_task.recipe, "decode", None), "language"):
            return as_stored
        if not language:
            log.warning(
                "the judge is not told the voice's language. Set data.language, such as en."
            )
            return as_stored
        told = asr_task.create(
            asr_task.recipe.with_values("decode", language=language), asr_task.assets
        )
        make = for_onnx if is_onnx_export(recogniser) else for_inference
        return make(told, as_stored.model)

    opened_vocoder = _open(vocoder, Vocoder)[1] if vocoder else None
    return Judge(recogniser_for, opened_vocoder, task.data, raters)


def _open(path: Path, kind: type[Usable]) -> tuple[Task, Usable]:
    paddle = sys.modules.get("paddle")  # A voice that is an ONNX export has not imported it.
    device = paddle.get_device() if paddle and not is_onnx_export(path) else "cpu"
    task, usable = open_for_inference(path, device)
    if not isinstance(usable, kind):
        raise InputError(
            f"{path} is not a {kind.__name__.lower()}: its task is {task.recipe.task}. Name "
            "another model."
        )
    return task, usable
