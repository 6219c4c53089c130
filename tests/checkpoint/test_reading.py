import os
from unittest import mock

import numpy as np
import pytest
import xxhash

from paddlespeech_ckpt.checkpoint import reading

BLOCK = reading._BLOCK_BYTES


@pytest.mark.parametrize("size", [0, 1, BLOCK, 2 * BLOCK + 1])
def test_a_file_comes_back_whole_with_its_checksum(size, tmp_path):
    content = np.random.default_rng(0).bytes(size)
    (tmp_path / "file").write_bytes(content)
    found, checksum = reading.read_with_checksum(tmp_path / "file")
    assert (found.tobytes() == content, checksum) == (True, xxhash.xxh3_64_hexdigest(content))


def test_a_file_that_is_cut_while_it_is_read_is_an_error(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(100))

    def cut_and_read(*arguments, read=os.preadv):
        os.truncate(path, 60)
        return read(*arguments)

    with mock.patch.object(os, "preadv", cut_and_read), pytest.raises(OSError, match="shorter"):
        reading.read_with_checksum(path)
