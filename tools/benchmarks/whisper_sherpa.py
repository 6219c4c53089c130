"""Word errors of sherpa-onnx on a Whisper's ONNX exports, beside ours, on speechocean762's clips.

    python -m tools.benchmarks whisper_sherpa MODEL --corpus DIR

It exports MODEL in float32 and in int8. sherpa-onnx keeps all its defaults, among which is English.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.tasks.graph import DECODER_GRAPH, ENCODER_GRAPH

from .parts import command_line, joined_clips
from .parts.joined_clips import RATE, Clips


def in_sherpa_onnx(folder: Path, clips: list[np.ndarray], **options: Any) -> list[Any]:
    """Its result for each clip."""
    import sherpa_onnx

    files = (str(folder / name) for name in (ENCODER_GRAPH, DECODER_GRAPH, "tokens.txt"))
    recognizer = sherpa_onnx.OfflineRecognizer.from_whisper(*files, **options)
    results = []
    for samples in clips:
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, samples)
        recognizer.decode_stream(stream)
        results.append(stream.result)
    return results


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("model", type=Path)
    joined_clips.add_arguments(parser)
    options = parser.parse_args()
    clips = Clips.read(options)
    overrides = ["decode.language=en"]
    task, network = open_model(options.model, "cpu", overrides=overrides)
    from paddlespeech_ckpt.export.onnx import export_to_onnx

    def report(name: str, results: list[Any]) -> None:
        print(f"{name}: {clips.wer([result.text for result in results]):.1%}", flush=True)

    report("Paddle", for_inference(task, network).transcribe_all(clips.samples, with_words=False))
    for kind in ("float32", "int8"):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, kind)
            export_to_onnx(task, network, folder, is_int8=kind == "int8")
            _, ours = open_for_inference(folder, overrides=overrides)
            report(f"{kind}, transcribe", ours.transcribe_all(clips.samples, with_words=False))
            report(f"{kind}, sherpa-onnx", in_sherpa_onnx(folder, clips.samples))
