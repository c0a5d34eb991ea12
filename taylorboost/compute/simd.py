"""Short vectors for numba kernels: one value holds several lanes, and operators act on all.

LLVM maps them to whatever the processor has (SSE, AVX, NEON). They state what its automatic
vectoriser cannot find, such as "run these 32 windows until the last one is rejected".

The functions here exist only inside compiled code. A scalar beside a vector takes the vector's
type, integers wrap around, and a position counts elements from the start of a contiguous array.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

_INDEX = ir.IntType(32)


Vector = Any
"""For annotations: a value whose numba type is `SimdType`."""


class SimdType(types.Type):
    """The numba type of `count` numbers or truth values."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"SimdType({dtype}x{count})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return getattr(self.dtype, "signed", False)


@register_model(SimdType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: SimdType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class Emitter:
    """What an operation needs to write its LLVM instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.result = signature.args, signature.return_type
        self.result_type = context.get_value_type(self.result)

    def shuffle(self, first: Any, picks: Iterable[int], second: Any = None) -> Any:
        order = list(picks)
        mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
        return self.builder.shuffle_vector(first, second or ir.Constant(first.type, None), mask)

    def spread(self, value: Any, kind: Any, like: SimdType) -> Any:
        if isinstance(kind, SimdType):
            return value
        scalar = self.context.cast(self.builder, value, kind, like.dtype)
        empty = ir.Constant(self.context.get_value_type(like), None)
        return self.shuffle(self.builder.insert_element(empty, scalar, _INDEX(0)), [0] * like.count)

    def intrinsic(self, name: str, *values: Any) -> Any:
        vector = values[0].type
        element = vector.element.intrinsic_name
        kind = ir.FunctionType(vector, [value.type for value in values])
        full_name = f"llvm.{name}.v{vector.count}{element}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, full_name)
        return self.builder.call(function, values)

    def address(self, array: Any, position: Any, lanes: SimdType) -> Any:
        view = self.context.make_array(self.types[0])(self.context, self.builder, array)
        kind = types.unliteral(self.types[1])  # a constant's type would undo an offset added to it
        start = self.context.cast(self.builder, position, kind, types.intp)
        if self.context.enable_boundscheck:
            for index in (start, self.builder.add(start, start.type(lanes.count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, view.nitems)
        pointer = self.context.get_value_type(lanes).as_pointer()
        return self.builder.bitcast(self.builder.gep(view.data, [start]), pointer)

    def add(self, first: Any, second: Any) -> Any:
        return (self.builder.fadd if self.types[0].is_float else self.builder.add)(first, second)


def _register(name: Any, typer: Any, emit: Any, *patterns: tuple[Any, ...]) -> None:
    class Template(templates.AbstractTemplate):
        key = name
        prefer_literal = True

        def generic(self, args: Any, _: Any) -> Any:
            for pattern in patterns:
                if len(args) == len(pattern) and all(map(isinstance, args, pattern)):
                    result = typer(*args)
                    return result and templates.signature(result, *args)
            return None

    templates.infer_global(name, types.Function(Template))
    for pattern in patterns:
        lower_builtin(name, *pattern)(
            lambda context, builder, signature, args: emit(
                Emitter(context, builder, signature), *args
            )
        )


def operation(typer: Any, *pattern: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make the decorated emitter callable from kernels, under its own name."""

    def register(emit: Callable[..., Any]) -> Any:
        _register(emit, typer, emit, pattern)
        return emit

    return register


def _same(first: SimdType, *_: Any) -> SimdType:
    return first


def _common(*kinds: Any) -> SimdType | None:
    vectors = {kind for kind in kinds if isinstance(kind, SimdType)}
    return vectors.pop() if len(vectors) == 1 else None


def _binary(name: Any, emit: Any, compares: bool = False) -> None:
    def typer(first: Any, second: Any) -> SimdType | None:
        lanes = _common(first, second)
        return SimdType(types.boolean, lanes.count) if lanes and compares else lanes

    def spread_and_emit(e: Emitter, *values: Any) -> Any:
        lanes = _common(*e.types)
        assert lanes is not None
        return emit(e.builder, lanes, *(e.spread(v, t, lanes) for v, t in zip(values, e.types)))

    patterns = (SimdType, SimdType), (SimdType, types.Number), (types.Number, SimdType)
    _register(name, typer, spread_and_emit, *patterns)


def _instruction(floating: str, signed: str, unsigned: str, *leading: str) -> Any:
    def emit(builder: Any, lanes: SimdType, first: Any, second: Any) -> Any:
        name = floating if lanes.is_float else signed if lanes.is_signed else unsigned
        return getattr(builder, name)(*leading, first, second)

    return emit


def _comparison(symbol: str) -> Any:
    return _instruction("fcmp_ordered", "icmp_signed", "icmp_unsigned", symbol)


def _extreme(symbol: str) -> Any:
    def emit(builder: Any, lanes: SimdType, first: Any, second: Any) -> Any:
        return builder.select(_comparison(symbol)(builder, lanes, first, second), first, second)

    return emit


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "sdiv", "udiv"),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _binary(getattr(operator, _form), _instruction(*_instructions))
for _name, _symbol in {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "eq": "=="}.items():
    _binary(getattr(operator, _name), _comparison(_symbol), compares=True)


def maximum(first: Any, second: Any) -> Any:
    """The larger of two, lane by lane; the second where either is NaN."""


def minimum(first: Any, second: Any) -> Any:
    """The smaller of two, lane by lane; the second where either is NaN."""


_binary(maximum, _extreme(">"))
_binary(minimum, _extreme("<"))


_from_array = operation(
    lambda array, _, count: (
        SimdType(array.dtype, count.literal_value) if array.is_c_contig else None
    ),
    types.Array,
    types.Integer,
    types.IntegerLiteral,
)


@operation(lambda array: array.copy(ndim=1) if array.is_c_contig else None, types.Array)
def flat(e: Emitter, array: Any) -> Any:
    """As `ravel`, which in numba compiles a copying path too."""
    old = e.context.make_array(e.types[0])(e.context, e.builder, array)
    new = e.context.make_array(e.result)(e.context, e.builder)
    layout = {"shape": [old.nitems], "strides": [old.itemsize], "itemsize": old.itemsize}
    e.context.populate_array(new, data=old.data, meminfo=old.meminfo, **layout)
    return new._getvalue()


@operation(lambda array, _: array.dtype if array.is_c_contig else None, types.Array, types.Integer)
def item(e: Emitter, array: Any, position: Any) -> Any:
    """As `array.item(position)`, without the test for a negative index."""
    one = e.builder.load(e.address(array, position, SimdType(e.result, 1)), align=1)
    return e.builder.extract_element(one, _INDEX(0))


@_from_array
def repeat(e: Emitter, array: Any, position: Any, count: Any) -> Any:
    """One element of an array in each of `count` lanes."""
    one = e.builder.load(e.address(array, position, SimdType(e.result.dtype, 1)), align=1)
    return e.shuffle(one, [0] * e.result.count)


@_from_array
def load(e: Emitter, array: Any, position: Any, count: Any) -> Any:
    """`count` neighbours from an array; `count` is a constant."""
    return e.builder.load(e.address(array, position, e.result), align=1)


@operation(
    lambda array, _, like: SimdType(array.dtype, like.count) if array.is_c_contig else None,
    types.Array,
    types.Integer,
    SimdType,
)
def load_like(e: Emitter, array: Any, position: Any, like: Any) -> Any:
    """As `load`, with as many lanes as another vector has."""
    return load(e, array, position, None)


@operation(
    lambda array, _, lanes: (
        types.none if array.is_c_contig and array.dtype == lanes.dtype else None
    ),
    types.Array,
    types.Integer,
    SimdType,
)
def store(e: Emitter, array: Any, position: Any, lanes: Any) -> Any:
    e.builder.store(lanes, e.address(array, position, e.types[2]), align=1)
    return e.context.get_dummy_value()


@operation(
    lambda value, count: SimdType(types.unliteral(value), count.literal_value),
    types.Number,
    types.IntegerLiteral,
)
def full(e: Emitter, value: Any, count: Any) -> Any:
    """A number in each of `count` lanes."""
    return e.spread(value, e.types[0], e.result)


@operation(lambda values: SimdType(values.dtype, values.count), types.UniTuple)
def of(e: Emitter, values: Any) -> Any:
    """A tuple's numbers, one in each lane."""
    lanes = ir.Constant(e.result_type, None)
    for i in range(e.result.count):
        lanes = e.builder.insert_element(lanes, e.builder.extract_value(values, i), _INDEX(i))
    return lanes


@operation(lambda count: SimdType(types.float32, count.literal_value), types.IntegerLiteral)
def arange(e: Emitter, count: Any) -> Any:
    return ir.Constant(e.result_type, [float(i) for i in range(e.result.count)])


@operation(
    lambda array, _, offsets: SimdType(types.uint64, offsets.count) if array.is_c_contig else None,
    types.Array,
    types.Integer,
    SimdType,
)
def gather_words(e: Emitter, array: Any, position: Any, offsets: Any) -> Any:
    """From an array of bytes, the eight at each `position + offsets[lane]`."""
    words = ir.Constant(e.result_type, None)
    for i in map(_INDEX, range(e.result.count)):
        offset = e.builder.zext(e.builder.extract_element(offsets, i), position.type)
        pointer = e.address(array, e.builder.add(position, offset), SimdType(types.uint8, 8))
        word = e.builder.load(e.builder.bitcast(pointer, ir.IntType(64).as_pointer()), align=1)
        words = e.builder.insert_element(words, word, i)
    return words


@operation(lambda lanes, to: SimdType(to.dtype, lanes.count), SimdType, types.NumberClass)
def cast(e: Emitter, lanes: Any, to: Any) -> Any:
    """Convert each lane, as `astype` does."""
    old, new = e.types[0], e.result
    widens = new.dtype.bitwidth > getattr(old.dtype, "bitwidth", 1)
    if lanes.type == e.result_type:
        return lanes
    if old.is_float and new.is_float:
        name = "fpext" if widens else "fptrunc"
    elif old.is_float:
        name = "fptosi"
    elif new.is_float:
        name = "sitofp" if old.is_signed else "uitofp"
    else:
        name = "trunc" if not widens else "sext" if old.is_signed else "zext"
    return getattr(e.builder, name)(lanes, e.result_type)


@operation(
    lambda lanes, to: SimdType(to.dtype, lanes.count * lanes.dtype.bitwidth // to.dtype.bitwidth),
    SimdType,
    types.NumberClass,
)
def reinterpret(e: Emitter, lanes: Any, to: Any) -> Any:
    """The same bits as another type, as `ndarray.view` does."""
    return e.builder.bitcast(lanes, e.result_type)


@operation(lambda _, *choices: _common(*choices), types.Type, types.Type, types.Type)
def where(e: Emitter, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, or all by one truth value. One of the choices may be a scalar."""
    choices = (e.spread(v, t, e.result) for v, t in zip((if_true, if_false), e.types[1:]))
    return e.builder.select(mask, *choices)


@operation(lambda mask: types.int64, SimdType)
def bits(e: Emitter, mask: Any) -> Any:
    """Truth values as the bits of an integer, the first lane lowest."""
    packed = e.builder.bitcast(mask, ir.IntType(mask.type.count))
    return e.builder.zext(packed, e.result_type)


@operation(lambda mask: types.int64, SimdType)
def count(e: Emitter, mask: Any) -> Any:
    """How many lanes are true."""
    return e.builder.ctpop(bits(e, mask))


@operation(lambda number: number, types.Integer)
def lowest_bit(e: Emitter, number: Any) -> Any:
    """The first true lane in what `bits` returned."""
    return e.builder.cttz(number, ir.IntType(1)(0))


@operation(_same, SimdType)
def absolute(e: Emitter, lanes: Any) -> Any:
    return e.intrinsic("fabs", lanes)


@operation(_same, SimdType)
def sqrt(e: Emitter, lanes: Any) -> Any:
    return e.intrinsic("sqrt", lanes)


@operation(_same, SimdType)
def rint(e: Emitter, lanes: Any) -> Any:
    return e.intrinsic("rint", lanes)


@operation(_same, SimdType, SimdType, SimdType)
def multiply_add(e: Emitter, first: Any, second: Any, third: Any) -> Any:
    """first · second + third, fused where the processor can."""
    return e.intrinsic("fmuladd", first, second, third)


@operation(
    lambda lanes, start, step: SimdType(lanes.dtype, lanes.count // step.literal_value),
    SimdType,
    types.IntegerLiteral,
    types.IntegerLiteral,
)
def every(e: Emitter, lanes: Any, start: Any, step: Any) -> Any:
    """`lanes[start::step]`, with constants."""
    first, stride = (kind.literal_value for kind in e.types[1:])
    return e.shuffle(lanes, range(first, lanes.type.count, stride))


@operation(lambda lanes: SimdType(lanes.dtype, lanes.count // 2), SimdType)
def first_half(e: Emitter, lanes: Any) -> Any:
    return e.shuffle(lanes, range(e.result.count))


@operation(lambda first, _: SimdType(first.dtype, 2 * first.count), SimdType, SimdType)
def join(e: Emitter, first: Any, second: Any) -> Any:
    return e.shuffle(first, range(e.result.count), second)


@operation(lambda first, _: SimdType(first.dtype, 2 * first.count), SimdType, SimdType)
def zipped(e: Emitter, first: Any, second: Any) -> Any:
    """The lanes of both, by turns."""
    half = first.type.count
    return e.shuffle(first, (i // 2 + i % 2 * half for i in range(2 * half)), second)


@operation(
    lambda array, *rest: (
        types.none if array.is_c_contig and array.dtype == rest[-1].dtype else None
    ),
    types.Array,
    types.Integer,
    types.IntegerLiteral,
    types.IntegerLiteral,
    SimdType,
)
def scatter(e: Emitter, array: Any, position: Any, stride: Any, run: Any, lanes: Any) -> Any:
    """Store each `run` lanes `stride` further on than the last; both are constants."""
    step, length = (kind.literal_value for kind in e.types[2:4])
    for k in range(lanes.type.count // length):
        start = e.builder.add(position, position.type(k * step))
        pointer = e.address(array, start, SimdType(e.types[4].dtype, length))
        e.builder.store(e.shuffle(lanes, range(k * length, (k + 1) * length)), pointer, align=1)
    return e.context.get_dummy_value()


@operation(lambda lanes, _: lanes.dtype, SimdType, types.Integer)
def lane(e: Emitter, lanes: Any, index: Any) -> Any:
    return e.builder.extract_element(lanes, index)


@operation(_same, SimdType, SimdType)
def shifted(e: Emitter, lanes: Any, before: Any) -> Any:
    """Each lane's predecessor, which for the first is the last lane of `before`."""
    return e.shuffle(before, range(e.result.count - 1, 2 * e.result.count - 1), lanes)


@operation(_same, SimdType)
def running_sum(e: Emitter, lanes: Any) -> Any:
    """As `cumsum`."""
    count, shift = lanes.type.count, 1
    while shift < count:
        moved = e.shuffle(lanes, [i - shift if i >= shift else count for i in range(count)])
        lanes, shift = e.add(lanes, moved), 2 * shift
    return lanes


def _fold(e: Emitter, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := lanes.type.count // 2) > 0:
        lanes = combine(e.shuffle(lanes, range(half)), e.shuffle(lanes, range(half, 2 * half)))
    return e.builder.extract_element(lanes, _INDEX(0))


@operation(lambda lanes: lanes.dtype, SimdType)
def total(e: Emitter, lanes: Any) -> Any:
    """The sum of the lanes, which number a power of two."""
    return _fold(e, lanes, e.add)


@operation(lambda lanes: lanes.dtype, SimdType)
def largest(e: Emitter, lanes: Any) -> Any:
    return _fold(e, lanes, lambda *pair: _extreme(">")(e.builder, e.types[0], *pair))
