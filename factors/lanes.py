"""Short vectors of float64 for Numba, with one stock in each lane.

LLVM splits a vector into whatever registers the processor has (AVX-512, AVX2, SSE2 or NEON), so the same code runs
everywhere. Lanes never mix: a stock's result does not depend on its neighbours. Offsets are not checked.

Vectors take ``+ - * /`` and comparisons, with one another or with a number. A comparison gives 1 or 0 in each lane.

The functions marked ``@instruction`` are Numba intrinsics, and can be called only from compiled code. Numba calls
each with its typing context, `_`, which callers leave out, and with the types of the arguments. It returns its
signature, written ``result_type(*argument_types)``, and a function that emits its LLVM code. In that code a vector is
an array of rows, each of 8 lanes.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 8
ROW = ir.VectorType(ir.DoubleType(), WIDTH)
_FLOAT_BYTES = 8
_HUGE_PAGE_BYTES = 2**21
_FEWEST_HUGE_PAGES = 4
"""A smaller array would waste too large a share of its last page."""
_CACHE_LINE_BYTES = 64


class Vector(types.Type):
    """The Numba type of `rows` times 8 floats held in registers."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        super().__init__(name=f"float64x{WIDTH}x{rows}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        # Not one long vector: LLVM takes one apart into scalars unless its length is a power of two.
        super().__init__(manager, vector, ir.ArrayType(ROW, vector.rows))  # type: ignore[no-untyped-call]


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic that sees constant arguments as such. Callers leave out the `definition`'s first parameter."""
    return cast("Callable[..., Any]", intrinsic(prefer_literal=True)(definition))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any, rows: int) -> list[Any]:
    """The addresses of `rows` consecutive rows. The first two `arguments` are an array and an offset in it."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.bitcast(builder.gep(array.data, [offset]), ROW.as_pointer())
    return [builder.gep(first, [offset.type(row)]) for row in range(rows)]


def _rows(builder: Any, vectors: Any) -> Any:
    """Row by row, the parts of some vectors of one size."""
    return zip(*(cgutils.unpack_tuple(builder, vector) for vector in vectors), strict=True)


@instruction
def load(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """``array[offset : offset + size]``, where `size` is a constant multiple of 8."""
    vector = Vector(size.literal_value // WIDTH)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments, vector.rows)
        return cgutils.pack_array(builder, [builder.load(address, align=_FLOAT_BYTES) for address in addresses])

    return vector(array, offset, size), generate


@instruction
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """``array[offset : offset + len(vector)] = vector``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for row, address in enumerate(_addresses(context, builder, signature, arguments, vector.rows)):
            builder.store(builder.extract_value(arguments[2], row), address, align=_FLOAT_BYTES)

    return types.void(array, offset, vector), generate


@instruction
def prefetch(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """Start to bring ``array[offset : offset + size]`` into the cache. Past the array's end it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flag = ir.IntType(32)
        for_reading_data_into_level_two = [flag(0), flag(2), flag(1)]
        kind = ir.FunctionType(ir.VoidType(), [ROW.as_pointer(), flag, flag, flag])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for address in _addresses(context, builder, signature, arguments, size.literal_value // WIDTH):
            builder.call(fetch, [address, *for_reading_data_into_level_two])

    return types.void(array, offset, size), generate


@instruction
def multiply(_: Any, a: Any, b: Any) -> Any:
    """``a * b``."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [builder.fmul(*row) for row in _rows(builder, arguments)])

    return a(a, b), generate


def write_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Have a `builder` emit ``a * b + c`` for three rows, fused where the processor can."""
    kind = ir.FunctionType(ROW, [ROW] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64")
    return builder.call(fused, [a, b, c])


@instruction
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where the processor can."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [write_multiply_add(builder, *row) for row in _rows(builder, arguments)])

    return a(a, b, c), generate


@instruction
def cumulative_sums(_: Any, start: Any, tile: Any) -> Any:
    """A cumulative sum: ``[start, start + t0, start + t0 + t1, ...]``, joined into one vector.

    t0, t1, ... are the consecutive parts of `tile`, each as long as `start`.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums = cgutils.unpack_tuple(builder, arguments[0])
        for row in cgutils.unpack_tuple(builder, arguments[1]):
            sums.append(builder.fadd(sums[-start.rows], row))
        return cgutils.pack_array(builder, sums)

    result = Vector(start.rows + tile.rows)
    return result(start, tile), generate


@instruction
def last_floats(_: Any, vector: Any, size: Any) -> Any:
    """``vector[-size:]``, where `size` is a constant multiple of 8."""
    result = Vector(size.literal_value // WIDTH)

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, cgutils.unpack_tuple(builder, arguments[0])[-result.rows :])

    return result(vector, size), generate


def _operands(context: Any, builder: Any, kinds: Any, values: Any, rows: int) -> Any:
    """Row by row, the parts of some vectors. A number stands for a vector that repeats it."""

    def rows_of(value: Any, kind: Any) -> Any:
        if isinstance(kind, Vector):
            return cgutils.unpack_tuple(builder, value)
        number = context.cast(builder, value, kind, types.float64)
        row = ir.Constant(ROW, ir.Undefined)
        for lane in range(WIDTH):
            row = builder.insert_element(row, number, ir.IntType(32)(lane))
        return [row] * rows

    parts = [rows_of(value, kind) for value, kind in zip(values, kinds, strict=True)]
    return zip(*parts, strict=True)


def _lane_by_lane(of_rows: Callable[..., Any], context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit ``of_rows(builder, *operands)`` for each row. Its operands are as many of the `arguments` as it takes."""
    count = of_rows.__code__.co_argcount - 1
    rows = _operands(context, builder, signature.args[:count], arguments[:count], signature.return_type.rows)
    return cgutils.pack_array(builder, [of_rows(builder, *row) for row in rows])


@instruction
def repeat(_: Any, number: Any, size: Any) -> Any:
    """A vector that has `number` in each of its lanes. Their count, `size`, is a constant multiple of 8."""
    vector = Vector(size.literal_value // WIDTH)
    return vector(number, size), partial(_lane_by_lane, lambda _, row: row)


@instruction
def choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `condition` is not 0, and `no` in the others."""

    def of_rows(builder: Any, test: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", test, ROW([0.0] * WIDTH)), first, second)

    return condition(condition, yes, no), partial(_lane_by_lane, of_rows)


@instruction
def root(_: Any, vector: Any) -> Any:
    """The square root of each lane of `vector`."""

    def of_rows(builder: Any, row: Any) -> Any:
        kind = ir.FunctionType(ROW, [ROW])
        square_root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64")
        return builder.call(square_root, [row])

    return vector(vector), partial(_lane_by_lane, of_rows)


@instruction
def anywhere(_: Any, condition: Any) -> Any:
    """Whether any lane of `condition` is not 0."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        none = ir.IntType(WIDTH)(0)
        bits = none
        for row in cgutils.unpack_tuple(builder, arguments[0]):
            is_set = builder.fcmp_ordered("!=", row, ROW([0.0] * WIDTH))
            bits = builder.or_(bits, builder.bitcast(is_set, none.type))
        return builder.icmp_unsigned("!=", bits, none)

    return types.boolean(condition), generate


@instruction
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an `address` with a tuple of `arguments`. An array is passed as its first element's."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        passed = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            is_array = isinstance(kind, types.Array)
            passed.append(context.make_array(kind)(context, builder, value).data if is_array else value)
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), passed)

    return types.void(address, arguments), generate


def _result_type(left: Any, right: Any) -> Vector | None:
    """The type that an operator gives. None leaves operands that are not vectors to Numba's own rules."""
    for operand in (left, right):
        if isinstance(operand, Vector):
            return operand
    return None


def _define(symbol: Any, of_rows: Callable[[Any, Any, Any], Any]) -> None:
    """Teach Numba an operator between two vectors, or between a vector and a number."""
    type_callable(symbol)(lambda _context: _result_type)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(partial(_lane_by_lane, of_rows))


def _compared(sign: str) -> Callable[[Any, Any, Any], Any]:
    one = ROW([1.0] * WIDTH)
    zero = ROW([0.0] * WIDTH)
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), one, zero)


_ARITHMETIC = {
    "add": lambda builder, a, b: builder.fadd(a, b),
    "sub": lambda builder, a, b: builder.fsub(a, b),
    "mul": lambda builder, a, b: builder.fmul(a, b),
    "truediv": lambda builder, a, b: builder.fdiv(a, b),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

for _name, _of_rows in _ARITHMETIC.items():
    _define(getattr(operator, _name), _of_rows)
    _define(getattr(operator, f"i{_name}"), _of_rows)  # The form in place, such as +=.
for _name, _sign in _COMPARISONS.items():
    _define(getattr(operator, _name), _compared(_sign))


def aligned(*shape: int) -> NDArray[np.float64]:
    """Zeros of some `shape` that start on a cache line. A vector that straddles two takes twice as long to load."""
    buffer = np.zeros(math.prod(shape) + WIDTH)
    return _from_next_multiple(buffer, _CACHE_LINE_BYTES, shape)


def on_huge_pages(*shape: int) -> NDArray[np.float64]:
    """As ``np.empty`` of a `shape`. A large array starts on a huge page, so that no end of it takes small ones.

    Each small page costs a fault of its own when it is first written to.
    """
    size = math.prod(shape)
    page = _HUGE_PAGE_BYTES // _FLOAT_BYTES
    if size < _FEWEST_HUGE_PAGES * page:
        return np.empty(shape)
    return _from_next_multiple(np.empty(size + 2 * page), _HUGE_PAGE_BYTES, shape)


def _from_next_multiple(buffer: NDArray[np.float64], boundary: int, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """An array of some `shape` within a `buffer`, whose address is a multiple of `boundary`."""
    skip = -buffer.ctypes.data % boundary // _FLOAT_BYTES
    return buffer[skip : skip + math.prod(shape)].reshape(shape)
