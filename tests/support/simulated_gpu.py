"""Records which of CUDA's kernels the models would call, and stands in for FlashAttention.

The simulated device in `device/` shows everything else. It has the CPU's list of kernels.

Paddle turns mixed precision off on a CPU, which has few half-precision kernels. So every operator
is intercepted here. Its inputs are cast by Paddle's O1 rule and Paddle's own lists; it is computed
in fp32; and its results are rounded to the type that it would have had. Paddle's operator
statistics name the kernels that each call used. A CPU truncates to bf16 where a GPU rounds, so bf16
is less exact here than there.

The rule is stricter than Paddle's in one way: an operator without a half-precision kernel does not
fall back to fp32, so that the same check serves `load_model(dtype=...)`, which has no fallback.
"""

import collections
import functools
import re
import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

import paddle
from paddle import Tensor, _C_ops
from paddle.amp import amp_lists
from paddle.base import core
from paddle.base.framework import _dygraph_tracer

from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.devices.cpu import Cpu
from paddlespeech_ckpt.devices.cuda import Cuda
from paddlespeech_ckpt.modules import kernels
from paddlespeech_ckpt.modules.kernels import gpu as gpu_forms

HALF = (paddle.float16, paddle.bfloat16)
DTYPE_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}

_ARITHMETIC = "add radd sub rsub mul rmul truediv rtruediv floordiv mod pow rpow matmul"
_METHODS = [f"__{name}__" for name in f"{_ARITHMETIC} gt ge lt le eq ne".split()]
# Kernels that wait for the device, to read lengths or to learn the size of their result.
_WAITING_KERNELS = {"warpctc", "rnn", "nonzero", "masked_select", "unique"}
# Kernels whose gradient is computed by another forward kernel.
_GRADIENT_KERNELS = {
    "add_n": "scale",
    "assign": "assign",
    "cast": "cast",
    "flip": "flip",
    "scale": "scale",
    "split": "concat",
    "split_with_num": "concat",
    "unbind": "stack",
}
_WITHOUT_GRADIENT = {"full", "full_like"}  # helpers inside calls such as `1 / x`


def _phi_name(name):
    """The lists and the statistics use operators' older names, such as `reduce_sum` for `sum`."""
    name = core._get_phi_kernel_name(name).removesuffix("_")  # the suffix means "in place"
    return {"transfer_dtype": "cast", "assign_out": "assign"}.get(name, name)


def _tensors(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) and value._is_initialized() else []


def _name_of(dtype):
    return str(dtype).removeprefix("paddle.")


def _convert(value, sources, target):
    """`value` with its tensors and its dtype arguments of the types `sources` in `target`."""
    if isinstance(value, (list, tuple)):
        return type(value)(_convert(item, sources, target) for item in value)
    if _tensors(value) and value.dtype in sources and value.dtype != target:
        return value.astype(target)
    return target if isinstance(value, type(target)) and value in sources else value


def _flash_attention(query, key, value, _seed, mask, dropout, is_causal, *_):
    """Stands in for a kernel that no CPU has, with the shapes that the real one insists on."""
    batch, queries, _heads, size = query.shape
    assert (size % 8, dropout) == (0, 0)
    if mask is None:
        mask = paddle.full([queries, key.shape[1]], -1e4 * is_causal).triu(1)
    else:
        assert mask.shape == [batch, 1, queries, key.shape[1]]
        assert (is_causal, mask.stop_gradient) == (False, True)
    query, key, value = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    scores = paddle.matmul(query, key, transpose_y=True) / size**0.5 + mask
    mixed = paddle.matmul(paddle.nn.functional.softmax(scores), value)
    return mixed.transpose([0, 2, 1, 3]), None, None, None


class SimulatedGpu:
    """`kernels` holds (name, dtype) pairs, and `reads` counts the waits for the device by cause."""

    def __init__(self):
        self.kernels = set()
        self.reads = collections.Counter()
        self.flash_attention = _flash_attention
        self._is_inside = False

    def missing_kernels(self):
        """The recorded kernels that this build of Paddle does not have for a GPU."""
        listed = {
            (name, found[1])
            for name, keys in core._get_registered_phi_kernels().items()
            for key in keys
            if (found := re.fullmatch(r"\(GPU(?:DNN)?, (?!STRIDED).*, (\w+)\)", key))
        }
        return self.kernels - listed

    def _intercept(self, name, operator):
        def intercepted(*arguments, **keywords):
            if self._is_inside:
                return operator(*arguments, **keywords)
            self._is_inside = True
            try:
                return self._run(name, functools.partial(operator, **keywords), arguments)
            finally:
                self._is_inside = False

        return intercepted

    def _run(self, name, operator, arguments):
        is_native = name == "cast" or name.endswith("_")  # neither is ever cast by Paddle
        half = None
        if not is_native:
            arguments = self._autocast(name, arguments)
            dtypes = {x.dtype for x in _tensors(arguments) if x.is_floating_point()}
            assert len(dtypes) < 2, f"{name} is given several types: {dtypes}"
            asked = [x for x in arguments if isinstance(x, type(HALF[0]))]
            half = next((dtype for dtype in (asked or dtypes) if dtype in HALF), None)
            arguments = _convert(arguments, HALF, paddle.float32)
        self._record_unintercepted()
        result = operator(*arguments)
        self._record(name, _tensors(arguments), _tensors(result), half)
        return _convert(result, [paddle.float32], half) if half else result

    def _autocast(self, name, arguments):
        level = _dygraph_tracer()._amp_dtype
        if level == "float32":
            return arguments
        low, dtypes = getattr(paddle, level), {x.dtype for x in _tensors(arguments)}
        always_low, always_fp32 = _lists(level)
        is_low = name in always_low or not (name in always_fp32 or paddle.float32 in dtypes)
        target, floats = low if is_low else paddle.float32, (*HALF, paddle.float32)
        return [_convert(x, floats, target) if _tensors(x) else x for x in arguments]

    def _record_unintercepted(self):
        """Kernels that Paddle has called by itself, as it does in the backward pass."""
        for kernel, calls in _take_statistics().items():
            columns = zip(calls, ("float16", "bfloat16", "float32"), strict=False)
            self.kernels |= {(kernel, dtype) for count, dtype in columns if count}

    def _record(self, name, inputs, outputs, half):
        counts = _take_statistics()
        if name == "flash_attn":
            counts = {name: [0, 0, 1, 0]}
        needs_gradient = any(x.grad_fn for x in outputs) and paddle.is_grad_enabled()
        for kernel, calls in counts.items():
            if kernel in _WAITING_KERNELS:
                self.reads[kernel] += 1
            other = _other_dtype(kernel, inputs, outputs)
            columns = zip(calls, (*HALF, half or paddle.float32, other), strict=True)
            for dtype in (_name_of(dtype) for count, dtype in columns if count):
                self.kernels.add((kernel, dtype))
                if needs_gradient and kernel not in _WITHOUT_GRADIENT and "int" not in dtype:
                    self.kernels.add(_gradient_kernel(kernel, dtype))

    def _counting(self, cause, function, waits=lambda *arguments: True):
        def counted(*arguments, **keywords):
            if not self._is_inside and waits(*arguments, *keywords.values()):
                self.reads[cause] += 1
            return function(*arguments, **keywords)

        return counted

    def _replacements(self):
        operators = {
            name: operator
            for name, operator in vars(_C_ops).items()
            if callable(operator) and not name.startswith("_")
        }
        operators["flash_attn"] = lambda *arguments: self.flash_attention(*arguments)
        for name, operator in operators.items():
            yield _C_ops, name, self._intercept(name, operator)
        # Paddle's `linear` is these two operators, and each is cast by its own rule.
        yield _C_ops, "linear", lambda x, weight, bias: paddle.matmul(x, weight) + bias
        for name in _METHODS:
            yield Tensor, name, self._intercept(name.strip("_"), getattr(Tensor, name))
        index = self._intercept("slice", Tensor.__getitem__)
        yield Tensor, "__getitem__", self._counting("slice", index, _has_tensor_bounds)
        yield paddle, "arange", self._counting("arange", paddle.arange, lambda *a: _tensors(a))
        # `tolist`, `item`, `float` and `bool` all end in one of these.
        for name in ("numpy", "_getitem_from_offset", "cpu"):
            yield Tensor, name, self._counting("values", getattr(Tensor, name))
        yield Cpu, "autocast", lambda _, precision: autocast(precision)
        yield device, "activate", lambda name: Cuda("gpu")
        yield kernels, "on_cpu", lambda x: False
        yield kernels, "on_accelerator", lambda x: True
        yield kernels, "on_cuda", lambda x: True
        yield (
            sys.modules["paddle.nn.functional.flash_attention"],
            "_select_sdp",
            lambda _: "flash_attn",
        )
        yield paddle.device.cuda, "get_device_capability", lambda: (8, 0)


def _take_statistics():
    """Each kernel's calls since the last time, in fp16, bf16, fp32 and any other type."""
    statistics = core.get_low_precision_op_list()
    core.clear_low_precision_op_list()
    return {_phi_name(name): [*map(int, calls.split(","))] for name, calls in statistics.items()}


def _gradient_kernel(kernel, dtype):
    """The statistics leave out `_grad` kernels, so these are derived from the forward pass."""
    if kernel == "fft_r2c":  # chosen by the type of the spectrum
        return "fft_r2c_grad", {"float32": "complex64", "float64": "complex128"}.get(dtype, dtype)
    return _GRADIENT_KERNELS.get(kernel, f"{kernel}_grad"), dtype


def _other_dtype(kernel, inputs, outputs):
    """The type that selects a kernel: its result's, unless it compares, casts or transforms."""
    by_input = kernel in ("cast", "real", "imag") or (outputs and outputs[0].dtype == paddle.bool)
    tensors = inputs + outputs if by_input else outputs + inputs
    return tensors[0].dtype if tensors else None


def _has_tensor_bounds(_tensor, index):
    slices = [x for x in (index if isinstance(index, tuple) else [index]) if isinstance(x, slice)]
    return _tensors([(x.start, x.stop, x.step) for x in slices])


@functools.cache
def _lists(dtype_name):
    lists = amp_lists.white_list(), amp_lists.black_list()
    return [{_phi_name(name) for name in names[dtype_name]["O1"]} for names in lists]


@contextmanager
def autocast(precision):
    """Sets what `auto_cast` sets on a GPU. Paddle's own `auto_cast(False)` then undoes it."""
    tracer = _dygraph_tracer()
    before, tracer._amp_dtype = tracer._amp_dtype, DTYPE_NAMES[precision]
    try:
        yield
    finally:
        tracer._amp_dtype = before


@contextmanager
def simulated_gpu():
    """Yields a `SimulatedGpu` that records the block's operators."""
    gpu = SimulatedGpu()
    with ExitStack() as stack:
        for owner, name, replacement in list(gpu._replacements()):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        stack.callback(gpu_forms._fused_attention_works.cache_clear)
        stack.callback(paddle.set_flags, {"FLAGS_low_precision_op_list": 0})
        paddle.set_flags({"FLAGS_low_precision_op_list": 1})
        core.clear_low_precision_op_list()
        yield gpu
