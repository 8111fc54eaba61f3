"""float32 vectors of any width for numba, which LLVM splits into whatever registers the processor has.

A width travels as a tuple of that length (see `width`), so that it is part of a kernel's type and each
width gets machine code of its own. Offsets count elements and are not checked. Loads, stores and arithmetic
take any width; the other functions take powers of two.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function, pack_array, voidptr_t
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from tomoloom.base.types import Array

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES.split(",") else 8
_INT = ir.IntType(32)
_PART_BITS = 27  # leaves room for a lane's number in an int32
PART_ONE = 2**_PART_BITS
_FUSE = ("contract", "nsz")

Lanes = Any  # a vector inside a kernel
Width = tuple[int, ...]


def width(count: int) -> Width:
    return (0,) * count


REGISTER = width(LANES)


def aligned_zeros(*shape: int) -> Array:
    """float32 zeros that start on a cache line."""
    size = int(np.prod(shape))
    raw = np.zeros(size + 16, np.float32)
    skip = -raw.ctypes.data % 64 // 4
    return raw[skip : skip + size].reshape(shape)


class Vector(types.Type):
    def __init__(self, count: int) -> None:
        # LLVM keeps a vector in registers only if its width is a power of two, so others go in pieces.
        self.count, self.piece = count, ir.VectorType(ir.FloatType(), count & -count)
        self.pieces = count // self.piece.count
        self.llvm = self.piece if self.pieces == 1 else ir.ArrayType(self.piece, self.pieces)
        super().__init__(f"Vector{count}")

    def split(self, builder: Any, value: Any) -> list[Any]:
        return [value] if self.pieces == 1 else [builder.extract_value(value, i) for i in range(self.pieces)]

    def join(self, builder: Any, pieces: list[Any]) -> Any:
        return pieces[0] if self.pieces == 1 else pack_array(builder, pieces)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def _ints(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, kind: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), kind.piece.as_pointer())


def _pieces(context: Any, builder: Any, value: Any, given: Any, kind: Vector) -> list[Any]:
    """Of a vector, or of a number in every lane."""
    if isinstance(given, Vector):
        return kind.split(builder, value)
    return [_splat(builder, context.cast(builder, value, given, types.float32), kind.piece)] * kind.pieces


def _splat(builder: Any, value: Any, kind: Any) -> Any:
    empty = ir.Constant(kind, None)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, _ints([0] * kind.count))


@intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    kind = Vector(lanes.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = _address(context, builder, array, args[0], args[1], kind)
        return kind.join(builder, [builder.load(builder.gep(start, [_INT(i)]), align=4) for i in range(kind.pieces)])

    return kind(array, types.int64, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = _address(context, builder, array, args[0], args[1], value)
        for i, piece in enumerate(value.split(builder, args[2])):
            builder.store(piece, builder.gep(start, [_INT(i)]), align=4)

    return types.void(array, types.int64, value), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring a cache line into the second-level cache. Any offset is harmless."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args, Vector(1)), voidptr_t)  # type: ignore[call-arg]
        signature = ir.FunctionType(ir.VoidType(), [voidptr_t, _INT, _INT, _INT])
        reading, level, is_data = _INT(0), _INT(2), _INT(1)
        builder.call(
            get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), [address, reading, level, is_data]
        )

    return types.void(array, types.int64), emit


@intrinsic
def counting(_: Any, lanes: Any) -> Any:
    """0, 1, 2, ..."""
    kind = Vector(lanes.count)
    return kind(lanes), lambda *_: ir.Constant(kind.llvm, [float(lane) for lane in range(kind.count)])


@intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    kind = Vector(lanes.count)
    return kind(lanes), lambda *_: ir.Constant(kind.llvm, None)


@intrinsic
def store_ints(_: Any, array: Any, offset: Any, value: Any) -> Any:
    ints = ir.VectorType(_INT, value.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], value)
        builder.store(builder.fptosi(args[2], ints), builder.bitcast(address, ints.as_pointer()), align=4)

    return types.void(array, types.int64, value), emit


def _llvm_function(name: str) -> Any:
    @intrinsic
    def apply(_: Any, value: Any) -> Any:
        return value(value), lambda _, builder, __, args: _call(builder, name, value, args[0])

    return apply


def _call(builder: Any, name: str, kind: Vector, value: Any) -> Any:
    signature = ir.FunctionType(kind.llvm, [kind.llvm])
    return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32"), [value])


floor, absolute = _llvm_function("floor"), _llvm_function("fabs")


@intrinsic
def whole_and_part(_: Any, fraction: Any, offsets: Any) -> Any:
    """fraction / 2**32 + offsets, as whole numbers and parts of PART_ONE. Integers take the fewest cycles."""
    ints = ir.VectorType(_INT, offsets.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift, mask = _ints([_PART_BITS] * offsets.count), _ints([PART_ONE - 1] * offsets.count)
        scaled = builder.fmul(args[1], ir.Constant(offsets.llvm, [float(PART_ONE)] * offsets.count))
        total = builder.add(
            _splat(builder, builder.lshr(args[0], _INT(32 - _PART_BITS)), ints), builder.fptosi(scaled, ints)
        )
        halves = builder.lshr(total, shift), builder.and_(total, mask)
        return context.make_tuple(
            builder, signature.return_type, [builder.sitofp(half, offsets.llvm) for half in halves]
        )

    return types.UniTuple(offsets, 2)(types.uint32, offsets), emit


@intrinsic
def permute(_: Any, values: Any, positions: Any) -> Any:
    """values[int(positions)]. LLVM makes one instruction of this where the processor has one."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        index = builder.fptosi(args[1], ir.VectorType(_INT, values.count))
        # The fence keeps a load from folding into the permute, which halves its speed on AMD Zen.
        source = _call(builder, "arithmetic.fence", values, args[0])
        result = ir.Constant(values.llvm, None)
        for lane in map(_INT, range(values.count)):
            picked = builder.extract_element(source, builder.extract_element(index, lane))
            result = builder.insert_element(result, picked, lane)
        return result

    return values(values, positions), emit


@intrinsic
def times_i(_: Any, value: Any) -> Any:
    """Multiply by the imaginary unit, reading the lanes as (real, imaginary) pairs."""
    order = [value.count + lane + 1 if lane % 2 == 0 else lane - 1 for lane in range(value.count)]
    return value(value), lambda _, builder, __, args: builder.shuffle_vector(
        args[0], builder.fneg(args[0]), _ints(order)
    )


@intrinsic
def transpose_8x8(_: Any, source: Any, start: Any, stride: Any, out: Any, at: Any, out_stride: Any) -> Any:
    kind = Vector(8)
    # Each round pairs rows a distance apart and swaps that bit of the row with the same bit of the column.
    rounds = {
        bit: [[lane % 8 & ~bit | half * bit | (8 if lane & bit else 0) for lane in range(8)] for half in (0, 1)]
        for bit in (1, 2, 4)
    }

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def row(array_type: Any, array: Any, first: Any, step: Any, index: int) -> Any:
            offset = builder.add(first, builder.mul(step, step.type(index)))
            return _address(context, builder, array_type, array, offset, kind)

        rows = [builder.load(row(source, *args[:3], index), align=4) for index in range(8)]  # type: ignore[call-arg]
        for bit, orders in rounds.items():
            rows = [
                builder.shuffle_vector(rows[i & ~bit], rows[i | bit], _ints(orders[bool(i & bit)])) for i in range(8)
            ]
        for index, values in enumerate(rows):
            builder.store(values, row(out, *args[3:], index), align=4)  # type: ignore[call-arg]

    return types.void(source, types.int64, types.int64, out, types.int64, types.int64), emit


def _lanewise(instruction: Callable[..., Any]) -> Any:
    """An operation on two vectors, or on a vector and a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            lefts, rights = (
                _pieces(context, builder, args[0], left, kind),
                _pieces(context, builder, args[1], right, kind),
            )
            return kind.join(builder, [instruction(builder, *pair) for pair in zip(lefts, rights, strict=True)])

        return kind(left, right), emit

    return apply


minimum = _lanewise(lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))


def _define(symbols: tuple[Any, Any], name: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=_FUSE))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares these two signatures
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for symbol in symbols:
        overload(symbol)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")
