"""The global generators of Python, NumPy and Paddle."""

import random
from typing import Any

import numpy as np
import paddle
import xxhash

from . import device


def reseed(*coordinates: object) -> None:
    """Seed all global generators from `coordinates`, such as (seed, step, microbatch)."""
    seed = xxhash.xxh3_64_intdigest(repr(coordinates).encode()) >> 1
    paddle.seed(seed)
    random.seed(seed)
    np.random.seed(seed & 0xFFFFFFFF)


def paddle_state_is_complete() -> bool:
    """Whether the CPU generator's whole state can be saved. Paddle 2.6 gives only its seed."""
    return len(_cpu_generator().get_state().__getstate__()) > 3


def advance_paddle_seed() -> None:
    """Replace the CPU generator's state by a new seed, which even Paddle 2.6 can save."""
    generator = _cpu_generator()
    generator.manual_seed(xxhash.xxh32_intdigest(str(generator.initial_seed()).encode()))


def _cpu_generator() -> Any:
    return paddle.base.core.default_cpu_generator()


def capture() -> dict[str, Any]:
    """The generators' state. Their long tables are bytes, to stay short in a manifest."""
    version, words, gauss = random.getstate()
    kind, key, *rest = np.random.get_state()
    state: dict[str, Any] = {
        "python": (version, np.array(words, "<u4").tobytes(), gauss),
        "numpy": (kind, np.asarray(key, "<u4").tobytes(), *rest),
    }
    for name, generator in device.current().generators().items():
        fields = generator.get_state().__getstate__()
        state[name] = tuple(bytes(field) if isinstance(field, list) else field for field in fields)
    return state


def restore(state: dict[str, Any], paddle_only: bool = False) -> None:
    """Restore what `capture` returned. With `paddle_only`, Python and NumPy are left alone."""
    if not paddle_only:
        version, words, gauss = state["python"]
        random.setstate((version, tuple(np.frombuffer(words, "<u4").tolist()), gauss))
        kind, key, position, has_gauss, gauss = state["numpy"]
        np.random.set_state((kind, np.frombuffer(key, "<u4"), position, has_gauss, gauss))
    for name, generator in device.current().generators().items():
        if name not in state:  # saved on another kind of device
            continue
        fields = [list(field) if isinstance(field, bytes) else field for field in state[name]]
        current = generator.get_state()
        is_from_other_version = len(fields) != len(current.__getstate__())
        has_only_seed = name == "cpu" and len(fields) == 3
        if is_from_other_version or has_only_seed:
            generator.manual_seed(fields[1])
            continue
        restored = paddle.base.core.GeneratorState.__new__(paddle.base.core.GeneratorState)
        restored.__setstate__((current.__getstate__()[0], *fields[1:]))  # on this rank's device
        generator.set_state(restored)
