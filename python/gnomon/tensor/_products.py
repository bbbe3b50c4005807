"""Products of vectors and matrices."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from gnomon import _core
from gnomon.tensor._arrange import repeat, tile
from gnomon.tensor._create import as_tensor_variable
from gnomon.tensor._extents import (
    Extent,
    axes_of,
    axis_of,
    checked,
    extents,
    items_of,
    label,
    product,
    same,
    to_count,
)
from gnomon.tensor._layout import dimshuffle, expand_dims, moveaxis, ravel, reshape
from gnomon.tensor._operands import TensorLike, result, to_handle
from gnomon.tensor._variable import TensorVariable

__all__ = ["dot", "inner", "kron", "matmul", "outer", "tensordot", "vdot", "vecdot"]


def dot(a: TensorLike, b: TensorLike) -> TensorVariable:
    """The sum of products over the last axis of `a` and the last but one, or only, axis of `b`."""
    return result(_core.dot(to_handle(a), to_handle(b)), [a, b])


def matmul(a: TensorLike, b: TensorLike, /) -> TensorVariable:
    """`a @ b`: the matrix product over the last two axes, with the others broadcast."""
    return result(_core.matmul(to_handle(a), to_handle(b)), [a, b])


def vdot(a: TensorLike, b: TensorLike, /) -> TensorVariable:
    """The sum of products of two tensors, both flattened."""
    return dot(ravel(a), ravel(b))


def vecdot(a: TensorLike, b: TensorLike, /, *, axis: SupportsIndex = -1) -> TensorVariable:
    """The sum of products along one axis of each, with the other axes broadcast."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    message = f"vecdot: {label(a)} and {label(b)} differ in extent along axis {axis}"
    a, b = (moveaxis(x, axis_of("vecdot", x, axis), -1) for x in (a, b))
    a = checked(a, same(extents(a)[-1], extents(b)[-1]), message)
    dtype = (a * b).dtype
    wide = a.astype("float32") if dtype == "float16" else a
    return (wide * b).sum(-1).astype(dtype)


def inner(a: TensorLike, b: TensorLike, /) -> TensorVariable:
    """The sum of products over the last axis of each. A scalar multiplies the other."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return contract("inner", a, b, [(a.ndim - 1, b.ndim - 1)])


def outer(a: TensorLike, b: TensorLike) -> TensorVariable:
    """The matrix of the products of each element of `a` with each element of `b`."""
    return expand_dims(ravel(a), 1) * ravel(b)


def kron(a: TensorLike, b: TensorLike) -> TensorVariable:
    """The Kronecker product: a block for each element of `a`, which holds `b` times it."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    rank = max(a.ndim, b.ndim)
    a, b = (expand_dims(x, range(rank - x.ndim)) for x in (a, b))
    blocks, block = extents(a), extents(b)
    if 2 * rank > _core.max_rank:
        for axis, n in enumerate(block):
            a = repeat(a, n, axis)
        return a * tile(b, blocks)
    products = expand_dims(a, range(1, 2 * rank, 2)) * expand_dims(b, range(0, 2 * rank, 2))
    return reshape(products, [product(pair) for pair in zip(blocks, block, strict=True)])


def tensordot(a: TensorLike, b: TensorLike, axes: Any = 2) -> TensorVariable:
    """The sum of products over some axes, which leaves the others of `a` and then those of `b`.

    `axes` is a pair with the axes of `a` and their partners in `b`, or a number: so many axes at
    the end of `a` and at the start of `b`.
    """
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if (sides := items_of(axes)) is None:
        count = to_count(axes, "tensordot: the number of axes")
        if not isinstance(count, int) or count > min(a.ndim, b.ndim):
            raise ValueError(f"tensordot: cannot sum over {axes} axes of {label(a)} and {label(b)}")
        sides = [range(a.ndim - count, a.ndim), range(count)]
    if len(sides) != 2 or any(side is None for side in sides):
        raise ValueError(f"tensordot: the axes must be a number or a pair, not {axes!r}")
    left, right = axes_of("tensordot", a, sides[0]), axes_of("tensordot", b, sides[1])
    if len(left) != len(right):
        raise ValueError(f"tensordot: the axes {sides[0]} do not pair with the axes {sides[1]}")
    return contract("tensordot", a, b, list(zip(left, right, strict=True)))


def contract(
    name: str,
    a: TensorVariable,
    b: TensorVariable,
    summed: Sequence[tuple[int, int]],
    batch: Sequence[tuple[int, int]] = (),
) -> TensorVariable:
    """A product over pairs of axes. It keeps the batch, the rest of `a` and the rest of `b`."""
    of_a, of_b = extents(a), extents(b)
    for i, j in summed:
        # The product checks a single pair itself, but of several it sees only the total extent.
        if isinstance(agree := same(of_a[i], of_b[j]), bool) or len(summed) > 1:
            message = f"{name}: axis {i} of {label(a)} and axis {j} of {label(b)} differ in extent"
            a = checked(a, agree, message)
    batch_a, batch_b, summed_a, summed_b = (
        [pair[side] for pair in pairs] for pairs in (batch, summed) for side in (0, 1)
    )
    rows = [i for i in range(a.ndim) if i not in batch_a + summed_a]
    columns = [j for j in range(b.ndim) if j not in batch_b + summed_b]
    if not summed:
        left = dimshuffle(a, [*batch_a, *rows, *[None] * len(columns)])
        return left * dimshuffle(b, [*batch_b, *[None] * len(rows), *columns])
    if batch and not rows and not columns:
        terms = dimshuffle(a, batch_a + summed_a) * dimshuffle(b, batch_b + summed_b)
        return terms.sum(range(len(batch), terms.ndim), terms.dtype)
    # Without a batch, an operand that keeps no axis is a vector.
    left = _merged(a, batch_a, [rows, summed_a] if rows or batch else [summed_a])
    right = _merged(b, batch_b, [summed_b, columns] if columns or batch else [summed_b])
    matrices = matmul(left, right)
    if matrices.ndim == len(batch) + len(rows) + len(columns) and max(len(rows), len(columns)) < 2:
        return matrices
    kept = [of_a[i] for i in rows] + [of_b[j] for j in columns]
    return reshape(matrices, extents(matrices)[: len(batch)] + kept)


def _merged(x: TensorVariable, leading: list[int], groups: list[list[int]]) -> TensorVariable:
    """`x` with the leading axes, and then one axis for each group."""
    if all(len(group) < 2 for group in groups):
        return dimshuffle(x, [*leading, *(group[0] if group else None for group in groups)])
    shape = extents(x)
    merged: list[Extent] = [product(shape[i] for i in group) for group in groups]
    ordered = dimshuffle(x, leading + [i for group in groups for i in group])
    return reshape(ordered, [shape[i] for i in leading] + merged)
