"""Batched linear algebra, against NumPy, SciPy and finite differences."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

import gnomon
import gnomon.tensor as T
from gnomon.gradient import vectorize
from gnomon.tensor import linalg
from helpers import LAYOUTS, compile_for, evaluate, normal, op_names, symbol


def triangular_by_numpy(a, b, trans=0, lower=False, unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    return np.linalg.solve(a.mT if trans else a, b)


REFERENCE = SimpleNamespace(
    **{name: getattr(np.linalg, name) for name in np.linalg.__all__},
    solve_triangular=triangular_by_numpy,
    expm=lambda a: scipy.linalg.expm(a) if a.size else a,
)


def invertible(*shape):
    """Well conditioned, with rows in an order that needs pivoting."""
    n = shape[-1]
    return (normal(*shape) / max(n, 1) ** 0.5 + 3 * np.eye(n))[..., ::-1, :].copy()


def dominant(*shape):
    """Not symmetric, though each triangle stands for a positive definite matrix."""
    return normal(*shape) / (shape[-1] + 1) + np.diag(np.linspace(2, 5, shape[-1]))


def squares(parts):
    """Eigenvectors and singular vectors have no agreed sign."""
    return [part**2 for part in parts]


# Each has an expression over `m`, a linalg module, and makes its square operand.
SQUARE = {
    "det": (lambda m, a: [m.det(a / 3)], invertible),
    "slogdet": (lambda m, a: list(m.slogdet(a)), invertible),
    "inv": (lambda m, a: [m.inv(a)], invertible),
    "solve": (lambda m, a: [m.solve(a, a[..., :2] ** 2)], invertible),
    "upper": (lambda m, a: [m.solve_triangular(a, a**2)], dominant),
    "lower": (lambda m, a: [m.solve_triangular(a, a[..., :1] ** 2, lower=True)], dominant),
    "unit": (lambda m, a: [m.solve_triangular(a, a**2, 1, True, True)], dominant),
    "cholesky": (lambda m, a: [m.cholesky(a), m.cholesky(a, upper=True)], dominant),
    "eigh": (lambda m, a: squares(m.eigh(a)), dominant),
    "eigvalsh": (lambda m, a: [m.eigvalsh(a, "U")], dominant),
    "hermitian": (lambda m, a: [m.svd(a, compute_uv=False, hermitian=True)], dominant),
    "expm": (lambda m, a: [m.expm(a)], invertible),
    "power": (lambda m, a: [m.matrix_power(a / 3, n) for n in (-3, 0, 1, 6)], invertible),
}
OBLONG = {
    "qr": lambda m, a: list(m.qr(a)),
    "r": lambda m, a: [m.qr(a, "r")],
    "svd": lambda m, a: squares(m.svd(a, full_matrices=False)),
    "singular_values": lambda m, a: [m.svd(a, compute_uv=False)],
    "pinv": lambda m, a: [m.pinv(a)],
}
# Fixed-size kernels, Eigen and LAPACK each take some of these.
ORDERS = [0, 1, 2, 3, 4, 7, 20]
SIDES = [(0, 3), (3, 0), (1, 4), (4, 1), (3, 3), (5, 3), (3, 5), (19, 6), (6, 19)]
CASES = {name: (f, [make(2, n, n) for n in ORDERS]) for name, (f, make) in SQUARE.items()}
CASES |= {name: (f, [normal(2, *sides) for sides in SIDES]) for name, f in OBLONG.items()}
for_each_case = pytest.mark.parametrize("name", CASES)


def assert_all_close(actual, expected, tolerance=1e-10):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, np.asarray(theirs), tolerance, tolerance, strict=True)


def check(expression, *arrays, mode=None):
    actual = evaluate(lambda *xs: expression(linalg, *xs), *arrays, mode=mode)
    assert_all_close(actual, expression(REFERENCE, *arrays))


def check_derivatives(expression, arrays, declare=symbol):
    """Each of three derivatives along one direction is the slope of the one before."""
    x = declare(arrays[0])
    direction = x.type()
    chain = [sum(T.sin(y + 1).sum() for y in expression(linalg, x))]
    for _ in range(3):
        chain.append((gnomon.grad(chain[-1], x) * direction).sum())
    f = gnomon.function([x, direction], chain)
    for a in arrays:
        d, step = normal(*a.shape, seed=1) / 10, 1e-6
        slopes = (np.array(f(a + step * d, d)) - np.array(f(a - step * d, d))) / (2 * step)
        assert_allclose(f(a, d)[1:], slopes[:-1], 1e-5, 1e-6, err_msg=str(a.shape))


@for_each_case
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-3)])
def test_values_dtypes_and_inferred_shapes(name, dtype, tolerance, mode):
    expression, arrays = CASES[name]
    arrays = [a.astype(dtype) for a in [*arrays, arrays[3][:0]]]
    f = compile_for(lambda a: expression(linalg, a), arrays[0], mode=mode)
    shapes = compile_for(lambda a: [y.shape for y in expression(linalg, a)], arrays[0], mode=mode)
    for a in arrays:
        expected = expression(REFERENCE, a)
        assert_all_close(f(a), expected, tolerance)
        assert [tuple(shape) for shape in shapes(a)] == [y.shape for y in expected]


@for_each_case
def test_three_derivatives(name):
    check_derivatives(*CASES[name])


@for_each_case
def test_derivatives_with_static_extents(name):
    expression, arrays = CASES[name]
    for a in arrays[1:4]:
        check_derivatives(expression, [a[:1]], lambda a: T.TensorType(a.dtype, shape=a.shape)())


@for_each_case
def test_any_layout_and_any_number_of_batch_axes(name):
    expression, arrays = CASES[name]
    for a in (arrays[4], arrays[-1][0], np.stack([arrays[-2], arrays[-2][::-1]])):
        f = compile_for(lambda x: expression(linalg, x), a)
        expected = expression(REFERENCE, a)
        for lay_out in LAYOUTS.values():
            assert_all_close(f(lay_out(a)), expected)


@for_each_case
def test_vectorising_adds_a_batch_axis(name):
    expression, arrays = CASES[name]
    a = arrays[5]
    one = symbol(a[0])
    actual = evaluate(lambda many: vectorize(expression(linalg, one), {one: many}), a)
    assert_all_close(actual, expression(REFERENCE, a))


@for_each_case
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e308])
def test_extreme_input_gives_a_result_or_a_linalg_error(name, bad):
    expression, arrays = CASES[name]
    f = compile_for(lambda a: expression(linalg, a), arrays[0])
    for a in arrays[2:]:
        for spoilt in (np.full_like(a, bad), np.where(normal(*a.shape) > 1, bad, a)):
            try:
                shapes = [y.shape for y in f(spoilt)]
            except LinAlgError:
                continue
            assert shapes == [y.shape for y in f(a)]


def test_threads_divide_a_stack_or_the_columns_of_one_matrix():
    check(lambda m, a: [m.inv(a), *m.slogdet(a)], invertible(3001, 3, 3))
    for b in (normal(150, 77), normal(150)):
        check(lambda m, a, b: [m.solve(a, b), m.inv(a)], invertible(150, 150), b)
        for lower in (False, True):
            check(
                lambda m, a, b, lower=lower: [m.solve_triangular(a, b, t, lower) for t in (0, 1)],
                dominant(150, 150),
                b,
            )


def test_integers_give_float64_and_float16_is_kept():
    a = np.array([[4, 1], [1, 3]], "int8")
    check(lambda m, a: [m.det(a), m.cholesky(a), m.norm(a), m.matrix_power(a, 2)], a)
    check(lambda m, a, b: [m.solve(a, b)], a, np.ones(2, "float32"))
    half = evaluate(lambda x: [linalg.inv(x), linalg.norm(100 * x)], a.astype("float16"))
    expected = [np.linalg.inv(a), 100 * np.linalg.norm(a)]
    assert_all_close(half, [y.astype("float16") for y in expected], 1e-3)


def test_results_have_numpy_s_field_names():
    for name in ("slogdet", "qr", "eigh", "svd"):
        ours = getattr(linalg, name)(T.dmatrix())
        assert ours._fields == getattr(np.linalg, name)(np.eye(2))._fields


def test_the_batches_of_a_solve_broadcast():
    a, b = invertible(2, 3, 3), normal(4, 3, 2)

    def solves(m, a, b):
        return [m.solve(a[:, None], b), m.solve(a[0], b), m.solve(a, b[0]), m.solve(a, b[0, :, 0])]

    check(solves, a, b)
    check_derivatives(lambda m, x: solves(m, x, b), [a])
    check_derivatives(lambda m, x: solves(m, a, x), [b])


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6, 18])
@pytest.mark.parametrize("lost", [1, 2])
def test_the_gradient_of_det_at_a_singular_matrix_is_its_cofactors(n, lost):
    a = invertible(n, n) / 3
    a[:, n // 2 : n // 2 + lost] = 0
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(n)] for i in range(n)]
    expected = np.linalg.det(np.array(minors)) * (-1) ** np.add.outer(range(n), range(n))
    assert_allclose(evaluate(lambda x: gnomon.grad(linalg.det(x), x), a), expected, atol=1e-12)
    assert evaluate(lambda x: [linalg.det(x), *linalg.slogdet(x)], a) == [0, 0, -np.inf]


def test_determinants_survive_products_that_leave_the_range():
    a = np.diag([1e-200, 1e-200, 1e300, -1e100])
    assert_allclose(evaluate(linalg.det, a), -1)
    assert_allclose(evaluate(lambda x: linalg.slogdet(x)[1], 1e200 * np.eye(3)), 600 * np.log(10))
    cofactors = evaluate(lambda x: gnomon.grad(linalg.det(x), x), a[:2, :2])
    assert_allclose(cofactors, a[:2, :2])


def test_the_log_of_a_determinant_and_its_gradient_do_not_underflow(mode):
    def both(x):
        cost = T.log(abs(linalg.det(x)))
        return [cost, gnomon.grad(cost, x)]

    expected = [40 * np.log(1e-10), 1e10 * np.eye(40)]
    assert_all_close(evaluate(both, 1e-10 * np.eye(40), mode=mode), expected)


@pytest.mark.parametrize("sides", [(5, 3), (3, 5), (20, 4), (3, 0)])
def test_full_factors_are_orthogonal_and_their_spans_have_derivatives(sides):
    a = normal(*sides)
    k = min(sides)
    q, r, u, s, vh = evaluate(lambda x: [*linalg.qr(x, "complete"), *linalg.svd(x)], a)
    assert_all_close([q, r], np.linalg.qr(a, "complete"))
    assert_all_close([u[:, :k] * s @ vh[:k]], [a])
    assert_all_close([u.T @ u, vh @ vh.T], [np.eye(n) for n in sides])

    def spans(m, x):
        (q, r), (u, _, vh) = m.qr(x, "complete"), m.svd(x)
        return [r, *(basis[:, k:] @ basis[:, k:].T for basis in (q, u, vh.T))]

    check_derivatives(spans, [a])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_decompositions_hold_at_any_scale(scale):
    def parts(m, a):
        return [m.qr(a * scale, "r") / scale, m.eigvalsh(a * scale) / scale]

    check(parts, normal(4, 4))


def test_repeated_values_leave_gradients_finite():
    def gradients(x):
        costs = [linalg.eigvalsh(x).sum(), linalg.norm(x, "nuc"), -linalg.pinv(x).sum()]
        return [gnomon.grad(cost, x) for cost in costs]

    assert_all_close(evaluate(gradients, np.eye(3)), [np.eye(3), np.eye(3), np.ones((3, 3))])


def test_pinv_drops_small_singular_values():
    a = normal(2, 5, 2) @ normal(2, 2, 4)
    check(lambda m, a: [m.pinv(a, 1e-9), m.pinv(a, rtol=None), m.pinv(a, [1e-9, 0.9])], a)
    check(lambda m, a: [m.pinv(a, hermitian=True), m.pinv(0 * a)], normal(3, 3))
    check_derivatives(lambda m, x: [m.pinv(x @ normal(2, 4), 1e-9)], [normal(5, 2)])


@pytest.mark.parametrize("a", [normal(6, 3), normal(3, 6), np.ones((6, 3)), normal(3, 3)])
def test_lstsq(a):
    for b in (normal(len(a)), normal(len(a), 2)):
        check(lambda m, a, b: [*m.lstsq(a, b), *m.lstsq(a, b, 0.7)], a, b)


def test_lstsq_takes_a_batch_and_has_derivatives():
    a, b = normal(2, 6, 3), normal(6)
    expected = [np.stack(part) for part in zip(*(np.linalg.lstsq(m, b) for m in a), strict=True)]
    assert_all_close(evaluate(lambda x: list(linalg.lstsq(x, b)), a), expected)
    check_derivatives(lambda m, x: m.lstsq(x, b)[:2], [a])


def test_tensorsolve_and_tensorinv():
    def results(m, a):
        moved = a.transpose(2, 0, 1)
        b = normal(2, 3)
        return [
            m.tensorsolve(a, b),
            m.tensorsolve(moved, b, [0]),
            m.tensorinv(a),
            m.tensorinv(moved, 1),
        ]

    a = invertible(6, 6).reshape(2, 3, 6)
    check(results, a)
    check_derivatives(results, [a])


def test_expm_is_accurate_for_large_and_for_lopsided_matrices():
    turn = evaluate(linalg.expm, np.array([[0, -100.0], [100, 0]]))
    assert_allclose(turn, [[np.cos(100), -np.sin(100)], [np.sin(100), np.cos(100)]], 1e-12)
    lopsided = evaluate(linalg.expm, np.array([[1, 1e12], [0, -1]]))
    assert_allclose(lopsided, [[np.e, 1e12 * np.sinh(1)], [0, 1 / np.e]], 1e-14)
    assert_array_equal(evaluate(linalg.expm, np.zeros((3, 3))), np.eye(3))


@pytest.mark.parametrize("keepdims", [False, True])
def test_norms(keepdims):
    def norms(m, a):
        orders = [None, 1, -1, 2, -2, np.inf, -np.inf]
        vectors = [m.norm(a, order, 1, keepdims) for order in [*orders, 0, 3, 0.5]]
        matrices = [m.norm(a, order, (-1, 0), keepdims) for order in [*orders, "fro", "nuc"]]
        return [*vectors, *matrices, m.norm(a, keepdims=keepdims), m.norm(a[0], 1)]

    check(norms, normal(2, 3, 4))
    check_derivatives(norms, [normal(2, 3, 4)])


def test_norms_of_nothing_and_of_zero():
    orders = (None, 1, 2, np.inf)
    for empty in (np.zeros(0), np.zeros((0, 2)), np.zeros((2, 0))):
        assert evaluate(lambda x: [linalg.norm(x, order) for order in orders], empty) == [0] * 4
    gradients = evaluate(lambda x: [gnomon.grad(linalg.norm(x, k), x) for k in orders], np.zeros(2))
    assert_array_equal(gradients, np.zeros((4, 2)))


@pytest.mark.parametrize(
    ("name", "factorisation"),
    [
        *((name, "LU") for name in ("det", "slogdet", "inv", "solve")),
        ("eigvalsh", "Eigh"),
        ("singular_values", "SVD"),
        ("pinv", "SVD"),
        ("r", "QR"),
    ],
)
def test_a_value_and_its_derivatives_share_one_factorisation(name, factorisation):
    def derivatives(x):
        cost = (CASES[name][0](linalg, x)[-1] ** 2).sum()
        first = gnomon.grad(cost, x)
        return [cost, first, gnomon.grad((first**2).sum(), x)]

    assert op_names(compile_for(derivatives, normal(3, 3))).count(factorisation) == 1


def test_a_product_with_an_inverse_is_a_solve_unless_the_inverse_is_needed():
    for a, b in [(invertible(3, 3), normal(3)), (invertible(2, 3, 3), normal(2, 3, 3))]:
        for product in (lambda m, a, b: [m.inv(a) @ b], lambda m, a, b: [b @ m.inv(a)]):
            check(product, a, b)
            f = compile_for(lambda x, y, product=product: product(linalg, x, y), a, b)
            assert "LUInverse" not in op_names(f)
        both = compile_for(lambda x, y: [linalg.inv(x) @ y, linalg.inv(x)], a, b)
        assert "LUSolve" not in op_names(both)


@pytest.mark.parametrize("name", SQUARE)
def test_a_matrix_that_is_not_square_is_refused(name, mode):
    x = T.dmatrix("x")
    with pytest.raises(LinAlgError, match="square"):
        gnomon.function([x], SQUARE[name][0](linalg, x), mode)(np.ones((2, 3)))
    with pytest.raises(LinAlgError, match="square"):
        SQUARE[name][0](linalg, T.constant(np.ones((2, 3))))
    with pytest.raises(LinAlgError, match="two axes"):
        SQUARE[name][0](linalg, T.dvector())


@pytest.mark.parametrize("n", [1, 3, 7, 20])
@pytest.mark.parametrize(
    ("expression", "bad", "complaint"),
    [
        (linalg.inv, 0, "is singular"),
        (lambda a: linalg.solve(a, a), 0, "is singular"),
        (lambda a: linalg.solve_triangular(a, a), 0, "is singular"),
        (linalg.cholesky, -1, "is not positive definite"),
        (linalg.eigvalsh, np.nan, "holds a NaN"),
        (linalg.pinv, np.inf, "holds a NaN or an infinity"),
    ],
)
def test_an_error_names_the_operand_and_the_matrix(expression, bad, complaint, n):
    x = T.dtensor4("x")
    a = np.tile(np.eye(n), (2, 3, 1, 1))
    a[1, 2, -1, -1] = bad
    with pytest.raises(LinAlgError, match=rf"matrix \(1, 2\) of .?x.? {complaint}"):
        gnomon.function([x], expression(x))(a)


def test_a_failed_factorisation_changes_no_shared_variable():
    s, count = gnomon.shared(np.ones((2, 2))), gnomon.shared(0.0)
    with pytest.raises(LinAlgError):
        gnomon.function([], updates=[(count, count + 1), (s, s + linalg.inv(s))])()
    assert count.get_value() == 0
    assert_array_equal(s.get_value(), np.ones((2, 2)))


def test_sides_that_disagree_are_a_value_error():
    a, b = T.dtensor3("a"), T.dtensor3("b")
    f = gnomon.function([a, b], linalg.solve(a, b))
    for shape in [(2, 4, 1), (1, 3, 1), (5, 3, 1)]:
        with pytest.raises(ValueError, match=r"a.? has shape \(2, 3, 3\) but .?b.? has shape"):
            f(invertible(2, 3, 3), np.ones(shape))
    with pytest.raises(LinAlgError, match="a and b must have the same number of rows"):
        linalg.lstsq(a, b)[0].eval({a: normal(2, 4, 3), b: normal(2, 5, 1)})


def test_a_matrix_beyond_lapack_s_reach_is_refused():
    x = T.dscalar()
    with pytest.raises(ValueError, match="limit"):
        linalg.eigvalsh(T.broadcast_to(x, (20_001, 20_001))).eval({x: 1})


@pytest.mark.parametrize(
    ("error", "build"),
    [
        (ValueError, lambda a: linalg.qr(a, "raw")),
        (ValueError, lambda a: linalg.eigh(a, "X")),
        (ValueError, lambda a: linalg.solve(a, 1.0)),
        (ValueError, lambda a: linalg.solve_triangular(a, a, "X")),
        (ValueError, lambda a: linalg.pinv(a, 0.1, rtol=0.1)),
        (ValueError, lambda a: linalg.tensorinv(a, 0)),
        (ValueError, lambda a: linalg.norm(a, 3)),
        (ValueError, lambda a: linalg.norm(a, "fro", 0)),
        (ValueError, lambda a: linalg.norm(a[None], 2)),
        (ValueError, lambda a: linalg.norm(a, axis=(0, 0))),
        (np.exceptions.AxisError, lambda a: linalg.norm(a, axis=2)),
        (TypeError, lambda a: linalg.matrix_power(a, 1.5)),
        (LinAlgError, lambda a: linalg.lstsq(a[0], a[0])),
        (LinAlgError, lambda a: linalg.pinv(a[0], rtol=None)),
    ],
)
def test_bad_options_are_refused(error, build):
    with pytest.raises(error):
        build(T.dmatrix())
