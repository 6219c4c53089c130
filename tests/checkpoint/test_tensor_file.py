import json
import os

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import save

from paddlespeech_ckpt.checkpoint import tensor_file
from paddlespeech_ckpt.checkpoint.live import VanishedError
from paddlespeech_ckpt.checkpoint.open_file import OpenFile

DTYPES = st.sampled_from(["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0))
NAMES = st.text(min_size=1).filter(lambda name: name != "__metadata__")  # The format reserves it.
VALUES = np.arange(600_000, dtype="float32").reshape(2, -1)


@given(st.dictionaries(NAMES, ARRAYS), st.sampled_from([None, {"format": "pt"}]))
def test_the_bytes_are_the_librarys_and_the_arrays_come_back(tmp_path, written, metadata):
    path = tmp_path / "tensors"
    tensor_file.write(path, written, metadata)
    if written:  # Without arrays, some releases of the library write a broken header.
        assert path.read_bytes() == save(written, metadata)
    found = tensor_file.arrays_in(OpenFile(path))
    assert found.keys() == written.keys()
    for name, array in written.items():
        np.testing.assert_array_equal(np.asarray(found[name]), array, strict=True)


@pytest.fixture
def verified(tmp_path):
    path = tmp_path / "tensors"
    tensor_file.write(path, {"w": VALUES})
    file = OpenFile(path)
    assert file.checksum() == xxhash.xxh3_64_hexdigest(path.read_bytes())
    return path, tensor_file.arrays_in(file)["w"]


def test_an_array_outlives_a_touch_and_the_removal_of_its_file(verified):
    path, array = verified
    os.utime(path, (0, 0))
    path.unlink()
    np.testing.assert_array_equal(array.T, VALUES.T)


def test_a_file_that_is_cut_after_its_check_gives_nothing(verified):
    path, array = verified
    os.truncate(path, 600)
    with pytest.raises(VanishedError, match="shorter"):
        np.asarray(array)


def test_a_file_that_is_changed_after_its_check_gives_nothing(verified):
    path, array = verified
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    os.utime(path, (0, 0))  # The clock may not have moved on.
    with pytest.raises(VanishedError, match="changed"):
        array.read_into(np.empty_like(VALUES))


@pytest.mark.parametrize(
    "entry",
    [
        {"dtype": "F32", "shape": [10**12], "data_offsets": [0, 4 * 10**12]},
        {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]},
        {"dtype": "F32", "shape": [2], "data_offsets": [-8, 0]},
        {"dtype": "F8_E4M3", "shape": [8], "data_offsets": [0, 8]},
        [],
    ],
)
def test_a_header_that_does_not_fit_its_file_is_refused(entry, tmp_path):
    header = json.dumps({"w": entry}).encode()
    (tmp_path / "file").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    with pytest.raises(ValueError, match=r"whole|fit|understood"):
        tensor_file.arrays_in(OpenFile(tmp_path / "file"))
