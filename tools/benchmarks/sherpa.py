"""Word errors of sherpa-onnx on a Whisper or a FastConformer, beside ours, on speechocean762.

    python -m tools.benchmarks sherpa MODEL --corpus DIR

It exports MODEL in float32 and in int8. All decode greedily, and Whisper is told that it hears
English, which is sherpa-onnx's default.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from paddlespeech_ckpt.devices.onnx_session import Session
from paddlespeech_ckpt.inference.bundle import open_model, read_bundle, task_of
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.inference.pretrained_models import names_a_pretrained_model, untuned_task
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.tasks.graph import DECODER_GRAPH, ENCODER_GRAPH, JOINER_GRAPH, MAIN_GRAPH

from .parts import command_line, joined_clips
from .parts.joined_clips import RATE, Clips

_KINDS = ("float32", "int8")


def in_sherpa_onnx(folder: Path, clips: list[np.ndarray], **options: Any) -> list[Any]:
    """Its result for each clip."""
    recognizer = sherpa_recognizer(folder, **options)
    results = []
    for samples in clips:
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, samples)
        recognizer.decode_stream(stream)
        results.append(stream.result)
    return results


def sherpa_recognizer(folder: Path, **options: Any) -> Any:
    from sherpa_onnx import OfflineRecognizer

    def files(*graphs: str) -> list[str]:
        return [str(folder / name) for name in (*graphs, "tokens.txt")]

    if (folder / JOINER_GRAPH).exists():
        paths = files(ENCODER_GRAPH, DECODER_GRAPH, JOINER_GRAPH)
        return OfflineRecognizer.from_transducer(*paths, model_type="nemo_transducer", **options)
    if (folder / MAIN_GRAPH).exists():
        bins = int(Session(folder / MAIN_GRAPH).metadata["feat_dim"])
        return OfflineRecognizer.from_nemo_ctc(*files(MAIN_GRAPH), feature_dim=bins, **options)
    return OfflineRecognizer.from_whisper(*files(ENCODER_GRAPH, DECODER_GRAPH), **options)


def _overrides_for(model: Path) -> list[str]:
    is_untuned = names_a_pretrained_model(model)
    task = untuned_task(str(model)) if is_untuned else task_of(read_bundle(model), model)
    is_whisper = dict(task.recipe.model)["name"] == "whisper"
    return ["decode.method=greedy", *["decode.language=en"] * is_whisper]


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--weights", nargs="+", choices=_KINDS, default=_KINDS)
    parser.add_argument("--only-sherpa", action="store_true", help="leave our own decoding out")
    joined_clips.add_arguments(parser)
    options = parser.parse_args()
    clips = Clips.read(options)
    overrides = _overrides_for(options.model)
    task, network = open_model(options.model, "cpu", overrides=overrides)
    from paddlespeech_ckpt.export.onnx import export_to_onnx

    def report(name: str, results: list[Any]) -> None:
        print(f"{name}: {clips.wer([result.text for result in results]):.1%}", flush=True)

    def report_ours(name: str, recogniser: Any) -> None:
        report(name, recogniser.transcribe_all(clips.samples, with_words=False))

    if not options.only_sherpa:
        report_ours("Paddle", for_inference(task, network))
    for kind in options.weights:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, kind)
            export_to_onnx(task, network, folder, is_int8=kind == "int8")
            if not options.only_sherpa:
                _, ours = open_for_inference(folder, overrides=overrides)
                report_ours(f"{kind}, transcribe", ours)
            report(f"{kind}, sherpa-onnx", in_sherpa_onnx(folder, clips.samples))
