"""Arithmetic on a *line* of eight floats at once.

Most lines of a tableau's row are all zeros, so a pivot lists the others and visits only those.
The compiler would not vectorise so short a loop by itself.
"""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

LINE = 8
CANCELLED = 1e-11  # a sum this small beside its terms is rounding, and becomes an exact zero

_FLOATS, _INTS = ir.VectorType(ir.DoubleType(), LINE), ir.VectorType(ir.IntType(64), LINE)
_ZEROS = ir.Constant(_FLOATS, [0.0] * LINE)


def _load(builder: Any, pointer: Any, start: Any) -> tuple[Any, Any]:
    place = builder.bitcast(builder.gep(pointer, [start]), _FLOATS.as_pointer())
    return place, builder.load(place, align=8)


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZEROS, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LINE)([0] * LINE))


def _sizes(builder: Any, line: Any) -> Any:
    unsigned = builder.and_(builder.bitcast(line, _INTS), _INTS([2**63 - 1] * LINE))
    return builder.bitcast(unsigned, _FLOATS)


@intrinsic
def has_nonzero(typing: Any, source: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", _load(builder, *arguments)[1], _ZEROS)
        return builder.icmp_unsigned(
            "!=", builder.bitcast(flags, ir.IntType(LINE)), ir.IntType(LINE)(0)
        )

    return types.boolean(source, types.int64), generate


@intrinsic
def copy_line(typing: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = _load(builder, *arguments[:2])[1]
        builder.store(line, _load(builder, *arguments[2:])[0], align=8)

    return types.void(source, types.int64, target, types.int64), generate


@intrinsic
def clear_line(typing: Any, target: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(_ZEROS, _load(builder, *arguments)[0], align=8)

    return types.void(target, types.int64), generate


@intrinsic
def add_line(typing: Any, target: Any, source: Any, start: Any, factor: Any) -> Any:
    """`target += factor · source`, with what cancels made exactly zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, old = _load(builder, arguments[0], arguments[2])
        added = _load(builder, arguments[1], arguments[2])[1]
        total = builder.fadd(old, builder.fmul(_repeat(builder, arguments[3]), added))
        noise = builder.fmul(_sizes(builder, old), _FLOATS([CANCELLED] * LINE))
        kept = builder.fcmp_unordered(">", _sizes(builder, total), noise)
        builder.store(builder.select(kept, total, _ZEROS), place, align=8)

    return types.void(target, source, types.int64, types.float64), generate


@intrinsic
def scale_line(typing: Any, line: Any, weights: Any, start: Any, factor: Any, weight: Any) -> Any:
    """`line *= factor`, and then `weights = max(weights, weight · line²)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, old = _load(builder, arguments[0], arguments[2])
        new = builder.fmul(old, _repeat(builder, arguments[3]))
        builder.store(new, place, align=8)
        place, old = _load(builder, arguments[1], arguments[2])
        new = builder.fmul(builder.fmul(new, new), _repeat(builder, arguments[4]))
        builder.store(builder.select(builder.fcmp_ordered(">", new, old), new, old), place, align=8)

    return types.void(line, weights, types.int64, types.float64, types.float64), generate
