"""Gradients, against finite differences and calculus."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gnomon
import gnomon.tensor as T
from gnomon import _core, grad, verify_grad
from helpers import assert_same, evaluate, normal

ROWS = np.array([2, 0, 2, -1])


def slope(function):
    """A function with the same arguments whose value holds `function`'s gradients."""

    def derived(*xs):
        gradients = grad(T.sin(function(*xs)).sum(), xs, disconnected_inputs="ignore")
        return T.concatenate(gradients, axis=None)

    return derived


def gradient_at(cost, *values, mode=None):
    arrays = [np.array(value, "float64") for value in values]
    return evaluate(lambda *xs: grad(cost(*xs).sum(), xs), *arrays, mode=mode)


def real_functions():
    """The rows for floats. Those of `tensor.special` have tests of their own."""
    for name, arity in _core.scalar_functions():
        of_integers = (
            name.startswith(("bitwise", "invert", "gcd", "lcm", "ldexp")) or "shift" in name
        )
        if name in T.__all__ + T.nnet.__all__ and not of_integers:
            yield name, arity


@pytest.mark.parametrize(("name", "arity"), list(real_functions()))
def test_each_scalar_function_has_three_right_derivatives(name, arity):
    function = getattr(T.nnet if name in T.nnet.__all__ else T, name)
    point = [[0.3, -0.62, 0.85, -0.2], [0.7, 0.45, -0.35, -0.9], [1.0, 2.0, 3.0, 4.0]][:arity]
    if name in ("log", "log2", "log10", "sqrt", "power", "arccosh"):
        point[0] = 1 + np.abs(point[0])
    for _ in range(3):
        verify_grad(function, point, n_tests=1)
        function = slope(function)


OPS = {
    "broadcast": (lambda a, r, c, s: a * r + c / s, (3, 4), (4,), (3, 1), ()),
    "sum": (lambda a: a.sum((0, 2)), (2, 3, 2)),
    "mean": (lambda a: a.mean(1, keepdims=True) * a.mean(), (2, 3)),
    "prod": (lambda a: a.prod((0, 2)) + a.prod(), (2, 3, 2)),
    "max_and_min": (lambda a: a.max(0) * a.min(), (3, 4)),
    "softmax": (lambda a: T.nnet.softmax(a) + T.nnet.softmax(a, 0), (3, 4)),
    "log_softmax": (lambda a: T.log(T.nnet.softmax(a))[ROWS, ROWS], (3, 4)),
    "log_sum_exp": (lambda a: T.log(T.exp(a).sum(0)), (3, 4)),
    "inner": (T.dot, (4,), (4,)),
    "matrix_vector": (T.dot, (3, 4), (4,)),
    "vector_matrix": (T.dot, (3,), (3, 4)),
    "matrix_matrix": (T.dot, (3, 4), (4, 2)),
    "outer": (T.dot, (3, 1), (1, 2)),
    "tensor_dot": (T.dot, (2, 3, 2), (3, 2, 2)),
    "batched": (T.matmul, (2, 1, 2, 3), (2, 3, 2)),
    "gemm": (lambda z, a, c: c * z - a.dot(a.T) / 2, (3, 3), (3, 2), ()),
    "dimshuffle": (lambda a: a.dimshuffle(2, "x", 0), (2, 1, 3)),
    "reshape": (lambda a: a.T.reshape((2, -1)), (3, 1, 4)),
    "slice": (lambda a: a[::-2, 1:] * a[1, 1:], (3, 4)),
    "gather": (lambda a: a[ROWS, :, ROWS], (3, 2, 3)),
    "set_slice": (lambda a, b: T.set_subtensor(a[1:], b), (3, 4), (4,)),
    "inc_slice": (lambda a, b: T.inc_subtensor(a[:, ::2], b), (3, 4), (3, 1)),
    "set_repeated": (lambda a, b: T.set_subtensor(a[ROWS], b), (3, 2), (4, 2)),
    "set_repeated_broadcast": (lambda a, b: T.set_subtensor(a[:, ROWS], b), (2, 3), ()),
    "inc_repeated": (lambda a, b: T.inc_subtensor(a[ROWS], b), (3, 2), (2,)),
    "concatenate": (lambda a, b: T.concatenate([a, b, a], 1), (2, 3), (2, 1)),
    "stack": (lambda a, b: T.stack([a, b * a], -1), (3,), (3,)),
    "vector_of_scalars": (lambda a, b: T.as_tensor_variable([a, 2, a * b]), (), ()),
    "full": (lambda a, s: T.full((2, 3), s) * T.full_like(a, s), (3,), ()),
    "broadcast_to": (lambda a: T.broadcast_to(a, (2, 3, 4)), (3, 1)),
    "arange": (lambda a, b: T.arange(a, a + 3.5 * (b * b + 1), b * b + 1), (), ()),
    "specify_shape": (lambda a: T.specify_shape(a, (2, 3)), (2, 3)),
    "specify_broadcastable": (lambda a: T.specify_broadcastable(a[:1], 0) * a, (2, 3)),
    "clip": (lambda a, low: T.clip(a, low, 1), (9,), ()),
    "switch": (lambda a, b: T.switch(a > 0, a * a, b), (3, 3), (3,)),
    "leaky_relu": (T.nnet.relu, (9,), ()),
    "ldexp": (lambda a: T.ldexp(a, ROWS), (4,)),
    "frexp_and_modf": (lambda a: T.frexp(a)[0] * T.modf(3 * a)[0], (4,)),
    "float_power": (lambda a, b: T.float_power(1 + a * a, b), (4,), (4,)),
    "sinc": (lambda a: T.sinc(a) * T.sinc(a - a[0]), (9,)),
    "nan_to_num": (lambda a, b: T.nan_to_num(a + np.array([0, np.nan]), nan=b), (2,), ()),
}


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("name", OPS)
def test_each_op_has_three_right_derivatives(name, order, mode):
    function, *shapes = OPS[name]
    for _ in range(order - 1):
        function = slope(function)
    point = [0.7 * normal(*shape, seed=k) for k, shape in enumerate(shapes)]
    verify_grad(function, point, n_tests=1, mode=mode)


def test_verify_grad_notices_a_wrong_gradient():
    with pytest.raises(gnomon.errors.GradientError, match="argument 1"):
        verify_grad(T.floor, [np.array([1.0])])  # The step there is not in the gradient.


def test_a_gradient_has_the_type_of_its_variable():
    row, wide = T.frow(), T.dmatrix()
    g = grad((row * wide).sum(), row)
    assert g.type == row.type
    assert_same(g.eval({row: [[1, 2]], wide: np.ones((3, 2))}), np.full((1, 2), 3, "float32"))


def test_every_tie_of_an_extremum_gets_the_whole_gradient(mode):
    assert_array_equal(gradient_at(T.max, [1, 3, 3], mode=mode), [[0, 1, 1]])
    assert_array_equal(gradient_at(T.min, [1, 1, 3], mode=mode), [[1, 1, 0]])


@pytest.mark.parametrize("function", [T.maximum, T.minimum])
def test_a_tie_of_two_goes_to_the_first(function, mode):
    assert_array_equal(gradient_at(function, 2, 2, mode=mode), [1, 0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (T.abs, [-1, 0, 1]),
        (T.nnet.relu, [0, 0.5, 1]),
        (lambda x: T.nnet.relu(x, 0.5), [0.5, 0.75, 1]),
        (lambda x: T.clip(x, 0, 1), [0, 1, 1]),
        (T.floor, [0, 0, 0]),
        (lambda x: x.astype("int32") * 2.0, [0, 0, 0]),
        (lambda x: x.argmax() * 2.0, [0, 0, 0]),
    ],
)
def test_gradients_at_kinks_and_steps(function, expected, mode):
    assert_array_equal(gradient_at(function, [-1, 0, 1], mode=mode), [expected])


def test_the_gradient_goes_to_the_operand_that_gives_the_result(mode):
    for function in (T.fmax, T.fmin):
        gradients = gradient_at(function, [np.nan, 1, 2], [1, np.nan, 2], mode=mode)
        assert_array_equal(gradients, [[0, 1, 1], [1, 0, 0]])
    assert_array_equal(gradient_at(T.heaviside, [0, 1], [3, 3], mode=mode), [[0, 0], [1, 0]])


@pytest.mark.parametrize("function", [T.logaddexp, T.logaddexp2])
def test_a_sum_in_log_space_has_finite_gradients_at_infinity(function, mode):
    gradients = gradient_at(function, [-np.inf, -np.inf, np.inf], [-np.inf, 0, 0], mode=mode)
    assert_array_equal(gradients, [[0.5, 0, 1], [0.5, 1, 0]])


def test_the_gradient_of_prod_is_right_with_zeros(mode):
    (g,) = gradient_at(lambda a: a.prod(1), [[2, 3, 7], [2, 0, 7], [0, 3, 0]], mode=mode)
    assert_array_equal(g, [[21, 14, 6], [0, 14, 0], [0, 0, 0]])
    (second,) = gradient_at(lambda a: grad(a.prod(), a)[0], [0, 3, 0], mode=mode)
    assert_array_equal(second, [0, 0, 3])


def test_the_gradient_of_a_power_at_zero_is_the_limit(mode):
    assert_array_equal(gradient_at(lambda x: x**0 + 4 * x**1 + x**2, 0, mode=mode), [4])
    assert_array_equal(gradient_at(T.power, 0, 2.5, mode=mode), [0, 0])


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (lambda x: T.switch(x > 0, T.log(x), 0), [0, 0, 0.25]),
        (lambda x: T.switch(x <= 0, 3 * x, x * T.sqrt(x)), [3, 3, 3]),
        (lambda x: T.switch(T.eq(x, 0), 0, 1 / x), [-1, 0, -1 / 16]),
        (lambda x: T.switch(x < 0, 0, T.switch(x > 0, T.sqrt(x), x)), [0, 1, 0.25]),
    ],
)
def test_a_branch_that_is_not_taken_adds_no_nan(cost, expected, mode):
    assert_allclose(gradient_at(cost, [-1, 0, 4], mode=mode), [expected])


def test_a_branch_that_is_not_taken_adds_no_nan_to_a_broadcast_parameter(mode):
    _, for_scale = gradient_at(lambda x, c: T.switch(x > 0, c * T.log(x), 0), [-1, 4], 2, mode=mode)
    assert_allclose(for_scale, np.log(4))


def test_a_branch_that_is_not_taken_adds_no_nan_to_a_second_derivative(mode):
    def first(x):
        return grad(T.switch(x > 0, T.sqrt(x), x * x).sum(), x)

    assert_allclose(gradient_at(first, [-1, 0, 4], mode=mode), [[2, 2, -1 / 32]])


def test_a_branch_that_is_taken_keeps_its_nan(mode):
    (g,) = gradient_at(lambda x: T.switch(x < 0, T.sqrt(x), 0), [-1, 1], mode=mode)
    assert_array_equal(g, [np.nan, 0])


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (lambda x: T.log(T.nnet.sigmoid(x)), [1, 0.5, 0]),
        (lambda x: T.log(1 - T.nnet.sigmoid(x)), [0, -0.5, -1]),
        (lambda x: T.log(1 / (1 + T.exp(-x))), [1, 0.5, 0]),
        (lambda x: T.log(1 + T.exp(x)), [0, 0.5, 1]),
        (lambda x: T.log(T.exp(x).sum()), [0, 0, 1]),
        (lambda x: T.log(T.nnet.softmax(x))[0], [1, 0, -1]),
        (lambda x: T.log(T.nnet.softmax(x)[[0, 1]]), [1, 1, -2]),
    ],
)
def test_stabilised_forms_have_finite_gradients(cost, expected, mode):
    assert_allclose(gradient_at(cost, [-900, 0, 900], mode=mode), [expected], atol=1e-15)


def test_cross_entropy_has_the_textbook_gradient(tier):
    scores, labels = normal(4, 3), np.array([2, 0, 1, 1])

    def gradient(x, y):
        return grad(-T.log(T.nnet.softmax(x)[T.arange(y.shape[0]), y]).mean(), x)

    expected = (scipy.special.softmax(scores, 1) - np.eye(3)[labels]) / 4
    assert_allclose(evaluate(gradient, scores, labels), expected)


def test_a_gradient_may_be_taken_with_respect_to_an_intermediate(mode):
    x, values = T.dvector(), normal(3)
    p = T.nnet.sigmoid(x)
    for_p, for_x = gnomon.function([x], grad(T.log(p).sum(), [p, x]), mode)(values)
    assert_allclose(for_p, 1 + np.exp(-values))
    assert_allclose(for_x, scipy.special.expit(-values))


def test_an_intermediate_is_not_confused_with_an_equal_expression():
    x = T.dscalar()
    first, second = T.exp(x), T.exp(x)
    assert gnomon.function([], grad(2 * first + 3 * second, first), givens={x: 1.0})() == 2


def test_givens_reach_a_gradient_through_an_intermediate():
    x = T.dscalar()
    h = T.log(1 + x)
    assert gnomon.function([h], grad(h * h, h))(3.0) == 6


def test_gradients_come_in_the_form_that_was_asked_for():
    x = T.dscalar()
    assert isinstance(grad(x, [x]), list)
    assert isinstance(grad(x, (x,)), tuple)
    assert gnomon.function([x], grad(x * x, [x, x]))(2.0) == [4, 4]


def test_a_cost_must_be_a_scalar_variable():
    x = T.dvector()
    for cost, wrt in [(x, x), (1.0, x), (x.sum(), np.ones(3))]:
        with pytest.raises(TypeError):
            grad(cost, wrt)


def test_a_disconnected_variable_raises_warns_or_gets_zeros():
    x, y = T.dscalar("x"), T.dvector("apart")
    with pytest.raises(gnomon.DisconnectedInputError, match="apart"):
        grad(x * x, y)
    with pytest.warns(UserWarning, match="apart"):
        grad(x * x, y, disconnected_inputs="warn")
    assert_same(grad(x * x, y, disconnected_inputs="ignore").eval({y: [1, 2]}), np.zeros(2))
