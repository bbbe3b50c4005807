"""Evenly spaced samples, and the windows that are made from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, SupportsIndex, overload

from numpy.typing import DTypeLike

from gnomon.tensor._create import arange, as_tensor_variable
from gnomon.tensor._extents import IntegerLike, axis_of, greatest, same, to_count, to_integer
from gnomon.tensor._layout import expand_dims, moveaxis
from gnomon.tensor._operands import TensorLike
from gnomon.tensor._type import dtype_name
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = ["bartlett", "blackman", "hamming", "hanning", "linspace"]


@overload
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: IntegerLike = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
) -> TensorVariable: ...
@overload
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: IntegerLike = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
) -> tuple[TensorVariable, TensorVariable]: ...
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: IntegerLike = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
) -> TensorVariable | tuple[TensorVariable, TensorVariable]:
    """`num` evenly spaced samples from `start` to `stop`, along a new axis.

    With `retstep` the spacing is returned too. An integer dtype rounds the samples down.
    """
    count = to_count(num, "linspace: the number of samples")
    common = elemwise("add", start, stop)
    axis = axis_of("linspace", common, axis, added=1)
    natural = common.dtype if common.dtype.startswith("float") else "float64"
    wide = "float32" if natural == "float16" else natural
    first, last = (as_tensor_variable(end).astype(wide) for end in (start, stop))
    intervals = count - 1 if endpoint else count
    step = (last - first) / as_tensor_variable(greatest(intervals, 1)).astype(wide)
    positions = expand_dims(arange(count), range(1, step.ndim + 1))
    samples = positions.astype(wide) * step + first
    if endpoint:  # The sum may miss it by rounding.
        samples = elemwise("switch", same(positions, greatest(intervals, 1)), last, samples)
    wanted = natural if dtype is None else dtype_name(dtype)
    samples = elemwise("floor", samples) if "int" in wanted else samples
    samples = moveaxis(samples.astype(wanted), 0, axis)
    if not retstep:
        return samples
    return samples, elemwise("switch", intervals > 0, step, math.nan).astype(natural)


def hanning(M: IntegerLike) -> TensorVariable:
    """The Hann window of M points, in float64: a raised cosine that ends at zero."""
    return _window("hanning", M, lambda t: 0.5 + 0.5 * _cosine(t))


def hamming(M: IntegerLike) -> TensorVariable:
    """The Hamming window of M points, in float64: a raised cosine that ends at 0.08."""
    return _window("hamming", M, lambda t: 0.54 + 0.46 * _cosine(t))


def blackman(M: IntegerLike) -> TensorVariable:
    """The Blackman window of M points, in float64: a sum of two cosines that ends at zero."""
    return _window("blackman", M, lambda t: 0.42 + 0.5 * _cosine(t) + 0.08 * _cosine(2 * t))


def bartlett(M: IntegerLike) -> TensorVariable:
    """The Bartlett window of M points, in float64: a triangle that ends at zero."""
    return _window("bartlett", M, lambda t: 1 - abs(t))


def _window(
    name: str, length: IntegerLike, curve: Callable[[TensorVariable], TensorVariable]
) -> TensorVariable:
    """A curve sampled from -1 to 1. A single point is the peak."""
    n = greatest(to_integer(length, f"{name}: the number of points"), 0)
    t = arange(1 - n, n, 2, "float64") / greatest(n - 1, 1)
    return elemwise("switch", same(n, 1), 1, curve(t))


def _cosine(t: TensorVariable) -> TensorVariable:
    return elemwise("cos", math.pi * t)
