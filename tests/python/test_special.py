"""The special functions, against SciPy and, where SciPy is the less accurate, mathematics."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose, assert_array_equal

import gnomon
import gnomon.tensor as T
from gnomon import grad, verify_grad
from gnomon.errors import UndefinedGradientError
from gnomon.tensor import special
from helpers import assert_close, assert_same, compile_for, evaluate, normal, quietly, symbol

UNARY = ["erf", "erfc", "erfcx", "erfinv", "gamma", "gammaln", "digamma", "i0", "i1", "logit"]
ARITY = dict.fromkeys(UNARY, 1) | {"betainc": 3}
ARITY |= dict.fromkeys(["gammainc", "gammaincc", "betaln", "xlogy", "polygamma"], 2)
EDGES = np.array([0, 0.1, 0.5, 1, 2, 2.5, 50, np.inf, np.nan])
EDGES = np.concatenate([EDGES, -EDGES])
EXTREMES = np.array([5e-324, 1e-300, 1e-30, 1e-9, 171, 1e4, 9e7, 1e9, 1e17, 1e30, 1e300, 1.7e308])

for_each_float = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])


def decades(low, high, seed=0, count=3000):
    return 10 ** np.random.default_rng(seed).uniform(low, high, count)


def whole_range(dtype):
    """Every binade, and densely where functions change method, overflow or underflow."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    parts = [decades(math.log10(info.tiny), math.log10(info.max)), 1 - decades(-17, 0)]
    parts += [rng.uniform(0, top, 1000) for top in (1, 4, 30, 180, 700)]
    sizes = np.concatenate(parts)
    return np.concatenate([sizes, -sizes, EDGES]).astype(dtype)


def grid(*axes):
    return [each.ravel() for each in np.meshgrid(*axes)]


def agrees(name, *arrays, rtol, atol=1e-300):
    """Narrow floats are SciPy's float64 result to within their own rounding."""
    dtype = arrays[-1].dtype
    exact = quietly(getattr(sp, name), *(a.astype("float64") for a in arrays))
    info = np.finfo(dtype)
    rtol, atol = max(rtol, 4 * float(info.eps)), max(atol, 2 * float(info.smallest_subnormal))
    actual = evaluate(getattr(special, name), *arrays)
    assert actual.dtype == dtype
    assert_allclose(actual.astype(float), quietly(exact.astype, dtype).astype(float), rtol, atol)


COMPOSED = ["expit", "log_softmax", "logsumexp", "softmax"]


@pytest.mark.parametrize("name", COMPOSED)
def test_composed_functions_match_scipy_where_the_plain_formula_overflows(name):
    for x in ([-700.0, -30, 0, 1e-9, 2], [1e3, 999, -1e3], [-1e300, -1e300]):
        x = np.array(x)
        assert_allclose(evaluate(getattr(special, name), x), getattr(sp, name)(x), 1e-13, 1e-300)


def test_the_tables_cover_the_module():
    assert sorted([*ARITY, *COMPOSED]) == special.__all__


@for_each_float
@pytest.mark.parametrize("name", UNARY)
def test_unary_functions_match_scipy_over_their_whole_range(name, dtype, tier):
    x = whole_range(dtype)
    if name in ("i0", "i1"):  # SciPy's overflow early, and are NaN at infinity.
        x = x[~np.isinf(x) & ~((abs(x) > 709) & (abs(x) < 714))]
    if name == "digamma":  # SciPy's reflection loses digits next to the poles.
        x = x[~((x < -0.5) & (abs(quietly(np.mod, x, 1) - 0.5) > 0.497))]
    near_roots = 1e-13 if name in ("gammaln", "digamma") else 1e-300
    agrees(name, x, rtol=2e-13, atol=near_roots)


def test_digamma_is_accurate_next_to_its_poles():
    for pole, side in itertools.product([-1, -32], [1, -1]):
        x = pole + side * decades(-13, -2)
        expected = sp.digamma(1 - x) - np.pi / np.tan(np.pi * (x - pole))
        assert_allclose(evaluate(special.digamma, x), expected, 1e-14)


def test_bessel_functions_overflow_only_when_their_values_do():
    x = np.array([710, -713, 715, np.inf, -np.inf])
    for name, sign in [("i0", 1), ("i1", np.sign(x))]:
        half = np.exp(abs(x[:2]) / 2)
        finite = abs(getattr(sp, name + "e")(x[:2])) * half * half
        assert_allclose(evaluate(getattr(special, name), x), sign * np.r_[finite, [np.inf] * 3])


@for_each_float
def test_polygamma_matches_scipy_for_every_order(dtype, tier):
    x = np.concatenate([decades(-4, 4), -decades(-3, 2), EDGES[~np.isin(EDGES, [-0.5, -2.5])]])
    n, x = grid(np.array([1, 2, 3, 6, 15]), x.astype(dtype))
    # Midway between two poles an even order is the small difference of large terms.
    wanted = ~((x < 0) & (n % 2 == 0) & (abs(quietly(np.mod, x, 1) - 0.5) < 0.01))
    agrees("polygamma", n[wanted], x[wanted], rtol=1e-12)


def test_polygamma_at_extreme_orders_and_arguments():
    def at(n, x):
        return special.polygamma(n, x).eval()

    assert at(0, 2.5) == special.digamma(2.5).eval()
    assert np.isnan(at([-1, 0.5, np.inf, np.nan], 2.0)).all()
    assert_allclose(at(1, [1e-150, 1e300]), [1e300, 1e-300])
    assert_allclose(at(2, [1e-100, 1e150, 1e-200, 1e200]), [-2e300, -1e-300, -np.inf, 0])
    assert_allclose(at(2, -0.5), sp.polygamma(2, 1.5))
    total = sum(Fraction(math.factorial(301), k**302) for k in range(100, 140))
    assert_allclose(at(301, 100.0), float(total), 1e-12)


@for_each_float
@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_functions_match_scipy(name, dtype, tier):
    top = math.log10(np.finfo(dtype).max) - 0.5
    peak = decades(1.5, min(top, 15))
    pairs = [
        grid(EDGES, EDGES),
        [decades(-3, 3), decades(-3, 3, seed=1)],
        [decades(8 - top, top - 8) if top > 8 else peak, decades(-top, top, seed=1)],
        [peak, peak + np.sqrt(peak) * normal(peak.size).clip(-4, 4)],
    ]
    agrees(name, *np.concatenate(pairs, axis=1).astype(dtype), rtol=1e-10)


@for_each_float
def test_betainc_matches_scipy(dtype, tier):
    top = min(math.log10(np.finfo(dtype).max), 20)
    triples = [
        grid(EDGES, EDGES, EDGES),
        [decades(-3, 3), decades(-3, 3, seed=1), 1 - decades(-6, 0, seed=2)],
        [decades(-top, top), decades(-top, top, seed=1), decades(-top, 0, seed=2)],
    ]
    agrees("betainc", *np.concatenate(triples, axis=1).astype(dtype), rtol=1e-10)


def test_betainc_matches_scipy_at_the_peak_of_large_parameters():
    a, b = decades(2, 11), decades(2, 11, seed=1)
    mean = a / (a + b)
    x = mean + np.sqrt(mean * (1 - mean) / (a + b)) * normal(a.size).clip(-4, 4)
    agrees("betainc", a, b, x, rtol=1e-9)


@for_each_float
def test_betaln_matches_scipy(dtype, tier):
    finite = EDGES[np.isfinite(EDGES)]
    pairs = [grid(finite, finite), [decades(-4, 3), decades(-4, 3, seed=1)], 9 * normal(2, 999)]
    agrees("betaln", *np.concatenate(pairs, axis=1).astype(dtype), rtol=1e-12, atol=1e-11)


def test_betaln_does_not_cancel_for_large_arguments():
    b = decades(1, 300)
    for n in (1, 3, 40):  # B(n, b) = (n - 1)! / (b (b + 1) ... (b + n - 1))
        expected = math.lgamma(n) - sum(np.log(b + k) for k in range(n))
        assert_allclose(evaluate(lambda x, n=n: special.betaln(n, x), b), expected, 1e-14)


@for_each_float
def test_xlogy_matches_scipy(dtype, tier):
    values = whole_range(dtype)
    pairs = [grid(EDGES, EDGES), [values, values[::-1]]]
    agrees("xlogy", *np.concatenate(pairs, axis=1).astype(dtype), rtol=0)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_log_softmax_matches_scipy(axis, mode):
    x = 500 * normal(3, 4, 2)
    actual = evaluate(lambda a: special.log_softmax(a, axis), x, mode=mode)
    assert_close(actual, sp.log_softmax(x, axis))


@pytest.mark.parametrize("name", ARITY)
def test_any_arguments_give_an_answer_and_the_same_in_both_tiers(name):
    arrays, results = grid(*[np.concatenate([EDGES, EXTREMES, -EXTREMES])] * ARITY[name]), []
    for gnomon.config.tier in ("interpreter", "llvm"):
        results.append(evaluate(getattr(special, name), *arrays))
    assert_array_equal(*results)
    if "inc" in name:
        inside = np.all([(a > 0) & (a < np.inf) for a in arrays], axis=0)
        chances = results[0][inside & ((name != "betainc") | (arrays[-1] <= 1))]
        assert ((chances >= 0) & (chances <= 1 + 1e-13)).all()


@pytest.mark.parametrize("name", ARITY)
def test_integers_give_float64_and_empty_arrays_work(name):
    for shape in [(), (2,), (0, 3)]:
        arrays = [np.ones(shape, "int8")] * ARITY[name]
        expected = getattr(sp, name)(*(a.astype("float64") for a in arrays))
        assert_close(evaluate(getattr(special, name), *arrays), expected)


def test_python_numbers_are_weak():
    x = T.fvector()
    results = [special.gammainc(2.5, x), special.betainc(1, 2.0, x), special.polygamma([1], x)]
    assert {y.dtype for y in results} == {"float32"}


def test_threads_can_share_the_functions():
    x = whole_range("float64")
    f = compile_for(lambda a: special.gammaln(a) + special.polygamma(4, a) + special.i0(a), x)
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(f, [x] * 4):
            assert_same(actual, f(x))


INSIDE, SPREAD = [0.15, 0.4, 0.6, 0.8], [-1.4, -0.45, 0.6, 2.3]
SMOOTH = {name: (getattr(special, name), SPREAD) for name in UNARY} | {
    "erfinv": (special.erfinv, [-0.7, 0, 0.4]),
    "logit": (special.logit, INSIDE),
    "i0": (special.i0, [0, *SPREAD]),
    "i1": (special.i1, [0, *SPREAD]),
    "polygamma": (lambda x: special.polygamma([0, 1, 2, 3], x), SPREAD),
    "gammainc": (lambda x: special.gammainc([0.5, 1, 2, 3.5], 4 * x), INSIDE),
    "gammaincc": (lambda x: special.gammaincc([0.5, 1, 2, 3.5], 4 * x), INSIDE),
    "betainc": (lambda x: special.betainc([0.5, 1, 2, 3.5], [3, 1, 0.4, 2], x), INSIDE),
    "betaln": (special.betaln, SPREAD, [2.1, 0.7, 15, 3]),
    "xlogy": (special.xlogy, [0, -1, 2, 0.5], INSIDE),
    "expit": (special.expit, SPREAD),
    "softmax": (lambda x: special.softmax(x) ** 2, SPREAD),
    "logsumexp": (lambda x: special.logsumexp(x) ** 2, SPREAD),
    "log_softmax": (lambda x: special.log_softmax(x) ** 2, SPREAD),
}


def slope(function):
    return lambda *xs: sum(grad(function(*xs).sum(), xs, disconnected_inputs="ignore"))


@pytest.mark.parametrize("name", special.__all__)
def test_each_function_has_four_right_derivatives(name):
    function, *point = SMOOTH[name]
    for _ in range(4):
        verify_grad(function, [np.array(p, "float64") for p in point], n_tests=1)
        function = slope(function)


def test_the_derivatives_of_erfcx_do_not_cancel_for_large_arguments():
    x = decades(5, 50)  # Here erfcx is (1 / x - 1 / (2 x**3)) / sqrt(pi).
    first, second = slope(special.erfcx), slope(slope(special.erfcx))
    assert_allclose(evaluate(first, x) * np.sqrt(np.pi), -(x**-2) + 1.5 * x**-4, 1e-14)
    assert_allclose(evaluate(second, x) * np.sqrt(np.pi), 2 * x**-3 - 6 * x**-5, 1e-14)
    x = np.linspace(1.5, 4, 99)
    assert_allclose(evaluate(first, x), 2 * x * sp.erfcx(x) - 2 / np.sqrt(np.pi), 1e-13)


def test_gradients_at_the_ends_of_the_domain_are_the_limits(mode):
    def at(function, x):
        return evaluate(slope(function), np.array(x, "float64"), mode=mode)

    assert_allclose(at(lambda x: special.gammainc([0.5, 1, 2], x), [0, 0, 0]), [np.inf, 1, 0])
    assert_allclose(at(lambda x: special.gammainc(2, x), np.inf), 0)
    assert_allclose(at(lambda x: special.betainc(1, 3, x), [0, 1]), [3, 0])
    assert_allclose(at(lambda y: special.xlogy(0, y), [0, 1]), [0, 0])


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "betainc"])
def test_a_gradient_in_a_shape_parameter_is_refused_only_when_it_is_used(name, mode):
    values = [np.array(0.5)] * ARITY[name]
    *shapes, x = inputs = [symbol(v) for v in values]
    *in_shapes, in_x = grad(getattr(special, name)(*inputs), inputs)
    assert np.isfinite(gnomon.function(inputs, [in_x, *grad(in_x, shapes)], mode)(*values)).all()
    for first, again in itertools.product(in_shapes, (False, True)):
        with pytest.raises(UndefinedGradientError, match=f"{name} in [ab]"):
            gnomon.function(inputs, grad(first, x) if again else first, mode)
