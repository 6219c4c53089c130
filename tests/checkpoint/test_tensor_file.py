import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from paddlespeech_ckpt.checkpoint import tensor_file

DTYPES = st.sampled_from(["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0))


@given(st.dictionaries(st.text(min_size=1), ARRAYS))
def test_what_the_library_writes_comes_back_aligned_and_writable(tmp_path, written):
    tensor_file.write(path := tmp_path / "tensors", written)
    found = tensor_file.views_of(np.fromfile(path, np.uint8))
    assert found.keys() == written.keys()
    for name, array in written.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
        assert found[name].flags.aligned
        assert found[name].flags.writeable
