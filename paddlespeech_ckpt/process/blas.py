"""The threads of NumPy's matrix products."""

import functools
from pathlib import Path

from threadpoolctl import ThreadpoolController


@functools.cache
def use_one_blas_thread() -> None:
    """OpenBLAS rounds differently with each number of threads, and a data worker has one.

    With this, features do not depend on which process computes them. Paddle's own copy of OpenBLAS,
    which its wheels for ARM have, keeps its threads.
    """
    for library in ThreadpoolController().select(internal_api="openblas").lib_controllers:
        if Path(library.filepath).parts[-3:-1] != ("paddle", "libs"):
            library.set_num_threads(1)
