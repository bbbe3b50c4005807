"""Errors in units in the last place, over each function's whole range, against long double."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gnomon
import gnomon.tensor as T
from helpers import FLOATS, evaluate, quietly

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="the reference needs an extended long double"
)

OWN = {"exp": 1.5, "log": 1.5} | dict.fromkeys(
    ["expm1", "log1p", "tanh", "sigmoid", "softplus"], 3.5
)
LIBRARY = [
    *("cbrt", "exp2", "log2", "log10", "sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "arcsinh", "arccosh", "arctanh"),
]
BOUNDS = OWN | dict.fromkeys(LIBRARY, 3.5) | {"sqrt": 0.501}
ACTIVATIONS = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "softplus": lambda x: np.logaddexp(x, 0)}


def whole_range(dtype, seed=0, count=4000):
    """Every binade, and densely where functions cancel, change method, overflow or underflow."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    unsigned = f"uint{info.bits}"
    parts = [rng.integers(0, np.array(info.max).view(unsigned), count, unsigned).view(dtype)]
    parts += [rng.uniform(0, top, count) for top in (1, 4, 40, 160, 1100)]
    small = 2.0 ** rng.uniform(-60, 0, count)
    parts += [small, 1 + small, 1 - small, np.arange(200) * np.pi / 2]
    for edge in (info.max, info.tiny, info.smallest_subnormal):
        parts.append(abs(np.log(float(edge))) + np.linspace(-1, 1, 500))
    sizes = np.concatenate([*parts, [info.max, info.tiny, info.smallest_subnormal]]).astype(dtype)
    return rng.permutation(np.concatenate([sizes, -sizes]))


def assert_within(bound, actual, exact, *arguments):
    rounded = quietly(exact.astype, actual.dtype)
    finite, info = np.isfinite(rounded), np.finfo(actual.dtype)
    assert_array_equal(actual[~finite], rounded[~finite])
    exponent = np.frexp(np.maximum(abs(exact[finite]), info.tiny))[1]
    error = abs(actual[finite] - exact[finite]) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    worst = error.argmax()
    assert error[worst] <= bound, f"at {[a[finite][worst] for a in arguments]}"


def builder(name):
    return getattr(T.nnet if name in ACTIVATIONS else T, name)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_unary_functions_keep_their_bound(name, dtype, tier):
    x = whole_range(dtype)
    exact = quietly(ACTIVATIONS.get(name) or getattr(np, name), x.astype(np.longdouble))
    assert_within(BOUNDS[name], evaluate(builder(name), x), exact, x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["power", "hypot", "arctan2"])
def test_binary_functions_keep_their_bound(name, dtype, tier):
    x, y = whole_range(dtype), whole_range(dtype, seed=1)
    exact = quietly(getattr(np, name), x.astype(np.longdouble), y.astype(np.longdouble))
    assert_within(3.5, evaluate(builder(name), x, y), exact, x, y)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_float_division_with_a_remainder_is_exactly_numpys(name, dtype, tier):
    x, y = whole_range(dtype), whole_range(dtype, seed=1)
    assert_array_equal(evaluate(builder(name), x, y), quietly(getattr(np, name), x, y))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_both_tiers_give_the_same_values(name, dtype):
    x, results = whole_range(dtype, count=500), []
    for gnomon.config.tier in ("interpreter", "llvm"):
        results.append(evaluate(builder(name), x))
    assert_array_equal(*results)
