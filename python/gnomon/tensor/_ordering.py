"""Sorting, searching, counting, and running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, SupportsIndex

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from gnomon import _core
from gnomon.tensor._create import as_tensor_variable, concatenate, ones_like, zeros
from gnomon.tensor._extents import selected
from gnomon.tensor._operands import TensorLike, apply, require, result, to_axis, to_handle
from gnomon.tensor._type import dtype_name
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = ["argsort", "bincount", "cumprod", "cumsum", "nonzero", "searchsorted", "sort", "unique"]

_SortKind = Literal["quicksort", "mergesort", "heapsort", "stable"] | None


def _along(
    builder: Callable[..., _core.Var], a: TensorLike, axis: SupportsIndex | None
) -> TensorVariable:
    if axis is None:
        return apply(builder, as_tensor_variable(a).ravel(), 0)
    return apply(builder, a, to_axis(axis))


def _at_least_vector(a: TensorLike) -> TensorVariable:
    x = as_tensor_variable(a)
    return x.ravel() if x.ndim == 0 else x


def _check_kind(kind: _SortKind, stable: bool | None) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"kind must be quicksort, mergesort, heapsort or stable, not {kind!r}")
    if kind is not None and stable is not None:
        raise ValueError("kind and stable cannot both be given")


def sort(
    a: TensorLike,
    axis: SupportsIndex | None = -1,
    kind: _SortKind = None,
    *,
    stable: bool | None = None,
) -> TensorVariable:
    """The elements in ascending order along an axis, with NaN last. Every `kind` is stable."""
    _check_kind(kind, stable)
    return _along(_core.sort, a, axis)


def argsort(
    a: TensorLike,
    axis: SupportsIndex | None = -1,
    kind: _SortKind = None,
    *,
    stable: bool | None = None,
) -> TensorVariable:
    """The positions that sort an axis of up to 2**30 elements. Every `kind` is stable."""
    _check_kind(kind, stable)
    return _along(_core.argsort, _at_least_vector(a), axis)


def searchsorted(
    a: TensorLike,
    v: TensorLike,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> TensorVariable:
    """Where each of `v` would go in the sorted vector `a`: to the left or right of its equals.

    `sorter` gives the positions that sort `a`, if it is not in order already.
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    table = as_tensor_variable(a)
    if sorter is not None:
        order = as_tensor_variable(sorter)
        if order.ndim != 1 or "int" not in order.dtype:
            raise TypeError(f"searchsorted: sorter must be a vector of integers, not {order.type}")
        fits = elemwise("equal", order.shape[0], table.size)
        order = require(order, fits, "searchsorted: sorter and a differ in length")
        within = (order >= 0) & (order < table.size)
        table = table[require(order, within, "searchsorted: an entry of sorter is out of range")]
    return result(_core.searchsorted(table._var, to_handle(v), side == "right"), [table, v])


def nonzero(a: TensorLike) -> tuple[TensorVariable, ...]:
    """For each axis, the positions of the elements that are not zero, in C order."""
    return tuple(result(positions, [a]) for positions in _core.nonzero(to_handle(a)))


def bincount(
    x: TensorLike, /, weights: TensorLike | None = None, minlength: TensorLike = 0
) -> TensorVariable:
    """How often each of 0, 1, 2 and so on occurs in a vector, or the float64 sum of its weights."""
    amounts = None if weights is None else to_handle(weights)
    counts = _core.bincount(to_handle(x), amounts, to_handle(minlength, weak=True))
    return result(counts, [x, weights, minlength])


def _running(
    builder: Callable[..., _core.Var],
    a: TensorLike,
    axis: SupportsIndex | None,
    dtype: DTypeLike | None,
) -> TensorVariable:
    x = _at_least_vector(a)
    if dtype is None:
        return _along(builder, x, axis)
    return _along(builder, x.astype(dtype_name(dtype)), axis).astype(dtype_name(dtype))


def cumsum(
    a: TensorLike, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None
) -> TensorVariable:
    """The running sum along an axis, or of all elements. Bools and narrow integers give 64 bits."""
    return _running(_core.cumsum, a, axis, dtype)


def cumprod(
    a: TensorLike, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None
) -> TensorVariable:
    """The running product. Its derivatives of every order are right where elements are zero."""
    return _running(_core.cumprod, a, axis, dtype)


def _run_starts(ordered: TensorVariable, equal_nan: bool) -> TensorVariable:
    """Whether each element of a sorted vector differs from the one before it."""
    differs = elemwise("not_equal", ordered[1:], ordered[:-1])
    if equal_nan:
        differs = differs & ~elemwise("isnan", ordered[:-1])
    return concatenate([ones_like(ordered[:1], "bool"), differs])


def unique(
    ar: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or the distinct slices along `axis`, always in ascending order.

    With any `return_` option the result is a tuple, which goes on with the first position of each,
    the indices that rebuild `ar`, and how often each occurs. A slice that holds a NaN equals no
    other. The gradient goes to the first of equal elements.
    """
    x = as_tensor_variable(ar)
    along = 0 if axis is None else normalize_axis_index(to_axis(axis), x.ndim)
    if axis is None or x.ndim == 1:
        source = x.ravel()
        order = argsort(source)
        ordered = source[order] if return_index or return_inverse else sort(source)
        starts = _run_starts(ordered, equal_nan)
        (firsts,) = nonzero(starts)
        values = selected(ordered, firsts)
    else:
        slices = x.dimshuffle(along, *(k for k in range(x.ndim) if k != along))
        rows = slices.reshape((slices.shape[0], slices.shape[1:].prod()))
        keys = apply(_core.row_keys, rows)
        order = argsort(keys)
        starts = _run_starts(keys[order], False) | elemwise("isnan", rows).any(axis=1)[order]
        (firsts,) = nonzero(starts)
        values = selected(x, (*[slice(None)] * along, order[firsts]))

    results = [values]
    if return_index:
        results.append(selected(order, firsts))
    if return_inverse:
        blank = zeros(order.shape[0], "int64")
        labels = _core.set_subtensor(blank._var, [order._var], (cumsum(starts) - 1)._var)
        inverse = result(labels, [order])
        results.append(inverse.reshape(x.shape) if axis is None else inverse)
    if return_counts:
        edges = concatenate([firsts, order.shape])
        results.append(edges[1:] - edges[:-1])
    return values if len(results) == 1 else tuple(results)
