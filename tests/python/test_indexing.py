"""Reading and writing through subscripts, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import gnomon
import gnomon.tensor as T
from helpers import DTYPES, LAYOUTS, assert_same, compile_for, evaluate, normal, symbol
from operation_table import ROWS, function_named

MODES = st.sampled_from(["FAST_RUN", "FAST_COMPILE"])
BOUNDS = st.none() | st.integers(-8, 8) | st.sampled_from([-(2**63), 2**63 - 1])
SLICES = st.builds(slice, BOUNDS, BOUNDS, BOUNDS.filter(lambda step: step != 0))


def numbered(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


@st.composite
def subscripts(draw, advanced):
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=4, min_side=int(advanced), max_side=4))
    common = draw(arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    key = []
    for n in shape:
        choices = [SLICES] + [st.integers(-n, n - 1)] * (n > 0)
        if advanced:
            extents = draw(st.sampled_from([common, common[-1:], (*common[:-1], 1)]))
            dtype = draw(st.sampled_from(["int8", "int32", "int64"]))
            choices += [arrays.arrays(dtype, extents, elements=st.integers(-n, n - 1))] * 2
        key.append(draw(draw(st.sampled_from(choices))))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(key)))
        key[start : start + draw(st.integers(0, 2))] = [Ellipsis]
    for _ in range(draw(st.integers(0, 2))):
        key.insert(draw(st.integers(0, len(key))), None)
    return shape, tuple(key)


def made_symbolic(key, inputs):
    """`key` with a new input for each number and array. `inputs` gains their values."""

    def convert(item):
        if isinstance(item, slice):
            return slice(convert(item.start), convert(item.stop), convert(item.step))
        if item is None or item is Ellipsis:
            return item
        value = np.asarray(item)
        variable = T.TensorType(value.dtype, [n == 1 for n in value.shape])()
        inputs[variable] = value
        return variable

    return tuple(convert(item) for item in key)


def check_subscript(shape, key, symbolic, mode):
    values = numbered(*shape)
    part = np.asarray(values[key])
    new = -numbered(*part.shape)
    x, y = symbol(values), symbol(np.asarray(new))
    inputs = {x: values, y: new}
    selected = x[made_symbolic(key, inputs) if symbolic else key]

    def run(outputs):
        f = gnomon.function(list(inputs), outputs, mode, on_unused_input="ignore")
        return f(*inputs.values())

    read, written, added = run(
        [selected, T.set_subtensor(selected, y), T.inc_subtensor(selected, y)]
    )
    assert_same(read, part)
    assert tuple(run(selected.shape)) == part.shape
    assert all(n in (None, m) for n, m in zip(selected.type.shape, part.shape, strict=True))
    expected_written, expected_added = values.copy(), values.copy()
    for position, value in zip(part.astype(int).flat, np.ravel(new), strict=True):
        expected_written.flat[position - 1] = value
        expected_added.flat[position - 1] += value
    assert_array_equal(written, expected_written)
    assert_array_equal(added, expected_added)
    assert_array_equal(values, numbered(*shape))


@settings(max_examples=250)
@given(subscripts(advanced=False), st.booleans(), MODES)
def test_slices_and_positions_read_and_write_as_in_numpy(case, symbolic, mode):
    check_subscript(*case, symbolic, mode)


@settings(max_examples=350)
@given(subscripts(advanced=True), st.booleans(), MODES)
def test_integer_arrays_are_placed_as_in_numpy(case, symbolic, mode):
    check_subscript(*case, symbolic, mode)


@settings(max_examples=150)
@given(st.integers(0, 7), SLICES, SLICES, st.booleans())
def test_a_slice_of_a_slice_selects_what_numpy_selects(n, first, second, static):
    x = T.TensorType("float64", shape=[n if static else None])()
    part, expected = x[first][second], numbered(n)[first][second]
    actual, length = gnomon.function([x], [part, part.shape[0]])(numbered(n))
    assert_same(actual, expected)
    assert length == len(expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_gathered_and_scattered(dtype):
    values, rows = (numbered(4, 3) % 3).astype(dtype), np.array([3, 0, 3], "uint8")
    read, added = evaluate(lambda x, i: [x[i], T.inc_subtensor(x[i], x[1])], values, rows)
    assert_same(read, values[rows])
    np.add.at(values, rows, values[1].copy())
    assert_same(added, values)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_lookups_work_in_any_layout(layout):
    table, rows = np.rint(9 * normal(50, 33)), np.random.default_rng(0).integers(-50, 50, 5000)
    arguments = LAYOUTS[layout](table), LAYOUTS[layout](rows)
    f = compile_for(lambda x, i: [x[i], x.T[:, i], T.inc_subtensor(x[i], x[i])], table, rows)
    read, columns, added = f(*arguments)
    assert_array_equal(read, table[rows])
    assert_array_equal(columns, table.T[:, rows])
    np.add.at(table, rows, table[rows])
    assert_array_equal(added, table)


@pytest.mark.parametrize("key", [np.s_[1:3], np.s_[[2, 0]], np.s_[::-2, :]])
def test_a_written_value_broadcasts_into_the_part(key, mode):
    for value in (7, np.array([1.0, 2.0, 3.0]), np.array([[1.0], [2.0]]), np.int8(3)):
        x, expected = T.dmatrix(), numbered(4, 3)
        f = gnomon.function([x], T.set_subtensor(x[key], value), mode)
        expected[key] = value
        assert_same(f(numbered(4, 3)), expected)


@pytest.mark.parametrize("key", [np.s_[1:3], np.s_[[2, 0]]])
@pytest.mark.parametrize("write", [T.set_subtensor, T.inc_subtensor])
def test_a_written_value_of_the_wrong_shape_is_a_value_error(write, key, mode):
    f = compile_for(lambda x, y: write(x[key], y), normal(4, 3), normal(2, 3), mode=mode)
    for shape in [(3, 3), (2, 2), (1, 3)]:
        with pytest.raises(ValueError):
            f(normal(4, 3), normal(*shape))


@pytest.mark.parametrize("position", [4, -5, 2**63 - 1, -(2**63), np.uint64(2**64 - 1)])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_position_out_of_range_is_an_index_error(position, rank, mode):
    index = np.full([2] * rank, position)
    for use in (lambda p: p, lambda p: T.set_subtensor(p, 0), lambda p: T.inc_subtensor(p, 1)):
        with pytest.raises(IndexError):
            evaluate(lambda x, i, use=use: use(x[i]), normal(4, 3), index, mode=mode)


def test_an_index_error_gives_the_position_and_the_length():
    with pytest.raises(IndexError, match=r"(?s)17.*13.*test_indexing\.py"):
        evaluate(lambda x, i: x[i], normal(13), np.array([0, 17]))


def test_a_step_of_zero_is_a_value_error(mode):
    with pytest.raises(ValueError):
        evaluate(lambda x, step: x[::step], normal(4), np.array(0), mode=mode)


def test_index_arrays_that_do_not_broadcast_are_refused(mode):
    with pytest.raises((IndexError, ValueError)):
        evaluate(lambda x, i, j: x[i, j], normal(4, 4), np.arange(2), np.arange(3), mode=mode)


@pytest.mark.parametrize("key", [(0, 0, 0), (..., ...), 1.5, "a", [0.5], np.s_[1.0:]])
def test_a_malformed_subscript_is_refused_when_it_is_built(key):
    with pytest.raises((IndexError, TypeError)):
        T.dmatrix()[key]


def test_writing_needs_a_subscript():
    x = T.dvector()
    with pytest.raises(TypeError, match=r"x\[key\]"):
        T.set_subtensor(x + 1, 0)
    with pytest.raises(TypeError, match="set_subtensor"):
        x[0] = 1


def test_set_drops_leading_axes_of_extent_one():
    for key, shape in [(0, (1, 3)), ((0, 1), (1, 1)), ([1, 0], (1, 1, 2, 3))]:
        expected, values = numbered(2, 3), -numbered(*shape)
        expected[key] = values if shape != (1, 1) else values.item()
        m = T.dmatrix()
        assert_same(T.set_subtensor(m[key], values).eval({m: numbered(2, 3)}), expected)


def test_the_result_of_a_function_is_not_a_subscript():
    rng = np.random.default_rng(0)
    for row in ROWS.values():
        if row.name in ("split", "array_split"):  # These give subscripts of the operand.
            continue
        inputs = [symbol(np.asarray(x.draw(rng, x.shape))) for x in row.operands]
        results = row.call(function_named(row.name), *inputs)
        for y in results if isinstance(results, list | tuple) else [results]:
            with pytest.raises(TypeError, match="must have the form"):
                T.set_subtensor(y, 1)
