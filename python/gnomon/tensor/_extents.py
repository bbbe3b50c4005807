"""Axes and extents, for the operations that are composed from others.

An extent is an int wherever it is known, so that types keep what they know and errors come early.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from gnomon import _core
from gnomon.graph import Variable
from gnomon.tensor._create import as_tensor_variable
from gnomon.tensor._operands import AxisLike, TensorLike, require, result, to_axes, to_axis
from gnomon.tensor._type import UNKNOWN
from gnomon.tensor._variable import TensorVariable, elemwise

Extent: TypeAlias = int | TensorVariable
IntegerLike: TypeAlias = SupportsIndex | Variable

# The sum of a few integers of this size still fits int64.
_LARGEST = 2**60


def label(x: TensorVariable, unnamed: str = "a tensor") -> str:
    """How an error names an operand."""
    return f"{x.name or unnamed} of shape {str(x.type.shape).replace('None', '?')}"


def extents(x: TensorVariable) -> list[Extent]:
    symbolic = _core.entries(_core.shape(x._var), x.ndim)
    pairs = zip(x._var.shape, symbolic, strict=True)
    return [result(entry, [x]) if n == UNKNOWN else n for n, entry in pairs]


def product(factors: Iterable[Extent]) -> Extent:
    kept = [n for n in factors if not is_exactly(n, 1)]
    return functools.reduce(operator.mul, kept) if kept else 1


def is_exactly(n: Extent, value: int) -> bool:
    return isinstance(n, int) and n == value


def least(a: Extent, b: Extent) -> Extent:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else elemwise("minimum", a, b)


def greatest(a: Extent, b: Extent) -> Extent:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else elemwise("maximum", a, b)


def same(a: Extent, b: Extent) -> bool | TensorVariable:
    return a == b if isinstance(a, int) and isinstance(b, int) else elemwise("equal", a, b)


def checked(
    x: TensorVariable,
    condition: bool | np.bool | TensorVariable,
    message: str,
    is_index: bool = False,
) -> TensorVariable:
    """`x`, with an error now if the condition is known to fail, or at the call if it fails then."""
    if isinstance(condition, TensorVariable):
        return require(x, condition, message, is_index)
    if not condition:
        raise (IndexError if is_index else ValueError)(message)
    return x


def to_integer(value: Any, what: str) -> Extent:
    """An int, or an int64 scalar if the value is not known yet."""
    if isinstance(value, TensorVariable):
        if value.ndim != 0 or np.dtype(value.dtype).kind not in "iu":
            raise TypeError(f"{what} must be an integer, not {value.dtype}: {label(value)}")
        if value._var.kind != "constant":
            fitting = elemwise("minimum", value, _LARGEST) if value.dtype == "uint64" else value
            return fitting.astype("int64")
        value = value._var.value
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {value!r}") from None
    if abs(number) > _LARGEST:
        raise ValueError(f"{what} is {number}, but the limit is 2**60")
    return number


def to_count(value: Any, what: str) -> Extent:
    """As `to_integer`, for a value that cannot be negative."""
    count = to_integer(value, what)
    if not isinstance(count, int):
        return require(count, count >= 0, f"{what} cannot be negative")
    if count < 0:
        raise ValueError(f"{what} cannot be negative, but it is {count}")
    return count


def to_integers(value: TensorLike, what: str) -> TensorVariable:
    """A tensor of integers or bools. An empty list counts as one."""
    x = as_tensor_variable(value)
    if isinstance(value, list | tuple) and 0 in x.type.shape:
        return x.astype("int64")
    if x.dtype.startswith("float"):
        raise TypeError(f"{what} must be integers, not {x.dtype}: {label(x)}")
    return x


def items_of(value: Any) -> list[Any] | None:
    """The items of a sequence or of a tensor whose length is known, and None for a scalar."""
    if isinstance(value, np.ndarray | TensorVariable):
        return list(iter(value)) if value.ndim else None
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else None


def axis_of(name: str, x: TensorVariable, axis: SupportsIndex, added: int = 0) -> int:
    """An axis counted from the start, among those of `x` and `added` more."""
    position, rank = to_axis(axis), x.ndim + added
    if not -rank <= position < rank:
        raise np.exceptions.AxisError(position, rank, f"{name} of {label(x)}")
    return position % rank


def axes_of(name: str, x: TensorVariable, axis: AxisLike, added: int = 0) -> list[int]:
    """Distinct axes counted from the start. None stands for all of them."""
    if (given := to_axes(axis)) is None:
        return list(range(x.ndim))
    axes = [axis_of(name, x, position, added) for position in given]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} of {label(x)}: the axes {tuple(given)} name one axis twice")
    return axes


def selected(x: TensorVariable, key: Any) -> TensorVariable:
    """`x[key]` as the result of a function: `set_subtensor` cannot write through it into `x`."""
    part = x[key]
    part._subscript = None
    return part


def along(x: TensorVariable, axis: int, item: Any) -> TensorVariable:
    """`x` with a subscript on one axis."""
    return selected(x, (slice(None),) * axis + (item,))


def replaced(shape: Sequence[Extent], axis: int, *new: Extent) -> list[Extent]:
    return [*shape[:axis], *new, *shape[axis + 1 :]]
