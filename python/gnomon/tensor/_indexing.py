"""NumPy's subscripts: integers, slices, None, the ellipsis, integer arrays and masks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from gnomon import _core
from gnomon.graph import Variable
from gnomon.tensor._create import arange, as_tensor_variable, constant
from gnomon.tensor._extents import (
    along,
    axis_of,
    checked,
    extents,
    greatest,
    label,
    same,
    selected,
    to_integers,
)
from gnomon.tensor._layout import dimshuffle, expand_dims, ravel, specify_broadcastable, squeeze
from gnomon.tensor._operands import TensorLike, is_symbolic, result, to_handle
from gnomon.tensor._ordering import nonzero
from gnomon.tensor._variable import TensorVariable, elemwise

__all__ = ["inc_subtensor", "set_subtensor", "take", "take_along_axis"]

_LARGEST = 2**63 - 1


class Subscript(NamedTuple):
    """What x[key] selects, with each mask turned into integer arrays."""

    x: TensorVariable  # It has a new axis for each 0-d mask to select from.
    items: list[Any]
    new_axes: tuple[int, ...] = ()
    mask: TensorVariable | None = None  # The key, if it is one mask and nothing else.


def index(x: TensorVariable, key: Any) -> TensorVariable:
    given = key if isinstance(key, tuple) else (key,)
    items = [_convert(item) for item in given]
    masked = any(_is_mask(item) for item in items)
    subscript = _without_masks(x, items) if masked else Subscript(x, items)
    part = result(_core.index(subscript.x._var, subscript.items), [x, *given])
    part._subscript = subscript
    return part


def set_subtensor(part: TensorVariable, values: TensorLike) -> TensorVariable:
    """Given `x[key]`, a copy of `x` with that part set. Among repeated indices the last wins."""
    return _write(_core.set_subtensor, part, values)


def inc_subtensor(part: TensorVariable, values: TensorLike) -> TensorVariable:
    """Given `x[key]`, a copy of `x` with `values` added to that part. Repeated indices add up."""
    return _write(_core.inc_subtensor, part, values)


def take(
    x: TensorLike, /, indices: TensorLike, axis: SupportsIndex | None = None, *, mode: str = "raise"
) -> TensorVariable:
    """The elements at these positions along an axis, or of the flattened tensor.

    A position out of range is an IndexError, unless the mode is "wrap" or "clip".
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    x = as_tensor_variable(x)
    x = ravel(x) if axis is None or x.ndim == 0 else x
    position = axis_of("take", x, 0 if axis is None else axis)
    places = to_integers(indices, "take: the indices")
    if mode != "raise" or places.dtype == "bool":
        places = places.astype("int64")
    if mode == "wrap":
        places = places % greatest(extents(x)[position], 1)
    elif mode == "clip":
        places = places.clip(0, extents(x)[position] - 1)
    return along(x, position, places)


def take_along_axis(
    x: TensorLike, /, indices: TensorLike, axis: SupportsIndex | None = -1
) -> TensorVariable:
    """From each line of `x` along an axis, the elements that the same line of `indices` names."""
    x, indices = ravel(x) if axis is None else as_tensor_variable(x), as_tensor_variable(indices)
    position = axis_of("take_along_axis", x, 0 if axis is None else axis)
    if np.dtype(indices.dtype).kind not in "iu":
        raise IndexError(f"take_along_axis: the indices must be integers, not {indices.dtype}")
    if indices.ndim != x.ndim:
        raise ValueError(f"take_along_axis: {label(x)} and {label(indices)} differ in rank")
    key = (
        indices if i == position else dimshuffle(arange(n), [0, *[None] * (x.ndim - 1 - i)])
        for i, n in enumerate(extents(x))
    )
    return selected(x, tuple(key))


def _write(builder: Callable[..., _core.Var], part: object, values: TensorLike) -> TensorVariable:
    if not isinstance(part, TensorVariable) or part._subscript is None:
        raise TypeError(f"{builder.__name__}: the first argument must have the form x[key]")
    x, items, new_axes, mask = part._subscript
    new = to_handle(values, weak=True)
    extra = max(new.rank - part.ndim, 0)
    if builder is _core.set_subtensor and extra and all(n == 1 for n in new.shape[:extra]):
        new = _core.dimshuffle(new, list(range(extra, new.rank)))  # As NumPy's assignment does.
    if mask is not None and new.rank <= x.ndim - mask.ndim:
        # Every chosen place gets the same values, so no shape need depend on the mask's elements.
        everywhere = result(builder(x._var, [Ellipsis], new), [part, values])
        chosen = elemwise("switch", expand_dims(mask, range(mask.ndim, x.ndim)), everywhere, x)
        return specify_broadcastable(chosen, *np.flatnonzero(x.broadcastable))
    written = result(builder(x._var, items, new), [part, values])
    return squeeze(written, new_axes) if new_axes else written


def _is_mask(item: Any) -> bool:
    return isinstance(item, _core.Var) and item.dtype == "bool"


def _axes_taken(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.rank if _is_mask(item) else 1


def _without_masks(x: TensorVariable, items: list[Any]) -> Subscript:
    if (mentioned := sum(_axes_taken(item) for item in items)) > x.ndim:
        raise IndexError(f"too many indices: {mentioned} were given for {label(x)}")
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")
    plain: list[Any] = []
    new_axes: list[int] = []
    axis, alone = 0, None
    for item in items:
        if _is_mask(item):
            mask = result(item, [x])
            if mask.ndim == 0:
                new_axes.append(axis + len(new_axes))
            elif len(items) == 1:
                alone = _if_mask_fits(mask, mask, x, axis)
            first, *others = _positions(mask)
            plain += [p._var for p in (_if_mask_fits(first, mask, x, axis), *others)]
        else:
            plain.append(item)
        axis += x.ndim - mentioned if item is Ellipsis else _axes_taken(item)
    return Subscript(expand_dims(x, new_axes), plain, tuple(new_axes), alone)


def _positions(mask: TensorVariable) -> tuple[TensorVariable, ...]:
    """Those of a constant mask are constants, whose length the type knows."""
    if mask._var.kind == "constant":
        return tuple(constant(p) for p in np.nonzero(np.atleast_1d(np.asarray(mask._var.value))))
    return nonzero(mask if mask.ndim else ravel(mask))


def _if_mask_fits(
    value: TensorVariable, mask: TensorVariable, x: TensorVariable, first: int
) -> TensorVariable:
    for axis, (n, m) in enumerate(zip(extents(mask), extents(x)[first:], strict=False), first):
        message = f"{label(mask, 'the key')} is a mask that does not fit axis {axis} of {label(x)}"
        value = checked(value, same(n, m), message, is_index=True)
    return value


def _convert(item: Any) -> Any:
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        return slice(*(_bound(bound) for bound in (item.start, item.stop, item.step)))
    if type(item) is int:
        return _bound(item)
    if not is_symbolic(item):
        array = np.asarray(item)
        if array.size == 0 and not isinstance(item, np.ndarray):
            array = array.astype("int64")
        if array.dtype.kind not in "biuf":
            raise IndexError(f"an index cannot be {item!r}")
        item = array
    return to_handle(item)


def _bound(bound: Any) -> _core.Var | None:
    if bound is None or isinstance(bound, Variable):
        return None if bound is None else bound._var
    if not hasattr(bound, "__index__"):
        raise TypeError(f"the bounds of a slice must be integers or None, not {bound!r}")
    return _core.number(max(-_LARGEST, min(bound.__index__(), _LARGEST)))
