"""Rewrites a saved program, so that Paddle Inference computes it rightly with oneDNN.

oneDNN is on by default. The changes do not alter what the program means, so it stays right on a
GPU and without oneDNN.
"""

from pathlib import Path
from typing import Any

import paddle

_FUSED_OPERATIONS = ("pd_op.add", "pd_op.subtract", "pd_op.multiply", "pd_op.divide")


def avoid_onednn_faults(path: Path) -> None:
    """Replace the program in `path` with one that avoids oneDNN's faults."""
    if path.suffix == ".pdmodel":
        with paddle.base.framework._dygraph_guard(None):  # Its programs need the static mode.
            _rewrite_for_paddle_2(path)
    else:
        _rewrite_for_paddle_3(path)


def _rewrite_for_paddle_2(path: Path) -> None:
    """It has only the fault that `_pad_in_float64` describes."""
    program = paddle.static.Program.parse_from_string(path.read_bytes())
    for block in program.blocks:
        for number, pad in reversed(list(enumerate(block.ops))):
            if pad.type != "pad":
                continue
            x = block._var_recursive(pad.input("X")[0])
            out = block._var_recursive(pad.output("Out")[0])
            if x.dtype != paddle.float32:
                continue
            wide_x = block.create_var(name=f"{out.name}.wide_x", shape=x.shape, dtype="float64")
            wide_out = block.create_var(name=f"{out.name}.wide", shape=out.shape, dtype="float64")
            pad._rename_input(x.name, wide_x.name)
            pad._rename_output(out.name, wide_out.name)
            _insert_cast(block, number + 1, wide_out, out)
            _insert_cast(block, number, x, wide_x)
    path.write_bytes(program.desc.serialize_to_string())


def _insert_cast(block: Any, position: int, x: Any, out: Any) -> None:
    dtypes = {"in_dtype": x.dtype, "out_dtype": out.dtype}
    block._insert_op(position, type="cast", inputs={"X": x}, outputs={"Out": out}, attrs=dtypes)


def _rewrite_for_paddle_3(path: Path) -> None:
    program = paddle.static.Program()
    paddle.base.core.deserialize_pir_program(str(path), program)
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program):
        for block in program.blocks:
            for operation in block.ops:
                if operation.name() == "pd_op.pad":
                    _pad_in_float64(operation, block)
                elif operation.name() in _FUSED_OPERATIONS:
                    _fuse_only_float32(operation.result(0))
        for operation in _varying_operations(program):
            if _may_overwrite_shared_input(operation):
                _give_own_memory(operation.result(0))
    paddle.base.core.serialize_pir_program(program, str(path))


def _pad_in_float64(pad: Any, block: Any) -> None:
    """oneDNN's kernel pads the wrong axes, and writes beyond its output. It has no float64."""
    x = pad.operand_source(0)
    if x.dtype != paddle.float32:
        return
    paddle.pir.set_insertion_point(pad)
    filling = pad.operand_source(1)
    padded = paddle._C_ops.pad(x.astype("float64"), pad.attrs()["paddings"], filling)
    pad.result(0).replace_all_uses_with(padded.astype("float32"))
    paddle.pir.reset_insertion_point_to_end()
    block.remove_op(pad)


def _fuse_only_float32(result: Any) -> None:
    """A sum or a product is fused with a factor or an activation that follows it.

    For any type but float32, the fused kernel leaves that second step out. A copy parts the two.
    """
    if result.dtype != paddle.float32 and result.has_one_use():
        _read_copy(result.first_use().owner(), result)


def _read_copy(reader: Any, x: Any) -> None:
    """Make the operation `reader` read a copy of `x`."""
    paddle.pir.set_insertion_point(reader)
    for operand in reader.operands():
        if operand.source().is_same(x):
            operand.set_source(paddle.assign(x))
    paddle.pir.reset_insertion_point_to_end()


def _varying_operations(program: Any) -> list[Any]:
    """The operations that depend on the inputs. The others are computed once, at loading."""
    constants: set[int] = set()
    varying = []
    for block in program.blocks:
        for operation in block.ops:
            sources = (x for x in operation.operands_source() if x.initialized())
            if operation.name() != "pd_op.data" and all(x.id in constants for x in sources):
                constants.update(result.id for result in operation.results())
            else:
                varying.append(operation)
    return varying


def _give_own_memory(result: Any) -> None:
    """A persistable result is never computed in place. It cannot be an output, but its copy can."""
    result.persistable = True
    for reader in result.all_used_ops():
        if reader.name() == "pd_op.fetch":
            _read_copy(reader, result)


def _may_overwrite_shared_input(operation: Any) -> bool:
    """Whether `operation` has an in-place form, and others read its input too.

    A result of oneDNN reaches each of Paddle's own kernels as a view. The `inplace_pass` takes
    that view for a tensor that nobody else reads. So `x.cos()` overwrites `x` before `x.sin()`.
    """
    name = operation.name().removeprefix("pd_op.")
    if not hasattr(paddle._C_ops, f"{name}_") or not operation.num_operands():
        return False
    x = operation.operand_source(0)
    return x.is_dense_tensor_type() and x.dtype == paddle.float32 and not x.has_one_use()
