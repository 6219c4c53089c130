"""Check the installation and the devices; under the launcher, the ranks too."""

import argparse
import os
import platform
import sys
import tempfile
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
    from .self_test.checks import run_checks

    if not device.on_gpu():
        rows["precisions"] = "a CPU computes all in fp32; fp16 also runs the loss scaler"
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
    gpus = [paddle.device.cuda.get_device_properties(n) for n in range(device.gpu_count())]
    rows = {
        "build": f"CUDA {paddle.version.cuda()}" if paddle.is_compiled_with_cuda() else "CPU only",
        "GPUs": ", ".join(
            f"{g.name} (sm_{g.major}{g.minor}, {g.total_memory >> 30} GiB)" for g in gpus
        )
        or "none found",
        "device": f"{place}; a matrix product is right",
        "threads": f"{environment.threads()} of {environment.cores()} cores",
    }
    return rows | {name: os.environ[name] for name in ("MKL_DEBUG_CPU_TYPE",) if name in os.environ}


def _all_reduce(timeout: float) -> str:
    import paddle

    from ..distributed import ranks, rendezvous

    rendezvous.connect(timeout)
    size = environment.world_size()
    total = paddle.full([1], environment.rank() + 1, "float32")
    paddle.distributed.all_reduce(total)
    expected = size * (size + 1) // 2
    if total.item() != expected:
        raise RunError(f"the all-reduce gave {total.item():g}, not {expected}. {rendezvous.HINTS}")
    ranks.barrier()
    return f"ok over {size} ranks"
