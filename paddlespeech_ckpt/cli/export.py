"""Write a run's model in a form to hand on."""

import argparse
from collections.abc import Callable
from pathlib import Path

from ..checkpoint import folder
from ..checkpoint.live import retrying
from ..checkpoint.maintenance import refuse_to_overwrite
from ..checkpoint.paddlespeech import dump_checkpoint
from ..errors import InputError
from ..export.transformers import export_for_transformers
from ..files import replacing
from ..inference.bundle import build_from, open_model, read_bundle, read_with_optimizer, task_of
from ..terminal import say
from .options import add_trust, tidy_on_signal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a run, a checkpoint or a bundle; for ONNX, also a pretrained model",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="what to write")
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        default="bundle",
        help="for this package (default), Paddle Inference, ONNX Runtime and sherpa-onnx, "
        "PaddleSpeech's scripts, transformers, or PEFT (the adapter of a run with LoRA)",
    )
    parser.add_argument("--int8", action="store_true", help="ONNX with 8-bit weights")
    add_trust(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.format == "pdz" and arguments.out.is_dir():
        raise InputError(f"--out {arguments.out} is a folder. Name a file, such as model.pdz.")
    if arguments.int8 and arguments.format != "onnx":
        raise InputError("--int8 is for ONNX. Add --format onnx.")
    refuse_to_overwrite(arguments.out)
    options = {"is_int8": True} if arguments.int8 else {}
    with tidy_on_signal():
        retrying(_FORMATS[arguments.format])(arguments.model, arguments.out, **options)
    for path in sorted(arguments.out.rglob("*")) or [arguments.out]:
        say(path)


def _bundle(model: Path, out: Path) -> None:
    folder.write(out, read_bundle(model))


def _pdz(model: Path, out: Path) -> None:
    checkpoint = read_with_optimizer(model)
    with replacing(out) as file:
        dump_checkpoint(checkpoint, file)


def _inference(model: Path, out: Path) -> None:
    bundle = read_bundle(model)
    task, live = build_from(bundle, model, "cpu")
    from ..export.paddle_inference import export_for_inference

    export_for_inference(task, live, bundle.files, out)


def _onnx(model: Path, out: Path, is_int8: bool = False) -> None:
    task, live = open_model(model, "cpu")
    from ..export.onnx import export_to_onnx

    export_to_onnx(task, live, out, is_int8)


def _transformers(model: Path, out: Path) -> None:
    bundle = read_bundle(model)
    export_for_transformers(task_of(bundle, model), bundle.models()[0], out)


def _peft(model: Path, out: Path) -> None:
    bundle = read_bundle(model)
    task = task_of(bundle, model)
    from ..export.peft import export_adapter

    export_adapter(task, bundle.models()[0], out)


_FORMATS: dict[str, Callable[..., None]] = {
    "bundle": _bundle,
    "inference": _inference,
    "onnx": _onnx,
    "pdz": _pdz,
    "peft": _peft,
    "transformers": _transformers,
}
