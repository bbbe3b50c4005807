"""upsample against a matrix of weights for each axis, built from the kernels' definitions."""

import math

import numpy as np
import pytest

import gnomon
import gnomon.tensor as T
from helpers import LAYOUTS, assert_close, compile_for, evaluate, normal, op_names

MODES = [("nearest", False), ("linear", False), ("linear", True), ("cubic", False), ("cubic", True)]
each_mode = pytest.mark.parametrize(("mode", "corners"), MODES)


def kernel(distance, mode):
    if mode == "linear":
        return max(1 - distance, 0)
    if distance <= 1:
        return 1.25 * distance**3 - 2.25 * distance**2 + 1
    return -0.75 * (distance**3 - 5 * distance**2 + 8 * distance - 4) if distance < 2 else 0


def weights(length, scale, mode, corners):
    count = math.floor(length * scale)
    if count == length and mode == "linear":
        return np.eye(length)
    matrix = np.zeros((count, length))
    for i in range(count):
        if mode == "nearest":
            matrix[i, min(int(np.float32(i) * np.float32(1 / scale)), length - 1)] = 1
            continue
        place = i * (length - 1) / max(count - 1, 1) if corners else (i + 0.5) / scale - 0.5
        for j in range(math.floor(place) - 1, math.floor(place) + 3):
            matrix[i, min(max(j, 0), length - 1)] += kernel(abs(place - j), mode)
    return matrix


def along_space(x, matrices):
    for axis, matrix in enumerate(matrices, 2):
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def matrices_for(x, scales, mode, corners):
    return [weights(n, s, mode, corners) for n, s in zip(x.shape[2:], scales, strict=True)]


def reference(x, scales, mode, corners):
    return along_space(x, matrices_for(x, scales, mode, corners))


@each_mode
@pytest.mark.parametrize("scales", [(3,), (0.4,), (17,), (2, 1.25), (0.5, 1, 2)], ids=str)
@pytest.mark.parametrize("last", [False, True])
def test_values_and_shapes_at_any_size(mode, corners, scales, last):
    arrange = (lambda a: np.moveaxis(a, 1, -1)) if last else (lambda a: a)
    shapes = [(2, 3, 5, 7, 4), (1, 1, 1, 2, 1), (0, 2, 3, 3, 3), (2, 2, 0, 4, 0)]
    images = [normal(*shape[: 2 + len(scales)]) for shape in shapes]
    f = compile_for(lambda x: T.nnet.upsample(x, scales, mode, corners, last), images[0])
    shape = compile_for(lambda x: T.nnet.upsample(x, scales, mode, corners, last).shape, images[0])
    assert "Upsample" not in op_names(shape)
    for image in images:
        expected = arrange(reference(image, scales, mode, corners))
        assert_close(f(arrange(image)), expected)
        assert tuple(shape(arrange(image))) == expected.shape


@each_mode
def test_first_and_second_derivatives(mode, corners):
    image, scales = normal(2, 2, 4, 5), (2, 0.7)

    def expression(x):
        first = gnomon.grad((T.nnet.upsample(x, scales, mode, corners) ** 3).sum(), x)
        return [first, gnomon.grad((first * image).sum(), x)]

    y = reference(image, scales, mode, corners)
    adjoints = [matrix.T for matrix in matrices_for(image, scales, mode, corners)]
    first, second = evaluate(expression, image)
    assert_close(first, along_space(3 * y**2, adjoints))
    assert_close(second, along_space(6 * y**2, adjoints))


@each_mode
@pytest.mark.parametrize("last", [False, True])
def test_random_sizes_and_scales_with_their_gradients(mode, corners, last):
    rng = np.random.default_rng(0)
    arrange = (lambda a: np.moveaxis(a, 1, -1)) if last else (lambda a: a)
    for _ in range(15):
        rank = rng.integers(1, 4)
        image = normal(2, rng.choice([1, 3, 9]), *rng.integers(1, [300, 30, 8][rank - 1], rank))
        scales = [rng.choice([0.5, 1.5, 2, 4, rng.uniform(0.2, 3)]) for _ in range(rank)]

        def expression(x, scales=scales):
            y = T.nnet.upsample(x, scales, mode, corners, last)
            return [y, gnomon.grad((y * y).sum() / 2, x)]

        matrices = matrices_for(image, scales, mode, corners)
        expected = along_space(image, matrices)
        value, grad = evaluate(expression, np.ascontiguousarray(arrange(image)))
        assert_close(value, arrange(expected))
        assert_close(grad, arrange(along_space(expected, [matrix.T for matrix in matrices])))


def test_vectorizing_the_value_and_the_gradient():
    images, x = normal(3, 1, 2, 4), T.dtensor3()
    y = T.nnet.upsample(x, 1.5, "linear")
    outputs = gnomon.gradient.vectorize([y, gnomon.grad((y * y).sum() / 2, x)], {x: images})
    value, grad = gnomon.function([], outputs)()
    matrix = weights(4, 1.5, "linear", False)
    assert_close(value, images @ matrix.T)
    assert_close(grad, images @ matrix.T @ matrix)


def test_a_float16_gradient_is_summed_in_float32():
    image = np.ones((1, 1, 2), "float16")
    grad = evaluate(lambda x: gnomon.grad(T.nnet.upsample(x, 4096).sum(), x), image)
    assert_close(grad, image * 4096)


@each_mode
def test_static_extents_stay_static(mode, corners):
    image = normal(1, 3, 1, 5)
    y = T.nnet.upsample(image, (2, 1.5), mode, corners)
    assert y.type.shape == (1, 3, 2, 7)
    assert_close(y.eval(), reference(image, (2, 1.5), mode, corners))


def test_nearest_stays_exact_on_a_long_axis():
    signal = np.arange(2**20 + 100)[None, None]
    actual = evaluate(lambda x: T.nnet.upsample(x, 1.5), signal)
    assert_close(actual, np.arange(signal.size * 3 // 2)[None, None] * 2 // 3)


def test_any_layout():
    image = normal(2, 3, 4, 5)
    f = compile_for(lambda x: T.nnet.upsample(x, (1.5, 2), "cubic"), image)
    for layout in LAYOUTS.values():
        assert_close(f(layout(image)), reference(image, (1.5, 2), "cubic", False))


@pytest.mark.parametrize(
    ("dtype", "mode"), [("bool", "nearest"), ("uint8", "nearest"), ("float16", "linear")]
)
def test_the_dtype_is_kept(dtype, mode):
    image = np.arange(12).reshape(1, 1, 3, 4).astype(dtype)
    actual = evaluate(lambda x: T.nnet.upsample(x, (2, 0.5), mode), image)
    expected = reference(image.astype(float), (2, 0.5), mode, False).astype(dtype)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("scale", [2, 2.5])
def test_a_nan_reaches_only_its_neighbours(scale):
    image = np.ones((1, 1, 20))
    image[..., 10] = np.nan
    actual = evaluate(lambda x: T.nnet.upsample(x, scale, "linear"), image)
    assert np.isnan(actual).sum() == 2 * scale


@pytest.mark.parametrize("scale", [0, -1.5, (2, 0), math.nan, math.inf, (2, 2, 2)])
def test_a_bad_scale_is_named(scale):
    with pytest.raises(ValueError, match="scale") as caught:
        T.nnet.upsample(T.dtensor4(), scale)
    assert str(scale) in str(caught.value)


def test_other_bad_input_is_refused():
    x = T.dtensor4()
    with pytest.raises(ValueError, match="'area'"):
        T.nnet.upsample(x, 2, "area")
    with pytest.raises(ValueError, match="align_corners"):
        T.nnet.upsample(x, 2, align_corners=True)
    with pytest.raises(ValueError, match="2 axes"):
        T.nnet.upsample(T.dmatrix(), 2)
    with pytest.raises(TypeError, match="int64"):
        T.nnet.upsample(T.ltensor4(), 2, "linear")
    with pytest.raises(TypeError, match="must be a number"):
        T.nnet.upsample(x, T.dscalar())
    with pytest.raises(ValueError, match=r"2\*\*40"):
        evaluate(lambda x: T.nnet.upsample(x, 2.0**40), normal(1, 1, 3))
