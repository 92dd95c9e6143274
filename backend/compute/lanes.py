"""Short float32 vectors for the kernels: SIMD registers on a CPU, wide loads on a GPU.

Each function's Python body says what it means, and runs in the CUDA simulator. Compiled code
gets the LLVM instructions that follow it. Offsets count floats from the start of a C-ordered
array and are not checked. Those of vectors are multiples of four.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .jit import FLOAT, INT32

ALIGNMENT_BYTES = 16
_FAST = ("contract", "nsz", "arcp")


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(FLOAT, kind.count))


def compiled_as(function: Any, typer: Callable[..., Any], *pattern: Any) -> Callable[..., None]:
    """Makes the decorated code generator the compiled form of `function`."""

    def register(generate: Callable[..., Any]) -> None:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, *pattern)(generate)

    return register


def address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The pointer for a call whose first arguments are an array and an offset."""
    array = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.int64)
    return builder.gep(array.data, [offset])


def _splat(builder: Any, scalar: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(FLOAT, count), ir.Undefined)
    return shuffle(builder, [0] * count, builder.insert_element(blank, scalar, INT32(0)))


def shuffle(builder: Any, lanes: Any, vector: Any, more: Any = None) -> Any:
    """Lanes past the end of `vector` are taken from `more`."""
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, more or vector, mask)


def bytes_as_floats(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Loads as many as the call returns lanes, from its `address`."""
    count = signature.return_type.count
    packed = ir.VectorType(ir.IntType(8), count).as_pointer()
    pointer = builder.bitcast(address(context, builder, signature, values), packed)
    return builder.uitofp(builder.load(pointer, align=4), ir.VectorType(FLOAT, count))


def counted(count: Any) -> Lanes | None:
    return Lanes(count.literal_value) if isinstance(count, types.IntegerLiteral) else None


def zeros(count: int) -> Any:
    return np.zeros(count, np.float32)


@compiled_as(zeros, lambda count: counted(count), types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return ir.Constant(context.get_value_type(signature.return_type), None)


def load(array: Any, offset: Any, count: int) -> Any:
    return array.reshape(-1)[offset : offset + count].copy()


@compiled_as(load, lambda a, o, count: counted(count), types.Array, types.Integer, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = context.get_value_type(signature.return_type).as_pointer()
    pointer = builder.bitcast(address(context, builder, signature, values), kind)
    return builder.load(pointer, align=ALIGNMENT_BYTES)


def item(array: Any, offset: Any) -> Any:
    """One number of any type, at any offset."""
    return array.reshape(-1)[offset]


@compiled_as(item, lambda array, offset: array.dtype, types.Array, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(address(context, builder, signature, values))


def store(array: Any, offset: Any, vector: Any) -> None:
    array.reshape(-1)[offset : offset + len(vector)] = vector


@compiled_as(store, lambda a, o, v: types.none, types.Array, types.Integer, Lanes)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = address(context, builder, signature, values)
    builder.store(values[2], builder.bitcast(pointer, values[2].type.as_pointer()), ALIGNMENT_BYTES)
    return context.get_dummy_value()


def is_on_gpu(builder: Any) -> bool:
    return bool(builder.module.triple.startswith("nvptx"))


def accumulate(array: Any, offset: Any, vector: Any) -> None:
    """Atomic on a GPU. CPU threads must own the rows that they add to."""
    from .cuda import simulate_atomic_adds

    simulate_atomic_adds(array.reshape(-1), offset, vector)


@compiled_as(accumulate, lambda a, o, v: types.none, types.Array, types.Integer, Lanes)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, vector = address(context, builder, signature, values), values[2]
    if is_on_gpu(builder):
        from .cuda import add_atomically

        add_atomically(builder, pointer, vector)
    else:
        pointer = builder.bitcast(pointer, vector.type.as_pointer())
        total = builder.fadd(builder.load(pointer, align=ALIGNMENT_BYTES), vector, flags=_FAST)
        builder.store(total, pointer, ALIGNMENT_BYTES)
    return context.get_dummy_value()


def has_prefetch() -> bool:
    """A constant that removes the work of prefetching from GPU code."""
    return False


@compiled_as(has_prefetch, lambda: types.boolean)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_constant(types.boolean, not is_on_gpu(builder))


def prefetch(array: Any, offset: Any) -> None:
    """Asks a CPU to fetch a cache line that will be needed soon. Any offset is safe."""


@compiled_as(prefetch, lambda a, o: types.none, types.Array, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if not is_on_gpu(builder):
        pointer = builder.bitcast(address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, INT32(0), INT32(3), INT32(1)])
    return context.get_dummy_value()


def lane(vector: Any, index: int) -> Any:
    return vector[index]


@compiled_as(lane, lambda v, i: types.float32, Lanes, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def with_lane(vector: Any, index: int, value: Any) -> Any:
    changed = vector.copy()
    changed[index] = value
    return changed


@compiled_as(with_lane, lambda vector, i, x: vector, Lanes, types.Integer, types.float32)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.insert_element(values[0], values[2], values[1])


def corner_weights(x: Any, y: Any, z: Any) -> Any:
    """The trilinear weights of a unit cube's eight corners: x counts fastest, then y, then z."""
    along_x, along_y, along_z = (np.array([1 - each, each], np.float32) for each in (x, y, z))
    return np.outer(np.outer(along_z, along_y), along_x).ravel()


@compiled_as(corner_weights, lambda x, y, z: Lanes(8), *[types.float32] * 3)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, factors = ir.VectorType(FLOAT, 8), []
    for axis, value in enumerate(values):
        far = [corner >> axis & 1 for corner in range(8)]
        slopes, offsets = kind([2.0 * f - 1 for f in far]), kind([1.0 - f for f in far])
        signed = builder.fmul(_splat(builder, value, 8), slopes, flags=_FAST)
        factors.append(builder.fadd(signed, offsets, flags=_FAST))
    return builder.fmul(builder.fmul(factors[0], factors[1]), factors[2])


def total(vector: Any) -> Any:
    return vector.sum()


@compiled_as(total, lambda v: types.float32, Lanes)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = values[0]
    while (half := vector.type.count // 2) >= 1:
        halves = (shuffle(builder, range(start, start + half), vector) for start in (0, half))
        vector = builder.fadd(*halves, flags=_FAST)
    return builder.extract_element(vector, INT32(0))


def where_nonzero(test: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(test != 0, chosen, otherwise)


@compiled_as(where_nonzero, lambda test, a, b: test, Lanes, Lanes, Lanes)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    nonzero = builder.fcmp_ordered("!=", values[0], ir.Constant(values[0].type, None))
    return builder.select(nonzero, values[1], values[2])


def inverse_root(vector: Any) -> Any:
    return 1 / np.sqrt(vector)


@compiled_as(inverse_root, lambda vector: vector, Lanes)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector, count = values[0], values[0].type.count
    if not is_on_gpu(builder):
        kind = ir.FunctionType(vector.type, [vector.type])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{count}f32")
        return builder.fdiv(_splat(builder, FLOAT(1), count), builder.call(root, [vector]))
    kind = ir.FunctionType(FLOAT, [FLOAT])
    for index in map(INT32, range(count)):
        value = builder.extract_element(vector, index)
        value = builder.asm(kind, "rsqrt.approx.ftz.f32 $0, $1;", "=f,f", [value], False)
        vector = builder.insert_element(vector, value, index)
    return vector


def floor(x: Any) -> Any:
    """Of one float32. Numba's own gives an integer, or on a GPU does not exist."""
    return np.floor(x)


@compiled_as(floor, lambda x: types.float32, types.float32)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = ir.FunctionType(FLOAT, [FLOAT])
    if is_on_gpu(builder):
        return builder.asm(kind, "cvt.rmi.f32.f32 $0, $1;", "=f,f", values, False)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.floor.f32")
    return builder.call(function, values)


def _define_arithmetic(operators: tuple[Any, ...], instruction: str) -> None:
    """Lanes with Lanes, or with a float32 on the right."""

    def typer(left: Any, right: Any) -> Any:
        return left if isinstance(left, Lanes) and right in (left, types.float32) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        if right.type == FLOAT:
            right = _splat(builder, right, left.type.count)
        return getattr(builder, instruction)(left, right, flags=_FAST)

    for each in operators:
        compiled_as(each, typer, Lanes, types.Any)(generate)


_define_arithmetic((operator.add, operator.iadd), "fadd")
_define_arithmetic((operator.sub,), "fsub")
_define_arithmetic((operator.mul,), "fmul")
