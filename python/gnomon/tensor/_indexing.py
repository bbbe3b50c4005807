"""NumPy's subscripts: integers, slices, None, the ellipsis and integer arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gnomon import _core
from gnomon.graph import Variable
from gnomon.tensor._operands import TensorLike, is_symbolic, result, to_handle
from gnomon.tensor._variable import TensorVariable

_LARGEST = 2**63 - 1


def index(x: TensorVariable, key: Any) -> TensorVariable:
    items = key if isinstance(key, tuple) else (key,)
    subscript = [_convert(item) for item in items]
    part = result(_core.index(x._var, subscript), [x, *items])
    part._subscript = (x, subscript)
    return part


def set_subtensor(part: TensorVariable, values: TensorLike) -> TensorVariable:
    """Given `x[key]`, a copy of `x` with that part set. Among repeated indices the last wins."""
    return _write(_core.set_subtensor, part, values)


def inc_subtensor(part: TensorVariable, values: TensorLike) -> TensorVariable:
    """Given `x[key]`, a copy of `x` with `values` added to that part. Repeated indices add up."""
    return _write(_core.inc_subtensor, part, values)


def _write(builder: Callable[..., _core.Var], part: object, values: TensorLike) -> TensorVariable:
    if not isinstance(part, TensorVariable) or part._subscript is None:
        raise TypeError(f"{builder.__name__}: the first argument must have the form x[key]")
    x, subscript = part._subscript
    return result(builder(x._var, subscript, to_handle(values, weak=True)), [part, values])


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
