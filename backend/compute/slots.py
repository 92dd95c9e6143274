"""Room inside a kernel for a few values of one type, so that its work can be done in stages.

A CPU overlaps the turns of a short loop, but not those of a long one whose every line waits for
the last. So kernels take `slot_count()` things through one short loop after another. A GPU hides
its waiting behind other threads. There the count is 1, and a slot is only a register.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .jit import INT32
from .lanes import compiled_as, is_on_gpu

CPU_SLOTS = 8


class Slots(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Slots({item})")


@register_model(Slots)
class SlotsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Slots) -> None:
        super().__init__(manager, kind, manager.lookup(kind.item).get_value_type().as_pointer())


def slot_count() -> int:
    return 1


@compiled_as(slot_count, lambda: types.intp)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_constant(types.intp, 1 if is_on_gpu(builder) else CPU_SLOTS)


def slots(like: Any) -> Any:
    """For values of the type of `like`. They hold nothing until they are set."""
    return [like] * slot_count()


@compiled_as(slots, lambda like: Slots(types.unliteral(like)), types.Any)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    with builder.goto_entry_block():
        count = 1 if is_on_gpu(builder) else CPU_SLOTS
        room = builder.alloca(ir.ArrayType(values[0].type, count))
    return builder.gep(room, [INT32(0), INT32(0)])


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if is_on_gpu(builder):
        return values[0]
    return cgutils.gep_inbounds(
        builder, values[0], context.cast(builder, values[1], signature.args[1], types.intp)
    )


def _item(room: Any, index: Any) -> Any:
    return room.item if isinstance(room, Slots) else None


def _nothing(room: Any, index: Any, value: Any) -> Any:
    return types.none if isinstance(room, Slots) and value == room.item else None


@compiled_as(operator.getitem, _item, Slots, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_slot(context, builder, signature, values))


@compiled_as(operator.setitem, _nothing, Slots, types.Integer, types.Any)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _slot(context, builder, signature, values))
    return context.get_dummy_value()
