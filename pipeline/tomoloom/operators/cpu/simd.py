"""float32 vectors of any width for numba, which LLVM splits into whatever registers the processor has.

A width travels as a tuple of that length (see `width`), so that it is part of a kernel's type and each
width gets machine code of its own. Offsets count elements and are not checked. Loads, stores and arithmetic
take any width; the other functions take powers of two.

A numba intrinsic is called with the types of its arguments. It returns its signature, and a function `emit` that is
called with the arguments' LLVM values and writes the instructions.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function, pack_array, voidptr_t
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from tomoloom.base.types import FLOAT_BYTES

Lanes = Any  # a vector inside a kernel
Width = tuple[int, ...]


def width(count: int) -> Width:
    return (0,) * count


_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES.split(",") else 8
"""The values in a register: of 512 bits with AVX-512, and otherwise of 256."""
REGISTER = width(LANES)

_PART_BITS = 27  # leaves room for a lane's number in an int32
PART_ONE = 2**_PART_BITS
"""One, in the fractions that `whole_and_part` gives."""

_INT = ir.IntType(32)
_FUSE = ("contract", "nsz")  # LLVM may fuse a multiplication with an addition, but keeps the order of sums


class Vector(types.Type):
    """numba's type for `count` lanes.

    LLVM keeps a vector in registers only if its width is a power of two, so any other is an array of such pieces.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        largest_power_of_two_factor = count & -count
        self.piece = ir.VectorType(ir.FloatType(), largest_power_of_two_factor)
        self.pieces = count // self.piece.count
        self.llvm = self.piece if self.pieces == 1 else ir.ArrayType(self.piece, self.pieces)
        super().__init__(f"Vector{count}")

    def split(self, builder: Any, value: Any) -> list[Any]:
        if self.pieces == 1:
            return [value]
        return [builder.extract_value(value, number) for number in range(self.pieces)]

    def join(self, builder: Any, pieces: list[Any]) -> Any:
        if self.pieces == 1:
            return pieces[0]
        return pack_array(builder, pieces)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def _ints(values: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _splat(builder: Any, number: Any, llvm_type: Any) -> Any:
    """A vector with one number in every lane."""
    empty = ir.Constant(llvm_type, None)
    in_first_lane = builder.insert_element(empty, number, _INT(0))
    return builder.shuffle_vector(in_first_lane, empty, _ints([0] * llvm_type.count))


def _call(builder: Any, name: str, kind: Vector, value: Any) -> Any:
    """Call one of LLVM's own functions from a vector to a vector."""
    signature = ir.FunctionType(kind.llvm, [kind.llvm])
    function = get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32")
    return builder.call(function, [value])


# Memory.


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [offset])


def _piece_addresses(builder: Any, address: Any, kind: Vector) -> list[Any]:
    first = builder.bitcast(address, kind.piece.as_pointer())
    return [builder.gep(first, [_INT(number)]) for number in range(kind.pieces)]


def _load_pieces(builder: Any, address: Any, kind: Vector) -> list[Any]:
    return [builder.load(place, align=FLOAT_BYTES) for place in _piece_addresses(builder, address, kind)]


def _store_pieces(builder: Any, address: Any, kind: Vector, pieces: list[Any]) -> None:
    for piece, place in zip(pieces, _piece_addresses(builder, address, kind), strict=True):
        builder.store(piece, place, align=FLOAT_BYTES)


@intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """array.flat[offset : offset + len(lanes)]"""
    kind = Vector(lanes.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1])
        return kind.join(builder, _load_pieces(builder, address, kind))

    return kind(array, types.int64, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """array.flat[offset : offset + lanes] = value"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1])
        _store_pieces(builder, address, value, value.split(builder, args[2]))

    return types.void(array, types.int64, value), emit


@intrinsic
def accumulate(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """array.flat[offset : offset + lanes] += value"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1])
        pairs = zip(_load_pieces(builder, address, value), value.split(builder, args[2]), strict=True)
        _store_pieces(builder, address, value, [builder.fadd(old, added, flags=_FUSE) for old, added in pairs])

    return types.void(array, types.int64, value), emit


@intrinsic
def store_ints(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Like `store`, into an int32 array."""
    ints = ir.VectorType(_INT, value.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1])
        builder.store(builder.fptosi(args[2], ints), builder.bitcast(address, ints.as_pointer()), align=FLOAT_BYTES)

    return types.void(array, types.int64, value), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring a cache line into the second-level cache. Any offset is harmless."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, args[0], args[1]), voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [voidptr_t, _INT, _INT, _INT])
        function = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading = _INT(0)
        locality = _INT(2)
        is_data = _INT(1)
        builder.call(function, [address, for_reading, locality, is_data])

    return types.void(array, types.int64), emit


@intrinsic
def transpose_8x8(_: Any, source: Any, start: Any, stride: Any, out: Any, out_start: Any, out_stride: Any) -> Any:
    """Copy a square of 8 x 8 values, transposed. Each side gives its first offset and the stride between its rows."""
    kind = Vector(8)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def row_addresses(array_type: Any, array: Any, first: Any, step: Any) -> list[Any]:
            offsets = [builder.add(first, builder.mul(step, step.type(row))) for row in range(8)]
            return [_address(context, builder, array_type, array, offset) for offset in offsets]

        sources = row_addresses(source, args[0], args[1], args[2])
        targets = row_addresses(out, args[3], args[4], args[5])
        rows = [_load_pieces(builder, address, kind)[0] for address in sources]
        # Transposing swaps a value's row number with its column number. Each round swaps one bit of the two.
        for bit in (1, 2, 4):
            rows = [_swap_bit(builder, rows, row, bit) for row in range(8)]
        for address, values in zip(targets, rows, strict=True):
            _store_pieces(builder, address, kind, [values])

    return types.void(source, types.int64, types.int64, out, types.int64, types.int64), emit


def _swap_bit(builder: Any, rows: list[Any], row: int, bit: int) -> Any:
    """One row of the square in which this bit of the row number and of the column number have changed places."""
    order = []
    for column in range(8):
        old_column = (column & ~bit) | (row & bit)
        order.append(8 + old_column if column & bit else old_column)  # lanes from 8 on are the second operand's
    return builder.shuffle_vector(rows[row & ~bit], rows[row | bit], _ints(order))


# Constants.


@intrinsic
def counting(_: Any, lanes: Any) -> Any:
    """0, 1, 2, ..."""
    kind = Vector(lanes.count)
    return kind(lanes), lambda *_: ir.Constant(kind.llvm, [float(lane) for lane in range(kind.count)])


@intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    kind = Vector(lanes.count)
    return kind(lanes), lambda *_: ir.Constant(kind.llvm, None)


# Moving values between lanes.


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
    """Multiply by the imaginary unit, reading the lanes as (real, imaginary) pairs: (a, b) becomes (-b, a)."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        negated = value.count  # the lanes from here on are the second operand's
        order = []
        for real in range(0, value.count, 2):
            order += [negated + real + 1, real]
        return builder.shuffle_vector(args[0], builder.fneg(args[0]), _ints(order))

    return value(value), emit


@intrinsic
def sum_of_lanes(_: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = [builder.extract_element(args[0], _INT(lane)) for lane in range(value.count)]
        return reduce(builder.fadd, lanes)

    return types.float32(value), emit


# Arithmetic, lane by lane.


@intrinsic
def whole_and_part(_: Any, fraction: Any, offsets: Any) -> Any:
    """fraction / 2**32 + offsets, as whole numbers and parts of PART_ONE. Integers take the fewest cycles."""
    lanes = offsets.count
    ints = ir.VectorType(_INT, lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fraction_in_parts = builder.lshr(args[0], _INT(32 - _PART_BITS))
        offsets_in_parts = builder.fmul(args[1], ir.Constant(offsets.llvm, [float(PART_ONE)] * lanes))
        total = builder.add(_splat(builder, fraction_in_parts, ints), builder.fptosi(offsets_in_parts, ints))
        whole = builder.lshr(total, _ints([_PART_BITS] * lanes))
        part = builder.and_(total, _ints([PART_ONE - 1] * lanes))
        as_floats = [builder.sitofp(whole, offsets.llvm), builder.sitofp(part, offsets.llvm)]
        return context.make_tuple(builder, signature.return_type, as_floats)

    return types.UniTuple(offsets, 2)(types.uint32, offsets), emit


def _unary(name: str) -> Any:
    """An intrinsic for one of LLVM's own functions."""

    @intrinsic
    def apply(_: Any, value: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return _call(builder, name, value, args[0])

        return value(value), emit

    return apply


def _binary(instruction: Callable[..., Any]) -> Any:
    """An intrinsic for an operation on two vectors, or on a vector and a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            def pieces(value: Any, value_type: Any) -> list[Any]:
                if isinstance(value_type, Vector):
                    return kind.split(builder, value)
                number = context.cast(builder, value, value_type, types.float32)
                return [_splat(builder, number, kind.piece)] * kind.pieces

            pairs = zip(pieces(args[0], left), pieces(args[1], right), strict=True)
            return kind.join(builder, [instruction(builder, a, b) for a, b in pairs])

        return kind(left, right), emit

    return apply


floor = _unary("floor")
absolute = _unary("fabs")
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _overload_operator(plain: Any, in_place: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    overload(plain)(choose)
    overload(in_place)(choose)


_overload_operator(operator.add, operator.iadd, "fadd")
_overload_operator(operator.sub, operator.isub, "fsub")
_overload_operator(operator.mul, operator.imul, "fmul")
_overload_operator(operator.truediv, operator.itruediv, "fdiv")
