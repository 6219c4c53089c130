"""PyTorch's files are read without PyTorch, and nothing in them is run."""

import os
import pickle
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.checkpoint.torch_files import Opaque, StoredTensor, TorchFile
from paddlespeech_ckpt.errors import DamageError, InputError
from paddlespeech_ckpt.pretrained.piper.checkpoint_file import read_checkpoint
from tests.support.piper import CHECKPOINT


def write(path, pickled, data=b""):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
        archive.writestr("archive/data/0", data)
    return path


def test_what_a_file_names_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = write(tmp_path / "a.ckpt", pickle.dumps({"step": 3, "other": MakesAFolder()}, 2))
    content = TorchFile(path).content
    assert content["step"] == 3
    assert isinstance(content["other"], Opaque)
    assert not (tmp_path / "made").exists()


def test_a_view_follows_its_strides_and_stays_inside_its_data(tmp_path):
    values = np.arange(7, dtype="<f4")
    file = TorchFile(write(tmp_path / "a.ckpt", pickle.dumps({}), values.tobytes()))
    view = StoredTensor("Float", "0", offset=1, shape=(3, 2), strides=(1, 3))
    np.testing.assert_array_equal(file.read({"w": view})["w"], values[1:].reshape(2, 3).T)
    for change in ({"offset": 2}, {"strides": (-1, -3)}, {"shape": (10**9, 2), "strides": (0, 0)}):
        with pytest.raises(DamageError):
            file.read({"w": replace(view, **change)})


def test_a_changed_bit_in_a_tensor_is_noticed(tmp_path):
    path = write(tmp_path / "a.ckpt", pickle.dumps({}), b"abcd")
    path.write_bytes(path.read_bytes().replace(b"abcd", b"abce"))
    with pytest.raises(DamageError, match="CRC"):
        TorchFile(path).read({"w": StoredTensor("Float", "0", 0, (1,), (1,))})


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_a_damaged_pickle_gives_only_our_error(tmp_path_factory, random):
    path = tmp_path_factory.getbasetemp() / "damaged.ckpt"
    with zipfile.ZipFile(CHECKPOINT) as sound, zipfile.ZipFile(path, "w") as damaged:
        for name in sound.namelist():
            data = bytearray(sound.read(name))
            if name.endswith("data.pkl"):
                data[random.randrange(len(data))] = random.randrange(256)
            damaged.writestr(name, data)
    with suppress(InputError):
        read_checkpoint(path)
