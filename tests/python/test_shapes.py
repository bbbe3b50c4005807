"""Types, constructors, changes of layout, shape lifting and shape checks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gnomon
import gnomon.tensor as T
from helpers import LAYOUTS, assert_same, check, compile_for, evaluate, normal, op_names


def test_declarers_give_the_dtype_and_pattern_of_their_names():
    dtypes = {"b": "int8", "w": "int16", "i": "int32", "l": "int64", "f": "float32", "d": "float64"}
    patterns = {"scalar": [], "vector": [0], "matrix": [0, 0], "row": [1, 0], "col": [0, 1]}
    for kind, pattern in (patterns | {"tensor3": [0] * 3, "tensor4": [0] * 4}).items():
        for prefix, dtype in dtypes.items():
            assert getattr(T, prefix + kind)().type == T.TensorType(dtype, pattern)


def test_floatx_is_the_default_dtype():
    gnomon.config.floatX = "float32"
    assert {T.matrix().dtype, T.zeros(3).dtype, T.ones((2, 2)).dtype} == {"float32"}


def test_extents_of_one_are_static_except_in_shared_variables():
    x = T.dmatrix()
    rows = [T.constant(np.ones((1, 3))), T.zeros((1, 3)), x.reshape((1, -1))]
    for row in [*rows, x.sum(0, keepdims=True)]:
        assert row.broadcastable == (True, False)
    assert gnomon.shared(np.ones((1, 3))).broadcastable == (False, False)


def test_a_constant_is_a_copy_that_cannot_change():
    values = np.arange(3.0)
    c = T.constant(values)
    values[0] = 9
    c.eval()[1] = 9
    assert_same(c.eval(), np.arange(3.0))
    assert not c.data.flags.writeable


def test_filled_tensors_are_numpys(mode):
    def filled(m, a, n):
        like = [m.zeros_like(a), m.ones_like(a, dtype="int8"), m.full_like(a, 2.5)]
        fresh = [m.zeros((n, 2)), m.ones(n, "bool"), m.full((2, n), 7), m.full(a.shape, a[0])]
        return [*like, *fresh, m.zeros(()), m.zeros((0, n)), m.broadcast_to(a, (n, 2, 3))]

    check(filled, normal(2, 3).astype("float32"), np.array(4), mode=mode)


@pytest.mark.parametrize(
    "bounds",
    [(0, 5, 1), (5, 0, -2), (3, 3, 1), (5, 2, 1), (0.0, 1.0, 0.1), (1, -1.5, -0.3), (0, 1, 2**62)],
)
def test_arange_has_numpys_values_and_length(bounds, mode):
    expected = np.arange(*bounds)
    assert_same(evaluate(T.arange, *map(np.array, bounds), mode=mode), expected)
    assert_same(T.arange(*bounds).eval(), expected)
    assert evaluate(lambda *b: T.arange(*b).shape[0], *map(np.array, bounds)) == len(expected)


def test_the_length_of_arange_does_not_wrap_with_narrow_bounds():
    bounds = [T.bscalar() for _ in range(3)]
    length = gnomon.function(bounds, T.arange(*bounds).shape[0])
    for case in [(-120, 120, 1), (127, -128, -9), (-128, 127, 127), (1, 9, -1)]:
        assert length(*case) == len(range(*case))


@pytest.mark.parametrize("bounds", [(0, 5, 0), (0.0, np.nan, 1.0), (0.0, np.inf, 1.0)])
def test_an_endless_arange_is_a_value_error(bounds, mode):
    with pytest.raises(ValueError):
        evaluate(T.arange, *map(np.array, bounds), mode=mode)


def test_joining_promotes_and_accepts_empty_parts(mode):
    def joined(m, a, b):
        flat = m.concatenate([a, b], axis=None)
        along = [m.concatenate([a, b, a[:0]]), m.concatenate([a, a], -1), m.concatenate([a])]
        return [flat, *along, m.stack([a, b], 1), m.stack([b, b], -1), m.stack([a[0, 0], b[0, 0]])]

    check(joined, normal(2, 3), np.arange(6, dtype="int8").reshape(2, 3), mode=mode)


@pytest.mark.parametrize("join", [T.concatenate, T.stack])
def test_joining_parts_that_disagree_is_a_value_error(join, mode):
    with pytest.raises(ValueError):
        evaluate(lambda a, b: join([a, b]), normal(2, 3), normal(2, 1), mode=mode)
    with pytest.raises(ValueError):
        join([])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reshape_and_transpose_follow_c_order_in_any_layout(layout):
    def arranged(a):
        turned = a.transpose(1, -1, 0)
        return [a.reshape(6, -1), a.ravel(), a.T, turned, turned.reshape((12, 1, 2)) + 1]

    values = normal(2, 3, 4)
    results = compile_for(arranged, values)(LAYOUTS[layout](values))
    for actual, expected in zip(results, arranged(values), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("shape", [(5, -1), (-1, -1), (0, -1), (7, 1), (-2, -3)])
def test_a_reshape_that_does_not_fit_is_a_value_error(shape, mode):
    with pytest.raises(ValueError):
        evaluate(lambda x, *n: x.reshape(n), normal(2, 3), *map(np.array, shape), mode=mode)


def test_dimshuffle_adds_and_drops_only_axes_that_broadcast():
    row, values = T.drow(), normal(1, 3)
    assert_same(row.dimshuffle("x", 1, "x").eval({row: values}), values[:, :, None])
    for pattern in [(0,), (1, 1), (0, 1, 2), (-1, 0)]:
        with pytest.raises(ValueError):
            row.dimshuffle(pattern)


# Over a of shape (3, 4) and the positions i. `m` is gnomon.tensor or NumPy.
LIFTED = {
    "elemwise": lambda m, a, i: m.exp(a) + a[0],
    "cast": lambda m, a, i: a.astype("int8"),
    "reduce": lambda m, a, i: m.exp(a).sum(0, keepdims=True),
    "argmax": lambda m, a, i: m.exp(a).argmax(1),
    "dot": lambda m, a, i: m.dot(a, a.T) + m.dot(a, a[0]),
    "batched": lambda m, a, i: a[:, None] @ a[:, :, None],
    "transpose": lambda m, a, i: m.exp(a).T[None],
    "reshape": lambda m, a, i: m.exp(a).reshape((-1, 2)),
    "slice": lambda m, a, i: m.exp(a)[1:, ::-3],
    "gather": lambda m, a, i: m.exp(a)[:, i],
    "full": lambda m, a, i: m.zeros((a.shape[1], 2)) + m.ones_like(a[0, :2]),
    "arange": lambda m, a, i: m.arange(1, a.shape[1], 2),
    "concatenate": lambda m, a, i: m.concatenate([m.exp(a), a, a[:1]]),
    "stack": lambda m, a, i: m.stack([m.exp(a), a], 1),
}
KEEPS_SHAPE = {
    "softmax": lambda a, i: T.nnet.softmax(a),
    "set_slice": lambda a, i: T.set_subtensor(T.exp(a)[1:], 0),
    "scatter": lambda a, i: T.inc_subtensor(T.exp(a)[i], 1),
    "specify_shape": lambda a, i: T.specify_shape(T.exp(a), (3, None)),
    "prod_gradient": lambda a, i: gnomon.grad(a.prod(), a),
}


def assert_shape_is_lifted(expression, expected):
    arguments = normal(3, 4), np.array([0, 2, 2, 1, 0])
    f = compile_for(lambda a, i: expression(a, i).shape, *arguments)
    assert_same(f(*arguments), np.array(expected, "int64"))
    for node in f.maker.fgraph.toposort():
        assert all(x.dtype != "float64" or x.ndim == 0 for x in node.outputs), f"{node} is computed"


@pytest.mark.parametrize("name", LIFTED)
def test_a_shape_is_found_without_computing_the_value(name):
    expected = LIFTED[name](np, normal(3, 4), np.zeros(5, int)).shape
    assert_shape_is_lifted(lambda a, i: LIFTED[name](T, a, i), expected)


@pytest.mark.parametrize("name", KEEPS_SHAPE)
def test_a_shape_is_lifted_through_ops_that_keep_it(name):
    assert_shape_is_lifted(KEEPS_SHAPE[name], (3, 4))


def test_the_shape_of_a_matrix_is_two_extents_and_a_vector():
    f = compile_for(lambda x: (x * 2).shape, normal(2, 3))
    assert op_names(f) == ["Shape_i", "Shape_i", "MakeVector"]


def test_a_shape_unpacks_and_gives_the_size():
    x = T.dmatrix()
    rows, columns = x.shape
    assert gnomon.function([x], [rows, columns, x.size])(normal(2, 5)) == [2, 5, 10]


def test_specify_shape_passes_a_match_and_refuses_the_rest(mode):
    x, wanted = T.dmatrix(), T.lvector()
    fixed = T.specify_shape(x, (2, None))
    assert fixed.type.shape == (2, None)
    f = gnomon.function([x], fixed + 1, mode)
    g = gnomon.function([x, wanted], T.specify_shape(x, wanted), mode)
    assert_same(f(normal(2, 5)), normal(2, 5) + 1)
    assert_same(g(normal(2, 5), [2, 5]), normal(2, 5))
    with pytest.raises(AssertionError, match=r"\(3, 5\)"):
        f(normal(3, 5))
    for shape in ([2, 4], [2], [2, 5, 1], [-1, 5]):
        with pytest.raises(AssertionError):
            g(normal(2, 5), shape)


def test_a_function_of_the_shape_alone_drops_the_check():
    f = compile_for(lambda x: T.specify_shape(x, (2, 3)).shape, normal(2, 3))
    assert_array_equal(f(normal(4, 4)), [2, 3])


def test_specify_broadcastable_broadcasts_and_checks(mode):
    x, y = T.dmatrix(), T.dmatrix()
    f = gnomon.function([x, y], T.specify_broadcastable(x, 0) + y, mode)
    assert_same(f(normal(1, 3), normal(4, 3)), normal(1, 3) + normal(4, 3))
    with pytest.raises(ValueError):
        f(normal(4, 3), normal(4, 3))


def test_static_extents_that_disagree_are_refused_when_built():
    a, b = (T.TensorType("float64", shape=[n])() for n in (2, 3))
    for build in (T.add, T.dot, lambda a, b: T.stack([a, b]), lambda a, b: a.reshape(3)):
        with pytest.raises(ValueError):
            build(a, b)


def test_sixteen_axes_work_and_more_are_refused():
    values = normal(*[2, 1] * 8)
    check(lambda m, a: [(a + a).T.sum(3)], values)
    x = T.TensorType("float64", [False] * 16)()
    for build in (lambda: x[None], lambda: T.stack([x, x]), lambda: T.zeros([1] * 17)):
        with pytest.raises(ValueError, match="16"):
            build()
