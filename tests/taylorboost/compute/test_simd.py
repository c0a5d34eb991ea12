"""Each vector operation against NumPy. With test_jit.py, this is what a new numba must pass."""

import operator

import numba
import numpy as np
import pytest

from taylorboost.compute import simd
from taylorboost.compute.jit import kernel

N = 16


def numbers(dtype, seed=0):
    rng = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.floating):
        return (rng.integers(-40, 40, 4 * N) / 2 + 0.5 * seed).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 4 * N, dtype)


def run(body, first, second, like):
    """`body` of two vectors, whose result is stored in an array such as `like`."""
    compiled = numba.njit(body)

    @numba.njit
    def call(first, second, out):
        simd.store(out, 0, compiled(simd.load(first, 0, N), simd.load(second, 0, N)))

    call(first, second, out := np.zeros_like(like))
    return out


ARITHMETIC = [operator.add, operator.sub, operator.mul]
BITWISE = [operator.and_, operator.or_]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ge, operator.gt]
TWINS = {simd.maximum: np.maximum, simd.minimum: np.minimum}


@pytest.mark.parametrize(
    ("operation", "dtype"),
    [(each, np.float32) for each in [*ARITHMETIC, operator.truediv, operator.iadd, *TWINS]]
    + [(each, np.uint8) for each in [*ARITHMETIC, *BITWISE, *TWINS]]
    + [(each, np.int16) for each in TWINS],
    ids=lambda each: each.__name__,
)
def test_operations_on_two_vectors(operation, dtype):
    a, b = numbers(dtype)[:N], numbers(dtype, 1)[:N]
    expected = TWINS.get(operation, operation)(a.copy(), b)
    np.testing.assert_equal(run(lambda a, b: operation(a, b), a, b, a), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_comparisons_and_their_bits(dtype):
    @numba.njit
    def masks(first, second):
        a, b = simd.load(first, 0, N), simd.load(second, 0, N)
        less = simd.bits(a < b)
        others = simd.bits(a <= b), simd.bits(a == b), simd.bits(a >= b), simd.bits(a > b)
        return (less, *others), simd.count(a < b), simd.lowest_bit(less)

    a, b = numbers(dtype)[:N], numbers(dtype, 1)[:N]
    b[:3] = a[:3]
    a[5] = np.nan if dtype == np.float32 else a[5]
    bits = tuple(compare(a, b) @ 2 ** np.arange(N) for compare in COMPARISONS)
    assert masks(a, b) == (bits, (a < b).sum(), (a < b).argmax())


def turns(a, b):
    return np.column_stack([a, b]).ravel()


CASES = {
    "scalar on either side": (np.uint8, lambda a, b: 3 - a + 200, lambda a, b: 3 - a + 200),
    "shift left": (np.int32, lambda a, b: a << 5, lambda a, b: a << 5),
    "signed shift": (np.int16, lambda a, b: a >> 3, lambda a, b: a >> 3),
    "unsigned shift": (np.uint16, lambda a, b: a >> 3, lambda a, b: a >> 3),
    "where": (np.int16, lambda a, b: simd.where(a > b, a, 7), lambda a, b: np.where(a > b, a, 7)),
    "absolute": (np.float32, lambda a, b: simd.absolute(a), lambda a, b: np.abs(a)),
    "sqrt": (np.float64, lambda a, b: simd.sqrt(a + 21), lambda a, b: np.sqrt(a + 21)),
    "rint": (np.float32, lambda a, b: simd.rint(a), lambda a, b: np.rint(a)),
    "multiply_add": (np.float32, lambda a, b: simd.multiply_add(a, b, a), lambda a, b: a * b + a),
    "every": (np.uint8, lambda a, b: simd.every(a, 1, 4), lambda a, b: a[1::4]),
    "join": (np.uint8, lambda a, b: simd.join(a, b), np.append),
    "zipped": (np.int64, lambda a, b: simd.zipped(a, b), turns),
    "shifted": (np.int16, lambda a, b: simd.shifted(a, b), lambda a, b: np.append(b[-1], a[:-1])),
    "running_sum": (np.int64, lambda a, b: simd.running_sum(a), lambda a, b: a.cumsum()),
    "arange": (np.float32, lambda a, b: simd.arange(N), lambda a, b: np.arange(N, dtype="f")),
    "reinterpret": (np.int32, lambda a, b: simd.reinterpret(a, np.uint8), lambda a, b: a.view("B")),
    "lane": (np.int32, lambda a, b: simd.full(simd.lane(a, 5), 2), lambda a, b: a[[5, 5]]),
    "of": (np.int64, lambda a, b: simd.of((simd.lane(a, 0), simd.lane(a, 1))), lambda a, b: a[:2]),
    "total": (np.float32, lambda a, b: simd.full(simd.total(a), 1), lambda a, b: a.sum()[None]),
    "largest": (np.int16, lambda a, b: simd.full(simd.largest(a), 1), lambda a, b: a.max()[None]),
}


@pytest.mark.parametrize("name", CASES)
def test_operation(name):
    dtype, ours, numpys = CASES[name]
    a, b = numbers(dtype)[:N], numbers(dtype, 1)[:N]
    np.testing.assert_equal(run(ours, a, b, expected := numpys(a, b)), expected)


@pytest.mark.parametrize("kinds", ["Bi", "bi", "iB", "Bf", "hf", "fi", "fd", "df"])
def test_cast(kinds):
    old, new = (np.dtype(kind).type for kind in kinds)
    a = numbers(old)[:N]
    np.testing.assert_equal(run(lambda a, b: simd.cast(a, new), a, a, a.astype(new)), a.astype(new))


def test_a_nan_gives_way_to_the_second_operand():
    a, b = np.full(N, np.nan), np.ones(N)
    assert (run(lambda a, b: simd.maximum(a, b) + simd.minimum(a, b), a, b, b) == 2).all()


def test_positions_count_elements_from_the_start_of_an_array():
    @kernel
    def move(table, out):
        four = simd.load(table, 3, 4)
        simd.store(out, 1, four)
        simd.store(out, 5, simd.load_like(table, 20, four))
        simd.store(out, 9, simd.repeat(table, 33, 2))
        simd.scatter(out, 12, 5, 2, four)
        out[20], out[21] = simd.item(table, 63), simd.flat(table)[-2]

    a, expected = numbers(np.int32), np.zeros(22, np.int32)
    expected[np.r_[1:11, 12, 13, 17, 18, 20, 21]] = a[np.r_[3:7, 20:24, 33, 33, 3:7, 63, 62]]
    move(a.reshape(4, N), out := np.zeros_like(expected))
    np.testing.assert_equal(out, expected)


def test_gather_words():
    @numba.njit
    def gather(data, offsets, out):
        simd.store(out, 0, simd.gather_words(data, 2, simd.load(offsets, 0, 4)))

    data, offsets = numbers(np.uint8), np.array([9, 0, 31, 4], np.int32)
    gather(data, offsets, out := np.zeros(4, np.uint64))
    assert out.tobytes() == b"".join(data[2 + at :][:8].tobytes() for at in offsets)


def test_bounds_checks_cover_the_last_lane():
    checked = numba.njit(lambda a, at: simd.total(simd.load(a, at, 4)), boundscheck=True)
    assert checked(np.arange(8), 4) == 22
    with pytest.raises(IndexError):
        checked(np.arange(8), 5)


def test_an_array_with_gaps_is_refused():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda a: simd.total(simd.load(a, 0, 4)))(np.arange(16)[::2])
