"""Reductions. `axis` is one axis, several, or None for all of them."""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import DTypeLike

from gnomon import _core
from gnomon.tensor._create import as_tensor_variable
from gnomon.tensor._elemwise import astype
from gnomon.tensor._extents import axes_of, extents, product
from gnomon.tensor._operands import AxisLike, TensorLike, apply, to_axes
from gnomon.tensor._type import dtype_name
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]


def _reduce(
    builder: Callable[..., _core.Var],
    x: TensorLike,
    axis: AxisLike,
    keepdims: bool,
    dtype: DTypeLike | None = None,
) -> TensorVariable:
    if dtype is None:
        return apply(builder, x, to_axes(axis), bool(keepdims))
    return astype(_reduce(builder, astype(x, dtype), axis, keepdims), dtype)


def sum(
    x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> TensorVariable:
    """The sum. Bools and narrow integers give 64 bits, and float32 accumulates in float64."""
    return _reduce(_core.sum, x, axis, keepdims, dtype)


def prod(
    x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> TensorVariable:
    """The product. Its gradient is right where elements are zero."""
    return _reduce(_core.prod, x, axis, keepdims, dtype)


def mean(
    x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> TensorVariable:
    """The mean. Bools and integers give float64."""
    return _reduce(_core.mean, x, axis, keepdims, dtype)


def max(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """The greatest element, or NaN if there is one. Every tie gets the whole gradient."""
    return _reduce(_core.max, x, axis, keepdims)


def min(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """The least element, or NaN if there is one. Every tie gets the whole gradient."""
    return _reduce(_core.min, x, axis, keepdims)


def argmax(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """The first position of the greatest element, counting through several axes in C order."""
    return _reduce(_core.argmax, x, axis, keepdims)


def argmin(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """The first position of the least element, counting through several axes in C order."""
    return _reduce(_core.argmin, x, axis, keepdims)


def all(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """Whether no element is zero."""
    return _reduce(_core.all, x, axis, keepdims)


def any(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """Whether some element is not zero."""
    return _reduce(_core.any, x, axis, keepdims)


def logsumexp(x: TensorLike, /, axis: AxisLike = None, keepdims: bool = False) -> TensorVariable:
    """log(sum(exp(x))), without overflow."""
    return _reduce(_core.logsumexp, x, axis, keepdims)


def var(
    x: TensorLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: TensorLike = 0,
    keepdims: bool = False,
    correction: TensorLike | None = None,
) -> TensorVariable:
    """The sum of squared distances from the mean, divided by their number less `ddof`.

    `correction` is another name for `ddof`.
    """
    ddof = _lost_degrees("var", ddof, correction)
    variance, wanted = _variance("var", as_tensor_variable(x), axis, dtype, ddof, keepdims)
    return astype(variance, wanted)


def std(
    x: TensorLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: TensorLike = 0,
    keepdims: bool = False,
    correction: TensorLike | None = None,
) -> TensorVariable:
    """The square root of `var`. It has no finite gradient where it is zero."""
    ddof = _lost_degrees("std", ddof, correction)
    variance, wanted = _variance("std", as_tensor_variable(x), axis, dtype, ddof, keepdims)
    return astype(elemwise("sqrt", variance), wanted)


def _lost_degrees(name: str, ddof: TensorLike, correction: TensorLike | None) -> TensorLike:
    if correction is None:
        return ddof
    if not (isinstance(ddof, int) and ddof == 0):
        raise ValueError(f"{name}: ddof and correction cannot both be given")
    return correction


def _variance(
    name: str,
    x: TensorVariable,
    axis: AxisLike,
    dtype: DTypeLike | None,
    ddof: TensorLike,
    keepdims: bool,
) -> tuple[TensorVariable, str]:
    """The variance in at least float32, and the dtype that the result is to have."""
    natural = x.dtype if x.dtype.startswith("float") else "float64"
    wanted = natural if dtype is None else dtype_name(dtype)
    if not wanted.startswith("float"):
        raise TypeError(f"{name}: the dtype must be a float, not {wanted}")
    axes, shape = axes_of(name, x, axis), extents(x)
    wide = astype(x, "float32" if wanted == "float16" else wanted)
    squares = sum(elemwise("square", wide - mean(wide, axes, keepdims=True)), axes, None, keepdims)
    freedom = elemwise("maximum", astype(product(shape[i] for i in axes), "float64") - ddof, 0)
    return squares / astype(freedom, wide.dtype), wanted
