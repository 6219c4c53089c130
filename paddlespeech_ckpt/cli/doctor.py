"""Check the installation and the devices; under the launcher, the ranks too."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .. import __version__
from ..errors import InputError, RunError, abridge
from ..process import environment
from ..terminal import log, print_table

_LIBRARIES = ("numpy", "visualdl", "safetensors", "soundfile")
_BUILDS = ("paddlepaddle", "paddlepaddle-gpu")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=float, default=120, help="seconds to wait for other ranks (default 120)"
    )
    parser.add_argument(
        "--train",
        action="store_true",
        help="also train each built-in model briefly in each precision, and kill and resume a run",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    builds = _installed(_BUILDS)
    rows = {
        "paddlespeech-ckpt": __version__,
        "python": f"{platform.python_version()} ({sys.executable})",
        **builds,
        **_installed(_LIBRARIES),
    }
    try:
        if len(builds) > 1:
            raise InputError(
                "paddlepaddle and paddlepaddle-gpu are both installed, and overwrite each other. "
                "Run 'pip uninstall paddlepaddle paddlepaddle-gpu', then install one of them."
            )
        environment.import_paddle()
        rows |= _devices()
        if environment.world_size() > 1:
            rows["all-reduce"] = _all_reduce(arguments.timeout)
        if arguments.train:
            _test_training(rows)
    finally:
        print_table(("check", "result"), rows.items())


def _test_training(rows: dict[str, str]) -> None:
    """Add a row for each check. Raises at the end if any has failed."""
    from ..devices import device
    from .self_test.checks import TOLERANCES, run_checks

    if in_fp32 := [name for name in TOLERANCES if not device.current().computes_in(name)]:
        rows["precisions"] = f"{device.current()} computes {' and '.join(in_fp32)} in fp32"
    log.info("Training each built-in model for a few steps. This takes about two minutes.")
    failed = []
    with tempfile.TemporaryDirectory(prefix="paddlespeech-ckpt-doctor-") as scratch:
        for result in run_checks(Path(scratch)):
            detail = " ".join(result.detail.split())
            rows[result.check] = f"{'ok' if result.passed else 'FAILED'}: {detail}"
            if not result.passed:
                failed.append(result.check)
    if failed:
        raise RunError(f"{abridge(failed)} failed. Paste the table into a bug report.")


def _installed(names: tuple[str, ...]) -> dict[str, str]:
    from importlib import metadata

    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _devices() -> dict[str, str]:
    import paddle

    from ..devices import device

    place = device.activate("auto")
    if float((paddle.ones([8, 8]) @ paddle.ones([8, 8])).sum()) != 8**3:
        raise RunError(f"a matrix product on {place} is wrong. Install Paddle again.")
    rows = {
        "build": _describe_build(),
        "accelerators": ", ".join(_describe_accelerators()) or "none found",
        "device": f"{place}; a matrix product is right",
        "threads": f"{environment.threads()} of {environment.cores()} cores",
    }
    return rows | {name: os.environ[name] for name in ("MKL_DEBUG_CPU_TYPE",) if name in os.environ}


def _describe_build() -> str:
    import paddle

    if paddle.is_compiled_with_rocm():
        return "ROCm"
    if paddle.is_compiled_with_cuda():
        return f"CUDA {paddle.version.cuda()}"
    return "XPU" if paddle.is_compiled_with_xpu() else "CPU"


def _describe_accelerators() -> Iterator[str]:
    import paddle

    from ..devices import device

    for kind, count in device.accelerators().items():
        if kind != "gpu":
            yield f"{count} {kind}"
            continue
        for card in map(paddle.device.cuda.get_device_properties, range(count)):
            yield f"{card.name} (sm_{card.major}{card.minor}, {card.total_memory >> 30} GiB)"


def _all_reduce(timeout: float) -> str:
    from ..distributed import rendezvous

    rendezvous.connect(timeout)  # It checks a sum on the device.
    return f"ok over {environment.world_size()} ranks"
