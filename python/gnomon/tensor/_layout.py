"""Shapes, and the same elements arranged differently."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gnomon import _core
from gnomon.tensor._create import as_tensor_variable
from gnomon.tensor._operands import TensorLike, apply, result, to_axis, to_extents, to_handle
from gnomon.tensor._variable import TensorVariable

_NEW_AXIS = -1


def shape(x: TensorLike) -> TensorVariable:
    """The extents of `x`, as an int64 vector."""
    return apply(_core.shape, x)


def specify_shape(x: TensorLike, shape: Any) -> TensorVariable:
    """`x`, with an AssertionError at run time unless it has this shape.

    An entry may be None, for any extent. Constant entries become part of the result's type.
    """
    x = as_tensor_variable(x)
    if not isinstance(shape, list | tuple):
        wanted = as_tensor_variable(shape)
        wanted = as_tensor_variable([wanted]) if wanted.ndim == 0 else wanted
    elif len(shape) != x.ndim:
        raise AssertionError(f"specify_shape: {len(shape)} extents were given for rank {x.ndim}")
    else:
        entries = [x.shape[axis] if n is None else n for axis, n in enumerate(shape)]
        wanted = as_tensor_variable(entries or np.zeros(0, "int64"))
    return result(_core.specify_shape(x._var, wanted._var), [x, wanted])


def specify_broadcastable(x: TensorLike, *axes: SupportsIndex) -> TensorVariable:
    """`x`, broadcasting along these axes, which must have extent 1 at run time."""
    return apply(_core.specify_broadcastable, x, [to_axis(axis) for axis in axes])


def dimshuffle(x: TensorLike, order: Sequence[SupportsIndex | None]) -> TensorVariable:
    if any(axis is not None and to_axis(axis) < 0 for axis in order):
        raise ValueError(f"dimshuffle: the axes {list(order)} cannot count from the end")
    return apply(_core.dimshuffle, x, [_NEW_AXIS if axis is None else axis for axis in order])


def transpose(x: TensorLike, axes: Sequence[SupportsIndex] | None = None) -> TensorVariable:
    """`x` with its axes in this order, or else reversed."""
    x = as_tensor_variable(x)
    if axes is None:
        return dimshuffle(x, range(x.ndim)[::-1])
    if len(axes) != x.ndim:
        raise ValueError(f"transpose: the axes {tuple(axes)} do not fit a tensor of rank {x.ndim}")
    return dimshuffle(x, normalize_axis_tuple([to_axis(axis) for axis in axes], x.ndim))


def reshape(x: TensorLike, shape: Any) -> TensorVariable:
    """The elements of `x` in C order, under a shape in which one extent may be -1."""
    extents, operands = to_extents(shape)
    return result(_core.reshape(to_handle(x), extents), [x, *operands])


def ravel(x: TensorLike) -> TensorVariable:
    """The elements of `x` in C order, as a vector."""
    return reshape(x, -1)
