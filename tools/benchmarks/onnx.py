"""Compares sherpa-onnx on a recogniser's ONNX exports with our own greedy decoding.

    python -m tools.benchmarks onnx RUN [--split dev] [--corpus DIR]

It prints the WER on the recipe's test set, for float32 and for int8, and for streams if the model
can stream. sherpa-onnx keeps all its defaults. It dithers whole utterances with random noise, so
those are decoded several times.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.tasks.graph import MAIN_GRAPH, STREAMING_GRAPH

from .parts import command_line
from .parts.recordings import Recordings, Transcriber

REPEATS = 5
TAIL_SECONDS = 0.7  # sherpa-onnx decodes only whole chunks, so a stream has to end in silence.


def sherpa_offline(folder: Path, rate: int, bins: int) -> Transcriber:
    import sherpa_onnx

    recognizer = sherpa_onnx.OfflineRecognizer.from_wenet_ctc(
        str(folder / MAIN_GRAPH), str(folder / "tokens.txt"), sample_rate=rate, feature_dim=bins
    )

    def transcribe(samples: np.ndarray) -> str:
        stream = recognizer.create_stream()
        stream.accept_waveform(rate, samples)
        recognizer.decode_stream(stream)
        return stream.result.text

    return transcribe


def sherpa_streaming(folder: Path, rate: int, bins: int) -> Transcriber:
    import sherpa_onnx

    recognizer = sherpa_onnx.OnlineRecognizer.from_wenet_ctc(
        str(folder / "tokens.txt"),
        str(folder / STREAMING_GRAPH),
        num_threads=1,
        sample_rate=rate,
        feature_dim=bins,
    )

    def transcribe(samples: np.ndarray) -> str:
        stream = recognizer.create_stream()
        stream.accept_waveform(rate, np.pad(samples, (0, round(TAIL_SECONDS * rate))))
        stream.input_finished()
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
        return recognizer.get_result(stream)

    return transcribe


def our_streaming(recogniser: Any) -> Transcriber:
    def transcribe(samples: np.ndarray) -> str:
        stream = recogniser.stream()
        stream.feed(samples)
        return stream.finish()

    return transcribe


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_run(parser)
    parser.add_argument("--corpus", help="the corpus's folder, if it has moved since training")
    arguments = parser.parse_args()
    overrides = ["decode.method=greedy"]
    overrides += [f"data.corpus_dir={arguments.corpus}"] if arguments.corpus else []
    task, network = open_model(arguments.run, "cpu", overrides=overrides)
    from paddlespeech_ckpt.export.onnx import export_to_onnx
    from paddlespeech_ckpt.inference.loading import open_for_inference

    rate, bins = task.data.sample_rate, task.data.mel_bins
    recordings = Recordings(open_splits(task.data)[arguments.split].utterances, rate)

    def report(name: str, transcribers: Iterable[Transcriber]) -> None:
        rates = [recordings.word_error_rate(transcribe) for transcribe in transcribers]
        spread = f" ({min(rates):.2%} to {max(rates):.2%})" if len(rates) > 1 else ""
        print(f"{name}: {np.mean(rates):.2%}{spread}", flush=True)

    live = for_inference(task, network)
    can_stream = STREAMING_GRAPH in task.onnx_graphs(network)
    report("Paddle", [live.transcribe])
    if can_stream:
        report("Paddle, stream", [our_streaming(live)])
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("float32", "int8"):
            export_to_onnx(task, network, folder := Path(scratch, kind), is_int8=kind == "int8")
            print(f"{kind}: {(folder / MAIN_GRAPH).stat().st_size / 1e6:.2f} MB")
            ours = open_for_inference(folder, overrides=overrides)[1]
            report(f"{kind}, transcribe", [ours.transcribe])
            report(f"{kind}, sherpa-onnx", [sherpa_offline(folder, rate, bins)] * REPEATS)
            if can_stream:
                report(f"{kind}, stream, transcribe", [our_streaming(ours)])
                report(f"{kind}, stream, sherpa-onnx", [sherpa_streaming(folder, rate, bins)])
