"""Products of vectors and matrices."""

from gnomon import _core
from gnomon.tensor._operands import TensorLike, result, to_handle
from gnomon.tensor._variable import TensorVariable


def dot(a: TensorLike, b: TensorLike) -> TensorVariable:
    """The sum of products over the last axis of `a` and the last but one, or only, axis of `b`."""
    return result(_core.dot(to_handle(a), to_handle(b)), [a, b])


def matmul(a: TensorLike, b: TensorLike, /) -> TensorVariable:
    """`a @ b`: the matrix product over the last two axes, with the others broadcast."""
    return result(_core.matmul(to_handle(a), to_handle(b)), [a, b])
