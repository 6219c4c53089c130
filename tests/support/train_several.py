"""A script for the launcher, which runs several trainings in each of its processes.

It is stricter than the plug-in alone. Linear layers return half precision, as on CUDA with Paddle
3.3, and reading bf16 into NumPy, which gives integers, is an error.
"""

import sys

from paddlespeech_ckpt.cli.self_test import worker
from paddlespeech_ckpt.process.environment import import_paddle


def be_strict():
    import paddle

    from paddlespeech_ckpt.modules.precision import cast, matmul_dtype

    linear, to_numpy = paddle.nn.functional.linear, paddle.Tensor.numpy

    def half_linear(x, *arguments, **keywords):
        return cast(linear(x, *arguments, **keywords), matmul_dtype(x))

    def numpy(tensor, *arguments):
        assert tensor.dtype != paddle.bfloat16, "bf16 is read as integers"
        return to_numpy(tensor, *arguments)

    paddle.nn.functional.linear, paddle.Tensor.numpy = half_linear, numpy


import_paddle()
be_strict()
worker.main(sys.argv[1:])
