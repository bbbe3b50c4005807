"""Diagonals and triangles. An offset counts diagonals above the main one."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from gnomon.tensor._create import arange, as_tensor_variable, concatenate, zeros
from gnomon.tensor._extents import (
    Extent,
    IntegerLike,
    axes_of,
    extents,
    greatest,
    is_exactly,
    label,
    least,
    selected,
    to_count,
    to_integer,
)
from gnomon.tensor._layout import expand_dims, moveaxis
from gnomon.tensor._operands import TensorLike
from gnomon.tensor._type import dtype_name
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = ["diag", "diagonal", "eye", "trace", "tril", "triu"]


def eye(
    N: IntegerLike, M: IntegerLike | None = None, k: IntegerLike = 0, dtype: DTypeLike | None = None
) -> TensorVariable:
    """An N by M matrix with ones on diagonal `k`, by default square and of `config.floatX`."""
    rows = to_count(N, "eye: the number of rows")
    columns = rows if M is None else to_count(M, "eye: the number of columns")
    on_diagonal = _compared("equal", rows, columns, to_integer(k, "eye: the offset"))
    return on_diagonal.astype(dtype_name(dtype))


def diagonal(
    x: TensorLike, /, offset: IntegerLike = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> TensorVariable:
    """A diagonal of the matrices that two axes form. It becomes the last axis."""
    return _diagonal("diagonal", as_tensor_variable(x), offset, axis1, axis2)


def trace(
    x: TensorLike,
    /,
    offset: IntegerLike = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: DTypeLike | None = None,
) -> TensorVariable:
    """The sum of a diagonal of the matrices that two axes form."""
    return _diagonal("trace", as_tensor_variable(x), offset, axis1, axis2).sum(-1, dtype)


def diag(x: TensorLike, /, k: IntegerLike = 0) -> TensorVariable:
    """Diagonal `k` of a matrix, or the square matrix that has a vector there and else zeros."""
    x = as_tensor_variable(x)
    if x.ndim == 2:
        return _diagonal("diag", x, k, 0, 1)
    if x.ndim != 1:
        raise ValueError(f"diag: {label(x)} is neither a vector nor a matrix")
    offset = to_integer(k, "diag: the offset")
    if not is_exactly(offset, 0):
        before, after = (zeros(greatest(n, 0), x.dtype) for n in (offset, -offset))
        x = concatenate([before, x, after])
    (n,) = extents(x)
    return _kept(x, _compared("equal", n, n, offset))


def tril(x: TensorLike, /, k: IntegerLike = 0) -> TensorVariable:
    """`x` with zeros above diagonal `k` of its last two axes."""
    return _triangle("tril", "greater_equal", as_tensor_variable(x), k)


def triu(x: TensorLike, /, k: IntegerLike = 0) -> TensorVariable:
    """`x` with zeros below diagonal `k` of its last two axes."""
    return _triangle("triu", "less_equal", as_tensor_variable(x), k)


def _diagonal(
    name: str, x: TensorVariable, k: IntegerLike, axis1: SupportsIndex, axis2: SupportsIndex
) -> TensorVariable:
    if x.ndim < 2:
        raise ValueError(f"{name}: {label(x)} has fewer than two axes")
    matrices = moveaxis(x, axes_of(name, x, (axis1, axis2)), (-2, -1))
    offset = to_integer(k, f"{name}: the offset")
    top, left = greatest(-offset, 0), greatest(offset, 0)
    rows, columns = extents(matrices)[-2:]
    steps = arange(least(rows - top, columns - left))
    return selected(matrices, (..., steps + top, steps + left))


def _triangle(name: str, comparison: str, x: TensorVariable, k: IntegerLike) -> TensorVariable:
    if x.ndim == 0:
        raise TypeError(f"{name}: {label(x)} has no axes")
    shape = extents(x)[-2:]  # A vector stands for every row of a square matrix.
    offset = to_integer(k, f"{name}: the offset")
    return _kept(x, _compared(comparison, shape[0], shape[-1], offset))


def _compared(comparison: str, rows: Extent, columns: Extent, offset: Extent) -> TensorVariable:
    """For each element, how the column where a diagonal crosses its row compares with its own."""
    return elemwise(comparison, expand_dims(arange(rows) + offset, 1), arange(columns))


def _kept(x: TensorVariable, mask: TensorVariable) -> TensorVariable:
    return elemwise("switch", mask, x, np.zeros((), x.dtype))
