"""Reads a large file on several threads, and computes its checksum meanwhile."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import xxhash

_BLOCK_BYTES = 1 << 22  # A block is still in the processor's cache when it is hashed.
_THREADS = 2


def read_with_checksum(path: Path) -> tuple[np.ndarray, str]:
    """A file's bytes, and their hash as `files.checksum` gives it."""
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file, ThreadPoolExecutor(_THREADS, "read") as pool:
        content = np.empty(os.fstat(file.fileno()).st_size, np.uint8)

        def read_block(start: int) -> memoryview:
            block = content[start : start + _BLOCK_BYTES].data
            done = 0
            while done < len(block):
                count = os.preadv(file.fileno(), [block[done:]], start + done)
                if not count:
                    raise OSError("it became shorter while it was read")
                done += count
            return block

        for block in pool.map(read_block, range(0, len(content), _BLOCK_BYTES)):
            digest.update(block)
    return content, digest.hexdigest()
