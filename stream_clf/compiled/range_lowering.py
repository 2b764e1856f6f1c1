"""Loops over a `range` that compare with its end, where numba would first count their turns."""

from typing import Any

from numba.core import cgutils, types


def _begin(context: Any, builder: Any, kind: Any, given: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, given, 3)
    loop = context.make_helper(builder, kind)
    loop.iter, loop.stop, loop.step = cgutils.alloca_once_value(builder, start), stop, step
    return loop._getvalue()


def _advance(context: Any, builder: Any, kind: Any, given: Any) -> Any:
    place, stop, step = cgutils.unpack_tuple(builder, given, 3)
    index, rises = builder.load(place), builder.icmp_signed(">", step, step.type(0))
    builder.store(builder.add(index, step, flags=["nsw"]), place)
    turn = context.make_helper(builder, kind)
    turn.first = index
    turn.second = builder.select(rises, *(builder.icmp_signed(s, index, stop) for s in "<>"))
    return turn._getvalue()


RANGE_STEPS = {types.range_state64_type: _begin, types.range_iter64_type: _advance}
