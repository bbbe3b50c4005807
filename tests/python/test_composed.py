"""The corners of the operations that are composed in Python: dtypes, ranks, types and errors."""

import inspect
import itertools

import numpy as np
import pytest
import scipy.special
from numpy.exceptions import AxisError

import gnomon
import gnomon.tensor as T
from helpers import assert_close, assert_same, evaluate, normal, op_names, quietly, symbol


def fixed(array):
    return T.TensorType(array.dtype, shape=array.shape)()


def agree(expression, *arrays, declarations=(symbol, fixed)):
    """`expression(m, ...)` lists results. Static extents must all follow from static operands."""
    expected = quietly(expression, np, *arrays)
    for declare in declarations:
        inputs = [declare(a) for a in arrays]
        outputs = list(expression(T, *inputs))
        actual = gnomon.function(inputs, outputs, on_unused_input="ignore")(*arrays)
        for k, (y, a, e) in enumerate(zip(outputs, actual, expected, strict=True)):
            if a.dtype == "float16":
                np.testing.assert_allclose(a, e, 1e-2, 1e-2, strict=True)
            else:
                assert_close(a, e, f"result {k}")
            if declare is fixed and all(a.ndim for a in arrays):
                assert y.type.shape == e.shape, f"result {k}"


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float32"])
def test_dtypes(dtype):
    def expression(m, a):
        return [
            *(m.tensordot(a, a), m.vdot(a, a), m.inner(a, a), m.outer(a, a), m.kron(a, a)),
            *(m.einsum("ij->", a), m.einsum("ij,ij->i", a, a), m.einsum("ij,kj,kl", a, a, a)),
            *(m.trace(a), m.trace(a, dtype="float32"), m.diag(a), m.diag(a[0], 2), m.tril(a)),
            *(m.var(a), m.std(a, 0), m.var(a, dtype="float64"), m.diff(a, 2)),
            *(m.pad(a, 1), m.pad(a, 1, constant_values=1.5), m.pad(a, 2, "reflect")),
            *(m.roll(a, 1), m.tile(a, 2), m.repeat(a, [1, 0, 2], 0), m.vstack([a, a[0]])),
            m.linspace(a[0], a[1], 3),
            m.eye(2, dtype=dtype),
        ]

    agree(expression, np.random.default_rng(0).integers(0, 6, (3, 4)).astype(dtype))


def test_zero_dimensional_operands():
    def expression(m, a):
        return [
            *(m.tensordot(a, a, 0), m.vdot(a, a), m.inner(a, a), m.outer(a, a), m.kron(a, a)),
            *(m.einsum("", a), m.einsum(",...", a, a), m.var(a), m.std(a), m.flip(a)),
            *(m.roll(a, 1), m.tile(a, 2), m.tile(a, ()), m.repeat(a, 2), m.repeat(a, 2, 0)),
            *(m.squeeze(a), m.expand_dims(a, 0), m.moveaxis(a, [], []), m.diff(a, 0)),
            *(m.vstack([a, a]), m.hstack([a, a]), m.take(a, [0, 0]), m.pad(a, 1), a.copy()),
        ]

    agree(expression, normal())


def test_methods_and_numpy_functions_build_graphs():
    def expression(m, a):
        return [
            *(a.var(1, ddof=1), a.std(keepdims=True), a.cumsum(), a.cumprod(1), a.argsort(0)),
            *(a.take([1, 0], 1), a.repeat(2), a[None].squeeze(0), a.swapaxes(0, 1), a.mT),
            *(a.diagonal(1), a.trace(-1), a.round(1), a.copy(), np.einsum("ij,kj", a, a)),
            *(np.tril(a), np.linalg.norm(a), m.sort(a[0]).searchsorted(a[1], "right")),
        ]

    agree(expression, normal(3, 4))
    agree(lambda m, a: (a > 0).nonzero(), normal(3, 4), declarations=[symbol])


def test_counts_may_be_symbolic():
    def expression(m, a, n):
        return [
            *(m.eye(n, n + 1, n - 2), m.tril(a, n - 2), m.diag(a[0], 1 - n), m.diagonal(a, n - 1)),
            *(m.roll(a, n, 1), m.tile(a, (n, 2)), m.repeat(a, n, 1), m.pad(a, (n, 1), "wrap")),
            *(m.pad(a, [[n, 0], [1, n]]), *m.split(a, [n, n + 1], 1), m.hanning(n)),
            m.linspace(-1, a[0], n),
            m.var(a, ddof=n),
        ]

    for n in range(4):
        agree(expression, normal(3, 4), np.array(n))


@pytest.mark.parametrize("mode_of_padding", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_wider_than_the_axis(mode_of_padding):
    x, widths = T.dvector(), T.TensorType("int64", shape=[2])()
    f = gnomon.function([x, widths], T.pad(x, widths, mode_of_padding))
    for n, *pair in itertools.product(range(1, 5), range(10), range(10)):
        assert_same(f(normal(n), pair), np.pad(normal(n), pair, mode_of_padding))


def test_assorted_arguments():
    def expression(m, a):
        return [
            m.pad(a, [[1], [2]], constant_values=((1, 2), (3, 4))),
            *(m.roll(a, (1, 2), 1), m.roll(a, -9, (0, 1)), m.roll(a, (1, 2)), m.tril(a[0])),
            *(m.diagonal(a, 7), m.diagonal(a, -7), m.repeat(a, [2], 0), m.tile(a, 0)),
            *(m.take(a, []), m.take(a, 2, 1), m.take(a, [-5, 20], mode="clip")),
            m.take_along_axis(a, np.array([[0, 2]]), 1),
            m.take_along_axis(a, np.array([11, 0]), None),
            *m.array_split(a, 6, 1),
            *m.split(a, [3, 1, 9], -1),
            m.diff(a, 1, 0, append=a),
            m.diff(a, 9),
            m.linspace(-3, 4, 6, dtype="int32"),
            m.linspace(1, 2, 1),
            *(m.blackman(1), m.bartlett(-2), m.tensordot(a, a, (0, 0)), m.tensordot(a, a, 0)),
            m.moveaxis(a[None, :, None], (0, 1), (-1, 2)),
        ]

    agree(expression, normal(3, 4))
    assert T.linspace(0.1, 0.9, 50).eval()[-1] == 0.9
    assert np.isnan(T.linspace(0, 1, 1, retstep=True)[1].eval())


def test_operands_of_the_greatest_rank():
    a = normal(2, *[1] * 14, 2)
    agree(lambda m, a: [m.tile(a, 2), m.repeat(a, 2, 0), m.kron(a, a)], a)


@pytest.mark.parametrize(
    "subscripts",
    [
        "ii",
        "ii->i",
        "iii->i",
        "iji->ji",
        "ijij",
        "ji",
        "Ba,aA",
        "i,j",
        "ij,ij->ij",
        "ij,ij->j",
        "ijk,jil->kl",
        "bi,bij->bj",
        "abi,abij->baj",
        "abij,abjk->abik",
        "ij,k->ik",
        "i,i,i",
        "ij,jk,ki",
        "ij,jk,kl,lm->mi",
        "...i,...i",
        "i...,...i->...",
        "...ij,j...",
        "ia,ib,ic->abc",
        ",i->i",
    ],
)
def test_einsum(subscripts):
    words = [word.replace("...", "yz") for word in subscripts.partition("->")[0].split(",")]
    for sizes in ([2, 3, 4], [1, 2, 0], [3, 1]):
        arrays = [normal(*(sizes[ord(c) % len(sizes)] for c in word)) for word in words]
        agree(lambda m, *xs: [m.einsum(subscripts, *xs)], *arrays)


def test_einsum_broadcasts_and_takes_sublists():
    def expression(m, a, b):
        return [
            *(m.einsum("...j,...j", a, b), m.einsum("aij,kj->ik", a, b)),
            *(m.einsum("aij,ij->a", a, b), m.einsum(a, [30, ..., 1], b, [2, 1])),
            m.einsum(a, [0, 1, 2], b, [3, 2], [3, 0], dtype="float64"),
        ]

    agree(expression, normal(2, 1, 4), normal(3, 4), declarations=[fixed])


@pytest.mark.parametrize("count", [3, 8, 20])
def test_einsum_takes_a_chain_from_its_thin_end(count):
    matrices, vector = [T.dmatrix() for _ in range(count - 1)], T.dvector()
    lists = [item for i, x in enumerate(matrices) for item in (x, [i, i + 1])]
    f = gnomon.function([*matrices, vector], T.einsum(*lists, vector, [count - 1]))
    products = [n for n in f.maker.fgraph.toposort() if type(n.op).__name__ in ("Dot", "Gemv")]
    assert [node.outputs[0].ndim for node in products] == [1] * (count - 1)
    arrays = [normal(2, 2, seed=i) for i in range(count - 1)] + [normal(2)]
    assert_close(f(*arrays), np.linalg.multi_dot(arrays))


def test_einsum_orders_by_static_extents():
    for shapes in ([(50, 2), (2, 50), (50, 3)], [(3, 50), (50, 2), (2, 50)]):
        inputs = [T.TensorType("float64", shape=shape)() for shape in shapes]
        nodes = gnomon.function(inputs, T.einsum("ij,jk,kl", *inputs)).maker.fgraph.toposort()
        assert (50, 50) not in [node.outputs[0].type.shape for node in nodes]


MASKED = {
    "whole": ((2, 3, 4), lambda m: m),
    "leading": ((2, 3), lambda m: m),
    "after_a_slice": ((3,), lambda m: np.s_[::-1, m]),
    "after_an_ellipsis": ((3, 4), lambda m: np.s_[None, ..., m]),
    "apart_from_an_integer": ((4,), lambda m: np.s_[1, :, m]),
    "beside_an_array": ((3,), lambda m: np.s_[[[0], [1]], m]),
    "scalar": ((), lambda m: m),
    "scalar_inside": ((), lambda m: np.s_[:, m, 1:]),
    "two_scalars": ((), lambda m: np.s_[m, 0, ..., m]),
}


@pytest.mark.parametrize("case", MASKED)
@pytest.mark.parametrize("share", [0, 0.6, 1])
@pytest.mark.parametrize("is_constant", [False, True])
def test_masks(case, share, is_constant, mode):
    shape, key = MASKED[case]
    a, mask = normal(2, 3, 4), np.asarray(np.random.default_rng(2).random(shape) < share)
    values = normal(*a[key(mask)].shape, seed=1)

    def expression(x, m, v):
        part = x[key(mask if is_constant else m)]
        writes = [f(part, new) for new in (v, 7) for f in (T.set_subtensor, T.inc_subtensor)]
        return [part, part.shape, gnomon.grad((part * v).sum(), x), *writes]

    def written(base, new):
        base = base.copy()
        base[key(mask)] = new
        return base

    part = a[key(mask)]
    expected = [part, np.array(part.shape), written(0 * a, values)]
    expected += [written(a, new) for new in (values, part + values, 7, part + 7)]
    for actual, e in zip(evaluate(expression, a, mask, values, mode=mode), expected, strict=True):
        assert_close(actual, e)


def test_writing_one_value_under_a_mask_keeps_the_type_and_finds_no_positions():
    x, mask = T.frow(), T.matrix(dtype="bool")
    written = T.set_subtensor(x[mask], 0)
    assert written.type == x.type
    f = gnomon.function([x, mask], written)
    assert not any("nonzero" in name.lower() for name in op_names(f))
    assert_same(f([[np.nan, 2]], [[True, False]]), np.array([[0, 2]], "float32"))


# Each is given a matrix of shape (3, 4).
ERRORS = [
    (IndexError, "mask", lambda a: a[a[0] > 0]),
    (IndexError, "mask", lambda a: a[:, [True, False]]),
    (IndexError, "mask", lambda a: T.set_subtensor(a[a.T > 0], 0)),
    (IndexError, "too many", lambda a: a[0, a > 0]),
    (IndexError, "bounds", lambda a: T.take(a, [12])),
    (IndexError, "bounds", lambda a: T.take(a[:0], [0], mode="wrap")),
    (IndexError, "integers", lambda a: T.take_along_axis(a, a)),
    (TypeError, "integers", lambda a: T.take(a, [1.0])),
    (TypeError, "integers", lambda a: T.repeat(a, 1.5)),
    (TypeError, "integer", lambda a: T.pad(a, 1.5)),
    (TypeError, "safely", lambda a: T.einsum("ij", a, dtype="float32")),
    (AxisError, "swapaxes of a", lambda a: T.swapaxes(a, 0, 2)),
    (AxisError, "expand_dims of a", lambda a: T.expand_dims(a, 3)),
    (AxisError, "roll of a", lambda a: T.roll(a, 1, -3)),
    (AxisError, "var of a", lambda a: a.var(2)),
    (ValueError, "twice", lambda a: T.diagonal(a, 0, 1, -1)),
    (ValueError, "extent 1", lambda a: T.squeeze(a, 0)),
    (ValueError, "equal parts", lambda a: T.split(a, 2)[0]),
    (ValueError, "parts", lambda a: T.array_split(a, 10**9)),
    (ValueError, "order", lambda a: T.diff(a, 10**9)),
    (ValueError, "differ in extent", lambda a: T.tensordot(a, a.T)),
    (ValueError, "extent", lambda a: T.einsum("ij,ji", a, a)),
    (ValueError, "differ in extent", lambda a: T.einsum("ii", a)),
    (ValueError, "do not fit", lambda a: T.einsum("i", a)),
    (ValueError, "2 operands", lambda a: T.einsum("ij,jk", a)),
    (ValueError, "twice", lambda a: T.einsum("ij->ii", a)),
    (ValueError, "no operand", lambda a: T.einsum("ij->k", a)),
    (ValueError, "ellipsis", lambda a: T.einsum("...j->j", a)),
    (ValueError, "subscript", lambda a: T.einsum("i..j", a)),
    (ValueError, "negative", lambda a: T.eye(-a.shape[0])),
    (ValueError, "negative", lambda a: T.tile(a, -a.shape[0])),
    (ValueError, "negative", lambda a: T.pad(a, (1, -1))),
    (ValueError, "negative", lambda a: T.linspace(0, 1, -1)),
    (ValueError, "count", lambda a: T.repeat(a, T.stack([1, 2, -a.shape[0]]), 0)),
    (ValueError, "count", lambda a: T.repeat(a, [2**62] * 3, 0)),
    (ValueError, "do not match", lambda a: T.repeat(a, [1, 2], 0)),
    (ValueError, "limit", lambda a: T.tile(a, 2**59)),
    (ValueError, "empty", lambda a: T.pad(a[:0], 1, "edge")),
    (ValueError, "pair", lambda a: T.pad(a, (1, 2, 3))),
    (ValueError, "mode", lambda a: T.pad(a, 1, "median")),
]


@pytest.mark.parametrize(("error", "words", "expression"), ERRORS)
@pytest.mark.parametrize("declare", [symbol, fixed])
def test_errors(error, words, expression, declare):
    x = declare(normal(3, 4))
    x.name = "a"
    with pytest.raises(error, match=words):
        gnomon.function([x], expression(x), on_unused_input="ignore")(normal(3, 4))


def test_numpys_keywords():
    def expression(m, a):
        return [
            *(m.arange(stop=4), m.arange(stop=5, step=2), m.arange(start=1, stop=3)),
            *(m.clip(a, a_min=0, a_max=1), np.clip(a, a_min=0, a_max=None), m.clip(a, max=0)),
            *(m.var(a, correction=1), m.std(a, 0, correction=1), np.amax(a, 1), np.amin(a)),
            *(m.astype(a, "int8", copy=False), a.astype("float32", copy=False)),
            *(m.concatenate([a, a > 0], dtype="float32"), m.stack([a > 0], dtype="int8")),
            *(a.reshape(4, 6, order=order) for order in "CF"),
            *(f(order) for f in (a.ravel, a.flatten) for order in "CF"),
        ]

    agree(expression, normal(2, 3, 4), declarations=[symbol])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda m, a: m.arange(step=2), TypeError),
        (lambda m, a: m.clip(a, 0, 1, max=2), ValueError),
        (lambda m, a: m.var(a, ddof=1, correction=1), ValueError),
        (lambda m, a: m.stack([a], dtype="int64"), TypeError),
        (lambda m, a: a.reshape(-1, order="K"), ValueError),
        (lambda m, a: m.vecdot(a, a[:, :1]), ValueError),
        (lambda m, a: m.linalg.matrix_rank(a, 1, rtol=1), ValueError),
    ],
)
def test_keywords_that_numpy_refuses(call, error):
    a = normal(2, 3)
    with pytest.raises(error):
        call(np, a)
    with pytest.raises(error):
        evaluate(lambda x: call(T, x), a)


def test_a_first_parameter_has_numpys_name_or_none():
    for ours, theirs in ((T, np), (T.linalg, np.linalg)):
        for name in set(ours.__all__) & set(theirs.__all__) - {"arange"}:
            if inspect.isfunction(f := getattr(ours, name)):
                first = next(iter(inspect.signature(f).parameters.values()))
                if first.kind == first.POSITIONAL_OR_KEYWORD:
                    assert first.name in inspect.signature(getattr(theirs, name)).parameters, name


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16"])
def test_vecdot_keeps_narrow_dtypes(dtype):
    a = np.random.default_rng(0).integers(0, 20, (3, 4)).astype(dtype)
    agree(lambda m, a: [m.vecdot(a, a[0]), np.vecdot(a, a, axis=0)], a)


def test_matrix_rank_of_deficient_matrices():
    def expression(m, a):
        rank = m.linalg.matrix_rank
        return [
            *(rank(a), rank(a, 0.1), rank(a, [0.1, 2, 0]), rank(a, rtol=0.1)),
            *(rank(a[0], hermitian=True), rank(a > 0)),
            *(rank(vector) + np.int64(0) for vector in (a[0, 0], a[2, 0])),
        ]

    a = np.stack([np.diag([5, 1, 0.01]), np.arange(9).reshape(3, 3), np.zeros((3, 3))])
    agree(expression, a)


@pytest.mark.parametrize("name", ["expit", "softmax", "logsumexp"])
def test_special_functions_of_narrow_integers_give_float64(name):
    a = np.array([-3, 0, 100], "int8")
    expected = getattr(scipy.special, name)(a.astype("float64"))
    assert_close(evaluate(getattr(T.special, name), a), expected)
