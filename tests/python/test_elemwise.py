"""The scalar functions, promotion, casts and broadcasting, against NumPy."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gnomon
import gnomon.tensor as T
from gnomon import _core
from helpers import INTEGERS, assert_same, check, evaluate, normal, quietly, symbol

FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
# The other rows serve `frexp` and `tensor.special`, and are tested through those.
ARITY = {name: n for name, n in _core.scalar_functions() if name in T.__all__ + T.nnet.__all__}
ROUNDED = {
    *("cbrt", "hypot", "power", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sigmoid", "softplus", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("logaddexp", "logaddexp2", "deg2rad", "rad2deg", "float_power"),
}


def in_long_double(function):
    return lambda x: function(x.astype(np.longdouble)).astype(np.exp(x).dtype)


NOT_UFUNCS = {
    "switch": np.where,
    "relu": lambda x: np.where(x <= 0, x.dtype.type(0), x),
    "sigmoid": in_long_double(lambda x: 1 / (1 + np.exp(-x))),
    "softplus": in_long_double(lambda x: np.logaddexp(x, 0)),
}


def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [least, least + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 63, 64, most - 1, most]
        return np.array([n for n in values if n >= least], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-9, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 50, 1e9]
    sizes = quietly(np.array, [*sizes, info.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def combinations(*dtypes):
    return [grid.ravel() for grid in np.meshgrid(*map(special_values, dtypes))]


def reference(name, *arrays):
    return quietly(NOT_UFUNCS.get(name) or getattr(np, name), *arrays)


def builder(name):
    return getattr(T.nnet if name in T.nnet.__all__ else T, name)


def compare(name, actual, expected, label):
    if name in ROUNDED and expected.dtype.kind == "f":
        info = np.finfo(expected.dtype)
        # A sum in log space cancels near 0. test_accuracy.py checks it where it does not.
        slack = info.eps if "logaddexp" in name else 4 * float(info.smallest_subnormal)
        assert_allclose(actual, expected, 6 * info.eps, slack, err_msg=label, strict=True)
        zeros = (actual == 0) & (expected == 0)
        assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), err_msg=label)
    elif name in ("maximum", "minimum", "fmax", "fmin"):  # NumPy gives either of two zeros.
        assert_array_equal(actual, expected, err_msg=label, strict=True)
    else:
        assert_same(actual, expected, label)


def check_row(name, signatures):
    for dtypes in signatures:
        arrays = combinations(*dtypes)
        if name == "power" and np.result_type(*dtypes).kind == "i":  # NumPy refuses the rest.
            arrays = [a[arrays[1] >= 0] for a in arrays]
        try:
            expected = reference(name, *arrays)
        except TypeError:
            with pytest.raises(TypeError):
                builder(name)(*map(symbol, arrays))
        else:
            compare(name, evaluate(builder(name), *arrays), expected, f"{name} of {dtypes}")


@pytest.mark.parametrize("name", ARITY)
def test_each_function_gives_numpys_result_in_every_dtype(name, tier):
    check_row(name, [[dtype] * ARITY[name] for dtype in DTYPES])


@pytest.mark.parametrize("name", [name for name in ARITY if ARITY[name] == 2])
def test_mixed_dtypes_promote_as_in_numpy(name):
    gnomon.config.tier = "interpreter"
    check_row(name, itertools.permutations(DTYPES, 2))


@pytest.mark.parametrize("name", ["frexp", "modf", "isposinf", "isneginf", "nan_to_num", "round"])
def test_composed_unary_functions_give_numpys_result_in_every_dtype(name, tier):
    for dtype in DTYPES:
        values = special_values(dtype)
        actual, expected = evaluate(getattr(T, name), values), quietly(getattr(np, name), values)
        if not isinstance(expected, tuple):
            actual, expected = [actual], [expected]
        for part, wanted in zip(actual, expected, strict=True):
            assert_same(part, wanted, dtype)


@pytest.mark.parametrize("name", ["float_power", "isclose"])
def test_composed_binary_functions_give_numpys_result(name):
    check_row(name, itertools.product(DTYPES, repeat=2))


def test_numpys_other_spellings_are_the_same_functions():
    ufuncs = {name: f for name in T.__all__ if isinstance(f := getattr(np, name, 0), np.ufunc)}
    for name, ufunc in ufuncs.items():
        assert getattr(T, name) is getattr(T, ufunc.__name__), name
    assert {"absolute", "mod", "true_divide", "pow", "asin", "degrees"} <= set(ufuncs)


@pytest.mark.parametrize("dtype", ["int32", "uint8", *FLOATS])
@pytest.mark.parametrize("decimals", [-2, -1, 0, 1, 3])
def test_rounding_to_decimal_places_is_exactly_numpys(dtype, decimals, mode):
    values = np.concatenate([np.arange(0, 200, 1.25), abs(40 * normal(200))]).astype(dtype)
    check(lambda m, a: [m.around(a, decimals)], values, mode=mode, compare=assert_same)


def test_ldexp_reaches_results_that_its_power_of_two_cannot():
    exponents = np.array([-(2**62), -2098, -1075, -1074, -149, 0, 277, 1024, 2097, 2**62])
    for dtype in FLOATS:
        x, n = (a.ravel() for a in np.meshgrid(special_values(dtype), exponents))
        check(lambda m, a, b: [m.ldexp(a, b), m.ldexp(a, 3)], x, n, compare=assert_same)


def test_isclose_and_nan_to_num_take_numpys_options():
    def options(m, a, b):
        return [
            *(m.isclose(a, b, 0.25, 0), m.isclose(a, b, atol=0.5, equal_nan=True)),
            *(m.isclose(a, 0.1, 0, 0), m.isclose(0.1, a, 0, 0), m.allclose(a, b)),
            *(m.allclose(a, a, equal_nan=True), m.nan_to_num(a, nan=np.inf, posinf=1, neginf=-2)),
            *m.divmod(a, b),
        ]

    check(options, *combinations("float32", "float32"), compare=assert_same)


@pytest.mark.parametrize("dtype", ["int8", *FLOATS])
def test_sinc_is_numpys_on_both_sides_of_its_series(dtype):
    values = np.concatenate([np.linspace(-3, 3, 601), [0, 1e-7, 100]]).astype(dtype)
    actual, exact = evaluate(T.sinc, values), np.sinc(values.astype("float64"))
    assert actual.dtype == np.sinc(values[:1]).dtype
    assert_allclose(actual, exact, 0, 2 * np.finfo(actual.dtype).eps)


def test_where_with_only_a_condition_gives_its_positions():
    check(lambda m, a: list(m.where(a > 0)), normal(3, 4))
    with pytest.raises(ValueError, match="both branches"):
        T.where(T.dvector() > 0, 1)


def test_switch_takes_a_condition_of_any_dtype_and_promotes_its_branches():
    check_row("switch", [(dtype, "int8", "uint8") for dtype in DTYPES])
    check_row("switch", [("bool", *pair) for pair in itertools.permutations(DTYPES, 2)])


@pytest.mark.parametrize("source", DTYPES)
def test_casts_give_numpys_values(source, tier):
    values = special_values(source)
    results = evaluate(lambda x: [x.astype(target) for target in DTYPES], values)
    for target, actual in zip(DTYPES, results, strict=True):
        defined = np.ones(values.shape, bool)
        if source in FLOATS and target in INTEGERS:  # Out of range, NumPy depends on the CPU.
            whole = np.trunc(values.astype("float64"))
            defined = (whole >= np.iinfo(target).min) & (whole < np.iinfo(target).max)
        assert_same(actual[defined], quietly(values[defined].astype, target), target)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("number", [True, 0, 1, -1, 2, 300, 2**63, 0.0, -0.0, 0.1, 1.0, 4.0])
def test_python_numbers_are_weak(dtype, number):
    names = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "less", "equal"]
    values = special_values(dtype)
    for name, order in itertools.product(names, (1, -1)):
        try:
            expected = reference(name, *[values, number][::order])
        except (TypeError, OverflowError) as error:
            if dtype == "bool" and number == 2**63:  # NumPy's own conversion to a C long fails.
                continue
            with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
                builder(name)(*[symbol(values), number][::order])
        else:
            x = symbol(values)
            actual = builder(name)(*[x, number][::order]).eval({x: values})
            compare(name, actual, expected, f"{name}, order {order}")


def test_numpy_scalars_and_constants_are_not_weak():
    x = T.fvector()
    assert (x * np.float64(2)).dtype == (x * T.constant(2.0)).dtype == "float64"
    assert (T.bvector() + np.int32(1)).dtype == "int32"


@pytest.mark.parametrize("exponent", [-8, -3, -1, 0, 0.5, 1, 2, 3, 8, 9])
def test_a_constant_exponent_keeps_special_values(exponent, mode):
    values = special_values("float64")
    actual = evaluate(lambda x: x**exponent, values, mode=mode)
    compare("power", actual, quietly(operator.pow, values, exponent), "")


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "le",
        "gt",
        "ge",
    ],
)
def test_operators_work_with_a_variable_on_either_side(name):
    op, other = getattr(operator, name), np.array([3, 1, 2])
    check(lambda m, a: [op(a, a), op(a, 2), op(2, a), op(a, other), op(other, a)], other[::-1] + 1)


def test_unary_operators_and_numpy_ufuncs_build_nodes():
    check(lambda m, a: [-a, +a, abs(a), ~a, *divmod(a, 3), np.exp(a), np.abs(a)], np.arange(-4, 4))


def test_clip_takes_either_bound_or_both():
    def clipped(m, a):
        return [m.clip(a, -0.5, 0.5), a.clip(min=0), a.clip(max=0), m.clip(a, 1, -1)]

    check(clipped, np.append(normal(9), np.nan))


def test_leaky_relu_scales_the_negative_side():
    values = np.array([-np.inf, -2, 0, 3, np.inf])
    assert_array_equal(
        evaluate(lambda x: T.nnet.relu(x, 0.25), values), [-np.inf, -0.5, 0, 3, np.inf]
    )


def test_axes_of_static_extent_one_broadcast(mode, tier):
    x, r, c, v, s = inputs = [T.dmatrix(), T.drow(), T.dcol(), T.dvector(), T.dscalar()]
    f = gnomon.function(inputs, [x * r + c - v / s, r + c], mode)
    for rows, columns in [(3, 5), (1, 1), (0, 4), (4, 0), (700, 3), (3, 1500)]:
        arrays = normal(rows, columns), normal(1, columns), normal(rows, 1), normal(columns), 3.0
        first, second = f(*arrays)
        assert_same(first, arrays[0] * arrays[1] + arrays[2] - arrays[3] / 3)
        assert_same(second, arrays[1] + arrays[2])


def test_an_axis_that_merely_has_length_one_does_not_broadcast(mode):
    with pytest.raises(ValueError, match=r"\(1, 3\)"):
        evaluate(operator.add, normal(2, 3), normal(1, 3), mode=mode)


def test_every_length_around_a_vector_or_a_block_is_computed_in_full(tier):
    x = T.fvector()
    f = gnomon.function([x], x * x + 1)
    for n in [*range(70), *(2**k + d for k in range(7, 19) for d in (-1, 0, 1))]:
        values = normal(n).astype("float32")
        assert_same(f(values), values * values + 1)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_narrow_integers_wrap_between_fused_steps(dtype, tier):
    def steps(m, a):
        return [(a + a).astype("int64"), m.maximum(a * a, a), a * 3 < a, (a * a) // 3]

    check(steps, np.arange(70_000).astype(dtype))


def test_a_cast_and_its_reverse_still_round(tier):
    check(
        lambda m, a: [a.astype(t).astype("float64") - a for t in ("float32", "int16", "bool")],
        100 * normal(999),
        compare=assert_same,
    )


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integer_division_by_a_constant_rounds_down_and_never_traps(dtype, tier):
    values, divisors = special_values(dtype), (0, -1, 4, -2, 7)

    def quotients(a):
        return [op(a, n) for n in divisors for op in (operator.floordiv, operator.mod)]

    assert_array_equal(evaluate(quotients, values), quietly(quotients, values))


@pytest.mark.parametrize("dtype", ["longdouble", "complex128", "object", "U3", "datetime64[s]"])
def test_an_unsupported_dtype_is_a_type_error(dtype):
    with pytest.raises(TypeError):
        T.dvector().astype(dtype)
