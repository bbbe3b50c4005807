"""Tensors made by cutting, joining, turning and repeating the parts of others."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, SupportsIndex

from gnomon import _core
from gnomon.tensor._create import arange, as_tensor_variable, broadcast_to, concatenate, full
from gnomon.tensor._extents import (
    Extent,
    along,
    axes_of,
    axis_of,
    checked,
    extents,
    greatest,
    is_exactly,
    items_of,
    label,
    least,
    product,
    replaced,
    same,
    selected,
    to_count,
    to_integer,
    to_integers,
)
from gnomon.tensor._layout import expand_dims, ravel, reshape, specify_shape
from gnomon.tensor._operands import AxisLike, TensorLike, to_axes
from gnomon.tensor._ordering import searchsorted
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = [
    "array_split",
    "diff",
    "flip",
    "hstack",
    "pad",
    "repeat",
    "roll",
    "split",
    "tile",
    "vstack",
]

# Each part, and each difference, is a node of the graph.
_MOST_PARTS = 10_000
_MOST_DIFFERENCES = 1_000
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def vstack(tensors: Sequence[TensorLike], /) -> TensorVariable:
    """Tensors joined along the first axis. A scalar or a vector counts as a row."""
    return concatenate([_with_rank(x, 2) for x in tensors], 0)


def hstack(tensors: Sequence[TensorLike], /) -> TensorVariable:
    """Tensors joined along the second axis, or scalars and vectors joined end to end."""
    parts = [_with_rank(x, 1) for x in tensors]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def split(
    x: TensorLike, /, indices_or_sections: Any, axis: SupportsIndex = 0
) -> list[TensorVariable]:
    """`x` cut along an axis at these positions, or into so many parts of equal length."""
    return _split("split", as_tensor_variable(x), indices_or_sections, axis)


def array_split(
    x: TensorLike, /, indices_or_sections: Any, axis: SupportsIndex = 0
) -> list[TensorVariable]:
    """As `split`, but the first parts are one longer where the length does not divide evenly."""
    return _split("array_split", as_tensor_variable(x), indices_or_sections, axis)


def _split(name: str, x: TensorVariable, how: Any, axis: SupportsIndex) -> list[TensorVariable]:
    axis = axis_of(name, x, axis)
    if (cuts := items_of(how)) is None:
        count = to_integer(how, f"{name}: the number of parts")
        if not isinstance(count, int):
            raise TypeError(f"{name}: the number of parts must be known when the graph is built")
        if not 0 < count <= _MOST_PARTS:
            raise ValueError(f"{name}: there must be from 1 to {_MOST_PARTS} parts, not {count}")
        each, spare = divmod(extents(x)[axis], count)
        if name == "split":
            message = f"split: axis {axis} of {label(x)} does not divide into {count} equal parts"
            # The check goes on the cuts, so that the parts remain views of `x` itself.
            if not isinstance(each, int):
                each = checked(each, same(spare, 0), message)
            elif not is_exactly(spare, 0):
                raise ValueError(message)
            spare = 0
        cuts = [each * i + least(spare, i) for i in range(1, count)]
    before = (slice(None),) * axis
    return [x[*before, slice(*ends)] for ends in itertools.pairwise([None, *cuts, None])]


def flip(x: TensorLike, /, axis: AxisLike = None) -> TensorVariable:
    """`x` reversed along these axes, or along all of them."""
    x = as_tensor_variable(x)
    axes = axes_of("flip", x, axis)
    return selected(x, tuple(slice(None, None, -1 if i in axes else None) for i in range(x.ndim)))


def roll(x: TensorLike, /, shift: Any, axis: AxisLike = None) -> TensorVariable:
    """`x` shifted along axes, or as if flattened. What leaves one end enters at the other."""
    x = as_tensor_variable(x)
    if (axes := to_axes(axis)) is None:
        return reshape(roll(ravel(x), shift, 0), extents(x))
    shifts = _one_or_more(shift)
    count = len(axes) if len(shifts) == 1 else len(shifts)
    if len(axes) not in (1, count):
        raise ValueError(f"roll: {len(shifts)} shifts do not pair with {len(axes)} axes")
    shape = extents(x)
    for k in range(count):
        i = axis_of("roll", x, axes[k % len(axes)])
        cut = -to_integer(shifts[k % len(shifts)], "roll: a shift") % greatest(shape[i], 1)
        rolled = concatenate([along(x, i, slice(cut, None)), along(x, i, slice(cut))], i)
        x = rolled if rolled.type == x.type else specify_shape(rolled, shape)
    return x


def tile(x: TensorLike, /, reps: Any) -> TensorVariable:
    """The whole of `x` repeated so many times along each of the last axes."""
    counts = [to_count(n, "tile: a number of repetitions") for n in _one_or_more(reps)]
    x = _with_rank(x, len(counts))
    for axis, count in enumerate(reversed(counts)):
        x = _repeated(x, x.ndim - 1 - axis, count, each=False)
    return x


def repeat(
    x: TensorLike, /, repeats: TensorLike, axis: SupportsIndex | None = None
) -> TensorVariable:
    """Each element along an axis, or of the flattened tensor, repeated.

    `repeats` is one count for all, or a vector with one for each.
    """
    x = as_tensor_variable(x)
    x = ravel(x) if axis is None or x.ndim == 0 else x
    axis = axis_of("repeat", x, 0 if axis is None else axis)
    counts = to_integers(repeats, "repeat: the counts")
    if counts.ndim > 1:
        raise ValueError(f"repeat: the counts, {label(counts)}, must be a scalar or a vector")
    known = counts._var.value if counts._var.kind == "constant" else None
    if counts.type.shape in ((), (1,)):
        count = reshape(counts, ()).astype("int64") if known is None else int(known.item())
        return _repeated(x, axis, to_count(count, "repeat: a count"), each=True)
    message = f"repeat: the counts, {label(counts)}, do not match axis {axis} of {label(x)}"
    counts = checked(counts.astype("int64"), same(extents(counts)[0], extents(x)[axis]), message)
    tested = counts if known is None else known.astype("int64")
    valid = ((tested >= 0) & (tested <= 2**40)).all()
    counts = checked(counts, valid, "repeat: each count must be from 0 to 2**40")
    total = counts.sum() if known is None else sum(known.tolist())
    return along(x, axis, searchsorted(counts.cumsum(), arange(total), "right"))


def _repeated(x: TensorVariable, axis: int, count: Extent, each: bool) -> TensorVariable:
    """`x` with copies of each element along an axis, or else of the whole axis."""
    if is_exactly(count, 1):
        return x
    shape = extents(x)
    length = product([shape[axis], count])
    if x.ndim == _core.max_rank:  # There is no room for an axis of copies.
        return along(x, axis, arange(length) // count if each else arange(length) % shape[axis])
    pair = (shape[axis], count) if each else (count, shape[axis])
    copies = broadcast_to(expand_dims(x, axis + each), replaced(shape, axis, *pair))
    return reshape(copies, replaced(shape, axis, length))


def pad(
    x: TensorLike, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> TensorVariable:
    """`x` extended at both ends of each axis.

    `pad_width` and `constant_values` are one number, one pair (before, after), or a pair for each
    axis. The modes are "constant" (by default 0), "edge", "reflect", "symmetric" and "wrap".
    """
    x = as_tensor_variable(x)
    if mode not in _PAD_MODES:
        raise ValueError(f"pad: the mode must be one of {_PAD_MODES}, not {mode!r}")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"pad: the mode {mode!r} takes no constant_values")
    widths = _pairs("pad_width", pad_width, x)
    values = _pairs("constant_values", 0 if constant_values is None else constant_values, x)
    for axis in range(x.ndim):
        before, after = (to_count(n, "pad: a width") for n in widths[axis])
        if is_exactly(before, 0) and is_exactly(after, 0):
            continue
        shape = extents(x)
        if mode == "constant":
            head = full(replaced(shape, axis, before), values[axis][0], x.dtype)
            tail = full(replaced(shape, axis, after), values[axis][1], x.dtype)
        else:
            n = shape[axis]
            if not isinstance(n, int) or n == 0:
                message = (
                    f"pad: axis {axis} of {label(x)} is empty, so only constants can extend it"
                )
                x = checked(x, (n > 0) | same(before + after, 0), message)
            head = along(x, axis, _folded(arange(-before, 0), n, mode))
            tail = along(x, axis, _folded(arange(after) + n, n, mode))
        x = concatenate([head, x, tail], axis)
    return x


def _folded(positions: TensorVariable, n: Extent, mode: str) -> TensorVariable:
    """The elements of an axis of length n that positions beyond its ends stand for."""
    if mode == "edge":
        return positions.clip(0, n - 1)
    if mode == "wrap":
        return positions % greatest(n, 1)
    period = greatest(2 * n - 2 if mode == "reflect" else 2 * n, 1)
    phase = positions % period
    return elemwise("minimum", phase, period - phase - int(mode == "symmetric"))


def _pairs(name: str, value: Any, x: TensorVariable) -> list[tuple[Any, Any]]:
    """`value` broadcast to a pair of scalars for each axis of `x`."""
    items = _one_or_more(value)
    flat = all(items_of(item) is None for item in items)
    rows = [items] if flat else [_one_or_more(item) for item in items]
    fits = all(len(row) in (1, 2) and all(items_of(n) is None for n in row) for row in rows)
    if not fits or len(rows) not in (1, x.ndim):
        raise ValueError(f"pad: {name}={value!r} does not give a pair for each axis of {label(x)}")
    return [(row[0], row[-1]) for row in (rows * x.ndim)[: x.ndim]]


def diff(
    x: TensorLike,
    /,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> TensorVariable:
    """The differences of neighbours along an axis, taken `n` times. Of bools, where they differ.

    `prepend` and `append` are joined to `x` first.
    """
    x = as_tensor_variable(x)
    order = to_count(n, "diff: the order")
    if not isinstance(order, int) or order > _MOST_DIFFERENCES:
        raise ValueError(f"diff: the order must be a number up to {_MOST_DIFFERENCES}, not {n}")
    if order == 0:
        return x
    axis = axis_of("diff", x, axis)
    if prepend is not None or append is not None:
        edge = replaced(extents(x), axis, 1)
        parts = [as_tensor_variable(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(order):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = elemwise("not_equal" if x.dtype == "bool" else "subtract", later, earlier)
    return x


def _with_rank(x: TensorLike, rank: int) -> TensorVariable:
    x = as_tensor_variable(x)
    return expand_dims(x, range(rank - x.ndim))


def _one_or_more(value: Any) -> list[Any]:
    items = items_of(value)
    return [value] if items is None else items
