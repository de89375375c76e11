"""Eight numbers at once.

Most nodes hold a few rows, where the compiler will not vectorise and a branch per row costs more
than the sums. So kernels say it themselves, with `Lanes`: a value that behaves like a NumPy array
of eight elements and compiles to whatever vector instructions the processor has. Each function
here is defined by its NumPy body, which runs when the JIT is off, and is followed by the same
operation in LLVM. No operation is fused or reordered, so every processor gives the same bits.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8
Lanes = Any
CAN_COMPRESS = "+avx512vl" in (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """float64 that starts a cache line, so that no block of lanes straddles two."""
    size = math.prod(shape)
    space = np.zeros(size + WIDTH)
    return space[-space.ctypes.data // 8 % WIDTH :][:size].reshape(shape)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


FLOATS, INTEGERS, MASK = LanesType(types.float64), LanesType(types.int32), LanesType(types.boolean)
INT32, INT64 = ir.IntType(32), ir.IntType(64)
POSITIONS = ir.VectorType(INT32, WIDTH)(list(range(WIDTH)))


class Emitter:
    """Writes the LLVM for one call."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.ir, self.arguments = context, builder, arguments
        self.kinds, self.result = signature.args, signature.return_type

    def scalar(self, position: int, dtype: Any = types.int64) -> Any:
        return self.context.cast(self.ir, self.arguments[position], self.kinds[position], dtype)

    def lanes(self, position: int, kind: LanesType) -> Any:
        """The argument as lanes; a plain number fills them all."""
        if isinstance(self.kinds[position], LanesType):
            return self.arguments[position]
        return self.splat(self.scalar(position, kind.dtype))

    def splat(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, WIDTH)(None)
        return self.shuffle(self.ir.insert_element(empty, value, INT32(0)), [0] * WIDTH)

    def call(self, intrinsic: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{intrinsic}")
        return self.ir.call(function, arguments)

    def count(self, mask: Any) -> Any:
        return self.ir.ctpop(self.ir.zext(self.ir.bitcast(mask, ir.IntType(WIDTH)), INT64))

    def shuffle(self, lanes: Any, sources: list[int]) -> Any:
        """Rearrange the lanes; source `WIDTH` is zero."""
        order = ir.VectorType(INT32, WIDTH)(sources)
        return self.ir.shuffle_vector(lanes, lanes.type(None), order)

    def address(self, position: int, index: Any, length: int = WIDTH) -> Any:
        """A pointer to `length` elements of a contiguous array, from flat position `index`."""
        kind = self.kinds[position]
        assert kind.layout == "C"
        array = self.context.make_array(kind)(self.context, self.ir, self.arguments[position])
        if self.context.enable_boundscheck:
            for end in (index, self.ir.add(index, index.type(length - 1))):
                cgutils.do_boundscheck(self.context, self.ir, end, array.nitems)
        return self.ir.gep(array.data, [index])

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        lanes = self.arguments[0]
        for half in (4, 2, 1):
            lanes = combine(lanes, self.shuffle(lanes, [i ^ half for i in range(WIDTH)]))
        return self.ir.extract_element(lanes, INT32(0))

    def extreme(self, comparison: str, one: Any, other: Any) -> Any:
        return self.ir.select(self.compare(comparison, one, other), one, other)

    def compare(self, comparison: str, one: Any, other: Any) -> Any:
        whole = isinstance(one.type.element, ir.IntType)
        return (self.ir.icmp_signed if whole else self.ir.fcmp_ordered)(comparison, one, other)


def compiles(function: Any, typer: Callable[..., Any], *patterns: tuple[Any, ...]) -> Any:
    """Register `emit` as the machine code of `function`, whose result type `typer` gives."""

    def register(emit: Callable[[Emitter], Any]) -> None:
        type_callable(function)(lambda context: typer)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lambda *call: emit(Emitter(*call)))

    return register


def lanes_among(one: Any, other: Any) -> Any:
    return next((kind for kind in (one, other) if isinstance(kind, LanesType)), None)


def define_operator(function: Any, float_name: str, integer_name: str) -> None:
    comparison = float_name.startswith(("<", "=", ">"))

    def typer(one: Any, other: Any) -> Any:
        kind = lanes_among(one, other)
        return MASK if kind and comparison else kind

    operands = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]

    @compiles(function, typer, *operands)
    def _(emit: Emitter) -> Any:
        kind = lanes_among(*emit.kinds)
        one, other = emit.lanes(0, kind), emit.lanes(1, kind)
        if comparison:
            return emit.compare(float_name, one, other)
        return getattr(emit.ir, float_name if kind == FLOATS else integer_name)(one, other)


define_operator(operator.add, "fadd", "add")
define_operator(operator.sub, "fsub", "sub")
define_operator(operator.mul, "fmul", "mul")
define_operator(operator.truediv, "fdiv", "")
define_operator(operator.rshift, "", "ashr")
define_operator(operator.xor, "", "xor")
define_operator(operator.and_, "", "and_")
for symbol, name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq"}.items():
    define_operator(getattr(operator, name), symbol, symbol)


def fill(value: float) -> Lanes:
    """The value in every lane, as float64 or int32."""
    return np.full(WIDTH, value)


@compiles(fill, lambda value: FLOATS if isinstance(value, types.Float) else INTEGERS)
def _(emit: Emitter) -> Any:
    return emit.lanes(0, emit.result)


def positions() -> Lanes:
    return np.arange(WIDTH)


@compiles(positions, lambda: INTEGERS)
def _(emit: Emitter) -> Any:
    return POSITIONS


def load(array: np.ndarray, start: int) -> Lanes:
    """Eight elements of a float64 or int32 array, from flat position `start`."""
    return array.reshape(-1)[start + np.arange(WIDTH)]


@compiles(load, lambda array, start: LanesType(array.dtype))
def _(emit: Emitter) -> Any:
    pointer = emit.context.get_value_type(emit.result).as_pointer()
    return emit.ir.load(emit.ir.bitcast(emit.address(0, emit.scalar(1)), pointer), align=4)


def store(array: np.ndarray, start: int, lanes: Lanes) -> None:
    array.reshape(-1)[start + np.arange(WIDTH)] = lanes


@compiles(store, lambda array, start, lanes: types.none if lanes.dtype == array.dtype else None)
def _(emit: Emitter) -> Any:
    lanes = emit.arguments[2]
    pointer = emit.ir.bitcast(emit.address(0, emit.scalar(1)), lanes.type.as_pointer())
    emit.ir.store(lanes, pointer, align=4)
    return emit.context.get_dummy_value()


def store_chosen(array: np.ndarray, start: int, lanes: Lanes, mask: Lanes) -> None:
    """Store only the chosen lanes, side by side. It is slow unless `CAN_COMPRESS`."""
    array[start + np.arange(mask.sum())] = lanes[mask]


@compiles(store_chosen, lambda array, start, lanes, mask: types.none)
def _(emit: Emitter) -> Any:
    lanes, mask = emit.arguments[2:]
    name, rest = "v8f64" if emit.kinds[2] == FLOATS else "v8i32", lanes.type(ir.Undefined)
    packed = emit.call(f"experimental.vector.compress.{name}", lanes.type, lanes, mask, rest)
    filled = emit.compare("<", POSITIONS, emit.splat(emit.ir.trunc(emit.count(mask), INT32)))
    pointer = emit.ir.bitcast(emit.address(0, emit.scalar(1)), lanes.type.as_pointer())
    emit.call(f"masked.store.{name}.p0", ir.VoidType(), packed, pointer, INT32(4), filled)
    return emit.context.get_dummy_value()


def gather(
    source: np.ndarray,
    stride: int,
    indexes: np.ndarray,
    start: int,
    table: np.ndarray | None = None,
) -> Lanes:
    """From a uint16 array, the elements at `stride * index` for eight int32 indexes.

    With a uint16 table, the table's entries for those elements.
    """
    elements = source[stride * load(indexes, start).astype(np.int64)]
    return (elements if table is None else table[elements]).astype(np.int32)


@compiles(gather, lambda source, stride, indexes, start, table=None: INTEGERS)
def _(emit: Emitter) -> Any:
    stride, indexes = emit.scalar(1), emit.address(2, emit.scalar(3))
    lanes = ir.VectorType(ir.IntType(16), WIDTH)(None)
    for lane in range(WIDTH):
        index = emit.ir.sext(emit.ir.load(emit.ir.gep(indexes, [INT32(lane)])), stride.type)
        element = emit.ir.load(emit.address(0, emit.ir.mul(stride, index), 1))
        if len(emit.arguments) > 4:
            element = emit.ir.load(emit.address(4, emit.ir.zext(element, stride.type), 1))
        lanes = emit.ir.insert_element(lanes, element, INT32(lane))
    return emit.ir.zext(lanes, ir.VectorType(INT32, WIDTH))


def where(mask: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(mask, chosen, otherwise)


@compiles(where, lambda mask, chosen, otherwise: lanes_among(chosen, otherwise))
def _(emit: Emitter) -> Any:
    return emit.ir.select(emit.arguments[0], emit.lanes(1, emit.result), emit.lanes(2, emit.result))


def count(mask: Lanes) -> int:
    return int(mask.sum())


@compiles(count, lambda mask: types.int64)
def _(emit: Emitter) -> Any:
    return emit.count(emit.arguments[0])


def total(lanes: Lanes) -> float:
    for half in (4, 2, 1):
        lanes = lanes[:half] + lanes[half:]
    return lanes[0]


@compiles(total, lambda lanes: types.float64)
def _(emit: Emitter) -> Any:
    return emit.fold(emit.ir.fadd)


def largest(lanes: Lanes) -> Any:
    return lanes.max().item()


@compiles(largest, lambda lanes: lanes.dtype)
def _(emit: Emitter) -> Any:
    return emit.fold(lambda one, other: emit.extreme(">", one, other))


def smallest(lanes: Lanes) -> Any:
    return lanes.min().item()


@compiles(smallest, lambda lanes: lanes.dtype)
def _(emit: Emitter) -> Any:
    return emit.fold(lambda one, other: emit.extreme("<", one, other))


def sum_before(lanes: Lanes) -> Lanes:
    """In each lane, the sum of the lanes before it."""
    lanes = np.append(0.0, lanes[:-1])
    for step in (1, 2, 4):
        lanes = lanes + np.append(np.zeros(step), lanes[:-step])
    return lanes


@compiles(sum_before, lambda lanes: FLOATS)
def _(emit: Emitter) -> Any:
    def moved(lanes: Any, step: int) -> Any:
        return emit.shuffle(lanes, [WIDTH] * step + list(range(WIDTH - step)))

    lanes = moved(emit.arguments[0], 1)
    for step in (1, 2, 4):
        lanes = emit.ir.fadd(lanes, moved(lanes, step))
    return lanes


HALF_ROOT_BITS = int(np.float64(0.5**0.5).view(np.int64))


def split_exponent(lanes: Lanes) -> tuple[Lanes, Lanes]:
    """Write positive numbers as `mantissa * 2**exponent`, the mantissa within a root 2 of 1."""
    bits = lanes.view(np.int64)
    exponent = (bits - HALF_ROOT_BITS) >> 52
    return (bits - (exponent << 52)).view(np.float64), exponent.astype(np.float64)


@compiles(split_exponent, lambda lanes: types.UniTuple(FLOATS, 2))
def _(emit: Emitter) -> Any:
    floats, wide = emit.arguments[0].type, ir.VectorType(INT64, WIDTH)
    bits, shift = emit.ir.bitcast(emit.arguments[0], wide), wide([52] * WIDTH)
    exponent = emit.ir.ashr(emit.ir.sub(bits, wide([HALF_ROOT_BITS] * WIDTH)), shift)
    mantissa = emit.ir.bitcast(emit.ir.sub(bits, emit.ir.shl(exponent, shift)), floats)
    return emit.context.make_tuple(
        emit.ir, emit.result, [mantissa, emit.ir.sitofp(exponent, floats)]
    )
