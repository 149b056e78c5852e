"""Two inner loops in LLVM's generic vectors, which compile to what the processor has.

Their sums stay in registers, which Numba's own vectoriser does not manage. Numba's disk cache
watches only a kernel's own file: after a change here, touch kernels.py.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 128
"""Costs that are added at once: four AVX-512 registers, or eight of AVX2."""


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the arguments, with each array replaced by the address of its data."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _function(builder: Any, name: str, result: Any, *parameters: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, parameters), name)


@contextmanager
def _rows(builder: Any, lanes: Any, *arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Loop over (n, the vector at ``source[start + offsets[n]]``) for n from first to last."""
    source, start, offsets, first, last = arguments
    origin = builder.gep(source, [start])
    with cgutils.for_range(builder, last, start=first) as loop:
        row = builder.gep(origin, [builder.load(builder.gep(offsets, [loop.index]))])
        yield loop.index, builder.load(builder.bitcast(row, lanes.as_pointer()), align=2)


def _emit_least_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = ir.VectorType(ir.IntType(16), LANES)
    add = _function(builder, f"llvm.uadd.sat.v{LANES}i16", lanes, lanes, lanes)
    least = _function(builder, f"llvm.vector.reduce.umin.v{LANES}i16", lanes.element, lanes)
    total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
    with _rows(builder, lanes, *_pointers(context, builder, signature, arguments)) as (_, row):
        builder.store(builder.call(add, [builder.load(total), row]), total)
    return builder.call(least, [builder.load(total)])


def _type_least_sum(_: Any, costs: Any, start: Any, offsets: Any, first: Any, last: Any) -> Any:
    return types.uint16(costs, types.intp, offsets, types.intp, types.intp), _emit_least_sum


least_sum = intrinsic(_type_least_sum)
"""Add LANES costs from each of ``start + offsets[first:last]``, saturating; return the least."""


def weighted_sum(count: int) -> Any:
    """Make the loop that writes ``count`` floats to ``out[into:]``: the sum of the rows at
    ``start + offsets[first:last]``, each times its weight."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *rows, weights, out, into = _pointers(context, builder, signature, arguments)
        lanes = ir.VectorType(ir.FloatType(), count)
        add = _function(builder, f"llvm.fmuladd.v{count}f32", lanes, lanes, lanes, lanes)
        zeros = ir.Constant(lanes, None)
        total = cgutils.alloca_once_value(builder, zeros)
        with _rows(builder, lanes, *rows) as (number, row):
            weight = builder.load(builder.gep(weights, [number]))
            lone = builder.insert_element(zeros, weight, ir.IntType(32)(0))
            spread = builder.shuffle_vector(lone, zeros, ir.VectorType(ir.IntType(32), count)(None))
            builder.store(builder.call(add, [spread, row, builder.load(total)]), total)
        target = builder.bitcast(builder.gep(out, [into]), lanes.as_pointer())
        builder.store(builder.load(total), target, align=4)

    # Numba passes the types of the arguments, and takes a signature and the code to emit.
    index = types.intp
    return intrinsic(
        lambda _, source, start, offsets, first, last, weights, out, into: (
            types.void(source, index, offsets, index, index, weights, out, index),
            emit,
        )
    )
