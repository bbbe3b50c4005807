"""Activations and resampling for neural networks."""

from gnomon import _core
from gnomon.tensor._operands import AxisLike, TensorLike, apply, to_axes
from gnomon.tensor._upsample import upsample
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = ["relu", "sigmoid", "softmax", "softplus", "upsample"]


def sigmoid(x: TensorLike) -> TensorVariable:
    """1 / (1 + exp(-x)), accurate for every x."""
    return elemwise("sigmoid", x)


def softplus(x: TensorLike) -> TensorVariable:
    """log(1 + exp(x)), accurate for every x."""
    return elemwise("softplus", x)


def relu(x: TensorLike, alpha: TensorLike = 0) -> TensorVariable:
    """`x` where it is positive, and `alpha * x` elsewhere. At 0 the two slopes are averaged."""
    positive = elemwise("relu", x)
    if isinstance(alpha, int | float) and alpha == 0:
        return positive
    return positive - elemwise("relu", elemwise("negative", x)) * alpha


def softmax(x: TensorLike, axis: AxisLike = -1) -> TensorVariable:
    """exp(x) scaled to sum to 1 along an axis: by default, along each row."""
    return apply(_core.softmax, x, to_axes(axis))
