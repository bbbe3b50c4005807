"""Resampling signals, images and volumes."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from gnomon import _core
from gnomon.tensor._operands import TensorLike, apply, result, to_handle
from gnomon.tensor._variable import TensorVariable

_MODES = ("nearest", "linear", "cubic")  # In the core's order.


def upsample(
    x: TensorLike,
    scale: float | Sequence[float],
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    align_corners: bool = False,
    channels_last: bool = False,
) -> TensorVariable:
    """`x` resampled along one to three spatial axes, as by PyTorch's `interpolate`.

    The axes are (batch, channels, *space), or (batch, *space, channels) with `channels_last`.
    `scale` is a positive number, or one for each spatial axis, and an extent n becomes
    floor(n * scale). With `align_corners` the first and last samples keep their places.
    """
    x = result(to_handle(x), [x])
    if not 3 <= x.ndim <= 5:
        raise ValueError(
            f"upsample: x needs a batch axis, a channel axis and 1 to 3 more, but has {x.ndim} axes"
        )
    if mode not in _MODES:
        raise ValueError(f"upsample: the mode is 'nearest', 'linear' or 'cubic', not {mode!r}")
    first_axis, scales = 1 if channels_last else 2, _scales(scale, x.ndim - 2)
    return apply(_core.upsample, x, first_axis, scales, _MODES.index(mode), bool(align_corners))


def _scales(scale: Any, count: int) -> list[float]:
    several = isinstance(scale, list | tuple) or (isinstance(scale, np.ndarray) and scale.ndim > 0)
    scales = list(scale) if several else [scale] * count
    if len(scales) != count:
        raise ValueError(f"upsample: the scale {scale} does not fit the {count} spatial axes of x")
    for each in scales:
        if not isinstance(each, Real):
            raise TypeError(f"upsample: a scale must be a number, not {type(each).__name__}")
        if each <= 0 or not each <= 2**40:
            raise ValueError(f"upsample: the scale must be positive and at most 2**40, not {scale}")
    return [float(each) for each in scales]
