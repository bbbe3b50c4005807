"""Arrays that gnomon holds, and that are worked on at once rather than symbolically."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike, NDArray

from gnomon import _core
from gnomon.tensor import _type

_NEW_AXIS = -1


@dataclass(frozen=True)
class Flags:
    """How an array's elements lie in memory, and whether they may be written."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, key: str) -> bool:
        flags = {
            ("C", "C_CONTIGUOUS", "CONTIGUOUS"): self.c_contiguous,
            ("F", "F_CONTIGUOUS", "FORTRAN"): self.f_contiguous,
            ("W", "WRITEABLE"): self.writeable,
        }
        for names, flag in flags.items():
            if key in names:
                return flag
        raise KeyError(f"the flags are C_CONTIGUOUS, F_CONTIGUOUS and WRITEABLE, not {key!r}")


class Array:
    """A strided view of memory on a device. `gnomon.array` and `gnomon.from_dlpack` make one.

    Basic indexing, `transpose` and `view` give views, as does `reshape` where strides allow.
    Assignment and in-place arithmetic follow NumPy, and read all their operands before they write.
    Comparisons go element by element, on the host, and give NumPy arrays.
    """

    __slots__ = ("__weakref__", "_memory")
    _memory: _core.Strided

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("an Array is made by gnomon.array or gnomon.from_dlpack")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._memory.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis."""
        return self._memory.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._memory.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take, not counting gaps between them."""
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def flags(self) -> Flags:
        """`c_contiguous`, `f_contiguous` and `writeable`, as they are now."""
        return Flags(self._memory.is_dense(), self.T._memory.is_dense(), self._memory.may_write())

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in this order, or else reversed."""
        order: Sequence[int] = range(self.ndim)[::-1]
        if axes and axes[0] is not None:
            if len(order := _integers(axes)) != self.ndim:
                raise ValueError(f"transpose: the axes {order} do not fit the shape {self.shape}")
            order = normalize_axis_tuple(order, self.ndim)
        return _wrap(self._memory.shuffled(order))

    def reshape(self, *shape: Any, copy: bool | None = None) -> Array:
        """The elements in C order under a shape in which one extent may be -1.

        It is a view where strides allow, and else a copy. `copy` insists on one or the other.
        """
        if not shape:
            raise TypeError("reshape: a shape is needed")
        extents = _resolve_shape(self.shape, _integers(shape))
        view = (self.copy() if copy else self)._memory.reshaped(extents)
        if view is not None:
            return _wrap(view)
        if copy is not None:
            raise ValueError(
                f"reshape: an array of shape {self.shape} and strides {self.strides} "
                f"cannot take the shape {extents} without a copy"
            )
        return self.reshape(extents, copy=True)

    def view(self, dtype: DTypeLike | None = None) -> Array:
        """Another array over the same bytes, which it may read as another dtype."""
        if dtype is None:
            return _wrap(self._memory)
        if not np.dtype(dtype).isnative:
            raise TypeError(f"view: {np.dtype(dtype)} is not in this machine's byte order")
        return _wrap(self._memory.reinterpreted(_name(np.dtype(dtype))))

    def copy(self, order: Literal["C", "F"] = "C") -> Array:
        """The same elements in new memory, by rows ('C') or by columns ('F')."""
        if order not in ("C", "F"):
            raise ValueError(f"the order is 'C' or 'F', not {order!r}")
        source = self if order == "C" else self.T
        copied = _wrap(_core.Strided.empty(self._memory.dtype, source.shape))
        copied._memory.assign(source._memory)
        return copied if order == "C" else copied.T

    def fill(self, value: Any) -> None:
        """Set every element to one number."""
        operand = _as_operand(value, self.dtype)
        if operand.ndim:
            raise ValueError(f"fill: expected a number, but the value has shape {operand.shape}")
        self._memory.assign(operand._memory)

    def __getitem__(self, key: Any) -> Array:
        items = key if isinstance(key, tuple) else (key,)
        part = self._select(items)
        # One element is a value of its own, as NumPy's scalar is, so that two can be swapped.
        return part if part.ndim or any(item is Ellipsis for item in items) else part.copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self._select(key if isinstance(key, tuple) else (key,))
        operand = _as_operand(value, self.dtype)
        while operand.ndim > part.ndim and operand.shape[0] == 1:
            operand = operand[0, ...]
        part._memory.assign(operand._memory)

    def _select(self, items: tuple[Any, ...]) -> Array:
        memory, shape = self._memory, self.shape
        order: list[int] = []
        axis = 0
        for item in _spelt_out(items, shape):
            if item is None:
                order.append(_NEW_AXIS)
                continue
            if isinstance(item, slice):
                taken = range(shape[axis])[item]
                count = len(taken)
                memory = memory.sliced(axis, taken.start, count, taken.step if count > 1 else 1)
                order.append(axis)
            else:
                memory = memory.sliced(axis, _position(item, axis, shape[axis]), 1, 1)
            axis += 1
        return _wrap(memory.shuffled(order))

    def _update(self, ufunc: np.ufunc, value: Any) -> Self:
        """NumPy's function lends its name and its dtype rule, and gnomon's does the work."""
        weak = type(value) in (int, float)
        operand = None if weak else _as_operand(value)
        kind = type(value) if operand is None else operand.dtype
        dtype = ufunc.resolve_dtypes((self.dtype, kind, self.dtype), casting="same_kind")[0]
        if operand is None:
            operand = _as_operand(value, dtype)
        if ufunc is np.power and dtype.kind == "i" and np.asarray(operand).min(initial=0) < 0:
            raise ValueError("power: an integer cannot be raised to a negative integer")
        self._memory.update(ufunc.__name__, _name(dtype), operand._memory)
        return self

    def __iadd__(self, value: Any) -> Self:
        return self._update(np.add, value)

    def __isub__(self, value: Any) -> Self:
        return self._update(np.subtract, value)

    def __imul__(self, value: Any) -> Self:
        return self._update(np.multiply, value)

    def __itruediv__(self, value: Any) -> Self:
        return self._update(np.divide, value)

    def __ifloordiv__(self, value: Any) -> Self:
        return self._update(np.floor_divide, value)

    def __imod__(self, value: Any) -> Self:
        return self._update(np.remainder, value)

    def __ipow__(self, value: Any) -> Self:
        return self._update(np.power, value)

    def __iand__(self, value: Any) -> Self:
        return self._update(np.bitwise_and, value)

    def __ior__(self, value: Any) -> Self:
        return self._update(np.bitwise_or, value)

    def __ixor__(self, value: Any) -> Self:
        return self._update(np.bitwise_xor, value)

    def __ilshift__(self, value: Any) -> Self:
        return self._update(np.left_shift, value)

    def __irshift__(self, value: Any) -> Self:
        return self._update(np.right_shift, value)

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    def __lt__(self, other: Any) -> Any:
        return np.asarray(self) < other

    def __le__(self, other: Any) -> Any:
        return np.asarray(self) <= other

    def __gt__(self, other: Any) -> Any:
        return np.asarray(self) > other

    def __ge__(self, other: Any) -> Any:
        return np.asarray(self) >= other

    def __contains__(self, value: object) -> bool:
        return value in np.asarray(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __index__(self) -> int:
        return operator.index(np.asarray(self))

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.ndim else format(np.asarray(self), spec)

    def __repr__(self) -> str:
        elements = np.array2string(np.asarray(self), separator=", ", prefix="Array(")
        return f"Array({elements}, dtype={self.dtype}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        order = "F" if self.flags.f_contiguous and not self.flags.c_contiguous else "C"
        return _restore, (np.asarray(self), self.device, order)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # The view keeps the caller from changing the flags of the array that lent the memory.
        return np.array(self._memory.to_numpy().view(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.asarray(self).__dlpack_device__()


def array(
    x: Any, dtype: DTypeLike | None = None, *, device: str = "cpu", order: Literal["C", "F"] = "C"
) -> Array:
    """A copy of `x` on a device, by rows ('C') or by columns ('F'). The only device is 'cpu'."""
    _check_device(device)
    return _as_operand(x, None if dtype is None else np.dtype(dtype), convert=True).copy(order)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An Array over the memory of any object that has `__dlpack__`, such as a PyTorch tensor.

    It is a copy if `copy` is True, or if the memory is misaligned and `copy` is None.
    """
    _check_device("cpu" if device is None else device)
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ method")
    lent = np.from_dlpack(x)
    if copy is not None and not copy and not lent.flags.aligned:
        raise BufferError(f"from_dlpack: the memory is misaligned for {lent.dtype}")
    return adopt(lent).copy() if copy else adopt(lent)


def adopt(x: NDArray[Any]) -> Array:
    """An Array over the memory of `x`, or over a copy if the core cannot read it where it lies."""
    return _wrap(_core.Strided.of(_type.in_native_layout(x, _name(x.dtype))))


@cache
def _name(dtype: np.dtype[Any]) -> str:
    """NumPy takes longer to name a dtype than a small array takes to update."""
    return _type.dtype_name(dtype)


def _wrap(memory: _core.Strided) -> Array:
    wrapped = object.__new__(Array)
    wrapped._memory = memory
    return wrapped


def _restore(x: NDArray[Any], device: str, order: Literal["C", "F"]) -> Array:
    return array(x, device=device, order=order)


def _check_device(device: object) -> None:
    if device != "cpu":
        raise ValueError(f"there is no device {device!r}: the only one is 'cpu'")


def _as_operand(value: Any, dtype: np.dtype[Any] | None = None, convert: bool = False) -> Array:
    """`value` as an Array. Numbers and lists must fit `dtype`, and arrays take it if `convert`."""
    if isinstance(value, Array) and (dtype is None or not convert):
        return value
    if dtype is not None and type(value) is int:
        return adopt(np.asarray(value, dtype))  # It may be too long for any integer dtype.
    host = _type.to_array(value)
    if dtype is not None and not convert and isinstance(value, np.generic):
        host = np.empty((), dtype)
        host[()] = value  # Assignment checks the range, where a conversion would wrap around.
    elif dtype is not None and (convert or not isinstance(value, np.ndarray)):
        host = np.asarray(value, dtype)
    return adopt(host)


def _integers(arguments: tuple[Any, ...]) -> tuple[int, ...]:
    """Integers that were given one by one, or as one sequence."""
    several = len(arguments) == 1 and np.ndim(arguments[0]) > 0
    return tuple(operator.index(n) for n in (arguments[0] if several else arguments))


def _resolve_shape(old: tuple[int, ...], asked: tuple[int, ...]) -> tuple[int, ...]:
    if asked.count(-1) > 1 or min(asked, default=0) < -1:
        raise ValueError(
            f"reshape: the shape {asked} may have one -1, and no other negative extent"
        )
    size, rest = math.prod(old), abs(math.prod(asked))
    extents = tuple(size // rest if n == -1 and rest else n for n in asked)
    if -1 in extents or math.prod(extents) != size or max(extents, default=0) >= 2**63:
        raise ValueError(
            f"reshape: the {size} elements of the shape {old} cannot take the shape {asked}"
        )
    return extents


def _spelt_out(items: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A subscript with an item for every axis, and no ellipsis."""
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    mentioned = sum(item is not None for item in items) - len(ellipses)
    if mentioned > len(shape):
        raise IndexError(f"too many indices: {mentioned} were given for the shape {shape}")
    at = ellipses[0] if ellipses else len(items)
    return items[:at] + (slice(None),) * (len(shape) - mentioned) + items[at + 1 :]


def _position(item: Any, axis: int, extent: int) -> int:
    is_array = isinstance(item, Array | np.ndarray | np.generic)
    is_integer = (
        item.dtype.kind in "iu" and not item.ndim if is_array else hasattr(item, "__index__")
    )
    if isinstance(item, bool) or not is_integer:
        raise IndexError(
            f"an Array takes integers, slices, None and an ellipsis, not {type(item).__name__}"
        )
    if not -extent <= (position := operator.index(item)) < extent:
        raise IndexError(f"index {position} is out of bounds for axis {axis} of extent {extent}")
    return position % extent
