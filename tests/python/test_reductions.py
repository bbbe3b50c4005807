"""Sums, products, means, extrema, their positions, truth tests and softmax."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gnomon
import gnomon.tensor as T
from helpers import DTYPES, FLOATS, LAYOUTS, assert_close, check, compile_for, evaluate, normal

NAMES = ["sum", "prod", "mean", "max", "min", "argmax", "argmin", "all", "any"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_each_reduction_has_numpys_dtype_and_value(name, dtype, tier):
    values = np.rint(2 * normal(3, 19)).astype("int64").astype(dtype)
    results = evaluate(lambda x: [getattr(x, name)(axis) for axis in (0, 1)], values)
    for axis, actual in enumerate(results):
        assert_close(actual, getattr(values, name)(axis))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_any_choice_of_axes_is_reduced(name, keepdims, mode):
    axes = [None, 0, 1, -1] + ([] if "arg" in name else [(), (0, 2), (2, 1), (0, 1, 2)])
    check(
        lambda m, a: [getattr(m, name)(a, axis, keepdims=keepdims) for axis in axes],
        np.round(normal(3, 4, 5), 1),
        mode=mode,
    )


@pytest.mark.parametrize("shape", [(1, 1), (2, 70_001), (70_001, 2), (517, 1031), (33, 1)])
def test_large_and_lopsided_arrays_reduce_in_any_layout(shape, tier):
    def reductions(a):
        return [f(axis) for f in (a.sum, a.max, a.argmin, (a > 2).any) for axis in (None, 0, 1)]

    values = np.rint(normal(*shape) * 64) / 64  # Every partial sum is exact.
    f, expected = compile_for(reductions, values), reductions(values)
    for layout in ("c_order", "fortran_order", "reversed", "with_gaps"):
        for actual, wanted in zip(f(LAYOUTS[layout](values)), expected, strict=True):
            assert_array_equal(actual, wanted, err_msg=layout, strict=True)


def test_reductions_fused_with_their_neighbours_keep_their_values(tier):
    def fused(m, a):
        centred = a - a.mean(axis=1, keepdims=True)
        scale = m.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1)
        return [centred / scale, a - a.max(axis=0), (a * a.sum()).min(axis=1), (a / scale).mean()]

    for shape in [(5, 7), (300, 2), (3, 5000)]:
        check(fused, normal(*shape))


def test_different_reductions_in_a_row_stay_apart():
    check(lambda m, a: [a.prod(1).sum(), a.sum(0).prod(), a.max(2).min(0)], normal(2, 3, 4))


def test_a_scalar_reduces_to_itself(mode):
    check(lambda m, a: [getattr(a, name)() for name in NAMES], np.array(2.5), mode=mode)


def test_an_empty_reduction_gives_the_identity(mode):
    def empty(m, a):
        return [a.sum(0), a.prod(0), a.all(), a.any(), a.mean(0), a.max(1), a.argmin(1), a.sum(1)]

    check(empty, np.zeros((0, 3)), mode=mode)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_an_extremum_of_nothing_is_a_value_error(name, mode):
    with pytest.raises(ValueError):
        evaluate(lambda x: getattr(x + 1, name)(axis=0), np.zeros((0, 3)), mode=mode)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_wins_an_extremum_from_any_position(dtype, tier):
    values = normal(41, 41).astype(dtype)
    np.fill_diagonal(values, np.nan)
    values[3, 30] = np.nan
    check(lambda m, a: [a.max(1), a.min(0), a.argmax(1), a.argmin(0), a.max(), a.argmax()], values)


def test_extrema_reach_the_ends_of_each_dtype():
    ends = [np.iinfo("int64").min, np.uint64(2**64 - 1), np.uint8(0), np.inf, -np.inf]
    for end in ends:
        check(lambda m, a: [a.max(), a.min(), a.argmax(), a.argmin()], np.full(37, end))


def test_argmax_counts_through_several_axes_in_c_order():
    values = normal(3, 4, 5)
    expected = values.transpose(1, 0, 2).reshape(4, 15).argmax(1)
    assert_array_equal(evaluate(lambda x: x.argmax((2, 0)), values), expected)


def test_a_float32_sum_is_more_accurate_than_a_running_one(tier):
    values = np.full((300_000, 2), 0.1, "float32")
    whole, columns = evaluate(lambda x: [x.sum(), x.sum(0)], values)
    exact = math.fsum(values[:, 0])
    assert whole.dtype == columns.dtype == "float32"
    assert_allclose([whole / 2, *columns], exact, rtol=2e-7)


def test_the_dtype_argument_chooses_the_result():
    def typed(m, a):
        return [a.sum(dtype="int8"), a.prod(dtype="float64"), a.mean(dtype="float32"), a.mean()]

    check(typed, np.array([100, 100, 99], "int8"))


def test_the_mean_of_large_integers_does_not_wrap():
    check(lambda m, a: [a.mean()], np.full(8, 2**62))


@pytest.mark.parametrize(
    ("axis", "error"),
    [(2, np.exceptions.AxisError), (-3, np.exceptions.AxisError), ((0, -2), ValueError)]
    + [(axis, TypeError) for axis in (1.0, True, "0")],
)
def test_a_bad_axis_is_refused(axis, error):
    with pytest.raises(error):
        T.dmatrix().sum(axis)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [-1, 0, (0, 2), None])
def test_softmax_is_scipys_even_for_large_values(axis, dtype, mode):
    values = (normal(3, 4, 5) + 1000).astype(dtype)
    values[0, 0, 0] = -np.inf
    actual = evaluate(lambda x: T.nnet.softmax(x, axis), values, mode=mode)
    assert_close(actual, scipy.special.softmax(values, axis))


def test_softmax_works_by_rows_by_default():
    x = T.dmatrix()
    f = gnomon.function([x], T.nnet.softmax(x))
    assert_allclose(f(np.log([[1, 3], [1, 1]])), [[0.25, 0.75], [0.5, 0.5]])
    assert f(np.zeros((0, 3))).shape == (0, 3)
