"""Pointers into a NumPy buffer, for kernels that share dozens of vectors.

Handing that many arrays from one kernel to the next takes longer than a pivot, and several times
as long to compile. A pointer is one word, and is indexed like an array, but from 0 only.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic

from pno_lightning.jit import inner_kernel

Floats: TypeAlias = Any  # a pointer to float64
Ints: TypeAlias = Any  # a pointer to int64

# For a plain constant among its arguments, numba would compile a kernel once more.
YES: Any = np.True_
NO: Any = np.False_
NOWHERE: Any = np.int64(-1)
ZERO: Any = np.int64(0)


@intrinsic
def at(typing: Any, source: Any, offset: Any) -> Any:
    """A pointer `offset` numbers into a contiguous array, or past another pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(start, [arguments[1]])

    return types.CPointer(source.dtype)(source, types.int64), generate


@intrinsic
def ints_at(typing: Any, source: Any, offset: Any) -> Any:
    """`at`, for whole numbers that are kept among floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(arguments[0], [arguments[1]])
        return builder.bitcast(pointer, context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(source, types.int64), generate


@intrinsic
def bits(typing: Any, number: Any) -> Any:
    """A float's bits. They order as floats above 0 do, and a search among them vectorises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@intrinsic
def from_bits(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@intrinsic
def count_up(typing: Any, counter: Any) -> Any:
    """Add 1 to a number that threads share, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw(
            "add", arguments[0], context.get_constant(types.int64, 1), "seq_cst"
        )

    return types.int64(counter), generate


@inner_kernel
def copy(source: Floats, target: Floats, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inner_kernel
def fill(target: Floats, value: float, count: int) -> None:
    for k in range(count):
        target[k] = value


def padded(count: int) -> int:
    """An odd number of cache lines, so that a column's entries don't evict each other."""
    return (count + 7) // 8 * 8 | 8


def allocate(count: int) -> np.ndarray:
    """Zeros that start on a cache line. Pages that are never touched take no memory."""
    block = np.zeros(count + 8)
    return block[-block.ctypes.data // 8 % 8 :][:count]
