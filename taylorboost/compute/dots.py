"""Dot products on short vectors, in the four number formats that networks run in.

Processors multiply small numbers in groups that fill a 32-bit *word*, and add each group's
products to one 32-bit sum. The smaller the numbers, the more products a step yields:

| array type | holds                                   | numbers in a word | sums    |
| ---------- | --------------------------------------- | ----------------- | ------- |
| uint8      | bytes, to be multiplied by int8 weights | 4                 | int32   |
| int16      | integers                                | 2                 | int32   |
| uint16     | bfloat16: the upper half of a float32   | 2                 | float32 |
| float32    | floats                                  | 1                 | float32 |

The operations take the format from the array, so one kernel serves all four. Every format works on
every processor, but bytes and bfloat16 are fast only where it has instructions for them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen

from taylorboost.compute import simd
from taylorboost.compute.simd import Emitter, SimdType, operation

WORD_BYTES = 4
BFLOAT16 = np.uint16

_FEATURES = (numba.config.CPU_FEATURES or codegen.get_host_cpu_features()).split(",")  # type: ignore[attr-defined]
REGISTER_WORDS = 16 if "+avx512bw" in _FEATURES else 8
"""The words in one of the processor's vector registers."""
HAS_BYTE_PRODUCTS = ("+avx512vnni" if REGISTER_WORDS == 16 else "+avxvnni") in _FEATURES
HAS_BFLOAT16_PRODUCTS = REGISTER_WORDS == 16 and "+avx512bf16" in _FEATURES
TILE = 8 if REGISTER_WORDS == 16 else 5
BLOCK = 2 * REGISTER_WORDS
"""A *tile* is `TILE` vectors of `BLOCK` sums: as many as the registers hold beside the factors."""

_WORD = ir.IntType(32)
_HALF_WORD_BITS = 16


def numbers_in_word(dtype: Any) -> int:
    return WORD_BYTES // np.dtype(dtype).itemsize


def _words_of(array: Any, count: int) -> SimdType:
    """The type of `count` words of an array."""
    return SimdType(array.dtype, count * _WORD.width // array.dtype.bitwidth)


def _constant(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


@operation(lambda _: types.int64, types.Array)
def word_length(e: Emitter, array: Any) -> Any:
    """As `numbers_in_word`, but a constant for the compiler."""
    return e.result_type(_words_of(e.types[0], 1).count)


@operation(lambda array, _: _words_of(array, BLOCK), types.Array, types.Integer)
def load_block(e: Emitter, array: Any, position: Any) -> Any:
    """`BLOCK` neighbouring words. The position counts numbers, not words."""
    return simd.load(e, array, position, None)


@operation(lambda array, *_: _words_of(array, BLOCK), types.Array, types.Integer, types.Integer)
def load_interleaved(e: Emitter, array: Any, position: Any, distance: Any) -> Any:
    """`BLOCK` words of floats: each a number, and for bfloat16 also the one `distance` further."""
    lanes = SimdType(e.types[0].dtype, BLOCK)
    first = e.builder.load(e.address(array, position, lanes), align=1)
    if lanes.is_float:
        return first
    second = e.builder.load(e.address(array, e.builder.add(position, distance), lanes), align=1)
    return simd.zipped(e, first, second)


def _widened(e: Emitter, numbers: Any, dtype: Any) -> Any:
    """As 32-bit numbers of the same value."""
    if dtype == types.float32:
        return numbers
    extend = e.builder.sext if dtype.signed else e.builder.zext
    words = extend(numbers, ir.VectorType(_WORD, numbers.type.count))
    if dtype != types.uint16:
        return words
    words = e.builder.shl(words, _constant(words, _HALF_WORD_BITS))
    return e.builder.bitcast(words, ir.VectorType(ir.FloatType(), words.type.count))


def _by_instruction(e: Emitter, name: str, sums: Any, left: Any, right: Any) -> Any:
    """Apply one of x86's dot products to both registers of a block."""
    left, right = (e.builder.bitcast(each, ir.VectorType(_WORD, BLOCK)) for each in (left, right))
    halves = []
    for start in (0, REGISTER_WORDS):
        lanes = range(start, start + REGISTER_WORDS)
        operands = [e.shuffle(each, lanes) for each in (sums, left, right)]
        signature = ir.FunctionType(operands[0].type, [each.type for each in operands])
        full_name = f"llvm.x86.{name}.{_WORD.width * REGISTER_WORDS}"
        function = cgutils.get_or_insert_function(e.builder.module, signature, full_name)
        halves.append(e.builder.call(function, operands))
    return e.shuffle(halves[0], range(BLOCK), halves[1])


def _add_products(e: Emitter, sums: Any, left: Any, right: Any, right_dtype: Any) -> Any:
    """Add to each sum the dot product of its word of `left` and its word of `right`."""
    dtype = e.types[0].dtype
    if dtype == types.uint8 and HAS_BYTE_PRODUCTS:
        return _by_instruction(e, "avx512.vpdpbusd", sums, left, right)
    if dtype == types.uint16 and HAS_BFLOAT16_PRODUCTS:
        return _by_instruction(e, "avx512bf16.dpbf16ps", sums, left, right)
    if dtype == types.float32:
        return e.intrinsic("fmuladd", left, right, sums)
    # LLVM finds the processor's instruction for 16-bit integers in this plain form.
    is_float = dtype == types.uint16
    multiply, add = (e.builder.fmul, e.builder.fadd) if is_float else (e.builder.mul, e.builder.add)
    products = multiply(_widened(e, left, dtype), _widened(e, right, right_dtype))
    count, group = products.type.count, products.type.count // BLOCK
    members = (e.shuffle(products, range(member, count, group)) for member in range(group))
    return add(sums, functools.reduce(add, members))


def _tile_type(array: Any) -> Any:
    is_integer = array.dtype in (types.uint8, types.int16)
    return types.UniTuple(SimdType(types.int32 if is_integer else types.float32, BLOCK), TILE)


@operation(_tile_type, types.Array)
def zero_tile(e: Emitter, array: Any) -> Any:
    """Sums for products of this array's numbers."""
    return ir.Constant(e.result_type, None)


def _tile_operation(read: Callable[[Emitter, Any, Any], Any]) -> Any:
    """Make `add(array, offset, places, block, tile)`, which returns the tile with products added.

    The sums of each of the first `TILE` places get the products of `block` with the words that
    `read` takes from the array at that place plus `offset`.
    """

    @functools.wraps(read)
    def add(e: Emitter, array: Any, offset: Any, places: Any, block: Any, tile: Any) -> Any:
        first = e.context.make_array(e.types[2])(e.context, e.builder, places).data
        for index in range(TILE):
            position = e.builder.add(e.builder.load(e.builder.gep(first, [_WORD(index)])), offset)
            words = e.builder.bitcast(read(e, array, position), block.type)
            sums = _add_products(
                e, e.builder.extract_value(tile, index), words, block, e.types[3].dtype
            )
            tile = e.builder.insert_value(tile, sums, index)
        return tile

    pattern = types.Array, types.Integer, types.Array, SimdType, types.UniTuple
    return operation(lambda *kinds: kinds[-1], *pattern)(add)


@_tile_operation
def add_dense(e: Emitter, array: Any, position: Any) -> Any:
    """One word meets every word of the block."""
    address = e.address(array, position, _words_of(e.types[0], 1))
    word = e.builder.load(e.builder.bitcast(address, ir.VectorType(_WORD, 1).as_pointer()), align=1)
    return e.shuffle(word, [0] * BLOCK)


@_tile_operation
def add_by_number(e: Emitter, array: Any, position: Any) -> Any:
    """Each of `BLOCK` neighbouring numbers meets the first number of its own word of the block."""
    lanes = SimdType(e.types[0].dtype, BLOCK)
    numbers = e.builder.load(e.address(array, position, lanes), align=1)
    return numbers if lanes.is_float else e.builder.zext(numbers, ir.VectorType(_WORD, BLOCK))


@_tile_operation
def add_by_word(e: Emitter, array: Any, position: Any) -> Any:
    """Each of `BLOCK` neighbouring words meets its own word of the block."""
    return e.builder.load(e.address(array, position, _words_of(e.types[0], BLOCK)), align=1)


@operation(
    lambda array, _, count: SimdType(types.float32, count.literal_value),
    types.Array,
    types.Integer,
    types.IntegerLiteral,
)
def load_floats(e: Emitter, array: Any, position: Any, count: Any) -> Any:
    """`count` neighbouring numbers, as floats."""
    dtype = e.types[0].dtype
    numbers = e.builder.load(e.address(array, position, SimdType(dtype, e.result.count)), align=1)
    numbers = _widened(e, numbers, dtype)
    return numbers if numbers.type == e.result_type else e.builder.sitofp(numbers, e.result_type)


@operation(lambda array, lanes: SimdType(array.dtype, lanes.count), types.Array, SimdType)
def rounded_for(e: Emitter, array: Any, floats: Any) -> Any:
    """Floats, rounded to the format of an array. They must lie in its range."""
    dtype, words = e.result.dtype, ir.VectorType(_WORD, e.result.count)
    if dtype == types.float32:
        return floats
    if dtype == types.uint16:
        bits = e.builder.bitcast(floats, words)
        bits = e.builder.add(bits, _constant(bits, 1 << _HALF_WORD_BITS - 1))
        bits = e.builder.lshr(bits, _constant(bits, _HALF_WORD_BITS))
    else:
        # A float this large has no bits left for a fraction, so its lowest ones hold the integer.
        bits = e.builder.bitcast(e.builder.fadd(floats, _constant(floats, 1.5 * 2**23)), words)
    return e.builder.trunc(bits, e.result_type)


@operation(lambda array, lanes: SimdType(array.dtype, lanes.count), types.Array, SimdType)
def cast_for(e: Emitter, array: Any, integers: Any) -> Any:
    """Bytes, in an array's integer format."""
    return integers if integers.type == e.result_type else e.builder.zext(integers, e.result_type)


def to_format(floats: np.ndarray, dtype: type) -> np.ndarray:
    """Floats as an array of float32 or of `BFLOAT16`."""
    floats = np.asarray(floats, np.float32)
    if dtype == np.float32:
        return floats
    return ((floats.view(np.uint32) + (1 << _HALF_WORD_BITS - 1)) >> _HALF_WORD_BITS).astype(dtype)


def from_format(numbers: np.ndarray) -> np.ndarray:
    """The inverse of `to_format`."""
    if numbers.dtype == np.float32:
        return numbers
    return (numbers.astype(np.uint32) << _HALF_WORD_BITS).view(np.float32)
